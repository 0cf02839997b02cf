/* A transformer's ops on single tokens: norms and rotary embeddings. An item is a row. */
#include "tensor_ops/cpu/bind.h"

static size_t row_length(const lw_simple_kernel *kernel)
{
    return lw_shape_count(&kernel->op.output.shape) / kernel->items;
}

static void normalise(const lw_kernel *self, const lw_call *call, size_t first, size_t end,
                      char *scratch)
{
    (void)scratch;
    const size_t cached_values = 4096;
    const lw_simple_kernel *kernel = (const lw_simple_kernel *)self;
    const lw_op *op = &kernel->op;
    const size_t length = row_length(kernel);
    for (size_t rows = 0; first < end; first += rows) {
        float *output = (float *)call->output + first * length;
        rows = LW_MIN(lw_ceil_div(cached_values, length), end - first);
        kernel->isa->layer_norm(&op->layer_norm, (const float *)call->inputs[0] + first * length,
                                rows, length, output);
        if (op->activation.function != LW_IDENTITY)
            kernel->isa->activate(&op->activation, output, rows * length, output);
    }
}

static bool set_up_norm(lw_simple_kernel *simple)
{
    simple->items = (size_t)simple->op.output.shape.dims[0];
    return true;
}

static const float *row_of(const lw_simple_kernel *kernel, const lw_call *call, size_t input,
                           size_t row)
{
    const lw_op *op = &kernel->op;
    const int64_t *own = op->inputs[input].shape.dims;
    const float *start = lw_unit_input(op, call, input, row / kernel->items);
    size_t step = row_length(kernel);
    for (int axis = op->output.shape.rank - 2; axis >= 0; step *= (size_t)own[axis--]) {
        start += own[axis] > 1 ? row % (size_t)own[axis] * step : 0;
        row /= (size_t)op->output.shape.dims[axis];
    }
    return start;
}

/* Inlined with a distance of 1, it is vectorised across the pairs. */
static inline __attribute__((always_inline)) void
turn_pairs(const float *restrict x, const float *restrict cosines, const float *restrict sines,
           size_t length, size_t distance, float *restrict output)
{
    for (size_t group = 0; group < length; group += 2 * distance) {
        for (size_t i = group, j = group + distance; i < group + distance; i++, j++) {
            output[i] = x[i] * cosines[i] - x[j] * sines[i];
            output[j] = x[j] * cosines[j] + x[i] * sines[j];
        }
    }
}

static void rotate(const lw_kernel *self, const lw_call *call, size_t first, size_t end,
                   char *scratch)
{
    (void)scratch;
    const lw_simple_kernel *kernel = (const lw_simple_kernel *)self;
    const size_t length = row_length(kernel);
    for (size_t row = first; row < end; row++) {
        const float *x = row_of(kernel, call, 0, row);
        const float *cosines = row_of(kernel, call, 1, row);
        const float *sines = row_of(kernel, call, 2, row);
        float *output = (float *)call->output + row * length;
        if (kernel->op.pair_distance == 1)
            turn_pairs(x, cosines, sines, length, 1, output);
        else
            turn_pairs(x, cosines, sines, length, kernel->op.pair_distance, output);
    }
}

static bool set_up_rotary(lw_simple_kernel *simple)
{
    const lw_shape *shape = &simple->op.output.shape;
    simple->items = lw_shape_span(shape, 0, shape->rank - 1);
    return true;
}

const lw_cpu_op lw_cpu_token_ops[] = {
    {LW_OP_LAYER_NORM, NULL, normalise, .set_up = set_up_norm},
    {LW_OP_ROTARY, NULL, rotate, .set_up = set_up_rotary},
    {.kind = LW_OP_MATCH},
    {0},
};
