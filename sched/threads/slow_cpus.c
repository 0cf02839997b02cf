/*
 * Leaving a CPU that a rival has taken, or that is a slow one. Linux balances only every few
 * milliseconds, and by load, so it leaves a lone thread on a little or throttled core.
 */
#include <math.h>
#include <string.h>

#include "base/timing.h"
#include "sched/threads/thread_pool.h"

static void add_cpu(cpu_set_t *set, int cpu)
{
    if (cpu >= 0 && cpu < CPU_SETSIZE)
        CPU_SET((size_t)cpu, set);
}

/* Prefers a CPU that has not been slow of late, and never takes that of another of the pool's. */
static bool move_to_free_cpu(lw_thread_pool *thread_pool, pthread_t thread, int cpu)
{
    const double memory_seconds = 2;
    lw_cpu_history *history = &thread_pool->history;
    cpu_set_t taken;
    cpu_set_t unused;
    cpu_set_t untried;
    CPU_ZERO(&taken);
    add_cpu(&taken, sched_getcpu());
    for (int i = 1; i < thread_pool->team.size; i++)
        add_cpu(&taken, lw_worker_cpu(thread_pool->workers[i].thread));
    if (lw_now() > history->avoided_until)
        CPU_ZERO(&history->avoided);
    add_cpu(&history->avoided, cpu);
    history->avoided_until = lw_now() + memory_seconds;
    memset(&unused, UINT8_MAX, sizeof unused);
    CPU_XOR(&unused, &unused, &taken);
    CPU_OR(&taken, &taken, &history->avoided);
    memset(&untried, UINT8_MAX, sizeof untried);
    CPU_XOR(&untried, &untried, &taken);
    return lw_migrate(thread, &untried) || lw_migrate(thread, &unused);
}

/* If the whole machine is slow, no move helps, and each costs the caches. So they grow rare. */
static void judge_move(lw_cpu_history *history, double slowdown)
{
    const double shortest = 0.01;
    const double longest = 2;
    const bool has_helped = slowdown < 0.85 * history->slowdown_before;
    history->pause =
        has_helped ? history->pause / 2 : fmin(fmax(4 * history->pause, shortest), longest);
    /* A move that made things worse is undone at once. */
    history->next_move = slowdown > 1.3 * history->slowdown_before && history->pause < longest
                             ? 0
                             : lw_now() + history->pause;
    history->slowdown_before = 0;
}

bool lw_thread_pool_seek_better_cpu(lw_thread_pool *thread_pool, double slowdown,
                                    double stalled_share)
{
    const double slow = 1.25;
    const double stalling = 0.2;
    lw_cpu_history *history = &thread_pool->history;
    if (history->slowdown_before > 0)
        judge_move(history, slowdown);
    history->slow_runs = slowdown > slow ? history->slow_runs + 1 : 0;
    if (history->slow_runs < (stalled_share > stalling ? 1 : 2) || lw_now() < history->next_move)
        return false;
    if (!move_to_free_cpu(thread_pool, pthread_self(), sched_getcpu())) {
        history->next_move = lw_now() + 1; /* the affinity allows no other */
        return false;
    }
    history->slowdown_before = slowdown;
    history->slow_runs = 0;
    return true;
}

void lw_thread_pool_review_helpers(lw_thread_pool *thread_pool, double op_seconds)
{
    const double review_seconds = 0.02;
    const double most_awaited = 0.25;
    const double uneven_seconds = 0.5;
    lw_cpu_history *history = &thread_pool->history;
    history->op_seconds += op_seconds;
    if (history->op_seconds < review_seconds)
        return;
    for (lw_thread *m = thread_pool->workers + 1; m < thread_pool->workers + thread_pool->team.size;
         m++) {
        if (m->awaited > most_awaited * history->op_seconds && lw_now() > history->uneven_until) {
            move_to_free_cpu(thread_pool, lw_worker_thread(m->thread), lw_worker_cpu(m->thread));
            history->uneven_until = lw_now() + uneven_seconds;
        }
        m->awaited = 0;
    }
    history->op_seconds = 0;
    thread_pool->team.is_uneven = lw_now() < history->uneven_until;
}
