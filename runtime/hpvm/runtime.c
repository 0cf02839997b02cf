#include "runtime/hpvm/runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/timing.h"
#include "runtime/machine/machine.h"

hpvm_runtime hpvm = {.call = ""};
lw_error hpvm_error;

void hpvm_fail(const char *format, ...)
{
    lw_error line;
    va_list arguments;
    va_start(arguments, format);
    lw_error_set_list(&line, format, arguments);
    va_end(arguments);
    fflush(stdout);
    hpvm_notice("%s: %s", hpvm.call, line.message);
    abort();
}

void hpvm_notice(const char *format, ...)
{
    lw_error line;
    va_list arguments;
    va_start(arguments, format);
    lw_error_set_list(&line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "leeway: %s\n", line.message);
}

void hpvm_check(lw_status status)
{
    if (status != LW_OK)
        hpvm_fail("%s", hpvm_error.message);
}

void *hpvm_need(void *memory)
{
    if (!memory)
        hpvm_fail("out of memory");
    return memory;
}

size_t hpvm_choose(const char *name, const char *const *names)
{
    for (size_t i = 0; name && names[i]; i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    lw_error_set(&hpvm_error, "'%s' is not among its functions:", name ? name : "");
    for (size_t i = 0; names[i]; i++)
        lw_error_append(&hpvm_error, "%s %s", i > 0 ? "," : "", names[i]);
    hpvm_fail("%s", hpvm_error.message);
}

uint64_t hpvm_seed(void)
{
    uint64_t seed = (uint64_t)(lw_now() * 1e9) ^ (uint64_t)getpid() << 40;
    hpvm_check(lw_parse_seed(lw_environment("LEEWAY_SEED"), &seed, &hpvm_error));
    return seed;
}

void hpvm_start(void)
{
    if (hpvm.host)
        return;
    int threads = 1;
    hpvm_check(lw_choose_threads(0, &threads, &hpvm_error));
    hpvm_check(lw_choose_backend(NULL, &hpvm.cpu, &hpvm.host, &hpvm_error));
    hpvm_check(lw_thread_pool_create((lw_thread_pool_options){.threads = threads},
                                     &hpvm.thread_pool, &hpvm_error));
    hpvm.random = hpvm_seed();

    const double start = lw_now();
    lw_gpus gpus;
    hpvm_check(lw_choose_gpus(NULL, (size_t)LW_MAX(hpvm.wanted_gpu, 0), 1, &gpus, &hpvm_error));
    hpvm.has_gpu = gpus.count > 0;
    if (hpvm.has_gpu && !hpvm.stream)
        hpvm_check(gpus.list[0]->open(gpus.list[0], &hpvm.stream, &hpvm_error));
    hpvm.setup_seconds += lw_now() - start;
}

bool hpvm_use_gpu(bool wanted)
{
    const bool before = hpvm.on_gpu;
    hpvm.on_gpu = wanted && hpvm.has_gpu && !hpvm.keeps_to_cpu;
    return before;
}

const lw_backend *hpvm_backend(void)
{
    return hpvm.on_gpu ? &hpvm.stream->gpu->backend : hpvm.host;
}

void hpvm_stop(void)
{
    hpvm_synchronize();
    hpvm_clear_op_cache();
    hpvm.host = NULL;
    lw_thread_pool_destroy(hpvm.thread_pool);
    hpvm.thread_pool = NULL;
    hpvm_trim_buffers(0);
}

double hpvm_now(void)
{
    return lw_now() - hpvm.setup_seconds;
}

static void check_against_cpu(const hpvm_prepared_op *prepared, const lw_call *call)
{
    const double start = lw_now();
    if (lw_gpu_run_checked(&hpvm.cpu, &prepared->op, 1, prepared->kernel, call, &hpvm_error) !=
        LW_OK)
        hpvm_fail("%s; LEEWAY_DEVICE=cpu does without the GPU", hpvm_error.message);
    hpvm.setup_seconds += lw_now() - start;
}

void hpvm_run_kernel(hpvm_prepared_op *prepared, size_t units, const float *const *inputs,
                     float *output)
{
    const lw_kernel *kernel = prepared->kernel;
    /* A power of two, so that few sizes of buffer serve all the kernels. */
    size_t stride = LW_CACHE_LINE;
    while (stride < kernel->scratch_bytes && stride < SIZE_MAX / 2)
        stride *= 2;
    float *scratch = hpvm_take_values(
        lw_size_mul(stride, hpvm.on_gpu ? 1 : (size_t)hpvm.thread_pool->team.size));
    const lw_call call = {.units = units,
                          .inputs = (const void *const *)inputs,
                          .output = output,
                          .team = &hpvm.thread_pool->team,
                          .scratch = (char *)scratch,
                          .scratch_stride = stride,
                          .noise_stream = lw_random_bits(&hpvm.random),
                          .stream = hpvm.stream};
    if (hpvm.on_gpu && !prepared->has_run && units > 0)
        check_against_cpu(prepared, &call);
    else
        kernel->run(kernel, &call);
    prepared->has_run |= units > 0;
    hpvm_return_buffer(scratch);
}
