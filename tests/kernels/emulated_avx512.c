/* The AVX-512 kernels on SIMDe, for CPUs without it. This checks their results, not their speed. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_FLOAT32_TYPE float
#include <math.h>
#include <simde/x86/avx512.h>
#include <string.h>

#define LW_EMULATED
#define LW_PIN(vector) ((void)0)
#define lw_isa_avx512 emulated_avx512
#define lw_isa_avx512_vnni emulated_avx512_vnni

/* What older releases of SIMDe lack, lane by lane as Intel's manual defines it. */
typedef float floats __attribute__((vector_size(64)));
typedef int32_t ints __attribute__((vector_size(64)));
typedef int16_t short_pairs __attribute__((vector_size(64)));
enum { LANES = 16 };

static inline ints round_lanes(floats x)
{
    ints out = {0};
    for (int i = 0; i < LANES; i++)
        out[i] = fabsf(x[i]) < 0x1p31F ? (int32_t)rintf(x[i]) : INT32_MIN;
    return out;
}

static inline floats floor_lanes(floats x)
{
    for (int i = 0; i < LANES; i++)
        x[i] = floorf(x[i]);
    return x;
}

static inline floats load_lanes(uint16_t mask, const float *from)
{
    floats out = {0};
    for (int i = 0; i < LANES; i++)
        if (mask >> i & 1)
            out[i] = from[i];
    return out;
}

static inline void store_lanes(float *to, uint16_t mask, floats x)
{
    for (int i = 0; i < LANES; i++)
        if (mask >> i & 1)
            to[i] = x[i];
}

static inline ints add_dots(ints sums, ints a, ints b, int bytes)
{
    uint8_t unsigned_a[sizeof a];
    int8_t signed_b[sizeof b];
    memcpy(unsigned_a, &a, sizeof a);
    memcpy(signed_b, &b, sizeof b);
    for (int i = 0; i < 4 * LANES / bytes; i++) {
        const int32_t product =
            bytes == 1 ? unsigned_a[i] * signed_b[i] : ((short_pairs)a)[i] * ((short_pairs)b)[i];
        sums[i * bytes / 4] = (int32_t)((uint32_t)sums[i * bytes / 4] + (uint32_t)product);
    }
    return sums;
}

typedef uint8_t bytes __attribute__((vector_size(16)));

// NOLINTBEGIN(bugprone-reserved-identifier)
#undef _mm512_cvtps_epi32
#undef _mm512_cvtepi32_ps
#undef _mm512_cvtepu8_epi32
#undef _mm512_roundscale_ps
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm512_madd_epi16
#undef _mm512_dpbusd_epi32
#undef _mm512_dpwssd_epi32
#define _mm512_cvtps_epi32(x) round_lanes(x)
#define _mm512_cvtepi32_ps(x) __builtin_convertvector((ints)(x), floats)
#define _mm512_cvtepu8_epi32(x) __builtin_convertvector((bytes)(x), ints)
#define _mm512_roundscale_ps(x, down) floor_lanes(x)
#define _mm512_maskz_loadu_ps(mask, from) load_lanes(mask, from)
#define _mm512_mask_storeu_ps(to, mask, x) store_lanes(to, mask, x)
#define _mm512_madd_epi16(a, b) (__m512i) add_dots((ints){0}, (ints)(a), (ints)(b), 2)
#define _mm512_dpbusd_epi32(sums, a, b) add_dots((ints)(sums), (ints)(a), (ints)(b), 1)
#define _mm512_dpwssd_epi32(sums, a, b) add_dots((ints)(sums), (ints)(a), (ints)(b), 2)
// NOLINTEND(bugprone-reserved-identifier)

#include "tensor_ops/cpu/isa/avx512.c" // NOLINT(bugprone-suspicious-include)
