/* Norms that take their mean and variance from the sample itself. */
#include <inttypes.h>

#include "runtime/onnx/expressions.h"

/* The mean is the node's second output, if it has one. */
static void subtract_mean(lw_lowering *l, unsigned axes)
{
    LW_STEP(l, lw_view_gather_axes(&l->b, &l->outputs[0], axes, &(lw_shape){0}));
    const lw_view mean = lw_expr_reduce(l, LW_REDUCE_MEAN, l->outputs[0], axes);
    l->outputs[0] = lw_expr_binary(l, LW_SUBTRACT, l->outputs[0], mean);
    lw_set_result(l, 1, mean);
}

static lw_view root_mean_square(lw_lowering *l, unsigned axes, float epsilon)
{
    const lw_view mean =
        lw_expr_reduce(l, LW_REDUCE_MEAN, lw_expr_multiply(l, l->outputs[0], l->outputs[0]), axes);
    return lw_expr_function(l, LW_SQRT, lw_expr_with_scalar(l, LW_ADD, mean, epsilon));
}

/* Subtracts the mean first, so that a large mean cannot swamp the variance. */
lw_status lw_standardise(lw_lowering *l, unsigned axes, bool centres, float usual_epsilon)
{
    if (centres)
        subtract_mean(l, axes);
    const float epsilon = lw_float_attribute(l->node, "epsilon", usual_epsilon);
    const lw_view inverse = lw_expr_function(l, LW_RECIPROCAL, root_mean_square(l, axes, epsilon));
    l->outputs[0] = lw_expr_multiply(l, l->outputs[0], inverse);
    lw_set_result(l, centres ? 2 : 1, inverse);
    return l->status;
}

/* The scale is the second input and the shift the third. They are per channel if `per_channel`. */
static lw_status scale_and_shift(lw_lowering *l, bool per_channel)
{
    const lw_shape *shape = &l->outputs[0].shape;
    const lw_shape channels = {shape->rank - 1, {shape->dims[1], 1, 1, 1, 1, 1, 1, 1}};
    for (size_t i = 1; i <= 2 && lw_has_input(l, i); i++) {
        lw_view *part = &l->inputs[i];
        if (per_channel && lw_shape_count(&part->shape) != lw_shape_count(&channels))
            return lw_invalid(l, "'%s' is %s, and should have %" PRId64 " entries",
                              l->node->proto->input[i], lw_shape_text(&part->shape).text,
                              channels.dims[0]);
        if (per_channel)
            LW_TRY(lw_view_reshape(&l->b, part, &channels));
        LW_TRY(lw_combine(l, i == 1 ? LW_MULTIPLY : LW_ADD, &l->outputs[0], *part));
    }
    return LW_OK;
}

/* LayerNormalization, or RMSNormalization if `variant` is set. */
static lw_status lower_layer_norm(lw_lowering *l)
{
    const int rank = l->inputs[0].shape.rank;
    int axis = 0;
    LW_TRY(lw_resolve_axis(l, lw_int_attribute(l->node, "axis", -1), rank, &axis));
    LW_TRY(lw_standardise(l, lw_axes_from(axis, rank), !l->node->type->variant, 1e-5F));
    return scale_and_shift(l, false);
}

static lw_status lower_instance_norm(lw_lowering *l)
{
    LW_TRY(lw_need_channels(l));
    LW_TRY(lw_standardise(l, lw_axes_from(2, l->inputs[0].shape.rank), true, 1e-5F));
    return scale_and_shift(l, true);
}

static lw_status lower_group_norm(lw_lowering *l)
{
    LW_TRY(lw_need_channels(l));
    const lw_shape *input = &l->inputs[0].shape;
    const int64_t groups = lw_int_attribute(l->node, "num_groups", 0);
    if (groups < 1 || groups > input->dims[1] || input->dims[1] % groups != 0)
        return lw_invalid(l, "%" PRId64 " groups do not fit input %s", groups,
                          lw_shape_text(input).text);
    const lw_shape grouped = LW_SHAPE(input->dims[0], groups, input->dims[1] / groups,
                                      (int64_t)lw_shape_span(input, 2, input->rank));
    LW_TRY(lw_shape_check(&grouped, l->b.err));
    LW_TRY(lw_view_reshape(&l->b, &l->outputs[0], &grouped));
    LW_TRY(lw_standardise(l, lw_axes_from(2, grouped.rank), true, 1e-5F));
    /* Before opset 21 a group's channels shared their factors. */
    const bool per_group = l->model->info.opset < 21;
    if (per_group)
        LW_TRY(scale_and_shift(l, true));
    LW_TRY(lw_view_reshape(&l->b, &l->outputs[0], input));
    return per_group ? LW_OK : scale_and_shift(l, true);
}

/* The same on the sum of an input, a skip connection and perhaps a bias. */
static lw_status lower_skip_layer_norm(lw_lowering *l)
{
    const bool centres = !l->node->type->variant;
    const size_t bias = centres ? 4 : 3;
    if (l->inputs[0].shape.rank < 1)
        return lw_invalid(l, "it cannot normalise a scalar");
    lw_view sum = lw_expr_add(l, l->inputs[0], l->inputs[1]);
    l->outputs[0] = sum = lw_has_input(l, bias) ? lw_expr_add(l, sum, l->inputs[bias]) : sum;
    LW_TRY(l->status);
    LW_TRY(lw_standardise(l, 1U << (sum.shape.rank - 1), centres, 1e-12F));
    l->outputs[0] = lw_expr_multiply(l, l->outputs[0], l->inputs[2]);
    if (centres && lw_has_input(l, 3))
        l->outputs[0] = lw_expr_add(l, l->outputs[0], l->inputs[3]);
    lw_set_result(l, 3, sum);
    return lw_needs_output(l, 1) || lw_needs_output(l, 2)
               ? lw_unsupported(l, "its statistics are only for training")
               : l->status;
}

static lw_status lower_mean_variance_norm(lw_lowering *l)
{
    const lw_ints given = lw_ints_attribute(l->node, "axes");
    unsigned axes = 0;
    LW_TRY(lw_resolve_axes(l, given.given ? given : (lw_ints){(const int64_t[]){0, 2, 3}, 3, true},
                           l->inputs[0].shape.rank, &axes));
    axes = axes ? axes : lw_axes_from(0, l->inputs[0].shape.rank);
    subtract_mean(l, axes);
    const lw_view deviation = lw_expr_with_scalar(l, LW_ADD, root_mean_square(l, axes, 0),
                                                  lw_float_attribute(l->node, "epsilon", 1e-9F));
    l->outputs[0] = lw_expr_binary(l, LW_DIVIDE, l->outputs[0], deviation);
    return l->status;
}

/* A vector of zeros stays zero. */
static lw_status lower_lp_norm(lw_lowering *l)
{
    const lw_view x = l->inputs[0];
    const int64_t p = lw_int_attribute(l->node, "p", 2);
    int axis = 0;
    LW_TRY(lw_resolve_axis(l, lw_int_attribute(l->node, "axis", -1), x.shape.rank, &axis));
    if (p != 1 && p != 2)
        return lw_invalid(l, "p is 1 or 2, not %" PRId64, p);
    lw_view norm = lw_expr_reduce(
        l, LW_REDUCE_SUM, p == 1 ? lw_expr_function(l, LW_ABS, x) : lw_expr_multiply(l, x, x),
        1U << axis);
    norm = p == 1 ? norm : lw_expr_function(l, LW_SQRT, norm);
    const lw_view is_zero = lw_expr_compare(l, LW_EQUAL, norm, lw_expr_scalar(l, x, 0));
    l->outputs[0] =
        lw_expr_binary(l, LW_DIVIDE, x, lw_expr_where(l, is_zero, lw_expr_scalar(l, x, 1), norm));
    return l->status;
}

const lw_operator lw_norms_operators[] = {
    {LW_OPERATOR("GroupNormalization", group_norm, 3)},
    {LW_OPERATOR("InstanceNormalization", instance_norm, 3)},
    {LW_OPERATOR("LayerNormalization", layer_norm, 2), .many_outputs = true},
    {LW_OPERATOR("LpNormalization", lp_norm, 1)},
    {LW_OPERATOR("MeanVarianceNormalization", mean_variance_norm, 1)},
    {LW_OPERATOR("RMSNormalization", layer_norm, 2), .variant = true},
    {LW_OPERATOR("SimplifiedLayerNormalization", layer_norm, 2), .variant = true},
    {LW_OPERATOR("SkipLayerNormalization", skip_layer_norm, 3), .many_outputs = true,
     .is_microsoft = true},
    {LW_OPERATOR("SkipSimplifiedLayerNormalization", skip_layer_norm, 3), .variant = true,
     .many_outputs = true, .is_microsoft = true},
    {0},
};
