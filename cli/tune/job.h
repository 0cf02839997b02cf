/* What `leeway tune` and `leeway profile` share: a model, its samples and the options. */
#ifndef LW_CLI_TUNE_JOB_H
#define LW_CLI_TUNE_JOB_H

#include "cli/progress.h"
#include "cli/run/feeds.h"

// clang-format off
#define MEASURING_FLAGS                                                                            \
    {"input", "[NAME=]FILE", "samples, as for 'leeway run'", 'i'},                                 \
    {"labels", "FILE", "without them, the loss is against the baseline's outputs", 0},             \
    {"batch", "N", "samples in a timed batch (default: the model's own, else 32)", 'b'},           \
    {"threads", "N", "of a timed batch; the other work uses every CPU", 't'},                      \
    {"measure", "[OUTPUT=]NAME", "top1, pixels, miou, cosine, error, boxes:LAYOUT or none", 0},    \
    {"sequence", NULL, "the samples are one camera's consecutive frames, as for 'leeway run'", 0}, \
    {"samples", "N", "use at most so many, spread over the files (default: 10000)", 0},            \
    {"seed", "N", "for the order of the samples", 0},                                              \
    {"report", "FILE.html", "write a page with the front, and the samples that it hurts most", 0}, \
    {"json", NULL, "print the result as one JSON object", 0},                                      \
    PICTURE_FLAGS
// clang-format on

typedef struct measuring_job {
    const cli_arguments *arguments;
    const char *output;
    size_t most_samples;
    lw_tune_options options;
    lw_error measures; /* all that were given, as one list */

    lw_pool pool;
    lw_model *model;
    lw_model **siblings;
    lw_config_file *configs; /* that are measured again */
    feeds feeds;
    lw_tensor *samples; /* for each input */
    size_t count;       /* of them */
    lw_tensor labels;
    const char **warnings;
    size_t warning_count;
    progress meter;
    lw_config_file *result;
} measuring_job;

/* A failure is bad usage. */
lw_status read_measuring_flags(measuring_job *job, const cli_arguments *arguments, lw_error *err);

/* Loads the models and the samples. */
lw_status start_measuring(measuring_job *job, lw_error *err);

/* Where the library's sample of this number lies in the input files. */
size_t sample_in_files(const measuring_job *job, size_t number);

/* page.c */
void print_front_page(FILE *stream, const measuring_job *job);

/* Prints the result or the error, releases the job, and gives the exit status. */
int finish_measuring(measuring_job *job, lw_status status, lw_error *err);

#endif
