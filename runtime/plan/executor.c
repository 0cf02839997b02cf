#include "runtime/plan/executor.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"

lw_status lw_executor_init(lw_executor *executor, lw_thread_pool *thread_pool,
                           const lw_allocator *allocator, size_t batch, lw_error *err)
{
    *executor = (lw_executor){
        thread_pool, allocator,
        .workspaces = calloc((size_t)thread_pool->team.size, sizeof *executor->workspaces)};
    if (!executor->workspaces)
        return lw_out_of_memory(err);
    executor->workspaces[executor->workspace_count++] = lw_empty_workspace(allocator, NULL);
    return lw_executor_widen(executor, batch, err);
}

lw_status lw_executor_widen(lw_executor *executor, size_t batch, lw_error *err)
{
    const lw_thread_pool *thread_pool = executor->thread_pool;
    const size_t workers = (size_t)thread_pool->team.size;
    const bool shares_chunks =
        batch >= workers || thread_pool->device_count > 0 || lw_is_fixed_split(&thread_pool->split);
    executor->batch = LW_MAX(executor->batch, batch);
    for (size_t i = executor->workspace_count; shares_chunks && i < workers; i++) {
        if (lw_workspace_create_like(&executor->workspaces[i], executor->workspaces))
            continue;
        while (i-- > executor->workspace_count)
            lw_workspace_release(&executor->workspaces[i]);
        return lw_out_of_memory(err);
    }
    executor->workspace_count = shares_chunks ? workers : executor->workspace_count;
    return LW_OK;
}

void lw_executor_shrink(lw_executor *executor)
{
    for (size_t i = 0; i < executor->workspace_count; i++)
        lw_workspace_release(&executor->workspaces[i]);
    lw_buffer_release(&executor->scratch, executor->allocator);
    executor->scratch_stride = 0;
}

void lw_executor_release(lw_executor *executor)
{
    lw_executor_shrink(executor);
    free(executor->workspaces);
}

lw_status lw_executor_reserve(lw_executor *executor, const lw_plan *plan, size_t driver,
                              lw_error *err)
{
    const size_t stride = LW_MAX(executor->scratch_stride,
                                 lw_round_up(plan->scratch_bytes[LW_ON_CPU], LW_CACHE_LINE));
    if (!lw_buffer_reserve(&executor->scratch,
                           lw_size_mul(stride, (size_t)executor->thread_pool->team.size),
                           executor->allocator))
        return lw_fail(err, LW_NO_MEMORY, "out of memory for %zu bytes of scratch a thread",
                       stride);
    executor->scratch_stride = stride;
    if (plan->gpu)
        return lw_driver_reserve(&executor->drivers[driver], plan, executor->batch, err);
    for (size_t i = 0; i < executor->workspace_count; i++)
        LW_TRY(lw_workspace_reserve(&executor->workspaces[i], plan, err));
    return LW_OK;
}

lw_status lw_executor_check(const lw_executor *executor, const lw_plan *plan, size_t driver,
                            lw_error *err)
{
    const lw_call host = {.team = &lw_serial_team, .scratch = executor->scratch.data};
    return plan->gpu ? lw_driver_check(&executor->drivers[driver], plan, &host, err) : LW_OK;
}

bool lw_executor_reserve_handover(lw_executor *executor, size_t bytes)
{
    bool has_room = true;
    for (size_t i = 0; has_room && i < executor->workspace_count; i++)
        has_room = lw_buffer_reserve(&executor->workspaces[i].handover, bytes, executor->allocator);
    return has_room;
}

/* The threads' workspaces, and then the lanes'. NULL after the last. */
static lw_workspace *workspace_at(const lw_executor *executor, size_t index)
{
    const size_t lane = index - executor->workspace_count;
    if (index < executor->workspace_count)
        return &executor->workspaces[index];
    return lane < executor->driver_count * LW_LANE_COUNT
               ? &executor->drivers[lane / LW_LANE_COUNT].lanes[lane % LW_LANE_COUNT].space
               : NULL;
}

size_t lw_executor_bytes(const lw_executor *executor)
{
    size_t bytes = 0;
    const lw_workspace *space = NULL;
    for (size_t i = 0; (space = workspace_at(executor, i)); i++)
        bytes += space->arenas[space->stream ? LW_ON_GPU : LW_ON_CPU].bytes;
    return bytes;
}

typedef struct chunking {
    const lw_executor *executor;
    const lw_run *run;
    const lw_team *inner_team;
} chunking;

static void run_chunk(void *context, size_t first, size_t units, int worker)
{
    const chunking *c = context;
    const lw_executor *executor = c->executor;
    const lw_thread_pool *pool = executor->thread_pool;
    const lw_thread_leaf *leaf = &pool->leaves[pool->workers[worker].leaf];
    const lw_pass pass = {
        c->run,
        &executor->workspaces[worker],
        c->run->first_unit + first,
        units,
        {.team = c->inner_team,
         .scratch = (char *)executor->scratch.data + (size_t)worker * executor->scratch_stride,
         .scratch_stride = executor->scratch_stride}};
    lw_run part = *c->run;
    const bool on_leaf = leaf->device && part.gpu_plans;
    if (!on_leaf && !part.plan->gpu) {
        lw_pass_run_part(&pass);
        return;
    }
    part.plan = on_leaf ? part.gpu_plans[leaf->device_place] : part.plan;
    part.first_unit = pass.first_unit;
    part.units = units;
    lw_driver_run(&executor->drivers[on_leaf ? leaf->device_place : 0], &part, &pass.host);
}

/*
 * With a chunk each, every worker loads all the weights. With shared ops, all synchronise after
 * each.
 */
static bool is_better_side_by_side(const lw_plan *plan, size_t units, size_t workers)
{
    const double barrier_cycles = 3000;
    const double sharing_overhead = 1.1;
    if (units < workers)
        return false;
    const size_t each = lw_ceil_div(units, workers);
    const double side_by_side =
        (double)each * plan->unit_cost + (double)lw_ceil_div(each, plan->chunk) * plan->call_cost;
    const double whole =
        (double)units * plan->unit_cost + (double)lw_ceil_div(units, plan->chunk) * plan->call_cost;
    double barriers = 0;
    for (size_t i = 0; i < plan->step_count; i++)
        barriers += (double)lw_ceil_div(units, plan->steps[i].group);
    return side_by_side <= whole * sharing_overhead / (double)workers + barriers * barrier_cycles;
}

void lw_executor_run(const lw_executor *executor, const lw_run *run)
{
    const lw_plan *plan = run->plan;
    lw_thread_pool *thread_pool = executor->thread_pool;
    const size_t size = (size_t)thread_pool->team.size;
    const bool side_by_side = run->gpu_plans || (!plan->gpu && executor->workspace_count > 1 &&
                                                 (lw_is_fixed_split(&thread_pool->split) ||
                                                  is_better_side_by_side(plan, run->units, size)));
    const size_t workers = side_by_side ? LW_MIN(size, run->units) : 1;
    chunking c = {executor, run, side_by_side ? &lw_serial_team : &thread_pool->team};
    const lw_chunked_job work = {run->units, plan->chunk, !run->in_batch,
                                 run_chunk,  &c,          .uses_devices = run->gpu_plans != NULL};
    if (side_by_side) {
        lw_thread_pool_run_chunks(thread_pool, &work);
    } else {
        const size_t chunks =
            plan->gpu ? 1 : lw_ceil_div(run->units, plan->chunk); /* a driver cuts its own */
        for (size_t i = 0; i < chunks; i++) {
            const size_t first = run->units * i / chunks;
            run_chunk(&c, first, run->units * (i + 1) / chunks - first, 0);
        }
        if (!run->part.end || run->part.is_last)
            lw_thread_pool_count_joint_work(thread_pool, &work);
    }

    const lw_workspace *space = NULL;
    for (size_t i = 0; run->node_seconds && (space = workspace_at(executor, i)); i++) {
        double *seconds = space->node_seconds.data;
        for (size_t node = 0;
             node < LW_MIN(plan->source->node_count, space->node_seconds.bytes / sizeof *seconds);
             node++) {
            run->node_seconds[node] += seconds[node] / (double)workers;
            seconds[node] = 0;
        }
    }
}

lw_status lw_executor_outcome(const lw_executor *executor, lw_error *err)
{
    lw_status status = LW_OK;
    lw_workspace *space = NULL;
    for (size_t i = 0; (space = workspace_at(executor, i)); i++) {
        const lw_status own = lw_workspace_outcome(space, status == LW_OK ? err : NULL);
        status = status == LW_OK ? own : status;
    }
    return status;
}
