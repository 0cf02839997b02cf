/* Activations. The polynomials are minimax fits, highest power first. */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_ACTIVATION_H
#define LW_TENSOR_OPS_CPU_KERNELS_ACTIVATION_H

#include <math.h>

#include "tensor_ops/cpu/kernels/vector.h"

LW_INLINE vf horner(const float *coefficients, size_t count, vf x)
{
    vf sum = vf_all(coefficients[0]);
    LW_UNROLL
    for (size_t i = 1; i < count; i++)
        sum = vf_fma(sum, x, vf_all(coefficients[i]));
    return sum;
}

LW_INLINE vf with_sign_of(vf magnitude, vf x)
{
    return (vf)((vi)magnitude | ((vi)x & INT32_MIN));
}

/* Writes exp(x) as 2 * half_power * (1 + result); halved, so that 2^128 need not be a float. */
LW_INLINE vf split_exp(vf x, vf *half_power)
{
    static const float series[] = {0.00139464833F, 0.00836660404F, 0.0416662816F, 0.166665428F,
                                   0.5F};
    const float rounder = 0x1.8p23F + 126; /* leaves the biased exponent in the low bits */
    x = vf_clamp(x, vf_all(-87.5F), vf_all(89));
    const vf shifted = vf_fma(x, vf_all((float)M_LOG2E), vf_all(rounder));
    const vf n = shifted - rounder;
    *half_power = (vf)((vu)shifted << 23);
    const vf rest = vf_fma(n, vf_all(2.12194440e-4F), vf_fma(n, vf_all(-0.693359375F), x));
    return vf_fma(horner(series, LW_COUNT(series), rest), rest * rest, rest);
}

LW_INLINE vf vf_exp(vf x)
{
    vf half_power;
    const vf excess = split_exp(x, &half_power);
    return vf_fma(excess, vf_all(2), vf_all(2)) * half_power;
}

/* (exp(x) - 1) / 2, which stays accurate near 0. */
LW_INLINE vf half_of_expm1(vf x)
{
    vf half_power;
    const vf excess = split_exp(x, &half_power);
    return vf_fma(excess, half_power, half_power - 0.5F);
}

/* As (e - 1) / (e + 1) with e = exp(2|x|). */
LW_INLINE vf vf_tanh(vf x)
{
    const vf half = half_of_expm1(vf_min(vf_all(10), vf_abs(x)) * 2);
    return with_sign_of(half / (half + 1), x);
}

/* log(1 + x) for x from -0.5 to 1, by the series of 2 atanh(x / (2 + x)). */
LW_INLINE vf log_near_one(vf x)
{
    static const float series[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    const vf s = x / (2 + x);
    return s * horner(series, LW_COUNT(series), s * s);
}

LW_INLINE vf vf_log(vf x)
{
    const vu offset = (vu)x - (vu)vf_all(0.75F); /* so that the mantissa is from 0.75 to 1.5 */
    const vf mantissa = (vf)((vu)x - (offset & 0xff800000U));
    const vf finite =
        vf_fma(vi_to_float((vi)offset >> 23), vf_all((float)M_LN2), log_near_one(mantissa - 1));
    return vf_select((x > 0) & (x < INFINITY), finite,
                     vf_select(x == 0, vf_all(-INFINITY), vf_sqrt(x)));
}

/* With e = exp(x) and n = e * (e + 2), tanh(log(1 + e)) is n / (n + 2). */
LW_INLINE vf vf_mish(vf x)
{
    const vf e = vf_exp(vf_min(vf_all(20), x));
    const vf n = e * (e + 2);
    return x * (n / (n + 2));
}

/*
 * The normal distribution's upper tail is within 5e-7 of this polynomial's 16th power, which needs
 * neither exp nor a division. The polynomial reaches 0 at TAIL_END, where arguments stop.
 */
static const float tail_root[] = {-1.98572323e-06F, -2.76815545e-05F, 0.000632153168F,
                                  -0.00130126693F,  -0.0178390551F,   -0.0477563996F,
                                  0.95760334F};
#define TAIL_END 7.68648902F

/* So many vectors are interleaved, because each is a long chain of dependent multiplies. */
enum { INTERLEAVED = 6 };

LW_INLINE void horner_interleaved(const float *coefficients, size_t terms, const vf *x,
                                  size_t count, vf *sums)
{
    LW_UNROLL
    for (size_t i = 0; i < count; i++)
        sums[i] = vf_all(coefficients[0]);
    LW_UNROLL
    for (size_t term = 1; term < terms; term++) {
        LW_UNROLL
        for (size_t i = 0; i < count; i++) {
            sums[i] = vf_fma(sums[i], x[i], vf_all(coefficients[term]));
            LW_PIN(sums[i]);
        }
    }
}

LW_INLINE void normal_tails(const vf *t, size_t count, vf *tails)
{
    horner_interleaved(tail_root, LW_COUNT(tail_root), t, count, tails);
    LW_UNROLL
    for (size_t squaring = 0; squaring < 4; squaring++) {
        LW_UNROLL
        for (size_t i = 0; i < count; i++) {
            tails[i] *= tails[i];
            LW_PIN(tails[i]);
        }
    }
}

LW_INLINE vf vf_erf(vf x)
{
    static const float near_zero[] = {-0.000566011285F, 0.00492477983F, -0.0267176997F,
                                      0.112804114F,     -0.376123556F,  1.12837913F};
    const vf t = vf_min(vf_all(TAIL_END), vf_abs(x) * (float)M_SQRT2);
    vf tail;
    normal_tails(&t, 1, &tail);
    return vf_select(vf_abs(x) < 1, x * horner(near_zero, LW_COUNT(near_zero), x * x),
                     with_sign_of(1 - 2 * tail, x));
}

/*
 * exp(`sign` * x) is `powers` * `fractions`. It is 0 from an exponent of -87.7 down, and infinite
 * at 88.7, which is as far as the caller may go.
 */
LW_INLINE void split_exponentials(const vf *x, float sign, size_t count, vf *powers, vf *fractions)
{
    static const float power_of_two[] = {0.00132647272F, 0.00967151281F, 0.0555073374F,
                                         0.240222421F,   0.693146978F,   1};
    const float rounder = 0x1.8p23F + 127; /* leaves the biased exponent in the low bits */
    const vf factor = vf_all(sign * (float)M_LOG2E);
    vf rest[INTERLEAVED];
    LW_UNROLL
    for (size_t i = 0; i < count; i++) {
        const vf shifted = vf_fma(x[i], factor, vf_all(rounder));
        rest[i] = vf_fma(x[i], factor, rounder - shifted);
        powers[i] = (vf)((vu)shifted << 23);
    }
    horner_interleaved(power_of_two, LW_COUNT(power_of_two), rest, count, fractions);
}

/* 1 + exp(-x). It overflows to infinity for a very negative x, so that the sigmoid is 0. */
LW_INLINE void logistic_divisors(const vf *x, size_t count, vf *divisors)
{
    vf bounded[INTERLEAVED];
    vf powers[INTERLEAVED];
    LW_UNROLL
    for (size_t i = 0; i < count; i++)
        bounded[i] = vf_clamp(x[i], vf_all(-88.7F), vf_all(87));
    split_exponentials(bounded, -1, count, powers, divisors);
    LW_UNROLL
    for (size_t i = 0; i < count; i++)
        divisors[i] = vf_fma(divisors[i], powers[i], vf_all(1));
}

static inline bool is_interleaved(lw_function function)
{
    return function == LW_SIGMOID || function == LW_SILU || function == LW_GELU ||
           function == LW_GELU_TANH;
}

/* The costliest common activations, on up to INTERLEAVED vectors in place. */
LW_INLINE void apply_interleaved(lw_function function, vf *x, size_t count)
{
    const float gelu_slope = 1.59576912F; /* 2 sqrt(2 / pi) */
    vf t[INTERLEAVED];
    vf y[INTERLEAVED];
    LW_UNROLL
    for (size_t i = 0; i < count; i++)
        t[i] = function == LW_GELU ? vf_min(vf_all(TAIL_END), vf_abs(x[i]))
               : function == LW_GELU_TANH
                   ? x[i] * vf_fma(x[i] * x[i], vf_all(0.044715F * gelu_slope), vf_all(gelu_slope))
                   : x[i];
    if (function == LW_GELU)
        normal_tails(t, count, y);
    else
        logistic_divisors(t, count, y);
    LW_UNROLL
    for (size_t i = 0; i < count; i++)
        x[i] = function == LW_GELU ? vf_fma(-t[i], y[i], vf_max(vf_all(0), x[i]))
                                   : (function == LW_SIGMOID ? vf_all(1) : x[i]) / y[i];
}

/* Half to even. From 2^23 on, a float is whole already. */
LW_INLINE vf vf_round(vf x)
{
    return vf_select(vf_abs(x) < 0x1p23F, with_sign_of((vf_abs(x) + 0x1p23F) - 0x1p23F, x), x);
}

LW_INLINE vf vf_quantise(vf x, vf scale, vf low)
{
    const float rounder = 0x1.8p23F;
    const vi is_known = low <= 0;
    const vf level = vf_clamp(x / scale, vf_select(is_known, low, vf_all(-UINT8_MAX)),
                              vf_select(is_known, low + UINT8_MAX, vf_all(UINT8_MAX)));
    return ((level + rounder) - rounder) * scale;
}

LW_INLINE vf apply_function(lw_function function, vf x, vf a, vf b)
{
    switch (function) {
    case LW_IDENTITY:
        break;
    case LW_CLAMP:
        return vf_clamp(x, a, b);
    case LW_LEAKY_RELU:
        return vf_select(x < 0, a * x, x);
    case LW_HARD_SIGMOID:
        return vf_clamp(vf_fma(x, a, b), vf_all(0), vf_all(1));
    case LW_HARD_SWISH:
        return x * vf_clamp(vf_fma(x, vf_all(1.0F / 6), vf_all(0.5F)), vf_all(0), vf_all(1));
    case LW_SIGMOID:
    case LW_SILU:
    case LW_GELU:
    case LW_GELU_TANH:
        apply_interleaved(function, &x, 1);
        break;
    case LW_TANH:
        return vf_tanh(x);
    case LW_ERF:
        return vf_erf(x);
    case LW_EXP:
        return vf_exp(x);
    case LW_SQRT:
        return vf_sqrt(x);
    case LW_RECIPROCAL:
        return 1 / x;
    case LW_NEGATE:
        return -x;
    case LW_ABS:
        return vf_abs(x);
    case LW_ELU:
        return b * vf_select(x < 0, 2 * a * half_of_expm1(x), x);
    case LW_LOG:
        return vf_log(x);
    case LW_SOFTPLUS:
        return vf_max(vf_all(0), x) + log_near_one(vf_exp(-vf_abs(x)));
    case LW_MISH:
        return vf_mish(x);
    case LW_FLOOR:
        return vf_floor(x);
    case LW_CEIL:
        return -vf_floor(-x);
    case LW_ROUND:
        return vf_round(x);
    case LW_QUANTISE:
        return vf_quantise(x, a, b);
    }
    return x;
}

/* Returns the count done. */
LW_INLINE size_t map_interleaved(lw_function function, const float *input, size_t count,
                                 float *output)
{
    size_t at = 0;
    for (; at + INTERLEAVED * LW_LANES <= count; at += INTERLEAVED * LW_LANES) {
        vf x[INTERLEAVED];
        LW_UNROLL
        for (size_t i = 0; i < INTERLEAVED; i++)
            x[i] = vf_load(input + at + i * LW_LANES);
        apply_interleaved(function, x, INTERLEAVED);
        LW_UNROLL
        for (size_t i = 0; i < INTERLEAVED; i++)
            vf_store(output + at + i * LW_LANES, x[i]);
    }
    return at;
}

LW_INLINE void map_function(lw_function function, const lw_activation *activation,
                            const float *input, size_t count, float *output)
{
    const vf a = vf_all(activation->a);
    const vf b = vf_all(activation->b);
    size_t at = is_interleaved(function) ? map_interleaved(function, input, count, output) : 0;
    /* A clamp is so cheap that a test for the end at every vector would triple its time. */
    for (; (function == LW_CLAMP || function == LW_QUANTISE) && at + LW_LANES <= count;
         at += LW_LANES)
        vf_store(output + at, apply_function(function, vf_load(input + at), a, b));
    for (; at < count; at += LW_LANES)
        vf_store_some(output + at,
                      apply_function(function, vf_load_some(input + at, count - at), a, b),
                      count - at);
}

static void activate_kernel(const lw_activation *activation, const float *input, size_t count,
                            float *output)
{
    /* Functions that follow convolutions get a loop of their own; the rest share one. */
    static const lw_function common[] = {LW_CLAMP, LW_LEAKY_RELU, LW_HARD_SWISH, LW_SIGMOID,
                                         LW_SILU,  LW_TANH,       LW_GELU,       LW_GELU_TANH};
    if (activation->function == LW_QUANTISE) { /* LW_UNROLL covers only eight */
        map_function(LW_QUANTISE, activation, input, count, output);
        return;
    }
    LW_UNROLL
    for (size_t i = 0; i < LW_COUNT(common); i++) {
        if (activation->function == common[i]) {
            map_function(common[i], activation, input, count, output);
            return;
        }
    }
    map_function(activation->function, activation, input, count, output);
}

#endif
