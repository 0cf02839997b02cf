/*
 * Each job of the API when memory is short or the disk is full. The argument is the folder of the
 * fuzzers' seeds; tests/fuzz/replay.c does the same for each kind of file that is read.
 */
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/tensor.h"
#include "base/timing.h"
#include "leeway/leeway.h"
#include "tests/support/allocations.h"
#include "tests/support/support.h"

/* The tuner runs hundreds of times here, so its clock races and its timings are short. */
// NOLINTBEGIN(bugprone-reserved-identifier)
__typeof__(lw_now) __real_lw_now, __wrap_lw_now;
__typeof__(lw_spin_until) __wrap_lw_spin_until;

double __wrap_lw_now(void)
{
    return 1000 * __real_lw_now();
}

void __wrap_lw_spin_until(double seconds)
{
    while (__wrap_lw_now() < seconds)
        continue;
}
// NOLINTEND(bugprone-reserved-identifier)

enum { SIDE = 8, SAMPLES = 24, BATCH = 2 };
static const char *seeds;
static lw_model *model;
static lw_config_file *configs, *refits;
static lw_tensor samples;

static int open_files(void **state)
{
    (void)state;
    assert_ok(lw_model_load(test_text("%s/net.onnx", seeds), NULL, &model, &last_error));
    assert_ok(lw_config_load(test_text("%s/configs/own", seeds), &configs, &last_error));
    assert_ok(lw_config_load(test_text("%s/weights.txt", seeds), &refits, &last_error));
    samples = (lw_tensor){LW_F32, LW_SHAPE(SAMPLES, 3, SIDE, SIDE), NULL};
    samples.data = random_floats(lw_shape_count(&samples.shape), -1, 1);
    enter_scratch_folder();
    return 0;
}

static int close_files(void **state)
{
    (void)state;
    lw_config_destroy(refits);
    lw_config_destroy(configs);
    lw_model_destroy(model);
    return 0;
}

static void ignore_pattern(void *context, const lw_layer_pattern *pattern)
{
    (void)context, (void)pattern;
}

static lw_status use_session(lw_session *session, lw_converter *converter, lw_error *err)
{
    static const uint8_t pixels[30][40][3];
    lw_request request = LW_REQUEST_INIT;
    request.converter = converter;
    request.frames = &(lw_frame){&pixels[0][0][0], 40, 30, 0, LW_BGR};
    request.frame_count = 1;
    LW_TRY(lw_session_set_policy(session, "refine", err));
    LW_TRY(lw_session_set_deadline(session, 1, err));
    LW_TRY(lw_session_serve(session, &request, err));
    LW_TRY(lw_session_save_timings(session, "timings.txt", err));
    LW_TRY(lw_session_write_profile(session, "profile.txt", err));
    LW_TRY(lw_session_patterns(session, "small", ignore_pattern, NULL, err));
    char *metrics = NULL;
    LW_TRY(lw_session_metrics(session, &metrics, err));
    free(metrics);
    return LW_OK;
}

static lw_status serve(const void *context, lw_error *err)
{
    (void)context;
    lw_session_options options = LW_SESSION_OPTIONS_INIT;
    options.batch = BATCH;
    options.threads = 2;
    options.configs = configs;
    options.time_layers = options.keep_profile = true;
    lw_session *session = NULL;
    lw_converter *converter = NULL;
    lw_status status = lw_session_create(model, &options, &session, err);
    if (status == LW_OK)
        status = lw_converter_create(model, NULL, &converter, err);
    if (status == LW_OK)
        status = use_session(session, converter, err);
    lw_converter_destroy(converter);
    lw_session_destroy(session);
    return status;
}

static lw_status emit(const void *context, lw_error *err)
{
    (void)context;
    return lw_model_emit(model, ".", NULL, err);
}

static lw_status tune(const void *measured, lw_error *err)
{
    lw_tune_options options = LW_TUNE_OPTIONS_INIT;
    options.batch = BATCH;
    options.threads = 1;
    options.max_loss = 50;
    options.measure = "top1";
    return measured
               ? lw_config_measure(model, refits, &samples, 1, &options, "measured.txt", NULL, err)
               : lw_tune(model, &samples, 1, &options, "tuned.txt", NULL, err);
}

static lw_status measure(const void *context, lw_error *err)
{
    (void)context;
    return tune(refits, err);
}

static void do_nothing(const lw_share *share)
{
    (void)share;
}

static lw_status use_devices(lw_devices *devices, lw_variable *variable, lw_balancer *balancer,
                             lw_error *err)
{
    lw_region region = LW_REGION_INIT;
    region.to = 100;
    region.policy = "percentage:[30,70]";
    region.variables = &variable;
    region.variable_count = 1;
    region.body.cpu = do_nothing;
    LW_TRY(lw_region_start(devices, &region, err));
    LW_TRY(lw_devices_wait(devices, "host", err));
    lw_balanced_call call = LW_BALANCED_CALL_INIT;
    const lw_argument state = {LW_STATE, &(int){0}, sizeof(int), 0};
    call.kernels = &(lw_balanced_kernel){"nothing", region.body, NULL, &state, 1};
    call.kernel_count = 1;
    call.items = 100;
    return lw_balancer_run(balancer, &call, NULL, err);
}

static lw_status share_work(const void *path, lw_error *err)
{
    lw_devices *devices = NULL;
    lw_variable *variable = NULL;
    lw_balancer *balancer = NULL;
    lw_variable_options options = LW_VARIABLE_OPTIONS_INIT;
    options.bytes = 400;
    options.location = "host";
    lw_status status = lw_devices_open(path, &devices, err);
    if (status == LW_OK)
        status = lw_variable_create(devices, &options, &variable, err);
    if (status == LW_OK)
        status = lw_balancer_create(devices, NULL, &balancer, err);
    if (status == LW_OK)
        status = use_devices(devices, variable, balancer, err);
    lw_balancer_destroy(balancer);
    lw_variable_destroy(variable);
    lw_devices_close(devices);
    return status;
}

static lw_status gather(const void *context, lw_error *err)
{
    (void)context;
    lw_sparse_options options = LW_SPARSE_OPTIONS_INIT;
    options.element_bytes = 8;
    options.pattern = (lw_pattern){(const int64_t[]){0, 7, 3, 20}, 4, 8};
    options.count = 100;
    lw_sparse *sparse = NULL;
    const lw_status status = lw_sparse_create(&options, &sparse, err);
    lw_sparse_destroy(sparse);
    return status;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    const char *two_leaves = write_scratch_text(
        "devices.conf",
        "loctype;name,core;kind,x64;num_cores,1;\nlocation;name,host;type,virtual;\n"
        "location;name,a,b;type,core;\nhierarchy;children,+,a,b;parent,host;\n");
    assert_true(fail_each_site(share_work, two_leaves) > 0);
    job_fn *const jobs[] = {gather, serve, emit, measure, tune};
    for (size_t i = 0; i < LW_COUNT(jobs); i++)
        assert_true(fail_each_site(jobs[i], NULL) > 0);
}

/* The name and content of every text file here, and the names of all others. */
static const char *folder_listing(void)
{
    const char *listing = "";
    glob_t found = {0};
    glob("{,weights/}*", GLOB_BRACE | GLOB_PERIOD, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *name = found.gl_pathv[i];
        listing =
            test_text("%s%s %s\n", listing, name, strstr(name, ".txt") ? read_text(name) : "");
    }
    globfree(&found);
    return listing;
}

/* A limit on the size of files makes writes fail part way, as a full disk does. */
static void a_full_disk_leaves_earlier_files_whole(void **state)
{
    (void)state;
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    job_fn *const jobs[] = {serve, emit, measure, tune};
    for (size_t i = 0; i < LW_COUNT(jobs); i++) {
        assert_ok(jobs[i](NULL, &last_error));
        const char *before = folder_listing();
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){40, usual.rlim_max});
        const lw_status status = jobs[i](NULL, &last_error);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_refused(status, LW_IO, "File too large");
        assert_string_equal(folder_listing(), before);
    }
}

static void the_tuner_writes_no_file_that_it_reads(void **state)
{
    (void)state;
    const char *path = lw_model_file(model, 0);
    assert_null(lw_model_file(model, 1));
    lw_tune_options options = LW_TUNE_OPTIONS_INIT;
    options.measure = "top1";
    assert_refused(lw_tune(model, &samples, 1, &options, path, NULL, &last_error), LW_INVALID,
                   "reads this file");
    assert_refused(lw_config_measure(model, refits, &samples, 1, &options,
                                     lw_config_weights(refits), NULL, &last_error),
                   LW_INVALID, "reads this file");
}

static bool interrupt(void *context, const char *stage, double share)
{
    (void)context, (void)stage, (void)share;
    return false;
}

static void an_interrupted_tuning_leaves_an_earlier_file(void **state)
{
    (void)state;
    lw_tune_options options = LW_TUNE_OPTIONS_INIT;
    options.on_progress = interrupt;
    options.measure = "top1";
    const char *path = write_scratch_text("earlier.txt", "a whole front");
    assert_refused(lw_tune(model, &samples, 1, &options, path, NULL, &last_error), LW_IO,
                   "earlier.txt is unchanged");
    assert_string_equal(read_text(path), "a whole front");
}

int main(int argc, char **argv)
{
    seeds = argc > 1 ? argv[1] : ".";
    setenv("LEEWAY_SYSFS", "/nonexistent", 1);
    setenv("LEEWAY_THREADS", "1", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_disk_leaves_earlier_files_whole),
        cmocka_unit_test(the_tuner_writes_no_file_that_it_reads),
        cmocka_unit_test(an_interrupted_tuning_leaves_an_earlier_file),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, open_files, close_files);
}
