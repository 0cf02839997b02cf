/* Checking a request's inputs, and choosing the buffers for its outputs. */
#include "base/arith.h"
#include "base/timing.h"
#include "runtime/frames/converter.h"
#include "runtime/onnx/model.h"
#include "runtime/session/session.h"

/* Sets `*units` from the first input that is not constant, and checks the others against it. */
static lw_status check_input(const lw_network *network, const lw_shape *unit,
                             const lw_tensor *input, size_t *units, lw_error *err)
{
    if (*units == 0) {
        const int64_t each = unit->rank > 0 ? unit->dims[0] : 1;
        const int64_t samples = input->shape.rank > 0 ? input->shape.dims[0] : 1;
        *units = each > 0 ? (size_t)(samples / each) : 1;
        if (each > 0 && (samples == 0 || samples % each != 0 || *units > lw_network_units(network)))
            return lw_fail(err, LW_INVALID,
                           "it has %zu samples, but the session takes %zu to %zu, in steps of %zu",
                           (size_t)samples, (size_t)each, (size_t)each * lw_network_units(network),
                           (size_t)each);
    }
    const lw_shape expected = lw_stacked(unit, *units);
    if (lw_shape_equal(&expected, &input->shape))
        return LW_OK;
    return !err ? LW_INVALID
                : lw_fail(err, LW_INVALID, "its shape is %s, but the session takes %s",
                          lw_shape_text(&input->shape).text, lw_shape_text(&expected).text);
}

static lw_status name_input(const lw_model *model, size_t input, lw_error *err)
{
    lw_error_prefix(err, "input '%s'", model->inputs[input].name);
    return LW_INVALID;
}

lw_status lw_network_accept(const lw_network *network, const lw_tensor *inputs, size_t *units,
                            lw_error *err)
{
    const lw_graph *graph = &network->graph;
    *units = 0;
    for (size_t i = 0; i < graph->input_count; i++)
        if (graph->inputs[i].value != LW_NONE &&
            check_input(network, &graph->inputs[i].shape, &inputs[i], units, err) != LW_OK)
            return name_input(network->model, i, err);
    *units = LW_MAX(*units, 1);
    return LW_OK;
}

static lw_status check_tensor(const lw_tensor *input, lw_error *err)
{
    if (lw_dtype_size(input->dtype) == 0)
        return lw_fail(err, LW_INVALID, "%d is no element type", (int)input->dtype);
    LW_TRY(lw_shape_check(&input->shape, err));
    return input->data || lw_shape_count(&input->shape) == 0
               ? LW_OK
               : lw_fail(err, LW_INVALID, "it has no data");
}

static lw_status accept_inputs(lw_batch *batch, size_t count, lw_error *err)
{
    lw_session *session = batch->session;
    const lw_model *model = session->model;
    const lw_tensor *inputs = batch->run.inputs;
    const bool is_dynamic = session->options.dynamic_shapes;
    if (count != model->info.inputs)
        return lw_fail(err, LW_INVALID, "the model has %zu input(s), not %zu", model->info.inputs,
                       count);
    for (size_t i = 0; i < count; i++) {
        const bool is_read = !session->first.network.inputs[i].data ||
                             (is_dynamic && model->inputs[i].is_parameter && inputs[i].data);
        if (is_read && check_tensor(&inputs[i], err) != LW_OK)
            return name_input(model, i, err);
    }
    lw_specialisation *shapes = session->current;
    if (is_dynamic)
        LW_TRY(lw_specialise_for_inputs(session, inputs, &shapes, err));
    if (shapes != session->current)
        LW_TRY(lw_session_switch(session, shapes, err));
    return lw_network_accept(&shapes->network, inputs, &batch->run.units, err);
}

static lw_status check_frames(const lw_session *session, const lw_request *request, lw_error *err)
{
    const lw_converter *converter = request->converter;
    const lw_graph *graph = &session->first.network.graph;
    const bool is_dynamic = session->options.dynamic_shapes;
    const size_t most =
        is_dynamic && !session->options.batch ? INT32_MAX : session->first.network.batch;
    if (!request->frames || request->frame_count - 1 >= most)
        return lw_fail(err, LW_INVALID, "the session takes 1 to %zu frames, not %zu", most,
                       request->frames ? request->frame_count : 0);
    const lw_shape granule = lw_stacked(&converter->shape, session->info.granule);
    if (converter->port >= graph->input_count || graph->inputs[converter->port].value == LW_NONE ||
        (!is_dynamic && !lw_shape_equal(&granule, &graph->inputs[converter->port].shape)))
        return lw_fail(err, LW_INVALID, "the converter gives %s, which the session does not take",
                       lw_shape_text(&converter->shape).text);
    return LW_OK;
}

static lw_status accept_frames(lw_batch *batch, size_t *input_count, lw_error *err)
{
    lw_session *session = batch->session;
    const lw_request *request = batch->request;
    lw_converter *converter = request->converter;
    const size_t count = session->model->info.inputs;
    LW_TRY(check_frames(session, request, err));
    if (!session->framed_inputs)
        session->framed_inputs = lw_pool_alloc(&session->pool, count, sizeof(lw_tensor));
    const size_t bytes = lw_size_mul(LW_MAX(request->frame_count, session->first.network.batch),
                                     lw_shape_count(&converter->shape) * sizeof(float));
    if (!session->framed_inputs)
        return lw_out_of_memory(err);
    LW_TRY(lw_framing_accept(&converter->framing, request->frames, request->frame_count,
                             (size_t)session->info.threads, err));
    void *values = NULL;
    LW_TRY(lw_batch_place_frames(batch, bytes, &values, err));
    *input_count = request->inputs ? request->input_count : count;
    for (size_t i = 0; i < count; i++)
        session->framed_inputs[i] =
            request->inputs && i < *input_count ? request->inputs[i] : (lw_tensor){0};
    session->framed_inputs[converter->port] =
        (lw_tensor){LW_F32, lw_stacked(&converter->shape, request->frame_count), values};
    batch->run.inputs = session->framed_inputs;
    return LW_OK;
}

lw_status lw_check_output_room(const lw_batch *batch, size_t output, const lw_tensor *tensor,
                               lw_error *err)
{
    const lw_request *request = batch->request;
    const char *name = batch->session->model->outputs[output].name;
    if (!lw_requested_output(request, output))
        return LW_OK;
    if (request->outputs && request->outputs[output] && tensor->dtype != LW_F32)
        return lw_fail(err, LW_INVALID, "output '%s' is %s, so its room belongs in typed_outputs",
                       name, lw_dtype_name(tensor->dtype));
    if (!request->output_bytes && batch->session->options.dynamic_shapes)
        return lw_fail(err, LW_INVALID,
                       "the size of output '%s' may change, so its buffer needs output_bytes",
                       name);
    if (request->output_bytes && request->output_bytes[output] < lw_tensor_bytes(tensor))
        return lw_fail(err, LW_INVALID, "output '%s' is %s, of %zu bytes, but its buffer has %zu",
                       name, lw_shape_text(&tensor->shape).text, lw_tensor_bytes(tensor),
                       request->output_bytes[output]);
    return LW_OK;
}

/* The outputs of a model of several segments are checked and copied once they are known. */
static lw_status choose_targets(const lw_batch *batch, lw_error *err)
{
    lw_session *session = batch->session;
    const lw_graph *graph = &session->current->network.graph;
    for (size_t i = 0; !session->info.depends_on_data && i < graph->output_count; i++) {
        const lw_graph_port *port = &graph->outputs[i];
        const lw_tensor output = {
            session->output_dtypes[i],
            lw_stacked(&port->shape, port->is_constant ? 1 : batch->all_units), NULL};
        LW_TRY(lw_check_output_room(batch, i, &output, err));
        void *own = lw_requested_output(batch->request, i);
        session->targets[i] = own || port->is_constant ? own : session->output_data[i];
    }
    return LW_OK;
}

lw_status lw_batch_accept(lw_batch *batch, lw_error *err)
{
    lw_session *session = batch->session;
    const lw_request *request = batch->request;
    const lw_rank_state *ranks = &session->rank_state;
    lw_run *run = &batch->run;
    /* Seconds since 1970 are the usual mistake, and would mean no deadline at all. */
    const double latest = lw_now() + 1e8;
    if (!(request->ready >= 0 && request->due >= 0 && request->ready < latest &&
          request->due < latest))
        return lw_fail(err, LW_INVALID,
                       "a request's times are 0, or seconds on the monotonic clock, as from "
                       "lw_time() or Python's time.monotonic()");
    if (session->options.cluster &&
        (request->converter || request->outputs || request->typed_outputs || request->due > 0 ||
         request->refuse_stale || request->has_gpu_operands))
        return lw_fail(err, LW_UNSUPPORTED,
                       "a request to ranks has only inputs, and the time when they were ready");
    size_t input_count = request->inputs ? request->input_count : 0;
    run->inputs = request->inputs;
    LW_TRY(lw_batch_locate_operands(batch, input_count, err));
    if (request->converter)
        LW_TRY(accept_frames(batch, &input_count, err));
    const bool is_shared = lw_is_spread(session, LW_BY_BATCH);
    const size_t portion = is_shared ? ranks->shares[lw_cluster_rank(session->options.cluster)] : 0;
    if (!is_shared || portion > 0)
        LW_TRY(accept_inputs(batch, input_count, err));
    if (is_shared && (ranks->units == 0 || run->units != portion))
        return lw_fail(err, LW_INVALID, "the samples are not those of lw_session_portion()");
    batch->all_units = is_shared ? ranks->units : run->units;
    LW_TRY(choose_targets(batch, err));
    if (batch->all_units == 1 && session->current->network.lone_sample == LW_LONE_DIFFERS)
        return lw_fail(err, LW_INVALID,
                       "%s computes something else for a batch of one, which needs a session with "
                       "that batch size",
                       session->model->info.path);
    run->outputs = is_shared ? ranks->own_outputs : session->targets;
    run->noise_stream = session->noise_stream + ranks->first_unit;
    return LW_OK;
}
