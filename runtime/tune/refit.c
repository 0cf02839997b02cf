#include "runtime/tune/refit.h"

#include <string.h>

#include "base/arith.h"
#include "sched/host_memory.h"

lw_status lw_refitter_start(lw_refitter *refitter, lw_tuning_session *tuning, lw_unit_range range,
                            lw_keep_going_fn *keep_going, void *context, lw_error *err)
{
    *refitter = (lw_refitter){
        .tuning = tuning, .range = range, .keep_going = keep_going, .context = context};
    return lw_algebra_start(&refitter->algebra, &tuning->pool, tuning->session->cpu.isa,
                            &tuning->untimed.thread_pool->team)
               ? LW_OK
               : lw_out_of_memory(err);
}

void lw_refitter_release(lw_refitter *refitter)
{
    lw_stepper_release(&refitter->teacher);
    lw_stepper_release(&refitter->student);
}

bool lw_can_refit(const lw_op *op)
{
    return op->kind == LW_OP_CONV && op->conv.groups == 1 && lw_filter_size(op) <= LW_MOST_FEATURES;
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
    if (!exact || !(is_skipped || lw_can_refit(&node->op)))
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

static bool departs_from_exact(const lw_knobs *knobs)
{
    return knobs->subsampling || lw_graph_knob_name(knobs);
}

static lw_status refit_layers(refitting *c, const lw_graph *exact, const lw_graph *outline)
{
    lw_refitter *refitter = c->refitter;
    LW_TRY(lw_stepper_start(&refitter->teacher, refitter->tuning, exact, refitter->range, c->err));
    LW_TRY(
        lw_stepper_start(&refitter->student, refitter->tuning, outline, refitter->range, c->err));
    bool has_departed = false;
    for (const lw_node *node = NULL;
         (node = lw_stepper_node(&refitter->student)) && refitter->keep_going(refitter->context);) {
        const size_t layer = lw_layer_of(node);
        if (layer != LW_NONE &&
            (node->op.kind == LW_OP_CONV || node->op.kind == LW_OP_BATCH_NORM)) {
            const lw_layer_setting *setting = &c->recipe->layers[layer];
            has_departed |= departs_from_exact(&setting->knobs) ||
                            node->op.input_count != lw_layer_node(exact, layer)->op.input_count;
            if (has_departed)
                LW_TRY(refit_layer(c, node, layer));
            if (setting->fit)
                LW_TRY(run_with_fit(c, node->op, setting->fit));
        }
        LW_TRY(lw_stepper_advance(&refitter->student, c->err));
        lw_pool_release(&c->scratch);
    }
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
