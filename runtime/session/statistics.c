/* A session's totals, as a struct and in Prometheus's text format. */
#include "leeway/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/options.h"
#include "base/text.h"
#include "runtime/session/session.h"

/* Readers do not wait for a call, except in a forked child, whose first call renews the lock. */
static lw_status renew_lock_after_fork(lw_session *session, lw_error *err)
{
    if (session->process == getpid())
        return LW_OK;
    LW_TRY(lw_session_enter(session, err));
    return lw_session_leave(session, LW_OK);
}

void lw_session_reset_statistics(lw_session *session)
{
    if (renew_lock_after_fork(session, NULL) == LW_OK)
        lw_totals_reset(&session->control.totals);
}

lw_status lw_session_statistics(lw_session *session, lw_statistics *inout, lw_error *err)
{
    lw_statistics all = LW_STATISTICS_INIT;
    LW_TRY(lw_options_merge(&all, inout, err));
    LW_TRY(renew_lock_after_fork(session, err));
    lw_totals_read(&session->control.totals, &all);
    memcpy(inout, &all, inout->size);
    return LW_OK;
}

typedef struct page {
    FILE *stream;
    const char *model, *metric;
} page;

static void print_label(FILE *stream, const char *name, const char *value)
{
    fprintf(stream, "%s=\"", name);
    while (*value) {
        const lw_utf8_char c = lw_next_utf8(&value);
        fprintf(stream, "%s%s", strchr("\"\\\n", *c.text) ? "\\" : "",
                *c.text == '\n' ? "n" : c.text);
    }
    fputc('"', stream);
}

static void start_metric(page *p, const char *metric, const char *type, const char *help)
{
    p->metric = metric;
    fprintf(p->stream, "# HELP leeway_%s %s\n# TYPE leeway_%s %s\n", metric, help, metric, type);
}

static void print_value(const page *p, const char *suffix, const char *label,
                        const char *label_value, double value)
{
    fprintf(p->stream, "leeway_%s%s{", p->metric, suffix);
    print_label(p->stream, "model", p->model);
    if (label) {
        fputc(',', p->stream);
        print_label(p->stream, label, label_value);
    }
    fprintf(p->stream, "} %s\n",
            isnan(value) ? "NaN" : lw_rounded_text(value, value == floor(value) ? 0 : 9).text);
}

static void print_metrics(page *p, const lw_session *session, const lw_statistics *s)
{
    start_metric(p, "batch_seconds", "summary", "Time from input ready to output ready.");
    print_value(p, "", "quantile", "0.5", s->median_ms / 1e3);
    print_value(p, "", "quantile", "0.9", s->p90_ms / 1e3);
    print_value(p, "", "quantile", "0.99", s->p99_ms / 1e3);
    print_value(p, "", "quantile", "0.999", s->p999_ms / 1e3);
    print_value(p, "", "quantile", "1", s->max_ms / 1e3);
    print_value(p, "_sum", NULL, NULL, s->batches ? s->mean_ms * (double)s->batches / 1e3 : 0);
    print_value(p, "_count", NULL, NULL, (double)s->batches);
    start_metric(p, "missed_batches_total", "counter", "Batches that were late.");
    print_value(p, "", NULL, NULL, (double)s->missed);
    start_metric(p, "missed_by_cause_total", "counter", "Batches that were late, by cause.");
    for (lw_cause cause = 1; lw_cause_name(cause); cause++)
        print_value(p, "", "cause", lw_cause_name(cause), (double)s->missed_by[cause]);
    start_metric(p, "switched_by_cause_total", "counter",
                 "Batches that left the first config and were in time, by cause.");
    for (lw_cause cause = 1; lw_cause_name(cause); cause++)
        print_value(p, "", "cause", lw_cause_name(cause), (double)s->switched_by[cause]);
    start_metric(p, "stale_requests_total", "counter", "Requests that were refused as too old.");
    print_value(p, "", NULL, NULL, (double)s->stale);
    start_metric(p, "expected_loss_points", "gauge",
                 "The mean over all samples of their configs' stated loss.");
    print_value(p, "", NULL, NULL, s->expected_loss);
    start_metric(p, "samples_total", "counter", "Samples, by the config that answered them.");
    for (size_t i = 0; i < session->config_count; i++)
        print_value(p, "", "config", session->control.report.config_names[i],
                    (double)s->config_samples[i]);
    start_metric(p, "config_seconds_total", "counter", "Time spent running each config.");
    for (size_t i = 0; i < session->config_count; i++)
        print_value(p, "", "config", session->control.report.config_names[i],
                    s->config_ms[i] / 1e3);
}

lw_status lw_session_metrics(lw_session *session, char **out, lw_error *err)
{
    *out = NULL;
    LW_TRY(lw_session_check_fork(session, err));
    lw_statistics s = LW_STATISTICS_INIT;
    s.config_samples = calloc(session->config_count, sizeof *s.config_samples);
    s.config_ms = calloc(session->config_count, sizeof *s.config_ms);
    size_t size = 0;
    page p = {open_memstream(out, &size), basename(lw_model_describe(session->model)->path), NULL};
    bool ok = p.stream && s.config_samples && s.config_ms &&
              lw_session_statistics(session, &s, err) == LW_OK;
    if (ok)
        print_metrics(&p, session, &s);
    ok = ok && !ferror(p.stream);
    ok = p.stream && fclose(p.stream) == 0 && ok;
    free(s.config_samples);
    free(s.config_ms);
    if (ok)
        return LW_OK;
    free(*out);
    *out = NULL;
    return lw_out_of_memory(err);
}
