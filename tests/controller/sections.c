/* Decisions inside a sample, and their causes, on a made-up machine. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "controller/loop/control.h"
#include "tests/support/support.h"

enum { CONFIGS = 3, SECTIONS = 10 };

/* 'a' and 'b' agree at every cut. 'c' has another input size. */
static const double seconds[CONFIGS] = {1, 0.5, 0.25};
static lw_timed_section sections[CONFIGS][LW_MOST_SECTIONS];
static lw_config_file *file;
static lw_control control;

static void open_loop(const char *handovers, double max_loss)
{
    const char *text = test_text("leeway-config 1\n+++++\na 1 1 90 0\n-----\n+++++\nb 2 1 88 2\n%s"
                                 "-----\n+++++\nc 4 1 81 9\n-----\n",
                                 handovers);
    lw_candidate candidates[CONFIGS];
    memset(&control, 0, sizeof control);
    assert_ok(lw_config_load(write_scratch_text("configs", text), &file, &last_error));
    assert_ok(lw_control_init(&control, file, max_loss, 0, &last_error));
    assert_ok(lw_control_open(&control, NULL, (lw_gpus_in_use){0}, &last_error));
    for (size_t i = 0; i < CONFIGS; i++) {
        candidates[i] = (lw_candidate){i, file->configs[i].point.loss, .seconds = seconds[i]};
        for (size_t k = 0; k < SECTIONS; k++)
            sections[i][k] = (lw_timed_section){1.0 / SECTIONS, k + 1, i < 2 ? 1 : 2};
    }
    assert_ok(lw_control_set_candidates(&control, candidates, CONFIGS, 0, &last_error));
    lw_deadline_policy_set_sections(control.deadline_policy,
                                    (lw_sections){SECTIONS, sections, file});
    control.round = 1;
    control.in_sections = true;
    control.goals.deadline_ms = 1400;
}

static int close_loop(void **state)
{
    (void)state;
    lw_control_close(&control);
    lw_config_destroy(file);
    return 0;
}

/* Gives a letter for each section that ran. Time passes by moving the batch's start back. */
static const char *run_sample(double load, bool as_stalls, double waited)
{
    char *letters = test_alloc(3 * (size_t)SECTIONS, 1);
    double elapsed = 0;
    lw_control_start_batch(&control, lw_time() - waited, 0, 0);
    lw_control_start_report(&control, 1);
    lw_decision d = {0};
    for (char *letter = letters; d.section + 1 < SECTIONS; letter++) {
        d = lw_control_decide(&control, 1);
        const double work = seconds[d.config] / SECTIONS;
        const double stalled = as_stalls ? work * (load - 1) : 0;
        lw_control_observe(&control, 1, work * load, stalled);
        control.batch.stalled += stalled;
        control.batch.start.time -= work * load;
        elapsed += work * load;
        *letter = *control.report.config_names[d.config];
    }
    control.config_samples[d.config] = 1;
    lw_control_measure(&control, elapsed);
    lw_control_end_batch(&control);
    return letters;
}

static void a_slowdown_is_met_inside_the_sample_and_so_is_its_end(void **state)
{
    (void)state;
    const lw_report *report = &control.report;
    open_loop("", INFINITY);
    assert_string_equal(run_sample(1, false, 0), "aaaaaaaaaa");
    assert_true(report->cause == LW_NO_CAUSE && report->route_length == 0);
    assert_string_equal(run_sample(2, false, 0), "aabbbbbbbb");
    assert_true(!report->missed && report->expected_loss == 2 && report->route_length == 2);
    assert_int_equal(report->cause, LW_CAUSE_SLOWDOWN);
    run_sample(2, false, 0);
    assert_string_equal(run_sample(2, false, 0), "bbbbbbbbbb");
    assert_string_equal(run_sample(1, false, 0), "bbaaaaaaaa");
    assert_true(report->expected_loss == 2);
    assert_string_equal(run_sample(1, false, 0), "aaaaaaaaaa");
}

static void a_config_that_cannot_take_over_starts_again(void **state)
{
    (void)state;
    open_loop("", INFINITY);
    assert_string_equal(run_sample(3, false, 0), "aacccccccccc");
    assert_true(control.report.restarted && control.report.expected_loss == 9 &&
                !control.report.missed);
}

static void a_measured_handover_states_its_own_loss(void **state)
{
    (void)state;
    open_loop("handover a 2 1.25 3\nhandover a 7 4 5\n", INFINITY);
    assert_string_equal(run_sample(2, false, 0), "aabbbbbbbb");
    assert_true(control.report.expected_loss == 1.25);
}

static void a_bad_cut_counts_against_those_that_were_not_measured(void **state)
{
    open_loop("handover a 7 4 5\n", INFINITY);
    run_sample(2, false, 0);
    assert_true(control.report.expected_loss == 4);
    close_loop(state);
    open_loop("handover a 7 4 5\n", 4.5);
    assert_string_equal(run_sample(2, false, 0), "abbbbbbbbbb");
    assert_true(control.report.restarted && control.report.expected_loss == 2);
}

static void unmeasured_handovers_of_refitted_weights_only_save_frames(void **state)
{
    open_loop("", INFINITY);
    file->configs[1].is_refitted = true;
    assert_string_equal(run_sample(2, false, 0), "aabbbbbbbb");
    run_sample(2, false, 0);
    assert_string_equal(run_sample(1, false, 0), "bbbbbbbbbb");
    close_loop(state);
    open_loop("", 5);
    file->configs[1].is_refitted = true;
    run_sample(2, false, 0);
    assert_true(control.report.restarted && control.report.route_length == 0);
}

static void each_switch_and_miss_has_its_cause(void **state)
{
    (void)state;
    const lw_report *report = &control.report;
    open_loop("", INFINITY);
    run_sample(1, false, 0.6);
    assert_true(report->cause == LW_CAUSE_LATE_INPUT && !report->missed);
    run_sample(2, true, 0);
    assert_true(report->cause == LW_CAUSE_RIVAL && !report->missed);
    run_sample(9, true, 0);
    assert_true(report->cause == LW_CAUSE_RIVAL && report->missed && report->front_too_narrow);
    run_sample(1, false, 2);
    assert_true(report->cause == LW_CAUSE_RIVAL && report->missed); /* it waited behind that one */
    for (int i = 0; i < 20; i++)
        run_sample(1, false, 0);
    control.goals.deadline_ms = 700;
    run_sample(1, false, 0);
    assert_int_equal(report->cause, LW_CAUSE_GOAL);
    control.goals.deadline_ms = 200;
    run_sample(1, false, 0);
    assert_true(report->cause == LW_CAUSE_NARROW_FRONT && report->front_too_narrow);
    assert_true(control.totals.sums.missed_by[LW_CAUSE_RIVAL] == 2 &&
                control.totals.sums.switched_by[LW_CAUSE_LATE_INPUT] == 1);
}

int main(void)
{
    enter_scratch_folder();
    setenv("LEEWAY_SYSFS", ".", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_slowdown_is_met_inside_the_sample_and_so_is_its_end,
                                  close_loop),
        cmocka_unit_test_teardown(a_config_that_cannot_take_over_starts_again, close_loop),
        cmocka_unit_test_teardown(a_measured_handover_states_its_own_loss, close_loop),
        cmocka_unit_test_teardown(a_bad_cut_counts_against_those_that_were_not_measured,
                                  close_loop),
        cmocka_unit_test_teardown(unmeasured_handovers_of_refitted_weights_only_save_frames,
                                  close_loop),
        cmocka_unit_test_teardown(each_switch_and_miss_has_its_cause, close_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
