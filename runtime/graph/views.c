#include "runtime/graph/views.h"

#include <assert.h>

#include "base/error.h"

const lw_order lw_row_major = {{0, 1, 2, 3, 4, 5, 6, 7}};

lw_order lw_channels_last(int rank)
{
    lw_order order = lw_row_major;
    for (int place = 1; place < rank; place++)
        order.axis[place] = place == rank - 1 ? 1 : place + 1;
    return order;
}

lw_shape lw_stored_shape(const lw_shape *shape, const lw_order *order)
{
    lw_shape stored = {.rank = shape->rank};
    for (int place = 0; place < shape->rank; place++)
        stored.dims[place] = shape->dims[order->axis[place]];
    return stored;
}

static int place_of(const lw_order *order, int axis)
{
    int place = 0;
    while (order->axis[place] != axis)
        place++;
    return place;
}

lw_shape lw_slabs_along(const lw_shape *shape, const lw_order *order, int axis)
{
    const lw_shape stored = lw_stored_shape(shape, order);
    const int place = place_of(order, axis);
    return LW_SHAPE((int64_t)lw_shape_span(&stored, 0, place), stored.dims[place],
                    (int64_t)lw_shape_span(&stored, place + 1, stored.rank));
}

lw_shape lw_rows_along(const lw_shape *shape, const lw_order *order, int axis)
{
    const lw_shape slabs = lw_slabs_along(shape, order, axis);
    return LW_SHAPE(slabs.dims[0], slabs.dims[1] * slabs.dims[2]);
}

const void *lw_view_data(const lw_builder *b, const lw_view *view)
{
    return b->graph->values[view->value].data;
}

lw_dtype lw_view_storage(const lw_builder *b, const lw_view *view)
{
    return b->graph->values[view->value].dtype;
}

lw_status lw_view_create(const lw_builder *b, const lw_tensor *tensor, lw_view *out)
{
    LW_TRY(lw_shape_check(&tensor->shape, b->err));
    *out = (lw_view){.shape = tensor->shape, .order = lw_row_major, .dtype = tensor->dtype};
    return lw_graph_add_value(b->graph,
                              (lw_value){tensor->dtype, tensor->shape, .data = tensor->data},
                              &out->value, b->err);
}

lw_detached_view lw_view_detach(const lw_builder *b, const lw_view *view)
{
    const lw_tensor tensor = {lw_view_storage(b, view), view->shape, lw_view_data(b, view)};
    return (lw_detached_view){tensor, view->order, view->dtype, true,
                              b->graph->values[view->value].file};
}

lw_status lw_view_attach(const lw_builder *b, const lw_detached_view *detached, lw_view *out)
{
    lw_tensor stored = detached->tensor;
    stored.shape = lw_stored_shape(&stored.shape, &detached->order);
    LW_TRY(lw_view_create(b, &stored, out));
    b->graph->values[out->value].file = detached->file;
    *out = (lw_view){out->value, detached->tensor.shape, detached->order, detached->dtype};
    return LW_OK;
}

lw_status lw_view_store_as(const lw_builder *b, lw_view *view, lw_dtype storage)
{
    if (lw_view_storage(b, view) == storage)
        return LW_OK;
    lw_operand input = {.shape = lw_stored_shape(&view->shape, &view->order)};
    lw_node node = {.op = {LW_OP_CAST, 1, &input, .cast_to = storage},
                    .inputs = &(size_t){view->value},
                    .name = b->name};
    LW_TRY(lw_graph_add_node(b->graph, &node, b->err));
    view->value = node.output;
    return LW_OK;
}

lw_status lw_view_unify(const lw_builder *b, lw_view *views, size_t count)
{
    bool differ = false;
    bool has_floats = false;
    for (const lw_view *view = views; view < views + count; view++) {
        differ |= lw_view_storage(b, view) != lw_view_storage(b, views);
        has_floats |= lw_view_storage(b, view) == LW_F32 && !lw_view_data(b, view);
    }
    for (size_t i = 0; differ && i < count; i++)
        LW_TRY(lw_view_store_as(b, &views[i], has_floats ? LW_F32 : LW_F64));
    return LW_OK;
}

lw_status lw_view_compute(const lw_builder *b, const lw_op *op, const lw_view *inputs,
                          lw_view *results)
{
    lw_node node = {.op = *op, .name = b->name};
    if (op->kind == LW_OP_CONV || op->kind == LW_OP_MATMUL)
        node.site = b->site;
    node.inputs = lw_pool_alloc(&b->graph->pool, op->input_count, sizeof *node.inputs);
    if (!node.inputs)
        return lw_out_of_memory(b->err);
    for (size_t i = 0; i < op->input_count; i++) {
        lw_view input = inputs[i];
        input.shape = op->inputs[i].shape; /* a result may share its view, and have changed that */
        input.order = lw_row_major;
        if (lw_op_info_of(op)->needs_floats)
            LW_TRY(lw_view_store_as(b, &input, LW_F32));
        node.inputs[i] = input.value;
    }
    LW_TRY(lw_graph_add_node(b->graph, &node, b->err));
    for (size_t i = 0; i < lw_op_output_count(op); i++) {
        assert(lw_shape_count(&results[i].shape) == lw_shape_count(&node.op.outputs[i].shape));
        results[i].value = node.outputs[i];
        results[i].dtype = inputs[0].dtype;
    }
    return LW_OK;
}

void lw_view_transpose(lw_view *view, const int *permutation)
{
    const lw_view old = *view;
    for (int axis = 0; axis < old.shape.rank; axis++) {
        view->shape.dims[axis] = old.shape.dims[permutation[axis]];
        view->order.axis[place_of(&old.order, permutation[axis])] = axis;
    }
}

void lw_view_raise_rank(lw_view *view, int rank)
{
    const int added = rank - view->shape.rank;
    for (int i = rank - 1; i >= 0; i--) {
        view->shape.dims[i] = i < added ? 1 : view->shape.dims[i - added];
        view->order.axis[i] = i < added ? i : view->order.axis[i - added] + added;
    }
    view->shape.rank = rank;
}

/* Axes of size 1 can lie anywhere. */
static bool lies_in_order(const lw_view *view, const lw_order *order)
{
    int last_place = -1;
    for (int i = 0; i < view->shape.rank; i++) {
        if (view->shape.dims[order->axis[i]] == 1)
            continue;
        const int place = place_of(&view->order, order->axis[i]);
        if (place < last_place)
            return false;
        last_place = place;
    }
    return true;
}

/* One select does both jobs: `pick` is by axis, and the result lies in `order`. */
static lw_status move(const lw_builder *b, lw_view *view, const lw_shape *shape,
                      const lw_order *order, const lw_select *pick)
{
    lw_operand input = {.shape = lw_stored_shape(&view->shape, &view->order)};
    lw_op op = {
        .kind = LW_OP_SELECT, .input_count = 1, .inputs = &input, .select.fill = pick->fill};
    for (int place = 0; place < shape->rank; place++) {
        op.select.axis[place] = place_of(&view->order, order->axis[place]);
        op.select.index[place] = pick->index[order->axis[place]];
        op.select.length[place] = shape->dims[order->axis[place]];
    }
    lw_view result = {.shape = *shape, .order = *order};
    LW_TRY(lw_view_compute(b, &op, view, &result));
    *view = result;
    return LW_OK;
}

lw_status lw_view_arrange(const lw_builder *b, lw_view *view, const lw_order *order)
{
    if (!lies_in_order(view, order))
        return move(b, view, &view->shape, order, &(lw_select){.fill = 0});
    view->order = *order;
    return LW_OK;
}

lw_status lw_view_select(const lw_builder *b, lw_view *view, const lw_shape *shape,
                         const lw_select *pick)
{
    return move(b, view, shape, &view->order, pick);
}

lw_status lw_view_gather_axes(const lw_builder *b, lw_view *view, unsigned axes, lw_shape *slabs)
{
    /* The axes gather at the innermost one's place, so that a batch axis stays in front. */
    const int rank = view->shape.rank;
    int meeting = rank;
    for (int place = 0; place < rank; place++)
        if (axes >> view->order.axis[place] & 1 &&
            (meeting == rank || view->shape.dims[view->order.axis[place]] > 1))
            meeting = place;
    lw_order order = lw_row_major;
    *slabs = LW_SHAPE(1, 1, 1);
    for (int part = 0, next = 0; part < 3; part++) {
        for (int place = 0; place < rank; place++) {
            const int axis = view->order.axis[place];
            const int side = place < meeting ? 0 : 2;
            if (part == (axes >> axis & 1 ? 1 : side)) {
                order.axis[next++] = axis;
                slabs->dims[part] *= view->shape.dims[axis];
            }
        }
    }
    return lw_view_arrange(b, view, &order);
}

/* Axes of the old shape and of the new that hold the same elements. */
typedef struct axis_group {
    int old_first, old_end, new_first, new_end;
    int place; /* the outermost in memory of its old axes that are longer than 1 */
} axis_group;

static int find_groups(const lw_view *view, const lw_shape *shape, axis_group *groups)
{
    const lw_shape *old = &view->shape;
    int count = 0;
    for (int i = 0, j = 0; i < old->rank || j < shape->rank; count++) {
        axis_group *group = &groups[count];
        *group = (axis_group){.old_first = i, .new_first = j, .place = LW_MAX_RANK};
        int64_t before = 1;
        int64_t after = 1;
        do {
            if (j == shape->rank || (i < old->rank && before <= after))
                before *= old->dims[i++];
            else
                after *= shape->dims[j++];
        } while (before != after);
        group->old_end = i;
        group->new_end = j;
        for (int place = old->rank - 1; place >= 0; place--) {
            const int axis = view->order.axis[place];
            if (axis >= group->old_first && axis < i && old->dims[axis] > 1)
                group->place = place;
        }
    }
    return count;
}

/* Groups keep their order in memory, so most reshapes of a transposed tensor move nothing. */
lw_status lw_view_reshape(const lw_builder *b, lw_view *view, const lw_shape *shape)
{
    lw_order new_order = lw_row_major;
    if (lw_shape_count(shape) > 0 && !lies_in_order(view, &lw_row_major)) {
        axis_group groups[2 * LW_MAX_RANK];
        const int count = find_groups(view, shape, groups);
        lw_order old_order = lw_row_major;
        for (int place = 0, i = 0, j = 0; place <= LW_MAX_RANK; place++) {
            for (const axis_group *group = groups; group < groups + count; group++) {
                if (group->place != place)
                    continue;
                for (int axis = group->old_first; axis < group->old_end; axis++)
                    old_order.axis[i++] = axis;
                for (int axis = group->new_first; axis < group->new_end; axis++)
                    new_order.axis[j++] = axis;
            }
        }
        LW_TRY(lw_view_arrange(b, view, &old_order));
    }
    view->shape = *shape;
    view->order = new_order;
    return LW_OK;
}

lw_status lw_view_floats(const lw_builder *b, const lw_view *view, const float **out)
{
    lw_view plain = *view;
    LW_TRY(lw_graph_load_value(b->graph, view->value, b->err));
    LW_TRY(lw_view_arrange(b, &plain, &lw_row_major));
    LW_TRY(lw_view_store_as(b, &plain, LW_F32));
    *out = lw_view_data(b, &plain);
    return LW_OK;
}

lw_status lw_view_weights(const lw_builder *b, const lw_view *view, const lw_stored_weights **out)
{
    const lw_value *value = &b->graph->values[view->value];
    const lw_shape in_memory = lw_stored_shape(&view->shape, &view->order);
    lw_stored_weights stored = {{value->dtype, view->shape, value->data}, .file = value->file};
    size_t steps[LW_MAX_RANK];
    lw_shape_strides(&in_memory, steps);
    for (int place = 0; place < view->shape.rank; place++)
        stored.steps[view->order.axis[place]] = steps[place];
    *out = lw_pool_copy(&b->graph->pool, &stored, 1, sizeof stored);
    return *out ? LW_OK : lw_out_of_memory(b->err);
}
