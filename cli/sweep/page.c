/* A sweep as one page. */
#include <math.h>

#include "cli/plot/chart.h"
#include "cli/plot/front_chart.h"
#include "cli/plot/page.h"
#include "cli/sweep/sweep.h"

static int colour_of(const sweep *s, const sweep_run *run)
{
    return run == s->runs ? CHART_GREY : (int)(run - s->runs) - 1;
}

static const char *label_of(const sweep *s, const sweep_run *run)
{
    return run == s->runs ? "fixed baseline" : run->policy;
}

static chart start_chart(FILE *stream, const sweep *s, const char *title, const char *unit)
{
    return chart_over_batches(stream, title, unit, s->batch_count, s->simulated);
}

/* A figure of a batch, or of the level that it belongs to. */
typedef double figure_fn(const sweep_row *row, const sweep_totals *level);

static double clock_mhz(const sweep_row *row, const sweep_totals *level)
{
    (void)level;
    return row->clock_hz / 1e6;
}

static double batch_ms(const sweep_row *row, const sweep_totals *level)
{
    (void)level;
    return row->ms;
}

static double energy_mj(const sweep_row *row, const sweep_totals *level)
{
    (void)level;
    return row->energy_mj;
}

static double accuracy(const sweep_row *row, const sweep_totals *level)
{
    (void)row;
    return level->accuracy;
}

static double stated_loss(const sweep_row *row, const sweep_totals *level)
{
    (void)row;
    return level->stated_loss;
}

static void trace_run(chart *c, const sweep *s, const sweep_run *run, figure_fn *figure, bool draws)
{
    sweep_totals level = {0};
    for (const sweep_row *row = run->rows; row < run->rows + run->count; row++) {
        if (row == run->rows || row->level != row[-1].level)
            level = total_rows(s, run, row->level);
        if (draws)
            chart_line_to(c, (double)(row - run->rows), figure(row, &level));
        else
            chart_cover(&c->y, figure(row, &level));
    }
}

/* Does not call chart_end(), so the caller can draw more. */
static void plot_runs(chart *c, const sweep *s, figure_fn *figure)
{
    for (const sweep_run *run = s->runs; run < s->runs + s->run_count; run++)
        trace_run(c, s, run, figure, false);
    chart_begin(c);
    for (const sweep_run *run = s->runs; run < s->runs + s->run_count; run++) {
        chart_legend(c, colour_of(s, run), label_of(s, run));
        chart_begin_line(c, colour_of(s, run), false);
        trace_run(c, s, run, figure, true);
        chart_end_line(c);
    }
}

static void plot(chart c, const sweep *s, figure_fn *figure, bool from_zero)
{
    chart_cover(&c.y, from_zero ? 0 : NAN);
    plot_runs(&c, s, figure);
    chart_end(&c);
}

static void plot_times(FILE *stream, const sweep *s)
{
    chart c = start_chart(stream, s, "Batch time against the deadline", "ms");
    chart_cover(&c.y, 0);
    chart_cover(&c.y, s->deadline_ms);
    plot_runs(&c, s, batch_ms);
    chart_legend(&c, CHART_BLACK, "time allowed");
    chart_begin_line(&c, CHART_BLACK, true);
    chart_line_to(&c, c.x.low, s->deadline_ms);
    chart_line_to(&c, c.x.high, s->deadline_ms);
    chart_end_line(&c);
    chart_end(&c);
}

/* The front comes first, in its order, and then any other config that ran. */
static void plot_configs(FILE *stream, const sweep *s, const sweep_run *run)
{
    lw_error title;
    lw_error_set(&title, "Configs under %s", run->policy);
    chart c = start_chart(stream, s, title.message, "");
    const char *names[CHART_MOST_NAMES];
    c.y.name_count = 0;
    const lw_point *point = NULL;
    c.y.names = names;
    c.note = s->simulated ? "a dot's area is its share of the batch; simulated clock"
                          : "a dot's area is its share of the batch";
    for (size_t i = 0; s->configs && (point = lw_front_point(s->configs, LW_FRONT_SPEEDUP, i)); i++)
        chart_place_of(&c.y, names, point->name);
    for (const sweep_row *row = run->rows; row < run->rows + run->count; row++)
        for (size_t i = 0; i < row->config_count; i++)
            chart_place_of(&c.y, names, row->configs[i].name);
    c.height = 150 + 18 * (double)c.y.name_count;
    chart_begin(&c);
    for (const sweep_row *row = run->rows; row < run->rows + run->count; row++)
        for (const config_share *share = row->configs; share < row->configs + row->config_count;
             share++)
            chart_dot(&c, colour_of(s, run), (double)(row - run->rows),
                      (double)chart_place_of(&c.y, names, share->name),
                      4 * sqrt((double)share->samples / (double)row->samples), share->name);
    chart_end(&c);
}

static void print_cell(FILE *stream, double value, int decimals)
{
    if (isnan(value))
        fputs("<td>unavailable", stream);
    else
        fprintf(stream, "<td>%.*f", decimals, value);
}

static void print_totals(FILE *stream, const sweep *s)
{
    fputs("<table>\n<tr><th>Policy<th>Batches<th>Late<th>Mean ms<th>Accuracy, %<th>Stated loss"
          "<th>mJ a batch\n",
          stream);
    for (const sweep_run *run = s->runs; run < s->runs + s->run_count; run++) {
        const sweep_totals totals = total_rows(s, run, ALL_LEVELS);
        fprintf(stream, "<tr><td>%s<td>%zu<td>%zu", label_of(s, run), totals.batches,
                totals.misses);
        print_cell(stream, totals.ms, 2);
        print_cell(stream, totals.accuracy, 2);
        print_cell(stream, totals.stated_loss, 2);
        print_cell(stream, totals.energy_mj, 2);
        fputc('\n', stream);
    }
    fputs("</table>\n", stream);
}

static void print_introduction(FILE *stream, const sweep *s)
{
    if (s->simulated)
        warn_of_simulated_clock(stream);
    if (s->runs[s->run_count - 1].count < s->batch_count)
        fputs("<p class='warning'>The sweep was interrupted, so it is not complete.</p>\n", stream);
    fprintf(stream, "<p>Leeway %s went through %zu level(s) of ", lw_version(), s->level_count);
    print_markup_text(stream, s->clock_name.message);
    fprintf(stream, ", with batches of %zu and a deadline of %.4g ms. Energy was %s.</p>\n",
            s->runs->rows->samples, s->deadline_ms,
            s->energy_source ? cli_energy_origin(s->energy_source, s->energy_is_estimate).message
                             : "unavailable");
}

void print_page(FILE *stream, const sweep *s)
{
    begin_page(stream, "Frequency sweep of", s->subject);
    print_introduction(stream, s);
    print_totals(stream, s);
    plot(start_chart(stream, s, "Clock", "MHz"), s, clock_mhz, true);
    plot_times(stream, s);
    if (isnan(total_rows(s, s->runs, ALL_LEVELS).accuracy))
        plot(start_chart(stream, s, "Loss at each level, as the config file states it", "points"),
             s, stated_loss, true);
    else
        plot(start_chart(stream, s, "Accuracy at each level", "percent"), s, accuracy, false);
    if (s->energy_source) {
        const lw_error origin = cli_energy_origin(s->energy_source, s->energy_is_estimate);
        chart c = start_chart(stream, s, "Energy of a batch", "mJ");
        c.note = origin.message;
        plot(c, s, energy_mj, true);
    }
    for (const sweep_run *run = s->runs + 1; run < s->runs + s->run_count; run++)
        if (run->count > 0)
            plot_configs(stream, s, run);
    if (s->configs)
        plot_front(stream, s->configs, "The front");
    end_page(stream);
}
