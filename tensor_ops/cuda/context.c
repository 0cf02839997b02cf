/*
 * Leeway works in a GPU's primary context, which it pushes and pops. cudaSetDevice() would change
 * the application's current device, and setting that back would start a context on it.
 */
#include "tensor_ops/cuda/stream.h"

/* A GPU that cannot be entered leaves nothing to pop. */
static _Thread_local unsigned failed_entries;

lw_status lw_cuda_start(cuda_gpu *gpu, lw_error *err)
{
    CUdevice device = 0;
    CUcontext context = NULL;
    if (gpu->context)
        return LW_OK;
    CUresult code = cuDeviceGet(&device, gpu->base.device.number);
    if (code == CUDA_SUCCESS)
        code = cuDevicePrimaryCtxRetain(&context, device);
    /* The driver and the runtime number their errors alike. */
    LW_TRY(lw_cuda_status((cudaError_t)code, "cuDevicePrimaryCtxRetain", err));
    gpu->context = context;
    return LW_OK;
}

const lw_device *lw_cuda_enter(const lw_device *device)
{
    cuda_gpu *gpu = (cuda_gpu *)device;
    failed_entries += failed_entries > 0 || lw_cuda_start(gpu, NULL) != LW_OK ||
                      cuCtxPushCurrent(gpu->context) != CUDA_SUCCESS;
    return device;
}

void lw_cuda_leave(const lw_device *const *device)
{
    (void)device;
    if (failed_entries > 0)
        failed_entries--;
    else
        (void)cuCtxPopCurrent(&(CUcontext){NULL});
}
