/* Finds rotary embeddings: x * cos + concat(-second halves of x, first halves of x) * sin. */
#include "runtime/passes/rewrite.h"

/* Whether `value` is the first or the second half of each row of `x`. `halves` is its shape. */
static bool is_half_of(const lw_rewriter *r, size_t value, const lw_shape *halves, size_t x,
                       bool is_second)
{
    const size_t half = (size_t)halves->dims[1];
    size_t origin = 0;
    lw_trace trace = {
        {&origin, (size_t)halves->dims[0], half, half, 1}, 1, &origin, .value = value};
    while (trace.value != x && lw_trace_select(r, &trace))
        continue;
    const lw_matrices *m = &trace.matrices;
    return trace.value == x && origin == (is_second ? half : 0) && m->column_step == 1 &&
           (m->rows == 1 || m->row_step == 2 * half);
}

/* The distance within pairs, if `value` is `x` turned by a right angle; else 0. */
static size_t find_turn(const lw_rewriter *r, size_t value, size_t x)
{
    const lw_node *concat = lw_plain_producer(r, value, LW_OP_CONCAT);
    if (!concat || concat->op.input_count != 2)
        return 0;
    const lw_shape *halves = &concat->op.inputs->shape;
    const lw_node *negation = r->producers[concat->inputs[0]];
    return negation && negation->op.kind == LW_OP_ACTIVATION &&
                   negation->op.activation.function == LW_NEGATE &&
                   lw_shape_equal(halves, &concat->op.inputs[1].shape) &&
                   is_half_of(r, negation->inputs[0], halves, x, true) &&
                   is_half_of(r, concat->inputs[1], halves, x, false)
               ? (size_t)halves->dims[1]
               : 0;
}

/* Whether input `side` is the features, and the other input has an angle for each along the last
 * axis. */
static bool scales_features(const lw_node *product, size_t side, const lw_shape *shape)
{
    const lw_op *op = &product->op;
    return op->arithmetic == LW_MULTIPLY && shape->rank > 0 &&
           lw_shape_equal(&op->output.shape, shape) &&
           lw_shape_equal(&op->inputs[side].shape, shape) &&
           op->inputs[!side].shape.dims[shape->rank - 1] == shape->dims[shape->rank - 1];
}

lw_status lw_find_rotary(lw_rewriter *r, lw_node *node)
{
    const lw_op *op = &node->op;
    if (op->kind != LW_OP_BINARY || op->arithmetic != LW_ADD || !lw_op_is_float(op) ||
        op->activation.function != LW_IDENTITY ||
        !lw_shape_equal(&op->inputs[0].shape, &op->inputs[1].shape))
        return LW_OK;
    /* Each of the three ops may have its operands in either order. */
    for (unsigned order = 0; order < 8; order++) {
        const lw_node *plain = lw_plain_producer(r, node->inputs[order & 1], LW_OP_BINARY);
        const lw_node *turned = lw_plain_producer(r, node->inputs[!(order & 1)], LW_OP_BINARY);
        const size_t a = order >> 1 & 1;
        const size_t b = order >> 2;
        const lw_shape *shape = plain ? &plain->op.output.shape : NULL;
        if (!plain || !turned || !scales_features(plain, a, shape) ||
            !scales_features(turned, b, shape))
            continue;
        const size_t distance = find_turn(r, turned->inputs[b], plain->inputs[a]);
        if (distance == 0 || (size_t)shape->dims[shape->rank - 1] % (2 * distance) != 0)
            continue;
        lw_operand operands[] = {plain->op.inputs[a], plain->op.inputs[!a], turned->op.inputs[!b]};
        return lw_redefine(r, node, (lw_op){LW_OP_ROTARY, 3, operands, .pair_distance = distance},
                           (size_t[]){plain->inputs[a], plain->inputs[!a], turned->inputs[!b]});
    }
    return LW_OK;
}
