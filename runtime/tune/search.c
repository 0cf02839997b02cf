/*
 * Running the most promising combinations for real. The search climbs through speedups in wide
 * steps until the loss is too great, and then fills in the gaps, so that it can stop at any time.
 * What each trial shows corrects the predictions near it.
 */
#include <float.h>
#include <math.h>

#include "base/arith.h"
#include "runtime/tune/tuner.h"

/* The trial at this size whose predicted time is nearest; NULL if there is none. */
static const lw_trial *nearest_trial(const lw_tuner *tuner, size_t size, double time,
                                     bool with_recipe)
{
    const lw_trial *nearest = NULL;
    for (const lw_trial *t = tuner->trials; t < tuner->trials + tuner->trial_count; t++)
        if (t->size == size && (t->recipe.layers || !with_recipe) &&
            (!nearest || fabs(t->predicted_time - time) < fabs(nearest->predicted_time - time)))
            nearest = t;
    return nearest;
}

typedef struct search {
    lw_tuner *tuner;
    lw_path *paths; /* for each size */
    lw_error *err;
} search;

static lw_status run_trial(search *s, lw_trial *trial)
{
    lw_tuner *tuner = s->tuner;
    if (!lw_recipe_create(&trial->recipe, &trial->pool, tuner->tuning.network))
        return lw_out_of_memory(s->err);
    LW_TRY(lw_path_recipe(tuner, &s->paths[trial->size], trial->step, &trial->recipe, s->err));
    LW_TRY(lw_set_size(tuner, &tuner->sizes[trial->size], &trial->recipe, s->err));
    const lw_trial *peer = nearest_trial(tuner, trial->size, trial->predicted_time, true);
    return lw_run_trial(tuner, trial, peer ? &peer->recipe : NULL, s->err);
}

typedef struct prospect {
    size_t step; /* LW_NONE if the speedup is out of reach */
    double distortion;
} prospect;

static prospect prospect_at(const search *s, size_t size, double speedup)
{
    const lw_path *path = &s->paths[size];
    const lw_trial *guide = nearest_trial(s->tuner, size, 1 / speedup, false);
    const double time_factor = guide ? 1 / (guide->speedup * guide->predicted_time) : 1;
    size_t step = 0;
    while (step < path->count && path->steps[step].time * time_factor > 1 / speedup)
        step++;
    const bool falls_short = step == path->count;
    if (falls_short && path->steps[--step].time * time_factor > 1.25 / speedup)
        return (prospect){LW_NONE, INFINITY};

    const double as_good_as_free = 1.02 * path->steps[step].distortion + LW_HARMLESS_DISTORTION;
    while (step + 1 < path->count && path->steps[step + 1].distortion <= as_good_as_free)
        step++;
    guide = nearest_trial(s->tuner, size, path->steps[step].time, false);

    const double distortion_factor =
        guide ? (guide->evaluation.distortion + LW_HARMLESS_DISTORTION) /
                    (guide->predicted_distortion + LW_HARMLESS_DISTORTION)
              : 1;
    /* A path that ends just short of the speedup is tried only if no other reaches it. */
    return (prospect){step,
                      falls_short ? FLT_MAX : path->steps[step].distortion * distortion_factor};
}

static const lw_trial *find_trial(const lw_tuner *tuner, size_t size, size_t step)
{
    for (const lw_trial *t = tuner->trials; t < tuner->trials + tuner->trial_count; t++)
        if (t->size == size && t->step == step)
            return t;
    return NULL;
}

/* A trial that is as fast already, and no worse than the prospect. NULL if there is none. */
static const lw_trial *find_better(const lw_tuner *tuner, double speedup, double distortion)
{
    for (const lw_trial *t = tuner->trials; t < tuner->trials + tuner->trial_count; t++)
        if (t->recipe.layers && t->recipe.model == tuner->tuning.network->model &&
            t->speedup >= 1.03 * speedup &&
            t->evaluation.distortion <= distortion + 5 * LW_HARMLESS_DISTORTION)
            return t;
    return NULL;
}

/* Tries each input size whose predicted distortion at this speedup is near the least. */
static lw_status try_speedup(search *s, double speedup, double leniency, double *least_loss)
{
    lw_tuner *tuner = s->tuner;
    *least_loss = INFINITY;
    for (size_t size = 0; size < tuner->size_count && lw_tuner_keep_going(tuner); size++) {
        const prospect own = prospect_at(s, size, speedup);
        double best = INFINITY;
        for (size_t other = 0; other < tuner->size_count; other++)
            best = fmin(best, prospect_at(s, other, speedup).distortion);
        if (own.step == LW_NONE || own.distortion > leniency * best)
            continue;
        const lw_path_step *step = &s->paths[size].steps[own.step];
        const lw_trial *better = find_better(tuner, fmax(speedup, 1 / step->time), own.distortion);
        if (better && better->size == LW_NONE && own.distortion < FLT_MAX) {
            *least_loss = fmin(*least_loss, lw_optimistic_loss(&better->evaluation));
            continue;
        }
        if (!find_trial(tuner, size, own.step)) {
            lw_trial trial = {.size = size,
                              .step = own.step,
                              .predicted_time = step->time,
                              .predicted_distortion = step->distortion};
            const lw_status status = run_trial(s, &trial);
            lw_pool_release(&trial.pool);
            LW_TRY(status);
            lw_reserve_time_for_finalists(tuner);
        }
        const lw_trial *trial = find_trial(tuner, size, own.step);
        *least_loss = fmin(*least_loss, trial ? lw_optimistic_loss(&trial->evaluation) : INFINITY);
    }
    return LW_OK;
}

/* Speedups are powers of the finest step. */
enum { WIDEST_STRIDE = 8, HIGHEST_LEVEL = 160 };
static const double finest_step = 1.03;

static lw_status climb(search *s)
{
    lw_tuner *tuner = s->tuner;
    const double first_share = tuner->share;
    int ceiling = HIGHEST_LEVEL;
    int tried = 0;
    for (int stride = WIDEST_STRIDE; stride > 0; stride /= 2) {
        const bool is_first = stride == WIDEST_STRIDE;
        for (int level = stride; level < ceiling; level += is_first ? stride : 2 * stride) {
            double loss = 0;
            LW_TRY(try_speedup(s, pow(finest_step, level), stride > 1 ? 1.3 : 1.05, &loss));
            /* The finest steps are only for small losses, since those configs run most batches. */
            const double max_loss = tuner->tuning.options.max_loss;
            if (stride == 1 ? loss > fmax(max_loss / 4, fmin(max_loss, 2)) && isfinite(loss)
                            : loss > max_loss && (is_first || ceiling - level <= stride))
                ceiling = level;
            const double done = (double)++tried / LW_MIN(ceiling + WIDEST_STRIDE, 48);
            tuner->share = fmax(tuner->share, first_share + (1 - first_share) * fmin(done, 1));
        }
    }
    return LW_OK;
}

lw_status lw_search(lw_tuner *tuner, lw_error *err)
{
    lw_pool *pool = &tuner->tuning.pool;
    search s = {tuner, lw_pool_alloc(pool, tuner->size_count, sizeof(lw_path)), err};
    if (!s.paths)
        return lw_out_of_memory(err);
    for (size_t size = 0; size < tuner->size_count; size++)
        LW_TRY(lw_predict_path(tuner, size, pool, &s.paths[size], err));
    lw_reserve_time_for_finalists(tuner);
    return climb(&s);
}
