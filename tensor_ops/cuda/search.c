/*
 * Choosing how a convolution runs, once for each shape. cuDNN's own search ignores the fused call,
 * our padding and epilogue kernels, and cuBLAS. So each likely candidate is timed here as a whole.
 */
#include <math.h>
#include <string.h>

#include "base/timing.h"
#include "tensor_ops/cuda/conv.h"

/* The cache key. It has no padding bytes, so memcmp() can compare two. */
typedef struct conv_shape {
    gpu_image in, out;
    gpu_window rows, columns;
    uint32_t images, groups, precision, approximation, rate, offset;
    uint32_t operands, half_inputs, half_output, function, is_relu;
} conv_shape;

typedef struct cached_choice {
    struct cached_choice *next;
    conv_shape shape;
    conv_choice choice;
} cached_choice;

typedef struct conv_search {
    cuda_stream *stream;
    conv_kernel *kernel;
    lw_call call;
    conv_choice best;
    float best_ms;
    lw_status last_status;
    lw_error last_refusal;
} conv_search;

/* Also gives the host's time for queueing the runs. */
static float time_runs(const conv_search *c, int runs, double delay_seconds, double *host_seconds)
{
    const double cycles_per_second = 2e9;
    cuda_stream *s = c->stream;
    LAUNCH(s, delay, (&(delay_arguments){llround(delay_seconds * cycles_per_second)}), 1);
    const double start = lw_now();
    QUEUE(CUDA(s, cudaEventRecord(s->stopwatch[0], s->queue)));
    for (int run = 0; run < runs; run++)
        c->kernel->base.queue(&c->kernel->base, s, &c->call);
    QUEUE(CUDA(s, cudaEventRecord(s->stopwatch[1], s->queue)));
    *host_seconds = lw_now() - start;
    float ms = INFINITY;
    QUEUE(CUDA(s, cudaEventSynchronize(s->stopwatch[1])) &&
          CUDA(s, cudaEventElapsedTime(&ms, s->stopwatch[0], s->stopwatch[1])));
    return ms / (float)runs;
}

/*
 * Launching a small kernel takes longer than running it, but a plan replays as a graph. So the runs
 * are queued behind a delay. A capture would do too, but would disturb the application's threads.
 */
static float time_kernel(const conv_search *c)
{
    const float long_ms = 0.5F;
    const int runs = 6;
    const double longest_delay = 0.005;
    double host_seconds = 0;
    time_runs(c, 1, 0, &host_seconds); /* the libraries load their code */
    const float alone = time_runs(c, 1, 0, &host_seconds);
    if (alone > long_ms)
        return alone;
    const double delay = fmin(1.5 * runs * host_seconds, longest_delay);
    const float first = time_runs(c, runs, delay, &host_seconds);
    return fminf(first, time_runs(c, runs, delay, &host_seconds));
}

/* Clears a failure, which rules out only this candidate. The last is reported if all fail. */
static bool has_succeeded(conv_search *c)
{
    lw_stream *stream = &c->stream->base;
    if (stream->status == LW_OK)
        return true;
    c->last_status = stream->status;
    c->last_refusal = stream->failure;
    stream->status = LW_OK;
    return false;
}

static void *acquire_zeros(cuda_stream *s, size_t bytes, size_t zeroed)
{
    void *block = lw_cuda_acquire(&s->base, bytes, false);
    QUEUE(block ? zeroed > 0 && CUDA(s, cudaMemsetAsync(block, 0, zeroed, s->queue))
                : lw_note_no_memory(s));
    return block;
}

/* Times a candidate, and keeps it if it is the best so far. False if it cannot run. */
static bool try_choice(conv_search *c, conv_choice choice)
{
    const size_t workspace_at = c->kernel->workspace_at;
    c->kernel->choice = choice;
    c->call.scratch = acquire_zeros(c->stream, workspace_at + choice.workspace_bytes, workspace_at);
    const float ms = c->call.scratch ? time_kernel(c) : INFINITY;
    lw_cuda_release(&c->stream->base, c->call.scratch);
    if (!has_succeeded(c))
        return false;
    if (ms < c->best_ms) {
        c->best = choice;
        c->best_ms = ms;
    }
    return true;
}

static bool try_algorithm(conv_search *c, cudnnConvolutionFwdAlgo_t algorithm)
{
    const size_t room_for_smaller_batches = (size_t)1 << 20;
    cuda_stream *s = c->stream;
    const dnn_problem *p = &c->kernel->problem;
    conv_choice choice = {c->kernel->choice.route, algorithm, false, 0};
    /* The FFT and Winograd algorithms are too inexact in fp16. */
    if (c->kernel->is_half && algorithm > CUDNN_CONVOLUTION_FWD_ALGO_DIRECT)
        return false;
    QUEUE(CUDNN(s, cudnnGetConvolutionForwardWorkspaceSize(s->dnn, s->input, s->filter,
                                                           s->convolution, s->output, algorithm,
                                                           &choice.workspace_bytes)));
    if (!has_succeeded(c) ||
        (double)choice.workspace_bytes > fmin(0x1p30, s->base.gpu->device.bytes / 32))
        return false;
    choice.workspace_bytes = LW_MAX(choice.workspace_bytes, room_for_smaller_batches);
    const bool runs = try_choice(c, choice);
    choice.fuses = true;
    if (runs && p->may_fuse &&
        (p->has_relu || algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM))
        try_choice(c, choice);
    return runs;
}

static void try_algorithms(conv_search *c)
{
    const int enough = 3;
    const cudnnConvolutionFwdAlgo_t fusable = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
    cuda_stream *s = c->stream;
    cudnnConvolutionFwdAlgoPerf_t guesses[2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
    int count = 0;
    QUEUE(CUDNN(s, lw_cuda_describe_dnn(c->kernel, s, c->call.units)));
    if (!has_succeeded(c))
        return;
    QUEUE(CUDNN(s, cudnnGetConvolutionForwardAlgorithm_v7(
                       s->dnn, s->input, s->filter, s->convolution, s->output,
                       (int)LW_COUNT(guesses), &count, guesses)));
    count = has_succeeded(c) ? count : 0;
    unsigned tried = 1U << fusable;
    int running = try_algorithm(c, fusable);
    /* Try cuDNN's suggestions, without their math types. If none runs, try every algorithm. */
    for (int i = 0;
         running < (i < count ? enough : 1) && i < count + CUDNN_CONVOLUTION_FWD_ALGO_COUNT; i++) {
        const cudnnConvolutionFwdAlgo_t algorithm =
            i < count ? guesses[i].algo : (cudnnConvolutionFwdAlgo_t)(i - count);
        if (tried >> algorithm & 1 || (i < count && guesses[i].status != CUDNN_STATUS_SUCCESS))
            continue;
        tried |= 1U << algorithm;
        running += try_algorithm(c, algorithm);
    }
}

static bool is_worth_trying(const conv_search *c, const lw_kernel_request *request,
                            conv_route route)
{
    const lw_op *op = request->ops;
    const bool has_tensor_cores =
        request->choices->precision != LW_FP32 && c->stream->gpu->capability >= 70;
    if (route == BY_CUDNN || op->knobs.subsampling != LW_NO_SUBSAMPLING)
        return route == BY_CUDNN;
    if (lw_cuda_is_pointwise(op))
        return route == BY_GEMM;
    return route == BY_GEMM ? !has_tensor_cores && op->conv.groups == 1
                            : !has_tensor_cores || op->conv.groups > 1;
}

static conv_choice search(cuda_stream *s, const lw_kernel_request *request)
{
    const lw_op *op = request->ops;
    const size_t values =
        LW_MAX(lw_shape_count(&op->inputs->shape), lw_shape_count(&op->output.shape));
    const size_t bytes = lw_size_mul(values, request->batch * sizeof(float));
    void *zeros = acquire_zeros(s, bytes, bytes);
    void *residual = op->input_count > 1 ? acquire_zeros(s, bytes, bytes) : NULL;
    conv_search c = {.stream = s,
                     .call = {.units = request->batch,
                              .inputs = (const void *const[]){zeros, residual},
                              .output = acquire_zeros(s, bytes, bytes)},
                     .best_ms = INFINITY,
                     .last_status = LW_UNSUPPORTED};
    const bool has_room = has_succeeded(&c);
    for (conv_route route = 0; has_room && route < ROUTE_COUNT; route++) {
        if (!is_worth_trying(&c, request, route))
            continue;
        c.kernel = lw_cuda_build_conv(request, (conv_choice){.route = route});
        if (has_succeeded(&c))
            route == BY_GEMM ? (void)try_choice(&c, c.kernel->choice) : try_algorithms(&c);
        lw_kernel_destroy((lw_kernel *)c.kernel);
    }
    lw_cuda_release(&s->base, zeros);
    lw_cuda_release(&s->base, residual);
    lw_cuda_release(&s->base, c.call.output);
    if (isinf(c.best_ms))
        s->base.status = lw_fail(&s->base.failure, c.last_status,
                                 "nothing runs this convolution: %s", c.last_refusal.message);
    return c.best;
}

static conv_shape shape_of(const lw_kernel_request *request)
{
    const lw_op *op = request->ops;
    return (conv_shape){lw_image_of(op->inputs),
                        lw_image_of(&op->output),
                        lw_window_of(&op->conv.rows),
                        lw_window_of(&op->conv.columns),
                        (uint32_t)(request->batch * (size_t)op->output.shape.dims[0]),
                        (uint32_t)op->conv.groups,
                        request->choices->precision,
                        op->knobs.subsampling,
                        (uint32_t)op->knobs.rate,
                        (uint32_t)op->knobs.offset,
                        (uint32_t)op->input_count,
                        lw_half_inputs(request->ops),
                        request->ops->output.dtype == LW_F16,
                        op->activation.function,
                        lw_is_relu(&op->activation)};
}

/* The lock guards the cache, and also keeps two searches from disturbing each other's times. */
conv_choice lw_cuda_choose_conv(const lw_kernel_request *request)
{
    const lw_op *op = request->ops;
    const bool is_dense = lw_cuda_is_pointwise(op) && lw_shape_span(&op->output.shape, 1, 3) == 1;
    cuda_stream *s = (cuda_stream *)request->stream;
    if (op->knobs.subsampling == LW_SAMPLE_FILTER || is_dense || !IS_OK(s))
        return (conv_choice){.route = BY_GEMM};
    cuda_gpu *gpu = s->gpu;
    pthread_mutex_lock(&gpu->lock);
    cached_choice entry = {gpu->choices, .shape = shape_of(request)};
    const cached_choice *known = gpu->choices;
    while (known && memcmp(&known->shape, &entry.shape, sizeof known->shape) != 0)
        known = known->next;
    entry.choice = known ? known->choice : search(s, request);
    cached_choice *kept =
        !known && IS_OK(s) ? lw_pool_copy(&gpu->pool, &entry, 1, sizeof entry) : NULL;
    gpu->choices = kept ? kept : gpu->choices;
    pthread_mutex_unlock(&gpu->lock);
    return entry.choice;
}
