#include "controller/loop/causes.h"

#include <math.h>

#include "base/arith.h"

const char *lw_cause_name(lw_cause cause)
{
    static const char *const names[] = {NULL,       "clock",      "heat",        "power",
                                        "rival",    "quota",      "late input",  "another session",
                                        "slowdown", "tight goal", "narrow front"};
    return (size_t)cause < LW_COUNT(names) ? names[cause] : NULL;
}

/* Without the deadline policy nothing has been timed, so the batch's own time stands in. */
static lw_delays delays_of(const lw_control *control)
{
    const lw_batch_state *batch = &control->batch;
    if (batch->has_decided)
        return lw_deadline_policy_delays(control->deadline_policy);
    const double hz = batch->start.clock.expected_hz;
    const double work = fmax(
        (control->report.ms - batch->waited_ms) / 1e3 - batch->stalled - batch->turns_waited, 0);
    const double at_best = hz > 0 ? work * hz / control->highest_hz : work;
    const double samples = (double)control->report.samples;
    const double quiet =
        control->least_seconds > 0 ? fmin(control->least_seconds * samples, at_best) : at_best;
    return (lw_delays){quiet, work - at_best, at_best - quiet, 0, 1};
}

/* The file counts a quota's stops, and any other stall is a rival's. */
static void classify_stalls(lw_control *control, double quiet)
{
    const double least_share = 0.05;
    lw_monitor *monitor = control->sensors.monitor;
    if (control->batch.was_short_handed)
        control->short_handed_until = control->batches + LW_RECENT_ROUNDS;
    if (control->batch.was_short_handed || control->batch.stalled > least_share * quiet)
        control->stalls_are_quota = monitor && lw_monitor_check_quota(monitor);
}

static bool is_short_handed(const lw_control *control)
{
    return control->batches < control->short_handed_until;
}

/* The longest delay. Slight ones are noise, so without another the goal itself is to blame. */
static lw_cause find_cause(const lw_control *control, lw_delays delays)
{
    const double least_share = 0.05;
    const lw_batch_state *batch = &control->batch;
    const lw_cause throttle = batch->throttled_by;
    const lw_cause stopper = control->stalls_are_quota ? LW_CAUSE_QUOTA : LW_CAUSE_RIVAL;
    const double goal = batch->allowance + batch->waited_ms / 1e3;
    double seconds[LW_MOST_CAUSES] = {0};
    seconds[throttle ? throttle : LW_CAUSE_CLOCK] += delays.clock;
    seconds[stopper] = fmax(delays.stalls, batch->stalled);
    seconds[is_short_handed(control) ? stopper
            : throttle               ? throttle
                                     : LW_CAUSE_SLOWDOWN] += delays.load;
    seconds[LW_CAUSE_LATE_INPUT] = batch->waited_ms / 1e3;
    seconds[LW_CAUSE_SESSION] = fmax(batch->turns_waited, batch->most_withheld);
    seconds[LW_CAUSE_GOAL] = fmax(delays.quiet - goal, least_share * delays.quiet);
    if (control->report.missed && delays.quiet * delays.fastest_share > goal)
        return LW_CAUSE_NARROW_FRONT;
    lw_cause longest = LW_CAUSE_GOAL;
    for (int cause = 1; cause < LW_MOST_CAUSES; cause++)
        longest = seconds[cause] > seconds[longest] ? (lw_cause)cause : longest;
    /* A wait behind a batch that was late itself has that batch's cause. */
    return longest == LW_CAUSE_LATE_INPUT && control->backlog_cause ? control->backlog_cause
                                                                    : longest;
}

/* The policy's load is what remains of the time once the clock and the stalls are allowed for. */
static void check_clock_file(lw_control *control)
{
    const double most_factor = 1.3;
    const size_t batches_to_be_sure = 10;
    lw_report *report = &control->report;
    const double load =
        control->batch.has_decided && report->clock_hz > 0 && !report->simulated &&
                !is_short_handed(control)
            ? lw_forecast_load(lw_deadline_policy_forecast(control->deadline_policy))
            : 1;
    control->odd_batches = fabs(log(load)) > log(most_factor) ? control->odd_batches + 1 : 0;
    report->clock_disagrees = control->odd_batches >= batches_to_be_sure;
    if (report->clock_disagrees)
        lw_warn_of_clock_file(&control->notices, report, load);
}

void lw_explain_batch(lw_control *control)
{
    const lw_batch_state *batch = &control->batch;
    lw_report *report = &control->report;
    control->highest_hz = fmax(control->highest_hz, batch->start.clock.expected_hz);
    const lw_delays delays = delays_of(control);
    if (!batch->has_decided && report->samples > 0)
        control->least_seconds = delays.quiet / (double)report->samples;
    classify_stalls(control, delays.quiet);
    const bool is_reacting = batch->has_decided || control->goals.policy == LW_POLICY_ADJUST ||
                             control->goals.policy == LW_POLICY_ADJUST_PR;
    const bool has_switched =
        is_reacting && (report->config_samples[0] < report->samples || report->restarted ||
                        report->route_length > 1 || report->deferred_share > 0);
    report->cause = has_switched || report->missed ? find_cause(control, delays) : LW_NO_CAUSE;
    const double slowed = delays.quiet + delays.clock + delays.load + delays.stalls;
    report->front_too_narrow =
        report->missed && slowed * delays.fastest_share > batch->deadline_ms / 1e3;
    control->backlog_cause = report->missed ? report->cause : LW_NO_CAUSE;
    check_clock_file(control);
}
