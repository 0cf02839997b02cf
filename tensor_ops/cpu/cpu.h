/* The CPU backend. */
#ifndef LW_TENSOR_OPS_CPU_H
#define LW_TENSOR_OPS_CPU_H

#include "tensor_ops/backend.h"
#include "tensor_ops/cpu/isa.h"

typedef struct lw_cpu_backend {
    lw_backend base;
    const lw_isa *isa;
    const lw_microkernel *gemm[LW_INT8 + 1]; /* by precision; NULL where the CPU has none */
    const lw_microkernel *full_int8;         /* likewise */
    /* For checks: 0 chooses by cost, 1 is direct, and 2, 4 or 6 is a Winograd tile. */
    int forced_tile;
} lw_cpu_backend;

lw_cpu_backend lw_cpu_backend_for(const lw_isa *isa);

static inline const lw_microkernel *lw_microkernel_for(const lw_cpu_backend *cpu, lw_choice choice)
{
    return choice.precision == LW_INT8 && choice.is_full_range ? cpu->full_int8
                                                               : cpu->gemm[choice.precision];
}

#endif
