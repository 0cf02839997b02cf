/*
 * The inside of lw_tune(): measure each knob alone, search their combinations, and report the best.
 */
#ifndef LW_RUNTIME_TUNE_TUNER_H
#define LW_RUNTIME_TUNE_TUNER_H

#include "runtime/tune/journal.h"
#include "runtime/tune/refit.h"
#include "runtime/variants/knobs/knob.h"

enum {
    LW_TUNE_HPVM = 1,
    LW_TUNE_INTEGERS = 2,
    LW_TUNE_INPUT = 4,
    LW_TUNE_HALF = 8, /* which HPVM does not run on a CPU */
    LW_TUNE_REUSE = 16,
    LW_TUNE_GRAPH_KNOB = 32, /* shifted left by the lw_graph_knob */
    LW_TUNE_CHANNELS = LW_TUNE_GRAPH_KNOB << LW_KNOB_KEEP,
    LW_TUNE_TOKENS = LW_TUNE_GRAPH_KNOB << LW_KNOB_MERGE,
    LW_TUNE_LEVELS = LW_TUNE_GRAPH_KNOB << LW_KNOB_LEVELS,
    LW_TUNE_REFIT = LW_TUNE_GRAPH_KNOB << LW_KNOB_REFIT,
    LW_TUNE_ALL = (LW_TUNE_GRAPH_KNOB << LW_GRAPH_KNOB_COUNT) - 1,
};

#define LW_PRECISIONS (LW_FULL_INT8 + 1)

/* Far below the distortion that loses 0.01 points. */
#define LW_HARMLESS_DISTORTION 1e-4

/* What an option does to the time of a layer: its own, or one that feeds it. */
typedef struct lw_effect {
    size_t layer;
    double ratio;
    bool removed;
} lw_effect;

/* One knob on one layer, as it was measured alone. */
typedef struct lw_option {
    size_t layer;
    bool is_precision;        /* or else any other knob */
    lw_layer_setting setting; /* its fit has only the channels */
    double distortion;
    lw_effect *effects; /* none for a precision, whose times are in lw_size_option */
    size_t effect_count;
} lw_option;

/* The size of the input, and of a transformer's sequences. It changes every layer at once. */
typedef struct lw_size_option {
    lw_input_size input;
    int merged_percent; /* of the tokens, over all blocks */
    double distortion;
    /*
     * Each layer's share of the baseline's time, and last that of the nodes before the first layer.
     */
    double *times[LW_PRECISIONS]; /* NULL for a precision that is not in use */
} lw_size_option;

/* A recipe that has been run for real, on the samples for choosing. */
typedef struct lw_trial {
    lw_pool pool;
    lw_recipe recipe; /* its layers are freed once it is of no use */
    lw_evaluation evaluation;
    double speedup;
    size_t size, step; /* where it was predicted; the size may be LW_NONE */
    double predicted_time, predicted_distortion;
} lw_trial;

/* For one model. A zeroed one may be released. */
typedef struct lw_tuner {
    lw_tuning_session tuning;
    unsigned knobs;
    lw_unit_range choosing, reporting;
    lw_unit_range comparing; /* on which single knobs are compared; a part of `choosing` */
    lw_refitter refitter;
    lw_journal *journal; /* shared with the siblings' tuners */
    size_t model_number; /* 0, or a sibling's from 1 on */
    double unit_seconds; /* the baseline's time per unit, on all threads */
    double search_end;   /* by lw_now(); INFINITY without a time limit */
    bool reserves_time;  /* it moves that as the finalists grow in number */
    bool is_cut_short;   /* by that */
    const char *stage;
    double share; /* of this model's search, which is `span` of all the work from `done` on */
    double done, span;

    /* Each precision on all layers. They stay, so that later plans can borrow packed weights. */
    lw_variant_plan uniform[LW_PRECISIONS];

    /*
     * The network with every harmless precision. Options are compared with it, since they will run
     * in those precisions, which decide whether Winograd is used. Trials are timed against it
     * too, since other load changes the ratio of integer speed to float speed.
     */
    lw_variant_plan base;
    double base_speedup;

    int *levels;       /* for each layer; NULL until they are calibrated */
    int levels_credit; /* falls when they do not pay, and at 0 they are tried no more */

    lw_option *options;
    size_t option_count;
    lw_size_option *sizes; /* the first is the input as it comes */
    size_t size_count;
    lw_trial *trials; /* the first model's tuner gets the siblings' too */
    size_t trial_count;
} lw_tuner;

/* tuner.c */

/*
 * Divides the samples, and runs the baseline on those for choosing. The tuning session is open. A
 * sibling's tuner follows the division of `first`, which is otherwise NULL.
 */
lw_status lw_tuner_start(lw_tuner *tuner, const lw_tuner *first, lw_error *err);

/* Searches until `end`, and leaves its trials. */
lw_status lw_tuner_search(lw_tuner *tuner, double end, lw_error *err);
void lw_tuner_release(lw_tuner *tuner);

/* Shows `stage` and `share`. False after an interrupt, or when the search's time is up. */
bool lw_tuner_keep_going(lw_tuner *tuner);

/* The journal's key for one kind of result. `recipe` may be NULL. */
uint64_t lw_tuner_key(const lw_tuner *tuner, const char *kind, const lw_recipe *recipe);

/* Whether the journal has so many numbers under the key. */
bool lw_tuner_recall(lw_tuner *tuner, uint64_t key, double *out, size_t count);

/* sibling_search.c: searches each sibling for its share of the time, and adopts its trials. */
lw_status lw_search_siblings(lw_tuner *tuner, const lw_tensor *samples, double end, lw_error *err);

/* sensitivity.c, size_sensitivity.c */

/* Runs a variant for `comparing`, and gives each layer's share of the time, as in `times`. */
lw_status lw_measure_sensitivity(lw_tuner *tuner, const lw_variant_plan *variant, double *shares,
                                 double *distortion, lw_error *err);
lw_status lw_tuner_add_option(lw_tuner *tuner, lw_option option, lw_error *err);

/* Gives the recipe that input, and that many merged tokens in the blocks that it does not skip. */
lw_status lw_set_size(const lw_tuner *tuner, const lw_size_option *size, lw_recipe *recipe,
                      lw_error *err);

lw_status lw_analyse_sizes_and_precisions(lw_tuner *tuner, lw_error *err);
lw_status lw_analyse_layers(lw_tuner *tuner, lw_error *err);

/* predict.c */

/* From the exact network at one input size, each step takes the option that costs least. */
typedef struct lw_path_step {
    const lw_option *option; /* NULL in the first */
    double time, distortion; /* predicted, after it */
} lw_path_step;

typedef struct lw_path {
    lw_path_step *steps;
    size_t count;
} lw_path;

lw_status lw_predict_path(const lw_tuner *tuner, size_t size, lw_pool *pool, lw_path *out,
                          lw_error *err);

/* Into an exact recipe, all the steps up to and including `step`. */
lw_status lw_path_recipe(const lw_tuner *tuner, const lw_path *path, size_t step, lw_recipe *recipe,
                         lw_error *err);

/* trials.c */

/* Whether the tuner may use it, and the backend would. */
bool lw_tunes_precision(const lw_tuner *tuner, lw_precision precision);

/* About one standard error below the measured loss. */
double lw_optimistic_loss(const lw_evaluation *evaluation);

/* The tuner takes the trial's pool. Trials that are then of no use lose their recipes. */
lw_status lw_add_trial(lw_tuner *tuner, lw_trial *trial, lw_error *err);

/* Refits, measures and adds a trial, unless the time runs out. `peer` is as for lw_refit(). */
lw_status lw_run_trial(lw_tuner *tuner, lw_trial *trial, const lw_recipe *peer, lw_error *err);

/* Needs no sensitivity analysis, so even an early interrupt leaves a front. */
lw_status lw_try_uniform_precisions(lw_tuner *tuner, lw_error *err);

/* Measures and adds a trial whose recipe has its fits. */
lw_status lw_measure_trial(lw_tuner *tuner, lw_trial *trial, lw_error *err);

/* reuse_search.c: tries thresholds and margins on the trials so far. */
lw_status lw_search_reuse(lw_tuner *tuner, lw_error *err);

/* search.c */
lw_status lw_search(lw_tuner *tuner, lw_error *err);

/* finalists.c */

#define LW_MOST_FINALISTS ((size_t)20)

typedef struct lw_finalist {
    const lw_recipe *recipe; /* NULL for the baseline */
    lw_evaluation evaluation;
    double speedup, energy;
} lw_finalist;

/* The front as it was measured on the samples for reporting, the baseline first. */
typedef struct lw_tuned_front {
    lw_finalist points[1 + LW_MOST_FINALISTS];
    size_t count;
    double baseline_ms, baseline_accuracy;
} lw_tuned_front;

/* About how long lw_measure_finalists() takes, if all together take `passes` times the baseline's
 * time. */
double lw_reporting_seconds(const lw_tuner *tuner, size_t finalists, double passes);

/* Moves the end of the first model's search, so that the trials so far can still be measured. */
void lw_reserve_time_for_finalists(lw_tuner *tuner);
lw_status lw_measure_finalists(lw_tuner *tuner, lw_tuned_front *out, lw_error *err);

/* tuned_file.c */
lw_status lw_write_front(lw_tuner *tuner, const lw_tuned_front *front, const char *path,
                         lw_config_file **out, lw_error *err);

#endif
