#include "controller/platform/clock_nodes.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/cpus.h"

static const lw_clock_interface devfreq = {
    "cur_freq", "min_freq", "max_freq", "governor", "available_frequencies", 1};
static const lw_clock_interface cpufreq = {"scaling_cur_freq",
                                           "scaling_min_freq",
                                           "scaling_max_freq",
                                           "scaling_governor",
                                           "scaling_available_frequencies",
                                           1e3};

double lw_clock_node_hz(const lw_clock_node *node, const char *file)
{
    return lw_sysfs_number(node->folder, file) * node->files->unit_hz;
}

static void add_level(lw_pool *pool, lw_clock_node *node, double hz)
{
    size_t place = 0;
    while (place < node->level_count && node->levels[place] < hz)
        place++;
    if (!(hz > 0) || (place < node->level_count && node->levels[place] == hz))
        return;
    double *levels = lw_pool_grow(pool, node->levels, node->level_count, sizeof hz);
    if (!levels)
        return;
    memmove(levels + place + 1, levels + place, (node->level_count++ - place) * sizeof hz);
    levels[place] = hz;
    node->levels = levels;
}

/* Adds every `step`th number in the file, and stops at the first word that is not a number. */
static void add_listed_levels(lw_pool *pool, lw_clock_node *node, const char *file, size_t step)
{
    const lw_sysfs_string list = lw_sysfs_text(node->folder, file);
    char *end = NULL;
    const char *at = list.text;
    for (size_t i = 0;; i++, at = end) {
        const long long value = strtoll(at, &end, 10);
        if (end == at)
            return;
        if (i % step == 0)
            add_level(pool, node, (double)value * node->files->unit_hz);
    }
}

/* Prefers the driver's table, since other values get rounded. Stepless drivers take any value. */
static void read_levels(lw_pool *pool, lw_clock_node *node)
{
    const int steps = 8;
    add_listed_levels(pool, node, node->files->table, 1);
    if (node->level_count == 0 && node->files == &cpufreq)
        add_listed_levels(pool, node, "stats/time_in_state", 2);
    if (node->level_count > 0 || node->files != &cpufreq)
        return;
    const double low = lw_clock_node_hz(node, "cpuinfo_min_freq");
    const double high = lw_clock_node_hz(node, "cpuinfo_max_freq");
    const lw_sysfs_string driver = lw_sysfs_text(node->folder, "scaling_driver");
    const bool is_stepless = strstr(driver.text, "pstate") ||
                             strstr(driver.text, "intel_cpufreq") || strstr(driver.text, "cppc");
    add_level(pool, node, low);
    add_level(pool, node, high);
    for (int i = 1; is_stepless && i < steps; i++)
        add_level(pool, node, fmin(ceil((low + (high - low) * i / steps) / 1e8) * 1e8, high));
}

/* devfreq also lists other engines, such as Thor's gpu-nvd-0, so a name must match exactly. */
static bool is_gpu(const char *name, lw_boards boards)
{
    for (const lw_board *board = boards.list; board < boards.list + boards.count; board++)
        for (size_t i = 0; i < board->gpu_nodes.count; i++)
            if (strcmp(name, board->gpu_nodes.list[i]) == 0)
                return true;
    const char *engine = strrchr(name, '.');
    return engine && (strcmp(engine, ".gpu") == 0 || strcmp(engine, ".mali") == 0);
}

static void read_cpus(lw_clock_node *node)
{
    const lw_sysfs_string list = lw_sysfs_text(node->folder, "related_cpus");
    char *end = NULL;
    for (const char *at = list.text;; at = end) {
        const long cpu = strtol(at, &end, 10);
        if (end == at)
            return;
        if (cpu >= 0 && cpu < CPU_SETSIZE)
            CPU_SET((size_t)cpu, &node->cpus);
    }
}

static bool has_allowed_cpu(const lw_clock_node *node)
{
    const cpu_set_t allowed = lw_allowed_cpus();
    cpu_set_t both;
    CPU_AND(&both, &allowed, &node->cpus);
    return CPU_COUNT(&both) > 0 || CPU_COUNT(&node->cpus) == 0 || CPU_COUNT(&allowed) == 0;
}

/* Intel's and AMD's own drivers count turbo clocks within the limit. Not all give the base. */
static double read_base_hz(const lw_clock_node *node)
{
    const lw_sysfs_string driver = lw_sysfs_text(node->folder, "scaling_driver");
    if (!strstr(driver.text, "pstate") && !strstr(driver.text, "intel_cpufreq"))
        return 0;
    const double base = lw_clock_node_hz(node, "base_frequency");
    return base > 0 ? base : fmax(lw_clock_node_hz(node, "cpuinfo_max_freq") / 2, 0);
}

lw_clock_nodes lw_find_clock_nodes(lw_pool *pool, lw_clock_domain domain, lw_boards boards)
{
    const bool wants_gpu = domain == LW_CLOCK_GPU;
    const lw_paths folders =
        lw_sysfs_find(pool, wants_gpu ? "class/devfreq/*" : "devices/system/cpu/cpufreq/policy*");
    lw_clock_nodes nodes = {.list = lw_pool_alloc(pool, folders.count, sizeof *nodes.list)};
    for (size_t i = 0; nodes.list && i < folders.count; i++) {
        lw_clock_node node = {.folder = folders.list[i], .files = wants_gpu ? &devfreq : &cpufreq};
        /* A cluster that is switched off keeps its folder, but its files cannot be read. */
        if (wants_gpu ? !is_gpu(basename(node.folder), boards)
                      : isnan(lw_clock_node_hz(&node, cpufreq.max)) &&
                            isnan(lw_clock_node_hz(&node, cpufreq.current)))
            continue;
        read_levels(pool, &node);
        read_cpus(&node);
        node.base_hz = read_base_hz(&node);
        const size_t place = has_allowed_cpu(&node) ? nodes.usable++ : nodes.count;
        memmove(nodes.list + place + 1, nodes.list + place, (nodes.count++ - place) * sizeof node);
        nodes.list[place] = node;
    }
    nodes.usable = nodes.usable ? nodes.usable : nodes.count;
    return nodes;
}

const lw_clock_node *lw_clock_node_of(lw_clock_nodes nodes, int cpu)
{
    for (size_t i = 0; cpu >= 0 && cpu < CPU_SETSIZE && i < nodes.count; i++)
        if (CPU_ISSET((size_t)cpu, &nodes.list[i].cpus))
            return &nodes.list[i];
    return nodes.list;
}

lw_clock_sample lw_sample_clock(const lw_clock_node *node)
{
    const lw_sysfs_string governor = lw_sysfs_text(node->folder, node->files->governor);
    return (lw_clock_sample){
        .hz = lw_clock_node_hz(node, node->files->current),
        .limit_hz = lw_clock_node_hz(node, node->files->max),
        .base_hz = node->base_hz,
        .is_fixed = strcmp(governor.text, "userspace") == 0 ||
                    (node->files == &devfreq && strcmp(governor.text, "performance") == 0)};
}

lw_status lw_write_clock_limit(const lw_clock_node *node, const char *file, double hz,
                               lw_error *err)
{
    return lw_sysfs_write(node->folder, file,
                          lw_sysfs_path("%lld", llround(hz / node->files->unit_hz)).text, err);
}

lw_status lw_set_clock_limits(const lw_clock_node *node, double min_hz, double max_hz,
                              lw_error *err)
{
    const lw_clock_interface *files = node->files;
    const bool max_first = min_hz > lw_clock_node_hz(node, files->max);
    if (max_first)
        LW_TRY(lw_write_clock_limit(node, files->max, max_hz, err));
    LW_TRY(lw_write_clock_limit(node, files->min, min_hz, err));
    return max_first ? LW_OK : lw_write_clock_limit(node, files->max, max_hz, err);
}
