#include "runtime/tune/tuning_session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/machine/machine.h"
#include "sched/host_memory.h"

enum { DEFAULT_BATCH = 32 };

/* Inputs that the options do not fix take their shapes from the samples. */
static lw_status open_session(lw_tuning_session *tuning, const lw_model *model,
                              const lw_tensor *samples, size_t count, lw_error *err)
{
    const lw_model_info *info = lw_model_describe(model);
    if (count != info->inputs)
        return lw_fail(err, LW_INVALID, "the model has %zu input(s), not %zu", info->inputs, count);
    lw_tensor *inputs = lw_pool_alloc(&tuning->pool, count, sizeof *inputs);
    if (!inputs)
        return lw_out_of_memory(err);
    size_t batch =
        tuning->options.sequence && tuning->options.batch == 0 ? 1 : tuning->options.batch;
    for (size_t i = 0; i < count; i++) {
        const bool fixed = tuning->options.inputs && tuning->options.inputs[i].data;
        inputs[i] = fixed ? tuning->options.inputs[i] : (lw_tensor){.shape = samples[i].shape};
        const lw_shape *declared = &lw_model_input(model, i)->shape;
        if (!fixed && batch == 0)
            batch = declared->rank > 0 && declared->dims[0] > 0 ? (size_t)declared->dims[0]
                                                                : DEFAULT_BATCH;
    }
    lw_session_options options = LW_SESSION_OPTIONS_INIT;
    options.inputs = inputs;
    options.input_count = count;
    options.batch = batch;
    options.threads = tuning->options.threads;
    options.devices = "";
    options.on_notice = tuning->options.on_notice;
    options.context = tuning->options.context;
    LW_TRY(lw_session_create(model, &options, &tuning->session, err));
    if (tuning->session->info.depends_on_data)
        return lw_fail(
            err, LW_UNSUPPORTED,
            "%s has shapes or branches that depend on the data, so its outputs cannot be "
            "compared from config to config",
            info->path);
    tuning->network = &tuning->session->current->network;
    if (tuning->options.sequence && (tuning->network->batch != 1 ||
                                     !lw_find_frame_layout(tuning->network, &(lw_frame_layout){0})))
        return lw_fail(err, LW_INVALID,
                       "a sequence needs a batch of 1, and a first input that is an image");
    /* The session has checked its plan. A fault in a variant shows in its measured loss. */
    tuning->gpu = tuning->session->first.configs->plan->gpu;
    return LW_OK;
}

static lw_status start_untimed_threads(lw_tuning_session *tuning, lw_error *err)
{
    const lw_session *session = tuning->session;
    lw_thread_pool_options options = {0};
    lw_thread_pool *thread_pool = NULL;
    LW_TRY(lw_choose_threads(0, &options.threads, err));
    options.threads = LW_MAX(options.threads, session->info.threads);
    tuning->step = LW_MAX(lw_session_units(session), (size_t)options.threads);
    LW_TRY(lw_thread_pool_create(options, &thread_pool, err));
    LW_TRY(lw_executor_init(&tuning->untimed, thread_pool, &lw_host_allocator, tuning->step, err));
    tuning->untimed.drivers = session->executor.drivers;
    tuning->untimed.driver_count = session->executor.driver_count;
    return LW_OK;
}

static lw_status allocate_outputs(lw_tuning_session *tuning, lw_error *err)
{
    const size_t most_bytes = (size_t)1 << 30;
    const size_t fewest_units = 16;
    const lw_graph *graph = &tuning->network->graph;
    size_t unit_bytes = 0;
    tuning->outputs = lw_pool_alloc(&tuning->pool, graph->output_count, sizeof(void *));
    tuning->scores = lw_pool_alloc(&tuning->pool, graph->output_count, sizeof(float *));
    if (!tuning->outputs || !tuning->scores)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < graph->output_count; i++) {
        const size_t bytes = lw_shape_count(&graph->outputs[i].shape) * sizeof(float);
        unit_bytes += bytes;
        tuning->scores[i] = lw_pool_alloc(&tuning->pool, tuning->step, bytes);
        tuning->outputs[i] = tuning->session->info.output_dtypes[i] == LW_F32
                                 ? tuning->scores[i]
                                 : lw_pool_alloc(&tuning->pool, tuning->step,
                                                 lw_port_bytes(graph, &graph->outputs[i]));
        if (!tuning->scores[i] || !tuning->outputs[i])
            return lw_out_of_memory(err);
    }
    const size_t kept = LW_MAX(most_bytes / LW_MAX(unit_bytes, 1), fewest_units);
    if (kept < tuning->samples.units) {
        tuning->samples.units = kept;
        lw_notify(&tuning->session->control.notices,
                  "the outputs are large, so only %zu of the samples are used",
                  kept * tuning->network->granule);
    }
    return LW_OK;
}

lw_status lw_tuning_open(lw_tuning_session *tuning, const lw_model *model, const lw_tensor *samples,
                         size_t input_count, const lw_tune_options *options, lw_error *err)
{
    *tuning = (lw_tuning_session){.options = *options, .started = lw_now()};
    LW_TRY(lw_check_measures(options->measure, err));
    LW_TRY(open_session(tuning, model, samples, input_count, err));
    LW_TRY(start_untimed_threads(tuning, err));
    lw_monitor *monitor = tuning->session->control.sensors.monitor;
    tuning->meter = lw_monitor_await_power(monitor) ? lw_monitor_source(monitor) : NULL;
    LW_TRY(lw_samples_start(&tuning->samples, &tuning->pool, tuning->network, samples, err));
    if (!options->sequence)
        lw_samples_shuffle(&tuning->samples, options->seed);
    tuning->inputs = lw_samples_make_room(&tuning->samples, &tuning->pool, tuning->step);
    LW_TRY(tuning->inputs ? allocate_outputs(tuning, err) : lw_out_of_memory(err));
    return lw_evaluator_start(&tuning->evaluator,
                              (lw_measure_setup){&tuning->pool, tuning->network, &tuning->samples,
                                                 .options = &tuning->options},
                              err);
}

void lw_tuning_close(lw_tuning_session *tuning)
{
    lw_variant_plan_release(&tuning->baseline);
    lw_video_stream_release(&tuning->stream, &lw_host_allocator);
    lw_buffer_release(&tuning->frame_scratch, &lw_host_allocator);
    lw_executor_release(&tuning->untimed);
    lw_thread_pool_destroy(tuning->untimed.thread_pool);
    lw_session_destroy(tuning->session);
    lw_pool_release(&tuning->pool);
}

lw_status lw_tuning_outcome(const lw_tuning_session *tuning, lw_error *err)
{
    if (tuning->status != LW_OK)
        return lw_fail(err, tuning->status, "%s", tuning->failure.message);
    if (tuning->evaluator.bad_sample)
        return lw_fail(err, LW_INVALID, "the measure of sample %zu is no number from -1 to 1",
                       tuning->evaluator.bad_sample - 1);
    return lw_executor_outcome(&tuning->untimed, err);
}

bool lw_tuning_keep_going(lw_tuning_session *tuning, const char *stage, double share)
{
    const lw_tune_options *options = &tuning->options;
    if (options->time_limit > 0)
        share = fmax(share, (lw_now() - tuning->started) / options->time_limit);
    if (options->on_progress && !options->on_progress(options->context, stage, fmin(share, 1)))
        tuning->interrupted = true;
    return !tuning->interrupted;
}

static lw_status plan_reuse(lw_tuning_session *tuning, const lw_recipe *recipe,
                            lw_variant_plan *variant, lw_error *err)
{
    lw_frame_layout frame;
    variant->reuse = recipe->reuse;
    if (variant->plan->gpu || !lw_find_frame_layout(tuning->network, &frame))
        return LW_OK;
    LW_TRY(lw_plan_reuse(&variant->planner, &tuning->session->executor, recipe, &variant->graph,
                         frame, &variant->reuse_plan, err));
    if (!variant->reuse_plan)
        return LW_OK;
    LW_TRY(lw_video_stream_reserve(&tuning->stream, variant->reuse_plan, &lw_host_allocator, err));
    return lw_buffer_reserve(&tuning->frame_scratch, variant->reuse_plan->scratch_bytes,
                             &lw_host_allocator)
               ? LW_OK
               : lw_out_of_memory(err);
}

lw_status lw_variant_plan_build(lw_tuning_session *tuning, const lw_recipe *recipe,
                                lw_variant_plan *variant, lw_error *err)
{
    const lw_planner *exact = &tuning->session->first.planner;
    *variant = (lw_variant_plan){
        .planner = {exact->backend, tuning->gpu ? exact->stream : NULL, &lw_host_allocator,
                    exact->batch, .lender = tuning->lender ? &tuning->lender->planner : exact}};
    LW_TRY(lw_tuning_outcome(tuning, err));
    if (variant == &tuning->baseline)
        tuning->lender = variant;
    lw_recipe own = *recipe;
    own.prefers_unfused = tuning->gpu != NULL;
    LW_TRY(lw_variant_build(tuning->network, &own, &variant->graph, err));
    LW_TRY(lw_planner_plan(&variant->planner, &variant->graph, &variant->plan, err));
    LW_TRY(lw_executor_reserve(&tuning->session->executor, variant->plan, 0, err));
    if (recipe->reuse.is_on && variant != &tuning->baseline)
        LW_TRY(plan_reuse(tuning, recipe, variant, err));
    return lw_executor_reserve(&tuning->untimed, variant->plan, 0, err);
}

void lw_variant_plan_release(lw_variant_plan *variant)
{
    lw_planner_release(&variant->planner);
    lw_pool_release(&variant->graph.pool);
}

lw_choice lw_choice_of(const lw_variant_plan *variant, const lw_node *node)
{
    const size_t index = (size_t)(node - variant->graph.nodes);
    const lw_step *step = lw_plan_step_of(variant->plan, index);
    return step->kernel->choices[index - step->source_node];
}

static void run_step(lw_tuning_session *tuning, const lw_variant_plan *variant, lw_unit_range range,
                     double *node_seconds)
{
    lw_samples_gather(&tuning->samples, range, tuning->inputs);
    const lw_run run = {.plan = variant->plan,
                        .inputs = tuning->inputs,
                        .outputs = tuning->outputs,
                        .units = range.count,
                        .node_seconds = node_seconds,
                        .noise_stream = tuning->options.seed + range.first,
                        .part = variant->part};
    tuning->running.wall -= lw_now();
    tuning->running.cpu -= lw_thread_seconds();
    lw_executor_run(&tuning->untimed, &run);
    tuning->running.cpu += lw_thread_seconds();
    tuning->running.wall += lw_now();
}

static void widen_outputs(const lw_tuning_session *tuning, size_t units)
{
    for (size_t i = 0; i < tuning->evaluator.setup.output_count; i++) {
        const lw_evaluated_output *o = &tuning->evaluator.setup.outputs[i];
        if (tuning->outputs[o->port] != tuning->scores[o->port])
            lw_convert(tuning->session->info.output_dtypes[o->port], tuning->outputs[o->port],
                       units * o->per_unit * o->size, LW_F32, tuning->scores[o->port]);
    }
}

void lw_tuning_score(lw_tuning_session *tuning, lw_unit_range range)
{
    widen_outputs(tuning, range.count);
    lw_evaluator_add(&tuning->evaluator, tuning->scores, range);
}

lw_run lw_tuning_timed_run(lw_tuning_session *tuning, const lw_variant_plan *variant)
{
    const lw_unit_range batch = {0, lw_network_units(tuning->network)};
    lw_samples_gather(&tuning->samples, batch, tuning->inputs);
    return (lw_run){variant->plan, .inputs = tuning->inputs, .outputs = tuning->outputs,
                    .units = batch.count};
}

lw_status lw_tuning_time(lw_tuning_session *tuning, const lw_variant_plan *reference,
                         const lw_variant_plan *variants, size_t count, double seconds,
                         lw_timing *out, lw_error *err)
{
    lw_run *runs = calloc(count + 1, sizeof *runs);
    if (!runs)
        return lw_out_of_memory(err);
    for (size_t i = 0; i <= count; i++)
        runs[i] = lw_tuning_timed_run(tuning, i == 0 ? reference : &variants[i - 1]);
    const lw_timing_budget budget = {seconds, .turn_seconds = 0.004, .most_rounds = 101};
    const lw_status status =
        lw_session_time_in_turn(tuning->session, runs, count + 1, budget, out, err);
    free(runs);
    return status;
}

static lw_unit_range step_from(const lw_tuning_session *tuning, lw_unit_range range, size_t done)
{
    return (lw_unit_range){range.first + done, LW_MIN(tuning->step, range.count - done)};
}

void lw_tuning_record(lw_tuning_session *tuning, lw_unit_range range)
{
    for (size_t done = 0; done < range.count; done += tuning->step) {
        const lw_unit_range step = step_from(tuning, range, done);
        run_step(tuning, &tuning->baseline, step, NULL);
        widen_outputs(tuning, step.count);
        for (size_t i = 0; i < tuning->evaluator.setup.output_count; i++) {
            const lw_evaluated_output *o = &tuning->evaluator.setup.outputs[i];
            const size_t size = o->per_unit * o->size;
            memcpy(o->baseline + step.first * size, tuning->scores[o->port],
                   step.count * size * sizeof(float));
        }
    }
}

void lw_tuning_evaluate_step(lw_tuning_session *tuning, const lw_variant_plan *variant,
                             lw_unit_range range, double *node_seconds)
{
    run_step(tuning, variant, range, node_seconds);
    lw_tuning_score(tuning, range);
}

lw_evaluation lw_tuning_evaluate(lw_tuning_session *tuning, const lw_variant_plan *variant,
                                 lw_unit_range range)
{
    if (variant->reuse_plan)
        return lw_tuning_evaluate_sequence(tuning, variant, range);
    for (size_t done = 0; done < range.count; done += tuning->step)
        lw_tuning_evaluate_step(tuning, variant, step_from(tuning, range, done), NULL);
    return lw_evaluator_finish(&tuning->evaluator);
}

lw_status lw_tuning_calibrate(lw_tuning_session *tuning, lw_unit_range range, size_t reported_units,
                              lw_error *err)
{
    lw_error warning = {""};
    LW_TRY(lw_evaluator_calibrate(&tuning->evaluator, range, &warning, err));
    const size_t samples = reported_units * tuning->network->granule;
    const size_t enough = lw_evaluator_counts_decisions(&tuning->evaluator) ? 100 : 30;
    if (samples < enough)
        lw_notify(
            &tuning->session->control.notices,
            "the samples are too few: losses are measured on %zu, so their intervals are wide",
            samples);
    if (*warning.message)
        lw_notify(&tuning->session->control.notices, "%s", warning.message);
    return LW_OK;
}

void lw_tuning_warn_if_starved(const lw_tuning_session *tuning)
{
    const double share = tuning->running.cpu / tuning->running.wall;
    if (!tuning->gpu && tuning->running.wall > 0.5 && share < 0.7)
        lw_notify(
            &tuning->session->control.notices,
            "other work left this only %.0f%% of its CPU time, so speedups are uncertain, and a "
            "search gets less far; repeat it on a quiet machine",
            100 * share);
}

lw_error lw_tuning_method(const lw_tuning_session *tuning, lw_unit_range range)
{
    lw_error line;
    lw_error_set(&line, "time at batch %zu on %d thread(s) with %s kernels; loss in %s on %zu %s",
                 tuning->network->batch, tuning->session->thread_pool->team.size,
                 tuning->baseline.plan->gpu ? tuning->gpu->backend.name
                                            : tuning->session->first.planner.backend->name,
                 lw_evaluator_describe(&tuning->evaluator).message,
                 range.count * tuning->network->granule,
                 tuning->options.sequence ? "consecutive frames" : "samples");
    lw_error_append(&line, "; energy %s%s", tuning->meter ? "by " : "modelled as constant power",
                    tuning->meter ? tuning->meter : "");
    return line;
}

void lw_state_loss(lw_config *config, double baseline_accuracy, const lw_evaluation *evaluation)
{
    config->point.accuracy = baseline_accuracy - evaluation->observed;
    config->point.loss = evaluation->loss;
    config->point.loss_low = evaluation->low;
    config->point.loss_high = evaluation->high;
    memcpy(config->hurt, evaluation->hurt, sizeof config->hurt);
    config->hurt_count = evaluation->hurt_count;
}
