/*
 * What a tuning has measured, saved as it goes, so that another can resume it. The search then
 * replays itself, and finds each result here by the recipe that gave it. The file has one JSON
 * array to a line: a key, and then numbers that are not negative.
 */
#ifndef LW_RUNTIME_TUNE_JOURNAL_H
#define LW_RUNTIME_TUNE_JOURNAL_H

#include <limits.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"

/* A zeroed one finds nothing, keeps nothing, and may be closed. */
typedef struct lw_journal {
    char path[PATH_MAX];
    FILE *stream;
    struct json_t *records;
} lw_journal;

typedef struct lw_numbers {
    const double *values; /* NULL if there is no such record */
    size_t count;
} lw_numbers;

/*
 * Opens the journal of the config file `path`. `job` is a hash of all that the results depend on.
 * With `resumes` it must be that of the file, if there is one. Otherwise the journal starts afresh.
 */
lw_status lw_journal_open(lw_journal *journal, const char *path, uint64_t job, bool resumes,
                          lw_error *err);

/* Takes the records from a journal's text. A line that a crash cut short is left out. */
lw_status lw_journal_parse(lw_journal *journal, const char *text, uint64_t job, lw_error *err);

lw_numbers lw_journal_find(const lw_journal *journal, uint64_t key, lw_pool *pool);

/* A failure costs only the time to measure again, and is ignored. */
void lw_journal_note(lw_journal *journal, uint64_t key, const double *values, size_t count);

void lw_journal_close(lw_journal *journal, bool deletes);

#endif
