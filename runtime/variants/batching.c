/*
 * Whether cutting arrays into batches changes the result. A graph holds for one size only. So the
 * graph for the whole arrays, reduced to one sample, must equal the one that a session runs.
 */
#include "base/error.h"
#include "base/limits.h"
#include "runtime/onnx/model.h"
#include "runtime/passes/passes.h"
#include "runtime/variants/network.h"

/* The outline of a model at one size. A zeroed one may be released. */
typedef struct outline {
    lw_graph graph;
    bool is_built, is_separable;
    bool *is_batched; /* for each value */
    lw_view *views;   /* for each of the model's tensors */
} outline;

/* Gives the inputs of `resized` that many samples, and cuts along those of `cut`. */
static lw_status build_outline(const lw_model *model, const lw_tensor *inputs, const bool *resized,
                               const bool *cut, size_t samples, outline *out, lw_error *err)
{
    lw_pool_release(&out->graph.pool);
    /* Constants that grow with the samples get a sixteenth of the usual limit. */
    *out = (outline){.graph = {.computed_bytes = LW_MOST_COMPUTED_BYTES / 16 * 15}};
    lw_graph *graph = &out->graph;
    lw_tensor *shapes = lw_pool_copy(&graph->pool, inputs, model->info.inputs, sizeof *shapes);
    out->views = lw_pool_alloc(&graph->pool, model->tensor_count, sizeof *out->views);
    if (!shapes || !out->views)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < model->info.inputs; i++)
        shapes[i].shape.dims[0] = resized[i] ? (int64_t)samples : shapes[i].shape.dims[0];
    lw_problems problems = {.model = model};
    lw_status status = lw_model_lower(model, shapes, graph, out->views, &problems, NULL);
    status = status == LW_OK && problems.count > 0 ? problems.status : status;
    out->is_built = status == LW_OK;
    out->is_batched = lw_pool_alloc(&graph->pool, graph->value_count, sizeof(bool));
    size_t *readers = lw_pool_alloc(&graph->pool, graph->value_count, sizeof *readers);
    if (status == LW_NO_MEMORY || !out->is_batched || !readers)
        return lw_out_of_memory(err);
    if (out->is_built)
        lw_graph_drop_unread(graph, readers);
    if (!out->is_built || samples < 2)
        return LW_OK;
    for (size_t i = 0; i < graph->input_count; i++)
        if (cut[i])
            out->is_batched[graph->inputs[i].value] = true;
    out->is_separable = lw_find_batched_values(graph, samples, out->is_batched);
    return out->is_separable ? lw_reduce_to_one_sample(graph, samples, out->is_batched, err)
                             : LW_OK;
}

static lw_status compare_with_small(const lw_model *model, const lw_tensor *inputs,
                                    const bool *has_samples, const outline *large, size_t samples,
                                    bool *out, lw_error *err)
{
    outline small = {0};
    lw_status status = LW_OK;
    *out = large->is_separable;
    for (size_t size = LW_PROVEN_BATCH; *out && status == LW_OK && size <= LW_PROVEN_BATCH + 1;
         size++) {
        if (size == samples)
            continue;
        status = build_outline(model, inputs, has_samples, has_samples, size, &small, err);
        *out = small.is_separable;
        if (status == LW_OK && *out)
            status = lw_compare_graphs(&large->graph, &small.graph, out, err);
    }
    lw_pool_release(&small.graph.pool);
    return status;
}

/* Very many samples can exceed the limits on sizes. Then it halves their number until they fit. */
static lw_status build_largest(const lw_model *model, const lw_tensor *inputs, const bool *resized,
                               const bool *cut, size_t *samples, outline *out, lw_error *err)
{
    for (;; *samples = (*samples + 1) / 2) {
        LW_TRY(build_outline(model, inputs, resized, cut, *samples, out, err));
        if (out->is_built || *samples <= 1)
            return LW_OK;
    }
}

/*
 * The graphs often differ harmlessly, since axes of size 1 need no moves. So a difference counts
 * only if a tensor has another rank, as after a Squeeze, or an If takes its other branch.
 */
static lw_status compare_with_lone(const lw_model *model, const lw_tensor *inputs,
                                   const bool *has_samples, const outline *large,
                                   lw_lone_sample *out, lw_error *err)
{
    outline lone = {0};
    lw_status status = build_outline(model, inputs, has_samples, has_samples, 1, &lone, err);
    bool differs = false;
    for (size_t i = 0; status == LW_OK && lone.is_built && i < model->tensor_count; i++)
        differs |= (lone.views[i].value == LW_NONE) != (large->views[i].value == LW_NONE) ||
                   lone.views[i].shape.rank != large->views[i].shape.rank;
    bool has_same_shapes = true;
    for (size_t i = 0; differs && i < model->info.outputs; i++) {
        has_same_shapes &=
            lw_shape_equal(&lone.graph.outputs[i].shape, &large->graph.outputs[i].shape);
        lone.graph.outputs[i].shape = large->graph.outputs[i].shape;
    }
    bool is_same = true;
    if (differs)
        status = lw_compare_graphs(&large->graph, &lone.graph, &is_same, err);
    *out = !is_same ? LW_LONE_DIFFERS : has_same_shapes ? LW_LONE_ALIKE : LW_LONE_RESHAPED;
    lw_pool_release(&lone.graph.pool);
    return status;
}

lw_status lw_ignores_batch_size(const lw_model *model, const lw_tensor *inputs,
                                const bool *has_samples, size_t samples, bool *out,
                                lw_lone_sample *lone, lw_error *err)
{
    outline large = {0};
    lw_status status =
        build_largest(model, inputs, has_samples, has_samples, &samples, &large, err);
    if (status == LW_OK)
        status = compare_with_small(model, inputs, has_samples, &large, samples, out, err);
    if (status == LW_OK && *out && lone)
        status = compare_with_lone(model, inputs, has_samples, &large, lone, err);
    lw_pool_release(&large.graph.pool);
    return status;
}

static lw_status find_batching(const lw_model *model, lw_tensor *inputs, size_t first,
                               bool *may_follow, outline *whole, lw_batching *out,
                               bool *has_samples, lw_error *err)
{
    size_t samples = lw_shape_leading(&inputs[first].shape);
    for (size_t i = 0; i < model->info.inputs; i++) {
        const lw_port *port = &model->inputs[i];
        inputs[i].data = port->is_parameter ? inputs[i].data : NULL;
        may_follow[i] = !port->is_parameter && inputs[i].shape.rank > 0 &&
                        (size_t)inputs[i].shape.dims[0] == samples &&
                        (port->shape.rank < 0 || port->shape.dims[0] < 0);
        has_samples[i] = i == first;
        if (port->is_parameter && !inputs[i].data)
            return LW_OK;
    }
    if (!may_follow[first] || samples < 2)
        return LW_OK;
    LW_TRY(build_largest(model, inputs, may_follow, has_samples, &samples, whole, err));
    size_t candidates = 0;
    for (size_t i = 0; i < model->info.inputs; i++) {
        candidates += may_follow[i];
        if (!whole->is_separable || inputs[i].data)
            continue;
        has_samples[i] = whole->is_batched[whole->graph.inputs[i].value];
        if (has_samples[i] && !may_follow[i])
            return LW_OK;
        inputs[i].shape.dims[0] = may_follow[i] ? (int64_t)samples : inputs[i].shape.dims[0];
    }
    bool is_separable = false;
    LW_TRY(compare_with_small(model, inputs, has_samples, whole, samples, &is_separable, err));
    *out = is_separable                                         ? LW_BATCH_SEPARABLE
           : whole->is_built && samples == 1 && candidates == 1 ? LW_BATCH_SINGLY
                                                                : LW_BATCH_WHOLE;
    return LW_OK;
}

lw_status lw_model_batching(const lw_model *model, const lw_tensor *inputs, size_t first,
                            lw_batching *out, bool *has_samples, lw_error *err)
{
    lw_pool pool = {0};
    outline whole = {0};
    const size_t count = model->info.inputs;
    lw_tensor *shapes = lw_pool_copy(&pool, inputs, count, sizeof *shapes);
    bool *may_follow = lw_pool_alloc(&pool, count, sizeof *may_follow);
    *out = LW_BATCH_WHOLE;
    const lw_status status = !shapes || !may_follow ? lw_out_of_memory(err)
                             : first < count ? find_batching(model, shapes, first, may_follow,
                                                             &whole, out, has_samples, err)
                                             : LW_OK;
    lw_pool_release(&whole.graph.pool);
    lw_pool_release(&pool);
    return status;
}
