#include "runtime/tune/calibration.h"

#include <math.h>

#include "base/arith.h"
#include "runtime/variants/knobs/knob.h"

/* The range with the least squared error. Clipping a few outliers gives all the rest finer steps.
 */
static int levels_for(const float *values, size_t count)
{
    float lowest = 0;
    float highest = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = LW_MIN(values[i], lowest);
        highest = LW_MAX(values[i], highest);
    }
    double least = INFINITY;
    int best = 0;
    for (int sixteenths = 16; sixteenths >= 6; sixteenths -= 2) {
        const float limit = LW_MAX(highest, -lowest) * (float)sixteenths / 16;
        const float low = LW_MAX(lowest, -limit);
        const float high = LW_MIN(highest, limit);
        const double step = ((double)high - low) / UINT8_MAX;
        double error = 0;
        for (size_t i = 0; i < count; i++) {
            const double beyond = LW_MAX(LW_MAX(values[i] - high, low - values[i]), 0);
            error += beyond * beyond + (values[i] != 0 ? step * step / 12 : 0);
        }
        best = error < least ? lw_levels_for_range(low, high) : best;
        least = fmin(least, error);
    }
    return best;
}

lw_status lw_calibrate_levels(lw_stepper *stepper, const lw_tuning_session *tuning,
                              lw_unit_range range, int *levels, lw_error *err)
{
    LW_TRY(lw_stepper_start(stepper, tuning, &tuning->network->graph, range, err));
    for (const lw_node *node = NULL; (node = lw_stepper_node(stepper));) {
        LW_TRY(lw_stepper_advance(stepper, err));
        if (node->site && node->op.kind == LW_OP_CONV &&
            node->op.activation.function != LW_QUANTISE)
            levels[lw_layer_of(node)] =
                levels_for(lw_stepper_value(stepper, node->output),
                           range.count * lw_shape_count(&node->op.output.shape));
    }
    return LW_OK;
}

/* The layer that gives a value, perhaps by way of ops that keep levels. NULL if there is none. */
static const lw_node *find_source(const lw_graph *graph, const lw_node *reader)
{
    size_t value = reader->inputs[0];
    for (const lw_node *node = reader; node-- > graph->nodes;) {
        if (node->output != value)
            continue;
        if (node->op.kind != LW_OP_SELECT &&
            !(node->op.kind == LW_OP_POOL && node->op.pool.reduction == LW_REDUCE_MAX))
            return node->site && node->op.kind == LW_OP_CONV ? node : NULL;
        value = node->inputs[0];
    }
    return NULL;
}

size_t lw_set_levels_where_they_pay(const lw_variant_plan *variant, const int *levels,
                                    lw_recipe *recipe)
{
    const lw_graph *graph = &variant->graph;
    size_t count = 0;
    for (const lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const lw_choice choice = lw_choice_of(variant, node);
        const bool reads_bytes =
            choice.algorithm == LW_BY_DIRECT && choice.precision == LW_INT8 && !choice.is_rotated;
        const lw_node *source = reads_bytes ? find_source(graph, node) : NULL;
        if (source && levels[lw_layer_of(source)]) {
            recipe->layers[lw_layer_of(source)].knobs.graph[LW_KNOB_LEVELS] =
                levels[lw_layer_of(source)];
            count++;
        }
    }
    return count;
}
