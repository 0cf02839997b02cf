/* Running a variant that reuses tiles over consecutive frames, as a session would. */
#include <math.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/tune/tuning_session.h"

/* A stream's first frames have no stale tiles yet, so some run before those that count. */
enum { LEAD_IN = LW_REFRESH_FRAMES / 2, FRAMES_PER_BASELINE = 5 };

/* Gives the seconds that it took. `variant` may be the baseline. */
static double run_frame(lw_tuning_session *tuning, const lw_variant_plan *variant)
{
    lw_video_stream *stream = &tuning->stream;
    lw_reuse_plan *plan = variant->reuse_plan;
    lw_run run = {variant->plan, .inputs = tuning->inputs, .outputs = tuning->outputs, .units = 1};
    lw_frame_job job;
    const double start = lw_now();
    if (plan) {
        lw_tiles_compare(&stream->tiles, &tuning->inputs[plan->frame.port]);
        const lw_tile_choice choice =
            lw_video_stream_choose(stream, plan, variant->reuse, INFINITY);
        job = lw_video_stream_job(stream, plan, variant->reuse, choice, tuning->frame_scratch.data);
        run.frame = &job;
    }
    if (tuning->status == LW_OK)
        tuning->status = lw_session_run_plan(tuning->session, &run, &tuning->failure);
    if (plan)
        lw_video_stream_finish(stream, &job, true);
    return lw_now() - start;
}

lw_evaluation lw_tuning_evaluate_sequence(lw_tuning_session *tuning, const lw_variant_plan *variant,
                                          lw_unit_range range)
{
    lw_thread_pool *thread_pool = tuning->session->thread_pool;
    const size_t first = range.first - LW_MIN(range.first, LEAD_IN);
    double seconds[2] = {0};
    double frames[2] = {0};
    tuning->stream.layout = 0;
    for (size_t frame = first; frame < range.first + range.count; frame++) {
        lw_samples_gather(&tuning->samples, (lw_unit_range){frame, 1}, tuning->inputs);
        if (tuning->status == LW_OK)
            tuning->status = lw_thread_pool_enter(thread_pool, &tuning->failure);
        const bool has_entered = tuning->status == LW_OK;
        const bool counts = frame >= range.first && (frame > first || range.count == 1);
        if (counts && (size_t)frames[1] % FRAMES_PER_BASELINE == 0) {
            seconds[0] += run_frame(tuning, &tuning->baseline);
            frames[0]++;
        }
        const double own = run_frame(tuning, variant);
        seconds[1] += counts ? own : 0;
        frames[1] += counts;
        if (has_entered)
            lw_thread_pool_leave(thread_pool);
        if (frame >= range.first)
            lw_tuning_score(tuning, (lw_unit_range){frame, 1});
    }
    lw_evaluation evaluation = lw_evaluator_finish(&tuning->evaluator);
    evaluation.speedup = seconds[0] / frames[0] * frames[1] / seconds[1];
    return evaluation;
}
