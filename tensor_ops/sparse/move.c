#include "tensor_ops/sparse/move.h"

#include <string.h>

#include "base/arith.h"

static ptrdiff_t start_of(const lw_move *move, const lw_side *side, size_t iteration)
{
    const size_t steps = side->rewind ? iteration % move->wrap : iteration;
    return side->origin + (ptrdiff_t)steps * side->step;
}

void lw_move_run(const lw_move *move, const void *from, void *to, size_t first, size_t end)
{
    if (first >= end)
        return;
    const lw_move_span span = {
        .from = (const char *)from + start_of(move, &move->from, first),
        .to = (char *)to + start_of(move, &move->to, first),
        .count = end - first,
        .until_wrap = move->wrap == SIZE_MAX ? SIZE_MAX : move->wrap - first % move->wrap,
    };
    if (move->method == LW_MOVE_COPY)
        memcpy(span.to, span.from, span.count * move->length * move->element_bytes);
    else
        move->isa->move(move, span);
}

static inline void move_blocks(const char *from, const size_t *indices, size_t count, size_t bytes,
                               bool scatters, char *to)
{
    const size_t smallest_joined = 32; /* smaller blocks are copied inline */
    for (size_t k = 0, run = 1; k < count; k += run) {
        for (run = 1;
             bytes >= smallest_joined && k + run < count && indices[k + run] == indices[k] + run;)
            run++;
        memcpy(to + (scatters ? indices[k] : k) * bytes, from + (scatters ? k : indices[k]) * bytes,
               run * bytes);
    }
}

void lw_gather_blocks(const void *from, const size_t *indices, size_t count, size_t block_bytes,
                      void *to)
{
    LW_WITH_CONSTANT_SIZE(block_bytes, bytes, move_blocks(from, indices, count, bytes, false, to));
}

void lw_scatter_blocks(const void *from, const size_t *indices, size_t count, size_t block_bytes,
                       void *to)
{
    LW_WITH_CONSTANT_SIZE(block_bytes, bytes, move_blocks(from, indices, count, bytes, true, to));
}
