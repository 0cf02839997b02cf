/* Operands that come from outside a plan: the application's own memory, other types, and frames. */
#include "tensor_ops/cuda/prepare.h"

lw_gpu_location lw_cuda_locate(const lw_gpu *self, const void *address)
{
    ENTER(self);
    struct cudaPointerAttributes about;
    /* Before CUDA 11, pageable memory is an error. */
    if (lw_cuda_status(cudaPointerGetAttributes(&about, address), "", NULL) != LW_OK ||
        about.type == cudaMemoryTypeUnregistered || about.type == cudaMemoryTypeHost)
        return LW_IN_HOST_MEMORY;
    return about.type == cudaMemoryTypeManaged || about.device == self->device.number
               ? LW_ON_THIS_GPU
               : LW_ON_ANOTHER_GPU;
}

lw_status lw_cuda_await(const lw_gpu *self, void *foreign_stream, lw_error *err)
{
    ENTER(self);
    return lw_cuda_status(cudaStreamSynchronize(foreign_stream), "cudaStreamSynchronize", err);
}

void lw_cuda_widen(lw_stream *self, lw_dtype dtype, const void *from, size_t count, float *to)
{
    ENTER(self->gpu);
    LAUNCH((cuda_stream *)self, widen, (&(widen_arguments){from, to, dtype}), count);
}

void lw_cuda_convert_frame(lw_stream *self, const lw_frame_sampling *sampling, float *to)
{
    ENTER(self->gpu);
    LAUNCH((cuda_stream *)self, frame, (&(frame_arguments){*sampling, to}),
           (size_t)sampling->rows.positions * sampling->columns.positions);
}
