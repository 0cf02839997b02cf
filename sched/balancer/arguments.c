#include "sched/balancer/arguments.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

enum { UNUSED_CALLS = 64 };
static const lw_slice whole = {0, 1, 1};

typedef struct lw_mirror {
    const void *original;
    void *copy;
    size_t bytes;
    bool is_state, is_current;
    uint64_t version, last_call;
} mirror;

static void drop_copy(const lw_mirrors *all, mirror *m)
{
    if (all->memory && m->copy)
        all->memory->release(all->memory, m->copy);
    else
        free(m->copy);
    memset(m, 0, sizeof *m);
}

/* From the original to the copy, or back. */
static lw_status transfer(const lw_mirrors *all, const lw_argument *argument, void *copy,
                          lw_slice part, bool sends, lw_error *err)
{
    const size_t offset = part.first * argument->bytes;
    const size_t bytes = part.count * argument->bytes;
    const lw_address ends[] = {{argument->data, offset, true}, {copy, offset, !all->memory}};
    if (all->memory)
        return all->memory->copy(all->memory, ends[sends], ends[!sends], bytes, err);
    memcpy(lw_pointer_to(ends[sends]), lw_pointer_to(ends[!sends]), bytes);
    return LW_OK;
}

/* The argument's mirror, or a free entry for it. NULL when memory is short. */
static mirror *find_mirror(lw_mirrors *all, const lw_argument *argument)
{
    mirror *unused = NULL;
    for (mirror *m = all->list; m < all->list + all->count; m++) {
        if (m->original == argument->data && m->is_state == (argument->kind == LW_STATE))
            return m;
        if (!m->is_state && all->call - m->last_call > UNUSED_CALLS)
            drop_copy(all, m);
        unused = m->original ? unused : m;
    }
    mirror *list =
        unused ? all->list : lw_pool_grow(&all->pool, all->list, all->count, sizeof *list);
    if (!list)
        return NULL;
    all->list = list;
    return unused ? unused : &list[all->count++];
}

static lw_status send_argument(lw_mirrors *all, const lw_argument *argument, lw_slice slice,
                               void **out, lw_error *err)
{
    const size_t bytes = argument->bytes * (lw_is_sliced(argument) ? slice.end : 1);
    mirror *m = find_mirror(all, argument);
    if (m && m->bytes < bytes) {
        drop_copy(all, m);
        void *copy =
            all->memory ? all->memory->acquire(all->memory, bytes, false) : calloc(bytes, 1);
        *m = copy ? (mirror){argument->data, copy, bytes, .is_state = argument->kind == LW_STATE}
                  : *m;
    }
    if (!m || !m->copy)
        return lw_fail(err, LW_NO_MEMORY, "out of memory for a copy of %zu bytes", bytes);
    *out = m->copy;
    m->last_call = all->call;
    const bool is_whole = argument->kind == LW_WHOLE_INPUT || argument->kind == LW_STATE;
    const bool was_current = m->is_current && m->version == argument->version;
    m->is_current = false;
    m->version = argument->version;
    if (is_whole && !was_current)
        LW_TRY(transfer(all, argument, m->copy, whole, true, err));
    m->is_current = is_whole;
    if (argument->kind != LW_SLICED_INPUT)
        return LW_OK;
    return transfer(all, argument, m->copy, slice, true, err);
}

static bool needs_copy(const lw_mirrors *all, const lw_argument *argument)
{
    return argument->kind == LW_STATE || (argument->kind != LW_SCALAR && !all->works_in_place);
}

lw_status lw_mirrors_send(lw_mirrors *mirrors, const lw_balanced_kernel *kernel, lw_slice slice,
                          lw_error *err)
{
    if (kernel->argument_count > mirrors->capacity) {
        lw_pool_free(&mirrors->pool, mirrors->bound);
        mirrors->bound = lw_pool_alloc(&mirrors->pool, kernel->argument_count, sizeof(void *));
        mirrors->capacity = mirrors->bound ? kernel->argument_count : 0;
        if (!mirrors->bound)
            return lw_out_of_memory(err);
    }
    for (size_t i = 0; i < kernel->argument_count; i++) {
        mirrors->bound[i] = kernel->arguments[i].data;
        if (needs_copy(mirrors, &kernel->arguments[i]))
            LW_TRY(send_argument(mirrors, &kernel->arguments[i], slice, &mirrors->bound[i], err));
    }
    return LW_OK;
}

lw_status lw_mirrors_fetch(const lw_mirrors *mirrors, const lw_balanced_kernel *kernel,
                           lw_slice slice, lw_error *err)
{
    for (size_t i = 0; !mirrors->works_in_place && i < kernel->argument_count; i++) {
        const lw_argument *argument = &kernel->arguments[i];
        const lw_slice part = lw_is_sliced(argument) ? slice : whole;
        if (argument->kind == LW_SLICED_OUTPUT || argument->kind == LW_WHOLE_OUTPUT)
            LW_TRY(transfer(mirrors, argument, mirrors->bound[i], part, false, err));
    }
    return LW_OK;
}

void lw_mirrors_release(lw_mirrors *mirrors)
{
    for (size_t i = 0; i < mirrors->count; i++)
        drop_copy(mirrors, &mirrors->list[i]);
    lw_pool_release(&mirrors->pool);
}
