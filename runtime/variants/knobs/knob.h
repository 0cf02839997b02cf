/* The table of graph knobs. Each name in LW_GRAPH_KNOBS has a file here, which defines
 * lw_knob_<name>. */
#ifndef LW_RUNTIME_VARIANTS_KNOBS_KNOB_H
#define LW_RUNTIME_VARIANTS_KNOBS_KNOB_H

#include "runtime/variants/recipe.h"

#define LW_MOST_KNOB_CANDIDATES 10

typedef struct lw_graph_knob_info {
    const char *kind; /* as `leeway tune --knobs` names it */
    /* Whether a setting that has this knob fits a convolution of the exact graph. */
    lw_status (*check)(const lw_graph *graph, const lw_node *node, const lw_layer_setting *setting,
                       lw_error *err);
    /* Optional. Applies the knob at every node that has it. Shape inference follows. */
    lw_status (*rewrite)(lw_graph *graph, const lw_recipe *recipe, lw_error *err);
    bool follows_fitting; /* it rewrites the graph once the refitted weights are in it, and not
                             before */
    bool needs_attention; /* as one op */
    int candidates[LW_MOST_KNOB_CANDIDATES]; /* the numbers that the tuner tries, likeliest first */
    /* Optional. What a number comes to on one op, so that the tuner tries no two that are alike
     * there. */
    size_t (*effect)(const lw_op *op, int number);
} lw_graph_knob_info;

#define LW_KNOB_DECLARATION(knob, name, ...) extern const lw_graph_knob_info lw_knob_##name;
LW_GRAPH_KNOBS(LW_KNOB_DECLARATION)

/* merge.c: whether `merge` on this node of the graph would merge anything. */
bool lw_can_merge_after(const lw_graph *graph, const lw_node *node);

/* levels.c: the number whose levels cover a range that includes 0; 0 if there is none. */
int lw_levels_for_range(float lowest, float highest);

/* Indexed by lw_graph_knob. */
extern const lw_graph_knob_info *const lw_graph_knobs[LW_GRAPH_KNOB_COUNT];

#endif
