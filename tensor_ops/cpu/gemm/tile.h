/* A tile of a GEMM's output, as the default microkernels hold it in registers. */
#ifndef LW_TENSOR_OPS_CPU_GEMM_TILE_H
#define LW_TENSOR_OPS_CPU_GEMM_TILE_H

#include "tensor_ops/cpu/kernels/vector.h"

#define MR ((size_t)6)
#define NR ((size_t)LW_TILE_VECTORS * LW_LANES)

/* A narrower panel takes more rows, to hide the latency of its few sums. */
#define TALL_MR ((size_t)8)

static inline bool is_integer(lw_precision format)
{
    return format == LW_INT8 || format == LW_INT16;
}

/* What is constant in each compiled copy of the tile loop. */
typedef struct tile_shape {
    lw_precision format;
    bool indexed;
    size_t rows, vectors;
} tile_shape;

/* What turns a vector of columns' sums into outputs, together with their row's scale and zero. */
typedef struct column_terms {
    vf scale, bias, minus_weight_sum;
} column_terms;

/* Some equally wide panels over one block of depth. */
typedef struct weight_block {
    const char *words;
    size_t first_word, depth;
    size_t column, panels, vectors; /* `column` counts from the call's `first_column` */
    float low, high;                /* only the last block of depth clamps */
    const column_terms *terms;      /* for each vector of its columns; not for fp32 */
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

LW_INLINE void copy_sums(tile_shape shape, tile_sums from, tile_sums to)
{
    LW_UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        LW_UNROLL
        for (size_t v = 0; v < shape.vectors; v++)
            to[r][v] = from[r][v];
    }
}

#endif
