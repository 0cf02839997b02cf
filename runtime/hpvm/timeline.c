/* Timing ops, for profile_info.txt, profile_data.txt and the simulated clock. */
#include <assert.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "base/timing.h"
#include "runtime/hpvm/control.h"

enum { MOST_PENDING = 4096 };

/*
 * An op, or a line of profile_info.txt, that waits for the GPU to finish. The op at index i is
 * timed by the GPU's marks 2i and 2i + 1.
 */
typedef struct entry {
    bool is_op, takes_last_time;
    const char *name;
    double wall_start, setup_seconds;
    lw_knobs knobs;
    lw_spending spent;
} entry;

static entry pending[MOST_PENDING];
static size_t pending_count;
static entry running;
static double running_start, last_ms;

/* The ops that profile_data.txt lists, and how many of each it has so far. */
static const char *const events[] = {"Conv", "Add",  "Mul",       "Pool",
                                     "Relu", "Tanh", "BatchNorm", "Softmax"};
static size_t counts[LW_COUNT(events)];
static FILE *spool;

/* `start` is by the wall clock. */
static void write_event(const char *event, double start, double seconds)
{
    if (!spool || !event)
        return;
    size_t *count = counts;
    while (strcmp(events[count - counts], event) != 0)
        count++;
    fprintf(spool, "%s%zu\t%s\n", event, ++*count, lw_decimal_text(start).text);
    fprintf(spool, "%s_end%zu\t%s\t%s\n", event, *count, lw_decimal_text(start + seconds).text,
            lw_decimal_text(seconds).text);
}

static void record(const entry *e, double seconds)
{
    if (e->is_op) {
        write_event(e->name, e->wall_start, seconds);
        last_ms = seconds * 1e3;
    } else {
        lw_profile_add_op(&hpvm_controller.loop.profile, e->name, &e->knobs,
                          e->takes_last_time ? (lw_spending){last_ms, 0} : e->spent);
    }
}

void hpvm_synchronize(void)
{
    hpvm_flush();
    if (pending_count == 0)
        return;
    const lw_gpu *gpu = hpvm.stream->gpu;
    const double slowdown = LW_MAX(hpvm_controller.loop.batch.start.slowdown, 1);
    hpvm_check(gpu->wait(hpvm.stream, &hpvm_error));
    double busy = 0;
    for (size_t i = 0; i < pending_count; i++) {
        const double marked =
            pending[i].is_op ? gpu->seconds_between(hpvm.stream, 2 * i, 2 * i + 1) : 0;
        const double seconds = LW_MAX(marked - pending[i].setup_seconds, 0);
        record(&pending[i], seconds * slowdown);
        busy += seconds;
    }
    pending_count = 0;
    lw_stretch(lw_now() - busy, slowdown);
}

void hpvm_begin_on(bool gpu, const char *call, const char *event)
{
    const size_t room_for_one_op = 1 + HPVM_MOST_OPS;
    hpvm_flush();
    hpvm.call = call;
    hpvm_start();
    hpvm_use_gpu(gpu);
    if (!hpvm.on_gpu || pending_count + room_for_one_op > MOST_PENDING)
        hpvm_synchronize();
    running = (entry){.is_op = true,
                      .name = event,
                      .wall_start = lw_clock_seconds(CLOCK_REALTIME),
                      .setup_seconds = hpvm.setup_seconds};
    running_start = hpvm_now();
    if (hpvm.batch_start == 0)
        hpvm.batch_start = running_start;
    if (hpvm.on_gpu)
        hpvm.stream->gpu->mark(hpvm.stream, 2 * pending_count);
}

void hpvm_begin(const char *call, const char *event)
{
    hpvm_begin_on(true, call, event);
}

void *hpvm_end(void *result)
{
    if (hpvm_use_gpu(false)) {
        hpvm.stream->gpu->mark(hpvm.stream, 2 * pending_count + 1);
        running.setup_seconds = hpvm.setup_seconds - running.setup_seconds;
        pending[pending_count++] = running;
        return result;
    }
    record(&running, lw_stretch(running_start + hpvm.setup_seconds,
                                hpvm_controller.loop.batch.start.slowdown));
    return result;
}

void hpvm_profile_op(const char *type, const lw_knobs *knobs, const lw_spending *spent)
{
    const entry line = {.takes_last_time = !spent,
                        .name = type,
                        .knobs = *knobs,
                        .spent = spent ? *spent : (lw_spending){0, 0}};
    assert(pending_count < MOST_PENDING);
    if (pending_count > 0)
        pending[pending_count++] = line;
    else
        record(&line, 0);
}

void clearOpCounter(void)
{
    hpvm_synchronize();
    memset(counts, 0, sizeof counts);
}

void startProfiling(void)
{
    hpvm.call = __func__;
    hpvm_synchronize();
    spool = spool ? spool : tmpfile();
    if (!spool)
        hpvm_check(lw_fail_errno(&hpvm_error, "a temporary file for the profile", "write"));
}

void stopProfiling(void)
{
    hpvm.call = __func__;
    hpvm_synchronize();
    lw_new_file file;
    hpvm_check(lw_new_file_open(&file, "profile_data.txt", &hpvm_error));
    if (spool) {
        hpvm_check(lw_new_file_copy(&file, spool, ftello(spool), &hpvm_error));
        fclose(spool);
    }
    hpvm_check(lw_new_file_commit(&file, &hpvm_error));
    spool = NULL;
    clearOpCounter();
}
