#include "runtime/graph/graph.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

lw_status lw_graph_add_value(lw_graph *graph, lw_value value, size_t *out, lw_error *err)
{
    static const int64_t nothing = 0;
    lw_value *values = lw_pool_grow(&graph->pool, graph->values, graph->value_count, sizeof value);
    if (!values)
        return lw_out_of_memory(err);
    if (lw_value_count(&value) == 0)
        value.data = &nothing;
    if (values != graph->values)
        lw_pool_free(&graph->pool, graph->values);
    graph->values = values;
    values[graph->value_count] = value;
    *out = graph->value_count++;
    return LW_OK;
}

static lw_status infer_outputs(const lw_graph *graph, lw_node *node, lw_error *err)
{
    for (size_t i = 0; i < node->op.input_count; i++) {
        assert(node->inputs[i] < graph->value_count);
        const lw_shape shape = node->op.inputs[i].shape;
        node->op.inputs[i] = lw_operand_of(&graph->values[node->inputs[i]]);
        node->op.inputs[i].shape = shape;
    }
    return lw_op_infer(&node->op, err);
}

lw_status lw_graph_infer(lw_graph *graph, lw_node *node, lw_error *err)
{
    LW_TRY(infer_outputs(graph, node, err));
    const bool are_new = node->output == LW_NONE;
    for (size_t i = 0; i < lw_op_output_count(&node->op); i++) {
        if (are_new)
            LW_TRY(lw_graph_add_value(graph, (lw_value){0}, &node->outputs[i], err));
        graph->values[node->outputs[i]].dtype = node->op.outputs[i].dtype;
        graph->values[node->outputs[i]].shape = node->op.outputs[i].shape;
    }
    return LW_OK;
}

static lw_status copy_operands(lw_graph *graph, lw_node *node, lw_error *err)
{
    const size_t count = node->op.input_count;
    node->inputs = lw_pool_copy(&graph->pool, node->inputs, count, sizeof *node->inputs);
    node->op.inputs = lw_pool_copy(&graph->pool, node->op.inputs, count, sizeof *node->op.inputs);
    return node->inputs && node->op.inputs ? LW_OK : lw_out_of_memory(err);
}

static lw_status push_node(lw_graph *graph, const lw_node *node, lw_error *err)
{
    lw_node *nodes = lw_pool_grow(&graph->pool, graph->nodes, graph->node_count, sizeof *node);
    if (!nodes)
        return lw_out_of_memory(err);
    nodes[graph->node_count++] = *node;
    if (nodes != graph->nodes)
        lw_pool_free(&graph->pool, graph->nodes);
    graph->nodes = nodes;
    return LW_OK;
}

lw_status lw_graph_append(lw_graph *graph, lw_node *node, lw_error *err)
{
    LW_TRY(copy_operands(graph, node, err));
    LW_TRY(lw_graph_infer(graph, node, err));
    return push_node(graph, node, err);
}

lw_status lw_graph_add_node(lw_graph *graph, lw_node *node, lw_error *err)
{
    for (size_t i = 0; i < node->op.input_count; i++)
        LW_TRY(lw_graph_load_value(graph, node->inputs[i], err));
    LW_TRY(infer_outputs(graph, node, err));
    bool is_constant = true;
    for (size_t i = 0; i < node->op.input_count; i++)
        is_constant &= node->op.inputs[i].data != NULL;
    node->output = LW_NONE;
    return is_constant || lw_shape_count(&node->op.output.shape) == 0
               ? lw_graph_fold(graph, node, err)
               : lw_graph_append(graph, node, err);
}

bool lw_graph_has_op(const lw_graph *graph, lw_op_kind kind)
{
    bool has = false;
    for (size_t i = 0; i < graph->node_count; i++)
        has |= graph->nodes[i].op.kind == kind;
    return has;
}

double lw_estimate_cycles(const lw_op *op, size_t chunk)
{
    const double macs_per_cycle = 24;
    const double values_per_cycle = 2;
    const double weights_per_cycle = 2;
    const double cycles_per_call = 300;
    return lw_op_macs(op) / macs_per_cycle +
           (double)lw_shape_count(&op->output.shape) / values_per_cycle +
           ((double)lw_conv_weight_count(op) / weights_per_cycle + cycles_per_call) / (double)chunk;
}

void lw_graph_count_readers(const lw_graph *graph, size_t *readers)
{
    memset(readers, 0, graph->value_count * sizeof *readers);
    for (size_t i = 0; i < graph->node_count; i++)
        for (size_t k = 0; k < graph->nodes[i].op.input_count; k++)
            readers[graph->nodes[i].inputs[k]]++;
    for (size_t i = 0; i < graph->output_count; i++)
        readers[graph->outputs[i].value]++;
    for (size_t i = 0; i < graph->value_count; i++)
        readers[graph->values[i].within] += graph->values[i].is_part;
}

void lw_graph_drop_unread(lw_graph *graph, size_t *readers)
{
    lw_graph_count_readers(graph, readers);
    for (size_t i = graph->node_count; i-- > 0;) {
        lw_node *node = &graph->nodes[i];
        bool is_read = false;
        for (size_t k = 0; node->output != LW_NONE && k < lw_op_output_count(&node->op); k++)
            is_read |= readers[node->outputs[k]] > 0;
        if (is_read)
            continue;
        node->output = LW_NONE;
        for (size_t k = 0; k < node->op.input_count; k++)
            readers[node->inputs[k]]--;
    }
    size_t kept = 0;
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].output != LW_NONE)
            graph->nodes[kept++] = graph->nodes[i];
    graph->node_count = kept;
}

lw_status lw_graph_copy_values(lw_graph *copy, const lw_graph *graph, lw_error *err)
{
    copy->value_count = graph->value_count;
    copy->values =
        lw_pool_copy_to_grow(&copy->pool, graph->values, graph->value_count, sizeof *copy->values);
    copy->input_count = graph->input_count;
    copy->output_count = graph->output_count;
    copy->inputs =
        lw_pool_copy(&copy->pool, graph->inputs, graph->input_count, sizeof *copy->inputs);
    copy->outputs =
        lw_pool_copy(&copy->pool, graph->outputs, graph->output_count, sizeof *copy->outputs);
    return copy->values && copy->inputs && copy->outputs ? LW_OK : lw_out_of_memory(err);
}

lw_status lw_graph_copy(lw_graph *copy, const lw_graph *graph, lw_error *err)
{
    LW_TRY(lw_graph_copy_values(copy, graph, err));
    copy->nodes =
        lw_pool_copy_to_grow(&copy->pool, graph->nodes, graph->node_count, sizeof *copy->nodes);
    if (!copy->nodes)
        return lw_out_of_memory(err);
    copy->node_count = graph->node_count;
    for (size_t i = 0; i < graph->node_count; i++)
        LW_TRY(copy_operands(copy, &copy->nodes[i], err));
    return LW_OK;
}

/* Calls `visit` on each place where a node or a port names a value. */
static void visit_references(lw_graph *graph, void (*visit)(size_t *value, size_t *table),
                             size_t *table)
{
    for (lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (size_t i = 0; i < node->op.input_count; i++)
            visit(&node->inputs[i], table);
        for (size_t i = 0; i < lw_op_output_count(&node->op); i++)
            visit(&node->outputs[i], table);
    }
    for (size_t i = 0; i < graph->input_count; i++)
        if (graph->inputs[i].value != LW_NONE)
            visit(&graph->inputs[i].value, table);
    for (size_t i = 0; i < graph->output_count; i++)
        visit(&graph->outputs[i].value, table);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it has the form of renumber() */
static void mark_used(size_t *value, size_t *is_used)
{
    is_used[*value] = true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static void renumber(size_t *value, size_t *numbers)
{
    *value = numbers[*value];
}

lw_status lw_graph_compact(lw_graph *graph, lw_error *err)
{
    size_t *table = calloc(graph->value_count + 1, sizeof *table);
    if (!table)
        return lw_out_of_memory(err);
    visit_references(graph, mark_used, table);
    size_t kept = 0;
    for (size_t i = 0; i < graph->value_count; i++) {
        assert(!graph->values[i].is_part);
        if (table[i])
            graph->values[table[i] = kept++] = graph->values[i];
    }
    graph->value_count = kept;
    visit_references(graph, renumber, table);
    free(table);
    lw_value *values = lw_pool_copy_to_grow(&graph->pool, graph->values, kept, sizeof *values);
    lw_node *nodes =
        lw_pool_copy_to_grow(&graph->pool, graph->nodes, graph->node_count, sizeof *nodes);
    if (!values || !nodes)
        return lw_out_of_memory(err);
    lw_pool_free(&graph->pool, graph->values);
    lw_pool_free(&graph->pool, graph->nodes);
    graph->values = values;
    graph->nodes = nodes;
    return LW_OK;
}

static bool is_own_value(const lw_graph *graph, size_t output)
{
    const size_t value = graph->outputs[output].value;
    for (size_t i = 0; i < graph->input_count; i++)
        if (graph->inputs[i].value == value)
            return false;
    for (size_t i = 0; i < output; i++)
        if (graph->outputs[i].value == value)
            return false;
    return !graph->values[value].data;
}

lw_status lw_graph_separate_outputs(lw_graph *graph, lw_error *err)
{
    for (size_t i = 0; i < graph->output_count; i++) {
        lw_graph_port *port = &graph->outputs[i];
        if (port->is_constant || lw_port_bytes(graph, port) == 0 || is_own_value(graph, i))
            continue;
        const int first_axis = port->shape.rank > 0;
        lw_operand rows = {
            .shape = LW_SHAPE((int64_t)lw_shape_span(&port->shape, 0, first_axis),
                              (int64_t)lw_shape_span(&port->shape, first_axis, port->shape.rank))};
        lw_node copy = {
            .op = {.kind = LW_OP_CONCAT, .input_count = 1, .inputs = &rows},
            .inputs = &port->value,
            .output = LW_NONE,
            .name = "output",
        };
        LW_TRY(lw_graph_append(graph, &copy, err));
        port->value = copy.output;
    }
    return LW_OK;
}
