/*
 * Learns how long configs take. A sample's time is the product of three factors: its config's cost,
 * the effect of the current clock on that config, and the machine's load. The load is the same for
 * all configs, and no sensor shows it, so it is inferred from measured times.
 */
#ifndef LW_CONTROLLER_POLICY_FORECAST_H
#define LW_CONTROLLER_POLICY_FORECAST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct lw_observation {
    size_t config;
    double seconds;  /* per sample */
    double clock_hz; /* 0 when unknown */
    double idle_hz;  /* the clock to which a governor had fallen while idle; or 0 */
} lw_observation;

typedef struct lw_config_timing {
    double cost;         /* seconds per sample, at the reference clock and a load of 1 */
    double guess_weight; /* the share of the next forecast error that corrects `cost` */
    /* The share of its time that follows the clock is `evidence / weight`. */
    double evidence, weight;
} lw_config_timing;

#define LW_RECENT_ROUNDS 5
#define LW_OVERRUN_HISTORY 256

typedef struct lw_forecast {
    lw_config_timing *timings; /* the caller's, one per config */
    size_t config_count;
    double reference_hz;
    lw_observation recent[LW_RECENT_ROUNDS]; /* newest first */
    size_t observed;
    double overruns[LW_OVERRUN_HISTORY]; /* a ring */
    size_t overrun_count;
} lw_forecast;

/* The costs in `timings` must be set, and were measured at `clock_hz`. */
void lw_forecast_start(lw_forecast *forecast, lw_config_timing *timings, size_t config_count,
                       double clock_hz);

void lw_forecast_observe(lw_forecast *forecast, const lw_observation *observation);

/*
 * For a round in which the load was seen to change, so that its time says nothing of costs or of
 * the clock's effect. With `is_lasting`, the next forecast follows it at once.
 */
void lw_forecast_observe_step(lw_forecast *forecast, const lw_observation *observation,
                              bool is_lasting);

/*
 * Call this before observing a probe: a round under another config, run to tell load from cost. It
 * assumes the same load as in the round before, and corrects the cost of that round's config.
 */
void lw_forecast_learn_from_probe(lw_forecast *forecast, const lw_observation *probe);

/* The factor by which an idle clock explains why the round was slow; at least 1. */
double lw_forecast_idle_factor(const lw_forecast *forecast, const lw_observation *observation);

/* Seconds per sample at a load of 1. */
double lw_forecast_unloaded(const lw_forecast *forecast, size_t config, double clock_hz);

/* The median of the last three rounds, so it ignores one slow round and follows two. */
double lw_forecast_load(const lw_forecast *forecast);

/* How much slower than the rounds around it a round is, at the quantile 1 - `miss_rate`. */
double lw_forecast_overrun(const lw_forecast *forecast, double miss_rate);

#endif
