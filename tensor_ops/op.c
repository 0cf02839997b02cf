/* The functions that apply to any op, through its row in the table. */
#include "tensor_ops/ops/common.h"

const lw_op_info *lw_op_info_of(const lw_op *op)
{
#define ROW(kind, name) &lw_op_##name,
    static const lw_op_info *const table[] = {LW_OP_KINDS(ROW)};
    assert(op->kind < LW_OP_KIND_COUNT);
    return table[op->kind];
}

size_t lw_op_output_count(const lw_op *op)
{
    return 1 + lw_op_info_of(op)->extra_outputs;
}

bool lw_operand_is_float(const lw_operand *operand)
{
    return operand->dtype == LW_F32 || operand->dtype == LW_F16 || operand->quantisation;
}

bool lw_op_is_float(const lw_op *op)
{
    bool is_float = lw_operand_is_float(&op->output);
    for (size_t i = 0; i < op->input_count; i++)
        is_float &= lw_operand_is_float(&op->inputs[i]);
    return is_float;
}

size_t lw_operand_bytes(const lw_operand *operand)
{
    return lw_size_mul(lw_shape_count(&operand->shape), lw_dtype_size(operand->dtype));
}

lw_status lw_op_infer(lw_op *op, lw_error *err)
{
    const lw_op_info *info = lw_op_info_of(op);
    for (size_t i = 0; info->needs_floats && i < op->input_count; i++)
        if (!lw_operand_is_float(&op->inputs[i]))
            return lw_fail(err, LW_INVALID, "a %s takes floats, and not %s", info->name,
                           lw_dtype_name(op->inputs[i].dtype));
    LW_TRY(info->infer(op, err));
    return lw_shape_check(&op->output.shape, err);
}

const char *lw_op_evaluate(const lw_op *op, void *const *outputs)
{
    const lw_op_info *info = lw_op_info_of(op);
    if (info->evaluate)
        return info->evaluate(op, outputs);
    const lw_shape *shape = &op->output.shape;
    const size_t count = lw_shape_count(shape);
    size_t at[LW_MAX_RANK] = {0};
    for (size_t i = 0; i < count; i++) {
        const lw_number x = info->element(op, at);
        lw_store_number(op->output.dtype, outputs[0], i,
                        op->activation.function ? lw_activate_number(&op->activation, x) : x);
        for (int axis = shape->rank - 1; axis >= 0 && ++at[axis] == (size_t)shape->dims[axis];)
            at[axis--] = 0;
    }
    return NULL;
}

static double for_all_elements(const lw_op *op, double (*for_one)(const lw_op *op))
{
    return for_one ? for_one(op) * (double)lw_shape_count(&op->output.shape) : 0;
}

double lw_op_macs(const lw_op *op)
{
    return for_all_elements(op, lw_op_info_of(op)->macs_per_element);
}

double lw_op_steps(const lw_op *op)
{
    return lw_op_macs(op) + for_all_elements(op, lw_op_info_of(op)->steps_per_element);
}

static bool same_operand(const lw_operand *a, const lw_operand *b)
{
    return a->dtype == b->dtype && a->quantisation == b->quantisation &&
           lw_same_bytes(&a->levels, &b->levels, sizeof a->levels) &&
           lw_shape_equal(&a->shape, &b->shape) &&
           lw_same_bytes(a->data, b->data, lw_operand_bytes(a));
}

bool lw_op_equal(const lw_op *a, const lw_op *b)
{
    bool same = a->kind == b->kind && a->input_count == b->input_count &&
                same_operand(&a->output, &b->output) && lw_knobs_equal(&a->knobs, &b->knobs) &&
                a->activation.function == b->activation.function &&
                lw_same_bytes(&a->activation.a, &b->activation.a, 2 * sizeof(float));
    for (size_t i = 0; same && i < a->input_count; i++)
        same = same_operand(&a->inputs[i], &b->inputs[i]);
    const lw_op_info *info = lw_op_info_of(a);
    return same && lw_same_bytes(&a->conv, &b->conv, info->parameter_bytes) &&
           (!info->same || info->same(a, b));
}

lw_axis_source lw_op_source(const lw_op *op, size_t input, int axis)
{
    const lw_op_info *info = lw_op_info_of(op);
    assert(input < op->input_count);
    return info->source && axis >= 0 && axis < op->output.shape.rank
               ? info->source(op, input, axis)
               : (lw_axis_source){LW_READS_ALL, -1};
}
