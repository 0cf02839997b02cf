/* CUDA graphs, which avoid one launch per kernel. They need CUDA 11.4. */
#include "tensor_ops/cuda/stream.h"

lw_replay *lw_cuda_record(lw_stream *self, void (*queue)(void *context), void *context)
{
    cudaGraphExec_t replay = NULL;
#if CUDART_VERSION >= 11040
    ENTER(self->gpu);
    cuda_stream *s = (cuda_stream *)self;
    cudaGraph_t graph = NULL;
    if (!IS_OK(s) || !s->gpu->caches_pinned_memory) /* a graph's copies need pinned memory */
        return NULL;
    if (CUDA(s, cudaStreamBeginCapture(s->queue, cudaStreamCaptureModeThreadLocal))) {
        queue(context);
        QUEUE(lw_note_cuda(s, cudaStreamEndCapture(s->queue, &graph), "cudaStreamEndCapture"));
    }
    if (!CUDA(s, cudaGraphInstantiateWithFlags(&replay, graph, 0)))
        replay = NULL;
    self->status = LW_OK; /* nothing has run, and a lasting fault will recur when it does */
    QUEUE(graph && CUDA(s, cudaGraphDestroy(graph)));
#else
    (void)self, (void)queue, (void)context;
#endif
    return (lw_replay *)replay;
}

void lw_cuda_replay(lw_stream *self, lw_replay *replay)
{
    ENTER(self->gpu);
    cuda_stream *s = (cuda_stream *)self;
    QUEUE(CUDA(s, cudaGraphLaunch((cudaGraphExec_t)replay, s->queue)));
}

void lw_cuda_forget(lw_stream *self, lw_replay *replay)
{
    ENTER(self->gpu);
    QUEUE(replay && lw_note_cuda((cuda_stream *)self, cudaGraphExecDestroy((cudaGraphExec_t)replay),
                                 "cudaGraphExecDestroy"));
}
