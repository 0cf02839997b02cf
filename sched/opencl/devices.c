/* Finding OpenCL devices, dividing them, and their memory. */
#include <assert.h>
#include <stdlib.h>

#include "base/arith.h"
#include "sched/opencl/device.h"

enum { MOST_LISTED = 64 };

static const lw_opencl calls;

static const lw_opencl_device *opencl_of(const lw_device *device)
{
    return (const lw_opencl_device *)device;
}

/* OpenCL has no current device. */
static void select_nothing(const lw_device *self)
{
    (void)self;
}

static void *acquire(const lw_device *self, size_t bytes, bool unified)
{
    const lw_opencl_device *d = opencl_of(self);
    assert(d->context && !unified);
    (void)unified;
    cl_mem buffer = clCreateBuffer(d->context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    if (!buffer ||
        clEnqueueFillBuffer(d->queue, buffer, "", 1, 0, bytes, 0, NULL, NULL) == CL_SUCCESS)
        return buffer;
    clReleaseMemObject(buffer);
    return NULL;
}

static void release(const lw_device *self, void *block)
{
    (void)self;
    clReleaseMemObject(block);
}

static lw_status copy(const lw_device *self, lw_address to, lw_address from, size_t bytes,
                      lw_error *err)
{
    cl_command_queue queue = opencl_of(self)->queue;
    assert(queue && to.is_on_host != from.is_on_host);
    const cl_int code = to.is_on_host
                            ? clEnqueueReadBuffer(queue, from.block, CL_TRUE, from.offset, bytes,
                                                  lw_pointer_to(to), 0, NULL, NULL)
                            : clEnqueueWriteBuffer(queue, to.block, CL_TRUE, to.offset, bytes,
                                                   lw_pointer_to(from), 0, NULL, NULL);
    return lw_opencl_status(code, "copying an argument", err);
}

/* NULL when memory is short. */
static lw_opencl_device *describe(cl_device_id id, int number)
{
    lw_opencl_device *d = calloc(1, sizeof *d);
    cl_ulong bytes = 0;
    if (!d)
        return NULL;
    if (clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof d->name, d->name, NULL) != CL_SUCCESS)
        snprintf(d->name, sizeof d->name, "OpenCL");
    clGetDeviceInfo(id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    d->base =
        (lw_device){d->name,        LW_ACCELERATOR, number,  (double)bytes, false, select_nothing,
                    select_nothing, acquire,        release, copy,          &calls};
    d->id = id;
    return d;
}

static void close_device(const lw_device *device)
{
    lw_opencl_device *d = (lw_opencl_device *)device;
    if (!d)
        return;
    lw_opencl_release_kernels(d);
    if (d->queue) {
        clFinish(d->queue);
        clReleaseCommandQueue(d->queue);
    }
    if (d->context)
        clReleaseContext(d->context);
    if (d->owns_id)
        clReleaseDevice(d->id);
    free(d);
}

static lw_status partition(const lw_device *whole, const int *units, size_t count,
                           const lw_device **parts, lw_error *err)
{
    cl_device_partition_property request[MOST_LISTED + 3] = {CL_DEVICE_PARTITION_BY_COUNTS};
    cl_device_id ids[MOST_LISTED];
    cl_uint available = 0;
    int64_t wanted = 0;
    for (size_t i = 0; i < LW_MIN(count, MOST_LISTED); i++)
        wanted += request[i + 1] = units[i];
    clGetDeviceInfo(opencl_of(whole)->id, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof available, &available,
                    NULL);
    if (count > MOST_LISTED || wanted > available ||
        clCreateSubDevices(opencl_of(whole)->id, request, (cl_uint)count, ids, NULL) != CL_SUCCESS)
        return lw_fail(err, LW_INVALID,
                       "'%s', with %u compute units, cannot be divided into %zu sub-device(s) with "
                       "%lld in all",
                       whole->name, available, count, (long long)wanted);
    bool has_all = true;
    for (size_t i = 0; i < count; i++) {
        lw_opencl_device *part = describe(ids[i], whole->number);
        if (part)
            part->owns_id = true;
        else
            clReleaseDevice(ids[i]);
        has_all &= (parts[i] = (lw_device *)part) != NULL;
    }
    for (size_t i = 0; !has_all && i < count; i++) {
        close_device(parts[i]);
        parts[i] = NULL;
    }
    return has_all ? LW_OK : lw_out_of_memory(err);
}

static lw_status connect_to(const lw_device *device, const lw_device **out, lw_error *err)
{
    lw_opencl_device *d = describe(opencl_of(device)->id, device->number);
    cl_int code = CL_OUT_OF_HOST_MEMORY;
    if (d && (d->context = clCreateContext(NULL, 1, &d->id, NULL, NULL, &code)))
        d->queue = clCreateCommandQueue(d->context, d->id, 0, &code);
    if (code == CL_SUCCESS)
        *out = (lw_device *)d;
    else
        close_device((lw_device *)d);
    return lw_opencl_status(code, "opening the device", err);
}

static const lw_opencl calls = {partition, connect_to, lw_opencl_prepare, lw_opencl_run,
                                close_device};

/* A loader with no driver, and a platform with no device, both answer with an error. */
lw_status lw_private_find_opencl(const lw_device **list, size_t most, size_t *count, lw_error *err)
{
    cl_platform_id platforms[MOST_LISTED];
    cl_uint platform_count = 0;
    *count = 0;
    if (clGetPlatformIDs(MOST_LISTED, platforms, &platform_count) != CL_SUCCESS)
        return LW_OK;
    for (cl_uint p = 0; p < LW_MIN(platform_count, MOST_LISTED); p++) {
        cl_device_id ids[MOST_LISTED];
        cl_uint found = 0;
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST_LISTED, ids, &found) !=
            CL_SUCCESS)
            continue;
        for (cl_uint i = 0; i < LW_MIN(found, MOST_LISTED) && *count < most; i++, ++*count)
            if (!(list[*count] = (lw_device *)describe(ids[i], (int)*count)))
                return lw_out_of_memory(err);
    }
    return LW_OK;
}
