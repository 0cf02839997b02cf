/* Choosing a microkernel, and quantising and packing weights as its row asks. */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/tensor.h"
#include "tensor_ops/cpu/gemm/gemm.h"

const lw_microkernel *lw_microkernel_choose(const lw_microkernel *table, lw_precision precision,
                                            unsigned features)
{
    for (const lw_microkernel *row = table; row->name; row++)
        if (row->precision == precision && !(row->needs & ~features))
            return row;
    return NULL;
}

const lw_microkernel *lw_microkernel_choose_full_int8(const lw_microkernel *table,
                                                      unsigned features)
{
    const lw_microkernel *row = lw_microkernel_choose(table, LW_INT8, features);
    while (row && row->short_sums)
        row = lw_microkernel_choose(row + 1, LW_INT8, features);
    return row;
}

lw_packed lw_packed_layout(const lw_microkernel *microkernel, size_t depth, size_t columns)
{
    const lw_microkernel *m = microkernel;
    assert(m->nr <= LW_MAX_PANEL && lw_panel_width(m->min_nr, m->nr) == m->min_nr);
    assert(m->precision != LW_FP32 || (m->kr == 1 && !m->pads_depth));
    assert(!m->short_sums || (m->kr == 4 && m->pads_depth));
    depth = lw_round_up(depth, m->pads_depth ? m->unroll : 1);
    return (lw_packed){.microkernel = m,
                       .depth = depth,
                       .depth_block = lw_round_up(lw_even_block(depth, m->kc), m->unroll),
                       .columns = columns,
                       .padded_columns = lw_round_up(columns, m->min_nr)};
}

size_t lw_packed_bytes(const lw_packed *matrix)
{
    return lw_size_mul(matrix->depth * lw_word_bytes(matrix->microkernel), matrix->padded_columns);
}

lw_packed *lw_packed_create(lw_pool *pool, const lw_packed *layout, size_t count)
{
    const size_t bytes = lw_packed_bytes(layout);
    const size_t floats =
        layout->microkernel->precision == LW_FP32 ? 0 : 2 * layout->padded_columns;
    lw_packed *matrices = lw_pool_alloc(pool, count, sizeof *matrices);
    char *words = lw_pool_alloc(pool, count, bytes);
    float *scales_and_sums = lw_pool_alloc(pool, count, floats * sizeof(float));
    if (!matrices || !words || !scales_and_sums)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        matrices[i] = *layout;
        matrices[i].words = words + i * bytes;
        if (floats > 0) {
            matrices[i].scales = scales_and_sums + i * floats;
            matrices[i].sums = matrices[i].scales + layout->padded_columns;
        }
    }
    return matrices;
}

size_t lw_packed_height(const lw_packed *matrix)
{
    return matrix->depth * matrix->microkernel->kr;
}

size_t lw_packed_panel_width(const lw_packed *matrix, size_t column)
{
    return lw_panel_width(matrix->padded_columns - column, matrix->microkernel->nr);
}

/* Rounds to nearest, in a form that vectorises on any CPU. */
static float rounded(float value)
{
    return (value + 0x1.8p23F) - 0x1.8p23F;
}

/* A panel of real weights, and what each column is multiplied by to be stored. */
typedef struct panel {
    const lw_packed *matrix;
    const float *values;
    size_t width, height;
    float gains[LW_MAX_PANEL];
} panel;

/*
 * Rounds row `k` of an int8 panel. Activations after a ReLU have a positive mean, which multiplies
 * the sum of a column's rounding errors. Feeding an eighth of `errors` back keeps that sum small.
 */
static void round_int8_row(const panel *p, size_t k, float *restrict errors, float *restrict levels)
{
    const float limit = p->matrix->microkernel->weight_limit;
    const float *values = p->values + k * p->width;
    for (size_t c = 0, width = p->width; c < width; c++) {
        const float exact = values[c] * p->gains[c];
        const int feeds_back = (exact != 0) & (fabsf(exact) < limit - 1); /* no branch */
        levels[c] = rounded(exact + (float)feeds_back * 0.125F * errors[c]);
        errors[c] += exact - levels[c];
    }
}

/*
 * The worst short sum in each column, as a share of what 16 bits hold. Each half of a word has a
 * sum of its own, over `unroll` words. Activations reach 255, so the positive weights in such a sum
 * may add up to 128, and so may the negative ones.
 */
static void measure_int8_load(const panel *p, float *loads)
{
    const size_t group = 4 * p->matrix->microkernel->unroll;
    float errors[LW_MAX_PANEL] = {0};
    for (size_t start = 0; start < p->height; start += group) {
        float net[2][LW_MAX_PANEL] = {{0}};
        float gross[2][LW_MAX_PANEL] = {{0}};
        for (size_t k = start; k < start + group; k++) {
            float levels[LW_MAX_PANEL];
            round_int8_row(p, k, errors, levels);
            for (size_t c = 0; c < p->width; c++) {
                net[k / 2 % 2][c] += levels[c];
                gross[k / 2 % 2][c] += fabsf(levels[c]);
            }
        }
        for (size_t half = 0; half < 2; half++)
            for (size_t c = 0; c < p->width; c++)
                loads[c] = LW_MAX((gross[half][c] + fabsf(net[half][c])) / 2 / 128, loads[c]);
    }
}

/* Rounding changes the sums, so the gains are reduced until the rounded weights fit. */
static void fit_int8(panel *p)
{
    for (bool fits = false; !fits;) {
        float loads[LW_MAX_PANEL] = {0};
        measure_int8_load(p, loads);
        fits = true;
        for (size_t c = 0; c < p->width; c++) {
            if (loads[c] > 1) {
                p->gains[c] *= 0.99F / loads[c];
                fits = false;
            }
        }
    }
}

/* A block of depth must fit 32 bits even if every input is `limit`, with its weight's sign. */
static void fit_int16(panel *p, float limit)
{
    const size_t block = p->matrix->microkernel->kr * p->matrix->depth_block;
    const float room = 0.999F * 0x1p31F / limit - (float)block / 2; /* less what rounding adds */
    for (size_t start = 0; start < p->height; start += block) {
        float gross[LW_MAX_PANEL] = {0};
        for (size_t k = start; k < LW_MIN(start + block, p->height); k++)
            for (size_t c = 0; c < p->width; c++)
                gross[c] += fabsf(p->values[k * p->width + c]);
        for (size_t c = 0; c < p->width; c++)
            if (gross[c] * p->gains[c] > room)
                p->gains[c] = room / gross[c];
    }
}

/* Within a few roundings of a float, so a small number never passes for 0. */
static bool is_whole(float x)
{
    return fabsf(x - rounded(x)) <= 1.2e-6F * fabsf(x);
}

/*
 * Weights that lie on levels come as floats. This finds the gain that makes a column whole numbers
 * again, by trying each level for its largest weight. 0 if there is none.
 */
static float gain_to_levels(const panel *p, size_t c, float largest)
{
    const int most = (int)LW_MIN(p->matrix->microkernel->weight_limit, UINT8_MAX);
    for (int top = 1; top <= most; top++) {
        const float gain = (float)top / largest;
        size_t k = 0;
        while (k < p->height && is_whole(p->values[k * p->width + c] * gain))
            k++;
        if (k == p->height)
            return gain;
    }
    return 0;
}

/* The tuner rounds weights against its samples. Such a column keeps its levels, if they are fine
 * and fit. */
static void keep_fine_levels(panel *p, const float *largest)
{
    panel on_levels = *p;
    bool has_any = false;
    for (size_t c = 0; c < p->width; c++) {
        const float gain = p->gains[c] > 0 ? gain_to_levels(p, c, largest[c]) : 0;
        on_levels.gains[c] = 2 * gain > p->gains[c] ? gain : 0;
        has_any |= on_levels.gains[c] > 0;
    }
    float loads[LW_MAX_PANEL] = {0};
    if (has_any && p->matrix->microkernel->short_sums)
        measure_int8_load(&on_levels, loads);
    for (size_t c = 0; c < p->width; c++)
        if (on_levels.gains[c] > 0 && loads[c] <= 1)
            p->gains[c] = on_levels.gains[c];
}

/* A column that has no levels, although it is asked to keep them, gets a gain of NaN. */
static panel choose_gains(const lw_packed *matrix, size_t column, const float *values,
                          float input_limit)
{
    const lw_microkernel *microkernel = matrix->microkernel;
    panel p = {
        matrix, values, lw_packed_panel_width(matrix, column), lw_packed_height(matrix), {0}};
    float largest[LW_MAX_PANEL] = {0};
    for (size_t k = 0; k < p.height; k++)
        for (size_t c = 0; c < p.width; c++)
            largest[c] = LW_MAX(fabsf(values[k * p.width + c]), largest[c]);
    for (size_t c = 0; c < p.width; c++)
        p.gains[c] = largest[c] > 1e-30F ? microkernel->weight_limit / largest[c] : 0;
    for (size_t c = 0; matrix->keeps_levels && c < p.width; c++) {
        const float gain = p.gains[c] > 0 ? gain_to_levels(&p, c, largest[c]) : 0;
        p.gains[c] = gain > 0 || largest[c] == 0 ? gain : NAN;
    }
    if (matrix->keeps_levels)
        return p;
    if (microkernel->short_sums)
        fit_int8(&p);
    if (microkernel->precision == LW_INT8)
        keep_fine_levels(&p, largest);
    if (microkernel->precision == LW_INT16)
        fit_int16(&p, input_limit);
    return p;
}

bool lw_panel_has_levels(const lw_packed *matrix, size_t column, const float *values)
{
    lw_packed keeping = *matrix;
    keeping.keeps_levels = true;
    const panel p = choose_gains(&keeping, column, values, 0);
    float loads[LW_MAX_PANEL] = {0};
    bool has_levels = true;
    for (size_t c = 0; c < p.width; c++)
        has_levels &= !isnan(p.gains[c]);
    if (has_levels && matrix->microkernel->short_sums)
        measure_int8_load(&p, loads);
    for (size_t c = 0; c < p.width; c++)
        has_levels &= loads[c] <= 1;
    return has_levels;
}

size_t lw_sum_int8_levels(const lw_packed *matrix, size_t column, const float *values, double *sum)
{
    const size_t width = lw_packed_panel_width(matrix, column);
    const size_t height = lw_packed_height(matrix);
    const float *scales = matrix->scales + column;
    float gains[LW_MAX_PANEL];
    float squares[LW_MAX_PANEL] = {0};
    float used[LW_MAX_PANEL] = {0};
    for (size_t c = 0; c < width; c++)
        gains[c] = scales[c] > 0 ? 1 / scales[c] : 0;
    for (size_t k = 0; k < height; k++) {
        for (size_t c = 0; c < width; c++) {
            const float level = values[k * width + c] * gains[c];
            squares[c] += level * level;
            used[c] += level != 0 ? 1 : 0;
        }
    }
    size_t columns = 0;
    for (size_t c = 0; c < width; c++) {
        *sum += sqrtf(squares[c] / LW_MAX(used[c], 1));
        columns += gains[c] > 0;
    }
    return columns;
}

/* Stores row `k` of an int8 panel, in which a column's values are `kr` apart. */
static void store_int8_row(const panel *p, size_t k, float *errors, float *sums, int8_t *to)
{
    const size_t kr = p->matrix->microkernel->kr;
    const size_t width = p->width;
    float levels[LW_MAX_PANEL];
    round_int8_row(p, k, errors, levels);
    for (size_t c = 0; c < width; c++) {
        to[c * kr] = (int8_t)levels[c];
        sums[c] += levels[c];
    }
}

/* The same for int16 and fp16. */
static void store_16_bit_row(const panel *p, size_t k, int16_t *to)
{
    const lw_microkernel *microkernel = p->matrix->microkernel;
    float scaled[LW_MAX_PANEL];
    int16_t bits[LW_MAX_PANEL];
    for (size_t c = 0; c < p->width; c++) {
        scaled[c] = p->values[k * p->width + c] * p->gains[c];
        bits[c] = (int16_t)rounded(scaled[c]);
    }
    if (microkernel->precision == LW_FP16)
        lw_convert(LW_F32, scaled, p->width, LW_F16, bits);
    for (size_t c = 0; c < p->width; c++)
        to[c * microkernel->kr] = bits[c];
}

void lw_pack_panel(const lw_packed *matrix, size_t column, const float *values, float input_limit)
{
    const lw_microkernel *microkernel = matrix->microkernel;
    const size_t width = lw_packed_panel_width(matrix, column);
    if (microkernel->precision == LW_FP32) {
        for (size_t word = 0; word < matrix->depth; word += matrix->depth_block)
            memcpy(lw_word_address(matrix, word, column, width), values + word * width,
                   LW_MIN(matrix->depth_block, matrix->depth - word) * width * sizeof *values);
        return;
    }
    const panel p = choose_gains(matrix, column, values, input_limit);
    for (size_t c = 0; c < width; c++)
        matrix->scales[column + c] = p.gains[c] > 0 ? 1 / p.gains[c] : 0;
    float errors[LW_MAX_PANEL] = {0};
    for (size_t word = 0, k = 0; word < matrix->depth; word++) {
        void *to = lw_word_address(matrix, word, column, width);
        for (size_t i = 0; i < microkernel->kr; i++, k++) {
            if (microkernel->precision == LW_INT8)
                store_int8_row(&p, k, errors, matrix->sums + column, (int8_t *)to + i);
            else
                store_16_bit_row(&p, k, (int16_t *)to + i);
        }
    }
}

void lw_pack_floats(const lw_packed *matrix, const float *from, size_t row_step, size_t column_step,
                    float factor, float *scratch)
{
    for (size_t first = 0, width = 0; first < matrix->columns; first += width) {
        width = lw_packed_panel_width(matrix, first);
        const size_t filled = LW_MIN(width, matrix->columns - first);
        for (size_t k = 0; k < matrix->depth; k++) {
            const float *row = from + k * row_step + first * column_step;
            float *to = scratch + k * width;
            if (column_step == 1 && factor == 1)
                memcpy(to, row, filled * sizeof *to);
            else
                for (size_t j = 0; j < filled; j++)
                    to[j] = factor * row[j * column_step];
            for (size_t j = filled; j < width; j++)
                to[j] = 0;
        }
        matrix->microkernel->pack(matrix, first, scratch, 0);
    }
}
