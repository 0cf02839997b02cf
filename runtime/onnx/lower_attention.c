/* Attention and rotary embeddings, as products, masks and a softmax. */
#include <inttypes.h>
#include <math.h>

#include "runtime/onnx/expressions.h"

enum { Q, K, V, MASK, PAST_K, PAST_V, VALID_KEYS };

lw_view lw_split_heads(lw_lowering *l, lw_view x, int64_t heads)
{
    const int64_t *dims = x.shape.dims;
    if (x.shape.rank == 3 && heads > 0)
        return lw_expr_move_axis(
            l, lw_expr_reshape(l, x, LW_SHAPE(dims[0], dims[1], heads, dims[2] / heads)), 2, 1);
    if (x.shape.rank != 4)
        LW_STEP(l, lw_invalid(l, "an input of %s needs four axes, or three and a number of heads",
                              lw_shape_text(&x.shape).text));
    return x;
}

static lw_view split_heads(lw_lowering *l, size_t input, const char *attribute)
{
    return lw_split_heads(l, l->inputs[input], lw_int_attribute(l->node, attribute, 0));
}

lw_view lw_join_heads(lw_lowering *l, lw_view x)
{
    const int64_t *dims = x.shape.dims;
    return lw_expr_reshape(l, lw_expr_move_axis(l, x, 1, 2),
                           LW_SHAPE(dims[0], dims[2], dims[1] * dims[3]));
}

static lw_view as_first_input(lw_lowering *l, lw_view heads)
{
    return l->inputs[0].shape.rank == 4 ? heads : lw_join_heads(l, heads);
}

/* The query heads of a group share one head of `right`, which broadcasts over them. */
static lw_view multiply_in_groups(lw_lowering *l, lw_view left, lw_view right)
{
    const int64_t *dims = left.shape.dims;
    const int64_t groups = right.shape.dims[1];
    if (groups == 0 || dims[1] % groups != 0)
        LW_STEP(l, lw_invalid(l, "%" PRId64 " query heads do not fit %" PRId64 " key heads",
                              dims[1], groups));
    if (l->status != LW_OK || groups == 0)
        return left;
    const lw_view grouped =
        lw_expr_reshape(l, left, LW_SHAPE(dims[0], groups, dims[1] / groups, dims[2], dims[3]));
    return lw_expr_reshape(l, lw_expr_matmul(l, grouped, lw_expr_unsqueeze(l, right, 2)),
                           LW_SHAPE(dims[0], dims[1], dims[2], right.shape.dims[3]));
}

/* Adds minus infinity to `*bias` where `is_allowed` is false. The bias starts without a value. */
static void forbid(lw_lowering *l, lw_view *bias, lw_view is_allowed)
{
    const lw_view never = lw_expr_scalar(l, l->inputs[Q], -INFINITY);
    *bias = lw_expr_where(l, is_allowed,
                          bias->value == LW_NONE ? lw_expr_scalar(l, never, 0) : *bias, never);
}

static lw_view make_bias(lw_lowering *l, int64_t queries, int64_t keys, int64_t past)
{
    lw_view bias = {.value = LW_NONE};
    if (lw_has_input(l, MASK)) {
        lw_view mask = l->inputs[MASK];
        const bool is_bool = !lw_dtype_is_float(mask.dtype);
        lw_view_raise_rank(&mask, LW_MAX(mask.shape.rank, 1));
        if (mask.shape.dims[mask.shape.rank - 1] < keys && l->model->info.opset >= 24)
            mask = lw_expr_slice(
                l, mask, (lw_slice){mask.shape.rank - 1, 0, 1, keys, is_bool ? 0 : -INFINITY});
        if (is_bool)
            forbid(l, &bias, lw_expr_cast(l, mask, LW_BOOL));
        else
            bias = mask;
    }
    const lw_view key = lw_expr_range(l, keys, 0);
    lw_view position = lw_expr_with_scalar(l, LW_ADD, lw_expr_range(l, queries, 1), (double)past);
    if (lw_has_input(l, VALID_KEYS)) {
        const lw_view valid = lw_expr_reshape(l, lw_expr_indices(l, VALID_KEYS),
                                              LW_SHAPE(l->inputs[Q].shape.dims[0], 1, 1, 1));
        forbid(l, &bias, lw_expr_compare(l, LW_LESS, key, valid));
        if (!lw_has_input(l, PAST_K))
            position = lw_expr_add(l, position,
                                   lw_expr_with_scalar(l, LW_SUBTRACT, valid, (double)queries));
    }
    const int64_t ahead = lw_int_attribute(l->node, "is_causal", 0)
                              ? 0
                              : lw_int_attribute(l->node, "right_window_size", -1);
    const int64_t behind = lw_int_attribute(l->node, "left_window_size", -1);
    if (ahead >= 0)
        forbid(l, &bias,
               lw_expr_compare(
                   l, LW_LESS_OR_EQUAL, key,
                   lw_expr_with_scalar(l, LW_ADD, position, (double)LW_MIN(ahead, INT32_MAX))));
    if (behind >= 0)
        forbid(l, &bias,
               lw_expr_compare(
                   l, LW_LESS_OR_EQUAL,
                   lw_expr_with_scalar(l, LW_SUBTRACT, position, (double)LW_MIN(behind, INT32_MAX)),
                   key));
    return bias;
}

/* A query whose keys are all masked attends to nothing, so its row of `scores` becomes zeros. */
static lw_view zero_blind_rows(lw_lowering *l, lw_view scores, lw_view bias)
{
    if (bias.value == LW_NONE || l->status != LW_OK)
        return scores;
    const lw_view largest = lw_expr_reduce(l, LW_REDUCE_MAX, bias, 1U << (bias.shape.rank - 1));
    const lw_view is_blind =
        lw_expr_compare(l, LW_EQUAL, largest, lw_expr_scalar(l, largest, -INFINITY));
    const lw_view any =
        lw_expr_reduce(l, LW_REDUCE_MAX, is_blind, lw_axes_from(0, is_blind.shape.rank));
    if (l->status != LW_OK || lw_read_condition(&l->b, &any) == 0)
        return scores;
    return lw_expr_where(l, is_blind, lw_expr_scalar(l, scores, 0), scores);
}

static lw_status lower_attention(lw_lowering *l)
{
    const lw_view q = split_heads(l, Q, "q_num_heads");
    lw_view k = split_heads(l, K, "kv_num_heads");
    lw_view v = split_heads(l, V, "kv_num_heads");
    const int64_t mode = lw_int_attribute(l->node, "qk_matmul_output_mode", 0);
    const bool has_past = lw_has_input(l, PAST_K);
    LW_TRY(l->status);
    if (mode < 0 || mode > 3 || has_past != lw_has_input(l, PAST_V) ||
        (has_past && (l->inputs[PAST_K].shape.rank != 4 || l->inputs[PAST_V].shape.rank != 4)))
        return lw_invalid(l, "its output mode, or its past keys and values, are not valid");
    k = has_past ? lw_expr_concat(l, (lw_view[]){l->inputs[PAST_K], k}, 2, 2) : k;
    v = has_past ? lw_expr_concat(l, (lw_view[]){l->inputs[PAST_V], v}, 2, 2) : v;
    const float scale = lw_float_attribute(l->node, "scale", 1 / sqrtf((float)q.shape.dims[3]));
    const float cap = lw_float_attribute(l->node, "softcap", 0);
    lw_view scores[4]; /* plain, capped, biased and normalised */
    scores[0] = multiply_in_groups(l, lw_expr_with_scalar(l, LW_MULTIPLY, q, scale),
                                   lw_expr_move_axis(l, k, 3, 2));
    scores[1] =
        cap > 0
            ? lw_expr_with_scalar(
                  l, LW_MULTIPLY,
                  lw_expr_function(l, LW_TANH, lw_expr_with_scalar(l, LW_DIVIDE, scores[0], cap)),
                  cap)
            : scores[0];
    const lw_view bias = make_bias(l, q.shape.dims[2], k.shape.dims[2],
                                   has_past ? l->inputs[PAST_K].shape.dims[2] : 0);
    scores[2] = bias.value == LW_NONE ? scores[1] : lw_expr_add(l, scores[1], bias);
    if (l->status == LW_OK && !lw_shape_equal(&scores[2].shape, &scores[1].shape))
        return lw_invalid(l, "its mask does not broadcast to %s",
                          lw_shape_text(&scores[1].shape).text);
    scores[3] = scores[2];
    LW_STEP(l, lw_apply_along(l, &scores[3], (lw_op){.kind = LW_OP_SOFTMAX}, 1U << 3));
    l->outputs[0] =
        as_first_input(l, zero_blind_rows(l, multiply_in_groups(l, scores[3], v), bias));
    scores[3] = mode == 3 ? zero_blind_rows(l, scores[3], bias) : scores[3];
    lw_set_result(l, 1, k);
    lw_set_result(l, 2, v);
    lw_set_result(l, 3, scores[mode]);
    return l->status;
}

/* Each token's cosines or sines, as [batch, 1, tokens, pairs]. */
static lw_view read_angles(lw_lowering *l, lw_view table, int64_t pairs)
{
    const size_t positions = 3;
    const lw_shape *ids = &l->inputs[lw_has_input(l, positions) ? positions : 1].shape;
    if (table.shape.rank != (lw_has_input(l, positions) ? 2 : 3) || ids->rank < 2)
        LW_STEP(l, lw_invalid(l, "its cosines and sines do not fit its positions"));
    if (lw_has_input(l, positions)) {
        lw_operand operands[] = {{.shape = LW_SHAPE(1, table.shape.dims[0], table.shape.dims[1])},
                                 {.shape = LW_SHAPE((int64_t)lw_shape_count(ids), 1, 1)}};
        table = lw_expr_op(
            l, (lw_op){LW_OP_GATHER, 2, operands, .indexing.grid = LW_SHAPE(table.shape.dims[0])},
            (lw_view[]){table, lw_expr_indices(l, positions)},
            LW_SHAPE((int64_t)lw_shape_count(ids), table.shape.dims[1]));
    }
    return lw_expr_reshape(l, table, LW_SHAPE(ids->dims[0], 1, ids->dims[1], pairs));
}

/* Lays the two of each pair side by side, or half the features apart. */
static lw_view pair_up(lw_lowering *l, lw_view first, lw_view second, bool interleaves)
{
    const int axis = 3 + interleaves;
    lw_shape shape = first.shape;
    shape.dims[3] *= 2;
    lw_view both[] = {lw_expr_unsqueeze(l, first, axis), lw_expr_unsqueeze(l, second, axis)};
    return lw_expr_reshape(l, lw_expr_concat(l, both, 2, axis), shape);
}

lw_status lw_rotate_heads(lw_lowering *l, lw_view x, lw_view cosines, lw_view sines)
{
    LW_TRY(l->status);
    const int64_t size = x.shape.dims[3];
    const int64_t pairs = cosines.shape.dims[3];
    const bool interleaves = lw_int_attribute(l->node, "interleaved", 0);
    if (2 * pairs > size)
        return lw_invalid(l, "it cannot rotate %" PRId64 " of %" PRId64 " features", 2 * pairs,
                          size);
    const lw_view front = 2 * pairs < size ? lw_expr_part(l, x, 3, 0, 2 * pairs) : x;
    lw_view halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = lw_expr_slice(
            l, front, (lw_slice){3, interleaves ? i : i * pairs, 1 + interleaves, pairs, 0});
    const lw_view turned =
        pair_up(l, lw_expr_function(l, LW_NEGATE, halves[1]), halves[0], interleaves);
    const lw_view own = lw_expr_multiply(l, front, pair_up(l, cosines, cosines, interleaves));
    lw_view parts[] = {
        lw_expr_add(l, own, lw_expr_multiply(l, turned, pair_up(l, sines, sines, interleaves))),
        lw_expr_part(l, x, 3, 2 * pairs, size - 2 * pairs)};
    l->outputs[0] = as_first_input(l, 2 * pairs < size ? lw_expr_concat(l, parts, 2, 3) : parts[0]);
    return l->status;
}

static lw_status lower_rotary_embedding(lw_lowering *l)
{
    const lw_view x = split_heads(l, 0, "num_heads");
    LW_TRY(l->status);
    const int64_t size = x.shape.dims[3];
    const int64_t given = lw_int_attribute(l->node, "rotary_embedding_dim", 0);
    const int64_t pairs = (given ? given : size) / 2;
    if (given < 0 || given > size)
        return lw_invalid(l, "it cannot rotate %" PRId64 " of %" PRId64 " features", given, size);
    const lw_view cosines = read_angles(l, l->inputs[1], pairs);
    return lw_rotate_heads(l, x, cosines, read_angles(l, l->inputs[2], pairs));
}

const lw_operator lw_attention_operators[] = {
    {LW_OPERATOR("Attention", attention, 3), .many_outputs = true},
    {LW_OPERATOR("RotaryEmbedding", rotary_embedding, 3)},
    {0},
};
