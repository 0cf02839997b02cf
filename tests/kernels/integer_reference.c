/*
 * Direct convolution in int8 and int16, by the scheme in docs/performance.md and with none of the
 * backend's code. Scales are floats, as there, so that both round to the same integers. Sums are
 * int64, which shows any overflow or saturation in a kernel.
 */
#include <math.h>
#include <stdlib.h>

#include "tests/kernels/harness.h"

/* What each value of each word multiplies: an index into a filter, or -1 for nothing. */
typedef struct word_order {
    size_t count;
    int64_t *weights;
} word_order;

static size_t count_classes(const lw_op *op)
{
    const size_t rate = (size_t)op->knobs.rate;
    const bool is_wide = op->conv.channels * op->conv.groups >= 4 * rate;
    return lw_tap_scale(&op->knobs) != 1 && is_wide ? rate : 1;
}

/* Words cover each row of the window from left to right, and start at a value that is needed. */
static word_order order_weights(const lw_op *op, const lw_microkernel *m)
{
    const lw_conv *conv = &op->conv;
    const size_t width = (size_t)conv->columns.size;
    const size_t taps = (size_t)conv->rows.size * width;
    const size_t channels = conv->channels * conv->groups;
    const size_t classes = count_classes(op);
    const size_t room = (lw_filter_size(op) + m->unroll) * m->kr;
    word_order order = {0, test_alloc(room, sizeof(int64_t))};
    for (size_t i = 0; i < room; i++)
        order.weights[i] = -1;
    for (size_t plane = 0; plane < (size_t)conv->rows.size * classes; plane++) {
        size_t word_end = 0;
        for (size_t i = 0; i < width * conv->channels; i++) {
            const size_t x = i / conv->channels;
            const size_t c = i % conv->channels;
            const size_t tap = plane / classes * width + x;
            if (c % classes != plane % classes || lw_is_tap_dropped(&op->knobs, c, tap, taps))
                continue;
            const size_t at =
                x * (size_t)conv->columns.dilation * lw_ceil_div(channels, classes) + c / classes;
            if (at >= word_end) {
                word_end = at + m->kr;
                order.count += m->kr;
            }
            order.weights[order.count - (word_end - at)] = (int64_t)(c * taps + tap);
        }
    }
    order.count = lw_round_up(order.count, m->pads_depth ? m->kr * m->unroll : 1);
    return order;
}

static void round_weights(const lw_microkernel *m, const float *weights, size_t count, float gain,
                          int64_t *levels)
{
    float error = 0;
    for (size_t k = 0; k < count; k++) {
        const float exact = weights[k] * gain;
        const bool is_nudged =
            m->precision == LW_INT8 && exact != 0 && fabsf(exact) < m->weight_limit - 1;
        levels[k] = lrintf(is_nudged ? exact + error / 8 : exact);
        error += exact - (float)levels[k];
    }
}

/* The largest total of the weights of one sign that share a 16-bit sum. */
static int64_t worst_short_sum(const lw_microkernel *m, const int64_t *levels, size_t count)
{
    int64_t worst = 0;
    for (size_t start = 0; start < count; start += 4 * m->unroll) {
        int64_t totals[2][2] = {{0}};
        for (size_t k = start; k < start + 4 * m->unroll; k++) {
            int64_t *total = &totals[k % 4 / 2][levels[k] < 0];
            *total += llabs(levels[k]);
            worst = LW_MAX(worst, *total);
        }
    }
    return worst;
}

/* Gives the gain, by which real weights become `levels`. */
static float quantise_weights(const lw_microkernel *m, const float *weights, size_t count,
                              int64_t *levels)
{
    float largest = 0;
    for (size_t k = 0; k < count; k++)
        largest = fmaxf(largest, fabsf(weights[k]));
    float gain = largest > 0 ? m->weight_limit / largest : 0;

    const size_t block = m->kr * lw_round_up(lw_even_block(count / m->kr, m->kc), m->unroll);
    for (size_t start = 0; m->precision == LW_INT16 && start < count; start += block) {
        const float room = 0.999F * 0x1p31F / 8191 - (float)block / 2;
        float total = 0;
        for (size_t k = start; k < LW_MIN(start + block, count); k++)
            total += fabsf(weights[k]);
        gain = total * gain > room ? room / total : gain;
    }
    round_weights(m, weights, count, gain, levels);
    while (m->short_sums && worst_short_sum(m, levels, count) > 128) {
        gain *= 0.99F / ((float)worst_short_sum(m, levels, count) / 128);
        round_weights(m, weights, count, gain, levels);
    }
    return gain;
}

typedef struct quantised {
    int64_t *levels; /* less the zero point */
    double *scales;  /* of each filter, or of each pixel */
} quantised;

static quantised quantise_filters(const lw_op *op, const lw_microkernel *m)
{
    const size_t size = lw_filter_size(op);
    const word_order order = order_weights(op, m);
    const quantised q = {test_alloc(op->conv.filters * size, sizeof(int64_t)),
                         test_alloc(op->conv.filters, sizeof(double))};
    float *ordered = test_alloc(order.count, sizeof *ordered);
    int64_t *levels = test_alloc(order.count, sizeof *levels);
    for (size_t f = 0; f < op->conv.filters; f++) {
        const float *filter = op->conv.weights + f * size;
        for (size_t k = 0; k < order.count; k++)
            ordered[k] =
                order.weights[k] < 0 ? 0 : filter[order.weights[k]] * lw_tap_scale(&op->knobs);
        const float gain = quantise_weights(m, ordered, order.count, levels);
        q.scales[f] = gain > 0 ? 1.0 / gain : 0;
        for (size_t k = 0; k < order.count; k++)
            if (order.weights[k] >= 0)
                q.levels[f * size + (size_t)order.weights[k]] = levels[k];
    }
    return q;
}

/* Such a layer has a scale for each pixel. Others have one for each row, or for each image. */
static bool scales_pixels(const lw_op *op)
{
    const lw_window *rows = &op->conv.rows;
    const lw_window *columns = &op->conv.columns;
    const bool is_padded =
        rows->pad_before || rows->pad_after || columns->pad_before || columns->pad_after;
    const bool has_wide_rows =
        columns->stride == 1 && op->inputs->shape.dims[3] <= 64 && op->output.shape.dims[2] >= 24;
    return rows->size == 1 && columns->size == 1 && !is_padded && !has_wide_rows &&
           count_classes(op) == 1;
}

static quantised quantise_images(const lw_cpu_backend *cpu, lw_precision precision, const trial *t)
{
    const lw_shape *shape = &t->ops->inputs->shape;
    const size_t channels = (size_t)shape->dims[3];
    const size_t pixels = t->units * lw_shape_span(shape, 0, 3);
    const bool by_pixel = scales_pixels(t->ops);
    const size_t together =
        by_pixel ? 1 : lw_shape_span(shape, t->ops->conv.rows.size == 1 ? 2 : 1, 3);
    const bool is_int8 = precision == LW_INT8;
    const float shift = (float)cpu->isa->int8_shift;
    const quantised q = {test_alloc(pixels * channels, sizeof(int64_t)),
                         test_alloc(pixels, sizeof(double))};
    for (size_t first = 0; first < pixels; first += together) {
        const float *values = (const float *)t->inputs[0] + first * channels;
        float lowest = 0;
        float highest = 0;
        for (size_t i = 0; i < together * channels; i++) {
            lowest = fminf(lowest, values[i]);
            highest = fmaxf(highest, values[i]);
        }
        const float magnitude = fmaxf(highest, -lowest);
        const float span = !is_int8 ? magnitude : (by_pixel ? highest : magnitude) - lowest;
        const float gain = span > 0 ? (is_int8 ? 255.0F : 8191.0F) / span : 0;
        const float zero = is_int8 ? rintf(-lowest * gain) + shift : 0;
        for (size_t i = 0; i < together * channels; i++) {
            const float level = rintf(values[i] * gain + zero);
            q.scales[first + i / channels] = gain > 0 ? 1.0 / gain : 0;
            q.levels[first * channels + i] =
                (int64_t)((is_int8 ? fminf(fmaxf(level, shift), 255 + shift) : level) - zero);
        }
    }
    return q;
}

/* The output at [image, y, x, filter], before perforation and bias. */
static double correlate(const lw_op *op, quantised images, quantised filters, const int64_t *at)
{
    const lw_conv *conv = &op->conv;
    const int64_t *in = op->inputs->shape.dims;
    const int64_t taps = conv->rows.size * conv->columns.size;
    const int64_t channels = (int64_t)conv->channels;
    const int64_t group = at[3] / (int64_t)(conv->filters / conv->groups);
    int64_t sum = 0;
    double scale = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t y = lw_window_start(&conv->rows, (size_t)at[1]) +
                          tap / conv->columns.size * conv->rows.dilation;
        const int64_t x = lw_window_start(&conv->columns, (size_t)at[2]) +
                          tap % conv->columns.size * conv->columns.dilation;
        if (y < 0 || y >= in[1] || x < 0 || x >= in[2])
            continue;
        const int64_t pixel = (at[0] * in[1] + y) * in[2] + x;
        scale = images.scales[pixel]; /* all the pixels under a window share it */
        for (int64_t c = 0; c < channels; c++)
            sum += images.levels[pixel * in[3] + group * channels + c] *
                   filters.levels[(at[3] * channels + c) * taps + tap];
    }
    return (double)sum * scale * filters.scales[at[3]];
}

float *run_integer_reference(const lw_cpu_backend *cpu, lw_choice choice, const trial *t)
{
    const lw_op *op = t->ops;
    const quantised images = quantise_images(cpu, choice.precision, t);
    const quantised filters =
        quantise_filters(op, choice.is_full_range ? cpu->full_int8 : cpu->gemm[choice.precision]);
    const int64_t *out = op->output.shape.dims;
    const int axis = lw_perforated_axis(&op->knobs);
    const int64_t row_values = out[2] * out[3];
    const float *residual = op->input_count > 1 ? t->inputs[1] : NULL;
    float *output = test_alloc(output_count(t), sizeof *output);
    for (int64_t i = 0; i < (int64_t)output_count(t); i++) {
        int64_t at[] = {i / row_values / out[1], i / row_values % out[1], i / out[3] % out[2],
                        i % out[3]};
        const int64_t own = at[axis];
        const bool is_interpolated =
            axis && lw_is_perforated(&op->knobs, (size_t)own, (size_t)out[axis]);
        if (is_interpolated)
            at[axis] = own > 0 ? own - 1 : 1;
        double value = correlate(op, images, filters, at);
        if (is_interpolated) {
            at[axis] = own + 1 < out[axis] ? own + 1 : own - 1;
            value = (value + correlate(op, images, filters, at)) / 2;
        }
        value += op->conv.bias ? op->conv.bias[at[3]] : 0;
        value += residual ? residual[i] : 0;
        output[i] = (float)lw_activate_number(&op->activation, lw_real(value)).real;
    }
    return output;
}
