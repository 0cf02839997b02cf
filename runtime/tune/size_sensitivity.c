/*
 * Sensitivity analysis of sizes and precisions. A precision is timed on all layers at once,
 * because integer layers pass quantised values to each other. It is timed at every size, because
 * the best algorithm depends on the size.
 */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/tune/tuner.h"
#include "runtime/variants/precision.h"

typedef struct analysis {
    lw_tuner *tuner;
    lw_recipe recipe;
    double *shares;
    double end;        /* by lw_now() */
    bool is_too_lossy; /* the size that was last tried */
    lw_error *err;
} analysis;

static bool keep_going(const analysis *s)
{
    return lw_tuner_keep_going(s->tuner) && lw_now() < s->end;
}

static lw_status measure_distortion(analysis *s, double *distortion)
{
    const uint64_t key = lw_tuner_key(s->tuner, "distortion", &s->recipe);
    if (lw_tuner_recall(s->tuner, key, distortion, 1))
        return LW_OK;
    lw_variant_plan variant;
    lw_status status = lw_variant_plan_build(&s->tuner->tuning, &s->recipe, &variant, s->err);
    if (status == LW_OK)
        status = lw_measure_sensitivity(s->tuner, &variant, s->shares, distortion, s->err);
    if (status == LW_OK)
        lw_journal_note(s->tuner->journal, key, distortion, 1);
    lw_variant_plan_release(&variant);
    return status;
}

static size_t count_merging_layers(const lw_graph *graph)
{
    size_t count = 0;
    for (const lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        count += node->site && lw_can_merge_after(graph, node);
    return count;
}

lw_status lw_set_size(const lw_tuner *tuner, const lw_size_option *size, lw_recipe *recipe,
                      lw_error *err)
{
    const lw_graph *graph = NULL;
    LW_TRY(lw_network_graph(tuner->tuning.network, size->input, &graph, err));
    const size_t blocks = count_merging_layers(graph);
    recipe->input = size->input;
    for (const lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (!node->site || !lw_can_merge_after(graph, node))
            continue;
        int *knobs = recipe->layers[lw_layer_of(node)].knobs.graph;
        const double tokens = (double)lw_shape_span(&node->op.output.shape, 0, 3);
        knobs[LW_KNOB_MERGE] =
            knobs[LW_KNOB_SKIP] ? 0
                                : (int)lround(tokens * size->merged_percent / 100 / (double)blocks);
    }
    return LW_OK;
}

/* `results` has a row for each precision: the times, and then the distortion. */
static lw_status time_precisions(analysis *s, lw_variant_plan *variants, double *results)
{
    lw_tuning_session *tuning = &s->tuner->tuning;
    const size_t slots = tuning->network->layers + 1;
    double *rows[LW_PRECISIONS];
    size_t count = 0;
    for (lw_precision p = LW_FP32; p < LW_PRECISIONS; p++) {
        if (!lw_tunes_precision(s->tuner, p))
            continue;
        double *row = rows[count] = results + p * (slots + 1);
        lw_set_precision_throughout(tuning->network, &s->recipe, p);
        LW_TRY(lw_variant_plan_build(tuning, &s->recipe, &variants[count], s->err));
        LW_TRY(lw_measure_sensitivity(s->tuner, &variants[count++], row, &row[slots], s->err));
    }
    lw_set_precision_throughout(tuning->network, &s->recipe, LW_FP32);

    lw_timing timings[1 + LW_PRECISIONS];
    LW_TRY(lw_tuning_time(tuning, &tuning->baseline, variants, count,
                          fmin(1, (s->end - lw_now()) / 10), timings, s->err));
    if (s->tuner->size_count == 0)
        timings[1].speedup = 1;
    for (size_t i = 0; i < count; i++)
        for (size_t slot = 0; slot < slots; slot++)
            rows[i][slot] /= timings[i + 1].speedup;
    return LW_OK;
}

static lw_status add_size(analysis *s, lw_size_option size)
{
    lw_tuner *tuner = s->tuner;
    const size_t slots = tuner->tuning.network->layers + 1;
    const size_t count = LW_PRECISIONS * (slots + 1);
    double *results = lw_pool_alloc(&tuner->tuning.pool, count, sizeof *results);
    tuner->sizes = lw_pool_grow(&tuner->tuning.pool, tuner->sizes, tuner->size_count, sizeof size);
    if (!results || !tuner->sizes)
        return lw_out_of_memory(s->err);
    LW_TRY(lw_set_size(tuner, &size, &s->recipe, s->err));
    const uint64_t key = lw_tuner_key(tuner, "size", &s->recipe);
    if (!lw_tuner_recall(tuner, key, results, count)) {
        lw_variant_plan variants[LW_PRECISIONS] = {0};
        const lw_status status = time_precisions(s, variants, results);
        for (size_t i = 0; i < LW_PRECISIONS; i++)
            lw_variant_plan_release(&variants[i]);
        LW_TRY(status);
        lw_journal_note(tuner->journal, key, results, count);
    }
    for (lw_precision p = LW_FP32; p < LW_PRECISIONS; p++)
        size.times[p] = lw_tunes_precision(tuner, p) ? results + p * (slots + 1) : NULL;
    tuner->sizes[tuner->size_count++] = size;
    return lw_set_size(tuner, tuner->sizes, &s->recipe, s->err);
}

static bool runs_in(const lw_variant_plan *variant, size_t layer, lw_precision precision)
{
    const lw_node *node = lw_layer_node(&variant->graph, layer);
    if (!node)
        return false;
    const lw_choice choice = lw_choice_of(variant, node);
    return precision ==
           (choice.precision == LW_INT8 && choice.is_full_range ? LW_FULL_INT8 : choice.precision);
}

/*
 * A layer's distortion is measured only if the layer really runs in this precision, and the
 * precision does harm on the whole network. Other layers get the option too, since they may use it
 * once they have fewer channels.
 */
static lw_status add_precision_options(analysis *s, lw_precision precision)
{
    const lw_network *network = s->tuner->tuning.network;
    const lw_variant_plan *variant = &s->tuner->uniform[precision];
    const double distortion = s->tuner->sizes->times[precision][network->layers + 1];
    for (size_t layer = 0; layer < network->layers; layer++) {
        lw_option option = {
            .layer = layer, .is_precision = true, .setting.knobs.precision = precision};
        if (runs_in(variant, layer, precision)) {
            const bool measures = distortion > LW_HARMLESS_DISTORTION && keep_going(s);
            s->recipe.layers[layer] = option.setting;
            option.distortion = distortion / (double)network->layers;
            if (measures)
                LW_TRY(measure_distortion(s, &option.distortion));
            s->recipe.layers[layer] = (lw_layer_setting){0};
        }
        LW_TRY(lw_tuner_add_option(s->tuner, option, s->err));
    }
    return LW_OK;
}

/* Sides shrink in multiples of the network's stride, unless that leaves too few sizes. */
static int shrink_side(const lw_graph *graph, int64_t side, int axis, int eighths)
{
    int64_t smallest = side;
    for (size_t i = 0; i < graph->node_count; i++) {
        const lw_op *op = &graph->nodes[i].op;
        if (op->kind == LW_OP_CONV && op->output.shape.dims[axis] > 1)
            smallest = LW_MIN(smallest, op->output.shape.dims[axis]);
    }
    int64_t step = llround((double)side / (double)smallest);
    while (step > 1 && 7 * step > side)
        step /= 2;
    return (int)(LW_MAX(llround((double)(side * eighths) / (double)(8 * step)), 1) * step);
}

/* A size with no other knob but precision is a good config, and needs no fit. */
static lw_status try_size(analysis *s, lw_size_option *size)
{
    lw_tuner *tuner = s->tuner;
    const bool has_full_int8 = lw_tunes_precision(tuner, LW_FULL_INT8);
    const lw_precision precision = lw_tunes_precision(tuner, LW_INT8)   ? LW_INT8
                                   : lw_tunes_precision(tuner, LW_FP16) ? LW_FP16
                                                                        : LW_FP32;
    lw_trial trial = {.size = LW_NONE};
    if (!lw_recipe_create(&trial.recipe, &trial.pool, tuner->tuning.network))
        return lw_out_of_memory(s->err);
    lw_set_precision_where_it_pays(tuner->tuning.network, &trial.recipe, precision, has_full_int8);
    lw_status status = lw_set_size(tuner, size, &trial.recipe, s->err);
    if (status == LW_OK)
        status = lw_measure_trial(tuner, &trial, s->err);
    lw_pool_release(&trial.pool);
    size->distortion = trial.evaluation.distortion;
    s->is_too_lossy = lw_optimistic_loss(&trial.evaluation) > tuner->tuning.options.max_loss;
    return status;
}

/*
 * Cropping loses the border and scaling the detail. Which does less harm depends on the network,
 * but a detector must see everything. The crop stays 0 if the model cannot take this size.
 */
static lw_status choose_crop(analysis *s, lw_size_option *best, int64_t side)
{
    const int unscaled = (int)lround(100.0 * best->input.height / (double)side);
    const int crops[] = {100, (unscaled + 101) / 2, unscaled};
    lw_size_option size = *best;
    bool is_too_lossy = true;
    best->distortion = INFINITY;
    for (size_t i = 0; i < (size.input.boxes ? 1 : LW_COUNT(crops)) && keep_going(s); i++) {
        const lw_graph *graph = NULL;
        size.input.crop = LW_MAX(crops[i], 1);
        if (lw_network_graph(s->tuner->tuning.network, size.input, &graph, NULL) != LW_OK)
            break;
        LW_TRY(try_size(s, &size));
        is_too_lossy &= s->is_too_lossy;
        if (!(size.distortion < best->distortion))
            break;
        *best = size;
    }
    s->is_too_lossy = is_too_lossy;
    return LW_OK;
}

static lw_status add_merged_sizes(analysis *s, lw_input_size input, int first_percent,
                                  int last_percent)
{
    const bool merges = s->tuner->knobs & LW_TUNE_TOKENS && !s->tuner->tuning.gpu &&
                        count_merging_layers(&s->tuner->tuning.network->graph) > 0;
    for (int percent = first_percent; merges && percent <= last_percent && keep_going(s);
         percent += 25) {
        lw_size_option size = {input, .merged_percent = percent};
        LW_TRY(try_size(s, &size));
        if (s->is_too_lossy)
            break;
        LW_TRY(add_size(s, size));
    }
    return LW_OK;
}

static lw_status add_smaller_inputs(analysis *s)
{
    const lw_tuning_session *tuning = &s->tuner->tuning;
    const lw_graph *graph = &tuning->network->graph;
    lw_image_input image;
    if (!(s->tuner->knobs & LW_TUNE_INPUT) || !lw_find_image_input(tuning->network, &image))
        return LW_OK;
    int64_t last_height = image.height;
    for (int eighths = 7; eighths >= 4; eighths--) {
        lw_input_size input = {shrink_side(graph, image.height, 1, eighths),
                               shrink_side(graph, image.width, 2, eighths), 0,
                               lw_box_layout_of(tuning->evaluator.setup.outputs)};
        if (input.height >= last_height)
            continue;
        last_height = input.height;
        lw_size_option size = {.input = input};
        LW_TRY(choose_crop(s, &size, image.height));
        if (!size.input.crop || s->is_too_lossy)
            continue;
        LW_TRY(add_size(s, size));
        if (eighths >= 6)
            LW_TRY(add_merged_sizes(s, size.input, 50, 50));
    }
    return LW_OK;
}

lw_status lw_analyse_sizes_and_precisions(lw_tuner *tuner, lw_error *err)
{
    lw_pool *pool = &tuner->tuning.pool;
    const double start = lw_now();
    analysis s = {.tuner = tuner,
                  .shares = lw_pool_alloc(pool, tuner->tuning.network->layers + 1, sizeof(double)),
                  .end = start + (tuner->search_end - start) / 2,
                  .err = err};
    if (!s.shares || !lw_recipe_create(&s.recipe, pool, tuner->tuning.network))
        return lw_out_of_memory(err);
    LW_TRY(add_size(&s, (lw_size_option){0}));
    LW_TRY(add_merged_sizes(&s, (lw_input_size){0}, 25, 100));
    LW_TRY(add_smaller_inputs(&s));
    tuner->share = 0.05;
    s.end = start + (tuner->search_end - start) / 3;
    for (lw_precision p = LW_FP16; p < LW_PRECISIONS; p++)
        if (tuner->uniform[p].plan)
            LW_TRY(add_precision_options(&s, p));
    return LW_OK;
}
