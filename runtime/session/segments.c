/* Running a model of several segments. Each is planned when the shapes of its inputs are known. */
#include <string.h>

#include "base/arith.h"
#include "base/limits.h"
#include "runtime/onnx/model.h"
#include "runtime/session/session.h"

static size_t slot_count(const lw_model *model)
{
    return model->tensor_count + model->info.outputs;
}

lw_status lw_session_prepare_segments(lw_session *session, lw_error *err)
{
    const lw_segments *segments = &session->first.network.segments;
    const lw_model *model = session->model;
    if (!session->info.depends_on_data)
        return LW_OK;
    size_t ports = 0;
    for (const lw_segment *s = segments->list; s < segments->list + segments->count; s++)
        ports = LW_MAX(ports, LW_MAX(s->input_count, s->output_count));
    lw_segment_state *state = &session->segments;
    lw_pool *pool = &session->pool;
    *state = (lw_segment_state){lw_pool_alloc(pool, slot_count(model), sizeof *state->slots),
                                lw_pool_alloc(pool, segments->count, sizeof *state->iterations),
                                lw_pool_alloc(pool, ports, sizeof *state->views),
                                lw_pool_alloc(pool, ports, sizeof *state->inputs),
                                lw_pool_alloc(pool, ports, sizeof(void *))};
    if (!state->slots || !state->iterations || !state->views || !state->inputs || !state->outputs)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < model->tensor_count; i++)
        state->slots[i].view = model->tensors[i].known;
    return LW_OK;
}

void lw_session_release_segments(lw_session *session)
{
    for (size_t i = 0; session->segments.slots && i < slot_count(session->model); i++)
        lw_buffer_release(&session->segments.slots[i].buffer, &lw_host_allocator);
}

lw_status lw_slot_reserve(lw_session *session, lw_slot *slot, lw_detached_view view, size_t kept,
                          lw_error *err)
{
    LW_TRY(lw_shape_check(&view.tensor.shape, err));
    const size_t bytes = lw_tensor_bytes(&view.tensor);
    if (!slot->buffer.data || bytes > slot->buffer.bytes) {
        /* Sizes that depend on the data would otherwise creep up one allocation at a time. */
        lw_buffer larger = {0};
        if (!lw_buffer_reserve(&larger, slot->buffer.data ? bytes + bytes / 2 : bytes,
                               &lw_host_allocator))
            return lw_fail(err, LW_NO_MEMORY, "%s: out of memory for a tensor of %s",
                           session->model->info.path, lw_shape_text(&view.tensor.shape).text);
        if (kept > 0 && slot->buffer.data)
            memcpy(larger.data, slot->buffer.data, kept);
        lw_buffer_release(&slot->buffer, &lw_host_allocator);
        slot->buffer = larger;
    }
    slot->view = view;
    slot->view.tensor.data = slot->buffer.data;
    return LW_OK;
}

const lw_tensor *lw_segmented_output(const lw_session *session, size_t output)
{
    return &session->segments.slots[session->model->tensor_count + output].view.tensor;
}

/* `run` has all but the outputs. */
static lw_status run_graph(lw_session *session, const lw_specialisation *shapes, lw_run run,
                           lw_error *err)
{
    const lw_network *network = &shapes->network;
    const lw_segment *segment = &network->segments.list[network->segment];
    lw_segment_state *state = &session->segments;
    for (size_t i = 0; i < segment->output_count; i++) {
        const lw_segment_port *port = &segment->outputs[i];
        lw_slot *slot = &state->slots[port->model_output == LW_NONE
                                          ? port->tensor
                                          : session->model->tensor_count + port->model_output];
        LW_TRY(lw_slot_reserve(session, slot, network->segment_outputs[i], 0, err));
        state->outputs[i] = slot->buffer.data;
    }
    run.outputs = state->outputs;
    return lw_session_run_plan(session, &run, err);
}

static lw_status run_later_graph(lw_session *session, size_t index, const lw_run *first,
                                 lw_error *err)
{
    const lw_segment *segment = &session->first.network.segments.list[index];
    lw_segment_state *state = &session->segments;
    for (size_t i = 0; i < segment->input_count; i++) {
        state->views[i] = state->slots[segment->inputs[i].tensor].view;
        state->inputs[i] = state->views[i].tensor;
    }
    lw_specialisation *shapes = NULL;
    LW_TRY(lw_specialise_segment(session, index, state->views, &shapes, err));
    LW_TRY(lw_session_plan(session, shapes, first->config, err));
    const lw_planned_config *planned = &shapes->configs[first->config];
    lw_run run = *first;
    run.plan = planned->plan;
    run.gpu_plans = planned->gpu_plans;
    run.inputs = state->inputs;
    run.node_seconds = first->in_batch ? planned->batch_seconds : NULL;
    run.in_batch = false;
    run.frame = NULL;
    LW_TRY(run_graph(session, shapes, run, err));
    if (first->in_batch)
        lw_session_record_layers(session, shapes, first->config, 1);
    return LW_OK;
}

lw_status lw_session_run_segments(lw_session *session, const lw_run *run, lw_error *err)
{
    /* A run that is only timed may have made-up inputs, on which a loop might never end. */
    const size_t most_iterations =
        run->in_batch ? LW_MOST_ITERATIONS : LW_MOST_ITERATIONS / 1000 + 1;
    const lw_segments *segments = &session->first.network.segments;
    LW_TRY(run_graph(session, session->current, *run, err));
    for (size_t index = 1, iterations = 0; index < segments->count;) {
        const lw_segment *segment = &segments->list[index];
        if (!segment->control) {
            LW_TRY(run_later_graph(session, index++, run, err));
            continue;
        }
        const size_t before = index;
        lw_status status = lw_session_run_loop_control(session, &index, err);
        if (status == LW_OK && index <= before && ++iterations >= most_iterations)
            status = lw_fail(err, LW_INVALID, "the batch's loops pass the limit of %zu iterations",
                             most_iterations);
        if (status != LW_OK) {
            lw_error_prefix(err, "node '%s'", segment->control->name);
            return status;
        }
    }
    return LW_OK;
}
