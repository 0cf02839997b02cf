/** From a detector's outputs to its boxes. */
#ifndef LEEWAY_BOXES_H
#define LEEWAY_BOXES_H

#include <stddef.h>
#include <stdint.h>

#include "leeway/status.h"
#include "leeway/tensor.h"

#define LW_MOST_BOXES 100

/** In the pixels of the model's input. lw_converter_mapping() takes them to a frame's. */
typedef struct lw_box {
    float left, top, right, bottom;
    float score;
    uint32_t class_number;
} lw_box;

typedef struct lw_box_query {
    /** "yolox", "yolov5", "yolov8", "detr" or "final". See docs/tuning.md. */
    const char *layout;
    /** The model's first output, and for "detr" its second. Both are float32, with the samples
     * first. */
    const lw_tensor *output, *second_output;
    size_t sample;
    size_t input_width, input_height;
    float least_score;
} lw_box_query;

/**
 * Decode one sample's boxes, and suppress those that overlap a better one of their class. It is
 * what the tuner's measure does. Callable from any thread.
 *
 * @param[out] out   Room for LW_MOST_BOXES. They come by falling score.
 * @param[out] count How many there are; 0 on failure.
 * @return LW_OK, LW_INVALID (the outputs do not fit the layout) or LW_NO_MEMORY.
 */
LW_API lw_status lw_find_boxes(const lw_box_query *query, lw_box *out, size_t *count,
                               lw_error *err);

#endif
