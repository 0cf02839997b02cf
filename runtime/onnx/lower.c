/* Walks a model's nodes, and has each one's operator add it to the graph. */
#include <string.h>

#include "base/arith.h"
#include "runtime/onnx/operators.h"
#include "runtime/onnx/segments.h"
#include "runtime/onnx/tensors.h"

typedef struct walk {
    const lw_model *model;
    lw_builder b;
    lw_pool scratch;
    lw_view *views; /* for each tensor; without a value until it is needed, or if its node failed */
    lw_view *operands; /* room for one node's */
    lw_problems *problems;
} walk;

/* `views` may be NULL. Release the scratch pool whatever happens. */
static lw_status start_walk(walk *w, lw_view *views, size_t inputs, size_t outputs)
{
    const lw_model *model = w->model;
    lw_graph *graph = w->b.graph;
    size_t most_operands = 0;
    for (size_t i = 0; i < model->info.nodes; i++)
        most_operands =
            LW_MAX(most_operands, model->nodes[i].proto->n_input + model->nodes[i].proto->n_output);
    w->operands = lw_pool_alloc(&w->scratch, most_operands, sizeof *w->operands);
    w->views = views ? views : lw_pool_alloc(&w->scratch, model->tensor_count, sizeof *w->views);
    graph->stored_bytes =
        LW_MAX(model->info.weights * sizeof(float), model->constants.stored_bytes);
    graph->input_count = inputs;
    graph->output_count = outputs;
    graph->inputs = lw_pool_alloc(&graph->pool, inputs, sizeof *graph->inputs);
    graph->outputs = lw_pool_alloc(&graph->pool, outputs, sizeof *graph->outputs);
    if (!w->operands || !w->views || !graph->inputs || !graph->outputs)
        return lw_out_of_memory(w->b.err);
    for (size_t i = 0; i < model->tensor_count; i++)
        w->views[i].value = LW_NONE;
    return LW_OK;
}

/* A constant of the model enters the graph when it is first read. */
static lw_status find_view(walk *w, size_t tensor, lw_view *out)
{
    const lw_detached_view *known = &w->model->tensors[tensor].known;
    if (w->views[tensor].value == LW_NONE && known->is_present)
        LW_TRY(lw_view_attach(&w->b, known, &w->views[tensor]));
    *out = w->views[tensor];
    return LW_OK;
}

static lw_status bind_input(walk *w, size_t port, size_t tensor, const lw_detached_view *input)
{
    lw_graph *graph = w->b.graph;
    const bool is_fed = input->is_present && !input->tensor.data;
    if (input->is_present)
        LW_TRY(lw_view_attach(&w->b, input, &w->views[tensor]));
    graph->stored_bytes += input->tensor.data ? lw_tensor_bytes(&input->tensor) : 0;
    graph->inputs[port] =
        (lw_graph_port){is_fed ? w->views[tensor].value : LW_NONE,
                        lw_stored_shape(&input->tensor.shape, &input->order), false};
    return LW_OK;
}

static lw_status bind_model_inputs(walk *w, const lw_tensor *inputs)
{
    const lw_model *model = w->model;
    for (size_t i = 0; i < model->info.inputs; i++) {
        const size_t tensor = model->input_tensors[i];
        const lw_dtype storage = lw_input_storage(model, i);
        const bool is_half = model->inputs[i].dtype == LW_F16 && model->tensors[tensor].keeps_type;
        lw_detached_view input = {inputs[i], lw_row_major, is_half ? LW_F16 : storage, true, NULL};
        LW_TRY(lw_shape_check(&input.tensor.shape, w->b.err));
        if (input.tensor.data && input.tensor.dtype != storage)
            LW_TRY(lw_copy_tensor_as(&w->b.graph->pool, storage, &input.tensor, w->b.err));
        input.tensor.dtype = storage;
        LW_TRY(bind_input(w, i, tensor, &input));
    }
    return LW_OK;
}

/* An input is unknown after a problem that has been reported, or in a trial. */
static lw_status collect_inputs(walk *w, lw_lowering *l, bool *are_known)
{
    *are_known = true;
    for (size_t i = 0; i < l->input_count; i++) {
        l->inputs[i] = (lw_view){.value = LW_NONE};
        if (l->node->inputs[i] == LW_NONE)
            continue;
        LW_TRY(find_view(w, l->node->inputs[i], &l->inputs[i]));
        if (l->inputs[i].value == LW_NONE)
            *are_known &= i > 0 && l->node->type->merges_branches;
        else if (l->is_trial && lw_must_be_constant(l->node, i))
            *are_known &= lw_view_data(&l->b, &l->inputs[i]) != NULL;
    }
    return LW_OK;
}

static lw_status run_operator(lw_lowering *l)
{
    const lw_operator *type = l->node->type;
    for (size_t i = 0; i < l->input_count; i++)
        if (lw_must_be_constant(l->node, i) && !lw_view_data(&l->b, &l->inputs[i]))
            return type->is_sized_by_data
                       ? lw_unsupported(l, "its size depends on the data")
                       : lw_unsupported(l, "'%s' must be constant", l->node->proto->input[i]);
    memset(l->outputs, 0, l->node->proto->n_output * sizeof *l->outputs);
    if (l->input_count > 0 && l->node->proto->n_output > 0)
        l->outputs[0] = l->inputs[0];
    LW_TRY(type->lower(l));
    LW_TRY(l->status);
    /* An operator may have worked in another type than the model's. */
    for (size_t i = 0; i < l->node->proto->n_output; i++) {
        lw_view *view = &l->outputs[i];
        if (!lw_needs_output(l, i) || view->value == LW_NONE)
            continue;
        if (view->dtype != LW_F64 || lw_view_storage(&l->b, view) != LW_F32)
            LW_TRY(lw_view_store_as(&l->b, view, view->dtype == LW_F16 ? LW_F32 : view->dtype));
    }
    return LW_OK;
}

/* In a trial, a list whose length only a batch gives has one entry. */
static lw_status guess_length(walk *w, const lw_onnx_node *node)
{
    static const int64_t one = 1;
    lw_view *length = &w->views[node->inputs[2]];
    if (length->value == LW_NONE || lw_view_data(&w->b, length))
        return LW_OK;
    w->problems->only_unsupported = true;
    return lw_view_create(&w->b, &(lw_tensor){.dtype = LW_I64, .data = &one}, length);
}

/* A node that does not fit goes to `problems`, unless that is NULL. */
static lw_status lower_node(walk *w, size_t index, lw_problems *problems, bool *is_lowered)
{
    const lw_onnx_node *node = &w->model->nodes[index];
    const LwOnnx__Node *proto = node->proto;
    lw_error cause;
    lw_lowering l = {.b = {w->b.graph, node->name, node->site, &cause},
                     .model = w->model,
                     .node = node,
                     .inputs = w->operands,
                     .input_count = proto->n_input,
                     .outputs = w->operands + proto->n_input,
                     .is_trial = w->problems->skips_unknown};
    if (l.is_trial && node->type->is_sized_by_data)
        LW_TRY(guess_length(w, node));
    LW_TRY(collect_inputs(w, &l, is_lowered));
    const lw_status status = *is_lowered ? run_operator(&l) : LW_OK;
    if (status != LW_OK && problems)
        lw_report_problem(problems, index, status, cause.message);
    *is_lowered &= status == LW_OK;
    for (size_t i = 0; *is_lowered && i < proto->n_output; i++)
        if (lw_needs_output(&l, i))
            w->views[node->outputs[i]] = l.outputs[i];
    return LW_OK;
}

static bool is_pending(const walk *w, size_t index)
{
    const lw_onnx_node *node = &w->model->nodes[index];
    return node->needed && !node->is_folded &&
           !(w->problems->reported && w->problems->reported[index]);
}

/* The branches around a loop are checked before its start, and so not for its body. */
static lw_status lower_if_taken(walk *w, size_t index)
{
    for (const lw_branch *branch = w->model->nodes[index].branch; branch; branch = branch->outer) {
        lw_view condition;
        if (branch->is_loop)
            break;
        LW_TRY(find_view(w, branch->condition, &condition));
        if (condition.value == LW_NONE || lw_read_condition(&w->b, &condition) != branch->when)
            return LW_OK;
    }
    return lower_node(w, index, w->problems, &(bool){false});
}

/* As the caller gets a model's output: row-major, and with floats as float32. */
static lw_status finish_output(walk *w, size_t output, lw_view *view)
{
    w->b.name = w->model->outputs[output].name;
    LW_TRY(lw_view_arrange(&w->b, view, &lw_row_major));
    return lw_dtype_is_float(view->dtype) ? lw_view_store_as(&w->b, view, LW_F32) : LW_OK;
}

static lw_status lower_model(walk *w, const lw_tensor *inputs, lw_view *views)
{
    const lw_model *model = w->model;
    LW_TRY(start_walk(w, views, model->info.inputs, model->info.outputs));
    LW_TRY(bind_model_inputs(w, inputs));
    for (size_t i = 0; i < model->info.nodes; i++)
        if (is_pending(w, i))
            LW_TRY(lower_if_taken(w, i));
    for (size_t i = 0; i < model->info.outputs; i++) {
        lw_view view;
        LW_TRY(find_view(w, model->output_tensors[i], &view));
        if (view.value == LW_NONE)
            continue;
        LW_TRY(finish_output(w, i, &view));
        w->b.graph->outputs[i] =
            (lw_graph_port){view.value, view.shape, model->outputs[i].is_constant};
    }
    return LW_OK;
}

lw_status lw_model_lower(const lw_model *model, const lw_tensor *inputs, lw_graph *graph,
                         lw_view *views, lw_problems *problems, lw_error *err)
{
    walk w = {.model = model, .b = {.graph = graph, .err = err}, .problems = problems};
    const lw_status status = lower_model(&w, inputs, views);
    lw_pool_release(&w.scratch);
    return status;
}

static lw_status hand_over(walk *w, const lw_segment_port *port, lw_graph_port *graph_port,
                           lw_detached_view *out)
{
    lw_view view;
    LW_TRY(find_view(w, port->tensor, &view));
    const bool is_present = view.value != LW_NONE;
    w->b.name = "output";
    if (!is_present)
        LW_TRY(lw_view_create(&w->b, &(lw_tensor){.shape = LW_SHAPE(0)}, &view));
    else if (port->model_output != LW_NONE)
        LW_TRY(finish_output(w, port->model_output, &view));
    else if (port->is_stacked)
        LW_TRY(lw_view_arrange(&w->b, &view, &lw_row_major));
    *graph_port = (lw_graph_port){view.value, lw_stored_shape(&view.shape, &view.order), false};
    *out = lw_view_detach(&w->b, &view);
    out->is_present = is_present;
    return LW_OK;
}

static lw_status lower_segment(walk *w, const lw_segment *segment, const lw_segment_io *io)
{
    LW_TRY(start_walk(w, NULL, segment->input_count, segment->output_count));
    if (io->model_inputs)
        LW_TRY(bind_model_inputs(w, io->model_inputs));
    for (size_t i = 0; !io->model_inputs && i < segment->input_count; i++)
        LW_TRY(bind_input(w, i, segment->inputs[i].tensor, &io->inputs[i]));
    for (size_t i = 0; i < segment->node_count; i++)
        LW_TRY(lower_if_taken(w, segment->nodes[i]));
    for (size_t i = 0; i < segment->output_count; i++)
        LW_TRY(hand_over(w, &segment->outputs[i], &w->b.graph->outputs[i], &io->outputs[i]));
    return LW_OK;
}

lw_status lw_segment_lower(const lw_model *model, const lw_segment *segment,
                           const lw_segment_io *io, lw_graph *graph, lw_problems *problems,
                           lw_error *err)
{
    walk w = {.model = model, .b = {.graph = graph, .err = err}, .problems = problems};
    const lw_status status = lower_segment(&w, segment, io);
    lw_pool_release(&w.scratch);
    return status;
}

static bool varies(const lw_model *model, const lw_onnx_node *node)
{
    bool any = false;
    for (size_t i = 0; i < node->proto->n_input; i++)
        any |= node->inputs[i] != LW_NONE && model->tensors[node->inputs[i]].varies;
    return any || lw_has_role(node, LW_ROLE_LOOP_START);
}

/* A node that fails inside a branch is left for a graph that takes that branch to report. */
static lw_status fold_all(walk *w, lw_model *model)
{
    LW_TRY(start_walk(w, NULL, 0, 0));
    for (size_t i = 0; i < model->info.nodes; i++) {
        lw_onnx_node *node = &model->nodes[i];
        if (!is_pending(w, i) || varies(model, node) || node->type->merges_branches)
            continue;
        LW_TRY(lower_node(w, i, node->branch ? NULL : w->problems, &node->is_folded));
        for (size_t k = 0; node->is_folded && k < node->proto->n_output; k++)
            if (node->outputs[k] != LW_NONE && w->views[node->outputs[k]].value != LW_NONE)
                model->tensors[node->outputs[k]].known =
                    lw_view_detach(&w->b, &w->views[node->outputs[k]]);
    }
    return LW_OK;
}

lw_status lw_model_fold(lw_model *model, lw_problems *problems, lw_error *err)
{
    walk w = {.model = model, .b = {.graph = &model->constants, .err = err}, .problems = problems};
    const lw_status status = fold_all(&w, model);
    lw_pool_release(&w.scratch);
    return status;
}
