/* Reading the tensors that an ONNX file stores, inside it or beside it. */
#ifndef LW_RUNTIME_ONNX_TENSORS_H
#define LW_RUNTIME_ONNX_TENSORS_H

#include <limits.h>

#include "base/mapping.h"
#include "base/memory.h"
#include "base/tensor.h"
#include "onnx_subset.pb-c.h"

enum { LW_ONNX_EXTERNAL = 1 }; /* a tensor's data_location */

lw_status lw_onnx_dtype(int64_t onnx_type, lw_dtype *out, lw_error *err);

/* The value of a key such as "location" in a tensor's external_data. */
const char *lw_onnx_external_entry(const LwOnnx__Tensor *proto, const char *key,
                                   const char *fallback);

typedef struct lw_external_data {
    char path[PATH_MAX];
    int64_t offset;
} lw_external_data;

/* Where a tensor of so many bytes says that its data is. It must be in the model's folder. */
lw_status lw_onnx_find_external(const LwOnnx__Tensor *proto, const char *model_path, size_t bytes,
                                lw_external_data *out, lw_error *err);

/* Its shape and type as they are stored, without data. A bfloat16 is a uint16 here. */
lw_status lw_onnx_describe_tensor(const LwOnnx__Tensor *proto, lw_tensor *out, lw_error *err);

/* The data lies in `proto` or in `pool`. */
lw_status lw_onnx_read_tensor(lw_pool *pool, const LwOnnx__Tensor *proto, const char *model_path,
                              lw_tensor *out, lw_error *err);

/* Replaces a tensor's data by a converted copy in `pool`. */
lw_status lw_copy_tensor_as(lw_pool *pool, lw_dtype dtype, lw_tensor *tensor, lw_error *err);

/*
 * Continues a CRC-32 over the values as float32 or int64. Users' files store such sums. `file`, in
 * which the data lies, may be NULL.
 */
lw_status lw_crc_of_values(const lw_tensor *tensor, const lw_mapping *file, uint32_t *crc,
                           lw_error *err);

/* For 4-bit integers, which are widened to bytes. */
bool lw_onnx_has_4_bits(const LwOnnx__Tensor *proto);
lw_status lw_onnx_read_4_bits(lw_pool *pool, const LwOnnx__Tensor *proto, const char *model_path,
                              lw_tensor *out, lw_error *err);

#endif
