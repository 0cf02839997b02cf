#include "cli/run/settings.h"

#include <float.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "cli/pictures/flags.h"

static lw_status check_combination(const run_settings *s, lw_error *err)
{
    const bool policy_flag = cli_value(s->arguments, "policy") != NULL;
    if (!cli_value(s->arguments, "input"))
        return lw_fail(err, LW_INVALID, "--input is missing");
    if (s->use && policy_flag)
        return lw_fail(err, LW_INVALID, "--use and --policy exclude each other");
    if (s->precision && s->config)
        return lw_fail(err, LW_INVALID, "--precision and --config exclude each other");
    if (s->precision && lw_precision_check(s->precision, err) != LW_OK)
        return LW_INVALID;
    if (s->devices && s->threads)
        return lw_fail(err, LW_INVALID, "--devices and --threads exclude each other");
    if (s->devices && s->cpus)
        return lw_fail(err, LW_INVALID, "--devices and --cpus exclude each other");
    if (s->repeat > 1 && cli_value(s->arguments, "frame-size"))
        return lw_fail(err, LW_INVALID, "a stream of frames cannot be repeated");
    if (s->sequence && s->batch > 1)
        return lw_fail(err, LW_INVALID, "--sequence runs one frame at a time, so --batch is 1");
    if (s->boxes ? s->top || s->labels : cli_value(s->arguments, "min-score") != NULL)
        return lw_fail(err, LW_INVALID,
                       "--boxes excludes --top and --labels, and --min-score needs it");
    if (s->drops_stale &&
        (s->period_ms == 0 || s->deadline.value == 0 || cli_value(s->arguments, "output")))
        return lw_fail(err, LW_INVALID,
                       "--drop-stale needs --period and --deadline, and excludes --output");
    if (s->timings && s->deadline.value == 0 && s->budget_mj == 0)
        return lw_fail(err, LW_INVALID, "--timings needs --deadline or --energy-budget");
    if (!s->config && (s->use || policy_flag))
        return lw_fail(err, LW_INVALID, "--%s needs --config", s->use ? "use" : "policy");
    if (s->policy && lw_policy_check(s->policy, err) != LW_OK)
        return LW_INVALID;
    if (!policy_flag || !s->policy)
        return LW_OK;
    if ((strcasecmp(s->policy, "deadline") == 0 || strcasecmp(s->policy, "refine") == 0) &&
        s->deadline.value == 0)
        return lw_fail(err, LW_INVALID, "the %s policy needs --deadline", s->policy);
    if (strcasecmp(s->policy, "energy") == 0 && s->budget_mj == 0)
        return lw_fail(err, LW_INVALID, "the energy policy needs --energy-budget");
    return LW_OK;
}

lw_status read_run_settings(const cli_arguments *arguments, run_settings *out, lw_error *err)
{
    *out = (run_settings){
        .arguments = arguments,
        .model = cli_nth(arguments, NULL, 0),
        .labels = cli_value(arguments, "labels"),
        .config = cli_value(arguments, "config"),
        .use = cli_value(arguments, "use"),
        .policy =
            cli_value(arguments, "use") ? NULL : cli_setting(arguments, "policy", "LEEWAY_POLICY"),
        .clock = cli_setting(arguments, "clock", "LEEWAY_CLOCK"),
        .log = cli_value(arguments, "log"),
        .profile = cli_value(arguments, "profile"),
        .devices = cli_value(arguments, "devices"),
        .split = cli_value(arguments, "split"),
        .cpus = cli_value(arguments, "cpus"),
        .metrics = cli_value(arguments, "metrics"),
        .timings = cli_value(arguments, "timings"),
        .precision = cli_value(arguments, "precision"),
        .never_spins = cli_value(arguments, "no-spin") != NULL,
        .realtime = cli_value(arguments, "realtime") != NULL,
        .report = cli_value(arguments, "report"),
        .drops_stale = cli_value(arguments, "drop-stale") != NULL,
        .repeat = 1,
        .max_loss = DBL_MAX,
        .boxes = cli_value(arguments, "boxes"),
        .least_score = 0.3,
        .sequence = cli_value(arguments, "sequence") != NULL,
        .json = cli_value(arguments, "json") || cli_value(arguments, "boxes"),
        .per_op = cli_value(arguments, "per-op") != NULL,
    };

    const char *spreading = cli_value(arguments, "distribute");
    if (spreading && strcasecmp(spreading, "rows") == 0)
        out->spreading = LW_BY_ROWS;
    else if (spreading && strcasecmp(spreading, "batch") != 0)
        return lw_fail(err, LW_INVALID, "--distribute is 'batch' or 'rows', not '%s'", spreading);
    const char *score = cli_value(arguments, "min-score");
    if (score && !(lw_parse_number(score, &out->least_score) && out->least_score >= 0 &&
                   out->least_score <= 1))
        return lw_fail(err, LW_INVALID, "--min-score: '%s' is not a number from 0 to 1", score);
    LW_TRY(cli_count(arguments, "batch", INT32_MAX, &out->batch, err));
    LW_TRY(cli_count(arguments, "repeat", INT32_MAX, &out->repeat, err));
    LW_TRY(cli_threads(arguments, &out->threads, err));
    LW_TRY(lw_parse_deadline(cli_setting(arguments, "deadline", "LEEWAY_DEADLINE"), &out->deadline,
                             err));
    LW_TRY(lw_parse_max_loss(cli_setting(arguments, "max-loss", "LEEWAY_MAX_LOSS"), &out->max_loss,
                             err));
    LW_TRY(lw_parse_energy(cli_setting(arguments, "energy-budget", "LEEWAY_ENERGY_BUDGET"),
                           &out->budget_mj, err));
    LW_TRY(lw_parse_period(cli_value(arguments, "period"), &out->period_ms, err));
    LW_TRY(cli_count(arguments, "top", 1000, &out->top, err));
    LW_TRY(lw_parse_share(cli_value(arguments, "miss-rate"), &out->miss_rate, err));
    LW_TRY(lw_parse_bytes(cli_value(arguments, "memory-limit"), &out->memory_limit, err));
    LW_TRY(read_picture_flags(arguments, &(lw_converter_options){0}, err));
    LW_TRY(read_raw_frame_flags(arguments, &(lw_frame){0}, err));
    if (out->budget_mj > 0 && !out->use && !out->policy)
        out->policy = "energy";
    LW_TRY(lw_parse_seed(cli_setting(arguments, "seed", "LEEWAY_SEED"), &out->seed, err));
    return check_combination(out, err);
}

/* The port that `value` names; one past the last if there is none. */
static size_t named_port(const char *value, const lw_model *model, port_getter *get)
{
    size_t i = 0;
    for (const lw_port *port = NULL; (port = get(model, i)); i++)
        if (strncmp(value, port->name, strlen(port->name)) == 0 && value[strlen(port->name)] == '=')
            break;
    return i;
}

static lw_status refuse_port(const char *flag, const char *value, const char *cause,
                             const lw_model *model, port_getter *get, lw_error *err)
{
    lw_error_set(err, "--%s %s %s; the %ss of %s are", flag, value, cause, flag,
                 lw_model_describe(model)->path);
    for (size_t i = 0; get(model, i); i++)
        lw_error_append(err, "%s '%s'", i > 0 ? "," : "", get(model, i)->name);
    return LW_INVALID;
}

lw_status assign_ports(const cli_arguments *arguments, const char *flag, const lw_model *model,
                       port_getter *get, const char **paths, lw_error *err)
{
    for (int by_name = 1; by_name >= 0; by_name--) {
        const char *value = NULL;
        for (size_t i = 0; (value = cli_nth(arguments, flag, i)); i++) {
            size_t port = named_port(value, model, get);
            if ((get(model, port) != NULL) != by_name)
                continue;
            if (!by_name && value[strcspn(value, "=/")] == '=')
                return refuse_port(flag, value, "has an unknown name (put ./ before a file's name)",
                                   model, get, err);
            for (port = by_name ? port : 0; !by_name && get(model, port) && paths[port];)
                port++;
            if (!get(model, port) || paths[port])
                return refuse_port(flag, value, "is one too many", model, get, err);
            paths[port] = by_name ? value + strlen(get(model, port)->name) + 1 : value;
        }
    }
    return LW_OK;
}
