#include "tests/support/support.h"

#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

lw_error last_error;

void assert_refused(lw_status status, lw_status expected, const char *words)
{
    if (status != expected || !strstr(last_error.message, words))
        fail_msg("expected status %d with \"%s\", but got %d with \"%s\"", expected, words, status,
                 status == LW_OK ? "" : last_error.message);
}

static lw_pool memory;

void *test_alloc(size_t count, size_t element_size)
{
    void *block = lw_pool_alloc(&memory, count, element_size);
    if (!block)
        abort();
    return block;
}

void free_test_memory(void)
{
    lw_pool_release(&memory);
}

char *test_text(const char *format, ...)
{
    char *text = test_alloc(PATH_MAX, 1);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, PATH_MAX, format, arguments);
    va_end(arguments);
    return text;
}

static char scratch_folder[PATH_MAX];

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_scratch_folder(void)
{
    nftw(scratch_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *write_scratch_file(const char *name, const void *data, size_t size)
{
    if (!*scratch_folder) {
        const char *root = getenv("TMPDIR");
        snprintf(scratch_folder, sizeof scratch_folder, "%s/leeway-XXXXXX", root ? root : "/tmp");
        assert_non_null(mkdtemp(scratch_folder));
        atexit(remove_scratch_folder);
    }
    char *path = test_text("%s/%s", scratch_folder, name);
    for (char *slash = path + strlen(scratch_folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "wbe");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        fail_msg("cannot write %s", path);
    return path;
}

const char *write_scratch_text(const char *name, const char *text)
{
    return write_scratch_file(name, text, strlen(text));
}

void enter_scratch_folder(void)
{
    write_scratch_text("empty", "");
    assert_int_equal(chdir(scratch_folder), 0);
}

const char *read_text(const char *path)
{
    enum { MOST = 1 << 16 };
    char *text = test_alloc(MOST, 1);
    FILE *file = fopen(path, "rbe");
    if (!file || fread(text, 1, MOST, file) == MOST || fclose(file) != 0)
        fail_msg("cannot read %s", path);
    return text;
}

void require_test_data(void)
{
    const char *folder = getenv("LEEWAY_TEST_DATA");
    if (folder && *folder)
        return;
    puts("skipped: LEEWAY_TEST_DATA is not set");
    exit(77);
}

const char *test_data_path(const char *name)
{
    return test_text("%s/%s", getenv("LEEWAY_TEST_DATA"), name);
}

static uint64_t random_state;

void seed_random(uint64_t seed)
{
    random_state = seed * 0x9e3779b97f4a7c15U + 1;
}

double random_share(void)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (double)(random_state >> 11) * 0x1p-53;
}

int64_t random_between(int64_t low, int64_t high)
{
    return low + (int64_t)(random_share() * (double)(high - low + 1));
}

float *random_floats(size_t count, float low, float high)
{
    float *values = test_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = low + (high - low) * (float)random_share();
    return values;
}

double relative_error(const float *actual, const float *expected, size_t count)
{
    double difference = 0;
    double largest = 1e-30;
    for (size_t i = 0; i < count; i++) {
        if (isfinite(expected[i]))
            largest = fmax(largest, fabsf(expected[i]));
        if (actual[i] == expected[i] || (isnan(actual[i]) && isnan(expected[i])))
            continue;
        if (isnan(actual[i]) || isnan(expected[i]))
            return NAN;
        difference = fmax(difference, fabs((double)actual[i] - expected[i]));
    }
    return difference / largest;
}
