/* Making and freeing tensors. */
#include "runtime/hpvm/tensors.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(void *) != 8 || (sizeof(Tensor) == 104 && offsetof(Tensor, host_data) == 48),
               "clients have this layout compiled in");

/* freeBatchMemory() frees the tracked tensors. The permanent list only quiets leak checkers. */
static hpvm_tensor *tracked;
static hpvm_tensor *permanent;

hpvm_tensor *hpvm_tensor_of(void *handle)
{
    hpvm_tensor *tensor = handle;
    hpvm_flush();
    if (!tensor || !tensor->abi.host_data)
        hpvm_fail(tensor ? "a tensor is used after freeTensor" : "a tensor is NULL");
    return tensor;
}

lw_shape hpvm_shape(const hpvm_tensor *tensor)
{
    lw_shape shape = LW_SHAPE(1, 1, 1, 1);
    for (int axis = 0; axis < LW_MIN(tensor->abi.dims.num_dims, 4); axis++)
        shape.dims[axis] = (int64_t)tensor->abi.dims.dim_sizes[axis];
    if (lw_shape_count(&shape) != tensor->abi.num_elems || tensor->abi.num_elems == 0)
        hpvm_fail("a tensor of %zu elements has the shape %s", tensor->abi.num_elems,
                  lw_shape_text(&shape).text);
    return shape;
}

bool hpvm_is_complex(const hpvm_tensor *tensor)
{
    return tensor->abi.data_type == float2_type || tensor->abi.data_type == half2_type;
}

static hpvm_tensor *create(int type, const lw_shape *shape, bool zeroed)
{
    static const size_t host_bytes[] = {[float_type] = 4, [double_type] = 8, [half_type] = 4,
                                        [int_type] = 1,   [float2_type] = 8, [half2_type] = 8};
    if (type < 0 || (size_t)type >= LW_COUNT(host_bytes))
        hpvm_fail("%d is no tensor type", type);
    hpvm_check(lw_shape_check(shape, &hpvm_error));
    hpvm_tensor *tensor = hpvm_need(calloc(1, sizeof *tensor));
    const size_t count = lw_shape_count(shape);
    const size_t bytes = count * host_bytes[type];
    /* A result's host memory is not zeroed, so its pages cost nothing until they are used. */
    tensor->abi = (Tensor){
        .data_type = type,
        .cur_type = type,
        .data_placement = HOST,
        .host_data = hpvm_need(zeroed ? calloc(LW_MAX(bytes, 1), 1) : malloc(LW_MAX(bytes, 1))),
        .num_elems = count,
        .size_in_bytes = bytes,
        .dims = {shape->rank, tensor->dim_sizes}};
    for (int axis = 0; axis < shape->rank; axis++)
        tensor->dim_sizes[axis] = (size_t)shape->dims[axis];
    tensor->next = tracked;
    tracked = tensor;
    return tensor;
}

hpvm_tensor *hpvm_new_empty_result(Tensor_type_t type, const lw_shape *shape)
{
    hpvm_tensor *tensor = create((int)type, shape, false);
    tensor->abi.data_placement = DEVICE;
    return tensor;
}

hpvm_tensor *hpvm_new_result(Tensor_type_t type, const lw_shape *shape, hpvm_layout layout)
{
    hpvm_tensor *tensor = hpvm_new_empty_result(type, shape);
    hpvm_overwrite(tensor, layout);
    return tensor;
}

void *create2DTensor(int type, size_t n, size_t c)
{
    hpvm.call = __func__;
    return create(type, &LW_SHAPE((int64_t)n, (int64_t)c), true);
}

void *create3DTensor(int type, size_t n, size_t c, size_t h)
{
    hpvm.call = __func__;
    return create(type, &LW_SHAPE((int64_t)n, (int64_t)c, (int64_t)h), true);
}

void *create4DTensor(int type, int format, size_t n, size_t c, size_t h, size_t w)
{
    hpvm.call = __func__;
    if (format != nchw)
        hpvm_fail("format %d is not nchw, the only one that HPVM's ops take", format);
    return create(type, &LW_SHAPE((int64_t)n, (int64_t)c, (int64_t)h, (int64_t)w), true);
}

void initTensorData(void *tensor, void *source, size_t bytes)
{
    hpvm.call = __func__;
    hpvm_tensor *target = hpvm_tensor_of(tensor);
    if (bytes > target->abi.size_in_bytes)
        hpvm_fail("%zu bytes do not fit a tensor of %zu", bytes, target->abi.size_in_bytes);
    /* The source may be the tensor's own `host_data`, so do not copy the old values there first. */
    if (bytes == target->abi.size_in_bytes)
        target->host_is_current = true;
    memmove(hpvm_to_host(target), source, bytes);
}

void freeTensor(void *tensor)
{
    hpvm_tensor *target = tensor;
    if (!target)
        return;
    hpvm_before_freeing(target);
    hpvm_drop_kernels(target);
    hpvm_return_buffer(target->buffer);
    free(target->abi.host_data);
    target->buffer = target->abi.host_data = NULL;
}

void startMemTracking(void)
{
    while (tracked) {
        hpvm_tensor *tensor = tracked;
        tracked = tensor->next;
        tensor->next = permanent;
        permanent = tensor;
    }
}

void clearTensorMap(void)
{
    startMemTracking();
}

void freeOutputTensors(void)
{
    while (tracked) {
        hpvm_tensor *tensor = tracked;
        tracked = tensor->next;
        freeTensor(tensor);
        free(tensor);
    }
    /* Keep the buffers of full batches through one smaller batch. */
    hpvm_trim_buffers(2);
}

void freeBatchMemory(void)
{
    freeOutputTensors();
    clearOpCounter();
}
