/* What tuning and profiling share: running recipes on the samples, for their loss and time. */
#ifndef LW_RUNTIME_TUNE_TUNING_SESSION_H
#define LW_RUNTIME_TUNE_TUNING_SESSION_H

#include "leeway/tune.h"
#include "runtime/session/session.h"
#include "runtime/tune/evaluator.h"
#include "runtime/tune/samples.h"
#include "runtime/variants/variant.h"

/* A recipe made ready to run. A zeroed one may be released, and a built one must not move. */
typedef struct lw_variant_plan {
    lw_graph graph;
    lw_planner planner;
    const lw_plan *plan;
    lw_reuse_plan *reuse_plan; /* NULL unless it reuses tiles */
    lw_reuse reuse;
    lw_plan_part part; /* that is evaluated; zeroed for the whole plan */
} lw_variant_plan;

/* A zeroed one may be released, and an open one must not move. */
typedef struct lw_tuning_session {
    lw_pool pool;
    lw_tune_options options;
    lw_session *session; /* as the user will have it; all timing is on its threads */
    lw_network *network; /* the session's */
    const lw_gpu *gpu;   /* NULL if there is none. Refitting is always on the CPU. */
    lw_samples samples;
    lw_evaluator evaluator;

    lw_executor untimed; /* on all the threads that there are */
    size_t step;         /* the units in one of its runs */
    const lw_tensor *inputs;
    void **outputs;
    float **scores; /* the same as floats */

    /* For a sequence. */
    lw_video_stream stream;
    lw_buffer frame_scratch;

    lw_variant_plan baseline;
    const lw_variant_plan *lender; /* whose kernels new ones share; it must outlive them */
    const char *meter;             /* NULL while energy is only modelled */
    double started;
    struct {
        double wall, cpu;
    } running; /* the calling thread's seconds in untimed runs */
    bool interrupted;
    lw_status status; /* of a failure outside the executors */
    lw_error failure;
} lw_tuning_session;

/* `options` are checked. The tuning has no baseline yet. */
lw_status lw_tuning_open(lw_tuning_session *tuning, const lw_model *model, const lw_tensor *samples,
                         size_t input_count, const lw_tune_options *options, lw_error *err);
void lw_tuning_close(lw_tuning_session *tuning);

/* The first failure of any run, which spoils later figures. Check it before writing a file. */
lw_status lw_tuning_outcome(const lw_tuning_session *tuning, lw_error *err);

/* Tells the caller how far the work is. False from when the caller has asked to stop. */
bool lw_tuning_keep_going(lw_tuning_session *tuning, const char *stage, double share);

/* Build `tuning->baseline` first. The others share the kernels of `tuning->lender`. */
lw_status lw_variant_plan_build(lw_tuning_session *tuning, const lw_recipe *recipe,
                                lw_variant_plan *variant, lw_error *err);
void lw_variant_plan_release(lw_variant_plan *variant);

/* How a node of the variant's graph runs. */
lw_choice lw_choice_of(const lw_variant_plan *variant, const lw_node *node);

/* Stores the baseline's outputs on a range, which must precede evaluating anything there. */
void lw_tuning_record(lw_tuning_session *tuning, lw_unit_range range);

/* Runs at most `tuning->step` units, and adds them to the evaluator's next evaluation. */
void lw_tuning_evaluate_step(lw_tuning_session *tuning, const lw_variant_plan *variant,
                             lw_unit_range range, double *node_seconds);

/* Adds the outputs that a run of so many units has just left in `outputs`. */
void lw_tuning_score(lw_tuning_session *tuning, lw_unit_range range);

lw_evaluation lw_tuning_evaluate(lw_tuning_session *tuning, const lw_variant_plan *variant,
                                 lw_unit_range range);

/* Learns the outputs' scale from a recorded range, and warns if losses would mean little. */
lw_status lw_tuning_calibrate(lw_tuning_session *tuning, lw_unit_range range, size_t reported_units,
                              lw_error *err);

void lw_tuning_warn_if_starved(const lw_tuning_session *tuning);

/* The method behind the figures from this range, as a line of text. */
lw_error lw_tuning_method(const lw_tuning_session *tuning, lw_unit_range range);

/* Fills in all that a config says of its loss. */
void lw_state_loss(lw_config *config, double baseline_accuracy, const lw_evaluation *evaluation);

/* A full batch on the session's threads. It gathers the samples. */
lw_run lw_tuning_timed_run(lw_tuning_session *tuning, const lw_variant_plan *variant);

/* All take turns for about `seconds`. `out` has the reference first. */
lw_status lw_tuning_time(lw_tuning_session *tuning, const lw_variant_plan *reference,
                         const lw_variant_plan *variants, size_t count, double seconds,
                         lw_timing *out, lw_error *err);

/* sequence.c: evaluates a variant that reuses tiles, and times it too, since that depends on the
 * frames. */
lw_evaluation lw_tuning_evaluate_sequence(lw_tuning_session *tuning, const lw_variant_plan *variant,
                                          lw_unit_range range);

/* energy.c */

/* The mean power while a variant runs, or NaN; and about how long finding it takes. */
double lw_tuning_watts(lw_tuning_session *tuning, const lw_variant_plan *variant);
double lw_tuning_power_seconds(const lw_tuning_session *tuning);

/*
 * Call it once all powers are measured, so that a meter that fails midway leaves every gain
 * modelled.
 */
double lw_tuning_energy_gain(const lw_tuning_session *tuning, double speedup, double baseline_watts,
                             double watts);

#endif
