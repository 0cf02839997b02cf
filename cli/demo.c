/* leeway demo: a small classifier under a falling, simulated clock, without and with control. */
#include "cli/demo/demo.h"

#include <limits.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/tensor.h"

typedef struct job {
    char folder[PATH_MAX];
    char path[2 * PATH_MAX];
    int threads;
    lw_model *model;
    lw_config_file *configs;
    lw_dataset *images, *labels;
    lw_session *session;
    demo_result result;
} job;

/* Valid until the next call. */
static const char *path_of(job *j, const char *file)
{
    snprintf(j->path, sizeof j->path, "%s/%s", j->folder, file);
    return j->path;
}

static lw_status open_files(job *j, lw_error *err)
{
    /* In a build folder or a wheel, and once installed. */
    if (!cli_find_beside_command("share", j->folder) &&
        !cli_find_beside_command(LW_DATA_FOLDER_FROM_COMMAND, j->folder))
        return lw_fail(err, LW_IO, "the demo's files are not in %s, from the command's folder",
                       LW_DATA_FOLDER_FROM_COMMAND);
    LW_TRY(lw_model_load(path_of(j, "examples/fashion/model.onnx"), NULL, &j->model, err));
    LW_TRY(lw_config_load(path_of(j, "configs/fashion.txt"), &j->configs, err));
    if (lw_config_count(j->configs) > DEMO_MOST_CONFIGS)
        return lw_fail(err, LW_INVALID, "%s: it has more than %d configs", j->path,
                       DEMO_MOST_CONFIGS);
    j->result.configs = j->configs;
    LW_TRY(lw_dataset_open(path_of(j, "examples/fashion/images.idx.gz"), NULL, &j->images, err));
    return lw_dataset_open(path_of(j, "examples/fashion/labels.idx.gz"), NULL, &j->labels, err);
}

static lw_status run_batch(job *j, size_t number, demo_batch *out, lw_error *err)
{
    const size_t batches = (size_t)lw_dataset_describe(j->images)->shape.dims[0] / DEMO_SAMPLES;
    const size_t first = number % LW_MAX(batches, 1) * DEMO_SAMPLES;
    lw_tensor images;
    lw_tensor labels;
    float classes[DEMO_SAMPLES];
    LW_TRY(lw_dataset_read(j->labels, first, DEMO_SAMPLES, &labels, err));
    LW_TRY(lw_dataset_read(j->images, first, DEMO_SAMPLES, &images, err));
    images.shape = LW_SHAPE(DEMO_SAMPLES, 1, images.shape.dims[images.shape.rank - 2],
                            images.shape.dims[images.shape.rank - 1]);
    LW_TRY(lw_session_run(j->session, &images, 1, err));
    const lw_report *report = lw_session_report(j->session);
    const lw_tensor *scores = lw_session_output(j->session, 0);
    const size_t width = (size_t)scores->shape.dims[1];
    *out = (demo_batch){.ms = report->ms, .clock_hz = report->clock_hz};
    lw_tensor_to_floats(&labels, 0, DEMO_SAMPLES, classes);
    for (size_t i = 0; i < DEMO_SAMPLES; i++)
        out->correct +=
            (float)lw_argmax((const float *)scores->data + i * width, width, 1) == classes[i];
    for (size_t i = 0; i < report->config_count; i++)
        out->config_samples[i] = report->config_samples[i];
    return LW_OK;
}

/* Both runs are held to the deadline that the first one measures. */
static lw_status run_once(job *j, bool is_controlled, lw_error *err)
{
    const double deadline_factor = 1.2;
    lw_session_options options = LW_SESSION_OPTIONS_INIT;
    options.batch = DEMO_SAMPLES;
    options.threads = j->threads;
    options.configs = j->configs;
    options.max_loss = 4;
    options.clock_trace = path_of(j, "profiles/clocks/falling.txt");
    fputs(is_controlled ? "Running with the controller\n" : "Running the exact config throughout\n",
          stderr);
    lw_session_destroy(j->session);
    LW_TRY(lw_session_create(j->model, &options, &j->session, err));
    double baseline_ms = 0;
    if (is_controlled) {
        LW_TRY(lw_session_set_deadline(j->session, j->result.deadline_ms, err));
    } else {
        LW_TRY(lw_session_time_baseline(j->session, &baseline_ms, err));
        j->result.deadline_ms = deadline_factor * baseline_ms;
    }
    for (size_t i = 0; i < DEMO_BATCHES; i++)
        LW_TRY(run_batch(j, i, &j->result.runs[is_controlled][i], err));
    return LW_OK;
}

static lw_status run_job(job *j, const char *svg, lw_error *err)
{
    LW_TRY(open_files(j, err));
    LW_TRY(run_once(j, false, err));
    LW_TRY(run_once(j, true, err));
    print_demo(&j->result);
    return svg ? draw_demo(&j->result, svg, err) : LW_OK;
}

static int demo(const cli_arguments *arguments)
{
    lw_error err;
    job j = {0};
    if (cli_threads(arguments, &j.threads, &err) != LW_OK)
        return cli_usage_error(arguments->command, err.message);
    const lw_status status = run_job(&j, cli_value(arguments, "svg"), &err);
    lw_session_destroy(j.session);
    lw_dataset_close(j.labels);
    lw_dataset_close(j.images);
    lw_config_destroy(j.configs);
    lw_model_destroy(j.model);
    return cli_finish(status, &err);
}

const cli_command cli_demo = {
    .name = "demo",
    .synopsis = "[OPTIONS]",
    .summary = "Hold a small classifier to a deadline while a simulated clock falls.",
    .flags =
        (const cli_flag[]){
            {"threads", "N", "default: the CPUs that this process may use", 't'},
            {"svg", "FILE", "also draw every batch", 0},
            {0},
        },
    .run = demo,
};
