/* Rules that rewrite a node together with the nodes that feed it. */
#ifndef LW_RUNTIME_PASSES_REWRITE_H
#define LW_RUNTIME_PASSES_REWRITE_H

#include "base/error.h"
#include "runtime/graph/graph.h"

/* During a pass, a removed node's output is LW_NONE. */
typedef struct lw_rewriter {
    lw_graph *graph;
    size_t *readers;     /* for each value; never too low */
    lw_node **producers; /* for each value; may be NULL */
    lw_error *err;
} lw_rewriter;

typedef lw_status lw_rule_fn(lw_rewriter *r, lw_node *node);

/* The node that gives `value`, if it is of this kind and has a single reader; else NULL. */
lw_node *lw_private_producer(const lw_rewriter *r, size_t value, lw_op_kind kind);

/* `producer` has taken on `node`'s work, and now runs in its place. */
void lw_absorb(lw_rewriter *r, lw_node *producer, lw_node *node);

/* The same whatever its readers, but only if it applies no activation. */
lw_node *lw_plain_producer(const lw_rewriter *r, size_t value, lw_op_kind kind);

/* Makes `node` compute its output by `op` from `inputs`. The op's inputs need only their shapes. */
lw_status lw_redefine(lw_rewriter *r, lw_node *node, lw_op op, const size_t *inputs);

/* Whether the operand is one constant, which `*out` then gets. */
bool lw_read_scalar(const lw_operand *operand, float *out);

/* Removes a node that changes nothing. */
void lw_bypass(lw_rewriter *r, lw_node *node);

lw_rule_fn lw_merge_norms, lw_fold_norm, lw_fuse_residual, lw_fuse_activation;       /* fold.c */
lw_rule_fn lw_find_gated_activation, lw_find_gated_layer;                            /* gates.c */
lw_rule_fn lw_merge_selects, lw_fold_padding;                                        /* selects.c */
lw_rule_fn lw_tabulate;                                                              /* tables.c */
lw_rule_fn lw_drop_covered_clamp, lw_find_input_levels, lw_put_latest_operand_first; /* levels.c */
lw_rule_fn lw_find_layer_norm, lw_fold_affine;    /* layer_norms.c */
lw_rule_fn lw_find_rotary;                        /* rotary.c */
lw_rule_fn lw_stride_operands, lw_stride_result;  /* strides.c */
lw_rule_fn lw_find_attention, lw_note_head_width; /* attention.c */
lw_rule_fn lw_join_channels;                      /* joins.c */

/* strides.c */

/* From an element of a result of `shape` to the one that it comes from. */
typedef struct lw_index_map {
    lw_shape shape;
    size_t steps[LW_MAX_RANK];
    const int32_t *index[LW_MAX_RANK]; /* as in lw_select */
} lw_index_map;

lw_index_map lw_map_of_select(const lw_op *select);
lw_index_map lw_map_of_broadcast(const lw_op *op, size_t input);

/* Matrices on their way back through a graph. `origins` is the array that `matrices` points to. */
typedef struct lw_trace {
    lw_matrices matrices;
    size_t count;
    size_t *origins;
    size_t value;
    lw_shape shape; /* in which the value is read */
} lw_trace;

/* Moves the matrices to where their elements come from. False, and no change, if no steps fit. */
bool lw_trace_through(lw_trace *trace, const lw_index_map *map);

/* The same through the select that gives the value, if one does. */
bool lw_trace_select(const lw_rewriter *r, lw_trace *trace);

#endif
