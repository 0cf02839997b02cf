/* Kernels that need a statistic of a whole row before they can write it. */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_ROWS_H
#define LW_TENSOR_OPS_CPU_KERNELS_ROWS_H

#include "tensor_ops/cpu/kernels/activation.h"

LW_INLINE vf reduction_step(lw_window_kind kind, vf so_far, vf x)
{
    return kind == LW_WINDOW_SUM   ? so_far + x
           : kind == LW_WINDOW_MAX ? vf_max(x, so_far)
                                   : vf_min(x, so_far);
}

/* The result is in every lane. A maximum or a minimum passes over NaN. */
LW_INLINE vf reduce_row(lw_window_kind kind, const float *row, size_t length)
{
    enum { WAYS = 4 };
    const vf start = vf_all(kind == LW_WINDOW_SUM   ? 0
                            : kind == LW_WINDOW_MAX ? -INFINITY
                                                    : INFINITY);
    vf partial[WAYS] = {start, start, start, start};
    size_t at = 0;
    for (; at + WAYS * LW_LANES <= length; at += WAYS * LW_LANES) {
        LW_UNROLL
        for (size_t i = 0; i < WAYS; i++)
            partial[i] = reduction_step(kind, partial[i], vf_load(row + at + i * LW_LANES));
    }
    for (; at + LW_LANES <= length; at += LW_LANES)
        partial[0] = reduction_step(kind, partial[0], vf_load(row + at));
    if (at < length)
        partial[1] = reduction_step(
            kind, partial[1],
            vf_select(vi_first_lanes(length - at), vf_load_few(row + at, length - at), start));
    vf all = reduction_step(kind, reduction_step(kind, partial[0], partial[1]),
                            reduction_step(kind, partial[2], partial[3]));
    LW_UNROLL
    for (size_t distance = LW_LANES / 2; distance > 0; distance /= 2)
        all = reduction_step(kind, all, vf_swap_lanes(all, distance));
    return all;
}

static float reduce_row_kernel(lw_window_kind kind, const float *row, size_t length)
{
    if (kind == LW_WINDOW_SUM)
        return reduce_row(LW_WINDOW_SUM, row, length)[0];
    return kind == LW_WINDOW_MAX ? reduce_row(LW_WINDOW_MAX, row, length)[0]
                                 : reduce_row(LW_WINDOW_MIN, row, length)[0];
}

/* exp(x - `shift`) in place, where no x is above the shift. */
LW_INLINE void exponentiate(vf *x, size_t count, vf shift)
{
    vf powers[INTERLEAVED];
    vf fractions[INTERLEAVED];
    LW_UNROLL
    for (size_t i = 0; i < count; i++)
        x[i] = vf_max(vf_all(-88), x[i] - shift);
    split_exponentials(x, 1, count, powers, fractions);
    LW_UNROLL
    for (size_t i = 0; i < count; i++)
        x[i] = powers[i] * fractions[i];
}

/* Stores exp(x - `shift`), and gives the sum. */
LW_INLINE vf store_exponentials(const float *row, size_t length, vf shift, float *output)
{
    enum { WAYS = 4 };
    vf sum = vf_all(0);
    size_t at = 0;
    for (; at + WAYS * LW_LANES <= length; at += WAYS * LW_LANES) {
        vf x[WAYS];
        LW_UNROLL
        for (size_t i = 0; i < WAYS; i++)
            x[i] = vf_load(row + at + i * LW_LANES);
        exponentiate(x, WAYS, shift);
        LW_UNROLL
        for (size_t i = 0; i < WAYS; i++)
            vf_store(output + at + i * LW_LANES, x[i]);
        sum += (x[0] + x[1]) + (x[2] + x[3]);
    }
    for (; at < length; at += LW_LANES) {
        vf x = vf_load_some(row + at, length - at);
        exponentiate(&x, 1, shift);
        vf_store_some(output + at, x, length - at);
        sum += (vf)((vi)x & vi_first_lanes(length - at));
    }
    return vf_sum_of_lanes(sum);
}

/* A row that is masked throughout gives zeros, so that a later block can still count. */
static void exponentials_kernel(const lw_score_block *block)
{
    const size_t pitch = block->pitch;
    for (size_t i = 0; i < block->rows; i++)
        block->maxima[i] = vf_max(reduce_row(LW_WINDOW_MAX, block->scores + i * pitch, pitch),
                                  vf_all(block->maxima[i]))[0];
    for (size_t i = 0; i < block->rows; i++) {
        float *row = block->scores + i * pitch;
        const float shift = block->maxima[i] == -INFINITY ? 0 : block->maxima[i];
        block->sums[i] = store_exponentials(row, pitch, vf_all(shift), row)[0];
    }
}

LW_INLINE void scale_row(float *row, size_t length, vf factor)
{
    size_t at = 0;
    for (; at + LW_LANES <= length; at += LW_LANES)
        vf_store(row + at, vf_load(row + at) * factor);
    if (at < length)
        vf_store_few(row + at, vf_load_few(row + at, length - at) * factor, length - at);
}

/* Each pass covers several rows, so that one row's reduction overlaps the next one's work. */
static void softmax_kernel(const float *input, size_t rows, size_t length, float *output)
{
    enum { WAYS = 8 };
    const size_t ways = length <= 512 ? WAYS : 1;
    for (size_t first = 0; first < rows; first += ways) {
        const size_t count = LW_MIN(ways, rows - first);
        const float *from = input + first * length;
        float *to = output + first * length;
        vf statistics[WAYS];
        for (size_t i = 0; i < count; i++)
            statistics[i] = reduce_row(LW_WINDOW_MAX, from + i * length, length);
        for (size_t i = 0; i < count; i++)
            statistics[i] =
                1 / store_exponentials(from + i * length, length, statistics[i], to + i * length);
        for (size_t i = 0; i < count; i++)
            scale_row(to + i * length, length, statistics[i]);
    }
}

LW_INLINE vf sum_of_squares(const float *row, size_t length, vf mean)
{
    enum { WAYS = 4 };
    vf sums[WAYS] = {{0}};
    size_t at = 0;
    for (; at + WAYS * LW_LANES <= length; at += WAYS * LW_LANES) {
        LW_UNROLL
        for (size_t i = 0; i < WAYS; i++) {
            const vf x = vf_load(row + at + i * LW_LANES) - mean;
            sums[i] = vf_fma(x, x, sums[i]);
        }
    }
    for (; at < length; at += LW_LANES) {
        const vf x =
            (vf)((vi)(vf_load_some(row + at, length - at) - mean) & vi_first_lanes(length - at));
        sums[0] = vf_fma(x, x, sums[0]);
    }
    return vf_sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* Subtracts the mean first, so that a large mean cannot swamp the variance. */
static void layer_norm_kernel(const lw_layer_norm *norm, const float *input, size_t rows,
                              size_t length, float *output)
{
    const lw_batch_norm affine = norm->affine;
    const float share = 1 / (float)length;
    for (; rows > 0; rows--, input += length, output += length) {
        const vf mean =
            norm->centres ? reduce_row(LW_WINDOW_SUM, input, length) * share : vf_all(0);
        const vf factor = 1 / vf_sqrt(sum_of_squares(input, length, mean) * share + norm->epsilon);
        size_t at = 0;
        for (; affine.scale && at + LW_LANES <= length; at += LW_LANES)
            vf_store(output + at, vf_fma((vf_load(input + at) - mean) * factor,
                                         vf_load(affine.scale + at), vf_load(affine.shift + at)));
        for (; at < length; at += LW_LANES) {
            const size_t left = length - at;
            vf x = (vf_load_some(input + at, left) - mean) * factor;
            if (affine.scale)
                x = vf_fma(x, vf_load_some(affine.scale + at, left),
                           vf_load_some(affine.shift + at, left));
            vf_store_some(output + at, x, left);
        }
    }
}

#endif
