#include "controller/policy/stalls.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"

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

/* The most by which some stalls in a row, of the newest `run`, took longer than even ones would. */
static double find_clustering(const lw_stalls *stalls, size_t run, lw_stall_forecast even)
{
    double most = 0;
    double excess = 0;
    for (const lw_stall *stall = stalls->recent; stall < stalls->recent + run; stall++) {
        excess += stall->length;
        most = fmax(most, excess - even.per_work * (even.spacing + stall->round_work));
        excess = fmax(excess - even.per_work * stall->work_before, 0);
    }
    return most;
}

static lw_stall_forecast forecast_steady(const lw_stalls *stalls)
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

    lw_stall_forecast forecast = {length / work, .spacing = work / (double)run};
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
    /* A short run shows too little of that, so the rest of it is assumed. */
    const double unseen = 1 - (double)run / (LW_RECENT_STALLS - 1);
    forecast.clustering =
        fmax(find_clustering(stalls, run, forecast), unseen * length / (double)run / 2);
    return forecast;
}

/* The second longest of late, since the longest may be a freak. */
static double longest_slice(const lw_stalls *stalls)
{
    double lengths[LW_RECENT_STALLS];
    for (size_t i = 0; i < stalls->count; i++)
        lengths[i] = stalls->recent[i].length;
    return lw_quantile(lengths, stalls->count, 0.85);
}

lw_stall_forecast lw_stalls_forecast(const lw_stalls *stalls)
{
    lw_stall_forecast forecast = forecast_steady(stalls);
    const lw_stall *last = stalls->recent;
    if (forecast.per_work > 0)
        forecast.slice = longest_slice(stalls);
    else if (stalls->count > 0 && stalls->work_since < 3 * last->length)
        forecast.slice = fmax(last->length, fmin(longest_slice(stalls), 3 * last->length));
    return forecast;
}

double lw_stalls_feared(const lw_stalls *stalls, lw_stall_forecast forecast, double work)
{
    const lw_stall *last = stalls->recent;
    if (forecast.slice == 0)
        return 0;
    const bool is_steady = forecast.per_work > 0;
    const double spacing = is_steady ? forecast.spacing : forecast.slice;
    const double length = is_steady ? forecast.per_work * spacing : forecast.slice;
    /* It is not known where in its round the last one came. */
    const double since = fmin(stalls->work_since + last->round_work / 2, spacing);
    const double count = floor((since + work) / spacing);
    if (!is_steady)
        return length * (count + 1);
    return length * count + forecast.clustering +
           fmax(forecast.slice - length, 0) * sqrt(count + 1);
}
