/* profile_data.txt: a line at the start and at the end of each op. */
#include <string.h>
#include <time.h>

#include "base/file.h"
#include "base/text.h"
#include "hpvm/tensor_runtime.h"
#include "runtime/hpvm/runtime.h"

static const char *const events[] = {"Conv", "Add",  "Mul",       "Pool",
                                     "Relu", "Tanh", "BatchNorm", "Softmax"};
static size_t counts[LW_COUNT(events)];
static FILE *spool;

void hpvm_note_event(const char *event, double elapsed_seconds)
{
    if (!spool || !event)
        return;
    size_t *count = counts;
    while (strcmp(events[count - counts], event) != 0)
        count++;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const bool ends = elapsed_seconds >= 0;
    *count += !ends;
    fprintf(spool, "%s%s%zu\t%lld.%06ld%s%s\n", event, ends ? "_end" : "", *count,
            (long long)now.tv_sec, now.tv_nsec / 1000, ends ? "\t" : "",
            ends ? lw_decimal_text(elapsed_seconds).text : "");
}

void clearOpCounter(void)
{
    memset(counts, 0, sizeof counts);
}

void startProfiling(void)
{
    hpvm.call = __func__;
    spool = spool ? spool : tmpfile();
    if (!spool)
        hpvm_check(lw_fail_errno(&hpvm_error, "a temporary file for the profile", "write"));
}

void stopProfiling(void)
{
    hpvm.call = __func__;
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
