/*
 * Compiles every kernel for the including file's instruction set. Besides what vector.h asks for,
 * that file defines:
 *
 *   LW_PIN(vector)         keeps a value in a register, and the operations on it in their order
 *   LW_INT8_WIDENS         whether vi_dot() makes 16-bit sums of int8
 *   LW_INT8_SHIFT          -128 where int8 activations must be signed, else 0
 *   LW_FP16_GEMM           whether there is fp16 arithmetic
 *   LW_LOOKS_UP_BYTES      optional: it has a vi_look_up() that beats scalar code
 *   LW_EXTRA_MICROKERNELS  optional: rows that go before the template's in the GEMM table
 */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_TABLE_H
#define LW_TENSOR_OPS_CPU_KERNELS_TABLE_H

#include "tensor_ops/cpu/gemm/template.h"
#include "tensor_ops/cpu/kernels/activation.h"
#include "tensor_ops/cpu/kernels/arithmetic.h"
#include "tensor_ops/cpu/kernels/boxes.h"
#include "tensor_ops/cpu/kernels/convert.h"
#include "tensor_ops/cpu/kernels/depthwise.h"
#include "tensor_ops/cpu/kernels/frames.h"
#include "tensor_ops/cpu/kernels/lookup.h"
#include "tensor_ops/cpu/kernels/operands.h"
#include "tensor_ops/cpu/kernels/quantise.h"
#include "tensor_ops/cpu/kernels/rows.h"
#include "tensor_ops/cpu/kernels/window.h"
#include "tensor_ops/cpu/kernels/winograd.h"
#include "tensor_ops/sparse/kernels/means.h"
#include "tensor_ops/sparse/kernels/moves.h"

#define LW_ISA_TABLE(isa_name, isa_needs)                                                         \
    {                                                                                             \
        .name = (isa_name), .needs = (isa_needs), .lanes = LW_LANES, .int8_shift = LW_INT8_SHIFT, \
        .microkernels = microkernels, .plain_microkernels = microkernels + EXTRA_ROWS,            \
        .window = window_kernel, .depthwise = depthwise_kernel,                                   \
        .winograd = {input_rows, input_columns, output_columns, output_rows},                     \
        .activate = activate_kernel, .arithmetic = arithmetic_kernel,                             \
        .scale_shift = scale_shift_kernel, .gather_means = gather_means_kernel,                   \
        .move = move_kernel, .has_gather = HAS_GATHER, .has_streams = HAS_STREAMS,                \
        .reduce_row = reduce_row_kernel, .softmax = softmax_kernel,                               \
        .accumulate = accumulate_kernel, .overlaps_any = overlaps_any_kernel,                     \
        .range = range_kernel, .convert = convert_kernel, .frame_row = frame_row_kernel,          \
        .exponentials = exponentials_kernel, .layer_norm = layer_norm_kernel,                     \
        .transpose = transpose_kernel, .rotate = rotate_kernel,                                   \
        .pack_operand = pack_operand_kernel, .quantise_rows = quantise_rows_kernel,               \
        .add_levels = add_levels_kernel, .look_up = look_up_kernel,                               \
    }

#endif
