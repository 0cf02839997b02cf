#include "sched/threads/thread_pool.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/text.h"
#include "sched/host_memory.h"
#include "sched/limits.h"

static void stop_threads(lw_thread_pool *thread_pool)
{
    lw_priority_stop(thread_pool->priority);
    thread_pool->priority = NULL;
    for (int i = 0; thread_pool->workers && i < thread_pool->team.size; i++) {
        lw_worker_stop(thread_pool->workers[i].thread);
        thread_pool->workers[i].thread = NULL;
    }
}

lw_status lw_thread_pool_start_worker(lw_thread_pool *thread_pool, size_t index, lw_error *err)
{
    lw_thread *member = &thread_pool->workers[index];
    const lw_worker_setup setup = {thread_pool->leaves[member->leaf].name, (int)index,
                                   CPU_COUNT(&member->cpus) > 0 ? &member->cpus : NULL,
                                   thread_pool->spin_seconds};
    return member->thread ? LW_OK : lw_worker_start(setup, &member->thread, err);
}

static lw_status start_threads(lw_thread_pool *thread_pool, lw_error *err)
{
    pthread_t threads[LW_MAX_THREADS];
    const size_t helpers = thread_pool->options.nodes ? 0 : (size_t)thread_pool->team.size - 1;
    stop_threads(thread_pool);
    for (size_t i = 1; i <= helpers; i++) {
        LW_TRY(lw_thread_pool_start_worker(thread_pool, i, err));
        threads[i - 1] = lw_worker_thread(thread_pool->workers[i].thread);
    }
    if (thread_pool->options.is_realtime)
        LW_TRY(lw_priority_start(threads, helpers, &thread_pool->priority, err));
    thread_pool->process = getpid();
    return LW_OK;
}

static lw_status list_leaves(lw_thread_pool *thread_pool, lw_error *err)
{
    const lw_devices *tree = thread_pool->options.tree;
    lw_tree_node *const *nodes = thread_pool->options.nodes;
    thread_pool->leaf_count = (size_t)thread_pool->options.threads;
    if (tree)
        LW_TRY(lw_count_leaves(tree->root, &thread_pool->leaf_count, err));
    thread_pool->leaves =
        lw_pool_alloc(&thread_pool->pool, thread_pool->leaf_count, sizeof *thread_pool->leaves);
    if (!thread_pool->leaves)
        return lw_out_of_memory(err);
    const lw_tree_node *node = NULL;
    size_t workers = 0;
    for (size_t i = 0; i < thread_pool->leaf_count; workers += thread_pool->leaves[i++].width) {
        char name[32];
        snprintf(name, sizeof name, "thread%zu", i);
        node = nodes ? nodes[i] : tree ? lw_next_leaf(tree->root, node) : NULL;
        thread_pool->leaves[i] = (lw_thread_leaf){
            lw_pool_string(&thread_pool->pool, node ? node->about.name : name),
            node,
            workers,
            node && !nodes && !node->device ? (size_t)LW_MAX(CPU_COUNT(&node->cpus), 1) : 1,
            node ? node->device : NULL,
            thread_pool->device_count};
        thread_pool->device_count += thread_pool->leaves[i].device != NULL;
        if (!thread_pool->leaves[i].name)
            return lw_out_of_memory(err);
    }
    if (workers > LW_MAX_THREADS && !nodes)
        return lw_fail(err, LW_INVALID, "%zu threads are more than %d", workers, LW_MAX_THREADS);
    thread_pool->team = (lw_team){.size = (int)workers, .run = lw_parallel_for};
    return LW_OK;
}

static bool allocate_lists(lw_thread_pool *thread_pool)
{
    lw_pool *pool = &thread_pool->pool;
    const size_t leaves = thread_pool->leaf_count;
    thread_pool->workers =
        lw_pool_alloc(pool, (size_t)thread_pool->team.size, sizeof *thread_pool->workers);
    thread_pool->batch_shares = lw_pool_alloc(pool, leaves, sizeof(uint64_t));
    thread_pool->shares_left = lw_pool_alloc(pool, leaves, sizeof(uint64_t));
    thread_pool->shares = lw_pool_alloc(pool, leaves, sizeof(uint64_t));
    thread_pool->rates = lw_pool_alloc(pool, leaves, sizeof(double));
    thread_pool->batch_units = lw_pool_alloc(pool, leaves, sizeof(double));
    return thread_pool->workers && thread_pool->batch_shares && thread_pool->shares_left &&
           thread_pool->shares && thread_pool->rates && thread_pool->batch_units &&
           lw_speeds_start(&thread_pool->speeds, pool, leaves);
}

static lw_status set_up(lw_thread_pool *thread_pool, lw_error *err)
{
    const lw_thread_pool_options *options = &thread_pool->options;
    LW_TRY(lw_split_parse(&thread_pool->pool, options->split ? options->split : "auto",
                          lw_environment("GECKO_POLICY"), &thread_pool->split, err));
    LW_TRY(list_leaves(thread_pool, err));
    if (!allocate_lists(thread_pool))
        return lw_out_of_memory(err);
    for (size_t i = 0; i < thread_pool->leaf_count; i++) {
        const lw_thread_leaf *leaf = &thread_pool->leaves[i];
        const lw_tree_node *node = leaf->node;
        thread_pool->speeds.list[i].weight = (double)leaf->width;
        for (size_t k = leaf->first_worker; k < leaf->first_worker + leaf->width; k++) {
            thread_pool->workers[k].leaf = i;
            thread_pool->workers[k].cpus = node && !node->device ? node->cpus : options->cpus;
        }
    }
    /* Spin across the gaps in a batch, unless CPUs are oversubscribed: that delays others. */
    const double spin_seconds = 1e-3;
    const int cpus = CPU_COUNT(&options->cpus) > 0
                         ? LW_MIN(CPU_COUNT(&options->cpus), lw_usable_cpus())
                         : lw_usable_cpus();
    thread_pool->spin_seconds =
        options->never_spins || thread_pool->team.size > cpus ? 0 : spin_seconds;
    return start_threads(thread_pool, err);
}

lw_status lw_thread_pool_create(lw_thread_pool_options options, lw_thread_pool **out, lw_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return lw_out_of_memory(err);
    (*out)->options = options;
    (*out)->pool.allocator = &lw_host_allocator;
    const lw_status status = set_up(*out, err);
    if (status != LW_OK) {
        lw_thread_pool_destroy(*out);
        *out = NULL;
    }
    return status;
}

void lw_thread_pool_destroy(lw_thread_pool *thread_pool)
{
    if (!thread_pool)
        return;
    stop_threads(thread_pool);
    lw_pool_release(&thread_pool->pool);
    free(thread_pool);
}

lw_status lw_thread_pool_enter(lw_thread_pool *thread_pool, lw_error *err)
{
    const lw_thread_pool_options *options = &thread_pool->options;
    const bool has_threads = thread_pool->team.size > 1 || options->is_realtime || options->nodes;
    if (has_threads && thread_pool->process != getpid())
        LW_TRY(start_threads(thread_pool, err));
    const cpu_set_t *cpus = &thread_pool->workers->cpus;
    thread_pool->has_moved_caller =
        !options->nodes && CPU_COUNT(cpus) > 0 &&
        sched_getaffinity(0, sizeof *cpus, &thread_pool->callers_cpus) == 0 &&
        !CPU_EQUAL(cpus, &thread_pool->callers_cpus) &&
        sched_setaffinity(0, sizeof *cpus, cpus) == 0;
    if (thread_pool->priority)
        lw_priority_raise(thread_pool->priority);
    return LW_OK;
}

void lw_thread_pool_leave(const lw_thread_pool *thread_pool)
{
    if (thread_pool->has_moved_caller)
        sched_setaffinity(0, sizeof(cpu_set_t), &thread_pool->callers_cpus);
    if (thread_pool->priority)
        lw_priority_lower(thread_pool->priority);
}
