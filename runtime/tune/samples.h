/* The caller's samples, cut into units. Once they are shuffled, any range of them is unbiased. */
#ifndef LW_RUNTIME_TUNE_SAMPLES_H
#define LW_RUNTIME_TUNE_SAMPLES_H

#include "runtime/variants/network.h"

typedef struct lw_unit_range {
    size_t first, count;
} lw_unit_range;

typedef struct lw_samples {
    const lw_graph *graph;
    const lw_tensor *tensors;
    size_t granule, units;
    size_t given; /* the caller's samples, of which the units may leave some out */
    size_t *order;
} lw_samples;

/* The caller's number for a sample. */
static inline size_t lw_given_sample(const lw_samples *samples, size_t sample)
{
    return samples->order[sample / samples->granule] * samples->granule + sample % samples->granule;
}

/* Checks the tensors against the network. Samples after the last whole unit are left out. */
lw_status lw_samples_start(lw_samples *samples, lw_pool *pool, const lw_network *network,
                           const lw_tensor *tensors, lw_error *err);
void lw_samples_shuffle(lw_samples *samples, uint64_t seed);

/* For each input, room for so many units, in the samples' own type. NULL when memory is short. */
lw_tensor *lw_samples_make_room(const lw_samples *samples, lw_pool *pool, size_t units);

/* Copies a range into `room`. It wraps around after the last unit. */
void lw_samples_gather(const lw_samples *samples, lw_unit_range range, const lw_tensor *room);

/* One input's units, in the type in which the graph takes them. */
void lw_samples_convert(const lw_samples *samples, size_t input, lw_unit_range range, void *out);

/* Checks the labels, and shuffles them like the samples. */
lw_status lw_samples_order_labels(const lw_samples *samples, lw_pool *pool, const lw_tensor *labels,
                                  size_t classes, const uint32_t **out, lw_error *err);

#endif
