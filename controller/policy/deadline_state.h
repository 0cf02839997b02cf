/* The inside of the deadline policy, for its decisions between rounds and between sections. */
#ifndef LW_CONTROLLER_POLICY_DEADLINE_STATE_H
#define LW_CONTROLLER_POLICY_DEADLINE_STATE_H

#include "base/memory.h"
#include "controller/policy/deadline_policy.h"
#include "controller/policy/pace.h"
#include "controller/policy/stalls.h"

/* A config that has not run for this many batches is timed again. */
enum { LW_STALE_BATCHES = 500 };

struct lw_deadline_policy {
    lw_pool pool;
    lw_candidate *candidates; /* with the current forecast, and the loss relative to the first */
    size_t count;
    double *loss_bounds; /* the bounds, as in the config file */
    size_t *last_run;    /* for each candidate, the batch in which it last ran */
    double max_loss, miss_rate;
    double spare_misses; /* allowed but not made; each narrows the margin */
    lw_forecast forecast;
    lw_stalls stalls;
    lw_stall_forecast stalling;
    size_t probe_batches;   /* how long to wait before trying the first candidate again */
    size_t late_while_idle; /* consecutive batches that an idle clock made late */
    size_t capped_until;    /* the batch until which a low clock is treated as capped */

    lw_sections sections;
    lw_pace pace;
    double reserve; /* the share of a deadline that a batch in sections leaves unused */

    /* The current batch. */
    size_t batch, rounds_in_batch;
    bool had_dry_run;
    double overrun; /* the margin on its last round, as a share of that round */
    lw_delays delays;

    /* If it runs in sections. */
    lw_route route;
    size_t section;                           /* that has been decided, or comes next */
    size_t first_candidate;                   /* that it started on */
    double section_seconds[LW_MOST_SECTIONS]; /* without stalls */
    lw_timed_work done;                       /* likewise */
    bool is_in_sections;

    /* The round that has been decided, and not yet observed. */
    lw_observation pending;
    size_t round;
    double work;       /* as in lw_progress */
    double frame_work; /* likewise; 1 outside a sequence */
    double time_left;  /* at its start */
    bool is_probing;   /* it tries the first candidate against the forecast */
    bool is_decisive;  /* it is the batch's last, and a faster config could have been chosen */
};

static inline bool lw_is_allowed(const lw_deadline_policy *policy, size_t candidate)
{
    return candidate == 0 || policy->loss_bounds[candidate] <= policy->max_loss;
}

static inline bool lw_is_stale(const lw_deadline_policy *policy, size_t candidate)
{
    return policy->batch - policy->last_run[candidate] > LW_STALE_BATCHES;
}

/* section_policy.c */

/* Chooses the candidate and the section that run next, and records them in the route. */
size_t lw_decide_section(lw_deadline_policy *policy, const lw_progress *at, bool *is_decisive);

/*
 * Takes in a section's time without stalls. After the last it returns true, and has turned the
 * batch into one observation, in `pending`.
 */
bool lw_observe_section(lw_deadline_policy *policy, double work, bool is_late);

#endif
