/*
 * GEMM microkernels, and the packed weights that they read. Each instruction set has a table of
 * microkernels, and callers take tile sizes, packing and cost from the row that they run.
 *
 * A "word" is `kr` consecutive values along the depth, which a microkernel multiplies in one step.
 */
#ifndef LW_TENSOR_OPS_CPU_GEMM_GEMM_H
#define LW_TENSOR_OPS_CPU_GEMM_GEMM_H

#include <assert.h>

#include "base/memory.h"
#include "tensor_ops/knobs.h"

/* The largest `nr`. It only sizes arrays. */
#define LW_MAX_PANEL ((size_t)64)

typedef struct lw_microkernel lw_microkernel;

/* A weight matrix in reading order: blocks of depth, then panels of columns, then words. */
typedef struct lw_packed {
    const lw_microkernel *microkernel;
    size_t depth, depth_block; /* in words */
    size_t columns, padded_columns;
    char *words;
    float *scales;     /* per column, from stored to real weights; NULL for fp32 */
    float *sums;       /* per column, of the stored weights; only for int8 */
    bool keeps_levels; /* each column is whole multiples of a step, and stored as those numbers */
} lw_packed;

/* The last steps before a store: add the bias and the addend, and then clamp. */
typedef struct lw_epilogue {
    const float *bias;   /* padded like the columns */
    const float *addend; /* optional; laid out like the output */
    float low, high;
} lw_epilogue;

/* An output of int8 levels: value * gain + zero, rounded and saturated. */
typedef struct lw_level_output {
    uint8_t *bytes;
    float gain, zero;
} lw_level_output;

/* One call: output[i][j] is the dot product of input row i and column j of the weights. */
typedef struct lw_gemm {
    const lw_packed *weights;
    size_t rows;
    size_t first_column, end_column;
    float *output; /* at `first_column` */
    size_t output_pitch;

    /*
     * A strided GEMM has no epilogue, and may write the padding columns too. It applies the
     * weights' scales, except in int8, where it has one block of depth and stores the int32 sums.
     */
    const char *input;
    size_t input_pitch;

    /* In an indexed GEMM, word k of row i is at row_starts[i] + offsets[k]. */
    const char *const *row_starts;
    const int32_t *offsets;
    const float *row_scales; /* from stored to real inputs; not for fp32 */
    const float *row_zeros;  /* the zero points; only for int8 */
    bool shares_quantiser;   /* all rows have the first scale and zero point, which is quicker */
    lw_epilogue epilogue;    /* its bias and addend are at `first_column` */

    /* Optional, in place of `output`, for an indexed GEMM with one block of depth and only a bias.
     */
    lw_level_output levels;

    /* Optional: memory that the caller reads next, to prefetch in place of the weights. */
    const char *upcoming;
    size_t upcoming_bytes;
    const char *next_weights; /* optional: those read after these, unless they follow in memory */
} lw_gemm;

/*
 * Quantises and stores the panel that starts at `column`. `values` is [lw_packed_height()][panel
 * width], padded with zeros. `input_limit` is the largest magnitude of an int16 input.
 */
typedef void lw_pack_panel_fn(const lw_packed *matrix, size_t column, const float *values,
                              float input_limit);

/* A row of the table. A table lists the best first, and ends with a zeroed row. */
struct lw_microkernel {
    const char *name;
    lw_precision precision; /* of both operands */
    unsigned needs;         /* CPU features beyond those of its instruction set */
    size_t mr, nr, kr;      /* the tile's rows and columns, and the values in a word: 1 for fp32 */

    lw_pack_panel_fn *pack;
    size_t min_nr;      /* columns are padded to this, and the last panels halve down to it */
    size_t kc;          /* the most words in a block of depth, which has one sum in registers */
    size_t unroll;      /* such blocks are a multiple of this many words, except the last */
    bool pads_depth;    /* the last is too; not for fp32 */
    float weight_limit; /* each column is scaled to at most this magnitude; not for fp32 */
    bool short_sums;    /* int8: shrink weights until `unroll` words fit AVX2's 16-bit sums */
    bool stores_levels; /* it can give lw_gemm's `levels` */

    void (*run_indexed)(const lw_gemm *gemm);
    void (*run_strided)(const lw_gemm *gemm); /* optional; Winograd needs it */

    double macs_per_cycle; /* the throughput that the cost model assumes */
    size_t costed_columns; /* the model rounds the columns up to a multiple of this */
};

static inline size_t lw_format_bytes(lw_precision format)
{
    return format == LW_FP32 ? 4 : format == LW_INT8 ? 1 : 2;
}

static inline size_t lw_word_bytes(const lw_microkernel *microkernel)
{
    return microkernel->kr * lw_format_bytes(microkernel->precision);
}

/* The width of the next panel: `nr`, halved until it fits the padded columns that are left. */
static inline size_t lw_panel_width(size_t columns_left, size_t nr)
{
    while (nr > columns_left)
        nr /= 2;
    return nr;
}

/* Word `word` of the panel that starts at `column`, and is `width` wide. */
static inline char *lw_word_address(const lw_packed *matrix, size_t word, size_t column,
                                    size_t width)
{
    const size_t start = word / matrix->depth_block * matrix->depth_block;
    const size_t left = matrix->depth - start;
    const size_t depth = left < matrix->depth_block ? left : matrix->depth_block;
    const size_t index = start * matrix->padded_columns + column * depth + (word - start) * width;
    return matrix->words + index * lw_word_bytes(matrix->microkernel);
}

static inline void lw_gemm_run(const lw_gemm *gemm)
{
    const lw_microkernel *microkernel = gemm->weights->microkernel;
    assert(gemm->first_column % microkernel->nr == 0 && gemm->end_column <= gemm->weights->columns);
    (gemm->row_starts ? microkernel->run_indexed : microkernel->run_strided)(gemm);
}

/* The first row for `precision` that `features` allow. Only fp16 may have none, and gives NULL. */
const lw_microkernel *lw_microkernel_choose(const lw_microkernel *table, lw_precision precision,
                                            unsigned features);

/* The same for int8 without `short_sums`. NULL if there is none. */
const lw_microkernel *lw_microkernel_choose_full_int8(const lw_microkernel *table,
                                                      unsigned features);

/* A matrix with no storage yet. `depth` is in words, and may get padded. */
lw_packed lw_packed_layout(const lw_microkernel *microkernel, size_t depth, size_t columns);

/* `count` matrices of one layout, end to end so that prefetching runs from one into the next. */
lw_packed *lw_packed_create(lw_pool *pool, const lw_packed *layout, size_t count);

size_t lw_packed_bytes(const lw_packed *matrix);
size_t lw_packed_height(const lw_packed *matrix); /* the values in a column */
size_t lw_packed_panel_width(const lw_packed *matrix, size_t column);

/* The usual `pack`, as [word][column][kr], with scales under which no integer sum can overflow. */
lw_pack_panel_fn lw_pack_panel;

/* Packs all of an fp32 matrix, times `factor`. Steps count floats; `scratch` holds one panel. */
void lw_pack_floats(const lw_packed *matrix, const float *from, size_t row_step, size_t column_step,
                    float factor, float *scratch);

/* Whether each column of the panel lies on levels that its integer microkernel can take. */
bool lw_panel_has_levels(const lw_packed *matrix, size_t column, const float *values);

/* For a packed panel: adds the RMS of each nonzero column's int8 weights, and counts those. */
size_t lw_sum_int8_levels(const lw_packed *matrix, size_t column, const float *values, double *sum);

#endif
