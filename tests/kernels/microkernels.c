/* Every row of the GEMM table, on integer operands. Sums stay below 2^24, so floats hold them. */
#include <math.h>

#include "tests/kernels/harness.h"

typedef struct problem {
    const lw_microkernel *microkernel;
    int int8_shift;
    size_t rows, columns, depth; /* the depth is in words */
} problem;

typedef struct operands {
    lw_packed *packed;
    size_t height;
    int64_t *weights; /* [height][padded columns] */
    int64_t *inputs;  /* [rows][height] */
    char *stored_inputs;
} operands;

/* Each column starts with the row's limit, and the rest cannot overflow, so its scale is 1. */
static int64_t random_weight(const lw_microkernel *m, size_t k)
{
    const int64_t most = m->precision == LW_INT8 && !m->short_sums ? (int64_t)m->weight_limit : 16;
    if (k == 0 && m->precision != LW_FP32)
        return (int64_t)m->weight_limit * (2 * random_between(0, 1) - 1);
    return m->short_sums && k < m->kr * m->unroll ? 0 : random_between(-most, most);
}

static int64_t random_input(const problem *p, size_t k)
{
    if (p->microkernel->precision == LW_INT8)
        return random_between(0, UINT8_MAX) + p->int8_shift;
    return k == 0 || p->microkernel->precision == LW_FP16 ? random_between(-30, 30)
                                                          : random_between(-8191, 8191);
}

static operands make_operands(const problem *p, lw_pool *pool)
{
    static const lw_dtype types[] = {
        [LW_FP32] = LW_F32, [LW_FP16] = LW_F16, [LW_INT16] = LW_I16, [LW_INT8] = LW_I8};
    const lw_microkernel *m = p->microkernel;
    const lw_packed layout = lw_packed_layout(m, p->depth, p->columns);
    operands o = {lw_packed_create(pool, &layout, 1), .height = lw_packed_height(&layout)};
    o.weights = test_alloc(o.height * layout.padded_columns, sizeof *o.weights);
    float *panel = test_alloc(o.height * m->nr, sizeof *panel);
    for (size_t first = 0, width = 0; first < p->columns; first += width) {
        width = lw_packed_panel_width(&layout, first);
        for (size_t i = 0; i < o.height * width; i++) {
            const size_t k = i / width;
            const size_t column = first + i % width;
            const int64_t weight = column < p->columns ? random_weight(m, k) : 0;
            o.weights[k * layout.padded_columns + column] = weight;
            panel[i] = (float)weight;
        }
        m->pack(o.packed, first, panel, 8191);
    }
    o.inputs = test_alloc(p->rows * o.height, sizeof *o.inputs);
    o.stored_inputs = test_alloc(p->rows * o.height, lw_format_bytes(m->precision));
    for (size_t i = 0; i < p->rows * o.height; i++)
        o.inputs[i] = random_input(p, i % o.height);
    lw_convert(LW_I64, o.inputs, p->rows * o.height, types[m->precision], o.stored_inputs);
    return o;
}

/* Only an indexed GEMM has scales and zero points. */
static void quantise_rows(const problem *p, bool indexed, lw_gemm *gemm)
{
    const lw_precision format = p->microkernel->precision;
    float *scales = test_alloc(p->rows, sizeof *scales);
    float *zeros = test_alloc(p->rows, sizeof *zeros);
    gemm->shares_quantiser = indexed && random_between(0, 1);
    for (size_t row = 0; row < p->rows; row++) {
        scales[row] = indexed && format != LW_FP32 && row % 2 == 0 ? -1 : 1;
        zeros[row] = indexed && format == LW_INT8 ? (float)random_input(p, 0) : 0;
    }
    gemm->row_scales = scales;
    gemm->row_zeros = zeros;
}

/* Gives the call a bias, an addend and a clamp. */
static void make_indexed(const problem *p, lw_gemm *gemm)
{
    const size_t outputs = p->rows * gemm->output_pitch;
    const char **starts = test_alloc(p->rows, sizeof *starts);
    int32_t *offsets = test_alloc(gemm->weights->depth, sizeof *offsets);
    float *terms = random_floats(2 * outputs, -1000, 1000);
    for (size_t row = 0; row < p->rows; row++)
        starts[row] = gemm->input + row * gemm->input_pitch;
    for (size_t k = 0; k < gemm->weights->depth; k++)
        offsets[k] = (int32_t)(k * lw_word_bytes(p->microkernel));
    for (size_t i = 0; i < 2 * outputs; i++)
        terms[i] = rintf(terms[i]);
    gemm->row_starts = starts;
    gemm->offsets = offsets;
    gemm->epilogue =
        (lw_epilogue){terms, random_between(0, 1) ? terms + outputs : NULL, -3e5F, INFINITY};
}

static float expected_output(const operands *o, const lw_gemm *gemm, size_t row, size_t j)
{
    const size_t quantiser = gemm->shares_quantiser ? 0 : row;
    const int64_t zero = (int64_t)gemm->row_zeros[quantiser];
    int64_t sum = 0;
    for (size_t k = 0; k < o->height; k++)
        sum += (o->inputs[row * o->height + k] - zero) *
               o->weights[k * o->packed->padded_columns + gemm->first_column + j];
    if (!gemm->row_starts)
        return (float)sum;
    const lw_epilogue *last = &gemm->epilogue;
    const float addend = last->addend ? last->addend[row * gemm->output_pitch + j] : 0;
    return fmaxf((float)sum * gemm->row_scales[quantiser] + last->bias[j] + addend, last->low);
}

static void check_problem(problem p, bool indexed)
{
    const float untouched = 0.5F;
    const lw_microkernel *m = p.microkernel;
    lw_pool pool = {0};
    const operands o = make_operands(&p, &pool);
    lw_gemm gemm = {.weights = o.packed,
                    .rows = p.rows,
                    .first_column = p.columns > m->nr && random_between(0, 1) ? m->nr : 0,
                    .end_column = p.columns,
                    .output_pitch = o.packed->padded_columns + 1,
                    .input = o.stored_inputs,
                    .input_pitch = o.packed->depth * lw_word_bytes(m)};
    const size_t outputs = (p.rows + 1) * gemm.output_pitch;
    gemm.output = random_floats(outputs, untouched, untouched);
    quantise_rows(&p, indexed, &gemm);
    if (indexed)
        make_indexed(&p, &gemm);
    lw_gemm_run(&gemm);
    for (size_t i = 0; i < outputs; i++) {
        const size_t row = i / gemm.output_pitch;
        const size_t j = i % gemm.output_pitch;
        const size_t column = gemm.first_column + j;
        const bool is_output = row < p.rows && column < p.columns;
        const bool may_change = !indexed && row < p.rows && column < o.packed->padded_columns;
        const float expected = is_output ? expected_output(&o, &gemm, row, j) : untouched;
        if (is_output && !indexed && m->precision == LW_INT8)
            lw_convert(LW_I32, &(float){gemm.output[i]}, 1, LW_F32, &gemm.output[i]);
        if (gemm.output[i] != expected && (is_output || !may_change))
            fail_msg("%s, %s, %zux%zux%zu: [%zu, %zu] is %.1f, not %.1f", m->name,
                     indexed ? "indexed" : "strided", p.rows, p.columns, p.depth, row, column,
                     gemm.output[i], expected);
    }
    lw_pool_release(&pool);
    free_test_memory();
}

static void check_both_forms(problem p)
{
    check_problem(p, true);
    if (p.microkernel->run_strided &&
        (p.microkernel->precision != LW_INT8 || p.depth <= p.microkernel->kc))
        check_problem(p, false);
}

static void every_row_is_exact_with_every_remainder(void **state)
{
    const lw_isa *isa = backend_under_test(state).isa;
    seed_random(1);
    for (const lw_microkernel *m = isa->microkernels; m->name; m++) {
        if (m->needs & ~lw_cpu_features())
            continue;
        for (size_t rows = 1; rows <= 3 * m->mr; rows++)
            for (size_t columns = 1; columns <= 2 * m->nr + 1; columns++)
                check_both_forms((problem){m, isa->int8_shift, rows, columns,
                                           (size_t)random_between(1, 3 * (int64_t)m->unroll)});
        for (size_t depth = m->kc; depth <= m->kc + m->unroll; depth++)
            check_both_forms((problem){m, isa->int8_shift, m->mr + 1, 2 * m->nr - 1, depth});
    }
}

static void the_first_row_that_the_cpu_can_run_is_chosen(void **state)
{
    const lw_cpu_backend cpu = backend_under_test(state);
    for (int precision = LW_FP32; precision <= LW_INT8; precision++)
        assert_true(cpu.gemm[precision] ? (int)cpu.gemm[precision]->precision == precision
                                        : precision == LW_FP16);
    assert_ptr_equal(lw_microkernel_choose(odd_microkernels, LW_FP32, ~0U), &odd_microkernels[0]);
    assert_ptr_equal(lw_microkernel_choose(odd_microkernels, LW_FP32, 0), &odd_microkernels[1]);
    assert_null(lw_microkernel_choose(odd_microkernels, LW_FP16, ~0U));
}

static void the_choice_of_algorithm_follows_the_rows(void **state)
{
    lw_cpu_backend cpu = backend_under_test(state);
    lw_op op =
        make_conv(&(conv_case){.side = 32, .channels = 64, .filters = 64, .size = 3, .pad = 1});
    op.knobs.precision = LW_INT8;
    lw_microkernel int8 = *cpu.gemm[LW_INT8];
    lw_microkernel int16 = *cpu.gemm[LW_INT16];
    cpu.gemm[LW_INT8] = &int8;
    cpu.gemm[LW_INT16] = &int16;
    int8.macs_per_cycle = 1000;
    assert_int_equal(cpu.base.choose(&cpu.base, &op, 8).precision, LW_INT8);
    int8.macs_per_cycle = 1;
    assert_int_equal(cpu.base.choose(&cpu.base, &op, 8).precision, LW_INT16);
    int16.run_strided = NULL;
    assert_int_not_equal(cpu.base.choose(&cpu.base, &op, 8).precision, LW_INT16);
    free_test_memory();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_is_exact_with_every_remainder),
        cmocka_unit_test(the_first_row_that_the_cpu_can_run_is_chosen),
        cmocka_unit_test(the_choice_of_algorithm_follows_the_rows),
    };
    return run_for_each_isa(tests, LW_COUNT(tests));
}
