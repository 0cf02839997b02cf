/* Elementwise arithmetic on runs of values. */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_ARITHMETIC_H
#define LW_TENSOR_OPS_CPU_KERNELS_ARITHMETIC_H

#include <math.h>

#include "tensor_ops/cpu/kernels/vector.h"

LW_INLINE vf load_operand(lw_values operand, size_t at, size_t left)
{
    return operand.step ? vf_load_some(operand.values + at, left) : vf_all(*operand.values);
}

LW_INLINE vf combine(lw_arithmetic arithmetic, vf a, vf b)
{
    switch (arithmetic) {
    case LW_ADD:
        return a + b;
    case LW_SUBTRACT:
        return a - b;
    case LW_MULTIPLY:
        return a * b;
    case LW_DIVIDE:
        return a / b;
    case LW_MINIMUM:
        return vf_select((a < b) | (a != a), a, b); /* NOLINT(misc-redundant-expression): a NaN */
    case LW_MAXIMUM:
        return vf_select((a > b) | (a != a), a, b); /* NOLINT(misc-redundant-expression) */
    case LW_PRELU:
        return vf_select(a < 0, a * b, a);
    case LW_POWER:
        for (size_t lane = 0; lane < LW_LANES; lane++)
            a[lane] = b[lane] == 2 ? a[lane] * a[lane] : powf(a[lane], b[lane]);
    }
    return a;
}

static void arithmetic_kernel(lw_arithmetic arithmetic, lw_values a, lw_values b, size_t count,
                              float *output)
{
    LW_UNROLL
    for (int constant = LW_ADD; constant <= LW_PRELU; constant++) {
        if ((int)arithmetic != constant)
            continue;
        size_t at = 0;
        for (; constant <= LW_MULTIPLY && a.step && b.step && at + LW_LANES <= count;
             at += LW_LANES)
            vf_store(output + at, combine((lw_arithmetic)constant, vf_load(a.values + at),
                                          vf_load(b.values + at)));
        for (; at < count; at += LW_LANES) {
            const size_t left = count - at;
            const vf result = combine((lw_arithmetic)constant, load_operand(a, at, left),
                                      load_operand(b, at, left));
            vf_store_some(output + at, result, left);
        }
    }
}

static void scale_shift_kernel(const float *input, lw_values scale, lw_values shift, size_t count,
                               float *output)
{
    size_t at = 0;
    for (; scale.step && shift.step && at + LW_LANES <= count; at += LW_LANES)
        vf_store(output + at, vf_fma(vf_load(input + at), vf_load(scale.values + at),
                                     vf_load(shift.values + at)));
    for (; at < count; at += LW_LANES) {
        const size_t left = count - at;
        const vf result = vf_fma(vf_load_some(input + at, left), load_operand(scale, at, left),
                                 load_operand(shift, at, left));
        vf_store_some(output + at, result, left);
    }
}

static void accumulate_kernel(const float *const *inputs, const float *weights, size_t taps,
                              size_t count, float *output)
{
    enum { WAYS = 4 };
    size_t at = 0;
    for (; at + WAYS * LW_LANES <= count; at += WAYS * LW_LANES) {
        vf sums[WAYS];
        LW_UNROLL
        for (size_t v = 0; v < WAYS; v++)
            sums[v] = vf_load(output + at + v * LW_LANES);
        for (size_t tap = 0; tap < taps; tap++) {
            LW_UNROLL
            for (size_t v = 0; v < WAYS; v++)
                sums[v] =
                    vf_fma(vf_load(inputs[tap] + at + v * LW_LANES), vf_all(weights[tap]), sums[v]);
        }
        LW_UNROLL
        for (size_t v = 0; v < WAYS; v++)
            vf_store(output + at + v * LW_LANES, sums[v]);
    }
    for (; at < count; at += LW_LANES) {
        vf sum = vf_load_some(output + at, count - at);
        for (size_t tap = 0; tap < taps; tap++)
            sum = vf_fma(vf_load_some(inputs[tap] + at, count - at), vf_all(weights[tap]), sum);
        vf_store_some(output + at, sum, count - at);
    }
}

#endif
