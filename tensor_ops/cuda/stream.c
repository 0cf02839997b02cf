/* A stream, with the libraries' handles that are bound to it, and its events. */
#include "tensor_ops/cuda/stream.h"

#include <stdlib.h>

/* Given a workspace, cuBLAS allocates nothing while a graph is being recorded. */
static bool start_cublas(cuda_stream *s)
{
    if (!CUBLAS(s, cublasCreate(&s->blas)) || !CUBLAS(s, cublasSetStream(s->blas, s->queue)))
        return false;
#if CUDART_VERSION >= 11040
    const size_t bytes = (size_t)(s->gpu->capability >= 90 ? 32 : 4) << 20;
    void *room = lw_cuda_acquire(&s->base, bytes, false);
    return room ? CUBLAS(s, cublasSetWorkspace(s->blas, room, bytes)) : lw_note_no_memory(s);
#else
    return true;
#endif
}

static bool start_cudnn(cuda_stream *s)
{
    return CUDNN(s, cudnnCreate(&s->dnn)) && CUDNN(s, cudnnSetStream(s->dnn, s->queue)) &&
           CUDNN(s, cudnnCreateTensorDescriptor(&s->input)) &&
           CUDNN(s, cudnnCreateTensorDescriptor(&s->output)) &&
           CUDNN(s, cudnnCreateTensorDescriptor(&s->bias)) &&
           CUDNN(s, cudnnCreateFilterDescriptor(&s->filter)) &&
           CUDNN(s, cudnnCreateConvolutionDescriptor(&s->convolution)) &&
           CUDNN(s, cudnnCreateActivationDescriptor(&s->activation));
}

lw_status lw_cuda_open(const lw_gpu *gpu, lw_stream **out, lw_error *err)
{
    *out = NULL;
    LW_TRY(lw_cuda_start((cuda_gpu *)gpu, err));
    ENTER(gpu);
    cuda_stream *s = calloc(1, sizeof *s);
    if (!s)
        return lw_out_of_memory(err);
    *s = (cuda_stream){.base.gpu = gpu, .gpu = (cuda_gpu *)gpu};
    if (CUDA(s, cudaStreamCreateWithFlags(&s->queue, cudaStreamNonBlocking)) &&
        CUDA(s, cudaEventCreate(&s->stopwatch[0])) && CUDA(s, cudaEventCreate(&s->stopwatch[1])) &&
        start_cublas(s) && start_cudnn(s)) {
        *out = &s->base;
        return LW_OK;
    }
    const lw_status status =
        lw_fail(err, s->base.status, "%s: %s", gpu->device.name, s->base.failure.message);
    lw_cuda_close(&s->base);
    return status;
}

/* Destroys a handle even on a stream that has failed. Closing reports no errors. */
#define DISCARD(note, destroy, handle) QUEUE((handle) && note(s, destroy(handle), #destroy))

void lw_cuda_close(lw_stream *self)
{
    ENTER(self->gpu);
    cuda_stream *s = (cuda_stream *)self;
    DISCARD(lw_note_cuda, cudaStreamSynchronize, s->queue);
    DISCARD(lw_note_cudnn, cudnnDestroyActivationDescriptor, s->activation);
    DISCARD(lw_note_cudnn, cudnnDestroyConvolutionDescriptor, s->convolution);
    DISCARD(lw_note_cudnn, cudnnDestroyFilterDescriptor, s->filter);
    DISCARD(lw_note_cudnn, cudnnDestroyTensorDescriptor, s->bias);
    DISCARD(lw_note_cudnn, cudnnDestroyTensorDescriptor, s->output);
    DISCARD(lw_note_cudnn, cudnnDestroyTensorDescriptor, s->input);
    DISCARD(lw_note_cudnn, cudnnDestroy, s->dnn);
    DISCARD(lw_note_cublas, cublasDestroy, s->blas);
    for (size_t i = 0; i < s->mark_count; i++)
        DISCARD(lw_note_cuda, cudaEventDestroy, s->marks[i]);
    DISCARD(lw_note_cuda, cudaEventDestroy, s->stopwatch[0]);
    DISCARD(lw_note_cuda, cudaEventDestroy, s->stopwatch[1]);
    lw_cuda_release_all(s);
    DISCARD(lw_note_cuda, cudaStreamDestroy, s->queue);
    lw_pool_release(&s->pool);
    free(s);
}

lw_status lw_cuda_wait(lw_stream *self, lw_error *err)
{
    ENTER(self->gpu);
    cuda_stream *s = (cuda_stream *)self;
    QUEUE(lw_note_cuda(s, cudaStreamSynchronize(s->queue), "cudaStreamSynchronize"));
    const lw_status status = self->status;
    self->status = LW_OK;
    return status == LW_OK
               ? LW_OK
               : lw_fail(err, status, "%s: %s", self->gpu->device.name, self->failure.message);
}

void lw_cuda_mark(lw_stream *self, size_t number)
{
    ENTER(self->gpu);
    cuda_stream *s = (cuda_stream *)self;
    while (IS_OK(s) && s->mark_count <= number) {
        cudaEvent_t *marks = lw_pool_grow(&s->pool, s->marks, s->mark_count, sizeof(cudaEvent_t));
        s->marks = marks ? marks : s->marks;
        s->mark_count +=
            marks ? CUDA(s, cudaEventCreate(&marks[s->mark_count])) : lw_note_no_memory(s);
    }
    QUEUE(CUDA(s, cudaEventRecord(s->marks[number], s->queue)));
}

double lw_cuda_seconds_between(lw_stream *self, size_t first, size_t second)
{
    ENTER(self->gpu);
    cuda_stream *s = (cuda_stream *)self;
    float ms = 0;
    QUEUE(CUDA(s, cudaEventElapsedTime(&ms, s->marks[first], s->marks[second])));
    return ms / 1e3;
}
