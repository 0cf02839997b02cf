#include "runtime/boxes/decoding.h"

/* NULL unless the tensor holds floats for that sample. `size` gets their number. */
static const float *sample_of(const lw_tensor *tensor, size_t sample, size_t *size)
{
    if (!tensor || tensor->dtype != LW_F32 || !tensor->data ||
        lw_shape_check(&tensor->shape, NULL) != LW_OK || tensor->shape.rank < 2 ||
        sample >= (size_t)tensor->shape.dims[0] || lw_shape_count(&tensor->shape) == 0)
        return NULL;
    *size = lw_shape_span(&tensor->shape, 1, tensor->shape.rank);
    return (const float *)tensor->data + sample * *size;
}

static lw_status find(const lw_box_query *query, lw_pool *pool, lw_detection *found, size_t *count,
                      lw_error *err)
{
    lw_decoder decoder = {query->layout, "1",
                          .size = {(float)query->input_width, (float)query->input_height},
                          .least_score = query->least_score};
    if (lw_box_layout_named(query->layout) == LW_NO_BOXES)
        return lw_fail(err, LW_INVALID,
                       "'%s' is none of the layouts yolox, yolov5, yolov8, detr and final",
                       query->layout ? query->layout : "");
    const float *values = sample_of(query->output, query->sample, &(size_t){0});
    const float *second = sample_of(query->second_output, query->sample, &decoder.next_values);
    if (!values || query->output->shape.rank < 3)
        return lw_fail(err, LW_INVALID, "the first output has no matrix of floats for sample %zu",
                       query->sample);
    decoder.shape = query->output->shape;
    decoder.shape.dims[0] = 1;
    LW_TRY(lw_decoder_start(&decoder, pool, err));
    LW_TRY(lw_decoder_calibrate(&decoder, values, 1, err));
    const size_t candidates = lw_decode(
        &decoder, values, decoder.layout == LW_BOXES_DETR ? second : values, decoder.room);
    *count = lw_suppress(&decoder, decoder.room, candidates, found);
    return LW_OK;
}

lw_status lw_find_boxes(const lw_box_query *query, lw_box *out, size_t *count, lw_error *err)
{
    lw_pool pool = {0};
    lw_detection found[LW_MOST_BOXES];
    *count = 0;
    const lw_status status = find(query, &pool, found, count, err);
    lw_pool_release(&pool);
    for (const lw_detection *d = found; d < found + *count; d++)
        *out++ = (lw_box){d->low[0], d->low[1], d->high[0], d->high[1], d->score, d->class};
    return status;
}
