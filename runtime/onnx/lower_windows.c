/*
 * Convolutions and pools. The ops slide over images, so one axis is an image of height 1, and a
 * volume is a batch of its slices.
 */
#include <inttypes.h>
#include <math.h>

#include "runtime/onnx/expressions.h"

enum { MOST_AXES = 3 };

lw_status lw_read_auto_pad(const lw_onnx_node *node, int *out, lw_error *err)
{
    static const char *const modes[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};
    return lw_choice_attribute(node, "auto_pad", modes, out, err);
}

lw_status lw_check_window(const lw_onnx_node *node, lw_error *err)
{
    const size_t axes = LW_MAX(lw_ints_attribute(node, "kernel_shape").count,
                               lw_ints_attribute(node, "strides").count);
    if (axes > MOST_AXES)
        return lw_fail(err, LW_UNSUPPORTED, "it slides along %zu axes; up to 3 are supported",
                       axes);
    return lw_read_auto_pad(node, &(int){0}, err);
}

lw_status lw_window_entry(const lw_lowering *l, const char *name, size_t count, size_t index,
                          int64_t least, int64_t *out)
{
    const int64_t most = 1 << 20;
    const lw_ints list = lw_ints_attribute(l->node, name);
    if (list.count != 0 && list.count != count)
        return lw_invalid(l, "%s has %zu entries, not %zu", name, list.count, count);
    *out = list.count ? list.values[index] : least;
    if (*out < least || *out > most)
        return lw_invalid(l, "%s holds %" PRId64 ", which is not between %" PRId64 " and %" PRId64,
                          name, *out, least, most);
    return LW_OK;
}

lw_status lw_read_window(const lw_lowering *l, size_t axis, size_t axes, int64_t extent,
                         lw_window *window, int64_t *positions)
{
    int auto_pad = LW_PAD_EXPLICIT;
    LW_TRY(lw_read_auto_pad(l->node, &auto_pad, l->b.err));
    LW_TRY(lw_window_entry(l, "strides", axes, axis, 1, &window->stride));
    LW_TRY(lw_window_entry(l, "dilations", axes, axis, 1, &window->dilation));
    if (auto_pad == LW_PAD_EXPLICIT) {
        LW_TRY(lw_window_entry(l, "pads", 2 * axes, axis, 0, &window->pad_before));
        LW_TRY(lw_window_entry(l, "pads", 2 * axes, axes + axis, 0, &window->pad_after));
    } else if (auto_pad != LW_PAD_VALID) {
        const int64_t last_start = (extent - 1) / window->stride * window->stride;
        const int64_t padding = LW_MAX(last_start + lw_window_span(window) - extent, 0);
        window->pad_before = (padding + (auto_pad == LW_PAD_SAME_LOWER)) / 2;
        window->pad_after = padding - window->pad_before;
    }
    *positions = lw_window_positions(window, extent);
    if (lw_int_attribute(l->node, "ceil_mode", 0) &&
        (auto_pad == LW_PAD_EXPLICIT || auto_pad == LW_PAD_VALID)) {
        /* A last, partial window counts, unless it would start in the padding. */
        window->overhang = window->stride - 1;
        *positions = lw_window_positions(window, extent);
        if (*positions > 0 && lw_window_start(window, (size_t)*positions - 1) >= extent) {
            window->overhang -= window->stride;
            --*positions;
        }
    }
    if (*positions == 0 || extent == 0)
        return lw_invalid(l, "a window of %" PRId64 " does not fit input %s",
                          lw_window_span(window), lw_shape_text(&l->inputs[0].shape).text);
    return LW_OK;
}

lw_shape lw_as_image(const lw_shape *shape)
{
    const int64_t *dims = shape->dims;
    return LW_SHAPE(dims[0], shape->rank == 4 ? dims[2] : 1, dims[shape->rank - 1], dims[1]);
}

/* A node's windows, and their numbers of positions, along each axis after the channels. */
typedef struct sliding {
    size_t axes;
    lw_window windows[MOST_AXES];
    int64_t positions[MOST_AXES];
} sliding;

/* With NULL for `sizes`, the node's kernel_shape has them. */
static lw_status read_sliding(const lw_lowering *l, const int64_t *sizes, sliding *out)
{
    const lw_shape *input = &l->inputs[0].shape;
    LW_TRY(lw_check_window_rank(l, MOST_AXES));
    if (!sizes && lw_ints_attribute(l->node, "kernel_shape").count == 0)
        return lw_invalid(l, "kernel_shape is missing");
    *out = (sliding){.axes = (size_t)input->rank - 2};
    for (size_t axis = 0; axis < out->axes; axis++) {
        lw_window *window = &out->windows[axis];
        if (sizes)
            window->size = sizes[axis];
        else
            LW_TRY(lw_window_entry(l, "kernel_shape", out->axes, axis, 1, &window->size));
        LW_TRY(lw_read_window(l, axis, out->axes, input->dims[2 + axis], window,
                              &out->positions[axis]));
    }
    return LW_OK;
}

static const lw_window no_window = {.size = 1, .stride = 1, .dilation = 1};

/* Applies a convolution or a pool to `x`, which has rank 3 or 4, with the last windows of `s`. */
static lw_view slide(lw_lowering *l, lw_op op, lw_view x, const sliding *s)
{
    const int rank = x.shape.rank;
    const bool is_conv = op.kind == LW_OP_CONV;
    if (l->status != LW_OK)
        return x;
    lw_view result = {.shape = x.shape, .order = lw_channels_last(rank)};
    result.shape.dims[1] = is_conv ? (int64_t)op.conv.filters : x.shape.dims[1];
    for (int axis = 2; axis < rank; axis++)
        result.shape.dims[axis] = s->positions[(int)s->axes - rank + axis];
    *(is_conv ? &op.conv.rows : &op.pool.rows) = rank == 4 ? s->windows[s->axes - 2] : no_window;
    *(is_conv ? &op.conv.columns : &op.pool.columns) = s->windows[s->axes - 1];
    op.input_count = 1;
    op.inputs = &(lw_operand){.shape = lw_as_image(&x.shape)};
    LW_STEP(l, lw_view_arrange(&l->b, &x, &result.order));
    LW_STEP(l, lw_view_compute(&l->b, &op, &x, &result));
    return result;
}

/* `x` is [N, channels, slices, ..., H, W]. Any axes after the slices join the channels. */
static lw_view slide_on_slices(lw_lowering *l, lw_op op, lw_view x, const sliding *s)
{
    const lw_shape in = x.shape;
    if (l->status != LW_OK)
        return x;
    const int64_t channels = in.dims[1] * (int64_t)lw_shape_span(&in, 3, in.rank - 2);
    x = lw_expr_reshape(
        l, lw_expr_move_axis(l, x, 2, 1),
        LW_SHAPE(in.dims[0] * in.dims[2], channels, in.dims[in.rank - 2], in.dims[in.rank - 1]));
    x = slide(l, op, x, s);
    return lw_expr_move_axis(l,
                             lw_expr_reshape(l, x,
                                             LW_SHAPE(in.dims[0], in.dims[2], x.shape.dims[1],
                                                      s->positions[1], s->positions[2])),
                             1, 2);
}

lw_status lw_check_window_rank(const lw_lowering *l, int most_axes)
{
    const lw_shape *shape = &l->inputs[0].shape;
    if (shape->rank >= 3 && shape->rank <= 2 + most_axes)
        return LW_OK;
    return lw_fail(l->b.err, shape->rank > 3 ? LW_UNSUPPORTED : LW_INVALID,
                   "its input is %s; ranks 3 to %d are supported", lw_shape_text(shape).text,
                   2 + most_axes);
}

lw_status lw_read_bias(lw_lowering *l, int64_t filters, const float **out)
{
    *out = NULL;
    if (!lw_has_input(l, 2))
        return LW_OK;
    if (lw_shape_count(&l->inputs[2].shape) != (size_t)filters)
        return lw_invalid(l, "bias %s does not fit weights %s",
                          lw_shape_text(&l->inputs[2].shape).text,
                          lw_shape_text(&l->inputs[1].shape).text);
    return lw_view_floats(&l->b, &l->inputs[2], out);
}

static lw_status lower_conv(lw_lowering *l)
{
    LW_TRY(lw_check_window_rank(l, MOST_AXES));
    const lw_shape *input = &l->inputs[0].shape;
    const lw_shape *filters = &l->inputs[1].shape;
    const int64_t groups = lw_int_attribute(l->node, "group", 1);
    if (filters->rank != input->rank || lw_shape_count(filters) == 0 || groups < 1 ||
        filters->dims[0] % groups != 0 || filters->dims[1] * groups != input->dims[1])
        return lw_invalid(l, "weights %s in %" PRId64 " group(s) do not fit input %s",
                          lw_shape_text(filters).text, groups, lw_shape_text(input).text);
    lw_op op = {.kind = LW_OP_CONV,
                .conv = {.groups = (size_t)groups, .filters = (size_t)filters->dims[0]}};
    LW_TRY(lw_view_weights(&l->b, &l->inputs[1], &op.conv.stored));
    LW_TRY(lw_read_bias(l, filters->dims[0], &op.conv.bias));
    sliding s;
    LW_TRY(read_sliding(l, filters->dims + 2, &s));
    /* A volume's taps along the first axis become further channels, as they lie in the weights. */
    l->outputs[0] =
        s.axes < 3
            ? slide(l, op, l->inputs[0], &s)
            : slide_on_slices(
                  l, op, lw_expr_unfold(l, l->inputs[0], 2, s.windows[0], s.positions[0], 0), &s);
    return l->status;
}

static lw_status lower_fused_conv(lw_lowering *l)
{
    LW_TRY(lower_conv(l));
    if (lw_has_input(l, 3))
        LW_TRY(lw_combine(l, LW_ADD, &l->outputs[0], l->inputs[3]));
    return lw_apply_fused_activation(l);
}

/* A box's maximum or mean is that along its first axis, of those of its slices. */
static lw_view pool(lw_lowering *l, lw_pooling pooling, lw_view x, const sliding *s)
{
    const lw_op op = {LW_OP_POOL, .pool = pooling};
    if (s->axes < 3)
        return slide(l, op, x, s);
    const int64_t *in = x.shape.dims;
    const sliding across = {
        2, {s->windows[0], no_window}, {s->positions[0], s->positions[1] * s->positions[2]}};
    const lw_view slices = lw_expr_reshape(l, slide_on_slices(l, op, x, s),
                                           LW_SHAPE(in[0], in[1], in[2], across.positions[1]));
    return lw_expr_reshape(
        l, slide(l, op, slices, &across),
        LW_SHAPE(in[0], in[1], s->positions[0], s->positions[1], s->positions[2]));
}

/* From [N, C, ...] to [N, C, positions, taps]. */
static lw_view list_windows(lw_lowering *l, lw_view x, const sliding *s, double fill)
{
    lw_shape shape = LW_SHAPE(x.shape.dims[0], x.shape.dims[1], 1, 1);
    for (size_t i = 0; i < s->axes && l->status == LW_OK; i++) {
        x = lw_expr_unfold(l, x, 2 + (int)i, s->windows[i], s->positions[i], fill);
        x = lw_expr_move_axis(l, x, 3 + (int)i, x.shape.rank - 1);
        shape.dims[2] *= l->status == LW_OK ? s->positions[i] : 1;
        shape.dims[3] *= l->status == LW_OK ? s->windows[i].size : 1;
    }
    return lw_expr_reshape(l, x, shape);
}

/* Where in the whole flattened input each window has its first maximum. */
static lw_view find_maxima(lw_lowering *l, const sliding *s)
{
    static const int reversed[MOST_AXES][2 + MOST_AXES] = {
        {0, 1, 2}, {0, 1, 3, 2}, {0, 1, 4, 3, 2}};
    const lw_view x = l->inputs[0];
    const bool is_column_major = lw_int_attribute(l->node, "storage_order", 0);
    const lw_shape shape =
        is_column_major ? lw_expr_transpose(l, x, reversed[s->axes - 1]).shape : x.shape;
    lw_view places =
        lw_expr_reshape(l, lw_expr_range(l, (int64_t)lw_shape_count(&shape), 0), shape);
    places = list_windows(
        l, is_column_major ? lw_expr_transpose(l, places, reversed[s->axes - 1]) : places, s, -1);
    lw_view values = x;
    LW_STEP(l, lw_view_store_as(&l->b, &values, LW_F32));
    const lw_view best = lw_expr_arg_max(l, list_windows(l, values, s, -INFINITY), 3);
    const int64_t count = (int64_t)lw_shape_count(&l->outputs[0].shape);
    lw_operand operands[] = {{.shape = LW_SHAPE(count, places.shape.dims[3], 1)},
                             {.shape = LW_SHAPE(count, 1, 1)}};
    return lw_expr_op(
        l, (lw_op){LW_OP_GATHER, 2, operands, .indexing.grid = LW_SHAPE(places.shape.dims[3])},
        (lw_view[]){places, best}, l->outputs[0].shape);
}

static lw_status lower_pool(lw_lowering *l)
{
    sliding s;
    LW_TRY(read_sliding(l, NULL, &s));
    const lw_pooling pooling = {.reduction = (lw_reduction)l->node->type->variant,
                                .count_padding =
                                    lw_int_attribute(l->node, "count_include_pad", 0) != 0};
    l->outputs[0] = pool(l, pooling, l->inputs[0], &s);
    if (lw_needs_output(l, 1) && l->status == LW_OK)
        l->outputs[1] = find_maxima(l, &s);
    return l->status;
}

/* The sum of powers is a mean that counts all taps, times their number. */
static lw_status lower_lp_pool(lw_lowering *l)
{
    sliding s;
    LW_TRY(read_sliding(l, NULL, &s));
    const double p = (double)lw_int_attribute(l->node, "p", 2);
    double taps = 1;
    for (lw_window *window = s.windows; window < s.windows + s.axes; window++) {
        taps *= (double)window->size;
        window->pad_after += LW_MAX(window->overhang, 0);
        window->overhang = LW_MIN(window->overhang, 0);
    }
    const lw_view powers =
        lw_expr_with_scalar(l, LW_POWER, lw_expr_function(l, LW_ABS, l->inputs[0]), p);
    const lw_view means =
        pool(l, (lw_pooling){.reduction = LW_REDUCE_MEAN, .count_padding = true}, powers, &s);
    l->outputs[0] =
        lw_expr_with_scalar(l, LW_POWER, lw_expr_with_scalar(l, LW_MULTIPLY, means, taps), 1 / p);
    return l->status;
}

const lw_operator lw_windows_operators[] = {
    {LW_OPERATOR("AveragePool", pool, 1), .variant = LW_REDUCE_MEAN, .check = lw_check_window,
     .role = LW_ROLE_LAYER},
    {LW_OPERATOR("Conv", conv, 2), .constant_inputs = LW_ALL_BUT_FIRST, .check = lw_check_window,
     .site = LW_SITE_CONV, .packs_weights = true, .role = LW_ROLE_LAYER},
    {LW_OPERATOR("FusedConv", fused_conv, 2), .constant_inputs = 1 << 1 | 1 << 2,
     .check = lw_check_window, .site = LW_SITE_CONV, .packs_weights = true, .is_microsoft = true},
    {LW_OPERATOR("LpPool", lp_pool, 1), .check = lw_check_window},
    {LW_OPERATOR("MaxPool", pool, 1), .variant = LW_REDUCE_MAX, .check = lw_check_window,
     .many_outputs = true, .role = LW_ROLE_LAYER},
    {0},
};
