#include "controller/loop/control.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/timing.h"
#include "controller/loop/causes.h"

lw_status lw_control_init(lw_control *control, const lw_config_file *file, double max_loss,
                          uint64_t seed, lw_error *err)
{
    const size_t count = file ? file->count : 1;
    const char **names = lw_pool_alloc(&control->pool, count, sizeof(const char *));
    control->config_samples = lw_pool_alloc(&control->pool, count, sizeof(size_t));
    control->config_ms = lw_pool_alloc(&control->pool, count, sizeof(double));
    if (!names || !control->config_samples || !control->config_ms)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        names[i] = file                         ? file->configs[i].point.name
                   : control->unmeasured_config ? control->unmeasured_config
                                                : "exact";
    control->report = (lw_report){.config_count = count,
                                  .config_names = names,
                                  .config_samples = control->config_samples,
                                  .config_ms = control->config_ms};
    control->file = file;
    control->work = 1;
    control->goals = (lw_goals){.max_loss = max_loss, .miss_rate = LW_DEFAULT_MISS_RATE};
    if (file)
        control->hpvm_policy = lw_hpvm_policy_start(file, max_loss, seed);
    return LW_OK;
}

lw_status lw_control_open(lw_control *control, const char *clock_trace, lw_gpus_in_use gpus,
                          lw_error *err)
{
    LW_TRY(lw_totals_init(&control->totals, &control->pool, &control->report, err));
    return lw_sensors_open(&control->sensors, clock_trace, gpus, err);
}

void lw_control_close(lw_control *control)
{
    lw_sensors_close(&control->sensors);
    lw_profile_close(&control->profile);
    lw_deadline_policy_destroy(control->deadline_policy);
    lw_pool_release(&control->pool);
}

lw_status lw_control_set_candidates(lw_control *control, const lw_candidate *candidates,
                                    size_t count, double clock_hz, lw_error *err)
{
    lw_deadline_policy *policy = NULL;
    LW_TRY(lw_deadline_policy_create(candidates, count, clock_hz, &policy, err));
    lw_deadline_policy_destroy(control->deadline_policy);
    control->deadline_policy = policy;
    return LW_OK;
}

/* Keeps an expired deadline above zero, because zero means no deadline. */
static double reported_deadline(const lw_batch_state *batch)
{
    return batch->has_deadline ? fmax(batch->deadline_ms, 1e-9) : 0;
}

void lw_control_start_batch(lw_control *control, double ready, double due, double reserve)
{
    const lw_goals *goals = &control->goals;
    lw_batch_state *batch = &control->batch;
    *batch = (lw_batch_state){.start = lw_conditions_now(&control->sensors, control->batches),
                              .has_deadline = due > 0 || goals->deadline_ms > 0};
    ready = ready > 0 ? fmin(ready, batch->start.time) : batch->start.time;
    batch->waited_ms = (batch->start.time - ready) * 1e3;
    batch->deadline_ms = due > 0 ? (due - ready) * 1e3 : goals->deadline_ms;
    control->watts = batch->start.power_source ? batch->start.watts : control->watts;
    control->profile.watts = batch->start.watts;

    /* The budget over the power is a time. The meter follows what runs, so errors die away. */
    const double for_energy =
        goals->budget_mj > 0 && control->watts > 0 ? goals->budget_mj / control->watts : INFINITY;
    const double for_time =
        batch->has_deadline ? reported_deadline(batch) - batch->waited_ms : INFINITY;
    batch->allowance = fmin(for_time, for_energy) / 1e3 - reserve;
    if (control->deadline_policy)
        lw_deadline_policy_set_limits(control->deadline_policy, goals->max_loss, goals->miss_rate);
}

bool lw_control_decides(const lw_control *control)
{
    return control->deadline_policy && lw_uses_deadline_policy(control->goals.policy) &&
           (control->batch.has_deadline || control->goals.budget_mj > 0);
}

/* Assumes an idle machine. A refused batch is never timed, so an old load would refuse for ever. */
lw_status lw_control_refuse_if_stale(lw_control *control, size_t units, lw_error *err)
{
    const lw_batch_state *batch = &control->batch;
    const double left_ms = batch->deadline_ms - batch->waited_ms;
    double least_ms = 0;
    if (lw_control_decides(control) && !control->frame_works) /* a frame may need hardly any work */
        least_ms = 1e3 * (double)units * control->work *
                   lw_deadline_policy_least_seconds(control->deadline_policy,
                                                    batch->start.clock.expected_hz);
    if (!batch->has_deadline || left_ms > least_ms)
        return LW_OK;
    lw_totals_add_stale(&control->totals);
    if (left_ms <= 0)
        return lw_fail(err, LW_STALE, "the deadline passed %.3f ms ago", -left_ms);
    return lw_fail(err, LW_STALE, "%.3f ms are left, and the fastest config takes %.3f", left_ms,
                   least_ms);
}

void lw_control_start_report(lw_control *control, size_t samples)
{
    lw_report *report = &control->report;
    report->batch = control->batches++;
    report->samples = samples;
    report->deadline_ms = reported_deadline(&control->batch);
    report->energy_budget_mj = control->goals.budget_mj;
    report->clock_hz = control->batch.start.clock.hz;
    report->simulated = control->batch.start.simulated;
    report->waited_ms = control->batch.waited_ms;
    report->redone = report->route_length = 0;
    report->route = NULL;
    report->restarted = false;
    lw_sensors_follow(&control->sensors, true);
    report->changed_share = report->recomputed_share = NAN;
    report->deferred_share = 0;
    report->oldest_tile_age = report->tile_rows = report->tile_columns = 0;
    report->tiles = NULL;
    report->promise_ms = report->promise_mj = report->control_ms = 0;
    memset(control->config_samples, 0, report->config_count * sizeof(size_t));
    memset(control->config_ms, 0, report->config_count * sizeof(double));
}

static lw_progress progress_at(const lw_control *control, double now, size_t units_left)
{
    const lw_conditions *start = &control->batch.start;
    assert(control->deadline_policy && control->round > 0 && units_left > 0);
    return (lw_progress){.deadline = control->batch.allowance,
                         .elapsed = control->decides_ahead ? 0 : now - start->time,
                         .samples_left = units_left,
                         .round = control->round,
                         .clock_hz = start->clock.expected_hz,
                         .allows_dry_runs = !control->decides_ahead,
                         .idle_hz = start->clock.hz,
                         .work = control->work,
                         .frame_works = control->frame_works,
                         .in_sections = control->in_sections};
}

static void count_control_time(lw_control *control, double since)
{
    control->report.control_ms += (lw_now() - since) * 1e3;
}

lw_decision lw_control_decide(lw_control *control, size_t units_left)
{
    const double start = lw_now();
    lw_batch_state *batch = &control->batch;
    lw_progress at = progress_at(control, start, units_left);
    if (!batch->has_decided) {
        batch->has_decided = true;
        lw_deadline_policy_start_batch(control->deadline_policy);
        if (control->goals.policy == LW_POLICY_REFINE)
            batch->redo_seconds = lw_deadline_policy_time_to_redo(control->deadline_policy, &at);
    }
    at.deadline -= batch->redo_seconds;
    at.elapsed += batch->withheld;
    batch->most_withheld = fmax(batch->most_withheld, batch->withheld);
    const lw_decision decision = lw_deadline_policy_decide(control->deadline_policy, &at);
    batch->config = decision.config;
    batch->out_of_reach |= decision.out_of_reach;
    count_control_time(control, start);
    return decision;
}

size_t lw_control_list_options(lw_control *control, size_t units, lw_candidate *out)
{
    const lw_progress at = progress_at(control, control->batch.start.time, units);
    return lw_deadline_policy_list_options(control->deadline_policy, &at, out);
}

size_t lw_control_decide_to_redo(lw_control *control, size_t units_left)
{
    const double start = lw_now();
    lw_progress at = progress_at(control, start, units_left);
    at.elapsed += control->batch.withheld;
    const size_t units = lw_deadline_policy_decide_to_redo(control->deadline_policy, &at);
    count_control_time(control, start);
    return units;
}

void lw_control_observe(lw_control *control, size_t units, double seconds, double stalled)
{
    const double start = lw_now();
    assert(control->batch.has_decided);
    lw_deadline_policy_observe(control->deadline_policy, units, seconds, stalled);
    count_control_time(control, start);
}

void lw_control_measure(lw_control *control, double seconds)
{
    lw_report *report = &control->report;
    const lw_conditions end = lw_conditions_now(&control->sensors, report->batch);
    report->ms = report->waited_ms + seconds * 1e3;
    lw_sensors_follow(&control->sensors, false);
    control->batch.throttled_by =
        end.throttled_by ? end.throttled_by : control->batch.start.throttled_by;
    report->celsius = end.celsius;
    report->throttle_events = end.throttle_events;

    /*
     * A meter cannot resolve a batch near its own lag. Nor does a reading that was taken ahead of
     * the batch mark its start. In both cases, estimate from the mean power.
     */
    const double joules = end.joules - control->batch.start.joules;
    const bool is_measured = end.power_source && !end.simulated && !control->decides_ahead &&
                             joules > 0 && seconds > 4 * lw_monitor_lag(control->sensors.monitor);
    report->energy_source = end.power_source;
    report->energy_is_estimate = end.power_source && !is_measured;
    report->energy_mj = 1e3 * (is_measured ? joules : end.watts * seconds);
}

static void report_route(lw_control *control)
{
    const lw_route *route = lw_deadline_policy_route(control->deadline_policy);
    lw_report *report = &control->report;
    report->restarted = route->has_restarted;
    if (route->length < 2)
        return;
    assert(control->file);
    report->route = route->configs;
    report->route_length = route->length;
    report->expected_loss = fmax(control->file->configs->point.loss + route->loss, 0);
}

static void compare_with_goals(lw_control *control)
{
    const lw_batch_state *batch = &control->batch;
    lw_report *report = &control->report;
    report->config = 0;
    report->expected_loss = control->unmeasured_config || report->deferred_share > 0 ? NAN : 0;
    for (size_t i = 0; control->file && report->samples > 0 && i < report->config_count; i++) {
        if (report->config_samples[i] > report->config_samples[report->config])
            report->config = i;
        report->expected_loss += fmax(control->file->configs[i].point.loss, 0) *
                                 (double)report->config_samples[i] / (double)report->samples;
    }
    if (batch->has_decided)
        report_route(control);
    report->late_ms = batch->has_deadline ? report->ms - batch->deadline_ms : 0;
    report->missed = report->late_ms > 0;
    report->over_budget =
        report->energy_budget_mj > 0 && report->energy_mj > report->energy_budget_mj;
    /* Lateness that the wait explains is no sign that the deadline cannot be held. */
    if (batch->out_of_reach &&
        (report->over_budget || (batch->deadline_ms > 0 && report->late_ms > report->waited_ms)))
        lw_warn_of_unreachable_goal(&control->notices, report);
}

static void follow_hpvm_policy(lw_control *control)
{
    const double start = lw_now();
    const lw_report *report = &control->report;
    lw_goals *goals = &control->goals;
    /* Ranks share the batch's time but not a real clock, and all must pick the same config. */
    const bool has_own_clock = report->rank_count > 1 && !report->simulated;
    /* A deadline that is relative to the baseline may have become known during this batch. */
    const lw_batch_outcome last = {
        .config = goals->config,
        .ms = report->ms - report->waited_ms,
        .deadline_ms = report->deadline_ms > 0 ? report->deadline_ms : goals->deadline_ms,
        .clock_hz = has_own_clock ? 0 : control->batch.start.clock.expected_hz};
    if (control->file)
        goals->config = lw_hpvm_policy_next(&control->hpvm_policy, goals->policy, &last);
    count_control_time(control, start);
}

void lw_control_end_batch(lw_control *control)
{
    compare_with_goals(control);
    lw_explain_batch(control);
    follow_hpvm_policy(control);
    control->report.set_clock_ms = control->set_clock_ms;
    control->set_clock_ms = 0;
    lw_totals_add(&control->totals, &control->report);
    lw_profile_end_iteration(&control->profile, &control->report);
}
