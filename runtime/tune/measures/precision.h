/* COCO's mean average precision. */
#ifndef LW_RUNTIME_TUNE_MEASURES_PRECISION_H
#define LW_RUNTIME_TUNE_MEASURES_PRECISION_H

#include "runtime/boxes/decoding.h"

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

typedef struct lw_class_counts {
    const double *positives; /* each class's number of labels */
    size_t count;
    double fully_from; /* a class with fewer labels weighs that much less; COCO has 1 */
} lw_class_counts;

/* mAP50-95 of sorted detections. `weights` has how often each sample counts, from `first_sample`.
 */
double lw_mean_average_precision(const lw_judged *all, size_t count, lw_class_counts classes,
                                 const float *weights, size_t first_sample);

#endif
