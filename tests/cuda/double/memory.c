/* The GPU's memory is one range of addresses, none of which is used twice. New blocks hold NaNs. */
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/arith.h"
#include "tests/cuda/double/double.h"

typedef struct block {
    struct block *next;
    char *start;
    size_t bytes;
    memory_kind kind;
    int device;
} block;

static const size_t range_bytes = (size_t)1 << 38;
static const size_t page_bytes = (size_t)64 << 10; /* the largest of any system */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static char *range;
static size_t used_bytes, live_bytes;
static block *blocks;

void double_start_working(void)
{
    pthread_mutex_lock(&lock);
    mprotect(range, used_bytes, PROT_READ | PROT_WRITE);
}

void double_stop_working(void)
{
    mprotect(range, used_bytes, PROT_NONE);
    pthread_mutex_unlock(&lock);
}

static const block *block_at(const char *start, size_t bytes)
{
    pthread_mutex_lock(&lock);
    const block *b = blocks;
    while (b && !(start >= b->start && start < b->start + b->bytes))
        b = b->next;
    double_require(b ? bytes <= (size_t)(b->start + b->bytes - start)
                     : !range || start < range || start >= range + range_bytes,
                   "a range lies within a block that has not been freed");
    pthread_mutex_unlock(&lock);
    return b;
}

memory_kind double_kind_of(const void *start, size_t bytes)
{
    const block *b = block_at(start, bytes);
    return b ? b->kind : PAGEABLE;
}

void double_require_on_gpu(const void *start, size_t bytes, size_t alignment)
{
    const block *b = block_at(start, bytes);
    double_require(bytes == 0 || (b && b->kind == DEVICE && b->device == double_device()),
                   "an operand is in the memory of the present GPU");
    double_require((uintptr_t)start % alignment == 0, "an operand is aligned");
}

static char *take_from_range(size_t bytes)
{
    if (!range)
        range =
            mmap(NULL, range_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    double_require(range != MAP_FAILED && used_bytes + bytes + 2 * page_bytes < range_bytes,
                   "the double has addresses left");
    char *start = range + used_bytes;
    used_bytes += lw_round_up(bytes + 1024, page_bytes);
    live_bytes += bytes;
    double_start_working();
    memset(start, 0xff, bytes);
    ASAN_POISON_MEMORY_REGION(start + bytes, (size_t)(range + used_bytes - start) - bytes);
    double_stop_working();
    return start;
}

static cudaError_t allocate(void **out, size_t bytes, memory_kind kind)
{
    if (double_is_capturing())
        return cudaErrorStreamCaptureUnsupported;
    pthread_mutex_lock(&lock);
    const bool fits = lw_size_add(live_bytes, bytes) <=
                      (size_t)double_setting("DOUBLE_MEGABYTES", 1000) * 1000000;
    if (fits) {
        block *b = double_zeroed(sizeof *b);
        *out = kind == DEVICE ? take_from_range(bytes)
                              : memset(aligned_alloc(256, lw_round_up(bytes, 256)), 0xff, bytes);
        *b = (block){blocks, *out, bytes, kind, double_device()};
        blocks = b;
    }
    pthread_mutex_unlock(&lock);
    return fits ? cudaSuccess : cudaErrorMemoryAllocation;
}

static cudaError_t release(void *start, bool is_pinned)
{
    if (double_is_capturing())
        return cudaErrorStreamCaptureUnsupported;
    if (!start)
        return cudaSuccess;
    double_finish_all();
    pthread_mutex_lock(&lock);
    block **link = &blocks;
    while (*link && (*link)->start != start)
        link = &(*link)->next;
    block *b = *link;
    double_require(b && (b->kind == PINNED) == is_pinned,
                   "a block is freed once, by the call that goes with its kind");
    *link = b->next;
    if (b->kind == DEVICE) {
        live_bytes -= b->bytes;
        madvise(start, lw_round_up(b->bytes, page_bytes), MADV_DONTNEED);
        ASAN_POISON_MEMORY_REGION(start, b->bytes);
    } else {
        free(start);
    }
    free(b);
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **out, size_t bytes)
{
    BEGIN(cudaErrorMemoryAllocation);
    return allocate(out, bytes, DEVICE);
}

cudaError_t cudaMallocHost(void **out, size_t bytes)
{
    BEGIN(cudaErrorMemoryAllocation);
    return allocate(out, bytes, PINNED);
}

cudaError_t cudaMallocManaged(void **out, size_t bytes, unsigned flags)
{
    BEGIN(cudaErrorMemoryAllocation);
    return flags == cudaMemAttachGlobal && bytes > 0 ? allocate(out, bytes, MANAGED)
                                                     : cudaErrorInvalidValue;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *about, const void *pointer)
{
    static const enum cudaMemoryType types[] = {cudaMemoryTypeUnregistered, cudaMemoryTypeHost,
                                                cudaMemoryTypeDevice, cudaMemoryTypeManaged};
    const block *b = block_at(pointer, 1);
    *about = (struct cudaPointerAttributes){.type = types[b ? b->kind : PAGEABLE],
                                            .device = b ? b->device : 0};
    return cudaSuccess;
}

cudaError_t cudaFree(void *start)
{
    double_count(start ? __func__ : "cudaFree(NULL)");
    return release(start, false);
}

cudaError_t cudaFreeHost(void *start)
{
    double_count(__func__);
    return release(start, true);
}

typedef struct transfer {
    void *to;
    const void *from; /* NULL: `byte` throughout */
    size_t bytes;
    int byte;
    bool owns_source;
} transfer;

static void carry_out(const void *data)
{
    const transfer *t = data;
    if (t->from)
        memcpy(t->to, t->from, t->bytes);
    else
        memset(t->to, t->byte, t->bytes);
    if (t->owns_source)
        free((void *)t->from);
}

/* Pageable memory is read before the call returns; when it is written is not promised. */
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    BEGIN(cudaErrorUnknown);
    const bool is_buffered = double_kind_of(from, bytes) == PAGEABLE;
    const bool is_pageable = double_kind_of(to, bytes) == PAGEABLE || is_buffered;
    double_require(kind == cudaMemcpyDefault, "the double infers a copy's direction");
    double_require(!is_pageable || !double_is_capturing(), "a recorded copy uses pinned memory");
    double_count(is_pageable ? "pageable copy" : "other copy");
    const transfer t = {to, is_buffered ? memcpy(double_zeroed(bytes), from, bytes) : from, bytes,
                        0, is_buffered};
    return double_queue(stream, carry_out, &t, sizeof t, (double)bytes * 1e-10);
}

cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream)
{
    BEGIN(cudaErrorUnknown);
    if (double_kind_of(to, bytes) == PAGEABLE)
        return cudaErrorInvalidValue;
    return double_queue(stream, carry_out, &(transfer){to, NULL, bytes, byte, false},
                        sizeof(transfer), 0);
}
