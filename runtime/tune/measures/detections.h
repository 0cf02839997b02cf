/* From a detector's outputs to its boxes, and from those to COCO's mean average precision. */
#ifndef LW_RUNTIME_TUNE_MEASURES_DETECTIONS_H
#define LW_RUNTIME_TUNE_MEASURES_DETECTIONS_H

#include "runtime/tune/measures/measure.h"

enum { LW_MOST_CANDIDATES = 1000, LW_MOST_DETECTIONS = 100 };

/* In the input's pixels. */
typedef struct lw_detection {
    float low[2], high[2]; /* x and y */
    float score;
    uint32_t class;
    bool is_crowd; /* a label for many objects at once */
} lw_detection;

/* As COCO has it: against a crowd, the share of `a` that lies in it. */
float lw_overlap(const lw_detection *a, const lw_detection *b);

/* decoding.c */

typedef struct lw_decoder {
    lw_box_layout layout;
    const lw_evaluated_output *output, *boxes; /* DETR has an output for each */
    size_t rows, columns;                      /* a row for each anchor or query */
    size_t classes;                            /* 0 for finished boxes */
    float size[2];                             /* the input's width and height */
    bool has_no_object;                        /* DETR's softmax, whose last class is none */
    lw_detection *room;                        /* for each row */
} lw_decoder;

lw_status lw_decoder_start(lw_decoder *decoder, lw_evaluated_output *o,
                           const lw_measure_setup *setup, lw_error *err);

/* Settles what the layout leaves open, and checks it, by the baseline's values. */
lw_status lw_decoder_calibrate(lw_decoder *decoder, lw_sample_range range, lw_error *err);

/* The best candidates before suppression, by falling score. Gives their number. */
size_t lw_decode(const lw_decoder *decoder, size_t sample, bool is_exact, lw_detection *out);

/* Those that remain of them, in the same order. */
size_t lw_suppress(const lw_decoder *decoder, const lw_detection *candidates, size_t count,
                   lw_detection *out);

/* precision.c */

/* A detection, with a bit for each IoU from 0.5 to 0.95. */
typedef struct lw_judged {
    float score;
    uint32_t class, sample, rank;
    uint16_t is_right, is_ignored;
} lw_judged;

/* `taken` is room for a number for each label. */
void lw_judge(const lw_detection *found, size_t count, const lw_detection *labels,
              size_t label_count, size_t sample, uint16_t *taken, lw_judged *out);

void lw_sort_judged(lw_judged *all, size_t count);

/*
 * mAP50-95 of the sorted detections. `positives` has each class's number of labels, and `weights`
 * how often each sample counts, from `first_sample` on.
 */
double lw_mean_average_precision(const lw_judged *all, size_t count, const double *positives,
                                 size_t classes, const float *weights, size_t first_sample);

#endif
