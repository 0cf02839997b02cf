/*
 * The vector types, and what an instruction set must supply for them. A file in isa/ defines
 * LW_LANES and LW_TILE_VECTORS, includes this header, defines the functions declared here, and
 * includes table.h. Plain arithmetic uses the compiler's vector operators.
 */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_VECTOR_H
#define LW_TENSOR_OPS_CPU_KERNELS_VECTOR_H

#include <string.h>

#include "base/arith.h"
#include "tensor_ops/cpu/isa.h"

/*
 * Kernels are written once over constant parameters, and inlining and unrolling turn them into
 * register code. That takes minutes under sanitizers, so LW_COMPACT_KERNELS leaves them as loops.
 */
#ifdef LW_COMPACT_KERNELS
#define LW_INLINE static inline
#else
#define LW_INLINE static inline __attribute__((always_inline))
#endif

typedef float vf __attribute__((vector_size(LW_LANES * sizeof(float))));
typedef int32_t vi __attribute__((vector_size(LW_LANES * sizeof(float))));
typedef uint32_t vu __attribute__((vector_size(LW_LANES * sizeof(float))));

LW_INLINE vf vf_fma(vf a, vf b, vf c); /* a * b + c */
LW_INLINE vf vf_min(vf a, vf b);       /* NaN in `b` comes through */
LW_INLINE vf vf_max(vf a, vf b);       /* likewise */
LW_INLINE vi vi_max(vi a, vi b);
LW_INLINE vf vf_sqrt(vf a);
LW_INLINE vf vf_floor(vf a);
LW_INLINE vi vf_round_to_int(vf a);
LW_INLINE vf vi_to_float(vi a);

/* Fewer than LW_LANES floats, touching nothing beyond them. The other lanes load as 0. */
LW_INLINE vf vf_load_few(const float *from, size_t count);
LW_INLINE void vf_store_few(float *to, vf values, size_t count);

LW_INLINE vi vi_load_uint8(const uint8_t *from);

/*
 * Stores 1, 2 or LW_NARROWED vectors in a format other than fp32. Integers saturate, as long as
 * they fit 32 bits, and int8 is signed if LW_INT8_SHIFT is not 0.
 */
#define LW_NARROWED ((size_t)4)
LW_INLINE void vf_store_narrow(lw_precision format, void *to, const vf *values, size_t count);

/*
 * One GEMM step in a format other than fp32: each lane adds to `sum` the dot product of a word of
 * activations and a word of weights. For int8 and fp16, `sum` may hold 16-bit sums in any layout.
 * vi_widen() adds those to `total`, which is int32, or the bits of a float for fp16.
 */
LW_INLINE vi vi_dot(lw_precision format, vi sum, vi activations, vi weights);
LW_INLINE vi vi_widen(lw_precision format, vi total, vi sum);

/* sum + a * b. LW_ACCUMULATE pins it to the sum's register, where GCC would move it about. */
LW_INLINE vf vf_accumulate(vf sum, vf a, vf b)
{
#ifdef LW_ACCUMULATE
    LW_ACCUMULATE(sum, a, b);
    return sum;
#else
    return vf_fma(a, b, sum);
#endif
}

LW_INLINE vf vf_all(float value)
{
    return value - (vf){0};
}

LW_INLINE vi vi_all(int32_t value)
{
    return value + (vi){0};
}

LW_INLINE vf vf_load(const void *from)
{
    vf values;
    memcpy(&values, from, sizeof values);
    return values;
}

LW_INLINE void vf_store(void *to, vf values)
{
    /* Stored as floats: a store of bytes could alias the kernels' pointers and counts. */
    typedef float unaligned __attribute__((vector_size(sizeof(vf)), aligned(1)));
    *(unaligned *)to = values;
}

/* Up to a vector's worth of the `count` floats that are left. */
LW_INLINE vf vf_load_some(const float *from, size_t count)
{
    return count >= LW_LANES ? vf_load(from) : vf_load_few(from, count);
}

LW_INLINE void vf_store_some(float *to, vf values, size_t count)
{
    if (count >= LW_LANES)
        vf_store(to, values);
    else
        vf_store_few(to, values, count);
}

LW_INLINE vf vf_select(vi mask, vf if_set, vf if_clear)
{
    return (vf)((mask & (vi)if_set) | (~mask & (vi)if_clear));
}

LW_INLINE vf vf_abs(vf x)
{
    return (vf)((vi)x & INT32_MAX);
}

LW_INLINE vf vf_clamp(vf x, vf low, vf high)
{
    return vf_min(high, vf_max(low, x));
}

LW_INLINE vi vi_lane_numbers(void)
{
    static const int32_t numbers[LW_MAX_LANES] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                  8, 9, 10, 11, 12, 13, 14, 15};
    return (vi)vf_load(numbers);
}

/* All ones in the first `count` lanes. */
LW_INLINE vi vi_first_lanes(size_t count)
{
    return vi_lane_numbers() < (int32_t)LW_MIN(count, LW_LANES);
}

/* Lane i gets lane i ^ `distance`. With a constant, clang too makes one shuffle of it. */
LW_INLINE vf vf_swap_lanes(vf x, size_t distance)
{
#ifdef __clang__
    vf swapped = x;
    for (size_t lane = 0; lane < LW_LANES; lane++)
        swapped[lane] = x[lane ^ distance];
    return swapped;
#else
    return __builtin_shuffle(x, vi_lane_numbers() ^ (int32_t)distance);
#endif
}

/* Lane i is lane `picks[i]` of `a` and then `b`. The picks are constants. */
LW_INLINE vf vf_pick_lanes(vf a, vf b, vi picks)
{
#ifdef __clang__
    vf picked = a;
    for (size_t lane = 0; lane < LW_LANES; lane++)
        picked[lane] = ((size_t)picks[lane] < LW_LANES ? a : b)[(size_t)picks[lane] % LW_LANES];
    return picked;
#else
    return __builtin_shuffle(a, b, picks);
#endif
}

/* The result is in every lane. */
LW_INLINE vf vf_sum_of_lanes(vf x)
{
    LW_UNROLL
    for (size_t distance = LW_LANES / 2; distance > 0; distance /= 2)
        x += vf_swap_lanes(x, distance);
    return x;
}

/* Lane i gets the largest lane of x[i % count], for a power of two up to LW_LANES. Changes `x`. */
LW_INLINE vi vi_maximum_of_each(vi *x, size_t count)
{
    LW_UNROLL
    for (size_t distance = 1; distance < LW_LANES; distance *= 2) {
        const vi lanes = vi_lane_numbers();
        const vi low =
            lanes + (((lanes & (int32_t)distance) != 0) & (int32_t)(LW_LANES - distance));
        const size_t pairs = LW_MAX(count / distance / 2, 1);
        LW_UNROLL
        for (size_t i = 0; i < pairs; i++) {
            const vf a = (vf)x[2 * i];
            const vf b = (vf)x[2 * i + (distance < count)];
            x[i] = vi_max((vi)vf_pick_lanes(a, b, low),
                          (vi)vf_pick_lanes(a, b, low + (int32_t)distance));
        }
    }
    return *x;
}

/* Keeps a value within the 32 bits from which int8 saturates. A lower one needs no help. */
LW_INLINE vf vf_cap_level(vf level)
{
    return vf_min(vf_all(2 * UINT8_MAX), level);
}

/* Up to a vector's worth of the `count` levels that are left, in pieces of constant sizes. */
LW_INLINE void vf_store_some_levels(uint8_t *to, vf levels, size_t count)
{
    uint8_t bytes[LW_LANES];
    vf_store_narrow(LW_INT8, bytes, &levels, 1);
    count = LW_MIN(count, LW_LANES);
    size_t at = 0;
    LW_UNROLL
    for (size_t piece = LW_LANES; piece > 0; piece /= 2) {
        if (count & piece) {
            memcpy(to + at, bytes + at, piece);
            at += piece;
        }
    }
}

/* The bytes of LW_BYTE_LEVELS are as the int8 GEMM takes them: signed, where it needs that. */
LW_INLINE vf vf_load_levels(const uint8_t *from)
{
    return vi_to_float(vi_load_uint8(from) ^ (LW_INT8_SHIFT ? 0x80 : 0));
}

/* Up to a vector's worth of a source's values, before its gain. `kind` is its quantisation. */
LW_INLINE vf vf_load_source(const lw_source *source, lw_quantisation kind, size_t at, size_t count)
{
    if (kind == LW_UNQUANTISED)
        return vf_load_some((const float *)source->values + at, count);
    const uint8_t *from = (const uint8_t *)source->values + at;
    uint8_t few[LW_LANES] = {0};
    return vf_load_levels(count < LW_LANES ? memcpy(few, from, count) : from) + source->offset;
}

#endif
