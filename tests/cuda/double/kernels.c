/* The backend's kernel bodies, run over their grids by the CPU. */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/double/double.h"

#define LW_BODY static inline
#define LW_UNROLLED
#define LW_HALF_TO_FLOAT(bits) double_half_to_float(bits)
#define LW_FLOAT_TO_HALF(x) double_float_to_half(x)
#define LW_EXCHANGE(place, value) __atomic_store_n(place, value, __ATOMIC_RELAXED)

#include "tensor_ops/cuda/kernels/inputs.h"
#include "tensor_ops/cuda/kernels/movement.h"
#include "tensor_ops/cuda/kernels/windows.h"

static bool is_valid(gpu_grid grid)
{
    double_require((uint64_t)grid.blocks * grid.block_threads >= grid.threads,
                   "a grid covers its work");
    return grid.blocks >= 1 && grid.blocks <= INT32_MAX && grid.block_threads >= 1 &&
           grid.block_threads <= 1024 && grid.shared_bytes <= 48 << 10;
}

static bool is_faulty(const char *kernel)
{
    const char *name = getenv("DOUBLE_SKIPS");
    return name && strcmp(name, kernel) == 0;
}

/* Backwards, since a GPU promises no order. */
#define EMULATE(name)                                                                         \
    typedef struct name##_launch {                                                            \
        name##_arguments arguments;                                                           \
        uint64_t threads;                                                                     \
    } name##_launch;                                                                          \
    static void run_##name(const void *data)                                                  \
    {                                                                                         \
        const name##_launch *launch = data;                                                   \
        for (uint64_t thread = launch->threads; thread-- > 0;)                                \
            name##_body(&launch->arguments, thread);                                          \
    }                                                                                         \
    cudaError_t lw_launch_##name(const name##_arguments *arguments, gpu_grid grid)            \
    {                                                                                         \
        BEGIN(cudaErrorLaunchOutOfResources);                                                 \
        const name##_launch launch = {*arguments, grid.threads - is_faulty(#name)};           \
        return is_valid(grid) ? double_queue(grid.stream, run_##name, &launch, sizeof launch, \
                                             (double)grid.threads * 1e-9)                     \
                              : cudaErrorInvalidConfiguration;                                \
    }

LW_EACH_KERNEL(EMULATE)

cudaError_t lw_launch_delay(const delay_arguments *arguments, gpu_grid grid)
{
    BEGIN(cudaErrorLaunchOutOfResources);
    return double_queue(grid.stream, NULL, arguments, sizeof *arguments, 0);
}
