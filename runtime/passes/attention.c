/* Finds attention: a GEMM, perhaps a scale and masks, a softmax, and another GEMM. */
#include <math.h>
#include <string.h>

#include "runtime/passes/rewrite.h"

/* What lies between the first GEMM and the softmax, in the order in which it is applied. */
typedef struct scoring {
    const lw_node *gemm;
    float scale;
    size_t mask_count;
    struct {
        const lw_node *node;
        size_t scores; /* which of its inputs */
    } masks[LW_MOST_STRIDED_INPUTS - LW_FIRST_MASK];
} scoring;

static bool is_scaling(const lw_op *op)
{
    return op->kind == LW_OP_BATCH_NORM && op->output.shape.dims[1] == 1 && op->norm.shift[0] == 0;
}

/* An addition, or a where that replaces some scores by one constant. */
static bool masks_input(const lw_op *op, size_t input)
{
    const bool is_mask = op->kind == LW_OP_WHERE
                             ? input > 0 && op->inputs->dtype == LW_BOOL &&
                                   lw_read_scalar(&op->inputs[3 - input], &(float){0})
                             : op->kind == LW_OP_BINARY && op->arithmetic == LW_ADD;
    return is_mask && lw_shape_equal(&op->inputs[input].shape, &op->output.shape);
}

// NOLINTNEXTLINE(misc-no-recursion): `reach` limits it
static bool find_scoring(const lw_rewriter *r, size_t value, int reach, scoring *out)
{
    const lw_node *node = r->producers[value];
    if (!node || r->readers[value] != 1 || node->op.activation.function != LW_IDENTITY || reach < 0)
        return false;
    if (node->op.kind == LW_OP_GEMM) {
        *out = (scoring){node, .scale = node->op.products.scale};
        return true;
    }
    if (is_scaling(&node->op)) {
        const bool found = find_scoring(r, node->inputs[0], reach - 1, out) && out->mask_count == 0;
        out->scale *= node->op.norm.scale[0];
        return found && isnormal(out->scale);
    }
    for (size_t i = 0; i < node->op.input_count; i++) {
        if (masks_input(&node->op, i) && find_scoring(r, node->inputs[i], reach - 1, out) &&
            out->mask_count < sizeof out->masks / sizeof *out->masks) {
            out->masks[out->mask_count].node = node;
            out->masks[out->mask_count++].scores = i;
            return true;
        }
    }
    return false;
}

/* PyTorch's exporters put where(isnan(weights), 0, weights) after the softmax. */
static const lw_node *find_softmax(const lw_rewriter *r, size_t value, bool *zeroes_nan)
{
    const lw_node *where = lw_private_producer(r, value, LW_OP_WHERE);
    const lw_node *test = where ? lw_private_producer(r, where->inputs[0], LW_OP_COMPARE) : NULL;
    float fill = 1;
    *zeroes_nan = test && test->op.comparison == LW_NOT_EQUAL &&
                  test->inputs[0] == where->inputs[2] && test->inputs[1] == where->inputs[2] &&
                  lw_shape_equal(&test->op.inputs[0].shape, &test->op.inputs[1].shape) &&
                  lw_shape_equal(&where->op.inputs[0].shape, &where->op.inputs[2].shape) &&
                  lw_read_scalar(&where->op.inputs[1], &fill) && fill == 0;
    value = *zeroes_nan ? where->inputs[2] : value;
    const lw_node *softmax = lw_plain_producer(r, value, LW_OP_SOFTMAX);
    return softmax && r->readers[value] == (*zeroes_nan ? 3 : 1) && !softmax->op.logarithm &&
                   softmax->op.output.shape.dims[2] == 1
               ? softmax
               : NULL;
}

/* Whether the second GEMM's weights are the first one's matrices, a softmax to each row. */
static bool lines_up(const lw_products *first, const lw_node *softmax, const lw_matrices *weights,
                     size_t count)
{
    const lw_matrices *scores = &first->result;
    return first->count == count && weights->rows == scores->rows &&
           weights->columns == scores->columns &&
           scores->columns == (size_t)softmax->op.output.shape.dims[1] &&
           (weights->rows == 1 || weights->row_step == scores->row_step) &&
           (weights->columns == 1 || weights->column_step == 1) &&
           memcmp(weights->origins, scores->origins, count * sizeof(size_t)) == 0;
}

/* The attention so far. */
typedef struct fusion {
    lw_op op;
    lw_operand operands[LW_MOST_STRIDED_INPUTS];
    lw_matrices matrices[LW_MOST_STRIDED_INPUTS];
    size_t inputs[LW_MOST_STRIDED_INPUTS];
} fusion;

static void add_input(fusion *f, size_t value, lw_shape shape, lw_matrices matrices)
{
    f->inputs[f->op.input_count] = value;
    f->operands[f->op.input_count].shape = shape;
    f->matrices[f->op.input_count++] = matrices;
}

static void add_operand(fusion *f, const lw_node *gemm, size_t input, bool transposes)
{
    const lw_matrices m = gemm->op.products.inputs[input];
    add_input(f, gemm->inputs[input], gemm->op.inputs[input].shape,
              transposes ? lw_transposed_matrices(m) : m);
}

/* It adds no input if the mask has no steps that fit. */
static lw_status add_mask(lw_rewriter *r, fusion *f, const lw_node *node, size_t scores_input,
                          const lw_products *first)
{
    const size_t input = node->op.kind == LW_OP_WHERE ? 0 : 1 - scores_input;
    const lw_index_map map = lw_map_of_broadcast(&node->op, input);
    lw_trace trace = {
        first->result, first->count,
        lw_pool_copy(&r->graph->pool, first->result.origins, first->count, sizeof(size_t)),
        node->inputs[input], node->op.inputs[input].shape};
    if (!trace.origins)
        return lw_out_of_memory(r->err);
    trace.matrices.origins = trace.origins;
    if (!lw_trace_through(&trace, &map))
        return LW_OK;
    while (lw_trace_select(r, &trace))
        continue;
    if (node->op.kind == LW_OP_WHERE) {
        const size_t mask = f->op.input_count - LW_FIRST_MASK;
        f->op.products.fills[mask].when = scores_input == 2;
        lw_read_scalar(&node->op.inputs[3 - scores_input], &f->op.products.fills[mask].value);
    }
    add_input(f, trace.value, trace.shape, trace.matrices);
    return LW_OK;
}

/* With the weights on the right, the second GEMM gives the transpose of the attention. */
static lw_status try_side(lw_rewriter *r, lw_node *node, size_t side)
{
    const int longest_scoring = 4;
    const lw_products *second = &node->op.products;
    fusion f = {.op = {LW_OP_ATTENTION, .products = *second}};
    const lw_node *softmax = find_softmax(r, node->inputs[side], &f.op.products.zeroes_nan);
    const lw_matrices weights =
        side ? lw_transposed_matrices(second->inputs[side]) : second->inputs[side];
    scoring s = {0};
    if (!softmax || second->scale != 1 ||
        !find_scoring(r, softmax->inputs[0], longest_scoring, &s) ||
        !lines_up(&s.gemm->op.products, softmax, &weights, second->count))
        return LW_OK;
    add_operand(&f, s.gemm, 0, false);
    add_operand(&f, s.gemm, 1, true);
    add_operand(&f, node, !side, side);
    for (size_t i = 0; i < s.mask_count; i++)
        LW_TRY(add_mask(r, &f, s.masks[i].node, s.masks[i].scores, &s.gemm->op.products));
    if (f.op.input_count != LW_FIRST_MASK + s.mask_count)
        return LW_OK;
    f.op.inputs = f.operands;
    f.op.products.scale = s.scale;
    f.op.products.result = side ? lw_transposed_matrices(second->result) : second->result;
    f.op.products.inputs = lw_pool_copy(&r->graph->pool, f.matrices, 1, sizeof f.matrices);
    node->name = s.gemm->name;
    node->site = s.gemm->site;
    return f.op.products.inputs ? lw_redefine(r, node, f.op, f.inputs) : lw_out_of_memory(r->err);
}

lw_status lw_find_attention(lw_rewriter *r, lw_node *node)
{
    for (size_t side = 0; side < 2 && node->op.kind == LW_OP_GEMM; side++)
        LW_TRY(try_side(r, node, side));
    return LW_OK;
}

lw_status lw_note_head_width(lw_rewriter *r, lw_node *node)
{
    const lw_node *attention =
        lw_is_dense(&node->op) ? lw_plain_producer(r, node->inputs[0], LW_OP_ATTENTION) : NULL;
    if (attention && lw_is_token_major(&attention->op, LW_RESULT) &&
        (size_t)attention->op.output.shape.dims[1] == node->op.conv.channels)
        node->op.conv.head_width = attention->op.products.result.columns;
    return LW_OK;
}
