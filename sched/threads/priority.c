#include "sched/threads/priority.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/timing.h"
#include "sched/threads/waiting.h"
#include "sched/threads/worker.h"

/* The lowest two, so that the kernel's own real-time threads still come first. */
enum { WORK_PRIORITY = 1, WATCHDOG_PRIORITY = 2 };

/* Windows lie on a common grid, so that all pools and processes rest at the same time. */
static const double window = 0.5, rest = 0.05, most_busy_share = 0.85;

struct lw_priority {
    pthread_mutex_t lock;
    lw_worker *watchdog;
    lw_sleeper sleeper;
    atomic_uint is_stopping;
    pid_t process;

    /* Under the lock. */
    bool is_resting, has_caller;
    pthread_t caller;
    int callers_policy;
    double raised_at, raised_seconds; /* the second is a total, of jobs that have ended */
    size_t count;
    pthread_t workers[];
};

/* Threads that these start, and forked children, do not inherit the priority. */
static int set_realtime(pthread_t thread, int priority)
{
    return pthread_setschedparam(thread, SCHED_RR | SCHED_RESET_ON_FORK,
                                 &(struct sched_param){priority});
}

/* Only a privileged process may clear the flag again. */
static void set_ordinary(pthread_t thread, int policy)
{
    if (pthread_setschedparam(thread, policy, &(struct sched_param){0}) != 0)
        pthread_setschedparam(thread, policy | SCHED_RESET_ON_FORK, &(struct sched_param){0});
}

static void set_resting(lw_priority *p, bool is_resting)
{
    pthread_mutex_lock(&p->lock);
    p->is_resting = is_resting;
    for (size_t i = 0; i < p->count + p->has_caller; i++) {
        if (is_resting)
            set_ordinary(i < p->count ? p->workers[i] : p->caller,
                         i < p->count ? SCHED_OTHER : p->callers_policy);
        else
            set_realtime(i < p->count ? p->workers[i] : p->caller, WORK_PRIORITY);
    }
    pthread_mutex_unlock(&p->lock);
}

static double raised_seconds(lw_priority *p)
{
    pthread_mutex_lock(&p->lock);
    const double seconds = p->raised_seconds + (p->raised_at > 0 ? lw_now() - p->raised_at : 0);
    pthread_mutex_unlock(&p->lock);
    return seconds;
}

static bool sleep_until(lw_priority *p, double time)
{
    while (!p->is_stopping && lw_now() < time)
        lw_sleep_for_value(&p->sleeper, &p->is_stopping, true, fmax(time - lw_now(), 0));
    return !p->is_stopping;
}

/* The process's CPU time shows several pools that fill the cores between them. */
static void watch(void *context, int worker)
{
    (void)worker;
    lw_priority *p = context;
    for (;;) {
        const double start = lw_now();
        const double end = window * (floor((start + rest) / window) + 1);
        const double raised = raised_seconds(p);
        const double used = lw_clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
        if (!sleep_until(p, end - rest))
            return;
        const double busy =
            fmax(raised_seconds(p) - raised,
                 (lw_clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (double)(p->count + 1));
        if (busy < most_busy_share * (lw_now() - start))
            continue;
        set_resting(p, true);
        sleep_until(p, end);
        set_resting(p, false);
    }
}

lw_status lw_priority_start(const pthread_t *workers, size_t count, lw_priority **out,
                            lw_error *err)
{
    *out = NULL;
    lw_priority *p = calloc(1, sizeof *p + count * sizeof *workers);
    if (!p)
        return lw_out_of_memory(err);
    /* The watchdog must never wait behind a rival for a lock that a resting caller holds. */
    pthread_mutexattr_t inherits;
    pthread_mutexattr_init(&inherits);
    pthread_mutexattr_setprotocol(&inherits, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&p->lock, &inherits);
    pthread_mutexattr_destroy(&inherits);
    p->process = getpid();
    p->count = count;
    memcpy(p->workers, workers, count * sizeof *workers);
    lw_status status = lw_worker_start((lw_worker_setup){.name = "watchdog"}, &p->watchdog, err);
    const int failure =
        status == LW_OK ? set_realtime(lw_worker_thread(p->watchdog), WATCHDOG_PRIORITY) : 0;
    if (failure)
        status =
            lw_fail(err, LW_UNSUPPORTED,
                    "cannot have real-time priority: %s. It takes CAP_SYS_NICE or 'ulimit -r %d', "
                    "and in a container, real-time runtime for its cgroup",
                    strerror(failure), WATCHDOG_PRIORITY);
    if (status != LW_OK) {
        lw_priority_stop(p);
        return status;
    }
    lw_worker_post(p->watchdog, watch, p);
    set_resting(p, false);
    *out = p;
    return LW_OK;
}

void lw_priority_stop(lw_priority *priority)
{
    if (!priority)
        return;
    priority->is_stopping = true;
    if (priority->process == getpid())
        lw_wake(&priority->sleeper);
    lw_worker_stop(priority->watchdog);
    free(priority);
}

void lw_priority_raise(lw_priority *priority)
{
    const int policy = sched_getscheduler(0);
    const int kind = policy & ~SCHED_RESET_ON_FORK;
    pthread_mutex_lock(&priority->lock);
    priority->raised_at = lw_now();
    priority->caller = pthread_self();
    priority->callers_policy = policy;
    priority->has_caller = kind == SCHED_OTHER || kind == SCHED_BATCH || kind == SCHED_IDLE;
    if (priority->has_caller && !priority->is_resting)
        set_realtime(priority->caller, WORK_PRIORITY);
    pthread_mutex_unlock(&priority->lock);
}

void lw_priority_lower(lw_priority *priority)
{
    pthread_mutex_lock(&priority->lock);
    const bool had_caller = priority->has_caller;
    priority->raised_seconds += lw_now() - priority->raised_at;
    priority->raised_at = 0;
    priority->has_caller = false;
    pthread_mutex_unlock(&priority->lock);
    if (had_caller)
        set_ordinary(pthread_self(), priority->callers_policy);
}
