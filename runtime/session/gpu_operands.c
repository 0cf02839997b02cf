/*
 * A request's inputs, frames and outputs in the GPU's memory. A plan takes them there if it can,
 * and else they go by way of the host.
 */
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/frames/converter.h"
#include "runtime/onnx/model.h"
#include "runtime/session/session.h"

static lw_stream *stream_of(const lw_session *session)
{
    return session->executor.driver_count > 0 ? session->executor.drivers->lanes->space.stream
                                              : NULL;
}

/* Starts with all the batch's operands on the host. */
static lw_status start_locating(lw_batch *batch, lw_error *err)
{
    lw_session *session = batch->session;
    lw_gpu_operands *o = &session->gpu_operands;
    const lw_model_info *model = &session->model->info;
    const size_t ports = model->inputs + model->outputs;
    if (batch->run.is_on_gpu)
        return LW_OK;
    if (!o->is_on_gpu) {
        o->host_inputs = lw_pool_alloc(&session->pool, model->inputs, sizeof *o->host_inputs);
        o->input_copies = lw_pool_alloc(&session->pool, model->inputs, sizeof *o->input_copies);
        o->host_outputs = lw_pool_alloc(&session->pool, model->outputs, sizeof(void *));
        if (!o->host_inputs || !o->input_copies || !o->host_outputs ||
            !(o->is_on_gpu = lw_pool_alloc(&session->pool, ports, sizeof *o->is_on_gpu)))
            return lw_out_of_memory(err);
    }
    batch->run.is_on_gpu = memset(o->is_on_gpu, 0, ports * sizeof *o->is_on_gpu);
    return LW_OK;
}

static lw_status locate(const lw_batch *batch, const void *data, bool *is_on_gpu, lw_error *err)
{
    const lw_gpu *gpu = stream_of(batch->session)->gpu;
    const lw_gpu_location location =
        data && batch->request->has_gpu_operands ? gpu->locate(gpu, data) : LW_IN_HOST_MEMORY;
    *is_on_gpu = location == LW_ON_THIS_GPU;
    return location == LW_ON_ANOTHER_GPU
               ? lw_fail(err, LW_INVALID, "an operand is on another GPU than the session's, GPU %d",
                         gpu->device.number)
               : LW_OK;
}

lw_status lw_batch_locate_operands(lw_batch *batch, size_t input_count, lw_error *err)
{
    lw_session *session = batch->session;
    const lw_request *request = batch->request;
    const lw_model *model = session->model;
    const lw_stream *stream = stream_of(session);
    if (!request->has_gpu_operands)
        return LW_OK;
    if (!stream)
        return lw_fail(err, LW_INVALID,
                       "the session has no GPU, so it takes only the host's memory");
    LW_TRY(start_locating(batch, err));
    bool *is_on_gpu = session->gpu_operands.is_on_gpu;
    for (size_t i = 0; i < LW_MIN(input_count, model->info.inputs); i++) {
        LW_TRY(locate(batch, request->inputs[i].data, &is_on_gpu[i], err));
        if (is_on_gpu[i] && model->inputs[i].is_parameter)
            return lw_fail(err, LW_INVALID, "input '%s' is a parameter, so it must be on the host",
                           model->inputs[i].name);
        is_on_gpu[i] &= !session->first.network.inputs[i].data;
    }
    for (size_t i = 0; i < model->info.outputs; i++)
        LW_TRY(locate(batch, lw_requested_output(request, i), &is_on_gpu[model->info.inputs + i],
                      err));
    return stream->gpu->await(stream->gpu, request->gpu_stream, err);
}

lw_status lw_batch_place_frames(lw_batch *batch, size_t bytes, void **out, lw_error *err)
{
    lw_session *session = batch->session;
    const lw_request *request = batch->request;
    const size_t port = request->converter->port;
    const lw_plan *usual = session->current->configs[0].plan;
    batch->converts_on_gpu = usual && usual->gpu && usual->is_direct[port];
    for (size_t i = 0; request->has_gpu_operands && i < request->frame_count; i++) {
        bool is_on_gpu = false;
        LW_TRY(locate(batch, request->frames[i].pixels, &is_on_gpu, err));
        batch->converts_on_gpu |= is_on_gpu;
    }
    if (batch->converts_on_gpu)
        LW_TRY(start_locating(batch, err));
    if (batch->run.is_on_gpu)
        session->gpu_operands.is_on_gpu[port] = batch->converts_on_gpu;
    lw_buffer *room =
        batch->converts_on_gpu ? &session->gpu_operands.framed_values : &session->framed_values;
    if (batch->converts_on_gpu ? !lw_buffer_reserve_on(room, bytes, stream_of(session), false)
                               : !lw_buffer_reserve(room, bytes, &lw_host_allocator))
        return lw_out_of_memory(err);
    *out = room->data;
    return LW_OK;
}

typedef struct staging {
    const lw_frame_sampling *frame;
    uint8_t *to;
    size_t row_bytes, tasks;
} staging;

static void stage_rows(void *context, size_t task, int worker)
{
    (void)worker;
    const staging *s = context;
    const size_t rows = s->frame->rows.length;
    for (size_t y = rows * task / s->tasks; y < rows * (task + 1) / s->tasks; y++)
        memcpy(s->to + y * s->row_bytes, s->frame->pixels + (ptrdiff_t)y * s->frame->stride,
               s->row_bytes);
}

/* Copies the pixels that are read to the GPU, `*offset` bytes into the buffers for them. */
static void upload_frame(lw_session *session, lw_frame_sampling *frame, size_t *offset)
{
    const size_t bytes_per_task = (size_t)256 << 10;
    const lw_gpu_operands *o = &session->gpu_operands;
    const lw_team *team = &session->thread_pool->team;
    lw_stream *stream = stream_of(session);
    staging s = {frame, (uint8_t *)o->pinned_pixels.data + *offset,
                 .row_bytes = (size_t)frame->columns.length * frame->pixel_bytes};
    const size_t bytes = s.row_bytes * frame->rows.length;
    s.tasks = LW_MIN(lw_ceil_div(bytes, bytes_per_task), (size_t)team->size);
    team->run(team, s.tasks, stage_rows, &s);
    frame->pixels = (uint8_t *)o->pixels.data + *offset;
    frame->stride = (ptrdiff_t)s.row_bytes;
    stream->gpu->copy(stream, (void *)frame->pixels, s.to, bytes);
    *offset += bytes;
}

static lw_status convert_on_gpu(const lw_batch *batch, lw_error *err)
{
    const size_t most_pixel_bytes = 4;
    lw_session *session = batch->session;
    const lw_request *request = batch->request;
    lw_gpu_operands *o = &session->gpu_operands;
    lw_stream *stream = stream_of(session);
    size_t bytes = 0;
    for (const lw_frame *f = request->frames; f < request->frames + request->frame_count; f++)
        bytes = lw_size_add(bytes, f->width * f->height * most_pixel_bytes);
    if (!lw_buffer_reserve_on(&o->pinned_pixels, bytes, stream, true) ||
        !lw_buffer_reserve_on(&o->pixels, bytes, stream, false))
        return lw_out_of_memory(err);
    for (size_t i = 0, offset = 0; i < request->frame_count; i++) {
        lw_frame_sampling frame =
            lw_framing_describe(&request->converter->framing, &request->frames[i]);
        bool is_on_gpu = false;
        LW_TRY(locate(batch, frame.pixels, &is_on_gpu, err));
        if (!is_on_gpu)
            upload_frame(session, &frame, &offset);
        stream->gpu->convert_frame(stream, &frame,
                                   (float *)o->framed_values.data +
                                       i * lw_shape_count(&request->converter->shape));
    }
    return stream->gpu->wait(stream, err);
}

lw_status lw_batch_convert_frames(const lw_batch *batch, lw_error *err)
{
    const lw_session *session = batch->session;
    const lw_request *request = batch->request;
    const double start = lw_now();
    if (batch->converts_on_gpu)
        LW_TRY(convert_on_gpu(batch, err));
    else
        lw_framing_run(&request->converter->framing, request->frames, request->frame_count,
                       &session->thread_pool->team, session->framed_values.data);
    lw_stretch(start, batch->run.slowdown);
    return LW_OK;
}

static lw_status copy_and_wait(const lw_session *session, void *to, const void *from, size_t bytes,
                               lw_error *err)
{
    lw_stream *stream = stream_of(session);
    stream->gpu->copy(stream, to, from, bytes);
    return stream->gpu->wait(stream, err);
}

static bool takes_operands(const lw_plan *plan, const bool *is_on_gpu)
{
    bool takes = plan && plan->gpu;
    for (size_t i = 0; takes && i < plan->graph.input_count + plan->graph.output_count; i++)
        takes = plan->is_direct[i] || !is_on_gpu[i];
    return takes;
}

lw_status lw_batch_suit_operands(lw_batch *batch, const lw_plan *plan, size_t first_unit,
                                 lw_error *err)
{
    lw_session *session = batch->session;
    const lw_gpu_operands *o = &session->gpu_operands;
    const lw_model_info *model = &session->model->info;
    lw_run *run = &batch->run;
    if (!run->is_on_gpu || takes_operands(plan, run->is_on_gpu))
        return LW_OK;
    for (size_t i = 0; i < model->inputs; i++) {
        o->host_inputs[i] = run->inputs[i];
        if (!o->is_on_gpu[i])
            continue;
        const size_t bytes = lw_tensor_bytes(&run->inputs[i]);
        if (!lw_buffer_reserve(&o->input_copies[i], bytes, &lw_host_allocator))
            return lw_out_of_memory(err);
        o->host_inputs[i].data = o->input_copies[i].data;
        LW_TRY(copy_and_wait(session, o->input_copies[i].data, run->inputs[i].data, bytes, err));
    }
    for (size_t i = 0; i < model->outputs; i++)
        o->host_outputs[i] =
            o->is_on_gpu[model->inputs + i] ? session->output_data[i] : run->outputs[i];
    run->inputs = o->host_inputs;
    run->outputs = o->host_outputs;
    run->is_on_gpu = NULL;
    batch->has_left_gpu = true;
    batch->first_host_unit = first_unit;
    return LW_OK;
}

static bool has_output_on_gpu(const lw_batch *batch, size_t output)
{
    const lw_session *session = batch->session;
    return batch->request->has_gpu_operands &&
           session->gpu_operands.is_on_gpu[session->model->info.inputs + output];
}

lw_status lw_batch_write_output(const lw_batch *batch, size_t output, size_t offset,
                                const void *from, size_t bytes, lw_error *err)
{
    char *to = (char *)lw_requested_output(batch->request, output) + offset;
    if (has_output_on_gpu(batch, output))
        return copy_and_wait(batch->session, to, (const char *)from + offset, bytes - offset, err);
    memcpy(to, (const char *)from + offset, bytes - offset);
    return LW_OK;
}

lw_status lw_batch_return_outputs(const lw_batch *batch, lw_error *err)
{
    const lw_session *session = batch->session;
    const lw_graph *graph = &session->current->network.graph;
    const bool has_staged = batch->has_left_gpu && !session->info.depends_on_data;
    for (size_t i = 0; has_staged && i < graph->output_count; i++) {
        const size_t unit_bytes = lw_port_bytes(graph, &graph->outputs[i]);
        if (has_output_on_gpu(batch, i) && !graph->outputs[i].is_constant)
            LW_TRY(lw_batch_write_output(batch, i, batch->first_host_unit * unit_bytes,
                                         session->output_data[i], batch->run.units * unit_bytes,
                                         err));
    }
    return LW_OK;
}

/* The buffers on the GPU go with its stream. */
void lw_session_release_operands(lw_session *session)
{
    lw_buffer *copies = session->gpu_operands.input_copies;
    for (size_t i = 0; copies && i < session->model->info.inputs; i++)
        lw_buffer_release(&copies[i], &lw_host_allocator);
    lw_buffer_release(&session->framed_values, &lw_host_allocator);
}
