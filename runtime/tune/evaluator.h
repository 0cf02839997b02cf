/* How far a config's outputs are from the baseline's, or from the labels. */
#ifndef LW_RUNTIME_TUNE_EVALUATOR_H
#define LW_RUNTIME_TUNE_EVALUATOR_H

#include "runtime/tune/measures/measure.h"

typedef struct lw_evaluator {
    lw_measure_setup setup;
    lw_unit_range added; /* since the last evaluation */
    size_t bad_sample;   /* for which the caller's function gave no loss, plus 1 */
} lw_evaluator;

typedef struct lw_evaluation {
    /* In points, for the output that loses most. See lw_estimate. */
    double loss, low, high, observed;
    /*
     * What the search minimises: a smooth form of the loss, summed over the outputs. It needs far
     * fewer samples, and is roughly additive over knobs.
     */
    double distortion;
    double speedup; /* over the baseline, if the frames decide it; else 0 */
    /* The samples that suffer most, as the caller numbers them. */
    size_t hurt[LW_MOST_HURT_SAMPLES], hurt_count;
} lw_evaluation;

/* `setup` has no outputs yet. The caller then fills in each output's `baseline`. */
lw_status lw_evaluator_start(lw_evaluator *evaluator, lw_measure_setup setup, lw_error *err);

/* Learns from the baseline's outputs. Call it before lw_evaluator_add(). A doubt goes to `warning`.
 */
lw_status lw_evaluator_calibrate(lw_evaluator *evaluator, lw_unit_range range, lw_error *warning,
                                 lw_error *err);

/* In percent; 100 without labels. */
double lw_evaluator_baseline_accuracy(const lw_evaluator *evaluator, lw_unit_range range);

/* `outputs` has a pointer for each of the graph's. The units follow those that were added before.
 */
void lw_evaluator_add(lw_evaluator *evaluator, float *const *outputs, lw_unit_range range);

/* Each sums up what was added, and starts afresh. The first is quicker. */
double lw_evaluator_distortion(lw_evaluator *evaluator);
lw_evaluation lw_evaluator_finish(lw_evaluator *evaluator);

/* Whether some measure takes one decision for each sample, and so needs many. */
bool lw_evaluator_counts_decisions(const lw_evaluator *evaluator);

/* Such as "top-1 accuracy". */
lw_error lw_evaluator_describe(const lw_evaluator *evaluator);

/*
 * Applied to every pair of one model's configs, it makes their upper ends hold at once, and so for
 * whichever one a limit admits. They are tests in a fixed sequence, by distortion: none passes
 * unless all before it have.
 */
void lw_correct_for_choice(lw_evaluation *evaluation, const lw_evaluation *other);

#endif
