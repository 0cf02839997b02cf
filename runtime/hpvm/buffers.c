/* Each batch asks for the sizes that the last one did, so its buffers are kept for the next. */
#include "runtime/hpvm/runtime.h"
#include "sched/host_memory.h"

/* It fills the cache line before the values. */
typedef struct header {
    struct header *next;
    size_t bytes;
    unsigned idle;
} header;

/* The last to come back is the first to go out, being the likeliest to be in cache. */
static header *spare;

float *hpvm_take_buffer(size_t bytes)
{
    bytes = lw_size_add(bytes, LW_CACHE_LINE);
    header **link = &spare;
    while (*link && (*link)->bytes != bytes)
        link = &(*link)->next;
    header *buffer = *link;
    if (buffer)
        *link = buffer->next;
    else
        buffer = hpvm_need(lw_host_allocator.acquire(&lw_host_allocator, bytes));
    *buffer = (header){.bytes = bytes};
    return (float *)((char *)buffer + LW_CACHE_LINE);
}

static void release(header **link)
{
    header *buffer = *link;
    *link = buffer->next;
    lw_host_allocator.release(&lw_host_allocator, buffer, buffer->bytes);
}

void hpvm_return_buffer(float *buffer)
{
    if (!buffer)
        return;
    header *returned = (header *)((char *)buffer - LW_CACHE_LINE);
    returned->next = spare;
    spare = returned;
}

void hpvm_trim_buffers(unsigned patience)
{
    for (header **link = &spare; *link;) {
        if ((*link)->idle++ >= patience)
            release(link);
        else
            link = &(*link)->next;
    }
}
