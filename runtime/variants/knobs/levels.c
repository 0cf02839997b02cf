/*
 * `levels N` rounds a layer's output to 256 fixed levels. It can then be stored as bytes, and the
 * layers that read it need not measure its range. N is 256 * E + Z: the levels are steps of
 * 2^((E - 512) / 16), of which Z lie below zero.
 */
#include <math.h>

#include "base/error.h"
#include "runtime/variants/knobs/knob.h"

enum { STEPS_PER_OCTAVE = 16, UNIT_EXPONENT = 512, LARGEST_EXPONENT = 1023 };

static lw_levels levels_of(int number)
{
    const int exponent = number / 256;
    return (lw_levels){exp2f((float)(exponent - UNIT_EXPONENT) / STEPS_PER_OCTAVE),
                       (float)-(number % 256)};
}

int lw_levels_for_range(float lowest, float highest)
{
    const double exponent =
        UNIT_EXPONENT + ceil(STEPS_PER_OCTAVE * log2(((double)highest - lowest) / UINT8_MAX));
    if (!(exponent >= 1 && exponent <= LARGEST_EXPONENT))
        return 0;
    const int number = 256 * (int)exponent;
    return number + (int)fminf(rintf(-lowest / levels_of(number).scale), UINT8_MAX);
}

/* A clamp from zero on that ends before the levels do, as a ReLU6 may, gets them all. */
static lw_levels within_clamp(lw_levels levels, const lw_activation *own)
{
    if (own->function == LW_CLAMP && own->a == 0 && own->b > 0 && levels.low == 0)
        levels.scale = fminf(levels.scale, own->b / UINT8_MAX);
    return levels;
}

/* A ReLU is the lower end of levels from zero on. */
static bool is_covered(const lw_activation *own, lw_levels levels)
{
    return own->function == LW_IDENTITY ||
           (own->function == LW_CLAMP && own->a <= levels.scale * levels.low &&
            own->b / (levels.low + UINT8_MAX) >= levels.scale);
}

/* `known` has the levels of each value that lies on some. */
static lw_status add_rounded(lw_graph *graph, lw_node node, lw_levels *known, lw_error *err)
{
    const int number = node.op.knobs.graph[LW_KNOB_LEVELS];
    /* A maximum stays on its input's levels. Rounding it again lets it be stored as bytes. */
    const bool is_maximum = node.op.kind == LW_OP_POOL && node.op.pool.reduction == LW_REDUCE_MAX;
    const lw_levels levels = number       ? within_clamp(levels_of(number), &node.op.activation)
                             : is_maximum ? known[node.inputs[0]]
                                          : (lw_levels){0};
    const lw_activation rounding = {LW_QUANTISE, levels.scale, levels.low};
    const size_t output = node.output;
    const lw_op *op = &node.op;
    if (op->kind == LW_OP_CONV && known[node.inputs[0]].scale > 0)
        node.op.conv.input_levels = known[node.inputs[0]];
    known[output] = levels;
    if (op->kind == LW_OP_SELECT && op->select.fill == 0)
        known[output] = known[node.inputs[0]];
    if (levels.scale == 0 || (number && is_covered(&op->activation, levels))) {
        node.op.activation = number ? rounding : op->activation;
        return lw_graph_append(graph, &node, err);
    }
    node.output = LW_NONE;
    LW_TRY(lw_graph_append(graph, &node, err));
    lw_node after = {{LW_OP_ACTIVATION, 1, &node.op.output, .activation = rounding},
                     &node.output,
                     .output = output,
                     .name = node.name};
    return lw_graph_append(graph, &after, err);
}

static lw_status rewrite(lw_graph *graph, const lw_recipe *recipe, lw_error *err)
{
    (void)recipe;
    const lw_node *nodes = graph->nodes;
    const size_t count = graph->node_count;
    lw_levels *known = lw_pool_alloc(&graph->pool, graph->value_count, sizeof *known);
    if (!known)
        return lw_out_of_memory(err);
    graph->nodes = NULL;
    graph->node_count = 0;
    for (size_t i = 0; i < count; i++)
        LW_TRY(add_rounded(graph, nodes[i], known, err));
    return LW_OK;
}

static lw_status check(const lw_graph *graph, const lw_node *node, const lw_layer_setting *setting,
                       lw_error *err)
{
    (void)graph, (void)setting;
    return node->op.activation.function != LW_QUANTISE
               ? LW_OK
               : lw_fail(err, LW_INVALID, "'%s' has levels of its own already", node->name);
}

/* Only whole stretches of layers gain, so the tuner sets it for all at once. */
const lw_graph_knob_info lw_knob_levels = {"levels", check, rewrite, .follows_fitting = true};
