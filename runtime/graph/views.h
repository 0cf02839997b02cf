/*
 * Building a graph from tensors whose axes may lie in memory in any order. A transpose only changes
 * the view, and values move when an op needs another order. An NCHW model thus runs in NHWC
 * throughout, and an NHWC model's transposes cancel out.
 */
#ifndef LW_RUNTIME_GRAPH_VIEWS_H
#define LW_RUNTIME_GRAPH_VIEWS_H

#include "runtime/graph/graph.h"

/* From the outermost place in memory to the innermost, the axis that lies there. */
typedef struct lw_order {
    int axis[LW_MAX_RANK];
} lw_order;

typedef struct lw_view {
    size_t value;
    lw_shape shape;
    lw_order order;
    lw_dtype dtype; /* as the model sees it. Float16 is stored as float32, and float64 may be. */
} lw_view;

/* A view apart from any graph, as a tensor passes from one graph to another. */
typedef struct lw_detached_view {
    lw_tensor tensor; /* its type as it is stored, its shape as the model sees it, and any data */
    lw_order order;
    lw_dtype dtype;         /* as in lw_view */
    bool is_present;        /* a branch that is not taken gives nothing */
    const lw_mapping *file; /* as in lw_value */
} lw_detached_view;

/* What new nodes belong to. */
typedef struct lw_builder {
    lw_graph *graph;
    const char *name;
    const lw_site *site;
    lw_error *err;
} lw_builder;

extern const lw_order lw_row_major;

lw_order lw_channels_last(int rank);

/* The shape as it lies in memory. */
lw_shape lw_stored_shape(const lw_shape *shape, const lw_order *order);

/* Around `axis` as it lies in memory: [outer, that axis, inner], and [outer, all the rest]. */
lw_shape lw_slabs_along(const lw_shape *shape, const lw_order *order, int axis);
lw_shape lw_rows_along(const lw_shape *shape, const lw_order *order, int axis);

/* A constant's elements, in the view's order; NULL for a computed value. */
const void *lw_view_data(const lw_builder *b, const lw_view *view);

/* The element type of the view's value. */
lw_dtype lw_view_storage(const lw_builder *b, const lw_view *view);

/* A row-major view of data that outlives the graph, or with no data, of a new input. */
lw_status lw_view_create(const lw_builder *b, const lw_tensor *tensor, lw_view *out);

/* A constant keeps its data, which belongs to the graph or to what that points into. */
lw_detached_view lw_view_detach(const lw_builder *b, const lw_view *view);

/* As lw_view_create(), in the detached view's order and type. */
lw_status lw_view_attach(const lw_builder *b, const lw_detached_view *detached, lw_view *out);

/*
 * Adds `op` on the values of `inputs`, which become floats if the op needs that. `results` has a
 * view for each output, with its shape and order, and gets the values and the first input's type.
 */
lw_status lw_view_compute(const lw_builder *b, const lw_op *op, const lw_view *inputs,
                          lw_view *results);

/* Stores the views in one type: float32 if one is computed in that, and else float64 if they
 * differ. */
lw_status lw_view_unify(const lw_builder *b, lw_view *views, size_t count);

/* The functions below change `view` in place. */

/* Changes how it is stored, and not its `dtype`. */
lw_status lw_view_store_as(const lw_builder *b, lw_view *view, lw_dtype storage);

void lw_view_transpose(lw_view *view, const int *permutation);

/* Adds leading axes of size 1. */
void lw_view_raise_rank(lw_view *view, int rank);

lw_status lw_view_arrange(const lw_builder *b, lw_view *view, const lw_order *order);

/* Brings the axes in the bit set `axes` together in memory, and gives [outer, those, inner]. */
lw_status lw_view_gather_axes(const lw_builder *b, lw_view *view, unsigned axes, lw_shape *slabs);

/* `shape` has the same number of elements. */
lw_status lw_view_reshape(const lw_builder *b, lw_view *view, const lw_shape *shape);

/* Along each axis that has a list in `pick`, takes the `shape` entries that it names. */
lw_status lw_view_select(const lw_builder *b, lw_view *view, const lw_shape *shape,
                         const lw_select *pick);

/* A constant as row-major floats. */
lw_status lw_view_floats(const lw_builder *b, const lw_view *view, const float **out);

/* A constant of two or more axes as a layer's weights. It moves and reads nothing. */
lw_status lw_view_weights(const lw_builder *b, const lw_view *view, const lw_stored_weights **out);

#endif
