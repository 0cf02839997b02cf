#include "tensor_ops/reference/reference.h"

#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "tensor_ops/promise/promise.h"

typedef struct reference_kernel {
    lw_kernel base;
    lw_op op;
} reference_kernel;

typedef struct reference_job {
    const lw_op *op;
    const lw_call *call;
} reference_job;

static void run_unit(void *context, size_t unit, int worker)
{
    const lw_call *call = ((const reference_job *)context)->call;
    lw_op op = *((const reference_job *)context)->op;
    lw_operand *inputs = (lw_operand *)(call->scratch + (size_t)worker * call->scratch_stride);
    for (size_t i = 0; i < op.input_count; i++) {
        inputs[i] = op.inputs[i];
        if (!inputs[i].data)
            inputs[i].data = (const char *)call->inputs[i] + unit * lw_operand_bytes(&inputs[i]);
    }
    op.inputs = inputs;
    void *outputs[LW_MAX_OUTPUTS] = {0};
    for (size_t i = 0; i < lw_op_output_count(&op); i++)
        outputs[i] = (char *)call->outputs[i] + unit * lw_operand_bytes(&op.outputs[i]);
    const char *fault = lw_op_evaluate(&op, outputs);
    if (fault && call->fault)
        *call->fault = fault;
}

static void run(const lw_kernel *self, const lw_call *call)
{
    reference_job job = {&((const reference_kernel *)self)->op, call};
    call->team->run(call->team, call->units, run_unit, &job);
}

static lw_choice choose(const lw_backend *self, const lw_op *op, size_t batch)
{
    (void)self, (void)batch;
    return (lw_choice){.algorithm = op->knobs.swing ? LW_BY_SIMULATION : LW_BY_REFERENCE};
}

static size_t claim(const lw_kernel_request *request)
{
    (void)request;
    return 1;
}

static lw_status bind(const lw_backend *self, const lw_kernel_request *request, lw_kernel **out,
                      lw_error *err)
{
    const lw_op *op = request->ops;
    if (request->choices->algorithm == LW_BY_SIMULATION)
        return lw_promise_bind(self, request, out, err);
    reference_kernel *kernel = lw_kernel_create(request, sizeof *kernel);
    *out = (lw_kernel *)kernel;
    if (!kernel)
        return lw_out_of_memory(err);
    kernel->base.run = run;
    kernel->base.scratch_bytes = op->input_count * sizeof(lw_operand);
    kernel->op = *op;
    if (op->kind == LW_OP_EXTERNAL)
        snprintf(kernel->base.method[0], sizeof kernel->base.method[0], "%s", op->external.method);
    else if (request->choices->algorithm == LW_BY_REFERENCE)
        snprintf(kernel->base.method[0], sizeof kernel->base.method[0], "%s, reference",
                 lw_op_info_of(op)->name);
    return lw_load_weights(&kernel->op, &kernel->base.pool, err);
}

const lw_backend lw_reference_backend = {
    .name = "reference", .choose = choose, .claim = claim, .bind = bind};
