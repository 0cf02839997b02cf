/* Runs ops on a backend, with guards around what it may write. */
#ifndef LW_TESTS_KERNELS_HARNESS_H
#define LW_TESTS_KERNELS_HARNESS_H

#include "tensor_ops/cpu/cpu.h"
#include "tensor_ops/reference/reference.h"
#include "tests/support/support.h"

/*
 * Runs every test once per instruction set, whose lw_isa is the state. Gives the exit status.
 * Linked with cuda/on_gpu.c, it runs on a GPU those whose names do not start with "cpu_".
 */
int run_for_each_isa(const struct CMUnitTest *tests, size_t count);

/* The CPU backend for a test's state. Skips the test if this machine cannot run it. */
lw_cpu_backend backend_under_test(void **state);

/* A GEMM table that run_for_each_isa() tests as one more instruction set. */
extern const lw_microkernel odd_microkernels[];

/* A chain of ops, with their inputs as a kernel's call lists them. */
typedef struct trial {
    lw_op ops[LW_MAX_FUSED];
    size_t op_count, units;
    const void *inputs[2 * LW_MAX_FUSED];
    void *second_output;          /* for an op that has one */
    _Atomic(const char *) *fault; /* optional, as in lw_call */
} trial;

/* Fills in the inputs that are not constant with seeded values. */
void randomise_inputs(trial *t, float low, float high);

size_t output_count(const trial *t);

/* As one kernel, whose tasks `workers` take in a scrambled order. */
float *run_trial(const lw_backend *backend, const trial *t, int workers);

/* Op by op, on the reference backend. */
float *run_reference(const trial *t);

/* One direct convolution in int8 or int16. */
float *run_integer_reference(const lw_cpu_backend *cpu, lw_choice choice, const trial *t);

/* Fails if the error exceeds `tolerance`, or if a CPU's result depends on the number of workers. */
void check_trial(const lw_backend *backend, const trial *t, double tolerance, const char *name);

/* What one convolution or pool must give, by the algorithm and precision that it really gets. */
typedef struct expectation {
    const float *values;
    double tolerance;
} expectation;
expectation expect_layer(const lw_cpu_backend *cpu, const trial *t);

/* As check_trial(), against an expectation. */
void check_against(const lw_backend *backend, const trial *t, expectation expected,
                   const char *name);

/* Square images and windows; a zero stands for the usual value. */
typedef struct conv_case {
    const char *name;
    int64_t side, channels, filters, size, stride, dilation, pad, groups;
    bool residual;
} conv_case;

/* With seeded weights and bias, and a clamp. */
lw_op make_conv(const conv_case *c);

/* Sets a convolution's or pool's output shape from its input and windows; false if it is empty. */
bool settle_shape(lw_op *op, int64_t channels);

lw_knobs knobs_named(const char *name, int id);

#endif
