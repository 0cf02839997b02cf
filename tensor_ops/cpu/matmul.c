/* The GEMM of two computed tensors. An item is some columns of one matrix. */
#include <stdio.h>

#include "tensor_ops/cpu/operands.h"

enum { STRIP_COLUMNS = 256, TILE_ROWS = 96 };

typedef struct matmul_kernel {
    lw_simple_kernel simple;
    lw_products stack;
    lw_product product;
    size_t strips, strip_columns;
} matmul_kernel;

typedef struct workspace {
    float *panel, *tile;
    lw_left_rows left;
    lw_packed right;
} workspace;

static workspace lay_out(const matmul_kernel *kernel, lw_scratch *scratch, size_t columns)
{
    const size_t rows = LW_MIN(kernel->stack.result.rows, TILE_ROWS);
    workspace work;
    work.panel = lw_take_panel(&kernel->product, scratch);
    work.tile = lw_scratch_take(scratch, rows * columns, sizeof(float));
    work.left = lw_take_left(&kernel->product, scratch, rows);
    work.right = lw_take_right(&kernel->product, scratch, kernel->stack.inputs->columns, columns);
    return work;
}

static void multiply_strip(const matmul_kernel *kernel, lw_matrix left, lw_matrix right,
                           lw_matrix result, char *scratch)
{
    const workspace work = lay_out(kernel, &(lw_scratch){scratch, 0}, right.columns);
    lw_pack_right(&kernel->product, right, kernel->stack.scale, NULL, work.panel, &work.right);
    for (size_t top = 0, rows = 0; top < left.rows; top += rows) {
        rows = lw_even_block(left.rows - top, TILE_ROWS);
        const lw_matrix place = lw_block(result, top, 0, rows, result.columns);
        const lw_matrix tile = {work.tile, rows, result.columns, result.columns, 1};
        lw_list_left(&kernel->product, lw_block(left, top, 0, rows, left.columns), &work.left);
        lw_multiply_packed(&kernel->product, &work.left, &work.right,
                           place.column_step == 1 ? place : tile, false);
        if (place.column_step != 1)
            lw_matrix_copy(place, tile);
    }
}

static void multiply(const lw_kernel *self, const lw_call *call, size_t first, size_t end,
                     char *scratch)
{
    const matmul_kernel *kernel = (const matmul_kernel *)self;
    const lw_op *op = &kernel->simple.op;
    const lw_products *stack = &kernel->stack;
    for (size_t item = first; item < end; item++) {
        const size_t unit = item / kernel->simple.items;
        const size_t index = item % kernel->simple.items / kernel->strips;
        const size_t column = item % kernel->strips * kernel->strip_columns;
        const size_t columns = LW_MIN(kernel->strip_columns, stack->result.columns - column);
        const lw_matrix left = lw_matrix_in(lw_unit_input(op, call, 0, unit), stack->inputs, index);
        const lw_matrix right =
            lw_matrix_in(lw_unit_input(op, call, 1, unit), stack->inputs + 1, index);
        const lw_matrix result =
            lw_matrix_in(lw_unit_output(op, call, unit), &stack->result, index);
        multiply_strip(kernel, left, lw_block(right, 0, column, right.rows, columns),
                       lw_block(result, 0, column, result.rows, columns), scratch);
    }
}

static bool set_up_matmul(lw_simple_kernel *simple)
{
    const size_t cached_weights = (size_t)32 << 10;
    const lw_op *op = &simple->op;
    const lw_precision precision = simple->base.choices->precision;
    matmul_kernel *kernel = (matmul_kernel *)simple;
    kernel->stack = op->products;
    if (op->kind == LW_OP_MATMUL && !lw_matmul_as_gemm(op, &simple->base.pool, &kernel->stack))
        return false;
    const size_t depth = kernel->stack.inputs->columns;
    const size_t columns = kernel->stack.result.columns;
    const size_t widest = LW_MIN(cached_weights / LW_MAX(depth, 1) + 1, STRIP_COLUMNS);
    kernel->strip_columns =
        LW_MIN(lw_round_up(lw_even_block(columns, widest), LW_MAX_PANEL), columns);
    kernel->strips = lw_ceil_div(columns, kernel->strip_columns);
    simple->items = kernel->stack.count * kernel->strips;
    if (!lw_product_init(&kernel->product, simple, precision, depth, kernel->strip_columns))
        return false;
    lw_scratch scratch = {0};
    lay_out(kernel, &scratch, kernel->strip_columns);
    simple->base.scratch_bytes = scratch.used;
    simple->base.unit_cost =
        lw_op_macs(op) / (0.8 * kernel->product.microkernel->macs_per_cycle); /* with packing */
    snprintf(simple->base.method[0], sizeof simple->base.method[0], "matmul %s",
             lw_precision_name(precision));
    return true;
}

const lw_cpu_op lw_cpu_matmul_ops[] = {
    {LW_OP_MATMUL, lw_op_is_float, multiply, set_up_matmul, sizeof(matmul_kernel)},
    {LW_OP_GEMM, NULL, multiply, set_up_matmul, sizeof(matmul_kernel)},
    {0},
};
