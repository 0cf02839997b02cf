/* A policy against an oracle, which knows every batch's times in advance and needs no margin. */
#ifndef LW_BENCH_CONTROLLER_CONTEST_H
#define LW_BENCH_CONTROLLER_CONTEST_H

#include "bench/controller/worlds.h"
#include "controller/policy/policies.h"

typedef struct contest {
    const world *world;
    const lw_config_file *front; /* its speedups are the truth */
    lw_policy policy;
    size_t batch, round; /* in samples */
    size_t batches, seeds;
    size_t sections; /* of a single sample, at each of whose ends any two configs agree; or 0 */
} contest;

/* Over the batches that the oracle can make. */
typedef struct standing {
    double missed;         /* as a share */
    double excess_loss;    /* in points */
    size_t slowest_return; /* batches from a full recovery until one is all on the baseline */
    double deciding_us;    /* real time, for a batch */
} standing;

lw_status hold_contest(const contest *c, standing *out, lw_error *err);

#endif
