#include "controller/policy/allotment.h"

#include <math.h>

void lw_demand_arrive(lw_demand *demand, double ready, double due)
{
    const double rate = 0.2;
    const double gap = ready - demand->ready;
    /* A pause is no change of rate, so one long gap moves the period only a little. */
    if (demand->due > 0 && gap > 0)
        demand->period = demand->period > 0
                             ? demand->period + rate * fmin(gap - demand->period, demand->period)
                             : gap;
    demand->is_paced |= ready < demand->finished;
    demand->ready = ready;
    demand->due = due;
    demand->share_left = 1;
    demand->begun = NULL;
}

/* A caller that waits for each result comes as often as it is served, which is no demand. */
static double period_of(const lw_demand *d)
{
    return fmax(d->is_paced && d->period > 0 ? d->period : fmax(d->period, d->due - d->ready),
                1e-6);
}

static bool is_active(const lw_demand *d, double now)
{
    const double periods_until_idle = 3;
    return d->option_count > 0 &&
           (d->share_left > 0 || now < d->ready + periods_until_idle * period_of(d));
}

/* A session learns of a new clock only with its next batch. */
static double seconds_of(const lw_demand *d, size_t option, const lw_demand *newest)
{
    const bool has_clocks = d->clock_hz > 0 && newest->clock_hz > 0;
    return d->options[option].seconds * (has_clocks ? d->clock_hz / newest->clock_hz : 1);
}

/* Earliest deadline first holds every deadline if these add up to at most 1. */
static double density_of(const lw_demand *d, size_t option, const lw_demand *newest)
{
    return seconds_of(d, option, newest) / fmax(fmin(period_of(d), d->due - d->ready), 1e-6);
}

static double spare_density(const lw_demand *all, const lw_demand *newest, double now)
{
    double spare = 1;
    for (const lw_demand *d = all; d; d = d->next)
        spare -= is_active(d, now) ? density_of(d, d->allotted, newest) : 0;
    return spare;
}

/* Takes the step that costs least for what it frees of the `needed`. False if there is none. */
static bool give_up_accuracy(lw_demand *all, const lw_demand *newest, double now, double needed)
{
    lw_demand *chosen = NULL;
    size_t option = 0;
    double least = INFINITY;
    for (lw_demand *d = all; d; d = d->next) {
        for (size_t i = 0; is_active(d, now) && i < d->option_count; i++) {
            const double freed = density_of(d, d->allotted, newest) - density_of(d, i, newest);
            const double cost = d->weight * (d->options[i].loss - d->options[d->allotted].loss);
            if (freed > 0 && cost / fmin(freed, needed) < least) {
                least = cost / fmin(freed, needed);
                chosen = d;
                option = i;
            }
        }
    }
    if (chosen)
        chosen->allotted = option;
    return chosen != NULL;
}

void lw_allot(lw_demand *all, const lw_demand *newest, double now)
{
    for (lw_demand *d = all; d; d = d->next)
        d->allotted = 0;
    double spare = spare_density(all, newest, now);
    while (spare < 0 && give_up_accuracy(all, newest, now, -spare))
        spare = spare_density(all, newest, now);
    /* The last step may have freed enough to undo earlier ones. */
    for (lw_demand *d = all; d; d = d->next) {
        for (size_t i = 0; is_active(d, now) && i < d->option_count; i++) {
            const double more = density_of(d, i, newest) - density_of(d, d->allotted, newest);
            if (d->options[i].loss < d->options[d->allotted].loss && more <= spare) {
                d->allotted = i;
                spare -= more;
            }
        }
    }
}

/* The deadline of its next batch to come. One that is overdue may arrive at any moment. */
static double next_due(const lw_demand *d, double now)
{
    return d->share_left > 0 ? d->due + period_of(d)
                             : fmax(d->ready + period_of(d), now) + d->due - d->ready;
}

static double batches_to_come(const lw_demand *d, double by, double now)
{
    return fmax(floor((by - next_due(d, now)) / period_of(d) + 1e-6) + 1, 0);
}

static double spare_until(const lw_demand *all, const lw_demand *own, double until, double now)
{
    double spare = until - now;
    for (const lw_demand *d = all; d; d = d->next) {
        if (!is_active(d, now))
            continue;
        const size_t present = d->begun ? (size_t)(d->begun - d->options) : d->allotted;
        spare -= d != own && d->due <= until ? d->share_left * seconds_of(d, present, own) : 0;
        spare -= batches_to_come(d, until, now) * seconds_of(d, d->allotted, own);
    }
    return spare;
}

/* Time that it takes before its own deadline is also missing before the others' later ones. */
double lw_time_left_for(const lw_demand *all, const lw_demand *own, double now)
{
    /* A batch that has been interrupted wakes late, and finds cold caches. */
    const double margin = 0.05;
    double least = spare_until(all, own, own->due, now);
    for (const lw_demand *d = all; d; d = d->next) {
        if (d == own || !is_active(d, now))
            continue;
        const double later =
            d->share_left > 0 && d->due > own->due
                ? d->due
                : next_due(d, now) + batches_to_come(d, own->due, now) * period_of(d);
        least = fmin(least, spare_until(all, own, later, now) - margin * (d->due - d->ready));
    }
    return least;
}
