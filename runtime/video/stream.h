/* What is kept of one camera's frames, and which tiles of the next one to compute. */
#ifndef LW_RUNTIME_VIDEO_STREAM_H
#define LW_RUNTIME_VIDEO_STREAM_H

#include "runtime/video/reuse_plan.h"

/* A zeroed one has seen no frame, and may be released. */
typedef struct lw_video_stream {
    lw_tiles tiles;
    lw_buffer kept;
    uint64_t layout; /* of the plan that filled it; 0 if it holds nothing */
} lw_video_stream;

/* Makes room for this plan too. The stream may forget what it holds. */
lw_status lw_video_stream_reserve(lw_video_stream *stream, const lw_reuse_plan *plan,
                                  const lw_allocator *allocator, lw_error *err);
void lw_video_stream_release(lw_video_stream *stream, const lw_allocator *allocator);

/* The tiles that a config computes of the frame that was last compared. */
typedef struct lw_tile_choice {
    bool is_whole;
    double cost; /* as lw_reuse_cost() gives it; 1 for the whole frame */
} lw_tile_choice;

/*
 * Leaves the choice in the tiles' mask. If the changed tiles would cost more than `most_cost`, it
 * takes the most changed ones. That needs earlier frames under this plan's layout.
 */
lw_tile_choice lw_video_stream_choose(lw_video_stream *stream, lw_reuse_plan *plan, lw_reuse reuse,
                                      double most_cost);

lw_frame_job lw_video_stream_job(const lw_video_stream *stream, lw_reuse_plan *plan, lw_reuse reuse,
                                 lw_tile_choice choice, void *scratch);

/* After the job. One that failed leaves the stream empty. */
void lw_video_stream_finish(lw_video_stream *stream, const lw_frame_job *job, bool has_succeeded);

#endif
