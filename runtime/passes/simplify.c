#include "base/arith.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

lw_node *lw_private_producer(const lw_rewriter *r, size_t value, lw_op_kind kind)
{
    lw_node *producer = r->producers[value];
    return producer && producer->op.kind == kind && r->readers[value] == 1 ? producer : NULL;
}

lw_node *lw_plain_producer(const lw_rewriter *r, size_t value, lw_op_kind kind)
{
    lw_node *producer = r->producers[value];
    return producer && producer->op.kind == kind && producer->op.activation.function == LW_IDENTITY
               ? producer
               : NULL;
}

lw_status lw_redefine(lw_rewriter *r, lw_node *node, lw_op op, const size_t *inputs)
{
    lw_pool *pool = &r->graph->pool;
    node->inputs = lw_pool_copy(pool, inputs, op.input_count, sizeof *inputs);
    op.inputs = lw_pool_copy(pool, op.inputs, op.input_count, sizeof *op.inputs);
    if (!node->inputs || !op.inputs)
        return lw_out_of_memory(r->err);
    for (size_t i = 0; i < op.input_count; i++)
        r->readers[inputs[i]]++;
    node->op = op;
    return lw_graph_infer(r->graph, node, r->err);
}

bool lw_read_scalar(const lw_operand *operand, float *out)
{
    const bool is_scalar = operand->data && lw_shape_count(&operand->shape) == 1;
    *out = is_scalar ? (float)lw_load_number(operand->dtype, operand->data, 0).real : 0;
    return is_scalar;
}

void lw_absorb(lw_rewriter *r, lw_node *producer, lw_node *node)
{
    const size_t output = node->output;
    r->producers[producer->output] = NULL;
    *node = *producer;
    node->output = output;
    producer->output = LW_NONE;
}

void lw_bypass(lw_rewriter *r, lw_node *node)
{
    lw_graph *graph = r->graph;
    const size_t source = node->inputs[0];
    for (lw_node *later = node + 1; later < graph->nodes + graph->node_count; later++)
        for (size_t i = 0; i < later->op.input_count; i++)
            if (later->inputs[i] == node->output)
                later->inputs[i] = source;
    for (size_t i = 0; i < graph->output_count; i++)
        if (graph->outputs[i].value == node->output)
            graph->outputs[i].value = source;
    r->readers[source] += r->readers[node->output] - 1;
    node->output = LW_NONE;
}

/* Drops removed and unread nodes, infers the others' shapes, and recounts readers and producers. */
static lw_status tidy(lw_rewriter *r)
{
    lw_graph *graph = r->graph;
    lw_graph_drop_unread(graph, r->readers);
    for (size_t value = 0; value < graph->value_count; value++)
        r->producers[value] = NULL;
    for (size_t i = 0; i < graph->node_count; i++) {
        LW_TRY(lw_graph_infer(graph, &graph->nodes[i], r->err));
        r->producers[graph->nodes[i].output] = &graph->nodes[i];
    }
    return LW_OK;
}

typedef struct rule {
    lw_rule_fn *apply;
    lw_op_kind needs; /* it is skipped in a graph without such an op */
    bool needs_levels;
} rule;

#define ANY_OP LW_OP_KIND_COUNT

static lw_status apply_rules(lw_rewriter *r, const rule *rules, size_t count)
{
    bool is_quantised = false;
    for (size_t i = 0; i < r->graph->node_count; i++)
        is_quantised |= r->graph->nodes[i].op.activation.function == LW_QUANTISE;
    LW_TRY(tidy(r));
    for (const rule *next = rules; next < rules + count; next++) {
        if ((!is_quantised && next->needs_levels) ||
            (next->needs != ANY_OP && !lw_graph_has_op(r->graph, next->needs)))
            continue;
        for (size_t i = 0; i < r->graph->node_count; i++)
            LW_TRY(next->apply(r, &r->graph->nodes[i]));
        LW_TRY(tidy(r));
    }
    return LW_OK;
}

static lw_status rewrite(lw_graph *graph, const rule *rules, size_t count, lw_error *err)
{
    if (graph->node_count == 0)
        return LW_OK;
    lw_pool pool = {0};
    lw_rewriter r = {.graph = graph,
                     .readers = lw_pool_alloc(&pool, graph->value_count, sizeof(size_t)),
                     .producers = lw_pool_alloc(&pool, graph->value_count, sizeof(lw_node *)),
                     .err = err};
    const lw_status status =
        r.readers && r.producers ? apply_rules(&r, rules, count) : lw_out_of_memory(err);
    lw_pool_release(&pool);
    return status;
}

lw_status lw_simplify(lw_graph *graph, lw_error *err)
{
    static const rule rules[] = {
        {lw_merge_selects, LW_OP_SELECT, false},
        {lw_fold_padding, LW_OP_SELECT, false},
        {lw_merge_norms, LW_OP_BATCH_NORM, false},
        {lw_find_gated_activation, LW_OP_BINARY, false},
        {lw_merge_norms, LW_OP_BATCH_NORM, false},
        {lw_fold_norm, LW_OP_BATCH_NORM, false},
        {lw_fuse_residual, LW_OP_BINARY, false},
        {lw_drop_covered_clamp, ANY_OP, true},
        {lw_tabulate, ANY_OP, true},
        {lw_fuse_activation, LW_OP_ACTIVATION, false},
        {lw_find_input_levels, ANY_OP, true},
        {lw_put_latest_operand_first, ANY_OP, true},
    };
    return rewrite(graph, rules, LW_COUNT(rules), err);
}

/* The copy lies in the graph's own pool. */
static lw_status keep_unfused(lw_graph *graph, lw_error *err)
{
    lw_graph copy = {.pool = graph->pool};
    const lw_status status = lw_graph_copy(&copy, graph, err);
    graph->pool = copy.pool;
    copy.pool = (lw_pool){0};
    LW_TRY(status);
    graph->unfused = lw_pool_copy(&graph->pool, &copy, 1, sizeof copy);
    return graph->unfused ? LW_OK : lw_out_of_memory(err);
}

lw_status lw_fuse(lw_graph *graph, lw_error *err)
{
    static const rule rules[] = {
        {lw_find_layer_norm, LW_OP_REDUCE, false},    {lw_fold_affine, LW_OP_LAYER_NORM, false},
        {lw_find_rotary, LW_OP_ACTIVATION, false},    {lw_stride_operands, LW_OP_MATMUL, false},
        {lw_find_attention, LW_OP_GEMM, false},       {lw_stride_result, LW_OP_SELECT, false},
        {lw_note_head_width, LW_OP_ATTENTION, false}, {lw_find_gated_layer, LW_OP_BINARY, false},
        {lw_join_channels, LW_OP_CONCAT, false},
    };
    LW_TRY(keep_unfused(graph, err));
    LW_TRY(rewrite(graph, rules, LW_COUNT(rules), err));
    if (lw_graph_has_op(graph, LW_OP_ATTENTION))
        LW_TRY(lw_drop_unread_tokens(graph, err));
    LW_TRY(lw_graph_compact(graph, err));
    return lw_graph_verify(graph, err);
}
