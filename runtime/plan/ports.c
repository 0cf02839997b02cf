/* A chunk's inputs and outputs, between the caller's memory and the plan's. */
#include <assert.h>

#include "base/arith.h"
#include "base/random.h"
#include "runtime/plan/pass.h"

const lw_tensor *lw_seeded_inputs(lw_pool *pool, const lw_graph *graph, size_t units)
{
    lw_tensor *inputs = lw_pool_alloc(pool, graph->input_count, sizeof *inputs);
    uint64_t random = 1;
    for (size_t i = 0; inputs && i < graph->input_count; i++) {
        if (graph->inputs[i].value == LW_NONE)
            continue;
        const size_t count = lw_size_mul(lw_shape_count(&graph->inputs[i].shape), units);
        float *values = lw_pool_alloc(pool, count, sizeof *values);
        if (!values)
            return NULL;
        /* They stay below 1, so that as an index each is 0. */
        for (size_t k = 0; k < count; k++)
            values[k] = (float)(0.99 * lw_random_uniform(&random));
        inputs[i].data = values;
    }
    return inputs;
}

typedef struct conversion {
    lw_dtype from_type, to_type;
    const char *from;
    char *to;
    size_t count, tasks;
} conversion;

static void convert_part(void *context, size_t task, int worker)
{
    (void)worker;
    const conversion *c = context;
    const size_t first = c->count * task / c->tasks;
    lw_convert(c->from_type, c->from + first * lw_dtype_size(c->from_type),
               c->count * (task + 1) / c->tasks - first, c->to_type,
               c->to + first * lw_dtype_size(c->to_type));
}

static void convert_on_team(const lw_pass *pass, conversion c)
{
    const size_t values_per_task = (size_t)1 << 16;
    const lw_team *team = pass->host.team;
    c.tasks = LW_MIN(lw_ceil_div(c.count, values_per_task), (size_t)team->size);
    team->run(team, c.tasks, convert_part, &c);
}

static bool is_direct(const lw_pass *pass, size_t port)
{
    return pass->run->plan->gpu && pass->run->plan->is_direct[port];
}

static bool is_on_gpu(const lw_pass *pass, size_t port)
{
    return pass->run->is_on_gpu && pass->run->is_on_gpu[port];
}

/* From the chunk's part of the caller's input to the plan's room for it. */
static conversion input_of(const lw_pass *pass, size_t port)
{
    const lw_graph *graph = &pass->run->plan->graph;
    const lw_tensor *input = &pass->run->inputs[port];
    const lw_value *value = &graph->values[graph->inputs[port].value];
    const size_t count = lw_value_count(value);
    return (conversion){input->dtype, value->dtype,
                        (const char *)input->data +
                            pass->first_unit * count * lw_dtype_size(input->dtype),
                        ((void **)pass->space->ports.data)[port], .count = pass->units * count};
}

static char *output_of(const lw_pass *pass, size_t port)
{
    const lw_graph *graph = &pass->run->plan->graph;
    return (char *)pass->run->outputs[port - graph->input_count] +
           pass->first_unit * lw_port_bytes(graph, lw_port_at(graph, port));
}

static bool is_passed(const lw_graph *graph, size_t port)
{
    return lw_port_bytes(graph, lw_port_at(graph, port)) > 0 &&
           !lw_port_at(graph, port)->is_constant;
}

void lw_pass_start(const lw_pass *pass)
{
    const lw_plan *plan = pass->run->plan;
    const lw_graph *graph = &plan->graph;
    void **ports = pass->space->ports.data;
    assert(pass->units <= plan->chunk &&
           pass->space->arenas[LW_ON_CPU].bytes >= plan->arena_bytes[LW_ON_CPU]);
    for (size_t i = 0; i < graph->input_count + graph->output_count; i++) {
        assert(is_direct(pass, i) || !is_on_gpu(pass, i));
        if (!is_passed(graph, i))
            continue;
        ports[i] = plan->port_room[i] != LW_NONE
                       ? (char *)pass->space->arenas[LW_ON_CPU].data + plan->port_room[i]
                       : output_of(pass, i);
        if (i >= graph->input_count || !pass->run->inputs || is_direct(pass, i))
            continue;
        const conversion c = input_of(pass, i);
        if (c.from_type == c.to_type && !plan->stages_ports)
            ports[i] = (void *)c.from;
        else
            convert_on_team(pass, c);
    }
}

/* From the host, values cross through pinned memory, in the narrower of the two types. */
static void upload(const lw_pass *pass, size_t port, float *to)
{
    lw_stream *stream = pass->space->stream;
    conversion c = input_of(pass, port);
    if (!is_on_gpu(pass, port)) {
        c.to_type = lw_dtype_size(c.from_type) < sizeof(float) ? c.from_type : LW_F32;
        convert_on_team(pass, c);
        c.from_type = c.to_type;
        c.from = c.to;
    }
    if (c.from_type == LW_F32) {
        stream->gpu->copy(stream, to, c.from, c.count * sizeof(float));
        return;
    }
    if (!is_on_gpu(pass, port)) {
        c.from = pass->space->gpu_scratch.data;
        stream->gpu->copy(stream, (void *)c.from, c.to, c.count * lw_dtype_size(c.from_type));
    }
    stream->gpu->widen(stream, c.from_type, c.from, c.count, to);
}

void lw_pass_cross(const lw_pass *pass, const lw_step *step, size_t port)
{
    const lw_plan *plan = pass->run->plan;
    const lw_node *copy = lw_step_end(plan, step);
    void *to = lw_pass_address(pass, copy->output, 0);
    if (port < plan->graph.input_count)
        upload(pass, port, to);
    else
        plan->gpu->copy(pass->space->stream, is_on_gpu(pass, port) ? output_of(pass, port) : to,
                        lw_pass_address(pass, copy->inputs[0], 0),
                        pass->units * lw_operand_bytes(&copy->op.output));
}

void lw_pass_deliver(const lw_pass *pass)
{
    const lw_graph *graph = &pass->run->plan->graph;
    for (size_t i = graph->input_count; i < graph->input_count + graph->output_count; i++) {
        const size_t index = lw_port_at(graph, i)->value;
        const lw_value *value = &graph->values[index];
        if (is_passed(graph, i) && !is_on_gpu(pass, i))
            convert_on_team(pass, (conversion){value->dtype, value->dtype,
                                               lw_pass_address(pass, index, 0), output_of(pass, i),
                                               .count = pass->units * lw_value_count(value)});
    }
}
