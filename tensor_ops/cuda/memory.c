/*
 * A stream's memory pool. cudaFree() stalls the whole GPU, so small blocks are kept for reuse. That
 * is safe without a wait, because the stream runs its work in order.
 */
#include "tensor_ops/cuda/stream.h"

static const size_t largest_kept = (size_t)1 << 20;

static void free_block(cuda_stream *s, cuda_block *block)
{
    if (block->is_pinned && !s->gpu->caches_pinned_memory)
        lw_pool_free(&s->pool, block->data);
    else if (block->is_pinned)
        QUEUE(lw_note_cuda(s, cudaFreeHost(block->data), "cudaFreeHost"));
    else
        QUEUE(lw_note_cuda(s, cudaFree(block->data), "cudaFree"));
    *block = s->blocks[--s->block_count];
}

void *lw_cuda_acquire(lw_stream *self, size_t bytes, bool pinned)
{
    ENTER(self->gpu);
    cuda_stream *s = (cuda_stream *)self;
    cuda_block made = {NULL, lw_round_up(LW_MAX(bytes, 1), 16), pinned, true};
    for (cuda_block *block = s->blocks; !pinned && block && block < s->blocks + s->block_count;
         block++) {
        if (!block->is_taken && block->bytes == made.bytes) {
            block->is_taken = true;
            return block->data;
        }
    }
    cuda_block *blocks = lw_pool_grow(&s->pool, s->blocks, s->block_count, sizeof *blocks);
    if (!blocks)
        return NULL;
    if (blocks != s->blocks)
        lw_pool_free(&s->pool, s->blocks);
    s->blocks = blocks;
    cudaError_t code = cudaSuccess;
    if (pinned && !s->gpu->caches_pinned_memory)
        code = (made.data = lw_pool_alloc(&s->pool, 1, made.bytes)) ? cudaSuccess
                                                                    : cudaErrorMemoryAllocation;
    else
        code = pinned ? cudaMallocHost(&made.data, made.bytes) : cudaMalloc(&made.data, made.bytes);
    if (code == cudaErrorMemoryAllocation)
        (void)cudaGetLastError(); /* not fatal: the caller may retry with less */
    else if (lw_note_cuda(s, code, "cudaMalloc"))
        blocks[s->block_count++] = made;
    return code == cudaSuccess ? made.data : NULL;
}

void lw_cuda_release(lw_stream *self, void *data)
{
    ENTER(self->gpu);
    cuda_stream *s = (cuda_stream *)self;
    for (size_t i = 0; data && i < s->block_count; i++) {
        cuda_block *block = &s->blocks[i];
        if (block->data != data)
            continue;
        block->is_taken = false;
        if (block->is_pinned || block->bytes > largest_kept) {
            QUEUE(lw_note_cuda(s, cudaStreamSynchronize(s->queue), "cudaStreamSynchronize"));
            free_block(s, block);
        }
        return;
    }
}

void lw_cuda_release_all(cuda_stream *stream)
{
    while (stream->block_count > 0)
        free_block(stream, stream->blocks);
}

void lw_cuda_copy(lw_stream *self, void *to, const void *from, size_t bytes)
{
    ENTER(self->gpu);
    cuda_stream *s = (cuda_stream *)self;
    QUEUE(bytes > 0 && CUDA(s, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, s->queue)));
}
