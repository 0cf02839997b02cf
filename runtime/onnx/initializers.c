/* Reading a model's initializers. Those that are only a layer's weights stay in their files. */
#include <string.h>
#include <zlib.h>

#include "base/arith.h"
#include "runtime/onnx/operators.h"
#include "runtime/onnx/tensors.h"

static void mark_data(lw_model *model)
{
    for (const lw_onnx_node *node = model->nodes; node < model->nodes + model->info.nodes; node++)
        for (size_t i = 0; i < node->proto->n_input; i++)
            if (node->inputs[i] != LW_NONE && !(i == 1 && node->type && node->type->packs_weights))
                model->tensors[node->inputs[i]].is_read_as_data = true;
    for (size_t i = 0; i < model->info.outputs; i++)
        model->tensors[model->output_tensors[i]].is_read_as_data = true;
}

/* NULL if the file is small, or too many are open. */
static const lw_mapping *map_external(lw_model *model, const char *path)
{
    for (lw_mapping *m = model->external; m < model->external + LW_COUNT(model->external); m++) {
        if (!m->bytes) {
            const char *kept = lw_pool_string(&model->pool, path);
            return kept && lw_mapping_open(m, kept, LW_LEAST_MAPPED_FILE) ? m : NULL;
        }
        if (strcmp(m->path, path) == 0)
            return m;
    }
    return NULL;
}

static bool lies_in(const lw_mapping *mapping, const void *data)
{
    return mapping->bytes && (uintptr_t)data - (uintptr_t)mapping->bytes < mapping->size;
}

/* Sets `out` and gives its file, or gives NULL. A tensor with a fault is left for its reader. */
static const lw_mapping *find_in_file(lw_model *model, const LwOnnx__Tensor *proto, lw_tensor *out)
{
    if (lw_onnx_describe_tensor(proto, out, NULL) != LW_OK ||
        (out->dtype != LW_F32 && out->dtype != LW_F16) || out->shape.rank < 2)
        return NULL;
    const size_t bytes = lw_tensor_bytes(out);
    if (proto->data_location != LW_ONNX_EXTERNAL) {
        out->data = proto->raw_data.data;
        return lies_in(&model->file, out->data) && proto->raw_data.len == bytes ? &model->file
                                                                                : NULL;
    }
    lw_external_data place;
    const lw_mapping *file =
        bytes >= LW_LEAST_MAPPED_TENSOR &&
                lw_onnx_find_external(proto, model->stored_path, bytes, &place, NULL) == LW_OK
            ? map_external(model, place.path)
            : NULL;
    if (!file || lw_size_add((size_t)place.offset, bytes) > file->size)
        return NULL;
    out->data = file->bytes + place.offset;
    return file;
}

static lw_status read_initializer(lw_model *model, LwOnnx__Tensor *proto, lw_onnx_tensor *tensor,
                                  lw_error *err)
{
    lw_tensor *constant = &tensor->constant;
    const lw_mapping *file = tensor->is_read_as_data ? NULL : find_in_file(model, proto, constant);
    ProtobufCBinaryData *raw = &proto->raw_data;
    if (!file && lies_in(&model->file, raw->data)) {
        uint8_t *copy = lw_pool_alloc(&model->pool, raw->len, 1);
        if (!copy)
            return lw_out_of_memory(err);
        LW_TRY(lw_mapping_read(&model->file, raw->data, raw->len, copy, err));
        raw->data = copy;
    }
    tensor->has_4_bits = lw_onnx_has_4_bits(proto);
    if (!file)
        LW_TRY((tensor->has_4_bits ? lw_onnx_read_4_bits : lw_onnx_read_tensor)(
            &model->pool, proto, model->stored_path, constant, err));
    model->info.weights += lw_shape_count(&constant->shape);
    const lw_dtype dtype = constant->dtype;
    if (!file && dtype == LW_F16)
        LW_TRY(lw_copy_tensor_as(&model->pool, LW_F32, constant, err));
    tensor->known = (lw_detached_view){*constant, lw_row_major, dtype, true, file};
    return LW_OK;
}

/* The initializers are the model's first tensors. */
lw_status lw_model_read_initializers(lw_model *model, lw_error *err)
{
    mark_data(model);
    for (size_t i = 0; i < model->graph.n_initializer; i++) {
        LwOnnx__Tensor *proto = model->graph.initializer[i];
        const lw_status status = read_initializer(model, proto, &model->tensors[i], err);
        if (status != LW_OK) {
            lw_error_prefix(err, "initializer '%s'", proto->name);
            return status;
        }
    }
    return LW_OK;
}

lw_status lw_model_checksum(const lw_model *model, uint32_t *out, lw_error *err)
{
    *out = model->file_checksum;
    Bytef block[1 << 14];
    for (size_t at = 0; model->file.bytes && at < model->file.size; at += sizeof block) {
        const size_t bytes = LW_MIN(sizeof block, model->file.size - at);
        LW_TRY(lw_mapping_read(&model->file, model->file.bytes + at, bytes, block, err));
        *out = (uint32_t)crc32_z(*out, block, bytes);
    }
    for (size_t i = 0; i < model->graph.n_initializer; i++)
        if (model->graph.initializer[i]->data_location == LW_ONNX_EXTERNAL)
            LW_TRY(lw_crc_of_values(&model->tensors[i].constant, model->tensors[i].known.file, out,
                                    err));
    return LW_OK;
}
