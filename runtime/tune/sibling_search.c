/*
 * A sibling's knobs are judged against its own exact outputs, by a tuner of its own: its distance
 * from the first model would drown their effects. Only its finalists are measured against the
 * first.
 */
#include <math.h>

#include "base/timing.h"
#include "runtime/tune/tuner.h"

/* The exact sibling, as a trial of the first model's tuner. */
static lw_status measure_sibling(lw_tuner *tuner, const lw_model *model, lw_trial *trial,
                                 lw_error *err)
{
    lw_tuning_session *tuning = &tuner->tuning;
    lw_network *network = NULL;
    LW_TRY(lw_network_sibling(tuning->network, model, &network, err));
    if (!lw_recipe_create(&trial->recipe, &tuning->pool, network))
        return lw_out_of_memory(err);
    lw_variant_plan variant;
    lw_timing timings[2];
    lw_status status = lw_variant_plan_build(tuning, &trial->recipe, &variant, err);
    if (status == LW_OK) {
        trial->evaluation = lw_tuning_evaluate(tuning, &variant, tuner->choosing);
        status = lw_tuning_time(tuning, &tuning->baseline, &variant, 1, 0.5, timings, err);
    }
    lw_variant_plan_release(&variant);
    trial->speedup = status == LW_OK ? timings[1].speedup : 1;
    return status;
}

static lw_status adopt(lw_tuner *tuner, const lw_trial *exact, const lw_trial *own, lw_error *err)
{
    lw_trial trial = {
        .evaluation = own->evaluation, .speedup = exact->speedup * own->speedup, .size = LW_NONE};
    trial.evaluation.loss += exact->evaluation.loss;
    trial.evaluation.low += exact->evaluation.low;
    const lw_status status = lw_recipe_copy(&trial.recipe, &trial.pool, &own->recipe)
                                 ? lw_add_trial(tuner, &trial, err)
                                 : lw_out_of_memory(err);
    lw_pool_release(&trial.pool);
    return status;
}

static lw_status search_sibling(lw_tuner *tuner, lw_tuner *own, const lw_trial *exact,
                                const lw_tensor *samples, double end, lw_error *err)
{
    lw_tune_options options = tuner->tuning.options;
    options.batch = tuner->tuning.network->batch;
    options.on_notice = NULL;
    options.max_loss -= lw_optimistic_loss(&exact->evaluation);
    LW_TRY(lw_tuning_open(&own->tuning, exact->recipe.model, samples,
                          tuner->tuning.network->graph.input_count, &options, err));
    own->tuning.started = tuner->tuning.started;
    LW_TRY(lw_tuner_start(own, tuner, err));
    LW_TRY(lw_tuner_search(own, end, err));
    tuner->tuning.interrupted |= own->tuning.interrupted;
    for (const lw_trial *t = own->trials; t < own->trials + own->trial_count; t++)
        if (t->recipe.layers)
            LW_TRY(adopt(tuner, exact, t, err));
    return LW_OK;
}

/* A faster model needs less of the time. One that loses too much gets none. */
static double weight_of(lw_tuner *tuner, const lw_trial *exact)
{
    if (lw_optimistic_loss(&exact->evaluation) <= tuner->tuning.options.max_loss)
        return 1 / fmax(exact->speedup, 1);
    lw_notify(&tuner->tuning.session->control.notices,
              "%s is left out, since it loses about %.0f points; it must take its input scaled "
              "like the first model's",
              lw_model_describe(exact->recipe.model)->path, exact->evaluation.loss);
    return 0;
}

lw_status lw_search_siblings(lw_tuner *tuner, const lw_tensor *samples, double end, lw_error *err)
{
    const lw_tune_options *options = &tuner->tuning.options;
    lw_trial *exact = lw_pool_alloc(&tuner->tuning.pool, options->sibling_count, sizeof *exact);
    double *weights = lw_pool_alloc(&tuner->tuning.pool, options->sibling_count, sizeof *weights);
    if (!exact || !weights)
        return lw_out_of_memory(err);
    double left = 1;
    for (size_t i = 0; i < options->sibling_count; i++) {
        LW_TRY(measure_sibling(tuner, options->siblings[i], &exact[i], err));
        left += weights[i] = weight_of(tuner, &exact[i]);
    }
    for (size_t i = 0; i < options->sibling_count && !tuner->tuning.interrupted; i++) {
        if (weights[i] == 0)
            continue;
        const double share = weights[i] / left;
        lw_tuner own = {.knobs = tuner->knobs,
                        .journal = tuner->journal,
                        .model_number = i + 1,
                        .done = tuner->done,
                        .span = share * tuner->span};
        LW_TRY(adopt(tuner, &exact[i], &(lw_trial){.recipe = exact[i].recipe, .speedup = 1}, err));
        const lw_status status = search_sibling(tuner, &own, &exact[i], samples,
                                                lw_now() + share * (end - lw_now()), err);
        tuner->done += own.span;
        tuner->span -= own.span;
        left -= weights[i];
        lw_tuner_release(&own);
        if (status != LW_OK) {
            lw_error_prefix(err, "%s", lw_model_describe(options->siblings[i])->path);
            return status;
        }
    }
    return LW_OK;
}
