/* The products of two stacks of strided matrices. */
#include "tensor_ops/ops/common.h"

static bool lie_within(const lw_matrices *m, size_t count, const lw_shape *shape)
{
    bool within = m->rows > 0 && m->columns > 0;
    for (size_t i = 0; within && i < count; i++)
        within = lw_matrix_index(m, i, m->rows - 1, m->columns - 1) < lw_shape_count(shape);
    return within;
}

lw_status lw_infer_products(lw_op *op, lw_error *err)
{
    const lw_products *p = &op->products;
    const lw_shape shape =
        LW_SHAPE((int64_t)p->result.rows, (int64_t)(p->count * p->result.columns));
    bool fits = lie_within(&p->result, p->count, &shape);
    for (size_t i = 0; i < op->input_count; i++)
        fits &= lie_within(&p->inputs[i], p->count, &op->inputs[i].shape);
    return fits ? lw_set_output(op, op->inputs, shape)
                : lw_fail(err, LW_INVALID, "its matrices do not fit its operands");
}

static bool are_same(const lw_matrices *a, const lw_matrices *b, size_t count)
{
    return a->rows == b->rows && a->columns == b->columns && a->row_step == b->row_step &&
           a->column_step == b->column_step &&
           lw_same_bytes(a->origins, b->origins, count * sizeof *a->origins);
}

bool lw_same_products(const lw_op *a, const lw_op *b)
{
    const lw_products *x = &a->products;
    const lw_products *y = &b->products;
    bool same = x->count == y->count && x->scale == y->scale && x->zeroes_nan == y->zeroes_nan &&
                are_same(&x->result, &y->result, x->count);
    for (size_t i = 0; same && i < a->input_count; i++)
        same = are_same(&x->inputs[i], &y->inputs[i], x->count);
    for (size_t i = 0; i < LW_COUNT(x->fills); i++)
        same &= x->fills[i].when == y->fills[i].when && x->fills[i].value == y->fills[i].value;
    return same;
}

/* The matrices of an operand of `shape`, for each of the `count` in an output of `output`. */
static lw_matrices stack_of(const lw_shape *shape, const lw_shape *output, size_t count,
                            size_t *origins)
{
    const int rank = shape->rank;
    size_t steps[LW_MAX_RANK];
    lw_shape_strides(shape, steps);
    for (size_t i = 0; i < count; i++) {
        size_t rest = i;
        for (int axis = rank - 3; axis >= 0; rest /= (size_t)output->dims[axis--])
            origins[i] += rest % (size_t)output->dims[axis] * steps[axis];
    }
    const size_t columns = (size_t)shape->dims[rank - 1];
    return (lw_matrices){origins, (size_t)shape->dims[rank - 2], columns, columns, 1};
}

bool lw_matmul_as_gemm(const lw_op *matmul, lw_pool *pool, lw_products *out)
{
    const lw_shape *output = &matmul->output.shape;
    const size_t count = lw_shape_span(output, 0, output->rank - 2);
    size_t *origins = lw_pool_alloc(pool, count, 3 * sizeof *origins);
    lw_matrices *inputs = lw_pool_alloc(pool, 2, sizeof *inputs);
    if (!origins || !inputs)
        return false;
    for (size_t i = 0; i < 2; i++)
        inputs[i] = stack_of(&matmul->inputs[i].shape, output, count, origins + i * count);
    *out = (lw_products){count, 1, .inputs = inputs,
                         .result = stack_of(output, output, count, origins + 2 * count)};
    return true;
}

static lw_status infer(lw_op *op, lw_error *err)
{
    const lw_products *p = &op->products;
    return op->input_count == 2 && p->inputs[0].columns == p->inputs[1].rows &&
                   p->inputs[0].rows == p->result.rows && p->inputs[1].columns == p->result.columns
               ? lw_infer_products(op, err)
               : lw_fail(err, LW_INVALID, "its matrices do not fit each other");
}

static const char *evaluate(const lw_op *op, void *const *outputs)
{
    const lw_products *p = &op->products;
    for (size_t i = 0; i < p->count * p->result.rows; i++) {
        const size_t matrix = i / p->result.rows;
        const size_t row = i % p->result.rows;
        for (size_t column = 0; column < p->result.columns; column++) {
            double sum = 0;
            for (size_t k = 0; k < p->inputs->columns; k++)
                sum += lw_matrix_entry(op, 0, matrix, row, k) *
                       lw_matrix_entry(op, 1, matrix, k, column);
            ((float *)outputs[0])[lw_matrix_index(&p->result, matrix, row, column)] =
                (float)(sum * p->scale);
        }
    }
    return NULL;
}

static double depth(const lw_op *op)
{
    return (double)op->products.inputs->columns;
}

const lw_op_info lw_op_gemm = {.name = "gemm",
                               .needs_floats = true,
                               .infer = infer,
                               .evaluate = evaluate,
                               .macs_per_element = depth,
                               .same = lw_same_products};
