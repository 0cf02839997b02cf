/** Files of samples (.npy, IDX, raw .bin; plain or gzipped), read as they are needed. */
#ifndef LEEWAY_DATASET_H
#define LEEWAY_DATASET_H

#include <stddef.h>

#include "leeway/status.h"
#include "leeway/tensor.h"

/** Use from one thread at a time. */
typedef struct lw_dataset lw_dataset;

/**
 * Open a file and read its header.
 *
 * @param raw_sample Type and shape of one sample, for a .bin file, which has no header.
 *                   May be NULL for the other formats.
 * @param[out] out   Release with lw_dataset_close(). NULL on failure.
 * @return LW_OK, LW_IO, LW_INVALID, LW_UNSUPPORTED or LW_NO_MEMORY.
 */
LW_API lw_status lw_dataset_open(const char *path, const lw_tensor *raw_sample, lw_dataset **out,
                                 lw_error *err);

/** Accepts NULL. */
LW_API void lw_dataset_close(lw_dataset *dataset);

/** Type and shape of the whole file, samples along the first axis. `data` is NULL. */
LW_API const lw_tensor *lw_dataset_describe(const lw_dataset *dataset);

/**
 * Read `count` samples, starting at `first`. A file of rank 0 holds one sample.
 *
 * @param[out] out Its data belongs to the dataset, and lasts until the next read.
 * @return LW_OK, LW_INVALID (out of range, or the file is cut short), LW_IO or LW_NO_MEMORY.
 */
LW_API lw_status lw_dataset_read(lw_dataset *dataset, size_t first, size_t count, lw_tensor *out,
                                 lw_error *err);

#endif
