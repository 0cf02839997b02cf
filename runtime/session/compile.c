/* From a model and a session's options to the graph of one unit. */
#include "base/arith.h"
#include "runtime/onnx/model.h"
#include "runtime/passes/passes.h"
#include "runtime/session/session.h"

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

/* Leaves a first dimension free (-1) where the model does. */
static lw_status settle_input(const lw_port *port, const lw_tensor *given, lw_tensor *out,
                              lw_error *err)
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
    if (out->shape.rank > 0)
        out->shape.dims[0] = port->shape.rank > 0 ? port->shape.dims[0] : -1;
    return LW_OK;
}

static lw_status settle_inputs(const lw_session *session, lw_tensor *inputs, lw_error *err)
{
    const lw_model *model = session->model;
    const lw_tensor *given = session->options.inputs;
    if (given && session->options.input_count != model->info.inputs)
        return lw_fail(err, LW_INVALID, "%s has %zu input(s), but the options give %zu",
                       model->info.path, model->info.inputs, session->options.input_count);
    for (size_t i = 0; i < model->info.inputs; i++) {
        const lw_status status =
            settle_input(&model->inputs[i], given ? &given[i] : NULL, &inputs[i], err);
        if (status != LW_OK) {
            lw_error_prefix(err, "%s: input '%s'", model->info.path, model->inputs[i].name);
            return status;
        }
    }
    return LW_OK;
}

/* Builds the graph with `free_size` for every free first dimension. */
static lw_status build_graph(lw_session *session, const lw_tensor *settled, size_t free_size,
                             lw_error *err)
{
    const lw_model *model = session->model;
    lw_graph *graph = &session->graph;
    lw_pool_release(&graph->pool);
    *graph = (lw_graph){0};
    lw_tensor *inputs = lw_pool_copy(&graph->pool, settled, model->info.inputs, sizeof *inputs);
    if (!inputs)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < model->info.inputs; i++)
        if (inputs[i].shape.rank > 0 && inputs[i].shape.dims[0] < 0)
            inputs[i].shape.dims[0] = (int64_t)free_size;
    lw_problems problems = {.model = model};
    LW_TRY(lw_model_lower(model, inputs, graph, NULL, &problems, err));
    LW_TRY(lw_problems_status(&problems, err));
    LW_TRY(lw_simplify(graph, err));
    return lw_graph_separate_outputs(graph, err);
}

/* The first dimension of the first input that is not fixed: -1 if it is free, 1 if there is none.
 */
static int64_t leading_size(const lw_tensor *inputs, const lw_tensor *shapes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!inputs[i].data)
            return shapes[i].shape.rank > 0 && shapes[i].shape.dims[0] != 0
                       ? shapes[i].shape.dims[0]
                       : 1;
    return 1;
}

static size_t count_streams(const lw_tensor *inputs, size_t count)
{
    size_t streams = 0;
    for (size_t i = 0; i < count; i++)
        streams += !inputs[i].data;
    return streams;
}

lw_status lw_session_compile(lw_session *session, lw_error *err)
{
    const lw_model *model = session->model;
    const lw_session_options *options = &session->options;
    const size_t count = model->info.inputs;
    lw_tensor *inputs = lw_pool_alloc(&session->pool, count, sizeof *inputs);
    if (!inputs)
        return lw_out_of_memory(err);
    LW_TRY(settle_inputs(session, inputs, err));

    const int64_t declared = leading_size(inputs, inputs, count);
    const int64_t given = options->inputs ? leading_size(inputs, options->inputs, count) : declared;
    const size_t batch = options->batch ? options->batch : (size_t)LW_MAX(given, 1);
    if (batch > INT32_MAX)
        return lw_fail(err, LW_INVALID, "a batch of %zu is too large", batch);
    size_t built = declared < 0 ? batch : (size_t)declared;
    const lw_status status = build_graph(session, inputs, batch, err);
    if (status != LW_OK) {
        /* Exporters often free the batch size, yet leave a 1 in some Reshape. */
        built = 1;
        if (declared >= 0 || batch == 1 || count_streams(inputs, count) > 1 ||
            status != LW_INVALID || build_graph(session, inputs, 1, NULL) != LW_OK)
            return status;
    }
    session->info.batch = batch;
    session->info.granule = lw_reduce_to_one_sample(&session->graph, built) ? 1 : built;
    if (batch % session->info.granule != 0)
        return lw_fail(err, LW_INVALID,
                       "%s may mix the %zu samples of its batch, so a batch must be a multiple of "
                       "that, not %zu",
                       model->info.path, built, batch);
    return LW_OK;
}
