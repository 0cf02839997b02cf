/* A session inside an application: requests, limits, statistics, threads and fork. */
#include <dirent.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/tensor.h"
#include "controller/records/totals.h"
#include "leeway/leeway.h"
#include "tests/support/support.h"

enum { SIDE = 28, CLASSES = 10 };
static const double an_hour = 3600;
static lw_model *model;
static lw_config_file *configs;
static uint8_t pixels[SIDE * SIDE];
static const lw_tensor image = {LW_U8, {4, {1, 1, SIDE, SIDE}}, pixels};

static int open_files(void **state)
{
    (void)state;
    assert_ok(lw_model_load(SOURCE_DIR "/examples/fashion/model.onnx", NULL, &model, &last_error));
    assert_ok(lw_config_load(SOURCE_DIR "/configs/fashion.txt", &configs, &last_error));
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)random_between(0, 255);
    enter_scratch_folder();
    return 0;
}

static int close_files(void **state)
{
    (void)state;
    lw_config_destroy(configs);
    lw_model_destroy(model);
    return 0;
}

static lw_session_options usual_options(void)
{
    lw_session_options options = LW_SESSION_OPTIONS_INIT;
    options.threads = 2;
    options.configs = configs;
    return options;
}

static lw_session *create(lw_session_options options)
{
    lw_session *session = NULL;
    assert_ok(lw_session_create(model, &options, &session, &last_error));
    return session;
}

/* Replaces measured costs by ones that halve from config to config, so no choice rests on a timing.
 */
static lw_session *create_with_fixed_costs(lw_session_options options)
{
    lw_session *session = create(options);
    assert_ok(lw_session_prepare(session, &last_error));
    assert_ok(lw_session_save_timings(session, "measured", &last_error));
    const char *text = read_text("measured");
    text = test_text("%.*s", (int)(strstr(text, "\nconfig 0 ") - text), text);
    for (size_t i = 0; i < lw_config_count(configs); i++)
        text = test_text("%s\nconfig %zu %d 1 1", text, i, 4096 >> i);
    const char *path = write_scratch_text("fixed", test_text("%s\nend\n", text));
    assert_ok(lw_session_load_timings(session, path, &last_error));
    return session;
}

static lw_request due_in(double seconds)
{
    return (lw_request){sizeof(lw_request), &image, 1, .due = lw_time() + seconds};
}

static const lw_report *serve(lw_session *session, lw_request request)
{
    assert_ok(lw_session_serve(session, &request, &last_error));
    return lw_session_report(session);
}

static void each_call_has_its_own_deadline_and_report(void **state)
{
    (void)state;
    lw_session *session = create_with_fixed_costs(usual_options());
    const lw_report *report = serve(session, due_in(an_hour));
    assert_true(report->config == 0 && report->expected_loss == 0 && !report->missed &&
                report->late_ms < -1e6);

    lw_request late = due_in(-2);
    late.ready = late.due - 1;
    report = serve(session, late);
    assert_true(report->config == lw_config_count(configs) - 1 &&
                report->expected_loss == lw_config_point(configs, report->config)->loss);
    assert_true(report->missed && report->late_ms > 2000 && report->waited_ms > 3000 &&
                fabs(report->deadline_ms - 1000) < 1e-3);
    late.refuse_stale = true;
    assert_refused(lw_session_serve(session, &late, &last_error), LW_STALE, "the deadline passed");
    assert_int_equal(serve(session, due_in(an_hour))->config, 0);

    assert_ok(lw_session_set_max_loss(session, -1, &last_error));
    assert_int_equal(serve(session, due_in(-1))->config, 0);
    assert_ok(lw_session_set_max_loss(session, 0.3, &last_error));
    assert_int_equal(serve(session, due_in(-1))->config, 2);
    assert_refused(lw_session_set_miss_rate(session, 2, &last_error), LW_INVALID, "at most 0.5");

    uint64_t samples[16] = {0};
    lw_statistics s = LW_STATISTICS_INIT;
    s.config_samples = samples;
    assert_ok(lw_session_statistics(session, &s, &last_error));
    assert_true(s.batches == 5 && s.missed == 3 && s.stale == 1 && samples[0] == 3 &&
                s.max_ms > 3000);
    lw_session_reset_statistics(session);
    assert_ok(lw_session_statistics(session, &s, &last_error));
    assert_true(s.batches == 0 && samples[0] == 0 && isnan(s.median_ms));
    lw_session_destroy(session);
}

static void a_frame_gives_what_its_tensor_does_in_the_callers_room(void **state)
{
    (void)state;
    lw_session *session = create(usual_options());
    float scores[CLASSES];
    lw_frame frame = {pixels, SIDE, SIDE, 0, LW_GREY};
    lw_request request = {sizeof request, .frames = &frame, .frame_count = 1,
                          .outputs = (float *const[]){scores}};
    assert_ok(lw_converter_create(model, NULL, &request.converter, &last_error));
    serve(session, request);
    assert_ptr_equal(lw_session_output(session, 0)->data, scores);
    assert_ok(lw_session_run(session, &image, 1, &last_error));
    assert_ptr_not_equal(lw_session_output(session, 0)->data, scores);
    assert_memory_equal(lw_session_output(session, 0)->data, scores, sizeof scores);
    frame.stride = SIDE - 1;
    assert_refused(lw_session_serve(session, &request, &last_error), LW_INVALID,
                   "frame 0: its stride of 27 bytes");
    request.frame_count = 2;
    assert_refused(lw_session_serve(session, &request, &last_error), LW_INVALID,
                   "1 to 1 frames, not 2");
    lw_converter_destroy(request.converter);
    lw_session_destroy(session);
}

static void percentiles_are_exact_at_first_and_then_close(void **state)
{
    (void)state;
    static lw_totals totals;
    lw_pool pool = {0};
    lw_statistics s = LW_STATISTICS_INIT;
    assert_ok(lw_totals_init(&totals, &pool, &(lw_report){0}, &last_error));
    for (int count = 1000; count <= 100000; count *= 10) {
        lw_totals_reset(&totals);
        for (int i = count; i > 0; i--)
            lw_totals_add(&totals, &(lw_report){.ms = i * 0.25});
        lw_totals_read(&totals, &s);
        const double found[] = {s.median_ms, s.p90_ms, s.p99_ms, s.p999_ms, s.max_ms};
        const int per_mille[] = {500, 900, 990, 999, 1000};
        const double tolerance = count <= LW_EXACT_TIMES ? 0 : 0.0007;
        for (size_t i = 0; i < LW_COUNT(found); i++)
            if (!(fabs(found[i] / (0.25 * count * per_mille[i] / 1000) - 1) <= tolerance))
                fail_msg("%d per mille of %d times: %g", per_mille[i], count, found[i]);
    }
    lw_pool_release(&pool);
}

static void configs_beyond_the_memory_limit_are_left_out(void **state)
{
    (void)state;
    lw_session_options options = usual_options();
    lw_session *session = create(options);
    const size_t least = lw_session_describe(session)->plan_bytes;
    assert_ok(lw_session_prepare(session, &last_error));
    const size_t most = lw_session_describe(session)->plan_bytes;
    lw_session_destroy(session);

    options.memory_limit = (least + most) / 2;
    session = create_with_fixed_costs(options);
    assert_int_not_equal(serve(session, due_in(-1))->config, 0);
    size_t refused = 0;
    for (size_t i = 0; i < lw_config_count(configs); i++) {
        refused +=
            lw_session_use(session, lw_config_point(configs, i)->name, &last_error) == LW_NO_MEMORY;
        serve(session, due_in(an_hour));
    }
    assert_in_range(refused, 1, lw_config_count(configs) - 2);
    assert_int_equal(lw_session_report(session)->config, lw_config_count(configs) - 1);
    assert_in_range(lw_session_describe(session)->plan_bytes, least, options.memory_limit);
    lw_session_destroy(session);
    options.memory_limit = least / 2;
    assert_refused(lw_session_create(model, &options, &session, &last_error), LW_NO_MEMORY,
                   "'exact' does not fit the memory limit");
}

static void timings_come_back_as_they_were_saved(void **state)
{
    (void)state;
    lw_session_options options = usual_options();
    lw_session *session = create(options);
    assert_refused(lw_session_save_timings(session, "first", &last_error), LW_INVALID,
                   "nothing has been timed");
    for (int i = 0; i < 10; i++)
        serve(session, due_in(i % 2 ? an_hour : -1));
    assert_ok(lw_session_save_timings(session, "first", &last_error));
    lw_session_destroy(session);
    session = create(options);
    assert_ok(lw_session_load_timings(session, "first", &last_error));
    assert_ok(lw_session_save_timings(session, "second", &last_error));
    const char *text = test_text("%s", read_text("first"));
    assert_string_equal(text, read_text("second"));
    assert_refused(lw_session_load_timings(
                       session, write_scratch_file("cut", text, strlen(text) - 4), &last_error),
                   LW_INVALID, "cut short");
    lw_session_destroy(session);
    options.batch = 2;
    session = create(options);
    assert_refused(lw_session_load_timings(session, "first", &last_error), LW_UNSUPPORTED,
                   "first:4: the timings are for batch 1, but the session has 2");
    lw_session_destroy(session);
}

/* The ids of this process's threads, each between slashes. */
static const char *list_threads(void)
{
    const char *list = "/";
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry = NULL; threads && (entry = readdir(threads));)
        list = *entry->d_name == '.' ? list : test_text("%s%s/", list, entry->d_name);
    if (threads)
        closedir(threads);
    return list;
}

/* An earlier session's sensor threads are detached, and may linger, so `old` ones are ignored. */
static void assert_new_threads_have_cpus(const char *old, const cpu_set_t *wanted)
{
    size_t count = 0;
    for (const char *at = list_threads(); at[1]; at = strchr(at + 1, '/')) {
        const long id = strtol(at + 1, NULL, 10);
        cpu_set_t own;
        if (strstr(old, test_text("/%ld/", id)) ||
            sched_getaffinity((pid_t)id, sizeof own, &own) != 0)
            continue;
        assert_true(CPU_EQUAL(&own, wanted));
        count++;
    }
    assert_true(count >= 1);
}

static void threads_keep_to_their_cpus_and_the_caller_gets_its_own_back(void **state)
{
    (void)state;
    cpu_set_t all;
    cpu_set_t one;
    sched_getaffinity(0, sizeof all, &all);
    if (CPU_COUNT(&all) < 2)
        skip();
    const size_t cpu = (size_t)sched_getcpu();
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    lw_session_options options = usual_options();
    options.cpus = test_text("%zu-%zu", cpu, cpu);
    options.never_spins = true;
    const char *old_threads = list_threads();
    lw_session *session = create(options);
    assert_ok(lw_session_run(session, &image, 1, &last_error));
    assert_new_threads_have_cpus(old_threads, &one);
    cpu_set_t after;
    sched_getaffinity(0, sizeof after, &after);
    assert_true(CPU_EQUAL(&after, &all));
    lw_session_destroy(session);
    options.cpus = "0,5000";
    assert_refused(lw_session_create(model, &options, &session, &last_error), LW_INVALID,
                   "is not among those");
    options.cpus = "3-1";
    assert_refused(lw_session_create(model, &options, &session, &last_error), LW_INVALID,
                   "no list of CPUs");
}

/* Gives its argument if a session of its own stays right while it reads that one's metrics. */
static void *run_own_session(void *shared)
{
    const lw_session_options options = usual_options();
    lw_session *session = NULL;
    char *metrics = NULL;
    bool agrees = lw_session_create(model, &options, &session, NULL) == LW_OK;
    float first[CLASSES];
    for (int i = 0; agrees && i < 20; i++) {
        agrees = lw_session_use(session, i % 2 ? "conf3" : "exact", NULL) == LW_OK &&
                 lw_session_run(session, &image, 1, NULL) == LW_OK &&
                 lw_session_metrics(shared, &metrics, NULL) == LW_OK &&
                 strstr(metrics, "leeway_batch_seconds_count{model=\"model.onnx\"} ");
        free(metrics);
        metrics = NULL;
        if (agrees && i == 0)
            memcpy(first, lw_session_output(session, 0)->data, sizeof first);
        agrees = agrees && (i % 2 || relative_error(lw_session_output(session, 0)->data, first,
                                                    CLASSES) == 0);
    }
    lw_session_destroy(session);
    return agrees ? shared : NULL;
}

static void threads_share_a_model_and_read_anothers_statistics(void **state)
{
    (void)state;
    lw_session *session = create(usual_options());
    pthread_t threads[3];
    for (size_t i = 0; i < LW_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_own_session, session), 0);
    for (int i = 0; i < 20; i++)
        assert_ok(lw_session_run(session, &image, 1, &last_error));
    for (size_t i = 0; i < LW_COUNT(threads); i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        assert_ptr_equal(result, session);
    }
    lw_session_destroy(session);
}

static void a_child_goes_on_with_its_parents_session(void **state)
{
    (void)state;
    lw_session *session = create(usual_options());
    serve(session, due_in(an_hour));
    float before[CLASSES];
    memcpy(before, lw_session_output(session, 0)->data, sizeof before);
    const pid_t child = fork();
    const lw_request request = due_in(an_hour);
    const bool agrees = lw_session_serve(session, &request, NULL) == LW_OK &&
                        relative_error(lw_session_output(session, 0)->data, before, CLASSES) == 0;
    lw_session_destroy(session);
    if (child == 0)
        _exit(!agrees);
    int status = -1;
    waitpid(child, &status, 0);
    assert_true(agrees && status == 0);
}

typedef struct caller {
    lw_session *session;
    const float *expected;
    bool has_own_outputs;
    size_t right, refused;
} caller;

static void *call_repeatedly(void *argument)
{
    caller *c = argument;
    for (int i = 0; i < 200; i++) {
        float scores[CLASSES] = {0};
        lw_request request = due_in(an_hour);
        request.outputs = c->has_own_outputs ? (void *)(float *[]){scores} : NULL;
        lw_error err;
        lw_session_set_deadline(c->session, 1e6 + i, NULL);
        if (lw_session_serve(c->session, &request, &err) != LW_OK)
            c->refused += strstr(err.message, "another thread is running a batch") != NULL;
        else
            c->right += !c->has_own_outputs || relative_error(scores, c->expected, CLASSES) == 0;
    }
    return NULL;
}

static void threads_take_turns_in_a_session_or_are_refused(void **state)
{
    (void)state;
    lw_session *session = create(usual_options());
    serve(session, due_in(an_hour));
    float expected[CLASSES];
    memcpy(expected, lw_session_output(session, 0)->data, sizeof expected);
    for (int has_own_outputs = 0; has_own_outputs <= 1; has_own_outputs++) {
        pthread_t threads[3];
        caller callers[LW_COUNT(threads)];
        for (size_t i = 0; i < LW_COUNT(threads); i++) {
            callers[i] = (caller){session, expected, has_own_outputs, 0, 0};
            assert_int_equal(pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]), 0);
        }
        for (size_t i = 0; i < LW_COUNT(threads); i++) {
            pthread_join(threads[i], NULL);
            assert_int_equal(callers[i].right + (has_own_outputs ? 0 : callers[i].refused), 200);
        }
    }
    lw_session_destroy(session);
}

typedef struct held_call {
    lw_session *session;
    pthread_barrier_t barrier;
    lw_status reentry;
    bool has_held;
} held_call;

static void hold_the_call(void *context, const lw_layer_pattern *pattern)
{
    (void)pattern;
    held_call *held = context;
    if (held->has_held)
        return;
    held->has_held = true;
    held->reentry = lw_session_set_deadline(held->session, 1, NULL);
    pthread_barrier_wait(&held->barrier);
    pthread_barrier_wait(&held->barrier);
}

static void *make_held_call(void *context)
{
    lw_session_patterns(((held_call *)context)->session, "exact", hold_the_call, context, NULL);
    return NULL;
}

static void a_child_forked_during_a_call_is_told_so(void **state)
{
    (void)state;
    held_call held = {.session = create(usual_options())};
    pthread_t thread = 0;
    pthread_barrier_init(&held.barrier, NULL, 2);
    assert_int_equal(pthread_create(&thread, NULL, make_held_call, &held), 0);
    pthread_barrier_wait(&held.barrier);
    const pid_t child = fork();
    if (child == 0) {
        const bool is_told = lw_session_run(held.session, &image, 1, &last_error) == LW_INVALID &&
                             strstr(last_error.message, "forked during a call");
        lw_session_destroy(held.session);
        _exit(!is_told);
    }
    pthread_barrier_wait(&held.barrier);
    pthread_join(thread, NULL);
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_int_equal(held.reentry, LW_INVALID);
    assert_ok(lw_session_run(held.session, &image, 1, &last_error));
    lw_session_destroy(held.session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_call_has_its_own_deadline_and_report),
        cmocka_unit_test(a_frame_gives_what_its_tensor_does_in_the_callers_room),
        cmocka_unit_test(percentiles_are_exact_at_first_and_then_close),
        cmocka_unit_test(configs_beyond_the_memory_limit_are_left_out),
        cmocka_unit_test(timings_come_back_as_they_were_saved),
        cmocka_unit_test(threads_keep_to_their_cpus_and_the_caller_gets_its_own_back),
        cmocka_unit_test(threads_share_a_model_and_read_anothers_statistics),
        cmocka_unit_test(a_child_goes_on_with_its_parents_session),
        cmocka_unit_test(threads_take_turns_in_a_session_or_are_refused),
        cmocka_unit_test(a_child_forked_during_a_call_is_told_so),
    };
    return cmocka_run_group_tests(tests, open_files, close_files);
}
