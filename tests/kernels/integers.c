/* Integer convolutions on extreme data. convolutions.c has the usual cases. */
#include <math.h>
#include <string.h>

#include "tests/kernels/harness.h"

static trial integer_trial(const conv_case *c, lw_precision precision, size_t units)
{
    trial t = {.ops = {make_conv(c)}, .op_count = 1, .units = units};
    t.ops[0].knobs.precision = precision;
    t.ops[0].activation.function = LW_IDENTITY;
    randomise_inputs(&t, 0, 1);
    return t;
}

/* Every activation at its top meets weights at theirs, in runs of one sign. */
static void extreme_values_do_not_saturate(void **state)
{
    static const conv_case cases[] = {
        {"1x1", .side = 3, .channels = 4096, .filters = 8, .size = 1},
        {"3x3", .side = 8, .channels = 288, .filters = 4, .size = 3, .pad = 1},
    };
    static const size_t runs[] = {1, 2, 4, 16, SIZE_MAX};
    static const lw_precision precisions[] = {LW_INT16, LW_INT8, LW_FULL_INT8};
    lw_cpu_backend cpu = backend_under_test(state);
    for (size_t i = 0; i < LW_COUNT(cases) * LW_COUNT(runs) * LW_COUNT(precisions) * 2; i++) {
        const conv_case *c = &cases[i % 2];
        const size_t run = runs[i / 12];
        trial t = integer_trial(c, precisions[i / 4 % 3], 1);
        cpu.forced_tile = i & 2 ? 4 : 1;
        float *weights = (float *)t.ops[0].conv.weights;
        float *input = (float *)t.inputs[0];
        const size_t taps = (size_t)(c->size * c->size);
        for (size_t k = 0; k < lw_conv_weight_count(t.ops); k++)
            weights[k] = k / taps / run % 2 ? -1 : 1;
        for (size_t k = 0; k < lw_shape_count(&t.ops[0].inputs->shape); k++)
            input[k] = k / run % 2 ? 0 : 255;
        check_against(&cpu.base, &t, expect_layer(&cpu, &t),
                      test_text("%s, runs of %zu, case %zu", c->name, run, i));
        free_test_memory();
    }
}

static void a_sample_does_not_depend_on_its_batch_mates(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    for (int64_t size = 1; size <= 3; size++) {
        const conv_case c = {
            .side = 6, .channels = 32, .filters = 16, .size = size, .pad = size / 3};
        trial t = integer_trial(&c, LW_INT8, 3);
        const float *before = run_trial(&cpu.base, &t, 1);
        float *input = (float *)t.inputs[0];
        input[0] = NAN;
        input[3 * lw_shape_count(&t.ops[0].inputs->shape) - 1] = -1e6F;
        const float *after = run_trial(&cpu.base, &t, 1);
        const size_t each = output_count(&t) / 3;
        assert_true(isnan(after[0]));
        assert_memory_equal(after + each, before + each, each * sizeof *after);
    }
}

static void every_instruction_set_rounds_alike(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    const lw_isa *portable = NULL;
    assert_ok(lw_isa_choose("portable", 0, &portable, &last_error));
    const lw_cpu_backend other = lw_cpu_backend_for(portable);
    if (cpu.isa->microkernels == odd_microkernels) /* which quantise in their own way */
        skip();
    for (int64_t size = 1; size <= 3; size++) {
        seed_random((uint64_t)size);
        const conv_case c = {.side = 9, .channels = 40, .filters = 70, .size = size, .stride = 2};
        const trial t = integer_trial(&c, LW_INT8, 2);
        const float *ours = run_trial(&cpu.base, &t, 1);
        assert_true(relative_error(ours, run_trial(&other.base, &t, 1), output_count(&t)) < 1e-5);
        assert_true(relative_error(ours, run_reference(&t), output_count(&t)) >
                    1e-4); /* it was int8 */
    }
}

static double rms_error(const float *values, const float *exact, size_t count)
{
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow(values[i] - exact[i], 2);
        norm += pow(exact[i], 2);
    }
    return sqrt(error / norm);
}

/* Each tile has its own scales, so a bright pixel coarsens only its neighbours. */
static void winograd_in_int8_keeps_dim_tiles_fine(void **state)
{
    lw_cpu_backend cpu = backend_under_test(state);
    if (!cpu.full_int8 || !cpu.full_int8->run_strided)
        skip();
    cpu.forced_tile = 4;
    seed_random(1);
    const conv_case c = {.side = 16, .channels = 61, .filters = 40, .size = 3, .pad = 1};
    trial t = integer_trial(&c, LW_FULL_INT8, 1);
    const lw_choice choice = cpu.base.choose(&cpu.base, t.ops, 1);
    assert_true(choice.algorithm == LW_BY_WINOGRAD && choice.precision == LW_INT8);
    *(float *)t.inputs[0] = 1e4F;
    const size_t half = output_count(&t) / 2;
    assert_true(rms_error(run_trial(&cpu.base, &t, 1) + half, run_reference(&t) + half, half) <
                0.025);
}

static void a_pointwise_layer_keeps_dim_pixels_fine(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    seed_random(1);
    const conv_case c = {.side = 5, .channels = 61, .filters = 40, .size = 1};
    trial t = integer_trial(&c, LW_INT8, 1);
    *(float *)t.inputs[0] = 1e4F;
    const size_t bright = (size_t)c.filters;
    assert_true(rms_error(run_trial(&cpu.base, &t, 1) + bright, run_reference(&t) + bright,
                          output_count(&t) - bright) < 0.025);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(extreme_values_do_not_saturate),
        cmocka_unit_test(a_sample_does_not_depend_on_its_batch_mates),
        cmocka_unit_test(every_instruction_set_rounds_alike),
        cmocka_unit_test(winograd_in_int8_keeps_dim_tiles_fine),
        cmocka_unit_test(a_pointwise_layer_keeps_dim_pixels_fine),
    };
    return run_for_each_isa(tests, LW_COUNT(tests));
}
