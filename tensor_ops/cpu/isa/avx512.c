/* AVX-512, compiled once plain and once with LW_VNNI: 32 registers of 16 floats. */
#ifndef LW_VNNI
#define LW_VNNI 0
#endif
#define LW_LANES ((size_t)16)
#define LW_TILE_VECTORS 4
#define LW_INT8_WIDENS (!LW_VNNI)
#define LW_INT8_SHIFT 0
#define LW_FP16_GEMM 0

/* The tests do without these when they compile this file for a CPU without AVX-512. */
#ifndef LW_EMULATED
#define LW_PIN(vector) __asm__ volatile("" : "+v"(vector))
#define LW_ACCUMULATE(sum, a, b) __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#define LW_STREAM(to, vector) _mm512_stream_ps((float *)(to), vector)
#define LW_END_STREAMS() _mm_sfence()
#define LW_GATHER_4(from, offsets) _mm512_i32gather_ps(_mm512_loadu_si512(offsets), from, 1)
#define LW_GATHER_8(from, offsets) \
    _mm512_i32gather_pd(_mm256_loadu_si256((const void *)(offsets)), from, 1)
#include <immintrin.h>
#endif

#define MM(name) _mm512_##name
typedef __m512i mm_int;
#include "tensor_ops/cpu/isa/x86.h"

LW_INLINE vf vf_floor(vf a)
{
    return _mm512_roundscale_ps(a, _MM_FROUND_TO_NEG_INF);
}

LW_INLINE vf vf_load_few(const float *from, size_t count)
{
    return _mm512_maskz_loadu_ps((uint16_t)((1U << count) - 1), from);
}

LW_INLINE void vf_store_few(float *to, vf values, size_t count)
{
    _mm512_mask_storeu_ps(to, (uint16_t)((1U << count) - 1), values);
}

LW_INLINE vi vi_load_uint8(const uint8_t *from)
{
    return (vi)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

#ifndef LW_EMULATED
#define LW_LOOKS_UP_BYTES

/* For each 16-bit lane's low byte: the pair of entries that holds it. */
LW_INLINE __m512i look_up_pairs(const vi *table, __m512i lanes)
{
    const __m512i pair = _mm512_srli_epi16(lanes, 1);
    return _mm512_mask_blend_epi16(
        _mm512_test_epi16_mask(lanes, _mm512_set1_epi16(0x80)),
        _mm512_permutex2var_epi16((__m512i)table[0], pair, (__m512i)table[1]),
        _mm512_permutex2var_epi16((__m512i)table[2], pair, (__m512i)table[3]));
}

/* Byte permutes need VBMI, so even and odd bytes each look up a pair, and take their half of it. */
LW_INLINE vi vi_look_up(const vi *table, vi bytes)
{
    const __mmask64 odd_bytes = 0xaaaaaaaaaaaaaaaa;
    const __m512i even = look_up_pairs(table, (__m512i)bytes);
    const __m512i odd = look_up_pairs(table, _mm512_srli_epi16((__m512i)bytes, 8));
    return (vi)_mm512_mask_blend_epi8(
        _mm512_test_epi8_mask((__m512i)bytes, _mm512_set1_epi8(1)),
        _mm512_mask_blend_epi8(odd_bytes, even, _mm512_slli_epi16(odd, 8)),
        _mm512_mask_blend_epi8(odd_bytes, _mm512_srli_epi16(even, 8), odd));
}
#endif

#include "tensor_ops/cpu/kernels/table.h"

#if LW_VNNI
const lw_isa lw_isa_avx512_vnni = LW_ISA_TABLE("avx512_vnni", LW_CPU_AVX512 | LW_CPU_AVX512_VNNI);
#else
const lw_isa lw_isa_avx512 = LW_ISA_TABLE("avx512", LW_CPU_AVX512);
#endif
