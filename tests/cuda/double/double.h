/*
 * A stand-in for the CUDA runtime, cuDNN and cuBLAS, with only the calls that Leeway makes. Work
 * runs when it is waited for and no sooner, and the host cannot touch the GPU's memory. What the
 * libraries refuse, it refuses with their status; what they leave undefined ends the program.
 *
 *   DOUBLE_GPUS, DOUBLE_CAPABILITY, DOUBLE_MEGABYTES   the machine: by default 1, 87 and 1000
 *   DOUBLE_FAIL_AT=N                                   the Nth call fails
 *   DOUBLE_FORCES_TF32=1                               cuDNN ignores the math type
 *   DOUBLE_SKIPS=NAME                                  that kernel leaves out its last thread
 *   DOUBLE_COUNTS=FILE                                 gets a line "CALL TIMES" for each call
 */
#ifndef LW_TESTS_CUDA_DOUBLE_H
#define LW_TESTS_CUDA_DOUBLE_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* rules.c */

long double_setting(const char *name, long usual);
void double_count(const char *what);

/* Counts the call, and tells whether it is the one to fail. */
bool double_fails(const char *call);
#define BEGIN(failure)          \
    if (double_fails(__func__)) \
    return failure

_Noreturn void double_report_broken(const char *rule);

static inline void double_require(bool holds, const char *rule)
{
    if (!holds)
        double_report_broken(rule);
}

void *double_zeroed(size_t bytes);

/* memory.c */

typedef enum memory_kind { PAGEABLE, PINNED, DEVICE, MANAGED } memory_kind;

/* It ends the program if the range leaves its block, or that was freed. */
memory_kind double_kind_of(const void *start, size_t bytes);
void double_require_on_gpu(const void *start, size_t bytes, size_t alignment);

/* Between these two the GPU's memory can be touched, and no other thread's work runs. */
void double_start_working(void);
void double_stop_working(void);

/* streams.c */

/*
 * `work` gets a copy of `data`. Events count it as `seconds`, so that tests are repeatable. NULL
 * stands for the delay before a timing, after which kernels are not computed until the next wait.
 */
cudaError_t double_queue(cudaStream_t stream, void (*work)(const void *data), const void *data,
                         size_t bytes, double seconds);
bool double_is_capturing(void);
void double_finish_all(void);

/* devices.c */

int double_device(void);

/* numbers.c */

float double_half_to_float(uint16_t bits);
uint16_t double_float_to_half(float x);

/* As floats in new memory, rounded to TF32 on request. */
float *double_read(const void *values, size_t count, bool are_halves, bool as_tf32);
void double_write(void *values, size_t index, bool are_halves, float x);
float double_dot(const float *a, const float *b, size_t count);

#endif
