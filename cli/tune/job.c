#include "cli/tune/job.h"

#include <string.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/tensor.h"
#include "cli/inputs.h"
#include "cli/run/labels.h"
#include "cli/tune/boxes.h"

static bool on_progress(void *context, const char *stage, double share)
{
    show_progress_bar(&((measuring_job *)context)->meter, share, stage);
    return !cli_caught_signal();
}

/* The page repeats them. */
static void on_notice(void *context, const char *message)
{
    measuring_job *job = context;
    cli_notice(NULL, message);
    const char **warnings =
        lw_pool_grow(&job->pool, (void *)job->warnings, job->warning_count, sizeof(const char *));
    job->warnings = warnings ? warnings : job->warnings;
    if (warnings && (warnings[job->warning_count] = lw_pool_string(&job->pool, message)))
        job->warning_count++;
}

lw_status read_measuring_flags(measuring_job *job, const cli_arguments *arguments, lw_error *err)
{
    *job = (measuring_job){.arguments = arguments,
                           .output = cli_value(arguments, "output"),
                           .options = LW_TUNE_OPTIONS_INIT};
    lw_tune_options *options = &job->options;
    for (size_t i = 0; cli_nth(arguments, "measure", i); i++) {
        lw_error_append(&job->measures, "%s%s", i > 0 ? "," : "", cli_nth(arguments, "measure", i));
        options->measure = job->measures.message;
    }
    options->sequence = cli_value(arguments, "sequence") != NULL;
    options->on_notice = on_notice;
    options->on_progress = on_progress;
    options->context = job;
    if (!cli_value(arguments, "input"))
        return lw_fail(err, LW_INVALID, "--input is missing");
    if (!job->output)
        return lw_fail(err, LW_INVALID, "-o CONFIG is missing");
    LW_TRY(cli_count(arguments, "batch", INT32_MAX, &options->batch, err));
    LW_TRY(cli_count(arguments, "samples", INT32_MAX, &job->most_samples, err));
    LW_TRY(cli_threads(arguments, &options->threads, err));
    LW_TRY(lw_parse_seed(cli_setting(arguments, "seed", "LEEWAY_SEED"), &options->seed, err));
    LW_TRY(read_picture_flags(arguments, &(lw_converter_options){0}, err));
    return lw_tune_check(options, err);
}

static size_t sample_bytes(const feed *in)
{
    return lw_shape_span(&in->shape, 1, in->shape.rank) * lw_dtype_size(in->dtype);
}

static size_t count_to_use(const measuring_job *job)
{
    const size_t usual = 10000;
    const size_t most_bytes = (size_t)1 << 30;
    size_t bytes = 1;
    for (size_t i = 0; i < job->feeds.count; i++)
        bytes += job->feeds.list[i].fixed ? 0 : sample_bytes(&job->feeds.list[i]);
    const size_t most =
        job->most_samples ? job->most_samples : LW_MIN(usual, most_bytes / bytes + 1);
    if (most < job->feeds.samples && !job->most_samples && !job->feeds.source.stream)
        cli_warn("using %zu of the %zu samples; --samples sets their number", most,
                 job->feeds.samples);
    return LW_MIN(most, job->feeds.samples);
}

static lw_status make_room(measuring_job *job, size_t count, lw_error *err)
{
    job->samples = lw_pool_alloc(&job->pool, job->feeds.count, sizeof *job->samples);
    job->labels = (lw_tensor){LW_U32, LW_SHAPE((int64_t)count),
                              lw_pool_alloc(&job->pool, count, sizeof(uint32_t))};
    lw_tensor *fixed = lw_pool_alloc(&job->pool, job->feeds.count, sizeof *fixed);
    if (!job->samples || !job->labels.data || !fixed)
        return lw_out_of_memory(err);
    job->options.inputs = fixed;
    for (size_t i = 0; i < job->feeds.count; i++) {
        const feed *in = &job->feeds.list[i];
        if (!in->has_samples) {
            LW_TRY(fix_feed(&job->feeds, i, err));
            fixed[i] = job->feeds.tensors[i];
            continue;
        }
        job->samples[i] =
            (lw_tensor){in->dtype, in->shape, lw_pool_alloc(&job->pool, count, sample_bytes(in))};
        job->samples[i].shape.dims[0] = (int64_t)count;
        if (!job->samples[i].data)
            return lw_out_of_memory(err);
    }
    return LW_OK;
}

/* Files are often sorted by class, so a part of one is taken from all over it, unless it is a
 * sequence. */
size_t sample_in_files(const measuring_job *job, size_t number)
{
    return job->options.sequence ? number : number * job->feeds.samples / job->count;
}

/* At most one kind of labels has a path. */
static lw_status load_samples(measuring_job *job, const labels *classes, box_labels *boxes,
                              lw_error *err)
{
    job->count = count_to_use(job);
    LW_TRY(make_room(job, job->count, err));
    for (size_t k = 0; k < job->count; k++) {
        const size_t sample = sample_in_files(job, k);
        LW_TRY(read_feeds(&job->feeds, sample, 1, err));
        if (job->feeds.source.stream && job->feeds.source.count == 0) {
            job->count = k;
            break;
        }
        for (size_t i = 0; i < job->feeds.count; i++) {
            const size_t bytes = sample_bytes(&job->feeds.list[i]);
            if (job->feeds.list[i].has_samples)
                memcpy((char *)job->samples[i].data + k * bytes, job->feeds.tensors[i].data, bytes);
        }
        if (classes->path)
            LW_TRY(read_label(classes, sample, (uint32_t *)job->labels.data + k, err));
        if (boxes->path)
            LW_TRY(add_box_rows(boxes, &job->feeds, sample, k, err));
    }
    for (size_t i = 0; i < job->feeds.count; i++)
        if (job->feeds.list[i].has_samples)
            job->samples[i].shape.dims[0] = (int64_t)job->count;
    if (boxes->path)
        job->labels = (lw_tensor){LW_F64, LW_SHAPE((int64_t)boxes->row_count, 7), boxes->rows};
    job->options.labels = classes->path || boxes->path ? &job->labels : NULL;
    job->options.labelled_classes = boxes->classes;
    return LW_OK;
}

/* Subfolders are a classifier's labels, and mean nothing to other measures. */
static lw_status load_labelled_samples(measuring_job *job, lw_error *err)
{
    const bool has_labels = cli_value(job->arguments, "labels") != NULL;
    const char *measure = job->options.measure;
    labels classes = {0};
    box_labels boxes = {.pool = &job->pool};
    lw_status status = LW_OK;
    if (has_labels && measure && strcasestr(measure, "boxes:"))
        status = open_box_labels(&boxes, job->arguments, &job->feeds, err);
    else if (has_labels || !measure || strcasestr(measure, "top1"))
        status = open_labels(&classes, job->arguments, &job->feeds, job->model, err);
    if (status == LW_OK)
        status = load_samples(job, &classes, &boxes, err);
    close_labels(&classes);
    return status;
}

static lw_status load_siblings(measuring_job *job, lw_error *err)
{
    job->siblings = lw_pool_alloc(&job->pool, job->arguments->count, sizeof(lw_model *));
    if (!job->siblings)
        return lw_out_of_memory(err);
    job->options.siblings = (const lw_model *const *)job->siblings;
    for (size_t *count = &job->options.sibling_count; cli_nth(job->arguments, "also", *count);
         ++*count)
        LW_TRY(lw_model_load(cli_nth(job->arguments, "also", *count), NULL, &job->siblings[*count],
                             err));
    return LW_OK;
}

static lw_status check_outputs(const measuring_job *job, lw_error *err)
{
    const char *report = cli_value(job->arguments, "report");
    cli_inputs inputs = {job->arguments, job->model, NULL, &job->feeds};
    LW_TRY(cli_check_output(inputs, job->output, err));
    if (!report)
        return LW_OK;
    inputs.configs = job->configs;
    for (size_t i = 0; i <= job->options.sibling_count; i++) {
        inputs.model = i > 0 ? job->siblings[i - 1] : job->model;
        LW_TRY(cli_check_output(inputs, report, err));
    }
    lw_output_files both = {0};
    lw_status status = lw_output_files_add(&both, job->output, err);
    if (status == LW_OK)
        status = lw_output_files_add(&both, report, err);
    lw_pool_release(&both.pool);
    return status;
}

lw_status start_measuring(measuring_job *job, lw_error *err)
{
    LW_TRY(lw_model_load(cli_nth(job->arguments, NULL, 0), NULL, &job->model, err));
    LW_TRY(load_siblings(job, err));
    LW_TRY(open_feeds(&job->feeds, job->arguments, job->model, err));
    if (job->feeds.source.stream && (!job->options.sequence || cli_value(job->arguments, "labels")))
        return lw_fail(
            err, LW_INVALID,
            "%s: a video's frames are not independent samples, so give --sequence, and no labels",
            job->feeds.source.path);
    LW_TRY(check_outputs(job, err));
    LW_TRY(load_labelled_samples(job, err));
    job->meter = start_progress();
    cli_catch_signals();
    return LW_OK;
}

static lw_status write_report(const measuring_job *job, lw_error *err)
{
    lw_new_file file;
    if (!cli_value(job->arguments, "report"))
        return LW_OK;
    LW_TRY(lw_new_file_open(&file, cli_value(job->arguments, "report"), err));
    print_front_page(file.stream, job);
    return lw_new_file_commit(&file, err);
}

static lw_status print_result(const measuring_job *job, lw_error *err)
{
    const lw_config_file *file = job->result;
    if (!cli_value(job->arguments, "json")) {
        printf("%s has %zu config(s).\nMeasured: %s.\n\n", job->output, lw_config_count(file),
               lw_config_method(file));
        cli_print_points(file, CLI_ALL_POINTS);
        return LW_OK;
    }
    return cli_json_print(json_pack("{so ss so}", "path", cli_json_text(job->output), "method",
                                    lw_config_method(file), "configs",
                                    cli_points_as_json(file, CLI_ALL_POINTS)),
                          stdout, "standard output", err);
}

int finish_measuring(measuring_job *job, lw_status status, lw_error *err)
{
    end_progress(&job->meter);
    if (status == LW_OK)
        status = print_result(job, err);
    const int exit_status = cli_finish(status == LW_OK ? write_report(job, err) : status, err);
    lw_config_destroy(job->result);
    lw_config_destroy(job->configs);
    for (size_t i = 0; i < job->options.sibling_count; i++)
        lw_model_destroy(job->siblings[i]);
    close_feeds(&job->feeds);
    lw_model_destroy(job->model);
    lw_pool_release(&job->pool);
    return cli_pass_signal_on(exit_status);
}
