/* Fills a perforated layer's output with means of two blocks, then adds a residual and clamps. */
#ifndef LW_TENSOR_OPS_SPARSE_KERNELS_MEANS_H
#define LW_TENSOR_OPS_SPARSE_KERNELS_MEANS_H

#include "tensor_ops/cpu/kernels/vector.h"

LW_INLINE void mean_of_lanes(const float *a, const float *b, const float *addend, size_t at,
                             size_t lanes, const vf *limits, float *to)
{
    vf value = (vf_load_some(a + at, lanes) + vf_load_some(b + at, lanes)) * 0.5F;
    if (addend)
        value += vf_load_some(addend + at, lanes);
    vf_store_some(to + at, vf_clamp(value, limits[0], limits[1]), lanes);
}

LW_INLINE void mean_of_blocks(const float *a, const float *b, const float *addend, size_t block,
                              const vf *limits, float *to)
{
    size_t at = 0;
    for (; at + 2 * LW_LANES <= block; at += 2 * LW_LANES) {
        mean_of_lanes(a, b, addend, at, LW_LANES, limits, to);
        mean_of_lanes(a, b, addend, at + LW_LANES, LW_LANES, limits, to);
    }
    for (; at < block; at += LW_LANES)
        mean_of_lanes(a, b, addend, at, block - at, limits, to);
}

static void gather_means_kernel(const float *from, const lw_index_pair *pairs, size_t count,
                                size_t block, const lw_epilogue *epilogue, float *to)
{
    const float *addend = epilogue->addend;
    const vf limits[] = {vf_all(epilogue->low), vf_all(epilogue->high)};
    for (size_t k = 0; k < count; k++, to += block) {
        const float *a = from + pairs[k].first * block;
        const float *b = from + pairs[k].second * block;
        if (addend)
            mean_of_blocks(a, b, addend + k * block, block, limits, to);
        else
            mean_of_blocks(a, b, NULL, block, limits, to);
    }
}

#endif
