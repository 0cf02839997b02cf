/* Finds gates: GELU, SiLU and hard swish that are spelled out as x * gate(x), and SwiGLU. */
#include <math.h>

#include "runtime/passes/rewrite.h"

/* `value` * scale + shift. */
typedef struct affine {
    size_t value;
    float scale, shift;
} affine;

/* Skips back over a batch norm that has one scale and shift for all channels. */
static affine peel(const lw_rewriter *r, size_t value)
{
    const lw_node *norm = lw_private_producer(r, value, LW_OP_BATCH_NORM);
    if (!norm || norm->op.output.shape.dims[1] != 1)
        return (affine){value, 1, 0};
    return (affine){norm->inputs[0], norm->op.norm.scale[0], norm->op.norm.shift[0]};
}

static bool is_near(float value, float expected)
{
    return fabsf(value - expected) <= 1e-6F * fabsf(expected);
}

/* The f for which x * (gate(inner) * outer.scale + outer.shift) is `*factor` * f(x), if any. */
static lw_function recognise(const lw_activation *gate, affine inner, affine outer, float *factor)
{
    *factor = outer.scale;
    if (gate->function == LW_CLAMP && gate->a == 0 && gate->b == 6 && inner.scale == 1 &&
        inner.shift == 3 && outer.shift == 0) {
        *factor *= 6;
        return LW_HARD_SWISH;
    }
    if (inner.shift != 0)
        return LW_IDENTITY;
    if (gate->function == LW_ERF && is_near(inner.scale, (float)M_SQRT1_2) &&
        outer.shift == outer.scale) {
        *factor *= 2;
        return LW_GELU;
    }
    if (inner.scale != 1 || outer.shift != 0)
        return LW_IDENTITY;
    if (gate->function == LW_HARD_SIGMOID && is_near(gate->a, 1.0F / 6) && gate->b == 0.5F)
        return LW_HARD_SWISH;
    return gate->function == LW_SIGMOID ? LW_SILU : LW_IDENTITY;
}

/* Replaces the gate by the whole function, and the product by a scaling, which usually cancels. */
static lw_status replace(lw_rewriter *r, lw_node *product, lw_node *gate, lw_function function,
                         affine x)
{
    const float *factors = lw_pool_copy(&r->graph->pool, (float[]){x.scale, 0}, 2, sizeof(float));
    if (!factors)
        return lw_out_of_memory(r->err);
    gate->op.activation.function = function;
    gate->inputs[0] = x.value;
    r->readers[x.value]++;
    const lw_operand slabs = {
        .shape = LW_SHAPE((int64_t)lw_value_count(&r->graph->values[x.value]), 1, 1)};
    product->inputs[0] = gate->output;
    product->op.inputs[0] = slabs;
    product->op = (lw_op){.kind = LW_OP_BATCH_NORM,
                          .input_count = 1,
                          .inputs = product->op.inputs,
                          .output = slabs,
                          .norm = {factors, factors + 1}};
    return LW_OK;
}

lw_status lw_find_gated_activation(lw_rewriter *r, lw_node *node)
{
    const lw_op *op = &node->op;
    if (op->kind != LW_OP_BINARY || op->arithmetic != LW_MULTIPLY || !lw_op_is_float(op) ||
        !lw_shape_equal(&op->inputs[0].shape, &op->inputs[1].shape))
        return LW_OK;
    for (size_t side = 0; side < 2; side++) {
        affine x = peel(r, node->inputs[side]);
        const affine outer = peel(r, node->inputs[1 - side]);
        lw_node *gate = lw_private_producer(r, outer.value, LW_OP_ACTIVATION);
        if (!gate || x.shift != 0)
            continue;
        const affine inner = peel(r, gate->inputs[0]);
        float factor = 1;
        const lw_function function = recognise(&gate->op.activation, inner, outer, &factor);
        x.scale *= factor;
        if (function != LW_IDENTITY && inner.value == x.value)
            return replace(r, node, gate, function, x);
    }
    return LW_OK;
}

/* SwiGLU multiplies two dense layers. In the second one's shape, a backend can fuse the product. */
lw_status lw_find_gated_layer(lw_rewriter *r, lw_node *node)
{
    const lw_op *op = &node->op;
    if (op->kind != LW_OP_BINARY || op->arithmetic != LW_MULTIPLY || node == r->graph->nodes ||
        !lw_is_dense(&node[-1].op) || op->inputs[0].data || op->inputs[1].data ||
        !lw_shape_equal(&op->inputs[0].shape, &op->inputs[1].shape))
        return LW_OK;
    const size_t latest = node->inputs[1] == node[-1].output;
    if (node->inputs[latest] != node[-1].output)
        return LW_OK;
    lw_op product = *op;
    product.inputs = (lw_operand[]){node[-1].op.output, node[-1].op.output};
    return lw_redefine(r, node, product, (size_t[]){node->inputs[latest], node->inputs[!latest]});
}
