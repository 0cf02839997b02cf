/* Finds LayerNorm and RMSNorm, as x times the reciprocal root of its mean square. */
#include "runtime/passes/rewrite.h"

/* A place on the way back from a result. An activation may be fused into the node that it follows.
 */
typedef struct cursor {
    size_t value;
    bool is_past_activation;
} cursor;

static bool pass_function(const lw_rewriter *r, cursor *c, lw_function function)
{
    const lw_node *node = r->producers[c->value];
    if (!node || c->is_past_activation || node->op.activation.function != function)
        return false;
    *c = node->op.kind == LW_OP_ACTIVATION ? (cursor){node->inputs[0], false}
                                           : (cursor){c->value, true};
    return true;
}

static const lw_node *node_at(const lw_rewriter *r, cursor c, lw_op_kind kind)
{
    const lw_node *node = r->producers[c.value];
    return c.is_past_activation && node->op.kind == kind ? node
                                                         : lw_plain_producer(r, c.value, kind);
}

/* Passes `number` (op) x if `side` is 0, and else x (op) `number`. */
static bool pass_constant(const lw_rewriter *r, cursor *c, lw_arithmetic arithmetic, size_t side,
                          float number)
{
    const lw_node *node = node_at(r, *c, LW_OP_BINARY);
    float found = 0;
    if (!node || node->op.arithmetic != arithmetic ||
        !lw_read_scalar(&node->op.inputs[side], &found) || found != number)
        return false;
    *c = (cursor){node->inputs[!side], false};
    return true;
}

static bool pass_root(const lw_rewriter *r, cursor *c, bool is_divisor)
{
    if (!is_divisor && pass_constant(r, c, LW_POWER, 1, -0.5F))
        return true;
    return (is_divisor || pass_function(r, c, LW_RECIPROCAL) ||
            pass_constant(r, c, LW_DIVIDE, 0, 1)) &&
           (pass_function(r, c, LW_SQRT) || pass_constant(r, c, LW_POWER, 1, 0.5F));
}

static float pass_epsilon(const lw_rewriter *r, cursor *c)
{
    const lw_node *norm = node_at(r, *c, LW_OP_BATCH_NORM);
    if (!norm || norm->op.output.shape.dims[1] != 1 || norm->op.norm.scale[0] != 1)
        return 0;
    *c = (cursor){norm->inputs[0], false};
    return norm->op.norm.shift[0];
}

/* Passes a mean of each of the rows. */
static bool pass_mean(const lw_rewriter *r, cursor *c, const lw_shape *rows)
{
    const lw_node *mean = node_at(r, *c, LW_OP_REDUCE);
    if (!mean || mean->op.reduction != LW_REDUCE_MEAN ||
        !lw_shape_equal(&mean->op.inputs->shape, rows))
        return false;
    *c = (cursor){mean->inputs[0], false};
    return true;
}

static bool pass_square(const lw_rewriter *r, cursor *c)
{
    const lw_node *node = node_at(r, *c, LW_OP_BINARY);
    if (!node || node->op.arithmetic != LW_MULTIPLY || node->inputs[0] != node->inputs[1] ||
        !lw_shape_equal(&node->op.inputs[0].shape, &node->op.inputs[1].shape))
        return pass_constant(r, c, LW_POWER, 1, 2);
    *c = (cursor){node->inputs[0], false};
    return true;
}

/* Whether input `side` has one value for each of some contiguous rows, which `rows` then gets. */
static bool has_row_statistic(const lw_op *op, size_t side, lw_shape *rows)
{
    const lw_shape *shape = &op->output.shape;
    const size_t count = lw_shape_count(&op->inputs[side].shape);
    int leading = 0;
    while (leading < shape->rank && op->inputs[side].shape.dims[leading] == shape->dims[leading])
        leading++;
    *rows = LW_SHAPE((int64_t)count, (int64_t)lw_shape_span(shape, leading, shape->rank), 1);
    return lw_shape_span(shape, 0, leading) == count &&
           lw_shape_equal(&op->inputs[!side].shape, shape);
}

/* The x of which `value` is x less the mean of each row; LW_NONE if it is not. */
static size_t find_uncentred(const lw_rewriter *r, size_t value, const lw_shape *rows)
{
    const lw_node *node = lw_plain_producer(r, value, LW_OP_BINARY);
    lw_shape own;
    if (!node || node->op.arithmetic != LW_SUBTRACT || !has_row_statistic(&node->op, 1, &own))
        return LW_NONE;
    cursor c = {node->inputs[1], false};
    return lw_shape_equal(&own, rows) && pass_mean(r, &c, rows) && c.value == node->inputs[0]
               ? c.value
               : LW_NONE;
}

static lw_status try_side(lw_rewriter *r, lw_node *node, size_t side)
{
    const bool divides = node->op.arithmetic == LW_DIVIDE && side == 1;
    lw_operand rows = {0};
    cursor c = {node->inputs[side], false};
    if (!(divides || node->op.arithmetic == LW_MULTIPLY) ||
        !has_row_statistic(&node->op, side, &rows.shape) || !pass_root(r, &c, divides))
        return LW_OK;
    const float epsilon = pass_epsilon(r, &c);
    if (!pass_mean(r, &c, &rows.shape) || !pass_square(r, &c))
        return LW_OK;
    /* Some exporters subtract the mean twice: for the variance, and for the result. */
    const size_t x = find_uncentred(r, c.value, &rows.shape);
    const size_t scaled = node->inputs[!side];
    if ((scaled != c.value && (x == LW_NONE || find_uncentred(r, scaled, &rows.shape) != x)) ||
        r->graph->values[scaled].data)
        return LW_OK;
    const lw_op norm = {LW_OP_LAYER_NORM, 1, &rows, .activation = node->op.activation,
                        .layer_norm = {x != LW_NONE, .epsilon = epsilon}};
    return lw_redefine(r, node, norm, x != LW_NONE ? &x : &scaled);
}

lw_status lw_find_layer_norm(lw_rewriter *r, lw_node *node)
{
    for (size_t side = 0; side < 2 && node->op.kind == LW_OP_BINARY && lw_op_is_float(&node->op);
         side++)
        LW_TRY(try_side(r, node, side));
    return LW_OK;
}

lw_status lw_fold_affine(lw_rewriter *r, lw_node *node)
{
    lw_node *norm = node->op.kind == LW_OP_BATCH_NORM
                        ? lw_private_producer(r, node->inputs[0], LW_OP_LAYER_NORM)
                        : NULL;
    if (!norm || norm->op.activation.function != LW_IDENTITY || norm->op.layer_norm.affine.scale ||
        !lw_shape_equal(&norm->op.output.shape, &node->op.output.shape))
        return LW_OK;
    norm->op.layer_norm.affine = node->op.norm;
    norm->op.activation = node->op.activation;
    lw_absorb(r, norm, node);
    return LW_OK;
}
