/** Finding a model's front of approximations, and measuring one again on another machine. */
#ifndef LEEWAY_TUNE_H
#define LEEWAY_TUNE_H

#include <stdbool.h>
#include <stddef.h>

#include "leeway/config.h"
#include "leeway/model.h"

/**
 * Called now and then on the calling thread, with the share of the work that is done. Once it
 * returns false, measuring fails, and tuning ends its search. The best front so far is then
 * written, but replaces no file: if `path` is taken, it goes to NAME.partial.EXT, and LW_IO says
 * so.
 */
typedef bool lw_progress_fn(void *context, const char *stage, double share);

/**
 * The caller's own measure: the loss on one sample, from -1 to 1. A config's loss is 100 times the
 * mean. `exact` and `ours` have that sample's `count` outputs as floats, from the baseline and from
 * the config, and last only during the call. It runs on the calling thread. NaN ends the work.
 */
typedef double lw_measure_fn(void *context, size_t sample, const lw_tensor *exact,
                             const lw_tensor *ours, size_t count);

/** Start from LW_TUNE_OPTIONS_INIT, which keeps a program valid when fields are added. */
typedef struct lw_tune_options {
    size_t size;
    /** The samples in a timed batch. 0: the model's own number, or 32 if it leaves that free. */
    size_t batch;
    /** The threads of a timed batch, as for a session. Other work uses a session's default too. */
    int threads;
    /** As for a session, with one entry per input. Needed only to fix an input. */
    const lw_tensor *inputs;
    /**
     * For the first output; NULL to compare with the baseline. A classifier takes a class number or
     * one-hot row for each sample. If it has one score, the classes are 0 and 1: see
     * lw_model_score_kind(). A detector takes a row for each object: the sample's number, the
     * class, the left, top, right and bottom in the input's pixels, and optionally 1 for a crowd.
     */
    const lw_tensor *labels;
    /**
     * "top1", "pixels", "miou", "cosine", "error", "boxes:LAYOUT" or "none", or a list such as
     * "top1,features=cosine", in which all but one name their output. It may be NULL only where
     * labels or a final softmax show that an output has class scores. See docs/tuning.md.
     */
    const char *measure;
    /** It chooses which samples serve which end. Timings are not repeatable, so nor is a front. */
    uint64_t seed;
    lw_notice_fn *on_notice;
    lw_progress_fn *on_progress;
    void *context;

    /* For tuning only. */

    /** In points. A config is written only if the upper end of its loss's interval is within it. */
    double max_loss;
    /** A list such as "hpvm,integers"; see lw_tune_check(). NULL: all. */
    const char *knobs;
    /** In seconds; 0 for none. Measuring the baseline and one config may overrun a short one. */
    double time_limit;
    /** Smaller models with the same inputs and outputs. Their configs join the front. */
    const lw_model *const *siblings;
    size_t sibling_count;
    /** Use what an unfinished tuning has measured, and left in the file PATH.resume. */
    bool resumes;

    /* For measuring too. */

    /** In place of `measure` and `labels`. */
    lw_measure_fn *measure_sample;
    /** If not 0, a detector must have this many classes, or its labels are numbered otherwise. */
    size_t labelled_classes;
    /** The samples are consecutive frames of one camera, as for a session. Tuning then tries reuse
     * too. */
    bool sequence;
} lw_tune_options;

#define LW_TUNE_OPTIONS_INIT                                                                       \
    {                                                                                              \
        sizeof(lw_tune_options), 0, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL, 1, NULL, 0, NULL, 0, \
            false, NULL, 0, false                                                                  \
    }

/**
 * Search for faster configs, and write those on the front, with their refitted weights in a
 * .safetensors file beside them. Files appear whole, at the end, or not at all. No earlier
 * weights are replaced, and `path` may not be one of the model's files. Sessions accept the result
 * only with this model, and with its siblings where they now lie, seen from the folder of `path`.
 *
 * @param samples  One tensor per model input, as for lw_session_run(), with any number of samples.
 * @param options  May be NULL.
 * @param[out] out Optional: the file that was written. Release with lw_config_destroy().
 * @return LW_OK, also if only the baseline is left; LW_INVALID, LW_UNSUPPORTED, LW_IO or
 *         LW_NO_MEMORY.
 */
LW_API lw_status lw_tune(const lw_model *model, const lw_tensor *samples, size_t input_count,
                         const lw_tune_options *options, const char *path, lw_config_file **out,
                         lw_error *err);

/**
 * Measure every config against the first, and write the same file with those figures, and with a
 * copy of its weights. `path` may be the file's own. A file that was tuned for another model is
 * tied to this one, unless it has refitted weights. Otherwise as lw_tune().
 */
LW_API lw_status lw_config_measure(const lw_model *model, const lw_config_file *configs,
                                   const lw_tensor *samples, size_t input_count,
                                   const lw_tune_options *options, const char *path,
                                   lw_config_file **out, lw_error *err);

/**
 * LW_OK if the options name known measures and knobs, and have a valid loss and time limit. The
 * kinds of knob are "hpvm", "integers", "levels", "channels", "heads", "branches", "tokens",
 * "input", "refit", "reuse" and "all".
 */
LW_API lw_status lw_tune_check(const lw_tune_options *options, lw_error *err);

#endif
