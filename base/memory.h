/* The allocator interface, and pools whose blocks are all released together. */
#ifndef LW_BASE_MEMORY_H
#define LW_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

#define LW_CACHE_LINE ((size_t)64)

/* Decides where tensors live. Blocks are zeroed and start on a cache line. */
typedef struct lw_allocator {
    void *(*acquire)(const struct lw_allocator *self, size_t bytes);
    void (*release)(const struct lw_allocator *self, void *block, size_t bytes);
} lw_allocator;

/* A zeroed pool is empty and takes its blocks from the C heap. */
typedef struct lw_pool {
    const lw_allocator *allocator;
    struct lw_pool_block *blocks;
} lw_pool;

/* Zeroed room for `count` elements; NULL when memory is short or the size overflows. */
void *lw_pool_alloc(lw_pool *pool, size_t count, size_t element_size);
void *lw_pool_copy(lw_pool *pool, const void *source, size_t count, size_t element_size);
char *lw_pool_string(lw_pool *pool, const char *text);

/* Room for one more element in a pool array of `count`: the array, moved if need be, or NULL. */
void *lw_pool_grow(lw_pool *pool, void *array, size_t count, size_t element_size);

/* Give one block back early. Accepts NULL, and ignores what the pool does not own. */
void lw_pool_free(lw_pool *pool, const void *memory);

/* Leaves the pool empty and usable. */
void lw_pool_release(lw_pool *pool);

#endif
