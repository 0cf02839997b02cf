/* A file that is mapped, so that its large parts need not be held in memory until they are used. */
#ifndef LW_BASE_MAPPING_H
#define LW_BASE_MAPPING_H

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

#include "leeway/status.h"

/* A zeroed one may be closed. */
typedef struct lw_mapping {
    const char *path; /* the caller's */
    const char *bytes;
    size_t size;
    int descriptor;
    struct timespec modified;
} lw_mapping;

/* False unless `path` is a regular file of at least `least_bytes`, and can be mapped. */
bool lw_mapping_open(lw_mapping *mapping, const char *path, size_t least_bytes);
void lw_mapping_close(lw_mapping *mapping);

/* Takes the pages that were touched out of the process's resident memory. */
void lw_mapping_drop_pages(const lw_mapping *mapping);

/*
 * Copies from an address in the mapping. A file that has been written over gives an error, where a
 * plain read would give other values or SIGBUS. Deleting or renaming the file does no harm.
 */
lw_status lw_mapping_read(const lw_mapping *mapping, const void *from, size_t bytes, void *to,
                          lw_error *err);

#endif
