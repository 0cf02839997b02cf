/* A config's plans on GPUs: checked before they are trusted, and recorded only while preparing. */
#include "base/arith.h"
#include "runtime/session/session.h"

lw_status lw_session_record_run(lw_session *session, const lw_run *run, lw_error *err)
{
    return run->plan->gpu && !session->is_serving
               ? lw_driver_record(session->executor.drivers, run->plan, run->units, err)
               : LW_OK;
}

static lw_status record_plans(lw_session *session, const lw_specialisation *shapes, size_t units,
                              lw_error *err)
{
    for (size_t i = 0; i < session->config_count; i++)
        if (shapes->configs[i].plan)
            LW_TRY(lw_session_record_run(session,
                                         &(lw_run){shapes->configs[i].plan, .units = units}, err));
    return LW_OK;
}

lw_status lw_session_record(lw_session *session, lw_error *err)
{
    const lw_specialisation *current = session->current;
    const size_t latest_units = session->control.report.samples / session->info.granule;
    for (const lw_specialisation *other = session->others; other; other = other->next)
        LW_TRY(record_plans(session, other, other->planner.batch, err));
    LW_TRY(record_plans(session, &session->first, session->first.planner.batch, err));
    return record_plans(session, current, LW_MIN(latest_units, current->planner.batch), err);
}

/* Leaves `*out` NULL if the GPU is wrong, and the session may do without it. */
static lw_status plan_and_check(lw_session *session, lw_planner *planner, size_t driver,
                                const lw_graph *graph, const lw_plan **out, lw_error *err)
{
    LW_TRY(lw_planner_plan(planner, graph, out, err));
    LW_TRY(lw_executor_reserve(&session->executor, *out, driver, err));
    if (!(*out)->gpu)
        return LW_OK;
    if (!session->tree)
        LW_TRY(lw_session_record_run(session, &(lw_run){*out, .units = planner->batch}, err));
    lw_error cause;
    const lw_status status = lw_executor_check(&session->executor, *out, driver, &cause);
    if (status != LW_UNSUPPORTED || session->needs_gpu)
        return status == LW_OK ? LW_OK : lw_fail(err, status, "%s", cause.message);
    lw_notify(&session->control.notices, "%s; so the CPU runs in its place", cause.message);
    *out = NULL;
    return LW_OK;
}

/* Plans the config for each GPU leaf. If it has no GPU lines, those leaves run the CPU's plan. */
static lw_status plan_for_leaves(lw_session *session, lw_specialisation *shapes,
                                 lw_planned_config *state, lw_error *err)
{
    const size_t count = session->executor.driver_count;
    const lw_plan **plans = lw_pool_alloc(&shapes->network.pool, count, sizeof(const lw_plan *));
    if (!plans)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < count; i++) {
        LW_TRY(
            plan_and_check(session, &shapes->leaf_planners[i], i, &state->graph, &plans[i], err));
        if (!plans[i] || !plans[i]->gpu)
            return LW_OK;
    }
    state->gpu_plans = plans;
    return LW_OK;
}

lw_status lw_session_plan_on_devices(lw_session *session, lw_specialisation *shapes,
                                     lw_planned_config *state, const lw_graph *graph,
                                     const lw_plan **out, lw_error *err)
{
    lw_planner *planner = &shapes->planner;
    lw_status status = plan_and_check(session, planner, 0, graph, out, err);
    if (status == LW_OK && !*out) {
        lw_stream *stream = planner->stream;
        planner->stream = NULL;
        status = plan_and_check(session, planner, 0, graph, out, err);
        planner->stream = stream;
    }
    LW_TRY(status);
    return session->thread_pool->device_count > 0 && shapes->leaf_planners
               ? plan_for_leaves(session, shapes, state, err)
               : LW_OK;
}
