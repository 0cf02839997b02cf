/* From a config to its plan. */
#include <math.h>
#include <string.h>

#include "base/timing.h"
#include "runtime/session/session.h"
#include "runtime/variants/precision.h"
#include "runtime/variants/variant.h"

lw_status lw_precision_check(const char *precision, lw_error *err)
{
    return lw_parse_precision(precision, &(lw_precision){0}, err);
}

lw_status lw_session_read_configs(lw_session *session, lw_error *err)
{
    lw_network *network = &session->first.network;
    lw_precision precision = LW_FP32;
    LW_TRY(lw_parse_precision(session->options.precision, &precision, err));
    if (session->options.configs && precision != LW_FP32)
        return lw_fail(
            err, LW_INVALID,
            "a precision and configs exclude each other, since it would change their losses");
    if (precision != LW_FP32 && session->options.max_loss < DBL_MAX)
        return lw_fail(err, LW_INVALID, LW_UNMEASURED_LOSS);
    if (session->options.configs)
        return lw_read_recipes(network, session->options.configs, &session->weights, &session->pool,
                               &session->recipes, err);
    session->recipes = lw_pool_alloc(&session->pool, 1, sizeof *session->recipes);
    if (!session->recipes || !lw_recipe_create(session->recipes, &session->pool, network))
        return lw_out_of_memory(err);
    lw_set_precision_where_it_pays(network, session->recipes, precision,
                                   session->cpu.full_int8 != NULL);
    session->control.unmeasured_config = precision == LW_FP32 ? NULL : lw_precision_name(precision);
    return LW_OK;
}

void lw_session_fit_precision_to_cores(lw_session *session)
{
    lw_precision precision = LW_FP32;
    lw_parse_precision(session->options.precision, &precision, NULL);
    if (precision == LW_INT8 && session->cpu.full_int8 && session->executor.driver_count == 0 &&
        session->thread_pool->device_count == 0)
        lw_set_levels_of_clamps(&session->first.network, session->recipes);
}

lw_status lw_session_find_config(const lw_session *session, const char *name, size_t *out,
                                 lw_error *err)
{
    const size_t count = session->config_count;
    const char *const *names = session->control.report.config_names;
    for (*out = 0; *out < count; ++*out)
        if (strcmp(names[*out], name) == 0)
            return LW_OK;
    const lw_config_file *file = session->options.configs;
    lw_error_set(err, "%s has no config '%s'; it has", file ? file->path : "the session", name);
    for (size_t i = 0; i < count; i++)
        lw_error_append(err, "%s %s", i > 0 ? "," : "", names[i]);
    return LW_INVALID;
}

/* The graph is kept even if planning then fails, since cached kernels point into it. */
static lw_status build_once(lw_session *session, lw_specialisation *shapes, size_t config,
                            lw_error *err)
{
    lw_graph *graph = &shapes->configs[config].graph;
    lw_recipe recipe = session->recipes[config];
    if (graph->outputs)
        return LW_OK;
    if (shapes != &session->first)
        LW_TRY(lw_recipe_adapt(&shapes->network, &session->recipes[config], &recipe, err));
    recipe.prefers_unfused = shapes->planner.stream || session->thread_pool->device_count > 0 ||
                             lw_is_spread(session, LW_BY_ROWS);
    graph->pool.allocator = &session->memory.allocator;
    const lw_status status = lw_variant_build(&shapes->network, &recipe, graph, err);
    if (status != LW_OK) {
        lw_pool_release(&graph->pool);
        *graph = (lw_graph){0};
    }
    return status;
}

/* A GPU's kernels hold their own weights. */
static size_t bytes_of(const lw_specialisation *shapes, const lw_planned_config *state)
{
    size_t bytes = lw_pool_bytes(&state->graph.pool) + lw_planner_bytes(&shapes->planner);
    for (size_t i = 0; lw_uses_gpu(state) && i < state->graph.node_count; i++)
        bytes += lw_conv_weight_count(&state->graph.nodes[i].op) * sizeof(float);
    return bytes;
}

static lw_status make_plan(lw_session *session, lw_specialisation *shapes, size_t config,
                           lw_error *err)
{
    lw_planned_config *state = &shapes->configs[config];
    const bool may_be_evicted = shapes != &session->first;
    const size_t bytes_before = may_be_evicted ? lw_planner_bytes(&shapes->planner) : 0;
    LW_TRY(build_once(session, shapes, config, err));
    const lw_graph *graph = &state->graph;
    if (lw_is_spread(session, LW_BY_ROWS)) {
        if (!state->band.graph.outputs)
            LW_TRY(lw_spread_by_rows(graph, session->options.cluster, &state->band, err));
        graph = &state->band.graph;
    }
    const lw_config_file *file = session->options.configs;
    for (size_t i = 0; file && i < file->configs[config].op_count; i++)
        lw_warn_of_missing_hardware(&session->control.notices, file, &file->configs[config].ops[i]);
    for (size_t i = 0; i < graph->node_count; i++)
        state->uses_promise |= graph->nodes[i].op.knobs.swing != 0;

    const lw_plan *plan = NULL;
    LW_TRY(lw_session_plan_on_devices(session, shapes, state, graph, &plan, err));
    LW_TRY(lw_session_plan_reuse(session, shapes, config, plan, err));
    LW_TRY(lw_session_cut(session, shapes, config, plan, err));
    LW_TRY(lw_session_list_layers(session, shapes, config, plan, err));
    state->plan = plan;
    shapes->bytes += may_be_evicted ? bytes_of(shapes, state) - bytes_before : 0;
    session->info.activation_bytes = lw_executor_bytes(&session->executor);
    return LW_OK;
}

/* If the memory limit refuses, it frees what the config took, so that smaller ones may still fit.
 */
static lw_status plan_within_limit(lw_session *session, lw_specialisation *shapes, size_t config,
                                   lw_error *err)
{
    lw_planned_config *state = &shapes->configs[config];
    const struct lw_cache_entry *own = shapes->planner.newest;
    const struct lw_cache_entry *shared = session->first.planner.newest;
    session->memory.has_refused = false;
    const lw_status status = make_plan(session, shapes, config, err);
    state->is_too_large = lw_is_over_limit(session, status);
    if (status == LW_NO_MEMORY && !state->is_too_large)
        lw_error_prefix(err, "%s", lw_model_describe(session->model)->path);
    if (!state->is_too_large)
        return status;
    if (session->thread_pool->device_count == 0) {
        lw_planner_undo(&shapes->planner, own);
        lw_planner_undo(&session->first.planner, shared);
        lw_pool_release(&state->graph.pool);
        state->graph = (lw_graph){0};
    }
    return lw_fail(
        err, LW_NO_MEMORY,
        "config '%s' does not fit the memory limit of %.4g MiB, of which %.4g are in use",
        session->control.report.config_names[config], (double)session->memory.limit / 0x1p20,
        (double)session->memory.used / 0x1p20);
}

lw_status lw_session_plan(lw_session *session, lw_specialisation *shapes, size_t config,
                          lw_error *err)
{
    if (shapes->configs[config].plan)
        return LW_OK;
    const double start = lw_now();
    lw_status status = plan_within_limit(session, shapes, config, err);
    if (shapes->configs[config].is_too_large && lw_evict_specialisations(session, shapes))
        status = plan_within_limit(session, shapes, config, err);
    /* The new plan may have moved the memory that earlier ones were recorded with. */
    if (status == LW_OK && lw_uses_gpu(&shapes->configs[config]))
        status = lw_session_record(session, err);
    session->info.plan_bytes = session->memory.used;
    session->planning_seconds += lw_now() - start;
    return status;
}

/* The untried candidate whose stated time is furthest from those of all the planned ones. */
static const lw_candidate *most_needed(const lw_session *session, const lw_candidate *candidates,
                                       size_t count)
{
    const lw_candidate *best = NULL;
    double widest = -1;
    for (const lw_candidate *c = candidates; c < candidates + count; c++) {
        if (session->current->configs[c->config].plan ||
            session->current->configs[c->config].is_too_large)
            continue;
        double gap = INFINITY;
        for (const lw_candidate *other = candidates; other < candidates + count; other++)
            gap = session->current->configs[other->config].plan
                      ? fmin(gap, fabs(log(c->seconds / other->seconds)))
                      : gap;
        gap = c->seconds < candidates->seconds ? gap : 0;
        best = gap > widest ? c : best;
        widest = fmax(gap, widest);
    }
    return best;
}

static lw_status plan_all_segments(lw_session *session, size_t config, lw_error *err)
{
    LW_TRY(lw_session_plan(session, session->current, config, err));
    if (!session->info.depends_on_data || !session->options.memory_limit)
        return LW_OK;
    const lw_status status = lw_session_rehearse(session, config, err);
    session->current->configs[config].is_too_large = lw_is_over_limit(session, status);
    return status;
}

lw_status lw_session_plan_candidates(lw_session *session, lw_candidate *candidates, size_t *count,
                                     lw_error *err)
{
    LW_TRY(plan_all_segments(session, 0, err));
    for (size_t i = 0; !session->options.memory_limit && i < *count; i++)
        LW_TRY(lw_session_plan(session, session->current, candidates[i].config, err));
    for (const lw_candidate *next = NULL; (next = most_needed(session, candidates, *count));) {
        const lw_status status = plan_all_segments(session, next->config, err);
        if (!session->current->configs[next->config].is_too_large)
            LW_TRY(status);
    }
    const size_t wanted = *count;
    *count = 0;
    for (size_t i = 0; i < wanted; i++)
        if (!session->current->configs[candidates[i].config].is_too_large)
            candidates[(*count)++] = candidates[i];
    if (*count < wanted && !session->control.deadline_policy)
        lw_notify(
            &session->control.notices,
            "%zu of the %zu configs do not fit the memory limit of %.1f MiB, and are left out",
            wanted - *count, wanted, (double)session->memory.limit / 0x1p20);
    return LW_OK;
}
