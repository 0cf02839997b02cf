/* The default GEMM microkernels: one loop nest, compiled for each precision and instruction set. */
#ifndef LW_TENSOR_OPS_CPU_GEMM_TEMPLATE_H
#define LW_TENSOR_OPS_CPU_GEMM_TEMPLATE_H

#include <math.h>

#include "tensor_ops/cpu/gemm/epilogue.h"

/* A step broadcasts one 32-bit word of the input, against a word of weights for each column. */
#define WORD ((size_t)4)

/* The words in one pass of the loop. int8 and fp16 may keep 16-bit sums for that long. */
#define UNROLL ((size_t)4)

static inline bool has_short_sums(lw_precision format)
{
    return format == LW_FP16 || (format == LW_INT8 && LW_INT8_WIDENS);
}

/* All rows are multiplied by this many bytes of weights before the next weights are read. */
#define WEIGHT_BLOCK_BYTES ((size_t)128 << 10)
#define MOST_BLOCK_COLUMNS ((size_t)512)

/* fp32 sums need no scaling, so they can start at the bias. */
LW_INLINE void start_sums(tile_shape shape, const lw_gemm *gemm, const weight_block *block,
                          size_t column, tile_sums sums)
{
    const bool biased = shape.format == LW_FP32 && shape.indexed && block->first_word == 0;
    LW_UNROLL
    for (size_t v = 0; v < shape.vectors; v++) {
        const vf bias = biased ? vf_load(gemm->epilogue.bias + column + v * LW_LANES) : vf_all(0);
        LW_UNROLL
        for (size_t r = 0; r < shape.rows; r++)
            sums[r][v] = (vi)bias;
    }
}

LW_INLINE void multiply_word(tile_shape shape, const char *const *rows, ptrdiff_t offset,
                             const char *words, tile_sums sums)
{
    vf weights[LW_TILE_VECTORS];
    LW_UNROLL
    for (size_t v = 0; v < shape.vectors; v++)
        weights[v] = vf_load(words + v * sizeof(vf));
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        float word;
        memcpy(&word, rows[r] + offset, sizeof word);
        const vf activations = vf_all(word);
        LW_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            if (shape.format == LW_FP32)
                sums[r][v] = (vi)vf_accumulate((vf)sums[r][v], activations, weights[v]);
            else
                sums[r][v] = vi_dot(shape.format, sums[r][v], (vi)activations, (vi)weights[v]);
            LW_PIN(sums[r][v]);
        }
    }
}

/* One for every four cache lines of weights. Winograd's few rows must fetch twice as often. */
static inline size_t prefetches_in_pass(bool indexed, size_t vectors)
{
    return LW_MAX(UNROLL * vectors * sizeof(vf) / ((indexed ? 4 : 2) * LW_CACHE_LINE), 1);
}

LW_INLINE void multiply_tile(tile_shape shape, const char *const *rows, const int32_t *offsets,
                             const char *words, weight_block *block, tile_sums totals)
{
    const size_t word_bytes = shape.vectors * sizeof(vf);
    const size_t depth = block->depth;
    const bool widens = has_short_sums(shape.format);
    const size_t prefetches = prefetches_in_pass(shape.indexed, shape.vectors);
    size_t k = 0;
    for (; k + UNROLL <= depth; k += UNROLL) {
        tile_sums sums;
        clear_sums(shape, sums);
        LW_UNROLL
        for (size_t step = 0; step < UNROLL; step++) {
            LW_UNROLL
            for (size_t i = step * prefetches / UNROLL; i < (step + 1) * prefetches / UNROLL; i++) {
                __builtin_prefetch(block->ahead, 0, 2);
                block->ahead += block->ahead_step;
            }
            const ptrdiff_t offset =
                shape.indexed ? offsets[k + step] : (ptrdiff_t)((k + step) * WORD);
            multiply_word(shape, rows, offset, words, widens ? sums : totals);
            words += word_bytes;
        }
        if (!widens)
            continue;
        LW_UNROLL
        for (size_t r = 0; r < shape.rows; r++) {
            LW_UNROLL
            for (size_t v = 0; v < shape.vectors; v++)
                totals[r][v] = vi_widen(shape.format, totals[r][v], sums[r][v]);
        }
    }
    /* Short sums have a padded depth, and so no remainder. */
    for (; !widens && k < depth; k++, words += word_bytes)
        multiply_word(shape, rows, shape.indexed ? offsets[k] : (ptrdiff_t)(k * WORD), words,
                      totals);
}

/*
 * Fetches the tile's cache lines, so that they arrive during the multiplies. Those to be written
 * are fetched for ownership, or each store would wait for another core to give up its copy.
 */
LW_INLINE void prefetch_tile(tile_shape shape, const lw_gemm *gemm, const float *corner,
                             bool for_writing)
{
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++, corner += gemm->output_pitch) {
        HIDE_ORIGIN(corner);
        LW_UNROLL
        for (size_t byte = 0; byte < shape.vectors * sizeof(vf); byte += LW_CACHE_LINE) {
            if (for_writing)
                __builtin_prefetch((const char *)corner + byte, 1);
            else
                __builtin_prefetch((const char *)corner + byte, 0);
        }
    }
}

LW_INLINE void run_tiles(tile_shape shape, const lw_gemm *gemm, weight_block *shared, size_t row,
                         size_t end_row)
{
    weight_block block = *shared;
    const int32_t *offsets = shape.indexed ? gemm->offsets + block.first_word : NULL;
    for (; row < end_row; row += shape.rows) {
        const char *rows[TALL_MR];
        LW_UNROLL
        for (size_t r = 0; r < shape.rows; r++)
            rows[r] = shape.indexed
                          ? gemm->row_starts[row + r]
                          : gemm->input + (row + r) * gemm->input_pitch + block.first_word * WORD;
        for (size_t panel = 0; panel < block.panels; panel++) {
            const size_t column = block.column + panel * NR;
            const size_t at = row * gemm->output_pitch + column;
            const bool stores_levels = is_integer(shape.format) && gemm->levels.bytes;
            if (shape.indexed && !stores_levels) {
                prefetch_tile(shape, gemm, gemm->output + at, true);
                if (gemm->epilogue.addend && gemm->epilogue.addend != gemm->output)
                    prefetch_tile(shape, gemm, gemm->epilogue.addend + at, false);
            }
            tile_sums sums;
            start_sums(shape, gemm, &block, column, sums);
            multiply_tile(shape, rows, offsets, block.words + panel * block.depth * NR * WORD,
                          &block, sums);
            dequantise_tile(shape, gemm, block.terms + panel * LW_TILE_VECTORS, row, sums);
            if (shape.indexed)
                store_indexed_tile(shape, gemm, shared, at, column, sums);
            else
                store_strided_tile(shape, gemm, shared, at, sums);
        }
    }
    shared->ahead = block.ahead;
}

/* The rows for tall tiles, such that 6s, 5s and 4s can make up the rest. */
static inline size_t tall_rows(size_t rows)
{
    const size_t rest = rows % TALL_MR;
    const bool is_awkward = rows > TALL_MR && rest > 0 && (rest < 4 || rest > MR);
    return rows - rest - (is_awkward ? TALL_MR : 0);
}

/* A tile of under 4 rows cannot hide the FMA latency, so rows are split into 6s, 5s and 4s. */
LW_INLINE void run_rows(tile_shape shape, const lw_gemm *gemm, weight_block *block)
{
    const bool is_narrow = shape.vectors < LW_TILE_VECTORS;
    const size_t after_tall = is_narrow ? tall_rows(gemm->rows) : 0;
    const size_t rows = gemm->rows - after_tall;
    const size_t tiles = lw_ceil_div(rows, MR);
    const size_t spare = tiles * MR - rows;
    const bool fits = rows >= 4 * tiles;
    const size_t after_sixes = after_tall + 6 * (fits ? tiles - (spare + 1) / 2 : rows / 6);
    const size_t after_fives = after_sixes + (fits ? 5 * (spare % 2) : 0);
    const size_t after_fours = fits ? gemm->rows : after_fives;

    shape.rows = TALL_MR;
    if (is_narrow)
        run_tiles(shape, gemm, block, 0, after_tall);
    shape.rows = 6;
    run_tiles(shape, gemm, block, after_tall, after_sixes);
    shape.rows = 5;
    run_tiles(shape, gemm, block, after_sixes, after_fives);
    shape.rows = 4;
    run_tiles(shape, gemm, block, after_fives, after_fours);
    shape.rows = 1;
    run_tiles(shape, gemm, block, after_fours, gemm->rows);
}

LW_INLINE void run_block(lw_precision format, bool indexed, const lw_gemm *gemm,
                         weight_block *block)
{
    if (block->vectors == 1)
        run_rows((tile_shape){format, indexed, 0, 1}, gemm, block);
#if LW_TILE_VECTORS > 2
    else if (block->vectors == 2)
        run_rows((tile_shape){format, indexed, 0, 2}, gemm, block);
#endif
    else
        run_rows((tile_shape){format, indexed, 0, LW_TILE_VECTORS}, gemm, block);
}

LW_INLINE void run_gemm(lw_precision format, bool indexed, const lw_gemm *gemm)
{
    const lw_packed *weights = gemm->weights;
    const size_t columns = lw_round_up(gemm->end_column - gemm->first_column, LW_LANES);
    const size_t row_tiles = lw_ceil_div(gemm->rows, MR);

    column_terms terms[MOST_BLOCK_COLUMNS / LW_LANES];
    weight_block block = {.terms = terms, .ahead = gemm->upcoming};
    do {
        block.first_word += block.depth;
        block.depth = LW_MIN(weights->depth_block, weights->depth - block.first_word);
        const bool last = block.first_word + block.depth == weights->depth;
        block.low = last ? gemm->epilogue.low : -INFINITY;
        block.high = last ? gemm->epilogue.high : INFINITY;
        block.words =
            weights->words +
            (block.first_word * weights->padded_columns + gemm->first_column * block.depth) * WORD;
        const size_t panel_bytes = block.depth * NR * WORD;
        for (block.column = 0; block.column < columns;) {
            const size_t left = columns - block.column;
            block.vectors = lw_panel_width(left, NR) / LW_LANES;
            block.panels = LW_MAX(LW_MIN(left, MOST_BLOCK_COLUMNS) / NR, 1);
            while (block.panels > 1 && block.panels * panel_bytes > WEIGHT_BLOCK_BYTES)
                block.panels /= 2;
            const size_t width = block.panels * block.vectors * LW_LANES;
            const char *next = block.words + width * block.depth * WORD;
            const uint32_t step_bytes = (uint32_t)(UNROLL * block.vectors * sizeof(vf) /
                                                   prefetches_in_pass(indexed, block.vectors));
            const uint32_t share =
                gemm->upcoming
                    ? (uint32_t)(step_bytes * gemm->upcoming_bytes / lw_packed_bytes(weights))
                    : step_bytes;
            if (!gemm->upcoming)
                block.ahead =
                    last && width == left && gemm->next_weights ? gemm->next_weights : next;
            block.ahead_step = LW_MIN(share / (uint32_t)row_tiles + 1, LW_CACHE_LINE);
            list_terms(format, indexed, gemm, &block, terms);
            run_block(format, indexed, gemm, &block);
            block.words = next;
            block.column += width;
        }
    } while (block.first_word + block.depth < weights->depth);
}

static void strided_fp32(const lw_gemm *gemm)
{
    run_gemm(LW_FP32, false, gemm);
}

static void strided_int16(const lw_gemm *gemm)
{
    run_gemm(LW_INT16, false, gemm);
}

#if !LW_INT8_WIDENS
static void strided_int8(const lw_gemm *gemm)
{
    run_gemm(LW_INT8, false, gemm);
}
#endif

static void indexed_fp32(const lw_gemm *gemm)
{
    run_gemm(LW_FP32, true, gemm);
}

#if LW_FP16_GEMM
static void indexed_fp16(const lw_gemm *gemm)
{
    run_gemm(LW_FP16, true, gemm);
}
#endif

static void indexed_int16(const lw_gemm *gemm)
{
    run_gemm(LW_INT16, true, gemm);
}

static void indexed_int8(const lw_gemm *gemm)
{
    run_gemm(LW_INT8, true, gemm);
}

/*
 * Every instruction set has the costs of an AVX2 core, and its limit on int8 weights. A config thus
 * runs the same algorithms, and keeps its accuracy, on every machine. Only the row for full-range
 * int8 differs.
 */
#define TEMPLATE_ROW(label, format, values_in_word)                                               \
    .name = "template " label, .precision = (format), .mr = MR, .nr = NR, .kr = (values_in_word), \
    .pack = lw_pack_panel, .min_nr = LW_LANES, .unroll = UNROLL, .costed_columns = 8,             \
    .stores_levels = (format) == LW_INT8 || (format) == LW_INT16

#ifdef LW_EXTRA_MICROKERNELS
#define EXTRA_ROWS (sizeof((lw_microkernel[]){LW_EXTRA_MICROKERNELS}) / sizeof(lw_microkernel))
#else
#define EXTRA_ROWS 0
#endif

static const lw_microkernel microkernels[] = {
#ifdef LW_EXTRA_MICROKERNELS
    LW_EXTRA_MICROKERNELS,
#endif
    {TEMPLATE_ROW("fp32", LW_FP32, 1), .kc = 1024, .run_indexed = indexed_fp32,
     .run_strided = strided_fp32, .macs_per_cycle = 15},
#if LW_FP16_GEMM
    {TEMPLATE_ROW("fp16", LW_FP16, 2), .kc = 1024, .pads_depth = true, .weight_limit = 16,
     .run_indexed = indexed_fp16, .macs_per_cycle = 26},
#endif
    /* The shorter an int16 block, the finer its weights can be without overflowing its sum. */
    {TEMPLATE_ROW("int16", LW_INT16, 2), .kc = 256, .weight_limit = INT16_MAX,
     .run_indexed = indexed_int16, .run_strided = strided_int16, .macs_per_cycle = 24},
    {TEMPLATE_ROW("int8", LW_INT8, 4), .kc = 1024, .pads_depth = true, .weight_limit = INT8_MAX,
     .short_sums = true, .run_indexed = indexed_int8, .macs_per_cycle = 42},
#if !LW_INT8_WIDENS
    {TEMPLATE_ROW("int8, full range", LW_INT8, 4), .kc = 2048, .weight_limit = INT8_MAX,
     .run_indexed = indexed_int8, .run_strided = strided_int8, .macs_per_cycle = 60},
#endif
    {0},
};

#endif
