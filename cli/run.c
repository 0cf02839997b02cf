/* leeway run: a model over files of samples, perhaps against a deadline. */

#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/timing.h"
#include "cli/progress.h"
#include "cli/run/answers.h"
#include "cli/run/detections.h"
#include "cli/run/log_writer.h"
#include "cli/run/page.h"
#include "cli/run/results.h"
#include "cli/run/summary.h"

typedef struct job {
    run_settings settings;
    lw_cluster *cluster;
    bool reports; /* only rank 0 reads labels and writes results */
    lw_model *model;
    lw_config_file *configs;
    feeds feeds;
    labels labels;
    answers answers;
    results results;
    lw_session *session;
    log_writer *log, *metrics;
    double next_metrics;
    run_figures figures;
    timeline timeline;
    size_t arrivals;      /* the paced batches so far, stale ones included */
    double first_arrival; /* when the first of them was ready */
    bool saves_timings;
    bool has_ended; /* the stream of frames has ended */
} job;

static lw_status open_files(job *j, lw_error *err)
{
    run_settings *s = &j->settings;
    LW_TRY(lw_model_load(s->model, NULL, &j->model, err));
    if (s->config)
        LW_TRY(lw_config_load(s->config, &j->configs, err));
    LW_TRY(open_feeds(&j->feeds, s->arguments, j->model, err));
    if (j->cluster && j->feeds.source.stream)
        return lw_fail(err, LW_UNSUPPORTED, "ranks cannot share a stream of frames");
    if (s->repeat > 1 && j->feeds.source.stream)
        return lw_fail(err, LW_INVALID, "%s: a video cannot be repeated", j->feeds.source.path);
    if (j->cluster && s->boxes)
        return lw_fail(err, LW_UNSUPPORTED, "ranks cannot print boxes");
    if (!j->reports)
        return LW_OK;
    const char *classes = cli_value(s->arguments, "classes");
    if (!s->boxes)
        LW_TRY(open_labels(&j->labels, s->arguments, &j->feeds, j->model, err));
    else if (classes)
        LW_TRY(read_class_names(&j->labels.pool, classes, &j->labels.classifier.names, err));
    s->labels = j->labels.path;
    j->figures.answers = s->top && s->json ? json_array() : NULL;
    j->answers =
        (answers){s->top, &j->labels.classifier, &j->feeds.source.image_folder, j->figures.answers};
    return open_results(&j->results, s, (cli_inputs){s->arguments, j->model, j->configs, &j->feeds},
                        err);
}

static lw_status create_session(job *j, lw_error *err)
{
    const run_settings *s = &j->settings;

    lw_session_options options = feed_session_options(&j->feeds, s->sequence ? 1 : s->batch);
    options.sequence = s->sequence;
    options.threads = s->threads;
    options.configs = j->configs;
    options.precision = s->precision;
    options.max_loss = s->max_loss;
    options.clock_trace = s->clock;
    options.time_layers = s->per_op;
    options.seed = s->seed;
    options.keep_profile = s->profile && j->reports;
    options.on_notice = j->reports ? cli_notice : NULL;
    options.devices = s->devices;
    options.split = s->split;
    options.cluster = j->cluster;
    options.spreading = s->spreading;
    options.cpus = s->cpus;
    options.never_spins = s->never_spins;
    options.realtime = s->realtime;
    options.memory_limit = (size_t)s->memory_limit;
    LW_TRY(lw_session_create(j->model, &options, &j->session, err));
    const size_t granule = lw_session_describe(j->session)->granule;
    if (j->feeds.source.stream || j->feeds.samples % granule == 0)
        return LW_OK;
    return lw_fail(err, LW_INVALID,
                   "%s may mix the %zu samples of a batch, so all batches must be that size, "
                   "which %zu samples do not allow",
                   s->model, granule, j->feeds.samples);
}

/* Timings for another setting only earn a warning, and are replaced. A malformed file fails. */
static lw_status load_timings(const job *j, lw_error *err)
{
    const char *path = j->settings.timings;
    const lw_status status =
        access(path, F_OK) == 0 ? lw_session_load_timings(j->session, path, err) : LW_OK;
    if (status != LW_UNSUPPORTED || j->cluster)
        return status;
    lw_error_append(err, "; the configs are timed again");
    cli_notice(NULL, err->message);
    return LW_OK;
}

static lw_status set_control(job *j, lw_error *err)
{
    const run_settings *s = &j->settings;
    if (s->use)
        LW_TRY(lw_session_use(j->session, s->use, err));
    if (s->policy)
        LW_TRY(lw_session_set_policy(j->session, s->policy, err));
    if (s->miss_rate > 0)
        LW_TRY(lw_session_set_miss_rate(j->session, s->miss_rate, err));
    if (s->timings)
        LW_TRY(load_timings(j, err));
    if (s->deadline.is_relative)
        LW_TRY(lw_session_time_baseline(j->session, &j->figures.baseline_ms, err));
    LW_TRY(lw_session_set_energy_budget(j->session, s->budget_mj, err));
    return lw_session_set_deadline(
        j->session, s->deadline.value * (s->deadline.is_relative ? j->figures.baseline_ms : 1),
        err);
}

/* Waits for the next paced batch, and returns when it arrived, which may be in the past. */
static double await_input(job *j)
{
    const size_t number = j->arrivals++;
    if (number == 0)
        j->first_arrival = lw_now();
    const double arrival = j->first_arrival + (double)number * j->settings.period_ms / 1e3;
    while (lw_now() < arrival && !cli_caught_signal())
        lw_sleep_until(arrival);
    return arrival;
}

static lw_statistics totals_of(const job *j)
{
    lw_statistics totals = LW_STATISTICS_INIT;
    lw_session_statistics(j->session, &totals, NULL);
    return totals;
}

static void publish_metrics(job *j)
{
    char *text = NULL;
    lw_session_metrics(j->session, &text, NULL);
    queue_log_text(j->metrics, text);
    j->next_metrics = lw_now() + 1;
}

static lw_status take_results(job *j, size_t first, bool last_pass, lw_error *err)
{
    const lw_report *report = lw_session_report(j->session);
    const lw_tensor *scores = lw_session_output(j->session, 0);
    size_t correct = 0;
    if (j->labels.path)
        LW_TRY(count_correct(&j->labels, first, report->samples, scores, &correct, err));
    j->figures.correct += correct;
    j->figures.recomputed += report->tiles ? report->recomputed_share : 1;
    j->figures.deferring += report->deferred_share > 0;
    if (j->settings.report && j->reports)
        LW_TRY(add_to_timeline(&j->timeline, report, err));
    if (j->log)
        queue_log_text(j->log, cli_json_line(batch_as_json(report, &j->settings, correct)));
    if (!last_pass || !j->reports)
        return LW_OK;
    write_results(&j->results, j->session, first, j->feeds.samples);
    const lw_status status =
        j->settings.boxes ? print_detections(j->session, &j->settings, &j->feeds,
                                             j->labels.classifier.names, first, err)
        : j->answers.top  ? give_answers(&j->answers, first, report->samples, scores, err)
                          : LW_OK;
    /* A failure of standard output is reported at the end, when the files are written. */
    return ferror(stdout) ? LW_OK : status;
}

static lw_status read_own_part(job *j, size_t first, size_t count, lw_request *request,
                               lw_error *err)
{
    size_t skipped = 0;
    size_t own = 0;
    LW_TRY(lw_session_portion(j->session, count, &skipped, &own, err));
    if (own == 0)
        return LW_OK;
    if (!j->cluster)
        return read_request(&j->feeds, first, count, request, err);
    request->inputs = j->feeds.tensors;
    request->input_count = j->feeds.count;
    return read_feeds(&j->feeds, first + skipped, own, err);
}

static lw_status run_batch(job *j, size_t first, size_t count, bool last_pass, lw_error *err)
{
    lw_request request = LW_REQUEST_INIT;
    LW_TRY(read_own_part(j, first, count, &request, err));
    j->has_ended = j->feeds.source.stream && request.frame_count < count;
    if (j->has_ended && request.frame_count == 0)
        return LW_OK;
    request.ready = j->settings.period_ms > 0 ? await_input(j) : 0;
    request.refuse_stale = j->settings.drops_stale;
    const lw_status status = lw_session_serve(j->session, &request, err);

    if (j->metrics && lw_now() >= j->next_metrics)
        publish_metrics(j);
    if (status == LW_INVALID && request.converter)
        lw_error_prefix(err, "%s, from sample %zu on", j->feeds.source.path, first);
    return status == LW_OK      ? take_results(j, first, last_pass, err)
           : status == LW_STALE ? LW_OK
                                : status;
}

/* When standard output is closed, as by `head`, only a finite run that writes files goes on. */
static bool has_lost_its_reader(const job *j)
{
    const run_settings *s = &j->settings;
    const bool writes_files =
        cli_value(s->arguments, "output") || s->profile || s->log || s->report;
    /* In a cluster the run goes on too, since the other ranks would wait for this one. */
    return ferror(stdout) && !j->cluster && (!writes_files || j->feeds.source.stream);
}

/* An interrupt is the normal end of a stream of frames, and a failure of any other run. */
static lw_status run_passes(job *j, progress *meter, lw_error *err)
{
    const size_t samples = j->feeds.samples;
    const size_t batch = lw_session_describe(j->session)->batch;
    const size_t passes = j->settings.repeat;
    const bool is_stream = j->feeds.source.stream != NULL;
    const bool shows_progress =
        j->reports && !is_stream && !j->settings.boxes && (!j->settings.top || j->settings.json);
    for (size_t pass = 1; pass <= passes; pass++) {
        for (size_t first = 0; first < samples && !j->has_ended; first += batch) {
            if (cli_caught_signal())
                return is_stream ? LW_OK
                                 : lw_fail(err, LW_IO, "interrupted after %zu batch(es)",
                                           (size_t)totals_of(j).batches);
            const size_t count = LW_MIN(batch, samples - first);
            LW_TRY(run_batch(j, first, count, pass == passes, err));
            if (has_lost_its_reader(j))
                return LW_OK;
            if (shows_progress)
                show_progress(meter, (double)((pass - 1) * samples + first + count),
                              (double)samples * (double)passes, "samples");
        }
    }
    return LW_OK;
}

static lw_status run_and_record(job *j, lw_error *err)
{
    const run_settings *s = &j->settings;
    lw_status status = s->log && j->reports ? start_log_writer(s->log, true, &j->log, err) : LW_OK;
    if (status == LW_OK && s->metrics && j->reports)
        status = start_log_writer(s->metrics, false, &j->metrics, err);
    j->saves_timings = s->timings && can_write_record(s->timings);
    progress meter = start_progress();
    if (status == LW_OK)
        status = run_passes(j, &meter, err);
    end_progress(&meter);
    if (j->metrics)
        publish_metrics(j);
    stop_log_writer(j->metrics);
    j->figures.lost_lines = stop_log_writer(j->log);
    lw_error unsaved;
    if (j->saves_timings && lw_session_report(j->session) &&
        lw_session_save_timings(j->session, s->timings, &unsaved) != LW_OK)
        cli_notice(NULL, unsaved.message);
    return status;
}

/* Tries to write every output, even if an earlier one failed. */
static lw_status write_outputs(job *j, lw_error *err)
{
    commit_results(&j->results, j->session, totals_of(j).samples);
    size_t failures = j->results.failures;
    if (j->settings.profile)
        failures += cli_finish(lw_session_write_profile(j->session, j->settings.profile, err),
                               err) != EXIT_SUCCESS;
    if (j->settings.report)
        failures +=
            cli_finish(write_run_page(&j->timeline, j->session, j->configs, &j->settings, err),
                       err) != EXIT_SUCCESS;
    LW_TRY(print_summary(&j->figures, j->session, &j->settings, err));
    return cli_outputs_status(failures, err);
}

static lw_status run_job(job *j, lw_error *err)
{
    LW_TRY(open_files(j, err));
    LW_TRY(create_session(j, err));
    LW_TRY(set_control(j, err));
    LW_TRY(lw_cluster_agree(j->cluster, run_and_record(j, err), err));
    if (!j->reports)
        return LW_OK;
    const lw_statistics totals = totals_of(j);
    if (totals.batches == 0 && totals.stale > 0)
        return lw_fail(err, LW_INVALID, "all %zu batches were stale", (size_t)totals.stale);
    if (totals.batches == 0)
        return lw_fail(err, LW_INVALID, "%s: it has no frames", j->feeds.source.path);
    warn_if_near_chance(&j->labels);
    return write_outputs(j, err);
}

static int run(const cli_arguments *arguments)
{
    lw_error err;
    job j = {0};
    if (lw_cluster_join(&j.cluster, &err) != LW_OK)
        return cli_finish(LW_UNSUPPORTED, &err);
    j.reports = lw_cluster_rank(j.cluster) == 0;
    cli_catch_signals();
    const bool is_usable = read_run_settings(arguments, &j.settings, &err) == LW_OK;
    const int status =
        cli_finish_together(arguments->command, j.cluster,
                            is_usable ? run_job(&j, &err) : LW_INVALID, !is_usable, &err);

    json_decref(j.figures.answers);

    lw_session_destroy(j.session);
    release_timeline(&j.timeline);
    discard_results(&j.results);
    close_labels(&j.labels);
    close_feeds(&j.feeds);
    lw_config_destroy(j.configs);
    lw_model_destroy(j.model);
    lw_cluster_leave(j.cluster);
    return cli_pass_signal_on(status);
}

const cli_command cli_run = {
    .name = "run",
    .synopsis = "MODEL --input X [OPTIONS]",
    .summary = "Run an ONNX model over files of samples, perhaps against a deadline.",
    .flags =
        (const cli_flag[]){
            {"input", "[NAME=]FILE",
             "one per input: .npy, IDX or raw .bin, gzipped or not; a JPEG or PNG; a folder of "
             "those; or a video",
             'i'},
            {"labels", "FILE", "class numbers or one-hot rows, or a .txt or .csv, for the accuracy",
             0},
            {"batch", "N", "samples in a batch (default: the model's own, else 32)", 'b'},
            {"threads", "N", "default: the CPUs that this process may use", 't'},
            {"repeat", "N", "go over the input N times", 0},
            {"precision", "FORMAT",
             "fp32 (the default), fp16, int16 or int8, wherever it pays; needs no config", 0},
            {"sequence", NULL, "the samples are one camera's frames, so compute only what changes",
             0},
            {"config", "FILE", "the configs to choose from", 'c'},
            {"use", "NAME", "run this config throughout", 0},
            {"policy", "NAME",
             "deadline (the default under a deadline), refine, energy, or HPVM's base, iterate, "
             "adjust[_pr], slowdown[_pr], rand",
             0},
            {"seed", "N", "for the random policies, and for simulated errors", 0},
            {"deadline", "20ms|1.2x", "per batch: a time, or a factor on the first config's time",
             'd'},
            {"max-loss", "POINTS", "never choose a config that loses more", 0},
            {"energy-budget", "MJ", "per batch; it makes 'energy' the default policy", 0},
            {"period", "MS", "batches arrive this far apart, as from a camera", 0},
            {"drop-stale", NULL, "leave out a paced batch that can no longer be in time", 0},
            {"miss-rate", "SHARE", "of batches that may be late, such as 2% (default: 1%)", 0},
            {"timings", "FILE", "start from what an earlier run learnt, and save it at the end", 0},
            {"cpus", "LIST", "keep to these CPUs, such as 2-3", 0},
            {"no-spin", NULL, "idle threads sleep at once", 0},
            {"realtime", NULL, "real-time priority during batches, within a bound", 0},
            {"memory-limit", "SIZE", "for the configs' plans, such as 200M", 0},
            {"clock", "TRACE", "simulate the clock in this trace", 0},
            {"devices", "FILE|auto",
             "run on the leaves of a Gecko config file, or on every core, pinned", 0},
            {"split", "POLICY",
             "auto, adaptive, dynamic, static, flatten, any, range:[..], percentage:[..] or "
             "runtime",
             0},
            {"distribute", "batch|rows", "what the ranks share under mpirun (default: batch)", 0},
            {"output", "[NAME=]FILE",
             "write an output of the last pass as .npy, or as .jsonl with a line for each batch",
             'o'},
            {"log", "FILE", "write a line of JSON for each batch", 0},
            {"report", "FILE", "draw the run as a page of HTML", 0},
            {"metrics", "FILE", "keep statistics here, in Prometheus's text format", 0},
            {"top", "N", "print each sample's N likeliest classes", 0},
            {"boxes", "LAYOUT",
             "print each sample's boxes as JSON: yolox, yolov5, yolov8, detr or final", 0},
            {"min-score", "SCORE", "of those boxes (default: 0.3)", 0},
            {"profile", "FILE|DIR",
             "write HPVM's profile_info.txt; in a folder, under a new number", 0},
            {"per-op", NULL, "show the time, GMAC/s and kernel of each layer", 0},
            {"json", NULL, "print the summary as one JSON object", 0},
            {"frame-size", "WxH", "the input is a stream of raw frames; '-' is standard input", 0},
            {"pixel-format", "NAME", "theirs: rgb24 (the default), bgr24, gray, rgba or bgra", 0},
            PICTURE_FLAGS,
            {0},
        },
    .fewest_operands = 1,
    .most_operands = 1,
    .run = run,
};
