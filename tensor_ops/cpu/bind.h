/* What the CPU backend's kernels share, and how each kind is made. */
#ifndef LW_TENSOR_OPS_CPU_BIND_H
#define LW_TENSOR_OPS_CPU_BIND_H

#include "base/arith.h"
#include "tensor_ops/cpu/cpu.h"

/* Works on items `first` to `end` - 1, with the worker's own scratch. */
typedef void lw_range_fn(const lw_kernel *kernel, const lw_call *call, size_t first, size_t end,
                         char *scratch);

/* The number of workers that the call has enough work for. */
size_t lw_cpu_workers(const lw_kernel *kernel, const lw_call *call);

/* Runs `items` in `tasks` even ranges on the call's team, with denormals flushed to zero. */
void lw_cpu_run_ranges(const lw_kernel *kernel, const lw_call *call, size_t items, size_t tasks,
                       lw_range_fn *work);

/* A kernel of one op, whose work for each unit is `items` independent pieces. */
typedef struct lw_simple_kernel {
    lw_kernel base;
    const lw_isa *isa;
    lw_op op;
    size_t items;
    lw_range_fn *work;
} lw_simple_kernel;

/* A row of the CPU's table of simple kernels. The first row that takes an op runs it. */
typedef struct lw_cpu_op {
    lw_op_kind kind;
    bool (*takes)(const lw_op *op); /* NULL for all */
    lw_range_fn *work;              /* NULL if the op's reference is as fast as a kernel */
    /* Optional. `items` starts as the output's element count. False when memory is short. */
    bool (*set_up)(lw_simple_kernel *kernel);
    size_t size; /* of the struct, if it extends lw_simple_kernel */
} lw_cpu_op;

/* The files that have rows, in the order in which they are searched. Each ends with a zeroed row.
 */
/* clang-format off */
#define LW_CPU_OP_TABLES(X)                                                              \
    X(matmul) X(elementwise) X(reduction) X(wide_reduction) X(transpose) X(movement)     \
    X(resample) X(indexing) X(sampling) X(list) X(attention) X(token)
/* clang-format on */

#define LW_CPU_TABLE_DECLARATION(name) extern const lw_cpu_op lw_cpu_##name##_ops[];
LW_CPU_OP_TABLES(LW_CPU_TABLE_DECLARATION)

/* Both set `*out` even when they fail, which means that memory is short. */
bool lw_bind_simple(const lw_cpu_backend *cpu, const lw_kernel_request *request,
                    const lw_cpu_op *row, lw_kernel **out);
bool lw_bind_pipeline(const lw_cpu_backend *cpu, const lw_kernel_request *request, lw_kernel **out);

/* `fault` may be NULL. */
static inline void lw_report_fault(const lw_call *call, const char *fault)
{
    if (fault && call->fault)
        *call->fault = fault;
}

/* The start of an input for one unit. All units share a constant. */
static inline const void *lw_unit_input(const lw_op *op, const lw_call *call, size_t input,
                                        size_t unit)
{
    const lw_operand *operand = &op->inputs[input];
    if (operand->data)
        return operand->data;
    return (const char *)call->inputs[input] + (unit > 0 ? unit * lw_operand_bytes(operand) : 0);
}

static inline void *lw_unit_output(const lw_op *op, const lw_call *call, size_t unit)
{
    return (char *)call->output + unit * lw_operand_bytes(&op->output);
}

#endif
