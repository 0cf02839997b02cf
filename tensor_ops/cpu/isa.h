/* The inner loops, as a table per instruction set. kernels/table.h builds each table. */
#ifndef LW_TENSOR_OPS_CPU_ISA_H
#define LW_TENSOR_OPS_CPU_ISA_H

#include "tensor_ops/cpu/gemm/gemm.h"
#include "tensor_ops/op.h"

/* GCC 7 lacks the pragma, and the sanitizers' build would grow too large with it. */
#if !defined(LW_COMPACT_KERNELS) && (__GNUC__ >= 8 || defined(__clang__))
#define LW_UNROLL _Pragma("GCC unroll 8")
#else
#define LW_UNROLL
#endif

/* Floats in the widest vector of any instruction set. */
#define LW_MAX_LANES ((size_t)16)

/* Bounds on some activations: `lowest` is at most 0, and NaN among them makes `magnitude` NaN. */
typedef struct lw_range {
    float lowest, magnitude;
} lw_range;

/* Activations to read: floats, or bytes to which `offset` is added. Both are then multiplied by
 * `gain`. */
typedef struct lw_source {
    const void *values;
    float gain;
    lw_quantisation quantisation;
    float offset;
} lw_source;

/*
 * Rows of a GEMM's input, each to be quantised by its own range. In int8 that range maps to 0..255,
 * and in int16 the largest magnitude maps to `limit`.
 */
typedef struct lw_row_batch {
    const char **starts; /* of each row's floats, and afterwards of its integers */
    size_t rows, length;
    lw_precision format;
    float limit;
    char *output; /* with room for LW_MAX_LANES more values */
    size_t pitch; /* in bytes */
    float *scales, *zeros;
} lw_row_batch;

typedef enum lw_window_kind {
    LW_WINDOW_WEIGHTED,
    LW_WINDOW_SUM,
    LW_WINDOW_MAX,
    LW_WINDOW_MIN,
} lw_window_kind;

static inline lw_window_kind lw_window_kind_for(lw_reduction reduction)
{
    if (reduction == LW_REDUCE_MAX)
        return LW_WINDOW_MAX;
    return reduction == LW_REDUCE_MIN ? LW_WINDOW_MIN : LW_WINDOW_SUM;
}

/* A run of output pixels that combine the same taps, channel by channel. Steps count floats. */
typedef struct lw_window_run {
    lw_window_kind kind;
    size_t pixels, channels;
    const float *input; /* the first pixel's first tap */
    size_t pixel_step;
    size_t tap_rows, tap_row_step, tap_columns, tap_column_step;
    const float *weights; /* the first tap's, padded to whole vectors */
    size_t weight_row_step, weight_column_step;
    lw_epilogue epilogue; /* weighted windows only */
    float scale;          /* sums only */
    float *output;
} lw_window_run;

/*
 * Output rows of a depthwise convolution with at least a vector of channels. Its window is a square
 * of 3 or 5 with a stride of 1 or 2. Inputs and outputs are both floats, or both bytes.
 */
typedef struct lw_depthwise_rows {
    size_t size, stride;
    const char *const *inputs; /* each row under the windows; one in the padding is all padding */
    size_t rows, input_pixels, output_pixels, channels;
    size_t pad_before;
    const float *weights, *bias; /* for bytes, from the levels that they count to the output's */
    size_t weight_step;          /* from tap to tap */
    float low, high;             /* for floats */
    bool has_bytes;
    float padding; /* 0, or the level of 0 */
    char *output;
} lw_depthwise_rows;

/* The most inputs of a one-dimensional Winograd transform. */
#define LW_WINOGRAD_MAX_POINTS 8

/* The zero point of transformed inputs in int8, before the instruction set's shift. */
#define LW_WINOGRAD_INT8_ZERO 128

#define LW_WINOGRAD_ROOM_TILES ((size_t)8)

/* How many tiles are quantised together. Their floats should stay in L1. */
static inline size_t lw_winograd_room_tiles(size_t channels)
{
    return channels <= 96 ? LW_WINOGRAD_ROOM_TILES : channels <= 192 ? 5 : 2;
}

/* Winograd's horizontal input pass, from each of `starts`. Each plane gets one GEMM row per tile.
 */
typedef struct lw_winograd_columns {
    const float *strip;
    const size_t *starts;
    size_t tiles, channels;
    lw_precision format;
    char *planes;
    size_t row_bytes, plane_bytes;
    /* In int8 each row has its own scale, and a zero point in the middle of the range. */
    float *scales; /* [tiles][points], and room for a vector more */
    float *room;   /* for the points of lw_winograd_room_tiles(), in whole vectors */
} lw_winograd_columns;

/* Winograd's horizontal output pass, from a GEMM's result in each plane to a row of pixels. */
typedef struct lw_winograd_results {
    const float *planes;
    size_t plane_stride;
    size_t tiles, channels;   /* the latter in whole vectors */
    const lw_packed *weights; /* of each plane. Their scales and the rows' are applied in int8. */
    size_t first_column;
    const float *scales;
    float *strip;
} lw_winograd_results;

/* Winograd's last pass: from planes to the first `rows` rows of some tiles, with the epilogue. */
typedef struct lw_winograd_rows {
    const float *planes;
    size_t plane_stride, plane_pixel_step;
    size_t rows, pixels, channels;
    float scale;
    lw_epilogue epilogue;
    float *output;
    size_t row_step, pixel_step;
} lw_winograd_rows;

/*
 * A two-dimensional transform is two one-dimensional passes, with a plane of values per point in
 * between. Strides count floats, unless their names say bytes.
 */
typedef struct lw_winograd_kernels {
    /* The vertical input pass, on `count` values of `points` rows. It pads each plane with 0. */
    void (*input_rows)(size_t points, const lw_source *rows, size_t zeros_before, size_t count,
                       size_t zeros_after, float *planes, size_t plane_stride);
    void (*input_columns)(size_t points, const lw_winograd_columns *job);
    void (*output_columns)(size_t points, const lw_winograd_results *job);
    void (*output_rows)(size_t points, const lw_winograd_rows *job);
} lw_winograd_kernels;

/* A run of values, or with `step` 0, one value for the whole run. */
typedef struct lw_values {
    const float *values;
    size_t step;
} lw_values;

typedef struct lw_index_pair {
    size_t first, second;
} lw_index_pair;

/* Some iterations of a move (see sparse/move.h). The pointers are those of the first iteration. */
struct lw_move;
typedef struct lw_move_span {
    const char *from;
    char *to;
    size_t count, until_wrap;
} lw_move_span;

/* Along one axis of a frame: position i is a weighted sum of `counts[i]` from `firsts[i]` on. */
typedef struct lw_blend {
    uint32_t *firsts, *counts;
    float *weights;
    size_t pitch; /* between the weights of two positions */
    size_t most;  /* the largest count; shorter lists of weights are padded to it with zeros */
} lw_blend;

/* One row of a converted frame. */
typedef struct lw_frame_row {
    const uint8_t *rows; /* the first byte to read, in the first source row */
    ptrdiff_t stride;
    const float *row_weights;
    size_t row_count, bytes;
    float *line;      /* room for twice `bytes` floats and a vector more, all finite */
    lw_blend columns; /* its `firsts` are in bytes */
    size_t pixels, pixel_bytes;
    float colours[4][4]; /* [byte][channel]: the weights of three bytes, and then a bias */
    float *output;
    size_t channels, channel_step, pixel_step;
} lw_frame_row;

/* One block of keys, for some queries. Each row is padded to whole vectors with minus infinity. */
typedef struct lw_score_block {
    float *scores; /* they become exp(score - maximum) */
    size_t rows, pitch;
    float *maxima; /* of each row's scores so far; they are raised to cover this block */
    float *sums;   /* gets those of this block's exponentials */
} lw_score_block;

/* A Walsh-Hadamard transform mixes so many channels. */
#define LW_HADAMARD_SIZE ((size_t)64)

enum {
    LW_CPU_AVX2 = 1 << 0,   /* with FMA */
    LW_CPU_AVX512 = 1 << 1, /* F, BW, DQ and VL */
    LW_CPU_AVX512_VNNI = 1 << 2,
    LW_CPU_NEON = 1 << 3,
    LW_CPU_NEON_FP16 = 1 << 4,
    LW_CPU_NEON_DOT = 1 << 5,
};

typedef struct lw_isa {
    const char *name;
    unsigned needs;
    size_t lanes;
    bool has_gather, has_streams;
    int int8_shift; /* added to activations of 0..255 when they are stored */

    const lw_microkernel *microkernels;
    const lw_microkernel *plain_microkernels; /* the last of those, which pack_operand() can feed */
    void (*window)(const lw_window_run *run);
    void (*depthwise)(const lw_depthwise_rows *job);
    lw_winograd_kernels winograd;

    /* In these three, the output may be an input. */
    void (*activate)(const lw_activation *activation, const float *input, size_t count,
                     float *output);
    void (*arithmetic)(lw_arithmetic arithmetic, lw_values a, lw_values b, size_t count,
                       float *output);
    void (*scale_shift)(const float *input, lw_values scale, lw_values shift, size_t count,
                        float *output);

    /* The sum, the maximum or the minimum. */
    float (*reduce_row)(lw_window_kind kind, const float *row, size_t length);
    /* Along each of `rows` runs of `length` values. The output may be the input. */
    void (*softmax)(const float *input, size_t rows, size_t length, float *output);
    void (*exponentials)(const lw_score_block *block);
    void (*layer_norm)(const lw_layer_norm *norm, const float *input, size_t rows, size_t length,
                       float *output);
    /* Adds to `output` each of `taps` runs of `count` values, times its weight. */
    void (*accumulate)(const float *const *inputs, const float *weights, size_t taps, size_t count,
                       float *output);
    /* Whether a box overlaps any of `count` by more than `limit`. See lw_boxes_overlap(). */
    bool (*overlaps_any)(const float *box, const float *const *sides, size_t count, float limit);

    /* Each output block is the mean of two input blocks, with an epilogue that has no bias. */
    void (*gather_means)(const float *from, const lw_index_pair *pairs, size_t count, size_t block,
                         const lw_epilogue *epilogue, float *to);
    void (*move)(const struct lw_move *move, lw_move_span span);
    void (*transpose)(const float *from, size_t from_pitch, size_t rows, size_t columns, float *to,
                      size_t to_pitch);
    void (*frame_row)(const lw_frame_row *row);

    lw_range (*range)(const float *values, size_t count);
    /* Stores source + zero in `format`, rounded to nearest. Only int8 saturates. */
    void (*convert)(lw_source source, size_t count, float zero, lw_precision format, void *output);
    void (*quantise_rows)(const lw_row_batch *batch);
    /* Stores a + b + zero in int8. Both are bytes. */
    void (*add_levels)(lw_source a, lw_source b, size_t count, float zero, uint8_t *output);
    void (*look_up)(const uint8_t table[256], const uint8_t *input, size_t count, uint8_t *output);
    /*
     * Multiplies by `gains`, and transforms each whole LW_HADAMARD_SIZE values, without
     * normalising. Gives the largest magnitude, as in lw_range.
     */
    float (*rotate)(const float *input, const float *gains, size_t count, float *output);
    /*
     * As lw_pack_panel() for a matrix that changes at each run, times `factor`. Words have 4 bytes,
     * sums 32 bits, and each column's largest magnitude becomes `limit`.
     */
    void (*pack_operand)(const lw_packed *matrix, size_t column, const float *values, float factor,
                         float limit);
} lw_isa;

/* Best first, then NULL. The last needs nothing, so a search always succeeds. */
extern const lw_isa *const lw_isas[];

unsigned lw_cpu_features(void);

/* The best table that `features` allow, or the one called `name` unless that is NULL or empty. */
lw_status lw_isa_choose(const char *name, unsigned features, const lw_isa **out, lw_error *err);

#endif
