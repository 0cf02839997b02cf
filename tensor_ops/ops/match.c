/*
 * The matching of token merging (Bolya et al., 2023). The tokens that remain keep their order, and
 * a merged one gets its partner's slot among them. The first, a class token, is never merged.
 */
#include "tensor_ops/ops/common.h"

static lw_status infer(lw_op *op, lw_error *err)
{
    const size_t evens = lw_ceil_div(op->matching.tokens, 2);
    if (op->input_count != 2 || op->inputs[0].dtype != LW_F32 || op->inputs[1].dtype != LW_I64 ||
        lw_shape_count(&op->inputs[0].shape) != evens ||
        lw_shape_count(&op->inputs[1].shape) != evens || op->matching.merged >= evens)
        return lw_fail(err, LW_INVALID, "its scores do not fit its tokens");
    return lw_set_output(op, &op->inputs[1], LW_SHAPE(1, (int64_t)op->matching.tokens, 1));
}

static float rank_of(float score)
{
    return isnan(score) ? -INFINITY : score;
}

/* Of two equals, the earlier is merged first. */
static bool is_merged(const float *scores, size_t evens, size_t even, size_t merged)
{
    const float own = rank_of(scores[even]);
    size_t better = 0;
    for (size_t i = 1; i < evens && better < merged; i++)
        better += i < even ? rank_of(scores[i]) >= own : scores[i] > own;
    return even > 0 && better < merged;
}

static const char *evaluate(const lw_op *op, void *const *outputs)
{
    const size_t tokens = op->matching.tokens;
    const int64_t *partners = op->inputs[1].data;
    int64_t *slots = outputs[0];
    int64_t next = 0;
    for (size_t i = 0; i < tokens; i++)
        slots[i] = i % 2 == 0 && is_merged(op->inputs[0].data, lw_ceil_div(tokens, 2), i / 2,
                                           op->matching.merged)
                       ? -1
                       : next++;
    for (size_t i = 0; i < tokens; i += 2) {
        if (slots[i] < 0 && (uint64_t)partners[i / 2] >= tokens / 2)
            return LW_INDEX_FAULT;
        slots[i] = slots[i] < 0 ? slots[2 * partners[i / 2] + 1] : slots[i];
    }
    return NULL;
}

const lw_op_info lw_op_match = {.name = "match",
                                .infer = infer,
                                .evaluate = evaluate,
                                .parameter_bytes = LW_PARAMETERS_UP_TO(matching)};
