#include "cli/inputs.h"

#include <string.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/text.h"

static lw_status protect_named(const cli_arguments *arguments, const lw_output_files *targets,
                               lw_error *err)
{
    const char *const paths[] = {
        cli_nth(arguments, NULL, 0),     cli_value(arguments, "labels"),
        cli_value(arguments, "classes"), cli_setting(arguments, "clock", "LEEWAY_CLOCK"),
        cli_value(arguments, "devices"), lw_environment("GECKO_CONFIG_FILE"),
        lw_environment("LEEWAY_BOARD"),
    };
    for (size_t i = 0; i < LW_COUNT(paths); i++)
        LW_TRY(lw_output_files_protect(targets, paths[i], err));
    /* Any of a program's arguments may be a file that it reads. */
    for (char **word = arguments->program; word && *word; word++)
        LW_TRY(lw_output_files_protect(targets, *word, err));
    return LW_OK;
}

static lw_status protect_samples(const feeds *f, const lw_output_files *targets, lw_error *err)
{
    for (size_t i = 0; i < f->count; i++) {
        const char *path = f->list[i].path;
        LW_TRY(lw_output_files_protect(targets, strcmp(path, "-") == 0 ? "/dev/stdin" : path, err));
    }
    for (size_t i = 0; i < f->source.image_folder.count; i++)
        LW_TRY(lw_output_files_protect(targets, f->source.image_folder.paths[i], err));
    return LW_OK;
}

lw_status cli_protect_inputs(cli_inputs inputs, const lw_output_files *targets, lw_error *err)
{
    LW_TRY(protect_named(inputs.arguments, targets, err));
    for (size_t i = 0; inputs.model && lw_model_file(inputs.model, i); i++)
        LW_TRY(lw_output_files_protect(targets, lw_model_file(inputs.model, i), err));
    if (inputs.configs) {
        LW_TRY(lw_output_files_protect(targets, cli_value(inputs.arguments, "config"), err));
        LW_TRY(lw_output_files_protect(targets, lw_config_weights(inputs.configs), err));
        for (size_t i = 0; i < lw_config_count(inputs.configs); i++)
            LW_TRY(lw_output_files_protect(targets, lw_config_sibling(inputs.configs, i), err));
    }
    return inputs.feeds ? protect_samples(inputs.feeds, targets, err) : LW_OK;
}

lw_status cli_check_output(cli_inputs inputs, const char *path, lw_error *err)
{
    lw_output_files targets = {0};
    lw_status status = lw_output_files_add(&targets, path, err);
    if (status == LW_OK)
        status = cli_protect_inputs(inputs, &targets, err);
    lw_pool_release(&targets.pool);
    return status == LW_OK ? lw_file_check_writable(path, err) : status;
}
