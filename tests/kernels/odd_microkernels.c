/*
 * Scalar microkernels whose tiles, words and weight ranges are unlike the template's. Every kernel
 * test runs through them too, which shows that the callers take all of those from the row.
 */
#include <string.h>

#include "tests/kernels/harness.h"

static double load(lw_precision precision, const char *word, size_t i, bool is_input)
{
    float real = 0;
    int16_t pair = 0;
    if (precision == LW_INT8)
        return is_input ? ((const uint8_t *)word)[i] : ((const int8_t *)word)[i];
    if (precision == LW_INT16)
        memcpy(&pair, word + i * sizeof pair, sizeof pair);
    else
        memcpy(&real, word + i * sizeof real, sizeof real);
    return (double)real + pair;
}

static double dot(const lw_gemm *gemm, size_t row, size_t column)
{
    const lw_packed *weights = gemm->weights;
    const lw_microkernel *m = weights->microkernel;
    const size_t bytes = lw_word_bytes(m);
    size_t panel = column / m->nr * m->nr;
    while (column >= panel + lw_packed_panel_width(weights, panel))
        panel += lw_packed_panel_width(weights, panel);
    const size_t width = lw_packed_panel_width(weights, panel);

    double sum = 0;
    for (size_t start = 0; start < weights->depth; start += weights->depth_block) {
        const size_t depth = LW_MIN(weights->depth_block, weights->depth - start);
        const char *word =
            weights->words +
            (start * weights->padded_columns + panel * depth + column - panel) * bytes;
        for (size_t k = start; k < start + depth; k++, word += width * bytes) {
            const char *input = gemm->row_starts
                                    ? gemm->row_starts[row] + gemm->offsets[k]
                                    : gemm->input + row * gemm->input_pitch + k * bytes;
            for (size_t i = 0; i < m->kr; i++)
                sum += load(m->precision, input, i, true) * load(m->precision, word, i, false);
        }
    }
    return sum;
}

static void run_indexed(const lw_gemm *gemm)
{
    const lw_packed *weights = gemm->weights;
    const lw_epilogue *last = &gemm->epilogue;
    for (size_t row = 0; row < gemm->rows; row++) {
        for (size_t column = gemm->first_column; column < gemm->end_column; column++) {
            const size_t at = row * gemm->output_pitch + column - gemm->first_column;
            double value = dot(gemm, row, column);
            if (weights->microkernel->precision == LW_INT8)
                value -= (double)gemm->row_zeros[gemm->shares_quantiser ? 0 : row] *
                         weights->sums[column];
            if (weights->scales)
                value *= (double)weights->scales[column] *
                         gemm->row_scales[gemm->shares_quantiser ? 0 : row];
            value += last->bias[column - gemm->first_column];
            value += last->addend ? last->addend[at] : 0;
            gemm->output[at] = value < last->low    ? last->low
                               : value > last->high ? last->high
                                                    : (float)value;
        }
    }
}

/* It writes the padding columns, as a vector kernel would. */
static void run_strided(const lw_gemm *gemm)
{
    const lw_packed *weights = gemm->weights;
    const size_t end = lw_round_up(gemm->end_column, weights->microkernel->min_nr);
    for (size_t row = 0; row < gemm->rows; row++)
        for (size_t column = gemm->first_column; column < end; column++)
            gemm->output[row * gemm->output_pitch + column - gemm->first_column] =
                (float)(dot(gemm, row, column) * (weights->scales ? weights->scales[column] : 1));
}

#define SCALAR .pack = lw_pack_panel, .run_indexed = run_indexed, .costed_columns = 1

const lw_microkernel odd_microkernels[] = {
    {"for no CPU", LW_FP32, .needs = 1U << 31},
    {"fp32 14x40", LW_FP32, .mr = 14, .nr = 40, .kr = 1, SCALAR, .min_nr = 10, .kc = 100,
     .unroll = 1, .run_strided = run_strided, .macs_per_cycle = 20},
    {"int16 5x12c4", LW_INT16, .mr = 5, .nr = 12, .kr = 4, SCALAR, .min_nr = 3, .kc = 50,
     .unroll = 3, .pads_depth = true, .weight_limit = 16383, .run_strided = run_strided,
     .macs_per_cycle = 30},
    {"int8 8x24c8", LW_INT8, .mr = 8, .nr = 24, .kr = 8, SCALAR, .min_nr = 24, .kc = 64,
     .unroll = 2, .weight_limit = INT8_MAX, .macs_per_cycle = 100},
    {0},
};
