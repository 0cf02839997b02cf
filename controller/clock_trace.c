#include "controller/clock_trace.h"

#include <math.h>

#include "base/text.h"

/* Boards span about a factor of 20. Far beyond that, the lines are in different units. */
static const double widest_span = 1000;

static lw_status parse_step(lw_text *text, int64_t *batches, double *hz, lw_error *err)
{
    const char *word = lw_text_next_word(text);
    if (!lw_parse_integer(word, 1, INT32_MAX, batches))
        return lw_text_fail(text, err, "expected 'BATCHES HZ': '%s' is not a positive whole number",
                            word);
    const char *clock = lw_text_next_word(text);
    if (!clock)
        return lw_text_fail(text, err, "expected 'BATCHES HZ': the clock is missing after '%s'",
                            word);
    if (!lw_parse_number(clock, hz) || *hz <= 0)
        return lw_text_fail(text, err, "clock '%s' is not a positive number of hertz", clock);
    word = lw_text_next_word(text);
    return word ? lw_text_fail(text, err, "unexpected '%s' after 'BATCHES HZ'", word) : LW_OK;
}

static lw_status parse_steps(lw_pool *pool, lw_text *text, lw_clock_trace *trace, lw_error *err)
{
    lw_clock_step step = {0};
    double lowest_hz = INFINITY;
    while (lw_text_next_line(text)) {
        int64_t batches = 0;
        LW_TRY(parse_step(text, &batches, &step.hz, err));
        step.end += (uint64_t)batches;
        lowest_hz = fmin(lowest_hz, step.hz);
        trace->highest_hz = fmax(trace->highest_hz, step.hz);
        if (trace->highest_hz > widest_span * lowest_hz)
            return lw_text_fail(text, err,
                                "clocks %g and %g are over %g times apart; give all in hertz",
                                lowest_hz, trace->highest_hz, widest_span);
        trace->steps = lw_pool_grow(pool, trace->steps, trace->count, sizeof step);
        if (!trace->steps)
            return lw_out_of_memory(err);
        trace->steps[trace->count++] = step;
    }
    if (trace->count == 0)
        return lw_fail(err, LW_INVALID, "%s: no step (each is a line 'BATCHES HZ')", text->path);
    return LW_OK;
}

lw_status lw_clock_trace_load(lw_pool *pool, const char *path, lw_clock_trace *out, lw_error *err)
{
    *out = (lw_clock_trace){0};
    lw_text text;
    LW_TRY(lw_text_open(&text, path, err));
    const lw_status status = parse_steps(pool, &text, out, err);
    lw_text_close(&text);
    return status;
}

double lw_clock_trace_hz(const lw_clock_trace *trace, size_t batch)
{
    if (trace->count == 0)
        return 0;
    const uint64_t position = batch % trace->steps[trace->count - 1].end;
    size_t low = 0;
    for (size_t high = trace->count - 1; low < high;) {
        const size_t middle = (low + high) / 2;
        if (trace->steps[middle].end > position)
            high = middle;
        else
            low = middle + 1;
    }
    return trace->steps[low].hz;
}
