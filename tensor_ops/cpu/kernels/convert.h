/* Measuring activations, and moving them between number formats. */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_CONVERT_H
#define LW_TENSOR_OPS_CPU_KERNELS_CONVERT_H

#include "tensor_ops/cpu/kernels/vector.h"

/* Magnitudes are compared as integers, which ranks NaN above everything. */
static lw_range range_kernel(const float *values, size_t count)
{
    vf lowest[2] = {{0}, {0}};
    vi largest[2] = {{0}, {0}};
    size_t at = 0;
    for (; at + 2 * LW_LANES <= count; at += 2 * LW_LANES) {
        LW_UNROLL
        for (size_t i = 0; i < 2; i++) {
            const vf x = vf_load(values + at + i * LW_LANES);
            lowest[i] = vf_min(x, lowest[i]);
            largest[i] = vi_max(largest[i], (vi)vf_abs(x));
        }
    }
    for (; at < count; at += LW_LANES) {
        const vf x = vf_load_some(values + at, count - at);
        lowest[0] = vf_min(x, lowest[0]);
        largest[0] = vi_max(largest[0], (vi)vf_abs(x));
    }
    vi both[] = {vi_max(largest[0], largest[1]), (vi)vf_abs(vf_min(lowest[0], lowest[1]))};
    const vf magnitudes = (vf)vi_maximum_of_each(both, LW_COUNT(both));
    return (lw_range){-magnitudes[1], magnitudes[0]};
}

/* What is constant in each compiled copy of a conversion. */
typedef struct conversion {
    lw_precision format;
    lw_quantisation kind; /* of the sources */
    size_t sources;       /* which are summed */
    bool may_exceed;      /* the levels of int8 */
} conversion;

LW_INLINE void convert_vectors(conversion c, const lw_source *sources, size_t at, size_t vectors,
                               size_t lanes, float zero, void *to)
{
    vf values[LW_NARROWED];
    LW_UNROLL
    for (size_t i = 0; i < vectors; i++, at += LW_LANES) {
        /* Not fused, so that every instruction set rounds to the same integer. */
        vf value = vf_load_source(sources, c.kind, at, lanes) * sources->gain;
        if (c.sources > 1)
            value += vf_load_source(&sources[1], c.kind, at, lanes) * sources[1].gain;
        if (c.format == LW_INT8)
            value = c.may_exceed ? vf_cap_level(value + zero) : value + zero;
        if (c.format == LW_FP32)
            vf_store((float *)to + i * LW_LANES, value);
        values[i] = value;
    }
    if (c.format != LW_FP32)
        vf_store_narrow(c.format, to, values, vectors);
}

/* Converts the whole vectors among `count` values, and returns how many values that is. */
LW_INLINE size_t convert_whole_vectors(conversion c, const lw_source *sources, size_t count,
                                       float zero, char *output)
{
    const size_t bytes = lw_format_bytes(c.format);
    size_t at = 0;
    for (; at + LW_NARROWED * LW_LANES <= count; at += LW_NARROWED * LW_LANES)
        convert_vectors(c, sources, at, LW_NARROWED, LW_LANES, zero, output + at * bytes);
    LW_UNROLL
    for (size_t vectors = LW_NARROWED / 2; vectors > 0; vectors /= 2) {
        if (count & vectors * LW_LANES) {
            convert_vectors(c, sources, at, vectors, LW_LANES, zero, output + at * bytes);
            at += vectors * LW_LANES;
        }
    }
    return at;
}

LW_INLINE void convert_run(conversion c, const lw_source *sources, size_t count, float zero,
                           char *output)
{
    const size_t bytes = lw_format_bytes(c.format);
    const size_t at = convert_whole_vectors(c, sources, count, zero, output);
    if (at < count) {
        vf last;
        convert_vectors(c, sources, at, 1, count - at, zero, &last);
        memcpy(output + at * bytes, &last, (count - at) * bytes);
    }
}

static void convert_kernel(lw_source source, size_t count, float zero, lw_precision format,
                           void *output)
{
    LW_UNROLL
    for (int constant = LW_FP32; constant <= LW_INT8; constant++) {
        if ((int)format != constant || (constant == LW_FP16 && !LW_FP16_GEMM))
            continue;
        if (source.quantisation == LW_BYTE_LEVELS)
            convert_run((conversion){(lw_precision)constant, LW_BYTE_LEVELS, 1, true}, &source,
                        count, zero, output);
        else
            convert_run((conversion){(lw_precision)constant, LW_UNQUANTISED, 1, true}, &source,
                        count, zero, output);
    }
}

static void add_levels_kernel(lw_source a, lw_source b, size_t count, float zero, uint8_t *output)
{
    /* Adding -0 costs nothing, so the offsets move into the zero point. */
    const lw_source sources[] = {{a.values, a.gain, .offset = -0.0F},
                                 {b.values, b.gain, .offset = -0.0F}};
    convert_run((conversion){LW_INT8, LW_BYTE_LEVELS, 2, true}, sources, count,
                zero + a.offset * a.gain + b.offset * b.gain, (char *)output);
}

#endif
