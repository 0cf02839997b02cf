/*
 * Rebuilds a graph so that it runs on fewer tokens. Ops that treat each token alone, and attention,
 * go on with those. Any other op, and the outputs, get all the model's tokens back.
 */
#ifndef LW_RUNTIME_VARIANTS_TOKEN_WALK_H
#define LW_RUNTIME_VARIANTS_TOKEN_WALK_H

#include "runtime/graph/tokens.h"

typedef struct lw_token_walk lw_token_walk;

/* Some tokens that stand for the model's. A knob extends this struct. */
typedef struct lw_token_set {
    const struct lw_token_set *parent; /* that they are made from; NULL for the model's own */
    size_t original, count;
    size_t places;    /* a value of int64: for each of the model's tokens, its row among these */
    size_t log_sizes; /* a value: the logarithm of how many each stands for; or LW_NONE */
    /* Takes a value from the parent's tokens to these. */
    size_t (*reduce)(lw_token_walk *walk, const struct lw_token_set *self, size_t value);
} lw_token_set;

/* A value of the new graph. Without a set it is as in the old one. */
typedef struct lw_token_form {
    size_t value;
    const lw_token_set *set;
} lw_token_form;

/* After the first failure, which `status` keeps, the functions below do nothing. */
struct lw_token_walk {
    lw_graph *graph;
    const lw_node *nodes; /* the old ones */
    size_t node_count;
    struct lw_walked_value *values;
    lw_pool scratch;
    const char *name; /* of new nodes */
    lw_status status;
    lw_error *err;
};

/* Empties the graph of its nodes, to each of which the caller then applies lw_token_walk_add(). */
lw_token_walk lw_token_walk_start(lw_graph *graph, lw_error *err);
void lw_token_walk_add(lw_token_walk *walk, const lw_node *node);
lw_status lw_token_walk_finish(lw_token_walk *walk);

/* What stands for a value of the old graph. */
lw_token_form lw_form_of(const lw_token_walk *walk, size_t old);
void lw_set_form(lw_token_walk *walk, size_t old, lw_token_form form);

/* The same on the tokens of `set`, which may be NULL. */
size_t lw_value_on(lw_token_walk *walk, size_t old, const lw_token_set *set);

/* Adds an op, whose inputs need only their shapes, and gives its first output. The second follows.
 */
size_t lw_token_op(lw_token_walk *walk, lw_op op, const size_t *inputs);

/* Zeroed memory that lasts as long as the graph, and a constant of it. */
void *lw_token_data(lw_token_walk *walk, size_t count, size_t element_size);
size_t lw_token_constant(lw_token_walk *walk, lw_dtype dtype, size_t count, const void *data);

/* The rows of a value that `count` int64 indices name. */
size_t lw_gather_tokens(lw_token_walk *walk, size_t value, size_t tokens, size_t indices,
                        size_t count);

/* The length of a row, if a value has so many. */
int64_t lw_token_width(const lw_token_walk *walk, size_t value, size_t tokens);

#endif
