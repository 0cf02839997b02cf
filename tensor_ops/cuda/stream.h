/* The inside of a CUDA device and of a stream, and how every library's status is checked. */
#ifndef LW_TENSOR_OPS_CUDA_STREAM_H
#define LW_TENSOR_OPS_CUDA_STREAM_H

#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <pthread.h>

#include "base/arith.h"
#include "base/error.h"
#include "tensor_ops/cuda/kernels/arguments.h"
#include "tensor_ops/gpu.h"

typedef struct cuda_gpu {
    lw_gpu base;
    int capability;             /* 87 for 8.7 */
    bool shares_managed_memory; /* the host may touch it while a kernel runs */
    bool caches_pinned_memory;  /* on the Nano and the TX2 the host reads it ten times as slowly */
    bool reads_pageable_memory; /* so a copy may read its source after the call returns */
    char name[256];
    _Atomic(CUcontext) context; /* NULL until the GPU is first used */
    lw_error description;
    pthread_mutex_t lock; /* for what follows */
    lw_pool pool;
    struct cached_choice *choices;
} cuda_gpu;

typedef struct cuda_block {
    void *data;
    size_t bytes;
    bool is_pinned, is_taken;
} cuda_block;

typedef struct cuda_stream {
    lw_stream base;
    cuda_gpu *gpu;
    lw_pool pool;
    cudaStream_t queue;
    cublasHandle_t blas;
    cudnnHandle_t dnn;
    /* The descriptors are filled in before each call, so that streams can share kernels. */
    cudnnTensorDescriptor_t input, output, bias;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    cudnnActivationDescriptor_t activation;
    cudaEvent_t stopwatch[2], *marks;
    size_t mark_count;
    cuda_block *blocks;
    size_t block_count;
} cuda_stream;

/* status.c. These record the stream's first failure, and return whether the call succeeded. */
bool lw_note_cuda(cuda_stream *stream, cudaError_t code, const char *call);
bool lw_note_cudnn(cuda_stream *stream, cudnnStatus_t code, const char *call);
bool lw_note_cublas(cuda_stream *stream, cublasStatus_t code, const char *call);
bool lw_note_no_memory(cuda_stream *stream);
lw_status lw_cuda_status(cudaError_t code, const char *call, lw_error *err);

/* The macros make the call only if the stream has not failed. */
#define IS_OK(stream) ((stream)->base.status == LW_OK)
#define CUDA(stream, call) (IS_OK(stream) && lw_note_cuda(stream, call, #call))
#define CUDNN(stream, call) (IS_OK(stream) && lw_note_cudnn(stream, call, #call))
#define CUBLAS(stream, call) (IS_OK(stream) && lw_note_cublas(stream, call, #call))

/* Ignores a checked call's result. The stream keeps a failure, and the next wait reports it. */
#define QUEUE(checked_call) ((void)(checked_call))

/* context.c */

lw_status lw_cuda_start(cuda_gpu *gpu, lw_error *err);
const lw_device *lw_cuda_enter(const lw_device *device);
void lw_cuda_leave(const lw_device *const *device);

/* Makes the GPU current until the end of the scope. Every entry to the module needs it. */
#define ENTER(gpu)                                                                   \
    const lw_device *const entered __attribute__((cleanup(lw_cuda_leave), unused)) = \
        lw_cuda_enter((const lw_device *)(gpu))

/* stream.c */

lw_status lw_cuda_open(const lw_gpu *gpu, lw_stream **out, lw_error *err);
void lw_cuda_close(lw_stream *self);
lw_status lw_cuda_wait(lw_stream *self, lw_error *err);
void lw_cuda_mark(lw_stream *self, size_t number);
double lw_cuda_seconds_between(lw_stream *self, size_t first, size_t second);

/* memory.c */
void *lw_cuda_acquire(lw_stream *self, size_t bytes, bool pinned);
void lw_cuda_release(lw_stream *self, void *data);
void lw_cuda_release_all(cuda_stream *stream);
void lw_cuda_copy(lw_stream *self, void *to, const void *from, size_t bytes);

/* transfers.c */
lw_gpu_location lw_cuda_locate(const lw_gpu *self, const void *address);
lw_status lw_cuda_await(const lw_gpu *self, void *foreign_stream, lw_error *err);
void lw_cuda_widen(lw_stream *self, lw_dtype dtype, const void *from, size_t count, float *to);
void lw_cuda_convert_frame(lw_stream *self, const lw_frame_sampling *sampling, float *to);

/* replay.c */
lw_replay *lw_cuda_record(lw_stream *self, void (*queue)(void *context), void *context);
void lw_cuda_replay(lw_stream *self, lw_replay *replay);
void lw_cuda_forget(lw_stream *self, lw_replay *replay);

#endif
