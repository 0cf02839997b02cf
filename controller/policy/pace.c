#include "controller/policy/pace.h"

#include <math.h>

static double load_of(lw_timed_work work)
{
    return work.seconds / work.unloaded;
}

static lw_timed_work sum_of(lw_timed_work a, lw_timed_work b)
{
    return (lw_timed_work){a.seconds + b.seconds, a.unloaded + b.unloaded};
}

void lw_pace_start(lw_pace *pace, lw_timed_work prior)
{
    const double first_deviation = 0.05;
    *pace = (lw_pace){.steady = prior,
                      .variance = pace->variance > 0 ? pace->variance : pow(first_deviation, 2)};
}

void lw_pace_observe(lw_pace *pace, lw_timed_work section)
{
    const double rate = 0.01;
    if (!(section.seconds > 0 && section.unloaded > 0))
        return;
    const double limit = fmin(fmax(3 * sqrt(pace->variance), 0.08), 0.3);
    const double error = log(load_of(section) / load_of(pace->steady));
    const bool follows_odd =
        pace->odd.unloaded > 0 && error * log(load_of(pace->odd) / load_of(pace->steady)) > 0;
    if (fabs(error) > limit && follows_odd) {
        pace->steady = sum_of(pace->odd, section);
        pace->has_stepped = true;
    } else {
        pace->variance += rate * (pow(fmin(fabs(error), limit), 2) - pace->variance);
        if (fabs(error) > limit) {
            pace->odd = section;
            return;
        }
        pace->steady = sum_of(pace->steady, section);
    }
    pace->odd = (lw_timed_work){0};
}

double lw_pace_likely_load(const lw_pace *pace)
{
    return load_of(pace->steady);
}

double lw_pace_feared_load(const lw_pace *pace)
{
    return fmax(load_of(pace->steady), pace->odd.unloaded > 0 ? load_of(pace->odd) : 0);
}
