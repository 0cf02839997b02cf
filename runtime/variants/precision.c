#include "runtime/variants/precision.h"

#include <math.h>
#include <strings.h>

#include "base/error.h"
#include "runtime/variants/knobs/knob.h"

lw_status lw_parse_precision(const char *name, lw_precision *out, lw_error *err)
{
    for (*out = LW_FP32; *out <= LW_INT8; ++*out)
        if (!name || strcasecmp(name, lw_precision_name(*out)) == 0)
            return LW_OK;
    return lw_fail(err, LW_INVALID, "a precision is fp32, fp16, int16 or int8, and not '%s'", name);
}

/* Whether the value is a sum that no activation has shifted. The graph's input counts as one. */
static bool is_linear(const lw_graph *graph, const lw_node *reader)
{
    size_t value = reader->inputs[0];
    for (const lw_node *node = reader; node-- > graph->nodes;) {
        if (node->output != value)
            continue;
        if (node->op.activation.function != LW_IDENTITY)
            return false;
        if (node->op.kind != LW_OP_SELECT && node->op.kind != LW_OP_BATCH_NORM)
            return node->op.kind == LW_OP_CONV;
        value = node->inputs[0];
    }
    return true;
}

/*
 * An activation gives each channel a mean, which multiplies the rounding error of its weight. Only
 * many weights average that out. The 7-bit weights that 16-bit sums leave are too coarse for any
 * short filter or first layer, and save nothing in a tiny one.
 */
static bool suits_int8(const lw_graph *graph, const lw_node *node, double all_macs, bool is_full)
{
    const size_t longest_short_filter = 64;
    const size_t many_weights = (size_t)16 << 10;
    const size_t fewest_channels = 16;
    const double least_share = 0.002;
    const lw_op *op = &node->op;
    const bool is_long = lw_filter_size(op) > longest_short_filter;
    if (is_full)
        return is_long || lw_conv_weight_count(op) >= many_weights || is_linear(graph, node);
    return is_long && op->conv.channels >= fewest_channels &&
           lw_op_macs(op) >= least_share * all_macs;
}

void lw_set_precision_throughout(const lw_network *network, lw_recipe *recipe,
                                 lw_precision precision)
{
    for (size_t layer = 0; layer < network->layers; layer++)
        recipe->layers[layer].knobs.precision = precision;
}

void lw_set_precision_where_it_pays(const lw_network *network, lw_recipe *recipe,
                                    lw_precision precision, bool has_full_int8)
{
    const lw_graph *graph = &network->graph;
    const lw_precision int8 = has_full_int8 ? LW_FULL_INT8 : LW_INT8;
    double macs = 0;
    lw_set_precision_throughout(network, recipe, precision == LW_INT8 ? LW_INT16 : precision);
    for (size_t i = 0; i < graph->node_count; i++)
        macs += lw_op_macs(&graph->nodes[i].op);
    for (const lw_node *node = graph->nodes;
         precision == LW_INT8 && node < graph->nodes + graph->node_count; node++)
        if (node->site &&
            (node->op.kind != LW_OP_CONV || suits_int8(graph, node, macs, has_full_int8)))
            recipe->layers[lw_layer_of(node)].knobs.precision = int8;
}

/*
 * Without samples, only the biases tell whether values come anywhere near a clamp's bound. If they
 * stayed far below it, its levels would be too coarse.
 */
static bool fills_clamp(const lw_op *op)
{
    const double least_share = 0.08;
    const lw_activation *clamp = &op->activation;
    if (op->kind != LW_OP_CONV || clamp->function != LW_CLAMP || clamp->a != 0 || !op->conv.bias)
        return false;
    double sum = 0;
    for (size_t i = 0; i < op->conv.filters; i++)
        sum += fminf(fabsf(op->conv.bias[i]), clamp->b);
    return sum >= least_share * clamp->b * (double)op->conv.filters;
}

static bool takes_bytes(const lw_op *op)
{
    return op->kind == LW_OP_CONV &&
           (lw_is_depthwise(op) || op->conv.rows.size * op->conv.columns.size == 1);
}

void lw_set_levels_of_clamps(const lw_network *network, lw_recipe *recipe)
{
    const lw_graph *graph = &network->graph;
    const lw_node *end = graph->nodes + graph->node_count;
    for (const lw_node *node = graph->nodes; node + 1 < end; node++) {
        const lw_node *reader = node + 1;
        if (!node->site || !fills_clamp(&node->op) || !reader->site || !takes_bytes(&reader->op) ||
            reader->inputs[0] != node->output)
            continue;
        recipe->layers[lw_layer_of(node)].knobs.graph[LW_KNOB_LEVELS] =
            lw_levels_for_range(0, node->op.activation.b);
        recipe->layers[lw_layer_of(reader)].knobs.precision = LW_FULL_INT8;
    }
}
