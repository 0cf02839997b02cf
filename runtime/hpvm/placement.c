/* Moving a tensor's values between the client and the runtime, and between layouts. */
#include <string.h>

#include "runtime/hpvm/tensors.h"

const lw_order *hpvm_order(hpvm_layout layout)
{
    static const lw_order channels_last = {{0, 2, 3, 1}};
    return layout == HPVM_NHWC ? &channels_last : &lw_row_major;
}

lw_shape hpvm_stored_shape(const lw_shape *shape, hpvm_layout layout)
{
    return lw_stored_shape(shape, hpvm_order(layout));
}

/* Whether NCHW and NHWC are the same for its shape. */
static bool has_one_layout(const hpvm_tensor *tensor)
{
    const lw_shape shape = hpvm_shape(tensor);
    return shape.dims[1] == 1 || shape.dims[2] * shape.dims[3] == 1;
}

static void change_layout(const hpvm_tensor *tensor, const float *from, hpvm_layout to_layout,
                          float *to)
{
    const lw_shape shape = hpvm_shape(tensor);
    const int64_t channels = shape.dims[1];
    const int64_t pixels = shape.dims[2] * shape.dims[3];
    const lw_shape planes = LW_SHAPE(shape.dims[0], channels, pixels);
    const lw_shape vectors = LW_SHAPE(shape.dims[0], pixels, channels);
    const lw_op op = {.kind = LW_OP_SELECT,
                      .input_count = 1,
                      .inputs = &(lw_operand){.shape = to_layout == HPVM_NHWC ? planes : vectors},
                      .output.shape = to_layout == HPVM_NHWC ? vectors : planes,
                      .select.axis = {0, 2, 1}};
    hpvm_run_op(&op, &from, to);
}

static void mark_changed(hpvm_tensor *tensor)
{
    static uint64_t last_version;
    tensor->version = ++last_version;
    hpvm_drop_kernels(tensor);
}

/* The client may have written to a tensor on the host, so any buffer of it is stale. */
void hpvm_to_device(hpvm_tensor *tensor)
{
    if (tensor->abi.data_placement != HOST && (tensor->host_is_current || tensor->buffer))
        return;
    hpvm_return_buffer(tensor->buffer);
    tensor->buffer = NULL;
    tensor->host_is_current = true;
    tensor->abi.data_placement = DEVICE;
    if (!tensor->packed_values ||
        memcmp(tensor->packed_values, tensor->abi.host_data, tensor->abi.size_in_bytes) != 0)
        mark_changed(tensor);
}

hpvm_layout hpvm_current_layout(const hpvm_tensor *tensor)
{
    return tensor->abi.data_placement != HOST && tensor->buffer && !has_one_layout(tensor)
               ? tensor->layout
               : HPVM_NCHW;
}

/* On the host, a tensor needs no buffer while its `host_data` is current. */
static void move_to_current_device(hpvm_tensor *tensor)
{
    if (hpvm_is_on_gpu(tensor->buffer) == hpvm.on_gpu)
        return;
    float *moved = hpvm.on_gpu || !tensor->host_is_current
                       ? hpvm_take_values(tensor->abi.size_in_bytes)
                       : NULL;
    if (moved)
        hpvm_copy(moved, tensor->buffer ? tensor->buffer : tensor->abi.host_data,
                  tensor->abi.size_in_bytes);
    tensor->layout = tensor->buffer ? tensor->layout : HPVM_NCHW;
    hpvm_return_buffer(tensor->buffer);
    tensor->buffer = moved;
}

static const float *values_in(hpvm_tensor *tensor, hpvm_layout layout)
{
    hpvm_to_device(tensor);
    move_to_current_device(tensor);
    const bool either = has_one_layout(tensor);
    if (tensor->buffer && (either || tensor->layout == layout))
        return tensor->buffer;
    if (!hpvm.on_gpu && tensor->host_is_current && (either || layout == HPVM_NCHW))
        return tensor->abi.host_data;
    float *changed = hpvm_take_values(tensor->abi.size_in_bytes);
    change_layout(tensor, tensor->buffer ? tensor->buffer : tensor->abi.host_data, layout, changed);
    hpvm_return_buffer(tensor->buffer);
    tensor->buffer = changed;
    tensor->layout = layout;
    return changed;
}

static hpvm_tensor *of_floats(hpvm_tensor *tensor)
{
    if (tensor->abi.data_type != float_type && tensor->abi.data_type != half_type)
        hpvm_fail("it takes float and half tensors, not type %d", tensor->abi.data_type);
    return tensor;
}

const float *hpvm_values(hpvm_tensor *tensor, hpvm_layout layout)
{
    return values_in(of_floats(tensor), layout);
}

const float *hpvm_parameters(hpvm_tensor *tensor)
{
    const bool was_on_gpu = hpvm_use_gpu(false);
    const float *values = hpvm_values(tensor, HPVM_NCHW);
    hpvm_use_gpu(was_on_gpu);
    return values;
}

const float *hpvm_planes(hpvm_tensor *tensor)
{
    return hpvm_is_complex(tensor) ? values_in(tensor, HPVM_NCHW) : hpvm_values(tensor, HPVM_NCHW);
}

float *hpvm_overwrite(hpvm_tensor *tensor, hpvm_layout layout)
{
    if (!tensor->buffer)
        tensor->buffer = hpvm_take_values(tensor->abi.size_in_bytes);
    tensor->layout = layout;
    tensor->host_is_current = false;
    mark_changed(tensor);
    return tensor->buffer;
}

void *hpvm_to_host(hpvm_tensor *tensor)
{
    Tensor *abi = &tensor->abi;
    hpvm_flush();
    if (abi->data_placement != HOST && !tensor->host_is_current && tensor->buffer) {
        const bool was_on_gpu = hpvm_use_gpu(false);
        if (hpvm_current_layout(tensor) == HPVM_NCHW) {
            hpvm_copy(abi->host_data, tensor->buffer, abi->size_in_bytes);
        } else {
            move_to_current_device(tensor);
            change_layout(tensor, tensor->buffer, HPVM_NCHW, abi->host_data);
        }
        hpvm_use_gpu(was_on_gpu);
    }
    if (!tensor->packed_values)
        hpvm_drop_kernels(tensor);
    hpvm_return_buffer(tensor->buffer);
    tensor->buffer = NULL;
    tensor->host_is_current = false;
    abi->data_placement = HOST;
    return abi->host_data;
}

float *hpvm_host_floats(void *handle)
{
    return hpvm_to_host(of_floats(hpvm_tensor_of(handle)));
}

void hpvm_request_tensor(void *tensor, int where)
{
    hpvm.call = __func__;
    if (where == HOST)
        hpvm_to_host(hpvm_tensor_of(tensor));
}

void changeTensorPlacement(Tensor *tensor, data_location_t where)
{
    hpvm.call = __func__;
    if (where == HOST)
        hpvm_to_host(hpvm_tensor_of(tensor));
    else
        hpvm_to_device(hpvm_tensor_of(tensor));
}

void hostToDeviceCopy(Tensor *tensor)
{
    changeTensorPlacement(tensor, DEVICE);
}

void deviceToHostCopy(Tensor *tensor)
{
    changeTensorPlacement(tensor, HOST);
}

void convertToFP16(Tensor *tensor)
{
    if (tensor)
        tensor->cur_type = half_type;
}

void convertToFP32(Tensor *tensor)
{
    if (tensor)
        tensor->cur_type = float_type;
}

void tensorCopy(void *source, void *destination)
{
    hpvm.call = __func__;
    hpvm_tensor *from = hpvm_tensor_of(source);
    const size_t bytes = from->abi.size_in_bytes;
    if (bytes != hpvm_tensor_of(destination)->abi.size_in_bytes)
        hpvm_fail("the tensors have %zu and %zu bytes", bytes,
                  ((Tensor *)destination)->size_in_bytes);
    const bool on_host = from->abi.data_placement == HOST;
    initTensorData(destination, on_host ? from->abi.host_data : (void *)values_in(from, HPVM_NCHW),
                   bytes);
}
