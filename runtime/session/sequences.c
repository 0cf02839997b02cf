/* Reuse between the frames of a session's streams. */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/session/session.h"

/* For a session without configs. */
static const lw_reuse default_reuse = {true, 3, 1};

static bool any_config_reuses(const lw_session *session)
{
    bool reuses = false;
    for (size_t i = 0; i < (session->options.configs ? session->options.configs->count : 1); i++)
        reuses |= session->recipes[i].reuse.is_on;
    return reuses;
}

static lw_status check_options(lw_session *session, lw_error *err)
{
    const lw_session_options *options = &session->options;
    if (options->cluster)
        return lw_fail(err, LW_UNSUPPORTED, "ranks cannot share a sequence");
    if (session->first.network.batch != 1)
        return lw_fail(err, LW_INVALID, "a sequence runs one frame at a time, and not %zu",
                       session->first.network.batch);
    if (!lw_find_frame_layout(&session->first.network, &(lw_frame_layout){0}))
        return lw_fail(err, LW_INVALID, "%s: a sequence needs a first input that is an image",
                       lw_model_describe(session->model)->path);
    if (!options->configs && options->max_loss < DBL_MAX)
        return lw_fail(err, LW_INVALID, LW_UNMEASURED_LOSS);
    return LW_OK;
}

lw_status lw_session_prepare_sequences(lw_session *session, lw_error *err)
{
    const lw_session_options *options = &session->options;
    lw_sequence_state *state = &session->sequence;
    if (options->configs && options->sequence != any_config_reuses(session))
        lw_notify(&session->control.notices,
                  options->sequence
                      ? "%s has no config that reuses tiles; tune on a sequence to get some"
                      : "%s has configs for a sequence. These samples are none, so those are "
                        "slower than stated",
                  options->configs->path);
    if (!options->sequence)
        return options->streams > 1 ? lw_fail(err, LW_INVALID, "only a sequence has streams")
                                    : LW_OK;
    LW_TRY(check_options(session, err));
    if (!options->configs) {
        const char *precision = session->control.unmeasured_config;
        lw_error name;
        lw_error_set(&name, "%s%sreuse", precision ? precision : "", precision ? "-" : "");
        session->recipes->reuse = default_reuse;
        if (!(session->control.unmeasured_config = lw_pool_string(&session->pool, name.message)))
            return lw_out_of_memory(err);
    }
    state->streams =
        lw_pool_alloc(&session->pool, LW_MAX(options->streams, 1), sizeof *state->streams);
    state->works = lw_pool_alloc(&session->pool, options->configs ? options->configs->count : 1,
                                 sizeof *state->works);
    state->count = state->streams ? LW_MAX(options->streams, 1) : 0;
    return state->streams && state->works ? LW_OK : lw_out_of_memory(err);
}

void lw_session_release_sequences(lw_session *session)
{
    for (size_t i = 0; i < session->sequence.count; i++)
        lw_video_stream_release(&session->sequence.streams[i].video, &session->memory.allocator);
    lw_buffer_release(&session->sequence.scratch, &session->memory.allocator);
}

static lw_status check_stream(const lw_session *session, size_t stream, lw_error *err)
{
    return stream < LW_MAX(session->sequence.count, 1)
               ? LW_OK
               : lw_fail(err, LW_INVALID, "there is no stream %zu, since the session has %zu",
                         stream, session->sequence.count);
}

lw_status lw_session_reset_stream(lw_session *session, size_t stream, lw_error *err)
{
    LW_TRY(check_stream(session, stream, err));
    LW_TRY(lw_session_enter(session, err));
    if (session->sequence.count > 0)
        session->sequence.streams[stream].video.layout = 0;
    return lw_session_leave(session, LW_OK);
}

/* A config without reuse keeps its activations too, if another can go on from them. */
static bool keeps_activations(const lw_session *session, size_t config)
{
    const uint64_t layout = lw_recipe_layout(&session->recipes[config]);
    bool keeps = false;
    for (size_t i = 0; !keeps && i < session->config_count; i++)
        keeps = session->recipes[i].reuse.is_on && lw_recipe_layout(&session->recipes[i]) == layout;
    return keeps;
}

lw_status lw_session_plan_reuse(lw_session *session, lw_specialisation *shapes, size_t config,
                                const lw_plan *plan, lw_error *err)
{
    lw_sequence_state *state = &session->sequence;
    lw_planned_config *own = &shapes->configs[config];
    lw_frame_layout frame;
    own->reuse = NULL;
    if (state->count == 0 || shapes->network.segment > 0 || !keeps_activations(session, config))
        return LW_OK;
    lw_reuse_plan *reuse = NULL;
    const bool is_on_cpu = !plan->gpu && session->thread_pool->device_count == 0;
    if (is_on_cpu && lw_find_frame_layout(&shapes->network, &frame))
        LW_TRY(lw_plan_reuse(&shapes->planner, &session->executor, &session->recipes[config],
                             &own->graph, frame, &reuse, err));
    if (!reuse) {
        if (shapes == &session->first && config == 0)
            lw_notify(&session->control.notices, "every frame is computed whole, since %s",
                      is_on_cpu ? "no layer of the model works on a part of the image"
                                : "tiles are reused only on the CPU");
        return LW_OK;
    }
    if (!lw_buffer_reserve(&state->scratch, reuse->scratch_bytes, &session->memory.allocator))
        return lw_out_of_memory(err);
    for (size_t i = 0; i < state->count; i++)
        if (shapes == &session->first || state->streams[i].shapes == shapes->serial)
            LW_TRY(lw_video_stream_reserve(&state->streams[i].video, reuse,
                                           &session->memory.allocator, err));
    own->reuse = reuse;
    return LW_OK;
}

/* Blocks of 4x4 tiles, of which one in `spacing` is chosen. */
static void make_mask(lw_frame_layout frame, size_t spacing, uint8_t *mask)
{
    for (size_t i = 0; i < frame.rows * frame.columns; i++)
        mask[i] = (i / frame.columns / 4 * 3 + i % frame.columns / 4) % spacing == 0;
}

lw_status lw_session_time_reuse(lw_session *session, size_t config, lw_run run, lw_error *err)
{
    static const size_t spacings[] = {16, 2};
    lw_reuse_plan *plan = session->current->configs[config].reuse;
    if (!plan || !session->recipes[config].reuse.is_on)
        return LW_OK;
    const size_t tiles = plan->frame.rows * plan->frame.columns;
    lw_pool pool = {.allocator = &lw_host_allocator};
    char *kept = lw_pool_alloc(&pool, plan->kept_bytes, 1);
    uint8_t *masks = lw_pool_alloc(&pool, 2, tiles);
    lw_frame_job jobs[2];
    lw_run runs[] = {run, run, run};
    double costs[2];
    lw_timing timings[3];
    for (size_t i = 0; kept && masks && i < 2; i++) {
        make_mask(plan->frame, spacings[i], masks + i * tiles);
        costs[i] = lw_reuse_cost(plan, masks + i * tiles);
        jobs[i] = (lw_frame_job){plan, kept, session->sequence.scratch.data, masks + i * tiles,
                                 .gate_tolerance = INFINITY};
        runs[i + 1].frame = &jobs[i];
    }
    const lw_status status =
        kept && masks
            ? lw_session_time_in_turn(session, runs, 3, (lw_timing_budget){0.1, 0, 9}, timings, err)
            : lw_out_of_memory(err);
    lw_pool_release(&pool);
    LW_TRY(status);
    const double few = 1 / timings[1].speedup;
    const double slope = (1 / timings[2].speedup - few) / fmax(costs[1] - costs[0], 1e-9);
    lw_config_use *use = &session->uses[config];
    use->work_per_cost = fmax(fmin(slope, few / costs[0]), 0.2 * few / costs[0]);
    use->fixed_work = few - use->work_per_cost * costs[0];
    return LW_OK;
}

static double work_of(const lw_session *session, size_t config, double cost)
{
    const lw_config_use *use = &session->uses[config];
    return use->work_per_cost > 0 ? use->fixed_work + use->work_per_cost * cost : cost;
}

/* What deferring tiles loses has not been measured, so a limit on the loss rules it out. */
static bool may_defer(const lw_session *session)
{
    return session->control.goals.max_loss >= DBL_MAX;
}

static lw_frame_work forecast_work(const lw_session *session, size_t config)
{
    lw_video_stream *stream = session->sequence.current;
    const lw_planned_config *planned = &session->current->configs[config];
    const lw_reuse reuse = session->recipes[config].reuse;
    if (!stream || !planned->plan || !planned->reuse || !reuse.is_on)
        return (lw_frame_work){1, 1};
    const lw_tile_choice choice = lw_video_stream_choose(stream, planned->reuse, reuse, INFINITY);
    const double wanted = choice.is_whole ? 1 : work_of(session, config, choice.cost);
    const bool can_defer =
        may_defer(session) && stream->layout == planned->reuse->layout && stream->tiles.is_finite;
    return (lw_frame_work){wanted, can_defer ? fmin(work_of(session, config, 0.05), 0.99 * wanted)
                                             : wanted};
}

lw_status lw_batch_compare_frame(const lw_batch *batch, lw_error *err)
{
    lw_session *session = batch->session;
    lw_sequence_state *state = &session->sequence;
    lw_specialisation *shapes = session->current;
    LW_TRY(check_stream(session, batch->request->stream, err));
    state->current = NULL;
    if (state->count == 0)
        return LW_OK;
    if (batch->run.units != 1)
        return lw_fail(err, LW_INVALID, "a sequence runs one frame at a time, and not %zu",
                       batch->run.units);
    lw_session_stream *stream = &state->streams[batch->request->stream];
    stream->video.layout = stream->shapes == shapes->serial ? stream->video.layout : 0;
    stream->shapes = shapes->serial;
    LW_TRY(lw_session_plan(
        session, shapes, lw_control_decides(&session->control) ? 0 : session->control.goals.config,
        err));
    const double start = lw_now();
    for (const lw_planned_config *c = shapes->configs; c < shapes->configs + session->config_count;
         c++) {
        if (!c->plan || !c->reuse)
            continue;
        LW_TRY(lw_video_stream_reserve(&stream->video, c->reuse, &session->memory.allocator, err));
        if (!state->current)
            lw_tiles_compare(&stream->video.tiles, &batch->run.inputs[c->reuse->frame.port]);
        state->current = &stream->video;
    }
    for (size_t i = 0; lw_control_decides(&session->control) && i < session->config_count; i++)
        state->works[i] = forecast_work(session, i);
    session->control.frame_works = state->works;
    lw_stretch(start, batch->run.slowdown);
    return LW_OK;
}

lw_frame_job *lw_session_start_frame(lw_session *session, lw_decision decision)
{
    lw_sequence_state *state = &session->sequence;
    lw_reuse_plan *plan = session->current->configs[decision.config].reuse;
    const lw_reuse reuse = session->recipes[decision.config].reuse;
    const lw_config_use *use = &session->uses[decision.config];
    if (!state->current || !plan || state->current->kept.bytes < plan->kept_bytes)
        return NULL;
    const bool is_pressed = lw_control_decides(&session->control) && may_defer(session) &&
                            decision.affordable_work < 1 && use->work_per_cost > 0;
    const double most_cost =
        is_pressed ? fmin((decision.affordable_work - use->fixed_work) / use->work_per_cost, 0.99)
                   : INFINITY;
    const lw_tile_choice choice = lw_video_stream_choose(state->current, plan, reuse, most_cost);
    state->cost = choice.cost;
    state->job = lw_video_stream_job(state->current, plan, reuse, choice, state->scratch.data);
    state->job.may_widen = !is_pressed;
    return &state->job;
}

static void report_tiles(lw_session *session, lw_reuse reuse)
{
    lw_report *report = &session->control.report;
    const lw_tiles *tiles = &session->sequence.current->tiles;
    const double limit = lw_tiles_limit(tiles, reuse.is_on ? reuse : default_reuse);
    const size_t count = tiles->frame.rows * tiles->frame.columns;
    size_t recomputed = 0;
    for (size_t i = 0; i < count; i++) {
        recomputed += tiles->mask[i];
        report->oldest_tile_age = LW_MAX(report->oldest_tile_age, tiles->ages[i]);
    }
    report->changed_share = lw_tiles_share(tiles, limit, false);
    report->recomputed_share = (double)recomputed / (double)count;
    report->deferred_share =
        session->sequence.job.has_moved_gate && !session->sequence.job.may_widen
            ? 1 - report->recomputed_share
            : lw_tiles_share(tiles, limit, true);
    report->tile_rows = tiles->frame.rows;
    report->tile_columns = tiles->frame.columns;
    report->tiles = tiles->mask;
}

void lw_session_finish_frame(lw_session *session, size_t config, bool has_succeeded)
{
    lw_sequence_state *state = &session->sequence;
    lw_video_stream_finish(state->current, &state->job, has_succeeded);
    report_tiles(session, session->recipes[config].reuse);
    const bool is_whole = !state->job.mask || (state->job.has_moved_gate && state->job.may_widen);
    if (lw_control_decides(&session->control))
        lw_deadline_policy_set_frame_work(session->control.deadline_policy,
                                          is_whole ? 1 : work_of(session, config, state->cost));
}
