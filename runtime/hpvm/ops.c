#include "runtime/hpvm/ops.h"

#include <math.h>
#include <stdlib.h>

void hpvm_check_axis(int axis)
{
    if (axis < 0 || axis > 3)
        hpvm_fail("axis %d is not from 0 to 3", axis);
}

lw_activation hpvm_activation(int number, float low, float high)
{
    const lw_activation functions[] = {
        {LW_IDENTITY, 0, 0}, {LW_TANH, 0, 0}, {LW_CLAMP, 0, INFINITY}, {LW_CLAMP, low, high}};
    if (number < -1 || number > 2)
        hpvm_fail("activation %d is not from -1 to 2", number);
    return functions[number + 1];
}

void hpvm_place_windows(lw_op *op, hpvm_window window, int64_t size_h, int64_t size_w,
                        int64_t channels)
{
    const lw_window rows = {size_h, window.stride_h, 1, window.pad_h, window.pad_h, 0};
    const lw_window columns = {size_w, window.stride_w, 1, window.pad_w, window.pad_w, 0};
    const int64_t *in = op->inputs[0].shape.dims;
    const bool valid = LW_MIN(size_h, size_w) > 0 && LW_MIN(window.stride_h, window.stride_w) > 0 &&
                       LW_MIN(window.pad_h, window.pad_w) >= 0;
    if (valid)
        op->output.shape = LW_SHAPE(in[0], lw_window_positions(&rows, in[1]),
                                    lw_window_positions(&columns, in[2]), channels);
    if (!valid || lw_shape_count(&op->output.shape) == 0)
        hpvm_fail("a %dx%d window with padding %dx%d and stride %dx%d does not fit a %dx%d image",
                  (int)size_h, (int)size_w, window.pad_h, window.pad_w, window.stride_h,
                  window.stride_w, (int)in[1], (int)in[2]);
    *(op->kind == LW_OP_CONV ? &op->conv.rows : &op->pool.rows) = rows;
    *(op->kind == LW_OP_CONV ? &op->conv.columns : &op->pool.columns) = columns;
}

hpvm_tensor *hpvm_pool(hpvm_tensor *x, int kind, int size_h, int size_w, hpvm_window window)
{
    static const lw_reduction kinds[] = {LW_REDUCE_MAX, LW_REDUCE_MEAN, LW_REDUCE_MIN};
    if (kind < 0 || (size_t)kind >= LW_COUNT(kinds))
        hpvm_fail("pool kind %d is not 0 (max), 1 (mean) or 2 (min)", kind);
    const lw_shape shape = hpvm_shape(x);
    lw_op op = {.kind = LW_OP_POOL,
                .input_count = 1,
                .inputs = &(lw_operand){.shape = hpvm_stored_shape(&shape, HPVM_NHWC)},
                .pool.reduction = kinds[kind]};
    hpvm_place_windows(&op, window, size_h, size_w, shape.dims[1]);
    const int64_t *out = op.output.shape.dims;
    const float *input = hpvm_values(x, HPVM_NHWC);
    hpvm_tensor *result =
        hpvm_new_result(float_type, &LW_SHAPE(out[0], out[3], out[1], out[2]), HPVM_NHWC);
    hpvm_run_op(&op, &input, result->buffer);
    return result;
}

/* An op along the channels, or on single values, in whichever layout `x` has. */
static hpvm_tensor *apply(lw_op op, hpvm_tensor *x, hpvm_tensor *result)
{
    const lw_shape shape = hpvm_shape(x);
    const hpvm_layout layout = hpvm_current_layout(x);
    const float *input = hpvm_values(x, layout);
    op.output.shape = lw_slabs_along(&shape, hpvm_order(layout), 1);
    op.input_count = 1;
    op.inputs = &op.output;
    result = result ? result : hpvm_new_result(float_type, &shape, layout);
    hpvm_run_op(&op, &input, hpvm_overwrite(result, layout));
    return result;
}

hpvm_tensor *hpvm_activate(hpvm_tensor *x, lw_activation activation, hpvm_tensor *result)
{
    return apply((lw_op){.kind = LW_OP_ACTIVATION, .activation = activation}, x, result);
}

hpvm_tensor *hpvm_lrn(hpvm_tensor *x, lw_lrn lrn)
{
    if (lrn.size < 1)
        hpvm_fail("the window has no channels");
    return apply((lw_op){.kind = LW_OP_LRN, .lrn = lrn}, x, NULL);
}

void hpvm_softmax(hpvm_tensor *x)
{
    hpvm_tensor *result = apply((lw_op){.kind = LW_OP_SOFTMAX}, x, NULL);
    hpvm_copy(hpvm_overwrite(x, result->layout), result->buffer, x->abi.size_in_bytes);
    freeTensor(result);
    hpvm_to_host(x);
}

void hpvm_batch_norm(hpvm_tensor *x, void *const parameters[4], double epsilon)
{
    enum { GAMMA, BETA, MEAN, VARIANCE };
    const size_t channels = (size_t)hpvm_shape(x).dims[1];
    const float *values[4];
    for (size_t i = 0; i < 4; i++) {
        hpvm_tensor *parameter = hpvm_tensor_of(parameters[i]);
        if (parameter->abi.num_elems != channels)
            hpvm_fail("a parameter has %zu values for %zu channels", parameter->abi.num_elems,
                      channels);
        values[i] = hpvm_parameters(parameter);
    }
    float *factors = hpvm_take_buffer(2 * channels * sizeof *factors);
    for (size_t c = 0; c < channels; c++) {
        const double scale = values[GAMMA][c] / sqrt(values[VARIANCE][c] + epsilon);
        factors[c] = (float)scale;
        factors[channels + c] = (float)(values[BETA][c] - values[MEAN][c] * scale);
    }
    apply((lw_op){.kind = LW_OP_BATCH_NORM, .norm = {factors, factors + channels}}, x, x);
    hpvm_return_buffer(factors);
}

/* Runs as a batch norm, which vectorises well even if there are few channels. */
static hpvm_tensor *add_bias(hpvm_tensor *x, hpvm_tensor *bias, hpvm_tensor *result)
{
    const size_t channels = bias->abi.num_elems;
    float *ones = hpvm_take_buffer(channels * sizeof *ones);
    for (size_t c = 0; c < channels; c++)
        ones[c] = 1;
    result =
        apply((lw_op){.kind = LW_OP_BATCH_NORM, .norm = {ones, hpvm_parameters(bias)}}, x, result);
    hpvm_return_buffer(ones);
    return result;
}

hpvm_tensor *hpvm_combine(hpvm_tensor *x, lw_arithmetic arithmetic, hpvm_tensor *b,
                          hpvm_tensor *result)
{
    const lw_shape left = hpvm_shape(x);
    const lw_shape right = hpvm_shape(b);
    lw_shape shape = left;
    for (int axis = 0; axis < 4; axis++) {
        if (left.dims[axis] == 1 && !result)
            shape.dims[axis] = right.dims[axis];
        if (right.dims[axis] != shape.dims[axis] && right.dims[axis] != 1)
            hpvm_fail("shape %s does not broadcast to %s", lw_shape_text(&right).text,
                      lw_shape_text(&left).text);
    }
    if (arithmetic == LW_ADD && x != b && lw_shape_equal(&right, &LW_SHAPE(1, left.dims[1], 1, 1)))
        return add_bias(x, b, result);

    const hpvm_layout layout = LW_MAX(hpvm_current_layout(x), hpvm_current_layout(b));
    lw_operand operands[] = {{.shape = hpvm_stored_shape(&left, layout)},
                             {.shape = hpvm_stored_shape(&right, layout)}};
    const lw_op op = {.kind = LW_OP_BINARY,
                      .input_count = 2,
                      .inputs = operands,
                      .output.shape = hpvm_stored_shape(&shape, layout),
                      .arithmetic = arithmetic};
    const float *inputs[] = {hpvm_values(x, layout), hpvm_values(b, layout)};
    result = result ? result : hpvm_new_result(float_type, &shape, layout);
    hpvm_run_op(&op, inputs, hpvm_overwrite(result, layout));
    return result;
}

hpvm_tensor *hpvm_gather(hpvm_tensor *x, int axis, const int32_t *indices, int64_t count,
                         float fill)
{
    lw_shape shape = hpvm_shape(x);
    for (int64_t i = 0; i < count; i++)
        if (indices[i] < -1 || indices[i] >= shape.dims[axis])
            hpvm_fail("index %d is outside axis %d of %s", indices[i], axis,
                      lw_shape_text(&shape).text);
    const hpvm_layout layout = hpvm_current_layout(x);
    const float *input = hpvm_values(x, layout);
    lw_operand slabs = {.shape = lw_slabs_along(&shape, hpvm_order(layout), axis)};
    shape.dims[axis] = count;
    const lw_op op = {
        .kind = LW_OP_SELECT,
        .input_count = 1,
        .inputs = &slabs,
        .output.shape = lw_slabs_along(&shape, hpvm_order(layout), axis),
        .select = {.axis = {0, 1, 2}, .index[1] = indices, .length[1] = count, .fill = fill}};
    hpvm_tensor *result = hpvm_new_result(float_type, &shape, layout);
    hpvm_run_op(&op, &input, result->buffer);
    return result;
}

hpvm_tensor *hpvm_concat(void *const *parts, size_t count, int axis)
{
    hpvm_check_axis(axis);
    const hpvm_layout layout = hpvm_current_layout(hpvm_tensor_of(parts[0]));
    lw_shape shape = hpvm_shape(parts[0]);
    shape.dims[axis] = 0;
    lw_operand *operands = hpvm_need(calloc(count, sizeof *operands));
    const float **inputs = hpvm_need(calloc(count, sizeof(const float *)));
    for (size_t i = 0; i < count; i++) {
        const lw_shape part = hpvm_shape(hpvm_tensor_of(parts[i]));
        shape.dims[axis] += part.dims[axis];
        for (int other = 0; other < 4; other++)
            if (other != axis && part.dims[other] != shape.dims[other])
                hpvm_fail("part %zu, %s, differs from the first along axis %d", i,
                          lw_shape_text(&part).text, other);
        operands[i].shape = lw_rows_along(&part, hpvm_order(layout), axis);
        inputs[i] = hpvm_values(parts[i], layout);
    }
    const lw_op op = {.kind = LW_OP_CONCAT,
                      .input_count = count,
                      .inputs = operands,
                      .output.shape = lw_rows_along(&shape, hpvm_order(layout), axis)};
    hpvm_tensor *result = hpvm_new_result(float_type, &shape, layout);
    hpvm_run_op(&op, inputs, result->buffer);
    free(operands);
    free(inputs);
    return result;
}
