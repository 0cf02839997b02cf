#include "cli/run/detections.h"

#include <math.h>

static json_t *rounded(double value, double steps)
{
    return cli_json_number(round(value * steps) / steps);
}

static json_t *box_as_json(const lw_box *box, lw_frame_mapping m, class_names names)
{
    const char *name = box->class_number < names.count ? names.list[box->class_number] : NULL;
    return json_pack("{sI so so s[oooo]}", "class", (json_int_t)box->class_number, "name",
                     name ? cli_json_text(name) : json_null(), "score", rounded(box->score, 1024),
                     "box", rounded(box->left * m.x_scale + m.x_offset, 8),
                     rounded(box->top * m.y_scale + m.y_offset, 8),
                     rounded(box->right * m.x_scale + m.x_offset, 8),
                     rounded(box->bottom * m.y_scale + m.y_offset, 8));
}

static lw_status print_sample(lw_box_query query, const frame_source *source, class_names names,
                              size_t first, lw_error *err)
{
    lw_box boxes[LW_MOST_BOXES];
    size_t count = 0;
    lw_frame_mapping mapping = {1, 1, 0, 0};
    LW_TRY(lw_find_boxes(&query, boxes, &count, err));
    if (source->converter)
        LW_TRY(lw_converter_mapping(source->converter, source->frames[query.sample].width,
                                    source->frames[query.sample].height, &mapping, err));
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, box_as_json(&boxes[i], mapping, names));
    const size_t sample = first + query.sample;
    json_t *file = source->image_folder.count
                       ? cli_json_text(picture_name(&source->image_folder, sample))
                       : json_null();
    return cli_json_print(
        json_pack("{sI so so}", "sample", (json_int_t)sample, "file", file, "boxes", list), stdout,
        "standard output", err);
}

lw_status print_detections(const lw_session *session, const run_settings *settings,
                           const feeds *inputs, class_names names, size_t first, lw_error *err)
{
    const feed *image = inputs->list;
    while (image < inputs->list + inputs->count && !image->has_samples)
        image++;
    if (image == inputs->list + inputs->count || image->shape.rank != 4)
        return lw_fail(err, LW_INVALID, "--boxes needs a model whose first input is an image");
    const int64_t *sides =
        image->shape.dims + (image->shape.dims[3] < image->shape.dims[1] ? 1 : 2);
    lw_box_query query = {settings->boxes,
                          lw_session_output(session, 0),
                          lw_session_output(session, 1),
                          0,
                          (size_t)sides[1],
                          (size_t)sides[0],
                          (float)settings->least_score};
    for (; query.sample < lw_session_report(session)->samples; query.sample++)
        LW_TRY(print_sample(query, &inputs->source, names, first, err));
    return LW_OK;
}
