/* What the kinds of op share. */
#ifndef LW_TENSOR_OPS_OPS_COMMON_H
#define LW_TENSOR_OPS_OPS_COMMON_H

#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "tensor_ops/op.h"

/* For `parameter_bytes`: the op's parameters end with `field`, and hold no padding or pointer. */
#define LW_PARAMETERS_UP_TO(field) \
    (offsetof(lw_op, field) + sizeof(((lw_op *)0)->field) - offsetof(lw_op, conv))

/* Accepts NULL. */
static inline bool lw_same_bytes(const void *a, const void *b, size_t bytes)
{
    return a == b || (a && b && memcmp(a, b, bytes) == 0);
}

/* The element of an input at an index along each axis. Axes of size 1 broadcast. */
lw_number lw_input_at(const lw_op *op, size_t input, const size_t *at);

/* The first input, of [outer, length, inner], at `at` but with `position` on the middle axis. */
lw_number lw_input_along(const lw_op *op, const size_t *at, int64_t position);

/* Sets the first output to this shape and the type of `like`; a narrowed float gives float32. */
lw_status lw_set_output(lw_op *op, const lw_operand *like, lw_shape shape);

lw_status lw_expect_inputs(const lw_op *op, size_t count, int rank, lw_error *err);

/* For elementwise ops. A broadcast has two operands of one type, after the condition of a where. */
lw_status lw_infer_broadcast(lw_op *op, lw_error *err);
lw_status lw_infer_elementwise(lw_op *op, lw_error *err);
lw_axis_source lw_elementwise_source(const lw_op *op, size_t input, int axis);
lw_element_fn lw_first_input;

/* For ops along the middle axis of [outer, length, inner]. `length` is the output's. */
lw_status lw_infer_along(lw_op *op, int64_t length, lw_error *err);
double lw_length_along(const lw_op *op);
lw_status lw_infer_same_length(lw_op *op, lw_error *err);
lw_axis_source lw_source_along(const lw_op *op, size_t input, int axis);

/*
 * For ops whose result has a length that depends on the data. The first output is an int64 list
 * with room for the longest, and zeros after its end. The second is that length.
 */
lw_status lw_set_counted_outputs(lw_op *op, lw_shape room);

/* For ops that keep only their first axis apart. */
lw_axis_source lw_batch_source(const lw_op *op, size_t input, int axis);

/* The order of sorting, in which NaN is the largest. */
static inline bool lw_ranks_below(lw_number a, lw_number b)
{
    return lw_number_is_less(a, b) || (isnan(b.real) && !isnan(a.real));
}

/* grid_sample.c: the pixels of one image that a point mixes, and their weights. Gives how many. */
enum { LW_MOST_GRID_TAPS = 64 };
size_t lw_grid_taps(const lw_op *op, const float *coordinates, size_t *pixels, float *weights);

/* roi_align.c */

/* One side of a box, in pixels. */
typedef struct lw_roi_side {
    float start, bin;
    int64_t samples, extent;
} lw_roi_side;

typedef struct lw_roi {
    lw_roi_side rows, columns;
    size_t first_pixel; /* of its image */
    int64_t samples;    /* in each bin */
} lw_roi;

/* Returns NULL, or what is wrong with the box. */
const char *lw_read_roi(const lw_op *op, const float *box, int64_t image, lw_roi *out);

/* The pixels that a sample mixes, counted through all images, and their weights. */
enum { LW_ROI_TAPS = 4 };
void lw_roi_taps(const lw_op *op, const lw_roi *roi, int64_t bin, int64_t sample, size_t *pixels,
                 float *weights);

/* gather.c: also for scatters. A row's number counts through all batches; SIZE_MAX if an index is
 * out of range. */
lw_status lw_check_indexing(const lw_op *op, size_t inputs, lw_error *err);
size_t lw_indexed_row(const lw_op *op, const int64_t *indices, size_t batch, size_t entry);
#define LW_INDEX_FAULT "an index is out of range"
bool lw_same_indexing(const lw_op *a, const lw_op *b);

/* gemm.c: also for attention. */
lw_status lw_infer_products(lw_op *op, lw_error *err);
bool lw_same_products(const lw_op *a, const lw_op *b);

static inline double lw_matrix_entry(const lw_op *op, size_t input, size_t matrix, size_t row,
                                     size_t column)
{
    const lw_operand *operand = &op->inputs[input];
    return lw_load_number(operand->dtype, operand->data,
                          lw_matrix_index(&op->products.inputs[input], matrix, row, column))
        .real;
}

/* nms.c */

typedef struct lw_box {
    float low[2], high[2];
} lw_box;

lw_box lw_read_box(const lw_op *op, const float *coordinates);

/* Whether their intersection over their union exceeds `limit`. */
static inline bool lw_boxes_overlap(lw_box a, lw_box b, float limit)
{
    const float height = LW_MIN(a.high[0], b.high[0]) - LW_MAX(a.low[0], b.low[0]);
    const float width = LW_MIN(a.high[1], b.high[1]) - LW_MAX(a.low[1], b.low[1]);
    const float areas = (a.high[0] - a.low[0]) * (a.high[1] - a.low[1]) +
                        (b.high[0] - b.low[0]) * (b.high[1] - b.low[1]);
    return height > 0 && width > 0 && height * width / (areas - height * width) > limit;
}

/* windows.c: for convolutions and pools. */
lw_status lw_infer_windows(lw_op *op, int64_t channels, lw_error *err);
lw_axis_source lw_window_source(const lw_op *op, size_t input, int axis);
lw_span lw_window_region(const lw_op *op, int axis, lw_span output);
bool lw_crop_window(lw_op *op, int axis, lw_span output, lw_pool *pool);

/* Finds the input position of a tap of the window at `at`. False if it is outside the image. */
bool lw_find_tap(const lw_op *op, const size_t *at, size_t tap, int64_t *y, int64_t *x);

/* reduce.c. A mean is summed here, and divided by the caller. */
lw_number lw_reduction_start(lw_reduction reduction, lw_dtype dtype);
lw_number lw_reduction_step(lw_reduction reduction, lw_number so_far, lw_number x);

#endif
