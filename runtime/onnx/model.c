#include "runtime/onnx/model.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/file.h"
#include "base/options.h"

/* Protocol buffers stop at 2 GiB; larger models keep their weights in external files. */
static const size_t largest_file = INT32_MAX;

static lw_status describe(lw_model *model, lw_error *err)
{
    const LwOnnx__Model *proto = model->parsed.proto;
    lw_model_info *info = &model->info;
    const char **metadata =
        lw_pool_alloc(&model->pool, proto->n_metadata_props, 2 * sizeof(char *));
    if (!metadata)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < proto->n_metadata_props; i++) {
        metadata[2 * i] = proto->metadata_props[i]->key;
        metadata[2 * i + 1] = proto->metadata_props[i]->value;
    }
    *info = (lw_model_info){info->path,
                            proto->producer_name,
                            .domain = proto->domain,
                            .description = proto->doc_string,
                            .graph_name = proto->graph->name,
                            .graph_description = proto->graph->doc_string,
                            .version = proto->model_version,
                            .metadata = metadata,
                            .properties = proto->n_metadata_props};
    return LW_OK;
}

static lw_status read_proto(lw_model *model, const void *data, size_t size, lw_error *err)
{
    static const char pointer[] = "version https://git-lfs";
    const char *path = model->info.path;
    if (size >= strlen(pointer) && memcmp(data, pointer, strlen(pointer)) == 0)
        return lw_fail(err, LW_INVALID, "%s: a Git LFS pointer, not the model: run 'git lfs pull'",
                       path);
    const size_t least_borrowed = model->file.bytes ? LW_LEAST_MAPPED_TENSOR : SIZE_MAX;
    model->file_checksum = model->file.bytes ? 0 : (uint32_t)crc32_z(0, data, size);
    const lw_status status = size <= largest_file
                                 ? lw_parse_model(data, size, least_borrowed, &model->parsed)
                                 : LW_INVALID;
    if (status == LW_NO_MEMORY)
        return lw_out_of_memory(err);
    if (status != LW_OK)
        return lw_fail(err, LW_INVALID, "%s: not an ONNX model, or cut short (%zu bytes)", path,
                       size);
    return describe(model, err);
}

/* From the file at `path`, or without one, from `data`. */
static lw_status load(lw_model *model, const char *path, const void *data, size_t size,
                      const lw_model_options *options, lw_error *err)
{
    char *file = NULL;
    model->info.path =
        path ? model->stored_path = lw_pool_string(&model->pool, path) : "the model's bytes";
    if (!model->info.path)
        return lw_out_of_memory(err);
    if (path && lw_mapping_open(&model->file, model->stored_path, LW_LEAST_MAPPED_FILE) &&
        model->file.size > largest_file)
        lw_mapping_close(&model->file); /* reading it gives the refusal */
    if (model->file.bytes) {
        data = model->file.bytes;
        size = model->file.size;
    } else if (path) {
        LW_TRY(lw_file_read(path, largest_file, &file, &size, err));
        data = file;
    }
    const lw_status parsed = read_proto(model, data, size, err);
    free(file);
    if (model->file.bytes)
        lw_mapping_drop_pages(&model->file);
    LW_TRY(parsed);
    const lw_status status = lw_model_link(model, err);
    if (status != LW_OK) {
        lw_error_prefix(err, "%s", model->info.path);
        return status;
    }
    LW_TRY(lw_model_list_files(model, err));
    lw_problems problems = {
        .model = model,
        .on_problem = options->on_problem,
        .context = options->context,
        .reported = lw_pool_alloc(&model->pool, model->info.nodes, sizeof(bool)),
    };
    if (!problems.reported)
        return lw_out_of_memory(err);
    LW_TRY(lw_model_check(model, &problems, err));
    return lw_problems_status(&problems, err);
}

static lw_status create(const char *path, const void *data, size_t size,
                        const lw_model_options *options, lw_model **out, lw_error *err)
{
    *out = NULL;
    lw_model_options merged = LW_MODEL_OPTIONS_INIT;
    LW_TRY(lw_options_merge(&merged, options, err));
    lw_model *model = calloc(1, sizeof *model);
    const lw_status status =
        model ? load(model, path, data, size, &merged, err) : lw_out_of_memory(err);
    if (status == LW_OK)
        *out = model;
    else
        lw_model_destroy(model);
    return status;
}

lw_status lw_model_load(const char *path, const lw_model_options *options, lw_model **out,
                        lw_error *err)
{
    return create(path, NULL, 0, options, out, err);
}

lw_status lw_model_parse(const void *bytes, size_t size, const lw_model_options *options,
                         lw_model **out, lw_error *err)
{
    return create(NULL, bytes, size, options, out, err);
}

void lw_model_destroy(lw_model *model)
{
    if (!model)
        return;
    lw_parsed_model_release(&model->parsed);
    lw_mapping_close(&model->file);
    for (size_t i = 0; i < LW_COUNT(model->external); i++)
        lw_mapping_close(&model->external[i]);
    lw_pool_release(&model->constants.pool);
    lw_pool_release(&model->pool);
    free(model);
}

const lw_model_info *lw_model_describe(const lw_model *model)
{
    return &model->info;
}

const lw_port *lw_model_input(const lw_model *model, size_t index)
{
    return index < model->info.inputs ? &model->inputs[index] : NULL;
}

const lw_port *lw_model_output(const lw_model *model, size_t index)
{
    return index < model->info.outputs ? &model->outputs[index] : NULL;
}
