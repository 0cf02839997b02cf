#include "runtime/tune/handovers.h"

#include <math.h>
#include <string.h>

#include "base/timing.h"

/* The middle first, and then so that any few are spread over the network. */
static const size_t cut_order[LW_MOST_SECTIONS - 1] = {5, 2, 8, 0, 3, 7, 10, 1, 4, 6, 9};

/* A config that is planned, with its cuts. */
typedef struct side {
    size_t config;
    lw_variant_plan variant;
    lw_cut cuts[LW_MOST_SECTIONS];
} side;

typedef struct measuring {
    lw_tuning_session *tuning;
    const lw_recipe *recipes;
    lw_unit_range range;
    lw_config_file *file;
    side from, to;
    double start, end, end_of_further_cuts, seconds_each;
    lw_error *err;
} measuring;

static bool runs_in_sections(const lw_tuning_session *tuning)
{
    return lw_network_units(tuning->network) == 1 && !tuning->gpu && !tuning->options.sequence;
}

double lw_handover_seconds(const lw_tuning_session *tuning)
{
    return runs_in_sections(tuning) ? 0.06 * tuning->options.time_limit : 0;
}

static lw_status plan_side(measuring *m, side *s, size_t config)
{
    if (s->variant.plan && s->config == config)
        return LW_OK;
    lw_variant_plan_release(&s->variant);
    s->config = config;
    LW_TRY(lw_variant_plan_build(m->tuning, &m->recipes[config], &s->variant, m->err));
    return lw_find_cuts(s->variant.plan, &s->variant.graph.pool, s->cuts, m->err);
}

static bool is_measured(const lw_config *config, const char *from, size_t layers)
{
    bool found = false;
    for (size_t i = 0; i < config->handover_count; i++)
        found |= config->handovers[i].from == from && config->handovers[i].layers == layers;
    return found;
}

static lw_status measure_at(measuring *m, size_t cut)
{
    lw_tuning_session *tuning = m->tuning;
    lw_config *config = &m->file->configs[m->to.config];
    const double start = lw_now();
    if (!lw_executor_reserve_handover(&tuning->untimed, m->to.cuts[cut].bytes))
        return lw_out_of_memory(m->err);
    m->to.variant.part =
        (lw_plan_part){&m->to.cuts[cut], .from = &m->from.cuts[cut], .runs_head = true};
    const lw_evaluation e = lw_tuning_evaluate(tuning, &m->to.variant, m->range);
    const lw_handover handover = {m->file->configs[m->from.config].point.name,
                                  m->to.cuts[cut].layers, e.loss, e.high, 0};
    config->handovers =
        lw_pool_grow(&tuning->pool, config->handovers, config->handover_count, sizeof handover);
    if (!config->handovers)
        return lw_out_of_memory(m->err);
    config->handovers[config->handover_count++] = handover;
    m->seconds_each = lw_now() - start;
    return LW_OK;
}

/* Of the whole tuning, whose earlier stages end at 95%. */
static double share_done(const measuring *m)
{
    return 0.95 + 0.05 * (lw_now() - m->start) / (m->end - m->start);
}

/* Measures one more of a pair's cuts, if there is any. */
static lw_status measure_pair(measuring *m, size_t from, size_t to, bool *has_measured)
{
    const lw_recipe *a = &m->recipes[from];
    const lw_recipe *b = &m->recipes[to];
    if (a->model != b->model || memcmp(&a->input, &b->input, sizeof a->input) != 0 ||
        lw_now() + m->seconds_each > m->end ||
        !lw_tuning_keep_going(m->tuning, "measuring handovers", share_done(m)))
        return LW_OK;
    LW_TRY(plan_side(m, &m->from, from));
    LW_TRY(plan_side(m, &m->to, to));
    for (const size_t *cut = cut_order; cut < cut_order + LW_COUNT(cut_order); cut++) {
        if (lw_cuts_agree(&m->from.cuts[*cut], &m->to.cuts[*cut]) &&
            !is_measured(&m->file->configs[to], m->file->configs[from].point.name,
                         m->to.cuts[*cut].layers)) {
            *has_measured = true;
            return measure_at(m, *cut);
        }
    }
    return LW_OK;
}

/* Most handovers are from the baseline, and to a faster config, which a file usually lists later.
 */
static lw_status measure_all(measuring *m)
{
    const size_t count = m->file->count;
    for (bool has_measured = true; has_measured;) {
        has_measured = false;
        for (size_t from = 0; from < count; from++)
            for (size_t to = from + 1; to < count; to++)
                LW_TRY(measure_pair(m, from, to, &has_measured));
        for (size_t from = 1; from < count; from++)
            for (size_t to = 0; to < from; to++)
                LW_TRY(measure_pair(m, from, to, &has_measured));
        m->end = fmin(m->end, m->end_of_further_cuts);
    }
    return lw_tuning_outcome(m->tuning, m->err);
}

lw_status lw_measure_handovers(lw_tuning_session *tuning, const lw_recipe *recipes,
                               lw_unit_range range, lw_config_file *file, lw_error *err)
{
    if (!runs_in_sections(tuning) || !file->has_version)
        return LW_OK;
    for (lw_config *config = file->configs; config < file->configs + file->count; config++) {
        config->handovers = NULL;
        config->handover_count = 0;
    }
    const double limit = tuning->options.time_limit;
    const double spent = lw_now() - tuning->started;
    measuring m = {tuning,
                   recipes,
                   range,
                   file,
                   .start = lw_now(),
                   .end = limit > 0 ? tuning->started + limit : lw_now() + 4 * spent,
                   .end_of_further_cuts = lw_now() + spent / 4,
                   .err = err};
    const lw_status status = measure_all(&m);
    lw_variant_plan_release(&m.from.variant);
    lw_variant_plan_release(&m.to.variant);
    return status;
}
