/* What `leeway run` was asked for, by its flags and the environment. */
#ifndef LW_CLI_RUN_SETTINGS_H
#define LW_CLI_RUN_SETTINGS_H

#include "cli/cli.h"

/* Texts are NULL and numbers 0 where nothing was asked. */
typedef struct run_settings {
    const cli_arguments *arguments;
    const char *model, *labels, *config, *use, *policy, *clock, *log;
    size_t batch, repeat;
    int threads;
    double deadline;
    bool deadline_is_relative; /* a factor on the baseline's time, and not milliseconds */
    double max_loss;
    bool json, per_op;
} run_settings;

/* A failure is bad usage. */
lw_status read_run_settings(const cli_arguments *arguments, run_settings *out, lw_error *err);

/*
 * Splits a flag's value `[NAME=]FILE`. If it names one of the ports that `get` gives, sets `*port`
 * to that one.
 */
const char *split_port_name(const char *value, const lw_model *model,
                            const lw_port *(*get)(const lw_model *, size_t), size_t *port);

#endif
