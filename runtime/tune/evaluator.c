#include "runtime/tune/evaluator.h"

#include <math.h>

#include "base/arith.h"

static lw_status add_output(lw_measure_setup *setup, size_t port, lw_error *err)
{
    const lw_network *network = setup->network;
    lw_evaluated_output *o = &setup->outputs[setup->output_count++];
    *o = (lw_evaluated_output){.argument = "",
                               .name = lw_model_output(network->model, port)->name,
                               .shape = network->graph.outputs[port].shape,
                               .port = port,
                               .are_frames = setup->options->sequence};
    o->per_unit = lw_shape_leading(&o->shape) == network->granule ? network->granule : 1;
    o->shape.dims[0] /= (int64_t)o->per_unit;
    o->size = lw_shape_count(&o->shape);
    o->samples = setup->samples->units * o->per_unit;
    o->baseline = lw_pool_alloc(setup->pool, o->samples, o->size * sizeof(float));
    o->scores = lw_pool_alloc(setup->pool, o->samples, sizeof *o->scores);
    return o->baseline && o->scores ? LW_OK : lw_out_of_memory(err);
}

lw_status lw_evaluator_start(lw_evaluator *evaluator, lw_measure_setup setup, lw_error *err)
{
    const lw_graph *graph = &setup.network->graph;
    setup.outputs = lw_pool_alloc(setup.pool, graph->output_count, sizeof *setup.outputs);
    if (!setup.outputs)
        return lw_out_of_memory(err);
    for (size_t port = 0; port < graph->output_count; port++)
        if (!graph->outputs[port].is_constant && lw_shape_count(&graph->outputs[port].shape) > 0)
            LW_TRY(add_output(&setup, port, err));
    if (setup.output_count == 0)
        return lw_fail(err, LW_INVALID, "no output of the model depends on its input");
    LW_TRY(lw_choose_measures(&setup, err));
    const lw_evaluated_output *first = setup.outputs;
    if (setup.options->labels && (first->port != 0 || first->per_unit != setup.network->granule ||
                                  !first->measure->with_labels))
        return lw_fail(
            err, LW_INVALID,
            "labels need a first output with a row of scores, or with boxes, for each sample");
    for (lw_evaluated_output *o = setup.outputs; o < setup.outputs + setup.output_count; o++) {
        setup.labels = o == first ? setup.options->labels : NULL;
        if (o->measure->start)
            LW_TRY(o->measure->start(o, &setup, err));
    }
    *evaluator = (lw_evaluator){.setup = setup};
    return LW_OK;
}

static lw_evaluated_output *end_of(const lw_evaluator *evaluator)
{
    return evaluator->setup.outputs + evaluator->setup.output_count;
}

static lw_sample_range samples_in(const lw_evaluated_output *o, lw_unit_range range)
{
    return (lw_sample_range){range.first * o->per_unit, range.count * o->per_unit};
}

lw_status lw_evaluator_calibrate(lw_evaluator *evaluator, lw_unit_range range, lw_error *warning,
                                 lw_error *err)
{
    for (lw_evaluated_output *o = evaluator->setup.outputs; o < end_of(evaluator); o++)
        if (o->measure->calibrate)
            LW_TRY(o->measure->calibrate(o, samples_in(o, range), warning, err));
    return LW_OK;
}

double lw_evaluator_baseline_accuracy(const lw_evaluator *evaluator, lw_unit_range range)
{
    lw_evaluated_output *o = evaluator->setup.outputs;
    return evaluator->setup.options->labels ? 100 * o->measure->accuracy(o, samples_in(o, range))
                                            : 100;
}

void lw_evaluator_add(lw_evaluator *evaluator, float *const *outputs, lw_unit_range range)
{
    for (lw_evaluated_output *o = evaluator->setup.outputs; o < end_of(evaluator); o++) {
        o->ours = outputs[o->port];
        o->first_ours = samples_in(o, range).first;
    }
    for (lw_evaluated_output *o = evaluator->setup.outputs; o < end_of(evaluator); o++) {
        const lw_sample_range samples = samples_in(o, range);
        for (size_t i = samples.first; o->measure->compare && i < samples.first + samples.count;
             i++) {
            o->scores[i] = o->measure->compare(o, i);
            if (isnan(o->scores[i].loss) && !evaluator->bad_sample)
                evaluator->bad_sample = lw_given_sample(evaluator->setup.samples, i) + 1;
        }
    }
    evaluator->added.first = evaluator->added.count > 0 ? evaluator->added.first : range.first;
    evaluator->added.count += range.count;
}

double lw_evaluator_distortion(lw_evaluator *evaluator)
{
    double distortion = 0;
    for (const lw_evaluated_output *o = evaluator->setup.outputs; o < end_of(evaluator); o++) {
        const lw_sample_range samples = samples_in(o, evaluator->added);
        for (size_t i = samples.first; i < samples.first + samples.count; i++)
            distortion += o->scores[i].distortion / (double)samples.count;
    }
    evaluator->added.count = 0;
    return fmax(distortion, 0);
}

static bool suffers_more(lw_sample_score a, lw_sample_score b)
{
    return a.loss != b.loss ? a.loss > b.loss : a.distortion > b.distortion;
}

static void find_hurt(const lw_evaluator *evaluator, const lw_evaluated_output *o,
                      lw_evaluation *out)
{
    const lw_sample_range samples = samples_in(o, evaluator->added);
    size_t *hurt = out->hurt;
    for (size_t i = samples.first; i < samples.first + samples.count; i++) {
        if (!suffers_more(o->scores[i], (lw_sample_score){0, 0}))
            continue;
        size_t place = out->hurt_count;
        out->hurt_count = LW_MIN(out->hurt_count + 1, LW_MOST_HURT_SAMPLES);
        for (; place > 0 && suffers_more(o->scores[i], o->scores[hurt[place - 1]]); place--)
            if (place < LW_MOST_HURT_SAMPLES)
                hurt[place] = hurt[place - 1];
        if (place < LW_MOST_HURT_SAMPLES)
            hurt[place] = i;
    }
    const size_t step = evaluator->setup.network->granule / o->per_unit;
    for (size_t i = 0; i < out->hurt_count; i++)
        hurt[i] = lw_given_sample(evaluator->setup.samples, hurt[i] * step);
}

lw_evaluation lw_evaluator_finish(lw_evaluator *evaluator)
{
    lw_evaluation all = {0};
    const lw_evaluated_output *worst = NULL;
    for (lw_evaluated_output *o = evaluator->setup.outputs; o < end_of(evaluator); o++) {
        if (!o->measure->compare)
            continue;
        const lw_sample_range samples = samples_in(o, evaluator->added);
        lw_estimate e =
            (o->measure->estimate ? o->measure->estimate : lw_estimate_mean)(o, samples);
        if (o->are_frames)
            lw_widen_for_stretches(o, samples, &e);
        if (!worst || 100 * e.loss > all.loss) {
            worst = o;
            all.loss = 100 * e.loss;
            all.observed = 100 * e.observed;
        }
        all.low = fmax(all.low, 100 * e.low);
        all.high = fmax(all.high, 100 * e.high);
    }
    if (worst)
        find_hurt(evaluator, worst, &all);
    all.distortion = lw_evaluator_distortion(evaluator);
    return all;
}

bool lw_evaluator_counts_decisions(const lw_evaluator *evaluator)
{
    bool counts = false;
    for (const lw_evaluated_output *o = evaluator->setup.outputs; o < end_of(evaluator); o++)
        counts |= o->measure->is_one_decision;
    return counts;
}

lw_error lw_evaluator_describe(const lw_evaluator *evaluator)
{
    const size_t most_listed = 8;
    lw_error list = {""};
    size_t count = 0;
    for (const lw_evaluated_output *o = evaluator->setup.outputs; o < end_of(evaluator); o++) {
        const bool has_labels = o == evaluator->setup.outputs && evaluator->setup.options->labels;
        count += o->measure->compare != NULL;
        if (o->measure->compare && count <= most_listed)
            lw_error_append(&list, "%s%s%s", count > 1 ? ", " : "",
                            has_labels ? o->measure->with_labels : o->measure->description,
                            o->measure == &lw_by_boxes && o->are_frames && !has_labels
                                ? " (rare classes weigh less)"
                                : "");
    }
    lw_error line;
    lw_error_set(&line, "%s%s%s", count > 1 ? "the worst of " : "", list.message,
                 count > most_listed ? " and more" : "");
    return line;
}

void lw_correct_for_choice(lw_evaluation *evaluation, const lw_evaluation *other)
{
    if (other->distortion < evaluation->distortion)
        evaluation->high = fmax(evaluation->high, other->high);
}
