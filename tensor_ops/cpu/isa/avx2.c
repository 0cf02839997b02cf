/* AVX2 with FMA: 16 registers of 8 floats. */
#define LW_LANES ((size_t)8)
#define LW_TILE_VECTORS 2
#define LW_INT8_WIDENS 1
#define LW_INT8_SHIFT 0
#define LW_FP16_GEMM 0
#define LW_PIN(vector) __asm__ volatile("" : "+x"(vector))
/* Left to choose among the three forms of FMA, GCC rotates a tile's sums until one spills. */
#define LW_ACCUMULATE(sum, a, b) __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#define LW_STREAM(to, vector) _mm256_stream_ps((float *)(to), vector)
#define LW_END_STREAMS() _mm_sfence()
#define LW_GATHER_4(from, offsets) \
    _mm256_i32gather_ps((const float *)(from), _mm256_loadu_si256((const void *)(offsets)), 1)
#define LW_GATHER_8(from, offsets) \
    _mm256_i32gather_pd((const double *)(from), _mm_loadu_si128((const void *)(offsets)), 1)

#include <immintrin.h>

#define MM(name) _mm256_##name
typedef __m256i mm_int;
#include "tensor_ops/cpu/isa/x86.h"

LW_INLINE vf vf_floor(vf a)
{
    return _mm256_floor_ps(a);
}

LW_INLINE vf vf_load_few(const float *from, size_t count)
{
    return _mm256_maskload_ps(from, (__m256i)((vi){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}

/* In pieces, because a masked store is microcoded on AMD. */
LW_INLINE void vf_store_few(float *to, vf values, size_t count)
{
    __m128 rest = _mm256_castps256_ps128(values);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(values, 1);
        to += 4;
    }
    if (count & 2) {
        memcpy(to, &rest, 2 * sizeof *to);
        rest = _mm_movehl_ps(rest, rest);
        to += 2;
    }
    if (count & 1)
        _mm_store_ss(to, rest);
}

LW_INLINE vi vi_load_uint8(const uint8_t *from)
{
    return (vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

#include "tensor_ops/cpu/kernels/table.h"

const lw_isa lw_isa_avx2 = LW_ISA_TABLE("avx2", LW_CPU_AVX2);
