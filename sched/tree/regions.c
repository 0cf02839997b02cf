#include "sched/tree/regions.h"

#include <stdlib.h>

#include "base/options.h"
#include "base/random.h"
#include "sched/threads/thread_pool.h"
#include "sched/tree/variables.h"

typedef struct lw_running_region {
    lw_pool pool;
    lw_devices *tree;
    lw_region request; /* with its own copy of the variable list */
    lw_split split;
    lw_tree_node *target;
    size_t leaf_count, entered, unfinished;
    lw_share *shares;
    uint64_t *counts;
    void **data;
} running_region;

lw_status lw_body_for(const lw_body *body, const lw_tree_node *leaf, lw_share_fn **out,
                      lw_error *err)
{
    const lw_location_kind kind = leaf->device ? leaf->device->kind : LW_CPU;
    *out = kind == LW_CPU ? body->cpu : kind == LW_GPU ? body->gpu : body->accelerator;
    return *out ? LW_OK
                : lw_fail(err, LW_INVALID, "there is no function for the %s '%s'",
                          kind == LW_CPU   ? "CPU"
                          : kind == LW_GPU ? "GPU"
                                           : "accelerator",
                          leaf->about.name);
}

/* The tree's thread pool has a worker for each leaf that computes. */
static lw_status enter_thread_pool(lw_devices *tree, lw_error *err)
{
    if (tree->thread_pool)
        return lw_thread_pool_enter(tree->thread_pool, err);
    lw_tree_node **leaves = lw_pool_alloc(&tree->pool, tree->node_count, sizeof(lw_tree_node *));
    if (!leaves)
        return lw_out_of_memory(err);
    size_t count = 0;
    for (lw_tree_node *leaf = NULL; (leaf = lw_next_leaf(tree->root, leaf));)
        if (lw_computes(leaf->about.kind))
            leaves[leaf->thread = count++] = leaf;
    const lw_thread_pool_options options = {
        .threads = (int)count, .nodes = leaves, .never_spins = true};
    return lw_thread_pool_create(options, &tree->thread_pool, err);
}

static void end_region(running_region *r)
{
    while (r->entered > 0)
        lw_variable_leave(r->request.variables[--r->entered]);
    lw_pool_release(&r->pool);
    free(r);
}

static void run_share(void *context, int worker)
{
    (void)worker;
    const lw_share *share = context;
    lw_tree_node *leaf = lw_node_of(share->leaf);
    running_region *r = leaf->region;
    lw_devices *tree = r->tree;
    lw_share_fn *body = NULL;
    if (leaf->device)
        leaf->device->enter(leaf->device);
    if (lw_body_for(&r->request.body, leaf, &body, NULL) == LW_OK)
        body(share);
    if (leaf->device)
        leaf->device->leave(leaf->device);
    pthread_mutex_lock(&tree->lock);
    leaf->is_working = false;
    if (--r->unfinished == 0)
        end_region(r);
    pthread_cond_broadcast(&tree->changed);
    pthread_mutex_unlock(&tree->lock);
}

static lw_status find_target(running_region *r, lw_error *err)
{
    const lw_region *request = &r->request;
    r->target = NULL;
    if (request->target)
        LW_TRY(lw_tree_find(r->tree, request->target, &r->target, err));
    for (size_t i = 0; i < request->variable_count; i++) {
        const lw_variable *v = r->tree->variables;
        while (v && v != request->variables[i])
            v = v->next;
        if (!v)
            return lw_fail(err, LW_INVALID, "variable %zu is not one of this tree's", i);
        lw_tree_node *home = v->distance < 0 ? v->storage.location : NULL;
        if (!home || (r->target && lw_is_at_or_above(home, r->target)))
            continue;
        if (r->target && (request->target || !lw_is_at_or_above(r->target, home)))
            return lw_fail(err, LW_INVALID,
                           request->target
                               ? "variable %zu is at '%s', which not all of '%s' can see"
                               : "variable %zu is at '%s', on another branch than '%s'",
                           i, home->about.name, r->target->about.name);
        r->target = home;
    }
    if (!r->target)
        return lw_fail(err, LW_INVALID, "a region needs a target, or a variable at a location");
    if (!lw_is_at_or_above(r->tree->root, r->target))
        return lw_fail(err, LW_INVALID, "'%s' is outside the tree", r->target->about.name);
    return lw_count_leaves(r->target, &r->leaf_count, err);
}

static size_t count_free(const lw_tree_node *top, bool *all)
{
    size_t free_leaves = 0;
    *all = true;
    for (const lw_tree_node *leaf = NULL; (leaf = lw_next_leaf(top, leaf));) {
        free_leaves += lw_is_free(leaf);
        *all &= lw_is_free(leaf);
    }
    return free_leaves;
}

/* The tree and the variables may change during a wait, so the target is found again after each. */
static lw_status await_leaves(running_region *r, size_t *free_leaves, lw_error *err)
{
    for (;; pthread_cond_wait(&r->tree->changed, &r->tree->lock)) {
        LW_TRY(find_target(r, err));
        bool can_start = false;
        *free_leaves = count_free(r->target, &can_start);
        can_start |= r->split.kind == LW_SPLIT_ANY && *free_leaves > 0;
        for (size_t i = 0; i < r->request.variable_count; i++)
            can_start &= !lw_variable_is_contested(r->request.variables[i], r->target);
        if (can_start)
            return LW_OK;
    }
}

static lw_status assign_shares(running_region *r, uint64_t count, size_t free_leaves, lw_error *err)
{
    r->shares = lw_pool_alloc(&r->pool, r->leaf_count, sizeof *r->shares);
    r->counts = lw_pool_alloc(&r->pool, r->leaf_count, sizeof *r->counts);
    if (!r->shares || !r->counts)
        return lw_out_of_memory(err);
    if (r->split.kind != LW_SPLIT_ANY)
        lw_split_shares(&r->split, r->target, count, r->counts, r->leaf_count);
    size_t drawn = lw_scale(free_leaves, lw_random_bits(&r->tree->random) >> 1, (uint64_t)1 << 63);
    const int step = r->request.descending ? -1 : 1;
    uint64_t first = (uint64_t)r->request.from;
    size_t i = 0;
    for (lw_tree_node *leaf = NULL; (leaf = lw_next_leaf(r->target, leaf)); i++) {
        if (r->split.kind == LW_SPLIT_ANY && lw_is_free(leaf) && drawn-- == 0)
            r->counts[i] = count;
        r->shares[i] = (lw_share){
            (int64_t)first, (int64_t)r->counts[i], step, &leaf->about, i, r->request.context,
            r->data};
        first += step > 0 ? r->counts[i] : -r->counts[i];
        if (r->counts[i] > 0 || r->split.kind == LW_SPLIT_ANY)
            LW_TRY(lw_body_for(&r->request.body, leaf, &(lw_share_fn *){NULL}, err));
        if (r->counts[i] > 0)
            LW_TRY(lw_thread_pool_start_worker(r->tree->thread_pool, leaf->thread, err));
    }
    return LW_OK;
}

static lw_status count_iterations(const lw_region *loop, uint64_t *out, lw_error *err)
{
    const int64_t low = loop->descending ? loop->to : loop->from;
    const int64_t high = loop->descending ? loop->from : loop->to;
    const uint64_t span = (uint64_t)high - (uint64_t)low;
    *out = high < low ? 0 : span + loop->inclusive;
    if (high >= low && span > (uint64_t)INT64_MAX - loop->inclusive)
        return lw_fail(err, LW_INVALID, "a loop from %lld to %lld has too many iterations to count",
                       (long long)loop->from, (long long)loop->to);
    return LW_OK;
}

static lw_status start(running_region *r, lw_error *err)
{
    lw_region *request = &r->request;
    uint64_t count = 0;
    size_t free_leaves = 0;
    request->variables =
        lw_pool_copy(&r->pool, request->variables, request->variable_count, sizeof(lw_variable *));
    r->data = lw_pool_alloc(&r->pool, request->variable_count, sizeof(void *));
    if (!request->variables || !r->data)
        return lw_out_of_memory(err);
    LW_TRY(lw_split_parse(&r->pool, request->policy ? request->policy : "static",
                          r->tree->runtime_policy, &r->split, err));
    if (!lw_is_fixed_split(&r->split))
        return lw_fail(err, LW_INVALID, "a region's split is fixed; a balancer goes by speed");
    LW_TRY(count_iterations(request, &count, err));
    if (count == 0)
        return find_target(r, err);
    LW_TRY(lw_split_check(&r->split, count, err));
    LW_TRY(await_leaves(r, &free_leaves, err));
    LW_TRY(enter_thread_pool(r->tree, err));
    LW_TRY(assign_shares(r, count, free_leaves, err));
    for (; r->entered < request->variable_count; r->entered++) {
        LW_TRY(lw_variable_enter(request->variables[r->entered], r->target, err));
        r->data[r->entered] = request->variables[r->entered]->storage.data;
    }
    for (lw_share *share = r->shares; share < r->shares + r->leaf_count; share++) {
        lw_tree_node *leaf = lw_node_of(share->leaf);
        if (share->count == 0)
            continue;
        leaf->is_working = true;
        leaf->region = r;
        r->unfinished++;
        lw_worker_post(r->tree->thread_pool->workers[leaf->thread].thread, run_share, share);
    }
    return LW_OK;
}

lw_status lw_region_start(lw_devices *devices, const lw_region *region, lw_error *err)
{
    lw_region request = LW_REGION_INIT;
    LW_TRY(lw_options_merge(&request, region, err));
    running_region *r = calloc(1, sizeof *r);
    if (!r)
        return lw_out_of_memory(err);
    r->tree = devices;
    r->request = request;
    pthread_mutex_lock(&devices->lock);
    const lw_status status = start(r, err);
    if (r->unfinished == 0)
        end_region(r);
    pthread_mutex_unlock(&devices->lock);
    return status;
}

lw_status lw_devices_acquire(lw_devices *devices, const char *location, lw_error *err)
{
    lw_tree_node *top = NULL;
    bool are_free = false;
    pthread_mutex_lock(&devices->lock);
    const lw_status status = lw_tree_find(devices, location, &top, err);
    while (top && (count_free(top, &are_free) == 0 || !are_free))
        pthread_cond_wait(&devices->changed, &devices->lock);
    for (lw_tree_node *leaf = NULL; top && (leaf = lw_next_leaf(top, leaf));)
        leaf->is_acquired = true;
    pthread_mutex_unlock(&devices->lock);
    return status;
}

lw_status lw_devices_release(lw_devices *devices, const char *leaf, lw_error *err)
{
    lw_tree_node *node = NULL;
    pthread_mutex_lock(&devices->lock);
    lw_status status = lw_tree_find(devices, leaf, &node, err);
    if (node && node->about.first_child)
        status = lw_fail(err, LW_INVALID, "'%s' is no leaf", node->about.name);
    else if (node)
        node->is_acquired = false;
    pthread_cond_broadcast(&devices->changed);
    pthread_mutex_unlock(&devices->lock);
    return status;
}

static bool has_work(const lw_tree_node *top)
{
    const lw_tree_node *leaf = NULL;
    while ((leaf = lw_next_leaf(top, leaf)) && !leaf->is_working)
        continue;
    return leaf != NULL;
}

lw_status lw_devices_wait(lw_devices *devices, const char *location, lw_error *err)
{
    lw_tree_node *top = NULL;
    pthread_mutex_lock(&devices->lock);
    const lw_status status = lw_tree_find(devices, location, &top, err);
    while (top && has_work(top))
        pthread_cond_wait(&devices->changed, &devices->lock);
    for (lw_tree_node *leaf = NULL; top && (leaf = lw_next_leaf(top, leaf));)
        leaf->is_acquired = false;
    pthread_cond_broadcast(&devices->changed);
    pthread_mutex_unlock(&devices->lock);
    return status;
}
