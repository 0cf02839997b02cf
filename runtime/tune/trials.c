/* Running a recipe for real, and keeping those that no other one beats. */
#include <math.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/tune/calibration.h"
#include "runtime/tune/tuner.h"
#include "runtime/variants/precision.h"

bool lw_tunes_precision(const lw_tuner *tuner, lw_precision precision)
{
    if (precision == LW_FP32)
        return true;
    /* A GPU runs integer knobs as fp16. Unlike on a CPU, HPVM has fp16 there too. */
    if (tuner->tuning.gpu && precision == LW_FP16)
        return tuner->knobs & (LW_TUNE_HALF | LW_TUNE_HPVM);
    if (tuner->tuning.gpu || precision == LW_TF32)
        return tuner->tuning.gpu && precision == LW_TF32 && tuner->knobs & LW_TUNE_HALF;
    if (precision == LW_FULL_INT8 && !tuner->tuning.session->cpu.full_int8)
        return false;
    return precision == LW_FP16
               ? tuner->knobs & LW_TUNE_HALF && tuner->tuning.session->cpu.gemm[LW_FP16]
               : tuner->knobs & LW_TUNE_INTEGERS;
}

double lw_optimistic_loss(const lw_evaluation *evaluation)
{
    return (evaluation->loss + evaluation->low) / 2;
}

static bool is_useless(const lw_tuner *tuner, const lw_trial *trial)
{
    const double least_speedup = 1.02;
    bool useless = trial->speedup < least_speedup ||
                   lw_optimistic_loss(&trial->evaluation) > tuner->tuning.options.max_loss;
    for (const lw_trial *o = tuner->trials; o < tuner->trials + tuner->trial_count; o++)
        useless |= o != trial && o->recipe.layers && o->recipe.model == trial->recipe.model &&
                   o->speedup >= trial->speedup &&
                   o->evaluation.distortion <= trial->evaluation.distortion;
    return useless;
}

lw_status lw_add_trial(lw_tuner *tuner, lw_trial *trial, lw_error *err)
{
    lw_trial *trials =
        lw_pool_grow(&tuner->tuning.pool, tuner->trials, tuner->trial_count, sizeof *trial);
    if (!trials)
        return lw_out_of_memory(err);
    tuner->trials = trials;
    trials[tuner->trial_count++] = *trial;
    trial->pool = (lw_pool){0};
    for (lw_trial *t = trials + tuner->trial_count; t-- > trials;) {
        if (t->recipe.layers && is_useless(tuner, t)) {
            lw_pool_release(&t->pool);
            t->recipe.layers = NULL;
        }
    }
    return LW_OK;
}

static bool recall(lw_tuner *tuner, lw_trial *trial)
{
    double v[4];
    if (!lw_tuner_recall(tuner, lw_tuner_key(tuner, "trial", &trial->recipe), v, LW_COUNT(v)))
        return false;
    trial->speedup = v[0];
    trial->evaluation = (lw_evaluation){.loss = v[1], .low = v[2], .distortion = v[3]};
    return true;
}

/* `reference` is `speedup` times as fast as the baseline. */
static lw_status measure(lw_tuner *tuner, lw_trial *trial, const lw_variant_plan *variant,
                         const lw_variant_plan *reference, double speedup, lw_error *err)
{
    if (recall(tuner, trial))
        return LW_OK;
    lw_timing timings[2] = {0};
    const double seconds = fmin(0.5, (tuner->search_end - tuner->tuning.started) / 100);
    const lw_evaluation e = trial->evaluation =
        lw_tuning_evaluate(&tuner->tuning, variant, tuner->choosing);
    LW_TRY(lw_tuning_outcome(&tuner->tuning, err));
    if (e.speedup == 0)
        LW_TRY(lw_tuning_time(&tuner->tuning, reference, variant, 1, seconds, timings, err));
    trial->speedup = e.speedup == 0 ? timings[1].speedup * speedup : e.speedup;
    lw_journal_note(tuner->journal, lw_tuner_key(tuner, "trial", &trial->recipe),
                    (double[]){trial->speedup, e.loss, e.low, e.distortion}, 4);
    return LW_OK;
}

static lw_status calibrate(lw_tuner *tuner, lw_error *err)
{
    const size_t enough = 16;
    if (tuner->levels)
        return LW_OK;
    tuner->levels =
        lw_pool_alloc(&tuner->tuning.pool, tuner->tuning.network->layers, sizeof *tuner->levels);
    return tuner->levels ? lw_calibrate_levels(
                               &tuner->refitter.student, &tuner->tuning,
                               (lw_unit_range){0, LW_MIN(tuner->refitter.range.count, enough)},
                               tuner->levels, err)
                         : lw_out_of_memory(err);
}

/* The same recipe with calibrated levels. `twin` gets no speedup unless they clearly pay. */
static lw_status try_levels(lw_tuner *tuner, const lw_trial *trial, const lw_variant_plan *variant,
                            lw_trial *twin, lw_error *err)
{
    const double least_gain = 1.03;
    const int most_credit = 4;
    LW_TRY(calibrate(tuner, err));
    if (!lw_recipe_copy(&twin->recipe, &twin->pool, &trial->recipe))
        return lw_out_of_memory(err);
    if (lw_set_levels_where_they_pay(variant, tuner->levels, &twin->recipe) == 0)
        return LW_OK;
    lw_variant_plan with_levels;
    lw_status status = lw_variant_plan_build(&tuner->tuning, &twin->recipe, &with_levels, err);
    if (status == LW_OK)
        status = measure(tuner, twin, &with_levels, variant, trial->speedup, err);
    lw_variant_plan_release(&with_levels);
    const bool pays = twin->speedup > least_gain * trial->speedup;
    tuner->levels_credit = pays ? most_credit : tuner->levels_credit - 1;
    twin->speedup = pays ? twin->speedup : 0;
    return status;
}

lw_status lw_measure_trial(lw_tuner *tuner, lw_trial *trial, lw_error *err)
{
    const bool has_base = tuner->base.plan != NULL;
    lw_variant_plan variant;
    lw_trial twin = {.size = LW_NONE};
    lw_status status = lw_variant_plan_build(&tuner->tuning, &trial->recipe, &variant, err);
    if (status == LW_OK)
        status = measure(tuner, trial, &variant, has_base ? &tuner->base : &tuner->tuning.baseline,
                         has_base ? tuner->base_speedup : 1, err);
    if (status == LW_OK && has_base && !trial->recipe.reuse.is_on && tuner->levels_credit > 0 &&
        !is_useless(tuner, trial) && lw_tuner_keep_going(tuner))
        status = try_levels(tuner, trial, &variant, &twin, err);
    lw_variant_plan_release(&variant);
    if (status == LW_OK)
        status = lw_add_trial(tuner, trial, err);
    if (status == LW_OK && twin.speedup > 0)
        status = lw_add_trial(tuner, &twin, err);
    lw_pool_release(&twin.pool);
    return status;
}

lw_status lw_run_trial(lw_tuner *tuner, lw_trial *trial, const lw_recipe *peer, lw_error *err)
{
    /* The journal has no weights, so a trial that is still of use is fitted again. */
    if (recall(tuner, trial) && is_useless(tuner, trial))
        return lw_add_trial(tuner, trial, err);
    if (tuner->knobs & LW_TUNE_REFIT)
        LW_TRY(lw_refit(&tuner->refitter, &trial->recipe, peer, &trial->pool, err));
    /* A refit that was cut short is of no use. */
    return lw_tuner_keep_going(tuner) ? lw_measure_trial(tuner, trial, err) : LW_OK;
}

static lw_status try_uniform_precision(lw_tuner *tuner, lw_precision precision, lw_trial *trial,
                                       lw_error *err)
{
    lw_tuning_session *tuning = &tuner->tuning;
    if (!lw_recipe_create(&trial->recipe, &trial->pool, tuning->network))
        return lw_out_of_memory(err);
    lw_set_precision_throughout(tuning->network, &trial->recipe, precision);
    LW_TRY(lw_variant_plan_build(tuning, &trial->recipe, &tuner->uniform[precision], err));
    tuning->lender = &tuner->uniform[precision];
    if (precision == LW_INT8 || precision == LW_FULL_INT8)
        lw_set_precision_where_it_pays(tuning->network, &trial->recipe, LW_INT8,
                                       precision == LW_FULL_INT8);
    return lw_measure_trial(tuner, trial, err);
}

lw_status lw_try_uniform_precisions(lw_tuner *tuner, lw_error *err)
{
    bool is_first = true;
    for (lw_precision p = LW_FP16; p < LW_PRECISIONS; p++) {
        if (!lw_tunes_precision(tuner, p) || (!is_first && !lw_tuner_keep_going(tuner)))
            continue;
        lw_trial trial = {.size = LW_NONE};
        const lw_status status = try_uniform_precision(tuner, p, &trial, err);
        lw_pool_release(&trial.pool);
        LW_TRY(status);
        is_first = false;
    }
    return LW_OK;
}
