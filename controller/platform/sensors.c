#include "controller/platform/sensors.h"

#include <math.h>

#include "base/timing.h"

lw_status lw_sensors_open(lw_sensors *sensors, const char *trace, lw_gpus_in_use gpus,
                          lw_error *err)
{
    *sensors = (lw_sensors){.gpus = gpus};
    if (trace)
        LW_TRY(lw_clock_trace_load(&sensors->pool, trace, &sensors->trace, err));
    LW_TRY(lw_boards_load(&sensors->pool, &sensors->boards, err));
    sensors->board = lw_board_to_simulate(sensors->boards);
    return lw_monitor_start(sensors->boards, gpus, &sensors->monitor, err);
}

void lw_sensors_close(lw_sensors *sensors)
{
    lw_monitor_stop(sensors->monitor);
    lw_pool_release(&sensors->pool);
    *sensors = (lw_sensors){0};
}

void lw_sensors_restart(lw_sensors *sensors)
{
    lw_monitor_stop(sensors->monitor);
    lw_monitor_start(sensors->boards, sensors->gpus, &sensors->monitor, NULL);
}

void lw_sensors_pin(lw_sensors *sensors, lw_pinned_clock clock)
{
    sensors->pinned = clock;
    sensors->pinned_at = lw_now();
    sensors->trace = (lw_clock_trace){.highest_hz = clock.highest_hz};
}

void lw_sensors_follow(const lw_sensors *sensors, bool is_working)
{
    if (sensors->monitor)
        lw_monitor_follow(sensors->monitor, is_working);
}

lw_conditions lw_conditions_now(const lw_sensors *sensors, size_t batch)
{
    const lw_pinned_clock *pinned = &sensors->pinned;
    const lw_readings real =
        sensors->monitor ? lw_monitor_read(sensors->monitor)
                         : (lw_readings){.celsius = NAN, .throttle_events = NAN, .watts = NAN};
    lw_conditions now = {.time = lw_now(),
                         .clock = real.clock,
                         .simulated = sensors->trace.highest_hz > 0,
                         .slowdown = 1,
                         .watts = real.watts,
                         .joules = real.joules,
                         .celsius = real.celsius,
                         .throttle_events = real.throttle_events,
                         .throttled_by = real.throttled_by};
    /* Just after a sweep pins the clock, the monitor is stale. Later, only it sees a new cap. */
    const bool monitor_is_current = pinned->domain == lw_domain_of(sensors->gpus) &&
                                    real.clock.hz > 0 && real.clock_time > sensors->pinned_at;
    const double hz = pinned->hz > 0 ? pinned->hz : lw_clock_trace_hz(&sensors->trace, batch);
    if (hz > 0 && (now.simulated || !monitor_is_current))
        now.clock = (lw_clock_reading){hz, hz};
    if (now.simulated) {
        now.throttled_by = LW_NO_CAUSE;
        now.slowdown = sensors->trace.highest_hz / hz;
        now.watts = lw_board_watts(sensors->board, 1 / now.slowdown);
    }
    if (!isnan(now.watts))
        now.power_source = now.simulated ? "model" : lw_monitor_source(sensors->monitor);
    return now;
}

double lw_unslowed_hz(const lw_sensors *sensors)
{
    const lw_conditions now = lw_conditions_now(sensors, 0);
    return now.simulated ? sensors->trace.highest_hz : now.clock.expected_hz;
}

lw_status lw_require_power(const lw_sensors *sensors, lw_error *err)
{
    if (sensors->monitor && !lw_conditions_now(sensors, 0).simulated)
        lw_monitor_await_power(sensors->monitor);
    const bool needs_root = sensors->monitor && lw_monitor_needs_root(sensors->monitor);
    return lw_conditions_now(sensors, 0).power_source
               ? LW_OK
               : lw_fail(err, LW_UNSUPPORTED,
                         "an energy budget needs a power meter, and %s (see 'leeway info'); under "
                         "a simulated clock, a board's power model stands in",
                         needs_root ? "reading this machine's needs root" : "none is available");
}
