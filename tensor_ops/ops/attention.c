/* Scaled dot-product attention, on strided heads. */
#include <stdlib.h>

#include "tensor_ops/ops/common.h"

bool lw_is_token_major(const lw_op *attention, size_t input)
{
    const lw_products *p = &attention->products;
    const lw_matrices *m = input == LW_RESULT ? &p->result : &p->inputs[input];
    const lw_operand *operand = input == LW_RESULT ? &attention->output : &attention->inputs[input];
    bool is_major = !operand->data && m->column_step == 1 &&
                    m->rows * m->row_step == lw_shape_count(&operand->shape);
    for (size_t head = 0; head < p->count; head++)
        is_major &= input == LW_RESULT ? m->origins[head] == head * m->columns
                                       : m->origins[head] + m->columns <= m->row_step;
    return is_major;
}

static lw_status infer(lw_op *op, lw_error *err)
{
    const lw_matrices *m = op->products.inputs;
    const lw_matrices *result = &op->products.result;
    bool fits = op->input_count >= LW_FIRST_MASK && op->input_count <= LW_MOST_STRIDED_INPUTS &&
                m[LW_QUERIES].columns == m[LW_KEYS].columns &&
                m[LW_KEYS].rows == m[LW_VALUES].rows && m[LW_QUERIES].rows == result->rows &&
                m[LW_VALUES].columns == result->columns;
    for (size_t i = 0; fits && i < op->input_count; i++)
        fits =
            (op->inputs[i].dtype == LW_F32 ||
             (i >= LW_FIRST_MASK && op->inputs[i].dtype == LW_BOOL)) &&
            (i < LW_FIRST_MASK || (m[i].rows == result->rows && m[i].columns == m[LW_KEYS].rows));
    return fits ? lw_infer_products(op, err)
                : lw_fail(err, LW_INVALID, "its queries, keys, values and masks do not fit");
}

/* It is rounded to a float, in which a huge mask absorbs the product as it does in the model. */
static double score(const lw_op *op, size_t head, size_t query, size_t key)
{
    const lw_products *p = &op->products;
    double sum = 0;
    for (size_t i = 0; i < p->inputs[LW_KEYS].columns; i++)
        sum += lw_matrix_entry(op, LW_QUERIES, head, query, i) *
               lw_matrix_entry(op, LW_KEYS, head, key, i);
    sum *= p->scale;
    for (size_t i = LW_FIRST_MASK; i < op->input_count; i++) {
        const double mask = lw_matrix_entry(op, i, head, query, key);
        if (op->inputs[i].dtype != LW_BOOL)
            sum = (float)(sum + mask);
        else if ((mask != 0) == p->fills[i - LW_FIRST_MASK].when)
            sum = p->fills[i - LW_FIRST_MASK].value;
    }
    return sum;
}

static void attend(const lw_op *op, size_t head, size_t query, double *weights, float *output)
{
    const lw_products *p = &op->products;
    const size_t keys = p->inputs[LW_KEYS].rows;
    double largest = -INFINITY;
    double total = 0;
    for (size_t key = 0; key < keys; key++)
        largest = fmax(largest, weights[key] = score(op, head, query, key));
    for (size_t key = 0; key < keys; key++)
        total += weights[key] = exp(weights[key] - largest);
    for (size_t i = 0; i < p->result.columns; i++) {
        double sum = 0;
        for (size_t key = 0; key < keys; key++)
            sum += weights[key] * lw_matrix_entry(op, LW_VALUES, head, key, i);
        output[lw_matrix_index(&p->result, head, query, i)] =
            isnan(total) && p->zeroes_nan ? 0 : (float)(sum / total);
    }
}

static const char *evaluate(const lw_op *op, void *const *outputs)
{
    const lw_products *p = &op->products;
    double *weights = calloc(p->inputs[LW_KEYS].rows, sizeof *weights);
    if (!weights)
        return "out of memory";
    for (size_t head = 0; head < p->count; head++)
        for (size_t query = 0; query < p->result.rows; query++)
            attend(op, head, query, weights, outputs[0]);
    free(weights);
    return NULL;
}

static double macs(const lw_op *op)
{
    const lw_matrices *m = op->products.inputs;
    return (double)m[LW_KEYS].rows *
           (1 + (double)m[LW_KEYS].columns / (double)m[LW_VALUES].columns);
}

const lw_op_info lw_op_attention = {.name = "attention",
                                    .infer = infer,
                                    .evaluate = evaluate,
                                    .macs_per_element = macs,
                                    .same = lw_same_products};
