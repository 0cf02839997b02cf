/* The kernels of ops without weights. Every batch calls for the same ones, in the same order. */
#include "runtime/hpvm/runtime.h"

enum { MOST_KERNELS = 1024 };

typedef struct cached_op {
    hpvm_prepared_op prepared;
    const lw_backend *backend;
} cached_op;

static cached_op cache[MOST_KERNELS];
static size_t count, next;
static lw_pool pool;

void hpvm_clear_op_cache(void)
{
    while (count > 0)
        lw_kernel_destroy(cache[--count].prepared.kernel);
    lw_pool_release(&pool);
    pool = (lw_pool){0};
}

static void *keep(const void *values, int64_t length, size_t size)
{
    return values ? hpvm_need(lw_pool_copy(&pool, values, (size_t)length, size)) : NULL;
}

/* A kernel may point into its op's lists, so they must last. */
static lw_op lasting_copy(lw_op op)
{
    const int64_t *dims = op.output.shape.dims;
    op.inputs = keep(op.inputs, (int64_t)op.input_count, sizeof *op.inputs);
    if (op.kind == LW_OP_BATCH_NORM) {
        op.norm.scale = keep(op.norm.scale, dims[1], sizeof(float));
        op.norm.shift = keep(op.norm.shift, dims[1], sizeof(float));
    }
    for (int axis = 0; op.kind == LW_OP_SELECT && axis < op.output.shape.rank; axis++)
        op.select.index[axis] = keep(op.select.index[axis], dims[axis], sizeof(int32_t));
    return op;
}

static hpvm_prepared_op *find_kernel(const lw_op *op)
{
    for (size_t tried = 0; tried < count; tried++) {
        cached_op *entry = &cache[next++ % count];
        if (entry->backend == hpvm_backend() && lw_op_equal(&entry->prepared.op, op))
            return &entry->prepared;
    }
    if (count == MOST_KERNELS)
        hpvm_clear_op_cache();
    hpvm_check(lw_shape_check(&op->output.shape, &hpvm_error));
    cached_op *entry = &cache[count];
    *entry = (cached_op){{.op = lasting_copy(*op)}, hpvm_backend()};
    const lw_kernel_request request = {
        .ops = &entry->prepared.op, .op_count = 1, .batch = 1, .stream = hpvm.stream};
    hpvm_check(lw_backend_prepare(entry->backend, request, &entry->prepared.kernel, &hpvm_error));
    count++;
    return &entry->prepared;
}

void hpvm_run_op(const lw_op *op, const float *const *inputs, float *output)
{
    hpvm_start();
    hpvm_run_kernel(find_kernel(op), 1, inputs, output);
}
