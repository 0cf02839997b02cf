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
    const vf low = vf_min(lowest[0], lowest[1]);
    const vi high = vi_max(largest[0], largest[1]);
    lw_range range = {0, 0};
    int32_t bits = 0;
    for (size_t lane = 0; lane < LW_LANES; lane++) {
        range.lowest = LW_MIN(low[lane], range.lowest);
        bits = LW_MAX(bits, high[lane]);
    }
    memcpy(&range.magnitude, &bits, sizeof bits);
    return range;
}

LW_INLINE void convert_vector(lw_precision format, lw_source source, size_t at, size_t lanes,
                              float zero, void *to)
{
    const vf x = vf_load_source(&source, source.quantisation, at, lanes);
    /* Not fused, so that every instruction set rounds to the same integer. */
    vf value = x * source.gain;
    /* Levels saturate, and a conversion to integers gives the lowest for all that is too large. */
    if (format == LW_INT8)
        value = vf_min(vf_all(2 * UINT8_MAX), value + zero);
    if (format == LW_FP32)
        vf_store(to, value);
    else
        vf_store_narrow(format, to, value);
}

LW_INLINE void convert_run(lw_precision format, lw_quantisation kind, lw_source source,
                           size_t count, float zero, char *output)
{
    const size_t bytes = lw_format_bytes(format);
    source.quantisation = kind;
    size_t at = 0;
    for (; kind == LW_UNQUANTISED && at + 4 * LW_LANES <= count; at += 4 * LW_LANES) {
        LW_UNROLL
        for (size_t i = 0; i < 4 * LW_LANES; i += LW_LANES)
            convert_vector(format, source, at + i, LW_LANES, zero, output + (at + i) * bytes);
    }
    for (; at + LW_LANES <= count; at += LW_LANES)
        convert_vector(format, source, at, LW_LANES, zero, output + at * bytes);
    if (at < count) {
        vf last;
        convert_vector(format, source, at, count - at, zero, &last);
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
        if (source.quantisation == LW_ROW_SCALES)
            convert_run((lw_precision)constant, LW_ROW_SCALES, source, count, zero, output);
        else if (source.quantisation == LW_BYTE_LEVELS)
            convert_run((lw_precision)constant, LW_BYTE_LEVELS, source, count, zero, output);
        else
            convert_run((lw_precision)constant, LW_UNQUANTISED, source, count, zero, output);
    }
}

#endif
