/* The constants that a graph computes while it is built, and what it notes to avoid computing. */
#include "base/arith.h"
#include "base/error.h"
#include "base/limits.h"
#include "runtime/graph/graph.h"
#include "tensor_ops/cpu/cpu.h"

lw_status lw_graph_new_data(lw_graph *graph, size_t count, size_t element_size, void **out,
                            lw_error *err)
{
    const size_t limit = LW_MOST_COMPUTED_BYTES + LW_COPIES_OF_WEIGHTS * graph->stored_bytes;
    const size_t bytes = lw_size_mul(count, element_size);
    if (bytes > limit - graph->computed_bytes)
        return lw_fail(err, LW_UNSUPPORTED,
                       "the constants that the model computes pass the limit of %zu MiB",
                       limit >> 20);
    graph->computed_bytes += bytes;
    *out = lw_pool_alloc(&graph->pool, count, element_size);
    return *out ? LW_OK : lw_out_of_memory(err);
}

/* The reference is slow at moving large weights, and at products. */
static bool is_worth_a_kernel(const lw_op *op)
{
    const double many_macs = 1 << 18;
    if (op->kind == LW_OP_SELECT)
        return lw_shape_count(&op->output.shape) >= 512 && lw_shape_count(&op->inputs->shape) > 0;
    return ((lw_is_dense(op) && op->input_count == 1) || op->kind == LW_OP_MATMUL) &&
           lw_op_macs(op) >= many_macs;
}

static lw_status run_on_cpu(const lw_op *op, void *output, lw_error *err)
{
    const lw_isa *isa = NULL;
    lw_kernel *kernel = NULL;
    LW_TRY(lw_isa_choose(NULL, lw_cpu_features(), &isa, err));
    const lw_cpu_backend cpu = lw_cpu_backend_for(isa);
    LW_TRY(lw_backend_prepare(&cpu.base, (lw_kernel_request){op, 1, .batch = 1}, &kernel, err));
    char *scratch = lw_pool_alloc(&kernel->pool, kernel->scratch_bytes, 1);
    if (scratch)
        kernel->run(kernel, &(lw_call){1, &op->inputs->data, .output = output,
                                       .team = &lw_serial_team, .scratch = scratch});
    lw_kernel_destroy(kernel);
    return scratch ? LW_OK : lw_out_of_memory(err);
}

lw_status lw_graph_fold(lw_graph *graph, lw_node *node, lw_error *err)
{
    const lw_op *op = &node->op;
    graph->folding_steps += lw_op_steps(op);
    if (graph->folding_steps > LW_MOST_FOLDING_STEPS + (double)graph->stored_bytes)
        return lw_fail(err, LW_UNSUPPORTED,
                       "computing the model's constants passes the limit of %.0f steps",
                       LW_MOST_FOLDING_STEPS);
    void *data[LW_MAX_OUTPUTS] = {0};
    for (size_t i = 0; i < lw_op_output_count(op); i++) {
        const lw_operand *output = &op->outputs[i];
        LW_TRY(lw_graph_new_data(graph, lw_operand_bytes(output), 1, &data[i], err));
        LW_TRY(lw_graph_add_value(graph, (lw_value){output->dtype, output->shape, .data = data[i]},
                                  &node->outputs[i], err));
    }
    if (is_worth_a_kernel(op))
        return run_on_cpu(op, data[0], err);
    if (lw_shape_count(&op->output.shape) == 0)
        return LW_OK;
    lw_pool temporary = {0};
    lw_op loaded = *op;
    const lw_status status = lw_load_weights(&loaded, &temporary, err);
    const char *fault = status == LW_OK ? lw_op_evaluate(&loaded, data) : NULL;
    lw_pool_release(&temporary);
    return fault ? lw_fail(err, LW_INVALID, "%s", fault) : status;
}

lw_status lw_graph_load_value(lw_graph *graph, size_t value, lw_error *err)
{
    lw_value *constant = &graph->values[value];
    if (!constant->file)
        return LW_OK;
    void *data = NULL;
    LW_TRY(lw_graph_new_data(graph, lw_value_bytes(constant), 1, &data, err));
    LW_TRY(lw_mapping_read(constant->file, constant->data, lw_value_bytes(constant), data, err));
    constant->data = data;
    constant->file = NULL;
    return LW_OK;
}

lw_status lw_graph_note_rounded(lw_graph *graph, lw_rounded_value rounded, lw_error *err)
{
    rounded.next = graph->rounded;
    lw_rounded_value *kept = lw_pool_copy(&graph->pool, &rounded, 1, sizeof rounded);
    graph->rounded = kept ? kept : graph->rounded;
    return kept ? LW_OK : lw_out_of_memory(err);
}

size_t lw_graph_find_rounded(const lw_graph *graph, size_t integers, lw_levels levels)
{
    for (const lw_rounded_value *known = graph->rounded; known; known = known->next)
        if (known->integers == integers)
            return known->levels.scale == levels.scale && known->levels.low == levels.low
                       ? known->real
                       : LW_NONE;
    return LW_NONE;
}
