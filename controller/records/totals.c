#include "controller/records/totals.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/timing.h"

static const double shortest_ms = 1e-3;

lw_status lw_totals_init(lw_totals *totals, lw_pool *pool, const lw_report *report, lw_error *err)
{
    lw_statistics *s = &totals->sums;
    pthread_mutex_init(&totals->lock, NULL);
    totals->config_count = report->config_count;
    totals->leaf_count = report->leaf_count;
    totals->rank_count = report->rank_count;
    s->config_samples = lw_pool_alloc(pool, report->config_count, sizeof(uint64_t));
    s->config_ms = lw_pool_alloc(pool, report->config_count, sizeof(double));
    s->leaf_samples = lw_pool_alloc(pool, report->leaf_count, sizeof(double));
    s->rank_samples = lw_pool_alloc(pool, report->rank_count, sizeof(double));
    return s->config_samples && s->config_ms && s->leaf_samples && s->rank_samples
               ? LW_OK
               : lw_out_of_memory(err);
}

static lw_statistics with_arrays_of(lw_statistics figures, const lw_statistics *owner)
{
    figures.size = owner->size;
    figures.config_samples = owner->config_samples;
    figures.config_ms = owner->config_ms;
    figures.leaf_samples = owner->leaf_samples;
    figures.rank_samples = owner->rank_samples;
    return figures;
}

void lw_totals_reset(lw_totals *totals)
{
    lw_statistics *s = &totals->sums;
    pthread_mutex_lock(&totals->lock);
    *s = with_arrays_of((lw_statistics){0}, s);
    totals->ms = totals->loss = totals->energy_mj = 0;
    memset(totals->bins, 0, sizeof totals->bins);
    memset(s->config_samples, 0, totals->config_count * sizeof(uint64_t));
    memset(s->config_ms, 0, totals->config_count * sizeof(double));
    memset(s->leaf_samples, 0, totals->leaf_count * sizeof(double));
    memset(s->rank_samples, 0, totals->rank_count * sizeof(double));
    pthread_mutex_unlock(&totals->lock);
}

void lw_totals_add(lw_totals *totals, const lw_report *report)
{
    lw_statistics *s = &totals->sums;
    const double bin = log2(fmax(report->ms / shortest_ms, 1)) * LW_BINS_PER_OCTAVE;
    pthread_mutex_lock(&totals->lock);
    if (s->batches < LW_EXACT_TIMES)
        totals->first_ms[s->batches] = report->ms;
    totals->bins[(size_t)fmin(bin, LW_TIME_BINS - 1)]++;
    totals->ms += report->ms;
    totals->loss += report->expected_loss * (double)report->samples;
    s->batches++;
    s->samples += report->samples;
    s->with_deadline += report->deadline_ms > 0;
    s->missed += report->missed;
    s->missed_by[report->cause] += report->missed;
    s->switched_by[report->cause] += !report->missed && report->cause != LW_NO_CAUSE;
    s->over_budget += report->over_budget;
    s->redone += report->redone;
    s->max_ms = fmax(s->max_ms, report->ms);
    s->working_ms += report->ms - report->waited_ms;
    s->promise_ms += report->promise_ms;
    s->promise_mj += report->promise_mj;
    if (report->energy_source) {
        totals->energy_mj += report->energy_mj;
        s->metered++;
        s->energy_source = report->energy_source;
        s->energy_is_estimate |= report->energy_is_estimate;
    }
    for (size_t i = 0; i < totals->config_count; i++) {
        s->config_samples[i] += report->config_samples[i];
        s->config_ms[i] += report->config_ms[i];
    }
    for (size_t i = 0; i < totals->leaf_count; i++)
        s->leaf_samples[i] += report->leaf_samples[i];
    for (size_t i = 0; i < totals->rank_count; i++)
        s->rank_samples[i] += report->rank_samples[i];
    pthread_mutex_unlock(&totals->lock);
}

void lw_totals_add_stale(lw_totals *totals)
{
    pthread_mutex_lock(&totals->lock);
    totals->sums.stale++;
    pthread_mutex_unlock(&totals->lock);
}

/* By nearest rank; NaN before the first batch. */
static double quantile_ms(lw_totals *totals, double share)
{
    const uint64_t count = totals->sums.batches;
    if (count <= LW_EXACT_TIMES)
        return count ? lw_quantile(totals->first_ms, count, share) : NAN;
    const uint64_t rank = (uint64_t)ceil(share * (double)count);
    size_t bin = 0;
    for (uint64_t seen = totals->bins[0]; seen < rank; seen += totals->bins[bin])
        bin++;
    return fmin(shortest_ms * exp2(((double)bin + 0.5) / LW_BINS_PER_OCTAVE), totals->sums.max_ms);
}

static void copy_if_wanted(void *to, const void *from, size_t bytes)
{
    if (to)
        memcpy(to, from, bytes);
}

void lw_totals_read(lw_totals *totals, lw_statistics *inout)
{
    const lw_statistics *s = &totals->sums;
    pthread_mutex_lock(&totals->lock);
    *inout = with_arrays_of(*s, inout);
    copy_if_wanted(inout->config_samples, s->config_samples,
                   totals->config_count * sizeof(uint64_t));
    copy_if_wanted(inout->config_ms, s->config_ms, totals->config_count * sizeof(double));
    copy_if_wanted(inout->leaf_samples, s->leaf_samples, totals->leaf_count * sizeof(double));
    copy_if_wanted(inout->rank_samples, s->rank_samples, totals->rank_count * sizeof(double));
    inout->mean_ms = s->batches ? totals->ms / (double)s->batches : NAN;
    inout->median_ms = quantile_ms(totals, 0.5);
    inout->p90_ms = quantile_ms(totals, 0.9);
    inout->p99_ms = quantile_ms(totals, 0.99);
    inout->p999_ms = quantile_ms(totals, 0.999);
    inout->max_ms = s->batches ? s->max_ms : NAN;
    inout->expected_loss = s->samples ? totals->loss / (double)s->samples : NAN;
    inout->mean_energy_mj = s->metered ? totals->energy_mj / (double)s->metered : NAN;
    pthread_mutex_unlock(&totals->lock);
}
