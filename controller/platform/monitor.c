/* Clocks, power and heat have a thread each, so a hung driver stalls only one of the three. */
#include "controller/platform/monitor.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/timing.h"
#include "controller/platform/background.h"
#include "controller/platform/heat.h"

static const double clock_interval = 0.01;
static const double throttle_interval = 0.1;
static const double heat_interval = 1;

/* A reading is discarded once its replacement is this many seconds overdue. */
static const double stale_seconds = 1.5;

struct lw_monitor {
    lw_background base;
    lw_pool pool;
    lw_clock_nodes clocks;
    lw_meter meter;
    lw_sensor_files zones, counters, states;
    atomic_int cpu; /* where the work runs, or last ran */
    atomic_bool is_working;
    double quota_stops; /* the owner's alone */

    /* Under the lock. */
    lw_readings latest;
    double power_time, heat_time;
    double state_rises;
    lw_cause state_cause, counted_cause;
};

/* A server's GPU has no devfreq node, and no cooling device. */
static bool asks_nvml(const lw_monitor *monitor)
{
    return monitor->clocks.count == 0 && monitor->meter.nvml;
}

static lw_throttling read_throttling(const lw_monitor *monitor)
{
    const lw_sensor_files states = monitor->states;
    lw_throttling all = {0};
    if (asks_nvml(monitor))
        return lw_nvml_throttling(&monitor->meter);
    for (size_t i = 0; i < states.count; i++) {
        const lw_throttling own = lw_read_throttle_state(&states.list[i]);
        all = (lw_throttling){all.state + own.state, own.state > 0 ? own.cause : all.cause};
    }
    return all;
}

static lw_clock_sample sample_clock(lw_monitor *monitor)
{
    const bool was_working = monitor->is_working;
    lw_clock_sample sample = {.hz = NAN, .limit_hz = NAN};
    if (monitor->clocks.count > 0)
        sample = lw_sample_clock(lw_clock_node_of(monitor->clocks, monitor->cpu));
    else if (asks_nvml(monitor))
        sample = lw_nvml_clock(&monitor->meter);
    sample.is_working = was_working && monitor->is_working;
    return sample;
}

/* A throttle's state may take a call to firmware, so it is read at once only if the clock moves. */
static void watch_clock(lw_background *base)
{
    lw_monitor *monitor = (lw_monitor *)base;
    lw_clock_tracker tracker = {0};
    lw_throttling throttling = read_throttling(monitor);
    double throttling_time = lw_now();
    do {
        const double time = lw_now();
        const double state = throttling.state;
        lw_clock_sample sample = sample_clock(monitor);
        const bool has_moved = sample.base_hz == 0 && fabs(sample.hz - tracker.last.hz) > 0;
        if (has_moved || time > throttling_time + throttle_interval) {
            throttling = read_throttling(monitor);
            throttling_time = time;
        }
        sample.time = time;
        sample.throttle_state = throttling.state;
        const lw_clock_reading clock = lw_track_clock(&tracker, &sample);
        pthread_mutex_lock(&base->lock);
        monitor->latest.clock = clock;
        monitor->latest.clock_time = time;
        monitor->state_rises += throttling.state > state;
        monitor->state_cause = throttling.cause;
        pthread_mutex_unlock(&base->lock);
    } while (lw_background_pause(base, monitor->clocks.count ? clock_interval : throttle_interval));
}

/* Integrates power into energy. After a failed reading, the next one covers the gap. */
static void watch_power(lw_background *base)
{
    lw_monitor *monitor = (lw_monitor *)base;
    double last = lw_now();
    do {
        const double time = lw_now();
        const double watts = lw_meter_watts(&monitor->meter, time - last);
        last = time;
        pthread_mutex_lock(&base->lock);
        if (!isnan(watts)) {
            monitor->latest.joules +=
                monitor->power_time > 0 ? watts * (time - monitor->power_time) : 0;
            monitor->latest.watts = watts;
            monitor->power_time = time;
        }
        pthread_mutex_unlock(&base->lock);
    } while (lw_background_pause(base, monitor->meter.interval));
}

/* Adds each counter to its cause's. The total is NaN if none can be read. */
static double count_throttling(lw_sensor_files counters, double by_cause[LW_MOST_CAUSES])
{
    double events = NAN;
    for (size_t i = 0; i < counters.count; i++) {
        const double count = lw_read_throttle_count(&counters.list[i]);
        events = isnan(events) ? count : events + fmax(count, 0);
        by_cause[counters.list[i].cause] += fmax(count, 0);
    }
    return events;
}

static void watch_heat(lw_background *base)
{
    lw_monitor *monitor = (lw_monitor *)base;
    double before[LW_MOST_CAUSES] = {0};
    const double at_start = count_throttling(monitor->counters, before);
    do {
        double celsius = NAN;
        for (size_t i = 0; i < monitor->zones.count; i++)
            celsius = fmax(celsius, lw_read_celsius(&monitor->zones.list[i]));
        double counts[LW_MOST_CAUSES] = {0};
        const double events = count_throttling(monitor->counters, counts) - at_start;
        pthread_mutex_lock(&base->lock);
        monitor->latest.celsius = celsius;
        monitor->latest.throttle_events = events >= 0 ? events : NAN;
        monitor->counted_cause = counts[LW_CAUSE_HEAT] > before[LW_CAUSE_HEAT]     ? LW_CAUSE_HEAT
                                 : counts[LW_CAUSE_POWER] > before[LW_CAUSE_POWER] ? LW_CAUSE_POWER
                                                                                   : LW_NO_CAUSE;
        monitor->heat_time = lw_now();
        pthread_mutex_unlock(&base->lock);
        memcpy(before, counts, sizeof before);
    } while (lw_background_pause(base, heat_interval));
}

static void clean_up(lw_background *base)
{
    lw_monitor *monitor = (lw_monitor *)base;
    lw_meter_close(&monitor->meter);
    lw_pool_release(&monitor->pool);
}

static lw_status find_and_watch(lw_monitor *monitor, lw_boards boards, lw_gpus_in_use gpus,
                                lw_error *err)
{
    monitor->clocks = lw_find_clock_nodes(&monitor->pool, lw_domain_of(gpus), boards);
    monitor->meter = lw_choose_meter(&monitor->pool, boards, gpus);
    monitor->zones = lw_find_thermal_zones(&monitor->pool);
    monitor->counters = lw_find_throttle_counters(&monitor->pool);
    monitor->states = lw_find_throttle_states(&monitor->pool);
    lw_monitor_follow(monitor, false);
    lw_monitor_check_quota(monitor);
    lw_background *base = &monitor->base;
    const bool started =
        ((monitor->clocks.count + monitor->states.count == 0 && !asks_nvml(monitor)) ||
         lw_background_start(base, watch_clock)) &&
        (monitor->meter.count == 0 || lw_background_start(base, watch_power)) &&
        (monitor->zones.count + monitor->counters.count == 0 ||
         lw_background_start(base, watch_heat));
    return started ? LW_OK : lw_fail(err, LW_NO_MEMORY, "cannot start a thread for the sensors");
}

lw_status lw_monitor_start(lw_boards boards, lw_gpus_in_use gpus, lw_monitor **out, lw_error *err)
{
    *out = lw_background_create(sizeof **out, clean_up);
    const lw_status status = *out ? find_and_watch(*out, boards, gpus, err) : lw_out_of_memory(err);
    if (status != LW_OK) {
        lw_monitor_stop(*out);
        *out = NULL;
    }
    return status;
}

void lw_monitor_stop(lw_monitor *monitor)
{
    if (monitor)
        lw_background_release(&monitor->base);
}

static bool is_fresh(double time, double interval, double now)
{
    return time > 0 && now - time < interval + stale_seconds;
}

lw_readings lw_monitor_read(lw_monitor *monitor)
{
    const double now = lw_now();
    pthread_mutex_lock(&monitor->base.lock);
    lw_readings r = monitor->latest;
    if (!is_fresh(r.clock_time, clock_interval, now))
        r.clock = (lw_clock_reading){0, 0};
    if (!is_fresh(monitor->power_time, monitor->meter.interval, now))
        r.watts = NAN;
    if (!is_fresh(monitor->heat_time, heat_interval, now))
        r.celsius = r.throttle_events = NAN;
    if (monitor->states.count > 0 || asks_nvml(monitor))
        r.throttle_events = fmax(r.throttle_events, 0) + monitor->state_rises;
    r.throttled_by = monitor->state_cause ? monitor->state_cause : monitor->counted_cause;
    r.joules += r.watts * (now - monitor->power_time);
    pthread_mutex_unlock(&monitor->base.lock);
    return r;
}

void lw_monitor_follow(lw_monitor *monitor, bool is_working)
{
    monitor->cpu = sched_getcpu();
    monitor->is_working = is_working;
}

bool lw_monitor_check_quota(lw_monitor *monitor)
{
    const double before = monitor->quota_stops;
    for (size_t i = 0; i < monitor->counters.count; i++)
        if (monitor->counters.list[i].cause == LW_CAUSE_QUOTA)
            monitor->quota_stops = lw_read_throttle_count(&monitor->counters.list[i]);
    return monitor->quota_stops > before;
}

bool lw_monitor_await_power(lw_monitor *monitor)
{
    const double end = lw_now() + (monitor->meter.count ? 3 * monitor->meter.interval + 0.2 : 0);
    while (isnan(lw_monitor_read(monitor).watts) && lw_now() < end)
        lw_sleep_until(lw_now() + 0.005);
    return !isnan(lw_monitor_read(monitor).watts);
}

const char *lw_monitor_source(const lw_monitor *monitor)
{
    return monitor->meter.count ? monitor->meter.source : NULL;
}

bool lw_monitor_needs_root(const lw_monitor *monitor)
{
    return monitor->meter.needs_root;
}

double lw_monitor_lag(const lw_monitor *monitor)
{
    return monitor->meter.lag;
}
