/*
 * Calls every live symbol of HPVM's runtime as a compiled program does: through prototypes and
 * offsets of its own, with none of Leeway's headers. Values are worked out by hand.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/support.h"

typedef void *T;
#define PS int, int, int, int
#define CONV T, T, PS, int, int
#define POOL T, int, int, int, PS
#define BN T, T, T, T, T, double
#define ID const char *
typedef T conv_fn(CONV), approx_fn(CONV, int, int, int, int), pair_fn(T, T), pool_fn(POOL),
    norm_fn(BN), unary_fn(T), range_fn(T, float, float);
typedef void plain_fn(void), int_fn(int), tensor_fn(T), place_fn(T, int);

// NOLINTBEGIN(readability-isolate-declaration,readability-named-parameter)
int_fn llvm_hpvm_initTensorRt, llvm_hpvm_initApproxhpvmRt;
plain_fn llvm_hpvm_cleanupTensorRt, llvm_hpvm_cleanupApproxhpvmRt, llvm_hpvm_clearRuntimeController,
    startMemTracking, freeBatchMemory, startProfiling, stopProfiling, clearTensorMap,
    freeOutputTensors, dumpAccuracyNorms, clearOpCounter, llvm_hpvm_initTensorRtCPU,
    llvm_hpvm_cleanupTensorRtCPU;
tensor_fn convertToFP32, convertToFP16, hostToDeviceCopy, deviceToHostCopy, freeTensor;
place_fn hpvm_request_tensor, hpvm_request_tensorCPU, changeTensorPlacement;
void llvm_hpvm_initializeRuntimeController(ID), readOpenTunerFlags(ID), readSkipTensors(int *, int);
void llvm_hpvm_invokeRtControl(T, ID, int, int), initTensorData(T, void *, size_t),
    tensorCopy(T, T);
T create4DTensor(int, int, size_t, size_t, size_t, size_t),
    create3DTensor(int, size_t, size_t, size_t), create2DTensor(int, size_t, size_t);
conv_fn tensorConvolution, tensorConvCutlass, tensorHalfConvolution, tensorHalfConvCutlass,
    tensorConvCutlassCPU;
approx_fn tensorConvApprox, tensorConvApproxHalf2, tensorConvApproxCPU;
pair_fn tensorGemmGPU, tensorHalfGemm, tensorHalfGemmGPU, tensorGemmCPU, tensorAdd, tensorHalfAdd,
    tensorAddCPU;
pool_fn tensorPooling, tensorHalfPooling, tensorPoolingCPU;
norm_fn tensorBatchNorm, tensorHalfBatchNorm, tensorBatchNormCPU;
unary_fn tensorRelu, tensorHalfRelu, tensorReluCPU, tensorTanh, tensorHalfTanh, tensorTanhCPU,
    tensorSoftmax, tensorSoftmaxCPU;
range_fn tensorRelu2, tensorHalfRelu2, tensorRelu2CPU, quantizeTensorPromise;
T tensorConvPerfCuda(CONV, int, int, int), tensorConvSampSim(CONV, int, int),
    tensorConvSampSim2(CONV, int, int, float), tensorConvPerfSim(CONV, int, int),
    tensorLRN(T, unsigned, double, double, double), *tensorSplit(T, int, int),
    tensorConcat(T *, int, int), addPromiseError(T, int), tensor_set_node_id(unsigned);
T wrapper_ConvLayer2(ID, T, T, T, PS, int, int, int, PS, int, float, float),
    wrapper_ConvLayer(ID, T, T, T, PS, int, int, int, float, float),
    wrapper_FCLayer(ID, T, T, T, int, float, float), wrapper_tensorGroupConvolution(ID, CONV),
    wrapper_tensorPooling(ID, POOL), wrapper_tensorBatchNorm(ID, BN), wrapper_tensorAdd(ID, T, T),
    wrapper_tensorRelu(ID, T), wrapper_tensorTanh(ID, T), wrapper_tensorSoftmax(ID, T),
    wrapper_tensorClippedRelu(ID, T, float, float);
// NOLINTEND(readability-isolate-declaration,readability-named-parameter)

#define FIELD(type, tensor, offset) \
    (*(type *)((char *)(tensor) + (offset))) // NOLINT(bugprone-macro-parentheses)
#define PLACEMENT(tensor) FIELD(int, tensor, 12)
#define HOST_DATA(tensor) FIELD(float *, tensor, 48)
#define VALUES(...) (const float[]){__VA_ARGS__}, LW_COUNT(((const float[]){__VA_ARGS__}))

static T tensor(size_t n, size_t c, size_t h, size_t w, const float *values, size_t count)
{
    T t = create4DTensor(0, 0, n, c, h, w);
    initTensorData(t, (void *)values, 4 * count);
    return t;
}

static void expect(T t, const float *values, size_t count)
{
    hpvm_request_tensor(t, 0);
    assert_int_equal(FIELD(size_t, t, 72), count);
    assert_true(relative_error(HOST_DATA(t), values, count) < 1e-3);
}

static T grid(void)
{
    return tensor(1, 1, 3, 3, VALUES(1, 2, 3, 4, 5, 6, 7, 8, 19));
}

static T two_channels(void)
{
    return tensor(1, 2, 1, 2, VALUES(1, -2, 3, 4));
}

static T per_channel(float a, float b)
{
    return tensor(1, 2, 1, 1, VALUES(a, b));
}

static void tensors_have_hpvms_layout_and_lifetimes(void **state)
{
    (void)state;
    T kept = create3DTensor(2, 2, 3, 5);
    assert_true(FIELD(int, kept, 0) == 2 && PLACEMENT(kept) == 0 && FIELD(size_t, kept, 80) == 120);
    assert_true(FIELD(int, kept, 88) == 3 && FIELD(size_t *, kept, 96)[2] == 5);
    HOST_DATA(kept)[29] = 0.1F;
    clearTensorMap();
    llvm_hpvm_initTensorRt(0);
    llvm_hpvm_initTensorRt(0);
    convertToFP16(kept);
    hostToDeviceCopy(kept);
    assert_int_equal(PLACEMENT(kept), 1);
    T copy = create2DTensor(0, 6, 5);
    tensorCopy(kept, copy);
    assert_true(HOST_DATA(copy)[29] == 0.1F);
    freeTensor(copy);
    freeTensor(copy);
    assert_null(HOST_DATA(copy));
    freeOutputTensors();
    llvm_hpvm_cleanupTensorRt();
    convertToFP32(kept);
    deviceToHostCopy(kept);
    assert_true(PLACEMENT(kept) == 0 && HOST_DATA(kept)[29] == 0.1F);

    readOpenTunerFlags("absent");
    readSkipTensors((int[]){1}, 1);
    llvm_hpvm_initTensorRtCPU();
    hpvm_request_tensorCPU(kept, 1);
    llvm_hpvm_cleanupTensorRtCPU();
    dumpAccuracyNorms();
    assert_string_equal(read_text("accuracy_summary"), "");
}

static void convolutions(void **state)
{
    (void)state;
    conv_fn *const exact[] = {tensorConvolution, tensorConvCutlass, tensorHalfConvolution,
                              tensorHalfConvCutlass, tensorConvCutlassCPU};
    approx_fn *const approximate[] = {tensorConvApprox, tensorConvApproxHalf2, tensorConvApproxCPU};
    T w = tensor(1, 1, 2, 2, VALUES(1, 0, 0, 2));
    T one = tensor(1, 1, 1, 1, VALUES(1));
    for (size_t i = 0; i < LW_COUNT(exact); i++) {
        expect(exact[i](grid(), w, 0, 0, 1, 1, 1, 0), VALUES(11, 14, 20, 43));
        expect(exact[i](grid(), w, 0, 0, 1, 1, 0, 1), VALUES(7, 10, 16, 29));
        expect(exact[i](two_channels(), tensor(2, 1, 1, 1, VALUES(2, 3)), 0, 0, 1, 1, 1, 2),
               VALUES(2, -4, 9, 12));
    }
    for (size_t i = 0; i < LW_COUNT(approximate); i++) {
        expect(approximate[i](grid(), w, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0), VALUES(11, 14, 20, 43));
        expect(approximate[i](grid(), one, 0, 0, 1, 1, 1, 1, 2, 1, 1, 1),
               VALUES(1, 2, 3, 4, 5, 11, 7, 8, 19));
        expect(approximate[i](grid(), w, 0, 0, 1, 1, 1, 1, 1, 1, 2, 0), VALUES(20, 24, 32, 76));
    }
    expect(tensorConvPerfCuda(grid(), one, 0, 0, 1, 1, 1, 1, 1, 3, 2),
           VALUES(1, 2, 2, 4, 5, 5, 7, 8, 8));
    expect(tensorConvPerfSim(grid(), one, 0, 0, 1, 1, 1, 1, 1, 2),
           VALUES(1, 2, 3, 4, 5, 6, 7, 13, 19));
    expect(tensorConvSampSim(grid(), w, 0, 0, 1, 1, 1, 1, 2, 1), VALUES(2, 4, 8, 10));
    expect(tensorConvSampSim2(grid(), w, 0, 0, 1, 1, 1, 1, 2, 1, 0.5F), VALUES(1.5F, 3, 6, 7.5F));
    freeBatchMemory();
}

static void weights_that_the_client_owns_are_never_cached(void **state)
{
    (void)state;
    T w = tensor(1, 1, 1, 1, VALUES(1));
    T x = tensor(1, 1, 1, 1, VALUES(5));
    expect(tensorConvolution(x, w, 0, 0, 1, 1, 1, 1), VALUES(5));
    assert_int_equal(PLACEMENT(w), 1);
    changeTensorPlacement(w, 0);
    HOST_DATA(w)[0] = 2;
    expect(tensorConvolution(x, w, 0, 0, 1, 1, 1, 1), VALUES(10));
    HOST_DATA(w)[0] = 3;
    expect(tensorConvCutlassCPU(x, w, 0, 0, 1, 1, 1, 1), VALUES(15));
    assert_int_equal(PLACEMENT(w), 1);
    expect(tensorConvolution(x, tensorAdd(w, x), 0, 0, 1, 1, 1, 1), VALUES(40));
    hpvm_request_tensor(w, 0);
    for (int factor = 1; factor <= 2; factor++) {
        HOST_DATA(w)[0] = (float)factor;
        T y = tensorGemmCPU(x, w);
        assert_true(PLACEMENT(w) == 0 && PLACEMENT(y) == 0 &&
                    HOST_DATA(y)[0] == (float)(5 * factor));
    }
    freeBatchMemory();
}

static void other_ops_in_all_three_families(void **state)
{
    (void)state;
    pair_fn *const products[] = {tensorGemmGPU, tensorHalfGemm, tensorHalfGemmGPU, tensorGemmCPU};
    for (size_t i = 0; i < LW_COUNT(products); i++)
        expect(products[i](two_channels(), tensor(1, 1, 4, 2, VALUES(1, 0, 1, 0, 0, 1, 0, 10))),
               VALUES(-1, 43));
    for (size_t i = 0; i < 3; i++) {
        T x = two_channels();
        assert_ptr_equal(
            ((pair_fn *[]){tensorAdd, tensorHalfAdd, tensorAddCPU})[i](x, per_channel(1, -1)), x);
        expect(x, VALUES(2, -1, 2, 3));
        expect(((range_fn *[]){tensorRelu2, tensorHalfRelu2, tensorRelu2CPU})[i](two_channels(), -1,
                                                                                 3.5F),
               VALUES(1, -1, 3, 3.5F));
        expect(((unary_fn *[]){tensorRelu, tensorHalfRelu, tensorReluCPU})[i](two_channels()),
               VALUES(1, 0, 3, 4));
        expect(((unary_fn *[]){tensorTanh, tensorHalfTanh, tensorTanhCPU})[i](per_channel(1, -2)),
               VALUES(0.7616F, -0.964F));
        expect(((norm_fn *[]){tensorBatchNorm, tensorHalfBatchNorm, tensorBatchNormCPU})[i](
                   two_channels(), per_channel(2, 1), per_channel(0, 1), per_channel(1, 0),
                   per_channel(3, 0), 1),
               VALUES(0, -3, 4, 5));
        pool_fn *pool = ((pool_fn *[]){tensorPooling, tensorHalfPooling, tensorPoolingCPU})[i];
        expect(pool(grid(), 0, 2, 2, 1, 1, 2, 2), VALUES(1, 3, 7, 19));
        expect(pool(grid(), 1, 2, 2, 1, 1, 2, 2), VALUES(1, 2.5F, 5.5F, 9.5F));
        expect(pool(grid(), 2, 2, 2, 1, 1, 2, 2), VALUES(1, 2, 4, 5));
        x = (i ? tensorSoftmax
               : tensorSoftmaxCPU)(tensor(1, 2, 1, 2, VALUES(1000, 0, 1000, logf(3))));
        assert_int_equal(PLACEMENT(x), 0);
        expect(x, VALUES(0.5F, 0.25F, 0.5F, 0.75F));
    }
    expect(tensorLRN(per_channel(1, 2), 2, 2, 1, 5), VALUES(0.1F, 2.0F / 9));
    expect(addPromiseError(quantizeTensorPromise(per_channel(0.7F, 300), 0, 128), 9),
           VALUES(0.5F, 128));
    T *parts = tensorSplit(two_channels(), 2, 3);
    assert_true(HOST_DATA(parts[1])[0] == -2);
    assert_true(HOST_DATA(tensorConcat(parts, 2, 1))[1] == 3);
    free(parts);
    freeBatchMemory();
}

static void wrappers_follow_the_config_and_leave_hpvms_files(void **state)
{
    (void)state;
    const char *config =
        write_scratch_text("config", "0.0\n+++++\nc 1 1 0 0\n"
                                     "1 gpu conv perf 124 add fp32 1 clipped_relu fp32 1 pool_mean "
                                     "fp32 1\n2 cpu conv fp16 1 pool_max fp32 1\n"
                                     "3 cpu mul fp32 1 add fp32 1 relu fp32 1\n4 cpu group_conv "
                                     "fp32 1\n5 cpu pool_max fp32 1\n6 cpu batchnorm fp32 1\n"
                                     "7 cpu add fp32 1\n8 cpu relu fp32 1\n9 cpu clipped_relu fp32 "
                                     "1\n10 cpu tanh fp32 1\n11 cpu softmax fp32 1\n-----");
    T one = tensor(1, 1, 1, 1, VALUES(1));
    llvm_hpvm_initApproxhpvmRt(0);
    llvm_hpvm_initializeRuntimeController("a path from the build machine");
    llvm_hpvm_initializeRuntimeController(config);
    startMemTracking();
    startProfiling();
    expect(wrapper_ConvLayer2("1", grid(), one, one, 0, 0, 1, 1, 1, 2, 2, 1, 1, 2, 2, 2, 0, 10),
           VALUES(2, 3.5F, 6.5F, 8.75F));
    clearOpCounter();
    expect(wrapper_ConvLayer("2", grid(), one, NULL, 0, 0, 1, 1, 0, 2, -1, 0, 0), VALUES(5));
    stopProfiling();
    T x = wrapper_FCLayer("3", one, tensor(1, 1, 1, 2, VALUES(3, -3)), per_channel(1, 1), 1, 0, 0);
    x = wrapper_tensorGroupConvolution("4", x, tensor(2, 1, 1, 1, VALUES(2, 3)), 0, 0, 1, 1, 1, 2);
    x = wrapper_tensorPooling("5", x, 1, 1, 1, 0, 0, 1, 1);
    wrapper_tensorBatchNorm("6", x, per_channel(1, 1), per_channel(0, -1), per_channel(0, 0),
                            per_channel(1, 1), 0);
    wrapper_tensorAdd("7", x, x);
    expect(wrapper_tensorRelu("8", x), VALUES(16, 0));
    wrapper_tensorClippedRelu("9", x, 0, 1);
    assert_null(tensor_set_node_id(16));
    wrapper_tensorTanh("ignored", x);
    tensor_set_node_id(17);
    expect(wrapper_tensorSoftmax("ignored", x), VALUES(0.6817F, 0.3183F));

    const char *labels = write_scratch_file("labels", (uint32_t[]){1, 0}, 8);
    llvm_hpvm_invokeRtControl(x, labels, 1, 2);
    assert_string_equal(read_text("final_accuracy"), "100.000000");
    llvm_hpvm_invokeRtControl(x, labels, 0, 1);
    freeBatchMemory();
    llvm_hpvm_cleanupApproxhpvmRt();
    llvm_hpvm_clearRuntimeController();
    assert_string_equal(read_text("final_accuracy"), "50.000000");
    assert_non_null(strstr(read_text("profile_info.txt"), "Iteration 0\ntensorConvApprox(_perf) "));
    assert_non_null(
        strstr(read_text("profile_info.txt"), "\nIteration End Frequency : 0\n\nIteration 1\n"));
    assert_non_null(strstr(read_text("profile_data.txt"), "\nPool_end1\t"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_have_hpvms_layout_and_lifetimes),
        cmocka_unit_test(convolutions),
        cmocka_unit_test(weights_that_the_client_owns_are_never_cached),
        cmocka_unit_test(other_ops_in_all_three_families),
        cmocka_unit_test(wrappers_follow_the_config_and_leave_hpvms_files),
    };
    enter_scratch_folder();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
