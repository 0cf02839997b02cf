/* What can be said about a model at load, before a session fixes its shapes. */
#include "base/arith.h"
#include "base/error.h"
#include "runtime/onnx/operators.h"

static lw_status check_node(const lw_model *model, const lw_onnx_node *node, lw_error *err)
{
    const LwOnnx__Node *proto = node->proto;
    if (!node->type)
        return lw_fail(err, LW_UNSUPPORTED, "operator '%s%s%s' is not supported", proto->domain,
                       *proto->domain ? "." : "", proto->op_type);
    for (size_t i = 0; i < node->type->required_inputs; i++)
        if (i >= proto->n_input || node->inputs[i] == LW_NONE)
            return lw_fail(err, LW_INVALID, "input %zu is missing", i);
    for (size_t i = 1; !node->type->many_outputs && i < proto->n_output; i++)
        if (node->outputs[i] != LW_NONE && model->tensors[node->outputs[i]].needed)
            return lw_fail(err, LW_UNSUPPORTED,
                           "only its first output is supported, but '%s' is used",
                           proto->output[i]);
    for (size_t i = 0; !node->type->takes_4_bits && i < proto->n_input; i++)
        if (node->inputs[i] != LW_NONE && model->tensors[node->inputs[i]].has_4_bits)
            return lw_fail(err, LW_UNSUPPORTED, "'%s' has 4 bits, which only weights may have",
                           proto->input[i]);
    return node->type->check ? node->type->check(node, err) : LW_OK;
}

static void check_nodes(const lw_model *model, lw_problems *problems)
{
    for (size_t n = 0; n < model->info.nodes; n++) {
        const lw_onnx_node *node = &model->nodes[n];
        lw_error cause;
        const lw_status status = node->needed ? check_node(model, node, &cause) : LW_OK;
        if (status != LW_OK)
            lw_report_problem(problems, n, status, cause.message);
    }
}

/* What the model's outputs need of a tensor. */
enum {
    AS_DATA = 1,    /* an output is computed from its values */
    AS_WEIGHTS = 2, /* a layer's constant operand is */
    AS_SETTING = 4, /* another constant operand is, such as a shape or a condition */
};

/* Layers and ops such as NMS are costly, so their inputs are data even if they only set a shape. */
static unsigned demand_on(const lw_onnx_node *node, size_t input, unsigned on_outputs)
{
    if (lw_must_be_constant(node, input))
        return node->type->role == LW_ROLE_LAYER || node->site ? AS_WEIGHTS : AS_SETTING;
    const bool is_data =
        lw_has_role(node, LW_ROLE_LOOP_START) || lw_has_role(node, LW_ROLE_LOOP_END) ||
        (on_outputs & AS_SETTING && (node->site || (node->type && node->type->makes_list)));
    return is_data ? AS_DATA : on_outputs;
}

/* Small enough to be a setting. The longest is Pad's, with two entries for each axis. */
static bool is_small(const lw_shape *shape)
{
    return lw_shape_check(shape, NULL) == LW_OK && lw_shape_count(shape) <= (size_t)2 * LW_MAX_RANK;
}

/*
 * What depends on parameters alone is computed when a graph is built. So weights, and settings that
 * are data as well, are parameters only if another input is the model's main data.
 */
static bool is_parameter(const lw_port *input, unsigned demand, bool has_main_data)
{
    if (demand & AS_WEIGHTS)
        return !(demand & AS_DATA) && has_main_data;
    if (!(demand & AS_SETTING))
        return false;
    if (demand & AS_DATA)
        return is_small(&input->shape) && input->shape.rank <= 1 && has_main_data;
    const bool is_free_vector =
        input->shape.rank < 0 || (input->shape.rank == 1 && input->shape.dims[0] < 0);
    return is_small(&input->shape) || (is_free_vector && (has_main_data || input->dtype == LW_I64));
}

static void mark_parameters(lw_model *model, unsigned *demands)
{
    for (size_t i = 0; i < model->info.outputs; i++)
        demands[model->output_tensors[i]] = AS_DATA;
    for (const lw_onnx_node *node = model->nodes + model->info.nodes; node-- > model->nodes;) {
        unsigned on_outputs = 0;
        for (size_t i = 0; i < node->proto->n_output; i++)
            on_outputs |= node->outputs[i] == LW_NONE ? 0 : demands[node->outputs[i]];
        for (size_t i = 0; node->needed && lw_reads_values(node) && i < lw_operand_count(node); i++)
            if (node->inputs[i] != LW_NONE)
                demands[node->inputs[i]] |= demand_on(node, i, on_outputs);
    }
    bool has_main_data = false;
    for (size_t i = 0; i < model->info.inputs; i++) {
        const unsigned demand = demands[model->input_tensors[i]];
        has_main_data |= demand & AS_DATA && !is_parameter(&model->inputs[i], demand, true);
    }
    for (size_t i = 0; i < model->info.inputs; i++)
        model->inputs[i].is_parameter =
            is_parameter(&model->inputs[i], demands[model->input_tensors[i]], has_main_data);
}

/* Some faults show only with shapes. Free sizes are guessed, and a misfit then proves nothing. */
static lw_status try_lowering(const lw_model *model, int64_t guess, lw_tensor *inputs,
                              lw_problems *problems, lw_error *err)
{
    problems->skips_unknown = true;
    for (size_t i = 0; i < model->info.inputs; i++) {
        lw_shape *shape = &inputs[i].shape;
        inputs[i] = (lw_tensor){.dtype = model->inputs[i].dtype, .shape = model->inputs[i].shape};
        for (int axis = 0; axis < shape->rank; axis++) {
            problems->only_unsupported |= shape->dims[axis] < 0;
            shape->dims[axis] = shape->dims[axis] >= 0 ? shape->dims[axis] : axis ? guess : 1;
        }
        if (lw_shape_check(shape, NULL) != LW_OK)
            return LW_OK;
    }
    lw_graph graph = {0};
    const lw_status status = lw_model_lower(model, inputs, &graph, NULL, problems, err);
    lw_pool_release(&graph.pool);
    return status;
}

/* Guessed sizes may exceed a limit, so a model that lowers with sizes of 1 is accepted. */
static lw_status check_lowering(const lw_model *model, lw_tensor *inputs, lw_problems *problems,
                                lw_error *err)
{
    const int64_t usual_side = 32; /* the stride of most networks for images */
    lw_problems usual = {.model = model};
    lw_problems smallest = {.model = model};
    if (problems->count == 0) {
        LW_TRY(try_lowering(model, usual_side, inputs, &usual, err));
        if (usual.count == 0)
            return LW_OK;
        LW_TRY(try_lowering(model, 1, inputs, &smallest, err));
        if (smallest.count == 0 && !smallest.has_misfit)
            return LW_OK;
    }
    return try_lowering(model, usual_side, inputs, problems, err);
}

lw_status lw_model_check(lw_model *model, lw_problems *problems, lw_error *err)
{
    lw_pool pool = {0};
    unsigned *demands = lw_pool_alloc(&pool, model->tensor_count, sizeof *demands);
    lw_tensor *inputs = lw_pool_alloc(&pool, model->info.inputs, sizeof *inputs);
    lw_status status = demands && inputs ? LW_OK : lw_out_of_memory(err);
    if (status == LW_OK) {
        check_nodes(model, problems);
        mark_parameters(model, demands);
        status = lw_model_fold(model, problems, err);
    }
    if (status == LW_OK)
        status = check_lowering(model, inputs, problems, err);
    lw_pool_release(&pool);
    return status;
}
