/* The configs that a policy may switch to: packing their weights, and measuring their times. */
#include <math.h>
#include <stdlib.h>

#include "base/timing.h"
#include "runtime/hpvm/control.h"

static void pack_for_front(const hpvm_layer *layer, const hpvm_node *node)
{
    const hpvm_control *c = &hpvm_controller;
    for (size_t i = 0; i < c->loop.hpvm_policy.points; i++) {
        const size_t config = lw_front_point(c->file, LW_FRONT_SPEEDUP, i)->index;
        const lw_config_op *op = &c->file->configs[config].ops[node->first];
        const bool was_on_gpu = hpvm_use_gpu(hpvm_wants_gpu(op));
        hpvm_prepare_layer(layer, op->knobs);
        hpvm_use_gpu(was_on_gpu);
    }
}

/* The configs are interleaved, so that noise hits all alike. */
static void time_all_configs(const hpvm_layer *layer, const hpvm_node *node)
{
    const unsigned trials = 4;
    hpvm_control *c = &hpvm_controller;
    if (!c->layer_seconds)
        c->layer_seconds = hpvm_need(lw_pool_alloc(&c->loop.pool, c->file->count, sizeof(double)));
    for (unsigned trial = 1; trial <= trials; trial++) {
        for (size_t i = 0; i < c->file->count; i++) {
            const lw_config *config = &c->file->configs[i];
            if (i > 0 && lw_loss_bound(&config->point) > c->loop.goals.max_loss)
                continue;
            const bool was_on_gpu = hpvm_use_gpu(hpvm_wants_gpu(&config->ops[node->first]));
            const double seconds = hpvm_time_layer(layer, config->ops[node->first].knobs, trial);
            c->layer_seconds[i] += trial == trials ? seconds : 0;
            hpvm_use_gpu(was_on_gpu);
        }
    }
}

void hpvm_prepare_for_switches(const hpvm_layer *layer, const hpvm_node *node)
{
    const hpvm_control *c = &hpvm_controller;
    if (!c->file || !c->may_switch || c->is_prepared)
        return;
    if (lw_uses_deadline_policy(c->default_policy))
        time_all_configs(layer, node);
    else
        pack_for_front(layer, node);
}

/* Such a config cannot be timed ahead: only convolutions and dense layers can. */
static bool samples_a_reduction(const lw_config *config)
{
    for (size_t i = 0; i < config->op_count; i++)
        if (config->ops[i].knobs.subsampling == LW_SAMPLE_REDUCTION)
            return true;
    return false;
}

/* The candidates are the first config and those that are really faster. */
static void create_deadline_policy(double baseline_seconds)
{
    const double least_gain = 0.05; /* less is within the noise, and not worth any accuracy */
    hpvm_control *c = &hpvm_controller;
    lw_candidate *list = hpvm_need(calloc(c->file->count, sizeof *list));
    const double *layers = c->layer_seconds;
    const size_t listed =
        lw_list_candidates(c->file, c->default_policy, c->loop.goals.max_loss, list);
    size_t count = 0;
    for (size_t i = 0; i < listed; i++) {
        lw_candidate candidate = list[i];
        if (layers && !samples_a_reduction(&c->file->configs[candidate.config])) {
            candidate.seconds =
                1 + (layers[candidate.config] - layers[0]) / fmax(baseline_seconds, layers[0]);
            candidate.is_guess = false;
        }
        if (i > 0 && candidate.seconds > 1 - least_gain)
            continue;
        candidate.seconds *= baseline_seconds;
        list[count++] = candidate;
    }
    const lw_conditions *timed = &c->loop.batch.start;
    const double clock_hz =
        timed->simulated ? lw_unslowed_hz(&c->loop.sensors) : timed->clock.expected_hz;
    hpvm_check(lw_control_set_candidates(&c->loop, list, count, clock_hz, &hpvm_error));
    free(list);
}

bool hpvm_calibrate(lw_policy policy)
{
    hpvm_control *c = &hpvm_controller;
    lw_control *loop = &c->loop;
    const bool needs_candidates = lw_uses_deadline_policy(policy) && !loop->deadline_policy;
    const bool needs_deadline = c->deadline_factor > 0 && loop->goals.deadline_ms == 0;
    if (!needs_candidates && !needs_deadline)
        return true;
    /* The first batch is slowed by page faults and cold caches, so it is no baseline by itself. */
    const size_t wanted = c->deadline_factor > 0 ? HPVM_BASELINE_BATCHES : 2;
    const double speedup =
        c->file->configs[loop->goals.config].point.speedup / c->file->configs->point.speedup;
    /* A batch with no op says nothing about time. */
    if (c->baseline_count < wanted && loop->report.ms > 0)
        c->baseline_ms[c->baseline_count++] =
            loop->report.ms * speedup / LW_MAX(loop->batch.start.slowdown, 1);
    if (c->baseline_count < wanted)
        return false;
    const double baseline_ms = lw_quantile(c->baseline_ms, wanted, 0.5);
    if (needs_deadline)
        loop->goals.deadline_ms = c->deadline_factor * baseline_ms;
    if (needs_candidates)
        create_deadline_policy(baseline_ms / 1e3);
    return true;
}
