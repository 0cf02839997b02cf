/*
 * Works out the clock that work can expect, from files that do not say: a governor lowers an idle
 * clock, some thermal caps leave the limit as it is, and a turbo limit is seldom reached. It is
 * plain logic, so traces can test it.
 */
#ifndef LW_CONTROLLER_PLATFORM_CLOCK_TRACKER_H
#define LW_CONTROLLER_PLATFORM_CLOCK_TRACKER_H

#include <stdbool.h>

/* What the files show at one time. */
typedef struct lw_clock_sample {
    double time;
    double hz, limit_hz;   /* NaN if unreadable */
    double base_hz;        /* above which the clock is a turbo clock; 0 if it has none */
    bool is_fixed;         /* the governor holds it where it is */
    bool is_working;       /* a batch is running */
    double throttle_state; /* 0 while nothing throttles; it rises as the cap falls */
} lw_clock_sample;

typedef struct lw_clock_reading {
    double hz;          /* while work ran, if any has of late */
    double expected_hz; /* under a full load */
} lw_clock_reading;

/* Start from {0}. */
typedef struct lw_clock_tracker {
    lw_clock_sample last;
    double working_hz, working_time;

    double unthrottled_limit_hz;
    double capped_hz;               /* the highest in the present throttle state */
    double guessed_hz, guess_until; /* the cap, for a while after that state has fallen */

    double turbo_peaks[2], turbo_since; /* of this short stretch of work, and of the one before */
    double sustained_hz;
} lw_clock_tracker;

/* Zeros if the sample has no clock. */
lw_clock_reading lw_track_clock(lw_clock_tracker *tracker, const lw_clock_sample *sample);

#endif
