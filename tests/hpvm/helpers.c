/* The helpers of tensorUtils.h, PROMISE's layers, and layers that wait to be fused. */
#include <signal.h>
#include <sys/wait.h>
#include <tensorUtils.h>

#include "tests/support/support.h"

#define VALUES(...) (const float[]){__VA_ARGS__}, LW_COUNT(((const float[]){__VA_ARGS__}))

static Tensor *tensor(size_t n, size_t c, size_t h, size_t w, const float *values, size_t count)
{
    Tensor *t = create4DTensor(float_type, nchw, n, c, h, w);
    initTensorData(t, (void *)values, count * sizeof *values);
    return t;
}

static void expect(Tensor *t, const float *values, size_t count)
{
    hpvm_request_tensor(t, HOST);
    assert_int_equal(t->num_elems, count);
    assert_memory_equal(t->host_data, values, count * sizeof *values);
}

static void tensors_are_filled_dumped_and_compared(void **state)
{
    (void)state;
    Tensor *t = create2DTensor(float_type, 1, 3);
    fillTensorWithOnes(t);
    expect(t, VALUES(1, 1, 1));
    fillTensorWithNegOnes(t);
    dumpWeightsToFile("weights", t);
    fillTensorVals(t);
    dumpOutput(tensorAdd(t, t), "output");
    expect(readTrainedWeights("weights", float_type, 1, 3, 1, 1), VALUES(-1, -1, -1));
    expect(readTrainedWeights("output", float_type, 1, 3, 1, 1), VALUES(2, 4, 6));
    compareValues(t, VALUES(2, 4));
    compareTensors(t, tensor(3, 1, 1, 1, VALUES(2, 4, 6)));
    int status = 0;
    if (fork() == 0) {
        compareTensors(t, tensor(3, 1, 1, 1, VALUES(2, 4, 7)));
        _exit(0);
    }
    wait(&status);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    freeBatchMemory();
}

static void results_are_scored(void **state)
{
    (void)state;
    Tensor *scores = create2DTensor(float_type, 4, 7);
    fillTensorVals(scores);
    assert_true(computeTop5Accuracy((uint8_t[]){1, 2, 6, 9}, 4, scores, 0) == 50);
    assert_true(computeTop5Accuracy((uint8_t[]){1, 0}, 2, scores, 6) == 50);
    fillTensorWithOnes(scores);
    assert_true(computeTop5Accuracy((uint8_t[]){4, 5, 6, 6}, 4, scores, 7) == 25);
    assert_string_equal(read_text("final_accuracy"), "25.000000");

    Tensor *gold = tensor(2, 1, 1, 2, VALUES(0, 0, 0, 0));
    Tensor *result = tensor(2, 1, 1, 2, VALUES(255, -255, 25.5F, 25.5F));
    assert_true(computePSNRViolation(gold, result, 10) == 50);
    assert_string_equal(read_text("img_psnr.txt"), "0.000000\n20.000000\n");
    assert_string_equal(read_text("avg_psnr"), "10.000000");
    assert_string_equal(read_text("psnr_std.txt"), "10.000000");
    write_scratch_text("psnr.txt", "30 31\n"); /* a hook's log */
    assert_true(computePSNRViolation(gold, result, 10) == 50);
    write_scratch_file("psnr.txt", "\xEF\xBB\xBF 25.5\r\n", 10);
    assert_true(computePSNRViolation(gold, result, 10) == 100);
    assert_string_equal(read_text("final_accuracy"), "0.000000");
    freeBatchMemory();
}

/* A range of 256 has steps of 1, and swing 9 has no error. */
static void promise_layers_quantise_copies_of_their_operands(void **state)
{
    (void)state;
    Tensor *x = tensor(1, 1, 2, 2, VALUES(1.5F, 2.5F, 3.5F, -4));
    Tensor *bias = tensor(1, 1, 1, 1, VALUES(1.9F));
    Tensor *w = tensor(1, 1, 1, 1, VALUES(2.5F));
    expect(ConvLayer_PROMISE(x, 0, 256, w, 0, 256, bias, 0, 256, 0, 0, 1, 1, 0, 2, 1, 0, 512, 9),
           VALUES(6));
    Tensor *column = create2DTensor(float_type, 4, 1);
    fillTensorWithOnes(column);
    expect(FCLayer_PROMISE(x, -128, 128, column, 0, 256, NULL, 0, 0, -1, 0, 256, 9), VALUES(2));
    expect(x, VALUES(1.5F, 2.5F, 3.5F, -4));
    expect(tensorGemmBias(tensorGemm(x, column), w), VALUES(6));
    freeBatchMemory();
}

static Tensor *doubled(Tensor *x)
{
    return wrapper_ConvLayer("", x, tensor(2, 2, 1, 1, VALUES(2, 0, 0, 2)), NULL, 0, 0, 1, 1, 0, 0,
                             -1, 0, 0);
}

static void a_waiting_layer_sees_its_operands_as_they_were(void **state)
{
    (void)state;
    Tensor *x = doubled(tensor(1, 2, 1, 2, VALUES(0.5F, -1, 1.5F, 2)));
    startProfiling();
    expect(wrapper_tensorRelu("", wrapper_tensorAdd("", doubled(x), x)), VALUES(3, 0, 9, 12));
    stopProfiling();
    assert_null(strstr(read_text("profile_data.txt"), "Add"));

    Tensor *y = doubled(x);
    wrapper_tensorAdd("", x, y);
    expect(y, VALUES(2, -4, 6, 8));
    y = wrapper_tensorAdd("", wrapper_tensorAdd("", doubled(x), x), x);
    expect(y, VALUES(12, -24, 36, 48));
    Tensor *z = wrapper_tensorAdd("", doubled(x), y);
    fillTensorWithOnes(y);
    expect(z, VALUES(18, -36, 54, 72));
    y = wrapper_tensorRelu("", y);
    z = doubled(y);
    freeTensor(y);
    expect(wrapper_tensorAdd("", z, z), VALUES(4, 4, 4, 4));
    expect(wrapper_tensorAdd("", doubled(z), tensor(1, 2, 1, 1, VALUES(1, 2))),
           VALUES(9, 9, 10, 10));
    y = doubled(x);
    x->dims.num_dims = 2;
    x->dims.dim_sizes[1] = 4;
    expect(y, VALUES(6, -12, 18, 24));
    assert_true(x->dims.num_dims == 2 && x->dims.dim_sizes[1] == 4);
    doubled(z);
    freeBatchMemory();
    llvm_hpvm_cleanupTensorRt();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_are_filled_dumped_and_compared),
        cmocka_unit_test(results_are_scored),
        cmocka_unit_test(promise_layers_quantise_copies_of_their_operands),
        cmocka_unit_test(a_waiting_layer_sees_its_operands_as_they_were),
    };
    enter_scratch_folder();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
