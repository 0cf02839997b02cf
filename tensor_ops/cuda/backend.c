/* The CUDA backend's lw_backend. */
#include <assert.h>

#include "tensor_ops/cuda/prepare.h"

static const cuda_op *const kernels[LW_OP_KIND_COUNT] = {
    [LW_OP_POOL] = &lw_cuda_pool,         [LW_OP_MATMUL] = &lw_cuda_matmul,
    [LW_OP_BINARY] = &lw_cuda_map,        [LW_OP_ACTIVATION] = &lw_cuda_map,
    [LW_OP_BATCH_NORM] = &lw_cuda_map,    [LW_OP_REDUCE] = &lw_cuda_reduction,
    [LW_OP_SOFTMAX] = &lw_cuda_reduction, [LW_OP_LRN] = &lw_cuda_lrn,
    [LW_OP_SELECT] = &lw_cuda_select,     [LW_OP_CONCAT] = &lw_cuda_concat,
    [LW_OP_RESAMPLE] = &lw_cuda_resample,
};

static lw_choice choose(const lw_backend *self, const lw_op *op, size_t batch)
{
    (void)batch;
    const cuda_gpu *gpu = (const cuda_gpu *)((const char *)self - offsetof(lw_gpu, backend));
    const float largest_half = 65504;
    const lw_precision allowed = op->knobs.precision;
    const bool multiplies = op->kind == LW_OP_CONV || op->kind == LW_OP_MATMUL;
    lw_choice choice = {.algorithm = LW_BY_KERNEL};
    if (allowed != LW_FP32 && allowed != LW_TF32 && op->kind == LW_OP_CONV &&
        lw_weights_are_within(op, largest_half))
        choice.precision = LW_FP16;
    else if (allowed != LW_FP32 && multiplies && gpu->capability >= 80)
        choice.precision = LW_TF32;
    return choice;
}

static size_t claim(const lw_kernel_request *request)
{
    const lw_op *op = request->ops;
    return (op->kind == LW_OP_CONV || kernels[op->kind]) && lw_op_is_float(op) && !op->knobs.swing;
}

/* Ops that could overflow a half, and long sums, stay in float32. */
static bool narrow(const lw_op *op, lw_choice choice, bool is_output, lw_operand *operand)
{
    operand->dtype = LW_F16;
    if (op->kind == LW_OP_CONV)
        return choice.precision == LW_FP16;
    /* No knob permits other ops to round, so their output is fp16 only if their input is. */
    if ((is_output && op->inputs[0].dtype != LW_F16) || op->activation.function == LW_EXP ||
        op->activation.function == LW_RECIPROCAL)
        return false;
    if (op->kind == LW_OP_BINARY)
        return op->arithmetic != LW_DIVIDE && op->arithmetic != LW_POWER;
    if (op->kind == LW_OP_CONCAT)
        return op->input_count <= LW_MOST_HALF_INPUTS;
    return op->kind == LW_OP_POOL || op->kind == LW_OP_ACTIVATION || op->kind == LW_OP_BATCH_NORM ||
           op->kind == LW_OP_SELECT;
}

lw_status lw_cuda_hand_over(lw_stream *stream, cuda_kernel *kernel, lw_kernel **out, lw_error *err)
{
    *out = stream->status == LW_OK ? &kernel->base : NULL;
    if (*out)
        return LW_OK;
    lw_kernel_destroy((lw_kernel *)kernel);
    return lw_cuda_wait(stream, err);
}

/* There is no `pack`: the weights' layout depends on the route, which is timed for the shapes. */
static lw_status bind_conv(lw_kernel_request request, lw_kernel **out, lw_error *err)
{
    lw_pool temporary = {0};
    lw_op loaded = *request.ops;
    request.ops = &loaded;
    lw_status status = lw_load_weights(&loaded, &temporary, err);
    if (status == LW_OK)
        status = lw_cuda_hand_over(request.stream, lw_cuda_prepare_conv(&request), out, err);
    lw_pool_release(&temporary);
    return status;
}

static lw_status bind(const lw_backend *self, const lw_kernel_request *request, lw_kernel **out,
                      lw_error *err)
{
    (void)self;
    assert(claim(request) == request->op_count);
    ENTER(request->stream->gpu);
    const cuda_op *row = kernels[request->ops->kind];
    if (!row)
        return bind_conv(*request, out, err);
    cuda_kernel *kernel = lw_cuda_kernel_create(request, row->size);
    if (kernel) {
        kernel->queue = row->queue;
        row->set_up(kernel, request->ops);
    }
    return lw_cuda_hand_over(request->stream, kernel, out, err);
}

static void reformat(const lw_backend *self, const lw_operand *narrowed, bool widens,
                     const void *from, void *to)
{
    (void)self;
    lw_convert(widens ? narrowed->dtype : LW_F32, from, lw_shape_count(&narrowed->shape),
               widens ? LW_F32 : narrowed->dtype, to);
}

const lw_backend lw_cuda_backend = {.name = "cuda",
                                    .choose = choose,
                                    .claim = claim,
                                    .narrow = narrow,
                                    .bind = bind,
                                    .reformat = reformat};
