/*
 * Leeway works in a GPU's primary context, which it pushes and pops. cudaSetDevice() would change
 * the application's current device, and setting that back would start a context on it.
 */
#include <dlfcn.h>
#include <string.h>

#include "tensor_ops/cuda/stream.h"

/* They are looked up, since a machine that builds Leeway need not have a driver to link with. */
static struct {
    __typeof__(cuDeviceGet) *get_device;
    __typeof__(cuDevicePrimaryCtxRetain) *retain;
    __typeof__(cuCtxPushCurrent) *push;
    __typeof__(cuCtxPopCurrent) *pop;
} driver;

/* A GPU that cannot be entered leaves nothing to pop. */
static _Thread_local unsigned failed_entries;

static void look_up_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (!library)
        return;
    void *const found[] = {
        dlsym(library, "cuDeviceGet"), dlsym(library, "cuDevicePrimaryCtxRetain"),
        dlsym(library, "cuCtxPushCurrent_v2"), dlsym(library, "cuCtxPopCurrent_v2")};
    memcpy(&driver, (const void *)found, sizeof driver);
}

lw_status lw_cuda_start(cuda_gpu *gpu, lw_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CUdevice device = 0;
    CUcontext context = NULL;
    if (gpu->context)
        return LW_OK;
    pthread_once(&once, look_up_driver);
    CUresult code = driver.pop ? driver.get_device(&device, gpu->base.device.number)
                               : CUDA_ERROR_NOT_INITIALIZED;
    if (code == CUDA_SUCCESS)
        code = driver.retain(&context, device);
    /* The driver and the runtime number their errors alike. */
    LW_TRY(lw_cuda_status((cudaError_t)code, "cuDevicePrimaryCtxRetain", err));
    gpu->context = context;
    return LW_OK;
}

const lw_device *lw_cuda_enter(const lw_device *device)
{
    cuda_gpu *gpu = (cuda_gpu *)device;
    failed_entries += failed_entries > 0 || lw_cuda_start(gpu, NULL) != LW_OK ||
                      driver.push(gpu->context) != CUDA_SUCCESS;
    return device;
}

void lw_cuda_leave(const lw_device *const *device)
{
    (void)device;
    if (failed_entries > 0)
        failed_entries--;
    else
        (void)driver.pop(&(CUcontext){NULL});
}
