#include "cli/spatter/measure.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/caches.h"

static lw_status time_runs(lw_cluster *cluster, const bound_kernel *kernel, double *seconds,
                           size_t runs, lw_error *err)
{
    for (size_t run = 0; run < runs; run++) {
        LW_TRY(lw_cluster_agree(cluster, LW_OK, err));
        LW_TRY(run_bound(kernel, err));
        seconds[run] = LW_MAX(kernel->info->seconds, 1e-9);
    }
    return LW_OK;
}

lw_status measure_kernel(lw_cluster *cluster, const bound_kernel *kernel, size_t runs,
                         lw_pool *pool, bandwidth *out, lw_error *err)
{
    const size_t warm_ups = 10;
    for (size_t run = 0; run < warm_ups; run++)
        LW_TRY(run_bound(kernel, err));
    double *seconds = calloc(runs, sizeof *seconds);
    lw_status status =
        seconds ? time_runs(cluster, kernel, seconds, runs, err) : lw_out_of_memory(err);
    if (status == LW_OK)
        status = choose_best_run(cluster, seconds, runs, kernel->info->bytes, pool, out, err);
    free(seconds);
    return status;
}

/* As many as the suite's largest buffer has, up to a size that no cache holds. */
static size_t copied_elements(const buffer_place *place, size_t largest)
{
    const size_t fewest = 1 << 16; /* fewer would time the start of the threads */
    const int64_t most = 512 << 20;
    const int64_t bytes =
        place->gpu ? most : lw_clamp(8 * (int64_t)lw_shared_cache_bytes(), most / 8, most);
    return LW_MIN(LW_MAX(largest, fewest),
                  LW_MIN((size_t)bytes, place->memory_bytes / 4) / sizeof(double));
}

lw_status measure_copy(lw_cluster *cluster, const buffer_place *place, lw_sparse_options options,
                       size_t largest_buffer, lw_pool *pool, bandwidth *out, lw_error *err)
{
    options.atomic_writes = false;
    options.shared_bytes = 0;
    options.kernel = LW_GATHER_SCATTER;
    options.gather = options.scatter = (lw_pattern){&(const int64_t){0}, 1, 1};
    options.count = copied_elements(place, largest_buffer);
    lw_sparse *copy = NULL;
    LW_TRY(lw_sparse_create(&options, &copy, err));
    shared_buffers buffers = {0};
    reserve_buffers(&buffers, copy);
    double seconds[5];
    lw_status status = open_buffers(&buffers, place, err);
    const bound_kernel kernel = bind_buffers(&buffers, copy);
    if (status == LW_OK)
        status = time_runs(cluster, &kernel, seconds, LW_COUNT(seconds), err);
    if (status == LW_OK)
        status = choose_best_run(cluster, seconds, LW_COUNT(seconds), kernel.info->bytes, pool, out,
                                 err);
    close_buffers(&buffers);
    lw_sparse_destroy(copy);
    return status;
}
