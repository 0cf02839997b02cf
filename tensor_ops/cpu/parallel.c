/* Sharing a kernel's work among a team. */
#include "tensor_ops/cpu/bind.h"

#if defined(__x86_64__)
#include <xmmintrin.h>

#define FLUSH_DENORMALS 0x8040 /* results and operands */
#elif defined(__aarch64__)
#define FLUSH_DENORMALS (1 << 24)
#else
#define FLUSH_DENORMALS 0
#endif

static uint64_t float_mode(void)
{
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = _mm_getcsr();
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

static void set_float_mode(uint64_t mode)
{
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
    (void)mode;
#endif
}

typedef struct ranges {
    const lw_kernel *kernel;
    const lw_call *call;
    size_t items, tasks;
    lw_range_fn *work;
} ranges;

static void run_range(void *context, size_t task, int worker)
{
    const ranges *job = context;
    /* Denormals can cost 100 cycles each. The thread may be the caller's, so restore its mode. */
    const uint64_t mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    job->work(job->kernel, job->call, job->items * task / job->tasks,
              job->items * (task + 1) / job->tasks,
              job->call->scratch + (size_t)worker * job->call->scratch_stride);
    set_float_mode(mode);
}

size_t lw_cpu_workers(const lw_kernel *kernel, const lw_call *call)
{
    const double cycles_worth_a_worker = 6000;
    const double cycles = kernel->unit_cost * (double)call->units + kernel->call_cost;
    const int present = (call->team->size - call->team->absent) * (call->team->is_uneven ? 3 : 1);
    return (size_t)LW_MAX(LW_MIN(cycles / cycles_worth_a_worker, present), 1);
}

void lw_cpu_run_ranges(const lw_kernel *kernel, const lw_call *call, size_t items, size_t tasks,
                       lw_range_fn *work)
{
    assert(call->team->size == 1 || call->scratch_stride >= kernel->scratch_bytes);
    ranges job = {kernel, call, items, LW_MIN(tasks, items), work};
    call->team->run(call->team, job.tasks, run_range, &job);
}

static void run_simple(const lw_kernel *self, const lw_call *call)
{
    const lw_simple_kernel *kernel = (const lw_simple_kernel *)self;
    lw_cpu_run_ranges(self, call, kernel->items * call->units, lw_cpu_workers(self, call),
                      kernel->work);
}

bool lw_bind_simple(const lw_cpu_backend *cpu, const lw_kernel_request *request,
                    const lw_cpu_op *row, lw_kernel **out)
{
    assert(request->op_count == 1 && request->ops->kind == row->kind);
    lw_simple_kernel *kernel = lw_kernel_create(request, LW_MAX(row->size, sizeof *kernel));
    *out = (lw_kernel *)kernel;
    if (!kernel)
        return false;
    kernel->base.run = run_simple;
    *kernel = (lw_simple_kernel){kernel->base, cpu->isa, *request->ops,
                                 lw_shape_count(&request->ops->output.shape), row->work};
    return !row->set_up || row->set_up(kernel);
}
