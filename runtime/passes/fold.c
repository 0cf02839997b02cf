/* Rules that fuse an op into the op before it, which saves a pass over the tensor. */
#include <math.h>

#include "runtime/passes/rewrite.h"

static size_t channels_of(const lw_op *norm)
{
    return (size_t)norm->output.shape.dims[1];
}

/* Folding multiplies factors together, which would turn infinities into NaN. */
static bool is_finite(const lw_op *norm)
{
    for (size_t c = 0; c < channels_of(norm); c++)
        if (!isfinite(norm->norm.scale[c]) || !isfinite(norm->norm.shift[c]))
            return false;
    return true;
}

static bool all_equal(const float *values, size_t count, float value)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] != value)
            return false;
    return true;
}

static lw_status merge_pair(lw_rewriter *r, lw_node *first, lw_node *second)
{
    const lw_op *a = &first->op;
    const lw_op *b = &second->op;
    const bool line_up = channels_of(a) == 1 || channels_of(b) == 1 ||
                         lw_shape_equal(&a->output.shape, &b->output.shape);
    if (!line_up || !is_finite(a) || !is_finite(b))
        return LW_OK;
    const lw_operand slabs = channels_of(a) == 1 ? b->output : a->output;
    const size_t channels = (size_t)slabs.shape.dims[1];
    float *factors = lw_pool_alloc(&r->graph->pool, channels, 2 * sizeof *factors);
    if (!factors)
        return lw_out_of_memory(r->err);
    for (size_t c = 0; c < channels; c++) {
        const size_t i = c % channels_of(a);
        const size_t j = c % channels_of(b);
        factors[c] = a->norm.scale[i] * b->norm.scale[j];
        factors[channels + c] =
            (float)((double)a->norm.shift[i] * b->norm.scale[j] + b->norm.shift[j]);
    }
    first->op.inputs[0].shape = first->op.output.shape = slabs.shape;
    first->op.norm = (lw_batch_norm){factors, factors + channels};
    lw_absorb(r, first, second);
    return LW_OK;
}

lw_status lw_merge_norms(lw_rewriter *r, lw_node *node)
{
    const lw_op *op = &node->op;
    if (op->kind != LW_OP_BATCH_NORM)
        return LW_OK;
    lw_node *before = lw_private_producer(r, node->inputs[0], LW_OP_BATCH_NORM);
    if (before)
        LW_TRY(merge_pair(r, before, node));
    if (all_equal(op->norm.scale, channels_of(op), 1) &&
        all_equal(op->norm.shift, channels_of(op), 0))
        lw_bypass(r, node);
    return LW_OK;
}

static lw_status scale_filters(lw_rewriter *r, lw_op *conv, const lw_op *norm)
{
    const size_t filters = conv->conv.filters;
    const size_t size = lw_filter_size(conv);
    lw_stored_weights scaled =
        conv->conv.weights ? (lw_stored_weights){{LW_F32, LW_SHAPE((int64_t)filters, (int64_t)size),
                                                  conv->conv.weights},
                                                 .steps = {size, 1}}
                           : *conv->conv.stored;
    float *scales = lw_pool_alloc(&r->graph->pool, filters, sizeof *scales);
    for (size_t i = 0; scales && i < filters; i++)
        scales[i] =
            norm->norm.scale[i % channels_of(norm)] * (scaled.scales ? scaled.scales[i] : 1);
    scaled.scales = scales;
    conv->conv.weights = NULL;
    conv->conv.stored = lw_pool_copy(&r->graph->pool, &scaled, 1, sizeof scaled);
    return scales && conv->conv.stored ? LW_OK : lw_out_of_memory(r->err);
}

/* A norm before a convolution cannot be folded, since its shift would meet padding and dropped
 * taps. */
lw_status lw_fold_norm(lw_rewriter *r, lw_node *node)
{
    const lw_op *norm = &node->op;
    lw_node *conv = lw_private_producer(r, node->inputs[0], LW_OP_CONV);
    if (norm->kind != LW_OP_BATCH_NORM || !conv || !is_finite(norm))
        return LW_OK;
    const size_t filters = (size_t)conv->op.output.shape.dims[3];
    const size_t channels = channels_of(norm);
    if (channels != 1 && (channels != filters || norm->output.shape.dims[2] != 1))
        return LW_OK;
    if (!all_equal(norm->norm.scale, channels, 1))
        LW_TRY(scale_filters(r, &conv->op, norm));
    float *bias = lw_pool_alloc(&r->graph->pool, filters, sizeof *bias);
    if (!bias)
        return lw_out_of_memory(r->err);
    for (size_t i = 0; i < filters; i++) {
        const double old = conv->op.conv.bias ? conv->op.conv.bias[i] : 0;
        bias[i] = (float)(old * norm->norm.scale[i % channels] + norm->norm.shift[i % channels]);
    }
    conv->op.conv.bias = bias;
    lw_absorb(r, conv, node);
    return LW_OK;
}

lw_status lw_fuse_residual(lw_rewriter *r, lw_node *node)
{
    const lw_op *op = &node->op;
    if (op->kind != LW_OP_BINARY || op->arithmetic != LW_ADD || op->inputs[0].data ||
        op->inputs[1].data || !lw_shape_equal(&op->inputs[0].shape, &op->inputs[1].shape))
        return LW_OK;
    /* If both operands come from convolutions, takes the later one, so that no node has to move. */
    lw_node *conv = NULL;
    size_t residual = LW_NONE;
    for (size_t i = 0; i < 2; i++) {
        lw_node *candidate = lw_private_producer(r, node->inputs[i], LW_OP_CONV);
        if (candidate && candidate->op.input_count == 1 && (!conv || candidate > conv)) {
            conv = candidate;
            residual = node->inputs[1 - i];
        }
    }
    if (!conv)
        return LW_OK;
    /* The convolution takes over the addition's arrays, which have room for two inputs. */
    node->inputs[0] = conv->inputs[0];
    node->inputs[1] = residual;
    node->op.inputs[0] = conv->op.inputs[0];
    node->op.inputs[1] = conv->op.output;
    conv->inputs = node->inputs;
    conv->op.inputs = node->op.inputs;
    conv->op.input_count = 2;
    lw_absorb(r, conv, node);
    return LW_OK;
}

lw_status lw_fuse_activation(lw_rewriter *r, lw_node *node)
{
    lw_node *before = r->producers[node->inputs[0]];
    if (node->op.kind != LW_OP_ACTIVATION || !before || r->readers[node->inputs[0]] != 1)
        return LW_OK;
    if (lw_op_info_of(&before->op)->fuses_activation && lw_op_is_float(&before->op) &&
        before->op.activation.function == LW_IDENTITY) {
        before->op.activation = node->op.activation;
        lw_absorb(r, before, node);
    }
    return LW_OK;
}
