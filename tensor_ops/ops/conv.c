/* Convolution, with its bias and residual, under perforation and filter sampling. */
#include "tensor_ops/ops/common.h"

size_t lw_filter_size(const lw_op *op)
{
    return op->conv.channels * (size_t)(op->conv.rows.size * op->conv.columns.size);
}

size_t lw_conv_weight_count(const lw_op *op)
{
    return op->kind == LW_OP_CONV ? lw_filter_size(op) * op->conv.filters : 0;
}

bool lw_is_depthwise(const lw_op *op)
{
    return op->kind == LW_OP_CONV && op->conv.groups > 1 && op->conv.channels == 1 &&
           op->conv.filters == op->conv.groups;
}

bool lw_is_dense(const lw_op *op)
{
    return op->kind == LW_OP_CONV && op->conv.groups == 1 && !op->knobs.subsampling &&
           op->conv.rows.size * op->conv.columns.size == 1 &&
           lw_shape_span(&op->inputs->shape, 1, 3) * lw_shape_span(&op->output.shape, 1, 3) == 1 &&
           op->conv.rows.pad_before + op->conv.columns.pad_before == 0;
}

static lw_status infer(lw_op *op, lw_error *err)
{
    lw_conv *conv = &op->conv;
    LW_TRY(lw_expect_inputs(op, op->input_count > 1 ? 2 : 1, 4, err));
    const size_t channels = (size_t)op->inputs[0].shape.dims[3];
    if (conv->groups == 0 || channels % conv->groups != 0 || conv->filters % conv->groups != 0)
        return lw_fail(err, LW_INVALID, "%zu groups do not divide %zu channels and %zu filters",
                       conv->groups, channels, conv->filters);
    conv->channels = channels / conv->groups;
    LW_TRY(lw_infer_windows(op, (int64_t)conv->filters, err));
    if (op->input_count > 1 && !lw_shape_equal(&op->inputs[1].shape, &op->output.shape))
        return lw_fail(err, LW_INVALID, "its residual is %s, and its result %s",
                       lw_shape_text(&op->inputs[1].shape).text,
                       lw_shape_text(&op->output.shape).text);
    return LW_OK;
}

/* One output before perforation and bias. */
static double correlate(const lw_op *op, const size_t *at)
{
    const lw_conv *conv = &op->conv;
    const int64_t *in = op->inputs[0].shape.dims;
    const size_t group = at[3] / (conv->filters / conv->groups);
    const size_t taps = (size_t)(conv->rows.size * conv->columns.size);
    double sum = 0;
    for (size_t tap = 0; tap < taps; tap++) {
        int64_t y = 0;
        int64_t x = 0;
        if (!lw_find_tap(op, at, tap, &y, &x))
            continue;
        const float *pixel = (const float *)op->inputs[0].data + group * conv->channels +
                             (((int64_t)at[0] * in[1] + y) * in[2] + x) * in[3];
        for (size_t c = 0; c < conv->channels; c++)
            if (!lw_is_tap_dropped(&op->knobs, c, tap, taps))
                sum += (double)conv->weights[(at[3] * conv->channels + c) * taps + tap] * pixel[c];
    }
    return sum * lw_tap_scale(&op->knobs);
}

static double correlate_or_interpolate(const lw_op *op, const size_t *at)
{
    const int axis = lw_perforated_axis(&op->knobs);
    const size_t extent = (size_t)op->output.shape.dims[axis];
    if (axis == 0 || !lw_is_perforated(&op->knobs, at[axis], extent))
        return correlate(op, at);
    size_t before[] = {at[0], at[1], at[2], at[3]};
    size_t after[] = {at[0], at[1], at[2], at[3]};
    before[axis] = at[axis] == 0 ? 1 : at[axis] - 1;
    after[axis] = at[axis] == extent - 1 ? extent - 2 : at[axis] + 1;
    return (correlate(op, before) + correlate(op, after)) / 2;
}

static lw_number element(const lw_op *op, const size_t *at)
{
    return lw_real(correlate_or_interpolate(op, at) + (op->conv.bias ? op->conv.bias[at[3]] : 0) +
                   (op->input_count > 1 ? lw_input_at(op, 1, at).real : 0));
}

static bool same(const lw_op *a, const lw_op *b)
{
    return lw_have_same_filters(a, b) &&
           lw_same_bytes(&a->conv.input_levels, &b->conv.input_levels, sizeof(lw_levels));
}

static double macs(const lw_op *op)
{
    return (double)lw_filter_size(op);
}

const lw_op_info lw_op_conv = {.name = "conv",
                               .needs_floats = true,
                               .fuses_activation = true,
                               .infer = infer,
                               .element = element,
                               .macs_per_element = macs,
                               .parameter_bytes = LW_PARAMETERS_UP_TO(conv.columns),
                               .same = same,
                               .source = lw_window_source,
                               .region = lw_window_region,
                               .crop = lw_crop_window};
