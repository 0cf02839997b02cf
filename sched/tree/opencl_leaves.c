/* A tree's OpenCL devices. Their module is loaded only for a tree that asks for them. */
#include "base/module.h"
#include "sched/opencl/opencl.h"
#include "sched/tree/tree.h"

lw_status lw_tree_add_opencl(lw_devices *tree, lw_error *err)
{
    enum { MOST_DEVICES = 64 };
    lw_device_list *hardware = &tree->hardware;
    lw_find_opencl_fn *find = NULL;
    const bool looks = hardware->adds_opencl;
    hardware->adds_opencl = false;
    /* The module cannot be loaded on a machine without OpenCL, which simply has no devices. */
    if (!looks || lw_module_find(LW_OPENCL_MODULE, LW_FIND_OPENCL_NAME, &find, NULL) != LW_OK)
        return LW_OK;
    const lw_device **list =
        lw_pool_alloc(&tree->pool, hardware->count + MOST_DEVICES, sizeof(lw_device *));
    if (!list)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < hardware->count; i++)
        list[i] = hardware->list[i];
    size_t found = 0;
    const lw_status status = find(list + hardware->count, MOST_DEVICES, &found, err);
    *hardware = (lw_device_list){list, hardware->count + found, false};
    return status;
}

static bool wants_sub_device(const lw_tree_node *node)
{
    return node->about.kind == LW_ACCELERATOR && node->about.cores > 0;
}

lw_status lw_tree_partition_opencl(lw_devices *tree, lw_error *err)
{
    int *units = lw_pool_alloc(&tree->pool, tree->node_count, sizeof *units);
    const lw_device **parts = lw_pool_alloc(&tree->pool, tree->node_count, sizeof(lw_device *));
    if (!units || !parts)
        return lw_out_of_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < tree->node_count; i++)
        if (wants_sub_device(tree->nodes[i]))
            units[count++] = tree->nodes[i]->about.cores;
    lw_status status = LW_OK;
    for (size_t i = 0; count > 0 && !parts[0] && i < tree->hardware.count; i++) {
        const lw_device *whole = tree->hardware.list[i];
        if (whole->opencl)
            status = whole->opencl->partition(whole, units, count, parts, err);
    }
    for (size_t i = 0; i < tree->node_count; i++)
        if (wants_sub_device(tree->nodes[i]))
            tree->nodes[i]->sub_device = *parts++;
    if (status != LW_OK)
        lw_error_prefix(err, "%s", tree->source);
    return status;
}

static void close_device(const lw_device *device)
{
    if (device && device->opencl)
        device->opencl->close(device);
}

void lw_tree_close_opencl(lw_devices *tree)
{
    for (size_t i = 0; i < tree->node_count; i++)
        close_device(tree->nodes[i]->sub_device);
    for (size_t i = 0; i < tree->hardware.count; i++)
        close_device(tree->hardware.list[i]);
}
