/* Which device runs each node, the copies that this takes, and how many units a GPU takes at a
 * time. */
#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "runtime/plan/plan.h"

/* In halves where copying the inputs takes long enough to be worth hiding behind the other half. */
static size_t choose_chunk(const lw_plan *plan, size_t batch)
{
    const size_t bytes_worth_hiding = (size_t)8 << 20;
    const double tensors_alive = 6;
    const lw_graph *graph = plan->source;
    size_t largest = 1;
    size_t input_bytes = 0;
    for (const lw_value *value = graph->values; value < graph->values + graph->value_count; value++)
        largest = LW_MAX(largest, value->data ? 0 : lw_value_bytes(value));
    for (size_t i = 0; i < graph->input_count; i++)
        input_bytes += lw_port_bytes(graph, &graph->inputs[i]);
    const double most_bytes = fmin(0x1p29, plan->gpu->device.bytes / 8 / tensors_alive);
    const size_t wanted =
        lw_size_mul(input_bytes, batch) >= bytes_worth_hiding ? lw_ceil_div(batch, 2) : batch;
    return lw_even_block(batch, LW_MAX(LW_MIN(wanted, (size_t)most_bytes / largest), 1));
}

typedef struct placement {
    lw_graph *graph;
    const lw_graph *source;
    const lw_gpu *gpu;
    struct placed_value {
        bool is_pending; /* a node writes it, and has not been added yet */
        bool feeds_gpu;  /* a site on the GPU reads it, perhaps by way of other ops that can run
                            there */
        lw_processor device;
        size_t twin; /* its copy on the other device, or 0 */
    } * values;      /* for each of the source's */
    size_t *sources;
    lw_error *err;
} placement;

static bool can_run_on_gpu(const placement *p, const lw_node *node)
{
    lw_kernel_request request = {.ops = &node->op, .op_count = 1};
    if (!p->gpu || (node->site && node->keeps_to_cpu))
        return false;
    request.choices[0] = p->gpu->backend.choose(&p->gpu->backend, &node->op, 1);
    return p->gpu->backend.claim(&request) > 0;
}

/*
 * A site goes where its config says. Another node stays with its first computed input, unless that
 * would take a value off the GPU only to bring it back. With no such input, it goes to the GPU if
 * it leads to a site there.
 */
static bool belongs_on_gpu(const placement *p, const lw_node *node, bool has_sites)
{
    const bool feeds_gpu = p->values[node->output].feeds_gpu;
    size_t computed = 0;
    for (size_t i = 0; !node->site && i < node->op.input_count; i++) {
        const struct placed_value *input = &p->values[node->inputs[i]];
        if (input->device == LW_ON_GPU && (computed == 0 || feeds_gpu))
            return true;
        computed += input->is_pending;
    }
    return node->site || (computed == 0 && (feeds_gpu || !has_sites));
}

static void choose_devices(const placement *p)
{
    const lw_node *first = p->source->nodes;
    const size_t count = p->source->node_count;
    bool has_sites = false;
    for (size_t n = count; n-- > 0;) {
        const lw_node *node = first + n;
        const bool feeds_gpu =
            (node->site || p->values[node->output].feeds_gpu) && can_run_on_gpu(p, node);
        has_sites |= node->site != NULL;
        for (size_t i = 0; i < node->op.input_count; i++)
            p->values[node->inputs[i]].feeds_gpu |= feeds_gpu;
    }
    for (size_t n = 0; n < count; n++) {
        const lw_node *node = first + n;
        const bool on_gpu = can_run_on_gpu(p, node) && belongs_on_gpu(p, node, has_sites);
        for (size_t i = 0; i < lw_op_output_count(&node->op); i++) {
            p->values[node->outputs[i]].device = on_gpu ? LW_ON_GPU : LW_ON_CPU;
            p->values[node->outputs[i]].is_pending = true;
        }
    }
}

static lw_status append(placement *p, lw_node *node, size_t source, lw_processor device)
{
    p->sources = lw_pool_grow(&p->graph->pool, p->sources, p->graph->node_count, sizeof source);
    if (!p->sources)
        return lw_out_of_memory(p->err);
    p->sources[p->graph->node_count] = source;
    LW_TRY(lw_graph_append(p->graph, node, p->err));
    for (size_t i = 0; i < lw_op_output_count(&node->op); i++)
        p->graph->values[node->outputs[i]].device = device;
    return LW_OK;
}

/* Replaces `*value` by its copy on `device`, which is made when it is first needed. */
static lw_status bring(placement *p, size_t *value, lw_processor device, size_t source,
                       const char *name)
{
    const lw_value original = p->graph->values[*value];
    if (original.data || original.device == device)
        return LW_OK;
    if (p->values[*value].twin == 0) {
        lw_node copy = {{LW_OP_COPY, 1, .inputs = &(lw_operand){.shape = original.shape}},
                        value,
                        .output = LW_NONE,
                        .name = name};
        LW_TRY(append(p, &copy, source, device));
        p->values[*value].twin = copy.output;
    }
    *value = p->values[*value].twin;
    return LW_OK;
}

static lw_status add_node(placement *p, size_t index, lw_processor device)
{
    lw_node node = p->source->nodes[index];
    node.inputs = lw_pool_copy(&p->graph->pool, node.inputs, node.op.input_count, sizeof(size_t));
    if (!node.inputs)
        return lw_out_of_memory(p->err);
    for (size_t i = 0; i < node.op.input_count; i++)
        LW_TRY(bring(p, &node.inputs[i], device, index, node.name));
    LW_TRY(append(p, &node, index, device));
    for (size_t i = 0; i < lw_op_output_count(&node.op); i++)
        p->values[node.outputs[i]].is_pending = false;
    return LW_OK;
}

static bool is_ready(const placement *p, const lw_node *node, lw_processor device)
{
    bool ready = p->values[node->output].is_pending && p->values[node->output].device == device;
    for (size_t i = 0; i < node->op.input_count; i++)
        ready &= !p->values[node->inputs[i]].is_pending;
    return ready;
}

/* The devices take turns, and each runs all that it can, since every turn costs a wait. */
static lw_status add_nodes(placement *p, lw_plan *plan)
{
    const lw_graph *source = p->source;
    lw_processor device = LW_ON_CPU;
    for (size_t left = source->node_count; left > 0; device = LW_ON_CPU + LW_ON_GPU - device) {
        for (size_t n = 0; n < source->node_count; n++) {
            if (p->gpu && !is_ready(p, &source->nodes[n], device))
                continue;
            LW_TRY(add_node(p, n, device));
            plan->gpu = device == LW_ON_GPU ? p->gpu : plan->gpu;
            left--;
        }
    }
    for (size_t i = 0; i < p->graph->output_count; i++)
        LW_TRY(bring(p, &p->graph->outputs[i].value, LW_ON_CPU, source->node_count - 1, "output"));
    return LW_OK;
}

lw_status lw_place_nodes(lw_plan *plan, const lw_planner *planner, size_t **sources, lw_error *err)
{
    static atomic_uint_fast64_t serials;
    lw_pool scratch = {0};
    placement p = {.graph = &plan->graph,
                   .source = plan->source,
                   .gpu = planner->stream ? planner->stream->gpu : NULL,
                   .values = lw_pool_alloc(&scratch, plan->source->value_count, sizeof *p.values),
                   .err = err};
    lw_status status =
        p.values ? lw_graph_copy_values(p.graph, plan->source, err) : lw_out_of_memory(err);
    if (status == LW_OK) {
        choose_devices(&p);
        status = add_nodes(&p, plan);
    }
    lw_pool_release(&scratch);
    *sources = p.sources;
    plan->serial = ++serials;
    plan->chunk = planner->is_stepwise ? planner->batch
                  : plan->gpu          ? choose_chunk(plan, planner->batch)
                                       : 0;
    plan->stages_ports = plan->chunk > 0;
    return status;
}
