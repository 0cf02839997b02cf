/* Running ops on other numbers of tokens. A value with tokens has one equal row for each. */
#ifndef LW_RUNTIME_GRAPH_TOKENS_H
#define LW_RUNTIME_GRAPH_TOKENS_H

#include "runtime/graph/graph.h"

/*
 * A bit for each input that has a row for each of the op's `tokens`, if each row of the output
 * reads only those rows of them; else 0. Attention's tokens are its queries.
 */
unsigned lw_token_inputs(const lw_op *op, size_t tokens);

/* Makes such an op compute the tokens in `span` alone. Its inputs are copied into `pool`. */
lw_status lw_crop_tokens(lw_op *op, size_t tokens, lw_span span, lw_pool *pool, lw_error *err);

/* Gives attention matrices of its own, which may then change. NULL when memory is short. */
lw_matrices *lw_own_matrices(lw_op *attention, lw_pool *pool);

/* Replaces `*value`, which has `tokens` rows, by a new value of those in `span`. */
lw_status lw_select_tokens(lw_graph *graph, const char *name, size_t tokens, lw_span span,
                           size_t *value, lw_error *err);

#endif
