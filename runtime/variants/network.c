#include "runtime/variants/network.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "runtime/onnx/model.h"
#include "runtime/passes/passes.h"

static bool fits_port(const lw_port *port, const lw_tensor *input)
{
    if (port->shape.rank < 0)
        return true;
    bool fits = port->shape.rank == input->shape.rank;
    /* Any number of samples may come, whatever number the model was exported for. */
    for (int axis = input->data ? 0 : 1; fits && axis < port->shape.rank; axis++)
        fits = port->shape.dims[axis] < 0 || port->shape.dims[axis] == input->shape.dims[axis];
    return fits;
}

/*
 * Keeps a free first dimension free (-1) if its given size is `samples`, that of the first input.
 * An input of another size, such as a gallery beside queries, keeps that size.
 */
static lw_status resolve_input(const lw_port *port, const lw_tensor *given, int64_t samples,
                               lw_tensor *out, lw_error *err)
{
    *out = given ? *given : (lw_tensor){.dtype = port->dtype, .shape = port->shape};
    if (port->is_parameter && !out->data)
        return lw_fail(err, LW_INVALID,
                       "it is a parameter, so its value must be given at the start");
    if (lw_dtype_size(out->dtype) == 0)
        return lw_fail(err, LW_INVALID, "%d is no element type", (int)out->dtype);
    if (!fits_port(port, out))
        return lw_fail(err, LW_INVALID, "the model takes %s, not %s",
                       lw_shape_text(&port->shape).text, lw_shape_text(&out->shape).text);
    if (out->data)
        return lw_shape_check(&out->shape, err);
    out->dtype = port->dtype;
    bool known = out->shape.rank >= 0;
    for (int axis = 1; axis < LW_MIN(out->shape.rank, LW_MAX_RANK); axis++)
        known &= out->shape.dims[axis] >= 0;
    if (!known)
        return lw_fail(err, LW_INVALID, "the model leaves its shape open (%s), so it must be given",
                       lw_shape_text(&out->shape).text);
    const int64_t declared = port->shape.rank > 0 ? port->shape.dims[0] : -1;
    if (out->shape.rank > 0 &&
        (declared >= 0 || samples < 0 || (samples > 0 && out->shape.dims[0] == samples)))
        out->shape.dims[0] = declared;
    return LW_OK;
}

/* A graph for another input size may be built later, so the fixed inputs are kept. */
static lw_status keep_data(lw_pool *pool, lw_tensor *input, lw_error *err)
{
    if (!input->data)
        return LW_OK;
    input->data =
        lw_pool_copy(pool, input->data, lw_shape_count(&input->shape), lw_dtype_size(input->dtype));
    return input->data ? LW_OK : lw_out_of_memory(err);
}

/* The first input that is neither fixed nor a scalar. It counts the samples. LW_NONE if none. */
static size_t first_fed_input(const lw_tensor *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!inputs[i].data && inputs[i].shape.rank != 0)
            return i;
    return LW_NONE;
}

static lw_status resolve_inputs(lw_network *network, const lw_tensor *given, size_t given_count,
                                const lw_network *donor, lw_error *err)
{
    const lw_model *model = network->model;
    if (given && given_count != model->info.inputs)
        return lw_fail(err, LW_INVALID, "%s has %zu input(s), but the options give %zu",
                       model->info.path, model->info.inputs, given_count);
    network->inputs = lw_pool_alloc(&network->pool, model->info.inputs, sizeof *network->inputs);
    if (!network->inputs)
        return lw_out_of_memory(err);
    const size_t first = given ? first_fed_input(given, given_count) : LW_NONE;
    const int64_t samples = first != LW_NONE && model->inputs[first].shape.dims[0] <= 0
                                ? given[first].shape.dims[0]
                                : 0;
    for (size_t i = 0; i < model->info.inputs; i++) {
        const lw_status status = resolve_input(&model->inputs[i], given ? &given[i] : NULL, samples,
                                               &network->inputs[i], err);
        if (status != LW_OK) {
            lw_error_prefix(err, "%s: input '%s'", model->info.path, model->inputs[i].name);
            return status;
        }
        if (!donor || network->inputs[i].data != donor->inputs[i].data)
            LW_TRY(keep_data(&network->pool, &network->inputs[i], err));
    }
    return LW_OK;
}

static lw_status finish_graph(lw_graph *graph, const lw_problems *problems, lw_error *err)
{
    LW_TRY(lw_problems_status(problems, err));
    LW_TRY(lw_simplify(graph, err));
    LW_TRY(lw_graph_separate_outputs(graph, err));
    LW_TRY(lw_graph_compact(graph, err));
    return lw_graph_verify(graph, err);
}

static lw_status build_segment(const lw_network *network, const lw_tensor *model_inputs,
                               lw_graph *graph, lw_error *err)
{
    const lw_segment_io io = {model_inputs, network->segment_inputs, network->segment_outputs};
    lw_problems problems = {.model = network->model};
    LW_TRY(lw_segment_lower(network->model, &network->segments.list[network->segment], &io, graph,
                            &problems, err));
    return finish_graph(graph, &problems, err);
}

/* Builds the graph with the network's `free_size` for every free first dimension. */
static lw_status build_graph(const lw_network *network, const lw_tensor *resolved, lw_graph *graph,
                             lw_error *err)
{
    const lw_model *model = network->model;
    lw_tensor *inputs = lw_pool_copy(&graph->pool, resolved, model->info.inputs, sizeof *inputs);
    if (!inputs)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < model->info.inputs; i++)
        if (inputs[i].shape.rank > 0 && inputs[i].shape.dims[0] < 0)
            inputs[i].shape.dims[0] = (int64_t)network->free_size;
    if (lw_is_segmented(network))
        return build_segment(network, inputs, graph, err);
    lw_problems problems = {.model = model};
    LW_TRY(lw_model_lower(model, inputs, graph, NULL, &problems, err));
    return finish_graph(graph, &problems, err);
}

static lw_status allocate_segment_outputs(lw_network *network, lw_error *err)
{
    network->segment_outputs =
        lw_pool_alloc(&network->pool, network->segments.list[network->segment].output_count,
                      sizeof *network->segment_outputs);
    return network->segment_outputs ? LW_OK : lw_out_of_memory(err);
}

/* Makes it the graph of one sample, if it treats all inputs that are not fixed sample by sample. */
static lw_status reduce_if_separable(const lw_network *network, const lw_tensor *inputs,
                                     lw_graph *graph, bool *out, lw_lone_sample *lone,
                                     lw_error *err)
{
    const size_t samples = network->built_samples;
    *out = true;
    if (samples == 1)
        return LW_OK;
    bool *is_batched = lw_pool_alloc(&graph->pool, graph->value_count, sizeof(bool));
    bool *is_free = lw_pool_alloc(&graph->pool, graph->input_count, sizeof(bool));
    if (!is_batched || !is_free)
        return lw_out_of_memory(err);
    bool has_free_size = false;
    for (size_t i = 0; i < graph->input_count; i++) {
        if (graph->inputs[i].value != LW_NONE)
            is_batched[graph->inputs[i].value] = true;
        has_free_size |= is_free[i] = !inputs[i].data && inputs[i].shape.dims[0] < 0;
    }
    *out = lw_find_batched_values(graph, samples, is_batched);
    if (*out && has_free_size)
        LW_TRY(lw_ignores_batch_size(network->model, inputs, is_free, samples, out, lone, err));
    if (*out)
        LW_TRY(lw_reduce_to_one_sample(graph, samples, is_batched, err));
    return lw_graph_verify(graph, err);
}

static size_t count_fed_inputs(const lw_tensor *inputs, size_t count)
{
    size_t fed = 0;
    for (size_t i = 0; i < count; i++)
        fed += !inputs[i].data;
    return fed;
}

lw_status lw_network_compile(lw_network *network, const lw_model *model,
                             const lw_session_options *options, const lw_network *donor,
                             lw_error *err)
{
    const lw_tensor *inputs = options->inputs;
    const size_t batch = options->batch;
    *network =
        (lw_network){.model = model, .layers = model->info.convolutions + model->info.products};
    LW_TRY(resolve_inputs(network, inputs, options->input_count, donor, err));
    if (donor)
        network->segments = donor->segments;
    else
        LW_TRY(
            lw_cut_into_segments(model, network->inputs, &network->pool, &network->segments, err));
    const lw_tensor *resolved = network->inputs;
    const size_t count = model->info.inputs;
    const size_t first = first_fed_input(resolved, count);
    const int64_t declared =
        first != LW_NONE && resolved[first].shape.dims[0] ? resolved[first].shape.dims[0] : 1;
    const int64_t given = inputs && first != LW_NONE ? inputs[first].shape.dims[0] : declared;
    network->batch = batch ? batch : (size_t)LW_MAX(given, 1);
    if (network->batch > INT32_MAX)
        return lw_fail(err, LW_INVALID, "a batch of %zu is too large", network->batch);

    lw_graph *graph = &network->graph;
    network->free_size = options->cuts_arrays ? LW_PROVEN_BATCH : network->batch;
    size_t built = declared < 0 ? network->free_size : (size_t)declared;
    if (lw_is_segmented(network)) {
        network->batch = network->granule = built;
        LW_TRY(allocate_segment_outputs(network, err));
        LW_TRY(build_graph(network, resolved, graph, err));
        return lw_fuse(graph, err);
    }
    const lw_status status = build_graph(network, resolved, graph, err);
    if (status != LW_OK) {
        /* Exporters often free the batch size, yet leave a 1 in some Reshape. */
        network->free_size = built = 1;
        lw_pool_release(&graph->pool);
        *graph = (lw_graph){0};
        if (declared >= 0 || network->batch == 1 || count_fed_inputs(resolved, count) > 1 ||
            status != LW_INVALID || build_graph(network, resolved, graph, NULL) != LW_OK)
            return status;
    }
    network->built_samples = built;
    bool is_separable = false;
    LW_TRY(reduce_if_separable(network, resolved, graph, &is_separable,
                               options->cuts_arrays ? NULL : &network->lone_sample, err));
    network->granule = is_separable ? 1 : built;
    if (options->cuts_arrays && !is_separable)
        return lw_fail(err, LW_INVALID, "%s may mix its samples, so its arrays cannot be cut",
                       model->info.path);
    if (network->batch % network->granule != 0)
        return lw_fail(err, LW_INVALID,
                       "%s may mix the %zu samples of its batch, so a batch must be a multiple of "
                       "that, not %zu",
                       model->info.path, built, network->batch);
    return lw_fuse(graph, err);
}

lw_status lw_network_compile_segment(lw_network *network, const lw_network *first, size_t segment,
                                     const lw_detached_view *inputs, lw_error *err)
{
    const lw_segment *own = &first->segments.list[segment];
    *network = (lw_network){.model = first->model,
                            .batch = 1,
                            .granule = 1,
                            .layers = first->layers,
                            .segments = first->segments,
                            .segment = segment};
    network->segment_inputs =
        lw_pool_copy(&network->pool, inputs, own->input_count, sizeof *inputs);
    if (!network->segment_inputs)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < own->input_count; i++) {
        lw_tensor *tensor = &network->segment_inputs[i].tensor;
        tensor->data = own->inputs[i].is_parameter && inputs[i].is_present ? tensor->data : NULL;
        LW_TRY(keep_data(&network->pool, tensor, err));
    }
    LW_TRY(allocate_segment_outputs(network, err));
    LW_TRY(build_segment(network, NULL, &network->graph, err));
    return lw_fuse(&network->graph, err);
}

lw_status lw_network_rebuild(const lw_network *network, const lw_tensor *inputs, lw_graph *graph,
                             lw_error *err)
{
    bool is_separable = true;
    if (lw_is_segmented(network))
        return lw_fail(err, LW_INVALID, "its shapes or branches depend on the data");
    LW_TRY(build_graph(network, inputs, graph, err));
    if (network->granule == 1)
        LW_TRY(reduce_if_separable(network, inputs, graph, &is_separable, NULL, err));
    return is_separable ? LW_OK : lw_fail(err, LW_INVALID, "it would mix the samples of a batch");
}

// NOLINTNEXTLINE(misc-no-recursion): a sibling has none
void lw_network_release(lw_network *network)
{
    lw_network_release_siblings(network);
    for (; network->resized; network->resized = network->resized->next)
        lw_pool_release(&network->resized->graph.pool);
    lw_pool_release(&network->graph.pool);
    lw_pool_release(&network->pool);
}

const lw_site *lw_site_of(const lw_network *network, size_t layer)
{
    return &network->model->sites[layer];
}

const lw_node *lw_layer_node(const lw_graph *graph, size_t layer)
{
    for (size_t i = 0; i < graph->node_count; i++)
        if (lw_layer_of(&graph->nodes[i]) == layer)
            return &graph->nodes[i];
    return NULL;
}
