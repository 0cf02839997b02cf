/*
 * Samples are independent if every computed value is `batch` equal blocks, one per sample. That
 * holds for the inputs, and each op keeps it if it runs along its first axis without looking aside.
 */
#include <string.h>

#include "runtime/passes/passes.h"

static bool splits(const lw_shape *shape, size_t batch)
{
    return shape->rank > 0 && (size_t)shape->dims[0] % batch == 0;
}

/* Such as a token that was expanded to the batch size. */
static bool is_same_for_each_sample(const lw_value *constant, size_t batch)
{
    const size_t bytes = constant->count * lw_dtype_size(constant->dtype);
    const size_t block = bytes / batch;
    return memcmp(constant->data, (const char *)constant->data + block, bytes - block) == 0;
}

static bool is_broadcast(const lw_tensor *operand)
{
    return operand->data && operand->shape.dims[0] == 1;
}

static bool keeps_samples_apart(const lw_graph *graph, const lw_node *node, size_t batch)
{
    const lw_op *op = &node->op;
    if (!splits(&op->output.shape, batch) ||
        (op->kind == LW_OP_MATMUL && op->output.shape.rank < 3) ||
        (op->kind == LW_OP_SELECT && (op->select.axis[0] != 0 || op->select.index[0])))
        return false;
    for (size_t i = 0; i < op->input_count; i++) {
        const lw_tensor *operand = &op->inputs[i];
        if (is_broadcast(operand))
            continue;
        if (operand->shape.dims[0] != op->output.shape.dims[0] ||
            (operand->data && !is_same_for_each_sample(&graph->values[node->inputs[i]], batch)))
            return false;
    }
    return true;
}

static bool is_separable(const lw_graph *graph, size_t batch)
{
    for (size_t i = 0; i < graph->input_count; i++) {
        const lw_graph_port *input = &graph->inputs[i];
        if (input->value != LW_NONE &&
            (input->shape.rank == 0 || (size_t)input->shape.dims[0] != batch))
            return false;
    }
    for (size_t i = 0; i < graph->output_count; i++)
        if (!graph->outputs[i].is_constant && !splits(&graph->outputs[i].shape, batch))
            return false;
    for (size_t i = 0; i < graph->node_count; i++)
        if (!keeps_samples_apart(graph, &graph->nodes[i], batch))
            return false;
    return true;
}

bool lw_reduce_to_one_sample(lw_graph *graph, size_t batch)
{
    if (batch == 1)
        return true;
    if (!is_separable(graph, batch))
        return false;
    for (size_t i = 0; i < graph->input_count; i++)
        if (graph->inputs[i].value != LW_NONE)
            graph->inputs[i].shape.dims[0] = 1;
    for (size_t i = 0; i < graph->output_count; i++)
        if (!graph->outputs[i].is_constant)
            graph->outputs[i].shape.dims[0] /= (int64_t)batch;
    for (size_t i = 0; i < graph->value_count; i++)
        if (!graph->values[i].data)
            graph->values[i].count /= batch;
    for (size_t n = 0; n < graph->node_count; n++) {
        lw_op *op = &graph->nodes[n].op;
        op->output.shape.dims[0] /= (int64_t)batch;
        for (size_t i = 0; i < op->input_count; i++)
            if (!is_broadcast(&op->inputs[i]))
                op->inputs[i].shape.dims[0] /= (int64_t)batch;
    }
    return true;
}
