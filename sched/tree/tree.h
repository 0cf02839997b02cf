/* The internals of lw_devices, the location tree. */
#ifndef LW_SCHED_TREE_TREE_H
#define LW_SCHED_TREE_TREE_H

#include <pthread.h>
#include <sched.h>
#include <stdint.h>

#include "base/device.h"
#include "base/error.h"
#include "base/memory.h"

typedef struct lw_tree_node {
    lw_location about; /* first, so that lw_node_of() can cast */
    cpu_set_t cpus;
    bool is_discovered; /* its CPUs come from hwloc, and are never reassigned */
    const lw_device *device;
    const lw_device *sub_device; /* its own part of an OpenCL device; may be NULL */

    /* Under the tree's lock. */
    bool is_acquired, is_working;
    size_t thread; /* its index in the tree's thread pool */
    struct lw_running_region *region;
} lw_tree_node;

struct lw_devices {
    lw_pool pool;
    const char *source; /* for messages */
    lw_device_list hardware;
    int *cpus; /* allowed CPUs: one per core, then SMT siblings; fastest cores first */
    size_t cpu_count, cpu_nodes;
    struct hwloc_topology *topology;
    lw_location *types; /* templates that new locations are copied from */
    lw_tree_node **nodes;
    size_t type_count, node_count;
    lw_tree_node *root;
    char *runtime_policy;
    uint64_t random;
    struct lw_variable *variables;
    struct lw_thread_pool *thread_pool; /* for regions; started when it is first needed */
    pthread_mutex_t lock;
    pthread_cond_t changed;
};

/* tree.c */

/* As lw_devices_open(). The devices must outlive the tree, but their list need not. */
lw_status lw_tree_open(const char *path, lw_device_list hardware, lw_devices **out, lw_error *err);

static inline lw_tree_node *lw_node_of(const lw_location *location)
{
    return (lw_tree_node *)location;
}

static inline bool lw_computes(lw_location_kind kind)
{
    return kind == LW_CPU || kind == LW_GPU || kind == LW_ACCELERATOR;
}

lw_status lw_tree_add_type(lw_devices *tree, lw_location type, lw_error *err);
lw_status lw_tree_find_type(const lw_devices *tree, const char *name, const lw_location **out,
                            lw_error *err);
lw_status lw_tree_add(lw_devices *tree, const char *name, const char *type, lw_tree_node **out,
                      lw_error *err);

/* A NULL name gives the root. */
lw_status lw_tree_find(const lw_devices *tree, const char *name, lw_tree_node **out, lw_error *err);

/* Refuses a cycle. A NULL parent detaches. */
lw_status lw_tree_attach(lw_tree_node *node, lw_tree_node *parent, lw_error *err);

/* Iterates depth first over the leaves below `top`. Pass NULL for `leaf` to get the first. */
lw_tree_node *lw_next_leaf(const lw_tree_node *top, const lw_tree_node *leaf);

/* Counts the leaves below `top`. Fails if one is not a CPU, GPU or accelerator. */
lw_status lw_count_leaves(const lw_tree_node *top, size_t *out, lw_error *err);

bool lw_is_at_or_above(const lw_tree_node *upper, const lw_tree_node *lower);

/* topology.c */

lw_status lw_tree_load_topology(lw_devices *tree, lw_error *err);
lw_status lw_tree_discover(lw_devices *tree, lw_error *err);

/* Gives each leaf its CPUs or its device. */
lw_status lw_tree_assign_cpus(lw_devices *tree, lw_error *err);

/* Zeroed memory on the NUMA nodes of a leaf's CPUs, or NULL. */
void *lw_tree_acquire_near(const lw_devices *tree, const lw_tree_node *leaf, size_t bytes);
void lw_tree_release_near(const lw_devices *tree, void *block, size_t bytes);
void lw_tree_close_topology(lw_devices *tree);

/* opencl_leaves.c */

/* Adds the machine's OpenCL devices to the hardware, once, and if that allows it. */
lw_status lw_tree_add_opencl(lw_devices *tree, lw_error *err);

/* Gives a sub-device to each OpenCL leaf that declares its cores. */
lw_status lw_tree_partition_opencl(lw_devices *tree, lw_error *err);
void lw_tree_close_opencl(lw_devices *tree);

/* gecko_file.c */
lw_status lw_tree_read(lw_devices *tree, const char *path, lw_error *err);

#endif
