#include "runtime/plan/pass.h"

#include <assert.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/timing.h"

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

/* Gives where the kernels find the input: in the caller's memory, or converted into `room`. */
static void *take_input(const lw_pass *pass, size_t port, char *room)
{
    const size_t values_per_task = (size_t)1 << 16;
    const lw_plan *plan = pass->run->plan;
    const lw_tensor *input = &pass->run->inputs[port];
    const lw_value *value = &plan->graph.values[plan->graph.inputs[port].value];
    const size_t count = lw_value_count(value);
    conversion c = {input->dtype,
                    value->dtype,
                    (const char *)input->data +
                        pass->first_unit * count * lw_dtype_size(input->dtype),
                    room,
                    pass->units * count,
                    0};
    if (c.from_type == c.to_type && !plan->stages_ports)
        return (void *)c.from;
    const lw_team *team = pass->host.team;
    c.tasks = LW_MIN(lw_ceil_div(c.count, values_per_task), (size_t)team->size);
    team->run(team, c.tasks, convert_part, &c);
    return room;
}

void lw_pass_start(const lw_pass *pass)
{
    const lw_run *run = pass->run;
    const lw_graph *graph = &run->plan->graph;
    void **ports = pass->space->ports.data;
    assert(pass->units <= run->plan->chunk &&
           pass->space->arenas[LW_ON_CPU].bytes >= run->plan->arena_bytes[LW_ON_CPU]);
    for (size_t i = 0; i < graph->input_count + graph->output_count; i++) {
        const size_t bytes = lw_port_bytes(graph, lw_port_at(graph, i));
        const size_t room = run->plan->port_room[i];
        if (bytes == 0 || lw_port_at(graph, i)->is_constant)
            continue;
        ports[i] = room != LW_NONE
                       ? (char *)pass->space->arenas[LW_ON_CPU].data + room
                       : (char *)run->outputs[i - graph->input_count] + pass->first_unit * bytes;
        if (i < graph->input_count && run->inputs)
            ports[i] = take_input(pass, i, ports[i]);
    }
}

void *lw_pass_address(const lw_pass *pass, size_t value, size_t unit)
{
    const lw_value *v = &pass->run->plan->graph.values[value];
    const lw_place *place = &pass->run->plan->places[value];
    if (v->data)
        return (void *)v->data;
    char *base = place->port == LW_NONE ? pass->space->arenas[v->device].data
                                        : ((void **)pass->space->ports.data)[place->port];
    return base + place->at + unit * place->unit_step;
}

static bool wait_for_gpu(lw_workspace *space)
{
    const bool is_first = space->status == LW_OK;
    const lw_status status =
        space->stream->gpu->wait(space->stream, is_first ? &space->failure : NULL);
    space->status = is_first ? status : space->status;
    return space->status == LW_OK;
}

/* Shares a step's time among its nodes by `weights`, or gives it to the first if those are 0. */
static void record_time(const lw_pass *pass, const lw_step *step, const double *weights,
                        double seconds)
{
    double *node_seconds = (double *)pass->space->node_seconds.data + step->source_node;
    double total = 0;
    for (size_t i = 0; i < step->node_count; i++)
        total += weights[i];
    for (size_t i = 0; i < step->node_count; i++)
        node_seconds[i] += seconds * (total > 0 ? weights[i] / total : i == 0);
}

static void run_on_cpu(const lw_pass *pass, const lw_step *step, const lw_kernel *kernel,
                       lw_call call)
{
    const lw_run *run = pass->run;
    const lw_node *node = lw_step_end(run->plan, step);
    double weights[LW_MAX_FUSED] = {0};
    _Atomic(const char *) fault = NULL;
    call.fault = &fault;
    call.op_seconds = run->node_seconds && step->node_count > 1 ? weights : NULL;
    const bool is_timed = run->node_seconds || run->slowdown > 1;
    const double start = is_timed ? lw_now() : 0;
    kernel->run(kernel, &call);
    if (fault && pass->space->status == LW_OK)
        pass->space->status =
            lw_fail(&pass->space->failure, LW_INVALID, "node '%s': %s", node->name, fault);
    if (!is_timed)
        return;
    /* Waiting for other ranks does not slow with the clock. A GPU's plan is slowed as a whole. */
    const double slowdown = node->op.kind == LW_OP_EXTERNAL ? 1 : LW_MAX(run->slowdown, 1);
    const double seconds =
        run->plan->gpu ? (lw_now() - start) * slowdown : lw_stretch(start, slowdown);
    if (run->node_seconds)
        record_time(pass, step, weights, seconds);
}

void lw_pass_step(const lw_pass *pass, const lw_step *step, const lw_kernel *kernel, size_t unit,
                  size_t units)
{
    lw_workspace *space = pass->space;
    const lw_node *last = lw_step_end(pass->run->plan, step);
    const void **operands = space->operands.data;
    lw_call call = step->device == LW_ON_GPU
                       ? (lw_call){.scratch = space->gpu_scratch.data, .stream = space->stream}
                       : pass->host;
    call.units = units;
    call.noise_stream = pass->run->noise_stream + pass->first_unit + unit;
    call.inputs = operands;
    for (size_t i = 0; i < step->input_count; i++)
        operands[i] = lw_pass_address(pass, step->inputs[i], unit);
    for (size_t i = 0; i < lw_op_output_count(&last->op); i++)
        call.outputs[i] = lw_pass_address(pass, last->outputs[i], unit);
    /* A CPU step waits for the copies that write its inputs or read its outputs' memory. */
    if (step->device == LW_ON_GPU)
        kernel->run(kernel, &call);
    else if (!space->stream || wait_for_gpu(space))
        run_on_cpu(pass, step, kernel, call);
}

static void mark_time(const lw_pass *pass, size_t step)
{
    if (pass->run->plan->gpu && pass->run->node_seconds)
        pass->run->plan->gpu->mark(pass->space->stream, step);
}

void lw_pass_all_steps(const lw_pass *pass)
{
    const lw_plan *plan = pass->run->plan;
    const lw_plan_part *part = &pass->run->part;
    const size_t last = part->end ? part->end->step : plan->step_count;
    for (size_t first = part->start ? part->start->step : 0, end = 0; first < last; first = end) {
        end = LW_MIN(lw_phase_end(plan, first), last);
        const size_t group = lw_even_block(pass->units, plan->steps[first].group);
        for (size_t unit = 0; unit < pass->units; unit += group) {
            for (size_t i = first; i < end; i++) {
                mark_time(pass, i);
                lw_pass_step(pass, &plan->steps[i], plan->steps[i].kernel, unit,
                             LW_MIN(group, pass->units - unit));
            }
        }
    }
    mark_time(pass, plan->step_count);
}

void lw_pass_finish(const lw_pass *pass)
{
    const lw_run *run = pass->run;
    const lw_graph *graph = &run->plan->graph;
    if (!wait_for_gpu(pass->space))
        return;
    for (size_t i = 0; i < graph->output_count; i++) {
        const size_t bytes = lw_port_bytes(graph, &graph->outputs[i]);
        if (bytes > 0 && !graph->outputs[i].is_constant)
            memcpy((char *)run->outputs[i] + pass->first_unit * bytes,
                   lw_pass_address(pass, graph->outputs[i].value, 0), pass->units * bytes);
    }
    for (size_t i = 0; run->node_seconds && i < run->plan->step_count; i++)
        if (run->plan->steps[i].device == LW_ON_GPU)
            record_time(pass, &run->plan->steps[i], (double[LW_MAX_FUSED]){0},
                        run->plan->gpu->seconds_between(pass->space->stream, i, i + 1) *
                            LW_MAX(run->slowdown, 1));
}
