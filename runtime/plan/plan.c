#include "runtime/plan/plan.h"

#include <assert.h>

#include "base/arith.h"
#include "base/error.h"

typedef struct planning {
    lw_planner *planner;
    lw_plan *plan;
    lw_graph *graph;
    size_t *sources, *readers;
    lw_choice *choices; /* for each node */
    lw_error *err;
} planning;

/* The GPU's stream makes the copies in both directions. */
static lw_processor device_of(const planning *p, size_t node)
{
    const lw_node *n = &p->graph->nodes[node];
    return n->op.kind == LW_OP_COPY ? LW_ON_GPU : p->graph->values[n->output].device;
}

static const lw_backend *backend_of(const planning *p, size_t node)
{
    return device_of(p, node) == LW_ON_GPU ? &p->plan->gpu->backend : p->planner->backend;
}

/* `ops` is room for the request's ops. */
static lw_kernel_request request_for(const planning *p, size_t first, size_t count, lw_op *ops)
{
    const bool on_gpu = device_of(p, first) == LW_ON_GPU;
    lw_kernel_request request = {.ops = ops,
                                 .op_count = count,
                                 .batch = on_gpu ? p->plan->chunk : p->planner->batch,
                                 .allocator = p->planner->allocator,
                                 .stream = on_gpu ? p->planner->stream : NULL};
    for (size_t i = 0; i < count; i++) {
        ops[i] = p->graph->nodes[first + i].op;
        request.choices[i] = p->choices[first + i];
    }
    return request;
}

/* How many nodes from `first` on each feed the next and nothing else. */
static size_t chain_length(const planning *p, size_t first)
{
    size_t count = 1;
    for (; count < LW_MAX_FUSED && first + count < p->graph->node_count; count++) {
        const lw_node *node = &p->graph->nodes[first + count];
        if (node->op.input_count == 0 || node->inputs[0] != node[-1].output ||
            p->readers[node[-1].output] != 1 ||
            p->sources[first + count] != p->sources[first] + count ||
            device_of(p, first + count) != device_of(p, first) ||
            !lw_shape_equal(&node->op.inputs[0].shape, &node[-1].op.output.shape))
            break;
    }
    return count;
}

static lw_status add_step(planning *p, size_t first)
{
    const lw_node *nodes = p->graph->nodes + first;
    lw_op ops[LW_MAX_FUSED];
    const lw_kernel_request chain = request_for(p, first, chain_length(p, first), ops);
    const bool stands_alone = p->planner->is_stepwise || nodes->op.kind == LW_OP_COPY;
    lw_step step = {.first_node = first,
                    .node_count = stands_alone ? 1 : backend_of(p, first)->claim(&chain),
                    .source_node = p->sources[first],
                    .device = device_of(p, first)};
    assert(step.node_count >= 1 && step.node_count <= chain.op_count);
    size_t room = 0;
    for (size_t n = 0; n < step.node_count; n++)
        room += nodes[n].op.input_count;
    step.inputs = lw_pool_alloc(&p->graph->pool, room, sizeof *step.inputs);
    if (!step.inputs)
        return lw_out_of_memory(p->err);
    for (size_t n = 0; n < step.node_count; n++)
        for (size_t i = n > 0; i < nodes[n].op.input_count; i++)
            step.inputs[step.input_count++] = nodes[n].inputs[i];
    p->plan->most_inputs = LW_MAX(p->plan->most_inputs, step.input_count);
    p->plan->steps[p->plan->step_count++] = step;
    return LW_OK;
}

static bool can_narrow(const planning *p, size_t node, bool is_output, lw_operand *operand)
{
    const lw_backend *backend = backend_of(p, node);
    const lw_op *op = &p->graph->nodes[node].op;
    return backend->narrow && op->kind != LW_OP_COPY &&
           backend->narrow(op, p->choices[node], is_output, operand);
}

/* Counts the readers that can take `writer`'s output as `narrowed`. `commits` makes them. */
static size_t visit_readers(const planning *p, size_t writer, const lw_operand *narrowed,
                            bool commits)
{
    const size_t value = p->graph->nodes[writer].output;
    size_t able = 0;
    for (size_t n = writer + 1, seen = 0; seen < p->readers[value] && n < p->graph->node_count;
         n++) {
        const lw_node *node = &p->graph->nodes[n];
        for (size_t i = 0; i < node->op.input_count; i++) {
            if (node->inputs[i] != value)
                continue;
            lw_operand operand = *narrowed;
            operand.shape = node->op.inputs[i].shape;
            seen++;
            able += can_narrow(p, n, false, &operand);
            node->op.inputs[i] = commits ? operand : node->op.inputs[i];
        }
    }
    return able;
}

/* A value is stored narrower if its writer and all its readers can do that. An output never is. */
static void narrow_output(const planning *p, const lw_step *step)
{
    const size_t writer = step->first_node + step->node_count - 1;
    lw_node *node = &p->graph->nodes[writer];
    lw_operand narrowed = node->op.output;
    if (p->graph->values[node->output].is_part || narrowed.dtype != LW_F32 ||
        !can_narrow(p, writer, true, &narrowed) ||
        visit_readers(p, writer, &narrowed, false) != p->readers[node->output])
        return;
    visit_readers(p, writer, &narrowed, true);
    node->op.output = narrowed;
    p->graph->values[node->output].dtype = narrowed.dtype;
    p->graph->values[node->output].quantisation = narrowed.quantisation;
    p->graph->values[node->output].levels = narrowed.levels;
}

static lw_status bind_step(planning *p, lw_step *step)
{
    lw_op ops[LW_MAX_FUSED];
    narrow_output(p, step);
    const lw_status status =
        lw_planner_kernel(p->planner, backend_of(p, step->first_node),
                          request_for(p, step->first_node, step->node_count, ops), &step->kernel,
                          &step->is_checked, p->err);
    if (status != LW_OK) {
        lw_error_prefix(p->err, "node '%s'", p->graph->nodes[step->first_node].name);
        return status;
    }
    lw_plan *plan = p->plan;
    plan->scratch_bytes[step->device] =
        LW_MAX(plan->scratch_bytes[step->device], step->kernel->scratch_bytes);
    plan->unit_cost += step->kernel->unit_cost;
    plan->call_cost += step->kernel->call_cost;
    return LW_OK;
}

static lw_status find_direct_ports(const planning *p)
{
    lw_plan *plan = p->plan;
    const lw_graph *graph = p->graph;
    const size_t ports = graph->input_count + graph->output_count;
    plan->is_direct = lw_pool_alloc(&p->graph->pool, ports, sizeof *plan->is_direct);
    if (!plan->is_direct)
        return lw_out_of_memory(p->err);
    for (const lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->op.kind != LW_OP_COPY || node->op.output.dtype != LW_F32)
            continue;
        const size_t value =
            graph->values[node->output].device == LW_ON_GPU ? node->inputs[0] : node->output;
        const size_t port = plan->places[value].port;
        if (port == LW_NONE || (port < graph->input_count) == (value == node->output))
            continue;
        plan->is_direct[port] = p->readers[value] == 1;
        /* An input of a narrower type crosses as it is, and is widened from the scratch. */
        plan->scratch_bytes[LW_ON_GPU] =
            LW_MAX(plan->scratch_bytes[LW_ON_GPU],
                   port < graph->input_count ? plan->chunk * plan->places[value].unit_step / 2 : 0);
    }
    return LW_OK;
}

static lw_status fill_plan(planning *p)
{
    lw_plan *plan = p->plan;
    lw_graph *graph = p->graph;
    LW_TRY(lw_place_nodes(plan, p->planner, &p->sources, p->err));
    plan->steps = lw_pool_alloc(&graph->pool, graph->node_count, sizeof *plan->steps);
    p->choices = lw_pool_alloc(&graph->pool, graph->node_count, sizeof *p->choices);
    p->readers = lw_pool_alloc(&graph->pool, graph->value_count, sizeof *p->readers);
    if (!plan->steps || !p->choices || !p->readers)
        return lw_out_of_memory(p->err);
    lw_graph_count_readers(graph, p->readers);
    for (size_t n = 0; n < graph->node_count; n++) {
        const lw_backend *backend = backend_of(p, n);
        p->choices[n] = backend->choose(backend, &graph->nodes[n].op, p->planner->batch);
        graph->nodes[n].op.knobs.precision =
            p->choices[n].precision; /* so equal kernels are shared */
    }
    for (size_t n = 0; n < graph->node_count; n += plan->steps[plan->step_count - 1].node_count)
        LW_TRY(add_step(p, n));
    for (size_t i = 0; !p->planner->is_stepwise && i < plan->step_count; i++)
        LW_TRY(bind_step(p, &plan->steps[i]));
    if (plan->gpu)
        LW_TRY(plan->gpu->wait(p->planner->stream, p->err));
    LW_TRY(lw_graph_verify(graph, p->err));
    lw_choose_groups(plan, p->planner->batch);
    LW_TRY(lw_lay_out_arenas(plan, p->err));
    return plan->gpu ? find_direct_ports(p) : LW_OK;
}

lw_status lw_planner_plan(lw_planner *planner, const lw_graph *graph, const lw_plan **out,
                          lw_error *err)
{
    lw_plan *plan = lw_planner_new_plan(planner);
    *out = NULL;
    if (!plan)
        return lw_out_of_memory(err);
    plan->source = graph;
    plan->backend = planner->backend;
    LW_TRY(fill_plan(&(planning){planner, plan, &plan->graph, .err = err}));
    *out = plan;
    return LW_OK;
}

const lw_step *lw_plan_step_of(const lw_plan *plan, size_t node)
{
    const lw_step *step = plan->steps;
    assert(node < plan->source->node_count);
    while (lw_step_end(plan, step)->op.kind == LW_OP_COPY ||
           node - step->source_node >= step->node_count)
        step++;
    return step;
}

size_t lw_port_of_step(const lw_plan *plan, const lw_step *step)
{
    const lw_node *node = lw_step_end(plan, step);
    if (node->op.kind != LW_OP_COPY)
        return LW_NONE;
    const size_t port = LW_MIN(plan->places[node->inputs[0]].port, plan->places[node->output].port);
    return port != LW_NONE && plan->is_direct[port] ? port : LW_NONE;
}
