/* A config file and the file of weights beside it, which appear together or not at all. */
#ifndef LW_RUNTIME_TUNE_OUTPUT_H
#define LW_RUNTIME_TUNE_OUTPUT_H

#include <limits.h>

#include "base/file.h"
#include "runtime/variants/weights_file.h"

/* A zeroed one may be discarded. */
typedef struct lw_output {
    lw_new_file configs, weights;
    char weights_path[PATH_MAX];
} lw_output;

/*
 * Fails now, and not after the work, if the files could not be written, or if `path` is a file of
 * the model's or `weights_read`, which may be NULL.
 */
lw_status lw_output_check(const char *path, const lw_model *model, const char *weights_read,
                          bool with_weights, lw_error *err);

/* How a config file at `path` names a sibling. It fails if `path` is one of the sibling's files. */
lw_status lw_output_name_sibling(const char *path, const lw_model *sibling, lw_pool *pool,
                                 const char **out, lw_error *err);

/* Whether `path` is a file with something in it. */
bool lw_output_would_replace(const char *path);

/* An unused name beside `path`, for the front of an interrupted search. */
lw_status lw_output_partial_path(const char *path, char out[PATH_MAX], lw_error *err);

lw_status lw_output_open(lw_output *output, const char *path, lw_error *err);

/*
 * The weights get an unused name, since a copy of an old config file may need the old ones. They
 * are those of `copied`, for which an equal file that is already there serves. If that is NULL, the
 * caller writes them to `weights.stream`.
 */
lw_status lw_output_open_weights(lw_output *output, const lw_weights_file *copied, lw_error *err);

void lw_output_discard(lw_output *output);

/* As the config file has to name it. */
const char *lw_output_weights_name(const lw_output *output);

/*
 * Writes `file` with `print`, and commits both files. `out`, unless NULL, gets what was written,
 * with the intervals and the method even where the format has no room for them.
 */
lw_status lw_output_commit(lw_output *output, const lw_config_file *file,
                           void (*print)(FILE *stream, const lw_config_file *file),
                           lw_config_file **out, lw_error *err);

#endif
