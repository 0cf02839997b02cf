/* Surveying the thresholds and margins of reuse, on the best configs that the other knobs have
 * given. */
#include <stdlib.h>

#include "base/arith.h"
#include "runtime/tune/tuner.h"

enum { MOST_BASES = 4 };

static int by_distortion(const void *left, const void *right)
{
    const double a = (*(const lw_trial *const *)left)->evaluation.distortion;
    const double b = (*(const lw_trial *const *)right)->evaluation.distortion;
    return (a > b) - (a < b);
}

/*
 * Copies of some trials' recipes, since better trials will replace them. The first is the fastest
 * that does no harm, and each further one is clearly faster.
 */
static lw_status choose_bases(lw_tuner *tuner, lw_pool *pool, lw_recipe *bases, size_t *count,
                              lw_error *err)
{
    const double clear_gain = 1.08;
    const lw_trial **trials = lw_pool_alloc(pool, tuner->trial_count, sizeof(const lw_trial *));
    if (!trials || !lw_recipe_create(bases, pool, tuner->tuning.network))
        return lw_out_of_memory(err);
    size_t live = 0;
    for (const lw_trial *t = tuner->trials; t < tuner->trials + tuner->trial_count; t++)
        if (t->recipe.layers && t->recipe.model == bases->model)
            trials[live++] = t;
    qsort((void *)trials, live, sizeof(const lw_trial *), by_distortion);
    *count = 1;
    double speedup = 1;
    for (size_t i = 0; i < live && *count < MOST_BASES; i++) {
        const bool is_harmless = trials[i]->evaluation.distortion <= 5 * LW_HARMLESS_DISTORTION;
        if (!is_harmless && trials[i]->speedup < clear_gain * speedup)
            continue;
        speedup = trials[i]->speedup;
        if (!lw_recipe_copy(is_harmless ? bases : &bases[(*count)++], pool, &trials[i]->recipe))
            return lw_out_of_memory(err);
    }
    return LW_OK;
}

/* Thresholds rise until the loss is too great. */
static lw_status climb(lw_tuner *tuner, const lw_recipe *base, size_t margin, lw_error *err)
{
    static const double thresholds[] = {2, 3, 5, 8, 12, 18, 28, 45};
    for (size_t i = 0; i < LW_COUNT(thresholds) && lw_tuner_keep_going(tuner); i++) {
        lw_trial trial = {.size = LW_NONE};
        const bool copied = lw_recipe_copy(&trial.recipe, &trial.pool, base);
        trial.recipe.reuse = (lw_reuse){true, thresholds[i], margin};
        const lw_status status =
            copied ? lw_measure_trial(tuner, &trial, err) : lw_out_of_memory(err);
        lw_pool_release(&trial.pool);
        LW_TRY(status);
        lw_reserve_time_for_finalists(tuner);
        if (lw_optimistic_loss(&trial.evaluation) > tuner->tuning.options.max_loss)
            break;
    }
    return LW_OK;
}

lw_status lw_search_reuse(lw_tuner *tuner, lw_error *err)
{
    static const size_t margins[] = {1, 0, 2}; /* likeliest first */
    lw_pool pool = {0};
    lw_recipe bases[MOST_BASES];
    size_t count = 0;
    tuner->stage = "trying reuse between frames";
    lw_status status = choose_bases(tuner, &pool, bases, &count, err);
    for (size_t i = 0; status == LW_OK && i < count * LW_COUNT(margins); i++)
        status = climb(tuner, &bases[i / LW_COUNT(margins)], margins[i % LW_COUNT(margins)], err);
    lw_pool_release(&pool);
    return status;
}
