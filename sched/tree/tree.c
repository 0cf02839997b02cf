#include "sched/tree/tree.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "sched/threads/thread_pool.h"
#include "sched/tree/variables.h"

lw_status lw_tree_find_type(const lw_devices *tree, const char *name, const lw_location **out,
                            lw_error *err)
{
    for (size_t i = 0; i < tree->type_count; i++) {
        *out = &tree->types[i];
        if (strcmp((*out)->type, name) == 0 || (i == 0 && strcasecmp((*out)->type, name) == 0))
            return LW_OK;
    }
    return lw_fail(err, LW_INVALID, "the type '%s' has not been declared", name);
}

lw_status lw_tree_add_type(lw_devices *tree, lw_location type, lw_error *err)
{
    if (lw_tree_find_type(tree, type.type, &(const lw_location *){NULL}, NULL) == LW_OK)
        return lw_fail(err, LW_INVALID, "there is already a type '%s'", type.type);
    lw_location *types = lw_pool_grow(&tree->pool, tree->types, tree->type_count, sizeof type);
    type.type = lw_pool_string(&tree->pool, type.type);
    if (!types || !type.type)
        return lw_out_of_memory(err);
    type.cpus = "";
    type.device = -1;
    tree->types = types;
    types[tree->type_count++] = type;
    return LW_OK;
}

lw_status lw_tree_find(const lw_devices *tree, const char *name, lw_tree_node **out, lw_error *err)
{
    *out = name ? NULL : tree->root;
    for (size_t i = 0; name && !*out && i < tree->node_count; i++)
        if (strcmp(tree->nodes[i]->about.name, name) == 0)
            *out = tree->nodes[i];
    return *out ? LW_OK : lw_fail(err, LW_INVALID, "there is no location '%s'", name ? name : "");
}

lw_status lw_tree_add(lw_devices *tree, const char *name, const char *type, lw_tree_node **out,
                      lw_error *err)
{
    enum { MOST_LOCATIONS = 8192 };
    const lw_location *about = NULL;
    if (lw_tree_find(tree, name, out, NULL) == LW_OK)
        return lw_fail(err, LW_INVALID, "there is already a location '%s'", name);
    if (tree->node_count == MOST_LOCATIONS)
        return lw_fail(err, LW_INVALID, "'%s' is one more than the %d locations that a tree holds",
                       name, MOST_LOCATIONS);
    LW_TRY(lw_tree_find_type(tree, type, &about, err));
    const lw_tree_node node = {.about = *about};
    *out = lw_pool_copy(&tree->pool, &node, 1, sizeof node);
    if (!*out || !((*out)->about.name = lw_pool_string(&tree->pool, name)))
        return lw_out_of_memory(err);
    lw_tree_node **nodes =
        lw_pool_grow(&tree->pool, tree->nodes, tree->node_count, sizeof(lw_tree_node *));
    if (!nodes)
        return lw_out_of_memory(err);
    tree->nodes = nodes;
    nodes[tree->node_count++] = *out;
    return LW_OK;
}

bool lw_is_at_or_above(const lw_tree_node *upper, const lw_tree_node *lower)
{
    while (lower && lower != upper)
        lower = lw_node_of(lower->about.parent);
    return lower != NULL;
}

static const lw_location **link_to(lw_tree_node *parent, const lw_location *child)
{
    const lw_location **link = &parent->about.first_child;
    while (*link != child)
        link = &lw_node_of(*link)->about.next_sibling;
    return link;
}

lw_status lw_tree_attach(lw_tree_node *node, lw_tree_node *parent, lw_error *err)
{
    if (parent && lw_is_at_or_above(node, parent))
        return lw_fail(err, LW_INVALID, "'%s' below '%s' would make a cycle", node->about.name,
                       parent->about.name);
    if (node->about.parent)
        *link_to(lw_node_of(node->about.parent), &node->about) = node->about.next_sibling;
    node->about.next_sibling = NULL;
    node->about.parent = parent ? &parent->about : NULL;
    if (parent)
        *link_to(parent, NULL) = &node->about;
    return LW_OK;
}

lw_tree_node *lw_next_leaf(const lw_tree_node *top, const lw_tree_node *leaf)
{
    const lw_location *at = &top->about;
    if (leaf) {
        for (at = &leaf->about; at != &top->about && !at->next_sibling;)
            at = at->parent;
        if (at == &top->about)
            return NULL;
        at = at->next_sibling;
    }
    while (at->first_child)
        at = at->first_child;
    return lw_node_of(at);
}

lw_status lw_count_leaves(const lw_tree_node *top, size_t *out, lw_error *err)
{
    *out = 0;
    for (const lw_tree_node *leaf = NULL; (leaf = lw_next_leaf(top, leaf)); ++*out)
        if (!lw_computes(leaf->about.kind))
            return lw_fail(err, LW_INVALID, "'%s' is a leaf, but its type '%s' cannot compute",
                           leaf->about.name, leaf->about.type);
    return LW_OK;
}

static lw_status build(lw_devices *tree, const char *path, lw_device_list hardware, lw_error *err)
{
    hardware.list = lw_pool_copy(&tree->pool, hardware.list, hardware.count, sizeof(lw_device *));
    if (!hardware.list)
        return lw_out_of_memory(err);
    tree->hardware = hardware;
    const char *policy = lw_environment("GECKO_POLICY");
    path = path ? path : lw_environment("GECKO_CONFIG_FILE");
    const bool discovers_opencl = path && strcmp(path, "auto+opencl") == 0;
    const bool discovers = !path || discovers_opencl || strcmp(path, "auto") == 0;
    tree->source = lw_pool_string(&tree->pool, discovers ? "this machine" : path);
    tree->runtime_policy = lw_pool_string(&tree->pool, policy ? policy : "");
    if (!tree->source || !tree->runtime_policy)
        return lw_out_of_memory(err);
    LW_TRY(lw_tree_add_type(tree, (lw_location){.type = "virtual"}, err));
    LW_TRY(lw_tree_load_topology(tree, err));
    if (discovers_opencl)
        LW_TRY(lw_tree_add_opencl(tree, err));
    LW_TRY(discovers ? lw_tree_discover(tree, err) : lw_tree_read(tree, path, err));
    LW_TRY(lw_tree_partition_opencl(tree, err));
    return lw_tree_assign_cpus(tree, err);
}

lw_status lw_tree_open(const char *path, lw_device_list hardware, lw_devices **out, lw_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return lw_out_of_memory(err);
    pthread_mutex_init(&(*out)->lock, NULL);
    pthread_cond_init(&(*out)->changed, NULL);
    const lw_status status = build(*out, path, hardware, err);
    if (status != LW_OK) {
        lw_devices_close(*out);
        *out = NULL;
    }
    return status;
}

void lw_devices_close(lw_devices *devices)
{
    if (!devices)
        return;
    lw_thread_pool_destroy(devices->thread_pool);
    while (devices->variables)
        lw_variable_destroy(devices->variables);
    lw_tree_close_opencl(devices);
    lw_tree_close_topology(devices);
    pthread_cond_destroy(&devices->changed);
    pthread_mutex_destroy(&devices->lock);
    lw_pool_release(&devices->pool);
    free(devices);
}

const lw_location *lw_devices_find(lw_devices *devices, const char *name)
{
    lw_tree_node *node = NULL;
    pthread_mutex_lock(&devices->lock);
    const lw_status status = lw_tree_find(devices, name, &node, NULL);
    pthread_mutex_unlock(&devices->lock);
    return status == LW_OK ? &node->about : NULL;
}

static lw_status place(lw_devices *tree, const char *name, const char *type, const char *parent,
                       lw_error *err)
{
    lw_tree_node *node = NULL;
    lw_tree_node *above = NULL;
    for (size_t i = 0; i < tree->node_count; i++)
        if (tree->nodes[i]->is_acquired || tree->nodes[i]->is_working)
            return lw_fail(err, LW_INVALID, "the tree cannot change while '%s' is busy",
                           tree->nodes[i]->about.name);
    if (!name)
        return lw_fail(err, LW_INVALID, "the location needs a name");
    if (parent)
        LW_TRY(lw_tree_find(tree, parent, &above, err));
    LW_TRY(type ? lw_tree_add(tree, name, type, &node, err) : lw_tree_find(tree, name, &node, err));
    LW_TRY(lw_tree_attach(node, above, err));
    while (tree->root->about.parent)
        tree->root = lw_node_of(tree->root->about.parent);
    /* The CPUs are about to be reassigned, so stop the threads that are pinned to the old ones. */
    lw_thread_pool_destroy(tree->thread_pool);
    tree->thread_pool = NULL;
    return lw_tree_assign_cpus(tree, err);
}

lw_status lw_devices_place(lw_devices *devices, const char *name, const char *type,
                           const char *parent, lw_error *err)
{
    pthread_mutex_lock(&devices->lock);
    const lw_status status = place(devices, name, type, parent, err);
    pthread_mutex_unlock(&devices->lock);
    return status;
}
