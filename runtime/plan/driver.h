/*
 * Runs plans on one GPU, from one thread. Chunks take turns on two lanes, each a stream with memory
 * of its own, so that one chunk's copies overlap another's kernels.
 */
#ifndef LW_RUNTIME_PLAN_DRIVER_H
#define LW_RUNTIME_PLAN_DRIVER_H

#include "runtime/plan/pass.h"

enum { LW_LANE_COUNT = 2, LW_MOST_RECORDINGS = 256 };

/* For a chunk of so many units: a plan's steps on the GPU, up to a port or a step on the CPU. */
typedef struct lw_recording {
    uint64_t plan, last_use;
    size_t units, first_step;
    lw_replay *replay; /* NULL if they cannot be recorded */
} lw_recording;

typedef struct lw_lane {
    lw_workspace space;
    lw_recording recordings[LW_MOST_RECORDINGS];
} lw_lane;

/* A zeroed one may be closed. */
typedef struct lw_driver {
    const lw_gpu *gpu;
    lw_lane lanes[LW_LANE_COUNT];
    uint64_t uses; /* of recordings */
} lw_driver;

lw_status lw_driver_open(lw_driver *driver, const lw_gpu *gpu, lw_error *err);
void lw_driver_close(lw_driver *driver);

/* Makes room to run `plan` too, on up to `batch` units. A failure leaves room for earlier plans. */
lw_status lw_driver_reserve(lw_driver *driver, const lw_plan *plan, size_t batch, lw_error *err);

/*
 * Records a reserved plan's chunks for runs of `units`, unless that has been done. Other runs, and
 * all after the memory has grown, launch their kernels one by one. Call it only while preparing.
 */
lw_status lw_driver_record(lw_driver *driver, const lw_plan *plan, size_t units, lw_error *err);

/* `host` has the team and the scratch for steps on the CPU. */
void lw_driver_run(lw_driver *driver, const lw_run *run, const lw_call *host);

/*
 * check.c. Runs a chunk of seeded inputs step by step, and holds each kernel that is new against
 * the CPU. Run as a whole, the plan must then give the same. LW_UNSUPPORTED means a mismatch.
 */
lw_status lw_driver_check(lw_driver *driver, const lw_plan *plan, const lw_call *host,
                          lw_error *err);

#endif
