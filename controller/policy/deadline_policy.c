/* The deadline policy, and its decisions between the rounds of a batch. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"
#include "controller/policy/deadline_state.h"

/* A share of the time still to run that is kept free for drift in the load. */
static const double drift_margin = 0.03;

/* Without dry runs, the first candidate is tried again after this many batches under others. */
enum { FIRST_PROBE_BATCHES = 7 };

/* Without dry runs, the first candidate is kept unless more than this share would be late. */
static const double tolerated_miss_rate = 0.1;

/* A clock that stays low for two late batches is treated as capped, for this many batches. */
enum { CAPPED_BATCHES = 300 };

lw_status lw_deadline_policy_create(const lw_candidate *candidates, size_t count, double clock_hz,
                                    lw_deadline_policy **out, lw_error *err)
{
    assert(count > 0);
    *out = NULL;
    lw_deadline_policy *policy = calloc(1, sizeof *policy);
    if (!policy)
        return lw_out_of_memory(err);
    policy->count = count;
    policy->max_loss = INFINITY;
    policy->probe_batches = FIRST_PROBE_BATCHES;
    policy->miss_rate = LW_DEFAULT_MISS_RATE;
    policy->loss_bounds = lw_pool_alloc(&policy->pool, count, sizeof *policy->loss_bounds);
    policy->candidates = lw_pool_copy(&policy->pool, candidates, count, sizeof *candidates);
    policy->last_run = lw_pool_alloc(&policy->pool, count, sizeof *policy->last_run);
    lw_config_timing *timings = lw_pool_alloc(&policy->pool, count, sizeof *timings);
    if (!policy->candidates || !policy->last_run || !policy->loss_bounds || !timings) {
        lw_deadline_policy_destroy(policy);
        return lw_out_of_memory(err);
    }
    for (size_t i = 0; i < count; i++) {
        policy->loss_bounds[i] = fmax(candidates[i].loss, candidates[i].bound);
        timings[i].cost = fmax(candidates[i].seconds, 1e-12);
        timings[i].guess_weight = candidates[i].is_guess ? 1 : 0;
        /* A gain in accuracy is chance, and no reason to leave the first config. */
        policy->candidates[i].loss = fmax(candidates[i].loss - candidates[0].loss, 0);
    }
    lw_forecast_start(&policy->forecast, timings, count, clock_hz);
    *out = policy;
    return LW_OK;
}

void lw_deadline_policy_destroy(lw_deadline_policy *policy)
{
    if (policy)
        lw_pool_release(&policy->pool);
    free(policy);
}

void lw_deadline_policy_set_limits(lw_deadline_policy *policy, double max_loss, double miss_rate)
{
    policy->max_loss = max_loss;
    policy->miss_rate = miss_rate;
}

void lw_deadline_policy_set_sections(lw_deadline_policy *policy, lw_sections sections)
{
    policy->sections = sections;
    policy->reserve = drift_margin / 4;
}

const lw_route *lw_deadline_policy_route(const lw_deadline_policy *policy)
{
    return &policy->route;
}

lw_delays lw_deadline_policy_delays(const lw_deadline_policy *policy)
{
    return policy->delays;
}

void lw_deadline_policy_note_move(lw_deadline_policy *policy)
{
    const lw_stall last = policy->stalls.recent[0];
    policy->stalls =
        (lw_stalls){{last}, LW_MIN(policy->stalls.count, 1), policy->stalls.work_since};
    policy->pace.odd = policy->pace.steady;
    policy->pace.steady.seconds = fmin(policy->pace.steady.seconds, policy->pace.steady.unloaded);
}

lw_forecast *lw_deadline_policy_forecast(lw_deadline_policy *policy)
{
    return &policy->forecast;
}

size_t lw_deadline_policy_config(const lw_deadline_policy *policy, size_t candidate)
{
    return policy->candidates[candidate].config;
}

double lw_deadline_policy_least_seconds(const lw_deadline_policy *policy, double clock_hz)
{
    double least = INFINITY;
    for (size_t i = 0; i < policy->count; i++)
        least = lw_is_allowed(policy, i)
                    ? fmin(least, lw_forecast_unloaded(&policy->forecast, i, clock_hz))
                    : least;
    return least * fmin(lw_forecast_load(&policy->forecast), 1);
}

double lw_deadline_policy_unloaded_seconds(const lw_deadline_policy *policy)
{
    const size_t candidate = policy->pending.config;
    const double share =
        policy->is_in_sections
            ? policy->sections.list[policy->candidates[candidate].config][policy->section].share
            : 1;
    return share * policy->work * policy->frame_work *
           lw_forecast_unloaded(&policy->forecast, candidate, policy->pending.clock_hz);
}

void lw_deadline_policy_start_batch(lw_deadline_policy *policy)
{
    policy->batch++;
    policy->rounds_in_batch = 0;
    policy->had_dry_run = policy->is_in_sections = false;
    policy->route = (lw_route){0};
    policy->delays = (lw_delays){0};
    const double level = fmin(policy->miss_rate * pow(4, policy->spare_misses), 0.5);
    policy->overrun = lw_forecast_overrun(&policy->forecast, level);
}

/* Only the last round's overrun needs a margin: an earlier one is answered by the next decision. */
static double time_needed(const lw_deadline_policy *policy, size_t candidate, const lw_progress *at)
{
    /* Each frame has other tiles, so its time is less certain than past errors show. */
    const double margin = drift_margin + (at->frame_works ? 0.08 : 0);
    const double samples = (double)at->samples_left * (1 + margin) +
                           (double)LW_MIN(at->round, at->samples_left) * policy->overrun;
    const double seconds = policy->candidates[candidate].seconds;
    const bool may_stall =
        seconds * (double)at->round > policy->miss_rate * policy->stalling.spacing;
    return seconds * samples + (may_stall ? policy->stalling.margin : 0);
}

/* The next faster corner of the lower convex hull of (time, loss); `from` if there is none. */
static size_t next_on_hull(const lw_deadline_policy *policy, size_t from)
{
    const lw_candidate *here = &policy->candidates[from];
    size_t best = from;
    double best_slope = INFINITY;
    for (size_t i = 0; i < policy->count; i++) {
        const lw_candidate *other = &policy->candidates[i];
        if (other->seconds >= here->seconds || !lw_is_allowed(policy, i))
            continue;
        const double slope = (other->loss - here->loss) / (here->seconds - other->seconds);
        if (slope < best_slope ||
            (slope == best_slope && other->seconds < policy->candidates[best].seconds)) {
            best = i;
            best_slope = slope;
        }
    }
    return best;
}

/*
 * The most accurate corner that fits all the samples left. It runs until the time that it saves
 * lets its slower neighbour fit. So a batch mixes two neighbours, and runs the slower one last,
 * when a faster one is still there to fall back on.
 */
static size_t choose_on_hull(const lw_deadline_policy *policy, const lw_progress *at)
{
    size_t corner = 0;
    while (time_needed(policy, corner, at) > at->deadline - at->elapsed) {
        const size_t next = next_on_hull(policy, corner);
        if (next == corner)
            break;
        corner = next;
    }
    return corner;
}

/* A last round cannot mix, so a config above the hull may be the best that fits. */
static size_t choose_for_last_round(const lw_deadline_policy *policy, const lw_progress *at)
{
    size_t best = choose_on_hull(policy, at);
    for (size_t i = 0; i < policy->count; i++) {
        /* Discount a stale timing, or one bad measurement could rule its config out for ever. */
        const double discount = lw_is_stale(policy, i) ? 0.9 : 1;
        if (policy->candidates[i].loss < policy->candidates[best].loss &&
            lw_is_allowed(policy, i) &&
            discount * time_needed(policy, i, at) <= at->deadline - at->elapsed)
            best = i;
    }
    return best;
}

/* A stale candidate that could run before `chosen` with time to spare; else `chosen`. */
static size_t choose_dry_run(const lw_deadline_policy *policy, const lw_progress *at, size_t chosen)
{
    const double caution = 1.5;
    const double spare = at->deadline - at->elapsed - time_needed(policy, chosen, at);
    for (size_t i = 0; !policy->had_dry_run && i < policy->count; i++)
        if (i != chosen && lw_is_allowed(policy, i) && lw_is_stale(policy, i) &&
            caution * time_needed(policy, i, at) < spare)
            return i;
    return chosen;
}

/*
 * Without dry runs, only the config that runs is ever timed. If that one is slower than believed,
 * it looks like load, which would keep the first candidate out for good. So run the first whenever
 * it usually fits, and probe it when only the load estimate is against it.
 */
static size_t prefer_first(lw_deadline_policy *policy, const lw_progress *at, size_t chosen)
{
    const lw_forecast *forecast = &policy->forecast;
    const double each = (at->deadline - at->elapsed) / (double)at->samples_left;
    const double overrun =
        lw_forecast_overrun(forecast, fmax(policy->miss_rate, tolerated_miss_rate));
    if (chosen == 0 || policy->candidates[0].seconds * (1 + overrun) <= each) {
        policy->probe_batches = FIRST_PROBE_BATCHES;
        return 0;
    }
    policy->is_probing = policy->batch - policy->last_run[0] > policy->probe_batches &&
                         policy->work * lw_forecast_unloaded(forecast, 0, at->clock_hz) <= each;
    if (!policy->is_probing)
        return chosen;
    /* Under a real load each probe is late, so they grow rare. */
    policy->probe_batches = LW_MIN(4 * policy->probe_batches, (size_t)LW_STALE_BATCHES);
    return 0;
}

static lw_frame_work frame_work_of(const lw_deadline_policy *policy, size_t candidate,
                                   const lw_progress *at)
{
    return at->frame_works ? at->frame_works[policy->candidates[candidate].config]
                           : (lw_frame_work){1, 1};
}

/* If `chosen` would be late: the fastest candidate that can leave tiles to later frames. */
static size_t choose_to_defer(const lw_deadline_policy *policy, const lw_progress *at,
                              size_t chosen)
{
    if (time_needed(policy, chosen, at) <= at->deadline - at->elapsed)
        return chosen;
    double fastest = INFINITY;
    for (size_t i = 0; i < policy->count; i++) {
        const lw_frame_work work = frame_work_of(policy, i, at);
        if (work.least < work.wanted && lw_is_allowed(policy, i) &&
            policy->candidates[i].seconds < fastest) {
            fastest = policy->candidates[i].seconds;
            chosen = i;
        }
    }
    return chosen;
}

static void update_forecasts(lw_deadline_policy *policy, const lw_progress *progress)
{
    policy->stalling = lw_stalls_forecast(&policy->stalls);
    policy->work = progress->work > 0 ? progress->work : 1;
    const double load = lw_forecast_load(&policy->forecast) * (1 + policy->stalling.per_work);
    for (size_t i = 0; i < policy->count; i++)
        policy->candidates[i].seconds =
            policy->work * frame_work_of(policy, i, progress).wanted * load *
            lw_forecast_unloaded(&policy->forecast, i, progress->clock_hz);
}

static void expect_round(lw_deadline_policy *policy, size_t candidate, const lw_progress *progress)
{
    policy->is_decisive = false;
    policy->last_run[candidate] = policy->batch;
    policy->pending = (lw_observation){.config = candidate, .clock_hz = progress->clock_hz};
    policy->round = progress->round;
    policy->frame_work = frame_work_of(policy, candidate, progress).wanted;
    policy->time_left = progress->deadline - progress->elapsed;
    /*
     * A batch of several rounds fills its time, which keeps the clock up. A single round does not:
     * if it took a cheaper config at each fall of the clock, the lighter load would make the
     * governor lower the clock again.
     */
    const bool is_whole = policy->rounds_in_batch == 0 && progress->samples_left <= progress->round;
    if (is_whole && policy->batch >= policy->capped_until)
        policy->pending.idle_hz = progress->idle_hz;
}

/* What the conditions add to the first candidate's time. It keeps the worst of the batch. */
static void note_delays(lw_deadline_policy *policy, const lw_progress *at, double load)
{
    const lw_forecast *forecast = &policy->forecast;
    lw_delays *d = &policy->delays;
    if (d->quiet == 0) {
        const double samples = policy->work * (double)at->samples_left;
        d->quiet = samples * lw_forecast_unloaded(forecast, 0, 0);
        d->clock = samples * lw_forecast_unloaded(forecast, 0, at->clock_hz) - d->quiet;
        d->fastest_share = 1;
        for (size_t i = 0; i < policy->count; i++)
            if (lw_is_allowed(policy, i))
                d->fastest_share = fmin(d->fastest_share, frame_work_of(policy, i, at).least *
                                                              forecast->timings[i].cost /
                                                              forecast->timings[0].cost);
    }
    d->load = fmax(d->load, (d->quiet + d->clock) * (load - 1));
    d->stalls = fmax(d->stalls, (d->quiet + d->clock) * load * policy->stalling.per_work);
}

static lw_decision decide_section(lw_deadline_policy *policy, const lw_progress *at)
{
    const bool is_first = policy->route.length == 0;
    bool is_decisive = false;
    const size_t chosen = lw_decide_section(policy, at, &is_decisive);
    const size_t next = is_first ? choose_dry_run(policy, at, chosen) : chosen;
    note_delays(policy, at, lw_pace_feared_load(&policy->pace));
    expect_round(policy, next, at);
    policy->is_in_sections = next == chosen;
    policy->is_decisive = is_decisive && next == chosen;
    policy->had_dry_run |= next != chosen;
    policy->route.length = next == chosen ? policy->route.length : 0;
    return (lw_decision){.config = policy->candidates[next].config,
                         .is_dry_run = next != chosen,
                         .out_of_reach =
                             is_first && policy->candidates[chosen].seconds > at->deadline,
                         .is_section = next == chosen,
                         .section = policy->section};
}

lw_decision lw_deadline_policy_decide(lw_deadline_policy *policy, const lw_progress *progress)
{
    update_forecasts(policy, progress);
    if (progress->in_sections && policy->sections.count > 0)
        return decide_section(policy, progress);
    note_delays(policy, progress, lw_forecast_load(&policy->forecast));
    const bool last = progress->samples_left <= progress->round;
    size_t chosen =
        last ? choose_for_last_round(policy, progress) : choose_on_hull(policy, progress);
    policy->is_probing = false;
    if (progress->frame_works)
        chosen = choose_to_defer(policy, progress, chosen);
    else if (!progress->allows_dry_runs)
        chosen = prefer_first(policy, progress, chosen);
    const size_t next = last && progress->allows_dry_runs && !progress->frame_works
                            ? choose_dry_run(policy, progress, chosen)
                            : chosen;
    policy->had_dry_run |= next != chosen;
    expect_round(policy, next, progress);

    policy->is_decisive = last && next == chosen && next_on_hull(policy, chosen) != chosen;
    const lw_frame_work work = frame_work_of(policy, chosen, progress);
    const double least = policy->candidates[chosen].seconds * (double)progress->samples_left *
                         work.least / work.wanted;
    return (lw_decision){
        .config = policy->candidates[next].config,
        .is_dry_run = next != chosen,
        .out_of_reach = policy->rounds_in_batch == 0 && least > progress->deadline,
        .affordable_work = work.wanted * (progress->deadline - progress->elapsed) /
                           time_needed(policy, chosen, progress),
    };
}

void lw_deadline_policy_set_frame_work(lw_deadline_policy *policy, double work)
{
    policy->frame_work = work;
}

/*
 * An approximation errs mostly where the top two classes are close. So the loss is modelled as
 * falling exponentially with the share of the batch that is redone.
 */
double lw_deadline_policy_time_to_redo(lw_deadline_policy *policy, const lw_progress *progress)
{
    const double share_that_leaves_a_third = 0.12;
    const double least_loss = 0.05; /* a stated loss of 0 only means one too small to measure */
    update_forecasts(policy, progress);
    const double all = policy->candidates[0].seconds * (double)progress->samples_left;
    double best_spare = 0;
    double least = INFINITY;
    for (size_t i = 0; i < policy->count; i++) {
        const double spare =
            progress->deadline - progress->elapsed - time_needed(policy, i, progress);
        const double loss = fmax(policy->candidates[i].loss, least_loss) *
                            exp(-spare / all / share_that_leaves_a_third);
        if (i == 0 && spare >= 0)
            return 0;
        if (spare >= 0 && loss < least && lw_is_allowed(policy, i)) {
            least = loss;
            best_spare = spare;
        }
    }
    return best_spare;
}

size_t lw_deadline_policy_decide_to_redo(lw_deadline_policy *policy, const lw_progress *progress)
{
    update_forecasts(policy, progress);
    /* However few samples are redone, they have the overhead and the risk of a whole round. */
    const double overhead = 1 + (double)progress->round * policy->overrun;
    const double spare =
        progress->deadline * (1 - drift_margin) - progress->elapsed - policy->stalling.margin;
    const double fitting = floor(spare / policy->candidates[0].seconds - overhead);
    expect_round(policy, 0, progress);
    return (size_t)fmax(fmin(fitting, (double)LW_MIN(progress->samples_left, progress->round)), 0);
}

/* How much of the round's time to blame on an idle clock, as a factor; 1 if the clock is capped. */
static double idle_clock_factor(lw_deadline_policy *policy, bool was_late)
{
    const double factor = lw_forecast_idle_factor(&policy->forecast, &policy->pending);
    policy->late_while_idle = was_late && factor > 1 ? policy->late_while_idle + 1 : 0;
    if (policy->late_while_idle < 2)
        return factor;
    policy->capped_until = policy->batch + CAPPED_BATCHES;
    return 1;
}

/*
 * The margin aims at half of the allowed misses. The other half is left for batches so late that no
 * margin would have saved them, which are not counted here.
 */
static void update_spare_misses(lw_deadline_policy *policy, double seconds)
{
    const double most = 2;
    const double beyond_saving = 1.3;
    if (!policy->is_decisive || seconds > beyond_saving * policy->time_left)
        return;
    policy->spare_misses =
        fmin(fmax(policy->spare_misses + policy->miss_rate / 2 - (seconds > policy->time_left), 0),
             most);
}

/* A step down that several sections have shown needs no second batch to confirm it. */
static void observe_section(lw_deadline_policy *policy, double work, double seconds)
{
    const bool is_late = seconds > policy->time_left;
    if (!lw_observe_section(policy, work, is_late))
        return;
    const double before = lw_forecast_load(&policy->forecast);
    policy->pending.seconds /= idle_clock_factor(policy, is_late);
    if (policy->pace.has_stepped)
        lw_forecast_observe_step(&policy->forecast, &policy->pending,
                                 lw_pace_likely_load(&policy->pace) < before);
    else
        lw_forecast_observe(&policy->forecast, &policy->pending);
}

void lw_deadline_policy_observe(lw_deadline_policy *policy, size_t samples, double seconds,
                                double stalled)
{
    assert(samples > 0);
    const double work = seconds - fmin(fmax(stalled, 0), seconds);
    lw_delays *d = &policy->delays;
    d->load = fmax(d->load, work - (double)samples * lw_deadline_policy_unloaded_seconds(policy));
    lw_stalls_observe(&policy->stalls, work, seconds - work);
    if (policy->is_in_sections) {
        observe_section(policy, work, seconds);
        return;
    }
    update_spare_misses(policy, seconds);
    policy->pending.seconds = work / (double)samples / (policy->work * policy->frame_work);
    policy->pending.seconds /= idle_clock_factor(policy, seconds > policy->time_left);
    /* A small last round has a whole round's overhead, so its time per sample would mislead. */
    const bool is_remainder = policy->rounds_in_batch++ > 0 && 2 * samples <= policy->round;
    if (policy->is_probing)
        lw_forecast_learn_from_probe(&policy->forecast, &policy->pending);
    if (!is_remainder)
        lw_forecast_observe(&policy->forecast, &policy->pending);
}

size_t lw_deadline_policy_list_options(lw_deadline_policy *policy, const lw_progress *progress,
                                       lw_candidate *out)
{
    const double margin = 2 * drift_margin;
    size_t count = 0;
    update_forecasts(policy, progress);
    for (size_t i = 0; i < policy->count; i++) {
        out[count] = policy->candidates[i];
        out[count].seconds *= (double)progress->samples_left * (1 + margin + policy->reserve);
        count += lw_is_allowed(policy, i);
    }
    return count;
}
