/* The internals of lw_balancer. */
#ifndef LW_SCHED_BALANCER_BALANCER_H
#define LW_SCHED_BALANCER_BALANCER_H

#include "sched/balancer/arguments.h"
#include "sched/opencl/opencl.h"
#include "sched/threads/thread_pool.h"
#include "sched/tree/regions.h"

typedef struct lw_balanced_worker {
    lw_tree_node *leaf;
    const lw_device *connection; /* its own, to an OpenCL device; else NULL */
    lw_mirrors mirrors;
    lw_status status; /* of the current call */
    lw_error error;
} lw_balanced_worker;

/* The measured speeds for one sequence of kernel names. */
typedef struct lw_chain {
    struct lw_chain *next;
    const char **names;
    size_t count;
    lw_speeds speeds;
} lw_chain;

struct lw_balancer {
    lw_pool pool;
    lw_devices *tree;
    lw_balanced_worker *workers;
    size_t count;
    lw_chain *chains;
    lw_thread_pool *thread_pool; /* with a thread for each worker */
};

#endif
