/* The simulated PROMISE accelerator, called directly: its two steps, and layers made of them. */
#include "hpvm/leeway_ops.h"
#include "runtime/hpvm/ops.h"

void *quantizeTensorPromise(void *x, float low, float high)
{
    hpvm_begin_on(false, __func__, NULL);
    const float *values = hpvm_values(hpvm_tensor_of(x), HPVM_NCHW);
    lw_promise_quantise(values, ((Tensor *)x)->num_elems, low, high, hpvm_overwrite(x, HPVM_NCHW));
    return hpvm_end(x);
}

void *addPromiseError(void *x, int swing)
{
    hpvm_begin_on(false, __func__, NULL);
    if (swing < 0 || swing > LW_MOST_SWING)
        hpvm_fail("swing %d is not from 0 to %d", swing, LW_MOST_SWING);
    const float *values = hpvm_values(hpvm_tensor_of(x), HPVM_NCHW);
    lw_promise_add_error(values, ((Tensor *)x)->num_elems, swing, &hpvm.random,
                         hpvm_overwrite(x, HPVM_NCHW));
    return hpvm_end(x);
}

static void *quantised_copy(void *tensor, float low, float high)
{
    if (!tensor)
        return NULL;
    Tensor *copy = quantizeTensorPromise(leeway_tensorClone(tensor), low, high);
    copy->dims.num_dims = LW_MIN(((Tensor *)tensor)->dims.num_dims, 4); /* a clone has four */
    return copy;
}

/* `layer` has copies of the operands, which it frees. */
static void *run_layer(const char *call, hpvm_layer layer, int swing)
{
    addPromiseError(hpvm_tensor_of(layer.x), swing);
    hpvm_begin_on(false, call, layer.dense ? "Mul" : "Conv");
    hpvm_tensor_of(layer.w); /* aborts if there are no weights */
    void *result = hpvm_end(hpvm_run_layer(&layer, (lw_knobs){0}, NULL, NULL));
    freeTensor(layer.x);
    freeTensor(layer.w);
    freeTensor(layer.bias);
    return result;
}

#define QUANTISED_OPERANDS                                              \
    quantised_copy(x, x_low, x_high), quantised_copy(w, w_low, w_high), \
        quantised_copy(bias, bias_low, bias_high)

void *ConvLayer_PROMISE(HPVM_RANGED_OPERANDS, HPVM_PAD_STRIDE, int pool_kind, int window,
                        int activation, float low, float high, int swing)
{
    hpvm.call = __func__;
    const lw_activation function = hpvm_activation(activation, low, high);
    const hpvm_layer layer = {QUANTISED_OPERANDS, .window = {pad_h, pad_w, stride_h, stride_w},
                              .activation = function};
    void *result = run_layer(__func__, layer, swing);
    if (window > 0)
        result = tensorPooling(result, pool_kind, window, window, 0, 0, window, window);
    return quantizeTensorPromise(result, low, high);
}

void *FCLayer_PROMISE(HPVM_RANGED_OPERANDS, int activation, float low, float high, int swing)
{
    hpvm.call = __func__;
    const lw_activation function = hpvm_activation(activation, low, high);
    const hpvm_layer layer = {QUANTISED_OPERANDS, .dense = true, .activation = function};
    return quantizeTensorPromise(run_layer(__func__, layer, swing), low, high);
}
