#include "runtime/plan/pass.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/timing.h"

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

lw_call lw_pass_call(const lw_pass *pass, const lw_step *step, size_t unit, size_t units)
{
    const lw_workspace *space = pass->space;
    const lw_node *last = lw_step_end(pass->run->plan, step);
    const void **operands = space->operands.data;
    lw_call call = step->device == LW_ON_GPU
                       ? (lw_call){.scratch = space->gpu_scratch.data, .stream = space->stream}
                       : pass->host;
    call.units = units;
    call.noise_stream = pass->run->noise_stream + pass->first_unit + unit;
    const lw_plan *plan = pass->run->plan;
    if (step + 1 < plan->steps + plan->step_count && step[1].kernel)
        call.next_weights = step[1].kernel->first_weights;
    call.inputs = operands;
    for (size_t i = 0; i < step->input_count; i++)
        operands[i] = lw_pass_address(pass, step->inputs[i], unit);
    for (size_t i = 0; i < lw_op_output_count(&last->op); i++)
        call.outputs[i] = lw_pass_address(pass, last->outputs[i], unit);
    return call;
}

void lw_pass_step(const lw_pass *pass, const lw_step *step, const lw_kernel *kernel, size_t unit,
                  size_t units)
{
    const size_t port = lw_port_of_step(pass->run->plan, step);
    const lw_call call = lw_pass_call(pass, step, unit, units);
    /* A CPU step waits for the copies that write its inputs or read its outputs' memory. */
    if (port != LW_NONE)
        lw_pass_cross(pass, step, port);
    else if (step->device == LW_ON_GPU)
        kernel->run(kernel, &call);
    else if (!pass->space->stream || wait_for_gpu(pass->space))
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
    if (!wait_for_gpu(pass->space))
        return;
    lw_pass_deliver(pass);
    for (size_t i = 0; run->node_seconds && i < run->plan->step_count; i++)
        if (run->plan->steps[i].device == LW_ON_GPU)
            record_time(pass, &run->plan->steps[i], (double[LW_MAX_FUSED]){0},
                        run->plan->gpu->seconds_between(pass->space->stream, i, i + 1) *
                            LW_MAX(run->slowdown, 1));
}
