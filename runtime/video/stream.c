#include "runtime/video/stream.h"

#include <math.h>
#include <string.h>

lw_status lw_video_stream_reserve(lw_video_stream *stream, const lw_reuse_plan *plan,
                                  const lw_allocator *allocator, lw_error *err)
{
    const bool grows = !stream->kept.data || plan->kept_bytes > stream->kept.bytes;
    bool is_new = false;
    const bool has_room = lw_tiles_reserve(&stream->tiles, plan->frame, &is_new) &&
                          lw_buffer_reserve(&stream->kept, plan->kept_bytes, allocator);
    stream->layout = grows || is_new ? 0 : stream->layout;
    if (has_room && grows) /* so that no frame pays for faulting the pages in */
        memset(stream->kept.data, 0, stream->kept.bytes);
    return has_room
               ? LW_OK
               : lw_fail(err, LW_NO_MEMORY, "out of memory for %zu bytes of a stream's activations",
                         plan->kept_bytes);
}

void lw_video_stream_release(lw_video_stream *stream, const lw_allocator *allocator)
{
    lw_pool_release(&stream->tiles.pool);
    lw_buffer_release(&stream->kept, allocator);
    *stream = (lw_video_stream){0};
}

static double cost_above(lw_tiles *tiles, lw_reuse_plan *plan, double limit, size_t margin)
{
    lw_tiles_choose(tiles, limit, margin);
    return lw_reuse_cost(plan, tiles->mask);
}

lw_tile_choice lw_video_stream_choose(lw_video_stream *stream, lw_reuse_plan *plan, lw_reuse reuse,
                                      double most_cost)
{
    const double worthwhile_cost = 0.9;
    const int bisubgraphs = 12;
    lw_tiles *tiles = &stream->tiles;
    const bool can_reuse = reuse.is_on && stream->layout == plan->layout && tiles->is_finite;
    double low = lw_tiles_limit(tiles, reuse);
    const double cost = can_reuse ? cost_above(tiles, plan, low, reuse.margin) : 1;
    if (!can_reuse || (cost > worthwhile_cost && most_cost >= 1)) {
        memset(tiles->mask, 1, tiles->frame.rows * tiles->frame.columns);
        return (lw_tile_choice){true, 1};
    }
    if (cost <= most_cost)
        return (lw_tile_choice){false, cost};
    double high = UINT8_MAX; /* no change is above it */
    for (int i = 0; i < bisubgraphs; i++) {
        const double middle = sqrt((low + 1) * (high + 1)) - 1;
        *(cost_above(tiles, plan, middle, reuse.margin) <= most_cost ? &high : &low) = middle;
    }
    return (lw_tile_choice){false, cost_above(tiles, plan, high, reuse.margin)};
}

lw_frame_job lw_video_stream_job(const lw_video_stream *stream, lw_reuse_plan *plan, lw_reuse reuse,
                                 lw_tile_choice choice, void *scratch)
{
    return (lw_frame_job){plan,
                          stream->kept.data,
                          scratch,
                          choice.is_whole ? NULL : stream->tiles.mask,
                          .gate_tolerance = (float)(reuse.threshold / UINT8_MAX),
                          .may_widen = true};
}

void lw_video_stream_finish(lw_video_stream *stream, const lw_frame_job *job, bool has_succeeded)
{
    stream->layout = has_succeeded ? job->plan->layout : 0;
    lw_tiles_commit(&stream->tiles);
}
