/* A layer's refitted weights. */
#ifndef LW_RUNTIME_VARIANTS_FIT_H
#define LW_RUNTIME_VARIANTS_FIT_H

#include "base/memory.h"
#include "tensor_ops/op.h"

/*
 * They replace those of a layer into which the batch norm that follows it has been folded. Where
 * its branch is skipped, they scale and shift each channel of the shortcut instead.
 */
typedef struct lw_fit {
    lw_shape shape; /* [filters, kept channels, rows, columns], or for a shortcut, [channels] */
    const float *weights, *bias;
    const int32_t *channels; /* those kept, rising; NULL for all */
} lw_fit;

/* Channels are kept in blocks of this many on every machine, since config files depend on it. */
#define LW_CHANNEL_BLOCK ((size_t)8)

/* How many input channels a convolution reads under `keep` or `heads`. */
size_t lw_kept_channels(const lw_op *op, const lw_knobs *knobs);

static inline bool lw_drops_channels(const lw_knobs *knobs)
{
    return knobs->graph[LW_KNOB_KEEP] || knobs->graph[LW_KNOB_HEADS];
}

/* The shape that a fit for the convolution `op` has under `knobs`. */
lw_shape lw_fit_shape(const lw_op *op, const lw_knobs *knobs);

/* Those that return a fit or a list give NULL when memory is short. */

/* The op's own weights on `count` of its channels. */
lw_fit *lw_fit_of_channels(lw_pool *pool, const lw_op *op, const int32_t *channels, size_t count);

lw_fit *lw_fit_copy(lw_pool *pool, const lw_fit *fit);

bool lw_fit_equal(const lw_fit *a, const lw_fit *b);
bool lw_fit_reads_same_channels(const lw_fit *a, const lw_fit *b);

/* The channels that the op's knobs keep, rising: those, or the heads, with the highest scores. */
int32_t *lw_best_channels(lw_pool *pool, const lw_op *op, const double *scores);

/* The same by the energy of their weights, which needs no samples. */
int32_t *lw_heaviest_channels(lw_pool *pool, const lw_op *op);

#endif
