#include "cli/run/page.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "cli/plot/chart.h"
#include "cli/plot/front_chart.h"
#include "cli/plot/page.h"

typedef struct page {
    FILE *stream;
    const timeline *timeline;
    const lw_report *last;
    lw_statistics totals;
} page;

static chart start_chart(const page *p, const char *title, const char *unit)
{
    return chart_over_batches(p->stream, title, unit, p->last->batch + 1, p->last->simulated);
}

static double figure_of(const moment *m, size_t offset)
{
    return *(const double *)((const char *)m + offset);
}

static void cover(chart *c, const timeline *t, size_t figure)
{
    for (size_t i = 0; i < t->count; i++)
        chart_cover(&c->y, figure_of(&t->moments[i], figure));
}

static void draw_line(chart *c, const timeline *t, size_t figure, int colour)
{
    chart_begin_line(c, colour, colour == CHART_BLACK);
    for (size_t i = 0; i < t->count; i++)
        chart_line_to(c, (double)t->moments[i].batch, figure_of(&t->moments[i], figure));
    chart_end_line(c);
}

/* `figure` is the offset of a field of `moment`. A figure that is never known has no chart. */
static void plot(const page *p, chart c, size_t figure)
{
    cover(&c, p->timeline, figure);
    if (!c.y.has_range)
        return;
    chart_cover(&c.y, 0);
    chart_begin(&c);
    draw_line(&c, p->timeline, figure, 0);
    chart_end(&c);
}

/* Each cause that occurs has a colour of its own. */
static int colour_of(const page *p, lw_cause cause)
{
    int colour = cause == LW_NO_CAUSE ? CHART_GREY : 0;
    for (lw_cause before = 1; before < cause; before++)
        colour += p->totals.missed_by[before] + p->totals.switched_by[before] > 0;
    return colour;
}

static void list_causes(const page *p, chart *c, bool only_of_misses)
{
    for (lw_cause cause = 1; lw_cause_name(cause); cause++)
        if (p->totals.missed_by[cause] > 0 || (!only_of_misses && p->totals.switched_by[cause] > 0))
            chart_legend(c, colour_of(p, cause), lw_cause_name(cause));
}

static void plot_times(const page *p)
{
    const timeline *t = p->timeline;
    chart c = start_chart(
        p, p->totals.missed ? "Batch time, with the cause of each miss" : "Batch time", "ms");
    chart_cover(&c.y, 0);
    cover(&c, t, offsetof(moment, ms));
    cover(&c, t, offsetof(moment, deadline_ms));
    chart_begin(&c);
    draw_line(&c, t, offsetof(moment, ms), CHART_GREY);
    if (p->totals.with_deadline > 0) {
        chart_legend(&c, CHART_BLACK, "deadline");
        draw_line(&c, t, offsetof(moment, deadline_ms), CHART_BLACK);
    }
    list_causes(p, &c, true);
    for (const moment *m = t->moments; m < t->moments + t->count; m++)
        if (m->missed)
            chart_dot(&c, colour_of(p, m->cause), (double)m->batch, m->ms, 3.5,
                      lw_cause_name(m->cause));
    chart_end(&c);
}

static void plot_configs(const page *p, const lw_config_file *configs)
{
    const timeline *t = p->timeline;
    chart c = start_chart(p, "The config that ran most of each batch, and why", "");
    const char *names[CHART_MOST_NAMES];
    const lw_point *point = NULL;
    c.y.names = names;
    for (size_t i = 0; (point = lw_front_point(configs, LW_FRONT_SPEEDUP, i)); i++)
        chart_place_of(&c.y, names, point->name);
    for (const moment *m = t->moments; m < t->moments + t->count; m++)
        chart_place_of(&c.y, names, p->last->config_names[m->config]);
    c.height = 150 + 18 * (double)c.y.name_count;
    chart_begin(&c);
    list_causes(p, &c, false);
    for (const moment *m = t->moments; m < t->moments + t->count; m++) {
        const char *name = p->last->config_names[m->config];
        chart_dot(&c, colour_of(p, m->cause), (double)m->batch,
                  (double)chart_place_of(&c.y, names, name), 3, name);
    }
    chart_end(&c);
}

static void print_introduction(const page *p)
{
    const timeline *t = p->timeline;
    const lw_statistics *s = &p->totals;
    if (p->last->simulated)
        warn_of_simulated_clock(p->stream);
    if (t->clock_disagreed)
        fputs("<p class='warning'>For a time, the clock file and the timing disagreed.</p>\n",
              p->stream);
    fprintf(p->stream,
            "<p>Leeway %s ran %" PRIu64
            " batch(es), in a median of %.4g ms and a 99th percentile of "
            "%.4g. Of those with a deadline, %" PRIu64
            " were late, and %zu changed config inside a sample.",
            lw_version(), s->batches, s->median_ms, s->p99_ms, s->missed, t->handovers);
    if (t->halvings > 0)
        fprintf(p->stream, " The charts show the worst of every %zu.", (size_t)1 << t->halvings);
    fputs("</p>\n", p->stream);
    const char *head = "<table>\n<tr><th>Cause<th>Late<th>In time, off the first config\n";
    for (lw_cause cause = 1; lw_cause_name(cause); cause++) {
        if (s->missed_by[cause] + s->switched_by[cause] == 0)
            continue;
        fprintf(p->stream, "%s<tr><td>%s<td>%" PRIu64 "<td>%" PRIu64 "\n", head,
                lw_cause_name(cause), s->missed_by[cause], s->switched_by[cause]);
        head = "";
    }
    fputs(*head ? "" : "</table>\n", p->stream);
}

lw_status write_run_page(const timeline *t, lw_session *session, const lw_config_file *configs,
                         const run_settings *settings, lw_error *err)
{
    page p = {NULL, t, lw_session_report(session), LW_STATISTICS_INIT};
    lw_new_file file;
    LW_TRY(lw_session_statistics(session, &p.totals, err));
    LW_TRY(lw_new_file_open(&file, settings->report, err));
    p.stream = file.stream;
    begin_page(p.stream, "A run of", settings->model);
    print_introduction(&p);
    plot(&p, start_chart(&p, "Clock", "MHz"), offsetof(moment, mhz));
    plot_times(&p);
    if (configs) {
        plot_configs(&p, configs);
        plot(&p, start_chart(&p, "Loss, as the config file states it", "points"),
             offsetof(moment, loss));
    }
    if (p.totals.energy_source) {
        const lw_error origin =
            cli_energy_origin(p.totals.energy_source, p.totals.energy_is_estimate);
        chart c = start_chart(&p, "Energy of a batch", "mJ");
        c.note = origin.message;
        plot(&p, c, offsetof(moment, energy_mj));
    }
    plot(&p, start_chart(&p, "The hottest thermal zone", "degrees Celsius"),
         offsetof(moment, celsius));
    if (configs)
        plot_front(p.stream, configs, "The front");
    end_page(p.stream);
    return lw_new_file_commit(&file, err);
}
