#include "bench/controller/contest.h"

#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/random.h"
#include "base/timing.h"
#include "controller/platform/clock_tracker.h"

static const double deadline = 1.3; /* batches also arrive this far apart */
static const double highest_hz = 1e9;
static const double unit_seconds = 0.02; /* of virtual time, for the clock tracker */
static const double batch_noise = 0.01, round_noise = 0.015, timing_noise = 0.02;

static double noise(uint64_t *state, double deviation)
{
    const double radius = sqrt(-2 * log(1 - lw_random_uniform(state)));
    return exp(deviation * radius * cos(2 * M_PI * lw_random_uniform(state)));
}

/* Three times a period it looks at the load of the last period. */
enum { TICKS_IN_PERIOD = 3 };

typedef struct governor {
    double clock;
    double until_tick;
    double busy[TICKS_IN_PERIOD]; /* a ring */
    size_t ticks;
} governor;

typedef struct heat {
    const contest *contest;
    lw_pool pool;
    uint64_t random;
    lw_config_file stated; /* the front as the policy is told it */
    lw_deadline_policy *deadline_policy;
    lw_hpvm_policy walker;
    size_t config;

    /* The batch in hand. */
    weather weather;
    double *jitter; /* for each round or section */
    governor governor;
    double now;
    lw_clock_tracker tracker;
    lw_clock_reading clock;
    double until_slice;
    double deciding;
} heat;

static double slowdown_at(const heat *h, double clock)
{
    return h->weather.hidden * (1 + h->contest->world->clocked_share * (1 / clock - 1));
}

static const lw_point *truth(const heat *h, size_t config)
{
    return &h->contest->front->configs[config].point;
}

/* The rounds or sections of a batch. */
static size_t parts_of(const contest *c)
{
    return c->sections ? c->sections : c->batch / c->round;
}

static void read_clock_files(heat *h, bool is_working)
{
    const double cap = h->weather.cap * highest_hz;
    lw_clock_sample s = {h->now * unit_seconds, fmin(h->governor.clock * highest_hz, cap), cap,
                         .is_working = is_working};
    if (h->contest->world->files == JETPACK_4) {
        s.limit_hz = highest_hz;
        s.throttle_state = round(40 * (1 - h->weather.cap));
    } else if (h->contest->world->files == X86_TURBO) {
        s.limit_hz = 1.35 * highest_hz;
        s.base_hz = 0.6 * highest_hz;
        s.hz = is_working ? s.hz * noise(&h->random, 0.005) : 0.11 * highest_hz;
    }
    h->clock = lw_track_clock(&h->tracker, &s);
}

/* As ondemand does: to the cap under a full load, and else towards a load of 85%. */
static void pass_time(heat *h, double seconds, bool is_busy)
{
    governor *g = &h->governor;
    g->busy[g->ticks % TICKS_IN_PERIOD] += is_busy ? seconds : 0;
    g->until_tick -= seconds;
    h->now += seconds;
    if (g->until_tick > 1e-12)
        return;
    read_clock_files(h, is_busy);
    double load = 0;
    for (size_t i = 0; i < TICKS_IN_PERIOD; i++)
        load += g->busy[i] / deadline;
    const double eased = fmin(g->clock, h->weather.cap) * pow(load / 0.85, 1.0 / TICKS_IN_PERIOD);
    g->clock = load > 0.95 || !h->contest->world->has_governor ? 1 : fmax(eased, 0.1);
    g->until_tick = deadline / TICKS_IN_PERIOD;
    g->busy[++g->ticks % TICKS_IN_PERIOD] = 0;
}

static void stand_idle(heat *h, double seconds)
{
    while (seconds > 0) {
        const double step = fmin(seconds, h->governor.until_tick);
        pass_time(h, step, false);
        seconds -= step;
    }
}

static double run_round(heat *h, size_t config, size_t round)
{
    const contest *c = h->contest;
    double work = h->jitter[round] / (double)parts_of(c) / truth(h, config)->speedup;
    double seconds = 0;
    while (work > 1e-12) {
        const double slowdown = slowdown_at(h, fmin(h->governor.clock, h->weather.cap)) /
                                (c->world->time_slice > 0 ? h->weather.hidden : 1);
        const double step = fmin(work * slowdown, h->governor.until_tick);
        pass_time(h, step, true);
        seconds += step;
        work -= step / slowdown;
    }
    return seconds;
}

static double stalls_during(heat *h, double seconds)
{
    const double slice = h->contest->world->time_slice;
    double stalled = 0;
    for (h->until_slice -= seconds; slice > 0 && h->until_slice < 0; h->until_slice += slice)
        stalled += slice * (h->weather.hidden - 1);
    return stalled;
}

/* The least loss of any mix of two configs that is on time; NaN if there is none. */
static double oracle_loss(const heat *h)
{
    const contest *c = h->contest;
    const size_t rounds = parts_of(c);
    double slowdown = 0;
    for (size_t round = 0; round < rounds; round++)
        slowdown += slowdown_at(h, h->weather.cap) * h->jitter[round] / (double)rounds;
    double least = NAN;
    for (size_t i = 0; i < c->front->count; i++) {
        const double fast = slowdown / truth(h, i)->speedup;
        for (size_t k = 0; fast <= deadline && k < c->front->count; k++) {
            const double slow = slowdown / truth(h, k)->speedup;
            const double share = slow <= deadline
                                     ? 1
                                     : floor((deadline - fast) / (slow - fast) * (double)c->batch) /
                                           (double)c->batch;
            least = fmin(least, share * fmax(truth(h, k)->loss, 0) +
                                    (1 - share) * fmax(truth(h, i)->loss, 0));
        }
    }
    return least;
}

typedef struct outcome {
    double seconds, loss;
    bool left_baseline;
} outcome;

/* A sample that was handed over loses as much as the worst config that worked on it. */
static void count_loss(const heat *h, lw_decision decision, outcome *o)
{
    const double loss = fmax(truth(h, decision.config)->loss, 0);
    if (decision.is_section)
        o->loss = decision.section > 0 ? fmax(o->loss, loss) : loss;
    else
        o->loss += loss * (double)h->contest->round / (double)h->contest->batch;
    o->left_baseline |= decision.config != 0;
}

/* A round is a single part, unless the policy runs a sample whole that could run in sections. */
static double run_decision(heat *h, lw_decision decision, size_t samples_left)
{
    const contest *c = h->contest;
    if (decision.is_section || !c->sections)
        return run_round(h, decision.config,
                         decision.is_section ? decision.section : samples_left / c->round - 1);
    double seconds = 0;
    for (size_t section = 0; section < c->sections; section++)
        seconds += run_round(h, decision.config, section);
    return seconds;
}

static outcome run_batch(heat *h)
{
    const contest *c = h->contest;
    read_clock_files(h, false);
    lw_progress at = {deadline,
                      0,
                      c->batch,
                      c->round,
                      h->clock.expected_hz,
                      true,
                      h->clock.hz,
                      .work = 1,
                      .in_sections = c->sections > 0};
    outcome o = {0};
    double start = lw_now();
    if (h->deadline_policy)
        lw_deadline_policy_start_batch(h->deadline_policy);
    while (at.samples_left > 0) {
        const lw_decision decision = h->deadline_policy
                                         ? lw_deadline_policy_decide(h->deadline_policy, &at)
                                         : (lw_decision){.config = h->config};
        h->deciding += lw_now() - start;
        const double work = run_decision(h, decision, at.samples_left);
        const double seconds = work + stalls_during(h, work);
        at.elapsed += seconds;
        if (!decision.is_dry_run) {
            count_loss(h, decision, &o);
            at.samples_left -=
                decision.is_section && decision.section + 1 < c->sections ? 0 : c->round;
        }
        start = lw_now();
        if (h->deadline_policy)
            lw_deadline_policy_observe(h->deadline_policy, c->round, seconds, seconds - work);
    }
    const lw_batch_outcome last = {h->config, at.elapsed, deadline, at.clock_hz};
    h->config = lw_hpvm_policy_next(&h->walker, c->policy, &last);
    h->deciding += lw_now() - start;
    stand_idle(h, deadline - at.elapsed);
    o.seconds = at.elapsed;
    return o;
}

static lw_status start_policy(heat *h, const lw_candidate *candidates, lw_error *err)
{
    const contest *c = h->contest;
    const lw_sections sections = {
        c->sections, lw_pool_alloc(&h->pool, c->front->count, sizeof *sections.list), NULL};
    if (!sections.list)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < c->front->count; i++)
        for (size_t k = 0; k < c->sections; k++)
            sections.list[i][k] = (lw_timed_section){1.0 / (double)c->sections, k + 1, 1};
    h->weather = (weather){1, 1};
    read_clock_files(h, true);
    LW_TRY(lw_deadline_policy_create(candidates, c->front->count, h->clock.expected_hz,
                                     &h->deadline_policy, err));
    lw_deadline_policy_set_sections(h->deadline_policy, sections);
    return LW_OK;
}

/* As in a session, the deadline policy times every config first, and ignores stated speedups. */
static lw_status start_heat(heat *h, lw_error *err)
{
    const contest *c = h->contest;
    lw_config_file *stated = &h->stated;
    *stated = (lw_config_file){.count = c->front->count};
    stated->configs = lw_pool_copy(&h->pool, c->front->configs, stated->count, sizeof(lw_config));
    lw_candidate *candidates = lw_pool_alloc(&h->pool, stated->count, sizeof *candidates);
    h->jitter = lw_pool_alloc(&h->pool, parts_of(c), sizeof *h->jitter);
    if (!stated->configs || !candidates || !h->jitter)
        return lw_out_of_memory(err);
    const double error = (lw_random_bits(&h->random) % 2 ? 1 : -1) * c->world->speedup_error;
    for (size_t i = 0; i < stated->count; i++) {
        stated->configs[i].point.speedup *= i > 0 ? 1 + error : 1;
        const double seconds =
            noise(&h->random, timing_noise) / truth(h, i)->speedup / (double)c->batch;
        candidates[i] = (lw_candidate){i, truth(h, i)->loss, .seconds = seconds};
    }
    LW_TRY(lw_build_fronts(stated, err));
    h->walker = lw_hpvm_policy_start(stated, INFINITY, h->random);
    LW_TRY(lw_hpvm_policy_prepare(&h->walker, c->policy, &h->pool, err));
    const double tick = deadline / TICKS_IN_PERIOD;
    h->governor = (governor){1, tick, {0, tick, tick}, 0};
    return c->policy == LW_POLICY_DEADLINE ? start_policy(h, candidates, err) : LW_OK;
}

/* Adds sums to `out`, and gives the number of batches that count. */
static size_t run_heat(heat *h, uint64_t seed, standing *out)
{
    const contest *c = h->contest;
    size_t feasible = 0;
    size_t since_recovery = 0; /* 0 while no return is due */
    for (size_t batch = 0; batch < c->batches; batch++) {
        const bool was_slow = batch > 0 && h->weather.hidden / h->weather.cap > 1;
        h->weather = c->world->at(batch, seed);
        const double shared = noise(&h->random, batch_noise);
        /* Sections are as much noisier as it takes to leave a whole sample's noise the same. */
        const double deviation = round_noise * sqrt((double)LW_MAX(c->sections, 1));
        for (size_t part = 0; part < parts_of(c); part++)
            h->jitter[part] = shared * noise(&h->random, deviation);
        const outcome o = run_batch(h);
        const bool is_slow = h->weather.hidden / h->weather.cap > 1;
        since_recovery = is_slow ? 0 : since_recovery + (was_slow || since_recovery > 0);
        out->slowest_return = LW_MAX(out->slowest_return, since_recovery);
        since_recovery = o.left_baseline ? since_recovery : 0;
        const double best = oracle_loss(h);
        if (isnan(best))
            continue;
        feasible++;
        out->missed += o.seconds > deadline;
        out->excess_loss += o.loss - best;
    }
    out->deciding_us += 1e6 * h->deciding / (double)(c->batches * c->seeds);
    return feasible;
}

lw_status hold_contest(const contest *c, standing *out, lw_error *err)
{
    *out = (standing){0};
    size_t feasible = 0;
    lw_status status = LW_OK;
    for (uint64_t seed = 1; status == LW_OK && seed <= c->seeds; seed++) {
        heat h = {.contest = c, .random = seed << 32};
        status = start_heat(&h, err);
        feasible += status == LW_OK ? run_heat(&h, seed << 48, out) : 0;
        lw_deadline_policy_destroy(h.deadline_policy);
        lw_pool_release(&h.stated.pool);
        lw_pool_release(&h.pool);
    }
    out->missed /= (double)feasible;
    out->excess_loss /= (double)feasible;
    return status;
}
