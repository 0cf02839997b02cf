/*
 * 64-bit ARM NEON: 32 registers of 4 floats. Compiled plain (Jetson Nano and TX2), with LW_HALF
 * (Xavier), and with LW_DOT as well (Orin and later).
 */
#ifndef LW_HALF
#define LW_HALF 0
#endif
#ifndef LW_DOT
#define LW_DOT 0
#endif
#define LW_LANES ((size_t)4)
#define LW_TILE_VECTORS 4
#define LW_INT8_WIDENS (!LW_DOT)
#define LW_INT8_SHIFT (-128)
#define LW_FP16_GEMM LW_HALF
#define LW_PIN(vector) __asm__ volatile("" : "+w"(vector))

#include <arm_neon.h>

#include "tensor_ops/cpu/kernels/vector.h"

LW_INLINE vf vf_fma(vf a, vf b, vf c)
{
    return vfmaq_f32(c, a, b);
}

LW_INLINE vf vf_min(vf a, vf b)
{
    return vminq_f32(a, b);
}

LW_INLINE vf vf_max(vf a, vf b)
{
    return vmaxq_f32(a, b);
}

LW_INLINE vi vi_max(vi a, vi b)
{
    return vmaxq_s32(a, b);
}

LW_INLINE vf vf_sqrt(vf a)
{
    return vsqrtq_f32(a);
}

LW_INLINE vf vf_floor(vf a)
{
    return vrndmq_f32(a);
}

LW_INLINE vi vf_round_to_int(vf a)
{
    return vcvtnq_s32_f32(a);
}

LW_INLINE vf vi_to_float(vi a)
{
    return vcvtq_f32_s32(a);
}

LW_INLINE vf vf_load_few(const float *from, size_t count)
{
    return (vf){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

LW_INLINE void vf_store_few(float *to, vf values, size_t count)
{
    to[0] = values[0];
    if (count > 1)
        to[1] = values[1];
    if (count > 2)
        to[2] = values[2];
}

LW_INLINE vi vi_load_uint8(const uint8_t *from)
{
    uint32_t word = 0;
    memcpy(&word, from, sizeof word);
    return (vi)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word))));
}

LW_INLINE int16x4_t narrow_to_halves(lw_precision format, vf values)
{
    return format == LW_FP16 ? (int16x4_t)vcvt_f16_f32(values)
                             : vqmovn_s32(vf_round_to_int(values));
}

LW_INLINE void vf_store_narrow(lw_precision format, void *to, const vf *values, size_t count)
{
    const size_t bytes = LW_LANES * lw_format_bytes(format);
    LW_UNROLL
    for (size_t i = 0; i < count; i += 2) {
        const int16x8_t halves = vcombine_s16(narrow_to_halves(format, values[i]),
                                              narrow_to_halves(format, values[i + (count > 1)]));
        const int8x8_t levels = vqmovn_s16(halves);
        memcpy((char *)to + i * bytes, format == LW_INT8 ? (const void *)&levels : &halves,
               LW_MIN(count, 2) * bytes);
    }
}

LW_INLINE vi vi_dot(lw_precision format, vi sum, vi activations, vi weights)
{
#if LW_HALF
    if (format == LW_FP16)
        return (vi)vfmaq_f16((float16x8_t)sum, (float16x8_t)activations, (float16x8_t)weights);
#endif
    if (format == LW_INT16) {
        const int16x8_t a = (int16x8_t)activations;
        const int16x8_t w = (int16x8_t)weights;
        return vaddq_s32(
            sum, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(w)), vmull_high_s16(a, w)));
    }
    const int8x16_t a = (int8x16_t)activations;
    const int8x16_t w = (int8x16_t)weights;
#if LW_DOT
    return vdotq_s32(sum, a, w);
#else
    const int16x8_t pairs =
        vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(w)), vmull_high_s8(a, w));
    return (vi)vaddq_s16((int16x8_t)sum, pairs);
#endif
}

LW_INLINE vi vi_widen(lw_precision format, vi total, vi sum)
{
    if (format == LW_INT8)
        return vpadalq_s16(total, (int16x8_t)sum);
    const float16x8_t halves = (float16x8_t)sum;
    return (vi)((vf)total +
                vpaddq_f32(vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)));
}

#define LW_LOOKS_UP_BYTES

LW_INLINE vi vi_look_up(const vi *table, vi bytes)
{
    uint8x16_t found = vdupq_n_u8(0);
    LW_UNROLL
    for (size_t i = 0; i < 4; i++, table += 4) {
        const uint8x16x4_t quarter = {{(uint8x16_t)table[0], (uint8x16_t)table[1],
                                       (uint8x16_t)table[2], (uint8x16_t)table[3]}};
        found =
            vqtbx4q_u8(found, quarter, vsubq_u8((uint8x16_t)bytes, vdupq_n_u8((uint8_t)(64 * i))));
    }
    return (vi)found;
}

#include "tensor_ops/cpu/kernels/table.h"

#if LW_DOT
const lw_isa lw_isa_neon_dot =
    LW_ISA_TABLE("neon_dot", LW_CPU_NEON | LW_CPU_NEON_FP16 | LW_CPU_NEON_DOT);
#elif LW_HALF
const lw_isa lw_isa_neon_fp16 = LW_ISA_TABLE("neon_fp16", LW_CPU_NEON | LW_CPU_NEON_FP16);
#else
const lw_isa lw_isa_neon = LW_ISA_TABLE("neon", LW_CPU_NEON);
#endif
