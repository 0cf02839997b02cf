/* An OpenCL device, inside the module. */
#ifndef LW_SCHED_OPENCL_DEVICE_H
#define LW_SCHED_OPENCL_DEVICE_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "base/error.h"
#include "base/memory.h"
#include "sched/opencl/opencl.h"

typedef struct lw_opencl_device {
    lw_device base;
    cl_device_id id;
    bool owns_id; /* a sub-device's */
    char name[256];

    /* Only in a connection. */
    cl_context context;
    cl_command_queue queue;
    lw_pool pool;
    struct lw_built_kernel *kernels;
} lw_opencl_device;

static inline lw_status lw_opencl_status(cl_int code, const char *what, lw_error *err)
{
    const bool lacks_memory =
        code == CL_OUT_OF_HOST_MEMORY || code == CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return code == CL_SUCCESS ? LW_OK
                              : lw_fail(err, lacks_memory ? LW_NO_MEMORY : LW_IO,
                                        "OpenCL's error %d while %s", code, what);
}

/* kernels.c */
lw_status lw_opencl_prepare(const lw_device *connection, const lw_opencl_launch *launch,
                            lw_error *err);
lw_status lw_opencl_run(const lw_device *connection, const lw_opencl_launch *launch, lw_error *err);
void lw_opencl_release_kernels(lw_opencl_device *connection);

#endif
