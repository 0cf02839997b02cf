/* The inside of a session. A unit is the fewest samples that the model can run: its granule. */
#ifndef LW_RUNTIME_SESSION_H
#define LW_RUNTIME_SESSION_H

#include "controller/loop/control.h"
#include "controller/policy/allotment.h"
#include "runtime/cluster/rows.h"
#include "runtime/plan/executor.h"
#include "runtime/video/stream.h"
#include "sched/host_memory.h"
#include "tensor_ops/cpu/cpu.h"

/* What a specialisation keeps for each config. */
typedef struct lw_planned_config {
    lw_graph graph;
    lw_banded_graph band;      /* this rank's part of the graph, if the ranks share rows */
    const lw_plan *plan;       /* NULL until the config may be needed */
    const lw_plan **gpu_plans; /* as in lw_run */
    lw_reuse_plan *reuse;      /* in a sequence, if this config fills or uses what streams keep */
    const lw_cut *cuts;        /* the ends of its sections; NULL if it only runs whole */
    bool is_too_large;         /* for the memory limit */
    bool uses_promise;
    /* If layers are timed: each node's seconds in this batch, and its row in the config's totals.
     */
    double *batch_seconds;
    size_t *layer_rows;
} lw_planned_config;

/* A layer's totals under one config and one kernel, over all shapes. */
typedef struct lw_layer_row {
    lw_layer totals;
    char kernel[sizeof((lw_kernel *)0)->method[0]];
    uint64_t claimed_by; /* the serial of the last plan that a node was matched for */
} lw_layer_row;

/* What a session keeps for each config, whatever the shapes. */
typedef struct lw_config_use {
    size_t batch_units;    /* that it has run in this batch, even if `refine` then redid them */
    unsigned sections_run; /* a bit for each in this batch; 0 if it ran whole */
    lw_layer_row *rows;
    size_t row_count;
    /* In a sequence, a frame's work is `fixed_work` + `work_per_cost` * lw_reuse_cost(). */
    double fixed_work, work_per_cost;
} lw_config_use;

/* The buffers of the `refine` policy. */
typedef struct lw_refine_buffers {
    float *uncertainty; /* for each sample; -INFINITY once the first config has run it */
    size_t *configs;    /* for each sample, the config that ran it */
    size_t *chosen;     /* the samples of the round that is being redone */
    lw_tensor *inputs;  /* that round's inputs and outputs, gathered */
    void **outputs;
    size_t room; /* in those, in samples */
} lw_refine_buffers;

/* The model, or one of its segments, built and planned for one set of shapes and parameters. */
typedef struct lw_specialisation {
    struct lw_specialisation *next; /* used less recently */
    uint64_t serial;                /* no other in the session has it */
    lw_network network;             /* its pool holds the arrays here too */
    lw_planner planner;
    lw_planner *leaf_planners; /* with a tree, one for each of the executor's GPU drivers */
    lw_planned_config *configs;
    lw_refine_buffers refine;
    lw_shape *input_shapes;
    double macs;

    double cycles;     /* a rough estimate for one unit */
    double correction; /* to that, as learnt from its rounds */
    size_t bytes;      /* that evicting it would free */
} lw_specialisation;

/* A tensor between two segments, or an output of the last. */
typedef struct lw_slot {
    lw_detached_view view; /* its data is in the buffer, or in the model */
    lw_buffer buffer;
} lw_slot;

/* The state of a model of several segments. */
typedef struct lw_segment_state {
    lw_slot *slots;           /* for each of the model's tensors, and then for each output */
    int64_t (*iterations)[2]; /* for each loop's start: the present one, and the trip count */
    /* Room for the ports of any one segment. */
    lw_detached_view *views;
    lw_tensor *inputs;
    void **outputs;
} lw_segment_state;

/* A session's part in a cluster. */
typedef struct lw_rank_state {
    lw_speeds speeds;
    uint64_t *shares;         /* each rank's units in the next batch */
    size_t units, first_unit; /* the next batch's units, and the first that is this rank's */
    void **own_outputs;       /* for each output, where this rank's part begins */
    double *sums;             /* a buffer for the figures that the ranks add up after a batch */
    double *rank_samples;     /* the report's array */
    double gather_seconds;    /* a moving average, from the last op on any rank to a batch's end */
} lw_rank_state;

typedef struct lw_session_stream {
    lw_video_stream video;
    uint64_t shapes; /* the serial of the specialisation that its frames had */
} lw_session_stream;

/* The state of a session for sequences. */
typedef struct lw_sequence_state {
    lw_session_stream *streams;
    size_t count;
    lw_buffer scratch;
    lw_frame_work *works;     /* for each config */
    lw_video_stream *current; /* of the running batch, if its frame has been compared */
    lw_frame_job job;
    double cost;
} lw_sequence_state;

/* A session's part in a scheduler. */
typedef struct lw_turn_state {
    lw_demand demand;    /* under the scheduler's lock */
    double unit_seconds; /* of the last batch, for want of a forecast */
    bool is_member;
} lw_turn_state;

/* For requests whose operands may lie in the GPU's memory. */
typedef struct lw_gpu_operands {
    bool *is_on_gpu;         /* for each port, in this batch; NULL until such a request comes */
    lw_tensor *host_inputs;  /* for a plan that needs them on the host */
    lw_buffer *input_copies; /* their data */
    void **host_outputs;
    lw_buffer pinned_pixels, pixels, framed_values; /* the last two are on the GPU */
} lw_gpu_operands;

struct lw_session {
    lw_pool pool;
    const lw_model *model;
    lw_session_options options; /* its inputs and strings are only valid during creation */
    lw_session_info info;

    pthread_mutex_t call_lock;
    /* The low half counts the threads in a call or waiting for one. The high half is their pid. */
    _Atomic uint64_t callers;
    /* Threads in lw_session_serve(): with outputs of their own (low half), or without (high). */
    _Atomic uint64_t batch_callers;
    _Atomic pid_t process; /* where it was last used; a different one means a fork */

    lw_memory_budget memory;
    lw_weights_file weights;
    lw_recipe *recipes; /* for each config */
    lw_cpu_backend cpu;
    lw_devices *tree; /* may be NULL */
    lw_thread_pool *thread_pool;
    lw_executor executor;
    bool needs_gpu;  /* the CPU may not take over from it */
    bool is_serving; /* a batch is running, so this is no time to record */
    lw_gpu_operands gpu_operands;
    lw_rank_state rank_state;
    lw_turn_state turn;
    lw_timed_section (
        *sections)[LW_MOST_SECTIONS]; /* for each config; NULL until they are needed */
    bool has_timed_sections;          /* of all the deadline policy's candidates */
    double warm_until;                /* the clock has had time to rise, and has not fallen */

    lw_specialisation first;    /* for the shapes at creation; it keeps the packed weights of all */
    lw_specialisation *others;  /* most recently used first */
    lw_specialisation *current; /* for the inputs of the latest batch */
    const lw_specialisation *last_observed; /* by the deadline policy; only ever compared */
    struct {
        double wall, on_cpu;
    } lap;                   /* the start of the round that is running, on both clocks */
    double planning_seconds; /* in this batch */
    lw_segment_state segments;
    lw_sequence_state sequence;
    uint64_t specialisation_count;

    size_t config_count;
    lw_config_use *uses;      /* for each config */
    lw_candidate *candidates; /* scratch space, with an entry for each config */

    lw_control control;
    bool timed_for_energy; /* the deadline policy's candidates are those of the energy front */
    double timed_loss;     /* the loss limit under which its candidates were chosen */

    uint64_t noise_stream;
    bool has_results;
    lw_buffer *output_buffers; /* the session's own */
    void **output_data;        /* their addresses */
    void **targets;            /* where this batch's outputs go: those, or the caller's */
    lw_tensor *outputs;        /* for lw_session_output() */
    lw_shape *output_shapes;   /* the info's arrays */
    lw_dtype *output_dtypes;
    lw_tensor *framed_inputs; /* a request's inputs, with its converted frames as one of them */
    lw_buffer framed_values;  /* the converted frames */
    double *leaf_samples;     /* the report's array */
    lw_layer layer;           /* for lw_session_layer() */
};

/* locking.c */

void lw_session_init_lock(lw_session *session);

/* Fails in a child that was forked during a call. */
lw_status lw_session_check_fork(const lw_session *session, lw_error *err);

/* Around every public call that changes the session. lw_session_leave() returns `status`. */
lw_status lw_session_enter(lw_session *session, lw_error *err);
lw_status lw_session_leave(lw_session *session, lw_status status);

/* goals.c: does what lw_session_prepare() does, for a caller that has entered the session. */
lw_status lw_session_prepare_policy(lw_session *session, lw_error *err);

/* configs.c */

#define LW_UNMEASURED_LOSS \
    "without configs the loss is not measured, so it cannot be limited; tune instead"

/* Makes the recipes, and so checks that every config fits the model. */
lw_status lw_session_read_configs(lw_session *session, lw_error *err);

/* Completes the recipe of a precision, once it is known whether only cores will run it. */
void lw_session_fit_precision_to_cores(lw_session *session);
lw_status lw_session_find_config(const lw_session *session, const char *name, size_t *out,
                                 lw_error *err);
lw_status lw_session_plan(lw_session *session, lw_specialisation *shapes, size_t config,
                          lw_error *err);

/* Plans the candidates, and removes those that do not fit the memory limit. */
lw_status lw_session_plan_candidates(lw_session *session, lw_candidate *candidates, size_t *count,
                                     lw_error *err);

/* gpu_plans.c */

/* Plans and reserves a config's graph, and sets its `gpu_plans` if there are GPU leaves. */
lw_status lw_session_plan_on_devices(lw_session *session, lw_specialisation *shapes,
                                     lw_planned_config *state, const lw_graph *graph,
                                     const lw_plan **out, lw_error *err);

/*
 * Records for replay: one run, or all plans for full batches and for the size of the latest. In a
 * batch they do nothing.
 */
lw_status lw_session_record_run(lw_session *session, const lw_run *run, lw_error *err);
lw_status lw_session_record(lw_session *session, lw_error *err);

/* specialisations.c */

/* Completes one whose network is built. Its planner must have its backend. */
lw_status lw_specialisation_init(lw_session *session, lw_specialisation *shapes, lw_error *err);
void lw_specialisation_release(lw_session *session, lw_specialisation *shapes);

/* Each finds or builds one: for a request's inputs, or for those of a later segment. */
lw_status lw_specialise_for_inputs(lw_session *session, const lw_tensor *inputs,
                                   lw_specialisation **out, lw_error *err);
lw_status lw_specialise_segment(lw_session *session, size_t segment, const lw_detached_view *inputs,
                                lw_specialisation **out, lw_error *err);

/* Frees all that can go but the current one and `kept`. False if there was none. */
bool lw_evict_specialisations(lw_session *session, const lw_specialisation *kept);

/*
 * The last resort if `status` is the memory limit's refusal, in a session whose shapes change:
 * frees all plans, packed weights and buffers. False if it does not apply. No plan may be running.
 */
bool lw_session_start_afresh(lw_session *session, lw_status status);

/* session.c: makes it the current one, with the session's info and buffers to suit. */
lw_status lw_session_switch(lw_session *session, lw_specialisation *shapes, lw_error *err);

/* segments.c */

lw_status lw_session_prepare_segments(lw_session *session, lw_error *err);
void lw_session_release_segments(lw_session *session);

/* `run` is that of the first segment. The model's outputs are then in their slots. */
lw_status lw_session_run_segments(lw_session *session, const lw_run *run, lw_error *err);
const lw_tensor *lw_segmented_output(const lw_session *session, size_t output);

/* loops.c: runs the start or the end of a loop, and sets the segment that comes next. */
lw_status lw_session_run_loop_control(lw_session *session, size_t *segment, lw_error *err);

/* segments.c: makes a slot's buffer hold `view`. A buffer that grows keeps `kept` bytes. */
lw_status lw_slot_reserve(lw_session *session, lw_slot *slot, lw_detached_view view, size_t kept,
                          lw_error *err);

/* calibrate.c */

/* Runs a planned config on made-up inputs, which plans the later segments that they reach. */
lw_status lw_session_rehearse(lw_session *session, size_t config, lw_error *err);

/* The units between two decisions, for the current shapes. */
size_t lw_session_round(const lw_session *session);

/*
 * Plans every allowed config, and makes the deadline policy. It times the configs, unless `saved`,
 * which may be NULL, has a timing for each.
 */
lw_status lw_session_calibrate(lw_session *session, const lw_goals *goals, const lw_forecast *saved,
                               lw_error *err);

typedef struct lw_timing_budget {
    double seconds;      /* in all, though at least three rounds run */
    double turn_seconds; /* a run is repeated for this long, since its first time has cold caches */
    size_t most_rounds;
} lw_timing_budget;

typedef struct lw_timing {
    double seconds;
    double speedup; /* over the first run: the median of the rounds' ratios */
} lw_timing;

/* Gives the median time of each run. The runs are interleaved, so that noise hits all alike. */
lw_status lw_session_time_in_turn(lw_session *session, const lw_run *runs, size_t count,
                                  lw_timing_budget budget, lw_timing *out, lw_error *err);

/* A batch that is running. */
typedef struct lw_batch {
    lw_session *session;
    const lw_request *request;
    const lw_cut *cut;      /* at which its sample waits, between sections */
    lw_run run;             /* of all this rank's units, with no plan yet */
    size_t all_units;       /* on all ranks */
    double working_seconds; /* from its start to this rank's last op */
    bool converts_on_gpu;   /* its frames */
    size_t first_host_unit; /* from which outputs go by way of the host, once it has left the GPU */
    bool has_left_gpu;
} lw_batch;

/* gpu_operands.c */

/* Finds the request's operands that lie on the GPU, and waits for the caller's stream. */
lw_status lw_batch_locate_operands(lw_batch *batch, size_t input_count, lw_error *err);

/* Decides where the request's frames are converted, and gives the room for the results. */
lw_status lw_batch_place_frames(lw_batch *batch, size_t bytes, void **out, lw_error *err);
lw_status lw_batch_convert_frames(const lw_batch *batch, lw_error *err);

/*
 * Brings the batch's operands to the host, for the units from `first_unit` on, unless the plan can
 * take them where they are. Without a plan it always does.
 */
lw_status lw_batch_suit_operands(lw_batch *batch, const lw_plan *plan, size_t first_unit,
                                 lw_error *err);

/* Copies an output of `bytes`, from `offset` on, to the caller's buffer, wherever that lies. */
lw_status lw_batch_write_output(const lw_batch *batch, size_t output, size_t offset,
                                const void *from, size_t bytes, lw_error *err);

/* Takes the outputs that went by way of the host to the GPU. */
lw_status lw_batch_return_outputs(const lw_batch *batch, lw_error *err);
void lw_session_release_operands(lw_session *session);

/* requests.c */

/* Checks the request, switches to its shapes, and sets the run's inputs, outputs and units. */
lw_status lw_batch_accept(lw_batch *batch, lw_error *err);

/* Whether the network takes these inputs as they are, and as how many units. */
lw_status lw_network_accept(const lw_network *network, const lw_tensor *inputs, size_t *units,
                            lw_error *err);

/* Checks that the caller's own buffer for an output, if there is one, can take `tensor`. */
lw_status lw_check_output_room(const lw_batch *batch, size_t output, const lw_tensor *tensor,
                               lw_error *err);

/* The caller's own buffer for an output; NULL if there is none. */
static inline void *lw_requested_output(const lw_request *request, size_t output)
{
    void *typed = request->typed_outputs ? request->typed_outputs[output] : NULL;
    return typed || !request->outputs ? typed : request->outputs[output];
}

/* rounds.c */

/* Runs all of this rank's units. */
lw_status lw_batch_run_units(lw_batch *batch, lw_error *err);

/* Runs one plan, or its frame's job. */
lw_status lw_session_run_plan(lw_session *session, const lw_run *run, lw_error *err);

/* Runs a plan of the current specialisation, and then any further segments under its config. */
lw_status lw_session_execute(lw_session *session, const lw_run *run, lw_error *err);

/*
 * Runs what the control loop has decided, and tells it how long that took. If the config does not
 * fit the memory limit in these shapes, the decision becomes the baseline.
 */
lw_status lw_session_run_round(lw_session *session, lw_decision *decision, lw_run run,
                               lw_error *err);

/* sections.c */

/* Whether the current shapes may run in sections, under a config that has cuts. */
bool lw_session_may_cut(const lw_session *session);

/* Gives a planned config its cuts, if it can have any. */
lw_status lw_session_cut(lw_session *session, lw_specialisation *shapes, size_t config,
                         const lw_plan *plan, lw_error *err);

/* Times the candidates' sections, if all have cuts. `run` has the inputs. */
lw_status lw_session_time_sections(lw_session *session, const lw_candidate *candidates,
                                   size_t count, lw_run run, lw_error *err);

/* The part of its config's plan that a decision runs. It moves the batch's cut on. */
lw_plan_part lw_batch_next_part(lw_batch *batch, lw_decision decision);

/* After the last section: counts the sample for the config that lost most. */
void lw_session_count_route(lw_session *session, size_t last_config);

/* scheduler.c. These do nothing without a scheduler, and in the child of a fork. */

lw_status lw_session_join_scheduler(lw_session *session, lw_error *err);
void lw_session_leave_scheduler(lw_session *session);

/* Around a batch that has started: states its demand, and waits for its turn; gives that up. */
void lw_batch_take_turn(lw_batch *batch);
void lw_batch_end_turn(lw_batch *batch);

/*
 * Between rounds or sections: lets more urgent batches run, and updates the time that is withheld.
 * Returns the seconds that they took.
 */
double lw_batch_yield(lw_batch *batch, size_t units_left, size_t section);

/* Around work that has no deadline, such as timing. */
void lw_session_take_idle_turn(lw_session *session);
void lw_session_end_idle_turn(lw_session *session);

/* sequences.c. These do nothing without the option `sequence`. */

lw_status lw_session_prepare_sequences(lw_session *session, lw_error *err);
void lw_session_release_sequences(lw_session *session);

/* Gives a config whose `plan` has been made its reuse plan, if it needs one, and the streams room.
 */
lw_status lw_session_plan_reuse(lw_session *session, lw_specialisation *shapes, size_t config,
                                const lw_plan *plan, lw_error *err);

/* Times a planned config on few tiles and on many, for the forecasts of its frames. */
lw_status lw_session_time_reuse(lw_session *session, size_t config, lw_run run, lw_error *err);

/* Finds the frame's changed tiles, and tells the control loop what each config would cost. */
lw_status lw_batch_compare_frame(const lw_batch *batch, lw_error *err);

/* Around a decided config's run. The job is NULL if that config keeps nothing. */
lw_frame_job *lw_session_start_frame(lw_session *session, lw_decision decision);
void lw_session_finish_frame(lw_session *session, size_t config, bool has_succeeded);

/* layers.c */

/* Gives each node of the config's new plan its row in the totals, if layers are timed. */
lw_status lw_session_list_layers(lw_session *session, lw_specialisation *shapes, size_t config,
                                 const lw_plan *plan, lw_error *err);

/* Adds `units` under a config to the layers' totals, the profile, and the report's PROMISE cost. */
void lw_session_record_layers(lw_session *session, const lw_specialisation *shapes, size_t config,
                              size_t units);

/* refine.c */
lw_status lw_session_prepare_refine(lw_session *session, lw_error *err);
lw_status lw_batch_refine(lw_batch *batch, lw_error *err);

/* leaves.c: the tree, the thread pool and the GPUs. The planner must have its backend and batch. */
lw_status lw_session_start_threads(lw_session *session, lw_error *err);
void lw_session_stop_threads(lw_session *session);

/* ranks.c. These also work without a cluster. */

lw_status lw_session_prepare_ranks(lw_session *session, lw_error *err);

/* The units that this rank has of a full batch, before any rank's speed is known. */
size_t lw_session_usual_units(const lw_session *session);

/* If the ranks share rows, replaces `numbers` by rank 0's. The cluster records any failure. */
void lw_session_broadcast(lw_session *session, double *numbers, size_t count);

/* If the ranks share the batch, brings its outputs to rank 0. */
lw_status lw_batch_gather(lw_batch *batch, lw_error *err);

/* Turns this rank's report into the whole cluster's. */
lw_status lw_batch_merge_reports(lw_batch *batch, lw_error *err);

static inline bool lw_is_spread(const lw_session *session, lw_spreading how)
{
    return session->options.cluster && session->options.spreading == how;
}

static inline bool lw_is_over_limit(const lw_session *session, lw_status status)
{
    return status == LW_NO_MEMORY && session->memory.has_refused && session->options.memory_limit;
}

static inline bool lw_uses_gpu(const lw_planned_config *config)
{
    return config->gpu_plans || (config->plan && config->plan->gpu);
}

/* The shape of several units, joined along the first axis. Scalars make a vector. */
static inline lw_shape lw_stacked(const lw_shape *unit, size_t units)
{
    if (unit->rank == 0)
        return units == 1 ? *unit : LW_SHAPE((int64_t)units);
    lw_shape shape = *unit;
    shape.dims[0] *= (int64_t)units;
    return shape;
}

/* A unit's work, as a multiple of that for the shapes at creation. */
static inline double lw_work_of(const lw_session *session, const lw_specialisation *shapes)
{
    return shapes->cycles * shapes->correction / session->first.cycles;
}

static inline size_t lw_session_units(const lw_session *session)
{
    return lw_network_units(&session->current->network);
}

#endif
