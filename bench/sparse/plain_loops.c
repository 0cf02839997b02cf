/* Indexed loops, vectorised as Spatter's are, against which the sparse kernels are timed. */
#include <stddef.h>

typedef void plain_loop(const double *from, double *to, const size_t *pattern, size_t length,
                        size_t delta, size_t count, size_t wrap);
__attribute__((visibility("default"))) plain_loop plain_gather, plain_scatter;

void plain_gather(const double *from, double *to, const size_t *pattern, size_t length,
                  size_t delta, size_t count, size_t wrap)
{
    for (size_t i = 0; i < count; i++) {
        const double *sparse = from + delta * i;
        double *dense = to + length * (i % wrap);
#pragma omp simd
        for (size_t j = 0; j < length; j++)
            dense[j] = sparse[pattern[j]];
    }
}

void plain_scatter(const double *from, double *to, const size_t *pattern, size_t length,
                   size_t delta, size_t count, size_t wrap)
{
    for (size_t i = 0; i < count; i++) {
        const double *dense = from + length * (i % wrap);
        double *sparse = to + delta * i;
#pragma omp simd
        for (size_t j = 0; j < length; j++)
            sparse[pattern[j]] = dense[j];
    }
}
