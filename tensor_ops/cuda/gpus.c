/* The module's entry: the GPUs here, as the scheduler and the runtime see them. */
#include <stdio.h>
#include <stdlib.h>

#include "tensor_ops/cuda/prepare.h"

#define TRY_CUDA(call, err) LW_TRY(lw_cuda_status(call, #call, err))

static void enter(const lw_device *self)
{
    lw_cuda_enter(self);
}

static void leave(const lw_device *self)
{
    lw_cuda_leave(&self);
}

static void release(const lw_device *self, void *block)
{
    ENTER(self);
    struct cudaPointerAttributes about;
    if (block && lw_cuda_status(cudaPointerGetAttributes(&about, block), "", NULL) == LW_OK)
        (void)lw_cuda_status(
            about.type == cudaMemoryTypeHost ? cudaFreeHost(block) : cudaFree(block), "", NULL);
}

/* A Jetson faults if the host touches managed memory while any kernel runs, but pinned is safe. */
static lw_status allocate(const lw_device *self, size_t bytes, bool unified, void **out)
{
    LW_TRY(lw_cuda_start((cuda_gpu *)self, NULL));
    ENTER(self);
    if (!unified)
        TRY_CUDA(cudaMalloc(out, bytes), NULL);
    else if (((const cuda_gpu *)self)->shares_managed_memory)
        TRY_CUDA(cudaMallocManaged(out, bytes, cudaMemAttachGlobal), NULL);
    else
        TRY_CUDA(cudaMallocHost(out, bytes), NULL);
    TRY_CUDA(cudaMemsetAsync(*out, 0, bytes, cudaStreamPerThread), NULL);
    TRY_CUDA(cudaStreamSynchronize(cudaStreamPerThread), NULL);
    return LW_OK;
}

static void *acquire(const lw_device *self, size_t bytes, bool unified)
{
    void *block = NULL;
    if (allocate(self, LW_MAX(bytes, 1), unified, &block) == LW_OK)
        return block;
    release(self, block);
    return NULL;
}

/* Each thread has a stream of its own, so one worker's copies overlap another's kernels. */
static lw_status copy(const lw_device *self, lw_address to, lw_address from, size_t bytes,
                      lw_error *err)
{
    ENTER(self);
    TRY_CUDA(cudaMemcpyAsync(lw_pointer_to(to), lw_pointer_to(from), bytes, cudaMemcpyDefault,
                             cudaStreamPerThread),
             err);
    TRY_CUDA(cudaStreamSynchronize(cudaStreamPerThread), err);
    return LW_OK;
}

static lw_status describe(int number, cuda_gpu *gpu, lw_error *err)
{
    struct cudaDeviceProp about;
    TRY_CUDA(cudaGetDeviceProperties(&about, number), err);
    *gpu = (cuda_gpu){
        .base = {.device = {gpu->name, LW_GPU, number, (double)about.totalGlobalMem,
                            about.integrated != 0, enter, leave, acquire, release, copy, NULL},
                 .backend = lw_cuda_backend,
                 .description = gpu->description.message,
                 .open = lw_cuda_open,
                 .close = lw_cuda_close,
                 .wait = lw_cuda_wait,
                 .acquire = lw_cuda_acquire,
                 .release = lw_cuda_release,
                 .copy = lw_cuda_copy,
                 .mark = lw_cuda_mark,
                 .seconds_between = lw_cuda_seconds_between,
                 .locate = lw_cuda_locate,
                 .await = lw_cuda_await,
                 .widen = lw_cuda_widen,
                 .convert_frame = lw_cuda_convert_frame,
                 .record = lw_cuda_record,
                 .replay = lw_cuda_replay,
                 .forget = lw_cuda_forget,
                 .prepare_move = lw_cuda_prepare_move},
        .capability = 10 * about.major + about.minor,
        .shares_managed_memory = about.concurrentManagedAccess != 0,
        .caches_pinned_memory = !about.integrated || about.major >= 7,
        .reads_pageable_memory = about.pageableMemoryAccessUsesHostPageTables != 0,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    snprintf(gpu->name, sizeof gpu->name, "%s", about.name);
    snprintf(gpu->base.bus_id, sizeof gpu->base.bus_id, "%08x:%02x:%02x.0", about.pciDomainID,
             about.pciBusID, about.pciDeviceID);
    lw_error_set(&gpu->description, "%s, capability %d.%d, %.3g GiB; CUDA %d.%d, cuDNN %zu",
                 about.name, about.major, about.minor, (double)about.totalGlobalMem / 0x1p30,
                 CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, cudnnGetVersion());
    return LW_OK;
}

LW_API lw_find_gpus_fn lw_cuda_find_gpus;

/* Each copy of the library in a process calls this once, and gets GPUs of its own. */
lw_status lw_cuda_find_gpus(const lw_gpu **list, size_t *count, lw_error *err)
{
    int found = 0;
    *count = 0;
    TRY_CUDA(cudaGetDeviceCount(&found), err);
    if (found < 1)
        return lw_fail(err, LW_UNSUPPORTED, "the driver has no GPU");
    cuda_gpu *gpus = calloc((size_t)found, sizeof *gpus);
    lw_status status = gpus ? LW_OK : lw_out_of_memory(err);
    for (int i = 0; status == LW_OK && i < LW_MIN(found, LW_MOST_GPUS); i++) {
        status = describe(i, &gpus[i], err);
        list[(*count)++] = &gpus[i].base;
    }
    if (status != LW_OK)
        free(gpus);
    return status;
}
