/* Average precision as COCO defines it: ten thresholds of overlap, and 101 levels of recall. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "runtime/tune/measures/precision.h"

enum { THRESHOLDS = 10, RECALLS = 101 };

/* The best label that is free at this threshold, or else a crowd. `count` if there is neither. */
static size_t find_label(const lw_detection *found, const lw_detection *labels, size_t count,
                         const uint16_t *taken, int threshold)
{
    size_t best = count;
    float overlaps[2] = {0, 0}; /* the best with an object, and with a crowd */
    for (size_t i = 0; i < count; i++) {
        if (labels[i].class != found->class || (taken[i] >> threshold & 1 && !labels[i].is_crowd))
            continue;
        const float overlap = lw_overlap(found, &labels[i]);
        if (overlap < 0.5F + 0.05F * (float)threshold || overlap < overlaps[labels[i].is_crowd])
            continue;
        best = labels[i].is_crowd && overlaps[0] > 0 ? best : i;
        overlaps[labels[i].is_crowd] = overlap;
    }
    return best;
}

void lw_judge(const lw_detection *found, size_t count, const lw_detection *labels,
              size_t label_count, size_t sample, uint16_t *taken, lw_judged *out)
{
    memset(taken, 0, label_count * sizeof *taken);
    for (size_t i = 0; i < count; i++) {
        out[i] = (lw_judged){found[i].score, found[i].class, (uint32_t)sample, (uint32_t)i, 0, 0};
        for (int threshold = 0; threshold < THRESHOLDS; threshold++) {
            const size_t label = find_label(&found[i], labels, label_count, taken, threshold);
            if (label == label_count)
                continue;
            *(labels[label].is_crowd ? &out[i].is_ignored : &out[i].is_right) |=
                (uint16_t)(1 << threshold);
            taken[label] |= (uint16_t)(1 << threshold);
        }
    }
}

static int by_class_and_score(const void *left, const void *right)
{
    const lw_judged *a = left;
    const lw_judged *b = right;
    if (a->class != b->class)
        return a->class < b->class ? -1 : 1;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->sample != b->sample ? (a->sample < b->sample ? -1 : 1)
                                  : (a->rank > b->rank) - (a->rank < b->rank);
}

void lw_sort_judged(lw_judged *all, size_t count)
{
    qsort(all, count, sizeof *all, by_class_and_score);
}

/* At each level of recall, the best precision at that recall or a higher one. */
static double average_precision(const lw_judged *first, const lw_judged *end, double positives,
                                const float *weights, size_t first_sample, int threshold)
{
    double best[RECALLS] = {0};
    double right = 0;
    double all = 0;
    for (const lw_judged *d = first; d < end && right < positives; d++) {
        const double weight =
            d->is_ignored >> threshold & 1 ? 0 : weights[d->sample - first_sample];
        all += weight;
        if (!(d->is_right >> threshold & 1) || weight == 0)
            continue;
        right += weight;
        double *level = &best[(size_t)(right / positives * (RECALLS - 1) + 1e-9)];
        *level = fmax(*level, right / all);
    }
    double sum = 0;
    double highest = 0;
    for (size_t level = RECALLS; level-- > 0;)
        sum += highest = fmax(highest, best[level]);
    return sum / RECALLS;
}

double lw_mean_average_precision(const lw_judged *all, size_t count, lw_class_counts classes,
                                 const float *weights, size_t first_sample)
{
    double sum = 0;
    double present = 0;
    const lw_judged *end = all;
    for (size_t class = 0; class < classes.count; class ++) {
        const lw_judged *first = end;
        while (end < all + count && end->class == class)
            end++;
        const double positives = classes.positives[class];
        const double share = fmin(positives / classes.fully_from, 1);
        present += share;
        for (int threshold = 0; positives > 0 && threshold < THRESHOLDS; threshold++)
            sum +=
                share * average_precision(first, end, positives, weights, first_sample, threshold);
    }
    return present > 0 ? sum / (present * THRESHOLDS) : 0;
}
