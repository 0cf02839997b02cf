/* The start and the end of a loop, which move values between slots. model.h lists their operands.
 */
#include <string.h>

#include "runtime/onnx/model.h"
#include "runtime/session/session.h"

enum { ITERATION, TRIP_COUNT };

typedef struct loop {
    lw_session *session;
    const lw_onnx_node *start, *end;
    const lw_branch *body;
    size_t carried, stacked;
    int64_t *counts;
    lw_error *err;
} loop;

/* NULL for an operand that is left out. */
static lw_slot *slot_of(const loop *l, size_t tensor)
{
    return tensor == LW_NONE ? NULL : &l->session->segments.slots[tensor];
}

/* Leaves `*inout` as it is if the operand is left out. */
static lw_status read_scalar(const loop *l, size_t tensor, const char *what, int64_t *inout)
{
    const lw_slot *slot = slot_of(l, tensor);
    if (slot && lw_shape_count(&slot->view.tensor.shape) != 1)
        return lw_fail(l->err, LW_INVALID, "its %s is %s, and not a single value", what,
                       lw_shape_text(&slot->view.tensor.shape).text);
    *inout = slot ? lw_tensor_get_int(&slot->view.tensor, 0) : *inout;
    return LW_OK;
}

static lw_status copy_to(const loop *l, size_t tensor, const lw_detached_view *view)
{
    lw_slot *slot = slot_of(l, tensor);
    if (!slot)
        return LW_OK;
    LW_TRY(lw_slot_reserve(l->session, slot, *view, 0, l->err));
    memcpy(slot->buffer.data, view->tensor.data, lw_tensor_bytes(&view->tensor));
    return LW_OK;
}

/* `from` is not read again before it is written, so the buffers can trade places. */
static void move_to(const loop *l, size_t tensor, lw_slot *from)
{
    lw_slot *to = slot_of(l, tensor);
    if (!to)
        return;
    const lw_buffer spare = to->buffer;
    *to = *from;
    from->buffer = spare;
}

static bool is_taken(const loop *l)
{
    for (const lw_branch *b = l->start->branch; b && !b->is_loop; b = b->outer) {
        const lw_detached_view *condition = &slot_of(l, b->condition)->view;
        if (!condition->is_present || lw_shape_count(&condition->tensor.shape) != 1 ||
            (lw_tensor_get(&condition->tensor, 0) != 0) != b->when)
            return false;
    }
    return true;
}

/* With no iteration, a stack has the type and the sizes that the body declares, if it does. */
static lw_status empty_stack(const loop *l, size_t index)
{
    const lw_port *port = &l->body->stacked[index];
    lw_detached_view view = {{port->dtype == LW_F16 ? LW_F32 : port->dtype, LW_SHAPE(0), NULL},
                             lw_row_major,
                             port->dtype,
                             true,
                             NULL};
    lw_shape *shape = &view.tensor.shape;
    for (int axis = 0; axis < port->shape.rank && shape->rank < LW_MAX_RANK; axis++)
        shape->dims[shape->rank++] = port->shape.dims[axis] < 0 ? 0 : port->shape.dims[axis];
    lw_slot *stack = slot_of(l, l->end->outputs[l->carried + index]);
    return stack ? lw_slot_reserve(l->session, stack, view, 0, l->err) : LW_OK;
}

static lw_status push(const loop *l, size_t index)
{
    const size_t at = l->carried + index;
    const lw_detached_view *item = &slot_of(l, l->end->inputs[LW_LOOP_LEADING_INPUTS + at])->view;
    const lw_shape *shape = &item->tensor.shape;
    const int64_t before = l->counts[ITERATION];
    lw_slot *stack = slot_of(l, l->end->outputs[at]);
    if (!stack)
        return LW_OK;
    if (shape->rank == LW_MAX_RANK)
        return lw_fail(l->err, LW_UNSUPPORTED, "output %zu needs a rank above %d", at, LW_MAX_RANK);
    lw_detached_view all = {{item->tensor.dtype, {shape->rank + 1, {before}}, NULL},
                            lw_row_major,
                            item->dtype,
                            true,
                            NULL};
    for (int axis = 0; axis < shape->rank; axis++) {
        all.tensor.shape.dims[1 + axis] = shape->dims[axis];
        all.order.axis[1 + axis] = 1 + item->order.axis[axis];
    }
    if (before > 0 && !lw_shape_equal(&all.tensor.shape, &stack->view.tensor.shape))
        return lw_fail(l->err, LW_INVALID, "in iteration %lld, output %zu changes its shape to %s",
                       (long long)before, at, lw_shape_text(shape).text);
    all.tensor.dtype = before > 0 ? stack->view.tensor.dtype : all.tensor.dtype;
    const size_t kept = lw_tensor_bytes(&all.tensor);
    all.tensor.shape.dims[0]++;
    LW_TRY(lw_slot_reserve(l->session, stack, all, kept, l->err));
    lw_convert(item->tensor.dtype, item->tensor.data, lw_shape_count(shape), all.tensor.dtype,
               (char *)stack->buffer.data + kept);
    return LW_OK;
}

/* Either sets up the next iteration, or hands the carried values on as the loop's outputs. */
static lw_status go_on(const loop *l, size_t condition, bool *repeats)
{
    int64_t is_true = 1;
    LW_TRY(read_scalar(l, condition, "condition", &is_true));
    *repeats = is_true && l->counts[ITERATION] < l->counts[TRIP_COUNT];
    for (size_t i = 0; !*repeats && i < l->carried; i++)
        move_to(l, l->end->outputs[i], slot_of(l, l->start->outputs[LW_LOOP_LEADING_OUTPUTS + i]));
    const lw_detached_view iteration = {
        {LW_I64, .data = &l->counts[ITERATION]}, lw_row_major, LW_I64, true, NULL};
    const lw_detached_view yes = {
        {LW_BOOL, .data = &(uint8_t){1}}, lw_row_major, LW_BOOL, true, NULL};
    LW_TRY(copy_to(l, l->start->outputs[1], &iteration));
    return copy_to(l, l->start->outputs[2], &yes);
}

static lw_status start_loop(const loop *l, bool *repeats)
{
    if (!is_taken(l)) {
        for (size_t i = 0; i < l->carried + l->stacked; i++)
            if (l->end->outputs[i] != LW_NONE)
                slot_of(l, l->end->outputs[i])->view.is_present = false;
        return LW_OK;
    }
    l->counts[ITERATION] = 0;
    l->counts[TRIP_COUNT] = INT64_MAX;
    LW_TRY(read_scalar(l, l->start->inputs[0], "trip count", &l->counts[TRIP_COUNT]));
    for (size_t i = 0; i < l->carried; i++)
        LW_TRY(copy_to(l, l->start->outputs[LW_LOOP_LEADING_OUTPUTS + i],
                       &slot_of(l, l->start->inputs[LW_LOOP_LEADING_INPUTS + i])->view));
    for (size_t i = 0; i < l->stacked; i++)
        LW_TRY(empty_stack(l, i));
    return go_on(l, l->start->inputs[1], repeats);
}

static lw_status end_iteration(const loop *l, bool *repeats)
{
    for (size_t i = 0; i < l->stacked; i++)
        LW_TRY(push(l, i));
    for (size_t i = 0; i < l->carried; i++)
        move_to(l, l->start->outputs[LW_LOOP_LEADING_OUTPUTS + i],
                slot_of(l, l->end->inputs[LW_LOOP_LEADING_INPUTS + i]));
    l->counts[ITERATION]++;
    return go_on(l, l->end->inputs[1], repeats);
}

lw_status lw_session_run_loop_control(lw_session *session, size_t *segment, lw_error *err)
{
    const lw_segment *list = session->first.network.segments.list;
    const lw_segment *own = &list[*segment];
    const bool is_start = *segment < own->partner;
    const size_t start = is_start ? *segment : own->partner;
    const size_t end = list[start].partner;
    const loop l = {session,
                    list[start].control,
                    list[end].control,
                    own->loop,
                    own->carried,
                    list[end].control->proto->n_output - own->carried,
                    session->segments.iterations[start],
                    err};
    bool repeats = false;
    LW_TRY(is_start ? start_loop(&l, &repeats) : end_iteration(&l, &repeats));
    *segment = 1 + (repeats ? start : end);
    return LW_OK;
}
