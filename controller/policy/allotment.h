/*
 * Shares time among sessions that take turns on the same cores, earliest deadline first. Each is
 * allotted the time of one of its configs, so that all are on time at the least loss in sum.
 */
#ifndef LW_CONTROLLER_POLICY_ALLOTMENT_H
#define LW_CONTROLLER_POLICY_ALLOTMENT_H

#include "controller/policy/deadline_policy.h"

/* What a session needs. Times are in seconds, and those of events are on one clock. */
typedef struct lw_demand {
    struct lw_demand *next;
    lw_candidate
        *options;        /* the time and loss of a batch under each config; the first is the best */
    size_t option_count; /* 0 while it has no deadline */
    double clock_hz;     /* for which those times are; may be 0 */
    double weight;       /* of a point of its loss */

    double ready, due;         /* of its latest batch */
    double period;             /* between its batches; 0 until it has had two */
    double share_left;         /* of that batch's work */
    const lw_candidate *begun; /* the option that it cannot leave at will any more; or NULL */
    double finished;           /* when that fell to 0 */
    bool is_paced;   /* an input has been ready before then, so inputs do not wait for results */
    size_t allotted; /* one of the options */
} lw_demand;

/* Records a new batch. */
void lw_demand_arrive(lw_demand *demand, double ready, double due);

/* Sets each one's `allotted`. All are taken to run at the clock of `newest`. */
void lw_allot(lw_demand *all, const lw_demand *newest, double now);

/* The time that `own` may still use for its batch, leaving the others what they are allotted. */
double lw_time_left_for(const lw_demand *all, const lw_demand *own, double now);

#endif
