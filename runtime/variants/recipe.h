/*
 * A recipe is a config bound to one model's layers. The config's k-th convolution or GEMM goes with
 * the model's k-th, unless the file's fingerprint line shows that the nodes were reordered.
 */
#ifndef LW_RUNTIME_VARIANTS_RECIPE_H
#define LW_RUNTIME_VARIANTS_RECIPE_H

#include "runtime/variants/network.h"
#include "runtime/variants/tie.h"
#include "runtime/variants/weights_file.h"

typedef struct lw_layer_setting {
    lw_knobs knobs;
    const lw_fit *fit; /* may be NULL */
    bool on_cpu;
} lw_layer_setting;

typedef struct lw_recipe {
    const lw_model *model; /* the network's own, or a sibling */
    lw_input_size input;
    lw_reuse reuse;
    lw_layer_setting *layers; /* for each of that model's */
    /* A GPU has no kernels for the ops of lw_fuse(), and ranks cannot cut them into bands. */
    bool prefers_unfused;
} lw_recipe;

/* An exact recipe. False when memory is short. */
bool lw_recipe_create(lw_recipe *recipe, lw_pool *pool, const lw_network *network);

/* With its fits. False when memory is short. */
bool lw_recipe_copy(lw_recipe *to, lw_pool *pool, const lw_recipe *from);

/* One for each config, checked against the network. They point into `pool` and `weights`. */
lw_status lw_read_recipes(lw_network *network, const lw_config_file *file, lw_weights_file *weights,
                          lw_pool *pool, lw_recipe **out, lw_error *err);

/*
 * The recipe for another network of the model, which it was not read against: its settings are
 * checked, and it shrinks the input only if this network can take that.
 */
lw_status lw_recipe_adapt(lw_network *network, const lw_recipe *recipe, lw_recipe *out,
                          lw_error *err);

/* Whether a block has an op for each of the network's layers. */
bool lw_config_lines_up(const lw_network *network, const lw_config *config);

/* A layer's op, in a block that lines up. */
lw_config_op *lw_config_op_of(const lw_network *network, const lw_config *config, size_t layer);

/* Whether the setting fits this node of the graph. */
lw_status lw_check_setting(const lw_graph *graph, const lw_node *node,
                           const lw_layer_setting *setting, lw_error *err);

#endif
