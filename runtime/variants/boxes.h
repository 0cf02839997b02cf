/* A detector on a smaller input, whose boxes are mapped back to the full size. */
#ifndef LW_RUNTIME_VARIANTS_BOXES_H
#define LW_RUNTIME_VARIANTS_BOXES_H

#include "runtime/variants/network.h"

/* YOLOX has an anchor for each cell of its grids, whose strides double from 8 on. */
typedef struct lw_anchor {
    size_t cell[2]; /* x and y */
    size_t stride;
    size_t first; /* the index of its grid's first anchor */
} lw_anchor;

bool lw_has_yolox_anchors(size_t height, size_t width, size_t count);
lw_anchor lw_yolox_anchor(size_t height, size_t width, size_t index);

/*
 * Gives the first output of a graph for `size` the shape `whole` that it has on `image`, and that
 * image's coordinates. The anchors that are missing get a score of 0.
 */
lw_status lw_map_boxes_back(lw_graph *graph, const lw_shape *whole, lw_image_input image,
                            lw_input_size size, lw_error *err);

#endif
