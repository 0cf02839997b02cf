/* Choosing trials that are spread along the front, and measuring them on samples not yet seen. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/tune/handovers.h"
#include "runtime/tune/tuner.h"

static double timing_seconds(const lw_tuner *tuner, size_t finalists)
{
    const double limit = tuner->tuning.options.time_limit;
    return fmin(0.8 * (double)(finalists + 1), limit > 0 ? limit / 12 : INFINITY);
}

double lw_reporting_seconds(const lw_tuner *tuner, size_t finalists, double passes)
{
    const lw_tuning_session *tuning = &tuner->tuning;
    const double batch_seconds = tuner->unit_seconds * (double)lw_network_units(tuning->network) *
                                 tuning->untimed.thread_pool->team.size /
                                 tuning->session->thread_pool->team.size;
    return (1 + passes) * tuner->unit_seconds * (double)tuner->reporting.count +
           fmax(timing_seconds(tuner, finalists), 3 * (1 + passes) * batch_seconds) +
           (double)(finalists + 1) * lw_tuning_power_seconds(tuning) + lw_handover_seconds(tuning);
}

/* Evaluating it, in the baseline's time. Frames run one by one, beside the baseline's. */
static double passes_of(const lw_tuner *tuner, const lw_trial *trial)
{
    const double threads = tuner->tuning.untimed.thread_pool->team.size;
    return trial->recipe.reuse.is_on ? threads * (1.2 / trial->speedup + 0.3)
                                     : 1.1 / trial->speedup;
}

void lw_reserve_time_for_finalists(lw_tuner *tuner)
{
    const double limit = tuner->tuning.options.time_limit;
    size_t count = 1; /* for the next trial */
    double passes = 0.5;
    for (const lw_trial *t = tuner->trials; t < tuner->trials + tuner->trial_count; t++) {
        count += t->recipe.layers != NULL;
        passes += t->recipe.layers ? passes_of(tuner, t) : 0;
    }
    const size_t finalists = LW_MIN(count, LW_MOST_FINALISTS);
    const double seconds =
        1.2 * lw_reporting_seconds(tuner, finalists, passes * (double)finalists / (double)count);
    if (limit > 0 && tuner->reserves_time)
        tuner->search_end = tuner->tuning.started + limit - fmin(seconds, 0.45 * limit);
}

typedef struct candidate {
    const lw_trial *trial;
    bool is_out;
    size_t place; /* in the front; 0 until it is admitted */
} candidate;

typedef struct final_round {
    lw_tuner *tuner;
    /* By model, and then by speed. Since no trial dominates another, that is by distortion too. */
    candidate *candidates;
    size_t count;
    candidate **chosen;
    size_t chosen_count;
    lw_variant_plan variants[LW_MOST_FINALISTS];
    lw_tuned_front *front;
    lw_finalist nearest_miss; /* that more samples might admit; it has no recipe if there is none */
    lw_error *err;
} final_round;

static int by_model_and_speedup(const void *left, const void *right)
{
    const lw_trial *a = ((const candidate *)left)->trial;
    const lw_trial *b = ((const candidate *)right)->trial;
    if (a->recipe.model != b->recipe.model)
        return (uintptr_t)a->recipe.model < (uintptr_t)b->recipe.model ? -1 : 1;
    return (a->speedup > b->speedup) - (a->speedup < b->speedup);
}

/* The chosen trial at that place, if it is of the same model; else NULL. */
static const lw_trial *neighbour(const final_round *r, const lw_trial *trial, size_t place)
{
    return place < r->chosen_count && r->chosen[place]->trial->recipe.model == trial->recipe.model
               ? r->chosen[place]->trial
               : NULL;
}

/*
 * The area that the front loses without a chosen trial: its extra speedup, times the range of
 * distortion in which it is the best. Distortion is on a log scale, with a floor below which this
 * many samples cannot tell losses apart.
 */
static double worth_of(const final_round *r, size_t i)
{
    const lw_trial *trial = r->chosen[i]->trial;
    const lw_trial *slower = neighbour(r, trial, i - 1);
    const lw_trial *faster = neighbour(r, trial, i + 1);
    size_t last = i;
    while (neighbour(r, trial, last + 1))
        last++;
    const double gain = log(trial->speedup / (slower ? slower->speedup : 1));
    const double slight =
        r->chosen[last]->trial->evaluation.distortion / 50 + LW_HARMLESS_DISTORTION;
    const double own = trial->evaluation.distortion + slight;
    const double next = faster ? faster->evaluation.distortion + slight : 1.25 * own;
    const bool may_fail = trial->evaluation.loss > r->tuner->tuning.options.max_loss;
    return r->chosen[i]->place ? INFINITY : gain * log(next / own) * (may_fail ? 0.5 : 1);
}

/* All are planned at once. They share the model's own weights, but each packs its refitted ones. */
static bool has_too_many(const final_round *r)
{
    const size_t most_bytes = (size_t)1 << 30;
    const lw_tuning_session *tuning = &r->tuner->tuning;
    size_t bytes = 0;
    double passes = -1; /* the baseline has run */
    for (size_t i = 0; i < r->chosen_count; i++) {
        bytes += lw_pool_bytes(&r->chosen[i]->trial->pool);
        passes += r->chosen[i]->place ? 0 : passes_of(r->tuner, r->chosen[i]->trial);
    }
    const double left = tuning->options.time_limit - (lw_now() - tuning->started);
    return r->chosen_count > LW_MOST_FINALISTS || bytes > most_bytes ||
           (tuning->options.time_limit > 0 &&
            lw_reporting_seconds(r->tuner, r->chosen_count, passes) > left);
}

/* The next to measure, of as many as there is room and time for. NULL if those are all admitted. */
static candidate *choose_next(final_round *r)
{
    r->chosen_count = 0;
    for (candidate *c = r->candidates; c < r->candidates + r->count; c++)
        if (!c->is_out)
            r->chosen[r->chosen_count++] = c;
    while (r->chosen_count > LW_MAX(r->front->count - 1, 1) && has_too_many(r)) {
        size_t least = 0;
        for (size_t i = 1; i < r->chosen_count; i++)
            least = worth_of(r, i) < worth_of(r, least) ? i : least;
        r->chosen_count--;
        memmove(r->chosen + least, r->chosen + least + 1,
                (r->chosen_count - least) * sizeof(candidate *));
    }
    for (size_t i = 0; i < r->chosen_count; i++)
        if (!r->chosen[i]->place)
            return r->chosen[i];
    return NULL;
}

/* Once one fails, no rougher one of its model is tested, or luck would get some through. */
static lw_status test(final_round *r, candidate *next)
{
    lw_tuning_session *tuning = &r->tuner->tuning;
    const lw_recipe *recipe = &next->trial->recipe;
    lw_variant_plan *variant = &r->variants[r->front->count - 1];
    LW_TRY(lw_variant_plan_build(tuning, recipe, variant, r->err));
    const lw_finalist finalist = {recipe, lw_tuning_evaluate(tuning, variant, r->tuner->reporting),
                                  next->trial->speedup, 1};
    if (finalist.evaluation.high <= tuning->options.max_loss + 1e-9) {
        next->place = r->front->count++;
        r->front->points[next->place] = finalist;
        return LW_OK;
    }
    lw_variant_plan_release(variant);
    if (finalist.evaluation.loss < 0.9 * tuning->options.max_loss)
        r->nearest_miss = finalist;
    for (candidate *c = next;
         c < r->candidates + r->count && c->trial->recipe.model == recipe->model; c++)
        c->is_out = !c->place;
    return LW_OK;
}

static lw_status time_front(final_round *r)
{
    lw_tuning_session *tuning = &r->tuner->tuning;
    lw_tuned_front *front = r->front;
    lw_timing timings[1 + LW_MOST_FINALISTS];
    LW_TRY(lw_tuning_time(tuning, &tuning->baseline, r->variants, front->count - 1,
                          timing_seconds(r->tuner, front->count - 1), timings, r->err));
    double watts[1 + LW_MOST_FINALISTS];
    for (size_t i = 0; i < front->count; i++)
        watts[i] = lw_tuning_watts(tuning, i == 0 ? &tuning->baseline : &r->variants[i - 1]);
    for (size_t i = 0; i < front->count; i++) {
        const double on_frames = front->points[i].evaluation.speedup;
        timings[i].speedup = on_frames > 0 ? on_frames : timings[i].speedup;
        front->points[i].speedup = timings[i].speedup;
        front->points[i].energy =
            lw_tuning_energy_gain(tuning, timings[i].speedup, *watts, watts[i]);
    }
    front->baseline_ms = 1e3 * timings->seconds;
    return LW_OK;
}

static lw_status measure(final_round *r)
{
    lw_tuner *tuner = r->tuner;
    lw_tuning_record(&tuner->tuning, tuner->reporting);
    r->front->baseline_accuracy =
        lw_evaluator_baseline_accuracy(&tuner->tuning.evaluator, tuner->reporting);
    for (candidate *next = NULL; (next = choose_next(r));) {
        lw_tuning_keep_going(&tuner->tuning, "measuring the front",
                             0.9 + 0.05 * (double)r->front->count / (double)(r->chosen_count + 2));
        LW_TRY(test(r, next));
    }
    return time_front(r);
}

static bool is_outdone(const lw_tuned_front *front, const lw_finalist *own)
{
    for (const lw_finalist *f = front->points + 1; f < front->points + front->count; f++)
        if (f->speedup > own->speedup && f->energy > 0.95 * own->energy &&
            f->evaluation.loss < own->evaluation.loss + 0.01)
            return true;
    return false;
}

static int by_measured_speedup(const void *left, const void *right)
{
    const double a = ((const lw_finalist *)left)->speedup;
    const double b = ((const lw_finalist *)right)->speedup;
    return (a > b) - (a < b);
}

static void keep_front(lw_tuned_front *front)
{
    const double least_speedup = 1.01;
    lw_tuned_front all = *front;
    for (lw_finalist *f = all.points + 1; f < all.points + all.count; f++)
        for (const lw_finalist *other = all.points + 1; other < all.points + all.count; other++)
            if (other->recipe->model == f->recipe->model)
                lw_correct_for_choice(&f->evaluation, &other->evaluation);
    front->count = 1;
    for (const lw_finalist *f = all.points + 1; f < all.points + all.count; f++)
        if (f->speedup >= least_speedup && !is_outdone(&all, f))
            front->points[front->count++] = *f;
    qsort(front->points + 1, front->count - 1, sizeof *front->points, by_measured_speedup);
}

/* An interval narrows with the root of the number of samples. */
static void suggest_more_samples(const final_round *r)
{
    const lw_tuning_session *tuning = &r->tuner->tuning;
    const lw_evaluation *miss = &r->nearest_miss.evaluation;
    if (!r->nearest_miss.recipe ||
        r->nearest_miss.speedup <= r->front->points[r->front->count - 1].speedup)
        return;
    const double factor =
        pow((miss->high - miss->loss) / (tuning->options.max_loss - miss->loss), 2);
    const lw_unit_range used = r->tuner->reporting;
    const double more =
        (factor - 1) * (double)((used.first + used.count) * tuning->network->granule);
    lw_notify(&tuning->session->control.notices,
              "a config of about %.1fx is left out: it loses about %.2f, but perhaps %.2f. If that "
              "estimate holds, about %.0f more samples would admit it%s",
              r->nearest_miss.speedup, miss->loss, miss->high, 10 * ceil(more / 10),
              used.first + used.count < tuning->samples.units ? ", with the time to use them" : "");
}

lw_status lw_measure_finalists(lw_tuner *tuner, lw_tuned_front *out, lw_error *err)
{
    lw_pool *pool = &tuner->tuning.pool;
    final_round r = {tuner, lw_pool_alloc(pool, tuner->trial_count, sizeof(candidate)),
                     .chosen = lw_pool_alloc(pool, tuner->trial_count, sizeof(candidate *)),
                     .front = out, .err = err};
    if (!r.candidates || !r.chosen)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < tuner->trial_count; i++)
        if (tuner->trials[i].recipe.layers)
            r.candidates[r.count++].trial = &tuner->trials[i];
    qsort(r.candidates, r.count, sizeof *r.candidates, by_model_and_speedup);
    *out = (lw_tuned_front){.count = 1};
    const lw_status status = measure(&r);
    for (size_t i = 0; i < LW_MOST_FINALISTS; i++)
        lw_variant_plan_release(&r.variants[i]);
    LW_TRY(status);
    keep_front(out);
    suggest_more_samples(&r);
    return LW_OK;
}
