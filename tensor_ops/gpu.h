/* The interface of a GPU module. Its kernels take device pointers, and only queue their work. */
#ifndef LW_TENSOR_OPS_GPU_H
#define LW_TENSOR_OPS_GPU_H

#include "base/device.h"
#include "tensor_ops/cpu/cpu.h"
#include "tensor_ops/frame_sampling.h"

/* A queue of work, with a pool of memory. A module extends it. Use it from one thread at a time. */
struct lw_stream {
    const struct lw_gpu *gpu;
    lw_status status; /* of the first failure since the last wait; nothing is queued after one */
    lw_error failure;
};

/* Work that was recorded, to be queued again as a whole. */
typedef struct lw_replay lw_replay;

struct lw_move_request;
typedef struct lw_block_shape {
    unsigned threads;
    size_t shared_bytes; /* kernels do not use it; it only limits occupancy */
} lw_block_shape;

typedef enum lw_gpu_location {
    LW_IN_HOST_MEMORY,
    LW_ON_THIS_GPU, /* or in managed memory */
    LW_ON_ANOTHER_GPU
} lw_gpu_location;

typedef struct lw_gpu {
    lw_device device; /* first, so that an lw_device can be cast to its lw_gpu */
    lw_backend backend;
    const char *description;
    char bus_id[32]; /* on PCI, by which NVML finds it */

    lw_status (*open)(const struct lw_gpu *self, lw_stream **out, lw_error *err);
    /* Releases all blocks that are still acquired. Destroy the stream's kernels first. */
    void (*close)(lw_stream *stream);
    lw_status (*wait)(lw_stream *stream, lw_error *err);

    /* Device memory, or pinned host memory. NULL if out of memory. */
    void *(*acquire)(lw_stream *stream, size_t bytes, bool pinned);
    /* Work that this stream has queued may still use the block. Accepts NULL. */
    void (*release)(lw_stream *stream, void *block);
    /* In any direction. A host source that is not pinned has been read when this returns. */
    void (*copy)(lw_stream *stream, void *to, const void *from, size_t bytes);

    /* For the application's own memory, and its own streams. */
    lw_gpu_location (*locate)(const struct lw_gpu *self, const void *address);
    lw_status (*await)(const struct lw_gpu *self, void *foreign_stream, lw_error *err);

    /* Each makes a model's input from what lies in the GPU's memory. */
    void (*widen)(lw_stream *stream, lw_dtype dtype, const void *from, size_t count, float *to);
    void (*convert_frame)(lw_stream *stream, const lw_frame_sampling *sampling, float *to);

    /* A mark is a timestamp in the queue. Number them from 0, and compare them after a wait. */
    void (*mark)(lw_stream *stream, size_t number);
    double (*seconds_between)(lw_stream *stream, size_t first, size_t second);

    /*
     * Records what `queue` queues, without running it. `queue` must not wait, mark or acquire.
     * Returns NULL if recording is not possible. While it lasts, cudaDeviceSynchronize() fails on
     * all threads, so it belongs only in calls that prepare.
     */
    lw_replay *(*record)(lw_stream *stream, void (*queue)(void *context), void *context);
    void (*replay)(lw_stream *stream, lw_replay *replay);
    void (*forget)(lw_stream *stream, lw_replay *replay); /* accepts NULL */

    /* A kernel with one input, which runs all of a move. The move must not use LW_HOLE. */
    lw_status (*prepare_move)(lw_stream *stream, const struct lw_move_request *request,
                              lw_block_shape block, lw_kernel **out, lw_error *err);
} lw_gpu;

enum { LW_MOST_GPUS = 16 };

/* The module's entry point. The GPUs are never freed. LW_OK means that there is at least one. */
typedef lw_status lw_find_gpus_fn(const lw_gpu **list, size_t *count, lw_error *err);
#define LW_FIND_GPUS_NAME "lw_cuda_find_gpus"

/* gpu.c */

/* The kernel of an LW_OP_COPY, in either direction. */
lw_status lw_gpu_bind_copy(const lw_kernel_request *request, lw_kernel **out, lw_error *err);

/* Prepares, runs and discards the kernel of one op, whose operands are on the host. */
lw_status lw_gpu_run_once(const lw_kernel_request *request, size_t units, const void *const *inputs,
                          float *output, lw_error *err);

/* Compares a few small convolutions, which together use every library, with the reference. */
lw_status lw_gpu_self_check(const lw_gpu *gpu, lw_error *err);

/* gpu_check.c */

/*
 * Runs a call of the kernel for `ops`, and compares its last unit with what the CPU makes of the
 * same operands. LW_UNSUPPORTED if they differ by more than the kernel's precision explains.
 */
lw_status lw_gpu_run_checked(const lw_cpu_backend *cpu, const lw_op *ops, size_t op_count,
                             const lw_kernel *kernel, const lw_call *call, lw_error *err);

#endif
