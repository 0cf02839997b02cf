/* Trained CIFAR-10 networks, against the logits that ONNX Runtime gave for them. */
#include <string.h>

#include "leeway/leeway.h"
#include "tests/support/support.h"

#ifdef LW_COMPACT_KERNELS /* sanitized, and a hundred times slower */
enum { SAMPLES = 11, CLASSES = 10 };
#else
enum { SAMPLES = 70, CLASSES = 10 };
#endif

static const float *run_in_batches(const lw_model *model, size_t batch, int threads)
{
    lw_session_options options = LW_SESSION_OPTIONS_INIT;
    options.batch = batch;
    options.threads = threads;
    lw_session *session = NULL;
    lw_dataset *images = NULL;
    assert_ok(lw_session_create(model, &options, &session, &last_error));
    assert_ok(lw_dataset_open(test_data_path("cifar10/test_x.npy"), NULL, &images, &last_error));
    float *logits = test_alloc(SAMPLES, CLASSES * sizeof *logits);
    for (size_t first = 0; first < SAMPLES; first += batch) {
        const size_t count = LW_MIN(batch, SAMPLES - first);
        lw_tensor input;
        assert_ok(lw_dataset_read(images, first, count, &input, &last_error));
        assert_ok(lw_session_run(session, &input, 1, &last_error));
        memcpy(logits + first * CLASSES, lw_session_output(session, 0)->data,
               count * CLASSES * sizeof *logits);
    }
    lw_dataset_close(images);
    lw_session_destroy(session);
    return logits;
}

static void matches_at_any_batch_size_and_thread_count(void **state)
{
    static const size_t batches[] = {1, 9, 64};
    const char *stem = test_data_path(test_text("models/%s_cifar10", (const char *)*state));
    lw_model *model = NULL;
    lw_dataset *recording = NULL;
    lw_tensor expected;
    assert_ok(lw_model_load(test_text("%s.onnx", stem), NULL, &model, &last_error));
    assert_ok(lw_dataset_open(test_text("%s.logits.npy", stem), NULL, &recording, &last_error));
    assert_ok(lw_dataset_read(recording, 0, SAMPLES, &expected, &last_error));
    for (size_t i = 0; i < LW_COUNT(batches); i++) {
        const float *logits = run_in_batches(model, batches[i], 1);
        const double error = relative_error(logits, expected.data, (size_t)SAMPLES * CLASSES);
        if (!(error <= 1e-4))
            fail_msg("batch %zu: error %g", batches[i], error);
        assert_memory_equal(run_in_batches(model, batches[i], 2 + (int)i % 2), logits,
                            sizeof(float[SAMPLES][CLASSES]));
    }
    lw_dataset_close(recording);
    lw_model_destroy(model);
}

int main(void)
{
    static char *const names[] = {"resnet20", "resnet56", "resnet8_mlperf", "dwnet_gelu", "lenet5"};
    require_test_data();
    struct CMUnitTest tests[LW_COUNT(names)];
    for (size_t i = 0; i < LW_COUNT(names); i++)
        tests[i] = (struct CMUnitTest){names[i], matches_at_any_batch_size_and_thread_count, NULL,
                                       NULL, names[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
