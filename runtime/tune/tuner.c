/* One model's search: how it divides its samples and its time, and its stages. */
#include "runtime/tune/tuner.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/hash.h"
#include "base/timing.h"

bool lw_tuner_keep_going(lw_tuner *tuner)
{
    tuner->is_cut_short = lw_now() >= tuner->search_end;
    return lw_tuning_keep_going(&tuner->tuning, tuner->stage,
                                tuner->done + tuner->span * tuner->share) &&
           !tuner->is_cut_short;
}

uint64_t lw_tuner_key(const lw_tuner *tuner, const char *kind, const lw_recipe *recipe)
{
    uint64_t key = lw_hash_bytes(LW_HASH_START, kind, strlen(kind));
    key = lw_hash_bytes(key, &tuner->model_number, sizeof tuner->model_number);
    for (size_t layer = 0; recipe && layer < tuner->tuning.network->layers; layer++)
        key = lw_hash_bytes(key, &recipe->layers[layer].knobs, sizeof(lw_knobs));
    if (!recipe)
        return key;
    const double reuse[] = {recipe->reuse.is_on, recipe->reuse.threshold,
                            (double)recipe->reuse.margin};
    return lw_hash_bytes(lw_hash_bytes(key, reuse, sizeof reuse), &recipe->input,
                         sizeof recipe->input);
}

bool lw_tuner_recall(lw_tuner *tuner, uint64_t key, double *out, size_t count)
{
    const lw_numbers found = lw_journal_find(tuner->journal, key, &tuner->tuning.pool);
    const bool fits = found.values && found.count == count;
    if (fits)
        memcpy(out, found.values, count * sizeof *out);
    return fits;
}

static bool keep_going_refitting(void *tuner)
{
    return lw_tuner_keep_going(tuner);
}

/* Two networks are held at once, each with a few of its largest values. */
static size_t units_that_fit_memory(const lw_graph *graph)
{
    const size_t budget = (size_t)3 << 29;
    const size_t values_held = 6;
    size_t largest = 1;
    for (size_t i = 0; i < graph->value_count; i++)
        largest = LW_MAX(largest, graph->values[i].data ? 1 : lw_value_bytes(&graph->values[i]));
    return LW_MAX(budget / (values_held * largest), 1);
}

/* Fitting and searching need few samples. The reported loss needs many, and gets all the rest. */
static lw_status split_samples(lw_tuner *tuner, const lw_tuner *first, lw_error *err)
{
    const size_t most = 400;
    lw_tuning_session *tuning = &tuner->tuning;
    const size_t units = tuning->samples.units;
    if (units < 4)
        return lw_fail(err, LW_INVALID,
                       "tuning needs separate samples to fit, to choose and to report on, so at "
                       "least %zu and better some hundreds, not %zu",
                       4 * tuning->network->granule, units * tuning->network->granule);
    size_t fitting = first ? first->choosing.first : LW_MIN(lw_ceil_div(units, 5), most);
    fitting = LW_MIN(fitting, units_that_fit_memory(&tuning->network->graph));
    fitting = tuner->knobs & (LW_TUNE_REFIT | LW_TUNE_LEVELS) ? fitting : 0;
    const size_t choosing =
        LW_MIN(LW_MAX(units / (tuning->options.sequence ? 5 : 8), LW_MIN(units / 4, 16)), most);
    tuner->choosing = first ? first->choosing : (lw_unit_range){fitting, choosing};
    tuner->reporting.first = tuner->choosing.first + tuner->choosing.count;
    tuner->reporting.count = units - tuner->reporting.first;
    return lw_refitter_start(&tuner->refitter, tuning, (lw_unit_range){0, fitting},
                             keep_going_refitting, tuner, err);
}

static void shorten(size_t *count, double affordable, size_t fewest)
{
    if (affordable < (double)*count)
        *count = LW_MIN(LW_MAX((size_t)affordable, fewest), *count);
}

/* Uses fewer samples where a pass would take too long. A resumed tuning keeps to its earlier ones.
 */
static void shorten_ranges(lw_tuner *tuner)
{
    const lw_tuning_session *tuning = &tuner->tuning;
    const double limit = tuning->options.time_limit > 0 ? tuning->options.time_limit : INFINITY;
    const double units = limit / tuner->unit_seconds;
    const double enough = lw_evaluator_counts_decisions(&tuning->evaluator) ? 48 : 8;
    size_t *const counts[] = {&tuner->refitter.range.count, &tuner->choosing.count,
                              &tuner->comparing.count};
    double affordable[] = {units / 150, units / 100,
                           fmin(fmax(0.1 / tuner->unit_seconds, enough),
                                units / 16 / (double)tuning->network->layers)};
    const uint64_t key = lw_tuner_key(tuner, "ranges", NULL);
    if (!lw_tuner_recall(tuner, key, affordable, LW_COUNT(affordable))) {
        for (size_t i = 0; i < LW_COUNT(affordable); i++)
            affordable[i] = fmin(affordable[i], 1e6);
        lw_journal_note(tuner->journal, key, affordable, LW_COUNT(affordable));
    }
    tuner->comparing = (lw_unit_range){tuner->choosing.first, 256};
    for (size_t i = 0; i < LW_COUNT(counts); i++)
        shorten(counts[i], affordable[i], counts[i] == &tuner->choosing.count ? 16 : 8);
    tuner->comparing.count =
        LW_MIN(lw_round_up(tuner->comparing.count, tuning->step), tuner->choosing.count);
    shorten(&tuner->reporting.count, units / 15, 32);
    lw_refitter_limit(&tuner->refitter, limit / 100);
}

lw_status lw_tuner_start(lw_tuner *tuner, const lw_tuner *first, lw_error *err)
{
    lw_tuning_session *tuning = &tuner->tuning;
    if (tuning->network->layers == 0)
        return lw_fail(err, LW_INVALID, "%s has no convolution or product to tune",
                       lw_model_describe(tuning->network->model)->path);
    LW_TRY(split_samples(tuner, first, err));
    lw_recipe exact;
    if (!lw_recipe_create(&exact, &tuning->pool, tuning->network))
        return lw_out_of_memory(err);
    LW_TRY(lw_variant_plan_build(tuning, &exact, &tuning->baseline, err));
    const lw_unit_range few = {tuner->choosing.first, LW_MIN(tuning->step, tuner->choosing.count)};
    tuner->unit_seconds = INFINITY;
    for (int turn = 0; turn < 2; turn++) {
        const double start = lw_now();
        lw_tuning_record(tuning, few);
        tuner->unit_seconds = fmin(tuner->unit_seconds, (lw_now() - start) / (double)few.count);
    }
    shorten_ranges(tuner);
    lw_tuning_record(tuning, tuner->choosing);
    return lw_tuning_calibrate(tuning, tuner->choosing, tuner->reporting.count, err);
}

lw_status lw_tuner_search(lw_tuner *tuner, double end, lw_error *err)
{
    /* Reuse gains most, and is tried last, on what the other knobs have given. */
    const bool reuses =
        tuner->tuning.options.sequence && tuner->knobs & LW_TUNE_REUSE && !tuner->tuning.gpu;
    tuner->search_end = reuses ? lw_now() + (end - lw_now()) * 0.4 : end;
    tuner->reserves_time = !reuses && tuner->model_number == 0;
    tuner->levels_credit = tuner->knobs & LW_TUNE_LEVELS ? 2 : 0;
    tuner->stage = "measuring each knob";
    LW_TRY(lw_try_uniform_precisions(tuner, err));
    if (lw_tuner_keep_going(tuner))
        LW_TRY(lw_analyse_sizes_and_precisions(tuner, err));
    if (lw_tuner_keep_going(tuner))
        LW_TRY(lw_analyse_layers(tuner, err));
    tuner->stage = "trying combinations";
    if (lw_tuner_keep_going(tuner))
        LW_TRY(lw_search(tuner, err));
    lw_refitter_release(&tuner->refitter);
    if (reuses) {
        tuner->search_end = end;
        tuner->reserves_time = tuner->model_number == 0;
        LW_TRY(lw_search_reuse(tuner, err));
    }
    return lw_tuning_outcome(&tuner->tuning, err);
}

void lw_tuner_release(lw_tuner *tuner)
{
    for (size_t i = 0; i < tuner->trial_count; i++)
        lw_pool_release(&tuner->trials[i].pool);
    lw_refitter_release(&tuner->refitter);
    lw_variant_plan_release(&tuner->base);
    for (size_t i = LW_PRECISIONS; i-- > 0;)
        lw_variant_plan_release(&tuner->uniform[i]);
    lw_tuning_close(&tuner->tuning);
}
