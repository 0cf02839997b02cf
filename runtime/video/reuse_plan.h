/*
 * A plan that recomputes some tiles of a frame, and takes the rest from earlier frames. The graph
 * is cut into subgraphs, each a small graph with an ordinary plan. Between those that work on
 * pixels, values pass as lists. Only those that a window, a global op or the caller reads are kept
 * as images.
 */
#ifndef LW_RUNTIME_VIDEO_REUSE_PLAN_H
#define LW_RUNTIME_VIDEO_REUSE_PLAN_H

#include "runtime/plan/executor.h"
#include "runtime/variants/recipe.h"
#include "runtime/video/grid.h"

/* Where a value lies. The offsets are LW_NONE for the forms that it does not have. */
typedef struct lw_home {
    size_t port;  /* among the graph's inputs and then its outputs */
    size_t kept;  /* in a stream's own memory */
    size_t gate;  /* likewise: its value when the tiles after it were last all computed */
    size_t whole; /* in the scratch */
    size_t list;  /* likewise */
} lw_home;

typedef enum lw_subgraph_form {
    LW_AS_IT_IS, /* the whole value */
    LW_LISTED,   /* the list that an earlier subgraph wrote */
    LW_GATHERED, /* a list, from the whole value */
    LW_REPEATED, /* the whole value, once for each unit */
} lw_subgraph_form;

typedef struct lw_subgraph_input {
    size_t value;
    lw_subgraph_form form;
    size_t room;            /* in the scratch, for the last two forms */
    bool is_gate, is_image; /* the second: it has the subgraph's extent */
} lw_subgraph_input;

typedef struct lw_tiled_subgraph {
    lw_role role;
    size_t first_node, node_count;
    lw_grid *grid; /* NULL if it runs whole */
    lw_subgraph_input *inputs;
    size_t *outputs;
    size_t input_count, output_count;
    lw_graph graph;
    const lw_plan *plan; /* NULL for a join */
    lw_strips strips;
    size_t strip_rooms[3]; /* in the scratch: for the input, a residual and the output */
    double copies;         /* the values that are gathered or scattered for each pixel */
} lw_tiled_subgraph;

/* It is used by one thread at a time, which changes its grids and lists. */
typedef struct lw_reuse_plan {
    const lw_graph *graph;
    lw_frame_layout frame;
    lw_home *homes;
    lw_tiled_subgraph *subgraphs;
    size_t subgraph_count;
    lw_tiled_subgraph whole; /* all nodes on all pixels, which fills everything that is kept */
    lw_grid *grids;
    size_t grid_count;
    size_t kept_bytes, scratch_bytes;
    uint64_t layout;   /* plans with the same one can use what the other has kept; never 0 */
    lw_tensor *inputs; /* room for a subgraph's */
    void **outputs;
} lw_reuse_plan;

/* The layout of a graph's frames. False if its first input is not one image. */
bool lw_find_frame_layout(const lw_network *network, lw_frame_layout *out);

/*
 * The plan lies in the pool of `graph`, which is the recipe's variant, and the executor gets room
 * for it. `*out` is NULL if no node can run on tiles.
 */
lw_status lw_plan_reuse(lw_planner *planner, lw_executor *executor, const lw_recipe *recipe,
                        lw_graph *graph, lw_frame_layout frame, lw_reuse_plan **out, lw_error *err);

/* Equal for recipes whose layers give the same channels, in whatever precision. */
uint64_t lw_recipe_layout(const lw_recipe *recipe);

/* frame_run.c */

/* An estimate of the time that these tiles take, as a share of the whole frame's. */
double lw_reuse_cost(lw_reuse_plan *plan, const uint8_t *mask);

typedef struct lw_frame_job {
    lw_reuse_plan *plan;
    char *kept, *scratch;
    const uint8_t *mask;  /* NULL for the whole frame */
    float gate_tolerance; /* the share of its largest value by which a gate may move */
    bool may_widen;       /* if one moves further, all tiles after it are computed */
    bool has_moved_gate;  /* one did */
} lw_frame_job;

/* Takes the run's inputs, outputs and timing options. A failure goes to lw_executor_outcome(). */
void lw_run_frame(const lw_executor *executor, const lw_run *run, lw_frame_job *job);

#endif
