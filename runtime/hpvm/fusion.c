/*
 * A layer with no activation waits for the next calls. If they add a residual to its result, or
 * activate it, that happens in the layer's kernel. Any other use of a tensor runs it first.
 */
#include "runtime/hpvm/control.h"

/* The fields of a tensor that a client may change without any call. */
typedef struct header {
    Dimension dims;
    size_t sizes[4];
    data_location_t placement;
} header;

enum { INPUT, WEIGHTS, BIAS, RESIDUAL, OPERANDS };

static struct {
    hpvm_tensor *result; /* NULL while no layer waits */
    const char *call;
    hpvm_layer layer;
    hpvm_node node;
    header headers[OPERANDS]; /* as they were at the call */
    hpvm_tensor freed_input;  /* holds the values of an input that the client has freed */
} waiting;

static void take_operand(hpvm_tensor *tensor, header *h)
{
    hpvm_to_device(tensor);
    *h = (header){{LW_MIN(tensor->abi.dims.num_dims, 4), h->sizes}, .placement = DEVICE};
    for (int axis = 0; axis < h->dims.num_dims; axis++)
        h->sizes[axis] = tensor->abi.dims.dim_sizes[axis];
}

static void swap_header(size_t operand)
{
    const hpvm_layer *layer = &waiting.layer;
    hpvm_tensor *const operands[] = {layer->x, layer->w, layer->bias, layer->residual};
    header *h = &waiting.headers[operand];
    if (!operands[operand])
        return;
    Tensor *tensor = &operands[operand]->abi;
    const Tensor was = *tensor;
    tensor->dims = h->dims;
    tensor->data_placement = h->placement;
    h->dims = was.dims;
    h->placement = was.data_placement;
}

/* Values that lie in `host_data` are within the client's reach, so they must be read at once. */
static bool may_wait(const hpvm_tensor *tensor)
{
    return tensor->abi.data_placement != HOST && tensor->buffer;
}

/* The ops that follow the layer run inside its kernel, so the profile gives them no time. */
void hpvm_flush(void)
{
    hpvm_tensor *result = waiting.result;
    if (!result)
        return;
    waiting.result = NULL;
    const char *call = hpvm.call;
    const hpvm_node *node = &waiting.node;
    for (size_t i = 0; i < OPERANDS; i++)
        swap_header(i);
    hpvm_begin_on(node->on_gpu[0], waiting.call, waiting.layer.dense ? "Mul" : "Conv");
    hpvm_prepare_for_switches(&waiting.layer, node);
    lw_promise_cost model = {0, 0};
    hpvm_end(hpvm_run_layer(&waiting.layer, node->knobs[0], result, &model));
    hpvm_profile_op(node->types[0], node->knobs,
                    node->knobs[0].swing ? &(lw_spending){model.seconds * 1e3, model.joules * 1e3}
                                         : NULL);
    for (size_t op = 1; op < node->count; op++)
        hpvm_profile_op(node->types[op], &node->knobs[op], &(lw_spending){0, 0});
    for (size_t i = OPERANDS; i-- > 0;)
        swap_header(i);
    freeTensor(&waiting.freed_input);
    hpvm.call = call;
}

void hpvm_before_freeing(hpvm_tensor *tensor)
{
    hpvm_layer *layer = &waiting.layer;
    if (!waiting.result || tensor != layer->x || tensor == layer->w || tensor == layer->bias ||
        tensor == layer->residual) {
        hpvm_flush();
        return;
    }
    hpvm_drop_kernels(tensor);
    waiting.freed_input = *tensor;
    layer->x = &waiting.freed_input;
    tensor->buffer = tensor->abi.host_data = NULL;
}

hpvm_tensor *hpvm_start_layer(const hpvm_layer *layer, const hpvm_node *node, size_t ops)
{
    hpvm_tensor *result = hpvm_new_layer_result(layer, node->knobs[0]);
    const bool waits = layer->activation.function == LW_IDENTITY && may_wait(layer->x);
    take_operand(layer->x, &waiting.headers[INPUT]);
    take_operand(layer->w, &waiting.headers[WEIGHTS]);
    if (layer->bias)
        take_operand(layer->bias, &waiting.headers[BIAS]);
    waiting.result = result;
    waiting.call = hpvm.call;
    waiting.layer = *layer;
    waiting.node = *node;
    waiting.node.count = ops;
    if (!waits)
        hpvm_flush();
    return result;
}

/* Appends an op on `x` to the waiting layer, unless the config puts them on different devices. */
static bool join(const char *call, const char *label, const char *type, const hpvm_tensor *x)
{
    hpvm_node *node = &waiting.node;
    hpvm_node op = {{type}, .count = 1};
    if (!x || x != waiting.result)
        return false;
    hpvm_look_up(&op, call, label);
    if (hpvm.has_gpu && op.on_gpu[0] != node->on_gpu[0])
        return false;
    node->types[node->count] = type;
    node->knobs[node->count++] = op.knobs[0];
    return true;
}

bool hpvm_fuse_add(const char *call, const char *label, const hpvm_tensor *x, hpvm_tensor *b)
{
    if (!x || x != waiting.result || waiting.layer.residual || !b || b == x || !may_wait(b))
        return false;
    const lw_shape shapes[] = {hpvm_shape(x), hpvm_shape(b)};
    if (!lw_shape_equal(&shapes[0], &shapes[1]) || !join(call, label, "add", x))
        return false;
    take_operand(waiting.layer.residual = b, &waiting.headers[RESIDUAL]);
    return true;
}

bool hpvm_fuse_activation(const char *call, const char *label, const char *type,
                          const hpvm_tensor *x, lw_activation activation)
{
    if (!join(call, label, type, x))
        return false;
    waiting.layer.activation = activation;
    hpvm_flush();
    return true;
}
