#include "controller/platform/clock_tracker.h"

#include <math.h>

/* Several periods of any governor. */
static const double settling_seconds = 0.25;

/*
 * JetPack 4 caps a hot GPU by lowering its present clock alone. The cap is then the highest clock
 * seen in that throttle state. When the state falls, the light load of a cheap config would never
 * show the new cap, so it is guessed until the heavier load has shown it.
 */
static double hidden_cap(lw_clock_tracker *t, const lw_clock_sample *s)
{
    const double before = t->last.throttle_state;
    if (s->throttle_state == 0 || t->unthrottled_limit_hz == 0)
        t->unthrottled_limit_hz = s->limit_hz;
    if (s->throttle_state < before) {
        t->guessed_hz =
            t->capped_hz + (s->limit_hz - t->capped_hz) * (1 - s->throttle_state / before);
        t->guess_until = s->time + settling_seconds;
    } else if (s->throttle_state > before) {
        t->capped_hz = t->guess_until = 0;
    }
    t->capped_hz = fmax(t->capped_hz, s->hz);
    if (s->throttle_state == 0 || s->limit_hz < t->unthrottled_limit_hz)
        return INFINITY;
    return fmax(t->capped_hz, s->time < t->guess_until ? t->guessed_hz : 0);
}

/*
 * On x86 the limit is the turbo clock of a single busy core. What lasts depends on the other cores,
 * so it is the recent peak under work. Below the base clock, a core is merely idle.
 */
static double sustained_turbo(lw_clock_tracker *t, const lw_clock_sample *s)
{
    const double jitter = 0.04;
    if (s->limit_hz != t->last.limit_hz)
        t->turbo_peaks[0] = t->turbo_peaks[1] = t->sustained_hz = 0;
    if (s->is_working && s->base_hz > 0) {
        if (s->time > t->turbo_since + settling_seconds) {
            t->turbo_peaks[1] = t->turbo_peaks[0];
            t->turbo_peaks[0] = 0;
            t->turbo_since = s->time;
        }
        t->turbo_peaks[0] = fmax(t->turbo_peaks[0], fmax(s->hz, s->base_hz));
        const double peak = fmax(t->turbo_peaks[0], t->turbo_peaks[1]);
        if (fabs(peak - t->sustained_hz) > jitter * peak)
            t->sustained_hz = peak;
    }
    return t->sustained_hz > 0 ? t->sustained_hz : INFINITY;
}

lw_clock_reading lw_track_clock(lw_clock_tracker *tracker, const lw_clock_sample *sample)
{
    lw_clock_sample s = *sample;
    s.hz = fmin(s.hz, s.limit_hz);
    if (isnan(s.hz))
        return (lw_clock_reading){0, 0};
    s.is_fixed |= isnan(s.limit_hz);
    const double cap = fmin(hidden_cap(tracker, &s), sustained_turbo(tracker, &s));
    const bool is_outdated = s.is_fixed || s.limit_hz != tracker->last.limit_hz ||
                             s.throttle_state != tracker->last.throttle_state ||
                             s.time > tracker->working_time + settling_seconds;
    if (s.is_working || is_outdated)
        tracker->working_hz = s.hz;
    tracker->working_time = s.is_working ? s.time : tracker->working_time;
    tracker->last = s;
    return (lw_clock_reading){tracker->working_hz, s.is_fixed ? s.hz : fmin(s.limit_hz, cap)};
}
