/* Operators on quantised operands. Each is its float operator, between dequantising and quantising.
 */
#include <inttypes.h>
#include <math.h>

#include "runtime/onnx/expressions.h"

static const lw_view absent = {.value = LW_NONE};

/* Lowers the standard operator `name`, with this node's attributes, on other inputs. */
static lw_view apply(lw_lowering *l, const char *name, lw_view *inputs, size_t count)
{
    lw_onnx_node node = *l->node;
    lw_lowering inner = *l;
    node.type = lw_find_operator("", name);
    inner.node = &node;
    inner.inputs = inputs;
    inner.input_count = count;
    l->outputs[0] = inputs[0];
    LW_STEP(l, node.type->lower(&inner));
    LW_STEP(l, inner.status);
    return l->outputs[0];
}

/* The operand at `first`, with its scale and zero point after it. */
static lw_view real_operand(lw_lowering *l, size_t first, int axis)
{
    if (!lw_has_input(l, first) || !lw_has_input(l, first + 1)) {
        LW_STEP(l, lw_invalid(l, "input %zu or its scale is missing", first));
        return l->inputs[0];
    }
    return lw_dequantise(l, l->inputs[first], lw_scaling_at(l, first + 1, axis));
}

/* With the scale at `first`, to the type of the operand `like` if there is no zero point. */
static lw_status finish(lw_lowering *l, lw_view result, size_t first, size_t like)
{
    if (!lw_has_input(l, first))
        LW_STEP(l, lw_invalid(l, "its output's scale is missing"));
    LW_TRY(l->status);
    l->outputs[0] = lw_quantise(l, result, lw_scaling_at(l, first, 0), l->inputs[like].dtype);
    return l->status;
}

/* An int32 bias has the product of the operands' scales, which are inputs 1 and 4. */
static lw_view real_bias(lw_lowering *l, size_t input)
{
    if (!lw_has_input(l, input))
        return absent;
    const lw_view scale = lw_expr_multiply(l, l->inputs[1], l->inputs[4]);
    return lw_dequantise(l, l->inputs[input], (lw_scaling){scale, absent, -1, 0});
}

static lw_status lower_conv(lw_lowering *l)
{
    lw_view inputs[] = {real_operand(l, 0, 1), real_operand(l, 3, 0), real_bias(l, 8)};
    return finish(l, apply(l, "Conv", inputs, LW_COUNT(inputs)), 6, 0);
}

static lw_status lower_matmul(lw_lowering *l)
{
    lw_view inputs[] = {real_operand(l, 0, -2), real_operand(l, 3, -1)};
    return finish(l, apply(l, "MatMul", inputs, LW_COUNT(inputs)), 6, 0);
}

static lw_status lower_gemm(lw_lowering *l)
{
    const bool is_transposed = lw_int_attribute(l->node, "transB", 0);
    lw_view inputs[] = {real_operand(l, 0, 0), real_operand(l, 3, !is_transposed), real_bias(l, 6)};
    if (lw_has_input(l, 6))
        inputs[2] =
            lw_expr_with_scalar(l, LW_MULTIPLY, inputs[2], lw_float_attribute(l->node, "alpha", 1));
    const lw_view result = apply(l, "Gemm", inputs, LW_COUNT(inputs));
    return lw_has_input(l, 7) ? finish(l, result, 7, 0) : l->status;
}

/* ONNX Runtime names these "QLinear" and then the float operator. `variant` counts the operands. */
static lw_status lower_like_float(lw_lowering *l)
{
    const size_t count = (size_t)l->node->type->variant;
    if (lw_int_attribute(l->node, "channels_last", 0))
        return lw_unsupported(l, "channels_last is not supported");
    if ((lw_int_attribute(l->node, "opset", l->model->info.opset) < 13) !=
        (l->model->info.opset < 13))
        return lw_unsupported(l, "its opset differs from the model's");
    /* The float operator and the quantised one would then have different default axes. */
    if (lw_int_attribute(l->node, "opset", 13) < 13 && !lw_find_attribute(l->node, "axis") &&
        l->inputs[0].shape.rank != 2)
        return lw_unsupported(l, "before opset 13 it needs an axis");
    lw_view inputs[2];
    for (size_t i = 0; i < count; i++)
        inputs[i] = real_operand(l, 3 * i, 0);
    return finish(l, apply(l, l->node->type->name + sizeof "QLinear" - 1, inputs, count), 3 * count,
                  0);
}

static lw_status lower_concat(lw_lowering *l)
{
    const size_t count = l->input_count / 3;
    lw_view *inputs = lw_pool_alloc(&l->b.graph->pool, count, sizeof *inputs);
    if (!inputs)
        return lw_out_of_memory(l->b.err);
    for (size_t i = 0; i < count; i++)
        inputs[i] = real_operand(l, 2 + 3 * i, 0);
    return finish(l, apply(l, "Concat", inputs, count), 0, 2);
}

/* The integers at `input`, less the zero point at `zero`, as floats. */
static lw_view centred(lw_lowering *l, size_t input, size_t zero, int axis)
{
    return lw_dequantise(
        l, l->inputs[input],
        (lw_scaling){absent, lw_has_input(l, zero) ? l->inputs[zero] : absent, axis, 0});
}

/* Sums that are only cast to float32 are computed in that, which the integer kernels give. */
static bool needs_exact_sums(const lw_lowering *l)
{
    return l->model->tensors[l->node->outputs[0]].keeps_type;
}

static lw_status lower_matmul_integer(lw_lowering *l)
{
    lw_view inputs[] = {centred(l, 0, 2, -2), centred(l, 1, 3, -1)};
    for (size_t i = 0; needs_exact_sums(l) && i < LW_COUNT(inputs); i++)
        inputs[i] = lw_expr_cast(l, inputs[i], LW_I32);
    apply(l, "MatMul", inputs, LW_COUNT(inputs));
    return l->status;
}

static lw_status lower_conv_integer(lw_lowering *l)
{
    /* Any algorithm in float32 is then off by far less than a half. */
    const double largest_exact_sum = 0x1p17;
    lw_view inputs[] = {centred(l, 0, 2, 1), centred(l, 1, 3, 0)};
    const lw_view sums = apply(l, "Conv", inputs, LW_COUNT(inputs));
    if (l->status != LW_OK || !needs_exact_sums(l))
        return l->status;
    const lw_shape *shape = &inputs[1].shape;
    const size_t size = lw_shape_span(shape, 1, shape->rank);
    const float *weights = lw_view_data(&l->b, &inputs[1]);
    double gross = 0;
    for (size_t i = 0; i < lw_shape_count(shape); i++) {
        gross = (i % size ? gross : 0) + fabsf(weights[i]);
        if (gross * UINT8_MAX > largest_exact_sum)
            return lw_unsupported(l, "sums this large must go straight to a Cast to float");
    }
    l->outputs[0] = lw_expr_cast(l, lw_expr_function(l, LW_ROUND, sums), LW_I32);
    return l->status;
}

/* `a` and `b` are centred integers. The scale of `b` and the bias are inputs of the node. */
static lw_status multiply_to_float(lw_lowering *l, lw_view a, lw_view a_scale, lw_view b,
                                   size_t b_scale, size_t bias)
{
    const lw_view sums = apply(l, "MatMul", (lw_view[]){a, b}, 2);
    l->outputs[0] = lw_expr_multiply(l, sums, lw_expr_multiply(l, a_scale, l->inputs[b_scale]));
    if (lw_has_input(l, bias))
        l->outputs[0] = lw_expr_add(l, l->outputs[0], l->inputs[bias]);
    return l->status;
}

static lw_status lower_quantised_attention(lw_lowering *l)
{
    enum { X, WEIGHTS, BIAS, X_SCALE, WEIGHT_SCALE, PADDING, X_ZERO, WEIGHT_ZERO, PAST, NO_INPUT };
    const lw_view x = centred(l, X, X_ZERO, -2);
    LW_TRY(multiply_to_float(l, x, l->inputs[X_SCALE], centred(l, WEIGHTS, WEIGHT_ZERO, -1),
                             WEIGHT_SCALE, BIAS));
    return lw_attend_to_packed(l, l->outputs[0], PADDING, PAST, NO_INPUT);
}

static lw_status lower_matmul_integer_to_float(lw_lowering *l)
{
    const lw_view a = centred(l, 0, 4, -2);
    return multiply_to_float(l, a, l->inputs[2], centred(l, 1, 5, -1), 3, 6);
}

static lw_status lower_dynamic_matmul(lw_lowering *l)
{
    const lw_view x = lw_expr_cast(l, l->inputs[0], LW_F32);
    const lw_scaling how = lw_scaling_for_range(l, x);
    const lw_view a =
        lw_dequantise(l, lw_quantise(l, x, how, LW_U8), (lw_scaling){absent, how.zero, 0, 0});
    return multiply_to_float(l, a, how.scale, centred(l, 1, 3, -1), 2, 4);
}

/* Constant rows of bytes, each with `count` numbers of `bits` bits from the low end on. */
static lw_view unpack(lw_lowering *l, lw_view packed, int64_t rows, int64_t count, int64_t bits)
{
    const size_t row_bytes = lw_shape_count(&packed.shape) / (size_t)rows;
    if (packed.dtype != LW_U8 || row_bytes * 8 < (size_t)(count * bits))
        LW_STEP(l, lw_invalid(l, "%s of %s do not hold %" PRId64 " rows of %" PRId64 " numbers",
                              lw_shape_text(&packed.shape).text, lw_dtype_name(packed.dtype), rows,
                              count));
    LW_STEP(l, lw_view_arrange(&l->b, &packed, &lw_row_major));
    void *data = NULL;
    const lw_view numbers = lw_expr_constant(l, LW_U8, LW_SHAPE(rows, count), &data);
    for (size_t row = 0; data && row < (size_t)rows; row++) {
        const uint8_t *from = (const uint8_t *)lw_view_data(&l->b, &packed) + row * row_bytes;
        for (size_t i = 0, bit = 0; i < (size_t)count; i++, bit += (size_t)bits)
            ((uint8_t *)data)[row * (size_t)count + i] =
                (uint8_t)((unsigned)from[bit / 8] >> bit % 8 & ((1U << bits) - 1));
    }
    return numbers;
}

/* Only the weights are quantised, in blocks along the depth. */
static lw_status lower_matmul_n_bits(lw_lowering *l)
{
    enum { INPUT, WEIGHTS, SCALES, ZEROS, GROUPS, BIAS };
    const int64_t depth = lw_int_attribute(l->node, "K", 0);
    const int64_t columns = lw_int_attribute(l->node, "N", 0);
    const int64_t bits = lw_int_attribute(l->node, "bits", 4);
    const int64_t block = lw_int_attribute(l->node, "block_size", 0);
    LW_TRY(lw_shape_check(&LW_SHAPE(depth, columns), l->b.err));
    if (depth < 1 || columns < 1 || block < 1 || block > INT32_MAX)
        return lw_invalid(l, "K, N and block_size must be positive");
    if ((bits != 2 && bits != 4 && bits != 8) || lw_has_input(l, GROUPS))
        return lw_unsupported(l, "it takes 2, 4 or 8 bits, and no g_idx");
    const lw_shape blocks = LW_SHAPE(columns, (depth + block - 1) / block);
    lw_scaling how = {lw_expr_reshape(l, l->inputs[SCALES], blocks), absent, 1, block};
    if (!lw_has_input(l, ZEROS))
        how.zero = lw_expr_scalar(l, how.scale, (double)(1 << (bits - 1)));
    else if (l->inputs[ZEROS].dtype == LW_U8)
        how.zero = unpack(l, l->inputs[ZEROS], columns, blocks.dims[1], bits);
    else
        how.zero = lw_expr_reshape(l, l->inputs[ZEROS], blocks);
    const lw_view weights =
        lw_dequantise(l, unpack(l, l->inputs[WEIGHTS], columns, depth, bits), how);
    apply(l, "MatMul", (lw_view[]){l->inputs[INPUT], lw_expr_move_axis(l, weights, 1, 0)}, 2);
    if (lw_has_input(l, BIAS))
        l->outputs[0] = lw_expr_add(l, l->outputs[0], l->inputs[BIAS]);
    return l->status;
}

#define QLINEAR(name, operands)                                                            \
    {                                                                                      \
        LW_OPERATOR("QLinear" name, like_float, 2), .variant = (operands), .rounds = true, \
                                                    .is_microsoft = true                   \
    }

const lw_operator lw_quantised_layers_operators[] = {
    {LW_OPERATOR("ConvInteger", conv_integer, 2), .constant_inputs = 1 << 1 | 1 << 3,
     .check = lw_check_window, .site = LW_SITE_CONV},
    {LW_OPERATOR("DynamicQuantizeMatMul", dynamic_matmul, 3), .site = LW_SITE_MATMUL,
     .is_microsoft = true},
    {LW_OPERATOR("MatMulInteger", matmul_integer, 2), .site = LW_SITE_MATMUL},
    {LW_OPERATOR("MatMulIntegerToFloat", matmul_integer_to_float, 4), .site = LW_SITE_MATMUL,
     .is_microsoft = true},
    {LW_OPERATOR("QAttention", quantised_attention, 5), .site = LW_SITE_MATMUL,
     .many_outputs = true, .is_microsoft = true},
    {LW_OPERATOR("MatMulNBits", matmul_n_bits, 3), .constant_inputs = 7 << 1,
     .site = LW_SITE_MATMUL, .is_microsoft = true},
    {LW_OPERATOR("QGemm", gemm, 5), .site = LW_SITE_MATMUL, .is_microsoft = true},
    {LW_OPERATOR("QLinearConcat", concat, 4), .rounds = true, .is_microsoft = true},
    {LW_OPERATOR("QLinearConv", conv, 7), .constant_inputs = 1 << 1 | 7 << 3 | 1 << 8,
     .check = lw_check_window, .site = LW_SITE_CONV},
    {LW_OPERATOR("QLinearMatMul", matmul, 7), .site = LW_SITE_MATMUL},
    QLINEAR("Add", 2),
    QLINEAR("AveragePool", 1),
    QLINEAR("GlobalAveragePool", 1),
    QLINEAR("LeakyRelu", 1),
    QLINEAR("Mul", 2),
    QLINEAR("Sigmoid", 1),
    QLINEAR("Softmax", 1),
    {0},
};
