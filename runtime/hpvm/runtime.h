/* The state behind HPVM's calls, and how an op runs and is accounted for. */
#ifndef LW_RUNTIME_HPVM_RUNTIME_H
#define LW_RUNTIME_HPVM_RUNTIME_H

#include "base/arith.h"
#include "base/error.h"
#include "controller/records/profile.h"
#include "sched/threads/thread_pool.h"
#include "tensor_ops/cpu/cpu.h"
#include "tensor_ops/gpu.h"

typedef struct hpvm_runtime {
    const char *call; /* the ABI function that is running, for messages */
    lw_cpu_backend cpu;
    const lw_backend *host; /* NULL until an op needs it, and after cleanup */
    lw_stream *stream;      /* NULL until a GPU is used. It stays, since tensors may. */
    int wanted_gpu;         /* the index that the program's init call asked for */
    bool has_gpu;
    bool on_gpu;       /* the current device, where ops run; always the host between ops */
    bool keeps_to_cpu; /* inside a ...CPU call */
    lw_thread_pool *thread_pool;
    uint64_t random;

    double setup_seconds; /* packing, timing and GPU start-up so far, which batches exclude */
    double batch_start;   /* on hpvm_now()'s clock; 0 before the batch's first op */
    unsigned generation;  /* counts the config files that have been read */
} hpvm_runtime;

extern hpvm_runtime hpvm;

/* Prints the message after the name of the call, and aborts. */
__attribute__((noreturn)) LW_PRINTF(1) void hpvm_fail(const char *format, ...);
LW_PRINTF(1) void hpvm_notice(const char *format, ...);

/* hpvm_check() aborts with this message, so pass it to the call that gives `status`. */
extern lw_error hpvm_error;
void hpvm_check(lw_status status);

/* Aborts if `memory` is NULL. */
void *hpvm_need(void *memory);

/* The index of `name` in `names`, which end with NULL. Aborts if it is not there. */
size_t hpvm_choose(const char *name, const char *const *names);

/* LEEWAY_SEED, or else a number that differs from run to run, as HPVM's do. */
uint64_t hpvm_seed(void);

/* lw_now(), less `setup_seconds`. */
double hpvm_now(void);

/* Reads the environment and starts the threads, unless that is done. */
void hpvm_start(void);

/* Makes the GPU the current device, if there is one, or else the host. Returns the old choice. */
bool hpvm_use_gpu(bool wanted);

/* The current device's backend. */
const lw_backend *hpvm_backend(void);

typedef struct hpvm_prepared_op {
    lw_op op;
    lw_kernel *kernel;
    bool has_run;
} hpvm_prepared_op;

/* On a GPU, a kernel's first run is held against the CPU. */
void hpvm_run_kernel(hpvm_prepared_op *prepared, size_t units, const float *const *inputs,
                     float *output);

/* Frees the threads and the spare buffers. The next op reads the environment again. */
void hpvm_stop(void);

/* op_cache.c: runs an op that has no weights to pack, as one unit, and keeps its kernel. */
void hpvm_run_op(const lw_op *op, const float *const *inputs, float *output);
void hpvm_clear_op_cache(void);

/* fusion.c: runs the layer that waits to be fused, if there is one. */
void hpvm_flush(void);

/* buffers.c: a pool of buffers for tensors' values, which are reused from batch to batch. */
float *hpvm_take_buffer(size_t bytes); /* on the host */
float *hpvm_take_values(size_t bytes); /* on the current device */
void hpvm_return_buffer(float *values);
bool hpvm_is_on_gpu(const float *values);
/* Copies within or between devices. A copy to the host is complete when this returns. */
void hpvm_copy(float *to, const float *from, size_t bytes);
/* Frees the spare buffers that have not been taken during the last `max_idle` calls. */
void hpvm_trim_buffers(unsigned max_idle);

/* timeline.c. GPU ops are timed by marks in the stream, and recorded at hpvm_synchronize(). */

/* Starts an op, on the GPU if there is one. `event` is its name in profile_data.txt, or NULL. */
void hpvm_begin(const char *call, const char *event);
void hpvm_begin_on(bool gpu, const char *call, const char *event);

/* Ends the op, stretches its time for the simulated clock, and returns `result`. */
void *hpvm_end(void *result);

/* Adds a line to profile_info.txt. If `spent` is NULL, it has the time of the last op. */
void hpvm_profile_op(const char *type, const lw_knobs *knobs, const lw_spending *spent);

/* Waits for the GPU, and brings the profiles up to date. */
void hpvm_synchronize(void);

#endif
