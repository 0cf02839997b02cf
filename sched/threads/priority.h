/*
 * Real-time priority for a thread pool's threads, during its jobs. The kernel's own bound on such
 * threads is often off, so a watchdog of a higher priority takes it away for the last tenth of
 * each half second in which they hardly paused.
 */
#ifndef LW_SCHED_THREADS_PRIORITY_H
#define LW_SCHED_THREADS_PRIORITY_H

#include <pthread.h>
#include <stddef.h>

#include "leeway/status.h"

typedef struct lw_priority lw_priority;

/* `workers` is copied. LW_UNSUPPORTED if this process may not have real-time priority. */
lw_status lw_priority_start(const pthread_t *workers, size_t count, lw_priority **out,
                            lw_error *err);

/* Before the workers end. In the child of a fork it only frees. Accepts NULL. */
void lw_priority_stop(lw_priority *priority);

/* Around a job, for the calling thread. One that is real-time already is left alone. */
void lw_priority_raise(lw_priority *priority);
void lw_priority_lower(lw_priority *priority);

#endif
