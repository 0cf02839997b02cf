/* Each function gives one element of an op's output, before the activation. */
#ifndef LW_TENSOR_OPS_REFERENCE_ELEMENTS_H
#define LW_TENSOR_OPS_REFERENCE_ELEMENTS_H

#include "tensor_ops/op.h"

/* `op`'s inputs all have data; `at` is the element's index along each output axis. */
typedef double lw_element_fn(const lw_op *op, const size_t *at);

lw_element_fn lw_reference_conv, lw_reference_pool;

double lw_reference_activation(const lw_activation *activation, double x);
double lw_reference_arithmetic(lw_arithmetic arithmetic, double a, double b);

/* A reduction's starting value, and its step. A mean is summed here and divided by the caller. */
double lw_reference_reduction_start(lw_reduction reduction);
double lw_reference_reduction_step(lw_reduction reduction, double so_far, double x);

#endif
