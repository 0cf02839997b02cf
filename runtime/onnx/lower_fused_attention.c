/* The nodes into which ONNX Runtime's optimiser, and so Optimum, fuses a transformer. */
#include <float.h>
#include <math.h>

#include "runtime/onnx/expressions.h"

static lw_view input_or_none(const lw_lowering *l, size_t input)
{
    return lw_has_input(l, input) ? l->inputs[input] : (lw_view){.value = LW_NONE};
}

/* Bools that broadcast to [batch, 1, queries, keys]. A list has each sample's end, or also its
 * start. */
static lw_view read_padding(lw_lowering *l, lw_view mask, int64_t batch, int64_t keys)
{
    mask = lw_expr_cast(l, mask, LW_I64);
    const int64_t *dims = mask.shape.dims;
    if (mask.shape.rank == 2 || mask.shape.rank == 3)
        return lw_expr_reshape(
            l, lw_expr_compare(l, LW_LESS, lw_expr_scalar(l, mask, 0), mask),
            LW_SHAPE(dims[0], 1, mask.shape.rank == 3 ? dims[1] : 1, dims[mask.shape.rank - 1]));
    if (mask.shape.rank != 1 || (dims[0] != batch && dims[0] != 2 * batch))
        LW_STEP(
            l, lw_unsupported(l, "a mask of %s is not supported", lw_shape_text(&mask.shape).text));
    const lw_shape each = LW_SHAPE(batch, 1, 1, 1);
    const lw_view key = lw_expr_range(l, keys, 0);
    const lw_view ends = dims[0] == batch ? mask : lw_expr_part(l, mask, 0, 0, batch);
    const lw_view before_end = lw_expr_compare(l, LW_LESS, key, lw_expr_reshape(l, ends, each));
    if (dims[0] == batch)
        return before_end;
    const lw_view starts = lw_expr_reshape(l, lw_expr_part(l, mask, 0, batch, batch), each);
    return lw_expr_binary(l, LW_MINIMUM, before_end,
                          lw_expr_compare(l, LW_LESS_OR_EQUAL, starts, key));
}

/* All of [batch, heads, tokens, size]. `padding` and `bias` may have no value. */
static lw_status attend(lw_lowering *l, const lw_view *qkv, lw_view padding, lw_view bias)
{
    LW_TRY(l->status);
    const int64_t queries = qkv[0].shape.dims[2];
    const int64_t keys = qkv[1].shape.dims[2];
    const float given = lw_float_attribute(l->node, "scale", 0);
    const lw_view zero = lw_expr_scalar(l, qkv[0], 0);
    lw_view mask = {.value = LW_NONE};
    if (padding.value != LW_NONE)
        mask = lw_expr_where(
            l, read_padding(l, padding, qkv[0].shape.dims[0], keys), zero,
            lw_expr_scalar(l, zero, lw_float_attribute(l->node, "mask_filter_value", -1e4F)));
    if (lw_int_attribute(l->node, "unidirectional", 0)) {
        const lw_view position =
            lw_expr_with_scalar(l, LW_ADD, lw_expr_range(l, queries, 1), (double)(keys - queries));
        mask = lw_expr_where(
            l, lw_expr_compare(l, LW_LESS_OR_EQUAL, lw_expr_range(l, keys, 0), position),
            mask.value == LW_NONE ? zero : mask, lw_expr_scalar(l, zero, -FLT_MAX));
    }
    lw_view scores = lw_expr_with_scalar(
        l, LW_MULTIPLY, lw_expr_matmul(l, qkv[0], lw_expr_move_axis(l, qkv[1], 3, 2)),
        given != 0 ? given : 1 / sqrtf((float)qkv[0].shape.dims[3]));
    const lw_shape shape = scores.shape;
    scores = mask.value == LW_NONE ? scores : lw_expr_add(l, scores, mask);
    scores = bias.value == LW_NONE ? scores : lw_expr_add(l, scores, bias);
    if (l->status == LW_OK && !lw_shape_equal(&scores.shape, &shape))
        return lw_invalid(l, "its masks do not broadcast to %s", lw_shape_text(&shape).text);
    LW_STEP(l, lw_apply_along(l, &scores, (lw_op){.kind = LW_OP_SOFTMAX}, 1U << 3));
    l->outputs[0] = lw_join_heads(l, lw_expr_matmul(l, scores, qkv[2]));
    return l->status;
}

static lw_view after_past(lw_lowering *l, lw_view past, lw_view now)
{
    if (past.shape.rank != 4)
        LW_STEP(l, lw_invalid(l, "its past is %s", lw_shape_text(&past.shape).text));
    return lw_expr_concat(l, (lw_view[]){past, now}, 2, 2);
}

lw_status lw_attend_to_packed(lw_lowering *l, lw_view packed, size_t padding, size_t past,
                              size_t bias)
{
    const lw_ints sizes = lw_ints_attribute(l->node, "qkv_hidden_sizes");
    const int64_t heads = lw_int_attribute(l->node, "num_heads", 0);
    LW_TRY(l->status);
    if (lw_int_attribute(l->node, "do_rotary", 0) ||
        lw_int_attribute(l->node, "past_present_share_buffer", 0))
        return lw_unsupported(l, "do_rotary and past_present_share_buffer are not supported");
    if (packed.shape.rank != 3 || (sizes.count != 0 && sizes.count != 3) ||
        (lw_has_input(l, past) &&
         (l->inputs[past].shape.rank != 5 || l->inputs[past].shape.dims[0] != 2)))
        return lw_invalid(l, "its input, its sizes or its past are not valid");
    l->b.site = NULL; /* the layer is the projection */
    lw_view qkv[3];
    int64_t left = packed.shape.dims[2];
    for (size_t i = 0; i < 3; i++) {
        const int64_t size = sizes.count ? sizes.values[i] : packed.shape.dims[2] / 3;
        if (size < 1 || size > left)
            return lw_invalid(l, "its weights have too few columns for its sizes");
        qkv[i] =
            lw_split_heads(l, lw_expr_part(l, packed, 2, packed.shape.dims[2] - left, size), heads);
        left -= size;
        if (i == 0 || !lw_has_input(l, past))
            continue;
        const int64_t *dims = l->inputs[past].shape.dims;
        qkv[i] =
            after_past(l,
                       lw_expr_reshape(l, lw_expr_part(l, l->inputs[past], 0, (int64_t)i - 1, 1),
                                       LW_SHAPE(dims[1], dims[2], dims[3], dims[4])),
                       qkv[i]);
    }
    if (lw_needs_output(l, 1))
        l->outputs[1] = lw_expr_concat(
            l, (lw_view[]){lw_expr_unsqueeze(l, qkv[1], 0), lw_expr_unsqueeze(l, qkv[2], 0)}, 2, 0);
    return attend(l, qkv, input_or_none(l, padding), input_or_none(l, bias));
}

static lw_status lower_projecting_attention(lw_lowering *l)
{
    enum { X, WEIGHTS, BIAS, PADDING, PAST, SCORE_BIAS };
    if (l->inputs[X].shape.rank != 3 || l->inputs[WEIGHTS].shape.rank != 2)
        return lw_invalid(l, "its input needs three axes, and its weights two");
    lw_view packed = lw_expr_matmul(l, l->inputs[X], l->inputs[WEIGHTS]);
    packed = lw_has_input(l, BIAS) ? lw_expr_add(l, packed, l->inputs[BIAS]) : packed;
    return lw_attend_to_packed(l, packed, PADDING, PAST, SCORE_BIAS);
}

static lw_status lower_multi_head_attention(lw_lowering *l)
{
    enum { BIAS = 3, PADDING, SCORE_BIAS, PAST_KEYS, PAST_VALUES, PAST_LENGTH };
    if (l->inputs[0].shape.rank != 3 || lw_has_input(l, PAST_LENGTH) || lw_needs_output(l, 3))
        return lw_unsupported(
            l, "packed inputs, a shared buffer and the output of scores are not supported");
    lw_view qkv[3];
    int64_t first_bias = 0;
    for (size_t i = 0; i < 3; i++) {
        qkv[i] = l->inputs[i];
        /* Keys and values that come as heads have their bias already. */
        if (lw_has_input(l, BIAS) && qkv[i].shape.rank == 3) {
            const lw_shape *bias = &l->inputs[BIAS].shape;
            if (bias->rank != 1 || first_bias + qkv[i].shape.dims[2] > bias->dims[0])
                return lw_invalid(l, "its bias is %s", lw_shape_text(bias).text);
            qkv[i] = lw_expr_add(
                l, qkv[i], lw_expr_part(l, l->inputs[BIAS], 0, first_bias, qkv[i].shape.dims[2]));
            first_bias += qkv[i].shape.dims[2];
        }
        qkv[i] = lw_split_heads(l, qkv[i], lw_int_attribute(l->node, "num_heads", 0));
        if (i > 0 && lw_has_input(l, PAST_KEYS + i - 1))
            qkv[i] = after_past(l, l->inputs[PAST_KEYS + i - 1], qkv[i]);
        if (i > 0)
            lw_set_result(l, i, qkv[i]);
    }
    return attend(l, qkv, input_or_none(l, PADDING), input_or_none(l, SCORE_BIAS));
}

/* The rows of a matrix, as [the indices' shape, width]. */
static lw_view look_up(lw_lowering *l, lw_view table, lw_view indices)
{
    lw_shape shape = indices.shape;
    if (table.shape.rank != 2 || shape.rank != 2)
        LW_STEP(l, lw_invalid(l, "its tables and indices need two axes"));
    LW_STEP(l, lw_take(l, &table, 0, indices));
    return lw_expr_reshape(l, table, LW_SHAPE(shape.dims[0], shape.dims[1], table.shape.dims[1]));
}

static lw_view count_positions(lw_lowering *l, int64_t count)
{
    return lw_expr_reshape(l, lw_expr_range(l, count, 0), LW_SHAPE(1, count));
}

static lw_status lower_cached_rotary_embedding(lw_lowering *l)
{
    enum { X, POSITIONS, COSINES, SINES };
    const lw_shape *shape = &l->inputs[X].shape;
    const int64_t pairs = l->inputs[COSINES].shape.rank == 2 ? l->inputs[COSINES].shape.dims[1] : 0;
    const int64_t heads = lw_int_attribute(l->node, "num_heads", 0);
    if (pairs == 0 || shape->rank < 3)
        return lw_invalid(l, "its input or its cosines are not valid");
    const lw_view x = lw_split_heads(l, l->inputs[X], heads ? heads : shape->dims[2] / (2 * pairs));
    lw_view positions = lw_expr_indices(l, POSITIONS);
    if (positions.shape.rank < 2) /* the first one alone */
        positions = lw_expr_add(l, count_positions(l, x.shape.dims[2]), positions);
    const lw_view cosines = lw_expr_unsqueeze(l, look_up(l, l->inputs[COSINES], positions), 1);
    return lw_rotate_heads(l, x, cosines,
                           lw_expr_unsqueeze(l, look_up(l, l->inputs[SINES], positions), 1));
}

static lw_status lower_embed_layer_norm(lw_lowering *l)
{
    enum { IDS, SEGMENT_IDS, WORDS, PLACES, SEGMENTS, SCALE, SHIFT, MASK, PLACE_IDS };
    if (!lw_has_input(l, WORDS) || !lw_has_input(l, PLACES) || !lw_has_input(l, SCALE) ||
        !lw_has_input(l, SHIFT) || lw_has_input(l, SEGMENT_IDS) != lw_has_input(l, SEGMENTS))
        return lw_invalid(l, "an input is missing");
    const lw_view ids = lw_expr_indices(l, IDS);
    lw_view sum = look_up(l, l->inputs[WORDS], ids);
    LW_TRY(l->status);
    const lw_view places = lw_has_input(l, PLACE_IDS) ? lw_expr_indices(l, PLACE_IDS)
                                                      : count_positions(l, ids.shape.dims[1]);
    sum = lw_expr_add(l, sum, look_up(l, l->inputs[PLACES], places));
    if (lw_has_input(l, SEGMENTS))
        sum = lw_expr_add(l, sum, look_up(l, l->inputs[SEGMENTS], lw_expr_indices(l, SEGMENT_IDS)));
    l->outputs[0] = sum;
    LW_TRY(l->status);
    LW_TRY(lw_standardise(l, 1U << 2, true, 1e-12F));
    l->outputs[0] =
        lw_expr_add(l, lw_expr_multiply(l, l->outputs[0], l->inputs[SCALE]), l->inputs[SHIFT]);
    lw_set_result(l, 2, sum);
    if (!lw_needs_output(l, 1))
        return l->status;
    const lw_view mask = lw_has_input(l, MASK) ? lw_expr_indices(l, MASK)
                                               : lw_expr_with_scalar(l, LW_MULTIPLY, ids, 0);
    if (mask.shape.rank != 2)
        return lw_invalid(l, "its mask needs two axes");
    const lw_view lengths = lw_expr_reduce(l, LW_REDUCE_SUM, mask, 1U << 1);
    l->outputs[1] =
        lw_expr_cast(l, lw_expr_reshape(l, lengths, LW_SHAPE(mask.shape.dims[0])), LW_I32);
    return l->status;
}

const lw_operator lw_fused_attention_operators[] = {
    {LW_OPERATOR("Attention", projecting_attention, 2), .site = LW_SITE_MATMUL,
     .packs_weights = true, .many_outputs = true, .is_microsoft = true},
    {LW_OPERATOR("EmbedLayerNormalization", embed_layer_norm, 1), .many_outputs = true,
     .is_microsoft = true},
    {LW_OPERATOR("MultiHeadAttention", multi_head_attention, 3), .many_outputs = true,
     .is_microsoft = true},
    {LW_OPERATOR("RotaryEmbedding", cached_rotary_embedding, 4), .is_microsoft = true},
    {0},
};
