/** Load balancing of repeated calls of your own kernels, by each device's measured speed. */
#ifndef LEEWAY_BALANCER_H
#define LEEWAY_BALANCER_H

#include "leeway/regions.h"

/** Use from one thread at a time. */
typedef struct lw_balancer lw_balancer;

enum { LW_USE_GPUS = 1, LW_USE_CPUS = 2, LW_USE_ACCELERATORS = 4, LW_USE_ALL = 7 };

/** Start from LW_BALANCER_OPTIONS_INIT, which keeps a program valid when fields are added. */
typedef struct lw_balancer_options {
    size_t size;
    /**
     * LW_USE_* bits. Selected leaves are ordered GPUs, accelerators, CPUs. Each GPU or accelerator
     * takes one CPU leaf away, to drive it.
     */
    unsigned mask;
    int index; /**< The one selected leaf to use, or -1 for all of them. */
    /** Workers for each device that has memory of its own, to overlap copies with computing. */
    int clones;
    int max_workers;
    /** Lets an integrated GPU use the arguments in place. The CPUs then work on copies. */
    bool gpu_shares_ram;
} lw_balancer_options;

#define LW_BALANCER_OPTIONS_INIT                                   \
    {                                                              \
        sizeof(lw_balancer_options), LW_USE_ALL, -1, 1, 100, false \
    }

typedef enum lw_argument_kind {
    LW_SCALAR = 0, /**< Passed as it is; to OpenCL, by value. */
    LW_WHOLE_INPUT = 1,
    LW_SLICED_INPUT = 2,
    LW_SLICED_OUTPUT = 3,
    LW_WHOLE_OUTPUT = 4, /**< Needs a balancer of one worker. */
    LW_STATE = 5,        /**< Each worker has its own copy, which stays with it between calls. */
} lw_argument_kind;

/** On every device, a kernel indexes a sliced argument by the item's global number. */
typedef struct lw_argument {
    lw_argument_kind kind;
    void *data;
    size_t bytes; /**< The size of one item if the argument is sliced, else of the whole. */
    /** A whole input or a state is sent again only when this, or its size, changes. */
    uint64_t version;
} lw_argument;

typedef struct lw_balanced_kernel {
    const char *name; /**< Speeds are remembered for each sequence of names. */
    lw_body body;
    void *context;
    const lw_argument *arguments;
    size_t argument_count;
} lw_balanced_kernel;

/** Start from LW_BALANCED_CALL_INIT. */
typedef struct lw_balanced_call {
    size_t size;
    /** A worker runs all kernels on its share, so each may read only that share's results. */
    const lw_balanced_kernel *kernels;
    size_t kernel_count;
    size_t offset, items;
    size_t granularity; /**< It divides `items`, and each share is a multiple of it. */
    /** Workers take items from one shared queue, with a barrier after each kernel. */
    bool dynamic;
    size_t grain; /**< Items taken from that queue at a time; 0 for `granularity`. */
    /**
     * OpenCL C with a `__kernel` of each kernel's name, which OpenCL devices run in place of its
     * body. get_global_id(0) is the item's global number, and a work-group divides `granularity`.
     * Each worker builds it at its first call, which is not timed, and keeps the result.
     */
    const char *opencl_source;
    const char *opencl_options; /**< For its compiler; may be NULL. */
} lw_balanced_call;

#define LW_BALANCED_CALL_INIT                                            \
    {                                                                    \
        sizeof(lw_balanced_call), NULL, 0, 0, 0, 1, false, 0, NULL, NULL \
    }

/**
 * @param devices  Must outlive the balancer.
 * @param options  May be NULL.
 * @param[out] out Release with lw_balancer_destroy(). NULL on failure.
 * @return LW_OK, LW_INVALID (no leaf is selected), LW_IO (a device failed) or LW_NO_MEMORY.
 */
LW_API lw_status lw_balancer_create(lw_devices *devices, const lw_balancer_options *options,
                                    lw_balancer **out, lw_error *err);

/** Accepts NULL. */
LW_API void lw_balancer_destroy(lw_balancer *balancer);

/** The leaf of a worker; NULL past the last. */
LW_API const lw_location *lw_balancer_worker(const lw_balancer *balancer, size_t index);

/**
 * Run a call, and wait for it. Like a region, it first waits until its leaves are free.
 *
 * @param[out] ratios Optional: each worker's fraction of the items, or with `dynamic`, of the total
 *         speed.
 * @return LW_OK, LW_INVALID, LW_IO (a device failed) or LW_NO_MEMORY.
 */
LW_API lw_status lw_balancer_run(lw_balancer *balancer, const lw_balanced_call *call,
                                 double *ratios, lw_error *err);

#endif
