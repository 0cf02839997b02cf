/* What a planner has made. Configs differ in few layers, so most weights and kernels are shared. */
#include "base/arith.h"
#include "base/error.h"
#include "runtime/plan/plan.h"

/* It owns one of a plan, packed weights and a kernel. */
typedef struct lw_cache_entry {
    struct lw_cache_entry *older, *next_in_bucket;
    size_t bucket; /* LW_NONE if it is not shared */
    lw_plan *plan;
    lw_weights *weights;
    lw_kernel *kernel;
    bool is_checked;
    lw_kernel_request request;
    lw_op ops[]; /* the request's */
} entry;

/* Only convolutions are worth sharing. Their hash leaves the shapes out, as packed weights do. */
static size_t bucket_of(const lw_planner *planner, const lw_op *op)
{
    return lw_conv_weight_count(op) > 0 ? lw_hash_filters(op) % LW_COUNT(planner->buckets)
                                        : LW_NONE;
}

static entry *add_entry(lw_planner *planner, const lw_kernel_request *request)
{
    entry *e = lw_pool_alloc(&planner->pool, 1, sizeof *e + request->op_count * sizeof(lw_op));
    if (!e)
        return NULL;
    *e = (entry){.older = planner->newest, .bucket = LW_NONE, .request = *request};
    for (size_t i = 0; i < request->op_count; i++)
        e->ops[i] = request->ops[i];
    e->request.ops = e->ops;
    if (request->op_count > 0)
        e->bucket = bucket_of(planner, e->ops);
    if (e->bucket != LW_NONE) {
        e->next_in_bucket = planner->buckets[e->bucket];
        planner->buckets[e->bucket] = e;
    }
    return planner->newest = e;
}

lw_plan *lw_planner_new_plan(lw_planner *planner)
{
    entry *e = add_entry(planner, &(lw_kernel_request){0});
    return e ? e->plan = lw_pool_alloc(&planner->pool, 1, sizeof *e->plan) : NULL;
}

static bool is_same_choice(lw_choice a, lw_choice b)
{
    return a.algorithm == b.algorithm && a.precision == b.precision && a.tile == b.tile &&
           a.halved_axis == b.halved_axis && a.is_full_range == b.is_full_range &&
           a.is_lossless == b.is_lossless && a.is_rotated == b.is_rotated;
}

static bool has_kernel(const entry *e, const lw_kernel_request *request)
{
    bool same =
        e->kernel && e->request.op_count == request->op_count && e->request.batch >= request->batch;
    for (size_t i = 0; same && i < request->op_count; i++)
        same = is_same_choice(e->request.choices[i], request->choices[i]) &&
               lw_op_equal(&e->ops[i], &request->ops[i]);
    return same;
}

/* Of the knobs and the window, only filter sampling and the columns' dilation bear on packing. So
 * does a quantised input. */
static bool has_weights(const entry *e, const lw_kernel_request *request)
{
    const lw_op *a = e->ops;
    const lw_op *b = request->ops;
    const bool samples =
        a->knobs.subsampling == LW_SAMPLE_FILTER || b->knobs.subsampling == LW_SAMPLE_FILTER;
    return e->weights && is_same_choice(e->request.choices[0], request->choices[0]) &&
           (!samples || lw_knobs_equal(&a->knobs, &b->knobs)) &&
           (a->conv.input_levels.scale > 0) == (b->conv.input_levels.scale > 0) &&
           a->conv.columns.dilation == b->conv.columns.dilation && lw_have_same_filters(a, b);
}

static const entry *find(const lw_planner *planner, const lw_kernel_request *request,
                         bool (*serves)(const entry *, const lw_kernel_request *))
{
    const size_t bucket = bucket_of(planner, request->ops);
    for (; planner && bucket != LW_NONE; planner = planner->lender)
        for (const entry *e = planner->buckets[bucket]; e; e = e->next_in_bucket)
            if (e->request.stream == request->stream && serves(e, request))
                return e;
    return NULL;
}

static bool has_filters(const entry *e, const lw_kernel_request *request)
{
    return e->weights && lw_have_same_filters(e->ops, request->ops);
}

/* An entry points to its op's filters. So one for the keeper must get filters that last. */
static lw_planner *choose_owner(lw_planner *planner, const lw_kernel_request *single, lw_op *op)
{
    const entry *known = planner->keeper ? find(planner->keeper, single, has_filters) : NULL;
    if (known) {
        op->conv.weights = known->ops->conv.weights;
        op->conv.stored = known->ops->conv.stored;
        op->conv.bias = known->ops->conv.bias;
        return planner->keeper;
    }
    if (!planner->keeper || !planner->gives_new_filters)
        return planner;
    planner->has_given_filters = true;
    return planner->keeper;
}

static lw_status find_weights(lw_planner *planner, const lw_backend *backend,
                              lw_kernel_request *request, size_t index, lw_error *err)
{
    lw_op op = request->ops[index];
    const lw_kernel_request single = {&op, 1, .stream = request->stream,
                                      .choices = {request->choices[index]}};
    const entry *found = find(planner, &single, has_weights);
    if (!found && backend->pack && op.kind == LW_OP_CONV) {
        entry *e = add_entry(choose_owner(planner, &single, &op), &single);
        if (!e)
            return lw_out_of_memory(err);
        LW_TRY(
            lw_backend_pack(backend, &op, single.choices[0], request->allocator, &e->weights, err));
        found = e;
    }
    request->weights[index] = found ? found->weights : NULL;
    return LW_OK;
}

lw_status lw_planner_kernel(lw_planner *planner, const lw_backend *backend,
                            lw_kernel_request request, const lw_kernel **out, bool **is_checked,
                            lw_error *err)
{
    const entry *found = find(planner, &request, has_kernel);
    if (!found) {
        for (size_t i = 0; i < request.op_count; i++)
            LW_TRY(find_weights(planner, backend, &request, i, err));
        entry *e = add_entry(planner, &request);
        if (!e)
            return lw_out_of_memory(err);
        LW_TRY(request.ops->kind == LW_OP_COPY
                   ? lw_gpu_bind_copy(&request, &e->kernel, err)
                   : lw_backend_bind(backend, &request, &e->kernel, err));
        found = e;
    }
    *out = found->kernel;
    if (is_checked)
        *is_checked = &((entry *)found)->is_checked;
    return LW_OK;
}

size_t lw_planner_bytes(const lw_planner *planner)
{
    size_t bytes = lw_pool_bytes(&planner->pool);
    for (const entry *e = planner->newest; e; e = e->older)
        bytes += e->kernel    ? lw_pool_bytes(&e->kernel->pool)
                 : e->weights ? lw_pool_bytes(&e->weights->pool)
                 : e->plan    ? lw_pool_bytes(&e->plan->graph.pool)
                              : 0;
    return bytes;
}

void lw_planner_undo(lw_planner *planner, const entry *kept)
{
    for (; planner->newest != kept; planner->newest = planner->newest->older) {
        const entry *e = planner->newest;
        if (e->bucket != LW_NONE)
            planner->buckets[e->bucket] = e->next_in_bucket;
        lw_kernel_destroy(e->kernel);
        lw_weights_destroy(e->weights);
        if (e->plan)
            lw_pool_release(&e->plan->graph.pool);
    }
}

void lw_planner_release(lw_planner *planner)
{
    lw_planner_undo(planner, NULL);
    lw_pool_release(&planner->pool);
}
