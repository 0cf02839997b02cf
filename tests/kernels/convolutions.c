/* Convolutions and pools on the CPU, against the reference. */
#include <math.h>

#include "tests/kernels/harness.h"

static const double fp32_tolerance = 3e-5;

static void check_op(const lw_cpu_backend *cpu, lw_op op, size_t units, const char *name)
{
    trial t = {.ops = {op}, .op_count = 1, .units = units};
    randomise_inputs(&t, random_between(0, 1) ? -1 : 0, 1);
    check_against(&cpu->base, &t, expect_layer(cpu, &t),
                  test_text("%s, %s, tile %d", name, lw_precision_name(op.knobs.precision),
                            cpu->forced_tile));
    free_test_memory();
}

static void typical_layers_match_in_every_precision(void **state)
{
    static const conv_case cases[] = {
        {"rgb stem", .side = 17, .channels = 3, .filters = 16, .size = 7, .stride = 2, .pad = 3},
        {"one pixel", .side = 1, .channels = 8, .filters = 1, .size = 1},
        {"deep GEMM", .side = 2, .channels = 2100, .filters = 21, .size = 1, .residual = true},
        {"wide GEMM", .side = 3, .channels = 24, .filters = 200, .size = 1},
        {"many bands", .side = 47, .channels = 4, .filters = 8, .size = 1, .residual = true},
        {"strided shortcut", .side = 9, .channels = 16, .filters = 32, .size = 1, .stride = 2},
        {"dilated", .side = 9, .channels = 5, .filters = 17, .size = 3, .dilation = 2, .pad = 2},
        {"grouped", .side = 6, .channels = 12, .filters = 9, .size = 3, .pad = 1, .groups = 3},
        {"multiplier", .side = 6, .channels = 4, .filters = 8, .size = 3, .groups = 4},
        {"depthwise", .side = 15, .channels = 43, .filters = 43, .size = 3, .pad = 1, .groups = 43},
        {"depthwise 5x5", .side = 14, .channels = 16, .filters = 16, .size = 5, .stride = 2,
         .pad = 2, .groups = 16, .residual = true},
    };
    const lw_cpu_backend cpu = backend_under_test(state);
    seed_random(1);
    for (size_t i = 0; i < LW_COUNT(cases); i++) {
        for (int precision = LW_FP32; precision <= LW_FULL_INT8; precision++) {
            lw_op op = make_conv(&cases[i]);
            op.knobs.precision = (lw_precision)precision;
            check_op(&cpu, op, 2, cases[i].name);
        }
    }
}

static lw_window random_window(int64_t size)
{
    return (lw_window){size,
                       random_between(1, 3),
                       random_between(1, 2),
                       random_between(0, 3),
                       random_between(0, 3),
                       0};
}

static lw_knobs random_approximation(void)
{
    const int64_t kind = random_between(0, 2);
    if (kind == 0)
        return (lw_knobs){0};
    return kind == 1 ? knobs_named("perf", (int)random_between(121, 138))
                     : knobs_named("samp", (int)random_between(231, 239));
}

static void random_convolutions_match_under_every_knob(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    for (uint64_t seed = 0; seed < 400; seed++) {
        seed_random(seed);
        const bool depthwise = seed % 4 == 0;
        const int64_t groups =
            depthwise ? random_between(2, 40) : random_between(1, seed % 4 == 1 ? 3 : 1);
        const conv_case c = {.side = 9,
                             .channels = groups * (depthwise ? 1 : random_between(1, 20)),
                             .filters = groups * (depthwise ? 1 : random_between(1, 36)),
                             .size = seed % 8 ? random_between(1, 5) : 3 + 2 * random_between(0, 1),
                             .groups = groups,
                             .residual = random_between(0, 1)};
        lw_op op = make_conv(&c);
        op.inputs[0].shape =
            LW_SHAPE(random_between(1, 2), random_between(1, 9), random_between(1, 17), c.channels);
        op.conv.rows = random_window(random_between(1, c.size));
        op.conv.columns = random_window(c.size);
        if (seed % 8 == 0)
            op.conv.rows = op.conv.columns = (lw_window){c.size,
                                                         random_between(1, 2),
                                                         1,
                                                         random_between(0, c.size / 2),
                                                         random_between(0, 2),
                                                         0};
        op.knobs = groups == 1 ? random_approximation() : (lw_knobs){0};
        op.knobs.precision =
            seed % 5 == 1 ? LW_FULL_INT8 : (lw_precision)random_between(LW_FP32, LW_INT8);
        if (random_between(0, 3) == 0)
            op.activation = (lw_activation){LW_GELU, 0, 0};
        else if (seed % 3 == 0) /* those that cuDNN can fuse */
            op.activation = (lw_activation){seed % 2 ? LW_CLAMP : LW_IDENTITY, 0, INFINITY};
        if (settle_shape(&op, c.filters))
            check_op(&cpu, op, (size_t)random_between(1, 3), test_text("seed %d", (int)seed));
    }
}

static void cpu_winograd_matches_at_every_tile_size(void **state)
{
    lw_cpu_backend cpu = backend_under_test(state);
    for (uint64_t seed = 0; seed < 180; seed++) {
        seed_random(seed);
        const bool large = seed % 10 == 0; /* several blocks of tiles */
        const conv_case c = {.side = 9,
                             .channels = random_between(1, large ? 5 : 40),
                             .filters = random_between(1, large ? 9 : 70),
                             .size = 3,
                             .residual = random_between(0, 1)};
        lw_op op = make_conv(&c);
        op.inputs[0].shape = LW_SHAPE(1, random_between(1, large ? 50 : 9),
                                      random_between(1, large ? 90 : 9), c.channels);
        op.conv.rows.pad_before = random_between(0, 2);
        op.conv.rows.pad_after = random_between(0, 2);
        op.conv.columns.pad_before = random_between(0, 2);
        op.conv.columns.pad_after = random_between(0, 2);
        if (seed >= 90) /* rate 2 has transforms of its own */
            op.knobs = seed % 2 ? random_approximation()
                                : knobs_named("perf", (int)random_between(121, 124));
        op.knobs.precision = random_between(0, 1) ? LW_FP32 : LW_INT16;
        cpu.forced_tile = 2 + 2 * (int)(seed % 3);
        if (cpu.forced_tile < 6 && seed / 3 % 2)
            op.knobs.precision = LW_FULL_INT8;
        if (settle_shape(&op, c.filters))
            check_op(&cpu, op, (size_t)random_between(1, 3), test_text("seed %d", (int)seed));
    }
}

static lw_op make_pool(lw_shape input, lw_pooling pooling)
{
    lw_op op = {.kind = LW_OP_POOL,
                .input_count = 1,
                .inputs = test_alloc(1, sizeof(lw_operand)),
                .pool = pooling};
    op.inputs->shape = input;
    settle_shape(&op, input.dims[3]);
    return op;
}

static void random_pools_match(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    for (uint64_t seed = 0; seed < 150; seed++) {
        seed_random(seed);
        const lw_shape input =
            LW_SHAPE(1, random_between(1, 9), random_between(1, 20), random_between(1, 70));
        const lw_pooling pooling = {
            random_window(random_between(1, 4)), random_window(random_between(1, 4)),
            (lw_reduction)random_between(LW_REDUCE_MAX, LW_REDUCE_MIN), random_between(0, 1)};
        const lw_op op = make_pool(input, pooling);
        if (lw_shape_count(&op.output.shape) > 0)
            check_op(&cpu, op, 2, test_text("seed %d", (int)seed));
    }
}

static void cpu_fused_chains_match_their_ops_one_by_one(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    const lw_window three_by_two = {3, 2, 1, 1, 1, 0};
    for (int64_t stride = 1; stride <= 2; stride++) {
        seed_random((uint64_t)stride);
        const int64_t side = (40 - 1) / stride + 1;
        trial block = {.op_count = 3, .units = 2};
        block.ops[0] = make_conv(&(conv_case){.side = 40, .channels = 6, .filters = 72, .size = 1});
        block.ops[1] = make_conv(&(conv_case){.side = 40,
                                              .channels = 72,
                                              .filters = 72,
                                              .size = 3,
                                              .stride = stride,
                                              .pad = 1,
                                              .groups = 72});
        block.ops[2] = make_conv(
            &(conv_case){.side = side, .channels = 72, .filters = 6, .size = 1, .residual = true});
        randomise_inputs(&block, -1, 1);
        check_trial(&cpu.base, &block, fp32_tolerance, "expand, depthwise, project");

        trial stem = {.op_count = 2, .units = 2};
        stem.ops[0] =
            make_conv(&(conv_case){.side = 45, .channels = 9, .filters = 24, .size = 3, .pad = 1});
        stem.ops[0].knobs = stride == 1 ? (lw_knobs){0} : knobs_named("perf", 123);
        stem.ops[1] = make_pool(stem.ops[0].output.shape,
                                (lw_pooling){three_by_two, three_by_two, LW_REDUCE_MAX, false});
        randomise_inputs(&stem, -1, 1);
        check_trial(&cpu.base, &stem, fp32_tolerance, "convolution, pool");
        free_test_memory();
    }
}

/* A slow denormal cannot be timed in a test, but a flushed one can be seen. */
static void cpu_denormals_are_flushed_inside_kernels_only(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    trial t = {.ops = {make_conv(&(conv_case){.side = 4, .channels = 8, .filters = 8, .size = 1})},
               .op_count = 1,
               .units = 1};
    t.ops[0].conv.bias = NULL;
    randomise_inputs(&t, 1e-40F, 2e-40F);
    const float *output = run_trial(&cpu.base, &t, 1);
    for (size_t i = 0; i < output_count(&t); i++)
        assert_int_equal(fpclassify(output[i]), FP_ZERO);
    const volatile float tiny = 1e-40F;
    assert_int_equal(fpclassify(tiny * 2), FP_SUBNORMAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(typical_layers_match_in_every_precision),
        cmocka_unit_test(random_convolutions_match_under_every_knob),
        cmocka_unit_test(cpu_winograd_matches_at_every_tile_size),
        cmocka_unit_test(random_pools_match),
        cmocka_unit_test(cpu_fused_chains_match_their_ops_one_by_one),
        cmocka_unit_test(cpu_denormals_are_flushed_inside_kernels_only),
    };
    return run_for_each_isa(tests, LW_COUNT(tests));
}
