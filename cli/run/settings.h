/* The settings of `leeway run`, from its flags and the environment. */
#ifndef LW_CLI_RUN_SETTINGS_H
#define LW_CLI_RUN_SETTINGS_H

#include "base/settings.h"
#include "cli/cli.h"

/* A setting that was not given is NULL or 0. */
typedef struct run_settings {
    const cli_arguments *arguments;
    const char *model, *labels, *config, *use, *policy, *clock, *log, *profile, *devices, *split;
    const char *cpus, *metrics, *timings, *precision, *boxes, *report;
    lw_spreading spreading;
    size_t batch, repeat, top;
    int threads;
    lw_deadline deadline;
    uint64_t seed;
    double max_loss, budget_mj, period_ms, miss_rate, memory_limit, least_score;
    bool json, per_op, never_spins, realtime, drops_stale, sequence;
} run_settings;

/* A failure is a usage error. */
lw_status read_run_settings(const cli_arguments *arguments, run_settings *out, lw_error *err);

/*
 * Assigns a flag's `[NAME=]FILE` values to the model's inputs or outputs (its ports). Files without
 * a name go to the remaining ports, in order. `paths` has one entry per port, initially NULL.
 */
lw_status assign_ports(const cli_arguments *arguments, const char *flag, const lw_model *model,
                       port_getter *get, const char **paths, lw_error *err);

#endif
