/* Changing a session's goals. Plans and timings come first, so a failure changes nothing. */
#include <math.h>
#include <string.h>

#include "base/timing.h"
#include "runtime/session/session.h"

static lw_status prepare_hpvm_policy(lw_session *session, const lw_goals *goals, lw_error *err)
{
    const lw_config_file *file = session->options.configs;
    const size_t points = file ? lw_hpvm_policy_start(file, goals->max_loss, 0).points : 0;
    for (size_t i = 0; i < points; i++)
        LW_TRY(lw_session_plan(session, session->current,
                               lw_front_point(file, LW_FRONT_SPEEDUP, i)->index, err));
    return lw_hpvm_policy_prepare(&session->control.hpvm_policy, goals->policy, &session->pool,
                                  err);
}

static bool allows_untimed_configs(const lw_session *session, double max_loss)
{
    const lw_config_file *file = session->options.configs;
    for (size_t i = 1; file && max_loss > session->timed_loss && i < file->count; i++)
        if (lw_loss_bound(&file->configs[i].point) > session->timed_loss &&
            lw_loss_bound(&file->configs[i].point) <= max_loss)
            return true;
    return false;
}

static lw_status prepare_deadline_policy(lw_session *session, const lw_goals *goals, lw_error *err)
{
    if (!session->control.deadline_policy || allows_untimed_configs(session, goals->max_loss) ||
        session->timed_for_energy != (goals->policy == LW_POLICY_ENERGY))
        LW_TRY(lw_session_calibrate(session, goals, NULL, err));
    return goals->policy == LW_POLICY_REFINE ? lw_session_prepare_refine(session, err) : LW_OK;
}

lw_status lw_session_prepare_policy(lw_session *session, lw_error *err)
{
    const lw_goals *goals = &session->control.goals;
    return lw_uses_deadline_policy(goals->policy) ? prepare_deadline_policy(session, goals, err)
                                                  : LW_OK;
}

lw_status lw_session_prepare(lw_session *session, lw_error *err)
{
    LW_TRY(lw_session_enter(session, err));
    const lw_status status = lw_session_prepare_policy(session, err);
    return lw_session_leave(session, status == LW_OK ? lw_session_record(session, err) : status);
}

static lw_status prepare_goals(lw_session *session, const lw_goals *goals, lw_error *err)
{
    lw_status status = lw_session_plan(session, session->current, goals->config, err);
    if (lw_session_start_afresh(session, status))
        status = lw_session_plan(session, session->current, goals->config, err);
    LW_TRY(status);
    if (goals->policy > LW_POLICY_BASE)
        return prepare_hpvm_policy(session, goals, err);
    const bool needs_timings =
        goals->deadline_ms > 0 || goals->budget_mj > 0 || session->control.deadline_policy;
    return needs_timings && lw_uses_deadline_policy(goals->policy)
               ? prepare_deadline_policy(session, goals, err)
               : LW_OK;
}

static lw_status change_goals(lw_session *session, lw_goals goals, lw_error *err)
{
    const lw_status status = prepare_goals(session, &goals, err);
    /* The ranks communicate only after a failure, so that changing a deadline stays cheap. */
    LW_TRY(status == LW_OK ? LW_OK : lw_cluster_agree(session->options.cluster, status, err));
    session->control.goals = goals;
    return LW_OK;
}

static lw_status start_policy(lw_session *session, lw_policy policy, size_t config, lw_error *err)
{
    LW_TRY(lw_session_enter(session, err));
    lw_goals goals = session->control.goals;
    goals.policy = policy;
    goals.config = config;
    return lw_session_leave(session, change_goals(session, goals, err));
}

lw_status lw_session_use(lw_session *session, const char *config, lw_error *err)
{
    size_t index = 0;
    LW_TRY(lw_session_find_config(session, config, &index, err));
    return start_policy(session, LW_POLICY_BASE, index, err);
}

lw_status lw_policy_check(const char *policy, lw_error *err)
{
    return lw_policy_named(policy, &(lw_policy){0}, err);
}

lw_status lw_session_set_policy(lw_session *session, const char *policy, lw_error *err)
{
    lw_policy named = LW_POLICY_BASE;
    LW_TRY(lw_policy_named(policy, &named, err));
    if (named == LW_POLICY_REFINE && session->options.sequence)
        return lw_fail(err, LW_UNSUPPORTED,
                       "the policy 'refine' needs batches, and a sequence has single frames");
    return start_policy(session, named, 0, err);
}

lw_status lw_session_set_deadline(lw_session *session, double ms, lw_error *err)
{
    if (!(ms >= 0 && isfinite(ms)))
        return lw_fail(err, LW_INVALID, "a deadline of %g ms is not a time", ms);
    LW_TRY(lw_session_enter(session, err));
    lw_goals goals = session->control.goals;
    goals.deadline_ms = ms;
    return lw_session_leave(session, change_goals(session, goals, err));
}

lw_status lw_session_set_max_loss(lw_session *session, double points, lw_error *err)
{
    if (isnan(points))
        return lw_fail(err, LW_INVALID, "max_loss is not a number");
    if (points < DBL_MAX && session->control.unmeasured_config)
        return lw_fail(err, LW_INVALID, LW_UNMEASURED_LOSS);
    LW_TRY(lw_session_enter(session, err));
    const lw_config_file *file = session->options.configs;
    lw_goals goals = session->control.goals;
    goals.max_loss = points;
    if (file && goals.policy > LW_POLICY_BASE &&
        lw_loss_bound(&file->configs[goals.config].point) > points)
        goals.config = lw_front_by_loss(file, points)->index;
    const lw_status status = change_goals(session, goals, err);
    if (status == LW_OK && file)
        lw_hpvm_policy_limit(&session->control.hpvm_policy, points);
    return lw_session_leave(session, status);
}

lw_status lw_session_set_miss_rate(lw_session *session, double share, lw_error *err)
{
    if (!(share > 0 && share <= 0.5))
        return lw_fail(err, LW_INVALID, "a miss rate is a share above 0 and at most 0.5, not %g",
                       share);
    LW_TRY(lw_session_enter(session, err));
    session->control.goals.miss_rate = share;
    return lw_session_leave(session, LW_OK);
}

lw_status lw_session_set_energy_budget(lw_session *session, double mj, lw_error *err)
{
    if (!(mj >= 0 && isfinite(mj)))
        return lw_fail(err, LW_INVALID, "a budget of %g mJ is not an energy", mj);
    if (mj > 0 && session->options.cluster)
        return lw_fail(err, LW_UNSUPPORTED, "an energy budget cannot be shared among ranks");
    LW_TRY(lw_session_enter(session, err));
    lw_goals goals = session->control.goals;
    const lw_status status =
        mj > 0 && goals.budget_mj == 0 ? lw_require_power(&session->control.sensors, err) : LW_OK;
    goals.budget_mj = mj;
    return lw_session_leave(session, status == LW_OK ? change_goals(session, goals, err) : status);
}

static lw_status set_clock(lw_session *session, lw_clocks *clocks, double hz, lw_error *err)
{
    const double start = lw_now();
    const lw_clocks_info *info = lw_clocks_describe(clocks);
    const lw_pinned_clock before = session->control.sensors.pinned;
    lw_pinned_clock clock = {0, info->simulated ? info->highest_hz : 0, info->domain};
    LW_TRY(lw_clocks_set(clocks, hz, &clock.hz, err));
    lw_sensors_pin(&session->control.sensors, clock);
    session->control.set_clock_ms += (lw_now() - start) * 1e3;

    /* Timings that were taken on a different kind of clock do not carry over. */
    const bool is_another =
        before.hz == 0 || before.highest_hz != clock.highest_hz || before.domain != clock.domain;
    if (!is_another || !session->control.deadline_policy)
        return LW_OK;
    lw_goals timed = session->control.goals;
    timed.policy = session->timed_for_energy ? LW_POLICY_ENERGY : LW_POLICY_DEADLINE;
    return lw_session_calibrate(session, &timed, NULL, err);
}

lw_status lw_session_set_clock(lw_session *session, lw_clocks *clocks, double hz, lw_error *err)
{
    LW_TRY(lw_session_enter(session, err));
    return lw_session_leave(session, set_clock(session, clocks, hz, err));
}
