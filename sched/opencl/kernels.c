/* Building a call's OpenCL C for one device, and running its kernels on a share. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "sched/opencl/device.h"

typedef struct lw_built_kernel {
    struct lw_built_kernel *next;
    const char *source, *options, *name;
    cl_program program;
    cl_kernel kernel;
    size_t largest_group;
} built_kernel;

static const char *options_of(const lw_balanced_call *call)
{
    return call->opencl_options ? call->opencl_options : "";
}

/* With a NULL name, any kernel of the call's program. */
static const built_kernel *find_kernel(const lw_opencl_device *d, const lw_balanced_call *call,
                                       const char *name)
{
    const built_kernel *k = d->kernels;
    while (k &&
           ((name && strcmp(k->name, name) != 0) || strcmp(k->source, call->opencl_source) != 0 ||
            strcmp(k->options, options_of(call)) != 0))
        k = k->next;
    return k;
}

static lw_status fail_with_log(const lw_opencl_device *d, cl_program program, cl_int code,
                               lw_error *err)
{
    size_t size = 0;
    clGetProgramBuildInfo(program, d->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (!log)
        return lw_out_of_memory(err);
    clGetProgramBuildInfo(program, d->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    for (char *end = log; (end = strchr(end, '\n'));)
        *end = ' ';
    lw_error_set(err, "the OpenCL %s cannot be built: %s",
                 code == CL_INVALID_BUILD_OPTIONS ? "options" : "source", log);
    free(log);
    return LW_INVALID;
}

/* Sets `*out` even on failure. */
static lw_status build_program(lw_opencl_device *d, const lw_balanced_call *call, cl_program *out,
                               lw_error *err)
{
    const built_kernel *sibling = find_kernel(d, call, NULL);
    if (sibling)
        return lw_opencl_status(clRetainProgram(*out = sibling->program), "building", err);
    const char *source = call->opencl_source;
    char *options = NULL;
    cl_int code = CL_SUCCESS;
    *out = clCreateProgramWithSource(d->context, 1, &source, NULL, &code);
    LW_TRY(lw_opencl_status(code, "building", err));
    if (asprintf(&options, "-cl-kernel-arg-info %s", options_of(call)) < 0)
        return lw_out_of_memory(err);
    code = clBuildProgram(*out, 1, &d->id, options, NULL, NULL);
    free(options);
    return code == CL_BUILD_PROGRAM_FAILURE || code == CL_INVALID_BUILD_OPTIONS
               ? fail_with_log(d, *out, code, err)
               : lw_opencl_status(code, "building", err);
}

static lw_status build_kernel(lw_opencl_device *d, const lw_opencl_launch *launch, built_kernel *k,
                              lw_error *err)
{
    cl_int code = CL_SUCCESS;
    LW_TRY(build_program(d, launch->call, &k->program, err));
    k->kernel = clCreateKernel(k->program, launch->kernel->name, &code);
    if (code == CL_INVALID_KERNEL_NAME)
        return lw_fail(err, LW_INVALID, "the OpenCL source has no kernel '%s'",
                       launch->kernel->name);
    if (code == CL_SUCCESS)
        code = clGetKernelWorkGroupInfo(k->kernel, d->id, CL_KERNEL_WORK_GROUP_SIZE,
                                        sizeof k->largest_group, &k->largest_group, NULL);
    LW_TRY(lw_opencl_status(code, "building", err));
    k->source = lw_pool_string(&d->pool, launch->call->opencl_source);
    k->options = lw_pool_string(&d->pool, options_of(launch->call));
    k->name = lw_pool_string(&d->pool, launch->kernel->name);
    k->next = d->kernels;
    built_kernel *kept =
        k->source && k->options && k->name ? lw_pool_copy(&d->pool, k, 1, sizeof *k) : NULL;
    d->kernels = kept ? kept : d->kernels;
    return kept ? LW_OK : lw_out_of_memory(err);
}

static void release_kernel(const built_kernel *k)
{
    if (k->kernel)
        clReleaseKernel(k->kernel);
    if (k->program)
        clReleaseProgram(k->program);
}

void lw_opencl_release_kernels(lw_opencl_device *connection)
{
    for (const built_kernel *k = connection->kernels; k; k = k->next)
        release_kernel(k);
    lw_pool_release(&connection->pool);
}

/* OpenCL would take a scalar of the right size for a buffer's handle, and the other way round. */
static lw_status check_arguments(cl_kernel built, const lw_balanced_kernel *kernel, lw_error *err)
{
    cl_uint count = 0;
    clGetKernelInfo(built, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    if (count != kernel->argument_count)
        return lw_fail(err, LW_INVALID, "'%s' takes %u argument(s) in OpenCL, and not %zu",
                       kernel->name, count, kernel->argument_count);
    for (cl_uint i = 0; i < count; i++) {
        const lw_argument *argument = &kernel->arguments[i];
        cl_kernel_arg_address_qualifier space = 0;
        LW_TRY(lw_opencl_status(clGetKernelArgInfo(built, i, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                                                   sizeof space, &space, NULL),
                                "checking the arguments", err));
        if (space == CL_KERNEL_ARG_ADDRESS_LOCAL)
            return lw_fail(err, LW_INVALID, "argument %u is __local; declare it inside the kernel",
                           i);
        if ((space == CL_KERNEL_ARG_ADDRESS_PRIVATE) != (argument->kind == LW_SCALAR))
            return lw_fail(err, LW_INVALID,
                           "argument %u is a scalar on one side, and a pointer on the other", i);
        if (argument->kind == LW_SCALAR &&
            (!argument->data ||
             clSetKernelArg(built, i, argument->bytes, argument->data) != CL_SUCCESS))
            return lw_fail(
                err, LW_INVALID,
                "argument %u needs data of the size that it has in OpenCL, and has %zu bytes", i,
                argument->bytes);
    }
    return LW_OK;
}

lw_status lw_opencl_prepare(const lw_device *connection, const lw_opencl_launch *launch,
                            lw_error *err)
{
    lw_opencl_device *d = (lw_opencl_device *)connection;
    const built_kernel *known = find_kernel(d, launch->call, launch->kernel->name);
    built_kernel made = {0};
    const lw_status status = known ? LW_OK : build_kernel(d, launch, &made, err);
    if (status == LW_OK)
        return check_arguments(known ? known->kernel : made.kernel, launch->kernel, err);
    release_kernel(&made);
    return status;
}

/* The work-group size ignores the share, since some drivers recompile a kernel for each size. */
static size_t choose_group(const built_kernel *k, size_t granularity)
{
    size_t group = LW_MAX(LW_MIN(k->largest_group, 256), 1);
    while (granularity % group != 0)
        group--;
    return group;
}

lw_status lw_opencl_run(const lw_device *connection, const lw_opencl_launch *launch, lw_error *err)
{
    const lw_opencl_device *d = (const lw_opencl_device *)connection;
    const built_kernel *k = find_kernel(d, launch->call, launch->kernel->name);
    assert(k);
    cl_int code = CL_SUCCESS;
    for (cl_uint i = 0; code == CL_SUCCESS && i < launch->kernel->argument_count; i++) {
        const lw_argument *argument = &launch->kernel->arguments[i];
        code = argument->kind == LW_SCALAR
                   ? clSetKernelArg(k->kernel, i, argument->bytes, argument->data)
                   : clSetKernelArg(k->kernel, i, sizeof(cl_mem), (const void *)&launch->bound[i]);
    }
    const size_t group = choose_group(k, launch->call->granularity);
    if (code == CL_SUCCESS)
        code = clEnqueueNDRangeKernel(d->queue, k->kernel, 1, &launch->first, &launch->count,
                                      &group, 0, NULL, NULL);
    return lw_opencl_status(code == CL_SUCCESS ? clFinish(d->queue) : code, "running a kernel",
                            err);
}
