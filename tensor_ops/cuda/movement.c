/* Selections, concatenations and the sparse kernels. */
#include "tensor_ops/cuda/prepare.h"
#include "tensor_ops/sparse/move.h"

typedef struct select_kernel {
    cuda_kernel base;
    select_arguments arguments;
} select_kernel;

static void queue_select(const cuda_kernel *self, cuda_stream *stream, const lw_call *call)
{
    select_arguments s = ((const select_kernel *)self)->arguments;
    s.from = lw_cuda_input(self, call, 0);
    s.to = lw_cuda_output(self, call);
    LAUNCH(stream, select, &s, call->units * self->output_values);
}

static void set_up_select(cuda_kernel *self, const lw_op *op)
{
    select_kernel *kernel = (select_kernel *)self;
    const lw_shape *in = &op->inputs->shape;
    select_arguments *s = &kernel->arguments;
    for (int axis = op->output.shape.rank - 1; axis >= 0; axis--) {
        const size_t dim = (size_t)op->output.shape.dims[axis];
        const int32_t *list = op->select.index[axis];
        /* A unique second step stops an axis that has a list from merging with its neighbours. */
        lw_walk_outwards(&s->walk, dim, lw_shape_span(in, op->select.axis[axis] + 1, in->rank),
                         list ? UINT32_MAX - (size_t)axis : 0);
        if (list)
            s->lists[s->walk.rank - 1] = lw_cuda_upload(self, list, dim * sizeof *list);
    }
    lw_walk_outwards(&s->walk, 1, lw_shape_count(in), 0);
    s->fill = (float)op->select.fill;
}

const cuda_op lw_cuda_select = {sizeof(select_kernel), set_up_select, queue_select};

typedef struct concat_kernel {
    cuda_kernel base;
    size_t count;
    place_arguments *parts;
} concat_kernel;

static void queue_concat(const cuda_kernel *self, cuda_stream *stream, const lw_call *call)
{
    const concat_kernel *kernel = (const concat_kernel *)self;
    for (size_t i = 0; i < kernel->count; i++) {
        place_arguments p = kernel->parts[i];
        const size_t rows = call->units * p.rows;
        p.rows = self->constants[i] ? p.rows : (uint32_t)rows;
        p.from = lw_cuda_input(self, call, i);
        p.to = lw_cuda_output(self, call);
        LAUNCH(stream, place, &p, rows * p.length);
    }
}

static void set_up_concat(cuda_kernel *self, const lw_op *op)
{
    concat_kernel *kernel = (concat_kernel *)self;
    kernel->parts = lw_pool_alloc(&self->base.pool, op->input_count, sizeof *kernel->parts);
    if (!kernel->parts)
        lw_note_no_memory(self->owner);
    for (uint32_t offset = 0; kernel->parts && kernel->count < op->input_count;
         offset += kernel->parts[kernel->count++].length)
        kernel->parts[kernel->count] =
            (place_arguments){.rows = (uint32_t)op->output.shape.dims[0],
                              .length = (uint32_t)op->inputs[kernel->count].shape.dims[1],
                              .pitch = (uint32_t)op->output.shape.dims[1],
                              .offset = offset};
}

const cuda_op lw_cuda_concat = {sizeof(concat_kernel), set_up_concat, queue_concat};

typedef struct move_kernel {
    cuda_kernel base;
    move_arguments arguments;
    gpu_grid grid;
} move_kernel;

static void queue_move(const cuda_kernel *self, cuda_stream *stream, const lw_call *call)
{
    move_arguments m = ((const move_kernel *)self)->arguments;
    gpu_grid grid = ((const move_kernel *)self)->grid;
    m.from = call->inputs[0];
    m.to = call->output;
    grid.stream = stream->queue;
    QUEUE(CUDA(stream, lw_launch_move(&m, grid)));
}

static gpu_access upload_access(cuda_kernel *kernel, const lw_move_request *request,
                                const lw_access *access)
{
    return (gpu_access){
        access->indices ? lw_cuda_upload(kernel, access->indices, request->length * sizeof(int64_t))
                        : NULL,
        access->delta, access->wraps && request->wrap < request->count ? request->wrap : 0};
}

lw_status lw_cuda_prepare_move(lw_stream *stream, const lw_move_request *request,
                               lw_block_shape block, lw_kernel **out, lw_error *err)
{
    const size_t threads = request->length * request->count;
    if (block.threads > 1024 || block.shared_bytes > 48 << 10)
        return lw_fail(err, LW_INVALID,
                       "a block has at most 1024 threads and 49152 shared bytes, not %u and %zu",
                       block.threads, block.shared_bytes);
    if (lw_ceil_div(threads, block.threads) > INT32_MAX)
        return lw_fail(err, LW_INVALID, "%zu threads are too many for blocks of %u", threads,
                       block.threads);
    ENTER(stream->gpu);
    move_kernel *kernel =
        lw_cuda_kernel_create(&(lw_kernel_request){.stream = stream}, sizeof *kernel);
    if (kernel) {
        move_arguments *m = &kernel->arguments;
        *m = (move_arguments){.length = request->length,
                              .is_wide = request->element_bytes == 8,
                              .is_atomic = request->is_atomic};
        m->source = upload_access(&kernel->base, request, &request->from);
        m->target = upload_access(&kernel->base, request, &request->to);
        m->first_lasting = m->target.wrap ? request->count - request->wrap : 0;
        m->spare = m->target.wrap ? lw_cuda_upload(&kernel->base, NULL,
                                                   SPARE_ELEMENTS * request->element_bytes)
                                  : NULL;
        kernel->grid = (gpu_grid){threads, (unsigned)lw_ceil_div(threads, block.threads),
                                  block.threads, block.shared_bytes, NULL};
        kernel->base.queue = queue_move;
    }
    return lw_cuda_hand_over(stream, (cuda_kernel *)kernel, out, err);
}
