#include "cli/run/summary.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/memory.h"

static json_t *positive_or_null(double value)
{
    return value > 0 ? cli_json_number(value) : json_null();
}

static double percent(uint64_t part, uint64_t whole)
{
    return 100.0 * (double)part / (double)whole;
}

static void add_count(json_t *object, const char *name, uint64_t count)
{
    if (count > 0)
        cli_json_set(object, name, json_integer((json_int_t)count));
}

static void add_promise(json_t *object, double ms, double mj)
{
    if (ms > 0)
        cli_json_set(object, "promise",
                     json_pack("{sf sf sb}", "ms", ms, "energy_mj", mj, "simulated", true));
}

static void add_energy(json_t *object, double mj, const char *source, bool is_estimate)
{
    cli_json_set(object, "energy_mj", cli_json_number(mj));
    cli_json_set(object, "energy_source", source ? json_string(source) : json_null());
    cli_json_set(object, "energy_estimated", source ? json_boolean(is_estimate) : json_null());
}

/* Whole numbers, unless samples were split inside their ops. */
static json_t *share_as_json(double samples)
{
    return samples == floor(samples) ? json_integer((json_int_t)samples) : json_real(samples);
}

static void add_shares(json_t *object, const lw_report *report, const double *leaf_samples,
                       const double *rank_samples)
{
    json_t *leaves = json_object();
    json_t *ranks = json_array();
    for (size_t i = 0; i < report->leaf_count; i++)
        cli_json_set(leaves, report->leaf_names[i], share_as_json(leaf_samples[i]));
    for (size_t i = 0; i < report->rank_count; i++)
        json_array_append_new(ranks, share_as_json(rank_samples[i]));
    cli_json_set(object, "leaves", leaves);
    cli_json_set(object, "ranks", ranks);
}

json_t *batch_as_json(const lw_report *report, const run_settings *settings, size_t correct)
{
    json_t *line = json_object();
    cli_json_set(line, "batch", json_integer((json_int_t)report->batch));
    cli_json_set(line, "samples", json_integer((json_int_t)report->samples));
    cli_json_set(line, "ms", cli_json_number(report->ms));
    cli_json_set(line, "deadline_ms", positive_or_null(report->deadline_ms));
    cli_json_set(line, "missed", json_boolean(report->missed));
    cli_json_set(line, "late_ms",
                 report->deadline_ms > 0 ? json_real(report->late_ms) : json_null());
    cli_json_set(line, "cause", json_pack("s?", lw_cause_name(report->cause)));
    cli_json_set(line, "front_too_narrow", json_boolean(report->front_too_narrow));
    cli_json_set(line, "clock_disagrees", json_boolean(report->clock_disagrees));
    cli_json_set(line, "expected_loss", cli_json_number(report->expected_loss));
    cli_json_set(line, "correct",
                 settings->labels ? json_integer((json_int_t)correct) : json_null());
    cli_json_set(line, "clock_hz",
                 report->clock_hz > 0 ? json_integer(llround(report->clock_hz)) : json_null());
    cli_json_set(line, "simulated", json_boolean(report->simulated));
    add_energy(line, report->energy_mj, report->energy_source, report->energy_is_estimate);
    cli_json_set(line, "over_budget", json_boolean(report->over_budget));
    cli_json_set(line, "celsius", cli_json_number(report->celsius));
    cli_json_set(line, "throttle_events",
                 isnan(report->throttle_events) ? json_null()
                                                : json_integer(llround(report->throttle_events)));
    cli_json_set(line, "waited_ms", cli_json_number(report->waited_ms));
    cli_json_set(line, "redone", json_integer((json_int_t)report->redone));
    if (settings->sequence) {
        cli_json_set(line, "changed_share", cli_json_number(report->changed_share));
        cli_json_set(line, "recomputed_share", cli_json_number(report->recomputed_share));
        cli_json_set(line, "deferred_share", cli_json_number(report->deferred_share));
        cli_json_set(line, "oldest_tile_age", json_integer((json_int_t)report->oldest_tile_age));
    }
    add_promise(line, report->promise_ms, report->promise_mj);
    json_t *configs = json_object();
    for (size_t i = 0; i < report->config_count; i++)
        add_count(configs, report->config_names[i], report->config_samples[i]);
    cli_json_set(line, "configs", configs);
    json_t *route = json_array();
    for (size_t i = 0; i < report->route_length; i++)
        json_array_append_new(route, cli_json_text(report->config_names[report->route[i]]));
    cli_json_set(line, "route", route);
    cli_json_set(line, "restarted", json_boolean(report->restarted));
    add_shares(line, report, report->leaf_samples, report->rank_samples);
    return line;
}

static double gmacs_per_second(double macs, double ms)
{
    return macs > 0 && ms > 0 ? macs / ms / 1e6 : NAN;
}

static json_t *layers_as_json(lw_session *session)
{
    json_t *layers = json_array();
    const lw_layer *l = NULL;
    for (size_t i = 0; (l = lw_session_layer(session, i)); i++)
        json_array_append_new(
            layers, json_pack("{so so ss sI sf so}", "config", cli_json_text(l->config), "name",
                              cli_json_text(l->name), "kernel", l->kernel, "samples",
                              (json_int_t)l->samples, "ms", l->ms, "gmacs_per_s",
                              cli_json_number(gmacs_per_second(l->macs, l->ms))));
    return layers;
}

static json_t *causes_as_json(const uint64_t *batches)
{
    json_t *causes = json_object();
    for (lw_cause cause = 1; lw_cause_name(cause); cause++)
        add_count(causes, lw_cause_name(cause), batches[cause]);
    return causes;
}

static json_t *summary_as_json(const lw_statistics *t, const run_figures *figures,
                               lw_session *session, const run_settings *settings)
{
    const lw_report *last = lw_session_report(session);
    const lw_session_info *info = lw_session_describe(session);
    json_t *all = json_object();
    cli_json_set(all, "samples", json_integer((json_int_t)t->samples));
    cli_json_set(all, "batches", json_integer((json_int_t)t->batches));
    cli_json_set(all, "batch_size", json_integer((json_int_t)info->batch));
    cli_json_set(all, "threads", json_integer(info->threads));
    cli_json_set(all, "kernels", json_string(info->kernels));
    cli_json_set(all, "accuracy",
                 settings->labels ? json_real(percent(figures->correct, t->samples)) : json_null());
    cli_json_set(
        all, "batch_ms",
        json_pack("{sf sf sf}", "median", t->median_ms, "p99", t->p99_ms, "max", t->max_ms));
    cli_json_set(all, "baseline_ms", positive_or_null(figures->baseline_ms));
    cli_json_set(all, "deadline_ms", positive_or_null(last->deadline_ms));
    cli_json_set(all, "deadline_misses", json_integer((json_int_t)t->missed));
    cli_json_set(all, "missed_by", causes_as_json(t->missed_by));
    cli_json_set(all, "switched_by", causes_as_json(t->switched_by));
    json_t *configs = json_object();
    for (size_t i = 0; i < last->config_count; i++)
        add_count(configs, last->config_names[i], t->config_samples[i]);
    cli_json_set(all, "configs", configs);
    cli_json_set(all, "simulated", json_boolean(last->simulated));
    add_energy(all, t->mean_energy_mj, t->energy_source, t->energy_is_estimate);
    cli_json_set(all, "energy_budget_mj", positive_or_null(last->energy_budget_mj));
    cli_json_set(all, "budget_misses", json_integer((json_int_t)t->over_budget));
    cli_json_set(all, "redone", json_integer((json_int_t)t->redone));
    add_promise(all, t->promise_ms, t->promise_mj);
    add_shares(all, last, t->leaf_samples, t->rank_samples);
    cli_json_set(all, "activation_bytes", json_integer((json_int_t)info->activation_bytes));
    cli_json_set(all, "plan_bytes", json_integer((json_int_t)info->plan_bytes));
    cli_json_set(all, "expected_loss", cli_json_number(t->expected_loss));
    cli_json_set(all, "stale", json_integer((json_int_t)t->stale));
    cli_json_set(all, "log_lines_lost", json_integer((json_int_t)figures->lost_lines));
    if (settings->sequence) {
        cli_json_set(all, "recomputed_share", json_real(figures->recomputed / (double)t->batches));
        cli_json_set(all, "deferring_frames", json_integer((json_int_t)figures->deferring));
    }
    if (figures->answers)
        cli_json_set(all, "answers", json_incref(figures->answers));
    if (settings->per_op)
        cli_json_set(all, "layers", layers_as_json(session));
    return all;
}

static void print_layers(lw_session *session, const lw_statistics *t)
{
    enum { NAME_WIDTH = 36 };
    const char *config = NULL;
    const lw_layer *l = NULL;
    for (size_t i = 0; (l = lw_session_layer(session, i)); i++) {
        if (l->config != config)
            printf("\nconfig %s, %zu samples%s\n%-*s %10s %6s %8s  kernel\n", l->config, l->samples,
                   lw_session_report(session)->simulated ? ", simulated clock" : "", NAME_WIDTH,
                   "layer", "us/sample", "share", "GMAC/s");
        config = l->config;
        /* Exporters name layers by long paths, which differ at the end, so keep the end. */
        const char *name = l->name + (strlen(l->name) - LW_MIN(strlen(l->name), NAME_WIDTH));
        printf("%-*s %10.1f %5.1f%% ", NAME_WIDTH, name, l->ms * 1e3 / (double)l->samples,
               100 * l->ms / t->working_ms);
        if (l->macs > 0)
            printf("%8.1f  %s\n", gmacs_per_second(l->macs, l->ms), l->kernel);
        else
            printf("%8s  %s\n", "", l->kernel);
    }
}

static void print_causes(const char *title, const uint64_t *batches)
{
    bool has_any = false;
    for (lw_cause cause = 1; lw_cause_name(cause); cause++) {
        if (batches[cause] > 0)
            printf(has_any ? "%.0s, %s: %" PRIu64 : "%-11s %s: %" PRIu64, title,
                   lw_cause_name(cause), batches[cause]);
        has_any |= batches[cause] > 0;
    }
    fputs(has_any ? " batch(es)\n" : "", stdout);
}

static void print_text(const lw_statistics *t, const run_figures *figures, lw_session *session,
                       const run_settings *settings)
{
    const lw_report *last = lw_session_report(session);
    const lw_session_info *info = lw_session_describe(session);
    printf("samples     %" PRIu64 ", in %" PRIu64
           " batch(es) of up to %zu, on %d thread(s) with %s kernels\n",
           t->samples, t->batches, info->batch, info->threads, info->kernels);
    for (size_t i = 0; last->rank_count > 1 && i < last->rank_count; i++)
        printf("%-11s %zu: %.1f%% of %s\n", i ? "" : "ranks", i,
               100 * t->rank_samples[i] / (double)t->samples,
               settings->spreading == LW_BY_ROWS ? "rows" : "samples");
    for (size_t i = 0; (settings->devices || settings->split) && i < last->leaf_count; i++)
        printf("%-11s %s: %.1f%% of samples\n", i ? "" : "leaves", last->leaf_names[i],
               100 * t->leaf_samples[i] / (double)t->samples);
    if (last->simulated)
        printf("clock       simulated, from %s\n", settings->clock);
    if (settings->labels)
        printf("accuracy    %.2f%%\n", percent(figures->correct, t->samples));
    printf("batch time  %.3f ms median, %.3f ms p99, %.3f ms max%s\n", t->median_ms, t->p99_ms,
           t->max_ms, last->simulated ? " (simulated)" : "");
    printf("throughput  %.1f samples/s\n", (double)t->samples / t->working_ms * 1e3);
    if (last->deadline_ms > 0)
        printf("deadline    %.3f ms, missed by %" PRIu64 " batch(es) (%.1f%%)\n", last->deadline_ms,
               t->missed, percent(t->missed, t->batches));
    print_causes("late for", t->missed_by);
    print_causes("switched by", t->switched_by);
    if (t->stale > 0)
        printf("stale       %" PRIu64 " more batch(es) were dropped\n", t->stale);
    if (figures->lost_lines > 0)
        printf("log         %zu line(s) could not be written\n", figures->lost_lines);
    if (t->metered == 0)
        printf("energy      unavailable%s\n",
               info->meter_needs_root ? "; reading the meter needs root" : "");
    else
        printf("energy      %.4g mJ a batch, %s\n", t->mean_energy_mj,
               cli_energy_origin(t->energy_source, t->energy_is_estimate).message);
    if (last->energy_budget_mj > 0)
        printf("budget      %.4g mJ, exceeded by %" PRIu64 " batch(es) (%.1f%%)\n",
               last->energy_budget_mj, t->over_budget, percent(t->over_budget, t->batches));
    if (t->redone > 0)
        printf("redone      %.1f%% of samples, with the first config\n",
               percent(t->redone, t->samples));
    if (t->promise_ms > 0)
        printf("PROMISE     simulated: %.4g ms and %.4g mJ in all, by its model\n", t->promise_ms,
               t->promise_mj);
    if (settings->sequence)
        printf("tiles       %.1f%% were recomputed\n",
               100 * figures->recomputed / (double)t->batches);
    if (figures->deferring > 0)
        printf("deferred    %zu frame(s) left changed tiles to later ones, at a loss that has not "
               "been measured\n",
               figures->deferring);
    if (!settings->config && isnan(t->expected_loss))
        printf("precision   %s, whose loss has not been measured\n", last->config_names[0]);
    const char *title = "configs";
    for (size_t i = 0; settings->config && i < last->config_count; i++) {
        if (t->config_samples[i] == 0)
            continue;
        printf("%-11s %s: %.1f%% of samples\n", title, last->config_names[i],
               percent(t->config_samples[i], t->samples));
        title = "";
    }
    print_layers(session, t);
}

lw_status print_summary(const run_figures *figures, lw_session *session,
                        const run_settings *settings, lw_error *err)
{
    const lw_report *last = lw_session_report(session);
    lw_pool pool = {0};
    lw_statistics t = LW_STATISTICS_INIT;
    t.config_samples = lw_pool_alloc(&pool, last->config_count, sizeof *t.config_samples);
    t.leaf_samples = lw_pool_alloc(&pool, last->leaf_count, sizeof *t.leaf_samples);
    t.rank_samples = lw_pool_alloc(&pool, last->rank_count, sizeof *t.rank_samples);
    lw_status status = t.config_samples && t.leaf_samples && t.rank_samples
                           ? lw_session_statistics(session, &t, err)
                           : lw_out_of_memory(err);
    if (status == LW_OK && settings->json)
        status = cli_json_print(summary_as_json(&t, figures, session, settings), stdout,
                                "standard output", err);
    else if (status == LW_OK)
        print_text(&t, figures, session, settings);
    lw_pool_release(&pool);
    return status;
}
