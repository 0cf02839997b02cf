/* libGPGPU's moving average of each device's speed, and shares in proportion to it. */
#ifndef LW_SCHED_SPEEDS_H
#define LW_SCHED_SPEEDS_H

#include <stdint.h>

#include "base/memory.h"

typedef struct lw_speed {
    double weight, earlier;
    int known; /* how many of `weight` and `earlier` are measured: 0, 1 or 2 */
} lw_speed;

typedef struct lw_speeds {
    lw_speed *list;
    size_t count;
} lw_speeds;

/* All start equal. False when memory is short. */
bool lw_speeds_start(lw_speeds *speeds, lw_pool *pool, size_t count);

/* `rates` are items a second, one for each device. */
void lw_speeds_observe(lw_speeds speeds, const double *rates);

/*
 * The same, for items whose cost varies between calls, so only the ratios of the rates count. An
 * idle device has a rate of 0. Its weight grows a little each call, until it gets work again.
 */
void lw_speeds_observe_ratios(lw_speeds speeds, const double *rates);

/* Gives each device one granule or more, so there must be enough. */
void lw_speeds_share_granules(lw_speeds speeds, uint64_t granules, uint64_t *shares);

/* The integer shares with the earliest expected finish. A slow device may get nothing. */
void lw_speeds_share_by_finish(lw_speeds speeds, uint64_t items, uint64_t *shares);

#endif
