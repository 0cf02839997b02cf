/* Resolves the names in an ONNX graph to numbered tensors. */
#include <inttypes.h>
#include <search.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "runtime/onnx/operators.h"
#include "runtime/onnx/tensors.h"

enum { OLDEST_OPSET = 6 };

typedef struct linker {
    lw_model *model;
    const LwOnnx__Graph *graph;
    struct hsearch_data names; /* to entries of the model's tensors */
    lw_error *err;
} linker;

static size_t find_tensor(linker *l, char *name)
{
    ENTRY *found = NULL;
    hsearch_r((ENTRY){name, NULL}, FIND, &found, &l->names);
    return found ? (size_t)((lw_onnx_tensor *)found->data - l->model->tensors) : LW_NONE;
}

static lw_status define_tensor(linker *l, char *name, size_t *out)
{
    if (find_tensor(l, name) != LW_NONE)
        return lw_fail(l->err, LW_INVALID, "tensor '%s' is defined twice", name);
    *out = l->model->tensor_count++;
    ENTRY *added = NULL;
    return hsearch_r((ENTRY){name, &l->model->tensors[*out]}, ENTER, &added, &l->names)
               ? LW_OK
               : lw_out_of_memory(l->err);
}

static lw_status read_opset(lw_model *model, lw_error *err)
{
    for (size_t i = 0; i < model->parsed.proto->n_opset_import; i++) {
        const LwOnnx__Opset *opset = model->parsed.proto->opset_import[i];
        if (!lw_is_standard_domain(opset->domain))
            continue;
        if (opset->version < OLDEST_OPSET)
            return lw_fail(err, LW_UNSUPPORTED,
                           "opset %" PRId64
                           " is older than %d; convert it with onnx.version_converter",
                           opset->version, OLDEST_OPSET);
        model->info.opset = (int)LW_MIN(opset->version, INT32_MAX);
    }
    return LW_OK;
}

lw_status lw_read_port(const LwOnnx__ValueInfo *proto, lw_port *port, lw_error *err)
{
    *port = (lw_port){.name = proto->name, .shape.rank = -1, .batch_name = ""};
    for (int axis = 0; axis < LW_MAX_RANK; axis++)
        port->axis_names[axis] = "";
    if (!proto->type)
        return LW_OK;
    const LwOnnx__TensorType *type = proto->type->tensor_type;
    if (!type)
        return lw_fail(err, LW_UNSUPPORTED, "'%s' is not a tensor", proto->name);
    if (type->elem_type && lw_onnx_dtype(type->elem_type, &port->dtype, err) != LW_OK) {
        lw_error_prefix(err, "'%s'", proto->name);
        return LW_UNSUPPORTED;
    }
    if (!type->shape)
        return LW_OK;
    if (type->shape->n_dim > LW_MAX_RANK)
        return lw_fail(err, LW_UNSUPPORTED, "'%s' has more than %d dimensions", proto->name,
                       LW_MAX_RANK);
    port->shape.rank = (int)type->shape->n_dim;
    for (int axis = 0; axis < port->shape.rank; axis++) {
        const LwOnnx__Dimension *dim = type->shape->dim[axis];
        port->shape.dims[axis] = dim->has_dim_value && dim->dim_value >= 0 ? dim->dim_value : -1;
        port->axis_names[axis] = dim->dim_param;
    }
    port->batch_name = port->axis_names[0];
    return LW_OK;
}

static lw_status link_inputs(linker *l)
{
    lw_model *model = l->model;
    for (size_t i = 0; i < l->graph->n_input; i++) {
        const LwOnnx__ValueInfo *proto = l->graph->input[i];
        /* Older files list their initializers among the inputs too. */
        if (find_tensor(l, proto->name) < l->graph->n_initializer)
            continue;
        const size_t index = model->info.inputs++;
        LW_TRY(define_tensor(l, proto->name, &model->input_tensors[index]));
        model->tensors[model->input_tensors[index]].varies = true;
        LW_TRY(lw_read_port(proto, &model->inputs[index], l->err));
    }
    return LW_OK;
}

static lw_status link_node(linker *l, const LwOnnx__Node *proto, lw_onnx_node *node)
{
    lw_model *model = l->model;
    node->proto = proto;
    node->number = (size_t)(node - model->nodes);
    node->name = *proto->name || proto->n_output == 0 ? proto->name : proto->output[0];
    node->type = lw_find_operator(proto->domain, proto->op_type);
    node->branch = model->branches[node->number];
    node->inputs = lw_pool_alloc(&model->pool, proto->n_input + proto->n_output, sizeof(size_t));
    if (!node->inputs)
        return lw_out_of_memory(l->err);
    node->outputs = node->inputs + proto->n_input;
    for (size_t i = 0; i < proto->n_output; i++) {
        node->outputs[i] = LW_NONE;
        if (*proto->output[i])
            LW_TRY(define_tensor(l, proto->output[i], &node->outputs[i]));
    }
    return LW_OK;
}

/* Only once all nodes have their outputs, since converters write nodes in any order. */
static lw_status link_operands(linker *l, const lw_onnx_node *node)
{
    const LwOnnx__Node *proto = node->proto;
    for (size_t i = 0; i < proto->n_input; i++) {
        node->inputs[i] = *proto->input[i] ? find_tensor(l, proto->input[i]) : LW_NONE;
        if (*proto->input[i] && node->inputs[i] == LW_NONE)
            return lw_fail(l->err, LW_INVALID, "node '%s' (%s) reads '%s', which nothing defines",
                           node->name, proto->op_type, proto->input[i]);
    }
    /* An undefined condition is reported for its If. */
    for (lw_branch *branch = l->model->branches[node->number]; branch; branch = branch->outer)
        branch->condition = find_tensor(l, branch->condition_name);
    return LW_OK;
}

static lw_status link_outputs(linker *l)
{
    lw_model *model = l->model;
    for (size_t i = 0; i < l->graph->n_output; i++) {
        const LwOnnx__ValueInfo *proto = l->graph->output[i];
        model->output_tensors[i] = find_tensor(l, proto->name);
        if (model->output_tensors[i] == LW_NONE)
            return lw_fail(l->err, LW_INVALID, "nothing defines output '%s'", proto->name);
        model->tensors[model->output_tensors[i]].needed = true;
        LW_TRY(lw_read_port(proto, &model->outputs[i], l->err));
    }
    return l->graph->n_output > 0 ? LW_OK : lw_fail(l->err, LW_INVALID, "the graph has no output");
}

static lw_status link_all(linker *l)
{
    for (size_t i = 0; i < l->graph->n_initializer; i++)
        LW_TRY(define_tensor(l, l->graph->initializer[i]->name, &(size_t){0}));
    LW_TRY(link_inputs(l));
    for (size_t i = 0; i < l->graph->n_node; i++)
        LW_TRY(link_node(l, l->graph->node[i], &l->model->nodes[i]));
    for (size_t i = 0; i < l->graph->n_node; i++)
        LW_TRY(link_operands(l, &l->model->nodes[i]));
    LW_TRY(link_outputs(l));
    LW_TRY(lw_model_read_initializers(l->model, l->err));
    return lw_model_order(l->model, l->err);
}

lw_status lw_model_link(lw_model *model, lw_error *err)
{
    const LwOnnx__Graph *graph = &model->graph;
    LW_TRY(read_opset(model, err));
    LW_TRY(lw_model_inline(model, err));
    if (model->parsed.proto->n_opset_import == 0)
        return lw_fail(err, LW_INVALID, "it names no opset, so it is probably cut short");
    for (size_t i = 0; model->info.opset == 0 && i < graph->n_node; i++)
        if (lw_is_standard_domain(graph->node[i]->domain))
            return lw_fail(err, LW_INVALID, "it names no opset for ONNX's own operators");
    model->info.nodes = graph->n_node;
    model->info.outputs = graph->n_output;

    size_t tensors = graph->n_initializer + graph->n_input;
    for (size_t i = 0; i < graph->n_node; i++)
        tensors += graph->node[i]->n_output;
    lw_pool *pool = &model->pool;
    model->tensors = lw_pool_alloc(pool, tensors, sizeof *model->tensors);
    model->nodes = lw_pool_alloc(pool, graph->n_node, sizeof *model->nodes);
    model->inputs = lw_pool_alloc(pool, graph->n_input, sizeof *model->inputs);
    model->outputs = lw_pool_alloc(pool, graph->n_output, sizeof *model->outputs);
    model->input_tensors = lw_pool_alloc(pool, graph->n_input, sizeof(size_t));
    model->output_tensors = lw_pool_alloc(pool, graph->n_output, sizeof(size_t));
    linker l = {.model = model, .graph = graph, .err = err};
    if (!model->tensors || !model->nodes || !model->inputs || !model->outputs ||
        !model->input_tensors || !model->output_tensors || !hcreate_r(2 * tensors + 8, &l.names))
        return lw_out_of_memory(err);
    const lw_status status = link_all(&l);
    hdestroy_r(&l.names);
    return status;
}
