#include "runtime/machine/machine.h"

#include "base/arith.h"
#include "base/options.h"
#include "base/text.h"
#include "base/timing.h"
#include "leeway/machine.h"
#include "leeway/session.h"
#include "sched/limits.h"
#include "sched/threads/openmp_team.h"
#include "sched/threads/thread_pool.h"
#include "tensor_ops/reference/reference.h"
#include "tensor_ops/sparse/sparse.h"

const char *lw_version(void)
{
    return LW_VERSION;
}

double lw_time(void)
{
    return lw_now();
}

lw_status lw_choose_threads(int asked, int *out, lw_error *err)
{
    const char *text = lw_environment("LEEWAY_THREADS");
    int64_t threads = asked;
    if (asked < 0 || asked > LW_MAX_THREADS)
        return lw_fail(err, LW_INVALID, "%d threads are not between 0 and %d", asked,
                       LW_MAX_THREADS);
    if (asked == 0 && text && !lw_parse_integer(text, 0, LW_MAX_THREADS, &threads))
        return lw_fail(err, LW_INVALID, "LEEWAY_THREADS: '%s' is not a number from 0 to %d", text,
                       LW_MAX_THREADS);
    *out = threads ? (int)threads : LW_MIN(lw_usable_cpus(), LW_MAX_THREADS);
    return LW_OK;
}

lw_status lw_choose_kernels(const lw_isa **out, lw_error *err)
{
    if (lw_isa_choose(lw_environment("LEEWAY_ISA"), lw_cpu_features(), out, err) == LW_OK)
        return LW_OK;
    lw_error_prefix(err, "LEEWAY_ISA");
    return LW_INVALID;
}

lw_status lw_choose_backend(const char *device, lw_cpu_backend *cpu, const lw_backend **out,
                            lw_error *err)
{
    lw_device_choice choice = LW_ANY_DEVICE;
    LW_TRY(lw_parse_device(device, &choice, err));
    const lw_isa *isa = NULL;
    LW_TRY(lw_choose_kernels(&isa, err));
    *cpu = lw_cpu_backend_for(isa);
    *out = choice == LW_REFERENCE_ONLY ? &lw_reference_backend : &cpu->base;
    return LW_OK;
}

lw_status lw_devices_open(const char *path, lw_devices **out, lw_error *err)
{
    lw_gpus gpus;
    *out = NULL;
    LW_TRY(lw_choose_gpus(NULL, 0, LW_MOST_GPUS, &gpus, err));
    lw_device_list hardware = lw_gpus_as_devices(&gpus);
    hardware.adds_opencl = true;
    return lw_tree_open(path, hardware, out, err);
}

lw_status lw_sparse_create(const lw_sparse_options *options, lw_sparse **out, lw_error *err)
{
    *out = NULL;
    lw_sparse_options merged = LW_SPARSE_OPTIONS_INIT;
    const lw_isa *isa = NULL;
    LW_TRY(lw_options_merge(&merged, options, err));
    LW_TRY(lw_choose_threads(merged.threads, &merged.threads, err));
    LW_TRY(lw_choose_kernels(&isa, err));
    lw_gpus gpus;
    LW_TRY(lw_choose_gpus(merged.device ? merged.device : "cpu", 0, LW_MOST_GPUS, &gpus, err));
    if (gpus.count > 0 && merged.gpu >= gpus.count)
        return lw_fail(err, LW_INVALID, "GPU %zu is out of range, since there are %zu", merged.gpu,
                       gpus.count);
    return lw_sparse_prepare(&merged,
                             (lw_sparse_engine){isa, lw_openmp_team(merged.threads),
                                                gpus.count ? gpus.list[merged.gpu] : NULL},
                             out, err);
}

lw_status lw_machine_describe(lw_machine_info *info, lw_error *err)
{
    lw_machine_info all = LW_MACHINE_INFO_INIT;
    lw_cpu_backend cpu;
    const lw_backend *backend = NULL;
    LW_TRY(lw_options_merge(&all, info, err));
    LW_TRY(lw_choose_threads(0, &all.threads, err));
    LW_TRY(lw_choose_backend(NULL, &cpu, &backend, err));
    all.kernels = backend->name;
    lw_gpus gpus;
    LW_TRY(lw_choose_gpus(NULL, 0, LW_MOST_GPUS, &gpus, err));
    all.gpu_count = gpus.count;
    all.gpu = gpus.count ? gpus.list[0]->description : NULL;
    all.gpu_note = gpus.note;
    all.memory_bytes = lw_usable_memory();
    memcpy(info, &all, info->size);
    return LW_OK;
}
