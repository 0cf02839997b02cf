/* LayerNorm and RMSNorm, of each row. */
#include "tensor_ops/ops/common.h"

static lw_status infer(lw_op *op, lw_error *err)
{
    LW_TRY(lw_infer_same_length(op, err));
    return op->output.shape.dims[2] == 1 ? LW_OK
                                         : lw_fail(err, LW_INVALID, "its rows are not contiguous");
}

static const char *evaluate(const lw_op *op, void *const *outputs)
{
    const lw_layer_norm *norm = &op->layer_norm;
    const size_t length = (size_t)op->output.shape.dims[1];
    for (size_t first = 0; first < lw_shape_count(&op->output.shape); first += length) {
        const float *row = (const float *)op->inputs->data + first;
        double mean = 0;
        double variance = norm->epsilon;
        for (size_t i = 0; norm->centres && i < length; i++)
            mean += row[i] / (double)length;
        for (size_t i = 0; i < length; i++)
            variance += (row[i] - mean) * (row[i] - mean) / (double)length;
        for (size_t i = 0; i < length; i++) {
            double x = (row[i] - mean) / sqrt(variance);
            x = norm->affine.scale ? x * norm->affine.scale[i] + norm->affine.shift[i] : x;
            lw_store_number(LW_F32, outputs[0], first + i,
                            lw_activate_number(&op->activation, lw_real(x)));
        }
    }
    return NULL;
}

static bool same(const lw_op *a, const lw_op *b)
{
    const lw_layer_norm *x = &a->layer_norm;
    const lw_layer_norm *y = &b->layer_norm;
    const size_t bytes = (size_t)a->output.shape.dims[1] * sizeof(float);
    return x->centres == y->centres && x->epsilon == y->epsilon &&
           lw_same_bytes(x->affine.scale, y->affine.scale, bytes) &&
           lw_same_bytes(x->affine.shift, y->affine.shift, bytes);
}

const lw_op_info lw_op_layer_norm = {.name = "layer norm",
                                     .needs_floats = true,
                                     .fuses_activation = true,
                                     .infer = infer,
                                     .evaluate = evaluate,
                                     .same = same,
                                     .source = lw_source_along};
