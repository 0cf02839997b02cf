/* leeway emit: a model as a program for HPVM's tensor runtime, with its samples as raw files. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/generated.h"
#include "base/tensor.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "cli/run/labels.h"

typedef struct job {
    const cli_arguments *arguments;
    const char *folder;
    int64_t batch;
    lw_model *model;
    feeds feeds;
    labels labels;
    float *sample;
    lw_generated_file files[2]; /* the samples, and their labels if they have any */
    size_t file_count;
} job;

/* Beside the command in a build folder, or where it is installed relative to the command. */
static const char *find_package_folder(char *folder)
{
    if (!cli_find_beside_command("tensor_runtime-uninstalled.pc", folder) &&
        !cli_find_beside_command(LW_PACKAGE_FOLDER_FROM_COMMAND "/tensor_runtime.pc", folder))
        return NULL;
    *strrchr(folder, '/') = '\0';
    return folder;
}

static lw_status print_samples(FILE *stream, void *context, lw_error *err)
{
    job *j = context;
    const lw_shape *shape = &j->feeds.list->shape;
    const size_t size = lw_shape_span(shape, 1, shape->rank);
    if (!j->sample && !(j->sample = calloc(LW_MAX(size, 1), sizeof *j->sample)))
        return lw_out_of_memory(err);
    for (size_t i = 0; i < j->feeds.samples; i++) {
        if (cli_caught_signal())
            return lw_fail(err, LW_IO, "interrupted after %zu sample(s)", i);
        LW_TRY(read_feeds(&j->feeds, i, 1, err));
        lw_tensor_to_floats(j->feeds.tensors, 0, size, j->sample);
        fwrite(j->sample, sizeof *j->sample, size, stream);
    }
    return LW_OK;
}

static lw_status print_labels(FILE *stream, void *context, lw_error *err)
{
    const job *j = context;
    for (size_t i = 0; i < j->feeds.samples; i++) {
        uint32_t label = 0;
        LW_TRY(read_label(&j->labels, i, &label, err));
        fwrite(&label, sizeof label, 1, stream);
    }
    return LW_OK;
}

static lw_status check_samples(job *j, lw_error *err)
{
    j->files[0] = (lw_generated_file){"input.bin", print_samples, j};
    j->files[1] = (lw_generated_file){"labels.bin", print_labels, j};
    j->file_count = j->labels.path ? 2 : 1;
    const cli_inputs inputs = {j->arguments, j->model, NULL, &j->feeds};
    /* Protects labels.bin even without labels, since it is then renamed. */
    for (size_t i = 0; i < LW_COUNT(j->files) && access(j->folder, F_OK) == 0; i++) {
        char path[PATH_MAX];
        LW_TRY(lw_join_path(path, j->folder, j->files[i].name, err));
        LW_TRY(cli_check_output(inputs, path, err));
    }
    /* Reads all labels first, so that a bad one cannot leave new samples beside old labels. */
    for (size_t i = 0; j->labels.path && i < j->feeds.samples; i++)
        LW_TRY(read_label(&j->labels, i, &(uint32_t){0}, err));
    return lw_generated_check(j->folder, j->files, j->file_count, err);
}

/* The labels of an earlier input would silently give the new one a wrong accuracy. */
static lw_status set_old_labels_aside(const job *j, lw_error *err)
{
    char old[PATH_MAX];
    char aside[PATH_MAX];
    LW_TRY(lw_join_path(old, j->folder, "labels.bin", err));
    if (access(old, F_OK) != 0)
        return LW_OK;
    unsigned number = 1;
    do
        LW_TRY(lw_numbered_path(aside, old, strlen(old), number++, ".old", err));
    while (lw_name_is_taken(aside));
    if (rename(old, aside) != 0)
        return lw_fail_errno(err, old, "rename");
    cli_warn("the new input has no labels, so labels.bin is now %s", basename(aside));
    return LW_OK;
}

static lw_status write_samples(job *j, lw_error *err)
{
    LW_TRY(lw_generated_write(j->folder, j->files, j->file_count, err));
    return j->labels.path ? LW_OK : set_old_labels_aside(j, err);
}

static lw_status emit(job *j, lw_error *err)
{
    const bool has_input = cli_value(j->arguments, "input") != NULL;
    LW_TRY(lw_model_load(cli_nth(j->arguments, NULL, 0), NULL, &j->model, err));
    if (has_input)
        LW_TRY(open_feeds(&j->feeds, j->arguments, j->model, err));
    LW_TRY(open_labels(&j->labels, j->arguments, &j->feeds, j->model, err));

    char package_folder[PATH_MAX];
    lw_emit_options options = LW_EMIT_OPTIONS_INIT;
    options.package_folder = find_package_folder(package_folder);
    const lw_port *port = lw_model_input(j->model, 0);
    lw_shape shape = {0};
    if (port) {
        shape = has_input ? j->feeds.list->shape : port->shape;
        shape.dims[0] = j->batch ? j->batch : port->shape.dims[0];
        options.input = &shape;
    }
    if (has_input)
        LW_TRY(check_samples(j, err));
    cli_catch_signals();
    LW_TRY(lw_model_emit(j->model, j->folder, &options, err));
    if (has_input)
        LW_TRY(write_samples(j, err));
    printf("Build it with 'make -C %s', and run %s/network%s.\n", j->folder, j->folder,
           has_input ? "" : " once its raw float32 samples are in input.bin there");
    return LW_OK;
}

static int run(const cli_arguments *arguments)
{
    job j = {.arguments = arguments, .folder = cli_value(arguments, "output")};
    const char *batch = cli_value(arguments, "batch");
    if (!j.folder)
        return cli_usage_error(arguments->command, "-o DIR is missing");
    if (cli_value(arguments, "labels") && !cli_value(arguments, "input"))
        return cli_usage_error(arguments->command, "--labels needs --input");
    if (batch && !lw_parse_integer(batch, 1, INT32_MAX, &j.batch))
        return cli_usage_error(arguments->command, "--batch is not a positive whole number");
    lw_error err;
    const int status = cli_finish(emit(&j, &err), &err);
    free(j.sample);
    close_labels(&j.labels);
    close_feeds(&j.feeds);
    lw_model_destroy(j.model);
    return cli_pass_signal_on(status);
}

const cli_command cli_emit = {
    .name = "emit",
    .synopsis = "MODEL [--input X --labels Y] [--batch N] -o DIR",
    .summary = "Write a model as a C program for HPVM's tensor runtime.",
    .flags =
        (const cli_flag[]){
            {"output", "DIR", "the folder for main.c, its Makefile, config and weights", 'o'},
            {"input", "FILE", "samples, which become input.bin", 'i'},
            {"labels", "FILE", "their labels, which become labels.bin", 0},
            {"batch", "N", "the program's default (default: the model's own, else 32)", 'b'},
            PICTURE_FLAGS,
            {0},
        },
    .fewest_operands = 1,
    .most_operands = 1,
    .run = run,
};
