/* What libleeway_opencl offers. It is loaded at run time, so that nothing else needs OpenCL. */
#ifndef LW_SCHED_OPENCL_OPENCL_H
#define LW_SCHED_OPENCL_OPENCL_H

#include "base/device.h"
#include "leeway/balancer.h"

/* One kernel of a call, on `count` items from `first` on. */
typedef struct lw_opencl_launch {
    const lw_balanced_call *call;
    const lw_balanced_kernel *kernel;
    void *const *bound; /* each argument's buffer, or for a scalar its value */
    size_t first, count;
} lw_opencl_launch;

/* Every device that comes from here must be closed. Only a connection has memory. */
typedef struct lw_opencl {
    /* Makes sub-devices with so many compute units each: all of them, or none. */
    lw_status (*partition)(const lw_device *whole, const int *units, size_t count,
                           const lw_device **parts, lw_error *err);
    /* The same device with a context, a queue and kernels of its own, for one thread at a time. */
    lw_status (*connect)(const lw_device *device, const lw_device **out, lw_error *err);
    /* Builds the kernel, unless that is done, and checks its arguments. */
    lw_status (*prepare)(const lw_device *connection, const lw_opencl_launch *launch,
                         lw_error *err);
    /* Runs a prepared kernel, and waits for it. */
    lw_status (*run)(const lw_device *connection, const lw_opencl_launch *launch, lw_error *err);
    void (*close)(const lw_device *device);
} lw_opencl;

/* Lists the devices of all platforms. Those that `*count` includes exist even after a failure. */
typedef lw_status lw_find_opencl_fn(const lw_device **list, size_t most, size_t *count,
                                    lw_error *err);
#define LW_FIND_OPENCL_NAME "lw_private_find_opencl"
LW_API lw_find_opencl_fn lw_private_find_opencl;

#endif
