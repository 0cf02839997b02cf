#include <assert.h>

#include "base/error.h"
#include "runtime/plan/pass.h"

lw_workspace lw_empty_workspace(const lw_allocator *allocator, lw_stream *stream)
{
    return (lw_workspace){.allocator = allocator, .stream = stream};
}

void lw_buffer_release(lw_buffer *buffer, const lw_allocator *allocator)
{
    if (buffer->data)
        allocator->release(allocator, buffer->data, buffer->bytes);
    *buffer = (lw_buffer){0};
}

bool lw_buffer_reserve(lw_buffer *buffer, size_t bytes, const lw_allocator *allocator)
{
    if (buffer->data && bytes <= buffer->bytes)
        return true;
    const lw_buffer larger = {allocator->acquire(allocator, bytes + !bytes), bytes + !bytes};
    if (larger.data) {
        lw_buffer_release(buffer, allocator);
        *buffer = larger;
    }
    return larger.data != NULL;
}

static bool reserve_like(lw_buffer *buffer, const lw_buffer *model, const lw_allocator *allocator)
{
    return !model->data || lw_buffer_reserve(buffer, model->bytes, allocator);
}

bool lw_workspace_create_like(lw_workspace *space, const lw_workspace *model)
{
    const lw_allocator *allocator = model->allocator;
    *space = lw_empty_workspace(allocator, NULL);
    if (reserve_like(&space->operands, &model->operands, allocator) &&
        reserve_like(&space->ports, &model->ports, allocator) &&
        reserve_like(&space->node_seconds, &model->node_seconds, allocator) &&
        reserve_like(&space->handover, &model->handover, allocator) &&
        reserve_like(space->arenas, model->arenas, allocator))
        return true;
    lw_workspace_release(space);
    return false;
}

/* A stream's pinned memory or GPU memory, as an allocator. */
typedef struct stream_allocator {
    lw_allocator base;
    lw_stream *stream;
    bool pinned;
} stream_allocator;

static void *acquire_on_stream(const lw_allocator *self, size_t bytes)
{
    const stream_allocator *a = (const stream_allocator *)self;
    return a->stream->gpu->acquire(a->stream, bytes, a->pinned);
}

static void release_on_stream(const lw_allocator *self, void *block, size_t bytes)
{
    (void)bytes;
    lw_stream *stream = ((const stream_allocator *)self)->stream;
    stream->gpu->release(stream, block);
}

bool lw_buffer_reserve_on(lw_buffer *buffer, size_t bytes, lw_stream *stream, bool pinned)
{
    const stream_allocator allocator = {{acquire_on_stream, release_on_stream}, stream, pinned};
    return lw_buffer_reserve(buffer, bytes, &allocator.base);
}

lw_status lw_workspace_reserve(lw_workspace *space, const lw_plan *plan, lw_error *err)
{
    lw_stream *stream = space->stream;
    const size_t ports = plan->graph.input_count + plan->graph.output_count;
    const size_t *bytes = plan->arena_bytes;
    assert(!plan->gpu || space->stream);
    if (lw_buffer_reserve(&space->operands, plan->most_inputs * sizeof(void *), space->allocator) &&
        lw_buffer_reserve(&space->ports, ports * sizeof(void *), space->allocator) &&
        lw_buffer_reserve(&space->node_seconds, plan->source->node_count * sizeof(double),
                          space->allocator) &&
        (stream
             ? lw_buffer_reserve_on(&space->arenas[LW_ON_CPU], bytes[LW_ON_CPU], stream, true)
             : lw_buffer_reserve(&space->arenas[LW_ON_CPU], bytes[LW_ON_CPU], space->allocator)) &&
        (!plan->gpu ||
         (lw_buffer_reserve_on(&space->arenas[LW_ON_GPU], bytes[LW_ON_GPU], stream, false) &&
          lw_buffer_reserve_on(&space->gpu_scratch, plan->scratch_bytes[LW_ON_GPU], stream,
                               false))))
        return LW_OK;
    if (!plan->gpu)
        return lw_fail(err, LW_NO_MEMORY, "out of memory for a workspace of %zu bytes",
                       bytes[LW_ON_CPU]);
    LW_TRY(plan->gpu->wait(space->stream, err));
    return lw_fail(err, LW_NO_MEMORY, "%s: out of memory for %zu bytes, and %zu pinned",
                   plan->gpu->device.name, bytes[LW_ON_GPU] + plan->scratch_bytes[LW_ON_GPU],
                   bytes[LW_ON_CPU]);
}

/* A stream releases its own memory when it closes. */
void lw_workspace_release(lw_workspace *space)
{
    lw_buffer_release(&space->operands, space->allocator);
    lw_buffer_release(&space->ports, space->allocator);
    lw_buffer_release(&space->node_seconds, space->allocator);
    lw_buffer_release(&space->handover, space->allocator);
    if (!space->stream)
        lw_buffer_release(&space->arenas[LW_ON_CPU], space->allocator);
}

lw_status lw_workspace_outcome(lw_workspace *space, lw_error *err)
{
    const lw_status status = space->status;
    space->status = LW_OK;
    return status == LW_OK ? LW_OK : lw_fail(err, status, "%s", space->failure.message);
}
