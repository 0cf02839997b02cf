#include "controller/policy/stalls.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/arith.h"

void lw_stalls_observe(lw_stalls *stalls, double work, double stalled)
{
    const double least_share = 0.1; /* less is noise between wall time and CPU time */
    stalls->work_since += work;
    if (stalled < least_share * work)
        return;
    memmove(stalls->recent + 1, stalls->recent, (LW_RECENT_STALLS - 1) * sizeof *stalls->recent);
    stalls->recent[0] = (lw_stall){stalled, stalls->work_since, work};
    stalls->count = LW_MIN(stalls->count + 1, LW_RECENT_STALLS);
    stalls->work_since = 0;
}

lw_stall_forecast lw_stalls_forecast(const lw_stalls *stalls)
{
    const double unsteady = 3;
    double length = 0;
    double work = 0;
    size_t run = 0;
    /* Find the latest run of evenly spaced stalls. The oldest stall only marks where it starts. */
    for (; run + 1 < stalls->count; run++) {
        const lw_stall *stall = &stalls->recent[run];
        const double spacing = work / (double)LW_MAX(run, 1);
        if (run > 0 &&
            (stall->work_before > unsteady * spacing || unsteady * stall->work_before < spacing))
            break;
        length += stall->length;
        work += stall->work_before;
    }
    if (run == 0 || !(work > 0) || stalls->work_since > unsteady * work / (double)run)
        return (lw_stall_forecast){0};

    lw_stall_forecast forecast = {length / work, 0, work / (double)run};
    if (run == 1 && forecast.spacing > unsteady * fmax(length, stalls->recent->round_work))
        return (lw_stall_forecast){0};
    /* The luckiest and the unluckiest round lie about a time slice apart. */
    double most = 0;
    double least = 0;
    for (const lw_stall *stall = stalls->recent; stall < stalls->recent + run; stall++) {
        const double usual = forecast.per_work * stall->round_work;
        const bool others_were_spared = stall->work_before > 1.5 * stall->round_work;
        most = fmax(most, stall->length - usual);
        least = fmin(least, (others_were_spared ? 0 : stall->length) - usual);
    }
    forecast.margin = most - least;
    return forecast;
}

double lw_stalls_feared(const lw_stalls *stalls, lw_stall_forecast steady, double work)
{
    const lw_stall *last = stalls->recent;
    if (steady.per_work == 0 && (stalls->count == 0 || stalls->work_since > 2 * last->length))
        return 0;
    const double spacing = steady.per_work > 0 ? steady.spacing : last->length;
    const double length = steady.per_work > 0 ? steady.per_work * spacing : last->length;
    /* The last one may have come at the very start of its round. */
    const double since = fmin(stalls->work_since + last->round_work / 2, spacing);
    return length * floor((since + work) / spacing);
}
