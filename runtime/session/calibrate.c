/* Timing plans against each other: for the deadline policy, the baseline, and the tuner. */
#include <math.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/session/session.h"

enum { FEWEST_ROUNDS = 3, MOST_REPEATS = 15 };

/* Made-up inputs may put an index out of range, which is no fault of the user's. */
static double time_run(lw_session *session, const lw_run *run, double turn_seconds,
                       lw_status *first_failure, lw_error *err)
{
    double times[MOST_REPEATS];
    size_t count = 0;
    for (double spent = 0; count == 0 || (count < MOST_REPEATS && spent < turn_seconds);
         spent += times[count++]) {
        lw_session_take_idle_turn(session);
        const double start = lw_now();
        const lw_status status =
            lw_session_execute(session, run, *first_failure == LW_OK ? err : NULL);
        times[count] = lw_now() - start;
        lw_session_end_idle_turn(session);
        *first_failure = *first_failure == LW_OK && status != LW_INVALID ? status : *first_failure;
    }
    return lw_quantile(times, count, 0.5);
}

/*
 * A governor raises the clock only after a stretch of load, and a Jetson's GPU step by step. So
 * this runs until neither the time nor the clock has improved for a while, which is longer if the
 * clock reads below its limit. Once warm, one run is enough for the caches.
 */
static void warm_up(lw_session *session, const lw_run *run, bool settles, lw_status *first_failure,
                    lw_error *err)
{
    const double least_gain = 0.03;
    const double most_seconds = 5;
    const double start = lw_now();
    double best = INFINITY;
    double highest_hz = 0;
    double gained_at = start;
    for (double goes_on = 1; goes_on > 0;) {
        const double seconds = time_run(session, run, 0, first_failure, err);
        const lw_conditions now = lw_conditions_now(&session->control.sensors, 0);
        if (seconds < (1 - least_gain) * best || now.clock.hz > (1 + least_gain) * highest_hz) {
            gained_at = now.time;
            best = fmin(best, seconds);
            highest_hz = fmax(highest_hz, now.clock.hz);
        }
        const double patience = now.clock.hz < 0.9 * now.clock.expected_hz ? 1
                                : run->plan->gpu                           ? 0.25
                                                                           : 0.03;
        goes_on = settles && start > session->warm_until && now.time < gained_at + patience &&
                  now.time < start + most_seconds;
        lw_session_broadcast(session, &goes_on, 1);
    }
}

static lw_status start_timing(lw_session *session, const lw_run *runs, size_t count, lw_error *err)
{
    for (size_t i = 0; i < count; i++)
        LW_TRY(lw_session_record_run(session, &runs[i], err));
    return lw_thread_pool_enter(session->thread_pool, err);
}

lw_status lw_session_time_in_turn(lw_session *session, const lw_run *runs, size_t count,
                                  lw_timing_budget budget, lw_timing *out, lw_error *err)
{
    lw_pool pool = {0};
    const size_t most = budget.most_rounds;
    double *times = lw_pool_alloc(&pool, count + 1, most * sizeof *times);
    const lw_status own = times ? start_timing(session, runs, count, err) : lw_out_of_memory(err);
    lw_status status = lw_cluster_agree(session->options.cluster, own, err);
    lw_thread_pool_start_batch(session->thread_pool, lw_session_units(session));
    session->has_results = false;
    double goes_on = own == LW_OK && status == LW_OK;
    lw_sensors_follow(&session->control.sensors, true);
    if (goes_on > 0)
        warm_up(session, runs, budget.seconds > 0, &status, err);
    const double end = lw_now() + budget.seconds;
    size_t rounds = 0;
    while (own == LW_OK && goes_on > 0) {
        for (size_t i = 0; i < count; i++)
            times[i * most + rounds] =
                time_run(session, &runs[i], budget.turn_seconds, &status, err);
        goes_on = ++rounds < FEWEST_ROUNDS || (rounds < most && lw_now() < end);
        lw_session_broadcast(session, &goes_on, 1);
    }
    lw_sensors_follow(&session->control.sensors, false);
    session->warm_until = budget.seconds > 0 ? lw_now() + 0.02 : session->warm_until;
    if (own == LW_OK)
        lw_thread_pool_leave(session->thread_pool);
    for (size_t i = count; rounds > 0 && i-- > 0;) {
        double *ratios = times + count * most;
        for (size_t round = 0; round < rounds; round++)
            ratios[round] = times[round] / times[i * most + round];
        out[i] = (lw_timing){lw_quantile(times + i * most, rounds, 0.5),
                             lw_quantile(ratios, rounds, 0.5)};
    }
    lw_pool_release(&pool);
    return status;
}

/* Sets each candidate's median time for `units`. `budget` is in seconds. */
static lw_status time_candidates(lw_session *session, lw_candidate *candidates, size_t count,
                                 size_t units, double budget, lw_error *err)
{
    lw_pool pool = {0};
    const lw_tensor *inputs = lw_seeded_inputs(&pool, &session->current->network.graph, units);
    lw_run *runs = lw_pool_alloc(&pool, count, sizeof *runs);
    lw_timing *timings = lw_pool_alloc(&pool, count, sizeof *timings);
    for (size_t i = 0; runs && i < count; i++) {
        const lw_planned_config *config = &session->current->configs[candidates[i].config];
        runs[i] = (lw_run){config->plan,         config->gpu_plans, inputs,
                           session->output_data, .units = units,    .config = candidates[i].config};
    }
    const lw_status status =
        inputs && runs && timings
            ? lw_session_time_in_turn(session, runs, count, (lw_timing_budget){budget, 0, 31},
                                      timings, err)
            : lw_out_of_memory(err);
    for (size_t i = 0; status == LW_OK && i < count; i++)
        candidates[i].seconds = timings[i].seconds;
    lw_pool_release(&pool);
    return status;
}

lw_status lw_session_rehearse(lw_session *session, size_t config, lw_error *err)
{
    return time_candidates(session, &(lw_candidate){.config = config}, 1, 1, 0, err);
}

/* Ranks that share a batch get samples in proportion to their speeds, so the speeds add up. */
static lw_status time_baseline(lw_session *session, double *ms, lw_error *err)
{
    lw_cluster *cluster = session->options.cluster;
    const size_t units = lw_session_usual_units(session);
    lw_candidate baseline = {.config = 0};
    LW_TRY(lw_session_plan(session, session->current, 0, err));
    LW_TRY(lw_cluster_agree(cluster, time_candidates(session, &baseline, 1, units, 1, err), err));
    *ms = baseline.seconds * 1e3;
    if (!lw_is_spread(session, LW_BY_BATCH))
        return lw_cluster_maximum(cluster, ms, 1, err);
    double speed = (double)units / *ms;
    LW_TRY(lw_cluster_add_up(cluster, &speed, 1, err));
    *ms = (double)(units * session->control.report.rank_count) / speed;
    return LW_OK;
}

lw_status lw_session_time_baseline(lw_session *session, double *ms, lw_error *err)
{
    LW_TRY(lw_session_enter(session, err));
    return lw_session_leave(session, time_baseline(session, ms, err));
}

/*
 * A round is a chunk for each thread. It is smaller if a batch would have too few rounds, but stays
 * large enough for leaves of unequal speed to get unequal shares.
 */
size_t lw_session_round(const lw_session *session)
{
    /* A GPU loses more by running a batch in parts than a mix of configs could gain. */
    if ((session->config_count == 1 && !session->options.scheduler) ||
        lw_uses_gpu(session->first.configs))
        return lw_session_units(session);
    const lw_plan *plan = session->current->configs[0].plan;
    const size_t fewest_rounds = 8;
    const size_t units = lw_session_usual_units(session);
    const size_t threads = lw_is_spread(session, LW_BY_ROWS) ? 1 : (size_t)session->info.threads;
    const size_t chunk = LW_MIN(plan ? plan->chunk : units, units / fewest_rounds / threads);
    const size_t divisible = threads > 1 ? LW_MIN(units / 2 / threads, 3) : 1;
    return LW_MIN(LW_MAX(LW_MAX(chunk, divisible), 1) * threads, units);
}

/* What a frame needs: the times of its sections, or in a sequence, of its tiles. */
static lw_status time_parts(lw_session *session, const lw_candidate *candidates, size_t count,
                            lw_error *err)
{
    lw_pool pool = {0};
    const lw_specialisation *shapes =
        session->options.sequence ? session->current : &session->first;
    lw_run run = {.inputs = lw_seeded_inputs(&pool, &shapes->network.graph, 1),
                  .outputs = session->output_data,
                  .units = 1};
    lw_status status = run.inputs ? lw_session_time_sections(session, candidates, count, run, err)
                                  : lw_out_of_memory(err);
    for (size_t i = 0; status == LW_OK && session->options.sequence && i < count; i++) {
        run.config = candidates[i].config;
        run.plan = session->current->configs[run.config].plan;
        status = lw_session_time_reuse(session, run.config, run, err);
    }
    lw_pool_release(&pool);
    return status;
}

static bool has_all_timings(const lw_forecast *saved, const lw_candidate *candidates, size_t count)
{
    bool has_all = saved != NULL;
    for (size_t i = 0; has_all && i < count; i++)
        has_all = saved->timings[candidates[i].config].cost > 0;
    return has_all;
}

static void restore_forecast(lw_forecast *forecast, const lw_forecast *saved,
                             const lw_candidate *candidates)
{
    lw_config_timing *timings = forecast->timings;
    const size_t count = forecast->config_count;
    for (size_t i = 0; i < count; i++)
        timings[i] = saved->timings[candidates[i].config];
    *forecast = *saved;
    forecast->timings = timings;
    forecast->config_count = count;
}

lw_status lw_session_calibrate(lw_session *session, const lw_goals *goals, const lw_forecast *saved,
                               lw_error *err)
{
    lw_candidate *candidates = session->candidates;
    lw_control *control = &session->control;
    const lw_config_file *file = control->file;
    candidates[0] = (lw_candidate){0}; /* without a file, this is the only one */
    size_t count = file ? lw_list_candidates(file, goals->policy, goals->max_loss, candidates) : 1;
    LW_TRY(lw_session_plan_candidates(session, candidates, &count, err));
    control->round = lw_session_round(session);
    const bool is_known = has_all_timings(saved, candidates, count);
    if (!is_known)
        LW_TRY(time_candidates(session, candidates, count, control->round, 0.5, err));
    LW_TRY(time_parts(session, candidates, count, err));
    for (size_t i = 0; i < count; i++) {
        candidates[i].seconds /= (double)control->round * control->work;
        candidates[i].is_guess = false;
    }
    LW_TRY(lw_control_set_candidates(control, candidates, count, lw_unslowed_hz(&control->sensors),
                                     err));
    if (session->has_timed_sections)
        lw_deadline_policy_set_sections(control->deadline_policy,
                                        (lw_sections){LW_MOST_SECTIONS, session->sections, file});
    if (is_known)
        restore_forecast(lw_deadline_policy_forecast(control->deadline_policy), saved, candidates);
    session->timed_for_energy = goals->policy == LW_POLICY_ENERGY;
    session->timed_loss = goals->max_loss;
    return LW_OK;
}
