#include "cli/tune/boxes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/tensor.h"

lw_status add_box_label(box_labels *b, box_label label, lw_error *err)
{
    b->list = lw_pool_grow(b->pool, b->list, b->count, sizeof label);
    if (!b->list)
        return lw_out_of_memory(err);
    b->list[b->count++] = label;
    return LW_OK;
}

static lw_status read_rows(box_labels *b, lw_dataset *file, size_t samples, lw_error *err)
{
    const lw_shape *shape = &lw_dataset_describe(file)->shape;
    const size_t width = shape->rank == 2 ? (size_t)shape->dims[1] : 0;
    if (width != 6 && width != 7)
        return lw_fail(err, LW_INVALID, "%s: it is %s, but boxes need rows of 6 or 7 values",
                       b->path, lw_shape_text(shape).text);
    lw_tensor rows;
    LW_TRY(lw_dataset_read(file, 0, lw_shape_leading(shape), &rows, err));
    for (size_t row = 0; row < lw_shape_leading(shape); row++) {
        double v[7] = {0};
        for (size_t i = 0; i < width; i++)
            v[i] = lw_tensor_get(&rows, row * width + i);
        if (!(v[0] >= 0 && v[0] < (double)samples && v[1] >= 0 && v[1] <= UINT16_MAX) ||
            v[0] != floor(v[0]) || v[1] != floor(v[1]))
            return lw_fail(err, LW_INVALID,
                           "%s: row %zu does not start with one of the %zu samples and a class",
                           b->path, row, samples);
        LW_TRY(add_box_label(
            b, (box_label){(size_t)v[0], (uint32_t)v[1], {v[2], v[3]}, {v[4], v[5]}, v[6] != 0},
            err));
    }
    return LW_OK;
}

static lw_status read_array(box_labels *b, size_t samples, lw_error *err)
{
    lw_dataset *file = NULL;
    LW_TRY(lw_dataset_open(b->path, &(lw_tensor){.dtype = LW_U8}, &file, err));
    const lw_status status = read_rows(b, file, samples, err);
    lw_dataset_close(file);
    return status;
}

static int by_sample(const void *left, const void *right)
{
    const size_t a = ((const box_label *)left)->sample;
    const size_t b = ((const box_label *)right)->sample;
    return (a > b) - (a < b);
}

lw_status open_box_labels(box_labels *b, const cli_arguments *arguments, const feeds *inputs,
                          lw_error *err)
{
    const image_folder *pictures = &inputs->source.image_folder;
    struct stat about;
    b->path = cli_value(arguments, "labels");
    if (cli_value(arguments, "classes"))
        LW_TRY(read_class_names(b->pool, cli_value(arguments, "classes"), &b->names, err));
    b->classes = b->names.count;
    const char *dot = strrchr(b->path, '.');
    const bool is_folder = stat(b->path, &about) == 0 && S_ISDIR(about.st_mode);
    const bool is_json = !is_folder && dot && strcasecmp(dot, ".json") == 0;
    if ((is_folder || is_json) && pictures->count == 0)
        return lw_fail(err, LW_INVALID,
                       "%s: these labels go by the names of pictures, but the input is an array",
                       b->path);
    LW_TRY(is_folder ? read_yolo_labels(b, pictures, err)
           : is_json ? read_coco_labels(b, pictures, err)
                     : read_array(b, inputs->samples, err));
    if (b->count == 0)
        return lw_fail(err, LW_INVALID, "%s: it has no box for any of the samples", b->path);
    qsort(b->list, b->count, sizeof *b->list, by_sample);
    return LW_OK;
}

/* The box goes where the converter has put the picture. What was cropped off cannot be found. */
static lw_status map_to_input(const box_labels *b, const frame_source *source, box_label *label,
                              lw_error *err)
{
    const size_t size[] = {source->pictures->width, source->pictures->height};
    const size_t *stated = b->sizes ? b->sizes[label->sample] : size;
    if (stated[0] && (stated[0] != size[0] || stated[1] != size[1]))
        return lw_fail(err, LW_INVALID,
                       "%s: it gives %s as %zux%zu, but that picture is %zux%zu when upright",
                       b->path, picture_name(&source->image_folder, label->sample), stated[0],
                       stated[1], size[0], size[1]);
    lw_frame_mapping m;
    LW_TRY(lw_converter_mapping(source->converter, size[0], size[1], &m, err));
    const int64_t *dims = lw_converter_shape(source->converter)->dims;
    const int64_t *sides = dims + (dims[3] < dims[1] ? 1 : 2); /* height and width */
    for (size_t axis = 0; axis < 2; axis++) {
        const double unit = b->units == PICTURE_SHARES ? (double)size[axis] : 1;
        double *const ends[] = {&label->low[axis], &label->high[axis]};
        for (size_t i = 0; i < 2; i++) {
            const double at = (*ends[i] * unit - (axis ? m.y_offset : m.x_offset)) /
                              (axis ? m.y_scale : m.x_scale);
            *ends[i] = fmin(fmax(at, 0), (double)sides[1 - axis]);
        }
    }
    return LW_OK;
}

lw_status add_box_rows(box_labels *b, const feeds *inputs, size_t sample, size_t number,
                       lw_error *err)
{
    const box_label *next =
        bsearch(&(box_label){.sample = sample}, b->list, b->count, sizeof *b->list, by_sample);
    while (next && next > b->list && next[-1].sample == sample)
        next--;
    for (; next && next < b->list + b->count && next->sample == sample; next++) {
        box_label l = *next;
        if (b->units != INPUT_PIXELS)
            LW_TRY(map_to_input(b, &inputs->source, &l, err));
        if (l.low[0] == l.high[0] || l.low[1] == l.high[1])
            continue;
        b->rows = lw_pool_grow(b->pool, b->rows, b->row_count, sizeof *b->rows);
        if (!b->rows)
            return lw_out_of_memory(err);
        memcpy(b->rows[b->row_count++],
               (double[]){(double)number, l.class, l.low[0], l.low[1], l.high[0], l.high[1],
                          l.is_crowd},
               sizeof *b->rows);
    }
    return LW_OK;
}
