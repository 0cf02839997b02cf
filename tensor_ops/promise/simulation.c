/* What PROMISE does to a layer's values. Each tensor is quantised over its own range. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/random.h"
#include "tensor_ops/promise/promise.h"

void lw_promise_quantise(const float *input, size_t count, float low, float high, float *output)
{
    const float step = (high - low) / 256;
    for (size_t i = 0; i < count; i++) {
        const float level = step > 0 ? low + step * truncf((input[i] - low) / step) : input[i];
        output[i] = level < low ? low : level > high ? high : level;
    }
}

void lw_promise_add_error(const float *input, size_t count, int swing, uint64_t *random,
                          float *output)
{
    static const double spreads[LW_MOST_SWING + 1] = {0.75, 0.64, 0.336,  0.21,  0.168,
                                                      0.14, 0.11, 0.0784, 0.005, 0};
    assert(swing >= 0 && swing <= LW_MOST_SWING);
    for (size_t i = 0; i < count; i++) {
        /* The Box-Muller transform. */
        const double radius = sqrt(-2 * log(1 - lw_random_uniform(random)));
        output[i] = (float)(input[i] * (1 + spreads[swing] * radius *
                                                cos(2 * M_PI * lw_random_uniform(random))));
    }
}

static void quantise_over_own_range(const float *input, size_t count, float *output)
{
    float low = INFINITY;
    float high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        low = fminf(low, input[i]);
        high = fmaxf(high, input[i]);
    }
    lw_promise_quantise(input, count, low, high, output);
}

typedef struct promise_kernel {
    lw_kernel base;
    lw_op op;
    uint64_t salt; /* so that no two layers draw the same errors */
    size_t input_bytes;
} promise_kernel;

typedef struct job {
    const promise_kernel *kernel;
    const lw_call *call;
} job;

static void run_unit(void *context, size_t unit, int worker)
{
    const promise_kernel *kernel = ((const job *)context)->kernel;
    const lw_call *call = ((const job *)context)->call;
    const lw_op *op = &kernel->op;
    const size_t inputs = lw_shape_count(&op->inputs[0].shape);
    const size_t outputs = lw_shape_count(&op->output.shape);
    char *scratch = call->scratch + (size_t)worker * call->scratch_stride;
    float *noisy = (float *)scratch;
    float *output = (float *)call->output + unit * outputs;

    uint64_t random = kernel->salt + call->noise_stream + unit;
    random = lw_random_bits(&random);
    quantise_over_own_range((const float *)call->inputs[0] + unit * inputs, inputs, noisy);
    lw_promise_add_error(noisy, inputs, op->knobs.swing, &random, noisy);
    const lw_call inner = {.units = 1,
                           .inputs = (const void *[]){noisy},
                           .output = output,
                           .team = &lw_serial_team,
                           .scratch = scratch + kernel->input_bytes};
    kernel->base.inner->run(kernel->base.inner, &inner);
    quantise_over_own_range(output, outputs, output);

    const float *residual =
        op->input_count > 1 ? (const float *)call->inputs[1] + unit * outputs : NULL;
    for (size_t i = 0; i < outputs; i++)
        output[i] = (float)lw_activate_number(&op->activation,
                                              lw_real(output[i] + (residual ? residual[i] : 0)))
                        .real;
}

static void run(const lw_kernel *self, const lw_call *call)
{
    call->team->run(call->team, call->units, run_unit, &(job){(const promise_kernel *)self, call});
}

lw_status lw_promise_bind(const lw_backend *backend, const lw_kernel_request *request,
                          lw_kernel **out, lw_error *err)
{
    const lw_op *op = request->ops;
    if (op->kind != LW_OP_CONV)
        return lw_fail(err, LW_UNSUPPORTED, "PROMISE needs constant weights");
    promise_kernel *kernel = lw_kernel_create(request, sizeof *kernel);
    if (!kernel)
        return lw_out_of_memory(err);
    lw_kernel *base = *out = &kernel->base;
    const size_t count = lw_conv_weight_count(op);
    const size_t filters = (size_t)op->output.shape.dims[3];
    float *weights = lw_pool_alloc(&base->pool, count + filters, sizeof *weights);
    if (!weights)
        return lw_out_of_memory(err);
    lw_op loaded = *op;
    LW_TRY(lw_load_weights(&loaded, &base->pool, err));
    quantise_over_own_range(loaded.conv.weights, count, weights);
    lw_pool_free(&base->pool, loaded.conv.weights);
    if (op->conv.bias)
        quantise_over_own_range(op->conv.bias, filters, weights + count);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &weights[i], sizeof bits);
        kernel->salt = kernel->salt * 31 + bits;
    }

    lw_op plain = {.kind = LW_OP_CONV,
                   .input_count = 1,
                   .inputs = op->inputs,
                   .output = op->output,
                   .conv = op->conv};
    plain.conv.weights = weights;
    plain.conv.bias = weights + count;
    const lw_kernel_request inner = {
        .ops = &plain, .op_count = 1, .batch = 1, .allocator = request->allocator};
    LW_TRY(lw_backend_prepare(backend, inner, &base->inner, err));
    kernel->op = *op;
    kernel->input_bytes =
        lw_round_up(lw_shape_count(&op->inputs[0].shape) * sizeof(float), LW_CACHE_LINE);
    base->run = run;
    base->scratch_bytes = lw_size_add(kernel->input_bytes, base->inner->scratch_bytes);
    base->unit_cost =
        base->inner->unit_cost + base->inner->call_cost + 25 * (double)kernel->input_bytes;
    snprintf(base->method[0], sizeof base->method[0], "PROMISE swing %d, simulated",
             op->knobs.swing);
    return LW_OK;
}
