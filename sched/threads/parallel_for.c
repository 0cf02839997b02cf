/* A parallel-for that never waits for a worker to start: other threads steal its task. */
#include "base/timing.h"
#include "sched/threads/thread_pool.h"

typedef struct tasks {
    const lw_thread_pool *thread_pool;
    lw_task_fn *run;
    void *context;
    bool has_spare_tasks;   /* beyond each worker's first */
    atomic_int open_offers; /* an upper bound on the offers not yet started or revoked */
} tasks;

/* A worker goes through its own range of tasks, and only then helps with the others'. */
static void take_tasks(tasks *all, int worker)
{
    lw_thread *workers = all->thread_pool->workers;
    const int size = all->thread_pool->team.size;
    for (int other = worker; all->has_spare_tasks && other < worker + size; other++) {
        lw_thread *m = &workers[other % size];
        for (size_t i = 0; m->next_task < m->end_task && (i = m->next_task++) < m->end_task;)
            all->run(all->context, i, worker);
    }
    for (int i = 1; all->open_offers > 0 && i < all->thread_pool->team.size; i++) {
        if (!lw_worker_revoke(workers[i].thread))
            continue;
        all->open_offers--;
        all->run(all->context, workers[i].first_task, worker);
    }
}

static void accept_offer(void *context, int worker)
{
    tasks *all = context;
    all->open_offers--;
    all->run(all->context, all->thread_pool->workers[worker].first_task, worker);
    take_tasks(all, worker);
}

/* Assigns tasks 1, 2 and so on to the workers that are not backing off. Returns how many. */
static int assign_first_tasks(const lw_thread_pool *thread_pool, size_t count, int *absent)
{
    int helpers = 0;
    for (lw_thread *m = thread_pool->workers + 1; m < thread_pool->workers + thread_pool->team.size;
         m++) {
        const bool is_absent = lw_worker_is_backing_off(m->thread);
        *absent += is_absent;
        m->first_task = is_absent || (size_t)helpers + 1 >= count ? 0 : (size_t)++helpers;
    }
    return helpers;
}

/* Widens each first task to a range, so that a worker gets the same part of every op's data. */
static void assign_ranges(const lw_thread_pool *thread_pool, size_t ranges, size_t count)
{
    for (int i = 0; i < thread_pool->team.size; i++) {
        lw_thread *m = &thread_pool->workers[i];
        const size_t range = m->first_task;
        m->first_task = count * range / ranges;
        m->next_task = m->first_task + 1;
        m->end_task = i == 0 || range > 0 ? count * (range + 1) / ranges : 0;
    }
}

/* An offer that its worker has not started goes to whichever thread is free. */
static void run_with_helpers(lw_thread_pool *thread_pool, int helpers, size_t count,
                             lw_task_fn *task, void *context)
{
    const size_t ranges = (size_t)helpers + 1;
    tasks all = {thread_pool, task, context, count > ranges, helpers};
    if (all.has_spare_tasks)
        assign_ranges(thread_pool, ranges, count);
    const double start = lw_now();
    for (int i = 1; i < thread_pool->team.size; i++)
        if (thread_pool->workers[i].first_task > 0)
            lw_worker_offer(thread_pool->workers[i].thread, accept_offer, &all);
    task(context, 0, 0);
    take_tasks(&all, 0);
    double now = lw_now();
    for (lw_thread *m = thread_pool->workers + 1; m < thread_pool->workers + thread_pool->team.size;
         m++) {
        if (m->first_task == 0)
            continue;
        const double before = now;
        lw_worker_wait(m->thread);
        now = lw_now();
        m->awaited += now - before;
    }
    lw_thread_pool_review_helpers(thread_pool, now - start);
}

void lw_parallel_for(const lw_team *self, size_t count, lw_task_fn *task, void *context)
{
    lw_thread_pool *thread_pool = (lw_thread_pool *)self;
    int absent = 0;
    const int helpers = assign_first_tasks(thread_pool, count, &absent);
    if (helpers == 0)
        lw_serial_team.run(&lw_serial_team, count, task, context);
    else
        run_with_helpers(thread_pool, helpers, count, task, context);
    thread_pool->batch_ops++;
    thread_pool->short_handed_ops += absent > 0;
    thread_pool->team.absent = absent; /* set last, since running tasks may read it */
}

static void run_own_task(void *context, int worker)
{
    const tasks *all = context;
    all->run(all->context, (size_t)worker, worker);
}

void lw_thread_pool_run_on_each(const lw_thread_pool *thread_pool, lw_task_fn *task, void *context)
{
    tasks all = {.run = task, .context = context};
    const int first = thread_pool->workers->thread ? 0 : 1;
    for (int i = first; i < thread_pool->team.size; i++)
        lw_worker_post(thread_pool->workers[i].thread, run_own_task, &all);
    if (first > 0)
        task(context, 0, 0);
    for (int i = first; i < thread_pool->team.size; i++)
        lw_worker_wait(thread_pool->workers[i].thread);
}
