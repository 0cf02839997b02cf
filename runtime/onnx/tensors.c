#include "runtime/onnx/tensors.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/text.h"

enum { ONNX_UINT8 = 2, ONNX_UINT16 = 4, ONNX_BFLOAT16 = 16, ONNX_UINT4 = 21, ONNX_INT4 = 22 };

lw_status lw_onnx_dtype(int64_t onnx_type, lw_dtype *out, lw_error *err)
{
    static const struct {
        int onnx;
        lw_dtype dtype;
    } types[] = {{1, LW_F32}, {2, LW_U8},   {3, LW_I8},   {4, LW_U16},  {5, LW_I16},  {6, LW_I32},
                 {7, LW_I64}, {9, LW_BOOL}, {10, LW_F16}, {11, LW_F64}, {12, LW_U32}, {13, LW_U64}};
    for (size_t i = 0; i < LW_COUNT(types); i++) {
        if (types[i].onnx == onnx_type) {
            *out = types[i].dtype;
            return LW_OK;
        }
    }
    return lw_fail(err, LW_UNSUPPORTED, "element type %" PRId64 " is not supported", onnx_type);
}

lw_status lw_copy_tensor_as(lw_pool *pool, lw_dtype dtype, lw_tensor *tensor, lw_error *err)
{
    const size_t count = lw_shape_count(&tensor->shape);
    void *data = lw_pool_alloc(pool, count, lw_dtype_size(dtype));
    if (!data)
        return lw_out_of_memory(err);
    lw_convert(tensor->dtype, tensor->data, count, dtype, data);
    *tensor = (lw_tensor){dtype, tensor->shape, data};
    return LW_OK;
}

lw_status lw_crc_of_values(const lw_tensor *tensor, const lw_mapping *file, uint32_t *crc,
                           lw_error *err)
{
    int64_t stored[2048];
    int64_t block[LW_COUNT(stored)];
    const lw_dtype wide = lw_dtype_is_float(tensor->dtype) ? LW_F32 : LW_I64;
    const size_t count = lw_shape_count(&tensor->shape);
    const size_t size = lw_dtype_size(tensor->dtype);
    for (size_t first = 0; first < count; first += LW_COUNT(block)) {
        const size_t length = LW_MIN(LW_COUNT(block), count - first);
        const void *from = (const char *)tensor->data + first * size;
        if (file)
            LW_TRY(lw_mapping_read(file, from, length * size, stored, err));
        lw_convert(tensor->dtype, file ? stored : from, length, wide, block);
        *crc = (uint32_t)crc32_z(*crc, (const Bytef *)block, length * lw_dtype_size(wide));
    }
    return LW_OK;
}

const char *lw_onnx_external_entry(const LwOnnx__Tensor *proto, const char *key,
                                   const char *fallback)
{
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (strcmp(proto->external_data[i]->key, key) == 0)
            return proto->external_data[i]->value;
    return fallback;
}

/* A model file must not be able to make Leeway read other files of the user's. */
static bool stays_in_folder(const char *location)
{
    for (const char *part = location; *part; part += strspn(part, "/")) {
        const size_t length = strcspn(part, "/");
        if (length == 0 || (length == 2 && strncmp(part, "..", 2) == 0))
            return false;
        part += length;
    }
    return *location != '\0';
}

/*
 * Links may lead to the folder, or to that in which the model's file really is: a cache such as
 * Hugging Face's links both files into one store.
 */
static bool really_lies_beside(const char *path, const char *model_path, const char *folder)
{
    char file[PATH_MAX];
    char roots[2][PATH_MAX];
    if (!realpath(path, file))
        return true; /* opening the file will report the error */
    if (!realpath(folder, roots[0]) || !realpath(model_path, roots[1]))
        return false;
    *strrchr(roots[1], '/') = '\0';
    for (size_t i = 0; i < LW_COUNT(roots); i++) {
        const size_t length = strcmp(roots[i], "/") == 0 ? 0 : strlen(roots[i]);
        if (strncmp(file, roots[i], length) == 0 && file[length] == '/')
            return true;
    }
    return false;
}

static lw_status read_range(lw_pool *pool, const char *path, int64_t offset, size_t bytes,
                            const void **out, lw_error *err)
{
    struct stat about;
    if (stat(path, &about) != 0)
        return lw_fail_errno(err, path, "open");
    if (!S_ISREG(about.st_mode) || offset > about.st_size ||
        bytes > (size_t)(about.st_size - offset))
        return lw_fail(err, LW_INVALID, "%s: has no %zu bytes at offset %" PRId64, path, bytes,
                       offset);
    void *data = lw_pool_alloc(pool, bytes, 1);
    if (!data)
        return lw_out_of_memory(err);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return lw_fail_errno(err, path, "open");
    const bool whole = fseeko(file, offset, SEEK_SET) == 0 && fread(data, 1, bytes, file) == bytes;
    const lw_status status = whole ? LW_OK : lw_fail_errno(err, path, "read");
    fclose(file);
    *out = data;
    return status;
}

lw_status lw_onnx_find_external(const LwOnnx__Tensor *proto, const char *model_path, size_t bytes,
                                lw_external_data *out, lw_error *err)
{
    const char *location = lw_onnx_external_entry(proto, "location", "");
    if (!model_path)
        return lw_fail(err, LW_UNSUPPORTED,
                       "its data is in '%s', so the model must be loaded by its path", location);
    if (!stays_in_folder(location))
        return lw_fail(err, LW_INVALID, "external data '%s' is not inside the model's folder",
                       location);
    if (!lw_parse_integer(lw_onnx_external_entry(proto, "offset", "0"), 0, INT64_MAX, &out->offset))
        return lw_fail(err, LW_INVALID, "its offset in '%s' is not a whole number", location);
    const char *length = lw_onnx_external_entry(proto, "length", NULL);
    int64_t stated = 0;
    if (length && !lw_parse_integer(length, (int64_t)bytes, (int64_t)bytes, &stated))
        return lw_fail(err, LW_INVALID, "its length is '%s', but its shape needs %zu bytes", length,
                       bytes);

    const char *slash = strrchr(model_path, '/');
    char *path = out->path;
    const int folder = slash ? (int)(slash - model_path) + 1 : 0;
    if (snprintf(path, PATH_MAX, "%.*s%s", folder, model_path, location) >= PATH_MAX)
        return lw_fail(err, LW_INVALID, "the path of its external data is too long");
    char own_folder[PATH_MAX];
    snprintf(own_folder, sizeof own_folder, "%.*s.", folder, model_path);
    if (!really_lies_beside(path, model_path, own_folder))
        return lw_fail(
            err, LW_INVALID,
            "external data '%s' is a link, to a file that is not inside the model's folder",
            location);
    return LW_OK;
}

static lw_status read_external(lw_pool *pool, const LwOnnx__Tensor *proto, const char *model_path,
                               size_t bytes, const void **out, lw_error *err)
{
    lw_external_data place;
    LW_TRY(lw_onnx_find_external(proto, model_path, bytes, &place, err));
    return read_range(pool, place.path, place.offset, bytes, out, err);
}

/* Without raw data, each type has its own repeated field. The narrow types share that of int32. */
static lw_status read_list(lw_pool *pool, const LwOnnx__Tensor *proto, lw_tensor *tensor,
                           lw_error *err)
{
    const lw_dtype dtype = tensor->dtype;
    size_t count = proto->n_int32_data;
    tensor->data = proto->int32_data;
    if (dtype == LW_F32) {
        count = proto->n_float_data;
        tensor->data = proto->float_data;
    } else if (dtype == LW_F64) {
        count = proto->n_double_data;
        tensor->data = proto->double_data;
    } else if (dtype == LW_I64) {
        count = proto->n_int64_data;
        tensor->data = proto->int64_data;
    } else if (dtype == LW_U32 || dtype == LW_U64) {
        count = proto->n_uint64_data;
        tensor->data = proto->uint64_data;
        tensor->dtype = LW_U64;
    } else if (dtype == LW_F16) {
        uint16_t *bits = lw_pool_alloc(pool, count, sizeof *bits);
        if (!bits)
            return lw_out_of_memory(err);
        for (size_t i = 0; i < count; i++)
            bits[i] = (uint16_t)proto->int32_data[i];
        tensor->data = bits;
    } else {
        tensor->dtype = LW_I32;
    }
    if (count != lw_shape_count(&tensor->shape))
        return lw_fail(err, LW_INVALID, "it has %zu elements, but its shape is %s", count,
                       lw_shape_text(&tensor->shape).text);
    return LW_OK;
}

static lw_status read_shape(const LwOnnx__Tensor *proto, lw_shape *out, lw_error *err)
{
    *out = (lw_shape){.rank = (int)LW_MIN(proto->n_dims, INT_MAX)};
    for (size_t i = 0; i < LW_MIN(proto->n_dims, LW_MAX_RANK); i++)
        out->dims[i] = proto->dims[i];
    return lw_shape_check(out, err);
}

lw_status lw_onnx_describe_tensor(const LwOnnx__Tensor *proto, lw_tensor *out, lw_error *err)
{
    *out = (lw_tensor){0};
    LW_TRY(read_shape(proto, &out->shape, err));
    return lw_onnx_dtype(proto->data_type == ONNX_BFLOAT16 ? ONNX_UINT16 : proto->data_type,
                         &out->dtype, err);
}

static lw_status read_stored(lw_pool *pool, const LwOnnx__Tensor *proto, const char *model_path,
                             lw_tensor *out, lw_error *err)
{
    LW_TRY(lw_onnx_describe_tensor(proto, out, err));
    const lw_dtype dtype = out->dtype;
    const size_t bytes = lw_tensor_bytes(out);
    if (proto->data_location == LW_ONNX_EXTERNAL)
        LW_TRY(read_external(pool, proto, model_path, bytes, &out->data, err));
    else if (!proto->has_raw_data)
        LW_TRY(read_list(pool, proto, out, err));
    else if (proto->raw_data.len == bytes)
        out->data = proto->raw_data.data;
    else
        return lw_fail(err, LW_INVALID, "it has %zu bytes, but %s %s needs %zu",
                       proto->raw_data.len, lw_dtype_name(out->dtype),
                       lw_shape_text(&out->shape).text, bytes);
    return bytes > 0 && out->dtype == dtype ? LW_OK : lw_copy_tensor_as(pool, dtype, out, err);
}

lw_status lw_onnx_read_tensor(lw_pool *pool, const LwOnnx__Tensor *proto, const char *model_path,
                              lw_tensor *out, lw_error *err)
{
    LW_TRY(read_stored(pool, proto, model_path, out, err));
    if (proto->data_type != ONNX_BFLOAT16)
        return LW_OK;
    LW_TRY(lw_copy_tensor_as(pool, LW_U32, out, err));
    uint32_t *bits = (uint32_t *)out->data;
    for (size_t i = 0, count = lw_shape_count(&out->shape); i < count; i++)
        bits[i] <<= 16; /* a bfloat16 is the upper half of a float32 */
    out->dtype = LW_F32;
    return LW_OK;
}

bool lw_onnx_has_4_bits(const LwOnnx__Tensor *proto)
{
    return proto->data_type == ONNX_UINT4 || proto->data_type == ONNX_INT4;
}

/* Two to a byte, with the first in the low half. */
lw_status lw_onnx_read_4_bits(lw_pool *pool, const LwOnnx__Tensor *proto, const char *model_path,
                              lw_tensor *out, lw_error *err)
{
    lw_shape shape;
    LW_TRY(read_shape(proto, &shape, err));
    const size_t count = lw_shape_count(&shape);
    LwOnnx__Tensor pairs = *proto;
    pairs.data_type = ONNX_UINT8;
    pairs.n_dims = 1;
    pairs.dims = &(int64_t){(int64_t)lw_ceil_div(count, 2)};
    LW_TRY(read_stored(pool, &pairs, model_path, out, err));
    const bool is_signed = proto->data_type == ONNX_INT4;
    int8_t *values = lw_pool_alloc(pool, count, 1);
    if (!values)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < count; i++) {
        const int bits = ((const uint8_t *)out->data)[i / 2] >> (i % 2 * 4) & 0xf;
        values[i] = (int8_t)(is_signed && bits >= 8 ? bits - 16 : bits);
    }
    *out = (lw_tensor){is_signed ? LW_I8 : LW_U8, shape, values};
    return LW_OK;
}
