/* Fitting one layer to what the exact network gives there, by ridge least squares. */
#ifndef LW_RUNTIME_TUNE_REGRESSION_H
#define LW_RUNTIME_TUNE_REGRESSION_H

#include "runtime/tune/rounding.h"
#include "runtime/variants/fit.h"

/* One layer's inputs in the approximate network, and its target. All cover the same units. */
typedef struct lw_fit_problem {
    const lw_algebra *algebra;
    const lw_op *op;               /* the model's own convolution, with its knobs */
    const float *input, *shortcut; /* the second may be NULL */
    const float *target; /* the output that is wanted, before its activation; NULL only to round */
    size_t units;
    uint64_t seed;
    lw_rounder rounder;
} lw_fit_problem;

/*
 * Fits by ridge regression towards `own`, the model's weights on the kept channels. Returns `own`
 * or `peer` (which may be NULL) if that is about as good as the new fit, so that configs share
 * weights. Those of an int8 layer are rounded too. A new fit is allocated in `pool`. NULL when
 * memory is short.
 */
const lw_fit *lw_fit_layer(const lw_fit_problem *problem, const lw_fit *own, const lw_fit *peer,
                           lw_pool *pool);

/* For a layer whose branch is skipped: a scale and a shift for each channel of the shortcut. */
const lw_fit *lw_fit_shortcut(const lw_fit_problem *problem, lw_pool *pool);

#endif
