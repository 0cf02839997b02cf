/* Rounding a layer's weights to int8 against samples of its input. */
#ifndef LW_RUNTIME_TUNE_ROUNDING_H
#define LW_RUNTIME_TUNE_ROUNDING_H

#include "runtime/tune/design.h"
#include "tensor_ops/backend.h"

typedef struct lw_rounder {
    const lw_backend *backend; /* whose levels are wanted; NULL for no rounding */
    size_t batch;
} lw_rounder;

/* Whether the backend would round this convolution's weights to int8, without transforming them. */
bool lw_rounds_weights(lw_rounder rounder, const lw_op *op);

/*
 * Rounds `weights`, which is row-major with a column for each filter, to levels that the backend
 * keeps. False when memory is short.
 */
bool lw_round_weights(lw_rounder rounder, const lw_algebra *algebra, const lw_op *op,
                      const lw_design *design, lw_matrix weights);

#endif
