/*
 * Winograd convolution F(tile x tile, 3 x 3), nested: transform a block of tiles down its rows,
 * then, for one transformed row at a time, transform along it, multiply and transform back. Only
 * one row of points is in flight, so the products work out of the first cache; and neighbouring
 * tiles share the vertical pass, which also supplies the padding.
 */
#ifndef LW_TENSOR_OPS_CPU_WINOGRAD_H
#define LW_TENSOR_OPS_CPU_WINOGRAD_H

#include "base/memory.h"
#include "tensor_ops/cpu/isa.h"

/* (tile + 2)^2 matrices of [input channels][output channels]; NULL when memory is short. */
lw_packed *lw_winograd_weights(lw_pool *pool, const lw_isa *isa, const lw_op *op, int tile,
                               lw_precision format, float int16_limit);

/* The most that the two-dimensional input transform can multiply a magnitude by. */
double lw_winograd_growth(int tile);

#endif
