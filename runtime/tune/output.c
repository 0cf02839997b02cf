#include "runtime/tune/output.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/output_files.h"

static const char weights_extension[] = ".safetensors";

/* The length of the path without its extension. */
static size_t stem_length(const char *path)
{
    const char *dot = strrchr(basename(path), '.');
    const bool has_extension = dot && dot > basename(path) && strcmp(dot, weights_extension) != 0;
    return has_extension ? (size_t)(dot - path) : strlen(path);
}

/*
 * The config file's name with another extension, less the characters that a config file's words
 * cannot hold.
 */
static lw_status name_weights(lw_output *output, unsigned number, lw_error *err)
{
    const char *path = output->configs.path;
    LW_TRY(lw_numbered_path(output->weights_path, path, stem_length(path), number,
                            weights_extension, err));
    for (char *c = basename(output->weights_path); *c; c++)
        if (strchr(" \t\v\f\r\n#", *c))
            *c = '_';
    return LW_OK;
}

static bool has_content(const char *path, const lw_weights_file *weights)
{
    struct stat about;
    char *bytes = NULL;
    size_t size = 0;
    const bool is_same = stat(path, &about) == 0 && (size_t)about.st_size == weights->size &&
                         lw_file_read(path, weights->size, &bytes, &size, NULL) == LW_OK &&
                         size == weights->size && memcmp(bytes, weights->bytes, size) == 0;
    free(bytes);
    return is_same;
}

lw_status lw_output_open(lw_output *output, const char *path, lw_error *err)
{
    *output = (lw_output){0};
    return lw_new_file_open(&output->configs, path, err);
}

lw_status lw_output_open_weights(lw_output *output, const lw_weights_file *copied, lw_error *err)
{
    for (unsigned number = 1;; number++) {
        LW_TRY(name_weights(output, number, err));
        if (!lw_name_is_taken(output->weights_path))
            break;
        if (copied && has_content(output->weights_path, copied))
            return LW_OK;
    }
    LW_TRY(lw_new_file_open(&output->weights, output->weights_path, err));
    if (copied)
        fwrite(copied->bytes, 1, copied->size, output->weights.stream);
    return LW_OK;
}

void lw_output_discard(lw_output *output)
{
    lw_new_file_discard(&output->configs);
    lw_new_file_discard(&output->weights);
}

static lw_status protect_inputs(const char *path, const lw_model *model, const char *weights,
                                lw_error *err)
{
    lw_output_files targets = {0};
    lw_status status = lw_output_files_add(&targets, path, err);
    for (size_t i = 0; status == LW_OK && lw_model_file(model, i); i++)
        status = lw_output_files_protect(&targets, lw_model_file(model, i), err);
    if (status == LW_OK)
        status = lw_output_files_protect(&targets, weights, err);
    lw_pool_release(&targets.pool);
    return status;
}

lw_status lw_output_check(const char *path, const lw_model *model, const char *weights_read,
                          bool with_weights, lw_error *err)
{
    LW_TRY(protect_inputs(path, model, weights_read, err));
    LW_TRY(lw_file_check_writable(path, err));
    if (!with_weights)
        return LW_OK;
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return lw_fail(err, LW_INVALID,
                       "%s: it is no regular file, so no weights can lie beside it", path);
    lw_output output;
    lw_status status = lw_output_open(&output, path, err);
    if (status == LW_OK)
        status = lw_output_open_weights(&output, NULL, err);
    lw_output_discard(&output);
    return status;
}

lw_status lw_output_name_sibling(const char *path, const lw_model *sibling, lw_pool *pool,
                                 const char **out, lw_error *err)
{
    char name[PATH_MAX];
    if (!lw_model_file(sibling, 0))
        return lw_fail(err, LW_INVALID,
                       "a sibling must be loaded from a file, which its configs can name");
    LW_TRY(protect_inputs(path, sibling, NULL, err));
    LW_TRY(lw_relative_path(name, path, lw_model_file(sibling, 0), err));
    *out = lw_pool_string(pool, name);
    return *out ? LW_OK : lw_out_of_memory(err);
}

bool lw_output_would_replace(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && about.st_size > 0;
}

lw_status lw_output_partial_path(const char *path, char out[PATH_MAX], lw_error *err)
{
    const size_t stem = stem_length(path);
    char ending[NAME_MAX + 1];
    snprintf(ending, sizeof ending, ".partial%s", path + stem);
    for (unsigned number = 1;; number++) {
        LW_TRY(lw_numbered_path(out, path, stem, number, ending, err));
        if (!lw_name_is_taken(out))
            return LW_OK;
    }
}

const char *lw_output_weights_name(const lw_output *output)
{
    return basename(output->weights_path);
}

static lw_status read_back(const char *path, const char *text, const lw_config_file *file,
                           lw_config_file **out, lw_error *err)
{
    LW_TRY(lw_config_parse(path, text, out, err));
    for (size_t i = 1; i < file->count; i++) {
        lw_config *config = &(*out)->configs[i];
        if (!file->has_version) {
            config->point.loss_low = file->configs[i].point.loss_low;
            config->point.loss_high = file->configs[i].point.loss_high;
        }
        memcpy(config->hurt, file->configs[i].hurt, sizeof config->hurt);
        config->hurt_count = file->configs[i].hurt_count;
    }
    (*out)->method = lw_pool_string(&(*out)->pool, file->method);
    return (*out)->method ? LW_OK : lw_out_of_memory(err);
}

/* The weights come first, so that no config file ever names weights that are not there. */
static lw_status write_both(lw_output *output, const char *text, lw_error *err)
{
    if (fputs(text, output->configs.stream) < 0 || fflush(output->configs.stream) != 0)
        return lw_fail_errno(err, output->configs.path, "write");
    const bool has_new_weights = output->weights.stream != NULL;
    if (has_new_weights)
        LW_TRY(lw_new_file_commit(&output->weights, err));
    const lw_status status = lw_new_file_commit(&output->configs, err);
    if (status != LW_OK && has_new_weights)
        unlink(output->weights_path);
    return status;
}

lw_status lw_output_commit(lw_output *output, const lw_config_file *file,
                           void (*print)(FILE *stream, const lw_config_file *file),
                           lw_config_file **out, lw_error *err)
{
    char *text = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&text, &size);
    if (!memory)
        return lw_out_of_memory(err);
    print(memory, file);
    const bool whole = !ferror(memory);
    lw_config_file *written = NULL;
    lw_status status = fclose(memory) == 0 && whole
                           ? read_back(output->configs.path, text, file, &written, err)
                           : lw_out_of_memory(err);
    if (status == LW_OK)
        status = write_both(output, text, err);
    free(text);
    if (status == LW_OK && out)
        *out = written;
    else
        lw_config_destroy(written);
    return status;
}
