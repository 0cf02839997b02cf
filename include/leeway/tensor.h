/** Views of dense, row-major arrays. */
#ifndef LEEWAY_TENSOR_H
#define LEEWAY_TENSOR_H

#include <stdint.h>

#define LW_MAX_RANK 8

/** Element types, in the machine's byte order. */
typedef enum lw_dtype {
    LW_F32 = 0,
    LW_F64 = 1,
    LW_F16 = 2,
    LW_I8 = 3,
    LW_U8 = 4,
    LW_I16 = 5,
    LW_U16 = 6,
    LW_I32 = 7,
    LW_U32 = 8,
    LW_I64 = 9,
    LW_U64 = 10,
    LW_BOOL = 11,
} lw_dtype;

typedef struct lw_shape {
    int rank;
    int64_t dims[LW_MAX_RANK];
} lw_shape;

/** Owns nothing. `data` is aligned for its element type. */
typedef struct lw_tensor {
    lw_dtype dtype;
    lw_shape shape;
    const void *data;
} lw_tensor;

#endif
