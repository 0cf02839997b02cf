/*
 * Refitting a whole recipe. The exact network (the teacher) and the approximate one (the student)
 * run side by side. Each student layer is fitted to map its own input to the teacher's output, so
 * it also corrects the error of the layers before it.
 */
#ifndef LW_RUNTIME_TUNE_REFIT_H
#define LW_RUNTIME_TUNE_REFIT_H

#include "runtime/tune/regression.h"
#include "runtime/tune/stepper.h"

/* Asked between layers. False abandons the work. */
typedef bool lw_keep_going_fn(void *context);

/* A zeroed one may be released. */
typedef struct lw_refitter {
    lw_tuning_session *tuning;
    lw_unit_range range;
    lw_algebra algebra;
    lw_stepper teacher, student;
    lw_rounder rounder;
    /* For each layer: its own weights, rounded to int8, once a recipe has needed those. */
    const lw_fit **rounded;
    double dearest; /* in multiplies: the fit of a layer that has no knob of its own */
    lw_keep_going_fn *keep_going;
    void *context;
} lw_refitter;

lw_status lw_refitter_start(lw_refitter *refitter, lw_tuning_session *tuning, lw_unit_range range,
                            lw_keep_going_fn *keep_going, void *context, lw_error *err);
void lw_refitter_release(lw_refitter *refitter);

/* If fitting every layer would take longer, only cheap ones make up for the layers before them. */
void lw_refitter_limit(lw_refitter *refitter, double seconds);

/* The problem of fitting `op`, on the inputs of `student`'s next node, to `target`. */
lw_fit_problem lw_fit_problem_at(const lw_refitter *refitter, const lw_stepper *student,
                                 const lw_op *op, const float *target);

/*
 * The recipe's fits say which channels are kept, and are replaced by ones in `pool` or the
 * tuning's. `peer` is a
 * refitted recipe to share weights with, and may be NULL.
 */
lw_status lw_refit(lw_refitter *refitter, lw_recipe *recipe, const lw_recipe *peer, lw_pool *pool,
                   lw_error *err);

#endif
