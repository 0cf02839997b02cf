/* The devfreq and cpufreq folders through which a clock is read and set. */
#ifndef LW_CONTROLLER_PLATFORM_CLOCK_NODES_H
#define LW_CONTROLLER_PLATFORM_CLOCK_NODES_H

#include <sched.h>

#include "controller/platform/board.h"
#include "controller/platform/clock_tracker.h"
#include "controller/platform/sysfs.h"
#include "leeway/clocks.h"

/* The names of the sysfs files, which differ between devfreq and cpufreq. */
typedef struct lw_clock_interface {
    const char *current, *min, *max, *governor, *table;
    double unit_hz;
} lw_clock_interface;

typedef struct lw_clock_node {
    const char *folder;
    const lw_clock_interface *files;
    double *levels; /* in Hz, rising */
    size_t level_count;
    cpu_set_t cpus; /* empty if it does not say, or is a GPU's */
    double base_hz; /* as in lw_clock_sample */
} lw_clock_node;

typedef struct lw_clock_nodes {
    lw_clock_node *list; /* the first `usable` nodes have a CPU that this process may use */
    size_t count, usable;
} lw_clock_nodes;

lw_clock_nodes lw_find_clock_nodes(lw_pool *pool, lw_clock_domain domain, lw_boards boards);

/* Reads a file that `node->files` names, in Hz. NaN if it cannot be read. */
double lw_clock_node_hz(const lw_clock_node *node, const char *file);

/* The node of a CPU; or if there is none, the first. There must be one. */
const lw_clock_node *lw_clock_node_of(lw_clock_nodes nodes, int cpu);

/* Fills in all that the node's own files show. */
lw_clock_sample lw_sample_clock(const lw_clock_node *node);

/* `file` is `node->files->min` or `node->files->max`. */
lw_status lw_write_clock_limit(const lw_clock_node *node, const char *file, double hz,
                               lw_error *err);

/* Orders the two writes so that min never exceeds max, which older Linux kernels refuse. */
lw_status lw_set_clock_limits(const lw_clock_node *node, double min_hz, double max_hz,
                              lw_error *err);

#endif
