/* Which nodes of a graph can be run on some of a frame's tiles, and how. */
#ifndef LW_RUNTIME_VIDEO_ROLES_H
#define LW_RUNTIME_VIDEO_ROLES_H

#include "runtime/graph/graph.h"
#include "runtime/video/tiles.h"

typedef enum lw_role {
    LW_RUNS_WHOLE, /* for every frame, as a global op must */
    LW_BY_PIXELS,  /* an output pixel reads the same pixel, so it runs on a list of them */
    LW_BY_STRIPS,  /* a window, which runs on strips that are cut from its input */
    LW_BY_JOINING, /* a join, which is a gather itself */
} lw_role;

/* The pixels of an NHWC image that covers the frame. A height of 0 means any other value. */
typedef struct lw_extent {
    size_t height, width;
} lw_extent;

static inline size_t lw_pixel_count(lw_extent extent)
{
    return extent.height * extent.width;
}

static inline bool lw_same_extent(lw_extent a, lw_extent b)
{
    return a.height == b.height && a.width == b.width;
}

typedef struct lw_node_role {
    lw_role role;
    lw_extent extent; /* of its output */
    /*
     * For each input, whether it is a gate: it is computed, but a change in it need not lie in the
     * changed tiles. Squeeze-and-excite gives one, and so does attention. NULL if it runs whole.
     */
    bool *gates;
} lw_node_role;

/* One for each node, in `pool`. NULL when memory is short. */
lw_node_role *lw_find_roles(const lw_graph *graph, lw_frame_layout frame, lw_pool *pool);

/* The axis with which a shape's first axes span all the pixels; its rank if there is none. */
int lw_last_pixel_axis(const lw_shape *shape, lw_extent extent);

/* Whether a join's part is some channels of the same pixel, in an image of the join's own extent.
 */
bool lw_part_is_in_place(const lw_op *join, size_t part);

#endif
