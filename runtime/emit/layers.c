/* The graph's ops that HPVM has calls for. */
#include <math.h>

#include "base/arith.h"
#include "runtime/emit/translation.h"

/* Whether HPVM's padding, which is the same on both sides, gives the same number of outputs. */
static bool can_pad_evenly(const lw_window *window, int64_t extent, int64_t positions)
{
    lw_window even = *window;
    even.pad_after = even.pad_before;
    return lw_window_positions(&even, extent) == positions;
}

/* Takes the padding out of the window, into a call of its own. */
static lw_status pad_beforehand(lw_translation *t, int axis, lw_window *window, int64_t positions,
                                float value)
{
    const int64_t before = window->pad_before;
    const int64_t after = lw_window_start(window, (size_t)positions - 1) + window->size -
                          lw_current_shape(t).dims[axis];
    window->pad_before = 0;
    return lw_pad_current(t, axis, before, LW_MAX(after, 0), value);
}

static lw_status make_padding_even(lw_translation *t, int axis, lw_window *window,
                                   int64_t positions, float value)
{
    if (window->dilation != 1)
        return lw_cannot(t, "HPVM's calls have no dilation");
    return can_pad_evenly(window, lw_current_shape(t).dims[axis], positions)
               ? LW_OK
               : pad_beforehand(t, axis, window, positions, value);
}

static lw_shape channels_first(const lw_shape *image)
{
    return LW_SHAPE(image->dims[0], image->dims[3], image->dims[1], image->dims[2]);
}

static lw_status add_per_channel(lw_translation *t, const float *values, size_t *out)
{
    return lw_add_variable(t, LW_SHAPE(1, lw_current_shape(t).dims[1], 1, 1), values, out);
}

static lw_status add_bias(lw_translation *t, const float *values)
{
    size_t bias = 0;
    LW_TRY(add_per_channel(t, values, &bias));
    return lw_add_in_place(t, "wrapper_tensorAdd", "add", bias);
}

static lw_status convolve(lw_translation *t, const lw_op *op)
{
    lw_op loaded = *op;
    LW_TRY(lw_load_weights(&loaded, &t->program->pool, t->b.err));
    lw_conv conv = loaded.conv;
    const lw_shape result = channels_first(&op->output.shape);
    LW_TRY(make_padding_even(t, 2, &conv.rows, result.dims[2], 0));
    LW_TRY(make_padding_even(t, 3, &conv.columns, result.dims[3], 0));
    const int64_t depth = lw_current_shape(t).dims[1] / (int64_t)conv.groups;
    const bool grouped = conv.groups > 1;
    lw_statement call = {grouped ? "wrapper_tensorGroupConvolution" : "wrapper_ConvLayer2",
                         grouped ? "group_conv" : "conv", .operand_count = 2};
    LW_TRY(lw_add_variable(t, LW_SHAPE(result.dims[1], depth, conv.rows.size, conv.columns.size),
                           conv.weights, &call.operands[1]));
    char groups[32] = "";
    if (grouped)
        snprintf(groups, sizeof groups, ", 1, %zu", conv.groups);
    LW_TRY(lw_add_statement(t, call, result, ", %d, %d, %d, %d%s", (int)conv.rows.pad_before,
                            (int)conv.columns.pad_before, (int)conv.rows.stride,
                            (int)conv.columns.stride, groups));
    return conv.bias ? add_bias(t, conv.bias) : LW_OK;
}

static lw_status multiply(lw_translation *t, const lw_op *op)
{
    const lw_shape input = lw_current_shape(t);
    const size_t depth = (size_t)op->inputs[0].shape.dims[3];
    const size_t columns = (size_t)op->output.shape.dims[3];
    if (t->views[t->node->inputs[0]].shape.rank != 2 || lw_int_attribute(t->node, "transA", 0))
        return lw_cannot(t, "HPVM's product takes one row for each sample");
    lw_op loaded = *op;
    LW_TRY(lw_load_weights(&loaded, &t->program->pool, t->b.err));
    float *matrix = lw_pool_alloc(&t->program->pool, depth * columns, sizeof *matrix);
    if (!matrix)
        return lw_out_of_memory(t->b.err);
    for (size_t i = 0; i < depth * columns; i++)
        matrix[i] = loaded.conv.weights[i % columns * depth + i / columns];
    lw_pool_free(&t->program->pool, loaded.conv.weights);
    lw_statement call = {"wrapper_FCLayer", "mul", .operand_count = 2};
    LW_TRY(lw_add_variable(t, LW_SHAPE(1, 1, (int64_t)depth, (int64_t)columns), matrix,
                           &call.operands[1]));
    return lw_add_statement(t, call, LW_SHAPE(input.dims[0], (int64_t)columns), "%s", "");
}

/* The share of a window's taps that a mean counts. */
static float counted_share(const lw_window *window, size_t position, int64_t extent,
                           bool count_padding)
{
    const int64_t start = lw_window_start(window, position);
    const int64_t end =
        LW_MIN(start + window->size, extent + (count_padding ? window->pad_after : 0));
    return (float)LW_MAX(end - (count_padding ? start : LW_MAX(start, 0)), 1) / (float)window->size;
}

/* After a separate zero padding, a mean has divided by the whole window. This corrects it. */
static lw_status correct_means(lw_translation *t, const lw_op *op)
{
    const int64_t *in = op->inputs[0].shape.dims;
    const size_t height = (size_t)op->output.shape.dims[1];
    const size_t width = (size_t)op->output.shape.dims[2];
    float *shares = lw_pool_alloc(&t->program->pool, height * width, sizeof *shares);
    if (!shares)
        return lw_out_of_memory(t->b.err);
    bool needed = false;
    for (size_t i = 0; i < height * width; i++) {
        shares[i] = counted_share(&op->pool.rows, i / width, in[1], op->pool.count_padding) *
                    counted_share(&op->pool.columns, i % width, in[2], op->pool.count_padding);
        needed |= shares[i] != 1;
    }
    if (!needed)
        return LW_OK;
    lw_statement divide = {"leeway_tensorArithmetic", .operand_count = 2};
    LW_TRY(lw_add_variable(t, LW_SHAPE(1, 1, (int64_t)height, (int64_t)width), shares,
                           &divide.operands[1]));
    return lw_add_statement(t, divide, lw_current_shape(t), ", \"div\"");
}

lw_status lw_add_pool(lw_translation *t, const lw_pooling *pool, lw_shape result)
{
    const bool mean = pool->reduction == LW_REDUCE_MEAN;
    const lw_statement call = {"wrapper_tensorPooling", .op = mean ? "pool_mean" : "pool_max"};
    return lw_add_statement(t, call, result, ", %d, %d, %d, %d, %d, %d, %d", mean,
                            (int)pool->rows.size, (int)pool->columns.size,
                            (int)pool->rows.pad_before, (int)pool->columns.pad_before,
                            (int)pool->rows.stride, (int)pool->columns.stride);
}

static lw_status translate_pool(lw_translation *t, const lw_op *op)
{
    lw_pooling p = op->pool;
    p.rows.overhang = p.columns.overhang = 0; /* HPVM has no ceil mode, so pad instead */
    const int64_t *in = op->inputs[0].shape.dims;
    const lw_shape result = channels_first(&op->output.shape);
    const bool mean = p.reduction == LW_REDUCE_MEAN;
    /* HPVM's mean never counts padding. */
    const bool corrected =
        mean && (p.count_padding || !can_pad_evenly(&p.rows, in[1], result.dims[2]) ||
                 !can_pad_evenly(&p.columns, in[2], result.dims[3]));
    for (int axis = 2; axis <= 3; axis++) {
        lw_window *window = axis == 2 ? &p.rows : &p.columns;
        if (corrected)
            LW_TRY(pad_beforehand(t, axis, window, result.dims[axis], 0));
        LW_TRY(make_padding_even(t, axis, window, result.dims[axis], -INFINITY));
    }
    LW_TRY(lw_add_pool(t, &p, result));
    return corrected ? correct_means(t, op) : LW_OK;
}

/* Scale and shift are HPVM's gamma and beta, over a mean of 0 and a variance of 1. */
static lw_status normalise(lw_translation *t, const lw_op *op)
{
    enum { GAMMA, BETA, MEAN, VARIANCE, PARTS };
    const size_t channels = (size_t)lw_current_shape(t).dims[1];
    const size_t given = (size_t)op->output.shape.dims[1];
    float *values = lw_pool_alloc(&t->program->pool, channels, PARTS * sizeof *values);
    if (!values)
        return lw_out_of_memory(t->b.err);
    bool is_bias = t->node->type->site == LW_SITE_MATMUL;
    for (size_t c = 0; c < channels; c++) {
        values[GAMMA * channels + c] = op->norm.scale[c % given];
        values[BETA * channels + c] = op->norm.shift[c % given];
        values[VARIANCE * channels + c] = 1;
        is_bias &= op->norm.scale[c % given] == 1;
    }
    if (is_bias)
        return add_bias(t, values + BETA * channels);
    lw_statement call = {"wrapper_tensorBatchNorm", "batchnorm", .operand_count = 1 + PARTS,
                         .in_place = true};
    for (size_t part = 0; part < PARTS; part++)
        LW_TRY(add_per_channel(t, values + part * channels, &call.operands[1 + part]));
    return lw_add_statement(t, call, lw_current_shape(t), ", 0.0");
}

static lw_status activate(lw_translation *t, lw_activation f)
{
    const lw_shape shape = lw_current_shape(t);
    const lw_literal a = lw_float_literal(f.a);
    const lw_literal b = lw_float_literal(f.b);
    if (f.function == LW_TANH)
        return lw_add_in_place(t, "wrapper_tensorTanh", "tanh", LW_NONE);
    if (f.function == LW_CLAMP && f.a == 0 && f.b == INFINITY)
        return lw_add_in_place(t, "wrapper_tensorRelu", "relu", LW_NONE);
    if (f.function == LW_CLAMP)
        return lw_add_statement(
            t, (lw_statement){"wrapper_tensorClippedRelu", "clipped_relu", .in_place = true}, shape,
            ", %s, %s", a.text, b.text);
    const bool has_parameters =
        f.function == LW_LEAKY_RELU || f.function == LW_HARD_SIGMOID || f.function == LW_ELU;
    return lw_add_statement(t, (lw_statement){.function = "leeway_tensorFunction"}, shape,
                            ", \"%s\", %s, %s", lw_function_names[f.function],
                            has_parameters ? a.text : "0", has_parameters ? b.text : "0");
}

lw_status lw_translate_op(lw_translation *t, const lw_op *op)
{
    const bool slides =
        op->kind == LW_OP_POOL || (op->kind == LW_OP_CONV && t->node->type->site == LW_SITE_CONV);
    if (slides && t->views[t->node->inputs[0]].shape.rank != 4)
        return lw_cannot(t, "HPVM's windows slide along two axes");
    switch (op->kind) {
    case LW_OP_CONV:
        return slides ? convolve(t, op) : multiply(t, op);
    case LW_OP_POOL:
        return translate_pool(t, op);
    case LW_OP_BATCH_NORM:
        return normalise(t, op);
    case LW_OP_ACTIVATION:
        return activate(t, op->activation);
    case LW_OP_LRN:
        return lw_add_statement(
            t, (lw_statement){.function = "tensorLRN"}, lw_current_shape(t), ", %d, %s, %s, %s",
            (int)op->lrn.size, lw_float_literal(op->lrn.alpha).text,
            lw_float_literal(op->lrn.beta).text, lw_float_literal(op->lrn.bias).text);
    case LW_OP_SELECT: /* a change of layout, which the runtime makes by itself */
        return LW_OK;
    default:
        return lw_cannot(t, "HPVM's calls cannot express its %s", lw_op_info_of(op)->name);
    }
}
