/* The layouts of detectors' outputs. Each anchor gives one candidate, of its best class. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "runtime/boxes/decoding.h"
#include "runtime/variants/boxes.h"

static const float suppressed_overlap = 0.65F;

static float area_of(const lw_detection *box)
{
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

float lw_overlap(const lw_detection *a, const lw_detection *b)
{
    const float width = LW_MIN(a->high[0], b->high[0]) - LW_MAX(a->low[0], b->low[0]);
    const float height = LW_MIN(a->high[1], b->high[1]) - LW_MAX(a->low[1], b->low[1]);
    const float share =
        width * height / (area_of(a) + (b->is_crowd ? 0 : area_of(b) - width * height));
    return width > 0 && height > 0 && share > 0 ? share : 0;
}

static size_t first_class(const lw_decoder *d)
{
    return d->layout == LW_BOXES_DETR ? 0 : d->layout == LW_BOXES_YOLOV8 ? 4 : 5;
}

static lw_status misfit(const lw_decoder *d, const char *cause, lw_error *err)
{
    return lw_fail(err, LW_INVALID, "output '%s', which is %s, does not fit the layout '%s': %s",
                   d->output_name, lw_shape_text(&d->shape).text, d->layout_name, cause);
}

lw_status lw_decoder_start(lw_decoder *d, lw_pool *pool, lw_error *err)
{
    const int rank = d->shape.rank;
    d->layout = lw_box_layout_named(d->layout_name);
    if (rank < 2 || lw_shape_span(&d->shape, 0, rank - 2) != 1)
        return misfit(d, "it needs a matrix for each sample", err);
    const bool is_transposed = d->layout == LW_BOXES_YOLOV8;
    d->rows = (size_t)d->shape.dims[rank - 2 + is_transposed];
    d->columns = (size_t)d->shape.dims[rank - 1 - is_transposed];
    d->room = lw_pool_alloc(pool, d->rows, sizeof *d->room);
    if (d->layout == LW_BOXES_FINAL ? d->columns < 6 : d->columns <= first_class(d))
        return misfit(d, "a box has too few values", err);
    if (d->layout != LW_BOXES_FINAL && d->layout != LW_BOXES_DETR && d->rows <= d->columns)
        return misfit(d, "it has fewer anchors than values for each", err);
    d->classes = d->layout == LW_BOXES_FINAL ? 0 : d->columns - first_class(d);
    if (d->layout == LW_BOXES_DETR && d->next_values != 4 * d->rows)
        return misfit(d, "it needs the logits, and then an output of boxes", err);
    return d->room ? LW_OK : lw_out_of_memory(err);
}

static float entry_of(const lw_decoder *d, const float *values, size_t row, size_t column)
{
    return values[d->layout == LW_BOXES_YOLOV8 ? column * d->rows + row
                                               : row * d->columns + column];
}

typedef struct column_range {
    double least, mean, most;
    bool is_whole;
} column_range;

typedef struct sample_list {
    const float *values;
    size_t count;
} sample_list;

/* Of some hundred rows from all over the samples. */
static column_range range_of(const lw_decoder *d, sample_list samples, size_t column)
{
    const size_t all = samples.count * d->rows;
    const size_t count = LW_MIN(all, 251);
    column_range r = {INFINITY, 0, -INFINITY, true};
    for (size_t i = 0; i < count; i++) {
        const size_t row = i * all / count;
        const double x = entry_of(d, samples.values + row / d->rows * d->rows * d->columns,
                                  row % d->rows, column);
        r = (column_range){fmin(r.least, x), r.mean + x / (double)count, fmax(r.most, x),
                           r.is_whole && x == floor(x)};
    }
    return r;
}

static bool holds_probabilities(const lw_decoder *d, sample_list samples, size_t column)
{
    const column_range r = range_of(d, samples, column);
    return r.least >= 0 && r.most <= 1;
}

/* In a softmax, most queries find nothing. Later models give each class a sigmoid instead. */
static void calibrate_detr(lw_decoder *d, sample_list samples)
{
    size_t empty = 0;
    for (size_t i = 0; i < samples.count * d->rows; i++)
        empty += lw_argmax(samples.values + i * d->columns, d->columns, 1) == d->columns - 1;
    d->has_no_object = d->columns > 1 && 2 * empty > samples.count * d->rows;
    d->classes = d->columns - d->has_no_object;
}

lw_status lw_decoder_calibrate(lw_decoder *d, const float *values, size_t count, lw_error *err)
{
    const sample_list samples = {values, count};
    const double largest_offset = 4; /* on average, in cells */
    if (d->layout == LW_BOXES_DETR) {
        calibrate_detr(d, samples);
        return LW_OK;
    }
    if (!holds_probabilities(d, samples, 4))
        return misfit(d, "its fifth values are not probabilities", err);
    if (d->layout == LW_BOXES_FINAL)
        return range_of(d, samples, 5).is_whole
                   ? LW_OK
                   : misfit(d, "its sixth values are not classes", err);
    /* After the classes there may be keypoints, or the coefficients of masks. */
    for (d->classes = 0; first_class(d) + d->classes < d->columns; d->classes++)
        if (!holds_probabilities(d, samples, first_class(d) + d->classes))
            break;
    if (d->classes == 0)
        return misfit(d, "its scores are not probabilities", err);
    const bool are_decoded = range_of(d, samples, 0).mean > largest_offset;
    if (d->layout == LW_BOXES_YOLOX && are_decoded)
        d->layout = LW_BOXES_YOLOV5;
    if (d->layout != LW_BOXES_YOLOX)
        return are_decoded ? LW_OK : misfit(d, "its boxes are not in pixels", err);
    return lw_has_yolox_anchors((size_t)d->size[1], (size_t)d->size[0], d->rows)
               ? LW_OK
               : misfit(d, "its anchors are not those of the strides from 8 on", err);
}

/* Without its box. */
static lw_detection classify(const lw_decoder *d, const float *values, size_t row)
{
    if (d->layout == LW_BOXES_FINAL)
        return (lw_detection){
            .score = entry_of(d, values, row, 4),
            .class = (uint32_t)fminf(fmaxf(entry_of(d, values, row, 5), 0), UINT16_MAX)};
    const size_t first = first_class(d);
    const float objectness = first == 5 ? entry_of(d, values, row, 4) : 1;
    lw_detection found = {.score = -INFINITY};
    for (size_t c = 0; objectness >= d->least_score && c < d->classes; c++)
        if (entry_of(d, values, row, first + c) > found.score)
            found =
                (lw_detection){.score = entry_of(d, values, row, first + c), .class = (uint32_t)c};
    float total = d->layout == LW_BOXES_DETR && !d->has_no_object ? 1 + expf(-found.score) : 0;
    for (size_t c = 0; d->has_no_object && c < d->columns; c++)
        total += expf(entry_of(d, values, row, c) - found.score);
    found.score = d->layout == LW_BOXES_DETR ? 1 / total : found.score * objectness;
    return found;
}

static void place(const lw_decoder *d, const float *values, size_t row, lw_detection *found)
{
    const lw_anchor anchor = d->layout == LW_BOXES_YOLOX
                                 ? lw_yolox_anchor((size_t)d->size[1], (size_t)d->size[0], row)
                                 : (lw_anchor){0};
    for (size_t axis = 0; axis < 2; axis++) {
        float first = d->layout == LW_BOXES_DETR ? values[4 * row + axis] * d->size[axis]
                                                 : entry_of(d, values, row, axis);
        float second = d->layout == LW_BOXES_DETR ? values[4 * row + 2 + axis] * d->size[axis]
                                                  : entry_of(d, values, row, 2 + axis);
        if (anchor.stride) {
            first = (first + (float)anchor.cell[axis]) * (float)anchor.stride;
            second = expf(second) * (float)anchor.stride;
        }
        found->low[axis] = d->layout == LW_BOXES_FINAL ? first : first - second / 2;
        found->high[axis] = d->layout == LW_BOXES_FINAL ? second : first + second / 2;
    }
}

static int by_falling_score(const void *left, const void *right)
{
    const float a = ((const lw_detection *)left)->score;
    const float b = ((const lw_detection *)right)->score;
    return (a < b) - (a > b);
}

size_t lw_decode(const lw_decoder *d, const float *values, const float *boxes, lw_detection *out)
{
    size_t count = 0;
    for (size_t row = 0; row < d->rows; row++) {
        d->room[count] = classify(d, values, row);
        if (d->room[count].score >= d->least_score && d->room[count].score <= 1)
            place(d, boxes, row, &d->room[count++]);
    }
    qsort(d->room, count, sizeof *d->room, by_falling_score);
    count = LW_MIN(count, LW_MOST_CANDIDATES);
    memmove(out, d->room, count * sizeof *out);
    return count;
}

size_t lw_suppress(const lw_decoder *d, const lw_detection *candidates, size_t count,
                   lw_detection *out)
{
    const bool suppresses = d->layout != LW_BOXES_DETR && d->layout != LW_BOXES_FINAL;
    size_t kept = 0;
    for (const lw_detection *next = candidates; next < candidates + count && kept < LW_MOST_BOXES;
         next++) {
        bool is_covered = false;
        for (size_t i = 0; suppresses && !is_covered && i < kept; i++)
            is_covered =
                out[i].class == next->class && lw_overlap(next, &out[i]) > suppressed_overlap;
        if (!is_covered)
            out[kept++] = *next;
    }
    return kept;
}
