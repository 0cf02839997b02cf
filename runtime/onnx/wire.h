/* Parsing a model without its large tensors, which protobuf-c would copy. */
#ifndef LW_RUNTIME_ONNX_WIRE_H
#define LW_RUNTIME_ONNX_WIRE_H

#include "base/memory.h"
#include "leeway/status.h"
#include "onnx_subset.pb-c.h"

/* A zeroed one may be released. */
typedef struct lw_parsed_model {
    LwOnnx__Model *proto;
    /* For each of the first `count` initializers: its raw data, if that was not copied. */
    ProtobufCBinaryData *borrowed;
    size_t count;
    lw_pool pool;
} lw_parsed_model;

/*
 * An initializer with at least `least_borrowed` bytes of raw data points into `data`, and may be
 * pointed elsewhere. It gives LW_INVALID if this is no model. Release `out` in any case.
 */
lw_status lw_parse_model(const void *data, size_t size, size_t least_borrowed,
                         lw_parsed_model *out);
void lw_parsed_model_release(lw_parsed_model *parsed);

#endif
