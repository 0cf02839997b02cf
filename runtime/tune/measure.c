/* Measuring a config file's figures again. */
#include "base/options.h"
#include "base/timing.h"
#include "controller/configs/config_writer.h"
#include "runtime/tune/handovers.h"
#include "runtime/tune/output.h"

typedef struct measuring {
    lw_tuning_session tuning;
    lw_weights_file weights;
    lw_recipe *recipes;
    lw_config_file file;         /* a shallow copy, with blocks of its own for the new figures */
    double *baseline_ms, *watts; /* for each config; the baseline is timed beside each */
    lw_evaluation *evaluations;
    lw_model_tie tie; /* to the model that is measured */
    lw_output output;
    lw_error *err;
} measuring;

/* One config at a time, since a file may have more than the memory holds. */
static lw_status measure_config(measuring *m, size_t index)
{
    lw_tuning_session *tuning = &m->tuning;
    const double seconds = m->file.count > 20 ? 0.7 : 1.5;
    lw_point *point = &m->file.configs[index].point;
    lw_variant_plan variant = {0};
    lw_timing timings[2];
    const size_t others = index > 0;
    lw_status status =
        others ? lw_variant_plan_build(tuning, &m->recipes[index], &variant, m->err) : LW_OK;
    if (status == LW_OK)
        status =
            lw_tuning_time(tuning, &tuning->baseline, &variant, others, seconds, timings, m->err);
    if (status == LW_OK) {
        if (others)
            m->evaluations[index] =
                lw_tuning_evaluate(tuning, &variant, (lw_unit_range){0, tuning->samples.units});
        const double on_frames = m->evaluations[index].speedup;
        point->speedup = on_frames > 0 ? on_frames : timings[others].speedup;
        m->baseline_ms[index] = 1e3 * timings->seconds;
        m->watts[index] = lw_tuning_watts(tuning, others ? &variant : &tuning->baseline);
    }
    lw_variant_plan_release(&variant);
    return status;
}

static lw_status measure_all(measuring *m)
{
    lw_tuning_session *tuning = &m->tuning;
    lw_config_file *file = &m->file;
    const lw_unit_range all = {0, tuning->samples.units};
    m->baseline_ms = lw_pool_alloc(&tuning->pool, file->count, sizeof(double));
    m->watts = lw_pool_alloc(&tuning->pool, file->count, sizeof(double));
    m->evaluations = lw_pool_alloc(&tuning->pool, file->count, sizeof *m->evaluations);
    if (!m->baseline_ms || !m->watts || !m->evaluations)
        return lw_out_of_memory(m->err);
    LW_TRY(lw_variant_plan_build(tuning, m->recipes, &tuning->baseline, m->err));
    lw_tuning_record(tuning, all);
    LW_TRY(lw_tuning_calibrate(tuning, all, all.count, m->err));
    for (size_t i = 0; i < file->count; i++) {
        if (!lw_tuning_keep_going(tuning, "measuring the configs", (double)i / (double)file->count))
            return lw_fail(m->err, LW_IO, "interrupted after %zu config(s), so nothing was written",
                           i);
        for (size_t op = 0; op < file->configs[i].op_count; op++)
            lw_warn_of_missing_hardware(&tuning->session->control.notices, file,
                                        &file->configs[i].ops[op]);
        LW_TRY(measure_config(m, i));
    }
    lw_tuning_warn_if_starved(tuning);
    const double accuracy = lw_evaluator_baseline_accuracy(&tuning->evaluator, all);
    for (size_t i = 0; i < file->count; i++) {
        for (size_t k = 0; k < file->count; k++)
            if (m->recipes[k].model == m->recipes[i].model)
                lw_correct_for_choice(&m->evaluations[i], &m->evaluations[k]);
        lw_state_loss(&file->configs[i], accuracy, &m->evaluations[i]);
        lw_point *point = &file->configs[i].point;
        point->energy = lw_tuning_energy_gain(tuning, point->speedup, *m->watts, m->watts[i]);
    }
    file->baseline_ms = lw_quantile(m->baseline_ms, file->count, 0.5);
    return lw_measure_handovers(tuning, m->recipes, all, file, m->err);
}

/*
 * A file's fingerprint is replaced by this model's, since all its figures are measured again. A
 * file with refitted weights must already match, because those suit only one model.
 */
static lw_status retie(measuring *m)
{
    lw_model_tie *stated = &m->file.tie;
    LW_TRY(lw_tie_to_model(m->tuning.network->model, &m->tuning.pool, &m->tie, m->err));
    if (!m->file.weights.name && !lw_tie_is_to(stated, m->tie.fingerprint))
        *stated = (lw_model_tie){0};
    return LW_OK;
}

/* Elsewhere the knob runs in a wider format, whose loss would be too low for the CPUs that have it.
 */
static lw_status check_full_int8(const measuring *m)
{
    const lw_tuning_session *tuning = &m->tuning;
    for (size_t i = 0; (tuning->gpu || !tuning->session->cpu.full_int8) && i < m->file.count; i++)
        for (size_t op = 0; op < m->file.configs[i].op_count; op++)
            if (m->file.configs[i].ops[op].knobs.precision == LW_FULL_INT8)
                return lw_fail(m->err, LW_UNSUPPORTED,
                               "%s: config '%s' has int8_full, whose loss can be measured only on "
                               "a CPU with VNNI or ARM's dot products",
                               m->file.path, m->file.configs[i].point.name);
    return LW_OK;
}

/* The new file may lie in another folder. */
static lw_status rename_siblings(measuring *m, const char *path)
{
    for (size_t i = 0; i < m->file.count; i++) {
        const lw_model *model = m->recipes[i].model;
        if (m->file.configs[i].sibling.path)
            LW_TRY(lw_output_name_sibling(path, model, &m->tuning.pool,
                                          &m->file.configs[i].sibling.name, m->err));
    }
    return LW_OK;
}

static lw_status measure_and_write(measuring *m, const char *path, lw_config_file **out)
{
    lw_tuning_session *tuning = &m->tuning;
    lw_config_file *file = &m->file;
    const bool has_weights = file->weights.name != NULL;
    LW_TRY(retie(m));
    LW_TRY(lw_read_recipes(tuning->network, file, &m->weights, &tuning->pool, &m->recipes, m->err));
    LW_TRY(check_full_int8(m));
    for (const lw_config *c = file->configs; c < file->configs + file->count; c++)
        if (c->reuse.is_on && (!tuning->options.sequence || c == file->configs))
            return lw_fail(m->err, LW_INVALID,
                           "%s:%zu: 'reuse' can be measured only on a sequence, and against a "
                           "first config without it",
                           file->path, c->reuse_line);
    LW_TRY(lw_output_check(path, tuning->network->model, file->weights.path, has_weights, m->err));
    file->configs = lw_pool_copy(&tuning->pool, file->configs, file->count, sizeof *file->configs);
    if (!file->configs)
        return lw_out_of_memory(m->err);
    for (size_t i = 0; !file->tie.fingerprint && i < file->count; i++)
        file->configs[i].handover_count = 0; /* they may be of another model */
    LW_TRY(rename_siblings(m, path));
    LW_TRY(measure_all(m));
    LW_TRY(lw_tuning_outcome(tuning, m->err));

    const lw_error method = lw_tuning_method(tuning, (lw_unit_range){0, tuning->samples.units});
    file->method = method.message;
    if (!file->tie.fingerprint)
        file->tie = m->tie;
    LW_TRY(lw_output_open(&m->output, path, m->err));
    if (has_weights) {
        LW_TRY(lw_output_open_weights(&m->output, &m->weights, m->err));
        file->weights.name = lw_output_weights_name(&m->output);
    }
    return lw_output_commit(&m->output, file, lw_config_reprint, out, m->err);
}

lw_status lw_config_measure(const lw_model *model, const lw_config_file *configs,
                            const lw_tensor *samples, size_t input_count,
                            const lw_tune_options *options, const char *path, lw_config_file **out,
                            lw_error *err)
{
    if (out)
        *out = NULL;
    lw_tune_options merged = LW_TUNE_OPTIONS_INIT;
    LW_TRY(lw_options_merge(&merged, options, err));
    merged.time_limit = 0;
    measuring m = {.file = *configs, .err = err};
    lw_status status = lw_tuning_open(&m.tuning, model, samples, input_count, &merged, err);
    if (status == LW_OK)
        status = measure_and_write(&m, path, out);
    lw_output_discard(&m.output);
    lw_tuning_close(&m.tuning);
    lw_weights_close(&m.weights);
    return status;
}
