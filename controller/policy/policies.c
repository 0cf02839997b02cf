#include "controller/policy/policies.h"

#include <assert.h>
#include <math.h>
#include <strings.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/random.h"
#include "base/text.h"

lw_status lw_policy_named(const char *name, lw_policy *out, lw_error *err)
{
    static const char *const names[] = {
        [LW_POLICY_DEADLINE] = "deadline",       [LW_POLICY_REFINE] = "refine",
        [LW_POLICY_ENERGY] = "energy",           [LW_POLICY_BASE] = "base",
        [LW_POLICY_ITERATE] = "iterate",         [LW_POLICY_ADJUST] = "adjust",
        [LW_POLICY_ADJUST_PR] = "adjust_pr",     [LW_POLICY_SLOWDOWN] = "slowdown",
        [LW_POLICY_SLOWDOWN_PR] = "slowdown_pr", [LW_POLICY_RAND] = "rand",
    };
    for (size_t i = 0; i < LW_COUNT(names); i++) {
        if (strcasecmp(name, names[i]) == 0) {
            *out = (lw_policy)i;
            return LW_OK;
        }
    }
    lw_error_set(err, "'%s' is not among the policies:", name);
    for (size_t i = 0; i < LW_COUNT(names); i++)
        lw_error_append(err, "%s %s", i > 0 ? "," : "", names[i]);
    return LW_INVALID;
}

/* If the file has no energy front, then energy was not measured, and any config may save it. */
static bool saves_energy(const lw_config_file *file, const lw_point *point)
{
    const lw_point *on_front = NULL;
    for (size_t i = 1; (on_front = lw_front_point(file, LW_FRONT_ENERGY, i)); i++)
        if (on_front == point)
            return true;
    return !lw_front_point(file, LW_FRONT_ENERGY, 1);
}

size_t lw_list_candidates(const lw_config_file *file, lw_policy policy, double max_loss,
                          lw_candidate *out)
{
    size_t count = 0;
    for (size_t i = 0; i < file->count; i++) {
        const lw_point *point = &file->configs[i].point;
        if (i == 0 || (lw_loss_bound(point) <= max_loss &&
                       (policy != LW_POLICY_ENERGY || saves_energy(file, point))))
            out[count++] =
                (lw_candidate){i, point->loss, file->configs->point.speedup / point->speedup,
                               .is_guess = i > 0, .bound = lw_loss_bound(point)};
    }
    return count;
}

static const lw_point *point_at(const lw_hpvm_policy *state, size_t position)
{
    return lw_front_point(state->file, LW_FRONT_SPEEDUP, position);
}

void lw_hpvm_policy_limit(lw_hpvm_policy *state, double max_loss)
{
    state->points = 1;
    while (point_at(state, state->points) &&
           lw_loss_bound(point_at(state, state->points)) <= max_loss)
        state->points++;
}

lw_hpvm_policy lw_hpvm_policy_start(const lw_config_file *file, double max_loss, uint64_t seed)
{
    lw_hpvm_policy state = {.file = file, .random = seed};
    lw_hpvm_policy_limit(&state, max_loss);
    return state;
}

static lw_status add_slowdown(lw_hpvm_policy *state, lw_pool *pool, double slowdown, lw_error *err)
{
    double *list = lw_pool_grow(pool, state->slowdowns, state->slowdown_count, sizeof *list);
    if (!list)
        return lw_out_of_memory(err);
    list[state->slowdown_count++] = slowdown;
    state->slowdowns = list;
    return LW_OK;
}

static lw_status read_slowdowns(lw_hpvm_policy *state, lw_pool *pool, lw_text *text, lw_error *err)
{
    while (lw_text_next_line(text)) {
        const char *word = lw_text_next_word(text);
        double slowdown = 0;
        if (!lw_parse_number(word, &slowdown) || slowdown <= 0 || lw_text_next_word(text))
            return lw_text_fail(text, err,
                                "expected one positive number on the line that starts '%s'", word);
        LW_TRY(add_slowdown(state, pool, slowdown, err));
    }
    return state->slowdown_count > 0
               ? LW_OK
               : lw_fail(err, LW_INVALID, "%s: it has no slowdown", text->path);
}

lw_status lw_hpvm_policy_prepare(lw_hpvm_policy *state, lw_policy policy, lw_pool *pool,
                                 lw_error *err)
{
    static const char path[] = "slowdowns.txt";
    enum { DRAWS = 10 };
    if ((policy != LW_POLICY_SLOWDOWN && policy != LW_POLICY_SLOWDOWN_PR) ||
        state->slowdown_count > 0)
        return LW_OK;
    lw_status status = LW_OK;
    if (access(path, F_OK) == 0) {
        lw_text text;
        LW_TRY(lw_text_open(&text, path, err));
        status = read_slowdowns(state, pool, &text, err);
        lw_text_close(&text);
    } else {
        for (int i = 0; status == LW_OK && i < DRAWS; i++)
            status = add_slowdown(state, pool, 1 + 4 * lw_random_uniform(&state->random), err);
    }
    if (status != LW_OK)
        state->slowdown_count = 0;
    return status;
}

/* The config's place on the front. One that is off the front gets the last point no faster. */
static size_t position_of(const lw_hpvm_policy *state, size_t config)
{
    const double speedup = state->file->configs[config].point.speedup;
    size_t position = state->points - 1;
    while (position > 0 && point_at(state, position)->speedup > speedup)
        position--;
    return position;
}

size_t lw_hpvm_policy_step(const lw_hpvm_policy *state, size_t config, int steps)
{
    const int64_t position = (int64_t)position_of(state, config) + steps;
    return point_at(state, (size_t)lw_clamp(position, 0, (int64_t)state->points - 1))->index;
}

static double adjusted_goal(lw_hpvm_policy *state, const lw_batch_outcome *last)
{
    if (state->first_batch_ms == 0)
        state->first_batch_ms = last->ms;
    const double stated =
        state->file->baseline_ms > 0 ? state->file->baseline_ms : state->first_batch_ms;
    const double target = last->deadline_ms > 0 ? last->deadline_ms : stated;
    if (last->clock_hz == 0 || last->clock_hz != state->goal_clock_hz)
        state->goal = state->file->configs[last->config].point.speedup * last->ms / target;
    state->goal_clock_hz = last->clock_hz;
    return state->goal;
}

/* The first point that reaches the speedup `goal`; or at random, the point before it. */
static size_t reach(lw_hpvm_policy *state, double goal, bool is_random)
{
    size_t position = 0;
    while (position + 1 < state->points && point_at(state, position)->speedup < goal)
        position++;
    if (is_random && position > 0) {
        /* HPVM draws the slower point a little less often than would meet the goal on average. */
        const double high = point_at(state, position)->speedup;
        const double share =
            fmin(fmax((high - goal) / (high - point_at(state, position - 1)->speedup), 0), 1);
        position -=
            lw_random_uniform(&state->random) < share - fmin(fmin(0.6 * share, 0.2), 1 - share);
    }
    return point_at(state, position)->index;
}

size_t lw_hpvm_policy_next(lw_hpvm_policy *state, lw_policy policy, const lw_batch_outcome *last)
{
    switch (policy) {
    case LW_POLICY_DEADLINE:
    case LW_POLICY_REFINE:
    case LW_POLICY_ENERGY:
    case LW_POLICY_BASE:
        break;
    case LW_POLICY_ITERATE:
        return point_at(state, (position_of(state, last->config) + 1) % state->points)->index;
    case LW_POLICY_ADJUST:
    case LW_POLICY_ADJUST_PR:
        return reach(state, adjusted_goal(state, last), policy == LW_POLICY_ADJUST_PR);
    case LW_POLICY_SLOWDOWN:
    case LW_POLICY_SLOWDOWN_PR:
        assert(state->slowdown_count > 0);
        return reach(state, state->slowdowns[state->next_slowdown++ % state->slowdown_count],
                     policy == LW_POLICY_SLOWDOWN_PR);
    case LW_POLICY_RAND:
        return reach(state, 1 + 8 * lw_random_uniform(&state->random), false);
    }
    return last->config;
}
