/* Creating a session. */
#include "runtime/session/session.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/options.h"
#include "base/random.h"
#include "runtime/machine/machine.h"

static lw_status allocate_arrays(lw_session *session, lw_error *err)
{
    const size_t configs = session->control.report.config_count;
    const size_t outputs = lw_model_describe(session->model)->outputs;
    lw_pool *pool = &session->pool;
    session->uses = lw_pool_alloc(pool, configs, sizeof *session->uses);
    session->candidates = lw_pool_alloc(pool, configs, sizeof *session->candidates);
    session->outputs = lw_pool_alloc(pool, outputs, sizeof *session->outputs);
    session->output_buffers = lw_pool_alloc(pool, outputs, sizeof *session->output_buffers);
    session->output_data = lw_pool_alloc(pool, outputs, sizeof(void *));
    session->targets = lw_pool_alloc(pool, outputs, sizeof(void *));
    session->info.output_shapes = session->output_shapes =
        lw_pool_alloc(pool, outputs, sizeof(lw_shape));
    session->info.output_dtypes = session->output_dtypes =
        lw_pool_alloc(pool, outputs, sizeof(lw_dtype));
    if (!session->uses || !session->candidates || !session->outputs || !session->output_buffers ||
        !session->output_data || !session->targets || !session->output_shapes ||
        !session->output_dtypes)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < outputs; i++) {
        const lw_port *port = lw_model_output(session->model, i);
        session->output_shapes[i] = port->shape;
        session->output_dtypes[i] = lw_dtype_is_float(port->dtype) ? LW_F32 : port->dtype;
    }
    session->config_count = configs;
    return LW_OK;
}

/* A model of several segments has its outputs in their slots. */
static lw_status reserve_outputs(lw_session *session, const lw_network *network, lw_error *err)
{
    const lw_graph *graph = &network->graph;
    const size_t count = lw_is_segmented(network) ? 0 : graph->output_count;
    for (size_t i = 0; i < count; i++) {
        const lw_graph_port *port = &graph->outputs[i];
        const size_t bytes = lw_size_mul(lw_network_units(network), lw_port_bytes(graph, port));
        if (!port->is_constant &&
            !lw_buffer_reserve(&session->output_buffers[i], bytes, &lw_host_allocator))
            return lw_fail(err, LW_NO_MEMORY, "%s: out of memory for the outputs of %zu samples",
                           lw_model_describe(session->model)->path, network->batch);
        session->output_data[i] = session->output_buffers[i].data;
    }
    for (size_t i = 0; i < count; i++) {
        const lw_value *value = &graph->values[graph->outputs[i].value];
        session->output_shapes[i] = graph->outputs[i].shape;
        session->output_dtypes[i] = value->dtype;
        session->outputs[i] = (lw_tensor){value->dtype, graph->outputs[i].shape, value->data};
    }
    return LW_OK;
}

lw_status lw_session_switch(lw_session *session, lw_specialisation *shapes, lw_error *err)
{
    const lw_network *network = &shapes->network;
    session->has_results = false;
    LW_TRY(reserve_outputs(session, network, err));
    session->current = shapes;
    lw_session_info *info = &session->info;
    info->batch = network->batch;
    info->granule = network->granule;
    info->singles_differ = network->lone_sample != LW_LONE_ALIKE;
    info->macs = shapes->macs;
    info->input_shapes = shapes->input_shapes;
    session->control.work = lw_work_of(session, shapes);
    if (session->control.deadline_policy)
        session->control.round = lw_session_round(session);
    return LW_OK;
}

/* The sensors' threads inherit the CPU affinity of the thread that starts them. */
static lw_status open_control(lw_session *session, bool on_gpu, lw_error *err)
{
    lw_gpus_in_use gpus = {0};
    for (; on_gpu && gpus.count < LW_MIN(session->executor.driver_count, LW_COUNT(gpus.bus_ids));
         gpus.count++)
        gpus.bus_ids[gpus.count] = session->executor.drivers[gpus.count].gpu->bus_id;
    const bool keeps_to_cpus = session->options.cpus != NULL;
    if (keeps_to_cpus)
        LW_TRY(lw_thread_pool_enter(session->thread_pool, err));
    const lw_status status =
        lw_control_open(&session->control, session->options.clock_trace, gpus, err);
    if (keeps_to_cpus)
        lw_thread_pool_leave(session->thread_pool);
    return status;
}

static lw_status set_up(lw_session *session, lw_error *err)
{
    const lw_session_options *options = &session->options;
    if (isnan(options->max_loss))
        return lw_fail(err, LW_INVALID, "max_loss is not a number");
    if (options->spreading != LW_BY_BATCH && options->spreading != LW_BY_ROWS)
        return lw_fail(err, LW_INVALID, "%d is no way of spreading", (int)options->spreading);
    if (options->memory_limit && options->cluster)
        return lw_fail(err, LW_UNSUPPORTED,
                       "ranks cannot have a memory limit, since all must plan the same configs");
    LW_TRY(lw_choose_backend(options->device, &session->cpu, &session->first.planner.backend, err));
    lw_specialisation *first = session->current = &session->first;
    LW_TRY(lw_network_compile(&first->network, session->model, options, NULL, err));
    session->info.depends_on_data = lw_is_segmented(&first->network);
    session->options.dynamic_shapes |= session->info.depends_on_data;
    if (options->dynamic_shapes && options->cluster)
        return lw_fail(err, LW_UNSUPPORTED, "%s: ranks cannot run shapes or branches that change",
                       lw_model_describe(session->model)->path);
    LW_TRY(lw_session_read_configs(session, err));
    LW_TRY(lw_session_prepare_sequences(session, err));
    LW_TRY(lw_control_init(&session->control, options->configs, options->max_loss, options->seed,
                           err));
    LW_TRY(allocate_arrays(session, err));
    LW_TRY(lw_specialisation_init(session, first, err));
    LW_TRY(lw_session_switch(session, first, err));
    LW_TRY(lw_session_prepare_segments(session, err));
    LW_TRY(lw_session_start_threads(session, err));
    lw_session_fit_precision_to_cores(session);
    LW_TRY(lw_session_prepare_ranks(session, err));
    LW_TRY(lw_session_join_scheduler(session, err));
    if (options->keep_profile)
        LW_TRY(lw_profile_open(&session->control.profile, err));
    LW_TRY(lw_session_plan(session, first, 0, err));
    const bool on_gpu = lw_uses_gpu(session->current->configs);
    session->info.kernels = on_gpu ? session->executor.drivers->gpu->backend.name
                                   : session->first.planner.backend->name;
    LW_TRY(open_control(session, on_gpu, err));
    session->info.meter_needs_root = lw_monitor_needs_root(session->control.sensors.monitor);
    return LW_OK;
}

lw_status lw_session_create(const lw_model *model, const lw_session_options *options,
                            lw_session **out, lw_error *err)
{
    *out = NULL;
    lw_session_options merged = LW_SESSION_OPTIONS_INIT;
    LW_TRY(lw_options_merge(&merged, options, err));
    lw_session *session = calloc(1, sizeof *session);
    if (!session)
        return lw_cluster_agree(merged.cluster, lw_out_of_memory(err), err);
    session->pool.allocator = &lw_host_allocator;
    session->model = model;
    session->options = merged;
    lw_session_init_lock(session);
    session->memory = lw_host_budget(merged.memory_limit ? merged.memory_limit : SIZE_MAX);
    session->control.notices =
        (lw_notices){.receiver = merged.on_notice, .context = merged.context};
    session->noise_stream = lw_random_bits(&merged.seed);
    const lw_status status = lw_cluster_agree(merged.cluster, set_up(session, err), err);
    if (status == LW_OK)
        *out = session;
    else
        lw_session_destroy(session);
    return status;
}

void lw_session_destroy(lw_session *session)
{
    /* A fork during a call leaves the session inconsistent, so leak it rather than crash. */
    if (!session || lw_session_check_fork(session, NULL) != LW_OK)
        return;
    if (session->process != getpid())
        session->control.profile = (lw_profile){0};
    lw_session_leave_scheduler(session);
    lw_control_close(&session->control);
    lw_executor_release(&session->executor);
    lw_session_release_segments(session);
    lw_session_release_sequences(session);
    for (lw_specialisation *next = NULL; session->others; session->others = next) {
        next = session->others->next;
        lw_specialisation_release(session, session->others);
        free(session->others);
    }
    lw_specialisation_release(session, &session->first);
    lw_session_stop_threads(session);
    lw_weights_close(&session->weights);
    for (size_t i = 0; session->output_buffers && i < lw_model_describe(session->model)->outputs;
         i++)
        lw_buffer_release(&session->output_buffers[i], &lw_host_allocator);
    lw_session_release_operands(session);
    lw_pool_release(&session->pool);
    free(session);
}

const lw_session_info *lw_session_describe(const lw_session *session)
{
    return &session->info;
}
