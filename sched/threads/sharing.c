/* Dividing a batch's units among a thread pool's leaves, and measuring each leaf's speed. */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/random.h"
#include "base/timing.h"
#include "sched/threads/thread_pool.h"

void lw_thread_pool_start_batch(lw_thread_pool *thread_pool, size_t units)
{
    const size_t leaves = thread_pool->leaf_count;
    const lw_devices *tree = thread_pool->options.tree;
    thread_pool->batch_ops = thread_pool->short_handed_ops = 0;
    memset(thread_pool->batch_units, 0, leaves * sizeof *thread_pool->batch_units);
    memset(thread_pool->batch_shares, 0, leaves * sizeof *thread_pool->batch_shares);
    if (thread_pool->split.kind == LW_SPLIT_ANY)
        thread_pool->batch_shares[lw_random_bits(&thread_pool->options.seed) % leaves] = units;
    else if (lw_is_fixed_split(&thread_pool->split))
        lw_split_shares(&thread_pool->split, tree ? tree->root : NULL, units,
                        thread_pool->batch_shares, leaves);
    memcpy(thread_pool->shares_left, thread_pool->batch_shares,
           leaves * sizeof *thread_pool->shares_left);
}

/* Splits by each leaf's remaining share, so that the batch's totals come out exact. */
static void take_fixed_shares(lw_thread_pool *thread_pool, const lw_chunked_job *work)
{
    const uint64_t *weights = work->is_extra ? thread_pool->batch_shares : thread_pool->shares_left;
    uint64_t total = 0;
    for (size_t i = 0; i < thread_pool->leaf_count; i++)
        total += weights[i];
    uint64_t left = work->units;
    for (size_t i = 0; i < thread_pool->leaf_count; i++) {
        thread_pool->shares[i] = total > weights[i] ? lw_scale(left, weights[i], total) : left;
        left -= thread_pool->shares[i];
        total -= weights[i];
        thread_pool->shares_left[i] -= work->is_extra ? 0 : thread_pool->shares[i];
    }
}

static lw_split_kind split_of(const lw_thread_pool *thread_pool, const lw_chunked_job *work)
{
    return work->grain    ? LW_SPLIT_DYNAMIC
           : work->speeds ? LW_SPLIT_ADAPTIVE
                          : thread_pool->split.kind;
}

static size_t chunk_start(const lw_chunk_queue *queue, size_t chunk)
{
    return queue->grain ? LW_MIN(chunk * queue->grain, queue->units)
                        : queue->units * chunk / queue->chunks;
}

static void fill_queue(lw_chunk_queue *queue, size_t first, size_t units, size_t chunk,
                       size_t workers)
{
    queue->taken = 0;
    queue->first = first;
    queue->units = units;
    queue->grain = 0;
    queue->chunks = LW_MIN(lw_round_up(lw_ceil_div(units, chunk), workers), units);
}

static void fill_queues(lw_thread_pool *thread_pool, const lw_chunked_job *work)
{
    const size_t workers = (size_t)thread_pool->team.size;
    if (split_of(thread_pool, work) == LW_SPLIT_DYNAMIC) {
        /* Idle threads wait for the last chunk, so keep chunks small next to the whole. */
        const size_t chunks_each = 8;
        const size_t small =
            LW_MIN(lw_ceil_div(work->units, chunks_each * workers), work->largest_chunk);
        fill_queue(&thread_pool->workers->queue, 0, work->units, work->grain ? work->grain : small,
                   1);
        thread_pool->workers->queue.grain = work->grain;
        return;
    }
    if (work->speeds)
        lw_speeds_share_granules(*work->speeds, work->units, thread_pool->shares);
    else if (lw_is_fixed_split(&thread_pool->split))
        take_fixed_shares(thread_pool, work);
    else
        lw_speeds_share_by_finish(thread_pool->speeds, work->units, thread_pool->shares);
    for (size_t i = 0, first = 0; i < thread_pool->leaf_count; first += thread_pool->shares[i++])
        fill_queue(&thread_pool->workers[thread_pool->leaves[i].first_worker].queue, first,
                   thread_pool->shares[i],
                   work->uses_devices && thread_pool->leaves[i].device ? work->units
                                                                       : work->largest_chunk,
                   thread_pool->leaves[i].width);
}

typedef struct sharing_job {
    lw_thread_pool *thread_pool;
    const lw_chunked_job *work;
    double start;
} sharing_job;

static void drain(const sharing_job *s, size_t leaf, int worker)
{
    lw_chunk_queue *queue =
        &s->thread_pool->workers[s->thread_pool->leaves[leaf].first_worker].queue;
    lw_thread *member = &s->thread_pool->workers[worker];
    for (size_t i = 0; queue->taken < queue->chunks &&
                       (i = atomic_fetch_add(&queue->taken, 1)) < queue->chunks;) {
        const size_t first = chunk_start(queue, i);
        const size_t units = chunk_start(queue, i + 1) - first;
        s->work->run_chunk(s->work->context, queue->first + first, units, worker);
        member->units += units;
        member->seconds = lw_now() - s->start;
    }
}

/*
 * Runs the share of worker `task` on the calling thread, which may have stolen it. Under `auto`, a
 * thread that has finished a share then steals chunks from the other leaves.
 */
static void run_share(void *context, size_t task, int worker)
{
    const sharing_job *s = context;
    const lw_thread_pool *thread_pool = s->thread_pool;
    const size_t leaf = thread_pool->workers[task].leaf;
    const lw_split_kind split = split_of(thread_pool, s->work);
    drain(s, split == LW_SPLIT_DYNAMIC ? 0 : leaf, worker);
    const bool helps =
        split == LW_SPLIT_AUTO && thread_pool->workers[worker].units > 0 && !s->work->uses_devices;
    for (size_t i = 1; helps && i < thread_pool->leaf_count; i++)
        drain(s, (leaf + i) % thread_pool->leaf_count, worker);
}

static void learn_speeds(lw_thread_pool *thread_pool, const lw_chunked_job *work)
{
    double longest = 0;
    for (size_t i = 0; i < thread_pool->leaf_count; i++) {
        const lw_thread *first = &thread_pool->workers[thread_pool->leaves[i].first_worker];
        double units = 0;
        double seconds = 1e-9;
        for (const lw_thread *m = first; m < first + thread_pool->leaves[i].width; m++) {
            units += (double)m->units;
            seconds = fmax(seconds, m->seconds);
        }
        thread_pool->batch_units[i] += work->is_extra ? 0 : units;
        thread_pool->rates[i] = units / seconds;
        longest = fmax(longest, seconds);
    }
    if (work->speeds || split_of(thread_pool, work) > LW_SPLIT_ADAPTIVE)
        return;
    lw_speeds_observe_ratios(thread_pool->speeds, thread_pool->rates);
    lw_speeds_share_by_finish(thread_pool->speeds, work->units, thread_pool->shares);
    double balanced = 0;
    for (size_t i = 0; i < thread_pool->leaf_count; i++)
        if (thread_pool->shares[i] > 0)
            balanced = fmax(balanced, thread_pool->rates[i] > 0
                                          ? (double)thread_pool->shares[i] / thread_pool->rates[i]
                                          : longest);
    thread_pool->avoidable_seconds = fmax(longest - balanced, 0);
}

void lw_thread_pool_run_chunks(lw_thread_pool *thread_pool, const lw_chunked_job *work)
{
    sharing_job s = {thread_pool, work, lw_now()};
    fill_queues(thread_pool, work);
    for (int i = 0; i < thread_pool->team.size; i++) {
        thread_pool->workers[i].units = 0;
        thread_pool->workers[i].seconds = 0;
    }
    /* Under the other splits, the user has asked that each leaf runs its own share. */
    const bool may_steal =
        thread_pool->split.kind == LW_SPLIT_AUTO || thread_pool->split.kind == LW_SPLIT_DYNAMIC;
    if (may_steal && !work->uses_devices && !thread_pool->options.nodes)
        thread_pool->team.run(&thread_pool->team, (size_t)thread_pool->team.size, run_share, &s);
    else
        lw_thread_pool_run_on_each(thread_pool, run_share, &s);
    learn_speeds(thread_pool, work);
}

void lw_thread_pool_count_joint_work(lw_thread_pool *thread_pool, const lw_chunked_job *work)
{
    thread_pool->avoidable_seconds = 0;
    for (size_t i = 0; !work->is_extra && i < thread_pool->leaf_count; i++)
        thread_pool->batch_units[i] +=
            (double)(work->units * thread_pool->leaves[i].width) / thread_pool->team.size;
}
