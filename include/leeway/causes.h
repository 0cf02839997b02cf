/** Why a batch left the first config, or was late. docs/control.md says how each is found. */
#ifndef LEEWAY_CAUSES_H
#define LEEWAY_CAUSES_H

#include "leeway/status.h"

typedef enum lw_cause {
    LW_NO_CAUSE = 0,
    LW_CAUSE_CLOCK = 1,        /**< The clock's limit is below that at which configs were timed. */
    LW_CAUSE_HEAT = 2,         /**< A thermal throttle is engaged. */
    LW_CAUSE_POWER = 3,        /**< Over-current or under-voltage throttles the board. */
    LW_CAUSE_RIVAL = 4,        /**< Another thread or process had the CPU. */
    LW_CAUSE_QUOTA = 5,        /**< The cgroup had used up its CPU quota. */
    LW_CAUSE_LATE_INPUT = 6,   /**< The input had waited, or its shapes had to be planned. */
    LW_CAUSE_SESSION = 7,      /**< Another session of the same scheduler needed the time. */
    LW_CAUSE_SLOWDOWN = 8,     /**< The work ran slowly, and no sensor shows why. */
    LW_CAUSE_GOAL = 9,         /**< The deadline or budget is too tight even on a quiet machine. */
    LW_CAUSE_NARROW_FRONT = 10 /**< Late, as no allowed config is fast enough even on one. */
} lw_cause;

/** The size of arrays that are indexed by cause, with room for later ones. */
#define LW_MOST_CAUSES 16

/** Such as "clock" or "late input". NULL for LW_NO_CAUSE, and past the last. */
LW_API const char *lw_cause_name(lw_cause cause);

#endif
