/* Preparing a GEMM's operands at run time: transposing, rotating and packing. */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_OPERANDS_H
#define LW_TENSOR_OPS_CPU_KERNELS_OPERANDS_H

#include <math.h>

#include "tensor_ops/cpu/kernels/vector.h"

/* Each round swaps the off-diagonal blocks of every square of twice the distance. */
LW_INLINE void transpose_square(vf *rows)
{
    LW_UNROLL
    for (size_t distance = 1; distance < LW_LANES; distance *= 2) {
        const vi lanes = vi_lane_numbers();
        const vi low =
            lanes + (((lanes & (int32_t)distance) != 0) & (int32_t)(LW_LANES - distance));
        LW_UNROLL
        for (size_t pair = 0; pair < LW_LANES / 2; pair++) {
            vf *upper = &rows[pair / distance * 2 * distance + pair % distance];
            const vf a = *upper;
            const vf b = upper[distance];
            *upper = vf_pick_lanes(a, b, low);
            upper[distance] = vf_pick_lanes(a, b, low + (int32_t)distance);
        }
    }
}

enum { RGB = 3 };

/* Three planes to pixels. Returns how many it has done, which is whole vectors. */
LW_INLINE size_t interleave_rgb(const float *from, size_t from_pitch, size_t columns, float *to)
{
    size_t at = 0;
    for (; at + LW_LANES <= columns; at += LW_LANES) {
        const vf red = vf_load(from + at);
        const vf green = vf_load(from + from_pitch + at);
        const vf blue = vf_load(from + 2 * from_pitch + at);
        LW_UNROLL
        for (size_t part = 0; part < RGB; part++) {
            const vi lanes = vi_lane_numbers();
            const vi pixel = (lanes + (int32_t)(part * LW_LANES)) / RGB;
            const vi colour = (lanes + (int32_t)(part * LW_LANES)) % RGB;
            const vf two = vf_pick_lanes(red, green, pixel + ((colour == 1) & (int32_t)LW_LANES));
            const vi from_blue = (colour == 2) & (pixel + (int32_t)LW_LANES - lanes);
            vf_store(to + at * RGB + part * LW_LANES, vf_pick_lanes(two, blue, lanes + from_blue));
        }
    }
    return at;
}

static void transpose_kernel(const float *from, size_t from_pitch, size_t rows, size_t columns,
                             float *to, size_t to_pitch)
{
    if (rows == RGB && to_pitch == RGB) {
        const size_t done = interleave_rgb(from, from_pitch, columns, to);
        from += done;
        to += done * RGB;
        columns -= done;
    }
    const size_t whole_rows = rows / LW_LANES * LW_LANES;
    const size_t whole_columns = columns / LW_LANES * LW_LANES;
    for (size_t top = 0; top < whole_rows; top += LW_LANES) {
        for (size_t left = 0; left < whole_columns; left += LW_LANES) {
            vf square[LW_LANES];
            LW_UNROLL
            for (size_t i = 0; i < LW_LANES; i++)
                square[i] = vf_load(from + (top + i) * from_pitch + left);
            transpose_square(square);
            LW_UNROLL
            for (size_t i = 0; i < LW_LANES; i++)
                vf_store(to + (left + i) * to_pitch + top, square[i]);
        }
    }
    for (size_t row = whole_columns < columns ? 0 : whole_rows; row < rows; row++)
        for (size_t column = row < whole_rows ? whole_columns : 0; column < columns; column++)
            to[column * to_pitch + row] = from[row * from_pitch + column];
}

/* The butterflies come in one order on every instruction set, so all round alike. */
LW_INLINE void hadamard(vf *x)
{
    enum { VECTORS = LW_HADAMARD_SIZE / LW_LANES };
    LW_UNROLL
    for (size_t distance = 1; distance < LW_LANES; distance *= 2) {
        const vf sign =
            vf_select((vi_lane_numbers() & (int32_t)distance) != 0, vf_all(-1), vf_all(1));
        LW_UNROLL
        for (size_t i = 0; i < VECTORS; i++)
            x[i] = vf_fma(x[i], sign, vf_swap_lanes(x[i], distance));
    }
    LW_UNROLL
    for (size_t distance = 1; distance < VECTORS; distance *= 2) {
        LW_UNROLL
        for (size_t pair = 0; pair < VECTORS / 2; pair++) {
            vf *first = &x[pair / distance * 2 * distance + pair % distance];
            const vf difference = *first - first[distance];
            *first += first[distance];
            first[distance] = difference;
        }
    }
}

/* Magnitudes are compared as integers, which ranks NaN above everything. */
static float rotate_kernel(const float *input, const float *gains, size_t count, float *output)
{
    enum { VECTORS = LW_HADAMARD_SIZE / LW_LANES };
    vi largest = {0};
    size_t at = 0;
    for (; at + LW_HADAMARD_SIZE <= count; at += LW_HADAMARD_SIZE) {
        vf x[VECTORS];
        LW_UNROLL
        for (size_t i = 0; i < VECTORS; i++)
            x[i] = vf_load(input + at + i * LW_LANES) * vf_load(gains + at + i * LW_LANES);
        hadamard(x);
        LW_UNROLL
        for (size_t i = 0; i < VECTORS; i++) {
            vf_store(output + at + i * LW_LANES, x[i]);
            largest = vi_max(largest, (vi)vf_abs(x[i]));
        }
    }
    for (; at < count; at += LW_LANES) {
        const vf x = vf_load_some(input + at, count - at) * vf_load_some(gains + at, count - at);
        vf_store_some(output + at, x, count - at);
        largest = vi_max(largest, (vi)vf_abs(x));
    }
    LW_UNROLL
    for (size_t distance = LW_LANES / 2; distance > 0; distance /= 2)
        largest = vi_max(largest, (vi)vf_swap_lanes((vf)largest, distance));
    return ((vf)largest)[0];
}

/* One vector of a panel's columns, from `lane` on. A word holds `kr` values. */
LW_INLINE void pack_columns(size_t kr, const lw_packed *matrix, size_t column, size_t lane,
                            const float *values, vf gain)
{
    const size_t width = lw_panel_width(matrix->padded_columns - column, matrix->microkernel->nr);
    const uint32_t bits = 32 / (uint32_t)kr;
    const size_t levels = kr > 1 ? kr : 0;
    vi sum = {0};
    values += lane;
    for (size_t first = 0; first < matrix->depth; first += matrix->depth_block) {
        float *to = (float *)lw_word_address(matrix, first, column, width) + lane;
        for (size_t left = LW_MIN(matrix->depth_block, matrix->depth - first); left > 0; left--) {
            vu word = kr == 1 ? (vu)(vf_load(values) * gain) : (vu){0};
            LW_UNROLL
            for (uint32_t i = 0; i < levels; i++) {
                const vi level = vf_round_to_int(vf_load(values + i * width) * gain);
                word |= ((vu)level & (UINT32_MAX >> (32 - bits))) << (i * bits);
                sum = (vi)((vu)sum + (vu)level);
            }
            vf_store(to, (vf)word);
            values += kr * width;
            to += width;
        }
    }
    if (kr == 4)
        vf_store(matrix->sums + column + lane, vi_to_float(sum));
}

static void pack_operand_kernel(const lw_packed *matrix, size_t column, const float *values,
                                float factor, float limit)
{
    const size_t kr = matrix->microkernel->kr;
    const size_t width = lw_panel_width(matrix->padded_columns - column, matrix->microkernel->nr);
    for (size_t lane = 0; lane < width; lane += LW_LANES) {
        if (kr == 1) {
            pack_columns(1, matrix, column, lane, values, vf_all(factor));
            continue;
        }
        vi largest = {0};
        for (size_t k = 0; k < matrix->depth * kr; k++)
            largest = vi_max(largest, (vi)vf_abs(vf_load(values + k * width + lane)));
        /* NaN and infinity reach the result through the scale. */
        const vf magnitude = (vf)largest;
        const vf gain = vf_select(magnitude > 1e-30F, limit / magnitude, vf_all(0));
        vf_store(matrix->scales + column + lane, magnitude * (factor / limit));
        if (kr == 2)
            pack_columns(2, matrix, column, lane, values, gain);
        else
            pack_columns(4, matrix, column, lane, values, gain);
    }
}

#endif
