#include "cli/run/results.h"

#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/arith.h"
#include "base/tensor.h"

static lw_status add_targets(lw_output_files *targets, const char *const *paths, size_t count,
                             const run_settings *s, lw_error *err)
{
    const char *const others[] = {s->log, s->profile, s->metrics, s->timings, s->report};
    for (size_t i = 0; i < count; i++)
        LW_TRY(lw_output_files_add(targets, paths[i], err));
    for (size_t i = 0; i < LW_COUNT(others); i++)
        LW_TRY(lw_output_files_add(targets, others[i], err));
    return LW_OK;
}

/* In a folder, the profile gets an unused name. */
static lw_status check_profile(const char *path, lw_error *err)
{
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISDIR(about.st_mode))
        return lw_file_check_writable(path, err);
    char inside[PATH_MAX];
    snprintf(inside, sizeof inside, "%s/profile_info_N.txt", path);
    return lw_file_check_writable(inside, err);
}

static lw_status check_targets(const char *const *paths, size_t count, const run_settings *s,
                               cli_inputs inputs, lw_error *err)
{
    lw_output_files targets = {0};
    lw_status status = add_targets(&targets, paths, count, s, err);
    if (status == LW_OK)
        status = cli_protect_inputs(inputs, &targets, err);
    lw_pool_release(&targets.pool);
    if (status == LW_OK && s->report)
        status = lw_file_check_writable(s->report, err);
    return status == LW_OK && s->profile ? check_profile(s->profile, err) : status;
}

static bool has_lines(const lw_new_file *file)
{
    const char *extension = strrchr(file->path, '.');
    return extension && strcasecmp(extension, ".jsonl") == 0;
}

lw_status open_results(results *r, const run_settings *settings, cli_inputs inputs, lw_error *err)
{
    const size_t count = lw_model_describe(inputs.model)->outputs;
    const char **paths = lw_pool_alloc(&r->pool, count, sizeof(const char *));
    r->files = lw_pool_alloc(&r->pool, count, sizeof *r->files);
    r->shapes = lw_pool_alloc(&r->pool, count, sizeof *r->shapes);
    if (!paths || !r->files || !r->shapes)
        return lw_out_of_memory(err);
    r->model = inputs.model;
    r->count = count;
    r->feeds = inputs.feeds;
    r->is_open_ended = inputs.feeds->samples == SIZE_MAX;
    LW_TRY(assign_ports(settings->arguments, "output", r->model, lw_model_output, paths, err));
    LW_TRY(check_targets(paths, count, settings, inputs, err));
    for (size_t i = 0; i < count; i++) {
        r->shapes[i].rank = -1;
        if (!paths[i])
            continue;
        LW_TRY(lw_new_file_open(&r->files[i], paths[i], err));
        if (r->is_open_ended && r->files[i].is_direct && !has_lines(&r->files[i]))
            return lw_fail(
                err, LW_INVALID,
                "%s: a stream's output must be a regular file, since its length comes first",
                paths[i]);
    }
    return LW_OK;
}

/* Always of one length, so that a stream's can be written again at its end. */
static void write_npy_header(FILE *stream, lw_dtype dtype, const lw_shape *shape)
{
    enum { PREFIX = 10, WHOLE = 256 };
    char dict[WHOLE];
    const char *kind = dtype == LW_BOOL ? "b" : lw_dtype_name(dtype); /* float, int or uint */
    int length =
        snprintf(dict, sizeof dict, "{'descr': '<%c%zu', 'fortran_order': False, 'shape': (", *kind,
                 lw_dtype_size(dtype));
    for (int axis = 0; axis < shape->rank; axis++)
        length +=
            snprintf(dict + length, sizeof dict - (size_t)length, "%s%lld%s", axis > 0 ? ", " : "",
                     (long long)shape->dims[axis], shape->rank == 1 ? "," : "");
    snprintf(dict + length, sizeof dict - (size_t)length, "), }");
    const int padded = WHOLE - PREFIX;
    fprintf(stream, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, padded & 0xff, padded >> 8, padded - 1, dict);
}

/* Batches join along the first axis if that counts samples, and else along a new one. */
static lw_shape whole_shape(const results *r, const lw_session *session, size_t output,
                            size_t total)
{
    const lw_session_info *info = lw_session_describe(session);
    lw_shape shape = info->output_shapes[output];
    const size_t units = total / info->granule;
    const bool is_separable =
        r->feeds->is_separable || (r->feeds->natural_batch > 1 && info->granule == 1);
    if (lw_model_output(r->model, output)->is_constant || units == 1)
        return shape;
    /* A size that comes from the data may equal the batch's by chance. */
    const lw_port *port = lw_model_output(r->model, output);
    const bool may_count_samples =
        !info->depends_on_data || (port->shape.rank > 0 && port->shape.dims[0] >= 0) ||
        (*port->batch_name &&
         strcmp(port->batch_name, lw_model_input(r->model, 0)->batch_name) == 0);
    if (shape.rank > 0 &&
        (is_separable || (may_count_samples && (size_t)shape.dims[0] == info->granule) ||
         shape.rank == LW_MAX_RANK || total == r->feeds->only_batch)) {
        shape.dims[0] *= (int64_t)units;
    } else {
        memmove(shape.dims + 1, shape.dims, (size_t)shape.rank++ * sizeof *shape.dims);
        shape.dims[0] = (int64_t)units;
    }
    return shape;
}

static void drop_file(results *r, lw_new_file *file, const lw_error *cause)
{
    cli_notice(NULL, cause->message);
    lw_new_file_discard(file);
    r->failures++;
}

/* The elements from `*next` on, as nested arrays for the axes from `axis` on. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each axis */
static json_t *as_json(const lw_tensor *tensor, int axis, size_t *next)
{
    if (axis == tensor->shape.rank && lw_dtype_is_float(tensor->dtype))
        return cli_json_number(lw_tensor_get(tensor, (*next)++));
    if (axis == tensor->shape.rank) {
        const int64_t value = lw_tensor_get_int(tensor, (*next)++);
        return tensor->dtype == LW_BOOL ? json_boolean(value) : json_integer(value);
    }
    json_t *list = json_array();
    for (int64_t i = 0; list && i < tensor->shape.dims[axis]; i++) {
        if (json_array_append_new(list, as_json(tensor, axis + 1, next)) == 0)
            continue;
        json_decref(list);
        list = NULL;
    }
    return list;
}

static lw_status write_line(const lw_new_file *file, const lw_tensor *output, size_t first,
                            lw_error *err)
{
    json_t *line = json_pack("{sI so so}", "first", (json_int_t)first, "shape",
                             cli_json_integers(output->shape.dims, (size_t)output->shape.rank),
                             "values", as_json(output, 0, &(size_t){0}));
    if (!line)
        return lw_out_of_memory(err);
    const bool is_written =
        json_dumpf(line, file->stream, JSON_COMPACT | JSON_REAL_PRECISION(9)) == 0 &&
        fputc('\n', file->stream) != EOF;
    if (!is_written)
        lw_error_from_errno(err, file->path, "write");
    json_decref(line);
    return is_written ? LW_OK : LW_IO;
}

static lw_status append_to_array(const results *r, const lw_session *session, size_t index,
                                 size_t first, size_t total, lw_error *err)
{
    const lw_new_file *file = &r->files[index];
    const lw_tensor *output = lw_session_output(session, index);
    const lw_shape *unit = &lw_session_describe(session)->output_shapes[index];
    if (r->shapes[index].rank < 0) {
        const lw_shape whole = whole_shape(r, session, index, r->is_open_ended ? 0 : total);
        write_npy_header(file->stream, output->dtype, &whole);
        r->shapes[index] = *unit;
    }
    if (!lw_shape_equal(unit, &r->shapes[index]))
        return lw_fail(err, LW_INVALID,
                       "%s: output '%s' is %s for sample %zu but was %s before, and an array has "
                       "one shape; write it to a .jsonl file",
                       file->path, lw_model_output(r->model, index)->name, lw_shape_text(unit).text,
                       first, lw_shape_text(&r->shapes[index]).text);
    const size_t count = lw_shape_count(&output->shape);
    if (fwrite(output->data, lw_dtype_size(output->dtype), count, file->stream) == count)
        return LW_OK;
    lw_error_from_errno(err, file->path, "write");
    return LW_IO;
}

void write_results(results *r, const lw_session *session, size_t first, size_t total)
{
    for (size_t i = 0; i < r->count; i++) {
        lw_new_file *file = &r->files[i];
        lw_error cause;
        if (!file->stream || (lw_model_output(r->model, i)->is_constant && first > 0))
            continue;
        if ((has_lines(file) ? write_line(file, lw_session_output(session, i), first, &cause)
                             : append_to_array(r, session, i, first, total, &cause)) != LW_OK)
            drop_file(r, file, &cause);
    }
}

void commit_results(results *r, const lw_session *session, size_t samples)
{
    for (size_t i = 0; i < r->count; i++) {
        FILE *stream = r->files[i].stream;
        if (!stream)
            continue;
        const lw_shape whole = whole_shape(r, session, i, samples);
        if (r->is_open_ended && !has_lines(&r->files[i]) && fseek(stream, 0, SEEK_SET) == 0)
            write_npy_header(stream, lw_session_describe(session)->output_dtypes[i], &whole);
        lw_error cause;
        if (lw_new_file_commit(&r->files[i], &cause) != LW_OK)
            drop_file(r, &r->files[i], &cause);
    }
}

void discard_results(results *r)
{
    for (size_t i = 0; i < r->count; i++)
        lw_new_file_discard(&r->files[i]);
    lw_pool_release(&r->pool);
}
