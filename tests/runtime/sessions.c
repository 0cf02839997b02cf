/* The session API, on the default model. Nothing here depends on how fast the machine is. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/tensor.h"
#include "base/text.h"
#include "leeway/leeway.h"
#include "tests/support/allocations.h"
#include "tests/support/support.h"

enum { BATCH = 8, CLASSES = 10 };
static const char model_path[] = SOURCE_DIR "/examples/fashion/model.onnx";
static lw_model *model;
static lw_config_file *configs;
static lw_dataset *dataset;
static lw_tensor images;
static size_t notices;

#define BLOCK(header, knob)                                                            \
    "+++++\n" header "\n1 gpu conv fp32 1\n2 gpu conv " knob "\n3 gpu conv " knob "\n" \
    "4 gpu mul fp32 1\n-----\n"

static int open_files(void **state)
{
    (void)state;
    const char *text = BLOCK("exact 1 1 92 0", "fp32 1") BLOCK("rows 1.9 1 90 2", "perf 123")
        BLOCK("taps 1.9 1 80 12", "samp 231");
    assert_ok(lw_model_load(model_path, NULL, &model, &last_error));
    assert_ok(lw_config_load(write_scratch_text("configs.txt", text), &configs, &last_error));
    assert_ok(
        lw_dataset_open(SOURCE_DIR "/examples/fashion/images.idx.gz", NULL, &dataset, &last_error));
    assert_ok(lw_dataset_read(dataset, 0, BATCH, &images, &last_error));
    images.shape = LW_SHAPE(BATCH, 1, 28, 28);
    return 0;
}

static int close_files(void **state)
{
    (void)state;
    lw_dataset_close(dataset);
    lw_config_destroy(configs);
    lw_model_destroy(model);
    return 0;
}

static void count_notice(void *context, const char *message)
{
    (void)context;
    notices += strstr(message, "GPU") || strstr(message, "deadline");
}

static lw_session_options usual_options(void)
{
    lw_session_options options = LW_SESSION_OPTIONS_INIT;
    options.batch = BATCH;
    options.threads = 2;
    options.configs = configs;
    options.on_notice = count_notice;
    notices = 0;
    return options;
}

static lw_session *create(lw_session_options options)
{
    lw_session *session = NULL;
    assert_ok(lw_session_create(model, &options, &session, &last_error));
    return session;
}

static const float *run(lw_session *session)
{
    assert_ok(lw_session_run(session, &images, 1, &last_error));
    return memcpy(test_alloc(BATCH, CLASSES * sizeof(float)), lw_session_output(session, 0)->data,
                  sizeof(float[BATCH][CLASSES]));
}

static void each_config_matches_the_reference_device(void **state)
{
    (void)state;
    lw_session_options options = usual_options();
    lw_session *cpu = create(options);
    options.device = "reference";
    lw_session *reference = create(options);
    lw_tensor one = images;
    one.shape.dims[0] = 1;
    const float *exact = run(cpu);
    for (size_t i = 0; i < lw_config_count(configs); i++) {
        assert_ok(lw_session_use(cpu, lw_config_point(configs, i)->name, &last_error));
        assert_ok(lw_session_use(reference, lw_config_point(configs, i)->name, &last_error));
        assert_ok(lw_session_run(reference, &one, 1, &last_error));
        const float *scores = run(cpu);
        assert_true(relative_error(scores, lw_session_output(reference, 0)->data, CLASSES) < 1e-5);
        assert_int_equal(relative_error(scores, exact, CLASSES) > 1e-3, i > 0);
        assert_int_equal(lw_session_report(cpu)->config_samples[i], BATCH);
    }
    assert_int_equal(notices, 2); /* of the GPU, once for each session */
    lw_session_destroy(reference);
    lw_session_destroy(cpu);
}

static void a_hopeless_deadline_is_missed_within_the_allowed_loss(void **state)
{
    (void)state;
    lw_session_options options = usual_options();
    options.max_loss = 5;
    lw_session *session = create(options);
    assert_ok(lw_session_set_deadline(session, 1e-6, &last_error));
    for (size_t batch = 0; batch < 3; batch++) {
        run(session);
        const lw_report *report = lw_session_report(session);
        assert_true(report->missed && report->batch == batch && report->samples == BATCH);
        assert_int_equal(report->config_samples[0] + report->config_samples[1], BATCH);
    }
    assert_int_equal(notices, 2); /* one of the GPU, and one of the deadline */
    assert_ok(lw_session_set_deadline(session, 1e9, &last_error));
    run(session);
    assert_int_equal(lw_session_report(session)->config_samples[0], BATCH);
    assert_false(lw_session_report(session)->missed);
    lw_session_destroy(session);
}

static void batches_and_switches_allocate_nothing(void **state)
{
    (void)state;
    lw_session_options options = usual_options();
    options.time_layers = true;
    lw_session *session = create(options);
    assert_ok(lw_session_set_deadline(session, 1e9, &last_error));
    const size_t before = allocation_count();
    for (int batch = 0; batch < 4; batch++) {
        assert_ok(lw_session_set_deadline(session, batch % 2 ? 1e9 : 1e-6, &last_error));
        assert_ok(lw_session_run(session, &images, 1, &last_error));
    }
    assert_ok(lw_session_use(session, "taps", &last_error));
    assert_ok(lw_session_run(session, &images, 1, &last_error));
    assert_int_equal(allocation_count(), before);
    lw_session_destroy(session);
}

/* The model's own file stands for a sibling, and is loaded as a model of its own. */
static void switching_to_a_sibling_allocates_nothing(void **state)
{
    (void)state;
    const char *other = BLOCK("other 2 1 90 2", "perf 123");
    const char *ops = strstr(other, "90 2\n") + strlen("90 2\n");
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    fputs("leeway-config 1\n" BLOCK("exact 1 1 92 0", "fp32 1") "+++++\nother 2 1 90 2\nsibling ",
          stream);
    lw_print_escaped_word(stream, model_path);
    fprintf(stream, "\n%s", ops);
    assert_int_equal(fclose(stream), 0);
    lw_config_file *pair = NULL;
    assert_ok(lw_config_load(write_scratch_text("sibling.txt", text), &pair, &last_error));
    free(text);
    lw_session_options options = usual_options();
    options.configs = pair;
    lw_session *session = create(options);
    assert_ok(lw_session_set_deadline(session, 1e9, &last_error));
    const size_t before = allocation_count();
    for (int batch = 0; batch < 4; batch++) {
        assert_ok(lw_session_use(session, batch % 2 ? "exact" : "other", &last_error));
        assert_ok(lw_session_run(session, &images, 1, &last_error));
        assert_int_equal(lw_session_report(session)->config_samples[!(batch % 2)], BATCH);
    }
    assert_int_equal(allocation_count(), before);
    lw_session_destroy(session);
    lw_config_destroy(pair);
}

/* A still scene with a flickering pixel, and now and then a cut, a reset or no time. */
static void a_long_sequence_allocates_nothing(void **state)
{
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    const size_t frames = 3000;
#else
    const size_t frames = 100000;
#endif
    const char *text = "leeway-config 1\n" BLOCK("whole 1 1 92 0", "keep 10")
        BLOCK("tiles 2 1 91 1\nreuse 3 0", "keep 10");
    lw_config_file *pair = NULL;
    assert_ok(lw_config_load(write_scratch_text("reuse.txt", text), &pair, &last_error));
    lw_session_options options = usual_options();
    options.configs = pair;
    options.batch = 1;
    options.threads = 1;
    options.sequence = true;
    lw_session *session = create(options);
    assert_ok(lw_session_set_deadline(session, 1e9, &last_error));
    uint8_t pixels[28 * 28] = {UINT8_MAX};
    const lw_tensor frame = {LW_U8, LW_SHAPE(1, 1, 28, 28), pixels};
    const size_t before = allocation_count();
    size_t partial = 0;
    for (size_t i = 0; i < frames; i++) {
        memset(pixels + 1, (int)(i / 500 * 50), i % 7 == 0 ? 3 : sizeof pixels - 1);
        if (i % 999 == 0)
            assert_ok(lw_session_reset_stream(session, 0, &last_error));
        assert_ok(lw_session_set_deadline(session, i % 100 ? 1e-6 : 1e9, &last_error));
        assert_ok(lw_session_run(session, &frame, 1, &last_error));
        assert_in_range(lw_session_report(session)->oldest_tile_age, 0, LW_REFRESH_FRAMES - 1);
        partial += lw_session_report(session)->recomputed_share < 1;
    }
    assert_int_equal(allocation_count(), before);
    assert_in_range(partial, frames / 2, frames - 1);
    lw_session_destroy(session);
    lw_config_destroy(pair);
}

static float lead_of(const float *scores)
{
    float sorted[2] = {-FLT_MAX, -FLT_MAX};
    for (size_t c = 0; c < CLASSES; c++) {
        sorted[1] = LW_MAX(sorted[1], LW_MIN(sorted[0], scores[c]));
        sorted[0] = LW_MAX(sorted[0], scores[c]);
    }
    return sorted[0] - sorted[1];
}

/* With one cheap config, which is several times as fast, under ever longer deadlines. */
static void refine_redoes_the_least_confident(void **state)
{
    (void)state;
    const char *text =
        "leeway-config 1\n" BLOCK("exact 1 1 92 0", "fp32 1") BLOCK("small 4 1 80 12", "keep 25");
    lw_config_file *pair = NULL;
    assert_ok(lw_config_load(write_scratch_text("pair.txt", text), &pair, &last_error));
    lw_session_options options = usual_options();
    options.configs = pair;
    options.threads = 1;
    lw_session *session = create(options);
    const float *exact = run(session);
    assert_ok(lw_session_use(session, "small", &last_error));
    const float *cheap = run(session);
    double baseline_ms = 0;
    assert_ok(lw_session_time_baseline(session, &baseline_ms, &last_error));
    assert_ok(lw_session_set_policy(session, "refine", &last_error));
    size_t partly_redone = 0;
    for (size_t trial = 0; partly_redone < 3; trial++) {
        assert_in_range(trial, 0, 2000);
        assert_ok(lw_session_set_deadline(session, baseline_ms * (double)(1 + trial % 20) / 10,
                                          &last_error));
        const float *scores = run(session);
        const lw_report *report = lw_session_report(session);
        size_t on_baseline = 0;
        float surest_redone = 0;
        float least_sure_kept = FLT_MAX;
        for (size_t at = 0; at < (size_t)BATCH * CLASSES; at += CLASSES) {
            const bool is_exact = relative_error(scores + at, exact + at, CLASSES) < 1e-5;
            assert_true(is_exact || relative_error(scores + at, cheap + at, CLASSES) < 1e-5);
            on_baseline += is_exact;
            surest_redone = LW_MAX(surest_redone, is_exact ? lead_of(cheap + at) : 0);
            least_sure_kept = LW_MIN(least_sure_kept, is_exact ? FLT_MAX : lead_of(cheap + at));
        }
        assert_int_equal(report->config_samples[0], on_baseline);
        assert_true(report->redone < on_baseline || surest_redone <= least_sure_kept);
        partly_redone += report->redone == on_baseline && on_baseline % BATCH != 0;
    }
    lw_session_destroy(session);
    lw_config_destroy(pair);
}

static void wrong_calls_leave_the_session_usable(void **state)
{
    (void)state;
    lw_session *session = create(usual_options());
    assert_null(lw_session_output(session, 0));
    const float *expected = run(session);
    lw_tensor wrong = images;
    wrong.shape.dims[0] = BATCH + 1;
    assert_refused(lw_session_run(session, &wrong, 1, &last_error), LW_INVALID, "it has 9 samples");
    wrong.shape = LW_SHAPE(2, 28, 28, 1);
    assert_refused(lw_session_run(session, &wrong, 1, &last_error), LW_INVALID,
                   "takes [2, 1, 28, 28]");
    assert_refused(lw_session_run(session, &images, 0, &last_error), LW_INVALID, "1 input(s)");
    assert_refused(lw_session_use(session, "quick", &last_error), LW_INVALID,
                   "it has exact, rows, taps");
    assert_refused(lw_session_set_policy(session, "hope", &last_error), LW_INVALID, "'hope'");
    assert_refused(lw_session_set_deadline(session, -1, &last_error), LW_INVALID, "not a time");
    assert_memory_equal(run(session), expected, sizeof(float[BATCH][CLASSES]));
    lw_session_destroy(session);
}

static void options_from_older_headers_get_defaults(void **state)
{
    (void)state;
    lw_session_options options = usual_options();
    options.size = offsetof(lw_session_options, configs);
    lw_session *session = create(options);
    run(session);
    assert_int_equal(lw_session_report(session)->config_count, 1);
    lw_session_destroy(session);
    options.size = 0;
    assert_refused(lw_session_create(model, &options, &session, &last_error), LW_INVALID, "_INIT");
}

static void a_nan_stays_in_its_sample(void **state)
{
    (void)state;
    const size_t pixels = (size_t)28 * 28;
    float *values = random_floats(BATCH * pixels, 0, 255);
    const lw_tensor batch = {LW_F32, images.shape, values};
    lw_session *session = create(usual_options());
    for (size_t i = 0; i < lw_config_count(configs); i++) {
        float clean[BATCH][CLASSES];
        assert_ok(lw_session_use(session, lw_config_point(configs, i)->name, &last_error));
        assert_ok(lw_session_run(session, &batch, 1, &last_error));
        memcpy(clean, lw_session_output(session, 0)->data, sizeof clean);
        values[pixels / 2] = i % 2 ? INFINITY : NAN;
        assert_ok(lw_session_run(session, &batch, 1, &last_error));
        const float *scores = lw_session_output(session, 0)->data;
        assert_memory_equal(scores + CLASSES, clean[1], sizeof clean - sizeof *clean);
        values[pixels / 2] = 0;
    }
    lw_session_destroy(session);
}

int main(void)
{
    /* The threads that read sensors would allocate at moments of their own. */
    setenv("LEEWAY_SYSFS", "/nonexistent", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_config_matches_the_reference_device),
        cmocka_unit_test(a_hopeless_deadline_is_missed_within_the_allowed_loss),
        cmocka_unit_test(batches_and_switches_allocate_nothing),
        cmocka_unit_test(switching_to_a_sibling_allocates_nothing),
        cmocka_unit_test(a_long_sequence_allocates_nothing),
        cmocka_unit_test(refine_redoes_the_least_confident),
        cmocka_unit_test(wrong_calls_leave_the_session_usable),
        cmocka_unit_test(options_from_older_headers_get_defaults),
        cmocka_unit_test(a_nan_stays_in_its_sample),
    };
    return cmocka_run_group_tests(tests, open_files, close_files);
}
