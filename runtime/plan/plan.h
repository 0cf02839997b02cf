/* A plan runs a graph under one config: devices and kernels chosen, weights packed, buffers laid
 * out. */
#ifndef LW_RUNTIME_PLAN_H
#define LW_RUNTIME_PLAN_H

#include "runtime/graph/graph.h"
#include "tensor_ops/gpu.h"

/* Where a value is while a chunk runs. */
typedef struct lw_place {
    size_t port;      /* among the inputs and then the outputs; LW_NONE in its device's arena */
    size_t at;        /* in bytes */
    size_t unit_step; /* bytes per unit; 0 for a value that only one group at a time needs */
} lw_place;

/* One kernel: a chain of nodes, or a copy between devices. */
typedef struct lw_step {
    const lw_kernel *kernel;
    size_t first_node, node_count; /* in the plan's own graph */
    size_t source_node; /* the first node's place in the source graph; for a copy, its user's or
                           maker's */
    size_t *inputs;     /* values, in the kernel's order */
    size_t input_count;
    /*
     * The units in one call. Steps in a row with the same group make a phase, which a chunk passes
     * one group at a time: early layers keep few large images in cache, and late layers spread
     * the fetching of their weights over many small ones.
     */
    size_t group;
    lw_processor device;
    bool *is_checked; /* whether the kernel, which plans share, has been held against the CPU */
} lw_step;

typedef struct lw_plan {
    const lw_graph *source;
    const lw_backend *backend; /* of its steps on the CPU */
    lw_graph graph; /* the source with devices, copies, narrowed values, and the real precisions */
    lw_step *steps;
    size_t step_count;
    lw_place *places;  /* for each value that is not constant */
    size_t *port_room; /* for each port: where in the host's arena it can be staged, or LW_NONE */
    size_t chunk;      /* the most units in one pass */
    size_t arena_bytes[LW_PROCESSORS], scratch_bytes[LW_PROCESSORS], most_inputs;
    double unit_cost, call_cost; /* sums, as in lw_kernel */
    bool stages_ports;           /* kernels never touch the caller's own inputs and outputs */

    const lw_gpu *gpu; /* NULL unless some step runs on it. A chunk is then one group. */
    bool *is_direct;   /* for each port: only the copy to or from the GPU touches it on the host */
    uint64_t serial;   /* no other plan ever has it */
} lw_plan;

/* Makes and owns plans on the CPU, and perhaps a GPU. They share all weights and kernels that they
 * can. */
typedef struct lw_planner {
    const lw_backend *backend;
    lw_stream *stream; /* optional: the GPU's; it must outlast the planner */
    const lw_allocator *allocator;
    size_t batch; /* the most units in a run */
    /* Optional: a like planner that lasts longer, and shares too. */
    const struct lw_planner *lender;
    /* Optional: a lender that takes new packed weights, so that they outlast this planner. */
    struct lw_planner *keeper;
    bool gives_new_filters; /* also those of filters that the keeper has in no form */
    bool has_given_filters; /* it did, so its graphs must now last as long as the keeper */
    /* Each node is a step for the whole batch, and the caller brings the kernels. */
    bool is_stepwise;
    lw_pool pool;
    struct lw_cache_entry *newest;
    struct lw_cache_entry *buckets[512];
} lw_planner;

/* The graph must outlive the planner. */
lw_status lw_planner_plan(lw_planner *planner, const lw_graph *graph, const lw_plan **out,
                          lw_error *err);

/* The step that computes a node of the source graph. The node is its op `node - source_node`. */
const lw_step *lw_plan_step_of(const lw_plan *plan, size_t node);

/* The last of a step's nodes, which has its outputs. */
static inline const lw_node *lw_step_end(const lw_plan *plan, const lw_step *step)
{
    return &plan->graph.nodes[step->first_node + step->node_count - 1];
}

/* The direct port that a step copies to or from the GPU; LW_NONE for any other step. */
size_t lw_port_of_step(const lw_plan *plan, const lw_step *step);

/* cache.c */

/* A zeroed plan that the planner owns; NULL when memory is short. */
lw_plan *lw_planner_new_plan(lw_planner *planner);

/* Gives an earlier kernel for the request and its choices, or binds one to cached weights. */
lw_status lw_planner_kernel(lw_planner *planner, const lw_backend *backend,
                            lw_kernel_request request, const lw_kernel **out, bool **is_checked,
                            lw_error *err);

/* The host's memory in its plans, kernels and weights. */
size_t lw_planner_bytes(const lw_planner *planner);

/* Destroys what was made since `newest` was `kept`. No plan that has it may run. */
void lw_planner_undo(lw_planner *planner, const struct lw_cache_entry *kept);
void lw_planner_release(lw_planner *planner);

/* placement.c */

/*
 * Fills in the plan's graph from its source, and its GPU and chunk if it uses one. `sources` gets
 * an array with each node's `source_node`.
 */
lw_status lw_place_nodes(lw_plan *plan, const lw_planner *planner, size_t **sources, lw_error *err);

/* groups.c */

/* Sets every step's group. A plan that has no chunk yet gets one. */
void lw_choose_groups(lw_plan *plan, size_t batch);

/* The step after the phase that holds `step`. */
size_t lw_phase_end(const lw_plan *plan, size_t step);

/* arena.c */

typedef struct lw_arena_buffer {
    size_t value;
    size_t first_step, last_step;
    size_t bytes, offset;
} lw_arena_buffer;

/* Sets their offsets, reorders them, and returns the size of the arena. */
size_t lw_place_buffers(lw_arena_buffer *buffers, size_t count);

/* Fills in the places, and the sizes of the arenas. */
lw_status lw_lay_out_arenas(lw_plan *plan, lw_error *err);

#endif
