/* Choosing threads, kernels and GPUs: by the caller's options, the environment, or detection. */
#ifndef LW_RUNTIME_MACHINE_MACHINE_H
#define LW_RUNTIME_MACHINE_MACHINE_H

#include "tensor_ops/cpu/cpu.h"
#include "tensor_ops/gpu.h"

/* `asked` is 0 for the default. */
lw_status lw_choose_threads(int asked, int *out, lw_error *err);

/* The backend on the host. `device` is NULL for the default. `*out` may point to `*cpu`. */
lw_status lw_choose_backend(const char *device, lw_cpu_backend *cpu, const lw_backend **out,
                            lw_error *err);

/* By LEEWAY_ISA, or the best that this CPU runs. */
lw_status lw_choose_kernels(const lw_isa **out, lw_error *err);

/* gpus.c */

typedef struct lw_gpus {
    size_t count;
    const lw_gpu *list[LW_MOST_GPUS];
    const lw_device *devices[LW_MOST_GPUS]; /* the same GPUs, as devices */
    const char *note;                       /* why there is none, or why some were left out */
} lw_gpus;

typedef enum lw_device_choice {
    LW_ANY_DEVICE,
    LW_CPU_ONLY,
    LW_REFERENCE_ONLY,
    LW_NEEDS_GPU
} lw_device_choice;

/* `device` is NULL for LEEWAY_DEVICE. */
lw_status lw_parse_device(const char *device, lw_device_choice *out, lw_error *err);

/*
 * Chooses up to `most` working GPUs, from index `first` on, wrapping around. They and the note are
 * never freed. Finding none is a failure only if `device` demands one.
 */
lw_status lw_choose_gpus(const char *device, size_t first, size_t most, lw_gpus *out,
                         lw_error *err);

static inline lw_device_list lw_gpus_as_devices(const lw_gpus *gpus)
{
    return (lw_device_list){gpus->devices, gpus->count, false};
}

#endif
