/* How one frame becomes a model's input, for a device that works out the filter's weights itself.
 */
#ifndef LW_TENSOR_OPS_FRAME_SAMPLING_H
#define LW_TENSOR_OPS_FRAME_SAMPLING_H

#include <stddef.h>
#include <stdint.h>

/*
 * Of the input's `positions`, those from `first` to `end` - 1 show the frame. Position p is a
 * triangular filter of radius `reach`, centred on `start` + p * `step` among `length` pixels.
 */
typedef struct lw_axis_sampling {
    uint32_t positions, first, end, length;
    double start, step;
    float reach;
} lw_axis_sampling;

typedef struct lw_frame_sampling {
    const uint8_t *pixels; /* the first of those that are read */
    ptrdiff_t stride;
    uint32_t pixel_bytes;
    lw_axis_sampling rows, columns;
    float colours[4][4]; /* [byte][channel]: the weights of three bytes, and then a bias */
    float fill[3];
    uint32_t channels, channel_step, pixel_step; /* of the input */
} lw_frame_sampling;

#endif
