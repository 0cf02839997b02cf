/* What AVX2 and AVX-512 share. The includer defines `mm_int`, and MM() to prefix an intrinsic. */
#ifndef LW_TENSOR_OPS_CPU_ISA_X86_H
#define LW_TENSOR_OPS_CPU_ISA_X86_H

#include "tensor_ops/cpu/kernels/vector.h"

LW_INLINE vf vf_fma(vf a, vf b, vf c)
{
    return MM(fmadd_ps)(a, b, c);
}

LW_INLINE vf vf_min(vf a, vf b)
{
    return MM(min_ps)(a, b);
}

LW_INLINE vf vf_max(vf a, vf b)
{
    return MM(max_ps)(a, b);
}

LW_INLINE vi vi_max(vi a, vi b)
{
    return (vi)MM(max_epi32)((mm_int)a, (mm_int)b);
}

LW_INLINE vf vf_sqrt(vf a)
{
    return MM(sqrt_ps)(a);
}

LW_INLINE vi vf_round_to_int(vf a)
{
    return (vi)MM(cvtps_epi32)(a);
}

LW_INLINE vf vi_to_float(vi a)
{
    return MM(cvtepi32_ps)((mm_int)a);
}

LW_INLINE mm_int pack_pair(const vf *values, size_t count)
{
    return MM(packs_epi32)((mm_int)vf_round_to_int(values[0]),
                           (mm_int)vf_round_to_int(values[count > 1]));
}

/* Packing interleaves its inputs within each 128 bits, and one permutation sorts them again. */
LW_INLINE void vf_store_narrow(lw_precision format, void *to, const vf *values, size_t count)
{
    const vi lane = vi_lane_numbers();
    if (format == LW_INT8) {
        const int32_t quarter = LW_LANES / 4;
        const vf packed = (vf)MM(packus_epi16)(pack_pair(values, count),
                                               pack_pair(values + (count > 2 ? 2 : 0), count));
        const vf sorted = vf_pick_lanes(packed, packed, lane % quarter * 4 + lane / quarter);
        memcpy(to, &sorted, count * LW_LANES);
        return;
    }
    const int32_t half = LW_LANES / 2;
    LW_UNROLL
    for (size_t i = 0; i < count; i += 2) {
        const vf packed = (vf)pack_pair(values + i, count);
        const vf sorted =
            vf_pick_lanes(packed, packed, lane % half / 2 * 4 + lane / half * 2 + lane % 2);
        memcpy((int16_t *)to + i * LW_LANES, &sorted, LW_MIN(count, 2) * sizeof sorted / 2);
    }
}

LW_INLINE vi vi_dot(lw_precision format, vi sum, vi activations, vi weights)
{
    const mm_int s = (mm_int)sum;
    const mm_int a = (mm_int)activations;
    const mm_int w = (mm_int)weights;
#if LW_INT8_WIDENS
    return (vi)(format == LW_INT16 ? MM(add_epi32)(s, MM(madd_epi16)(a, w))
                                   : MM(add_epi16)(s, MM(maddubs_epi16)(a, w)));
#else
    return (vi)(format == LW_INT16 ? MM(dpwssd_epi32)(s, a, w) : MM(dpbusd_epi32)(s, a, w));
#endif
}

LW_INLINE vi vi_widen(lw_precision format, vi total, vi sum)
{
    (void)format;
    return vi_dot(LW_INT16, total, sum, vi_all(0x00010001));
}

#endif
