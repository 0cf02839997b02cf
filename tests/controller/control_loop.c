/* The control loop, on made-up batch times: its report, its totals and its decisions. */
#include <math.h>
#include <string.h>

#include "controller/loop/control.h"
#include "tests/support/support.h"

static lw_config_file *file;
static lw_control control;
static size_t notice_count;

static void count_notice(void *context, const char *message)
{
    (void)context;
    notice_count += strstr(message, "no allowed config meets the deadline of 15 ms") != NULL;
}

/* The clock runs at full speed for two batches, at half for two, and at an eighth for two. */
static int open_loop(void **state)
{
    (void)state;
    static const lw_candidate candidates[] = {{0, 0, .seconds = 0.010}, {1, 1, .seconds = 0.005}};
    const char *trace = write_scratch_text("trace", "2 8e8\n2 4e8\n2 1e8\n");
    memset(&control, 0, sizeof control);
    notice_count = 0;
    assert_ok(lw_control_init(&control, file, INFINITY, 0, &last_error));
    assert_ok(lw_control_open(&control, trace, (lw_gpus_in_use){0}, &last_error));
    assert_ok(lw_control_set_candidates(&control, candidates, 2, 8e8, &last_error));
    control.notices.receiver = count_notice;
    control.decides_ahead = true;
    control.round = 1;
    return 0;
}

static int close_loop(void **state)
{
    (void)state;
    lw_control_close(&control);
    return 0;
}

/* A batch of 4 samples takes 10 ms under 'a' and 5 ms under 'b', times the clock's slowdown. */
static const char *run_batches(size_t count)
{
    char *letters = test_alloc(count + 1, 1);
    for (size_t i = 0; i < count; i++) {
        lw_control_start_batch(&control, 0, 0, 0);
        lw_control_start_report(&control, 4);
        const bool decides = lw_control_decides(&control);
        const size_t config =
            decides ? lw_control_decide(&control, 1).config : control.goals.config;
        const double seconds = (config == 0 ? 0.010 : 0.005) * control.batch.start.slowdown;
        control.config_samples[config] = 4;
        control.config_ms[config] = seconds * 1e3;
        if (decides)
            lw_control_observe(&control, 1, seconds, 0);
        lw_control_measure(&control, seconds);
        lw_control_end_batch(&control);
        letters[i] = *control.report.config_names[control.report.config];
    }
    return letters;
}

static void a_deadline_follows_the_clock_and_each_batch_is_counted_once(void **state)
{
    (void)state;
    control.goals.deadline_ms = 15;
    assert_string_equal(run_batches(8), "aabbbbaa");
    assert_int_equal(notice_count, 1);

    uint64_t samples[2] = {0};
    double ms[2] = {0};
    lw_statistics s = LW_STATISTICS_INIT;
    s.config_samples = samples;
    s.config_ms = ms;
    lw_totals_read(&control.totals, &s);
    assert_true(s.batches == 8 && s.with_deadline == 8 && s.missed == 2 && s.samples == 32);
    assert_true(samples[0] == 16 && samples[1] == 16 && ms[0] == 40 && ms[1] == 100);
    assert_true(s.median_ms == 10 && s.max_ms == 40 && s.working_ms == 140 &&
                s.expected_loss == 0.5);
    assert_true(s.metered == 8 && s.mean_energy_mj > 0 && s.energy_is_estimate);
    assert_string_equal(s.energy_source, "model");
}

static void hpvms_policies_react_one_batch_late(void **state)
{
    (void)state;
    control.goals.deadline_ms = 15;
    control.goals.policy = LW_POLICY_ADJUST;
    assert_string_equal(run_batches(8), "aaabbbba");
    assert_int_equal(notice_count, 0);
}

static void a_stale_request_leaves_the_last_report_alone(void **state)
{
    (void)state;
    assert_string_equal(run_batches(1), "a");
    control.goals.deadline_ms = 4;
    lw_control_start_batch(&control, 0, 0, 0);
    assert_refused(lw_control_refuse_if_stale(&control, 1, &last_error), LW_STALE,
                   "4.000 ms are left, and the fastest config takes 5.000");
    assert_true(control.report.batch == 0 && control.report.deadline_ms == 0);
    assert_true(control.totals.sums.batches == 1 && control.totals.sums.stale == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_deadline_follows_the_clock_and_each_batch_is_counted_once,
                                        open_loop, close_loop),
        cmocka_unit_test_setup_teardown(hpvms_policies_react_one_batch_late, open_loop, close_loop),
        cmocka_unit_test_setup_teardown(a_stale_request_leaves_the_last_report_alone, open_loop,
                                        close_loop),
    };
    const char *text = "+++++\na 1 1 90 0\n-----\n+++++\nb 2 1 89 1\n-----\n";
    if (lw_config_load(write_scratch_text("configs", text), &file, NULL) != LW_OK)
        return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lw_config_destroy(file);
    return failures;
}
