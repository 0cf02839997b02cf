/* Any function of 8-bit levels, as a table of 256 bytes. */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_LOOKUP_H
#define LW_TENSOR_OPS_CPU_KERNELS_LOOKUP_H

#include "tensor_ops/cpu/kernels/vector.h"

static void look_up_kernel(const uint8_t table[256], const uint8_t *input, size_t count,
                           uint8_t *output)
{
    size_t at = 0;
#ifdef LW_LOOKS_UP_BYTES
    vi parts[256 / sizeof(vi)];
    memcpy(parts, table, sizeof parts);
    for (; at + sizeof(vi) <= count; at += sizeof(vi))
        vf_store(output + at, (vf)vi_look_up(parts, (vi)vf_load(input + at)));
#endif
    LW_UNROLL
    for (; at < count; at++)
        output[at] = table[input[at]];
}

#endif
