/* The clock and power during a batch: measured, pinned by a sweep, or simulated. */
#ifndef LW_CONTROLLER_PLATFORM_SENSORS_H
#define LW_CONTROLLER_PLATFORM_SENSORS_H

#include "controller/platform/clock_trace.h"
#include "controller/platform/monitor.h"

typedef struct lw_pinned_clock {
    double hz;         /* 0 while it is not pinned */
    double highest_hz; /* 0 unless it is simulated */
    lw_clock_domain domain;
} lw_pinned_clock;

/* A zeroed struct has no sensors, and is safe to close. */
typedef struct lw_sensors {
    lw_pool pool;
    lw_monitor *monitor;
    lw_gpus_in_use gpus;
    lw_clock_trace trace;
    lw_boards boards;
    const lw_board *board; /* whose power model a simulation uses */
    lw_pinned_clock pinned;
    double pinned_at;
} lw_sensors;

typedef struct lw_conditions {
    double time;
    lw_clock_reading clock; /* zeros if unknown */
    bool simulated;
    double slowdown;          /* the slowdown factor that simulates the clock */
    const char *power_source; /* NULL if power is unavailable */
    double watts, joules;
    double celsius, throttle_events; /* NaN if unknown */
    lw_cause throttled_by;
} lw_conditions;

/* `trace` is a clock trace to simulate, or NULL. */
lw_status lw_sensors_open(lw_sensors *sensors, const char *trace, lw_gpus_in_use gpus,
                          lw_error *err);
void lw_sensors_close(lw_sensors *sensors);

/* Restarts the monitor in the child of a fork. If that fails, the sensors read as unavailable. */
void lw_sensors_restart(lw_sensors *sensors);

/* Records the clock that a sweep has set. It replaces the trace. */
void lw_sensors_pin(lw_sensors *sensors, lw_pinned_clock clock);

/* Call it from the thread that runs a batch, as that starts and ends. */
void lw_sensors_follow(const lw_sensors *sensors, bool is_working);

/* Never waits for a sensor. */
lw_conditions lw_conditions_now(const lw_sensors *sensors, size_t batch);

/* The clock for work that runs without a simulated slowdown, such as calibration. */
double lw_unslowed_hz(const lw_sensors *sensors);

/* May wait for a meter's first reading. Fails if there is neither a meter nor a model. */
lw_status lw_require_power(const lw_sensors *sensors, lw_error *err);

#endif
