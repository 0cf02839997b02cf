/* The image ops, against their definitions. */
#include <complex.h>
#include <img_tensor_runtime.h>
#include <tensorUtils.h>

#include "tests/support/support.h"

#define VALUES(...) (const float[]){__VA_ARGS__}, LW_COUNT(((const float[]){__VA_ARGS__}))

static Tensor *plane(size_t height, const float *values, size_t count)
{
    Tensor *tensor = create4DTensor(float_type, nchw, 1, 1, height, count / height);
    initTensorData(tensor, (void *)values, count * sizeof *values);
    return tensor;
}

static void expect(Tensor *tensor, const float *values, size_t count)
{
    hpvm_request_tensor(tensor, HOST);
    assert_int_equal(tensor->size_in_bytes, count * sizeof *values);
    assert_true(relative_error(tensor->host_data, values, count) < 1e-5);
}

static void the_fft_is_the_dft_and_comes_back(void **state)
{
    (void)state;
#ifndef LW_HAS_KISSFFT
    skip();
#endif
    enum { HEIGHT = 6, WIDTH = 7, COUNT = HEIGHT * WIDTH };
    const float *values = random_floats(COUNT, -1, 1);
    float complex dft[COUNT] = {0};
    for (int k = 0; k < COUNT; k++) {
        for (int i = 0; i < COUNT; i++) {
            const int turns = k / WIDTH * (i / WIDTH) * WIDTH + k % WIDTH * (i % WIDTH) * HEIGHT;
            dft[k] +=
                values[i] * (float complex)cexp(-2 * M_PI * turns / COUNT * (double complex)I);
        }
    }
    Tensor *spectrum = wrapper_tensorFft("", plane(HEIGHT, values, COUNT), 0);
    expect(spectrum, (const float *)dft, 2 * COUNT);
    expect(wrapper_tensorMap1("", wrapper_tensorFft("", spectrum, 1), "real"), values, COUNT);

    /* Multiplying spectra convolves: here with a shift by one. */
    void *product = wrapper_tensorMap2("", wrapper_tensorFft("", plane(1, VALUES(1, -2, 3)), 0),
                                       wrapper_tensorFft("", plane(1, VALUES(0, 1, 0)), 0), "mul");
    expect(wrapper_tensorMap1("", wrapper_tensorFft("", product, 1), "abs"), VALUES(3, 1, 2));
}

static void a_homography_moves_pixels_bilinearly(void **state)
{
    (void)state;
    Tensor *image = plane(2, VALUES(2, 4, 6, 8));
    expect(wrapper_tensorProjectiveT("", image, plane(3, VALUES(1, 0, 0.5F, 0, 1, 0, 0, 0, 1))),
           VALUES(1, 3, 3, 7));
    expect(wrapper_tensorProjectiveT("", image, plane(3, VALUES(0, 3, 0, 3, 0, 0, 0, 0, 3))),
           VALUES(2, 6, 4, 8));
    expect(wrapper_tensorProjectiveT("", image, plane(3, VALUES(1, 0, 0, 0, 1, 0, -1, 0, 1))),
           VALUES(2, 3, 6, 5));
}

static void maps_work_element_by_element(void **state)
{
    (void)state;
    Tensor *a = plane(1, VALUES(3, -5));
    Tensor *b = plane(1, VALUES(4, 12));
    Tensor *half = plane(1, VALUES(0.5F));
    expect(wrapper_tensorMap1("", a, "abs"), VALUES(3, 5));
    expect(wrapper_tensorMap2("", a, b, "hypot"), VALUES(5, 13));
    expect(wrapper_tensorMap2("", half, b, "sub"), VALUES(-3.5F, -11.5F));
    expect(wrapper_tensorMap3("", a, b, half, "fma"), VALUES(12.5F, -59.5F));
    expect(wrapper_tensorMap3("", a, b, half, "blend"), VALUES(3.5F, 3.5F));
    expect(wrapper_tensorMap3("", b, half, plane(1, VALUES(5)), "clamp"), VALUES(4, 5));
    expect(a, VALUES(3, -5));
}

static void sampled_reductions_skip_evenly_and_scale_sums(void **state)
{
    (void)state;
    llvm_hpvm_initializeRuntimeController(write_scratch_text(
        "config", "+++++\nc 1 1 0 0\n1 cpu reduce fp32 1\n2 cpu reduce red_samp 41\n"
                  "3 cpu reduce red_samp 44\n4 cpu reduce red_samp 45\n-----\n"));
    Tensor *row = plane(1, VALUES(1, 2, 4, 8, 16));
    expect(wrapper_tensorReduce("1", row, 3, "sum"), VALUES(31));
    expect(wrapper_tensorReduce("2", row, 3, "sum"), VALUES(21 * 5.0F / 3));
    expect(wrapper_tensorReduce("3", row, 3, "max"), VALUES(8));
    expect(wrapper_tensorReduce("4", row, 3, "mean"), VALUES(23.0F / 4));
    expect(wrapper_tensorReduce("1", plane(2, VALUES(1, 5, 3, 2)), 2, "min"), VALUES(1, 2));
    llvm_hpvm_clearRuntimeController();
}

/* Images of one level have only SSIM's luminance term, and opposite stripes only its structure
 * term. */
static void the_hook_appends_psnr_and_ssim(void **state)
{
    (void)state;
    enum { SIDE = 16, SIZE = SIDE * SIDE };
    Tensor *result = create4DTensor(float_type, nchw, 2, 1, SIDE, SIDE);
    Tensor *gold = create4DTensor(float_type, nchw, 3, 1, SIDE, SIDE);
    fillTensorWithVal(result, 10);
    fillTensorWithVal(gold, 20);
    for (int i = 0; i < SIZE; i++) {
        ((float *)result->host_data)[SIZE + i] = i % 2 ? 110 : 90;
        ((float *)gold->host_data)[2 * SIZE + i] = i % 2 ? 90 : 110;
    }
    llvm_hpvm_imgInvokeRtControl(result, gold, 1, 3);
    llvm_hpvm_imgInvokeRtControl(result, result, 0, 2);
    assert_string_equal(read_text("psnr.txt"), "28.130804 22.110204\ninf inf\n");
    char *rest = NULL;
    assert_true(fabs(strtod(read_text("ssim.txt"), &rest) - 406.5025 / 506.5025) < 1e-5);
    assert_true(fabs(strtod(rest, &rest) - (58.5225 - 200) / (58.5225 + 200)) < 1e-4);
    assert_string_equal(rest, "\n1.000000 1.000000\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fft_is_the_dft_and_comes_back),
        cmocka_unit_test(a_homography_moves_pixels_bilinearly),
        cmocka_unit_test(maps_work_element_by_element),
        cmocka_unit_test(sampled_reductions_skip_evenly_and_scale_sums),
        cmocka_unit_test(the_hook_appends_psnr_and_ssim),
    };
    enter_scratch_folder();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
