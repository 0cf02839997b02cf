/* Runs plans on a thread pool: whole chunks side by side, or when they are too few, each op shared
 * out. */
#ifndef LW_RUNTIME_PLAN_EXECUTOR_H
#define LW_RUNTIME_PLAN_EXECUTOR_H

#include "runtime/plan/driver.h"
#include "sched/threads/thread_pool.h"

typedef struct lw_executor {
    lw_thread_pool *thread_pool; /* borrowed */
    const lw_allocator *allocator;
    size_t batch; /* the most units in a run; with 1, any number run one by one, inside their ops */
    lw_driver *drivers; /* borrowed: one for each leaf that is a GPU, or else for the GPU in use */
    size_t driver_count;
    lw_workspace *workspaces; /* one for each thread that may have a chunk of its own */
    size_t workspace_count;
    lw_buffer scratch;
    size_t scratch_stride;
} lw_executor;

/* It has no drivers yet. A zeroed executor may be released too. */
lw_status lw_executor_init(lw_executor *executor, lw_thread_pool *thread_pool,
                           const lw_allocator *allocator, size_t batch, lw_error *err);
void lw_executor_release(lw_executor *executor);

/* Frees the threads' buffers. A plan must be reserved again before it runs. */
void lw_executor_shrink(lw_executor *executor);

/* Makes room for runs of up to `batch` units. */
lw_status lw_executor_widen(lw_executor *executor, size_t batch, lw_error *err);

/* Makes room to run `plan` too; if it has a GPU, with that driver. A failure leaves room for
 * earlier plans. */
lw_status lw_executor_reserve(lw_executor *executor, const lw_plan *plan, size_t driver,
                              lw_error *err);

/* As lw_driver_check(), for a plan that has been reserved. */
lw_status lw_executor_check(const lw_executor *executor, const lw_plan *plan, size_t driver,
                            lw_error *err);

/* Makes room for a cut's `bytes`. False if memory is short. */
bool lw_executor_reserve_handover(lw_executor *executor, size_t bytes);

/* The memory for activations, on all devices. */
size_t lw_executor_bytes(const lw_executor *executor);

void lw_executor_run(const lw_executor *executor, const lw_run *run);

/* A run fails only on a GPU, or on faulty data. This gives a failure since it was last asked. */
lw_status lw_executor_outcome(const lw_executor *executor, lw_error *err);

#endif
