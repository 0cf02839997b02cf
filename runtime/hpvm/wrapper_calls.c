/* The calls that HPVM's compiler generates, which take their knobs from the current config. */
#include "runtime/hpvm/control.h"

typedef struct pooling {
    int kind, size_h, size_w; /* a size of 0 for none */
    hpvm_window window;
} pooling;

/* The numbers of activations in HPVM's calls, and their names in config files. */
enum { TANH, RELU, CLIPPED_RELU };
static const char *const activation_types[] = {"tanh", "relu", "clipped_relu"};

static const char *pool_type(int kind)
{
    return kind == 0 ? "pool_max" : kind == 1 ? "pool_mean" : "pool_min";
}

/* Runs a layer with its activation, which `layer` does not have yet, and its optional pool. */
static void *fused_layer(const char *label, hpvm_layer layer, int activation, float low, float high,
                         pooling pool)
{
    hpvm_node node = {{layer.dense ? "mul" : "conv", "add"}, .count = 1 + (layer.bias != NULL)};
    layer.activation = hpvm_activation(activation, low, high);
    if (activation >= 0)
        node.types[node.count++] = activation_types[activation];
    const size_t fused = node.count;
    if (pool.size_h > 0)
        node.types[node.count++] = pool_type(pool.kind);
    hpvm_look_up(&node, hpvm.call, label);
    hpvm_tensor *result = hpvm_start_layer(&layer, &node, fused);
    if (pool.size_h <= 0)
        return result;
    hpvm_begin_on(node.on_gpu[fused], hpvm.call, "Pool");
    hpvm_tensor *pooled = hpvm_pool(result, pool.kind, pool.size_h, pool.size_w, pool.window);
    freeTensor(result);
    hpvm_end(pooled);
    hpvm_profile_op(node.types[fused], &node.knobs[fused], NULL);
    return pooled;
}

static hpvm_layer layer_of(const char *call, void *x, void *w, void *bias, hpvm_window window)
{
    hpvm.call = call;
    return (hpvm_layer){hpvm_tensor_of(x), hpvm_tensor_of(w), bias ? hpvm_tensor_of(bias) : NULL,
                        .window = window};
}

void *wrapper_ConvLayer2(const char *node, void *x, void *w, void *bias, HPVM_PAD_STRIDE,
                         int pool_kind, int window_h, int window_w, int pool_pad_h, int pool_pad_w,
                         int pool_stride_h, int pool_stride_w, int activation, float low,
                         float high)
{
    const hpvm_layer layer =
        layer_of(__func__, x, w, bias, (hpvm_window){pad_h, pad_w, stride_h, stride_w});
    const pooling pool = {
        pool_kind, window_h, window_w, {pool_pad_h, pool_pad_w, pool_stride_h, pool_stride_w}};
    return fused_layer(node, layer, activation, low, high, pool);
}

void *wrapper_ConvLayer(const char *node, void *x, void *w, void *bias, HPVM_PAD_STRIDE,
                        int pool_kind, int window, int activation, float low, float high)
{
    const hpvm_layer layer =
        layer_of(__func__, x, w, bias, (hpvm_window){pad_h, pad_w, stride_h, stride_w});
    return fused_layer(node, layer, activation, low, high,
                       (pooling){pool_kind, window, window, {0, 0, window, window}});
}

void *wrapper_FCLayer(const char *node, void *x, void *w, void *bias, int activation, float low,
                      float high)
{
    hpvm_layer layer = layer_of(__func__, x, w, bias, (hpvm_window){0});
    layer.dense = true;
    return fused_layer(node, layer, activation, low, high, (pooling){0});
}

void *wrapper_tensorGroupConvolution(const char *node, HPVM_CONV)
{
    hpvm_layer layer =
        layer_of(__func__, x, w, NULL, (hpvm_window){pad_h, pad_w, stride_h, stride_w});
    layer.groups = groups;
    layer.flipped = mode == 0;
    hpvm_node ops = {{"group_conv"}, .count = 1};
    hpvm_look_up(&ops, __func__, node);
    return hpvm_start_layer(&layer, &ops, 1);
}

void *wrapper_tensorPooling(const char *node, HPVM_POOL)
{
    const hpvm_node op = hpvm_begin_op(__func__, node, pool_type(kind), "Pool");
    return hpvm_end_op(&op, hpvm_pool(hpvm_tensor_of(x), kind, window_h, window_w,
                                      (hpvm_window){pad_h, pad_w, stride_h, stride_w}));
}

void *wrapper_tensorBatchNorm(const char *node, HPVM_BATCH_NORM)
{
    const hpvm_node op = hpvm_begin_op(__func__, node, "batchnorm", "BatchNorm");
    hpvm_batch_norm(hpvm_tensor_of(x), (void *const[]){gamma, beta, mean, variance}, epsilon);
    return hpvm_end_op(&op, x);
}

void *wrapper_tensorAdd(const char *node, void *x, void *b)
{
    if (hpvm_fuse_add(__func__, node, x, b))
        return x;
    const hpvm_node op = hpvm_begin_op(__func__, node, "add", "Add");
    return hpvm_end_op(&op, hpvm_combine(hpvm_tensor_of(x), LW_ADD, hpvm_tensor_of(b), x));
}

static void *activate(const char *call, const char *label, void *x, int number, float low,
                      float high)
{
    const char *type = activation_types[number];
    const lw_activation activation = hpvm_activation(number, low, high);
    if (hpvm_fuse_activation(call, label, type, x, activation))
        return x;
    const hpvm_node op = hpvm_begin_op(call, label, type, number == TANH ? "Tanh" : "Relu");
    return hpvm_end_op(&op, hpvm_activate(hpvm_tensor_of(x), activation, x));
}

void *wrapper_tensorRelu(const char *node, void *x)
{
    return activate(__func__, node, x, RELU, 0, 0);
}

void *wrapper_tensorClippedRelu(const char *node, void *x, float low, float high)
{
    return activate(__func__, node, x, CLIPPED_RELU, low, high);
}

void *wrapper_tensorTanh(const char *node, void *x)
{
    return activate(__func__, node, x, TANH, 0, 0);
}

void *wrapper_tensorSoftmax(const char *node, void *x)
{
    const hpvm_node op = hpvm_begin_op(__func__, node, "softmax", "Softmax");
    hpvm_softmax(hpvm_tensor_of(x));
    return hpvm_end_op(&op, x);
}
