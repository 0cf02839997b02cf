/* Choosing a balancer's devices, and giving them workers. */
#include "sched/balancer/balancer.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/options.h"

/* Lists the selected leaves: GPUs, then accelerators, then CPUs. Returns their number. */
static size_t list_leaves(const lw_devices *tree, unsigned mask, lw_tree_node **leaves)
{
    static const struct {
        unsigned bit;
        lw_location_kind kind;
    } order[] = {
        {LW_USE_GPUS, LW_GPU}, {LW_USE_ACCELERATORS, LW_ACCELERATOR}, {LW_USE_CPUS, LW_CPU}};
    size_t count = 0;
    for (size_t i = 0; i < LW_COUNT(order); i++)
        for (lw_tree_node *leaf = NULL; (leaf = lw_next_leaf(tree->root, leaf));)
            if (mask & order[i].bit &&
                (leaf->device ? leaf->device->kind : LW_CPU) == order[i].kind)
                leaves[count++] = leaf;
    return count;
}

/* Drops a CPU leaf for each device, to run its driver thread, but keeps one. Returns the count. */
static size_t reserve_driver_cpus(lw_tree_node *const *leaves, size_t count)
{
    size_t devices = 0;
    while (devices < count && leaves[devices]->device)
        devices++;
    return devices == count ? count : LW_MAX(count - devices, devices + 1);
}

static lw_status add_worker(lw_balancer *b, lw_tree_node *leaf, bool gpu_in_place, lw_error *err)
{
    lw_balanced_worker *worker = &b->workers[b->count++];
    const lw_device *device = leaf->device;
    worker->leaf = leaf;
    if (device && device->opencl)
        LW_TRY(device->opencl->connect(device, &worker->connection, err));
    const bool in_place = device ? gpu_in_place && device->shares_ram : !gpu_in_place;
    worker->mirrors = lw_mirrors_init(worker->connection ? worker->connection : device, in_place);
    return LW_OK;
}

static lw_status create_thread_pool(lw_balancer *b, lw_error *err)
{
    lw_tree_node **nodes = lw_pool_alloc(&b->pool, b->count, sizeof(lw_tree_node *));
    if (!nodes)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < b->count; i++)
        nodes[i] = b->workers[i].leaf;
    const lw_thread_pool_options options = {
        .threads = (int)b->count, .nodes = nodes, .never_spins = true};
    return lw_thread_pool_create(options, &b->thread_pool, err);
}

static lw_status start_workers(lw_balancer *b, const lw_balancer_options *options, lw_error *err)
{
    size_t count = 0;
    if (options->clones < 1 || options->max_workers < 1)
        return lw_fail(err, LW_INVALID, "%d clones and at most %d workers leave none",
                       options->clones, options->max_workers);
    LW_TRY(lw_count_leaves(b->tree->root, &count, err));
    lw_tree_node **leaves = lw_pool_alloc(&b->pool, count, sizeof(lw_tree_node *));
    const size_t most = LW_MIN(count * (size_t)options->clones, (size_t)options->max_workers);
    b->workers = lw_pool_alloc(&b->pool, most, sizeof *b->workers);
    if (!leaves || !b->workers)
        return lw_out_of_memory(err);
    count = list_leaves(b->tree, options->mask, leaves);
    if (count == 0 || options->index < -1 || options->index >= (int)count)
        return lw_fail(err, LW_INVALID,
                       "the mask %u selects %zu leaves of %s, so the index %d finds none",
                       options->mask, count, b->tree->source, options->index);
    leaves += LW_MAX(options->index, 0);
    count = options->index < 0 ? reserve_driver_cpus(leaves, count) : 1;

    bool gpu_in_place = false;
    for (size_t i = 0; i < count; i++)
        gpu_in_place |=
            options->gpu_shares_ram && leaves[i]->device && leaves[i]->device->shares_ram;
    for (size_t clone = 0; clone < LW_MIN((size_t)options->clones, most); clone++)
        for (size_t i = 0; i < count && b->count < most; i++)
            if (clone == 0 || (leaves[i]->device && !leaves[i]->device->shares_ram))
                LW_TRY(add_worker(b, leaves[i], gpu_in_place, err));
    return create_thread_pool(b, err);
}

lw_status lw_balancer_create(lw_devices *devices, const lw_balancer_options *options,
                             lw_balancer **out, lw_error *err)
{
    *out = NULL;
    lw_balancer_options merged = LW_BALANCER_OPTIONS_INIT;
    LW_TRY(lw_options_merge(&merged, options, err));
    lw_balancer *balancer = calloc(1, sizeof *balancer);
    if (!balancer)
        return lw_out_of_memory(err);
    balancer->tree = devices;
    pthread_mutex_lock(&devices->lock);
    const lw_status status = start_workers(balancer, &merged, err);
    pthread_mutex_unlock(&devices->lock);
    if (status == LW_OK)
        *out = balancer;
    else
        lw_balancer_destroy(balancer);
    return status;
}

void lw_balancer_destroy(lw_balancer *balancer)
{
    if (!balancer)
        return;
    lw_thread_pool_destroy(balancer->thread_pool);
    for (size_t i = 0; i < balancer->count; i++) {
        lw_balanced_worker *worker = &balancer->workers[i];
        lw_mirrors_release(&worker->mirrors);
        if (worker->connection)
            worker->connection->opencl->close(worker->connection);
    }
    lw_pool_release(&balancer->pool);
    free(balancer);
}

const lw_location *lw_balancer_worker(const lw_balancer *balancer, size_t index)
{
    return index < balancer->count ? &balancer->workers[index].leaf->about : NULL;
}
