/*
 * Holding a GPU's kernel against the CPU's. Both get the same operands, so rounding in earlier
 * layers does not count, and the limits can be those of one layer.
 */
#include <assert.h>
#include <float.h>
#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "tensor_ops/gpu.h"

static const float largest_half = 65504;

typedef struct check {
    const lw_call *call;
    lw_cpu_backend cpu;
    lw_pool pool;
    lw_error *err;
} check;

/* Zeroed, and on a cache line as the CPU's kernels expect. */
static void *new_room(check *c, size_t bytes)
{
    char *room = lw_pool_alloc(&c->pool, lw_size_add(bytes, LW_CACHE_LINE), 1);
    return room ? room + -(uintptr_t)room % LW_CACHE_LINE : NULL;
}

static lw_operand unnarrowed(const lw_operand *operand)
{
    return lw_operand_is_float(operand)
               ? (lw_operand){LW_F32, operand->shape, .data = operand->data}
               : *operand;
}

/* Gives the operand's last unit on the host, as the CPU would have it. */
static lw_status fetch(check *c, const lw_operand *operand, const void *units, const void **out)
{
    lw_stream *stream = c->call->stream;
    const lw_backend *backend = &stream->gpu->backend;
    const lw_operand wide = unnarrowed(operand);
    const size_t bytes = lw_operand_bytes(operand);
    if ((*out = operand->data))
        return LW_OK;
    void *stored = new_room(c, bytes);
    void *values = wide.dtype == operand->dtype ? stored : new_room(c, lw_operand_bytes(&wide));
    if (!stored || !values)
        return lw_out_of_memory(c->err);
    stream->gpu->copy(stream, stored, (const char *)units + (c->call->units - 1) * bytes, bytes);
    LW_TRY(stream->gpu->wait(stream, c->err));
    if (values != stored)
        backend->reformat(backend, operand, true, stored, values);
    *out = values;
    return LW_OK;
}

/* NaN if any value is. Infinities do not count. */
static float largest_of(const float *values, size_t count)
{
    float largest = 0;
    for (size_t i = 0; i < count && !isnan(largest); i++)
        largest = isinf(values[i]) || fabsf(values[i]) <= largest ? largest : fabsf(values[i]);
    return largest;
}

typedef struct expectation {
    const float *values; /* before the activation */
    float largest_input;
    float largest_term; /* of the op's sums, whose error does not shrink if the terms cancel */
} expectation;

static void note_sizes(const lw_op *op, const void *const *inputs, expectation *e)
{
    const float least_in_half = 1e-3F;
    const float first = largest_of(inputs[0], lw_shape_count(&op->inputs->shape));
    float factor = op->kind == LW_OP_SOFTMAX ? 0 : 1;
    if (op->kind == LW_OP_CONV)
        factor = largest_of(op->conv.weights, lw_conv_weight_count(op));
    for (size_t i = 0; i < op->input_count; i++) {
        const float own = op->inputs[i].dtype == LW_F32
                              ? largest_of(inputs[i], lw_shape_count(&op->inputs[i].shape))
                              : 0;
        e->largest_input = isnan(own) || own > e->largest_input ? own : e->largest_input;
        factor = i == 1 && (op->kind == LW_OP_MATMUL || op->kind == LW_OP_GEMM) ? own : factor;
    }
    e->largest_term = fmaxf(first, least_in_half) * (factor > 0 ? fmaxf(factor, least_in_half) : 0);
}

static lw_status run_on_cpu(check *c, lw_op op, const void *const *inputs, expectation *e)
{
    op.inputs = lw_pool_copy(&c->pool, op.inputs, op.input_count, sizeof *op.inputs);
    op.output = unnarrowed(&op.output);
    op.knobs.precision = LW_FP32;
    float *output = new_room(c, lw_operand_bytes(&op.output));
    if (!op.inputs || !output)
        return lw_out_of_memory(c->err);
    for (size_t i = 0; i < op.input_count; i++)
        op.inputs[i] = unnarrowed(&op.inputs[i]);
    if (op.kind == LW_OP_CONV)
        op.conv.input_levels = (lw_levels){0};
    LW_TRY(lw_load_weights(&op, &c->pool, c->err));
    note_sizes(&op, inputs, e);
    lw_kernel *kernel = NULL;
    LW_TRY(
        lw_backend_prepare(&c->cpu.base, (lw_kernel_request){&op, 1, .batch = 1}, &kernel, c->err));
    const lw_call call = {1, inputs, .output = output, .team = &lw_serial_team,
                          .scratch = new_room(c, kernel->scratch_bytes)};
    if (call.scratch)
        kernel->run(kernel, &call);
    lw_kernel_destroy(kernel);
    e->values = output;
    return call.scratch ? LW_OK : lw_out_of_memory(c->err);
}

/* The operands are fetched before the kernel runs, since it may overwrite its first. */
static lw_status expect(check *c, const lw_op *ops, size_t op_count, expectation *e)
{
    const void *const *next = c->call->inputs;
    assert(op_count > 0 && ops->input_count > 0);
    for (size_t n = 0; n < op_count; n++) {
        const lw_op *op = &ops[n];
        const void **inputs = lw_pool_alloc(&c->pool, op->input_count, sizeof(void *));
        if (!inputs)
            return lw_out_of_memory(c->err);
        inputs[0] = e->values;
        for (size_t i = n > 0; i < op->input_count; i++)
            LW_TRY(fetch(c, &op->inputs[i], *next++, &inputs[i]));
        lw_op own = *op;
        own.activation = n + 1 < op_count ? op->activation : (lw_activation){0};
        LW_TRY(run_on_cpu(c, own, inputs, e));
    }
    return LW_OK;
}

/* An activation may be steep or have steps, so the margin applies before it. */
static bool is_within_margin(const lw_op *op, float before, float margin, float actual)
{
    const double rounding = op->output.dtype == LW_F32 ? 1e-4 : 2e-3;
    const double least_error = 1e-5;
    if (op->activation.function == LW_RECIPROCAL && fabsf(before) <= margin)
        return true; /* at its pole */
    double low = INFINITY;
    double high = -INFINITY;
    for (int side = -1; side <= 1; side++) {
        const double x =
            lw_activate_number(&op->activation, lw_real(before + (float)side * margin)).real;
        if (!(fabs(x) < (op->output.dtype == LW_F16 ? largest_half : FLT_MAX)))
            return true;
        low = fmin(low, x - rounding * fabs(x) - least_error);
        high = fmax(high, x + rounding * fabs(x) + least_error);
    }
    return actual >= low - margin && actual <= high + margin;
}

static lw_status compare(check *c, const lw_op *op, lw_precision precision, const expectation *e,
                         const float *actual)
{
    static const float tolerances[] = {[LW_FP32] = 1e-3F, [LW_TF32] = 1e-2F, [LW_FP16] = 1e-2F};
    const size_t count = lw_shape_count(&op->output.shape);
    const float largest = largest_of(e->values, count);
    /* Kernels differ in what they make of NaN, and a knob permits a half to overflow. */
    const float limit = precision == LW_FP16 ? largest_half : INFINITY;
    if (!(e->largest_input < limit && largest < limit))
        return LW_OK;
    float *after = new_room(c, count * sizeof *after);
    if (!after)
        return lw_out_of_memory(c->err);
    c->cpu.isa->activate(&op->activation, e->values, count, after);
    const float margin = tolerances[precision] * fmaxf(largest, e->largest_term);
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(actual[i] - after[i]) <= margin) &&
            !is_within_margin(op, e->values[i], margin, actual[i]))
            return lw_fail(c->err, LW_UNSUPPORTED, "%s gives %g where the CPU gives %g",
                           c->call->stream->gpu->device.name, actual[i], after[i]);
    return LW_OK;
}

static lw_status run_and_compare(check *c, const lw_op *ops, size_t op_count,
                                 const lw_kernel *kernel)
{
    const lw_op *last = &ops[op_count - 1];
    expectation e = {0};
    const void *actual = NULL;
    LW_TRY(expect(c, ops, op_count, &e));
    kernel->run(kernel, c->call);
    LW_TRY(fetch(c, &last->output, c->call->output, &actual));
    const lw_status status = compare(c, last, kernel->choices[op_count - 1].precision, &e, actual);
    if (status == LW_UNSUPPORTED)
        lw_error_append(c->err, " (%s)", kernel->method[op_count - 1]);
    return status;
}

lw_status lw_gpu_run_checked(const lw_cpu_backend *cpu, const lw_op *ops, size_t op_count,
                             const lw_kernel *kernel, const lw_call *call, lw_error *err)
{
    check c = {call, *cpu, .err = err};
    c.cpu.forced_tile = 1; /* Winograd's weights take longer to make than one run saves */
    const lw_status status = run_and_compare(&c, ops, op_count, kernel);
    lw_pool_release(&c.pool);
    return status;
}
