/* What all the C tests share. */
#ifndef LW_TESTS_SUPPORT_H
#define LW_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/memory.h"

#ifdef __clang_analyzer__
/* cmocka leaves a failed test by longjmp, which its headers do not say. */
#include <stdlib.h>
#undef fail
#define fail() abort()
#endif

/* The message of the last call that was given &last_error. */
extern lw_error last_error;

#define assert_ok(call)                                    \
    do {                                                   \
        if ((call) != LW_OK)                               \
            fail_msg("%s: %s", #call, last_error.message); \
    } while (0)

/* `status` is `expected`, and the last message holds `words`. */
void assert_refused(lw_status status, lw_status expected, const char *words);

/* Zeroed memory that lasts until free_test_memory(). Never NULL. */
void *test_alloc(size_t count, size_t element_size);
void free_test_memory(void);

LW_PRINTF(1) char *test_text(const char *format, ...);

/* Writes a file under a scratch folder, which goes when the program ends, and gives its path. */
const char *write_scratch_file(const char *name, const void *data, size_t size);
const char *write_scratch_text(const char *name, const char *text);

/* Makes that folder the working one. */
void enter_scratch_folder(void);

/* The whole of a short file. */
const char *read_text(const char *path);

/* Ends the program with CTest's status for a skip, unless LEEWAY_TEST_DATA is set. */
void require_test_data(void);
const char *test_data_path(const char *name);

void seed_random(uint64_t seed);
int64_t random_between(int64_t low, int64_t high); /* both included */
double random_share(void);                         /* 0 to 1 */
float *random_floats(size_t count, float low, float high);

/* The largest difference over the largest expected magnitude. NaN if only one side has a NaN. */
double relative_error(const float *actual, const float *expected, size_t count);

#endif
