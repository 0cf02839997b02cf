#include "sched/threads/worker.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cpus.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/timing.h"
#include "sched/threads/waiting.h"

enum { IDLE, PENDING, RUNNING };

struct lw_worker {
    _Alignas(LW_CACHE_LINE) atomic_uint state;
    lw_job_fn *job; /* NULL ends the thread */
    void *context;
    atomic_bool is_offer;
    atomic_bool poster_has_tasks; /* the poster has made an offer, and is not waiting yet */
    atomic_int poster_cpu, cpu;
    _Atomic clockid_t poster_clock;
    lw_sleeper sleeper, sleeping_poster;

    /* No offers are made until `backoff_end`. The worker or the poster may set it. */
    _Alignas(LW_CACHE_LINE) _Atomic double backoff_end;
    _Atomic double backoff_seconds, cpu_seconds_at_backoff;
    int number;
    double spin_seconds;
    pthread_t thread;
    clockid_t clock;
    pid_t process;
};

/*
 * Exponential backoff, for when the CPUs are oversubscribed. A brief preemption costs this worker 1
 * ms without offers. Lasting contention keeps doubling the pause, so retries become cheap.
 */
static void back_off(lw_worker *worker)
{
    const double shortest = 1e-3;
    const double longest = 0.25;
    const double reset_seconds = 0.02; /* CPU seconds without contention that reset the backoff */
    if (lw_worker_is_backing_off(worker))
        return;
    const double cpu_seconds = lw_clock_seconds(worker->clock);
    const bool recurs = cpu_seconds - worker->cpu_seconds_at_backoff < reset_seconds;
    worker->cpu_seconds_at_backoff = cpu_seconds;
    worker->backoff_seconds =
        recurs ? fmin(fmax(2 * worker->backoff_seconds, shortest), longest) : shortest;
    worker->backoff_end = lw_now() + worker->backoff_seconds;
}

bool lw_worker_is_backing_off(const lw_worker *worker)
{
    return lw_now() < worker->backoff_end;
}

pthread_t lw_worker_thread(const lw_worker *worker)
{
    return worker->thread;
}

int lw_worker_cpu(const lw_worker *worker)
{
    return worker->cpu;
}

bool lw_migrate(pthread_t thread, const cpu_set_t *cpus)
{
    cpu_set_t allowed;
    cpu_set_t target;
    if (pthread_getaffinity_np(thread, sizeof allowed, &allowed) != 0)
        return false;
    CPU_AND(&target, &allowed, cpus);
    return CPU_COUNT(&target) > 0 && pthread_setaffinity_np(thread, sizeof target, &target) == 0 &&
           pthread_setaffinity_np(thread, sizeof allowed, &allowed) == 0;
}

/* Onto `cpu`, or off it if `onto` is false. */
static bool migrate(pthread_t thread, int cpu, bool onto)
{
    if (cpu < 0 || cpu >= CPU_SETSIZE)
        return false;
    cpu_set_t target;
    memset(&target, onto ? 0 : UINT8_MAX, sizeof target);
    if (onto)
        CPU_SET((size_t)cpu, &target);
    else
        CPU_CLR((size_t)cpu, &target);
    return lw_migrate(thread, &target);
}

/* Linux often wakes a thread on its waker's CPU, where it would delay the waker. So move away. */
static bool finds_own_cpu(lw_worker *worker)
{
    const int cpu = sched_getcpu();
    if (cpu < 0 || cpu != worker->poster_cpu || migrate(pthread_self(), cpu, false))
        return true;
    back_off(worker);
    return false;
}

static bool take_job(lw_worker *worker)
{
    unsigned pending = PENDING;
    return atomic_compare_exchange_strong(&worker->state, &pending, RUNNING);
}

static void await_job(lw_worker *worker)
{
    const double spin_seconds = lw_worker_is_backing_off(worker) ? 0 : worker->spin_seconds;
    const lw_spin_result result =
        lw_spin_for_value(&worker->state, PENDING, worker->poster_clock, spin_seconds);
    /* The poster was preempted in a task, so back off and leave this CPU free for it. */
    if (result == LW_SPIN_PEER_STOPPED && worker->poster_has_tasks)
        back_off(worker);
    if (result != LW_SPIN_DONE)
        lw_sleep_for_value(&worker->sleeper, &worker->state, PENDING, INFINITY);
}

static void *worker_main(void *argument)
{
    lw_worker *worker = argument;
    for (;;) {
        await_job(worker);
        /* While this thread shares the poster's CPU, sleep until the offer is revoked. */
        while (worker->state == PENDING && worker->is_offer && !finds_own_cpu(worker))
            lw_sleep_for_value(&worker->sleeper, &worker->state, IDLE, 1e-3);
        if (!take_job(worker))
            continue;
        if (!worker->job)
            return NULL;
        atomic_store_explicit(&worker->cpu, sched_getcpu(), memory_order_relaxed);
        worker->job(worker->context, worker->number);
        worker->state = IDLE;
        lw_wake(&worker->sleeping_poster);
    }
}

lw_status lw_worker_start(lw_worker_setup setup, lw_worker **out, lw_error *err)
{
    *out = NULL;
    lw_worker *worker = NULL;
    if (posix_memalign((void **)&worker, LW_CACHE_LINE, sizeof *worker) != 0)
        return lw_out_of_memory(err);
    *worker = (lw_worker){
        .cpu = -1, .number = setup.number, .spin_seconds = setup.spin_seconds, .process = getpid()};

    /* Block all signals in the worker, so that they reach the application's own threads. */
    sigset_t all;
    sigset_t own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    const int failure = pthread_create(&worker->thread, NULL, worker_main, worker);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    if (failure) {
        free(worker);
        return lw_fail(err, LW_NO_MEMORY, "cannot start a thread for '%s': %s", setup.name,
                       strerror(failure));
    }
    pthread_getcpuclockid(worker->thread, &worker->clock);
    char name[16];
    snprintf(name, sizeof name, "lw:%s", setup.name);
    pthread_setname_np(worker->thread, name);
    /* If these CPUs are no longer allowed, the call fails and the worker inherits our mask. */
    const cpu_set_t cpus = setup.cpus ? *setup.cpus : lw_allowed_cpus();
    pthread_setaffinity_np(worker->thread, sizeof cpus, &cpus);
    *out = worker;
    return LW_OK;
}

static void publish_job(lw_worker *worker, lw_job_fn *job, void *context, bool is_offer)
{
    clockid_t clock = CLOCK_THREAD_CPUTIME_ID;
    pthread_getcpuclockid(pthread_self(), &clock);
    worker->job = job;
    worker->context = context;
    /* The store to `state` publishes these. */
    atomic_store_explicit(&worker->is_offer, is_offer, memory_order_relaxed);
    atomic_store_explicit(&worker->poster_has_tasks, is_offer, memory_order_relaxed);
    atomic_store_explicit(&worker->poster_cpu, sched_getcpu(), memory_order_relaxed);
    atomic_store_explicit(&worker->poster_clock, clock, memory_order_relaxed);
    worker->state = PENDING;
    lw_wake(&worker->sleeper);
}

void lw_worker_post(lw_worker *worker, lw_job_fn *job, void *context)
{
    lw_worker_wait(worker);
    publish_job(worker, job, context, false);
}

void lw_worker_offer(lw_worker *worker, lw_job_fn *job, void *context)
{
    publish_job(worker, job, context, true);
}

bool lw_worker_revoke(lw_worker *worker)
{
    unsigned pending = PENDING;
    return worker->state == PENDING &&
           atomic_compare_exchange_strong(&worker->state, &pending, IDLE);
}

/*
 * A started task cannot be stolen, since its thread would resume and write to the output. So a
 * preempted worker is moved to the poster's CPU to finish, while the poster sleeps.
 */
static void lend_cpu(lw_worker *worker)
{
    back_off(worker);
    migrate(worker->thread, sched_getcpu(), true);
}

void lw_worker_wait(lw_worker *worker)
{
    const double check_interval = 300e-6;
    atomic_store_explicit(&worker->poster_has_tasks, false, memory_order_relaxed);
    bool has_stopped = lw_spin_for_value(&worker->state, IDLE, worker->clock,
                                         worker->spin_seconds) == LW_SPIN_PEER_STOPPED;
    while (worker->state != IDLE) {
        const bool lends = worker->is_offer && has_stopped;
        if (lends)
            lend_cpu(worker);
        lw_sleep_for_value(&worker->sleeping_poster, &worker->state, IDLE,
                           worker->is_offer && !lends ? check_interval : INFINITY);
        has_stopped = worker->state != IDLE && !lw_is_running(worker->clock);
    }
}

void lw_worker_stop(lw_worker *worker)
{
    if (worker && worker->process == getpid()) {
        lw_worker_post(worker, NULL, NULL);
        pthread_join(worker->thread, NULL);
    }
    free(worker);
}
