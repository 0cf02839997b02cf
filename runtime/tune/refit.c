#include "runtime/tune/refit.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "sched/host_memory.h"

lw_status lw_refitter_start(lw_refitter *refitter, lw_tuning_session *tuning, lw_unit_range range,
                            lw_keep_going_fn *keep_going, void *context, lw_error *err)
{
    *refitter = (lw_refitter){
        .tuning = tuning,
        .range = range,
        .rounder = {tuning->gpu ? NULL : &tuning->session->cpu.base,
                    lw_network_units(tuning->network)},
        .rounded = lw_pool_alloc(&tuning->pool, tuning->network->layers, sizeof(const lw_fit *)),
        .dearest = INFINITY,
        .keep_going = keep_going,
        .context = context};
    return refitter->rounded &&
                   lw_algebra_start(&refitter->algebra, &tuning->pool, tuning->session->cpu.isa,
                                    &tuning->untimed.thread_pool->team)
               ? LW_OK
               : lw_out_of_memory(err);
}

void lw_refitter_release(lw_refitter *refitter)
{
    lw_stepper_release(&refitter->teacher);
    lw_stepper_release(&refitter->student);
}

/* In multiplies. A narrow product wastes most of a microkernel's columns. */
static double fitting_cost(const lw_refitter *refitter, const lw_op *op)
{
    const size_t features = lw_filter_size(op);
    const size_t rows =
        lw_sample_pixels(&op->output.shape, refitter->range.count, features, 0).count;
    const size_t columns = LW_MAX(op->conv.filters, 64 * op->conv.groups);
    return (double)features * ((double)rows + (double)features / 3) *
           ((double)features / 2 + 8 * (double)columns);
}

void lw_refitter_limit(lw_refitter *refitter, double seconds)
{
    const double multiplies_a_second = 2e10; /* on a thread */
    const double affordable = seconds * multiplies_a_second * refitter->algebra.team->size;
    const lw_network *network = refitter->tuning->network;
    double all = 0;
    for (const lw_node *node = network->graph.nodes;
         node < network->graph.nodes + network->graph.node_count; node++)
        all += node->op.kind == LW_OP_CONV ? fitting_cost(refitter, &node->op) : 0;
    refitter->dearest = all <= affordable ? INFINITY : affordable / (double)network->layers;
}

lw_fit_problem lw_fit_problem_at(const lw_refitter *refitter, const lw_stepper *student,
                                 const lw_op *op, const float *target)
{
    const lw_node *node = lw_stepper_node(student);
    const float *first = lw_stepper_value(student, node->inputs[0]);
    const float *second =
        node->op.input_count > 1 ? lw_stepper_value(student, node->inputs[1]) : NULL;
    const bool is_skipped = node->op.kind != LW_OP_CONV;
    return (lw_fit_problem){
        .algebra = &refitter->algebra,
        .op = op,
        .input = first,
        .shortcut = is_skipped ? first : second,
        .target = target,
        .units = student->run.units,
        .seed = refitter->tuning->options.seed + (lw_layer_of(node) << 32),
        .rounder = refitter->rounder,
    };
}

typedef struct refitting {
    lw_refitter *refitter;
    const lw_recipe *recipe, *peer;
    lw_pool *pool;
    lw_pool scratch; /* for one layer */
    lw_error *err;
} refitting;

/* Runs the teacher up to this layer's output, before its activation. */
static lw_status advance_teacher(refitting *c, size_t layer, const lw_node **out)
{
    lw_stepper *teacher = &c->refitter->teacher;
    while ((*out = lw_stepper_node(teacher)) && lw_layer_of(*out) != layer)
        LW_TRY(lw_stepper_advance(teacher, c->err));
    return *out ? lw_stepper_compute(teacher, &(*out)->op, c->err) : LW_OK;
}

/* The layer at its full width, with zeros for the channels that it drops. */
static lw_status run_with_fit(refitting *c, lw_op op, const lw_fit *fit)
{
    if (op.kind != LW_OP_CONV) {
        op.norm = (lw_batch_norm){fit->weights, fit->bias};
        return lw_stepper_compute(&c->refitter->student, &op, c->err);
    }
    float *weights = lw_pool_alloc(&c->scratch, lw_conv_weight_count(&op), sizeof *weights);
    if (!weights)
        return lw_out_of_memory(c->err);
    const size_t kept = (size_t)fit->shape.dims[1];
    const size_t taps = lw_shape_span(&fit->shape, 2, 4);
    for (size_t i = 0; i < lw_shape_span(&fit->shape, 0, 2); i++) {
        const size_t channel = fit->channels ? (size_t)fit->channels[i % kept] : i % kept;
        memcpy(weights + i / kept * lw_filter_size(&op) + channel * taps, fit->weights + i * taps,
               taps * sizeof *weights);
    }
    op.conv.weights = weights;
    op.conv.bias = fit->bias;
    return lw_stepper_compute(&c->refitter->student, &op, c->err);
}

static lw_status fit_convolution(refitting *c, const lw_fit_problem *problem, size_t layer)
{
    const lw_fit **fit = &c->recipe->layers[layer].fit;
    const lw_op *op = problem->op;
    const int32_t *channels = *fit ? (*fit)->channels : NULL;
    const lw_fit *own =
        lw_fit_of_channels(&c->scratch, op, channels, (size_t)lw_fit_shape(op, &op->knobs).dims[1]);
    if (!own)
        return lw_out_of_memory(c->err);
    const lw_fit *peer = c->peer ? c->peer->layers[layer].fit : NULL;
    const lw_fit *best = lw_fit_layer(
        problem, own, peer && lw_fit_reads_same_channels(peer, own) ? peer : NULL, &c->scratch);
    const bool needs_none = best == own && !channels;
    *fit = best && !needs_none ? lw_fit_copy(c->pool, best) : NULL;
    return *fit || needs_none ? LW_OK : lw_out_of_memory(c->err);
}

static lw_status refit_layer(refitting *c, const lw_node *node, size_t layer)
{
    lw_refitter *refitter = c->refitter;
    const lw_node *exact = NULL;
    LW_TRY(advance_teacher(c, layer, &exact));
    const bool is_skipped = node->op.kind != LW_OP_CONV;
    if (!exact)
        return LW_OK;
    lw_op op = is_skipped ? exact->op : node->op;
    LW_TRY(lw_load_weights(&op, &c->scratch, c->err));
    const lw_fit_problem problem = lw_fit_problem_at(
        refitter, &refitter->student, &op, lw_stepper_value(&refitter->teacher, exact->output));
    if (!is_skipped)
        return fit_convolution(c, &problem, layer);
    c->recipe->layers[layer].fit = lw_fit_shortcut(&problem, c->pool);
    return c->recipe->layers[layer].fit ? LW_OK : lw_out_of_memory(c->err);
}

static lw_status round_layer(refitting *c, const lw_node *node, const lw_fit **out)
{
    lw_op op = node->op;
    LW_TRY(lw_load_weights(&op, &c->scratch, c->err));
    const lw_fit_problem problem = lw_fit_problem_at(c->refitter, &c->refitter->student, &op, NULL);
    const lw_fit *own = lw_fit_of_channels(&c->scratch, &op, NULL, op.conv.channels);
    const lw_fit *fit = own ? lw_fit_layer(&problem, own, NULL, &c->scratch) : NULL;
    *out = fit ? lw_fit_copy(&c->refitter->tuning->pool, fit) : NULL;
    return *out ? LW_OK : lw_out_of_memory(c->err);
}

typedef enum task { NOTHING, ROUND, FIT } task;

/* `tasks` gets one for each node of the outline. Returns how many nodes must run for them. */
static size_t list_tasks(const refitting *c, const lw_graph *exact, const lw_graph *outline,
                         task *tasks)
{
    const lw_refitter *refitter = c->refitter;
    bool has_departed = false;
    size_t end = 0;
    for (size_t i = 0; i < outline->node_count; i++) {
        const lw_op *op = &outline->nodes[i].op;
        const size_t layer = lw_layer_of(&outline->nodes[i]);
        if (layer == LW_NONE || (op->kind != LW_OP_CONV && op->kind != LW_OP_BATCH_NORM))
            continue;
        const lw_knobs *knobs = &c->recipe->layers[layer].knobs;
        const bool departs = knobs->subsampling || lw_drops_channels(knobs) ||
                             knobs->graph[LW_KNOB_SKIP] ||
                             op->input_count != lw_layer_node(exact, layer)->op.input_count;
        if (departs || (has_departed && fitting_cost(refitter, op) <= refitter->dearest))
            tasks[i] = FIT;
        else if (lw_rounds_weights(refitter->rounder, op))
            tasks[i] = (c->recipe->layers[layer].fit = refitter->rounded[layer]) ? NOTHING : ROUND;
        has_departed |= departs;
        end = tasks[i] == NOTHING ? end : i + 1;
    }
    return end;
}

static lw_status pass_node(refitting *c, task todo)
{
    lw_refitter *refitter = c->refitter;
    const lw_node *node = lw_stepper_node(&refitter->student);
    const size_t layer = lw_layer_of(node);
    if (todo == FIT)
        LW_TRY(refit_layer(c, node, layer));
    if (todo == ROUND) {
        LW_TRY(round_layer(c, node, &refitter->rounded[layer]));
        c->recipe->layers[layer].fit = refitter->rounded[layer];
    }
    if (todo == FIT && c->recipe->layers[layer].fit)
        LW_TRY(run_with_fit(c, node->op, c->recipe->layers[layer].fit));
    lw_pool_release(&c->scratch);
    return lw_stepper_advance(&refitter->student, c->err);
}

static lw_status refit_layers(refitting *c, const lw_graph *exact, lw_graph *outline)
{
    lw_refitter *refitter = c->refitter;
    task *tasks = lw_pool_alloc(&outline->pool, outline->node_count, sizeof *tasks);
    if (!tasks)
        return lw_out_of_memory(c->err);
    const size_t end = list_tasks(c, exact, outline, tasks);
    if (end == 0)
        return LW_OK;
    LW_TRY(lw_stepper_start(&refitter->teacher, refitter->tuning, exact, refitter->range, c->err));
    LW_TRY(
        lw_stepper_start(&refitter->student, refitter->tuning, outline, refitter->range, c->err));
    for (size_t i = 0; i < end && refitter->keep_going(refitter->context); i++)
        LW_TRY(pass_node(c, tasks[i]));
    return LW_OK;
}

lw_status lw_refit(lw_refitter *refitter, lw_recipe *recipe, const lw_recipe *peer, lw_pool *pool,
                   lw_error *err)
{
    lw_network *network = refitter->tuning->network;
    refitting c = {refitter, recipe, peer, pool, {.allocator = &lw_host_allocator}, err};
    const lw_graph *exact = NULL;
    lw_graph outline = {0};
    lw_status status = lw_network_graph(network, recipe->input, &exact, err);
    if (status == LW_OK)
        status = lw_variant_for_fitting(network, recipe, &outline, err);
    if (status == LW_OK)
        status = refit_layers(&c, exact, &outline);
    lw_pool_release(&c.scratch);
    lw_pool_release(&outline.pool);
    return status;
}
