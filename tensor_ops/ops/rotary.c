/* A rotary position embedding: x * cosine + (x turned by a right angle) * sine. */
#include "tensor_ops/ops/common.h"

static lw_status infer(lw_op *op, lw_error *err)
{
    const lw_shape *shape = &op->inputs->shape;
    const int last = shape->rank - 1;
    LW_TRY(lw_expect_inputs(op, 3, LW_MAX(shape->rank, 1), err));
    bool fits = op->pair_distance > 0 && (size_t)shape->dims[last] % (2 * op->pair_distance) == 0;
    for (size_t i = 1; i < 3; i++)
        for (int axis = 0; axis <= last; axis++)
            fits &= op->inputs[i].shape.dims[axis] == shape->dims[axis] ||
                    (op->inputs[i].shape.dims[axis] == 1 && axis < last);
    return fits ? lw_set_output(op, op->inputs, *shape)
                : lw_fail(err, LW_INVALID, "its angles do not fit its features");
}

static lw_number element(const lw_op *op, const size_t *at)
{
    const int last = op->output.shape.rank - 1;
    const bool is_first = at[last] / op->pair_distance % 2 == 0;
    size_t other[LW_MAX_RANK];
    memcpy(other, at, sizeof other);
    other[last] = is_first ? at[last] + op->pair_distance : at[last] - op->pair_distance;
    const double turned = (is_first ? -1 : 1) * lw_input_at(op, 0, other).real;
    return lw_real(lw_input_at(op, 0, at).real * lw_input_at(op, 1, at).real +
                   turned * lw_input_at(op, 2, at).real);
}

static lw_axis_source source(const lw_op *op, size_t input, int axis)
{
    return axis == op->output.shape.rank - 1 ? (lw_axis_source){LW_READS_ALL, axis}
                                             : lw_elementwise_source(op, input, axis);
}

const lw_op_info lw_op_rotary = {.name = "rotary",
                                 .needs_floats = true,
                                 .infer = infer,
                                 .element = element,
                                 .parameter_bytes = LW_PARAMETERS_UP_TO(pair_distance),
                                 .source = source};
