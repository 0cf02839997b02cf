/*
 * The load inside one batch, from the times of its sections. One odd section may be chance, so it
 * is only feared. Two that agree are a step in the load.
 */
#ifndef LW_CONTROLLER_POLICY_PACE_H
#define LW_CONTROLLER_POLICY_PACE_H

#include <stdbool.h>

/* Some work: the time that it took, and the time at a load of 1. */
typedef struct lw_timed_work {
    double seconds, unloaded;
} lw_timed_work;

/* Start from {0}. */
typedef struct lw_pace {
    lw_timed_work steady; /* since the last step */
    lw_timed_work odd;    /* the last section, if it did not fit that */
    bool has_stepped;     /* in this batch */
    double variance;      /* of a section's time, as a share of it; kept from batch to batch */
} lw_pace;

/* `prior` is the load that earlier batches suggest, as that of a whole batch. */
void lw_pace_start(lw_pace *pace, lw_timed_work prior);
void lw_pace_observe(lw_pace *pace, lw_timed_work section);

double lw_pace_likely_load(const lw_pace *pace);
double lw_pace_feared_load(const lw_pace *pace);

#endif
