/* A detector's mAP50-95: against labels, or else against the baseline's confident detections. */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "runtime/tune/measures/measure.h"
#include "runtime/tune/measures/precision.h"

static const float faintest_score = 0.001F;
static const float confident_score = 0.4F;
static const float noticeable_score = 0.05F; /* fainter boxes add nothing to the distortion */

enum { EXACT, OURS };

typedef struct picture {
    lw_detection *labels;
    size_t label_count;
    lw_judged judged[2][LW_MOST_BOXES];
    size_t counts[2];
} picture;

typedef struct boxes {
    lw_decoder decoder;
    const lw_evaluated_output *output, *box_output; /* DETR has one for each */
    bool has_labels;
    size_t classes, stated_classes;
    picture *pictures; /* for each sample */
    double usual_mass; /* of a picture's detections, by which distortions are divided */

    /* Room. */
    lw_detection candidates[2][LW_MOST_CANDIDATES], found[2][LW_MOST_BOXES];
    size_t candidate_counts[2];
    uint16_t *taken;
    lw_judged *sorted[2];
    size_t sorted_counts[2];
    double *positives;
    float *weights;
} boxes;

/* A row is the sample, the class, two corners, and perhaps whether it is a crowd. */
static lw_status read_label(const lw_tensor *labels, size_t row, size_t samples, size_t *sample,
                            lw_detection *out, lw_error *err)
{
    const size_t width = (size_t)labels->shape.dims[1];
    double v[7] = {0};
    for (size_t i = 0; i < width; i++)
        v[i] = lw_tensor_get(labels, row * width + i);
    if (!(v[0] >= 0 && v[0] < (double)samples && v[0] == floor(v[0]) && v[1] >= 0 &&
          v[1] <= UINT16_MAX && v[1] == floor(v[1]) && v[2] <= v[4] && v[3] <= v[5] &&
          isfinite(v[2] + v[3] + v[4] + v[5])))
        return lw_fail(err, LW_INVALID,
                       "label %zu is not one of the %zu samples, a class, and a box's left, top, "
                       "right and bottom",
                       row, samples);
    *sample = (size_t)v[0];
    *out = (lw_detection){
        {(float)v[2], (float)v[3]}, {(float)v[4], (float)v[5]}, 1, (uint32_t)v[1], v[6] != 0};
    return LW_OK;
}

static lw_status read_labels(lw_evaluated_output *o, const lw_measure_setup *setup, lw_error *err)
{
    boxes *b = o->state;
    const lw_tensor *labels = setup->labels;
    const size_t given = setup->samples->given;
    LW_TRY(lw_shape_check(&labels->shape, err));
    if (labels->shape.rank != 2 || labels->shape.dims[1] < 6 || labels->shape.dims[1] > 7 ||
        labels->shape.dims[0] == 0 || !labels->data || lw_dtype_size(labels->dtype) == 0)
        return lw_fail(err, LW_INVALID, "the labels are %s, but boxes need rows of 6 or 7 values",
                       lw_shape_text(&labels->shape).text);
    picture **of_given = lw_pool_alloc(setup->pool, given, sizeof(picture *));
    if (!of_given)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < o->samples; i++)
        of_given[lw_given_sample(setup->samples, i)] = &b->pictures[i];
    for (size_t row = 0; row < (size_t)labels->shape.dims[0]; row++) {
        lw_detection label;
        size_t sample = 0;
        LW_TRY(read_label(labels, row, given, &sample, &label, err));
        b->classes = LW_MAX(b->classes, (size_t)label.class + 1);
        picture *p = of_given[sample];
        if (!p)
            continue;
        p->labels = lw_pool_grow(setup->pool, p->labels, p->label_count, sizeof label);
        if (!p->labels)
            return lw_out_of_memory(err);
        p->labels[p->label_count++] = label;
    }
    return LW_OK;
}

static lw_status start_decoder(boxes *b, const lw_evaluated_output *o,
                               const lw_measure_setup *setup, lw_error *err)
{
    lw_image_input image;
    if (!lw_find_image_input(setup->network, &image))
        return lw_fail(err, LW_INVALID, "boxes need a model whose first input is an image");
    const bool is_last = o + 1 == setup->outputs + setup->output_count;
    b->decoder = (lw_decoder){o->argument,
                              o->name,
                              o->shape,
                              is_last ? 0 : o[1].size,
                              {(float)image.width, (float)image.height},
                              .least_score = faintest_score};
    LW_TRY(lw_decoder_start(&b->decoder, setup->pool, err));
    b->output = o;
    b->box_output = o + (b->decoder.layout == LW_BOXES_DETR);
    return LW_OK;
}

static lw_status start(lw_evaluated_output *o, const lw_measure_setup *setup, lw_error *err)
{
    lw_pool *pool = setup->pool;
    boxes *b = o->state = lw_pool_alloc(pool, 1, sizeof *b);
    if (!b)
        return lw_out_of_memory(err);
    LW_TRY(start_decoder(b, o, setup, err));
    b->has_labels = setup->labels != NULL;
    b->stated_classes = setup->options->labelled_classes;
    b->pictures = lw_pool_alloc(pool, o->samples, sizeof *b->pictures);
    b->weights = lw_pool_alloc(pool, o->samples, sizeof *b->weights);
    b->positives =
        lw_pool_alloc(pool, LW_MAX(b->decoder.classes, UINT16_MAX + 1), sizeof *b->positives);
    b->taken = lw_pool_alloc(
        pool, b->has_labels ? lw_shape_count(&setup->labels->shape) + 1 : LW_MOST_BOXES,
        sizeof *b->taken);
    bool has_room = b->pictures && b->weights && b->positives && b->taken;
    for (size_t i = 0; i < 2; i++) {
        b->sorted[i] = lw_pool_alloc(pool, o->samples, LW_MOST_BOXES * sizeof(lw_judged));
        has_room &= b->sorted[i] != NULL;
    }
    for (size_t i = 0; has_room && !b->has_labels && i < o->samples; i++) {
        b->pictures[i].labels = lw_pool_alloc(pool, LW_MOST_BOXES, sizeof(lw_detection));
        has_room = b->pictures[i].labels != NULL;
    }
    if (!has_room)
        return lw_out_of_memory(err);
    return b->has_labels ? read_labels(o, setup, err) : LW_OK;
}

/* The baseline comes first, since it may give the labels. */
static void detect(boxes *b, size_t sample, int side)
{
    picture *p = &b->pictures[sample];
    const lw_detection *found = b->found[side];
    const float *(*values)(const lw_evaluated_output *, size_t) =
        side == EXACT ? lw_exact_values : lw_our_values;
    b->candidate_counts[side] = lw_decode(&b->decoder, values(b->output, sample),
                                          values(b->box_output, sample), b->candidates[side]);
    p->counts[side] =
        lw_suppress(&b->decoder, b->candidates[side], b->candidate_counts[side], b->found[side]);
    if (side == EXACT && !b->has_labels) {
        p->label_count = 0;
        for (size_t i = 0; i < p->counts[side] && found[i].score >= confident_score; i++) {
            if (lw_overlap(&found[i], &found[i]) > 0) /* nothing could match an empty box */
                p->labels[p->label_count++] = found[i];
            b->classes = LW_MAX(b->classes, (size_t)found[i].class + 1);
        }
    }
    lw_judge(found, p->counts[side], p->labels, p->label_count, sample, b->taken, p->judged[side]);
}

/* Gives the number of labels in the range. */
static size_t sort_range(boxes *b, lw_sample_range range, int side)
{
    size_t labels = 0;
    b->sorted_counts[side] = 0;
    for (const picture *p = b->pictures + range.first; p < b->pictures + range.first + range.count;
         p++) {
        memcpy(b->sorted[side] + b->sorted_counts[side], p->judged[side],
               p->counts[side] * sizeof(lw_judged));
        b->sorted_counts[side] += p->counts[side];
        labels += p->label_count;
    }
    lw_sort_judged(b->sorted[side], b->sorted_counts[side]);
    return labels;
}

static double precision_of(const boxes *b, lw_sample_range range, const float *weights, int side)
{
    memset(b->positives, 0, b->classes * sizeof *b->positives);
    for (size_t i = 0; i < range.count; i++) {
        const picture *p = &b->pictures[range.first + i];
        for (const lw_detection *label = p->labels;
             p->label_count && label < p->labels + p->label_count; label++)
            b->positives[label->class] += label->is_crowd ? 0 : weights[i];
    }
    /* A scene has few classes, so a false box that flickers past the score would rule the mean. */
    const bool weighs_classes = b->output->are_frames && !b->has_labels;
    const lw_class_counts classes = {b->positives, b->classes,
                                     weighs_classes ? (double)range.count : 1};
    return lw_mean_average_precision(b->sorted[side], b->sorted_counts[side], classes, weights,
                                     range.first);
}

static double accuracy(lw_evaluated_output *o, lw_sample_range range)
{
    boxes *b = o->state;
    for (size_t i = 0; i < range.count; i++) {
        detect(b, range.first + i, EXACT);
        b->weights[i] = 1;
    }
    sort_range(b, range, EXACT);
    return precision_of(b, range, b->weights, EXACT);
}

static lw_status calibrate(lw_evaluated_output *o, lw_sample_range range, lw_error *warning,
                           lw_error *err)
{
    boxes *b = o->state;
    LW_TRY(lw_decoder_calibrate(&b->decoder, lw_exact_values(o, range.first), range.count, err));
    const size_t own = b->decoder.classes;
    if (b->has_labels && own > 0 &&
        (b->classes > own || (b->stated_classes && b->stated_classes != own)))
        return lw_fail(
            err, LW_INVALID,
            "the labels have %zu classes, but the model has %zu; name the model's classes, so "
            "that the two can be matched",
            LW_MAX(b->classes, b->stated_classes), own);
    const double precision = accuracy(o, range);
    for (size_t i = 0; i < b->sorted_counts[EXACT]; i++)
        b->usual_mass += pow(b->sorted[EXACT][i].score, 2) / (double)range.count;
    b->usual_mass = fmax(b->usual_mass, 0.1);
    if (!b->has_labels && precision == 0)
        return lw_fail(
            err, LW_INVALID,
            "the baseline finds nothing with a score of %g in %zu samples, so no loss can be "
            "measured; check the input's scale and layout",
            confident_score, range.count);
    if (precision < 0.02)
        lw_error_set(warning,
                     "losses mean little, since the baseline's mAP is only %.1f; check the labels, "
                     "the order "
                     "of the classes, and the input's scale and layout",
                     100 * precision);
    return LW_OK;
}

/*
 * How far each of one side's detections is from the nearest of the other's candidates. Those are
 * taken before suppression, whose outcome a tiny change can flip.
 */
static double distance_from(const boxes *b, size_t count, int side)
{
    double sum = 0;
    for (const lw_detection *d = b->found[side];
         d < b->found[side] + count && d->score >= noticeable_score; d++) {
        float least = d->score * d->score;
        for (const lw_detection *c = b->candidates[!side];
             c < b->candidates[!side] + b->candidate_counts[!side]; c++) {
            if (c->class != d->class)
                continue;
            const float shift = 2 * (1 - lw_overlap(d, c)) * d->score;
            least = fminf(least, (d->score - c->score) * (d->score - c->score) + shift * shift);
        }
        sum += lw_overlap(d, d) > 0 ? least : 0;
    }
    return sum;
}

/* The loss is no mean over samples, so a sample's own only tells which ones suffer most. */
static lw_sample_score compare(lw_evaluated_output *o, size_t sample)
{
    boxes *b = o->state;
    double distortion = 0;
    detect(b, sample, EXACT);
    detect(b, sample, OURS);
    for (int side = EXACT; side <= OURS; side++)
        distortion +=
            distance_from(b, b->pictures[sample].counts[side], side) / (2 * b->usual_mass);
    return (lw_sample_score){0, (float)distortion};
}

static double lost_precision(const lw_evaluated_output *o, lw_sample_range range,
                             const float *weights)
{
    return precision_of(o->state, range, weights, EXACT) -
           precision_of(o->state, range, weights, OURS);
}

static lw_estimate estimate(lw_evaluated_output *o, lw_sample_range range)
{
    boxes *b = o->state;
    sort_range(b, range, EXACT);
    const size_t labels = sort_range(b, range, OURS);
    return lw_bootstrap(o, range, lost_precision, b->weights, 1 / (double)LW_MAX(labels, 1));
}

/* Keypoints would have to be mapped back too, and only their model knows where they lie. */
lw_box_layout lw_box_layout_of(const lw_evaluated_output *o)
{
    if (o->measure != &lw_by_boxes || o->port != 0)
        return LW_NO_BOXES;
    const lw_decoder *d = &((const boxes *)o->state)->decoder;
    const size_t known =
        d->layout == LW_BOXES_FINAL ? 6 : d->classes + (d->layout == LW_BOXES_YOLOV8 ? 4 : 5);
    return d->layout == LW_BOXES_DETR || d->columns == known ? d->layout : LW_NO_BOXES;
}

const lw_measure lw_by_boxes = {"boxes",
                                "mAP50-95 against the baseline's boxes",
                                "mAP50-95",
                                lw_box_layout_names + 1,
                                .start = start,
                                .calibrate = calibrate,
                                .compare = compare,
                                .estimate = estimate,
                                .accuracy = accuracy};
