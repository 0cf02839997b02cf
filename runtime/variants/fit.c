#include "runtime/variants/fit.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"

size_t lw_kept_channels(const lw_op *op, const lw_knobs *knobs)
{
    const bool by_heads = knobs->graph[LW_KNOB_HEADS] != 0;
    const size_t block = by_heads ? op->conv.head_width : LW_CHANNEL_BLOCK;
    const size_t percent = (size_t)knobs->graph[by_heads ? LW_KNOB_HEADS : LW_KNOB_KEEP];
    if (percent == 0 || block == 0)
        return op->conv.channels;
    const size_t blocks = (op->conv.channels * percent + 100 * block / 2) / (100 * block);
    return LW_MIN(LW_MAX(blocks, 1) * block, op->conv.channels);
}

lw_shape lw_fit_shape(const lw_op *op, const lw_knobs *knobs)
{
    const int64_t filters = op->output.shape.dims[3];
    if (knobs->graph[LW_KNOB_SKIP])
        return LW_SHAPE(filters);
    return LW_SHAPE(filters, (int64_t)lw_kept_channels(op, knobs), op->conv.rows.size,
                    op->conv.columns.size);
}

lw_fit *lw_fit_of_channels(lw_pool *pool, const lw_op *op, const int32_t *channels, size_t count)
{
    lw_shape shape = lw_fit_shape(op, &(lw_knobs){0});
    shape.dims[1] = (int64_t)count;
    const size_t filters = (size_t)shape.dims[0];
    const size_t taps = lw_shape_span(&shape, 2, 4);
    float *weights = lw_pool_alloc(pool, lw_shape_count(&shape), sizeof *weights);
    float *bias = lw_pool_alloc(pool, filters, sizeof *bias);
    if (!weights || !bias)
        return NULL;
    for (size_t filter = 0; filter < filters; filter++) {
        const float *whole = op->conv.weights + filter * lw_filter_size(op);
        for (size_t i = 0; i < count; i++)
            memcpy(weights + (filter * count + i) * taps,
                   whole + (channels ? (size_t)channels[i] : i) * taps, taps * sizeof *weights);
        bias[filter] = op->conv.bias ? op->conv.bias[filter] : 0;
    }
    return lw_pool_copy(pool, &(lw_fit){shape, weights, bias, channels}, 1, sizeof(lw_fit));
}

lw_fit *lw_fit_copy(lw_pool *pool, const lw_fit *fit)
{
    const int64_t *dims = fit->shape.dims;
    const lw_fit copy = {
        fit->shape,
        lw_pool_copy(pool, fit->weights, lw_shape_count(&fit->shape), sizeof(float)),
        lw_pool_copy(pool, fit->bias, (size_t)dims[0], sizeof(float)),
        fit->channels ? lw_pool_copy(pool, fit->channels, (size_t)dims[1], sizeof(int32_t)) : NULL,
    };
    const bool copied = copy.weights && copy.bias && (copy.channels || !fit->channels);
    return copied ? lw_pool_copy(pool, &copy, 1, sizeof copy) : NULL;
}

bool lw_fit_reads_same_channels(const lw_fit *a, const lw_fit *b)
{
    if (!lw_shape_equal(&a->shape, &b->shape) || !a->channels != !b->channels)
        return false;
    return !a->channels ||
           memcmp(a->channels, b->channels, (size_t)a->shape.dims[1] * sizeof(int32_t)) == 0;
}

bool lw_fit_equal(const lw_fit *a, const lw_fit *b)
{
    return lw_fit_reads_same_channels(a, b) &&
           memcmp(a->bias, b->bias, (size_t)a->shape.dims[0] * sizeof(float)) == 0 &&
           memcmp(a->weights, b->weights, lw_shape_count(&a->shape) * sizeof(float)) == 0;
}

int32_t *lw_best_channels(lw_pool *pool, const lw_op *op, const double *scores)
{
    const size_t block = op->knobs.graph[LW_KNOB_HEADS] ? op->conv.head_width : 1;
    const size_t blocks = op->conv.channels / block;
    const size_t count = lw_kept_channels(op, &op->knobs);
    double *sums = lw_pool_alloc(pool, blocks, sizeof *sums);
    int32_t *best = sums ? lw_pool_alloc(pool, count, sizeof *best) : NULL;
    for (size_t c = 0; best && c < op->conv.channels; c++)
        sums[c / block] += isnan(scores[c]) ? 0 : scores[c];
    for (size_t b = 0, taken = 0; best && taken < count; b++) {
        size_t better = 0;
        for (size_t other = 0; other < blocks; other++)
            better += sums[other] > sums[b] || (sums[other] == sums[b] && other < b);
        for (size_t i = 0; better < count / block && i < block; i++)
            best[taken++] = (int32_t)(b * block + i);
    }
    return best;
}

int32_t *lw_heaviest_channels(lw_pool *pool, const lw_op *op)
{
    const size_t channels = (size_t)op->inputs[0].shape.dims[3];
    const size_t taps = lw_filter_size(op) / channels;
    const size_t weights = lw_conv_weight_count(op);
    double *energies = lw_pool_alloc(pool, channels, sizeof *energies);
    if (!energies)
        return NULL;
    for (size_t i = 0; i < weights; i++)
        energies[i / taps % channels] += (double)op->conv.weights[i] * op->conv.weights[i];
    return lw_best_channels(pool, op, energies);
}
