/*
 * A stage is one step of a pipeline (see pipeline.c): it computes rows of NHWC images from rows of
 * NHWC images. A call's images count as one tall image, so a band may cross from one to the next.
 */
#ifndef LW_TENSOR_OPS_CPU_STAGE_H
#define LW_TENSOR_OPS_CPU_STAGE_H

#include "base/arith.h"
#include "tensor_ops/cpu/cpu.h"

/* Where a word of a direct convolution's input lies, from the first pixel of a window. */
typedef struct lw_word_place {
    uint32_t plane; /* the window's row times the channel classes, plus the class */
    uint32_t bytes;
} lw_word_place;

/* A convolution's packed weights. Nothing in them depends on the size of the image. */
typedef struct lw_filters {
    lw_weights base;
    float *bias;         /* or zeros; padded to whole vectors */
    lw_packed *matrices; /* direct: one for each group; Winograd: one for each point */
    float *taps;         /* depthwise: [rows][columns][channels, padded to whole vectors] */
    /* Direct only. direct_weights.c explains the channel classes. */
    lw_word_place *words;
    size_t channel_classes, pixel_bytes;
    float *input_gains; /* if inputs are rotated: for each channel, before that */
} lw_filters;

/* Fills in `filters`, whose choice and bias are set. False when memory is short. */
typedef bool lw_pack_fn(const lw_cpu_backend *cpu, const lw_op *op, lw_filters *filters);
lw_pack_fn lw_pack_direct, lw_pack_winograd, lw_pack_depthwise;

typedef struct lw_image {
    size_t height, width, channels;
} lw_image;

/* Rows from `first` on. */
typedef struct lw_rows {
    const void *data;
    size_t first;
    lw_quantisation quantisation;
    lw_levels levels; /* for LW_BYTE_LEVELS */
} lw_rows;

/* Caches the range of the last image that a worker measured. */
typedef struct lw_range_cache {
    size_t image;
    lw_range range;
} lw_range_cache;

typedef struct lw_stage_job {
    lw_rows input;
    const void *const *parts; /* a join's inputs, in place of that */
    size_t first_row, end_row;
    size_t first_channel, end_channel; /* all of them, unless the stage splits channels */
    float *output;                     /* at the start of `first_row` */
    const float *residual;             /* likewise; may be NULL */
    uint8_t *levels;                   /* in place of those, for a stage that writes levels */
    const uint8_t *residual_levels;
    char *scratch;
    lw_range_cache *cache;
    size_t streamed_rows; /* all rows of the call's input, if that is too large for L2; else 0 */
    const void *next_weights; /* as in lw_call, for the last stage */
} lw_stage_job;

typedef struct lw_stage lw_stage;
struct lw_stage {
    void (*run)(const lw_stage *self, const lw_stage_job *job);
    /* The input rows that an output row reads. Neither bound decreases as `row` increases. */
    void (*reads)(const lw_stage *self, size_t row, size_t *first, size_t *last);
    size_t (*scratch_bytes)(const lw_stage *self, size_t rows); /* may be NULL */

    const lw_isa *isa;
    lw_image in, out;
    size_t row_multiple; /* jobs start at a multiple of this within an image */
    size_t band;         /* the rows in a job that suits the caches */
    size_t channel_step; /* jobs may split the channels at multiples of this, unless 0 */
    lw_levels levels;    /* on which its input is known to lie */
    float low, high;     /* the clamp that it applies itself... */
    lw_activation after; /* ...or the function that the pipeline applies to its rows */
    /* Whether it takes its op's bytes as they are. If not, the pipeline converts them. */
    bool reads_levels, writes_levels;
    double image_cost, call_cost; /* as in lw_kernel... */
    const void *first_weights;    /* ...and this too */
    size_t weight_bytes;
    char method[40];
};

/* A zeroed struct of `size` bytes that starts with a stage for `op`, or NULL. */
void *lw_stage_create(lw_pool *pool, size_t size, const lw_isa *isa, const lw_op *op);

/* Removes the activation, so that a later stage can apply it. */
void lw_stage_drop_activation(lw_stage *stage);

/* For `reads`: the input rows under windows `from` to `to`, clamped to the image. */
void lw_window_reads(const lw_window *window, size_t extent, size_t from, size_t to, size_t *first,
                     size_t *last);

static inline size_t lw_row_values(const lw_image *image)
{
    return image->width * image->channels;
}

static inline const float *lw_float_row(lw_rows rows, const lw_image *image, size_t row)
{
    return (const float *)rows.data + (row - rows.first) * lw_row_values(image);
}

/* Row `y` of image `index` from value `at` on, to be multiplied by `gain`. */
static inline lw_source lw_row_source(lw_rows rows, const lw_image *image, size_t index, size_t y,
                                      size_t at, float gain)
{
    const size_t row = index * image->height + y;
    if (rows.quantisation == LW_UNQUANTISED)
        return (lw_source){lw_float_row(rows, image, row) + at, .gain = gain};
    return (lw_source){(const uint8_t *)rows.data + (row - rows.first) * lw_row_values(image) + at,
                       gain * rows.levels.scale, LW_BYTE_LEVELS, rows.levels.low};
}

/* An op's output as a stage stores it: as bytes if it lies on known levels, and else unchanged. */
lw_operand lw_stored_output(const lw_op *op);

/* What int8 stores for the value 0 of these levels. */
static inline float lw_zero_level(const lw_isa *isa, lw_levels levels)
{
    return (float)isa->int8_shift - levels.low;
}

/* Stores floats under LW_BYTE_LEVELS, which rounds and saturates them. */
static inline void lw_store_levels(const lw_isa *isa, lw_levels levels, const float *values,
                                   size_t count, void *bytes)
{
    isa->convert((lw_source){values, .gain = 1 / levels.scale}, count, lw_zero_level(isa, levels),
                 LW_INT8, bytes);
}

/* The backend's `reformat`. */
void lw_cpu_reformat(const lw_backend *self, const lw_operand *narrowed, bool widens,
                     const void *from, void *to);

/* The range of input image `index`. The job's input must hold all of that image. */
lw_range lw_input_range(const lw_stage *stage, const lw_stage_job *job, size_t index);

/* The same for one row of it, which may lie in the padding. */
lw_range lw_input_row_range(const lw_stage *stage, const lw_stage_job *job, size_t index,
                            int64_t y);

/* How real values are stored: value * gain + zero. `scale` undoes the gain. */
typedef struct lw_quantiser {
    float gain, zero, scale;
} lw_quantiser;

/* Maps `magnitude` to `top`. NaN and infinity give a scale of NaN, which reaches the output. */
lw_quantiser lw_quantiser_for(float magnitude, float top);

/* The zero point of int8 values from -127 to 127. */
static inline float lw_symmetric_zero(const lw_isa *isa)
{
    return (float)(INT8_MAX + 1 + isa->int8_shift);
}

/* The stages. Only a convolution has `filters`. Each returns NULL when memory is short. */
typedef lw_stage *lw_stage_fn(lw_pool *pool, const lw_isa *isa, const lw_op *op,
                              const lw_filters *filters);
lw_stage_fn lw_direct_stage, lw_winograd_stage, lw_depthwise_stage, lw_pooling_stage,
    lw_elementwise_stage, lw_join_stage;

/* Gives the input of `reader` as floats, for a stage that cannot read bytes. */
lw_stage *lw_dequantising_stage(lw_pool *pool, const lw_stage *reader);

/* The end of a convolution's `method`. */
static inline const char *lw_subsampling_note(const lw_op *op)
{
    return lw_perforated_axis(&op->knobs) ? " perforated" : op->knobs.subsampling ? " sampled" : "";
}

/* Fills in the perforated rows or columns, which `convolution` may or may not have left out. */
lw_stage *lw_interpolation_stage(lw_pool *pool, const lw_stage *convolution, const lw_op *op);

/* choice.c: the cheapest algorithm and precision, when calls cover up to `batch` units. */
lw_choice lw_choose_conv(const lw_cpu_backend *cpu, const lw_op *op, size_t batch);

/* The same for a GEMM of computed matrices, or attention. */
lw_choice lw_choose_product(const lw_cpu_backend *cpu, const lw_op *op);

/* Sets the costs and the channel step of a direct or Winograd stage, from its microkernel. */
void lw_stage_use_gemm(lw_stage *stage, const lw_op *op, const lw_filters *filters);

/* The largest magnitude of an int16 input. The rest of the 32-bit sum is left to the weights. */
#define LW_DIRECT_INT16_LIMIT 8191.0F

/* The same for Winograd's transformed inputs, where a longer sum allows less. */
static inline float lw_winograd_int16_limit(const lw_op *op)
{
    return op->conv.channels <= 64 ? INT16_MAX : INT16_MAX / 2.0F;
}

/* The number of points of a Winograd choice, along axis 1 or 2. See winograd_points.h. */
static inline size_t lw_winograd_points_along(lw_choice choice, int axis)
{
    return (size_t)choice.tile + 2 - (choice.halved_axis == axis);
}

/* The most that Winograd's input transform of so many points can multiply a magnitude by. */
double lw_winograd_growth(size_t count);

#endif
