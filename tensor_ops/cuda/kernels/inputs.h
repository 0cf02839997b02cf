/* Bodies that make a model's input of floats from other types, and from frames. */
#ifndef LW_TENSOR_OPS_CUDA_KERNELS_INPUTS_H
#define LW_TENSOR_OPS_CUDA_KERNELS_INPUTS_H

#include <math.h>

#include "tensor_ops/cuda/kernels/values.h"

LW_BODY float widened(lw_dtype dtype, const void *data, uint64_t i)
{
    switch (dtype) {
    case LW_F32:
        break;
    case LW_F64:
        return (float)((const double *)data)[i];
    case LW_F16:
        return LW_HALF_TO_FLOAT(((const uint16_t *)data)[i]);
    case LW_I8:
        return ((const int8_t *)data)[i];
    case LW_U8:
        return ((const uint8_t *)data)[i];
    case LW_I16:
        return ((const int16_t *)data)[i];
    case LW_U16:
        return ((const uint16_t *)data)[i];
    case LW_I32:
        return (float)((const int32_t *)data)[i];
    case LW_U32:
        return (float)((const uint32_t *)data)[i];
    case LW_I64:
        return (float)((const int64_t *)data)[i];
    case LW_U64:
        return (float)((const uint64_t *)data)[i];
    case LW_BOOL:
        return ((const uint8_t *)data)[i] ? 1 : 0;
    }
    return ((const float *)data)[i];
}

LW_BODY void widen_body(const widen_arguments *w, uint64_t thread)
{
    w->to[thread] = widened(w->dtype, w->from, thread);
}

/* The pixels under one position's filter. Its centre is counted from the first of them. */
typedef struct filter_taps {
    uint32_t first, count;
    float centre, slope;
} filter_taps;

LW_BODY filter_taps taps_at(const lw_axis_sampling *axis, uint32_t position)
{
    const double centre = axis->start + position * axis->step;
    const double first = fmax(floor(centre - axis->reach) + 1, 0.0);
    const double end = fmin(ceil(centre + axis->reach), (double)axis->length);
    const filter_taps taps = {(uint32_t)first, (uint32_t)(end - first), (float)(centre - first),
                              1 / axis->reach};
    return taps;
}

LW_BODY float weight_of(filter_taps taps, uint32_t i)
{
    return 1 - fabsf((float)i - taps.centre) * taps.slope;
}

/* The filtered bytes of a pixel, and then a 1. */
LW_BODY quad filter_pixel(const lw_frame_sampling *s, uint32_t y, uint32_t x)
{
    const filter_taps rows = taps_at(&s->rows, y);
    const filter_taps columns = taps_at(&s->columns, x);
    const uint32_t byte_step = s->pixel_bytes > 1;
    quad sums = quad_of(0);
    for (uint32_t i = 0; i < rows.count; i++) {
        const uint8_t *pixel = s->pixels + (ptrdiff_t)(rows.first + i) * s->stride +
                               (size_t)columns.first * s->pixel_bytes;
        for (uint32_t j = 0; j < columns.count; j++, pixel += s->pixel_bytes) {
            const float weight = weight_of(rows, i) * weight_of(columns, j);
            EACH_LANE(k)
            sums.at[k] += k < 3 ? weight * (float)pixel[(uint32_t)k * byte_step] : weight;
        }
    }
    const float total = sums.at[3];
    EACH_LANE(k)
    sums.at[k] /= total;
    return sums;
}

LW_BODY void frame_body(const frame_arguments *f, uint64_t thread)
{
    const lw_frame_sampling *s = &f->sampling;
    const uint32_t y = (uint32_t)thread / s->columns.positions;
    const uint32_t x = (uint32_t)thread % s->columns.positions;
    const bool shows_frame =
        y >= s->rows.first && y < s->rows.end && x >= s->columns.first && x < s->columns.end;
    const quad bytes = shows_frame ? filter_pixel(s, y, x) : quad_of(0);
    LW_UNROLLED
    for (uint32_t channel = 0; channel < 3; channel++) {
        float value = shows_frame ? 0 : s->fill[channel];
        EACH_LANE(k)
        value += bytes.at[k] * s->colours[k][channel];
        if (channel < s->channels)
            f->to[thread * s->pixel_step + (uint64_t)channel * s->channel_step] = value;
    }
}

#endif
