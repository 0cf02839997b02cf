/* The inside of a session. */
#ifndef LW_RUNTIME_SESSION_H
#define LW_RUNTIME_SESSION_H

#include "base/error.h"
#include "controller/clock_trace.h"
#include "controller/config_file.h"
#include "controller/deadline_policy.h"
#include "controller/policies.h"
#include "controller/profile.h"
#include "leeway/session.h"
#include "runtime/plan/executor.h"
#include "tensor_ops/cpu/cpu.h"

/* What a session keeps for each config. */
typedef struct lw_session_config {
    const lw_plan *plan; /* NULL until it may be needed */
    /* For each node, if layers are timed: in all batches, and in the one that is running. */
    double *node_seconds, *batch_seconds;
    size_t samples; /* in all batches */
} lw_session_config;

struct lw_session {
    lw_pool pool;
    const lw_model *model;
    lw_session_options options; /* its pointers to inputs and texts are stale after creation */
    lw_session_info info;

    /* The graph describes one unit: `info.granule` samples. */
    lw_graph graph;
    lw_cpu_backend cpu;
    lw_planner planner;
    lw_executor executor;
    lw_session_config *configs;

    lw_clock_trace clock;
    double deadline_ms;
    lw_policy policy;
    size_t config; /* for the next batch, unless the deadline policy chooses */
    lw_walker walker;
    lw_deadline_policy *deadline_policy; /* made when it is first needed */
    size_t round;                        /* the units between two of its decisions */
    bool warned_of_gpu, warned_of_promise, warned_of_deadline;

    lw_profile profile;
    uint64_t noise_stream;
    size_t batches;
    bool has_results;
    float **output_data;
    lw_tensor *outputs;
    const char **config_names;
    size_t *config_samples;
    lw_report report;
    lw_layer layer;
};

/* compile.c: the graph, `info.batch` and `info.granule`, from the model and the options. */
lw_status lw_session_compile(lw_session *session, lw_error *err);

/* configs.c */

/* Whether every config fits the model. */
lw_status lw_session_check_configs(const lw_session *session, lw_error *err);
lw_status lw_session_plan(lw_session *session, size_t config, lw_error *err);

/* calibrate.c: plans and times every allowed config, and makes the policy. */
lw_status lw_session_calibrate(lw_session *session, lw_error *err);

/* accounts.c: after each batch. */
void lw_session_account(lw_session *session, double control_ms);

LW_PRINTF(2) void lw_session_notify(const lw_session *session, const char *format, ...);

static inline size_t lw_session_units(const lw_session *session)
{
    return session->info.batch / session->info.granule;
}

#endif
