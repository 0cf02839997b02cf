/* leeway profile: a config file's figures, measured again on this machine. */
#include "cli/tune/job.h"

static int run(const cli_arguments *arguments)
{
    lw_error err;
    measuring_job job;
    if (read_measuring_flags(&job, arguments, &err) != LW_OK)
        return cli_usage_error(arguments->command, err.message);
    if (!cli_value(arguments, "config"))
        return cli_usage_error(arguments->command, "--config is missing");
    lw_status status = lw_config_load(cli_value(arguments, "config"), &job.configs, &err);
    if (status == LW_OK)
        status = start_measuring(&job, &err);
    if (status == LW_OK)
        status = lw_config_measure(job.model, job.configs, job.samples, job.feeds.count,
                                   &job.options, job.output, &job.result, &err);
    return finish_measuring(&job, status, &err);
}

const cli_command cli_profile = {
    .name = "profile",
    .synopsis = "MODEL --input X [--labels Y] --config IN -o OUT [OPTIONS]",
    .summary = "Measure the figures of a config file again, on this machine.",
    .flags =
        (const cli_flag[]){
            {"config", "IN", "the configs to measure", 'c'},
            {"output", "OUT", "the same file with the new figures; it may be IN", 'o'},
            MEASURING_FLAGS,
            {0},
        },
    .fewest_operands = 1,
    .most_operands = 1,
    .run = run,
};
