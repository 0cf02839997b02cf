#include <string.h>

#include "tensor_ops/reference/elements.h"

static bool is_inside(int64_t index, int64_t first, int64_t end)
{
    return index >= first && index < end;
}

static double pixel(const lw_tensor *image, size_t sample, size_t y, size_t x, size_t channel)
{
    const int64_t *dims = image->shape.dims;
    const size_t place = (sample * (size_t)dims[1] + y) * (size_t)dims[2] + x;
    return lw_tensor_get(image, place * (size_t)dims[3] + channel);
}

/* One output before perforation and bias. */
static double correlate(const lw_op *op, const size_t *at)
{
    const lw_conv *conv = &op->conv;
    const lw_tensor *image = &op->inputs[0];
    const size_t channels = (size_t)image->shape.dims[3] / conv->groups;
    const size_t group = at[3] / ((size_t)op->output.shape.dims[3] / conv->groups);
    const size_t taps = (size_t)(conv->rows.size * conv->columns.size);

    double sum = 0;
    for (size_t tap = 0; tap < taps; tap++) {
        const int64_t y = lw_window_start(&conv->rows, at[1]) +
                          (int64_t)tap / conv->columns.size * conv->rows.dilation;
        const int64_t x = lw_window_start(&conv->columns, at[2]) +
                          (int64_t)tap % conv->columns.size * conv->columns.dilation;
        if (!is_inside(y, 0, image->shape.dims[1]) || !is_inside(x, 0, image->shape.dims[2]))
            continue;
        for (size_t c = 0; c < channels; c++)
            if (!lw_is_tap_dropped(&op->knobs, c, tap, taps))
                sum += conv->weights[(at[3] * channels + c) * taps + tap] *
                       pixel(image, at[0], (size_t)y, (size_t)x, group * channels + c);
    }
    return sum * lw_tap_scale(&op->knobs);
}

static double correlate_or_interpolate(const lw_op *op, const size_t *at)
{
    if (op->knobs.skip != LW_PERFORATE_ROWS && op->knobs.skip != LW_PERFORATE_COLUMNS)
        return correlate(op, at);
    const int axis = op->knobs.skip == LW_PERFORATE_ROWS ? 1 : 2;
    const size_t extent = (size_t)op->output.shape.dims[axis];
    if (!lw_is_perforated(&op->knobs, at[axis], extent))
        return correlate(op, at);

    size_t before[4];
    size_t after[4];
    memcpy(before, at, sizeof before);
    memcpy(after, at, sizeof after);
    before[axis] = at[axis] == 0 ? 1 : at[axis] - 1;
    after[axis] = at[axis] == extent - 1 ? extent - 2 : at[axis] + 1;
    return (correlate(op, before) + correlate(op, after)) / 2;
}

double lw_reference_conv(const lw_op *op, const size_t *at)
{
    double sum = correlate_or_interpolate(op, at);
    if (op->conv.bias)
        sum += op->conv.bias[at[3]];
    if (op->input_count > 1)
        sum += pixel(&op->inputs[1], at[0], at[1], at[2], at[3]);
    return sum;
}

double lw_reference_pool(const lw_op *op, const size_t *at)
{
    const lw_pooling *pool = &op->pool;
    const lw_tensor *image = &op->inputs[0];
    const int64_t height = image->shape.dims[1];
    const int64_t width = image->shape.dims[2];

    double result = lw_reference_reduction_start(pool->reduction);
    double divisor = 0;
    for (int64_t i = 0; i < pool->rows.size; i++) {
        for (int64_t j = 0; j < pool->columns.size; j++) {
            const int64_t y = lw_window_start(&pool->rows, at[1]) + i * pool->rows.dilation;
            const int64_t x = lw_window_start(&pool->columns, at[2]) + j * pool->columns.dilation;
            const bool real = is_inside(y, 0, height) && is_inside(x, 0, width);
            /* A last window that was rounded up can reach beyond the padding too. */
            const bool padded =
                y < height + pool->rows.pad_after && x < width + pool->columns.pad_after;
            divisor += real || (pool->count_padding && padded);
            if (real)
                result = lw_reference_reduction_step(
                    pool->reduction, result, pixel(image, at[0], (size_t)y, (size_t)x, at[3]));
        }
    }
    return pool->reduction == LW_REDUCE_MEAN && divisor > 0 ? result / divisor : result;
}
