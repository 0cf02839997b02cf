/**
 * The machine as a tree of locations. Leaves compute; memory at a location is visible below it.
 *
 * Any thread may call these functions. The tree can be changed only while no leaf is busy.
 */
#ifndef LEEWAY_DEVICES_H
#define LEEWAY_DEVICES_H

#include <stddef.h>
#include <stdio.h>

#include "leeway/status.h"

typedef struct lw_devices lw_devices;

typedef enum lw_location_kind {
    LW_VIRTUAL = 0, /**< Only groups other locations. */
    LW_CPU = 1,
    LW_GPU = 2,
    LW_ACCELERATOR = 3,
    LW_UNIFIED_MEMORY = 4,
    LW_STORAGE = 5,
} lw_location_kind;

/** Belongs to its tree. */
typedef struct lw_location {
    const char *name, *type;
    lw_location_kind kind;
    const struct lw_location *parent, *first_child, *next_sibling;
    /** As declared or discovered; 0 if unknown. */
    int cores;
    double bytes, gigabytes_per_second;
    /** The CPUs that a leaf's threads are pinned to, such as "0-3,8"; "" if it has none. */
    const char *cpus;
    /**
     * The number of a leaf's GPU or accelerator; -1 if the leaf runs on CPUs, even as a fallback.
     */
    int device;
} lw_location;

/**
 * Read a Gecko config file, or discover this machine.
 *
 * @param path     "auto" discovers, and "auto+opencl" also takes each OpenCL device as an
 *                 accelerator. NULL: GECKO_CONFIG_FILE, or else "auto".
 * @param[out] out Release with lw_devices_close(). NULL on failure.
 * @return LW_OK, LW_IO, LW_INVALID or LW_NO_MEMORY.
 */
LW_API lw_status lw_devices_open(const char *path, lw_devices **out, lw_error *err);

/** Waits for the running regions, and also destroys the tree's variables. Accepts NULL. */
LW_API void lw_devices_close(lw_devices *devices);

/** The location of that name, or NULL. A NULL name gives the root. */
LW_API const lw_location *lw_devices_find(lw_devices *devices, const char *name);

/**
 * Make a location the last child of `parent`, or with a NULL `parent`, take it out of the tree.
 *
 * @param type For a new location, one of the tree's types; else NULL.
 * @return LW_OK, LW_INVALID (an unknown name, a cycle or a busy leaf) or LW_NO_MEMORY.
 */
LW_API lw_status lw_devices_place(lw_devices *devices, const char *name, const char *type,
                                  const char *parent, lw_error *err);

/** Print the tree in Graphviz's DOT format. */
LW_API void lw_devices_print(lw_devices *devices, FILE *stream);

#endif
