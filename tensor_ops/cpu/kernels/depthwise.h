/*
 * Depthwise convolutions of the common sizes. A vector of channels keeps its weights in registers
 * and slides along one or two output rows, so that each input is loaded once for those.
 */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_DEPTHWISE_H
#define LW_TENSOR_OPS_CPU_KERNELS_DEPTHWISE_H

#include "base/memory.h"
#include "tensor_ops/cpu/kernels/vector.h"

enum { SLIDE_SIZE = 5, SLIDE_ROWS = 2 }; /* the largest */

/* What is constant in each compiled copy of the loop. */
typedef struct slide_shape {
    size_t size, stride, rows;
    bool has_bytes;
} slide_shape;

typedef struct slide {
    vf weights[SLIDE_SIZE][SLIDE_SIZE];
    vf bias, low, high, padding;
    vf sums[SLIDE_ROWS][SLIDE_SIZE]; /* of each row's next outputs, which are partly done */
    const char *inputs[SLIDE_SIZE + SLIDE_ROWS];
    char *outputs[SLIDE_ROWS];
} slide;

/* The windows that one input column can lie under. */
LW_INLINE size_t open_windows(slide_shape shape)
{
    return lw_ceil_div(shape.size, shape.stride);
}

/* Takes in the column that the next output's tap `tap` meets. It lies `at` bytes into each row. */
LW_INLINE void take_column(slide_shape shape, slide *s, size_t tap, size_t at, bool is_padding)
{
    LW_UNROLL
    for (size_t y = 0; y < (shape.rows - 1) * shape.stride + shape.size; y++) {
        vf value = s->padding;
        if (!is_padding)
            value = shape.has_bytes ? vf_load_levels((const uint8_t *)s->inputs[y] + at)
                                    : vf_load(s->inputs[y] + at);
        LW_UNROLL
        for (size_t r = 0; r < shape.rows; r++) {
            const size_t i = y - r * shape.stride;
            LW_UNROLL
            for (size_t n = 0; n < open_windows(shape); n++)
                if (i < shape.size && n * shape.stride <= tap)
                    s->sums[r][n] =
                        vf_accumulate(s->sums[r][n], value, s->weights[i][tap - n * shape.stride]);
        }
    }
}

LW_INLINE void store_outputs(slide_shape shape, const slide *s, size_t at)
{
    vf outputs[SLIDE_ROWS];
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++)
        outputs[r] = shape.has_bytes ? vf_cap_level(s->sums[r][0])
                                     : vf_clamp(s->sums[r][0], s->low, s->high);
    uint8_t bytes[SLIDE_ROWS][LW_LANES]; /* the rows share the work of narrowing */
    if (shape.has_bytes)
        vf_store_narrow(LW_INT8, bytes, outputs, shape.rows);
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        if (shape.has_bytes)
            memcpy(s->outputs[r] + at, bytes[r], LW_LANES);
        else
            vf_store(s->outputs[r] + at, outputs[r]);
    }
}

LW_INLINE void open_next_window(slide_shape shape, slide *s)
{
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        LW_UNROLL
        for (size_t n = 0; n < open_windows(shape); n++)
            s->sums[r][n] = n + 1 < open_windows(shape) ? s->sums[r][n + 1] : s->bias;
    }
}

/* Completes output `x`, which is negative while the first window fills. */
LW_INLINE void advance(slide_shape shape, slide *s, const lw_depthwise_rows *job, ptrdiff_t x,
                       bool is_inside)
{
    const size_t step = job->channels * (shape.has_bytes ? 1 : sizeof(float));
    LW_UNROLL
    for (size_t tap = shape.size - shape.stride; tap < shape.size; tap++) {
        const size_t column = (size_t)x * shape.stride + tap - job->pad_before;
        if (is_inside || column < job->input_pixels)
            take_column(shape, s, tap, column * step, false);
        else if (shape.has_bytes)
            take_column(shape, s, tap, 0, true);
    }
    if (is_inside || x >= 0)
        store_outputs(shape, s, (size_t)x * step);
    open_next_window(shape, s);
}

LW_INLINE void slide_along(slide_shape shape, slide *s, const lw_depthwise_rows *job, size_t row,
                           size_t channel)
{
    const size_t bytes = shape.has_bytes ? 1 : sizeof(float);
    LW_UNROLL
    for (size_t y = 0; y < (shape.rows - 1) * shape.stride + shape.size; y++)
        s->inputs[y] = job->inputs[row * shape.stride + y] + channel * bytes;
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        s->outputs[r] =
            job->output + ((row + r) * job->output_pixels * job->channels + channel) * bytes;
        LW_UNROLL
        for (size_t n = 0; n < open_windows(shape); n++)
            s->sums[r][n] = s->bias;
    }
    const ptrdiff_t end = (ptrdiff_t)job->output_pixels;
    const size_t reach = job->input_pixels + job->pad_before;
    const ptrdiff_t inside = LW_MIN((ptrdiff_t)((reach - shape.size) / shape.stride + 1), end);
    for (ptrdiff_t x = 1 - (ptrdiff_t)open_windows(shape); x < end;) {
        advance(shape, s, job, x++, false);
        for (; x > 0 && x < inside; x++)
            advance(shape, s, job, x, true);
    }
}

LW_INLINE void run_slides(slide_shape shape, lw_depthwise_rows job)
{
    for (size_t next = 0; next < job.channels; next += LW_LANES) {
        /* The last vector may overlap the one before, and store some outputs again. */
        const size_t channel = LW_MIN(next, job.channels - LW_LANES);
        slide s;
        s.bias = vf_load(job.bias + channel);
        s.low = vf_all(job.low);
        s.high = vf_all(job.high);
        s.padding = vf_all(job.padding);
        LW_UNROLL
        for (size_t i = 0; i < shape.size; i++) {
            LW_UNROLL
            for (size_t j = 0; j < shape.size; j++)
                s.weights[i][j] =
                    vf_load(job.weights + (i * shape.size + j) * job.weight_step + channel);
        }
        size_t row = 0;
        for (; shape.rows > 1 && row + shape.rows <= job.rows; row += shape.rows)
            slide_along(shape, &s, &job, row, channel);
        for (; row < job.rows; row++)
            slide_along((slide_shape){shape.size, shape.stride, 1, shape.has_bytes}, &s, &job, row,
                        channel);
    }
}

/* Only a 3x3 window leaves registers for a second row. */
LW_INLINE void run_slides_of(bool has_bytes, const lw_depthwise_rows *job)
{
    if (job->size == 3 && job->stride == 1)
        run_slides((slide_shape){3, 1, SLIDE_ROWS, has_bytes}, *job);
    else if (job->size == 3)
        run_slides((slide_shape){3, 2, SLIDE_ROWS, has_bytes}, *job);
    else if (job->stride == 1)
        run_slides((slide_shape){5, 1, 1, has_bytes}, *job);
    else
        run_slides((slide_shape){5, 2, 1, has_bytes}, *job);
}

static void depthwise_kernel(const lw_depthwise_rows *job)
{
    assert(job->channels >= LW_LANES && job->input_pixels + job->pad_before >= job->size);
    assert(job->pad_before <= job->size / 2);
    if (job->has_bytes)
        run_slides_of(true, job);
    else
        run_slides_of(false, job);
}

#endif
