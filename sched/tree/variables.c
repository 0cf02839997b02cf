#include "sched/tree/variables.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/options.h"
#include "base/text.h"
#include "sched/host_memory.h"

/* Reserves the disk blocks first, since a full disk would otherwise raise SIGBUS. */
static lw_status map_file(const lw_variable *v, lw_storage *storage, lw_error *err)
{
    if (!v->file)
        return lw_fail(err, LW_INVALID, "a variable at '%s' needs a file",
                       storage->location->about.name);
    const int file = open(v->file, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    void *data = MAP_FAILED;
    if (file >= 0 && (errno = posix_fallocate(file, 0, (off_t)v->bytes)) == 0)
        data = mmap(NULL, v->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    const lw_status status = data == MAP_FAILED ? lw_fail_errno(err, v->file, "map") : LW_OK;
    if (file >= 0)
        close(file);
    storage->kind = LW_MAPPED;
    storage->data = data;
    return status;
}

/* A region hands out pointers, which OpenCL's buffers lack. So they stay on the host. */
static const lw_device *memory_of(const lw_tree_node *leaf)
{
    return leaf->device && !leaf->device->opencl ? leaf->device : NULL;
}

static lw_status acquire(const lw_variable *v, lw_tree_node *location, lw_storage *out,
                         lw_error *err)
{
    *out = (lw_storage){.location = location};
    if (location->about.kind == LW_STORAGE)
        return map_file(v, out, err);
    const bool is_leaf = !location->about.first_child;
    for (const lw_tree_node *leaf = NULL; !out->device && (leaf = lw_next_leaf(location, leaf));)
        out->device = memory_of(leaf);
    out->kind = out->device                        ? LW_ON_DEVICE
                : is_leaf && *location->about.cpus ? LW_NEAR_CPUS
                                                   : LW_HEAP;
    out->data = out->device ? out->device->acquire(out->device, v->bytes, !is_leaf)
                : out->kind == LW_NEAR_CPUS
                    ? lw_tree_acquire_near(v->tree, location, v->bytes)
                    : lw_host_allocator.acquire(&lw_host_allocator, v->bytes);
    return out->data ? LW_OK
                     : lw_fail(err, LW_NO_MEMORY, "out of memory for %zu bytes at '%s'", v->bytes,
                               location->about.name);
}

static void release(const lw_variable *v, lw_storage *storage)
{
    if (storage->kind == LW_MAPPED)
        munmap(storage->data, v->bytes);
    else if (storage->kind == LW_NEAR_CPUS)
        lw_tree_release_near(v->tree, storage->data, v->bytes);
    else if (storage->kind == LW_HEAP)
        lw_host_allocator.release(&lw_host_allocator, storage->data, v->bytes);
    else if (storage->kind == LW_ON_DEVICE)
        storage->device->release(storage->device, storage->data);
    *storage = (lw_storage){0};
}

static lw_status copy(const lw_storage *to, size_t to_offset, const lw_storage *from,
                      size_t from_offset, size_t bytes, lw_error *err)
{
    const lw_device *device = to->device ? to->device : from->device;
    const lw_address target = {to->data, to_offset, !to->device};
    const lw_address source = {from->data, from_offset, !from->device};
    if (device)
        return device->copy(device, target, source, bytes, err);
    memmove(lw_pointer_to(target), lw_pointer_to(source), bytes);
    return LW_OK;
}

static lw_status move_to(lw_variable *v, lw_tree_node *location, lw_error *err)
{
    lw_storage moved;
    if (location == v->storage.location)
        return LW_OK;
    LW_TRY(acquire(v, location, &moved, err));
    const lw_status status =
        v->storage.data ? copy(&moved, 0, &v->storage, 0, v->bytes, err) : LW_OK;
    release(v, status == LW_OK ? &v->storage : &moved);
    if (status == LW_OK)
        v->storage = moved;
    return status;
}

static lw_tree_node *home_for(const lw_variable *v, lw_tree_node *target)
{
    if (v->distance < 0)
        return v->storage.location;
    for (int i = 0; i < v->distance && target->about.parent; i++)
        target = lw_node_of(target->about.parent);
    while (v->keep && v->storage.location && target->about.parent &&
           !lw_is_at_or_above(target, v->storage.location))
        target = lw_node_of(target->about.parent);
    return target;
}

bool lw_variable_is_contested(const lw_variable *variable, lw_tree_node *target)
{
    return variable->users > 0 && home_for(variable, target) != variable->storage.location;
}

lw_status lw_variable_enter(lw_variable *variable, lw_tree_node *target, lw_error *err)
{
    LW_TRY(move_to(variable, home_for(variable, target), err));
    variable->users++;
    return LW_OK;
}

void lw_variable_leave(lw_variable *variable)
{
    if (--variable->users == 0 && variable->distance >= 0 && !variable->keep)
        release(variable, &variable->storage);
}

static lw_status place_variable(lw_variable *v, const lw_variable_options *options, lw_error *err)
{
    const char *where = options->location;
    lw_tree_node *location = NULL;
    int64_t distance = 1;
    if (v->bytes == 0 || !where)
        return lw_fail(err, LW_INVALID, "a variable needs %s",
                       where ? "at least a byte" : "a location");
    if (options->file && !(v->file = strdup(options->file)))
        return lw_out_of_memory(err);
    if (lw_tree_find(v->tree, where, &location, err) == LW_OK) {
        v->storage = options->data
                         ? (lw_storage){LW_BORROWED, options->data, location, memory_of(location)}
                         : v->storage;
        return move_to(v, location, err);
    }
    const bool is_near = strcasecmp(where, "near") == 0;
    if (strncasecmp(where, "far:", 4) == 0) {
        if (!lw_parse_integer(where + 4, 1, INT32_MAX, &distance))
            return lw_fail(err, LW_INVALID, "the distance in '%s' is not a whole number from 1",
                           where);
    } else if (!is_near && strcasecmp(where, "far") != 0) {
        return LW_INVALID;
    }
    v->distance = is_near ? 0 : (int)distance;
    return options->data ? lw_fail(err, LW_INVALID, "your own memory cannot be '%s'", where)
                         : LW_OK;
}

lw_status lw_variable_create(lw_devices *devices, const lw_variable_options *options,
                             lw_variable **out, lw_error *err)
{
    *out = NULL;
    lw_variable_options merged = LW_VARIABLE_OPTIONS_INIT;
    LW_TRY(lw_options_merge(&merged, options, err));
    lw_variable *v = calloc(1, sizeof *v);
    if (!v)
        return lw_out_of_memory(err);
    pthread_mutex_lock(&devices->lock);
    *v = (lw_variable){devices, devices->variables, merged.bytes, .distance = -1,
                       .keep = merged.keep};
    devices->variables = v;
    const lw_status status = place_variable(v, &merged, err);
    pthread_mutex_unlock(&devices->lock);
    if (status == LW_OK)
        *out = v;
    else
        lw_variable_destroy(v);
    return status;
}

static void lock_when_unused(const lw_variable *one, const lw_variable *other)
{
    pthread_mutex_lock(&one->tree->lock);
    while (one->users + other->users > 0)
        pthread_cond_wait(&one->tree->changed, &one->tree->lock);
}

void lw_variable_destroy(lw_variable *variable)
{
    if (!variable)
        return;
    lock_when_unused(variable, variable);
    lw_variable **link = &variable->tree->variables;
    while (*link != variable)
        link = &(*link)->next;
    *link = variable->next;
    release(variable, &variable->storage);
    pthread_mutex_unlock(&variable->tree->lock);
    free(variable->file);
    free(variable);
}

void *lw_variable_data(const lw_variable *variable)
{
    return variable->storage.data;
}

const lw_location *lw_variable_location(const lw_variable *variable)
{
    return variable->storage.location ? &variable->storage.location->about : NULL;
}

lw_status lw_variable_move(lw_variable *variable, const char *location, lw_error *err)
{
    lw_tree_node *node = NULL;
    lock_when_unused(variable, variable);
    lw_status status = lw_tree_find(variable->tree, location, &node, err);
    if (status == LW_OK)
        status = move_to(variable, node, err);
    pthread_mutex_unlock(&variable->tree->lock);
    return status;
}

static lw_status check_part(const lw_variable *v, size_t offset, size_t bytes, lw_error *err)
{
    if (!v->storage.data)
        return lw_fail(err, LW_INVALID, "a near or far variable has no storage outside a region");
    if (lw_size_add(offset, bytes) > v->bytes)
        return lw_fail(err, LW_INVALID, "%zu bytes from %zu do not fit a variable of %zu", bytes,
                       offset, v->bytes);
    return LW_OK;
}

lw_status lw_variable_copy(lw_variable *to, size_t to_offset, lw_variable *from, size_t from_offset,
                           size_t bytes, lw_error *err)
{
    if (to->tree != from->tree)
        return lw_fail(err, LW_INVALID, "the variables belong to different trees");
    lock_when_unused(to, from);
    lw_status status = check_part(to, to_offset, bytes, err);
    if (status == LW_OK)
        status = check_part(from, from_offset, bytes, err);
    pthread_mutex_unlock(&to->tree->lock);
    return status == LW_OK ? copy(&to->storage, to_offset, &from->storage, from_offset, bytes, err)
                           : status;
}
