/* Quantised models' ops, whose operands are bytes, against the reference on floats. */
#include <math.h>

#include "tests/kernels/harness.h"

static lw_levels random_levels(void)
{
    return (lw_levels){*random_floats(1, 0.01F, 0.03F), (float)-random_between(0, UINT8_MAX)};
}

static lw_activation quantising(lw_levels levels)
{
    return (lw_activation){LW_QUANTISE, levels.scale, levels.low};
}

static float *random_on_levels(size_t count, lw_levels levels)
{
    float *values = test_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = levels.scale * (levels.low + (float)random_between(0, UINT8_MAX));
    return values;
}

static lw_op quantised_conv(const conv_case *c, lw_levels input, lw_levels output)
{
    lw_op op = make_conv(c);
    const size_t size = lw_filter_size(&op);
    const float step = 0.004F / sqrtf((float)size);
    float *weights = (float *)op.conv.weights;
    for (size_t i = 0; i < lw_conv_weight_count(&op); i++)
        weights[i] = step * (float)(i % size ? random_between(-INT8_MAX, INT8_MAX) : INT8_MAX);
    op.conv.input_levels = input;
    op.activation = quantising(output);
    return op;
}

static lw_op op_like(lw_op_kind kind, lw_shape shape, size_t inputs, lw_levels output)
{
    lw_op op = {.kind = kind,
                .input_count = inputs,
                .inputs = test_alloc(inputs, sizeof(lw_operand)),
                .output = {.shape = shape},
                .activation = quantising(output)};
    for (size_t i = 0; i < inputs; i++)
        op.inputs[i].shape = shape;
    return op;
}

static void *reformatted(const lw_cpu_backend *cpu, lw_operand operand, size_t units, bool widens,
                         const void *from)
{
    operand.shape.dims[0] *= (int64_t)units;
    void *to = test_alloc(lw_shape_count(&operand.shape), widens ? sizeof(float) : 1);
    cpu->base.reformat(&cpu->base, &operand, widens, from, to);
    return to;
}

static void store_as_bytes(lw_operand *operand, lw_levels levels)
{
    *operand = (lw_operand){LW_U8, operand->shape, NULL, LW_BYTE_LEVELS, levels};
}

/* A value that lies almost halfway between two levels may round to either. */
static void check_levels(const float *values, const float *expected, size_t count, float step,
                         const char *name)
{
    size_t flipped = 0;
    for (size_t i = 0; i < count; i++) {
        const float levels = fabsf(values[i] - expected[i]) / step;
        if (!(levels < 1.01F))
            fail_msg("%s: value %zu is %g, not %g", name, i, values[i], expected[i]);
        flipped += levels > 0.01F;
    }
    if (flipped > 1 + count / 200)
        fail_msg("%s: %zu of %zu values are a level off", name, flipped, count);
}

/* Runs an op with each of its operands as floats, and as bytes. */
static void check_in_every_form(const lw_cpu_backend *cpu, lw_op op, const lw_levels *levels,
                                const char *name)
{
    trial floats = {.ops = {op}, .op_count = 1, .units = (size_t)random_between(1, 2)};
    for (size_t i = 0; i < op.input_count; i++)
        floats.inputs[i] =
            random_on_levels(floats.units * lw_shape_count(&op.inputs[i].shape), levels[i]);
    const float *expected = run_reference(&floats);
    for (unsigned form = 0; form < 2U << op.input_count; form++) {
        trial t = floats;
        lw_operand inputs[2];
        t.ops->inputs = inputs;
        for (size_t i = 0; i < op.input_count; i++) {
            inputs[i] = op.inputs[i];
            if (form & 2U << i) {
                store_as_bytes(&inputs[i], levels[i]);
                t.inputs[i] = reformatted(cpu, inputs[i], t.units, false, floats.inputs[i]);
            }
        }
        if (form & 1)
            store_as_bytes(&t.ops->output, (lw_levels){op.activation.a, op.activation.b});
        const float *output = run_trial(&cpu->base, &t, (int)random_between(1, 3));
        check_levels(form & 1 ? reformatted(cpu, t.ops->output, t.units, true, output) : output,
                     expected, output_count(&t), op.activation.a,
                     test_text("%s, form %u", name, form));
    }
    free_test_memory();
}

static void convolutions_match(void **state)
{
    lw_cpu_backend cpu = backend_under_test(state);
    cpu.forced_tile = 1;
    for (uint64_t seed = 0; seed < 90; seed++) {
        seed_random(seed);
        const bool is_depthwise = seed % 3 == 0;
        const int64_t channels = random_between(2, 20) * (seed % 2 ? 4 : 1);
        conv_case c = {.side = random_between(5, 11),
                       .channels = channels,
                       .filters = is_depthwise ? channels : random_between(1, 100),
                       .size = 1 + 2 * random_between(is_depthwise, 1 + is_depthwise),
                       .stride = random_between(1, 2),
                       .groups = is_depthwise ? channels : 1,
                       .residual = seed % 5 == 0};
        c.pad = random_between(0, c.size / 2);
        const lw_levels levels[] = {random_levels(), random_levels()};
        check_in_every_form(&cpu, quantised_conv(&c, *levels, random_levels()), levels,
                            test_text("seed %d", (int)seed));
    }
}

static lw_shape random_image(void)
{
    return LW_SHAPE(1, random_between(3, 9), random_between(3, 9), random_between(1, 150));
}

static void sums_and_products_match(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    for (uint64_t seed = 0; seed < 20; seed++) {
        seed_random(seed);
        const lw_levels levels[] = {random_levels(), random_levels()};
        lw_op op = op_like(LW_OP_BINARY, random_image(), 2, random_levels());
        op.arithmetic = seed % 4 ? LW_ADD : LW_MULTIPLY;
        check_in_every_form(&cpu, op, levels, test_text("seed %d", (int)seed));
    }
}

static void lookups_match(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    for (uint64_t seed = 0; seed < 20; seed++) {
        seed_random(seed);
        const lw_levels output = random_levels();
        lw_op op = op_like(LW_OP_LOOKUP, random_image(), 1, output);
        op.lookup.levels = random_levels();
        op.lookup.table = random_on_levels(UINT8_MAX + 1, output);
        check_in_every_form(&cpu, op, &op.lookup.levels, test_text("seed %d", (int)seed));
    }
}

static void pools_match(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    for (uint64_t seed = 0; seed < 40; seed++) {
        seed_random(seed);
        const lw_levels levels = random_levels();
        const lw_shape image = random_image();
        lw_op op = op_like(LW_OP_POOL, image, 1, seed % 4 ? levels : random_levels());
        const lw_window window = {
            3, random_between(1, 2), 1, random_between(0, 1), random_between(0, 1), 0};
        op.pool = (lw_pooling){window, window, seed % 5 ? LW_REDUCE_MAX : LW_REDUCE_MEAN, true};
        settle_shape(&op, image.dims[3]);
        check_in_every_form(&cpu, op, &levels, test_text("seed %d", (int)seed));
    }
}

/* The rows between fused ops slide through small buffers. */
static void a_fused_block_gives_what_its_ops_give(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    for (int64_t stride = 1; stride <= 2; stride++) {
        seed_random((uint64_t)stride);
        const conv_case cases[] = {
            {.side = 60, .channels = 16, .filters = 72, .size = 1},
            {.side = 60,
             .channels = 72,
             .filters = 72,
             .size = 3,
             .stride = stride,
             .pad = 1,
             .groups = 72},
            {.side = 60 / stride, .channels = 72, .filters = 24, .size = 1},
        };
        lw_levels levels = random_levels();
        const float *values = random_on_levels((size_t)2 * 60 * 60 * 16, levels);
        trial block = {.op_count = LW_COUNT(cases), .units = 2, .inputs = {values}};
        for (size_t i = 0; i < block.op_count; i++) {
            const lw_levels input = levels;
            levels = random_levels();
            block.ops[i] = quantised_conv(&cases[i], input, levels);
            values = run_reference(
                &(trial){.ops = {block.ops[i]}, .op_count = 1, .units = 2, .inputs = {values}});
        }
        for (int workers = 1; workers <= 3; workers += 2)
            check_levels(run_trial(&cpu.base, &block, workers), values, output_count(&block),
                         levels.scale, "expand, depthwise, project");
        free_test_memory();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_match),
        cmocka_unit_test(sums_and_products_match),
        cmocka_unit_test(lookups_match),
        cmocka_unit_test(pools_match),
        cmocka_unit_test(a_fused_block_gives_what_its_ops_give),
    };
    return run_for_each_isa(tests, LW_COUNT(tests));
}
