#include "controller/policy/forecast.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"

enum { LOAD_ROUNDS = 3 };

/* The prior is that all of the time scales with the clock. It weighs as one clock step of 20%. */
static const double prior_weight = 0.04;

void lw_forecast_start(lw_forecast *forecast, lw_config_timing *timings, size_t config_count,
                       double clock_hz)
{
    *forecast =
        (lw_forecast){.timings = timings, .config_count = config_count, .reference_hz = clock_hz};
    for (size_t i = 0; i < config_count; i++)
        timings[i].evidence = timings[i].weight = prior_weight;
}

/* How much longer a cycle is than at the reference clock: 0.25 at 80% of it. */
static double lag(const lw_forecast *forecast, double clock_hz)
{
    return forecast->reference_hz > 0 && clock_hz > 0 ? forecast->reference_hz / clock_hz - 1 : 0;
}

double lw_forecast_unloaded(const lw_forecast *forecast, size_t config, double clock_hz)
{
    const lw_config_timing *timing = &forecast->timings[config];
    const double clocked_share = fmin(timing->evidence / timing->weight, 1);
    return timing->cost * (1 + clocked_share * lag(forecast, clock_hz));
}

static double load_of(const lw_forecast *forecast, const lw_observation *seen)
{
    return seen->seconds / lw_forecast_unloaded(forecast, seen->config, seen->clock_hz);
}

double lw_forecast_idle_factor(const lw_forecast *forecast, const lw_observation *observation)
{
    if (observation->idle_hz == 0)
        return 1;
    const double at_idle =
        lw_forecast_unloaded(forecast, observation->config, observation->idle_hz);
    const double at_cap =
        lw_forecast_unloaded(forecast, observation->config, observation->clock_hz);
    return fmax(fmin(observation->seconds, at_idle) / at_cap, 1);
}

static double median_load(const lw_forecast *forecast, size_t rounds)
{
    double loads[LW_RECENT_ROUNDS];
    for (size_t i = 0; i < rounds; i++)
        loads[i] = i < forecast->observed ? load_of(forecast, &forecast->recent[i]) : 1;
    return lw_quantile(loads, rounds, 0.5);
}

double lw_forecast_load(const lw_forecast *forecast)
{
    return median_load(forecast, LOAD_ROUNDS);
}

/* The load rarely changes just when the clock does, so credit the change in time to the clock. */
static void learn_scaling(lw_forecast *forecast, const lw_observation *seen)
{
    const double old_hz = forecast->recent[0].clock_hz;
    const double before =
        lw_forecast_load(forecast) * lw_forecast_unloaded(forecast, seen->config, old_hz);
    const double ratio = seen->seconds / before;
    const double old_lag = lag(forecast, old_hz);
    const double new_lag = lag(forecast, seen->clock_hz);
    /* Solves ratio = (1 + share * new_lag) / (1 + share * old_lag). */
    const double share = fmin(fmax((ratio - 1) / (new_lag - ratio * old_lag), 0), 1.5);
    const double step = (new_lag - old_lag) / (1 + fmin(old_lag, new_lag));
    const double memory = 0.9;
    for (size_t i = 0; i < forecast->config_count; i++) {
        /* Configs of one network scale much alike, so the others learn a little too. */
        const double weight = step * step * (i == seen->config ? 1 : 0.25);
        lw_config_timing *timing = &forecast->timings[i];
        timing->evidence = memory * timing->evidence + weight * share;
        timing->weight = memory * timing->weight + weight;
    }
}

/* Likewise, credit a change in time at a switch of config to the config, within limits. */
static void learn_cost(lw_forecast *forecast, const lw_observation *seen)
{
    const double rate = 0.2;
    const double limit = 0.25;
    const double error = log(load_of(forecast, seen) / lw_forecast_load(forecast));
    forecast->timings[seen->config].cost *= exp(rate * fmin(fmax(error, -limit), limit));
}

/* Replaces a guessed cost by the geometric mean of its first two timings. */
static void replace_guess(lw_forecast *forecast, const lw_observation *seen)
{
    lw_config_timing *timing = &forecast->timings[seen->config];
    timing->cost *= pow(load_of(forecast, seen) / lw_forecast_load(forecast), timing->guess_weight);
    timing->guess_weight = timing->guess_weight > 0.5 ? 0.5 : 0;
}

void lw_forecast_learn_from_probe(lw_forecast *forecast, const lw_observation *probe)
{
    if (forecast->observed == 0 || !(probe->seconds > 0))
        return;
    lw_config_timing *timing = &forecast->timings[forecast->recent->config];
    timing->cost *= load_of(forecast, forecast->recent) / load_of(forecast, probe);
    timing->guess_weight = 0.5; /* two rounds are little to go by */
}

static void remember(lw_forecast *forecast, const lw_observation *observation)
{
    memmove(forecast->recent + 1, forecast->recent, (LW_RECENT_ROUNDS - 1) * sizeof *observation);
    forecast->recent[0] = *observation;
    if (++forecast->observed < LW_RECENT_ROUNDS)
        return;
    /* Compare with the rounds on both sides, so that a lasting change of load is no overrun. */
    const double middle = load_of(forecast, &forecast->recent[LW_RECENT_ROUNDS / 2]);
    forecast->overruns[forecast->overrun_count++ % LW_OVERRUN_HISTORY] =
        middle / median_load(forecast, LW_RECENT_ROUNDS) - 1;
}

void lw_forecast_observe(lw_forecast *forecast, const lw_observation *observation)
{
    if (!(observation->seconds > 0))
        return;
    if (forecast->timings[observation->config].guess_weight > 0) {
        replace_guess(forecast, observation);
    } else if (forecast->observed >= LOAD_ROUNDS) {
        const double least_step = 0.02;
        const lw_observation *last = &forecast->recent[0];
        if (fabs(lag(forecast, observation->clock_hz) - lag(forecast, last->clock_hz)) > least_step)
            learn_scaling(forecast, observation);
        else if (observation->config != last->config)
            learn_cost(forecast, observation);
    }
    remember(forecast, observation);
}

void lw_forecast_observe_step(lw_forecast *forecast, const lw_observation *observation,
                              bool is_lasting)
{
    for (int i = 0; i <= is_lasting; i++)
        remember(forecast, observation);
}

double lw_forecast_overrun(const lw_forecast *forecast, double miss_rate)
{
    /*
     * Pad a short history with small overruns, so that one early outlier does not set the margin.
     */
    const double assumed = 0.02;
    double overruns[LW_OVERRUN_HISTORY];
    for (size_t i = 0; i < LW_OVERRUN_HISTORY; i++)
        overruns[i] = i < forecast->overrun_count ? forecast->overruns[i] : assumed;
    return fmax(lw_quantile(overruns, LW_OVERRUN_HISTORY, 1 - miss_rate), 0);
}
