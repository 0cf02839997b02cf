/* Joins channels from several images. It is a concat that also slices, upsamples or transposes. */
#include "tensor_ops/ops/common.h"

static size_t largest_of(const size_t *offsets, size_t count)
{
    size_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = LW_MAX(largest, offsets[i]);
    return largest;
}

static lw_status infer(lw_op *op, lw_error *err)
{
    const lw_joining *j = &op->joining;
    LW_TRY(lw_expect_inputs(op, LW_MIN(LW_MAX(op->input_count, 1), LW_MOST_JOINED), 2, err));
    lw_shape shape = LW_SHAPE(op->inputs->shape.dims[0], (int64_t)j->height, (int64_t)j->width, 0);
    for (size_t i = 0; i < op->input_count; i++) {
        const lw_image_part *part = &j->parts[i];
        const size_t last = largest_of(part->rows, j->height) +
                            largest_of(part->columns, j->width) +
                            (part->channels - 1) * part->channel_step;
        if (op->inputs[i].shape.dims[0] != shape.dims[0] ||
            last >= (size_t)op->inputs[i].shape.dims[1])
            return lw_fail(err, LW_INVALID, "its parts do not fit its images");
        shape.dims[3] += (int64_t)part->channels;
    }
    return lw_set_output(op, op->inputs, shape);
}

static lw_number element(const lw_op *op, const size_t *at)
{
    const lw_image_part *part = op->joining.parts;
    size_t channel = at[3];
    for (; channel >= part->channels; part++)
        channel -= part->channels;
    const size_t place = part->rows[at[1]] + part->columns[at[2]] + channel * part->channel_step;
    return lw_input_at(op, (size_t)(part - op->joining.parts),
                       (const size_t[LW_MAX_RANK]){at[0], place});
}

static bool same(const lw_op *a, const lw_op *b)
{
    bool is_same = true;
    for (size_t i = 0; i < a->input_count; i++) {
        const lw_image_part *x = &a->joining.parts[i];
        const lw_image_part *y = &b->joining.parts[i];
        is_same &= x->channels == y->channels && x->channel_step == y->channel_step &&
                   lw_same_bytes(x->rows, y->rows, a->joining.height * sizeof(size_t)) &&
                   lw_same_bytes(x->columns, y->columns, a->joining.width * sizeof(size_t));
    }
    return is_same;
}

const lw_op_info lw_op_join = {.name = "join",
                               .needs_floats = true,
                               .infer = infer,
                               .element = element,
                               .same = same,
                               .source = lw_batch_source};
