/* Activations, broadcasting arithmetic and batch norm. */
#include "tensor_ops/cpu/prepare.h"

/* Values that go through an op and then its activation while they are in the first cache. */
#define PIECE ((size_t)2048)

static void activate_in_place(const lw_simple_kernel *kernel, float *values, size_t count)
{
    if (kernel->op.activation.function != LW_IDENTITY)
        kernel->isa->activate(&kernel->op.activation, values, count, values);
}

static void activate(const lw_kernel *self, const lw_call *call, size_t first, size_t end,
                     char *scratch)
{
    (void)scratch;
    const lw_simple_kernel *kernel = (const lw_simple_kernel *)self;
    kernel->isa->activate(&kernel->op.activation, (const float *)call->inputs[0] + first,
                          end - first, (float *)call->output + first);
}

lw_status lw_prepare_activation(const lw_cpu_backend *cpu, const lw_kernel_request *request,
                                lw_kernel **out, lw_error *err)
{
    const size_t count = lw_shape_count(&request->ops->output.shape);
    return lw_simple_kernel_create(cpu, request, sizeof(lw_simple_kernel), count, activate, out)
               ? LW_OK
               : lw_out_of_memory(err);
}

/* Axes that broadcast alike are merged, innermost first, so that runs are as long as they can be.
 */
typedef struct binary_kernel {
    lw_simple_kernel simple;
    size_t rank;
    size_t dims[LW_MAX_RANK + 1];
    size_t strides[2][LW_MAX_RANK + 1];
} binary_kernel;

static void combine(const lw_kernel *self, const lw_call *call, size_t first, size_t end,
                    char *scratch)
{
    (void)scratch;
    const binary_kernel *kernel = (const binary_kernel *)self;
    const lw_op *op = &kernel->simple.op;
    while (first < end) {
        size_t at[2] = {0, 0};
        size_t unit = first;
        for (size_t axis = 0; axis < kernel->rank; unit /= kernel->dims[axis++])
            for (size_t i = 0; i < 2; i++)
                at[i] += unit % kernel->dims[axis] * kernel->strides[i][axis];
        const size_t run = kernel->dims[0] - first % kernel->dims[0];
        const size_t count = LW_MIN(LW_MIN(run, end - first), PIECE);
        const lw_operand a = {lw_unit_input(op, call, 0, unit) + at[0], kernel->strides[0][0]};
        const lw_operand b = {lw_unit_input(op, call, 1, unit) + at[1], kernel->strides[1][0]};
        float *output = (float *)call->output + first;
        kernel->simple.isa->arithmetic(op->arithmetic, a, b, count, output);
        activate_in_place(&kernel->simple, output, count);
        first += count;
    }
}

lw_status lw_prepare_binary(const lw_cpu_backend *cpu, const lw_kernel_request *request,
                            lw_kernel **out, lw_error *err)
{
    const lw_op *op = request->ops;
    const lw_shape *shape = &op->output.shape;
    binary_kernel *kernel =
        lw_simple_kernel_create(cpu, request, sizeof *kernel, lw_shape_count(shape), combine, out);
    if (!kernel)
        return lw_out_of_memory(err);
    size_t strides[2][LW_MAX_RANK];
    lw_shape_strides(&op->inputs[0].shape, strides[0]);
    lw_shape_strides(&op->inputs[1].shape, strides[1]);

    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1)
            continue;
        bool merges = kernel->rank > 0;
        for (size_t i = 0; merges && i < 2; i++)
            merges = strides[i][axis] ==
                     kernel->strides[i][kernel->rank - 1] * kernel->dims[kernel->rank - 1];
        if (!merges) {
            kernel->strides[0][kernel->rank] = strides[0][axis];
            kernel->strides[1][kernel->rank] = strides[1][axis];
            kernel->dims[kernel->rank++] = 1;
        }
        kernel->dims[kernel->rank - 1] *= (size_t)shape->dims[axis];
    }
    if (kernel->rank == 0)
        kernel->dims[kernel->rank++] = 1;
    return LW_OK;
}

/* Where a channel's values are few in a row, the factors are written out for a long period. */
typedef struct norm_kernel {
    lw_simple_kernel simple;
    const float *scale, *shift;
    size_t period; /* of the factors */
    size_t repeat; /* values in a row that share a factor */
} norm_kernel;

static void normalise(const lw_kernel *self, const lw_call *call, size_t first, size_t end,
                      char *scratch)
{
    (void)scratch;
    const norm_kernel *kernel = (const norm_kernel *)self;
    const size_t step = kernel->repeat == 1;
    while (first < end) {
        const size_t factor = first / kernel->repeat % kernel->period;
        const size_t run = step ? kernel->period - factor : kernel->repeat - first % kernel->repeat;
        const size_t count = LW_MIN(LW_MIN(run, end - first), PIECE);
        float *output = (float *)call->output + first;
        kernel->simple.isa->scale_shift((const float *)call->inputs[0] + first,
                                        (lw_operand){kernel->scale + factor, step},
                                        (lw_operand){kernel->shift + factor, step}, count, output);
        activate_in_place(&kernel->simple, output, count);
        first += count;
    }
}

lw_status lw_prepare_batch_norm(const lw_cpu_backend *cpu, const lw_kernel_request *request,
                                lw_kernel **out, lw_error *err)
{
    const size_t long_run = 256;
    const lw_op *op = request->ops;
    const size_t channels = (size_t)op->output.shape.dims[1];
    const size_t inner = (size_t)op->output.shape.dims[2];
    norm_kernel *kernel = lw_simple_kernel_create(
        cpu, request, sizeof *kernel, lw_shape_count(&op->output.shape), normalise, out);
    if (!kernel)
        return lw_out_of_memory(err);
    kernel->repeat = inner >= long_run / 4 ? inner : 1;
    kernel->period = kernel->repeat > 1 ? channels : lw_round_up(long_run, channels * inner);

    float *factors = lw_pool_alloc(&(*out)->pool, kernel->period, 2 * sizeof *factors);
    if (!factors)
        return lw_out_of_memory(err);
    kernel->scale = factors;
    kernel->shift = factors + kernel->period;
    for (size_t i = 0; i < kernel->period; i++) {
        const size_t channel = i * kernel->repeat / inner % channels;
        factors[i] = op->norm.scale[channel];
        factors[kernel->period + i] = op->norm.shift[channel];
    }
    return LW_OK;
}
