/* What is done to a graph once, between its import and its plans. */
#ifndef LW_RUNTIME_PASSES_H
#define LW_RUNTIME_PASSES_H

#include "runtime/graph/graph.h"

/*
 * Folds batch norms, padding, residual adds and activations into their neighbours, and drops what
 * no output needs. Every fold gives the same result under every knob.
 */
lw_status lw_simplify(lw_graph *graph, lw_error *err);

/*
 * Finds norms, attention and rotary embeddings, and reads operands in place where selects and
 * concats copied them. It comes last, since the new ops do not say how they treat a batch.
 */
lw_status lw_fuse(lw_graph *graph, lw_error *err);

/* unread_tokens.c: the last step of that. */
lw_status lw_drop_unread_tokens(lw_graph *graph, lw_error *err);

/* samples.c */

/*
 * Whether a graph for `batch` samples, which is 2 or more, treats each sample alone. `is_batched`
 * has an entry for each value. It starts with some inputs marked, and gets all that go with them.
 */
bool lw_find_batched_values(const lw_graph *graph, size_t batch, bool *is_batched);

/* Makes such a graph the one for a single sample, which kernels then repeat. */
lw_status lw_reduce_to_one_sample(lw_graph *graph, size_t batch, const bool *is_batched,
                                  lw_error *err);

/* Whether two graphs of one model compute the same. */
lw_status lw_compare_graphs(const lw_graph *a, const lw_graph *b, bool *are_same, lw_error *err);

#endif
