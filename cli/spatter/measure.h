/* Timing as Spatter does it. */
#ifndef LW_CLI_SPATTER_MEASURE_H
#define LW_CLI_SPATTER_MEASURE_H

#include "cli/spatter/buffers.h"
#include "cli/spatter/ranks.h"

/* Warm-ups, and then the best of `runs`, which all ranks start together. */
lw_status measure_kernel(lw_cluster *cluster, const bound_kernel *kernel, size_t runs,
                         lw_pool *pool, bandwidth *out, lw_error *err);

/* The bandwidth (reads plus writes) of a copy larger than the caches: memcpy(), or a GPU's `gs`. */
lw_status measure_copy(lw_cluster *cluster, const buffer_place *place, lw_sparse_options options,
                       size_t largest_buffer, lw_pool *pool, bandwidth *out, lw_error *err);

#endif
