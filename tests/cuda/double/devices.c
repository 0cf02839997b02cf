/* Devices, and each thread's stack of contexts. There is no cudaSetDevice(), which would not be
 * undone. */
#include <cuda.h>
#include <stdio.h>

#include "tests/cuda/double/double.h"

enum { MOST_GPUS = 16, DEEPEST_STACK = 8 };

struct CUctx_st {
    char unused;
};

static struct CUctx_st contexts[MOST_GPUS];
static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local size_t depth;

int double_device(void)
{
    double_require(depth > 0, "work does not rely on the application's current device");
    return (int)(stack[depth - 1] - contexts);
}

__attribute__((destructor)) static void check_stack(void)
{
    double_require(depth == 0, "the application gets its own context back");
}

CUresult cuDeviceGet(CUdevice *device, int number)
{
    *device = number;
    return number < double_setting("DOUBLE_GPUS", 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    BEGIN(CUDA_ERROR_OUT_OF_MEMORY);
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    double_require(depth < DEEPEST_STACK, "contexts are popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    double_require(depth > 0, "only a pushed context is popped");
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    BEGIN(cudaErrorInsufficientDriver);
    *count = (int)double_setting("DOUBLE_GPUS", 1);
    return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *about, int number)
{
    BEGIN(cudaErrorUnknown);
    const int capability = (int)double_setting("DOUBLE_CAPABILITY", 87);
    const bool is_jetson =
        capability == 53 || capability == 62 || capability == 72 || capability == 87;
    *about = (struct cudaDeviceProp){
        .name = "Emulated GPU",
        .major = capability / 10,
        .minor = capability % 10,
        .pciBusID = number + 1,
        .integrated = is_jetson,
        .concurrentManagedAccess = !is_jetson,
        .totalGlobalMem = (size_t)double_setting("DOUBLE_MEGABYTES", 1000) * 1000000};
    return number < double_setting("DOUBLE_GPUS", 1) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetLastError(void)
{
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t code)
{
    static _Thread_local char text[32];
    snprintf(text, sizeof text, "CUDA error %d", (int)code);
    return text;
}
