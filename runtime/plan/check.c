/* Holding a new plan on a GPU against the CPU, so that a fault in a kernel or a library shows. */
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "runtime/plan/driver.h"

static lw_status check_step(const lw_pass *pass, const lw_step *step, lw_error *err)
{
    const lw_plan *plan = pass->run->plan;
    const lw_node *nodes = &plan->graph.nodes[step->first_node];
    if (step->device != LW_ON_GPU || nodes->op.kind == LW_OP_COPY || *step->is_checked) {
        lw_pass_step(pass, step, step->kernel, 0, pass->units);
        return LW_OK;
    }
    lw_op ops[LW_MAX_FUSED];
    for (size_t i = 0; i < step->node_count; i++)
        ops[i] = nodes[i].op;
    const lw_call call = lw_pass_call(pass, step, 0, pass->units);
    const lw_status status = lw_gpu_run_checked((const lw_cpu_backend *)plan->backend, ops,
                                                step->node_count, step->kernel, &call, err);
    if (status != LW_OK)
        lw_error_prefix(err, "layer '%s'", lw_step_end(plan, step)->name);
    *step->is_checked = status == LW_OK;
    return status;
}

/* Made-up inputs may put an index out of range. What follows is then arbitrary, but can be checked.
 */
static lw_status take_outcome(lw_workspace *space, bool *has_fault, lw_error *err)
{
    const lw_status status = lw_workspace_outcome(space, err);
    *has_fault |= status == LW_INVALID;
    return status == LW_INVALID ? LW_OK : status;
}

static lw_status run_stepwise(lw_driver *driver, const lw_run *run, const lw_call *host,
                              bool *has_fault, lw_error *err)
{
    const lw_pass pass = {run, &driver->lanes->space, 0, run->units, *host};
    lw_status status = LW_OK;
    lw_pass_start(&pass);
    for (size_t i = 0; status == LW_OK && i < run->plan->step_count; i++) {
        status = check_step(&pass, &run->plan->steps[i], err);
        if (status == LW_OK)
            status = take_outcome(pass.space, has_fault, err);
    }
    lw_pass_finish(&pass);
    const lw_status outcome = take_outcome(pass.space, has_fault, status == LW_OK ? err : NULL);
    return status == LW_OK ? outcome : status;
}

static size_t output_bytes(const lw_plan *plan, size_t output)
{
    const lw_graph_port *port = &plan->graph.outputs[output];
    return port->is_constant ? 0 : lw_size_mul(plan->chunk, lw_port_bytes(&plan->graph, port));
}

static void **new_outputs(lw_pool *pool, const lw_plan *plan)
{
    void **outputs = lw_pool_alloc(pool, plan->graph.output_count, sizeof(void *));
    for (size_t i = 0; outputs && i < plan->graph.output_count; i++)
        if (!(outputs[i] = lw_pool_alloc(pool, output_bytes(plan, i), 1)))
            return NULL;
    return outputs;
}

static lw_status check_plan(lw_driver *driver, const lw_plan *plan, const lw_call *host,
                            lw_pool *pool, lw_error *err)
{
    void **stepwise = new_outputs(pool, plan);
    void **whole = new_outputs(pool, plan);
    lw_run run = {plan, .inputs = lw_seeded_inputs(pool, &plan->graph, plan->chunk),
                  .outputs = stepwise, .units = plan->chunk};
    if (!stepwise || !whole || !run.inputs)
        return lw_out_of_memory(err);
    bool has_fault = false;
    LW_TRY(run_stepwise(driver, &run, host, &has_fault, err));
    run.outputs = whole;
    lw_driver_run(driver, &run, host);
    LW_TRY(take_outcome(&driver->lanes->space, &has_fault, err));
    for (size_t i = 0; !has_fault && i < plan->graph.output_count; i++)
        if (memcmp(stepwise[i], whole[i], output_bytes(plan, i)) != 0)
            return lw_fail(err, LW_UNSUPPORTED,
                           "%s gives other results for the whole model than layer by layer",
                           plan->gpu->device.name);
    return LW_OK;
}

lw_status lw_driver_check(lw_driver *driver, const lw_plan *plan, const lw_call *host,
                          lw_error *err)
{
    lw_pool pool = {0};
    const lw_status status = check_plan(driver, plan, host, &pool, err);
    lw_pool_release(&pool);
    return status;
}
