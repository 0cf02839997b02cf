/* Matrix transposes, in tiles that use every cache line that they touch. */
#include <stdio.h>

#include "tensor_ops/cpu/bind.h"

/* Sizes in the input. A work item is a strip of STRIP columns. */
enum { STRIP = 64 };

typedef struct matrices {
    size_t count, rows, columns; /* of the input */
} matrices;

typedef struct transpose_kernel {
    lw_simple_kernel simple;
    matrices stack;
} transpose_kernel;

/* The output's axes must be the input's leading ones, then its last ones, then its middle ones. */
static bool find_matrices(const lw_op *op, matrices *out)
{
    const lw_shape *input = &op->inputs[0].shape;
    const int *axis = op->select.axis;
    int first = 0;
    while (first < input->rank && axis[first] == first)
        first++;
    if (first == input->rank)
        return false;
    for (int i = 0; i < input->rank; i++) {
        const int turned = first + (i - first + axis[first] - first) % (input->rank - first);
        if (op->select.index[i] || (i >= first && axis[i] != turned) ||
            op->output.shape.dims[i] != input->dims[axis[i]])
            return false;
    }
    *out = (matrices){lw_shape_span(input, 0, first), lw_shape_span(input, first, axis[first]),
                      lw_shape_span(input, axis[first], input->rank)};
    return true;
}

static bool is_matrix_transpose(const lw_op *op)
{
    return lw_op_is_float(op) && find_matrices(op, &(matrices){0});
}

static void transpose(const lw_kernel *self, const lw_call *call, size_t first, size_t end,
                      char *scratch)
{
    (void)scratch;
    const matrices *m = &((const transpose_kernel *)self)->stack;
    const size_t strips = lw_ceil_div(m->columns, STRIP);
    for (size_t item = first; item < end; item++) {
        const size_t matrix = item / strips * m->rows * m->columns;
        const size_t column = item % strips * STRIP;
        ((const lw_simple_kernel *)self)
            ->isa->transpose((const float *)call->inputs[0] + matrix + column, m->columns, m->rows,
                             LW_MIN(m->columns - column, STRIP),
                             (float *)call->output + matrix + column * m->rows, m->rows);
    }
}

static bool set_up_transpose(lw_simple_kernel *simple)
{
    matrices *stack = &((transpose_kernel *)simple)->stack;
    find_matrices(&simple->op, stack);
    simple->items = stack->count * lw_ceil_div(stack->columns, STRIP);
    snprintf(simple->base.method[0], sizeof simple->base.method[0], "transpose");
    return true;
}

const lw_cpu_op lw_cpu_transpose_ops[] = {
    {LW_OP_SELECT, is_matrix_transpose, transpose, set_up_transpose, sizeof(transpose_kernel)},
    {0},
};
