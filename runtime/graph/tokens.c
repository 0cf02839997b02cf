#include "runtime/graph/tokens.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"

enum { MOST_INPUTS = 16 };

/* The fewest leading axes that the tokens divide; 0 if there are none. */
static int token_axes(const lw_shape *shape, size_t tokens)
{
    for (int axes = 1; axes <= shape->rank; axes++)
        if (lw_shape_span(shape, 0, axes) % tokens == 0)
            return axes;
    return 0;
}

unsigned lw_token_inputs(const lw_op *op, size_t tokens)
{
    if (op->kind == LW_OP_ATTENTION)
        return op->products.result.rows == tokens && lw_is_token_major(op, LW_QUERIES) &&
                       lw_is_token_major(op, LW_RESULT)
                   ? 1U << LW_QUERIES
                   : 0;
    const int axes = token_axes(&op->output.shape, tokens);
    if (axes == 0 || op->input_count > MOST_INPUTS || lw_op_output_count(op) > 1 ||
        !lw_op_is_float(op))
        return 0;
    unsigned inputs = 0;
    for (size_t i = 0; i < op->input_count; i++) {
        const lw_shape *shape = &op->inputs[i].shape;
        bool follows = shape->rank >= axes;
        bool broadcasts = follows;
        for (int axis = 0; (follows || broadcasts) && axis < axes; axis++) {
            const lw_axis_source source = lw_op_source(op, i, axis);
            follows &= source.reach == LW_READS_SAME && source.axis == axis;
            broadcasts &= shape->dims[axis] == 1 && source.axis == axis &&
                          (source.reach == LW_BROADCASTS || source.reach == LW_READS_SAME);
        }
        if (!follows && !broadcasts)
            return 0;
        inputs |= (unsigned)follows << i;
    }
    return inputs;
}

lw_matrices *lw_own_matrices(lw_op *attention, lw_pool *pool)
{
    lw_matrices *own = lw_pool_alloc(pool, LW_MOST_STRIDED_INPUTS, sizeof *own);
    if (!own)
        return NULL;
    memcpy(own, attention->products.inputs, attention->input_count * sizeof *own);
    attention->products.inputs = own;
    return own;
}

static bool crop_queries(lw_op *op, lw_span span, lw_pool *pool)
{
    const size_t count = (size_t)(span.end - span.first);
    const size_t heads = op->products.count;
    lw_matrices *m = lw_own_matrices(op, pool);
    if (!m)
        return false;
    op->products.result.rows = m[LW_QUERIES].rows = count;
    op->inputs[LW_QUERIES].shape = LW_SHAPE((int64_t)count, (int64_t)m[LW_QUERIES].row_step);
    for (lw_matrices *mask = m + LW_FIRST_MASK; mask < m + op->input_count; mask++) {
        size_t *origins = lw_pool_copy(pool, mask->origins, heads, sizeof *origins);
        if (!origins)
            return false;
        for (size_t head = 0; head < heads; head++)
            origins[head] += (size_t)span.first * mask->row_step;
        mask->origins = origins;
        mask->rows = count;
    }
    return true;
}

lw_status lw_crop_tokens(lw_op *op, size_t tokens, lw_span span, lw_pool *pool, lw_error *err)
{
    const unsigned inputs = lw_token_inputs(op, tokens);
    const int axes = token_axes(&op->output.shape, tokens);
    op->inputs = lw_pool_copy(pool, op->inputs, op->input_count, sizeof *op->inputs);
    if (!op->inputs)
        return lw_out_of_memory(err);
    if (op->kind == LW_OP_ATTENTION)
        return crop_queries(op, span, pool) ? LW_OK : lw_out_of_memory(err);
    for (size_t i = 0; i < op->input_count; i++) {
        lw_shape *shape = &op->inputs[i].shape;
        const int64_t each = (int64_t)(lw_shape_span(shape, 0, axes) / tokens);
        for (int axis = 0; inputs >> i & 1 && axis < axes; axis++)
            shape->dims[axis] = axis == 0 ? each * (span.end - span.first) : 1;
    }
    return LW_OK;
}

lw_status lw_select_tokens(lw_graph *graph, const char *name, size_t tokens, lw_span span,
                           size_t *value, lw_error *err)
{
    const int64_t count = span.end - span.first;
    int32_t *rows = lw_pool_alloc(&graph->pool, (size_t)count, sizeof *rows);
    if (!rows)
        return lw_out_of_memory(err);
    for (int64_t i = 0; i < count; i++)
        rows[i] = (int32_t)(span.first + i);
    const int64_t width = (int64_t)(lw_value_count(&graph->values[*value]) / tokens);
    lw_node select = {{LW_OP_SELECT, 1, &(lw_operand){.shape = LW_SHAPE((int64_t)tokens, width)},
                       .select = {.axis = {0, 1}, .index = {rows}, .length = {count}}},
                      &(size_t){*value},
                      .name = name};
    LW_TRY(lw_graph_add_node(graph, &select, err));
    *value = select.output;
    return LW_OK;
}
