/*
 * The reference backend: naive, in double precision, and the definition of every op and knob.
 * It ignores precision knobs. It also folds constants, so it reads any type, and writes LW_I64
 * as well as LW_F32.
 */
#ifndef LW_TENSOR_OPS_REFERENCE_H
#define LW_TENSOR_OPS_REFERENCE_H

#include "tensor_ops/backend.h"

extern const lw_backend lw_reference_backend;

/* Computes one unit of an op whose inputs all have data. */
void lw_reference_evaluate(const lw_op *op, void *output);

#endif
