#include "runtime/plan/driver.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/timing.h"
#include "sched/host_memory.h"

static lw_status open_lane(const lw_driver *driver, lw_lane *lane, lw_error *err)
{
    lane->space = lw_empty_workspace(&lw_host_allocator, NULL);
    return driver->gpu->open(driver->gpu, &lane->space.stream, err);
}

lw_status lw_driver_open(lw_driver *driver, const lw_gpu *gpu, lw_error *err)
{
    driver->gpu = gpu;
    return open_lane(driver, driver->lanes, err);
}

static void forget_recordings(const lw_driver *driver, lw_lane *lane)
{
    for (size_t i = 0; i < LW_MOST_RECORDINGS; i++)
        driver->gpu->forget(lane->space.stream, lane->recordings[i].replay);
    memset(lane->recordings, 0, sizeof lane->recordings);
}

void lw_driver_close(lw_driver *driver)
{
    for (lw_lane *lane = driver->lanes; lane < driver->lanes + LW_LANE_COUNT && lane->space.stream;
         lane++) {
        forget_recordings(driver, lane);
        lw_workspace_release(&lane->space);
        driver->gpu->close(lane->space.stream);
    }
}

lw_status lw_driver_reserve(lw_driver *driver, const lw_plan *plan, size_t batch, lw_error *err)
{
    for (lw_lane *lane = driver->lanes;
         lane < driver->lanes + (batch > plan->chunk ? LW_LANE_COUNT : 1); lane++) {
        lw_workspace *space = &lane->space;
        if (!space->stream)
            LW_TRY(open_lane(driver, lane, err));
        /* Recordings hold addresses, so they are dropped when the memory moves. */
        if (plan->arena_bytes[LW_ON_CPU] > space->arenas[LW_ON_CPU].bytes ||
            plan->arena_bytes[LW_ON_GPU] > space->arenas[LW_ON_GPU].bytes ||
            plan->scratch_bytes[LW_ON_GPU] > space->gpu_scratch.bytes)
            forget_recordings(driver, lane);
        LW_TRY(lw_workspace_reserve(space, plan, err));
    }
    return LW_OK;
}

/* Steps that can be recorded together. There are none if the first is a port's, or the CPU's. */
typedef struct stretch {
    const lw_pass *pass;
    size_t first, end;
} stretch;

static stretch stretch_from(const lw_pass *pass, size_t first)
{
    const lw_plan *plan = pass->run->plan;
    size_t end = first;
    while (end < plan->step_count && plan->steps[end].device == LW_ON_GPU &&
           lw_port_of_step(plan, &plan->steps[end]) == LW_NONE)
        end++;
    return (stretch){pass, first, end};
}

static void queue_stretch(void *context)
{
    const stretch *s = context;
    const lw_step *steps = s->pass->run->plan->steps;
    for (size_t i = s->first; i < s->end; i++)
        lw_pass_step(s->pass, &steps[i], steps[i].kernel, 0, s->pass->units);
}

static lw_recording *find_recording(lw_driver *driver, lw_lane *lane, stretch s)
{
    for (lw_recording *r = lane->recordings; r < lane->recordings + LW_MOST_RECORDINGS; r++) {
        if (r->plan == s.pass->run->plan->serial && r->units == s.pass->units &&
            r->first_step == s.first) {
            r->last_use = ++driver->uses;
            return r;
        }
    }
    return NULL;
}

/* The steps first run on whatever the arena holds, since the libraries then load their code. */
static lw_status record_stretch(lw_driver *driver, lw_lane *lane, stretch s, lw_error *err)
{
    const int most_tries = 3; /* a call on another thread can spoil a recording */
    lw_stream *stream = lane->space.stream;
    queue_stretch(&s);
    LW_TRY(driver->gpu->wait(stream, err));
    lw_recording *oldest = lane->recordings;
    for (lw_recording *r = oldest; r < lane->recordings + LW_MOST_RECORDINGS; r++)
        oldest = r->last_use < oldest->last_use ? r : oldest;
    driver->gpu->forget(stream, oldest->replay);
    *oldest =
        (lw_recording){s.pass->run->plan->serial, ++driver->uses, s.pass->units, s.first, NULL};
    for (int i = 0; i < most_tries && !oldest->replay; i++)
        oldest->replay = driver->gpu->record(stream, queue_stretch, &s);
    return LW_OK;
}

lw_status lw_driver_record(lw_driver *driver, const lw_plan *plan, size_t units, lw_error *err)
{
    const lw_run run = {.plan = plan};
    for (size_t i = 0; i * plan->chunk < units; i++) {
        lw_lane *lane = &driver->lanes[i % LW_LANE_COUNT];
        const lw_pass pass = {&run, &lane->space,
                              .units = LW_MIN(plan->chunk, units - i * plan->chunk)};
        lw_pass_start(&pass);
        for (size_t step = 0; step < plan->step_count; step++) {
            const stretch s = stretch_from(&pass, step);
            if (s.end > step && !find_recording(driver, lane, s))
                LW_TRY(record_stretch(driver, lane, s, err));
            step = s.end;
        }
    }
    return LW_OK;
}

static void queue_chunk(lw_driver *driver, lw_lane *lane, const lw_pass *pass)
{
    const lw_plan *plan = pass->run->plan;
    for (size_t step = 0; step < plan->step_count;) {
        stretch s = stretch_from(pass, step);
        const lw_recording *known = s.end > step ? find_recording(driver, lane, s) : NULL;
        step = s.end = LW_MAX(s.end, step + 1);
        if (known && known->replay)
            driver->gpu->replay(lane->space.stream, known->replay);
        else
            queue_stretch(&s);
    }
}

void lw_driver_run(lw_driver *driver, const lw_run *run, const lw_call *host)
{
    const double start = lw_now();
    const size_t chunk = run->plan->chunk;
    const size_t chunks = lw_ceil_div(run->units, chunk);
    /* Timing ops needs a single lane, since two lanes' ops overlap. */
    const size_t lanes = run->node_seconds ? 1 : LW_LANE_COUNT;
    lw_pass passes[LW_LANE_COUNT] = {{0}};
    bool has_failed = false;
    for (size_t i = 0; i < chunks + lanes; i++) {
        lw_lane *lane = &driver->lanes[i % lanes];
        lw_pass *pass = &passes[i % lanes];
        if (pass->units > 0)
            lw_pass_finish(pass);
        has_failed |= lane->space.status != LW_OK;
        *pass =
            (lw_pass){run, &lane->space, run->first_unit + i * chunk,
                      i < chunks && !has_failed ? LW_MIN(chunk, run->units - i * chunk) : 0, *host};
        if (pass->units == 0)
            continue;
        lw_pass_start(pass);
        if (run->node_seconds)
            lw_pass_all_steps(pass);
        else
            queue_chunk(driver, lane, pass);
    }
    lw_stretch(start, run->slowdown);
}
