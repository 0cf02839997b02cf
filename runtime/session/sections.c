/* Running a single sample in sections, so that the controller can decide inside it. */
#include <math.h>

#include "base/timing.h"
#include "runtime/session/session.h"

/* A fixed split may give each section to another thread, and so to another workspace. */
static bool may_cut(const lw_session *session, const lw_specialisation *shapes)
{
    return shapes == &session->first && lw_network_units(&shapes->network) == 1 &&
           !session->info.depends_on_data && !session->options.cluster &&
           !session->options.sequence && session->thread_pool->device_count == 0 &&
           (session->thread_pool->team.size == 1 ||
            !lw_is_fixed_split(&session->thread_pool->split));
}

bool lw_session_may_cut(const lw_session *session)
{
    return may_cut(session, session->current);
}

lw_status lw_session_cut(lw_session *session, lw_specialisation *shapes, size_t config,
                         const lw_plan *plan, lw_error *err)
{
    shapes->configs[config].cuts = NULL;
    if (!may_cut(session, shapes) || plan->gpu ||
        (session->config_count == 1 && !session->options.scheduler))
        return LW_OK;
    lw_pool *pool = &shapes->network.pool;
    lw_cut *cuts = lw_pool_alloc(pool, LW_MOST_SECTIONS, sizeof *cuts);
    if (!cuts)
        return lw_out_of_memory(err);
    LW_TRY(lw_find_cuts(plan, pool, cuts, err));
    for (size_t i = 0; session->config_count > 1 && i < LW_MOST_SECTIONS; i++)
        if (cuts[i].values && !lw_executor_reserve_handover(&session->executor, cuts[i].bytes))
            return lw_out_of_memory(err);
    shapes->configs[config].cuts = cuts;
    return LW_OK;
}

static lw_plan_part part_of(const lw_cut *cuts, size_t section)
{
    return (lw_plan_part){section > 0 ? &cuts[section - 1] : NULL, .end = &cuts[section],
                          .is_last = section + 1 == LW_MOST_SECTIONS};
}

static void time_shares(lw_session *session, size_t config, lw_run run)
{
    enum { PASSES = 3 };
    const lw_planned_config *state = &session->first.configs[config];
    lw_timed_section *sections = session->sections[config];
    double times[LW_MOST_SECTIONS][PASSES];
    double total = 0;
    run.plan = state->plan;
    for (size_t pass = 0; pass < PASSES; pass++) {
        lw_session_take_idle_turn(session);
        for (size_t i = 0; i < LW_MOST_SECTIONS; i++) {
            const double start = lw_now();
            run.part = part_of(state->cuts, i);
            lw_session_run_plan(session, &run, NULL); /* made-up inputs may be faulty */
            times[i][pass] = lw_now() - start + 1e-9;
        }
        lw_session_end_idle_turn(session);
    }
    for (size_t i = 0; i < LW_MOST_SECTIONS; i++)
        total += sections[i].share = lw_quantile(times[i], PASSES, 0);
    for (size_t i = 0; i < LW_MOST_SECTIONS; i++)
        sections[i].share /= total;
}

/* Numbers the tensors at a cut after the first candidate that has the same. */
static size_t number_tensors(const lw_session *session, const lw_candidate *candidates, size_t own,
                             size_t cut)
{
    const lw_planned_config *configs = session->first.configs;
    for (size_t i = 0; i <= own; i++)
        if (lw_cuts_agree(&configs[candidates[i].config].cuts[cut],
                          &configs[candidates[own].config].cuts[cut]))
            return i + 1;
    return 0;
}

lw_status lw_session_time_sections(lw_session *session, const lw_candidate *candidates,
                                   size_t count, lw_run run, lw_error *err)
{
    bool all_have_cuts = may_cut(session, &session->first);
    for (size_t i = 0; all_have_cuts && i < count; i++) {
        /* Other shapes may be the current ones. Their plans come first for a limited memory. */
        if (!session->options.memory_limit)
            LW_TRY(lw_session_plan(session, &session->first, candidates[i].config, err));
        const lw_planned_config *state = &session->first.configs[candidates[i].config];
        all_have_cuts = state->plan && state->cuts;
    }
    session->has_timed_sections = false;
    if (!all_have_cuts || count == 1)
        return LW_OK;
    if (!session->sections)
        session->sections =
            lw_pool_alloc(&session->pool, session->config_count, sizeof *session->sections);
    if (!session->sections)
        return lw_out_of_memory(err);
    LW_TRY(lw_thread_pool_enter(session->thread_pool, err));
    session->has_results = false;
    for (size_t i = 0; i < count; i++) {
        const size_t config = candidates[i].config;
        time_shares(session, config, run);
        for (size_t cut = 0; cut < LW_MOST_SECTIONS; cut++) {
            session->sections[config][cut].layers = session->first.configs[config].cuts[cut].layers;
            session->sections[config][cut].tensors = number_tensors(session, candidates, i, cut);
        }
    }
    lw_thread_pool_leave(session->thread_pool);
    session->has_timed_sections = true;
    return LW_OK;
}

lw_plan_part lw_batch_next_part(lw_batch *batch, lw_decision decision)
{
    if (!decision.is_section)
        return (lw_plan_part){0};
    lw_plan_part part =
        part_of(batch->session->first.configs[decision.config].cuts, decision.section);
    part.from = part.start && part.start != batch->cut ? batch->cut : NULL;
    batch->cut = part.end;
    batch->session->uses[decision.config].sections_run |= 1U << decision.section;
    return part;
}

void lw_session_count_route(lw_session *session, size_t last_config)
{
    lw_control *control = &session->control;
    const lw_route *route =
        control->batch.has_decided ? lw_deadline_policy_route(control->deadline_policy) : NULL;
    size_t worst = last_config;
    for (size_t i = 0; route && i < route->length; i++)
        if (control->file->configs[route->configs[i]].point.loss >
                control->file->configs[worst].point.loss ||
            worst == 0)
            worst = route->configs[i];
    control->config_samples[worst] += session->info.granule;
}
