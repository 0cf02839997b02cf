/* Streams, events and graphs. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/double/double.h"

typedef struct task {
    struct task *next;
    void (*work)(const void *data);
    double seconds;
    _Alignas(16) char data[];
} task;

struct CUgraph_st {
    task *first, *last;
};

struct CUgraphExec_st {
    struct CUgraph_st graph;
};

struct CUstream_st {
    struct CUstream_st *next;
    int device;
    struct CUgraph_st queued, captured;
    bool is_capturing, is_spoilt;
    bool only_times; /* until it is next waited for */
    double clock;
};

struct CUevent_st {
    cudaStream_t stream; /* NULL until it is recorded */
    bool is_done;
    double time;
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static cudaStream_t streams;
static _Atomic long captures;
static _Thread_local cudaStream_t capturing;
static _Thread_local struct CUstream_st threads_own;

bool double_is_capturing(void)
{
    return capturing != NULL;
}

static void append(cudaGraph_t list, task *t)
{
    *(list->last ? &list->last->next : &list->first) = t;
    list->last = t;
}

static void discard(cudaGraph_t list)
{
    for (task *t = list->first, *next = NULL; t; t = next) {
        next = t->next;
        free(t);
    }
    *list = (struct CUgraph_st){0};
}

static cudaStream_t resolve(cudaStream_t stream)
{
    double_require(stream != NULL, "nothing uses the legacy stream, which makes the others wait");
    threads_own.device = double_device();
    return stream == cudaStreamPerThread ? &threads_own : stream;
}

cudaError_t double_queue(cudaStream_t stream, void (*work)(const void *data), const void *data,
                         size_t bytes, double seconds)
{
    stream = resolve(stream);
    if (stream->device != double_device())
        return cudaErrorInvalidResourceHandle;
    task *t = double_zeroed(sizeof *t + bytes);
    stream->only_times |= work == NULL;
    t->work = stream->only_times && seconds > 0 ? NULL : work;
    t->seconds = seconds;
    memcpy(t->data, data, bytes);
    pthread_mutex_lock(&lock);
    append(stream->is_capturing ? &stream->captured : &stream->queued, t);
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

static void finish(cudaStream_t stream)
{
    pthread_mutex_lock(&lock);
    if (stream->queued.first) {
        double_start_working();
        for (const task *t = stream->queued.first; t; t = t->next) {
            stream->clock += t->seconds;
            if (t->work)
                t->work(t->data);
        }
        double_stop_working();
        discard(&stream->queued);
        stream->only_times = false;
    }
    pthread_mutex_unlock(&lock);
}

void double_finish_all(void)
{
    pthread_mutex_lock(&lock);
    for (cudaStream_t stream = streams; stream; stream = stream->next)
        finish(stream);
    pthread_mutex_unlock(&lock);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *out, unsigned flags)
{
    BEGIN(cudaErrorUnknown);
    double_require(flags == cudaStreamNonBlocking,
                   "a stream does not wait for the program's legacy one");
    *out = double_zeroed(sizeof **out);
    pthread_mutex_lock(&lock);
    **out = (struct CUstream_st){.next = streams, .device = double_device()};
    streams = *out;
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    double_count(__func__);
    finish(stream);
    pthread_mutex_lock(&lock);
    cudaStream_t *link = &streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    pthread_mutex_unlock(&lock);
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    if (!stream) { /* the application's, which has none of Leeway's work */
        double_count("wait for the default stream");
        return cudaSuccess;
    }
    stream = resolve(stream);
    stream->is_spoilt |= stream->is_capturing;
    if (stream->is_capturing)
        return cudaErrorStreamCaptureUnsupported;
    finish(stream);
    return double_fails(__func__) ? cudaErrorLaunchFailure : cudaSuccess;
}

/* Unlike the real one, it also reports a capture that has ended since the last call. */
cudaError_t cudaDeviceSynchronize(void)
{
    static _Thread_local long seen = -1;
    const long before = seen;
    seen = captures;
    return before < 0 || before == seen ? cudaSuccess : cudaErrorStreamCaptureUnsupported;
}

cudaError_t cudaEventCreate(cudaEvent_t *out)
{
    BEGIN(cudaErrorUnknown);
    *out = double_zeroed(sizeof **out);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    double_count(__func__);
    if (event->stream && !event->is_done)
        finish(event->stream);
    free(event);
    return cudaSuccess;
}

static void stamp(const void *data)
{
    cudaEvent_t event = *(const cudaEvent_t *)data;
    event->time = event->stream->clock;
    event->is_done = true;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    BEGIN(cudaErrorUnknown);
    double_require(!stream->is_capturing, "an event that is recorded in a graph has no time");
    *event = (struct CUevent_st){.stream = stream};
    return double_queue(stream, stamp, (const void *)&event, sizeof(cudaEvent_t), 0);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    BEGIN(cudaErrorLaunchFailure);
    finish(event->stream);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t first, cudaEvent_t second)
{
    BEGIN(cudaErrorUnknown);
    if (!first->stream || !second->stream)
        return cudaErrorInvalidResourceHandle;
    *ms = (float)((second->time - first->time) * 1e3);
    return first->is_done && second->is_done ? cudaSuccess : cudaErrorNotReady;
}

#if CUDART_VERSION >= 11040
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    BEGIN(cudaErrorUnknown);
    double_require(mode == cudaStreamCaptureModeThreadLocal,
                   "a capture forbids nothing to other threads");
    if (stream->is_capturing)
        return cudaErrorIllegalState;
    stream->is_capturing = true;
    stream->is_spoilt = false;
    capturing = stream;
    captures++;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *out)
{
    if (capturing != stream)
        return cudaErrorIllegalState;
    stream->is_capturing = false;
    capturing = NULL;
    *out = NULL;
    if (double_fails(__func__) || stream->is_spoilt) {
        discard(&stream->captured);
        return cudaErrorStreamCaptureInvalidated;
    }
    *out = memcpy(double_zeroed(sizeof **out), &stream->captured, sizeof **out);
    stream->captured = (struct CUgraph_st){0};
    return cudaSuccess;
}

/* Unlike the real one it empties the graph, which Leeway only destroys. */
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *out, cudaGraph_t graph,
                                          unsigned long long flags)
{
    BEGIN(cudaErrorMemoryAllocation);
    *out = double_zeroed(sizeof **out);
    (*out)->graph = *graph;
    *graph = (struct CUgraph_st){0};
    return flags == 0 ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    discard(graph);
    free(graph);
    return cudaSuccess;
}
#endif

static void run_graph(const void *data)
{
    for (const task *t = ((const struct CUgraph_st *)data)->first; t; t = t->next)
        t->work(t->data);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t replay, cudaStream_t stream)
{
    BEGIN(cudaErrorLaunchFailure);
    double seconds = 0;
    for (const task *t = replay->graph.first; t; t = t->next)
        seconds += t->seconds;
    return double_queue(stream, run_graph, &replay->graph, sizeof replay->graph, seconds);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t replay)
{
    double_finish_all();
    discard(&replay->graph);
    free(replay);
    return cudaSuccess;
}
