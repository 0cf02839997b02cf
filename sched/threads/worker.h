/* A thread that runs one job at a time. The thread that hands it jobs is called the poster. */
#ifndef LW_SCHED_THREADS_WORKER_H
#define LW_SCHED_THREADS_WORKER_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

#include "leeway/status.h"

typedef struct lw_worker lw_worker;
typedef void lw_job_fn(void *context, int worker);

typedef struct lw_worker_setup {
    const char *name;
    int number;
    const cpu_set_t *cpus; /* NULL: the creating thread's affinity */
    double spin_seconds;   /* before sleeping, since a wake-up takes longer than a small op */
} lw_worker_setup;

lw_status lw_worker_start(lw_worker_setup setup, lw_worker **out, lw_error *err);

pthread_t lw_worker_thread(const lw_worker *worker);

/* The CPU on which it last started a job; -1 before the first. */
int lw_worker_cpu(const lw_worker *worker);

/*
 * Posts a job that only this worker may run, after waiting for its previous job. Only one thread at
 * a time may post, offer or wait.
 */
void lw_worker_post(lw_worker *worker, lw_job_fn *job, void *context);

/* Whether the worker recently competed for a CPU, and so should get no offers for now. */
bool lw_worker_is_backing_off(const lw_worker *worker);

/* Offers a job that any thread may revoke until the worker starts it. The worker must be idle. */
void lw_worker_offer(lw_worker *worker, lw_job_fn *job, void *context);

/* Callable from any thread. True if the offer was still open; the caller must then run the job. */
bool lw_worker_revoke(lw_worker *worker);

/* Waits until the worker is idle. A worker preempted in an offered job gets the caller's CPU. */
void lw_worker_wait(lw_worker *worker);

/* Joins and frees the worker. In the child of a fork it only frees. Accepts NULL. */
void lw_worker_stop(lw_worker *worker);

/* Moves a thread onto one of `cpus`, and leaves its affinity as it was. False if that allows none.
 */
bool lw_migrate(pthread_t thread, const cpu_set_t *cpus);

#endif
