/* The default GEMM microkernels: one loop nest, compiled for each precision and instruction set. */
#ifndef LW_TENSOR_OPS_CPU_GEMM_TEMPLATE_H
#define LW_TENSOR_OPS_CPU_GEMM_TEMPLATE_H

#include <math.h>

#include "tensor_ops/cpu/kernels/vector.h"

#define MR ((size_t)6)
#define NR ((size_t)LW_TILE_VECTORS * LW_LANES)

/* A narrower panel takes more rows, to hide the latency of its few sums. */
#define TALL_MR ((size_t)8)

/* A step broadcasts one 32-bit word of the input, against a word of weights for each column. */
#define WORD ((size_t)4)

/* The words in one pass of the loop. int8 and fp16 may keep 16-bit sums for that long. */
#define UNROLL ((size_t)4)

static inline bool is_integer(lw_precision format)
{
    return format == LW_INT8 || format == LW_INT16;
}

static inline bool has_short_sums(lw_precision format)
{
    return format == LW_FP16 || (format == LW_INT8 && LW_INT8_WIDENS);
}

/* All rows are multiplied by this many bytes of weights before the next weights are read. */
#define WEIGHT_BLOCK_BYTES ((size_t)128 << 10)

/* What is constant in each compiled copy of the tile loop. */
typedef struct tile_shape {
    lw_precision format;
    bool indexed;
    size_t rows, vectors;
} tile_shape;

/* Some equally wide panels over one block of depth. */
typedef struct weight_block {
    const char *words;
    size_t first_word, depth;
    size_t column, panels, vectors; /* `column` counts from the call's `first_column` */
    float low, high;                /* only the last block of depth clamps */
    /* The next block is prefetched, a little at every step. */
    const char *ahead;
    size_t ahead_step;
} weight_block;

/* fp32 and fp16 sums are floats, kept here as their bits. */
typedef vi tile_sums[TALL_MR][LW_TILE_VECTORS];

LW_INLINE void clear_sums(tile_shape shape, tile_sums sums)
{
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        LW_UNROLL
        for (size_t v = 0; v < shape.vectors; v++)
            sums[r][v] = (vi){0};
    }
}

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

/* One for every four cache lines of weights. */
static inline size_t prefetches_in_pass(size_t vectors)
{
    return LW_MAX(UNROLL * vectors * sizeof(vf) / (4 * LW_CACHE_LINE), 1);
}

LW_INLINE void multiply_tile(tile_shape shape, const char *const *rows, const int32_t *offsets,
                             const char *words, weight_block *block, tile_sums totals)
{
    const size_t word_bytes = shape.vectors * sizeof(vf);
    const size_t depth = block->depth;
    const bool widens = has_short_sums(shape.format);
    size_t k = 0;
    for (; k + UNROLL <= depth; k += UNROLL) {
        tile_sums sums;
        clear_sums(shape, sums);
        LW_UNROLL
        for (size_t step = 0; step < UNROLL; step++) {
            if (step % (UNROLL / prefetches_in_pass(shape.vectors)) == 0) {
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

LW_INLINE vf sum_to_float(lw_precision format, vi sum)
{
    return is_integer(format) ? vi_to_float(sum) : (vf)sum;
}

LW_INLINE void store_strided_tile(tile_shape shape, const lw_gemm *gemm, const weight_block *block,
                                  size_t row, size_t column, tile_sums sums)
{
    const size_t pitch = gemm->output_pitch;
    float *output = gemm->output + row * pitch + column;
    LW_UNROLL
    for (size_t v = 0; v < shape.vectors; v++) {
        const size_t at = gemm->first_column + column + v * LW_LANES;
        const vf scale = shape.format == LW_FP32 ? vf_all(1) : vf_load(gemm->weights->scales + at);
        const bool has_zero = shape.format == LW_INT8 && block->first_word == 0;
        const vf excess =
            has_zero ? vf_load(gemm->weights->sums + at) * *gemm->row_zeros * scale : vf_all(0);
        LW_UNROLL
        for (size_t r = 0; r < shape.rows; r++) {
            const vf sum = sum_to_float(shape.format, sums[r][v]);
            sums[r][v] = (vi)(shape.format == LW_INT8
                                  ? vf_fma(sum, scale, -excess) * gemm->row_scales[row + r]
                                  : sum * scale);
        }
    }
    const bool accumulates = block->first_word > 0;
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++, output += pitch) {
        LW_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            float *to = output + v * LW_LANES;
            if (__builtin_expect(accumulates, 0))
                vf_store(to, (vf)sums[r][v] + vf_load(to));
            else
                vf_store(to, (vf)sums[r][v]);
        }
    }
}

/* The first block of depth adds the epilogue's addend. Later blocks add the output so far. */
LW_INLINE const float *addend_of(const lw_gemm *gemm, const weight_block *block)
{
    return block->first_word == 0 ? gemm->epilogue.addend : gemm->output;
}

/* Without this, GCC computes all offsets from the pointer before the multiplies, and spills. */
#define HIDE_ORIGIN(pointer) __asm__ volatile("" : "+r"(pointer))

/* What dequantises a column's sums. Blocks after the first have no bias or weight sum. */
typedef struct column_terms {
    vf scale, bias, weight_sum;
} column_terms;

LW_INLINE column_terms terms_of(lw_precision format, const lw_gemm *gemm, const weight_block *block,
                                size_t column)
{
    const size_t at = gemm->first_column + column;
    const vi first = vi_all(-(block->first_word == 0));
    column_terms terms = {{0}, {0}, {0}};
    if (format != LW_FP32) {
        terms.scale = vf_load(gemm->weights->scales + at);
        terms.bias = (vf)((vi)vf_load(gemm->epilogue.bias + column) & first);
    }
    if (format == LW_INT8)
        terms.weight_sum = (vf)((vi)vf_load(gemm->weights->sums + at) & first);
    return terms;
}

LW_INLINE vf real_value(lw_precision format, const lw_gemm *gemm, column_terms column, size_t row,
                        vi sum)
{
    vf value = sum_to_float(format, sum);
    if (format == LW_INT8)
        value = vf_fma(-column.weight_sum, vf_all(gemm->row_zeros[row]), value);
    return format == LW_FP32
               ? value
               : vf_fma(value * column.scale, vf_all(gemm->row_scales[row]), column.bias);
}

/* Each sum goes straight to its store: a branch on the way would make the compiler spill them. */
LW_INLINE void finish_tile(tile_shape shape, bool adds, const lw_gemm *given,
                           const weight_block *block, size_t row, size_t column, tile_sums sums)
{
    HIDE_ORIGIN(given);
    const lw_gemm gemm = *given;
    const size_t pitch = gemm.output_pitch;
    const float *addend = adds ? addend_of(&gemm, block) + row * pitch + column : NULL;
    float *output = gemm.output + row * pitch + column;
    column_terms terms[LW_TILE_VECTORS];
    LW_UNROLL
    for (size_t v = 0; v < shape.vectors; v++)
        terms[v] = terms_of(shape.format, &gemm, block, column + v * LW_LANES);
    const vf low = vf_all(block->low);
    const vf high = vf_all(block->high);
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        LW_UNROLL
        for (size_t v = 0; v < shape.vectors; v++) {
            vf value = real_value(shape.format, &gemm, terms[v], row + r, sums[r][v]);
            if (adds)
                value += vf_load(addend + r * pitch + v * LW_LANES);
            vf_store(output + r * pitch + v * LW_LANES, vf_clamp(value, low, high));
        }
    }
}

/* With one quantiser for all rows, a sum is one multiply and add away from its level. */
LW_INLINE column_terms level_terms_of(lw_precision format, const lw_gemm *gemm,
                                      const weight_block *block, size_t column)
{
    column_terms terms = terms_of(format, gemm, block, column);
    terms.scale *= *gemm->row_scales * gemm->levels.gain;
    terms.bias = vf_fma(terms.bias, vf_all(gemm->levels.gain), vf_all(gemm->levels.zero));
    if (format == LW_INT8)
        terms.bias = vf_fma(terms.weight_sum * -*gemm->row_zeros, terms.scale, terms.bias);
    return terms;
}

LW_INLINE vf level_of(column_terms column, vi sum)
{
    return vf_cap_level(vf_fma(vi_to_float(sum), column.scale, column.bias));
}

LW_INLINE void store_level_tile(tile_shape shape, const lw_gemm *given, const weight_block *block,
                                size_t row, size_t column, tile_sums sums)
{
    HIDE_ORIGIN(given);
    const size_t pitch = given->output_pitch;
    uint8_t *output = given->levels.bytes + row * pitch + column;
    column_terms terms[LW_TILE_VECTORS];
    LW_UNROLL
    for (size_t v = 0; v < shape.vectors; v++)
        terms[v] = level_terms_of(shape.format, given, block, column + v * LW_LANES);
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        vf levels[LW_TILE_VECTORS];
        LW_UNROLL
        for (size_t v = 0; v < shape.vectors; v++)
            levels[v] = level_of(terms[v], sums[r][v]);
        vf_store_narrow(LW_INT8, output + r * pitch, levels, shape.vectors);
    }
}

static void store_ragged_levels(const lw_gemm *gemm, const weight_block *block, size_t row,
                                size_t rows, size_t column, tile_sums sums)
{
    const size_t columns = gemm->end_column - gemm->first_column;
    for (size_t v = 0; column < columns; v++, column += LW_LANES) {
        const column_terms terms =
            level_terms_of(gemm->weights->microkernel->precision, gemm, block, column);
        for (size_t r = 0; r < rows; r++)
            vf_store_some_levels(gemm->levels.bytes + (row + r) * gemm->output_pitch + column,
                                 level_of(terms, sums[r][v]), columns - column);
    }
}

/* Finishes a tile that sticks out past the last column. All shapes share it. */
static __attribute__((noinline)) void finish_ragged_tile(const lw_gemm *gemm,
                                                         const weight_block *block, size_t row,
                                                         size_t rows, size_t column, tile_sums sums)
{
    if (gemm->levels.bytes) {
        store_ragged_levels(gemm, block, row, rows, column, sums);
        return;
    }
    const lw_precision format = gemm->weights->microkernel->precision;
    const size_t columns = gemm->end_column - gemm->first_column;
    const size_t pitch = gemm->output_pitch;
    const float *addend = addend_of(gemm, block);
    float *output = gemm->output;
    const vf low = vf_all(block->low);
    const vf high = vf_all(block->high);
    for (size_t v = 0; column < columns; v++, column += LW_LANES) {
        const column_terms terms = terms_of(format, gemm, block, column);
        for (size_t r = 0; r < rows; r++) {
            const size_t at = (row + r) * pitch + column;
            vf value = real_value(format, gemm, terms, row + r, sums[r][v]);
            if (addend)
                value += vf_load_some(addend + at, columns - column);
            vf_store_some(output + at, vf_clamp(value, low, high), columns - column);
        }
    }
}

LW_INLINE void copy_sums(tile_shape shape, tile_sums from, tile_sums to)
{
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        LW_UNROLL
        for (size_t v = 0; v < shape.vectors; v++)
            to[r][v] = from[r][v];
    }
}

/* Fetches the tile's cache lines, so that they arrive during the multiplies. */
LW_INLINE void prefetch_tile(tile_shape shape, const lw_gemm *gemm, const float *matrix, size_t at)
{
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        LW_UNROLL
        for (size_t byte = 0; byte < shape.vectors * sizeof(vf); byte += LW_CACHE_LINE)
            __builtin_prefetch((const char *)(matrix + at + r * gemm->output_pitch) + byte);
    }
}

LW_INLINE void run_tiles(tile_shape shape, const lw_gemm *gemm, weight_block *shared, size_t row,
                         size_t end_row)
{
    weight_block block = *shared;
    const size_t columns = gemm->end_column - gemm->first_column;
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
                prefetch_tile(shape, gemm, gemm->output, at);
                if (gemm->epilogue.addend)
                    prefetch_tile(shape, gemm, gemm->epilogue.addend, at);
            }
            tile_sums sums;
            start_sums(shape, gemm, &block, column, sums);
            multiply_tile(shape, rows, offsets, block.words + panel * block.depth * NR * WORD,
                          &block, sums);
            if (!shape.indexed) {
                store_strided_tile(shape, gemm, &block, row, column, sums);
            } else if (__builtin_expect(column + shape.vectors * LW_LANES > columns, 0)) {
                tile_sums spilled; /* passing `sums` itself would keep it out of registers */
                copy_sums(shape, sums, spilled);
                finish_ragged_tile(gemm, shared, row, shape.rows, column, spilled);
            } else if (stores_levels) {
                store_level_tile(shape, gemm, &block, row, column, sums);
            } else if (addend_of(gemm, &block)) {
                finish_tile(shape, true, gemm, &block, row, column, sums);
            } else {
                finish_tile(shape, false, gemm, &block, row, column, sums);
            }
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

    weight_block block = {0};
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
            block.panels = LW_MAX(left / NR, 1);
            while (block.panels > 1 && block.panels * panel_bytes > WEIGHT_BLOCK_BYTES)
                block.panels /= 2;
            const size_t width = block.panels * block.vectors * LW_LANES;
            const char *next = block.words + width * block.depth * WORD;
            const uint32_t step_bytes =
                (uint32_t)(UNROLL * block.vectors * sizeof(vf) / prefetches_in_pass(block.vectors));
            block.ahead = next;
            block.ahead_step = LW_MIN(step_bytes / (uint32_t)row_tiles + 1, LW_CACHE_LINE);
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
     .run_indexed = indexed_int8, .run_strided = strided_int8, .macs_per_cycle = 50},
#endif
    {0},
};

#endif
