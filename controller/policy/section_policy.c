/*
 * The deadline policy inside one sample. It keeps to a config while that is likely to be in time,
 * provided that even in the feared case, another could still take over at the next cut.
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "controller/policy/deadline_state.h"

/* Handing over converts some tensors, and finds cold caches. As a share of the new config's time.
 */
static const double handover_cost = 0.005;

/* Some sections, in seconds at a load of 1. */
typedef struct work {
    double seconds;
    double squares; /* the sum of the sections' own, from which the spread follows */
} work;

/* A way to finish the sample. */
typedef struct option {
    size_t candidate, section; /* which runs from this section on */
    work work;
    double loss;
    bool exists;
} option;

typedef struct outlook {
    const lw_deadline_policy *policy;
    const lw_progress *at;
    double time_left;
    double deviations; /* of the sections' noise, that the feared case allows for */
} outlook;

static lw_timed_section *sections_of(const lw_deadline_policy *policy, size_t candidate)
{
    return policy->sections.list[policy->candidates[candidate].config];
}

static double unloaded(const lw_deadline_policy *policy, size_t candidate, double clock_hz)
{
    return policy->work * lw_forecast_unloaded(&policy->forecast, candidate, clock_hz);
}

/* Adds a candidate's sections from `first` up to `end`. */
static work add_sections(const outlook *o, work sum, size_t candidate, size_t first, size_t end)
{
    const double whole = unloaded(o->policy, candidate, o->at->clock_hz);
    const lw_timed_section *sections = sections_of(o->policy, candidate);
    for (size_t i = first; i < end; i++) {
        sum.seconds += whole * sections[i].share;
        sum.squares += whole * sections[i].share * whole * sections[i].share;
    }
    return sum;
}

static double likely_time(const outlook *o, work w)
{
    return w.seconds * lw_pace_likely_load(&o->policy->pace) * (1 + o->policy->stalling.per_work);
}

static double feared_time(const outlook *o, work w)
{
    const lw_deadline_policy *policy = o->policy;
    const double seconds = lw_pace_feared_load(&policy->pace) *
                           (w.seconds + o->deviations * sqrt(policy->pace.variance * w.squares));
    return seconds + lw_stalls_feared(&policy->stalls, policy->stalling, seconds);
}

static bool is_on_route(const lw_config_file *file, const lw_route *route, const char *name)
{
    bool found = false;
    for (size_t i = 0; i < route->length; i++)
        found |= strcmp(file->configs[route->configs[i]].point.name, name) == 0;
    return found;
}

/*
 * What the file states for a first handover at this very cut. Otherwise it is the greatest of the
 * configs' own losses, and of those stated for handovers from any on the route. NaN if it may pass
 * the limit.
 */
static double handover_loss(const lw_deadline_policy *policy, const lw_route *route, size_t to,
                            size_t layers, bool *is_measured)
{
    const lw_config_file *file = policy->sections.file;
    const lw_config *config = file ? &file->configs[policy->candidates[to].config] : NULL;
    double loss = fmax(route->loss, policy->candidates[to].loss);
    double bound = 0;
    for (size_t i = 0; config && i < config->handover_count; i++) {
        const lw_handover *stated = &config->handovers[i];
        const double own = fmax(stated->loss - file->configs->point.loss, 0);
        if (!is_on_route(file, route, stated->from))
            continue;
        *is_measured = true;
        if (stated->layers == layers && route->length == 1)
            return stated->loss_high <= policy->max_loss ? own : NAN;
        loss = fmax(loss, own);
        bound = fmax(bound, stated->loss_high);
    }
    return bound <= policy->max_loss ? loss : NAN;
}

/* Refitted layers make up for those before and after them, so a part of them may do harm. */
static bool involves_refitting(const lw_config_file *file, const lw_route *route, size_t to)
{
    bool involves = file && file->configs[to].is_refitted;
    for (size_t i = 0; file && i < route->length; i++)
        involves |= file->configs[route->configs[i]].is_refitted;
    return involves;
}

/* `candidate` finishes a sample that the running one has brought to `section`, after `before`. */
static option hand_over(const outlook *o, const lw_route *route, size_t running, size_t section,
                        size_t candidate, work before)
{
    const lw_deadline_policy *policy = o->policy;
    const lw_timed_section *ours = &sections_of(policy, running)[section - 1];
    const lw_timed_section *theirs = &sections_of(policy, candidate)[section - 1];
    if (candidate == running || ours->tensors == 0 || ours->tensors != theirs->tensors)
        return (option){0};
    before.seconds += handover_cost * unloaded(policy, candidate, o->at->clock_hz);
    bool is_measured = false;
    const double loss = handover_loss(policy, route, candidate, ours->layers, &is_measured);
    const bool is_doubtful =
        !is_measured &&
        involves_refitting(policy->sections.file, route, policy->candidates[candidate].config);
    const bool is_rougher = policy->candidates[candidate].loss > policy->candidates[running].loss;
    /* A doubtful one is only for saving a frame, and only if no limit rests on it. */
    return (option){candidate, section,
                    add_sections(o, before, candidate, section, policy->sections.count), loss,
                    !isnan(loss) && (!is_doubtful || (is_rougher && policy->max_loss >= DBL_MAX))};
}

static option start_anew(const outlook *o, size_t candidate, work before)
{
    return (option){candidate, 0, add_sections(o, before, candidate, 0, o->policy->sections.count),
                    o->policy->candidates[candidate].loss, true};
}

/* One that is in time even as feared beats one that is not. Then the loss decides, or the time. */
static option better_of(const outlook *o, option a, option b)
{
    if (!a.exists || !b.exists)
        return a.exists ? a : b;
    const double times[] = {feared_time(o, a.work), feared_time(o, b.work)};
    if (times[0] > o->time_left || times[1] > o->time_left || a.loss == b.loss)
        return times[1] < times[0] || (times[1] == times[0] && b.work.seconds < a.work.seconds) ? b
                                                                                                : a;
    return b.loss < a.loss ? b : a;
}

/* The best way to leave the running candidate before `section`. */
static option best_switch(const outlook *o, const lw_route *route, size_t running, size_t section,
                          work before)
{
    option best = {0};
    for (size_t i = 0; section < o->policy->sections.count && i < o->policy->count; i++) {
        if (!lw_is_allowed(o->policy, i))
            continue;
        const option handover = hand_over(o, route, running, section, i, before);
        best = better_of(o, best, handover);
        if (!handover.exists && i != running && !route->has_restarted)
            best = better_of(o, best, start_anew(o, i, before));
    }
    return best;
}

static bool is_safe(const outlook *o, option way)
{
    return way.exists && feared_time(o, way.work) <= o->time_left;
}

/* Whether the route's last config may run one more section. */
static bool may_go_on(const outlook *o, const lw_route *route, option way)
{
    if (is_safe(o, way))
        return true;
    /* Discount a stale timing, or one bad measurement could rule its config out for ever. */
    const double discount = way.section == 0 && lw_is_stale(o->policy, way.candidate) ? 0.9 : 1;
    const work next = add_sections(o, (work){0}, way.candidate, way.section, way.section + 1);
    return discount * likely_time(o, way.work) <= o->time_left &&
           is_safe(o, best_switch(o, route, way.candidate, way.section + 1, next));
}

static option choose_start(const outlook *o)
{
    const lw_deadline_policy *policy = o->policy;
    option best = {0};
    option fastest = {0};
    for (size_t i = 0; i < policy->count; i++) {
        if (!lw_is_allowed(policy, i) || (best.exists && policy->candidates[i].loss >= best.loss))
            continue;
        const option own = start_anew(o, i, (work){0});
        const lw_route route = {{policy->candidates[i].config}, 1, own.loss, false};
        best = may_go_on(o, &route, own) ? own : best;
        fastest = !fastest.exists || own.work.seconds < fastest.work.seconds ? own : fastest;
    }
    return best.exists ? best : fastest;
}

/* A more accurate config takes over once the machine could run a whole sample under it again. */
static option choose_better(const outlook *o, option stay)
{
    const lw_deadline_policy *policy = o->policy;
    const bool has_switched = policy->route.length > 1 || policy->route.has_restarted;
    option best = stay;
    for (size_t i = 0; !has_switched && i < policy->count; i++) {
        if (!lw_is_allowed(policy, i) ||
            policy->candidates[i].loss >= policy->candidates[best.candidate].loss)
            continue;
        const option own = hand_over(o, &policy->route, stay.candidate, stay.section, i, (work){0});
        if (is_safe(o, own) && own.loss <= stay.loss &&
            feared_time(o, start_anew(o, i, (work){0}).work) <= o->time_left + o->at->elapsed)
            best = own;
    }
    return best;
}

static option choose_at_cut(const outlook *o)
{
    const lw_deadline_policy *policy = o->policy;
    const size_t running = policy->pending.config;
    const option stay = {
        running, policy->section,
        add_sections(o, (work){0}, running, policy->section, policy->sections.count),
        policy->route.loss, true};
    if (may_go_on(o, &policy->route, stay))
        return choose_better(o, stay);
    const option other = best_switch(o, &policy->route, running, policy->section, (work){0});
    /* If nothing is safe, a slight gain in time is worth no accuracy. */
    const double least_gain = 0.97;
    return is_safe(o, other) ||
                   (other.exists && other.work.seconds < least_gain * stay.work.seconds)
               ? other
               : stay;
}

size_t lw_decide_section(lw_deadline_policy *policy, const lw_progress *at, bool *is_decisive)
{
    lw_route *route = &policy->route;
    const bool is_first = route->length == 0;
    if (is_first) {
        const double whole = unloaded(policy, policy->pending.config, at->clock_hz);
        lw_pace_start(&policy->pace,
                      (lw_timed_work){whole * lw_forecast_load(&policy->forecast), whole});
        policy->done = (lw_timed_work){0};
    }
    const outlook o = {policy, at, at->deadline * (1 - policy->reserve) - at->elapsed,
                       0.5 * sqrt(-2 * log(policy->miss_rate))};
    const option chosen = is_first ? choose_start(&o) : choose_at_cut(&o);
    if (chosen.section == 0)
        *route = (lw_route){.has_restarted = !is_first};
    if (chosen.section == 0 || chosen.candidate != policy->pending.config)
        route->configs[route->length++] = policy->candidates[chosen.candidate].config;
    route->loss = chosen.loss;
    policy->section = chosen.section;
    policy->first_candidate = is_first ? chosen.candidate : policy->first_candidate;
    *is_decisive =
        is_first ? is_safe(&o, chosen) || may_go_on(&o, route, chosen) : policy->is_decisive;
    return chosen.candidate;
}

/* Sections that start with cold caches take a larger share than when configs are timed. */
static void learn_shares(lw_deadline_policy *policy)
{
    const double rate = 0.05;
    lw_timed_section *sections = sections_of(policy, policy->first_candidate);
    double total = 0;
    for (size_t i = 0; i < policy->sections.count; i++) {
        const double share = policy->section_seconds[i] / policy->done.seconds;
        total += sections[i].share +=
            rate * fmin(share - sections[i].share, sections[i].share + 0.01);
    }
    for (size_t i = 0; i < policy->sections.count; i++)
        sections[i].share /= total;
}

/*
 * Each miss that could have been avoided widens the reserve, and other batches narrow it, so that a
 * quarter of the allowed misses are made. The rest are left for what nothing could have saved.
 */
static void learn_reserve(lw_deadline_policy *policy, bool is_late)
{
    const double step = 0.02;
    const double most = 0.15;
    if (policy->is_decisive)
        policy->reserve =
            fmin(fmax(policy->reserve + step * (is_late - policy->miss_rate / 4), 0), most);
}

bool lw_observe_section(lw_deadline_policy *policy, double work_seconds, bool is_late)
{
    /* The time of a very short section is mostly noise. */
    const double least_share = 0.02;
    const lw_timed_work section = {work_seconds, lw_deadline_policy_unloaded_seconds(policy)};
    if (sections_of(policy, policy->pending.config)[policy->section].share >= least_share)
        lw_pace_observe(&policy->pace, section);
    policy->done.seconds += section.seconds;
    policy->done.unloaded += section.unloaded;
    policy->section_seconds[policy->section] = work_seconds;
    if (++policy->section < policy->sections.count)
        return false;
    const bool has_switched = policy->route.length > 1 || policy->route.has_restarted;
    if (!has_switched && !policy->pace.has_stepped && policy->done.seconds > 0)
        learn_shares(policy);
    learn_reserve(policy, is_late);
    const double load = policy->pace.has_stepped ? lw_pace_likely_load(&policy->pace)
                                                 : policy->done.seconds / policy->done.unloaded;
    policy->pending.config = policy->first_candidate;
    policy->pending.seconds =
        load *
        lw_forecast_unloaded(&policy->forecast, policy->first_candidate, policy->pending.clock_hz);
    policy->is_in_sections = false;
    return true;
}
