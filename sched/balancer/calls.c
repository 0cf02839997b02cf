/* Running a call on a balancer's workers: split by their speeds, or from a shared queue. */
#include <string.h>

#include "base/arith.h"
#include "base/options.h"
#include "sched/balancer/balancer.h"

typedef struct job {
    lw_balancer *balancer;
    const lw_balanced_call *call;
} job;

static lw_status run_kernel(const job *j, size_t index, const lw_balanced_kernel *kernel,
                            lw_slice slice)
{
    lw_balanced_worker *worker = &j->balancer->workers[index];
    lw_error *err = &worker->error;
    LW_TRY(lw_mirrors_send(&worker->mirrors, kernel, slice, err));
    if (worker->connection) {
        const lw_opencl_launch launch = {j->call, kernel, worker->mirrors.bound, slice.first,
                                         slice.count};
        LW_TRY(worker->connection->opencl->run(worker->connection, &launch, err));
    } else {
        lw_share_fn *body = NULL;
        LW_TRY(lw_body_for(&kernel->body, worker->leaf, &body, err));
        body(&(lw_share){(int64_t)slice.first, (int64_t)slice.count, 1, &worker->leaf->about, index,
                         kernel->context, worker->mirrors.bound});
    }
    return lw_mirrors_fetch(&worker->mirrors, kernel, slice, err);
}

/* The thread pool's units are granules. */
static void run_chunk(void *context, size_t first, size_t units, int index)
{
    const job *j = context;
    const lw_balanced_call *call = j->call;
    lw_balanced_worker *worker = &j->balancer->workers[index];
    const lw_slice slice = {call->offset + first * call->granularity, units * call->granularity,
                            call->offset + call->items};
    const lw_device *device = worker->leaf->device;
    if (device)
        device->enter(device);
    for (size_t i = 0; worker->status == LW_OK && i < call->kernel_count; i++)
        worker->status = run_kernel(j, (size_t)index, &call->kernels[i], slice);
    if (device)
        device->leave(device);
}

/* By `speeds`, or if that is NULL, from a queue. */
static lw_status run_job(lw_balancer *b, const lw_balanced_call *call, const lw_speeds *speeds,
                         lw_error *err)
{
    const size_t units = call->items / call->granularity;
    const size_t grain = LW_MIN(LW_MAX(call->grain / call->granularity, 1), units);
    LW_TRY(lw_thread_pool_enter(b->thread_pool, err));
    for (size_t i = 0; i < b->count; i++) {
        LW_TRY(lw_thread_pool_start_worker(b->thread_pool, i, err));
        b->workers[i].mirrors.call++;
        b->workers[i].status = LW_OK;
    }
    lw_thread_pool_run_chunks(b->thread_pool,
                              &(lw_chunked_job){units, units, .run_chunk = run_chunk,
                                                .context = &(job){b, call}, .speeds = speeds,
                                                .grain = speeds ? 0 : grain});
    for (const lw_balanced_worker *w = b->workers; w < b->workers + b->count; w++)
        if (w->status != LW_OK)
            return lw_fail(err, w->status, "%s: %s", w->leaf->about.name, w->error.message);
    return LW_OK;
}

static bool is_chain_of(const lw_chain *chain, const lw_balanced_call *call)
{
    bool is_same = chain->count == call->kernel_count;
    for (size_t i = 0; is_same && i < chain->count; i++)
        is_same = strcmp(chain->names[i], call->kernels[i].name) == 0;
    return is_same;
}

/* NULL when memory is short. */
static lw_chain *find_chain(lw_balancer *b, const lw_balanced_call *call)
{
    for (lw_chain *chain = b->chains; chain; chain = chain->next)
        if (is_chain_of(chain, call))
            return chain;
    lw_chain *chain = lw_pool_alloc(&b->pool, 1, sizeof *chain);
    const char **names = lw_pool_alloc(&b->pool, call->kernel_count, sizeof(const char *));
    if (!chain || !names || !lw_speeds_start(&chain->speeds, &b->pool, b->count))
        return NULL;
    for (size_t i = 0; i < call->kernel_count; i++)
        if (!(names[i] = lw_pool_string(&b->pool, call->kernels[i].name)))
            return NULL;
    *chain = (lw_chain){b->chains, names, call->kernel_count, chain->speeds};
    return b->chains = chain;
}

static lw_status run_by_shares(lw_balancer *b, const lw_balanced_call *call, double *ratios,
                               lw_error *err)
{
    const lw_chain *chain = find_chain(b, call);
    if (!chain)
        return lw_out_of_memory(err);
    LW_TRY(run_job(b, call, &chain->speeds, err));
    lw_speeds_observe(chain->speeds, b->thread_pool->rates);
    for (size_t i = 0; ratios && i < b->count; i++)
        ratios[i] = (double)(b->thread_pool->shares[i] * call->granularity) / (double)call->items;
    return LW_OK;
}

static lw_status run_from_queues(lw_balancer *b, const lw_balanced_call *call, double *ratios,
                                 lw_error *err)
{
    lw_balanced_call one = *call;
    one.kernel_count = 1;
    const double *rates = b->thread_pool->rates;
    for (size_t k = 0; k < call->kernel_count; k++, one.kernels++) {
        LW_TRY(run_job(b, &one, NULL, err));
        double sum = 0;
        for (size_t i = 0; i < b->count; i++)
            sum += rates[i];
        for (size_t i = 0; ratios && i < b->count; i++)
            ratios[i] = (k ? ratios[i] : 0) + rates[i] / sum / (double)call->kernel_count;
    }
    return LW_OK;
}

/* It also builds the kernel for an OpenCL worker, so that no time includes that. */
static lw_status prepare_worker(const lw_balanced_worker *worker, const lw_balanced_call *call,
                                const lw_balanced_kernel *kernel, lw_error *err)
{
    const lw_device *device = worker->connection;
    if (!device)
        return lw_body_for(&kernel->body, worker->leaf, &(lw_share_fn *){NULL}, err);
    const lw_status status =
        call->opencl_source
            ? device->opencl->prepare(device, &(lw_opencl_launch){call, kernel, NULL, 0, 0}, err)
            : lw_fail(err, LW_INVALID, "the call has no OpenCL source");
    if (status != LW_OK)
        lw_error_prefix(err, "%s", worker->leaf->about.name);
    return status;
}

static lw_status check_kernel(const lw_balancer *b, const lw_balanced_call *call,
                              const lw_balanced_kernel *kernel, lw_error *err)
{
    const size_t end = call->offset + call->items;
    if (!kernel->name)
        return lw_fail(err, LW_INVALID, "it has no name");
    for (size_t i = 0; i < b->count; i++)
        LW_TRY(prepare_worker(&b->workers[i], call, kernel, err));
    for (size_t i = 0; i < kernel->argument_count; i++) {
        const lw_argument *argument = &kernel->arguments[i];
        if (argument->kind > LW_STATE ||
            (argument->kind != LW_SCALAR && (!argument->data || argument->bytes == 0)) ||
            lw_size_mul(argument->bytes, lw_is_sliced(argument) ? end : 1) > PTRDIFF_MAX)
            return lw_fail(err, LW_INVALID,
                           "argument %zu has no such kind, no data or no possible size", i);
        if (argument->kind == LW_WHOLE_OUTPUT && b->count > 1)
            return lw_fail(err, LW_INVALID,
                           "argument %zu is a whole output, which %zu workers cannot share", i,
                           b->count);
    }
    return LW_OK;
}

static lw_status check_call(const lw_balancer *b, const lw_balanced_call *call, lw_error *err)
{
    const size_t granule = call->granularity;
    const size_t end = lw_size_add(call->offset, call->items);
    if (call->kernel_count == 0 || end > (size_t)1 << 48)
        return lw_fail(err, LW_INVALID, "a call needs a kernel, and items that end below 2^48");
    if (granule == 0 || call->items % granule != 0 || call->grain % granule != 0)
        return lw_fail(err, LW_INVALID,
                       "a granularity of %zu must divide the %zu items and the grain of %zu",
                       granule, call->items, call->grain);
    if (call->items / granule < b->count)
        return lw_fail(err, LW_INVALID, "%zu items are too few for %zu workers to get %zu each",
                       call->items, b->count, granule);
    for (size_t i = 0; i < call->kernel_count; i++) {
        const lw_status status = check_kernel(b, call, &call->kernels[i], err);
        if (status != LW_OK) {
            lw_error_prefix(err, "kernel %zu", i);
            return status;
        }
    }
    return LW_OK;
}

static void mark_leaves(const lw_balancer *b, bool is_working)
{
    pthread_mutex_lock(&b->tree->lock);
    for (size_t i = 0; is_working && i < b->count;) {
        const bool is_free = lw_is_free(b->workers[i].leaf);
        if (!is_free)
            pthread_cond_wait(&b->tree->changed, &b->tree->lock);
        i = is_free ? i + 1 : 0;
    }
    for (size_t i = 0; i < b->count; i++)
        b->workers[i].leaf->is_working = is_working;
    pthread_cond_broadcast(&b->tree->changed);
    pthread_mutex_unlock(&b->tree->lock);
}

lw_status lw_balancer_run(lw_balancer *balancer, const lw_balanced_call *call, double *ratios,
                          lw_error *err)
{
    lw_balanced_call merged = LW_BALANCED_CALL_INIT;
    LW_TRY(lw_options_merge(&merged, call, err));
    LW_TRY(check_call(balancer, &merged, err));
    mark_leaves(balancer, true);
    const lw_status status = merged.dynamic ? run_from_queues(balancer, &merged, ratios, err)
                                            : run_by_shares(balancer, &merged, ratios, err);
    mark_leaves(balancer, false);
    return status;
}
