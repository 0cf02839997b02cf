/*
 * Sensitivity analysis: the time that each knob saves on each layer, and the distortion that it
 * causes.
 */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/tune/ranking.h"
#include "runtime/tune/tuner.h"
#include "sched/host_memory.h"

/* A select or a join goes with the layer that it feeds, and any other node with the one before it.
 */
static size_t owner_of(const lw_network *network, const lw_graph *graph, size_t node)
{
    const lw_op_kind kind = graph->nodes[node].op.kind;
    const size_t step = kind == LW_OP_SELECT || kind == LW_OP_JOIN ? 1 : SIZE_MAX;
    while (node < graph->node_count && !graph->nodes[node].site)
        node += step;
    return node < graph->node_count ? lw_layer_of(&graph->nodes[node]) : network->layers;
}

lw_status lw_measure_sensitivity(lw_tuner *tuner, const lw_variant_plan *variant, double *shares,
                                 double *distortion, lw_error *err)
{
    lw_tuning_session *tuning = &tuner->tuning;
    const lw_unit_range range = tuner->comparing;
    const lw_graph *graph = &variant->graph;
    const size_t steps = lw_ceil_div(range.count, tuning->step);
    lw_pool pool = {0};
    double *seconds = lw_pool_alloc(&pool, steps, (graph->node_count + 1) * sizeof *seconds);
    if (!seconds)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < steps; i++) {
        const lw_unit_range step = {range.first + i * tuning->step,
                                    LW_MIN(tuning->step, range.count - i * tuning->step)};
        lw_tuning_evaluate_step(tuning, variant, step, seconds + i * graph->node_count);
    }
    *distortion = lw_evaluator_distortion(&tuning->evaluator);

    /* Medians, because an interruption falls on one node in one step. */
    double *column = seconds + steps * graph->node_count;
    double total = 0;
    memset(shares, 0, (tuning->network->layers + 1) * sizeof *shares);
    for (size_t node = 0; node < graph->node_count; node++) {
        for (size_t i = 0; i < steps; i++)
            column[i] = seconds[i * graph->node_count + node];
        const double median = lw_quantile(column, steps, 0.5);
        shares[owner_of(tuning->network, graph, node)] += median;
        total += median;
    }
    for (size_t layer = 0; total > 0 && layer <= tuning->network->layers; layer++)
        shares[layer] /= total;
    lw_pool_release(&pool);
    return LW_OK;
}

lw_status lw_tuner_add_option(lw_tuner *tuner, lw_option option, lw_error *err)
{
    lw_option *options =
        lw_pool_grow(&tuner->tuning.pool, tuner->options, tuner->option_count, sizeof option);
    if (!options)
        return lw_out_of_memory(err);
    tuner->options = options;
    options[tuner->option_count++] = option;
    return LW_OK;
}

typedef struct analysis {
    lw_tuner *tuner;
    lw_recipe recipe; /* the base's, with the option that is being measured */
    double base_distortion;
    double *base_shares, *shares;
    double *base_work, *work;

    /* The layer that is being measured. */
    size_t layer;
    const lw_node *node;
    lw_op op; /* the node's, with its weights loaded */
    lw_pool scratch;
    double *channel_scores; /* NULL until they are needed */
    lw_error *err;
} analysis;

/* A figure for each layer that changes whenever its work does. */
static void count_work(const lw_network *network, const lw_graph *graph, double *work)
{
    memset(work, 0, (network->layers + 1) * sizeof *work);
    for (size_t i = 0; i < graph->node_count; i++) {
        const lw_op *op = &graph->nodes[i].op;
        work[owner_of(network, graph, i)] +=
            lw_op_macs(op) + (double)(lw_shape_count(&op->output.shape) + op->knobs.subsampling);
    }
}

static bool has_convolution(const lw_graph *graph, size_t layer)
{
    const lw_node *node = lw_layer_node(graph, layer);
    return node && node->op.kind == LW_OP_CONV;
}

/*
 * Times are scaled by those of the unchanged layers, which cancels changes in the machine's speed.
 */
static lw_status note_effects(analysis *s, const lw_variant_plan *variant, lw_option *option)
{
    lw_tuning_session *tuning = &s->tuner->tuning;
    const lw_network *network = tuning->network;
    const double *base = s->base_shares;
    count_work(network, &variant->graph, s->work);
    double before = 0;
    double now = 0;
    for (size_t layer = 0; layer <= network->layers; layer++) {
        before += s->work[layer] == s->base_work[layer] ? base[layer] : 0;
        now += s->work[layer] == s->base_work[layer] ? s->shares[layer] : 0;
    }
    double scale = before / now;
    if (!(before > 0.3 && now > 0)) {
        lw_timing timings[2];
        LW_TRY(lw_tuning_time(tuning, &s->tuner->base, variant, 1, 0.1, timings, s->err));
        scale = 1 / timings[1].speedup;
    }
    for (size_t layer = 0; layer <= network->layers; layer++) {
        if (s->work[layer] == s->base_work[layer] || !(base[layer] > 0))
            continue;
        option->effects =
            lw_pool_grow(&tuning->pool, option->effects, option->effect_count, sizeof(lw_effect));
        if (!option->effects)
            return lw_out_of_memory(s->err);
        option->effects[option->effect_count++] = (lw_effect){
            layer, s->shares[layer] * scale / base[layer],
            has_convolution(&network->graph, layer) && !has_convolution(&variant->graph, layer)};
    }
    return LW_OK;
}

static lw_fit_problem problem_for(const analysis *s, const lw_op *op)
{
    const lw_refitter *refitter = &s->tuner->refitter;
    return lw_fit_problem_at(refitter, &refitter->teacher, op,
                             lw_stepper_value(&refitter->teacher, s->node->output));
}

static lw_status rank_channels(analysis *s)
{
    const lw_op *op = &s->op;
    const lw_fit_problem problem = problem_for(s, op);
    const size_t channels = (size_t)op->inputs[0].shape.dims[3];
    const lw_pixel_sample sample =
        lw_sample_pixels(&op->output.shape, problem.units, lw_filter_size(op), problem.seed);
    s->channel_scores = lw_pool_alloc(&s->scratch, channels, sizeof *s->channel_scores);
    lw_pool pool = {.allocator = &lw_host_allocator};
    lw_design design;
    const bool ranked = s->channel_scores &&
                        lw_design_build(&design, &pool, problem.algebra, op, problem.input, NULL,
                                        channels, &sample) &&
                        lw_rank_channels(problem.algebra, op, &design, s->channel_scores);
    lw_pool_release(&pool);
    return ranked ? LW_OK : lw_out_of_memory(s->err);
}

/* Fits this one layer, and leaves in the option the channels that it keeps. */
static lw_status fit_option(analysis *s, lw_option *option, lw_pool *pool)
{
    lw_pool *lasting = &s->tuner->tuning.pool;
    const lw_fit **fit = &s->recipe.layers[s->layer].fit;
    lw_op op = s->op;
    op.knobs = option->setting.knobs;
    lw_fit_problem problem = problem_for(s, &op);
    problem.rounder.backend = NULL; /* since the base is not rounded */
    if (op.knobs.graph[LW_KNOB_SKIP] && !problem.shortcut)
        return LW_OK;
    if (op.knobs.graph[LW_KNOB_SKIP]) {
        *fit = lw_fit_shortcut(&problem, pool);
        return *fit ? LW_OK : lw_out_of_memory(s->err);
    }
    lw_fit choice = {.shape = lw_fit_shape(&op, &op.knobs)};
    const size_t kept = (size_t)choice.shape.dims[1];
    if (lw_drops_channels(&op.knobs)) {
        if (!s->channel_scores)
            LW_TRY(rank_channels(s));
        choice.channels = lw_best_channels(lasting, &op, s->channel_scores);
        option->setting.fit = lw_pool_copy(lasting, &choice, 1, sizeof choice);
        if (!choice.channels || !option->setting.fit)
            return lw_out_of_memory(s->err);
    }
    const lw_fit *own = lw_fit_of_channels(pool, &op, choice.channels, kept);
    *fit = own ? lw_fit_layer(&problem, own, NULL, pool) : NULL;
    return *fit ? LW_OK : lw_out_of_memory(s->err);
}

static double rough_cost(const lw_plan *plan)
{
    return plan->unit_cost + plan->call_cost / (double)plan->chunk;
}

/* The kernels' own estimates are enough to rule out a knob that cannot pay. */
static lw_status could_pay(analysis *s, bool *out)
{
    const double least_gain = 0.002;
    lw_tuning_session *tuning = &s->tuner->tuning;
    lw_variant_plan variant;
    const lw_status status = lw_variant_plan_build(tuning, &s->recipe, &variant, s->err);
    *out = status == LW_OK &&
           rough_cost(variant.plan) < (1 - least_gain) * rough_cost(s->tuner->base.plan);
    lw_variant_plan_release(&variant);
    return status;
}

static lw_status measure_option(analysis *s, lw_option *option, lw_variant_plan *variant,
                                lw_pool *pool)
{
    bool pays = false;
    LW_TRY(could_pay(s, &pays));
    if (!pays)
        return LW_OK;
    if (s->tuner->knobs & LW_TUNE_REFIT)
        LW_TRY(fit_option(s, option, pool));
    LW_TRY(lw_variant_plan_build(&s->tuner->tuning, &s->recipe, variant, s->err));
    LW_TRY(lw_measure_sensitivity(s->tuner, variant, s->shares, &option->distortion, s->err));
    option->distortion = fmax(option->distortion - s->base_distortion, 0.05 * s->base_distortion);
    return note_effects(s, variant, option);
}

/* In the journal an option is its distortion, its number of effects, those, and its channels. */
enum { OPTION_NUMBERS = 2, EFFECT_NUMBERS = 3 };

static void note_option(analysis *s, uint64_t key, const lw_option *option)
{
    const lw_fit *fit = option->setting.fit;
    const size_t channels = fit ? (size_t)fit->shape.dims[1] : 0;
    const size_t count = OPTION_NUMBERS + EFFECT_NUMBERS * option->effect_count + channels;
    double *const values = lw_pool_alloc(&s->scratch, count, sizeof *values);
    if (!values)
        return;
    double *next = values;
    *next++ = option->distortion;
    *next++ = (double)option->effect_count;
    for (size_t i = 0; i < option->effect_count; i++) {
        *next++ = (double)option->effects[i].layer;
        *next++ = option->effects[i].ratio;
        *next++ = option->effects[i].removed;
    }
    for (size_t i = 0; i < channels; i++)
        *next++ = fit->channels[i];
    lw_journal_note(s->tuner->journal, key, values, count);
}

static bool recall_option(analysis *s, uint64_t key, lw_option *out)
{
    lw_pool *pool = &s->tuner->tuning.pool;
    const size_t layers = s->tuner->tuning.network->layers;
    const lw_numbers found = lw_journal_find(s->tuner->journal, key, &s->scratch);
    if (found.count < OPTION_NUMBERS || found.values[1] > (double)layers + 1)
        return false;
    lw_option option = *out;
    option.distortion = found.values[0];
    option.effect_count = (size_t)found.values[1];
    lw_fit fit = {.shape = lw_fit_shape(&s->op, &option.setting.knobs)};
    const bool has_fit = option.effect_count > 0 && s->tuner->knobs & LW_TUNE_REFIT &&
                         lw_drops_channels(&option.setting.knobs);
    const size_t kept = has_fit ? (size_t)fit.shape.dims[1] : 0;
    option.effects = lw_pool_alloc(pool, option.effect_count, sizeof *option.effects);
    int32_t *channels = lw_pool_alloc(pool, kept, sizeof *channels);
    bool fits = option.effects && channels &&
                found.count == OPTION_NUMBERS + EFFECT_NUMBERS * option.effect_count + kept;
    const double *next = found.values + OPTION_NUMBERS;
    for (size_t i = 0; fits && i < option.effect_count; i++, next += EFFECT_NUMBERS)
        option.effects[i] =
            (lw_effect){(size_t)fmin(next[0], (double)layers), next[1], next[2] > 0};
    for (size_t i = 0; fits && i < kept; i++) {
        fits = next[i] < (double)s->op.conv.channels && (i == 0 || next[i] >= next[i - 1] + 1);
        channels[i] = fits ? (int32_t)next[i] : 0;
    }
    fit.channels = channels;
    option.setting.fit = has_fit ? lw_pool_copy(pool, &fit, 1, sizeof fit) : NULL;
    fits &= !has_fit || option.setting.fit;
    if (fits)
        *out = option;
    return fits;
}

static lw_status try_knobs(analysis *s, lw_knobs knobs)
{
    const lw_layer_setting base = s->recipe.layers[s->layer];
    knobs.precision = base.knobs.precision;
    lw_option option = {.layer = s->layer, .setting.knobs = knobs};
    if (lw_check_setting(&s->tuner->tuning.network->graph, s->node, &option.setting, NULL) != LW_OK)
        return LW_OK;
    lw_pool pool = {0};
    lw_variant_plan variant = {0};
    s->recipe.layers[s->layer] = option.setting;
    const uint64_t key = lw_tuner_key(s->tuner, "option", &s->recipe);
    const bool is_known = recall_option(s, key, &option);
    const lw_status status = is_known ? LW_OK : measure_option(s, &option, &variant, &pool);
    if (status == LW_OK && !is_known)
        note_option(s, key, &option);
    s->recipe.layers[s->layer] = base;
    lw_variant_plan_release(&variant);
    lw_pool_release(&pool);
    LW_TRY(status);
    return option.effect_count > 0 ? lw_tuner_add_option(s->tuner, option, s->err) : LW_OK;
}

/* Likeliest first, like a graph knob's candidates. */
static const lw_knobs hpvm_candidates[LW_MOST_KNOB_CANDIDATES] = {
    {.subsampling = LW_PERFORATE_ROWS, .rate = 2, .offset = 1},
    {.subsampling = LW_SAMPLE_FILTER, .rate = 2, .offset = 1},
    {.subsampling = LW_PERFORATE_COLUMNS, .rate = 2, .offset = 1},
    {.subsampling = LW_SAMPLE_FILTER, .rate = 4, .offset = 0},
    {.subsampling = LW_PERFORATE_ROWS, .rate = 4, .offset = 3},
    {.subsampling = LW_SAMPLE_FILTER, .rate = 3, .offset = 2},
    {.subsampling = LW_PERFORATE_ROWS, .rate = 3, .offset = 1},
    {.subsampling = LW_PERFORATE_COLUMNS, .rate = 3, .offset = 1},
};

static lw_status try_hpvm_candidate(analysis *s, lw_knobs knobs)
{
    const lw_op *op = &s->node->op;
    /* Sampling a 1x1 filter drops channels too, but `keep` chooses better ones. */
    const bool is_outdone = knobs.subsampling == LW_SAMPLE_FILTER &&
                            lw_filter_size(op) == op->conv.channels &&
                            s->tuner->knobs & LW_TUNE_CHANNELS;
    const bool applies =
        knobs.subsampling && s->tuner->knobs & LW_TUNE_HPVM && s->node->site->kind == LW_SITE_CONV;
    return applies && !is_outdone ? try_knobs(s, knobs) : LW_OK;
}

static lw_status try_graph_candidate(analysis *s, size_t knob, size_t rank)
{
    const lw_graph_knob_info *info = lw_graph_knobs[knob];
    const lw_op *op = &s->node->op;
    lw_knobs knobs = {0};
    const int number = knobs.graph[knob] = info->candidates[rank];
    bool is_new = number != 0 && s->tuner->knobs & (unsigned)LW_TUNE_GRAPH_KNOB << knob;
    /* Without whole heads, the attention would not shrink. */
    is_new &= knob != LW_KNOB_KEEP || op->conv.head_width == 0;
    for (size_t i = 0; is_new && info->effect && i <= rank; i++) /* the last is the exact op */
        is_new = info->effect(op, number) != info->effect(op, i < rank ? info->candidates[i] : 0);
    return is_new ? try_knobs(s, knobs) : LW_OK;
}

/* The knobs take turns, since under a time limit a layer may get only the first few tries. */
static lw_status analyse_layer(analysis *s, double end)
{
    s->op = s->node->op;
    LW_TRY(lw_load_weights(&s->op, &s->scratch, s->err));
    if (s->tuner->knobs & LW_TUNE_REFIT)
        LW_TRY(lw_stepper_compute(&s->tuner->refitter.teacher, &s->op, s->err));
    for (size_t rank = 0; rank < LW_MOST_KNOB_CANDIDATES; rank++)
        for (size_t knob = 0;
             knob <= LW_GRAPH_KNOB_COUNT && lw_now() < end && lw_tuner_keep_going(s->tuner); knob++)
            LW_TRY(knob < LW_GRAPH_KNOB_COUNT ? try_graph_candidate(s, knob, rank)
                                              : try_hpvm_candidate(s, hpvm_candidates[rank]));
    return LW_OK;
}

static lw_status measure_base(analysis *s)
{
    lw_tuner *tuner = s->tuner;
    lw_tuning_session *tuning = &tuner->tuning;
    double time = 0;
    for (const lw_option *o = tuner->options; o < tuner->options + tuner->option_count; o++)
        if (o->distortion <= LW_HARMLESS_DISTORTION)
            s->recipe.layers[o->layer] = o->setting; /* the narrowest comes last */
    for (size_t layer = 0; layer <= tuning->network->layers; layer++)
        time +=
            tuner->sizes
                ->times[layer < tuning->network->layers ? s->recipe.layers[layer].knobs.precision
                                                        : LW_FP32][layer];
    tuner->base_speedup = 1 / time;
    LW_TRY(lw_variant_plan_build(tuning, &s->recipe, &tuner->base, s->err));
    tuning->lender = &tuner->base;
    count_work(tuning->network, &tuner->base.graph, s->base_work);
    return lw_measure_sensitivity(s->tuner, &tuner->base, s->base_shares, &s->base_distortion,
                                  s->err);
}

static lw_status analyse_all(analysis *s)
{
    lw_tuner *tuner = s->tuner;
    const lw_network *network = tuner->tuning.network;
    const lw_graph *graph = &network->graph;
    const bool refits = tuner->knobs & LW_TUNE_REFIT;
    const double start = lw_now();
    const double allowed = (tuner->search_end - start) / 2;
    const double first_share = tuner->share;
    if (refits)
        LW_TRY(lw_stepper_start(&tuner->refitter.teacher, &tuner->tuning, graph,
                                tuner->refitter.range, s->err));
    double done = 0;
    for (size_t i = 0; i < graph->node_count && lw_tuner_keep_going(tuner); i++) {
        s->node = &graph->nodes[i];
        s->layer = lw_layer_of(s->node);
        if (s->layer != LW_NONE) {
            tuner->share = first_share + (0.45 - first_share) * done;
            done += 0.7 * s->base_shares[s->layer] + 0.3 / (double)network->layers;
        }
        if (s->layer != LW_NONE && s->node->op.kind == LW_OP_CONV)
            LW_TRY(analyse_layer(s, start + allowed * done));
        if (refits)
            LW_TRY(lw_stepper_advance(&tuner->refitter.teacher, s->err));
        s->channel_scores = NULL;
        lw_pool_release(&s->scratch);
    }
    return LW_OK;
}

lw_status lw_analyse_layers(lw_tuner *tuner, lw_error *err)
{
    lw_pool *pool = &tuner->tuning.pool;
    const lw_network *network = tuner->tuning.network;
    analysis s = {.tuner = tuner,
                  .shares = lw_pool_alloc(pool, network->layers + 1, sizeof(double)),
                  .base_shares = lw_pool_alloc(pool, network->layers + 1, sizeof(double)),
                  .base_work = lw_pool_alloc(pool, network->layers + 1, sizeof(double)),
                  .work = lw_pool_alloc(pool, network->layers + 1, sizeof(double)),
                  .err = err};
    if (!s.shares || !s.base_shares || !s.base_work || !s.work ||
        !lw_recipe_create(&s.recipe, pool, network))
        return lw_out_of_memory(err);
    lw_status status = measure_base(&s);
    if (status == LW_OK)
        status = analyse_all(&s);

    lw_pool_release(&s.scratch);
    return status;
}
