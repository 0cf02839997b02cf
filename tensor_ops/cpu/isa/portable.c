/* Any CPU: plain C on vectors of 4 floats, which the compiler maps onto what the target has. */
#define LW_LANES ((size_t)4)
#define LW_TILE_VECTORS 2
#define LW_INT8_WIDENS false
#define LW_INT8_SHIFT 0
#define LW_FP16_GEMM 0
#define LW_PIN(vector) ((void)0)

#include <math.h>

#include "tensor_ops/cpu/kernels/vector.h"

LW_INLINE vf vf_fma(vf a, vf b, vf c)
{
    return a * b + c;
}

LW_INLINE vf vf_min(vf a, vf b)
{
    return vf_select(a < b, a, b);
}

LW_INLINE vf vf_max(vf a, vf b)
{
    return vf_select(a > b, a, b);
}

LW_INLINE vi vi_max(vi a, vi b)
{
    return (vi)vf_select(a > b, (vf)a, (vf)b);
}

LW_INLINE vf vf_sqrt(vf a)
{
    return (vf){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

LW_INLINE vf vf_floor(vf a)
{
    return (vf){floorf(a[0]), floorf(a[1]), floorf(a[2]), floorf(a[3])};
}

/* Adding 1.5 * 2^23 rounds away the fraction, and leaves the integer in the low bits. */
LW_INLINE vi vf_round_to_int(vf a)
{
    const vf rounder = vf_all(0x1.8p23F);
    return (vi)((vu)(a + rounder) - (vu)rounder);
}

LW_INLINE vf vi_to_float(vi a)
{
    return (vf){(float)a[0], (float)a[1], (float)a[2], (float)a[3]};
}

LW_INLINE vf vf_load_few(const float *from, size_t count)
{
    vf values = {0};
    for (size_t lane = 0; lane < LW_MIN(count, LW_LANES); lane++)
        values[lane] = from[lane];
    return values;
}

LW_INLINE void vf_store_few(float *to, vf values, size_t count)
{
    for (size_t lane = 0; lane < LW_MIN(count, LW_LANES); lane++)
        to[lane] = values[lane];
}

LW_INLINE vi vi_load_uint8(const uint8_t *from)
{
    return (vi){from[0], from[1], from[2], from[3]};
}

LW_INLINE void vf_store_narrow(lw_precision format, void *to, const vf *values, size_t count)
{
    for (size_t i = 0; i < count * LW_LANES; i++) {
        const int32_t rounded = vf_round_to_int(values[i / LW_LANES])[i % LW_LANES];
        if (format == LW_INT16)
            ((int16_t *)to)[i] = (int16_t)lw_clamp(rounded, INT16_MIN, INT16_MAX);
        else
            ((uint8_t *)to)[i] = (uint8_t)lw_clamp(rounded, 0, UINT8_MAX);
    }
}

/* A call, since inlining it into every tile would multiply the build time for nothing. */
static __attribute__((noinline)) vi dot_words(lw_precision format, vi activations, vi weights)
{
    const int bits = 8 * (int)lw_format_bytes(format);
    vu sum = {0};
    for (int shift = 0; shift < 32; shift += bits) {
        const vi a = (vi)((vu)activations << shift) >> (32 - bits);
        const vi w = (vi)((vu)weights << shift) >> (32 - bits);
        sum += (vu)((format == LW_INT8 ? a & UINT8_MAX : a) * w);
    }
    return (vi)sum;
}

LW_INLINE vi vi_dot(lw_precision format, vi sum, vi activations, vi weights)
{
    return vi_widen(format, sum, dot_words(format, activations, weights));
}

LW_INLINE vi vi_widen(lw_precision format, vi total, vi sum)
{
    (void)format;
    return (vi)((vu)total + (vu)sum);
}

#include "tensor_ops/cpu/kernels/table.h"

const lw_isa lw_isa_portable = LW_ISA_TABLE("portable", 0);
