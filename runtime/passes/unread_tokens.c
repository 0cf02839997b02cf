/*
 * Computes only the tokens that are read. A classifier reads one, so its last block needs the
 * others just as keys and values.
 */
#include "base/error.h"
#include "runtime/graph/tokens.h"
#include "runtime/passes/passes.h"

/* Some of a value's `tokens`, or without those, all of it. */
typedef struct token_span {
    size_t tokens;
    lw_span span;
} token_span;

typedef struct cropping {
    lw_graph *graph;
    token_span *values; /* what their readers need, and later what they have */
    bool *is_read;
    lw_error *err;
} cropping;

/* The axis along which a select picks a few consecutive rows of its input; -1 if it does not. */
static int find_picked_axis(const lw_op *op)
{
    if (op->kind != LW_OP_SELECT)
        return -1;
    const int64_t *dims = op->inputs->shape.dims;
    int axis = 0;
    while (axis < op->output.shape.rank && op->select.axis[axis] == axis && dims[axis] == 1 &&
           !op->select.index[axis])
        axis++;
    const int32_t *list = axis < op->output.shape.rank ? op->select.index[axis] : NULL;
    bool picks = list && op->select.axis[axis] == axis && 2 * op->select.length[axis] <= dims[axis];
    for (int64_t i = 0; picks && i < op->select.length[axis]; i++)
        picks = list[0] >= 0 && list[i] == list[0] + i;
    return picks ? axis : -1;
}

static token_span read_by(const cropping *c, const lw_node *node, size_t input)
{
    const lw_op *op = &node->op;
    const token_span own = c->values[node->output];
    const int axis = find_picked_axis(op);
    if (own.tokens)
        return lw_token_inputs(op, own.tokens) >> input & 1 ? own : (token_span){0};
    if (axis < 0)
        return (token_span){0};
    const int64_t first = op->select.index[axis][0];
    return (token_span){(size_t)op->inputs->shape.dims[axis],
                        {first, first + op->select.length[axis]}};
}

static void want(const cropping *c, size_t value, token_span more)
{
    const token_span *known = &c->values[value];
    const bool agrees = !c->is_read[value] ||
                        (known->tokens == more.tokens && known->span.first == more.span.first &&
                         known->span.end == more.span.end);
    c->values[value] = agrees && !c->graph->values[value].data ? more : (token_span){0};
    c->is_read[value] = true;
}

/* An op may read just the start of a constant, whose rows are then not the op's. */
static bool reads_whole_values(const lw_graph *graph, const lw_node *node)
{
    bool whole = true;
    for (size_t i = 0; i < node->op.input_count; i++)
        whole &= lw_shape_count(&node->op.inputs[i].shape) ==
                 lw_value_count(&graph->values[node->inputs[i]]);
    return whole;
}

static bool find_wanted(const cropping *c)
{
    const lw_graph *graph = c->graph;
    bool crops = false;
    for (size_t i = 0; i < graph->input_count + graph->output_count; i++)
        if (lw_port_at(graph, i)->value != LW_NONE)
            want(c, lw_port_at(graph, i)->value, (token_span){0});
    for (const lw_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        const size_t tokens = c->values[node->output].tokens;
        if (!tokens || !lw_token_inputs(&node->op, tokens) || !reads_whole_values(graph, node))
            for (size_t i = 0; i < lw_op_output_count(&node->op); i++)
                c->values[node->outputs[i]] = (token_span){0};
        crops |= c->values[node->output].tokens > 0;
        for (size_t i = 0; i < node->op.input_count; i++)
            want(c, node->inputs[i], read_by(c, node, i));
    }
    return crops;
}

static lw_status add_cropped(const cropping *c, lw_node node)
{
    const token_span own = c->values[node.output];
    const int axis = own.tokens ? -1 : find_picked_axis(&node.op);
    if (axis >= 0 && c->values[node.inputs[0]].tokens) {
        node.op.inputs->shape.dims[axis] = node.op.select.length[axis];
        node.op.select.index[axis] = NULL;
    }
    for (size_t i = 0; own.tokens && i < node.op.input_count; i++)
        if (read_by(c, &node, i).tokens && !c->values[node.inputs[i]].tokens)
            LW_TRY(lw_select_tokens(c->graph, node.name, own.tokens, own.span, &node.inputs[i],
                                    c->err));
    if (own.tokens)
        LW_TRY(lw_crop_tokens(&node.op, own.tokens, own.span, &c->graph->pool, c->err));
    return lw_graph_append(c->graph, &node, c->err);
}

static lw_status rebuild(const cropping *c)
{
    const lw_node *nodes = c->graph->nodes;
    const size_t count = c->graph->node_count;
    c->graph->nodes = NULL;
    c->graph->node_count = 0;
    for (size_t i = 0; i < count; i++)
        LW_TRY(add_cropped(c, nodes[i]));
    lw_pool_free(&c->graph->pool, nodes);
    return LW_OK;
}

lw_status lw_drop_unread_tokens(lw_graph *graph, lw_error *err)
{
    lw_pool pool = {0};
    const cropping c = {graph, lw_pool_alloc(&pool, graph->value_count, sizeof(token_span)),
                        lw_pool_alloc(&pool, graph->value_count, sizeof(bool)), err};
    const lw_status status = !c.values || !c.is_read ? lw_out_of_memory(err)
                             : find_wanted(&c)       ? rebuild(&c)
                                                     : LW_OK;
    lw_pool_release(&pool);
    return status;
}
