/* A kernel's memory on the GPU, and its operands. */
#include <assert.h>
#include <stdio.h>

#include "tensor_ops/cuda/prepare.h"

static void run(const lw_kernel *self, const lw_call *call)
{
    const cuda_kernel *kernel = (const cuda_kernel *)self;
    assert(call->stream && call->units <= kernel->batch);
    ENTER(call->stream->gpu);
    kernel->queue(kernel, (cuda_stream *)call->stream, call);
}

static void release(lw_kernel *self)
{
    const cuda_kernel *kernel = (const cuda_kernel *)self;
    for (size_t i = 0; i < kernel->block_count; i++)
        lw_cuda_release(&kernel->owner->base, kernel->blocks[i]);
}

static void take_operands(cuda_kernel *kernel, const lw_op *op)
{
    snprintf(kernel->base.method[0], sizeof kernel->base.method[0], "cuda %s",
             lw_op_info_of(op)->name);
    kernel->half_inputs = lw_half_inputs(op);
    kernel->half_output = op->output.dtype == LW_F16;
    kernel->output_values = lw_shape_count(&op->output.shape);
    kernel->constants = lw_pool_alloc(&kernel->base.pool, op->input_count, sizeof(void *));
    if (!kernel->constants)
        lw_note_no_memory(kernel->owner);
    lw_cuda_can_index(kernel, kernel->output_values);
    for (size_t i = 0; kernel->constants && i < op->input_count; i++) {
        const size_t count = lw_shape_count(&op->inputs[i].shape);
        if (op->inputs[i].data)
            kernel->constants[i] =
                lw_cuda_upload(kernel, op->inputs[i].data, count * sizeof(float));
        else
            lw_cuda_can_index(kernel, count);
    }
}

void *lw_cuda_kernel_create(const lw_kernel_request *request, size_t size)
{
    cuda_stream *owner = (cuda_stream *)request->stream;
    cuda_kernel *kernel = lw_kernel_create(request, size);
    if (!kernel) {
        lw_note_no_memory(owner);
        return NULL;
    }
    kernel->base.run = run;
    kernel->base.release = release;
    kernel->owner = owner;
    kernel->batch = request->batch;
    if (request->op_count > 0)
        take_operands(kernel, request->ops);
    return kernel;
}

void *lw_cuda_upload(cuda_kernel *kernel, const void *values, size_t bytes)
{
    lw_stream *owner = &kernel->owner->base;
    void **blocks =
        lw_pool_grow(&kernel->base.pool, kernel->blocks, kernel->block_count, sizeof(void *));
    kernel->blocks = blocks ? blocks : kernel->blocks;
    void *block = blocks ? lw_cuda_acquire(owner, bytes, false) : NULL;
    if (!block) {
        lw_note_no_memory(kernel->owner);
        return NULL;
    }
    blocks[kernel->block_count++] = block;
    if (values)
        lw_cuda_copy(owner, block, values, bytes);
    if (values && kernel->owner->gpu->reads_pageable_memory)
        QUEUE(CUDA(kernel->owner, cudaStreamSynchronize(kernel->owner->queue)));
    return block;
}

gpu_values lw_cuda_upload_as(cuda_kernel *kernel, const float *values, size_t count, bool as_halves)
{
    if (!as_halves)
        return (gpu_values){lw_cuda_upload(kernel, values, count * sizeof *values), false};
    const gpu_values halves = {lw_cuda_upload(kernel, NULL, lw_bytes_in(true, count)), true};
    const map_arguments rounding = {.a.data =
                                        lw_cuda_upload(kernel, values, count * sizeof *values),
                                    .to = halves,
                                    .walk = {1, .steps = {{1}}},
                                    .lanes = 1};
    LAUNCH(kernel->owner, map, &rounding, count);
    if (rounding.a.data)
        lw_cuda_release(&kernel->owner->base, kernel->blocks[--kernel->block_count]);
    return halves;
}

size_t lw_cuda_add_scratch(cuda_kernel *kernel, size_t bytes)
{
    const size_t offset = kernel->base.scratch_bytes;
    kernel->base.scratch_bytes += lw_round_up(bytes, 256);
    return offset;
}

bool lw_cuda_can_index(cuda_kernel *kernel, size_t values)
{
    lw_stream *owner = &kernel->owner->base;
    if (lw_size_mul(values, kernel->batch) > INT32_MAX && owner->status == LW_OK)
        owner->status = lw_fail(&owner->failure, LW_UNSUPPORTED,
                                "%zu times %zu values are more than the %d that a tensor may have",
                                kernel->batch, values, INT32_MAX);
    return owner->status == LW_OK;
}

gpu_values lw_cuda_input(const cuda_kernel *kernel, const lw_call *call, size_t index)
{
    if (kernel->constants[index])
        return (gpu_values){kernel->constants[index], false};
    return (gpu_values){(void *)call->inputs[index],
                        index < LW_MOST_HALF_INPUTS && kernel->half_inputs >> index & 1};
}

gpu_values lw_cuda_output(const cuda_kernel *kernel, const lw_call *call)
{
    return (gpu_values){call->output, kernel->half_output};
}

gpu_grid lw_cuda_grid(const cuda_stream *stream, size_t threads)
{
    const unsigned block = 256;
    return (gpu_grid){threads, (unsigned)lw_ceil_div(threads, block), block, 0, stream->queue};
}
