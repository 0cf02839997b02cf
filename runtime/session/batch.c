/* Running a batch, and reading what happened. */

#include "base/arith.h"
#include "base/options.h"
#include "base/timing.h"
#include "runtime/session/session.h"

/* What a batch needs for its shapes and its own deadline, besides the plans of its configs. */
static lw_status prepare_batch(lw_batch *batch, lw_error *err)
{
    lw_session *session = batch->session;
    LW_TRY(lw_batch_accept(batch, err));
    const double planning = session->planning_seconds;
    if (batch->request->due > 0)
        LW_TRY(lw_session_prepare_policy(session, err));
    session->planning_seconds = planning;
    if (session->control.deadline_policy && session->control.goals.policy == LW_POLICY_REFINE)
        LW_TRY(lw_session_prepare_refine(session, err));
    return lw_thread_pool_enter(session->thread_pool, err);
}

/* The ranks start together, so input that was ready earlier also waits for the slowest rank. */
static lw_status start_batch(lw_batch *batch, lw_error *err)
{
    lw_session *session = batch->session;
    lw_control *control = &session->control;
    const lw_request *request = batch->request;
    session->planning_seconds = 0;
    const lw_status own = prepare_batch(batch, err);
    lw_status status = lw_cluster_agree(session->options.cluster, own, err);
    /* New shapes have taken time to build, and planning their config will take about as long. */
    const double built = session->planning_seconds;
    lw_control_start_batch(control,
                           request->ready > 0 || built == 0 ? request->ready : lw_now() - built,
                           request->due, session->rank_state.gather_seconds + built);
    if (status == LW_OK && request->refuse_stale)
        status = lw_control_refuse_if_stale(control, batch->run.units, err);
    if (own == LW_OK && status != LW_OK)
        lw_thread_pool_leave(session->thread_pool);
    LW_TRY(status);
    batch->run.slowdown = control->batch.start.slowdown;
    session->noise_stream += batch->all_units;
    lw_control_start_report(control, batch->all_units * session->info.granule);
    for (size_t i = 0; i < session->config_count; i++)
        session->uses[i].batch_units = session->uses[i].sections_run = 0;
    lw_thread_pool_start_batch(session->thread_pool, batch->run.units);
    return LW_OK;
}

static lw_status run_batch(lw_batch *batch, lw_error *err)
{
    lw_session *session = batch->session;
    lw_control *control = &session->control;
    const lw_request *request = batch->request;
    lw_thread_pool *thread_pool = session->thread_pool;
    lw_batch_take_turn(batch);
    lw_status status = request->converter ? lw_batch_convert_frames(batch, err) : LW_OK;
    /* These read a batch's inputs or outputs themselves. */
    if (status == LW_OK && (session->options.sequence || session->info.depends_on_data ||
                            control->goals.policy == LW_POLICY_REFINE))
        status = lw_batch_suit_operands(batch, NULL, 0, err);
    if (status == LW_OK)
        status = lw_batch_compare_frame(batch, err);
    if (status == LW_OK && batch->run.units > 0)
        status = lw_batch_run_units(batch, err);
    if (status == LW_OK)
        status = lw_batch_return_outputs(batch, err);
    lw_batch_end_turn(batch);
    lw_thread_pool_leave(thread_pool);
    control->batch.was_short_handed = 8 * thread_pool->short_handed_ops > thread_pool->batch_ops;
    batch->working_seconds = lw_now() - control->batch.start.time;
    for (size_t i = 0; i < thread_pool->leaf_count; i++)
        session->leaf_samples[i] = thread_pool->batch_units[i] * (double)session->info.granule;
    return status;
}

static lw_status take_segmented_output(const lw_batch *batch, size_t index, lw_error *err)
{
    lw_session *session = batch->session;
    lw_tensor *output = &session->outputs[index];
    *output = *lw_segmented_output(session, index);
    session->output_shapes[index] = output->shape;
    session->output_dtypes[index] = output->dtype;
    LW_TRY(lw_check_output_room(batch, index, output, err));
    void *own = lw_requested_output(batch->request, index);
    if (own) {
        LW_TRY(lw_batch_write_output(batch, index, 0, output->data, lw_tensor_bytes(output), err));
        output->data = own;
    }
    return LW_OK;
}

static lw_status take_output(const lw_batch *batch, size_t index, lw_error *err)
{
    lw_session *session = batch->session;
    const lw_graph_port *port = &session->current->network.graph.outputs[index];
    lw_tensor *output = &session->outputs[index];
    if (!port->is_constant)
        *output = (lw_tensor){output->dtype, lw_stacked(&port->shape, batch->all_units),
                              session->targets[index]};
    else if (session->targets[index])
        return lw_batch_write_output(batch, index, 0, output->data, lw_tensor_bytes(output), err);
    return LW_OK;
}

static lw_status publish_outputs(const lw_batch *batch, lw_error *err)
{
    lw_session *session = batch->session;
    for (size_t i = 0; i < lw_model_describe(session->model)->outputs; i++) {
        LW_TRY(
            (session->info.depends_on_data ? take_segmented_output : take_output)(batch, i, err));
        if (batch->request->output_shapes)
            batch->request->output_shapes[i] = session->outputs[i].shape;
    }
    session->has_results =
        !lw_is_spread(session, LW_BY_BATCH) || lw_cluster_rank(session->options.cluster) == 0;
    return LW_OK;
}

static lw_status serve(lw_session *session, const lw_request *request, lw_error *err)
{
    lw_batch batch = {.session = session, .request = request, .run.in_batch = true};
    LW_TRY(start_batch(&batch, err));
    const lw_status outcome = run_batch(&batch, err);
    session->has_results = false;
    lw_sensors_follow(&session->control.sensors, false);
    if (outcome != LW_OK)
        return lw_cluster_agree(session->options.cluster, outcome, err);
    LW_TRY(lw_batch_gather(&batch, err));
    LW_TRY(publish_outputs(&batch, err));

    lw_control_measure(&session->control, lw_now() - session->control.batch.start.time);
    session->control.report.planning_ms = session->planning_seconds * 1e3;
    for (size_t i = 0; i < session->config_count; i++)
        lw_session_record_layers(session, session->current, i, session->uses[i].batch_units);
    LW_TRY(lw_batch_merge_reports(&batch, err));
    lw_control_end_batch(&session->control);
    return LW_OK;
}

static bool has_own_outputs(const lw_session *session, const lw_request *request)
{
    bool has_all = true;
    for (size_t i = 0; i < lw_model_describe(session->model)->outputs; i++)
        has_all &= lw_requested_output(request, i) != NULL;
    return has_all;
}

lw_status lw_session_serve(lw_session *session, const lw_request *request, lw_error *err)
{
    lw_request merged = LW_REQUEST_INIT;
    LW_TRY(lw_options_merge(&merged, request, err));
    LW_TRY(lw_session_check_fork(session, err));
    /* Overlapping batches would overwrite the session's own outputs before they were read. */
    const uint64_t reads_session = (uint64_t)1 << 32;
    const uint64_t own = has_own_outputs(session, &merged) ? 1 : reads_session;
    const uint64_t others = atomic_fetch_add(&session->batch_callers, own);
    lw_status status = others > 0 && others + own >= reads_session
                           ? lw_fail(err, LW_INVALID,
                                     "another thread is running a batch in this session; threads "
                                     "that share one must each pass their own lw_request.outputs")
                           : lw_session_enter(session, err);
    if (status == LW_OK) {
        session->is_serving = true;
        status = serve(session, &merged, err);
        session->is_serving = false;
        lw_session_leave(session, status);
    }
    session->batch_callers -= own;
    return status;
}

lw_status lw_session_run(lw_session *session, const lw_tensor *inputs, size_t input_count,
                         lw_error *err)
{
    return lw_session_serve(
        session, &(lw_request){sizeof(lw_request), inputs, .input_count = input_count}, err);
}

const lw_tensor *lw_session_output(const lw_session *session, size_t index)
{
    return session->has_results && index < lw_model_describe(session->model)->outputs
               ? &session->outputs[index]
               : NULL;
}

const lw_report *lw_session_report(const lw_session *session)
{
    return session->control.batches > 0 ? &session->control.report : NULL;
}
