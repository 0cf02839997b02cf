/*
 * Learns how the OS scheduler interrupts the work. Another process or a CPU quota does not slow
 * every round a little: it stops a few for a whole time slice. So stalls are forecast apart from
 * the load and the costs.
 */
#ifndef LW_CONTROLLER_POLICY_STALLS_H
#define LW_CONTROLLER_POLICY_STALLS_H

#include <stddef.h>

#define LW_RECENT_STALLS 8

typedef struct lw_stall {
    double length;
    double work_before; /* since the previous stall, including this stall's round */
    double round_work;
} lw_stall;

/* Times are in seconds. A zeroed struct has seen no stalls. */
typedef struct lw_stalls {
    lw_stall recent[LW_RECENT_STALLS]; /* newest first */
    size_t count;
    double work_since;
} lw_stalls;

typedef struct lw_stall_forecast {
    double per_work;   /* seconds of stall for each second of work */
    double margin;     /* the seconds that an unlucky round may stall beyond that */
    double spacing;    /* the work between two stalls */
    double clustering; /* the seconds that uneven stalls may add to what even ones would */
    double slice;      /* the length of a long one; 0 if none has come of late */
} lw_stall_forecast;

void lw_stalls_observe(lw_stalls *stalls, double work, double stalled);

/* Zeros but for `slice`, unless stalls have come at a steady rate and the next is not overdue. */
lw_stall_forecast lw_stalls_forecast(const lw_stalls *stalls);

/*
 * The most that the next `work` seconds should stall. A
 * single recent stall is taken for a rival that has just come, and will have half the CPU.
 */
double lw_stalls_feared(const lw_stalls *stalls, lw_stall_forecast forecast, double work);

#endif
