/* From a tile's sums to the output: dequantising, adding, and clamping or requantising. */
#ifndef LW_TENSOR_OPS_CPU_GEMM_EPILOGUE_H
#define LW_TENSOR_OPS_CPU_GEMM_EPILOGUE_H

#include "tensor_ops/cpu/gemm/tile.h"

/* Without this, GCC computes all offsets from the pointer before the multiplies, and spills. */
#define HIDE_ORIGIN(pointer) __asm__ volatile("" : "+r"(pointer))

static inline bool has_terms(lw_precision format, bool indexed)
{
    return format != LW_FP32 && (indexed || format != LW_INT8);
}

/*
 * The terms take in whatever all rows share, and the output's levels if it has any. Blocks of depth
 * after the first have no bias or weight sum.
 */
LW_INLINE void list_terms(lw_precision format, bool indexed, const lw_gemm *gemm,
                          const weight_block *block, column_terms *list)
{
    const bool is_first = block->first_word == 0;
    const bool shares_quantiser = indexed && gemm->shares_quantiser;
    const float gain = gemm->levels.bytes ? gemm->levels.gain : 1;
    for (size_t i = 0; has_terms(format, indexed) && i < block->panels * block->vectors; i++) {
        const size_t column = block->column + i * LW_LANES;
        const size_t at = gemm->first_column + column;
        column_terms terms = {.scale = vf_load(gemm->weights->scales + at) * gain};
        if (indexed && is_first)
            terms.bias = vf_load(gemm->epilogue.bias + column) * gain + gemm->levels.zero;
        if (format == LW_INT8 && is_first)
            terms.minus_weight_sum = -vf_load(gemm->weights->sums + at);
        if (shares_quantiser)
            terms.scale *= *gemm->row_scales;
        if (format == LW_INT8 && shares_quantiser)
            terms.bias = vf_fma(terms.minus_weight_sum * *gemm->row_zeros, terms.scale, terms.bias);
        list[i] = terms;
    }
}

/* One column at a time leaves registers for its terms. */
LW_INLINE void apply_terms(tile_shape shape, bool by_row, const lw_gemm *gemm,
                           const column_terms *terms, size_t row, tile_sums sums)
{
    const bool has_zeros = by_row && shape.format == LW_INT8;
    const float *scales = by_row ? gemm->row_scales + row : NULL;
    const float *zeros = has_zeros ? gemm->row_zeros + row : NULL;
    LW_UNROLL
    for (size_t v = 0; v < shape.vectors; v++) {
        HIDE_ORIGIN(terms);
        if (by_row)
            HIDE_ORIGIN(scales);
        if (has_zeros)
            HIDE_ORIGIN(zeros);
        LW_UNROLL
        for (size_t r = 0; r < shape.rows; r++) {
            vf value = is_integer(shape.format) ? vi_to_float(sums[r][v]) : (vf)sums[r][v];
            if (has_zeros)
                value = vf_fma(terms[v].minus_weight_sum, vf_all(zeros[r]), value);
            if (by_row)
                value *= scales[r];
            sums[r][v] = (vi)vf_fma(value, terms[v].scale, terms[v].bias);
            LW_PIN(sums[r][v]);
        }
    }
}

/* Turns the sums into floats. */
LW_INLINE void dequantise_tile(tile_shape shape, const lw_gemm *gemm, const column_terms *terms,
                               size_t row, tile_sums sums)
{
    if (!has_terms(shape.format, shape.indexed))
        return;
    if (shape.indexed && !gemm->shares_quantiser)
        apply_terms(shape, true, gemm, terms, row, sums);
    else
        apply_terms(shape, false, gemm, terms, row, sums);
}

LW_INLINE void store_strided_tile(tile_shape shape, const lw_gemm *gemm, const weight_block *block,
                                  size_t at, tile_sums values)
{
    const size_t pitch = gemm->output_pitch;
    const bool accumulates = shape.format != LW_INT8 && block->first_word > 0;
    float *output = gemm->output + at;
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++, output += pitch) {
        HIDE_ORIGIN(output);
        LW_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            float *to = output + v * LW_LANES;
            if (__builtin_expect(accumulates, 0))
                vf_store(to, (vf)values[r][v] + vf_load(to));
            else
                vf_store(to, (vf)values[r][v]);
        }
    }
}

/* The first block of depth adds the epilogue's addend. Later blocks add the output so far. */
LW_INLINE const float *addend_of(const lw_gemm *gemm, const weight_block *block)
{
    return block->first_word == 0 ? gemm->epilogue.addend : gemm->output;
}

LW_INLINE void store_float_tile(tile_shape shape, bool adds, const lw_gemm *gemm,
                                const weight_block *block, size_t at, tile_sums values)
{
    HIDE_ORIGIN(gemm);
    const size_t pitch = gemm->output_pitch;
    const float *addend = adds ? addend_of(gemm, block) + at : NULL;
    float *output = gemm->output + at;
    const vf low = vf_all(block->low);
    const vf high = vf_all(block->high);
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++, output += pitch) {
        HIDE_ORIGIN(output);
        if (adds)
            HIDE_ORIGIN(addend);
        LW_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            vf value = (vf)values[r][v];
            if (adds)
                value += vf_load(addend + v * LW_LANES);
            vf_store(output + v * LW_LANES, vf_clamp(value, low, high));
        }
        if (adds)
            addend += pitch;
    }
}

LW_INLINE void store_level_tile(tile_shape shape, const lw_gemm *gemm, size_t at, tile_sums values)
{
    HIDE_ORIGIN(gemm);
    const size_t pitch = gemm->output_pitch;
    uint8_t *output = gemm->levels.bytes + at;
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        vf levels[LW_TILE_VECTORS];
        LW_UNROLL
        for (size_t v = 0; v < shape.vectors; v++)
            levels[v] = vf_cap_level((vf)values[r][v]);
        vf_store_narrow(LW_INT8, output + r * pitch, levels, shape.vectors);
    }
}

/* Stores a tile that sticks out past the last column. All shapes share it. */
static __attribute__((noinline)) void store_ragged_tile(const lw_gemm *gemm,
                                                        const weight_block *block, size_t at,
                                                        size_t rows, size_t columns,
                                                        tile_sums values)
{
    const size_t pitch = gemm->output_pitch;
    const float *addend = addend_of(gemm, block);
    float *output = gemm->output;
    uint8_t *levels = gemm->levels.bytes;
    const vf low = vf_all(block->low);
    const vf high = vf_all(block->high);
    for (size_t v = 0; v * LW_LANES < columns; v++, at += LW_LANES) {
        const size_t left = columns - v * LW_LANES;
        for (size_t r = 0; levels && r < rows; r++)
            vf_store_some_levels(levels + at + r * pitch, vf_cap_level((vf)values[r][v]), left);
        for (size_t r = 0; !levels && r < rows; r++) {
            vf value = (vf)values[r][v];
            if (addend)
                value += vf_load_some(addend + at + r * pitch, left);
            vf_store_some(output + at + r * pitch, vf_clamp(value, low, high), left);
        }
    }
}

LW_INLINE void store_indexed_tile(tile_shape shape, const lw_gemm *gemm, const weight_block *block,
                                  size_t at, size_t column, tile_sums sums)
{
    const size_t columns = gemm->end_column - gemm->first_column - column;
    if (__builtin_expect(columns < shape.vectors * LW_LANES, 0)) {
        tile_sums spilled; /* passing `sums` itself would keep it out of registers */
        copy_sums(shape, sums, spilled);
        store_ragged_tile(gemm, block, at, shape.rows, columns, spilled);
    } else if (is_integer(shape.format) && gemm->levels.bytes) {
        store_level_tile(shape, gemm, at, sums);
    } else if (addend_of(gemm, block)) {
        store_float_tile(shape, true, gemm, block, at, sums);
    } else {
        store_float_tile(shape, false, gemm, block, at, sums);
    }
}

#endif
