/* Gemm and MatMul. With a constant matrix on the right they are 1x1 convolutions. */
#include "runtime/onnx/expressions.h"

static const int swapped[] = {1, 0};

static lw_status multiply_by_weights(lw_lowering *l, lw_view *left, lw_view weights)
{
    /* The rows may be in any order, as long as each is contiguous. */
    const int last = left->shape.rank - 1;
    lw_order order = lw_row_major;
    for (int place = 0, next = 0; place <= last; place++)
        if (left->order.axis[place] != last)
            order.axis[next++] = left->order.axis[place];
    LW_TRY(lw_view_arrange(&l->b, left, &order));

    const lw_window point = {.size = 1, .stride = 1, .dilation = 1};
    const int64_t rows = (int64_t)lw_shape_span(&left->shape, 0, last);
    const lw_shape matrix = weights.shape;
    lw_op op = {
        .kind = LW_OP_CONV,
        .input_count = 1,
        .inputs = &(lw_operand){.shape = LW_SHAPE(rows, 1, 1, matrix.dims[0])},
        .conv = {.rows = point, .columns = point, .groups = 1, .filters = (size_t)matrix.dims[1]}};
    lw_view_transpose(&weights, swapped);
    LW_TRY(lw_view_weights(&l->b, &weights, &op.conv.stored));
    left->shape.dims[last] = matrix.dims[1];
    return lw_view_compute(&l->b, &op, left, left);
}

static lw_status multiply_stacks(lw_lowering *l, lw_view *left, lw_view right)
{
    lw_view operands[2] = {*left, right};
    const int rank = LW_MAX(left->shape.rank, right.shape.rank);
    lw_operand inputs[2] = {{0}};
    lw_shape stacks[2];
    LW_TRY(lw_view_unify(&l->b, operands, 2));
    for (size_t i = 0; i < 2; i++) {
        lw_view_raise_rank(&operands[i], rank);
        LW_TRY(lw_view_arrange(&l->b, &operands[i], &lw_row_major));
        stacks[i] = inputs[i].shape = operands[i].shape;
        stacks[i].dims[rank - 1 - (int)i] = 1; /* the axis that is summed over */
    }
    left->order = lw_row_major;
    LW_TRY(lw_shape_broadcast(&stacks[0], &stacks[1], &left->shape, l->b.err));
    const lw_op op = {.kind = LW_OP_MATMUL, .input_count = 2, .inputs = inputs};
    return lw_view_compute(&l->b, &op, operands, left);
}

lw_status lw_multiply(lw_lowering *l, lw_view *left, lw_view right)
{
    if (left->shape.dims[left->shape.rank - 1] != right.shape.dims[right.shape.rank - 2])
        return lw_invalid(l, "cannot multiply %s by %s", lw_shape_text(&left->shape).text,
                          lw_shape_text(&right.shape).text);
    if (right.shape.rank == 2 && lw_view_data(&l->b, &right) &&
        lw_view_storage(&l->b, left) == LW_F32)
        return multiply_by_weights(l, left, right);
    return multiply_stacks(l, left, right);
}

static lw_status lower_gemm(lw_lowering *l)
{
    lw_view *result = &l->outputs[0];
    lw_view right = l->inputs[1];
    if (result->shape.rank != 2 || right.shape.rank != 2)
        return lw_invalid(l, "it needs two matrices, not %s and %s",
                          lw_shape_text(&result->shape).text, lw_shape_text(&right.shape).text);
    if (lw_int_attribute(l->node, "transA", 0))
        lw_view_transpose(result, swapped);
    if (lw_int_attribute(l->node, "transB", 0))
        lw_view_transpose(&right, swapped);
    LW_TRY(lw_multiply(l, result, right));
    LW_TRY(lw_combine_scalar(l, LW_MULTIPLY, result, lw_float_attribute(l->node, "alpha", 1)));
    const float beta = lw_float_attribute(l->node, "beta", 1);
    if (!lw_has_input(l, 2) || beta == 0)
        return LW_OK;
    LW_TRY(lw_combine_scalar(l, LW_MULTIPLY, &l->inputs[2], beta));
    return lw_combine(l, LW_ADD, result, l->inputs[2]);
}

static lw_status lower_matmul(lw_lowering *l)
{
    lw_view *result = &l->outputs[0];
    lw_view right = l->inputs[1];
    if (result->shape.rank == 0 || right.shape.rank == 0)
        return lw_invalid(l, "it cannot multiply a scalar");
    /* A vector gets a second axis for the product, and loses it afterwards. */
    const bool left_vector = result->shape.rank == 1;
    const bool right_vector = right.shape.rank == 1;
    if (left_vector)
        lw_view_raise_rank(result, 2);
    if (right_vector)
        LW_TRY(lw_view_reshape(&l->b, &right, &LW_SHAPE(right.shape.dims[0], 1)));
    LW_TRY(lw_multiply(l, result, right));
    lw_shape shape = result->shape;
    if (left_vector)
        shape.dims[shape.rank - 2] = shape.dims[shape.rank - 1];
    shape.rank -= left_vector + right_vector;
    return lw_view_reshape(&l->b, result, &shape);
}

static lw_status lower_fused_gemm(lw_lowering *l)
{
    LW_TRY(lower_gemm(l));
    return lw_apply_fused_activation(l);
}

static lw_status lower_fused_matmul(lw_lowering *l)
{
    for (size_t i = 0; i < 2; i++) {
        lw_view *x = &l->inputs[i];
        const int rank = x->shape.rank;
        if (rank > 2 && lw_int_attribute(l->node, i ? "transBatchB" : "transBatchA", 0))
            *x = lw_expr_move_axis(l, *x, 0, rank - 2);
        if (rank > 1 && lw_int_attribute(l->node, i ? "transB" : "transA", 0))
            *x = lw_expr_move_axis(l, *x, rank - 1, rank - 2);
    }
    l->outputs[0] = l->inputs[0];
    LW_TRY(lower_matmul(l));
    return lw_combine_scalar(l, LW_MULTIPLY, &l->outputs[0],
                             lw_float_attribute(l->node, "alpha", 1));
}

const lw_operator lw_matmuls_operators[] = {
    {LW_OPERATOR("FusedGemm", fused_gemm, 2), .site = LW_SITE_MATMUL, .packs_weights = true,
     .is_microsoft = true},
    {LW_OPERATOR("FusedMatMul", fused_matmul, 2), .site = LW_SITE_MATMUL, .packs_weights = true,
     .is_microsoft = true},
    {LW_OPERATOR("Gemm", gemm, 2), .site = LW_SITE_MATMUL, .packs_weights = true,
     .role = LW_ROLE_LAYER},
    {LW_OPERATOR("MatMul", matmul, 2), .site = LW_SITE_MATMUL, .packs_weights = true,
     .role = LW_ROLE_LAYER},
    {0},
};
