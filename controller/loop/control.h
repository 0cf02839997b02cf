/*
 * The control loop of a session or a linked HPVM program. The caller runs the batch, between:
 *
 *   lw_control_start_batch()    reads the sensors, and works out the time that the batch may take
 *   lw_control_start_report()   once it is certain that the batch will run
 *   lw_control_decide()         before each round or section, if the deadline policy chooses the
 * config lw_control_observe()        after each of those lw_control_measure()        puts the
 * batch's time and energy in its report lw_control_end_batch()      records the report, and lets
 * HPVM's policies pick the next config
 */
#ifndef LW_CONTROLLER_LOOP_CONTROL_H
#define LW_CONTROLLER_LOOP_CONTROL_H

#include "controller/platform/sensors.h"
#include "controller/policy/notices.h"
#include "controller/policy/policies.h"
#include "controller/records/profile.h"
#include "controller/records/totals.h"

typedef struct lw_goals {
    lw_policy policy;
    size_t config;                 /* for the next batch, unless the deadline policy chooses */
    double deadline_ms, budget_mj; /* 0 for none */
    double max_loss, miss_rate;
} lw_goals;

/* What the loop knows of the batch that is running. */
typedef struct lw_batch_state {
    lw_conditions start;
    double waited_ms; /* from when the input was ready until the start */
    bool has_deadline;
    double deadline_ms;  /* from when the input was ready; negative if it had passed by then */
    double allowance;    /* seconds from the start that meet both deadline and energy budget */
    double redo_seconds; /* the part of that which `refine` keeps for redoing samples */
    bool has_decided;
    size_t config;     /* of the last decision */
    bool out_of_reach; /* at the start, not even the fastest config was expected to be on time */
    lw_cause throttled_by;

    /* The caller keeps these up to date. They are in seconds. */
    double stalled;      /* for which the work had no CPU */
    double turns_waited; /* for which other sessions had the cores */
    double withheld;     /* of the time still left, that other sessions will need */
    double most_withheld;
    bool was_short_handed; /* some of its threads had no CPU for a good part of it */
} lw_batch_state;

/* A zeroed one may be closed. */
typedef struct lw_control {
    lw_pool pool;
    const lw_config_file *file;    /* NULL means one config, named "exact" */
    const char *unmeasured_config; /* optional: that one is not exact, and has this name */
    lw_goals goals;
    lw_sensors sensors;
    lw_notices notices;
    double watts; /* the last reading that was available */

    lw_hpvm_policy hpvm_policy;
    lw_deadline_policy *deadline_policy; /* NULL until the configs have been timed */
    size_t round;                        /* the units that run between two of its decisions */
    double work; /* in a unit, as a multiple of that in the units that were timed */
    const lw_frame_work *frame_works; /* as in lw_progress; the caller's */
    bool decides_ahead; /* once for a whole batch, before its time starts, so with no dry runs */
    bool in_sections;   /* as in lw_progress */

    /* For finding causes. */
    double highest_hz, least_seconds; /* seen so far; the second is for a sample */
    bool stalls_are_quota;
    size_t short_handed_until; /* the batch until which forecasts show that threads lacked CPUs */
    lw_cause backlog_cause;    /* of the last batch, if it was late */
    size_t odd_batches;        /* in a row, whose times the clock does not explain */

    lw_batch_state batch;
    size_t batches;
    lw_report report;       /* of the batch that is running, or else of the last */
    size_t *config_samples; /* the report's arrays, which the caller adds to */
    double *config_ms;
    double set_clock_ms; /* spent on setting the clock, and not yet in a report */
    lw_totals totals;
    lw_profile profile; /* closed unless the caller opens it */
} lw_control;

/* `control` must be zeroed, but for its notices and `unmeasured_config`. The policy is `deadline`,
 * with no deadline yet. */
lw_status lw_control_init(lw_control *control, const lw_config_file *file, double max_loss,
                          uint64_t seed, lw_error *err);

/* Starts the sensors and the totals. The report must have its leaf and rank counts by now. */
lw_status lw_control_open(lw_control *control, const char *clock_trace, lw_gpus_in_use gpus,
                          lw_error *err);
void lw_control_close(lw_control *control);

/* Replaces the deadline policy by one for these candidates, which were timed at `clock_hz`. */
lw_status lw_control_set_candidates(lw_control *control, const lw_candidate *candidates,
                                    size_t count, double clock_hz, lw_error *err);

/* `ready` and `due` are as in lw_request. `reserve` seconds are kept for work after the last op. */
void lw_control_start_batch(lw_control *control, double ready, double due, double reserve);

/* Whether the deadline policy chooses the configs of the batch that has started. */
bool lw_control_decides(const lw_control *control);

/* Gives LW_STALE, and counts it, if no config could run `units` before the batch's deadline. */
lw_status lw_control_refuse_if_stale(lw_control *control, size_t units, lw_error *err);

void lw_control_start_report(lw_control *control, size_t samples);

lw_decision lw_control_decide(lw_control *control, size_t units_left);

/* As lw_deadline_policy_list_options(), for the batch that has started. */
size_t lw_control_list_options(lw_control *control, size_t units, lw_candidate *out);

/* For `refine`, in place of a decision: how many of `units_left` the first config redoes next. */
size_t lw_control_decide_to_redo(lw_control *control, size_t units_left);

/* The round took `seconds`, and for `stalled` of those its thread had no CPU. */
void lw_control_observe(lw_control *control, size_t units, double seconds, double stalled);

/* The batch has just ended, after `seconds` of work. */
void lw_control_measure(lw_control *control, double seconds);
void lw_control_end_batch(lw_control *control);

#endif
