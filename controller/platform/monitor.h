/* Polls the sensors on background threads, so that lw_monitor_read() never blocks on a driver. */
#ifndef LW_CONTROLLER_PLATFORM_MONITOR_H
#define LW_CONTROLLER_PLATFORM_MONITOR_H

#include "controller/platform/clock_nodes.h"
#include "controller/platform/meter.h"
#include "leeway/causes.h"

typedef struct lw_monitor lw_monitor;

/* A value that is missing or stale is NaN, except that such a clock is 0. */
typedef struct lw_readings {
    lw_clock_reading clock;
    double clock_time;
    double watts;
    double joules;          /* cumulative, and extrapolated to now at `watts` */
    double celsius;         /* of the hottest zone */
    double throttle_events; /* since the monitor started */
    lw_cause throttled_by;  /* now or just now: heat, power or nothing */
} lw_readings;

static inline lw_clock_domain lw_domain_of(lw_gpus_in_use gpus)
{
    return gpus.count > 0 ? LW_CLOCK_GPU : LW_CLOCK_CPU;
}

/* It reads the clock of the first of the GPUs, and the power of all; or without any, the CPU's. */
lw_status lw_monitor_start(lw_boards boards, lw_gpus_in_use gpus, lw_monitor **out, lw_error *err);

/* Accepts NULL. */
void lw_monitor_stop(lw_monitor *monitor);

lw_readings lw_monitor_read(lw_monitor *monitor);

/* Says whether a batch is running. The clock that is read is that of the calling thread's CPU. */
void lw_monitor_follow(lw_monitor *monitor, bool is_working);

/* Whether a CPU quota has stopped the process since this was last asked. It reads a file. */
bool lw_monitor_check_quota(lw_monitor *monitor);

/* Waits briefly for the meter's first reading, and returns whether power is available. */
bool lw_monitor_await_power(lw_monitor *monitor);

/* The meter's name, such as "rapl"; NULL without a meter. */
const char *lw_monitor_source(const lw_monitor *monitor);

/* Whether there is no meter only because this process may not read it. */
bool lw_monitor_needs_root(const lw_monitor *monitor);

/* How long the meter takes to show a change of load, in seconds. */
double lw_monitor_lag(const lw_monitor *monitor);

#endif
