/* The machine's topology from hwloc: discovering its tree, and assigning CPUs to leaves. */
#include <errno.h>
#include <hwloc.h>
#include <string.h>

#include "base/arith.h"
#include "base/cpus.h"
#include "sched/tree/tree.h"

#if HWLOC_API_VERSION < 0x00020000
#define HWLOC_RESTRICT_FLAG_REMOVE_CPULESS 0
#endif

/* The kind of core, from 0 for the most energy-efficient. It needs hwloc 2.4. */
static int kind_of(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
#if HWLOC_API_VERSION >= 0x00020400
    const int kind = hwloc_cpukinds_get_by_cpuset(topology, cpus, 0);
    int efficiency = -1; /* if hwloc cannot rank the kinds, their order is arbitrary */
    if (kind >= 0)
        hwloc_cpukinds_get_info(topology, (unsigned)kind, NULL, &efficiency, NULL, NULL, 0);
    return efficiency < 0 ? 0 : kind;
#else
    return (void)topology, (void)cpus, 0;
#endif
}

static int count_kinds(hwloc_topology_t topology)
{
    int kinds = 1;
    for (hwloc_obj_t pu = NULL; (pu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, pu));)
        kinds = LW_MAX(kinds, kind_of(topology, pu->cpuset) + 1);
    return kinds;
}

static bool is_second_thread(hwloc_obj_t pu)
{
    return pu->parent->type == HWLOC_OBJ_CORE && pu->sibling_rank > 0;
}

/* The caller frees it. NULL when memory is short. */
static hwloc_bitmap_t bitmap_of(const cpu_set_t *cpus)
{
    hwloc_bitmap_t bitmap = hwloc_bitmap_alloc();
    for (unsigned cpu = 0; bitmap && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            hwloc_bitmap_set(bitmap, cpu);
    return bitmap;
}

static void keep_allowed_cpus(hwloc_topology_t topology)
{
    const cpu_set_t cpus = lw_allowed_cpus();
    hwloc_bitmap_t allowed = bitmap_of(&cpus);
    if (allowed && CPU_COUNT(&cpus) > 0 && hwloc_topology_is_thissystem(topology))
        hwloc_topology_restrict(topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS);
    hwloc_bitmap_free(allowed);
}

lw_status lw_tree_load_topology(lw_devices *tree, lw_error *err)
{
    if (hwloc_topology_init(&tree->topology) != 0)
        return lw_out_of_memory(err);
    hwloc_topology_t topology = tree->topology;
    if (hwloc_topology_load(topology) != 0)
        return lw_fail(err, LW_IO, "hwloc cannot describe this machine: %s", strerror(errno));
    keep_allowed_cpus(topology);
    tree->cpu_nodes = (size_t)LW_MAX(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE), 1);
    tree->cpus = lw_pool_alloc(
        &tree->pool, (size_t)hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU), sizeof(int));
    if (!tree->cpus)
        return lw_out_of_memory(err);
    for (int second = 0; second <= 1; second++)
        for (int kind = count_kinds(topology); kind-- > 0;)
            for (hwloc_obj_t pu = NULL;
                 (pu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, pu));)
                if (is_second_thread(pu) == second && kind_of(topology, pu->cpuset) == kind &&
                    pu->os_index < CPU_SETSIZE)
                    tree->cpus[tree->cpu_count++] = (int)pu->os_index;
    return tree->cpu_count ? LW_OK : lw_fail(err, LW_IO, "hwloc finds no CPU to run on");
}

void lw_tree_close_topology(lw_devices *tree)
{
    if (tree->topology)
        hwloc_topology_destroy(tree->topology);
}

/* Finds location WORD<number>, or adds it below `*parent`, and makes it the new `*parent`. */
static lw_status descend(lw_devices *tree, lw_tree_node **parent, lw_location type,
                         const char *word, unsigned number, lw_error *err)
{
    char name[64];
    lw_tree_node *node = NULL;
    snprintf(name, sizeof name, "%s%u", word, number);
    if (lw_tree_find_type(tree, type.type, &(const lw_location *){NULL}, NULL) != LW_OK)
        LW_TRY(lw_tree_add_type(tree, type, err));
    if (lw_tree_find(tree, name, &node, NULL) != LW_OK) {
        LW_TRY(lw_tree_add(tree, name, type.type, &node, err));
        LW_TRY(lw_tree_attach(node, *parent, err));
    }
    *parent = node;
    return LW_OK;
}

static hwloc_obj_t covering(hwloc_topology_t topology, hwloc_obj_type_t type, hwloc_obj_t pu)
{
    hwloc_obj_t object = NULL;
    while ((object = hwloc_get_next_obj_by_type(topology, type, object)) &&
           !hwloc_bitmap_isincluded(pu->cpuset, object->cpuset))
        continue;
    return object;
}

static hwloc_obj_t last_cache(hwloc_obj_t object)
{
    hwloc_obj_t cache = NULL;
    for (; object; object = object->parent)
        cache = strstr(hwloc_obj_type_string(object->type), "Cache") ? object : cache;
    return cache;
}

/* Adds a core, and those levels above it that split their parent and have several cores. */
static lw_status add_core(lw_devices *tree, hwloc_obj_t pu, lw_error *err)
{
    static const char *const words[] = {"package", "numa", "cache"};
    const lw_location group = {.type = "virtual"};
    hwloc_topology_t topology = tree->topology;
    hwloc_obj_t core = pu->parent->type == HWLOC_OBJ_CORE ? pu->parent : pu;
    const hwloc_obj_t levels[] = {covering(topology, HWLOC_OBJ_PACKAGE, pu),
                                  covering(topology, HWLOC_OBJ_NUMANODE, pu), last_cache(pu)};
    hwloc_obj_t above = hwloc_get_root_obj(topology);
    lw_tree_node *node = tree->root;
    for (size_t i = 0; i < LW_COUNT(levels); i++) {
        if (!levels[i] || hwloc_bitmap_isincluded(above->cpuset, levels[i]->cpuset) ||
            hwloc_bitmap_isequal(levels[i]->cpuset, core->cpuset))
            continue;
        above = levels[i];
        LW_TRY(descend(tree, &node, group, words[i], above->logical_index, err));
    }
    const int kinds = count_kinds(topology);
    const int kind = kind_of(topology, pu->cpuset);
    const char *type = kinds == 1          ? "core"
                       : kind == kinds - 1 ? "big"
                       : kind == 0         ? "little"
                                           : "middle";
    if (kinds > 1 && node == tree->root)
        LW_TRY(descend(tree, &node, group, "cluster", (unsigned)(kinds - 1 - kind), err));
    LW_TRY(descend(tree, &node, (lw_location){.type = type, .kind = LW_CPU, .cores = 1}, "core",
                   core->logical_index, err));
    node->is_discovered = true;
    CPU_SET(pu->os_index, &node->cpus);
    return LW_OK;
}

lw_status lw_tree_discover(lw_devices *tree, lw_error *err)
{
    LW_TRY(lw_tree_add(tree, "machine", "virtual", &tree->root, err));
    for (size_t i = 0; i < tree->cpu_count; i++)
        LW_TRY(add_core(tree, hwloc_get_pu_obj_by_os_index(tree->topology, (unsigned)tree->cpus[i]),
                        err));
    for (size_t i = 0; i < tree->hardware.count; i++) {
        const lw_device *device = tree->hardware.list[i];
        const lw_location type = {
            .type = device->name, .kind = device->kind, .bytes = device->bytes};
        lw_tree_node *node = tree->root;
        LW_TRY(descend(tree, &node, type, device->kind == LW_GPU ? "gpu" : "accelerator",
                       (unsigned)device->number, err));
    }
    return LW_OK;
}

/* Devices of a kind are assigned to the leaves of that kind round-robin. */
static const lw_device *nth_device(lw_device_list hardware, lw_location_kind kind, size_t n)
{
    size_t count = 0;
    for (size_t i = 0; i < hardware.count; i++)
        count += hardware.list[i]->kind == kind;
    n = count ? n % count : 0;
    for (size_t i = 0; i < hardware.count; i++)
        if (hardware.list[i]->kind == kind && n-- == 0)
            return hardware.list[i];
    return NULL;
}

static lw_status describe_cpus(lw_devices *tree, lw_tree_node *leaf, lw_error *err)
{
    char list[8 * CPU_SETSIZE];
    hwloc_bitmap_t bitmap = bitmap_of(&leaf->cpus);
    if (!bitmap)
        return lw_out_of_memory(err);
    hwloc_bitmap_list_snprintf(list, sizeof list, bitmap);
    hwloc_bitmap_free(bitmap);
    const char *text =
        strcmp(list, leaf->about.cpus) == 0 ? leaf->about.cpus : lw_pool_string(&tree->pool, list);
    leaf->about.cpus = text ? text : "";
    return text ? LW_OK : lw_out_of_memory(err);
}

static bool needs_cpus(const lw_tree_node *leaf)
{
    return lw_computes(leaf->about.kind) && !leaf->device && !leaf->is_discovered;
}

static bool is_sized(const lw_tree_node *leaf)
{
    return leaf->about.kind == LW_CPU && leaf->about.cores > 0;
}

static size_t nth_cpu(const lw_devices *tree, size_t n, bool best_first)
{
    return best_first ? (size_t)tree->cpus[n]
                      : hwloc_get_obj_by_type(tree->topology, HWLOC_OBJ_PU, (unsigned)n)->os_index;
}

lw_status lw_tree_assign_cpus(lw_devices *tree, lw_error *err)
{
    size_t seen[LW_STORAGE + 1] = {0};
    size_t waiting = 0;
    bool any_is_sized = false;
    for (lw_tree_node *leaf = NULL; (leaf = lw_next_leaf(tree->root, leaf));) {
        leaf->device = leaf->sub_device
                           ? leaf->sub_device
                           : nth_device(tree->hardware, leaf->about.kind, seen[leaf->about.kind]++);
        leaf->about.device = leaf->device ? leaf->device->number : -1;
        waiting += needs_cpus(leaf);
        any_is_sized |= needs_cpus(leaf) && is_sized(leaf);
    }
    /*
     * Each leaf takes its declared cores, but leaves one for each later leaf. If CPUs run out,
     * leaves share them. Leaves without a size split the CPUs in hwloc's order, which keeps cores
     * and NUMA nodes whole.
     */
    size_t next = 0;
    for (lw_tree_node *leaf = NULL; (leaf = lw_next_leaf(tree->root, leaf));) {
        if (needs_cpus(leaf)) {
            const size_t left = tree->cpu_count - LW_MIN(next, tree->cpu_count);
            const size_t wanted =
                is_sized(leaf) ? (size_t)leaf->about.cores : left / LW_MAX(waiting, 1);
            const size_t granted = left < waiting ? 1 : LW_MIN(wanted, left - waiting + 1);
            waiting--;
            CPU_ZERO(&leaf->cpus);
            for (size_t i = 0; i < granted; i++, next++)
                CPU_SET(nth_cpu(tree, next % tree->cpu_count, any_is_sized), &leaf->cpus);
        }
        LW_TRY(describe_cpus(tree, leaf, err));
    }
    return LW_OK;
}

void *lw_tree_acquire_near(const lw_devices *tree, const lw_tree_node *leaf, size_t bytes)
{
    hwloc_bitmap_t cpus = bitmap_of(&leaf->cpus);
    void *block =
        cpus ? hwloc_alloc_membind(tree->topology, bytes, cpus, HWLOC_MEMBIND_BIND, 0) : NULL;
    hwloc_bitmap_free(cpus);
    return block ? memset(block, 0, bytes) : NULL;
}

void lw_tree_release_near(const lw_devices *tree, void *block, size_t bytes)
{
    hwloc_free(tree->topology, block, bytes);
}
