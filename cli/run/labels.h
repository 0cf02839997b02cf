/* Top-1 accuracy against a file of class numbers or one-hot rows. */
#ifndef LW_CLI_RUN_LABELS_H
#define LW_CLI_RUN_LABELS_H

#include "leeway/dataset.h"

lw_status open_labels(const char *path, size_t samples, lw_dataset **out, lw_error *err);

lw_status read_label(lw_dataset *labels, const char *path, size_t sample, uint32_t *out,
                     lw_error *err);

/* `scores` has a row for each of the `count` samples from `first` on. */
lw_status count_correct(lw_dataset *labels, const char *path, size_t first, size_t count,
                        const lw_tensor *scores, size_t *correct, lw_error *err);

#endif
