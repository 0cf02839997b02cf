/* The scheduler's view of a GPU or accelerator. Each backend supplies its own devices. */
#ifndef LW_BASE_DEVICE_H
#define LW_BASE_DEVICE_H

#include <stdbool.h>

#include "leeway/devices.h"

/* A device's block may be a mere handle, so an offset cannot be added to it. */
typedef struct lw_address {
    void *block;
    size_t offset;
    bool is_on_host;
} lw_address;

typedef struct lw_device {
    const char *name;
    lw_location_kind kind;
    int number;
    double bytes;
    bool shares_ram;
    /* Makes this device current for the calling thread, and then the earlier one again. */
    void (*enter)(const struct lw_device *self);
    void (*leave)(const struct lw_device *self);
    /* Zeroed memory, or NULL. The CPUs and other devices can also access unified memory. */
    void *(*acquire)(const struct lw_device *self, size_t bytes, bool unified);
    void (*release)(const struct lw_device *self, void *block);
    lw_status (*copy)(const struct lw_device *self, lw_address to, lw_address from, size_t bytes,
                      lw_error *err); /* synchronous */
    const struct lw_opencl *opencl;   /* NULL for other devices */
} lw_device;

typedef struct lw_device_list {
    const lw_device *const *list;
    size_t count;
    bool adds_opencl; /* a tree may look for OpenCL devices too */
} lw_device_list;

static inline char *lw_pointer_to(lw_address address)
{
    return (char *)address.block + address.offset;
}

#endif
