/**
 * Running a model, batch by batch, against a deadline.
 *
 * Any thread may call a session, and calls take turns. Batches that overlap must each bring their
 * own lw_request.outputs, or else the later one gives LW_INVALID. So does every call in a child
 * process that was forked during a call. A call that fails leaves the session usable, with its
 * settings as they were.
 */
#ifndef LEEWAY_SESSION_H
#define LEEWAY_SESSION_H

#include <float.h>
#include <stdbool.h>
#include <stddef.h>

#include "leeway/causes.h"
#include "leeway/clocks.h"
#include "leeway/cluster.h"
#include "leeway/config.h"
#include "leeway/frames.h"
#include "leeway/model.h"
#include "leeway/scheduler.h"
#include "leeway/sparse.h"
#include "leeway/status.h"
#include "leeway/tensor.h"

typedef struct lw_session lw_session;

/** In a sequence: a tile's side in the input's pixels, and the frames within which each is
 * recomputed. */
#define LW_TILE_SIDE 16
#define LW_REFRESH_FRAMES 60

/** Start from LW_SESSION_OPTIONS_INIT, which keeps a program valid when fields are added. */
typedef struct lw_session_options {
    size_t size;
    /** The most samples in one run. 0: the first dimension of the first input, or 1 if free. */
    size_t batch;
    /** 0: LEEWAY_THREADS, else the CPUs that the affinity mask and the cgroup quota allow. */
    int threads;
    /**
     * One tensor per model input, or NULL when the model declares all that is needed. Each gives
     * its input's shape. One with data fixes that input to a copy of the data, which a parameter
     * (see lw_port) requires.
     */
    const lw_tensor *inputs;
    size_t input_count;
    /** Must outlive the session. NULL: one config, named "exact". */
    const lw_config_file *configs;
    /** Policies never choose a config that loses more points than this. */
    double max_loss;
    /** A clock trace to simulate: ops are stretched by the highest clock over the present one. */
    const char *clock_trace;
    /**
     * "auto", which takes a GPU if one works; "cuda", which demands one; "cpu"; or "reference"
     * (naive, in double precision). NULL: LEEWAY_DEVICE, or auto. A config's `cpu` lines always run
     * on the CPU.
     */
    const char *device;
    /** Time every layer, for lw_session_layer(). */
    bool time_layers;
    /** Receives warnings, each at most once. */
    lw_notice_fn *on_notice;
    void *context;
    /** For the random policies, and for simulated errors. */
    uint64_t seed;
    /** Record every batch, in a temporary file, for lw_session_write_profile(). */
    bool keep_profile;
    /**
     * As for lw_devices_open(): the leaves that take the place of `threads`, pinned to their CPUs.
     * NULL: GECKO_CONFIG_FILE. Without that, or with "", each thread is a leaf, and is not pinned.
     */
    const char *devices;
    /** How they share a batch: "auto" (NULL), "adaptive", "dynamic", or a region's policy. */
    const char *split;
    /** The ranks that run it together; may be NULL. It must outlive the session. */
    lw_cluster *cluster;
    lw_spreading spreading;
    /**
     * CPUs such as "2-3,6", in place of `devices`. Your thread also keeps to them during a call.
     */
    const char *cpus;
    /** Threads sleep as soon as they have no work. That costs some microseconds for each op. */
    bool never_spins;
    /**
     * The most bytes for the configs' plans and activations; 0 for no limit. The policy does
     * without configs that do not fit, and keeps the fastest and an even spread of the rest.
     */
    size_t memory_limit;
    /**
     * The batches are parts of arrays for which lw_model_batching() gave LW_BATCH_SEPARABLE. The
     * results are then those of the whole arrays, even at a batch size for which the model itself
     * would give others, as a Squeeze without axes does for one sample.
     */
    bool cuts_arrays;
    /**
     * A batch may bring any shapes that the model takes, and new values for its parameters. The
     * session plans for them then, within the batch's time, and keeps the plans that it used last.
     * A `batch` other than 0 still limits the samples.
     */
    bool dynamic_shapes;
    /**
     * "fp32" (NULL), "fp16", "int16" or "int8": that format in every layer where it pays, in place
     * of `configs`. The one config then has this name. Its loss has not been measured, and is NaN.
     */
    const char *precision;
    /**
     * The samples are consecutive frames of a camera, one in each batch. The session then keeps
     * their activations, and a config with a `reuse` line recomputes only the tiles that have
     * changed. Without `configs` the one config does, and its loss is NaN. See docs/video.md.
     */
    bool sequence;
    /** With `sequence`: how many cameras share the session. 0 means 1. */
    size_t streams;
    /** Optional: its sessions take turns on the cores, and share out the time among them. */
    lw_scheduler *scheduler;
    /** With a scheduler: what a point of this session's loss counts for. 0 means 1. */
    double weight;
    /**
     * The session's threads, and yours during a call, have real-time priority. They give it up for
     * a tenth of the time if they would otherwise never let go of a CPU. LW_UNSUPPORTED if the
     * process may not have it.
     */
    bool realtime;
} lw_session_options;

#define LW_SESSION_OPTIONS_INIT                                                                    \
    {                                                                                              \
        sizeof(lw_session_options), 0, 0, NULL, 0, NULL, DBL_MAX, NULL, NULL, false, NULL, NULL,   \
            0, false, NULL, NULL, NULL, LW_BY_BATCH, NULL, false, 0, false, false, NULL, false, 0, \
            NULL, 0, false                                                                         \
    }

/** With dynamic shapes, all but `threads` and `kernels` is for those of the latest batch. */
typedef struct lw_session_info {
    size_t batch;
    /** A run holds a multiple of this: 1, unless the model mixes the samples of a batch. */
    size_t granule;
    int threads;
    /** The kernels in use, such as "avx2" or "cuda". */
    const char *kernels;
    /** Multiply-accumulates per sample, counted on exact, direct convolutions and products. */
    double macs;
    /** The memory for activations under the configs that are planned, on this rank. */
    size_t activation_bytes;
    /** What counts against `memory_limit`. */
    size_t plan_bytes;
    /** Each input's and output's shape for one granule. More samples lengthen the first axis. */
    const lw_shape *input_shapes, *output_shapes;
    /** LW_F32 for every floating-point output. Integers and bools have the model's own type. */
    const lw_dtype *output_dtypes;
    /**
     * The model treats a batch of one unlike larger ones, so give that a session of its own. This
     * one refuses it, unless only the outputs' shapes would differ.
     */
    bool singles_differ;
    /**
     * A shape, a branch or a loop in the model depends on the data, as after NonMaxSuppression. The
     * session then has dynamic shapes, and runs each batch whole. Its outputs' shapes may differ
     * from batch to batch, and before the first they are those that the model declares.
     */
    bool depends_on_data;
    /** There is a power meter, but only root may read it. */
    bool meter_needs_root;
} lw_session_info;

/** What happened in a batch. */
typedef struct lw_report {
    size_t batch; /**< Counted from 0. */
    size_t samples;
    double ms;          /**< Wall time from input ready to output ready. */
    double deadline_ms; /**< 0 without a deadline. */
    bool missed;
    double clock_hz; /**< As it was before the batch; 0 when unknown. */
    bool simulated;  /**< The clock was not real, and the time was stretched to suit. */
    size_t config_count;
    const char *const *config_names; /**< In file order. */
    const size_t *config_samples;    /**< How many samples each config took. */
    /** What the model of the simulated PROMISE accelerator gives for the layers on it; else 0. */
    double promise_ms, promise_mj;

    double energy_mj;          /**< Without the wait; NaN if it is unavailable. */
    const char *energy_source; /**< "ina3221", "rapl", "nvml", "model", or NULL. Lasts for ever. */
    bool energy_is_estimate;   /**< It is the batch's time at the latest or the modelled power. */
    double energy_budget_mj;   /**< 0 without one. */
    bool over_budget;
    double celsius;         /**< Of the hottest thermal zone; NaN when unknown. */
    double throttle_events; /**< Since the session began; NaN when unknown. */
    double waited_ms;       /**< The part of `ms` that the input spent waiting. */
    /** Samples that "refine" ran again. `config_samples` counts them for the baseline alone. */
    size_t redone;
    /** This rank's leaves. A sample that was split inside its ops is shared by thread count. */
    size_t leaf_count;
    const char *const *leaf_names;
    const double *leaf_samples;
    /** Each rank's samples; equal parts if they share rows. Other figures are of all the ranks. */
    size_t rank_count;
    const double *rank_samples;

    size_t config;        /**< The one that took the most samples. */
    double expected_loss; /**< The samples' mean stated loss, in points; NaN under a `precision`. */
    double late_ms;       /**< Past the deadline; negative if it was early, and 0 without one. */

    const double *config_ms; /**< How long each config ran, on this rank. */
    double control_ms;       /**< Spent on choosing configs. */
    double set_clock_ms;     /**< Spent in lw_session_set_clock() since the batch before. */
    double planning_ms;      /**< The part of `ms` that went into plans for new shapes. */

    /* For a frame of a sequence, as shares of its tiles. The first two are NaN where none are
     * tracked. */
    double changed_share, recomputed_share;
    /** Changed, but left to later frames for lack of time. `expected_loss` is then NaN. */
    double deferred_share;
    size_t oldest_tile_age; /**< In frames. */
    size_t tile_rows, tile_columns;
    const uint8_t *tiles; /**< Row by row, 1 for each that was recomputed; or NULL. */

    /** Why the batch was late, or why the policy left the first config. */
    lw_cause cause;
    /** It was late, and at that speed no allowed config could have been in time. */
    bool front_too_narrow;
    /** For some batches now, the work has been much slower or faster than the clock explains. */
    bool clock_disagrees;
    /**
     * If a single sample was handed from config to config: those, in order; else none.
     * `config_samples` counts it for the one with the greatest loss.
     */
    size_t route_length;
    const size_t *route;
    bool restarted; /**< The sample was started again under a faster config. */
} lw_report;

/** One layer under one config, summed over all batches so far. */
typedef struct lw_layer {
    const char *config;
    const char *name;
    const char *kernel;
    size_t samples;
    double macs; /**< Counted as in lw_session_info. */
    double ms;   /**< Its share of the wall time. */
} lw_layer;

/**
 * Prepare a model to run under its first config.
 *
 * @param model    Must outlive the session.
 * @param options  May be NULL.
 * @param[out] out Release with lw_session_destroy(). NULL on failure.
 * @return LW_OK, LW_INVALID (options, shapes or configs that do not fit the model),
 *         LW_UNSUPPORTED, LW_IO (the clock trace) or LW_NO_MEMORY.
 */
LW_API lw_status lw_session_create(const lw_model *model, const lw_session_options *options,
                                   lw_session **out, lw_error *err);

/** Accepts NULL. */
LW_API void lw_session_destroy(lw_session *session);

/** Belongs to the session. */
LW_API const lw_session_info *lw_session_describe(const lw_session *session);

/** Run the named config from now on. A deadline is then only reported against. */
LW_API lw_status lw_session_use(lw_session *session, const char *config, lw_error *err);

/**
 * Let a policy choose from now on: "deadline", the initial one, "refine", "energy", or one of
 * HPVM's, which start from the first config: "base", "iterate", "adjust", "adjust_pr", "slowdown",
 * "slowdown_pr" or "rand".
 */
LW_API lw_status lw_session_set_policy(lw_session *session, const char *policy, lw_error *err);

/** LW_OK if there is a precision of this name, else LW_INVALID and a list of those there are. */
LW_API lw_status lw_precision_check(const char *precision, lw_error *err);

/** LW_OK if there is a policy of this name, else LW_INVALID and a list of those there are. */
LW_API lw_status lw_policy_check(const char *policy, lw_error *err);

/**
 * Set the time that a batch may take; 0 removes the deadline. The first time that the "deadline"
 * policy has a deadline, every allowed config is planned and briefly timed. Later changes are free.
 */
LW_API lw_status lw_session_set_deadline(lw_session *session, double ms, lw_error *err);

/**
 * Set the energy that a batch may take; 0 removes the budget. Leeway's own three policies hold it
 * as well as the deadline.
 *
 * @return As for a deadline, or LW_UNSUPPORTED without a meter or a simulated clock.
 */
LW_API lw_status lw_session_set_energy_budget(lw_session *session, double mj, lw_error *err);

/**
 * Call lw_clocks_set(). The next batch plans for the new clock, and reports the time that setting
 * it took. If `clocks` is simulated, batches are stretched from now on, in place of any clock
 * trace.
 */
LW_API lw_status lw_session_set_clock(lw_session *session, lw_clocks *clocks, double hz,
                                      lw_error *err);

/**
 * Change the loss that policies may choose. It is free, unless it allows configs that have never
 * been allowed: those are planned, and all are timed again.
 */
LW_API lw_status lw_session_set_max_loss(lw_session *session, double points, lw_error *err);

/**
 * Set the share of batches that Leeway's own policies may let be late: above 0 and at most 0.5. The
 * default is 0.01.
 */
LW_API lw_status lw_session_set_miss_rate(lw_session *session, double share, lw_error *err);

/** Forget a stream's earlier frames, so that its next one is computed whole. */
LW_API lw_status lw_session_reset_stream(lw_session *session, size_t stream, lw_error *err);

/**
 * Plan and time the configs now, which the first deadline would otherwise wait for. On a GPU, also
 * record CUDA graphs for the shapes that batches have brought, and for the size of the latest.
 */
LW_API lw_status lw_session_prepare(lw_session *session, lw_error *err);

/**
 * Save what has been learnt of the configs' times, whole or not at all; or start from such a file,
 * in place of timing them.
 *
 * @return LW_OK, LW_IO, LW_NO_MEMORY, LW_INVALID (nothing is timed yet, or the file is malformed)
 * or LW_UNSUPPORTED (it is for another model, configs, batch size, number of threads or kernels).
 */
LW_API lw_status lw_session_save_timings(lw_session *session, const char *path, lw_error *err);
LW_API lw_status lw_session_load_timings(lw_session *session, const char *path, lw_error *err);

/** Time a full batch under the first config, with no simulated slowdown. Overwrites the outputs. */
LW_API lw_status lw_session_time_baseline(lw_session *session, double *ms, lw_error *err);

/**
 * In a cluster, call this before each run, to learn which of the batch's `samples` this rank must
 * pass. With LW_BY_BATCH they may be none, and rank 0 alone gets the outputs of all. Otherwise
 * every rank passes all samples.
 */
LW_API lw_status lw_session_portion(lw_session *session, size_t samples, size_t *first,
                                    size_t *count, lw_error *err);

/**
 * Run one batch. Allocates nothing, but in a cluster or for new shapes.
 *
 * @param inputs One tensor per model input, of any type; values are converted, not scaled. The
 *               first dimension counts samples. Entries of fixed inputs are ignored, except
 *               that with dynamic shapes, a parameter's entry with data gives its value.
 * @return LW_OK, whether or not the deadline held, LW_INVALID (a shape or an index does not fit) or
 * LW_IO (a GPU failed).
 */
LW_API lw_status lw_session_run(lw_session *session, const lw_tensor *inputs, size_t input_count,
                                lw_error *err);

/**
 * Seconds on CLOCK_MONOTONIC, the clock of V4L2's timestamps, std::chrono::steady_clock and
 * Python's time.monotonic().
 */
LW_API double lw_time(void);

/** Start from LW_REQUEST_INIT, which keeps a program valid when fields are added. */
typedef struct lw_request {
    size_t size;
    /** As for lw_session_run(). They may be NULL if the frames are all that the model needs. */
    const lw_tensor *inputs;
    size_t input_count;
    /** With a converter, the frames replace its input. Converting counts against the deadline. */
    lw_converter *converter;
    const lw_frame *frames;
    size_t frame_count;
    /** Optional: for each float32 output, your own buffer for it, or NULL. */
    float *const *outputs;
    /** By lw_time(): when the input was ready, which starts the session's deadline. 0: now. */
    double ready;
    /** By lw_time(): this batch's own deadline, in place of the session's. 0: none. */
    double due;
    /** Give LW_STALE, and run nothing, if even the fastest config would be late with no load. */
    bool refuse_stale;
    /** As `outputs`, for outputs of any type. */
    void *const *typed_outputs;
    /** The room in each of your buffers. With dynamic shapes they need it, and too little fails. */
    const size_t *output_bytes;
    /** Optional: receives each output's shape. */
    lw_shape *output_shapes;
    /** In a sequence, the camera that the frame is from, counted from 0. */
    size_t stream;
    /**
     * Any of the inputs, the frames' pixels and your outputs may lie in the memory of the session's
     * GPU. The batch first waits for `gpu_stream`, a cudaStream_t, and is complete on return.
     */
    bool has_gpu_operands;
    void *gpu_stream;
} lw_request;

#define LW_REQUEST_INIT                                                                            \
    {                                                                                              \
        sizeof(lw_request), NULL, 0, NULL, NULL, 0, NULL, 0, 0, false, NULL, NULL, NULL, 0, false, \
            NULL                                                                                   \
    }

/**
 * Run one batch, with the options of lw_request. It allocates for the first frames, and for larger
 * ones later. A cluster takes only `inputs` and `ready`.
 */
LW_API lw_status lw_session_serve(lw_session *session, const lw_request *request, lw_error *err);

/**
 * The results of these three belong to the session, and last until it next runs or is set up.
 * They are NULL before the first batch and for an index out of range. See `output_dtypes` for the
 * types.
 */
LW_API const lw_tensor *lw_session_output(const lw_session *session, size_t index);
LW_API const lw_report *lw_session_report(const lw_session *session);
LW_API const lw_layer *lw_session_layer(lw_session *session, size_t index);

/** Something that a layer reads or places by index, for one sample. */
typedef struct lw_layer_pattern {
    const char *config, *layer;
    /** "windows", "sampled filters", "computed rows", "computed columns" or "selection". */
    const char *purpose;
    const lw_sparse_options *access; /**< A gather or a scatter. */
} lw_layer_pattern;

/** `pattern` lasts for the call. */
typedef void lw_layer_pattern_fn(void *context, const lw_layer_pattern *pattern);

/**
 * Visit the access patterns of the named config, or of all if `config` is NULL.
 *
 * @return LW_OK, LW_INVALID (no such config) or LW_NO_MEMORY.
 */
LW_API lw_status lw_session_patterns(lw_session *session, const char *config,
                                     lw_layer_pattern_fn *visit, void *context, lw_error *err);

/**
 * Write the batches so far in the form of HPVM's profile_info.txt, whole or not at all. If `path`
 * is a folder, the file is the first profile_info_N.txt that it does not hold.
 */
LW_API lw_status lw_session_write_profile(lw_session *session, const char *path, lw_error *err);

#endif
