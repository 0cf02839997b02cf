/*
 * The runtime's side of a client's Tensor. While its placement is DEVICE, its values may be in one
 * of the runtime's buffers, in the layout that the last op left, and its kernels stay valid.
 */
#ifndef LW_RUNTIME_HPVM_TENSORS_H
#define LW_RUNTIME_HPVM_TENSORS_H

#include "hpvm/tensor_runtime.h"
#include "runtime/graph/views.h"
#include "runtime/hpvm/runtime.h"

typedef enum hpvm_layout { HPVM_NCHW, HPVM_NHWC } hpvm_layout;

typedef struct hpvm_tensor {
    Tensor abi; /* what the client sees; first, so that a handle points to both */
    size_t dim_sizes[4];
    float *buffer; /* may be NULL if the host's values are current */
    hpvm_layout layout;
    bool host_is_current;
    uint64_t version;            /* changes whenever the values may have */
    struct hpvm_kernel *kernels; /* those that have it packed as their weights */
    void *packed_values;         /* optional: the values that those were packed from */
    struct hpvm_tensor *next;
} hpvm_tensor;

/* Aborts on NULL and on a freed tensor. It calls hpvm_flush(). */
hpvm_tensor *hpvm_tensor_of(void *handle);

/* Always of rank 4: a tensor with fewer axes gets trailing ones. */
lw_shape hpvm_shape(const hpvm_tensor *tensor);
lw_shape hpvm_stored_shape(const lw_shape *shape, hpvm_layout layout);
const lw_order *hpvm_order(hpvm_layout layout);
bool hpvm_is_complex(const hpvm_tensor *tensor);

/* A result on the DEVICE, which freeBatchMemory() frees. The caller fills its `buffer`. */
hpvm_tensor *hpvm_new_result(Tensor_type_t type, const lw_shape *shape, hpvm_layout layout);

/* The same with no buffer yet, which hpvm_overwrite() gives. */
hpvm_tensor *hpvm_new_empty_result(Tensor_type_t type, const lw_shape *shape);

/* Takes a tensor from the client, without moving its values. */
void hpvm_to_device(hpvm_tensor *tensor);

/* The layout in which hpvm_values() needs no transpose. */
hpvm_layout hpvm_current_layout(const hpvm_tensor *tensor);

/* Moves a float tensor to the current device. The values are valid until it is next used. */
const float *hpvm_values(hpvm_tensor *tensor, hpvm_layout layout);

/* The same on the host, in NCHW: for weights, which a kernel keeps its own copy of. */
const float *hpvm_parameters(hpvm_tensor *tensor);

/* Like hpvm_values(), for a real or complex one, in NCHW. */
const float *hpvm_planes(hpvm_tensor *tensor);

/* Call after hpvm_values(). Where an op in place writes, which may be on top of the old values. */
float *hpvm_overwrite(hpvm_tensor *tensor, hpvm_layout layout);

/* Brings the values back to `host_data`, and returns that. */
void *hpvm_to_host(hpvm_tensor *tensor);

/* The same, for a tensor that must hold floats. */
float *hpvm_host_floats(void *handle);

/* fusion.c: runs the waiting layer, or takes over the values if they are its input. */
void hpvm_before_freeing(hpvm_tensor *tensor);

/* weights.c: frees the tensor's cached kernels, if it has any. */
void hpvm_drop_kernels(hpvm_tensor *tensor);

#endif
