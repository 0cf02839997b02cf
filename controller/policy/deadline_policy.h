/*
 * The `deadline` policy: finish every batch on time, at the least expected loss. A batch runs in
 * rounds, or a single sample in sections, and the policy is asked before each. It is plain logic,
 * with no clock of its own.
 */
#ifndef LW_CONTROLLER_POLICY_DEADLINE_POLICY_H
#define LW_CONTROLLER_POLICY_DEADLINE_POLICY_H

#include <stdbool.h>

#include "controller/policy/forecast.h"
#include "controller/policy/sections.h"
#include "leeway/status.h"

#define LW_DEFAULT_MISS_RATE 0.01

typedef struct lw_deadline_policy lw_deadline_policy;

typedef struct lw_candidate {
    size_t config; /* its index in the config file */
    double loss;
    double seconds; /* per sample */
    bool is_guess;  /* `seconds` was not measured, so the first real timings replace it */
    double bound;   /* what a limit is held against, if that is above the loss */
} lw_candidate;

/* A frame's work under one config, as a share of that in the timed samples. */
typedef struct lw_frame_work {
    double wanted;
    double least; /* if changed tiles are left to later frames */
} lw_frame_work;

/* The state of a batch. Times are in seconds from its start. */
typedef struct lw_progress {
    double deadline, elapsed;
    size_t samples_left;
    size_t round; /* the samples that run before the next decision */
    double clock_hz;
    bool allows_dry_runs;
    double idle_hz; /* the clock now, which a governor may raise to `clock_hz`; or 0 */
    double work;    /* in a sample, as a multiple of that in the timed ones; 0 means 1 */
    /* Optional, for a frame of a sequence: one for each config of the file. There are no dry runs
     * then. */
    const lw_frame_work *frame_works;
    bool in_sections; /* the batch is one sample, and can run in the policy's sections */
} lw_progress;

typedef struct lw_decision {
    size_t config;
    /* The round runs only to be timed. The policy is then asked about the same samples again. */
    bool is_dry_run;
    bool out_of_reach;      /* not even the fastest config is expected to finish in time */
    double affordable_work; /* with `frame_works`: the most that would be in time, in their terms */
    /* Only this section runs. Section 0 starts the sample anew, and a later one goes on with it. */
    bool is_section;
    size_t section;
} lw_decision;

/* Why a batch under the first candidate would take as long as it does. Times are in seconds. */
typedef struct lw_delays {
    double quiet;               /* its time as it was timed */
    double clock, load, stalls; /* what each adds to that */
    double fastest_share;       /* of the time, that the fastest allowed candidate takes */
} lw_delays;

/* The first candidate is preferred whenever it fits. All were timed at `clock_hz`. */
lw_status lw_deadline_policy_create(const lw_candidate *candidates, size_t count, double clock_hz,
                                    lw_deadline_policy **out, lw_error *err);
void lw_deadline_policy_destroy(lw_deadline_policy *policy);

/* Rules out candidates that lose more than `max_loss`. `miss_rate` of the batches may be late. */
void lw_deadline_policy_set_limits(lw_deadline_policy *policy, double max_loss, double miss_rate);

/* The list stays the caller's, and the policy refines its shares. */
void lw_deadline_policy_set_sections(lw_deadline_policy *policy, lw_sections sections);

/* Both are of the latest batch. The route is empty unless that ran in sections. */
const lw_route *lw_deadline_policy_route(const lw_deadline_policy *policy);
lw_delays lw_deadline_policy_delays(const lw_deadline_policy *policy);

/* The work has moved to another CPU, so what slowed it on the last one is now only feared. */
void lw_deadline_policy_note_move(lw_deadline_policy *policy);

/* For saving and loading: the forecast has a timing for each candidate. */
lw_forecast *lw_deadline_policy_forecast(lw_deadline_policy *policy);
size_t lw_deadline_policy_config(const lw_deadline_policy *policy, size_t candidate);

/* The seconds per sample of the fastest allowed config, with no load and no margin. */
double lw_deadline_policy_least_seconds(const lw_deadline_policy *policy, double clock_hz);

/* The seconds per sample of the round or section that has been decided, at a load of 1. */
double lw_deadline_policy_unloaded_seconds(const lw_deadline_policy *policy);

/* Lists the allowed candidates, each with the time to allow for the whole batch, and counts them.
 */
size_t lw_deadline_policy_list_options(lw_deadline_policy *policy, const lw_progress *progress,
                                       lw_candidate *out);

void lw_deadline_policy_start_batch(lw_deadline_policy *policy);
lw_decision lw_deadline_policy_decide(lw_deadline_policy *policy, const lw_progress *progress);

/* The frame that has been decided takes this work, which may be less or more than was wanted. */
void lw_deadline_policy_set_frame_work(lw_deadline_policy *policy, double work);

/*
 * For `refine`. At the start of a batch: how much of its time to keep for redoing samples with the
 * first candidate. And afterwards, in place of a decision: how many of `samples_left` to redo next.
 */
double lw_deadline_policy_time_to_redo(lw_deadline_policy *policy, const lw_progress *progress);
size_t lw_deadline_policy_decide_to_redo(lw_deadline_policy *policy, const lw_progress *progress);

/* The last decision's round took `seconds`, and for `stalled` of those it had no CPU. */
void lw_deadline_policy_observe(lw_deadline_policy *policy, size_t samples, double seconds,
                                double stalled);

#endif
