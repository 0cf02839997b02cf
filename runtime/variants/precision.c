#include "runtime/variants/precision.h"

#include <strings.h>

#include "base/error.h"

lw_status lw_parse_precision(const char *name, lw_precision *out, lw_error *err)
{
    for (*out = LW_FP32; *out <= LW_INT8; ++*out)
        if (!name || strcasecmp(name, lw_precision_name(*out)) == 0)
            return LW_OK;
    return lw_fail(err, LW_INVALID, "a precision is fp32, fp16, int16 or int8, and not '%s'", name);
}

/* Rounding errors average out over long filters, and int8 saves no time in a tiny layer. */
static bool suits_int8(const lw_op *op, double all_macs)
{
    const size_t longest_short_filter = 64;
    const double least_share = 0.002;
    const size_t fewest_channels = 16; /* fewer mean a first layer, which is sensitive to int8 */
    return lw_filter_size(op) > longest_short_filter && op->conv.channels >= fewest_channels &&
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
        if (node->site && (node->op.kind != LW_OP_CONV || suits_int8(&node->op, macs)))
            recipe->layers[lw_layer_of(node)].knobs.precision = int8;
}
