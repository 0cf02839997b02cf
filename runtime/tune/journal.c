#include "runtime/tune/journal.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static const char mark[] = "[\"leeway-resume\",";

typedef struct hex_key {
    char text[17];
} hex_key;

static hex_key key_text(uint64_t key)
{
    hex_key out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64, key);
    return out;
}

static lw_error first_line(uint64_t job)
{
    lw_error line;
    lw_error_set(&line, "%s\"%s\"]\n", mark, key_text(job).text);
    return line;
}

lw_status lw_journal_parse(lw_journal *journal, const char *text, uint64_t job, lw_error *err)
{
    const lw_error expected = first_line(job);
    if (strncmp(text, expected.message, strlen(expected.message)) != 0)
        return lw_fail(
            err, LW_INVALID,
            "%s is from a tuning with another model, samples, options, CPU or version of "
            "Leeway, so it cannot be resumed",
            journal->path);
    journal->records = json_object();
    for (const char *end = NULL; (end = strchr(text, '\n')); text = end + 1) {
        json_t *record = json_loadb(text, (size_t)(end - text), 0, NULL);
        const char *key = json_string_value(json_array_get(record, 0));
        if (key)
            json_object_set(journal->records, key, record);
        json_decref(record);
    }
    return journal->records ? LW_OK : lw_out_of_memory(err);
}

static lw_status read_earlier(lw_journal *journal, uint64_t job, bool resumes, lw_error *err)
{
    char *text = NULL;
    size_t size = 0;
    LW_TRY(lw_file_read(journal->path, (size_t)1 << 30, &text, &size, err));
    lw_status status = LW_OK;
    if (size > 0 && strncmp(text, mark, strlen(mark)) != 0)
        status = lw_fail(err, LW_INVALID, "%s is no journal of a tuning, and is in the way of one",
                         journal->path);
    else if (size > 0 && resumes)
        status = lw_journal_parse(journal, text, job, err);
    free(text);
    return status;
}

lw_status lw_journal_open(lw_journal *journal, const char *path, uint64_t job, bool resumes,
                          lw_error *err)
{
    struct stat about;
    *journal = (lw_journal){0};
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return LW_OK;
    LW_TRY(lw_numbered_path(journal->path, path, strlen(path), 1, ".resume", err));
    if (lw_name_is_taken(journal->path))
        LW_TRY(read_earlier(journal, job, resumes, err));
    journal->stream = fopen(journal->path, journal->records ? "ae" : "we");
    if (!journal->stream)
        return lw_fail_errno(err, journal->path, "write");
    fputs(journal->records ? "\n" : first_line(job).message, journal->stream);
    fflush(journal->stream);
    return LW_OK;
}

lw_numbers lw_journal_find(const lw_journal *journal, uint64_t key, lw_pool *pool)
{
    const json_t *record = json_object_get(journal->records, key_text(key).text);
    const size_t count = record ? json_array_size(record) - 1 : 0;
    double *values = record ? lw_pool_alloc(pool, count, sizeof *values) : NULL;
    for (size_t i = 0; values && i < count; i++)
        values[i] = fmax(json_number_value(json_array_get(record, i + 1)), 0);
    return (lw_numbers){values, values ? count : 0};
}

void lw_journal_note(lw_journal *journal, uint64_t key, const double *values, size_t count)
{
    json_t *record = journal->stream ? json_pack("[s]", key_text(key).text) : NULL;
    int failed = !record;
    for (size_t i = 0; !failed && i < count; i++)
        failed = json_array_append_new(record, json_real(values[i]));
    if (!failed && json_dumpf(record, journal->stream, JSON_COMPACT) == 0) {
        fputc('\n', journal->stream);
        fflush(journal->stream);
    }
    json_decref(record);
}

void lw_journal_close(lw_journal *journal, bool deletes)
{
    if (journal->stream) {
        const bool is_useless = ferror(journal->stream) && !journal->records;
        fclose(journal->stream);
        if (deletes || is_useless)
            unlink(journal->path);
    }
    json_decref(journal->records);
    *journal = (lw_journal){0};
}
