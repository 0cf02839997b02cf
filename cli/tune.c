/* leeway tune: a measured front for a model, from sample inputs. */
#include <stdlib.h>

#include "cli/tune/job.h"

static lw_status read_flags(measuring_job *job, const cli_arguments *arguments, lw_error *err)
{
    LW_TRY(read_measuring_flags(job, arguments, err));
    lw_tune_options *options = &job->options;
    const char *max_loss = cli_setting(arguments, "max-loss", "LEEWAY_MAX_LOSS");
    if (!max_loss)
        return lw_fail(err, LW_INVALID, "--max-loss is missing");
    LW_TRY(lw_parse_max_loss(max_loss, &options->max_loss, err));
    options->time_limit = 12 * 60;
    LW_TRY(lw_parse_time_limit(cli_value(arguments, "time-limit"), &options->time_limit, err));
    options->knobs = cli_value(arguments, "knobs");
    options->resumes = cli_value(arguments, "resume") != NULL;
    return lw_tune_check(options, err);
}

static int run(const cli_arguments *arguments)
{
    lw_error err;
    measuring_job job;
    if (read_flags(&job, arguments, &err) != LW_OK)
        return cli_usage_error(arguments->command, err.message);
    lw_status status = start_measuring(&job, &err);
    if (status == LW_OK)
        status = lw_tune(job.model, job.samples, job.feeds.count, &job.options, job.output,
                         &job.result, &err);
    const int exit_status = finish_measuring(&job, status, &err);
    /* After a signal the front is partial, so exit with a failure even if it was written. */
    return cli_caught_signal() ? cli_pass_signal_on(EXIT_FAILURE) : exit_status;
}

const cli_command cli_tune = {
    .name = "tune",
    .synopsis = "MODEL --input X [--labels Y] --max-loss POINTS -o CONFIG [OPTIONS]",
    .summary = "Find faster configs for a model, and measure what they gain and lose.",
    .flags =
        (const cli_flag[]){
            {"output", "CONFIG", "the config file; refitted weights go beside it", 'o'},
            {"max-loss", "POINTS", "write no config that may lose more, by its 95% interval", 0},
            {"knobs", "LIST",
             "all, or some of "
             "hpvm,integers,levels,channels,heads,branches,tokens,input,refit,reuse",
             0},
            {"also", "MODEL", "a smaller model with the same job, for the same front; repeatable",
             0},
            {"resume", NULL, "go on from where an unfinished tuning of CONFIG stopped", 0},
            {"time-limit", "90s|5m|1h", "finish by then, with the best front so far (default: 12m)",
             0},
            MEASURING_FLAGS,
            {0},
        },
    .fewest_operands = 1,
    .most_operands = 1,
    .run = run,
};
