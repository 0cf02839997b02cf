/* Attention, strided GEMMs, norms and joins against the reference, in each precision. */
#include <math.h>

#include "tests/kernels/harness.h"

static const struct {
    lw_precision precision;
    double tolerance;
} formats[] = {{LW_FP32, 1e-5}, {LW_INT16, 3e-3}, {LW_FULL_INT8, 5e-2}};

/* Dense, with the three axes in a random order in memory. */
static lw_matrices random_layout(size_t count, size_t rows, size_t columns, lw_operand *operand)
{
    const size_t sizes[] = {count, rows, columns};
    const size_t first = (size_t)random_between(0, 2);
    const size_t turn = (size_t)random_between(1, 2);
    size_t steps[3];
    for (size_t i = 0, step = 1; i < 3; step *= sizes[(first + i++ * turn) % 3])
        steps[(first + i * turn) % 3] = step;
    size_t *origins = test_alloc(count, sizeof *origins);
    for (size_t i = 0; i < count; i++)
        origins[i] = i * steps[0];
    operand->shape = LW_SHAPE((int64_t)(count * rows * columns));
    return (lw_matrices){origins, rows, columns, steps[1], steps[2]};
}

static size_t random_side(int64_t longest)
{
    return (size_t)random_between(1, random_between(0, 3) ? longest : 5);
}

static void check_in_each_format(void **state, lw_op op, int seed)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    assert_ok(lw_op_infer(&op, &last_error));
    trial t = {.ops = {op}, .op_count = 1, .units = (size_t)random_between(1, 2)};
    randomise_inputs(&t, -1, 1);
    const size_t count = op.kind == LW_OP_GEMM || op.kind == LW_OP_ATTENTION ? 3 : 1;
    for (size_t i = 0; i < count; i++) {
        t.ops->knobs.precision = formats[i].precision;
        check_trial(&cpu.base, &t, formats[i].tolerance,
                    test_text("%s %d in %s", lw_op_info_of(&op)->name, seed,
                              lw_precision_name(formats[i].precision)));
    }
    free_test_memory();
}

static void strided_gemms_match(void **state)
{
    for (int seed = 0; seed < 24; seed++) {
        seed_random((uint64_t)seed);
        const size_t count = random_side(2);
        const size_t rows = random_side(110);
        const size_t depth = random_side(seed % 8 ? 70 : 1200);
        const size_t columns = random_side(seed % 8 == 1 ? 300 : 50);
        lw_operand operands[3] = {{0}};
        const lw_matrices inputs[] = {random_layout(count, rows, depth, &operands[0]),
                                      random_layout(count, depth, columns, &operands[1])};
        const lw_matrices result = random_layout(count, rows, columns, &operands[2]);
        check_in_each_format(state,
                             (lw_op){LW_OP_GEMM, 2, operands,
                                     .products = {count, 0.3F, .inputs = inputs, .result = result}},
                             seed);
    }
}

/* Whole blocks of keys are hidden from some queries, and all keys from the last. */
static void add_masks(lw_op *op, lw_matrices *masks)
{
    const size_t queries = op->products.result.rows;
    const size_t keys = op->products.inputs[LW_KEYS].rows;
    for (size_t i = 0; i < 2; i++)
        masks[i] = random_layout(op->products.count, queries, keys, &op->inputs[op->input_count++]);
    lw_operand *bools = &op->inputs[LW_FIRST_MASK + 1];
    uint8_t *is_hidden = test_alloc(lw_shape_count(&bools->shape), 1);
    for (size_t i = 0; i < op->products.count * queries * keys; i++)
        is_hidden[lw_matrix_index(&masks[1], i / keys / queries, i / keys % queries, i % keys)] =
            i % keys * queries < (i / keys % queries + 1) * keys;
    *bools = (lw_operand){LW_BOOL, bools->shape, .data = is_hidden};
    op->products.fills[1].when = op->products.zeroes_nan = true;
    op->products.fills[1].value = -INFINITY;
}

static void attention_matches(void **state)
{
    for (int seed = 0; seed < 18; seed++) {
        seed_random((uint64_t)seed);
        const size_t heads = random_side(2);
        const size_t queries = seed < 4 ? 26 : random_side(110);
        const size_t keys = seed < 4 ? 801 : random_side(70);
        const size_t depth = seed < 4 ? 25 : random_side(70);
        const size_t width = random_side(40);
        lw_operand operands[LW_MOST_STRIDED_INPUTS] = {{0}};
        lw_matrices inputs[LW_MOST_STRIDED_INPUTS] = {
            random_layout(heads, queries, depth, &operands[LW_QUERIES]),
            random_layout(heads, keys, depth, &operands[LW_KEYS]),
            random_layout(heads, keys, width, &operands[LW_VALUES])};
        lw_op op = {LW_OP_ATTENTION, LW_FIRST_MASK, operands,
                    .products = {heads, 0.7F, .inputs = inputs,
                                 .result = random_layout(heads, queries, width, &(lw_operand){0})}};
        if (seed % 2)
            add_masks(&op, inputs + LW_FIRST_MASK);
        check_in_each_format(state, op, seed);
    }
}

static void layer_norms_match(void **state)
{
    for (int seed = 0; seed < 20; seed++) {
        seed_random((uint64_t)seed);
        const size_t length = random_side(150);
        lw_op op = {LW_OP_LAYER_NORM, 1,
                    &(lw_operand){.shape = LW_SHAPE(random_between(1, 70), (int64_t)length, 1)},
                    .layer_norm = {seed % 2, .epsilon = 1e-2F}};
        if (seed % 3)
            op.layer_norm.affine =
                (lw_batch_norm){random_floats(length, -1, 1), random_floats(length, -1, 1)};
        op.activation.function = seed % 5 ? LW_IDENTITY : LW_SILU;
        check_in_each_format(state, op, seed);
    }
}

static void rotary_embeddings_match(void **state)
{
    for (int seed = 0; seed < 8; seed++) {
        seed_random((uint64_t)seed);
        const int64_t distance = seed % 2 ? 1 : random_between(2, 20);
        const lw_operand angles = {.shape =
                                       LW_SHAPE(seed % 3 ? 5 : 1, seed % 3 ? 1 : 3, 6 * distance)};
        lw_operand operands[] = {{.shape = LW_SHAPE(5, 3, 6 * distance)}, angles, angles};
        check_in_each_format(
            state, (lw_op){LW_OP_ROTARY, 3, operands, .pair_distance = (size_t)distance}, seed);
    }
}

static void joins_match(void **state)
{
    enum { PARTS = 3, HEIGHT = 5, WIDTH = 7, IMAGE = 400 };
    for (int seed = 0; seed < 8; seed++) {
        seed_random((uint64_t)seed);
        lw_image_part parts[PARTS];
        lw_operand operands[PARTS];
        size_t offsets[PARTS][HEIGHT + WIDTH];
        for (size_t i = 0; i < PARTS; i++) {
            for (size_t k = 0; k < HEIGHT + WIDTH; k++)
                offsets[i][k] = (size_t)random_between(0, IMAGE / 4);
            parts[i] = (lw_image_part){offsets[i], offsets[i] + HEIGHT, random_side(50),
                                       (size_t)random_between(1, 2)};
            operands[i] = (lw_operand){.shape = LW_SHAPE(2, IMAGE)};
        }
        check_in_each_format(
            state, (lw_op){LW_OP_JOIN, PARTS, operands, .joining = {HEIGHT, WIDTH, parts}}, seed);
    }
}

/* The error of a rotated layer is that of int8 on inputs without outliers. */
static void dense_layers_withstand_outliers(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    for (int64_t channels = 64; channels < 300; channels += 77) {
        trial t = {.ops = {make_conv(&(conv_case){"dense", 1, channels, 21, .size = 1})},
                   .op_count = 1,
                   .units = 9};
        lw_op *op = t.ops;
        op->activation.function = LW_IDENTITY;
        op->knobs.precision = channels % 2 ? LW_FULL_INT8 : LW_INT8;
        randomise_inputs(&t, -1, 1);
        for (size_t i = 5; i < t.units * lw_shape_count(&op->inputs->shape); i += (size_t)channels)
            ((float *)t.inputs[0])[i] *= 200;
        for (size_t i = 5; i < lw_conv_weight_count(op); i += (size_t)channels)
            ((float *)op->conv.weights)[i] /= 200;
        check_trial(&cpu.base, &t, 0.03, test_text("%d channels", (int)channels));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strided_gemms_match), cmocka_unit_test(attention_matches),
        cmocka_unit_test(layer_norms_match),   cmocka_unit_test(rotary_embeddings_match),
        cmocka_unit_test(joins_match),         cmocka_unit_test(dense_layers_withstand_outliers),
    };
    return run_for_each_isa(tests, LW_COUNT(tests));
}
