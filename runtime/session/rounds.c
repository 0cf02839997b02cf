/* Running a batch as the control loop decides: whole, in rounds, or in sections. */
#include <math.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/session/session.h"

lw_status lw_session_run_plan(lw_session *session, const lw_run *run, lw_error *err)
{
    if (run->frame)
        lw_run_frame(&session->executor, run, run->frame);
    else
        lw_executor_run(&session->executor, run);
    return lw_executor_outcome(&session->executor, err);
}

lw_status lw_session_execute(lw_session *session, const lw_run *run, lw_error *err)
{
    return (session->info.depends_on_data ? lw_session_run_segments
                                          : lw_session_run_plan)(session, run, err);
}

typedef struct round_times {
    double seconds, stalled;
} round_times;

static void start_lap(lw_session *session)
{
    session->lap.wall = lw_now();
    session->lap.on_cpu = lw_thread_seconds();
}

/*
 * Reading a thread's CPU time lets Linux see that its slice is over, so that is where a rival most
 * often takes the CPU. Laps therefore follow without a gap, and end with the wall time.
 */
static round_times end_lap(lw_session *session)
{
    const double on_cpu = lw_thread_seconds();
    const double wall = lw_now();
    const double seconds = wall - session->lap.wall;
    const round_times times = {seconds, fmax(seconds - (on_cpu - session->lap.on_cpu), 0)};
    session->lap.wall = wall;
    session->lap.on_cpu = on_cpu;
    return times;
}

/* A dry run's samples do not count, since they run again. A section's count after the last. */
static lw_status run_config(lw_session *session, lw_decision decision, lw_run run,
                            round_times *times, lw_error *err)
{
    const lw_planned_config *state = &session->current->configs[decision.config];
    if (!state->plan) {
        LW_TRY(lw_session_plan(session, session->current, decision.config, err));
        start_lap(session);
    }
    const size_t units = decision.is_dry_run ? 0 : run.units;
    run.plan = state->plan;
    run.gpu_plans = state->gpu_plans;
    run.config = decision.config;
    run.in_batch &= !decision.is_dry_run;
    run.node_seconds = decision.is_dry_run ? NULL : state->batch_seconds;
    run.frame = lw_session_start_frame(session, decision);
    const lw_status status = lw_session_execute(session, &run, err);
    if (run.frame)
        lw_session_finish_frame(session, decision.config, status == LW_OK);
    *times = end_lap(session);
    if (status == LW_NO_MEMORY)
        return status;
    lw_config_use *use = &session->uses[decision.config];
    use->batch_units = decision.is_section ? 1 : use->batch_units + units;
    session->control.config_samples[decision.config] +=
        decision.is_section ? 0 : units * session->info.granule;
    /* A thread that waits for a GPU may sleep, which is not a stall. */
    times->stalled = lw_uses_gpu(state) ? 0 : times->stalled;
    session->control.batch.stalled += times->stalled;
    session->control.config_ms[decision.config] += times->seconds * 1e3;
    return decision.is_dry_run && status == LW_INVALID ? LW_OK : status;
}

/* A forecast error just after a change of shapes corrects their work estimate, not the load. */
static void correct_work(lw_session *session, double seconds_per_unit)
{
    const double rate = 0.4;
    const double most_surprise = 2;
    lw_specialisation *shapes = session->current;
    lw_deadline_policy *policy = session->control.deadline_policy;
    const double surprise = seconds_per_unit / lw_deadline_policy_unloaded_seconds(policy) /
                            lw_forecast_load(lw_deadline_policy_forecast(policy));
    if (shapes != session->last_observed && shapes != &session->first)
        shapes->correction *= pow(fmin(fmax(surprise, 1 / most_surprise), most_surprise), rate);
    session->last_observed = shapes;
    session->control.work = lw_work_of(session, shapes);
}

static lw_status run_or_make_room(lw_session *session, lw_decision decision, lw_run run,
                                  round_times *times, lw_error *err)
{
    const lw_status status = run_config(session, decision, run, times, err);
    return lw_session_start_afresh(session, status) ? run_config(session, decision, run, times, err)
                                                    : status;
}

/* Before accuracy is given up, the work tries another CPU. Too short a time says nothing. */
static void observe(lw_session *session, size_t units, double seconds, double stalled,
                    bool is_on_cpu)
{
    const double least_seconds = 2e-4;
    lw_deadline_policy *policy = session->control.deadline_policy;
    const double expected = (double)units * lw_deadline_policy_unloaded_seconds(policy);
    correct_work(session, (seconds - stalled) / (double)units);
    lw_control_observe(&session->control, units, seconds, stalled);
    if (is_on_cpu && seconds > least_seconds &&
        lw_thread_pool_seek_better_cpu(session->thread_pool, seconds / expected,
                                       stalled / seconds)) {
        lw_deadline_policy_note_move(policy);
        lw_sensors_follow(&session->control.sensors, true);
    }
}

lw_status lw_session_run_round(lw_session *session, lw_decision *decision, lw_run run,
                               lw_error *err)
{
    lw_planned_config *state = &session->current->configs[decision->config];
    round_times times = {0};
    if (decision->config == 0) {
        LW_TRY(run_or_make_room(session, *decision, run, &times, err));
    } else if (!state->is_too_large) {
        const lw_status status = run_config(session, *decision, run, &times, err);
        state->is_too_large = lw_is_over_limit(session, status);
        LW_TRY(state->is_too_large ? LW_OK : status);
    }
    if (decision->config != 0 && state->is_too_large) {
        *decision = (lw_decision){.config = 0};
        return run_or_make_room(session, *decision, run, &times, err);
    }
    /* Time that rebalancing the leaves will save is no reason to approximate. */
    const double seconds = times.seconds - session->thread_pool->avoidable_seconds;
    const double stalled = fmax(times.stalled - session->thread_pool->avoidable_seconds, 0);
    observe(session, run.units, seconds, stalled, !lw_uses_gpu(state));
    return LW_OK;
}

/* Ranks that share rows run in step, so rank 0 sees the slowest, and decides for all. */
static lw_decision decide(lw_session *session, size_t units_left)
{
    lw_decision decision = lw_control_decide(&session->control, units_left);
    double numbers[] = {(double)decision.config, decision.is_dry_run};
    lw_session_broadcast(session, numbers, LW_COUNT(numbers));
    decision.config = (size_t)numbers[0];
    decision.is_dry_run = numbers[1] > 0;
    return decision;
}

/* Under a scheduler even a fixed config runs in parts, so that other sessions get their turns. */
static lw_decision next_fixed_part(const lw_batch *batch, size_t section)
{
    const lw_session *session = batch->session;
    const size_t config = session->control.goals.config;
    const lw_planned_config *state = &session->current->configs[config];
    return (lw_decision){.config = config,
                         .is_section = session->options.scheduler && state->plan && state->cuts,
                         .section = section};
}

static bool can_run_in_sections(const lw_session *session)
{
    bool are_planned = session->has_timed_sections && lw_session_may_cut(session);
    for (size_t i = 0; are_planned && i < session->config_count; i++)
        are_planned = session->first.configs[i].plan || session->sections[i]->share == 0;
    return are_planned;
}

/* Operands on the GPU stay there only if the config's plan takes them. Ranks have none. */
static lw_status suit_operands(lw_batch *batch, size_t config, lw_run *run, lw_error *err)
{
    lw_session *session = batch->session;
    const lw_planned_config *state = &session->current->configs[config];
    if (!run->is_on_gpu)
        return LW_OK;
    if (!state->plan) {
        /* Running the config reports a failure, or deals with it. */
        (void)lw_session_plan(session, session->current, config, NULL);
        start_lap(session);
    }
    LW_TRY(lw_batch_suit_operands(batch, state->plan, run->first_unit, err));
    run->inputs = batch->run.inputs;
    run->outputs = batch->run.outputs;
    run->is_on_gpu = batch->run.is_on_gpu;
    return LW_OK;
}

/* Ranks that share rows stay in step, so after a failure their rounds still all run. */
lw_status lw_batch_run_units(lw_batch *batch, lw_error *err)
{
    lw_session *session = batch->session;
    lw_control *control = &session->control;
    const bool decides = lw_control_decides(control);
    const bool refines = decides && control->goals.policy == LW_POLICY_REFINE;
    lw_run run = batch->run;
    const size_t round = decides                      ? control->round
                         : session->options.scheduler ? lw_session_round(session)
                                                      : run.units;
    lw_status status = LW_OK;
    control->in_sections = decides && !refines && can_run_in_sections(session);
    size_t section = 0;
    start_lap(session);
    for (size_t left = run.units; left > 0 && (status == LW_OK || session->options.cluster);) {
        lw_error *own_err = status == LW_OK ? err : NULL;
        session->lap.wall += lw_batch_yield(batch, left, section);
        lw_decision decision = decides ? decide(session, left) : next_fixed_part(batch, section);
        LW_TRY(suit_operands(batch, decision.config, &run, err));
        run.units = LW_MIN(round, left);
        run.part = lw_batch_next_part(batch, decision);
        const lw_status own =
            decides ? lw_session_run_round(session, &decision, run, own_err)
                    : run_or_make_room(session, decision, run, &(round_times){0}, own_err);
        status = status == LW_OK ? own : status;
        section = decision.is_section ? (decision.section + 1) % LW_MOST_SECTIONS : 0;
        if (decision.is_dry_run || section > 0)
            continue;
        if (decision.is_section)
            lw_session_count_route(session, decision.config);
        for (size_t i = 0; refines && i < run.units; i++)
            session->current->refine.configs[run.first_unit + i] = decision.config;
        run.first_unit += run.units;
        left -= run.units;
    }
    return status == LW_OK && refines ? lw_batch_refine(batch, err) : status;
}
