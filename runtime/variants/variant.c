#include "runtime/variants/variant.h"

#include <string.h>

#include "base/error.h"
#include "runtime/variants/knobs/knob.h"

#define KNOB_ROW(knob, name, ...) &lw_knob_##name,
const lw_graph_knob_info *const lw_graph_knobs[] = {LW_GRAPH_KNOBS(KNOB_ROW)};

static bool is_used(const lw_graph *graph, size_t knob)
{
    bool used = false;
    for (size_t i = 0; i < graph->node_count; i++)
        used |= graph->nodes[i].op.knobs.graph[knob] != 0;
    return used;
}

/* Knobs may share a rewrite, which then runs once for all. */
static bool starts_rewrite(const lw_graph *graph, size_t knob)
{
    bool starts = is_used(graph, knob);
    for (size_t earlier = 0; earlier < knob; earlier++)
        starts &= lw_graph_knobs[earlier]->rewrite != lw_graph_knobs[knob]->rewrite ||
                  !is_used(graph, earlier);
    return starts;
}

static lw_status rewrite(lw_graph *graph, const lw_recipe *recipe, bool follows_fitting,
                         lw_error *err)
{
    for (size_t knob = 0; knob < LW_GRAPH_KNOB_COUNT; knob++) {
        const lw_graph_knob_info *info = lw_graph_knobs[knob];
        if (!info->rewrite || info->follows_fitting != follows_fitting ||
            !starts_rewrite(graph, knob))
            continue;
        LW_TRY(info->rewrite(graph, recipe, err));
        size_t *readers = lw_pool_alloc(&graph->pool, graph->value_count, sizeof *readers);
        if (!readers)
            return lw_out_of_memory(err);
        lw_graph_drop_unread(graph, readers);
        for (size_t i = 0; i < graph->node_count; i++)
            LW_TRY(lw_graph_infer(graph, &graph->nodes[i], err));
    }
    return LW_OK;
}

static bool needs_fused_ops(const lw_network *network, const lw_recipe *recipe)
{
    bool needs = false;
    for (size_t layer = 0; layer < network->layers; layer++)
        for (size_t knob = 0; knob < LW_GRAPH_KNOB_COUNT; knob++)
            needs |=
                recipe->layers[layer].knobs.graph[knob] && lw_graph_knobs[knob]->needs_attention;
    return needs;
}

/* An Attention node of the model is no layer, so it takes the precision of the next one. */
static void pass_precisions_to_attention(lw_graph *graph)
{
    lw_precision next = LW_FP32;
    for (size_t i = graph->node_count; i-- > 0;) {
        lw_node *node = &graph->nodes[i];
        if (node->site)
            next = node->op.knobs.precision;
        else if (node->op.kind == LW_OP_ATTENTION)
            node->op.knobs.precision = next;
    }
}

lw_status lw_variant_for_fitting(lw_network *network, const lw_recipe *recipe, lw_graph *graph,
                                 lw_error *err)
{
    const lw_graph *exact = NULL;
    LW_TRY(lw_network_sibling(network, recipe->model, &network, err));
    LW_TRY(lw_network_graph(network, recipe->input, &exact, err));
    if (recipe->prefers_unfused && exact->unfused && !needs_fused_ops(network, recipe))
        exact = exact->unfused;
    LW_TRY(lw_graph_copy(graph, exact, err));
    graph->exact = exact;
    for (lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (size_t i = 0; i < lw_op_output_count(&node->op); i++)
            graph->values[node->outputs[i]].origin = lw_origin((size_t)(node - graph->nodes), i);
        if (!node->site)
            continue;
        const lw_layer_setting *setting = &recipe->layers[lw_layer_of(node)];
        node->op.knobs = setting->knobs;
        node->keeps_to_cpu = setting->on_cpu;
    }
    pass_precisions_to_attention(graph);
    return rewrite(graph, recipe, false, err);
}

const lw_fit *lw_fit_at(const lw_recipe *recipe, const lw_node *node)
{
    /*
     * A skipped layer stays if its sum has no other operand. Its fit is for a shortcut, and unused.
     */
    const bool has_stayed = node->op.kind == LW_OP_CONV && node->op.knobs.graph[LW_KNOB_SKIP];
    return node->site && !has_stayed ? recipe->layers[lw_layer_of(node)].fit : NULL;
}

lw_status lw_variant_build(lw_network *network, const lw_recipe *recipe, lw_graph *graph,
                           lw_error *err)
{
    LW_TRY(lw_variant_for_fitting(network, recipe, graph, err));
    for (lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const lw_fit *fit = lw_fit_at(recipe, node);
        if (fit && node->op.kind == LW_OP_CONV) {
            node->op.conv.weights = fit->weights;
            node->op.conv.bias = fit->bias;
        } else if (fit) {
            node->op.norm = (lw_batch_norm){fit->weights, fit->bias};
        }
    }
    LW_TRY(rewrite(graph, recipe, true, err));
    for (lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        memset(node->op.knobs.graph, 0, sizeof node->op.knobs.graph);
    return lw_graph_verify(graph, err);
}
