/*
 * The thread pool under sessions, balancers and regions. It acts as a team, to split one op, or as
 * a set of leaves, to divide a batch's samples or a call's items.
 */
#ifndef LW_SCHED_THREADS_THREAD_POOL_H
#define LW_SCHED_THREADS_THREAD_POOL_H

#include <stdatomic.h>
#include <sys/types.h>

#include "base/team.h"
#include "sched/shares.h"
#include "sched/speeds.h"
#include "sched/threads/priority.h"
#include "sched/threads/worker.h"

#define LW_MAX_THREADS 1024

typedef struct lw_thread_pool_options {
    /* With a tree, threads are pinned to its leaves. NULL: `threads` unpinned leaves. */
    const lw_devices *tree;
    int threads;
    /*
     * In place of the tree: the leaf of each thread. Such a pool is no team, and its caller only
     * waits. In any other, the caller is worker 0.
     */
    lw_tree_node *const *nodes;
    cpu_set_t cpus;    /* without a tree: the affinity of all threads; empty for any CPU */
    const char *split; /* NULL: auto */
    uint64_t seed;
    bool never_spins, is_realtime;
} lw_thread_pool_options;

/* A leaf's range of units (the smallest groups of samples that can run), cut into chunks. */
typedef struct lw_chunk_queue {
    _Alignas(LW_CACHE_LINE) atomic_size_t taken;
    size_t first, units, chunks;
    size_t grain; /* the units in each chunk but the last; 0 for even chunks */
} lw_chunk_queue;

typedef struct lw_thread {
    lw_chunk_queue queue; /* used only in the first thread of each leaf */
    lw_worker *thread;
    size_t first_task;       /* in the parallel-for that is running; 0 for none */
    atomic_size_t next_task; /* the rest of its range, which any worker may take */
    size_t end_task;
    size_t leaf;
    cpu_set_t cpus;
    size_t units; /* the units it ran in the current job, and the time it took */
    double seconds;
    double awaited; /* the recent seconds for which the caller has waited for it in an op */
} lw_thread;

typedef struct lw_thread_leaf {
    const char *name;
    const lw_tree_node *node; /* NULL without a tree */
    size_t first_worker, width;
    const lw_device *device; /* NULL unless the leaf is one thread that drives a GPU */
    size_t device_place;     /* its index among the leaves that have a device */
} lw_thread_leaf;

/* What is known of CPUs on which work has been slow. */
typedef struct lw_cpu_history {
    cpu_set_t avoided;
    double avoided_until;
    double slowdown_before;  /* of the caller, at its last move; 0 once that has been judged */
    double next_move, pause; /* the pause grows with each move that does not help */
    size_t slow_runs;        /* in a row */
    double op_seconds;       /* recently spent in ops with helpers */
    double uneven_until;
} lw_cpu_history;

typedef struct lw_thread_pool {
    lw_team team; /* first, so that a team pointer can be cast to the thread pool */
    lw_pool pool;
    lw_thread_pool_options options;
    lw_thread *workers;
    lw_thread_leaf *leaves;
    size_t leaf_count, device_count;
    double spin_seconds;
    pid_t process;
    cpu_set_t callers_cpus;
    bool has_moved_caller;
    lw_priority *priority; /* NULL unless it is real-time */
    lw_cpu_history history;

    lw_split split;
    lw_speeds speeds;
    /* For each leaf. */
    uint64_t *batch_shares, *shares_left; /* under a fixed split */
    uint64_t *shares;
    double *rates;
    double *batch_units; /* the units it has run in this batch */
    /* Time that the last job lost to imbalance which the updated speeds will correct. */
    double avoidable_seconds;
    size_t batch_ops, short_handed_ops; /* in the second, a helper had lost its CPU */
} lw_thread_pool;

/* thread_pool.c */

lw_status lw_thread_pool_create(lw_thread_pool_options options, lw_thread_pool **out,
                                lw_error *err);
void lw_thread_pool_destroy(lw_thread_pool *thread_pool); /* accepts NULL */

/* Bracket a job. They pin the caller and unpin it. After a fork, entering restarts the threads. */
lw_status lw_thread_pool_enter(lw_thread_pool *thread_pool, lw_error *err);
void lw_thread_pool_leave(const lw_thread_pool *thread_pool);

/* In a pool of `nodes`, call this after entering, for each worker that is to get a job. */
lw_status lw_thread_pool_start_worker(lw_thread_pool *thread_pool, size_t index, lw_error *err);

/* parallel_for.c */

/* The team's run(). The threads that have a CPU take over the tasks of those that do not. */
void lw_parallel_for(const lw_team *self, size_t count, lw_task_fn *task, void *context);

/* Runs task i on worker i, for every worker, however long a worker waits for a CPU. */
void lw_thread_pool_run_on_each(const lw_thread_pool *thread_pool, lw_task_fn *task, void *context);

/* slow_cpus.c */

/*
 * The caller's last work took `slowdown` times as long as it should, and for `stalled_share` of
 * that it had no CPU. Returns true if it has therefore been moved to a CPU that the pool leaves
 * free.
 */
bool lw_thread_pool_seek_better_cpu(lw_thread_pool *thread_pool, double slowdown,
                                    double stalled_share);

/* After an op with helpers: moves a slow one to a free CPU, or else has ops cut finer. */
void lw_thread_pool_review_helpers(lw_thread_pool *thread_pool, double op_seconds);

/* sharing.c */

/* Computes a fixed split's shares for the whole batch, which may then run in several rounds. */
void lw_thread_pool_start_batch(lw_thread_pool *thread_pool, size_t units);

typedef struct lw_chunked_job {
    size_t units, largest_chunk;
    bool is_extra; /* the work does not count towards the batch's shares */
    void (*run_chunk)(void *context, size_t first, size_t units, int worker);
    void *context;
    bool uses_devices; /* a GPU leaf runs its share as one chunk, and nobody steals */
    /* libGPGPU's two ways, in place of the pool's split. At most one is set. */
    const lw_speeds *speeds; /* each leaf gets a share by these, of a unit at least */
    size_t grain;            /* all leaves take so many units at a time from one queue */
} lw_chunked_job;

/* Runs every unit once, on all leaves in parallel. */
void lw_thread_pool_run_chunks(lw_thread_pool *thread_pool, const lw_chunked_job *work);

/* Credits the leaves with units that all workers ran together, by splitting each op. */
void lw_thread_pool_count_joint_work(lw_thread_pool *thread_pool, const lw_chunked_job *work);

#endif
