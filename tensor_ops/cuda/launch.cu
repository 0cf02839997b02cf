/* Wraps each body in kernels/ as a CUDA kernel. The rest of this backend is C. */
#include <cuda_fp16.h>

#define LW_BODY static __device__ __forceinline__
#define LW_UNROLLED _Pragma("unroll")
#define LW_HALF_TO_FLOAT(bits) __half2float(__ushort_as_half(bits))
#define LW_FLOAT_TO_HALF(x) __half_as_ushort(__float2half_rn(x))
#define LW_EXCHANGE(place, value) atomicExch(place, value)

extern "C" {
#include "tensor_ops/cuda/kernels/arguments.h"
}

#include "tensor_ops/cuda/kernels/inputs.h"
#include "tensor_ops/cuda/kernels/movement.h"
#include "tensor_ops/cuda/kernels/windows.h"

LW_BODY void delay_body(const delay_arguments *d, uint64_t)
{
    for (const long long start = clock64(); clock64() - start < d->cycles;)
        continue;
}

#define LW_DEFINE_LAUNCH(name)                                                                     \
    static __global__ void name##_kernel(const name##_arguments arguments, const uint64_t threads) \
    {                                                                                              \
        const uint64_t thread = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x;                   \
        if (thread < threads)                                                                      \
            name##_body(&arguments, thread);                                                       \
    }                                                                                              \
    cudaError_t lw_launch_##name(const name##_arguments *arguments, gpu_grid grid)                 \
    {                                                                                              \
        void *list[] = {(void *)arguments, &grid.threads};                                         \
        return cudaLaunchKernel((const void *)name##_kernel, grid.blocks, grid.block_threads,      \
                                list, grid.shared_bytes, grid.stream);                             \
    }

LW_EACH_KERNEL(LW_DEFINE_LAUNCH)
LW_DEFINE_LAUNCH(delay)
