/* A pass takes one chunk through the steps of a plan: on the CPU, on a GPU, or stepwise for the
 * tuner. */
#ifndef LW_RUNTIME_PLAN_PASS_H
#define LW_RUNTIME_PLAN_PASS_H

#include "runtime/plan/cuts.h"

/* A part of a plan, for a run whose chunks are single units on the CPU. */
typedef struct lw_plan_part {
    const lw_cut *start, *end; /* NULL for the plan's own */
    const lw_cut *from;        /* optional: where another plan hands the unit over */
    bool is_last;              /* `end` is the last cut */
    bool runs_head;            /* that plan has not run up to there yet */
} lw_plan_part;

/* Some units of a batch, to be run under one plan. */
typedef struct lw_run {
    const lw_plan *plan;
    /* Optional, beside a plan on the CPU: for each driver, what its leaf runs in place of that. */
    const lw_plan *const *gpu_plans;
    const lw_tensor *inputs; /* of the whole batch, like the outputs */
    void *const *outputs;
    size_t first_unit, units;
    double slowdown; /* above 1, every op is made to take that many times as long */
    double
        *node_seconds; /* optional: each node of the source graph adds its share of the wall time */
    uint64_t noise_stream;      /* of the batch's first unit */
    size_t config;              /* of the plan, for a session */
    bool in_batch;              /* its units count towards the thread pool's shares of a batch */
    struct lw_frame_job *frame; /* optional, for a session: it runs in the plan's place */
    lw_plan_part part;          /* zeroed for the whole plan */
    const bool *is_on_gpu; /* optional: for each direct port, whether it is in the GPU's memory */
} lw_run;

typedef struct lw_buffer {
    void *data;
    size_t bytes;
} lw_buffer;

/* The memory of one pass at a time, enough for every plan that it has been shown. */
typedef struct lw_workspace {
    const lw_allocator *allocator;
    lw_stream *stream; /* optional: with it, the host's arena is pinned */
    lw_buffer arenas[LW_PROCESSORS], gpu_scratch;
    lw_buffer operands, ports, node_seconds, handover;
    /* The first failure since lw_workspace_outcome(): a GPU's, or a fault in the data. */
    lw_status status;
    lw_error failure;
} lw_workspace;

typedef struct lw_pass {
    const lw_run *run;
    lw_workspace *space;
    size_t first_unit, units;
    lw_call host; /* the team and scratch for steps on the CPU */
} lw_pass;

/* workspace.c */

lw_workspace lw_empty_workspace(const lw_allocator *allocator, lw_stream *stream);

/* With as much room as `model`, which has no stream. False, and nothing held, if out of memory. */
bool lw_workspace_create_like(lw_workspace *space, const lw_workspace *model);

/* Each keeps the old memory on failure. A buffer that grows loses its content. */
bool lw_buffer_reserve(lw_buffer *buffer, size_t bytes, const lw_allocator *allocator);
lw_status lw_workspace_reserve(lw_workspace *space, const lw_plan *plan, lw_error *err);

/* In a stream's pinned memory or GPU memory, which goes when the stream is closed. */
bool lw_buffer_reserve_on(lw_buffer *buffer, size_t bytes, lw_stream *stream, bool pinned);

void lw_buffer_release(lw_buffer *buffer, const lw_allocator *allocator);
void lw_workspace_release(lw_workspace *space);

/* Gives the failure, and forgets it. */
lw_status lw_workspace_outcome(lw_workspace *space, lw_error *err);

/* ports.c */

/* Ordinary values for so many units of each input. NULL if out of memory. */
const lw_tensor *lw_seeded_inputs(lw_pool *pool, const lw_graph *graph, size_t units);

/* Finds the chunk's ports. It converts the inputs that need it, unless the run has none. */
void lw_pass_start(const lw_pass *pass);

/* Queues the copy between a direct port and its value on the GPU. */
void lw_pass_cross(const lw_pass *pass, const lw_step *step, size_t port);

/* Hands over the staged outputs, once the GPU is done. */
void lw_pass_deliver(const lw_pass *pass);

/* pass.c */

/* The value's part for the group that starts `unit` units into the chunk. */
void *lw_pass_address(const lw_pass *pass, size_t value, size_t unit);

/* A step's call. Its list of inputs lasts until the next. */
lw_call lw_pass_call(const lw_pass *pass, const lw_step *step, size_t unit, size_t units);

/* Runs `kernel` in a step's place. On a GPU it is only queued. */
void lw_pass_step(const lw_pass *pass, const lw_step *step, const lw_kernel *kernel, size_t unit,
                  size_t units);
void lw_pass_all_steps(const lw_pass *pass);

/* Waits for the GPU, and hands over the staged outputs and the GPU's times. */
void lw_pass_finish(const lw_pass *pass);

/* handover.c: all that a run on the CPU does with a chunk. */
void lw_pass_run_part(const lw_pass *pass);

#endif
