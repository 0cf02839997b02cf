#include "sched/speeds.h"

#include <math.h>

#include "base/arith.h"

bool lw_speeds_start(lw_speeds *speeds, lw_pool *pool, size_t count)
{
    *speeds = (lw_speeds){lw_pool_alloc(pool, count, sizeof(lw_speed)), count};
    for (size_t i = 0; speeds->list && i < count; i++)
        speeds->list[i].weight = 1;
    return speeds->list != NULL;
}

static void observe(lw_speed *speed, double rate)
{
    const double history =
        (speed->known > 0 ? speed->weight : 0) + (speed->known > 1 ? speed->earlier : 0);
    *speed = (lw_speed){(4 * rate + history) / (4 + speed->known), speed->weight,
                        LW_MIN(speed->known + 1, 2)};
}

void lw_speeds_observe(lw_speeds speeds, const double *rates)
{
    for (size_t i = 0; i < speeds.count; i++)
        observe(&speeds.list[i], rates[i]);
}

void lw_speeds_observe_ratios(lw_speeds speeds, const double *rates)
{
    const double idle_boost = 1.02;
    double weights = 0;
    double sum = 0;
    double best = 0;
    for (size_t i = 0; i < speeds.count; i++) {
        weights += rates[i] > 0 ? speeds.list[i].weight : 0;
        sum += rates[i];
        best = fmax(best, speeds.list[i].weight);
    }
    for (size_t i = 0; sum > 0 && i < speeds.count; i++) {
        lw_speed *speed = &speeds.list[i];
        if (rates[i] > 0)
            observe(speed, rates[i] * weights / sum);
        else
            speed->weight = fmin(speed->weight * idle_boost, best);
    }
}

/* Shares `items` in proportion to the weights, rounding down. Returns the sum of the shares. */
static uint64_t share_rounding_down(lw_speeds speeds, uint64_t items, uint64_t least,
                                    uint64_t *shares)
{
    double sum = 0;
    for (size_t i = 0; i < speeds.count; i++)
        sum += speeds.list[i].weight;
    uint64_t total = 0;
    for (size_t i = 0; i < speeds.count; i++) {
        const double share = (double)items * speeds.list[i].weight / sum;
        shares[i] = LW_MAX((uint64_t)(share * (1 + 1e-15)), least);
        total += shares[i];
    }
    return total;
}

void lw_speeds_share_granules(lw_speeds speeds, uint64_t granules, uint64_t *shares)
{
    uint64_t total = share_rounding_down(speeds, granules, 1, shares);
    for (size_t i = 0; total != granules; i = i + 1 < speeds.count ? i + 1 : 0) {
        if (total < granules) {
            shares[i]++;
            total++;
        } else if (shares[i] > 1) {
            shares[i]--;
            total--;
        }
    }
}

void lw_speeds_share_by_finish(lw_speeds speeds, uint64_t items, uint64_t *shares)
{
    for (uint64_t total = share_rounding_down(speeds, items, 0, shares); total < items; total++) {
        size_t soonest = 0;
        for (size_t i = 1; i < speeds.count; i++)
            if ((double)(shares[i] + 1) * speeds.list[soonest].weight <
                (double)(shares[soonest] + 1) * speeds.list[i].weight)
                soonest = i;
        shares[soonest]++;
    }
}
