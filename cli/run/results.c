#include "cli/run/results.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/arith.h"
#include "base/tensor.h"

static bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static lw_status refuse_overwriting(const char *path, const run_settings *s, const lw_model *model,
                                    lw_error *err)
{
    bool is_read = is_same_file(path, s->model) || is_same_file(path, s->labels) ||
                   is_same_file(path, s->config) || is_same_file(path, s->clock);
    const char *value = NULL;
    for (size_t i = 0; (value = cli_nth(s->arguments, "input", i)); i++)
        is_read |= is_same_file(path, split_port_name(value, model, lw_model_input, &(size_t){0}));
    return is_read ? lw_fail(err, LW_INVALID,
                             "%s: the run reads this file, so it will not write it", path)
                   : LW_OK;
}

lw_status open_results(results *r, const run_settings *settings, const lw_model *model,
                       lw_error *err)
{
    LW_TRY(refuse_overwriting(settings->log, settings, model, err));
    r->files = calloc(lw_model_describe(model)->outputs, sizeof *r->files);
    if (!r->files)
        return lw_out_of_memory(err);
    r->count = lw_model_describe(model)->outputs;
    const char *value = NULL;
    for (size_t i = 0; (value = cli_nth(settings->arguments, "output", i)); i++) {
        size_t port = i;
        const char *path = split_port_name(value, model, lw_model_output, &port);
        if (port >= r->count || r->files[port].stream)
            return lw_fail(err, LW_INVALID, "--output %s is one too many: %s has %zu output(s)",
                           value, settings->model, r->count);
        if (settings->log &&
            (strcmp(path, settings->log) == 0 || is_same_file(path, settings->log)))
            return lw_fail(err, LW_INVALID, "%s: it cannot be both an output and the log", path);
        LW_TRY(refuse_overwriting(path, settings, model, err));
        LW_TRY(lw_new_file_open(&r->files[port], path, err));
    }
    return LW_OK;
}

static void write_npy_header(FILE *stream, const lw_shape *shape)
{
    enum { PREFIX = 10, ALIGNMENT = 64 };
    char dict[512];
    int length = snprintf(dict, sizeof dict, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < shape->rank; axis++)
        length +=
            snprintf(dict + length, sizeof dict - (size_t)length, "%s%lld%s", axis > 0 ? ", " : "",
                     (long long)shape->dims[axis], shape->rank == 1 ? "," : "");
    length += snprintf(dict + length, sizeof dict - (size_t)length, "), }");
    const int padded = (int)lw_round_up((size_t)length + 1 + PREFIX, ALIGNMENT) - PREFIX;
    fprintf(stream, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, padded & 0xff, padded >> 8, padded - 1, dict);
}

lw_status write_results(results *r, const lw_session *session, size_t first, size_t total,
                        lw_error *err)
{
    const size_t samples = lw_session_report(session)->samples;
    for (size_t i = 0; i < r->count; i++) {
        const lw_tensor *output = lw_session_output(session, i);
        FILE *stream = r->files[i].stream;
        if (!stream)
            continue;
        if (first == 0) {
            lw_shape whole =
                output->shape.rank > 0 || total == samples ? output->shape : LW_SHAPE(1);
            whole.dims[0] = (int64_t)((size_t)whole.dims[0] * total / samples);
            write_npy_header(stream, &whole);
        }
        const size_t count = lw_shape_count(&output->shape);
        if (fwrite(output->data, sizeof(float), count, stream) != count)
            return lw_fail_errno(err, r->files[i].path, "write");
    }
    return LW_OK;
}

lw_status commit_results(results *r, lw_error *err)
{
    for (size_t i = 0; i < r->count; i++)
        if (r->files[i].stream)
            LW_TRY(lw_new_file_commit(&r->files[i], err));
    return LW_OK;
}

void discard_results(results *r)
{
    for (size_t i = 0; i < r->count; i++)
        lw_new_file_discard(&r->files[i]);
    free(r->files);
}
