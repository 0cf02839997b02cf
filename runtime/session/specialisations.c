/* The plans for each set of shapes and parameters that a session has met, in bounded memory. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/session/session.h"

/* Beyond either of these, the one that was used least recently goes. */
enum { MOST_KEPT = 512 };
static const size_t most_kept_bytes = (size_t)64 << 20;

/* Only the ratios between shapes matter, and rounds that have been timed correct those. */
static double estimate_cycles(const lw_network *network)
{
    const size_t largest_chunk = 16;
    const size_t chunk = LW_MIN(lw_network_units(network), largest_chunk);
    double cycles = 1;
    for (size_t i = 0; i < network->graph.node_count; i++)
        cycles += lw_estimate_cycles(&network->graph.nodes[i].op, chunk);
    return cycles;
}

lw_status lw_specialisation_init(lw_session *session, lw_specialisation *shapes, lw_error *err)
{
    lw_network *network = &shapes->network;
    const lw_graph *graph = &network->graph;
    shapes->configs = lw_pool_alloc(&network->pool, session->config_count, sizeof *shapes->configs);
    shapes->input_shapes = lw_pool_alloc(&network->pool, graph->input_count, sizeof(lw_shape));
    if (!shapes->configs || !shapes->input_shapes)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < graph->input_count; i++)
        shapes->input_shapes[i] = graph->inputs[i].shape;
    for (size_t i = 0; i < graph->node_count; i++)
        shapes->macs += lw_op_macs(&graph->nodes[i].op) / (double)network->granule;
    shapes->cycles = estimate_cycles(network);
    shapes->correction = 1;
    shapes->serial = ++session->specialisation_count;
    shapes->bytes = lw_pool_bytes(&network->pool) + lw_pool_bytes(&graph->pool);
    shapes->planner.allocator = &session->memory.allocator;
    shapes->planner.batch = lw_is_spread(session, LW_BY_ROWS) ? 1 : lw_network_units(network);
    return LW_OK;
}

void lw_specialisation_release(lw_session *session, lw_specialisation *shapes)
{
    for (size_t i = 0; shapes->leaf_planners && i < session->executor.driver_count; i++)
        lw_planner_release(&shapes->leaf_planners[i]);
    lw_planner_release(&shapes->planner);
    for (size_t i = 0; shapes->configs && i < session->config_count; i++) {
        lw_banded_graph_release(&shapes->configs[i].band);
        lw_pool_release(&shapes->configs[i].graph.pool);
    }
    lw_network_release(&shapes->network);
}

/* Keeps the most recently used ones that fit both limits. */
static bool evict(lw_session *session, const lw_specialisation *kept, size_t count, size_t bytes)
{
    bool has_evicted = false;
    for (lw_specialisation **link = &session->others; *link;) {
        lw_specialisation *shapes = *link;
        const bool fits = count > 0 && shapes->bytes <= bytes;
        if (!shapes->planner.has_given_filters) {
            count = fits ? count - 1 : 0;
            bytes -= fits ? shapes->bytes : 0;
        }
        if (fits || shapes->planner.has_given_filters || shapes == kept ||
            shapes == session->current) {
            link = &shapes->next;
            continue;
        }
        *link = shapes->next;
        lw_specialisation_release(session, shapes);
        free(shapes);
        has_evicted = true;
    }
    return has_evicted;
}

bool lw_evict_specialisations(lw_session *session, const lw_specialisation *kept)
{
    return evict(session, kept, 0, 0);
}

static void forget_plans(lw_session *session, lw_specialisation *shapes)
{
    lw_planner_release(&shapes->planner);
    shapes->planner.has_given_filters = false;
    for (size_t i = 0; i < session->config_count; i++) {
        lw_pool_release(&shapes->configs[i].graph.pool);
        shapes->configs[i] = (lw_planned_config){0};
    }
}

bool lw_session_start_afresh(lw_session *session, lw_status status)
{
    if (!lw_is_over_limit(session, status) || !session->options.dynamic_shapes ||
        session->executor.driver_count > 0)
        return false;
    for (lw_specialisation *other = session->others; other; other = other->next)
        forget_plans(session, other);
    forget_plans(session, &session->first);
    lw_evict_specialisations(session, NULL);
    lw_executor_shrink(&session->executor);
    return true;
}

static bool has_sites(const lw_graph *graph)
{
    bool any = false;
    for (size_t i = 0; i < graph->node_count; i++)
        any |= graph->nodes[i].site != NULL;
    return any;
}

/*
 * The first planner keeps all packed weights. Whoever gives it new filters must stay for good, so
 * only a few may, and none whose parameters are large enough to be those filters.
 */
static lw_status start_planners(lw_session *session, lw_specialisation *shapes,
                                size_t parameter_bytes, lw_error *err)
{
    const size_t most_setting_bytes = 256;
    lw_specialisation *first = &session->first;
    size_t spare_givers = 16 + first->network.segments.count + session->config_count;
    for (const lw_specialisation *other = session->others; other; other = other->next)
        spare_givers -= spare_givers > 0 && other->planner.has_given_filters;
    lw_planner *planner = &shapes->planner;
    planner->backend = first->planner.backend;
    planner->lender = planner->keeper = &first->planner;
    planner->gives_new_filters = spare_givers > 0 && parameter_bytes <= most_setting_bytes;
    /* What follows a detector's layers is too little work to be worth a GPU. */
    if (shapes->network.segment > 0 && !has_sites(&shapes->network.graph))
        return LW_OK;
    planner->stream = first->planner.stream;
    if (session->thread_pool->device_count == 0)
        return LW_OK;
    shapes->leaf_planners =
        lw_pool_alloc(&shapes->network.pool, session->executor.driver_count, sizeof *planner);
    for (size_t i = 0; shapes->leaf_planners && i < session->executor.driver_count; i++)
        shapes->leaf_planners[i] =
            (lw_planner){planner->backend, first->leaf_planners[i].stream, planner->allocator,
                         planner->batch, .lender = planner};
    return shapes->leaf_planners ? LW_OK : lw_out_of_memory(err);
}

/* Starts from the correction for the most similar shapes, whose estimate has a similar error. */
static double nearest_correction(const lw_session *session, const lw_specialisation *shapes)
{
    const lw_specialisation *nearest = &session->first;
    for (const lw_specialisation *other = session->others; other; other = other->next)
        if (other->network.segment == 0 &&
            fabs(log(other->cycles / shapes->cycles)) < fabs(log(nearest->cycles / shapes->cycles)))
            nearest = other;
    return nearest->correction;
}

/* Caches `shapes`, or frees it if `status` is a failure. Its planning began at `start`. */
static lw_status add(lw_session *session, lw_specialisation *shapes, lw_status status,
                     size_t parameter_bytes, double start, lw_error *err)
{
    if (status == LW_OK)
        status = lw_specialisation_init(session, shapes, err);
    if (status == LW_OK)
        status = start_planners(session, shapes, parameter_bytes, err);
    if (status == LW_OK) {
        status = lw_executor_widen(&session->executor, shapes->planner.batch, err);
        if (shapes->network.segment == 0 && lw_session_start_afresh(session, status))
            status = lw_executor_widen(&session->executor, shapes->planner.batch, err);
    }
    if (status == LW_OK) {
        shapes->correction = nearest_correction(session, shapes);
        shapes->next = session->others;
        session->others = shapes;
        evict(session, shapes, MOST_KEPT, most_kept_bytes);
    } else {
        lw_specialisation_release(session, shapes);
        free(shapes);
    }
    session->planning_seconds += lw_now() - start;
    return status;
}

static lw_specialisation *move_to_front(lw_session *session, lw_specialisation **link)
{
    lw_specialisation *found = *link;
    *link = found->next;
    found->next = session->others;
    return session->others = found;
}

static bool is_same_tensor(const lw_tensor *a, const lw_tensor *b)
{
    return a->dtype == b->dtype && lw_shape_equal(&a->shape, &b->shape) &&
           (a->data == b->data || memcmp(a->data, b->data, lw_tensor_bytes(a)) == 0);
}

/* A fixed input keeps its first value, unless it is a parameter and the request has one. */
static const lw_tensor *fixed_value(const lw_session *session, const lw_tensor *inputs, size_t i)
{
    return inputs[i].data && lw_model_input(session->model, i)->is_parameter
               ? &inputs[i]
               : &session->first.network.inputs[i];
}

static bool takes_inputs(const lw_session *session, const lw_network *network,
                         const lw_tensor *inputs)
{
    size_t units = 0;
    bool takes = network->segment == 0 &&
                 lw_network_accept(network, inputs, &units, NULL) == LW_OK &&
                 (units > 1 || network->lone_sample == LW_LONE_ALIKE);
    for (size_t i = 0; takes && i < network->graph.input_count; i++)
        takes = !network->inputs[i].data ||
                is_same_tensor(&network->inputs[i], fixed_value(session, inputs, i));
    return takes;
}

static lw_status compile_for_inputs(lw_session *session, const lw_tensor *inputs, lw_tensor *wanted,
                                    lw_network *network, size_t *parameter_bytes, lw_error *err)
{
    const lw_network *first = &session->first.network;
    for (size_t i = 0; i < first->graph.input_count; i++) {
        const lw_tensor *value = fixed_value(session, inputs, i);
        const bool is_new = first->inputs[i].data && !is_same_tensor(value, &first->inputs[i]);
        wanted[i] = is_new                  ? *value
                    : first->inputs[i].data ? first->inputs[i]
                                            : (lw_tensor){inputs[i].dtype, inputs[i].shape, NULL};
        *parameter_bytes += is_new ? lw_tensor_bytes(value) : 0;
    }
    const lw_session_options options = {.inputs = wanted, .input_count = first->graph.input_count};
    LW_TRY(lw_network_compile(network, session->model, &options, first, err));
    LW_TRY(lw_network_accept(network, inputs, &(size_t){0}, err));
    if (session->options.batch > 0 && network->batch > session->options.batch)
        return lw_fail(err, LW_INVALID, "the batch has %zu samples, but the session takes 1 to %zu",
                       network->batch, session->options.batch);
    return lw_split_check(&session->thread_pool->split, network->batch, err);
}

lw_status lw_specialise_for_inputs(lw_session *session, const lw_tensor *inputs,
                                   lw_specialisation **out, lw_error *err)
{
    *out = &session->first;
    if (takes_inputs(session, &session->first.network, inputs))
        return LW_OK;
    for (lw_specialisation **link = &session->others; *link; link = &(*link)->next) {
        if (takes_inputs(session, &(*link)->network, inputs)) {
            *out = move_to_front(session, link);
            return LW_OK;
        }
    }
    const double start = lw_now();
    lw_specialisation *shapes = *out = calloc(1, sizeof *shapes);
    if (!shapes)
        return lw_out_of_memory(err);
    size_t parameter_bytes = 0;
    lw_tensor *wanted = calloc(session->first.network.graph.input_count + 1, sizeof *wanted);
    const lw_status status = wanted ? compile_for_inputs(session, inputs, wanted, &shapes->network,
                                                         &parameter_bytes, err)
                                    : lw_out_of_memory(err);
    free(wanted);
    return add(session, shapes, status, parameter_bytes, start, err);
}

static bool is_built_for(const lw_detached_view *built, const lw_detached_view *given)
{
    if (!built->is_present || !given->is_present)
        return built->is_present == given->is_present;
    lw_tensor compared = given->tensor;
    compared.data = built->tensor.data ? compared.data : NULL;
    return built->dtype == given->dtype && is_same_tensor(&built->tensor, &compared) &&
           memcmp(&built->order, &given->order, (size_t)compared.shape.rank * sizeof(int)) == 0;
}

lw_status lw_specialise_segment(lw_session *session, size_t segment, const lw_detached_view *inputs,
                                lw_specialisation **out, lw_error *err)
{
    const lw_segment *own = &session->first.network.segments.list[segment];
    for (lw_specialisation **link = &session->others; *link; link = &(*link)->next) {
        const lw_network *network = &(*link)->network;
        bool fits = network->segment == segment;
        for (size_t i = 0; fits && i < own->input_count; i++)
            fits = is_built_for(&network->segment_inputs[i], &inputs[i]);
        if (fits) {
            *out = move_to_front(session, link);
            return LW_OK;
        }
    }
    const double start = lw_now();
    lw_specialisation *shapes = *out = calloc(1, sizeof *shapes);
    if (!shapes)
        return lw_out_of_memory(err);
    size_t parameter_bytes = 0;
    for (size_t i = 0; i < own->input_count; i++)
        parameter_bytes += own->inputs[i].is_parameter ? lw_tensor_bytes(&inputs[i].tensor) : 0;
    const lw_status status =
        lw_network_compile_segment(&shapes->network, &session->first.network, segment, inputs, err);
    return add(session, shapes, status, parameter_bytes, start, err);
}
