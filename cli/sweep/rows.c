/* A sweep's record of each batch, and totals over them. */
#include <math.h>
#include <string.h>

#include "cli/sweep/sweep.h"

size_t level_of_batch(const sweep *s, size_t batch)
{
    size_t level = 0;
    for (; level < s->level_count && batch >= s->levels[level].batches; level++)
        batch -= s->levels[level].batches;
    return level;
}

double top_level_hz(const sweep *s)
{
    double top = 0;
    for (size_t i = 0; i < s->level_count; i++)
        top = fmax(top, s->levels[i].hz);
    return top;
}

lw_status add_row(sweep *s, sweep_run *run, sweep_row row, const char *energy_source,
                  bool energy_is_estimate, lw_error *err)
{
    row.level = level_of_batch(s, run->count);
    row.configs = lw_pool_copy(&s->pool, row.configs, row.config_count, sizeof *row.configs);
    sweep_row *rows = lw_pool_grow(&s->pool, run->rows, run->count, sizeof row);
    if (!rows || !row.configs)
        return lw_out_of_memory(err);
    for (config_share *share = row.configs; share < row.configs + row.config_count; share++)
        if (!(share->name = lw_pool_string(&s->pool, share->name)))
            return lw_out_of_memory(err);
    run->rows = rows;
    rows[run->count++] = row;
    if (energy_source && !s->energy_source)
        s->energy_source = lw_pool_string(&s->pool, energy_source);
    s->energy_is_estimate |= energy_is_estimate;
    show_progress(&s->meter, (double)((size_t)(run - s->runs) * s->batch_count + run->count),
                  (double)(s->run_count * s->batch_count), "batches");
    return LW_OK;
}

static double stated_loss(const sweep *s, const sweep_row *row)
{
    double sum = 0;
    double samples = 0;
    for (const config_share *share = row->configs; share < row->configs + row->config_count;
         share++) {
        const lw_point *point = NULL;
        for (size_t i = 0; s->configs && (point = lw_config_point(s->configs, i)); i++)
            if (strcmp(point->name, share->name) == 0)
                break;
        sum += (point ? fmax(point->loss, 0) : NAN) * (double)share->samples;
        samples += (double)share->samples;
    }
    return sum / samples;
}

typedef struct mean {
    double sum, weight;
} mean;

static void add_known(mean *m, double value, size_t weight)
{
    if (isnan(value))
        return;
    m->sum += value * (double)weight;
    m->weight += (double)weight;
}

static double mean_of(mean m)
{
    return m.weight > 0 ? m.sum / m.weight : NAN;
}

sweep_totals total_rows(const sweep *s, const sweep_run *run, size_t level)
{
    sweep_totals totals = {0};
    mean clock = {0};
    mean ms = {0};
    mean accuracy = {0};
    mean loss = {0};
    mean energy = {0};
    for (const sweep_row *row = run->rows; row < run->rows + run->count; row++) {
        if (level != ALL_LEVELS && row->level != level)
            continue;
        totals.batches++;
        totals.misses += row->ms > s->deadline_ms;
        add_known(&clock, row->clock_hz, 1);
        add_known(&ms, row->ms, 1);
        add_known(&accuracy, row->accuracy, row->samples);
        add_known(&loss, stated_loss(s, row), row->samples);
        add_known(&energy, row->energy_mj, 1);
    }
    totals.clock_hz = mean_of(clock);
    totals.ms = mean_of(ms);
    totals.accuracy = mean_of(accuracy);
    totals.stated_loss = mean_of(loss);
    totals.energy_mj = mean_of(energy);
    return totals;
}

void warn_of_idle_clock(const sweep *s, bool runs_on_gpu)
{
    const lw_clocks_info *info = lw_clocks_describe(s->clocks);
    if (!info->simulated && runs_on_gpu != (info->domain == LW_CLOCK_GPU))
        cli_notice(NULL, runs_on_gpu ? "the work is on the GPU, so the CPU's clock will hardly "
                                       "change the batches' times; see --domain"
                                     : "no GPU is in use, so its clock will not change the "
                                       "batches' times; see --domain");
}
