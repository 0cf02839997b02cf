#include "tensor_ops/backend.h"

#include <assert.h>
#include <stdio.h>

void *lw_kernel_create(const lw_kernel_request *request, size_t size)
{
    assert(request->op_count <= LW_MAX_FUSED && size >= sizeof(lw_kernel));
    lw_pool pool = {.allocator = request->allocator};
    lw_kernel *kernel = lw_pool_alloc(&pool, 1, size);
    if (!kernel)
        return NULL;
    kernel->pool = pool;
    for (size_t i = 0; i < request->op_count; i++) {
        const lw_op *op = &request->ops[i];
        kernel->choices[i] =
            request->weights[i] ? request->weights[i]->choice : request->choices[i];
        snprintf(kernel->method[i], sizeof kernel->method[i], "%s", lw_op_info_of(op)->name);
        kernel->unit_cost += (double)lw_shape_count(&op->output.shape) / 2;
    }
    return kernel;
}

void *lw_weights_create(const lw_allocator *allocator, lw_choice choice, size_t size)
{
    lw_pool pool = {.allocator = allocator};
    lw_weights *weights = lw_pool_alloc(&pool, 1, size);
    if (weights)
        *weights = (lw_weights){pool, choice, NULL};
    return weights;
}

void lw_weights_destroy(lw_weights *weights)
{
    if (weights)
        lw_pool_release(&weights->pool);
}

void lw_kernel_destroy(lw_kernel *kernel)
{
    while (kernel) {
        lw_kernel *inner = kernel->inner;
        if (kernel->release)
            kernel->release(kernel);
        for (size_t i = 0; i < LW_MAX_FUSED; i++)
            lw_weights_destroy(kernel->own_weights[i]);
        lw_pool_release(&kernel->pool);
        kernel = inner;
    }
}

lw_status lw_backend_pack(const lw_backend *backend, const lw_op *op, lw_choice choice,
                          const lw_allocator *allocator, lw_weights **out, lw_error *err)
{
    *out = NULL;
    if (!backend->pack || op->kind != LW_OP_CONV)
        return LW_OK;
    lw_pool temporary = {0};
    lw_op loaded = *op;
    lw_status status = lw_load_weights(&loaded, &temporary, err);
    if (status == LW_OK)
        status = backend->pack(backend, &loaded, choice, allocator, out, err);
    lw_pool_release(&temporary);
    if (status != LW_OK) {
        lw_weights_destroy(*out);
        *out = NULL;
    }
    return status;
}

lw_status lw_backend_bind(const lw_backend *backend, const lw_kernel_request *request,
                          lw_kernel **out, lw_error *err)
{
    *out = NULL;
    const lw_status status = backend->bind(backend, request, out, err);
    if (status != LW_OK) {
        lw_kernel_destroy(*out);
        *out = NULL;
    }
    return status;
}

lw_status lw_backend_prepare(const lw_backend *backend, lw_kernel_request request, lw_kernel **out,
                             lw_error *err)
{
    lw_weights *weights[LW_MAX_FUSED] = {0};
    lw_status status = LW_OK;
    *out = NULL;
    for (size_t i = 0; status == LW_OK && i < request.op_count; i++) {
        request.choices[i] = backend->choose(backend, &request.ops[i], request.batch);
        status = lw_backend_pack(backend, &request.ops[i], request.choices[i], request.allocator,
                                 &weights[i], err);
        request.weights[i] = weights[i];
    }
    if (status == LW_OK)
        status = lw_backend_bind(backend, &request, out, err);
    for (size_t i = 0; i < request.op_count; i++) {
        if (*out)
            (*out)->own_weights[i] = weights[i];
        else
            lw_weights_destroy(weights[i]);
    }
    return status;
}
