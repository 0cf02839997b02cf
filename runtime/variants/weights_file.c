#include "runtime/variants/weights_file.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/text.h"
#include "runtime/onnx/model.h"
#include "runtime/variants/tie.h"

enum { FORMAT_VERSION = 1, LENGTH_BYTES = 8, ELEMENT_BYTES = 4 };
static const char format_name[] = "leeway-weights";

static lw_checksum checksum_text(uLong crc)
{
    lw_checksum out;
    snprintf(out.text, sizeof out.text, "crc32:%08x", (unsigned)crc);
    return out;
}

typedef struct tensor_name {
    char text[64];
} tensor_name;

static tensor_name name_of(const lw_site *site, int number, const char *part)
{
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%s%zu.refit%d.%s",
             site->kind == LW_SITE_CONV ? "conv" : "mul", site->index + 1, number, part);
    return name;
}

static lw_status split_file(lw_weights_file *file, lw_error *err)
{
    uint64_t length = UINT64_MAX;
    if (file->size >= LENGTH_BYTES)
        memcpy(&length, file->bytes, LENGTH_BYTES);
    if (file->size >= LENGTH_BYTES && length <= file->size - LENGTH_BYTES)
        file->header = json_loadb(file->bytes + LENGTH_BYTES, length, 0, NULL);
    if (!json_is_object(file->header))
        return lw_fail(err, LW_INVALID, "%s: not a safetensors file, or cut short (%zu bytes)",
                       file->path, file->size);
    file->data = file->bytes + LENGTH_BYTES + length;
    file->data_size = file->size - LENGTH_BYTES - length;
    return LW_OK;
}

static const char *metadata(const lw_weights_file *file, const char *key)
{
    const char *value =
        json_string_value(json_object_get(json_object_get(file->header, "__metadata__"), key));
    return value ? value : "";
}

/* The weights name their model by its fingerprint, or by the checksum of its file. */
static lw_status check_model(lw_weights_file *file, const lw_model *model, lw_error *err)
{
    const char *stated = metadata(file, "model");
    uint32_t crc = 0;
    const bool is_fingerprint = !strchr(stated, ':');
    if (!is_fingerprint)
        LW_TRY(lw_model_checksum(model, &crc, err));
    const lw_checksum checksum = checksum_text(crc);
    const char *own = checksum.text;
    if (is_fingerprint) {
        lw_model_tie tie;
        LW_TRY(lw_tie_to_model(model, &file->pool, &tie, err));
        own = tie.fingerprint;
    }
    return strcmp(stated, own) == 0
               ? LW_OK
               : lw_fail(err, LW_INVALID,
                         "%s: it was fitted to another model (%s) than %s (%s); tune again",
                         file->path, stated, model->info.path, own);
}

static lw_status check_origin(lw_weights_file *file, const lw_config_file *configs,
                              const lw_model *model, lw_error *err)
{
    int64_t version = 0;
    if (strcmp(metadata(file, "format"), format_name) != 0 ||
        !lw_parse_integer(metadata(file, "version"), 1, INT32_MAX, &version))
        return lw_fail(err, LW_INVALID, "%s: it is not a file of Leeway's refitted weights",
                       file->path);
    if (version > FORMAT_VERSION)
        return lw_fail(err, LW_UNSUPPORTED,
                       "%s: format version %d needs a newer Leeway; this one reads up to %d",
                       file->path, (int)version, FORMAT_VERSION);
    /* A config file with a fingerprint proves the model of the weights whose checksum it states. */
    const char *stated = configs->weights.checksum;
    if (!stated || !configs->tie.fingerprint)
        LW_TRY(check_model(file, model, err));
    const lw_checksum own = checksum_text(crc32_z(0, (const Bytef *)file->bytes, file->size));
    if (stated && strcasecmp(stated, own.text) != 0)
        return lw_fail(err, LW_INVALID,
                       "%s: its checksum is %s and not %s, so it is damaged or from another tuning",
                       file->path, own.text, stated);
    return LW_OK;
}

lw_status lw_weights_open(lw_weights_file *file, const lw_config_file *configs,
                          const lw_model *model, lw_error *err)
{
    *file = (lw_weights_file){.path = configs ? configs->weights.path : NULL};
    if (!configs || !file->path)
        return LW_OK;
    lw_status status = lw_file_read(file->path, (size_t)1 << 38, &file->bytes, &file->size, err);
    if (status == LW_OK)
        status = split_file(file, err);
    if (status == LW_OK)
        status = check_origin(file, configs, model, err);
    if (status != LW_OK)
        lw_error_prefix(err, "%s:%zu", configs->path, configs->weights.line);
    return status;
}

void lw_weights_close(lw_weights_file *file)
{
    json_decref(file->header);
    free(file->bytes);
    lw_pool_release(&file->pool);
    *file = (lw_weights_file){0};
}

static bool read_shape(const json_t *list, lw_shape *shape)
{
    *shape = (lw_shape){.rank = (int)LW_MIN(json_array_size(list), LW_MAX_RANK + 1)};
    for (int axis = 0; axis < LW_MIN(shape->rank, LW_MAX_RANK); axis++)
        shape->dims[axis] = json_integer_value(json_array_get(list, (size_t)axis));
    return shape->rank > 0 && lw_shape_check(shape, NULL) == LW_OK;
}

static lw_status read_tensor(lw_weights_file *file, const char *name, const char *type,
                             lw_tensor *out, lw_error *err)
{
    json_t *entry = json_object_get(file->header, name);
    if (!entry)
        return lw_fail(err, LW_INVALID, "%s has no tensor '%s'", file->path, name);
    const char *dtype = "";
    json_t *shape = NULL;
    json_int_t start = 0;
    json_int_t end = 0;
    if (json_unpack(entry, "{ss so s[II]}", "dtype", &dtype, "shape", &shape, "data_offsets",
                    &start, &end) != 0 ||
        strcmp(dtype, type) != 0 || !read_shape(shape, &out->shape) || start < 0 || end < start ||
        (uint64_t)end > file->data_size ||
        (size_t)(end - start) != lw_shape_count(&out->shape) * ELEMENT_BYTES)
        return lw_fail(err, LW_INVALID, "%s: '%s' is no whole tensor of %s", file->path, name,
                       type);
    out->data = file->data + start;
    if ((uintptr_t)out->data % ELEMENT_BYTES != 0)
        out->data = lw_pool_copy(&file->pool, out->data, (size_t)(end - start), 1);
    return out->data ? LW_OK : lw_out_of_memory(err);
}

/* A list with an entry for each position along one axis of the weights. */
static lw_status read_list(lw_weights_file *file, const char *name, const char *type,
                           int64_t length, const void **out, lw_error *err)
{
    lw_tensor list;
    LW_TRY(read_tensor(file, name, type, &list, err));
    if (!lw_shape_equal(&list.shape, &LW_SHAPE(length)))
        return lw_fail(err, LW_INVALID, "%s: '%s' is %s, but its weights need %d entries",
                       file->path, name, lw_shape_text(&list.shape).text, (int)length);
    *out = list.data;
    return LW_OK;
}

lw_status lw_weights_find(lw_weights_file *file, const lw_site *site, int number,
                          const lw_fit **out, lw_error *err)
{
    lw_tensor weights;
    const void *bias = NULL;
    const void *channels = NULL;
    LW_TRY(read_tensor(file, name_of(site, number, "weight").text, "F32", &weights, err));
    const int64_t *dims = weights.shape.dims;
    LW_TRY(read_list(file, name_of(site, number, "bias").text, "F32", dims[0], &bias, err));
    const tensor_name list = name_of(site, number, "channels");
    if (json_object_get(file->header, list.text))
        LW_TRY(read_list(file, list.text, "I32", dims[1], &channels, err));
    const lw_fit fit = {weights.shape, weights.data, bias, channels};
    *out = lw_pool_copy(&file->pool, &fit, 1, sizeof fit);
    return *out ? LW_OK : lw_out_of_memory(err);
}

typedef struct part {
    const char *name, *type;
    lw_shape shape;
    const void *data;
} part;

static size_t list_parts(const lw_fit *fit, part *parts)
{
    parts[0] = (part){"weight", "F32", fit->shape, fit->weights};
    parts[1] = (part){"bias", "F32", LW_SHAPE(fit->shape.dims[0]), fit->bias};
    parts[2] = (part){"channels", "I32", LW_SHAPE(fit->shape.dims[1]), fit->channels};
    return fit->channels ? 3 : 2;
}

/* NULL when memory is short. */
static char *make_header(const char *fingerprint, const lw_stored_fit *fits, size_t count)
{
    char version[16];
    snprintf(version, sizeof version, "%d", FORMAT_VERSION);
    json_t *header = json_pack("{s{ss ss ss}}", "__metadata__", "format", format_name, "version",
                               version, "model", fingerprint);
    int failures = 0;
    json_int_t offset = 0;
    for (const lw_stored_fit *stored = fits; stored < fits + count; stored++) {
        part parts[3];
        for (const part *p = parts, *end = parts + list_parts(stored->fit, parts); p < end; p++) {
            json_t *shape = json_array();
            for (int axis = 0; axis < p->shape.rank; axis++)
                failures |= json_array_append_new(shape, json_integer(p->shape.dims[axis]));
            const json_int_t start = offset;
            offset += (json_int_t)(lw_shape_count(&p->shape) * ELEMENT_BYTES);
            failures |=
                json_object_set_new(header, name_of(stored->site, stored->number, p->name).text,
                                    json_pack("{ss so s[II]}", "dtype", p->type, "shape", shape,
                                              "data_offsets", start, offset));
        }
    }
    char *text = failures ? NULL : json_dumps(header, JSON_COMPACT | JSON_PRESERVE_ORDER);
    json_decref(header);
    return text;
}

static void write_bytes(FILE *stream, const void *bytes, size_t size, uLong *crc)
{
    fwrite(bytes, 1, size, stream);
    *crc = crc32_z(*crc, bytes, size);
}

lw_status lw_weights_write(FILE *stream, const char *fingerprint, const lw_stored_fit *fits,
                           size_t count, lw_checksum *out, lw_error *err)
{
    char *header = make_header(fingerprint, fits, count);
    if (!header)
        return lw_out_of_memory(err);
    const uint64_t length = lw_round_up(strlen(header), LENGTH_BYTES);
    uLong crc = 0;
    write_bytes(stream, &length, sizeof length, &crc);
    write_bytes(stream, header, strlen(header), &crc);
    write_bytes(stream, "        ", length - strlen(header), &crc);
    free(header);
    for (size_t i = 0; i < count; i++) {
        part parts[3];
        for (const part *p = parts, *end = parts + list_parts(fits[i].fit, parts); p < end; p++)
            write_bytes(stream, p->data, lw_shape_count(&p->shape) * ELEMENT_BYTES, &crc);
    }
    *out = checksum_text(crc);
    return LW_OK;
}
