/* The calls that follow no config: tensorAdd() and its like, in full and half precision. */
#include <math.h>
#include <stdlib.h>

#include "runtime/hpvm/ops.h"

#define WINDOW ((hpvm_window){pad_h, pad_w, stride_h, stride_w})
#define CONV_ARGUMENTS x, w, pad_h, pad_w, stride_h, stride_w, mode, groups

static void *convolve(const char *call, HPVM_CONV, lw_knobs knobs, float extra_gain)
{
    hpvm_begin(call, "Conv");
    const hpvm_layer layer = {hpvm_tensor_of(x), hpvm_tensor_of(w),    .window = WINDOW,
                              .groups = groups,  .flipped = mode == 0, .extra_gain = extra_gain};
    if (knobs.offset < 0)
        hpvm_fail("offset %d is negative", knobs.offset);
    return hpvm_end(hpvm_run_layer(&layer, knobs, NULL, NULL));
}

static lw_knobs skipping(lw_precision precision, int row, int col, int skip, int offset)
{
    if (row > 1 || col > 1)
        return (lw_knobs){precision, row > 1 ? LW_PERFORATE_ROWS : LW_PERFORATE_COLUMNS,
                          .rate = row > 1 ? row : col, .offset = offset};
    return skip > 1 ? (lw_knobs){precision, LW_SAMPLE_FILTER, .rate = skip, .offset = offset}
                    : (lw_knobs){.precision = precision};
}

void *tensorConvolution(HPVM_CONV)
{
    return convolve(__func__, CONV_ARGUMENTS, (lw_knobs){.precision = LW_FP32}, 0);
}

void *tensorHalfConvolution(HPVM_CONV)
{
    return convolve(__func__, CONV_ARGUMENTS, (lw_knobs){.precision = LW_FP16}, 0);
}

void *tensorConvApprox(HPVM_CONV, int row, int col, int skip, int offset)
{
    return convolve(__func__, CONV_ARGUMENTS, skipping(LW_FP32, row, col, skip, offset), 0);
}

void *tensorConvApproxHalf2(HPVM_CONV, int row, int col, int skip, int offset)
{
    return convolve(__func__, CONV_ARGUMENTS, skipping(LW_FP16, row, col, skip, offset), 0);
}

void *tensorConvPerfCuda(HPVM_CONV, int row, int col, int offset)
{
    return convolve(__func__, CONV_ARGUMENTS, skipping(LW_FP32, row, col, 1, offset), 0);
}

void *tensorConvSampSim(HPVM_CONV, int skip, int offset)
{
    return convolve(__func__, CONV_ARGUMENTS, skipping(LW_FP32, 1, 1, skip, offset), 0);
}

void *tensorConvSampSim2(HPVM_CONV, int skip, int offset, float interpolation)
{
    /* This gain comes on top of filter sampling's own, which is skip / (skip - 1). */
    const float extra_gain = skip > 1 ? (interpolation - 1) / (float)skip : 0;
    return convolve(__func__, CONV_ARGUMENTS, skipping(LW_FP32, 1, 1, skip, offset), extra_gain);
}

/* Simulates perforation: replaces every `rate`-th row or column by the mean of its neighbours. */
static void interpolate(size_t rate, size_t extent, size_t step, size_t count, float *values)
{
    for (size_t i = 0; rate > 1 && i < count; i++)
        if (i / step % extent % rate == 1 && i / step % extent + 1 < extent)
            values[i] = (values[i - step] + values[i + step]) / 2;
}

void *tensorConvPerfSim(HPVM_CONV, int row, int col)
{
    hpvm_tensor *result = convolve(__func__, CONV_ARGUMENTS, (lw_knobs){.precision = LW_FP32}, 0);
    const size_t *dims = result->dim_sizes;
    hpvm_values(result, HPVM_NHWC); /* on the host, since no op is running */
    interpolate((size_t)LW_MAX(col, 0), dims[3], dims[1], result->abi.num_elems, result->buffer);
    interpolate((size_t)LW_MAX(row, 0), dims[2], dims[3] * dims[1], result->abi.num_elems,
                result->buffer);
    return result;
}

static void *multiply(const char *call, void *x, void *w, lw_precision precision)
{
    hpvm_begin(call, "Mul");
    const hpvm_layer layer = {hpvm_tensor_of(x), hpvm_tensor_of(w), .dense = true};
    return hpvm_end(hpvm_run_layer(&layer, (lw_knobs){.precision = precision}, NULL, NULL));
}

void *tensorGemmGPU(void *x, void *w)
{
    return multiply(__func__, x, w, LW_FP32);
}

void *tensorHalfGemm(void *x, void *w)
{
    return multiply(__func__, x, w, LW_FP16);
}

void *tensorAdd(void *x, void *b)
{
    hpvm_begin(__func__, "Add");
    return hpvm_end(hpvm_combine(hpvm_tensor_of(x), LW_ADD, hpvm_tensor_of(b), x));
}

void *tensorPooling(HPVM_POOL)
{
    hpvm_begin(__func__, "Pool");
    return hpvm_end(hpvm_pool(hpvm_tensor_of(x), kind, window_h, window_w, WINDOW));
}

void *tensorBatchNorm(HPVM_BATCH_NORM)
{
    hpvm_begin(__func__, "BatchNorm");
    hpvm_batch_norm(hpvm_tensor_of(x), (void *const[]){gamma, beta, mean, variance}, epsilon);
    return hpvm_end(x);
}

static void *activate(const char *call, const char *event, void *x, lw_activation activation)
{
    hpvm_begin(call, event);
    return hpvm_end(hpvm_activate(hpvm_tensor_of(x), activation, x));
}

void *tensorRelu(void *x)
{
    return activate(__func__, "Relu", x, (lw_activation){LW_CLAMP, 0, INFINITY});
}

void *tensorRelu2(void *x, float low, float high)
{
    return activate(__func__, "Relu", x, (lw_activation){LW_CLAMP, low, high});
}

void *tensorTanh(void *x)
{
    return activate(__func__, "Tanh", x, (lw_activation){LW_TANH, 0, 0});
}

void *tensorSoftmax(void *x)
{
    hpvm_begin(__func__, "Softmax");
    hpvm_softmax(hpvm_tensor_of(x));
    return hpvm_end(x);
}

void *tensorLRN(void *x, unsigned size, double alpha, double beta, double k)
{
    hpvm_begin(__func__, NULL);
    return hpvm_end(
        hpvm_lrn(hpvm_tensor_of(x), (lw_lrn){size, (float)alpha, (float)beta, (float)k}));
}

void **tensorSplit(void *x, int parts, int axis)
{
    hpvm_begin(__func__, NULL);
    hpvm_check_axis(axis);
    const int64_t extent = hpvm_shape(hpvm_tensor_of(x)).dims[axis];
    if (parts < 1 || extent % parts != 0)
        hpvm_fail("an axis of %d does not split into %d equal parts", (int)extent, parts);
    void **results = hpvm_need(calloc((size_t)parts, sizeof(void *)));
    int32_t *indices = hpvm_need(calloc((size_t)extent, sizeof *indices));
    for (int32_t i = 0; i < extent; i++)
        indices[i] = i;
    for (int part = 0; part < parts; part++) {
        results[part] = hpvm_gather(x, axis, indices + part * (extent / parts), extent / parts, 0);
        hpvm_to_host(results[part]);
    }
    free(indices);
    hpvm_to_host(x);
    return hpvm_end(results);
}

void *tensorConcat(void **parts, int count, int axis)
{
    hpvm_begin(__func__, NULL);
    if (!parts || count < 1)
        hpvm_fail("there is nothing to join");
    hpvm_tensor *result = hpvm_concat(parts, (size_t)count, axis);
    for (int i = 0; i < count; i++)
        hpvm_to_host(parts[i]);
    hpvm_to_host(result);
    return hpvm_end(result);
}

/* Other names for the same ops. Half precision is a permission, which only layers use. */
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define ALIAS(name, original) extern __typeof__(original) name __attribute__((alias(#original)))
// NOLINTBEGIN(readability-redundant-declaration)
ALIAS(tensorConvCutlass, tensorConvolution);
ALIAS(tensorHalfConvCutlass, tensorHalfConvolution);
ALIAS(tensorGemm, tensorGemmGPU);
ALIAS(tensorGemmBias, tensorAdd);
ALIAS(tensorHalfGemmGPU, tensorHalfGemm);
ALIAS(tensorHalfAdd, tensorAdd);
ALIAS(tensorHalfPooling, tensorPooling);
ALIAS(tensorHalfBatchNorm, tensorBatchNorm);
ALIAS(tensorHalfRelu, tensorRelu);
ALIAS(tensorHalfRelu2, tensorRelu2);
ALIAS(tensorHalfTanh, tensorTanh);
// NOLINTEND(readability-redundant-declaration)
