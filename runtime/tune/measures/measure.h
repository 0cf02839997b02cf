/* The table of measures. Each compares one output of a config with the baseline's, or with labels.
 */
#ifndef LW_RUNTIME_TUNE_MEASURES_MEASURE_H
#define LW_RUNTIME_TUNE_MEASURES_MEASURE_H

#include "base/accuracy.h"
#include "leeway/tune.h"
#include "runtime/tune/samples.h"

/* Shares from 0 to 1, with the 95% confidence interval. */
typedef struct lw_estimate {
    double loss, low, high;
    double observed; /* on the samples themselves; it may be negative */
} lw_estimate;

typedef struct lw_sample_score {
    float loss;
    float distortion; /* a smooth form of it, which grows with the square of a small error */
} lw_sample_score;

typedef struct lw_evaluated_output {
    const struct lw_measure *measure;
    const char *argument; /* of the measure, such as a layout; "" if there is none */
    const char *name;
    lw_shape shape; /* of one sample */
    size_t port;
    size_t size;     /* values per sample; per unit if the output has no sample axis */
    size_t per_unit; /* samples per unit; 1 if the output has no sample axis */
    size_t samples;
    bool are_frames; /* consecutive ones, so that neighbours are not independent */
    /* For each sample, in the order in which they are evaluated. */
    float *baseline;
    lw_sample_score *scores;
    /* The config's values, from sample `first_ours` on. */
    const float *ours;
    size_t first_ours;
    void *state; /* the measure's own */
} lw_evaluated_output;

static inline const float *lw_exact_values(const lw_evaluated_output *o, size_t sample)
{
    return o->baseline + sample * o->size;
}

static inline const float *lw_our_values(const lw_evaluated_output *o, size_t sample)
{
    return o->ours + (sample - o->first_ours) * o->size;
}

/* All of it lasts as long as the outputs. */
typedef struct lw_measure_setup {
    lw_pool *pool;
    const lw_network *network;
    const lw_samples *samples;
    const lw_tune_options *options;
    lw_evaluated_output *outputs;
    size_t output_count;
    const lw_tensor *labels; /* for this output; may be NULL */
} lw_measure_setup;

typedef struct lw_sample_range {
    size_t first, count;
} lw_sample_range;

/* Only `name` and `description` are required. Without `compare` the output does not count. */
typedef struct lw_measure {
    const char *name;
    const char *description, *with_labels; /* the second is NULL if it takes none */
    const char *const *arguments;          /* the choices after "NAME:", and then NULL */
    bool is_one_decision;                  /* for each sample, so that it takes many */
    lw_status (*start)(lw_evaluated_output *o, const lw_measure_setup *setup, lw_error *err);
    /* Learns from the baseline before any comparison. `warning` gets a doubt about the samples. */
    lw_status (*calibrate)(lw_evaluated_output *o, lw_sample_range range, lw_error *warning,
                           lw_error *err);
    lw_sample_score (*compare)(lw_evaluated_output *o, size_t sample);
    /* By default, the mean of the samples' losses. */
    lw_estimate (*estimate)(lw_evaluated_output *o, lw_sample_range range);
    /* The baseline's own accuracy, from 0 to 1. By default 1. */
    double (*accuracy)(lw_evaluated_output *o, lw_sample_range range);
} lw_measure;

extern const lw_measure lw_by_top1, lw_by_pixels, lw_by_miou;                      /* classes.c */
extern const lw_measure lw_by_error, lw_by_cosine, lw_by_equality, lw_by_function; /* values.c */
extern const lw_measure lw_by_boxes;                                               /* boxes.c */
extern const lw_measure lw_by_nothing;                                             /* choice.c */

/* choice.c */

/* Whether a list such as "top1" or "scores=top1,features=cosine" names known measures. */
lw_status lw_check_measures(const char *list, lw_error *err);

/* Gives each output the measure that the options, the labels or the graph settle, or fails. */
lw_status lw_choose_measures(const lw_measure_setup *setup, lw_error *err);

/* boxes.c: how this output's boxes are mapped back from a smaller input. */
lw_box_layout lw_box_layout_of(const lw_evaluated_output *o);

/* intervals.c */

lw_estimate lw_estimate_mean(lw_evaluated_output *o, lw_sample_range range);
lw_estimate lw_estimate_proportion(lw_evaluated_output *o, lw_sample_range range);

/* Makes the interval at least that of the mean loss over stretches of frames. */
void lw_widen_for_stretches(const lw_evaluated_output *o, lw_sample_range range,
                            lw_estimate *inout);

/* What the exact model's probabilities say of the changed answers. */
typedef struct lw_regrets {
    double sum, squares;
    double largest; /* that a sample could plausibly have had */
} lw_regrets;

/* For losses of 1, 0 or -1 against labels. */
lw_estimate lw_estimate_with_regrets(lw_evaluated_output *o, lw_sample_range range,
                                     lw_regrets regrets);

/* A loss that is no mean over samples, when each of the range counts so many times. */
typedef double lw_weighted_loss_fn(const lw_evaluated_output *o, lw_sample_range range,
                                   const float *weights);

/* `weights` is room for the range. `least_error` is the loss that one more changed item would add.
 */
lw_estimate lw_bootstrap(const lw_evaluated_output *o, lw_sample_range range,
                         lw_weighted_loss_fn *loss, float *weights, double least_error);

#endif
