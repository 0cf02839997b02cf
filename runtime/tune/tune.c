#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "base/hash.h"
#include "base/options.h"
#include "base/tensor.h"
#include "base/timing.h"
#include "leeway/leeway.h"
#include "runtime/tune/output.h"
#include "runtime/tune/tuner.h"

static lw_status parse_knobs(const char *list, unsigned *out, lw_error *err)
{
    enum { OTHER_KINDS = 5 };
    struct {
        const char *name;
        unsigned knobs;
    } kinds[OTHER_KINDS + LW_GRAPH_KNOB_COUNT] = {{"all", LW_TUNE_ALL},
                                                  {"hpvm", LW_TUNE_HPVM},
                                                  {"integers", LW_TUNE_INTEGERS | LW_TUNE_HALF},
                                                  {"input", LW_TUNE_INPUT},
                                                  {"reuse", LW_TUNE_REUSE}};
    for (unsigned i = 0; i < LW_GRAPH_KNOB_COUNT; i++) {
        kinds[OTHER_KINDS + i].name = lw_graph_knobs[i]->kind;
        kinds[OTHER_KINDS + i].knobs = (unsigned)LW_TUNE_GRAPH_KNOB << i;
    }
    *out = 0;
    for (const char *word = list ? list : "all";; word++) {
        const size_t length = strcspn(word, ",");
        size_t i = 0;
        while (i < LW_COUNT(kinds) &&
               (strlen(kinds[i].name) != length || strncasecmp(kinds[i].name, word, length) != 0))
            i++;
        if (i == LW_COUNT(kinds)) {
            lw_error_set(err, "'%.*s' is not among the kinds of knob:", (int)length, word);
            for (i = 0; i < LW_COUNT(kinds); i++)
                lw_error_append(err, "%s %s", i > 0 ? "," : "", kinds[i].name);
            return LW_INVALID;
        }
        *out |= kinds[i].knobs;
        word += length;
        if (!*word)
            return LW_OK;
    }
}

lw_status lw_tune_check(const lw_tune_options *options, lw_error *err)
{
    lw_tune_options all = LW_TUNE_OPTIONS_INIT;
    LW_TRY(lw_options_merge(&all, options, err));
    if (!(all.max_loss >= 0))
        return lw_fail(err, LW_INVALID, "a loss of %g points cannot be aimed at", all.max_loss);
    if (!(all.time_limit >= 0))
        return lw_fail(err, LW_INVALID, "a time limit of %g s is not a time", all.time_limit);
    LW_TRY(lw_check_measures(all.measure, err));
    unsigned knobs = 0;
    LW_TRY(parse_knobs(all.knobs, &knobs, err));
    if (all.sibling_count > 0 && knobs == LW_TUNE_HPVM)
        return lw_fail(err, LW_INVALID, "a file for HPVM's own runtime cannot have siblings");
    return LW_OK;
}

static uint64_t hash_tensor(uint64_t hash, const lw_tensor *tensor)
{
    return tensor && tensor->data
               ? lw_hash_bytes(hash, tensor->data,
                               lw_shape_count(&tensor->shape) * lw_dtype_size(tensor->dtype))
               : hash;
}

/* All that a journal's results depend on. The limits on time and loss may change. */
static lw_status hash_job(lw_tuner *tuner, uint64_t *out, lw_error *err)
{
    lw_tuning_session *tuning = &tuner->tuning;
    const lw_tune_options *o = &tuning->options;
    lw_error text;
    lw_error_set(&text, "%s %s %d %d %zu %d %u %llu %s", lw_version(),
                 tuning->session->first.planner.backend->name, tuning->gpu != NULL, o->sequence,
                 tuning->network->batch, tuning->session->info.threads, tuner->knobs,
                 (unsigned long long)o->seed, o->measure ? o->measure : "");
    *out = hash_tensor(lw_hash_bytes(LW_HASH_START, text.message, strlen(text.message)), o->labels);
    for (size_t i = 0; i < tuning->network->graph.input_count; i++)
        *out = hash_tensor(*out, o->inputs && o->inputs[i].data ? &o->inputs[i]
                                                                : &tuning->samples.tensors[i]);
    for (size_t i = 0; i <= o->sibling_count; i++) {
        lw_model_tie tie;
        LW_TRY(lw_tie_to_model(i > 0 ? o->siblings[i - 1] : tuning->network->model, &tuning->pool,
                               &tie, err));
        *out = lw_hash_bytes(*out, tie.fingerprint, strlen(tie.fingerprint));
        *out = lw_hash_bytes(*out, tie.layer_order,
                             tie.layer_order ? tie.layer_count * sizeof(size_t) : 0);
    }
    return LW_OK;
}

/* Everything that can be refused is, before the work starts and before a journal is replaced. */
static lw_status prepare(lw_tuner *tuner, const char *path, lw_error *err)
{
    lw_tuning_session *tuning = &tuner->tuning;
    const lw_tune_options *options = &tuning->options;
    LW_TRY(parse_knobs(options->knobs, &tuner->knobs, err));
    LW_TRY(lw_output_check(path, tuning->network->model, NULL, tuner->knobs & LW_TUNE_REFIT, err));
    for (size_t i = 0; i < options->sibling_count; i++) {
        LW_TRY(lw_output_name_sibling(path, options->siblings[i], &tuning->pool,
                                      &(const char *){NULL}, err));
        LW_TRY(
            lw_network_sibling(tuning->network, options->siblings[i], &(lw_network *){NULL}, err));
    }
    uint64_t job = 0;
    LW_TRY(hash_job(tuner, &job, err));
    LW_TRY(lw_journal_open(tuner->journal, path, job, options->resumes, err));
    if (options->resumes && !tuner->journal->records)
        lw_notify(&tuning->session->control.notices,
                  "there is nothing to resume, so tuning starts afresh");
    return lw_tuner_start(tuner, NULL, err);
}

/* Time is reserved for the final measurement. */
static double search_end(const lw_tuner *tuner)
{
    const double limit = tuner->tuning.options.time_limit;
    const double reporting =
        1.2 * lw_reporting_seconds(tuner, LW_MOST_FINALISTS, 0.45 * LW_MOST_FINALISTS);
    return limit > 0 ? tuner->tuning.started + limit - fmin(reporting, 0.45 * limit) : INFINITY;
}

/* An interrupted search must not replace the file at `path`, which may hold a complete one. */
static lw_status write_beside(lw_tuner *tuner, const lw_tuned_front *front, const char *path,
                              lw_error *err)
{
    if (front->count == 1)
        return lw_fail(
            err, LW_IO,
            "%s is unchanged: the search was interrupted before it found a faster config", path);
    char partial[PATH_MAX];
    LW_TRY(lw_output_partial_path(path, partial, err));
    LW_TRY(lw_write_front(tuner, front, partial, NULL, err));
    return lw_fail(err, LW_IO,
                   "%s is unchanged: the search was interrupted, and its front so far is in %s",
                   path, partial);
}

static lw_status tune(lw_tuner *tuner, const char *path, lw_config_file **out, lw_error *err)
{
    lw_tuning_session *tuning = &tuner->tuning;
    LW_TRY(prepare(tuner, path, err));
    const double end = search_end(tuner);
    LW_TRY(lw_search_siblings(tuner, tuning->samples.tensors, end, err));
    LW_TRY(lw_tuner_search(tuner, end, err));
    const bool is_partial = tuning->interrupted;
    if (is_partial)
        lw_notify(&tuning->session->control.notices,
                  "interrupted; measuring the best front so far. The search can be resumed");
    else if (tuner->is_cut_short)
        lw_notify(&tuning->session->control.notices,
                  "the time limit of %g s ended the search; resuming it may find more",
                  tuning->options.time_limit);

    lw_tuned_front front;
    LW_TRY(lw_measure_finalists(tuner, &front, err));
    LW_TRY(lw_tuning_outcome(tuning, err));
    lw_tuning_warn_if_starved(tuning);
    if (is_partial && lw_output_would_replace(path))
        return write_beside(tuner, &front, path, err);
    if (front.count == 1)
        lw_notify(&tuning->session->control.notices,
                  "no faster config was found within %g point(s)", tuning->options.max_loss);
    return lw_write_front(tuner, &front, path, out, err);
}

lw_status lw_tune(const lw_model *model, const lw_tensor *samples, size_t input_count,
                  const lw_tune_options *options, const char *path, lw_config_file **out,
                  lw_error *err)
{
    if (out)
        *out = NULL;
    lw_tune_options merged = LW_TUNE_OPTIONS_INIT;
    LW_TRY(lw_options_merge(&merged, options, err));
    LW_TRY(lw_tune_check(&merged, err));
    lw_journal journal = {0};
    lw_tuner tuner = {.journal = &journal, .span = 0.9};
    lw_status status = lw_tuning_open(&tuner.tuning, model, samples, input_count, &merged, err);
    if (status == LW_OK)
        status = tune(&tuner, path, out, err);
    const bool is_complete = status == LW_OK && !tuner.is_cut_short && !tuner.tuning.interrupted;
    lw_journal_close(&journal, is_complete || (!tuner.stage && !journal.records));
    lw_tuner_release(&tuner);
    return status;
}
