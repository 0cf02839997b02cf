/**
 * Several sessions of one process on the same cores. They take turns, each with all its threads,
 * and the batch with the earliest deadline goes first. When time is short, accuracy is given up
 * where it costs least. Call each session from a thread of its own. See docs/control.md.
 */
#ifndef LEEWAY_SCHEDULER_H
#define LEEWAY_SCHEDULER_H

#include "leeway/status.h"

typedef struct lw_scheduler lw_scheduler;

/**
 * @param[out] out For lw_session_options.scheduler. Release with lw_scheduler_destroy().
 * @return LW_OK or LW_NO_MEMORY.
 */
LW_API lw_status lw_scheduler_create(lw_scheduler **out, lw_error *err);

/** Accepts NULL. Its sessions may outlive it. Callable from any thread. */
LW_API void lw_scheduler_destroy(lw_scheduler *scheduler);

#endif
