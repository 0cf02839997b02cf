/* The deadline policy on a made-up machine, whose time is only arithmetic. */
#include "controller/policy/deadline_policy.h"

#include <math.h>

#include "tests/support/support.h"

enum { EXACT, MILD, POOR, FAST, CONFIGS };

/* POOR lies above the hull: a mix of its neighbours is as fast, and loses less. */
static const lw_candidate candidates[CONFIGS] = {{EXACT, 0, .seconds = 1e-3},
                                                 {MILD, 0.5, .seconds = 0.7e-3},
                                                 {POOR, 3.5, .seconds = 0.6e-3},
                                                 {FAST, 4, .seconds = 0.4e-3}};

typedef struct machine {
    lw_deadline_policy *policy;
    size_t batch, round;
    double deadline;
    double seconds[CONFIGS]; /* the truth */
    double clock;            /* as a share of the highest */
    double clocked_share;    /* of the time, that follows it */
    double work;             /* in a sample, as a multiple of the timed ones; 0 means 1 */
    double idle_clock;       /* what the clock file reads, if that is less; or 0 */
    double load, noise;
    double stall;   /* seconds added to the next round */
    bool is_linked; /* an HPVM program, which cannot rehearse */
} machine;

typedef struct outcome {
    size_t samples[CONFIGS], misses, out_of_reach, rehearsals;
} outcome;

static machine start_machine(size_t batch, size_t round)
{
    machine m = {.batch = batch,
                 .round = round,
                 .deadline = 1.2e-3 * (double)batch,
                 .clock = 1,
                 .clocked_share = 1,
                 .load = 1};
    for (size_t i = 0; i < CONFIGS; i++)
        m.seconds[i] = candidates[i].seconds;
    seed_random(batch);
    assert_ok(lw_deadline_policy_create(candidates, CONFIGS, 1e9, &m.policy, &last_error));
    return m;
}

static outcome run_batches(machine *m, size_t count)
{
    outcome o = {0};
    while (count-- > 0) {
        lw_progress at = {m->deadline,
                          0,
                          m->batch,
                          m->round,
                          m->clock * 1e9,
                          !m->is_linked,
                          m->idle_clock * 1e9,
                          .work = m->work};
        lw_deadline_policy_start_batch(m->policy);
        while (at.samples_left > 0) {
            const lw_decision decision = lw_deadline_policy_decide(m->policy, &at);
            const size_t samples = LW_MIN(at.round, at.samples_left);
            const double slowdown = m->load * (1 + m->clocked_share * (1 / m->clock - 1)) *
                                    (1 + m->noise * (2 * random_share() - 1));
            const double seconds = (double)samples * m->seconds[decision.config] * slowdown *
                                       (m->work > 0 ? m->work : 1) +
                                   m->stall;
            lw_deadline_policy_observe(m->policy, samples, seconds, m->stall);
            m->stall = 0;
            at.elapsed += seconds;
            at.samples_left -= decision.is_dry_run ? 0 : samples;
            o.samples[decision.config] += decision.is_dry_run ? 0 : samples;
            o.rehearsals += decision.is_dry_run;
            o.out_of_reach += decision.out_of_reach;
        }
        o.misses += at.elapsed > m->deadline;
    }
    return o;
}

static void a_falling_clock_is_met_at_once_and_left_at_once(void **state)
{
    (void)state;
    machine m = start_machine(100, 4);
    assert_int_equal(run_batches(&m, 5).samples[EXACT], 500);
    m.clock = 0.45;
    const outcome slow = run_batches(&m, 1);
    assert_int_equal(slow.misses, 0);
    assert_int_equal(slow.samples[POOR], 0);
    /* 1.2 ms at this clock is 0.54 ms of work, which 46 mild samples and 54 fast ones fill. */
    assert_in_range(slow.samples[FAST], 54, 64);
    m.clock = 1;
    assert_int_equal(run_batches(&m, 1).samples[EXACT], 100);
    lw_deadline_policy_destroy(m.policy);
}

static void what_is_learnt_carries_over_to_samples_of_other_sizes(void **state)
{
    (void)state;
    machine m = start_machine(1, 1);
    m.load = 1.5;
    run_batches(&m, 5);
    for (size_t i = 0; i < 40; i++) {
        m.work = i % 2 ? 0.5 : 1.6;
        const outcome o = run_batches(&m, 1);
        assert_int_equal(o.misses, 0);
        assert_int_equal(o.samples[i % 2 ? EXACT : FAST], 1);
    }
    lw_deadline_policy_destroy(m.policy);
}

static void load_that_no_clock_shows_is_caught_inside_the_batch(void **state)
{
    (void)state;
    machine m = start_machine(100, 4);
    run_batches(&m, 5);
    m.load = 2;
    assert_int_equal(run_batches(&m, 10).misses, 0);
    m.load = 1;
    run_batches(&m, 1);
    assert_int_equal(run_batches(&m, 1).samples[EXACT], 100);
    lw_deadline_policy_destroy(m.policy);
}

static void a_linked_program_returns_to_exact_although_the_speedups_are_false(void **state)
{
    (void)state;
    const double truths[] = {0.95e-3, 1.1e-3, 1.9e-3};
    for (size_t i = 0; i < LW_COUNT(truths); i++) {
        machine m = start_machine(1, 1);
        m.is_linked = true;
        m.seconds[MILD] = m.seconds[POOR] = m.seconds[FAST] = truths[i];
        run_batches(&m, 10);
        m.load = 2;
        run_batches(&m, 2);
        m.load = 1;
        assert_true(run_batches(&m, 1).samples[EXACT] == 0);
        run_batches(&m, 8);
        const outcome after = run_batches(&m, 100);
        assert_int_equal(after.samples[EXACT], 100);
        assert_int_equal(after.misses, 0);
        lw_deadline_policy_destroy(m.policy);
    }
}

static void a_linked_program_seldom_probes_under_a_real_load(void **state)
{
    (void)state;
    machine m = start_machine(1, 1);
    m.is_linked = true;
    run_batches(&m, 10);
    m.load = 2;
    assert_in_range(run_batches(&m, 1000).misses, 2, 8);
    m.load = 1;
    run_batches(&m, 3);
    assert_int_equal(run_batches(&m, 20).samples[EXACT], 20);
    lw_deadline_policy_destroy(m.policy);
}

static void one_slow_batch_changes_nothing(void **state)
{
    (void)state;
    machine m = start_machine(1, 1);
    run_batches(&m, 10);
    m.stall = 0.1;
    const outcome o = run_batches(&m, 50);
    assert_int_equal(o.misses, 1);
    assert_int_equal(o.samples[EXACT], 50);
    lw_deadline_policy_destroy(m.policy);
}

static void an_idle_clock_is_no_cap_until_it_fails_to_rise(void **state)
{
    (void)state;
    machine m = start_machine(1, 1);
    m.idle_clock = 1 / (m.load = 1.19);
    assert_int_equal(run_batches(&m, 50).samples[EXACT], 50);
    m.idle_clock = 1 / (m.load = 1.5);
    const outcome capped = run_batches(&m, 200);
    assert_in_range(capped.misses, 2, 4);
    assert_in_range(capped.samples[MILD], 190, 200);
    lw_deadline_policy_destroy(m.policy);
}

static void a_single_round_takes_the_best_config_that_fits(void **state)
{
    (void)state;
    machine m = start_machine(1, 1);
    m.deadline = 0.68e-3;
    assert_int_equal(run_batches(&m, 20).samples[POOR], 20);
    lw_deadline_policy_destroy(m.policy);
}

static void the_margin_follows_the_spread(void **state)
{
    (void)state;
    for (size_t batch = 1; batch <= 64; batch *= 8) {
        machine m = start_machine(batch, LW_MAX(batch / 8, 1));
        m.noise = 0.25;
        m.clock = 0.65;
        run_batches(&m, 100);
        assert_in_range(run_batches(&m, 1000).misses, 0, 15);
        lw_deadline_policy_destroy(m.policy);
    }
}

static void a_higher_miss_rate_buys_accuracy_and_is_kept(void **state)
{
    (void)state;
    size_t exact = 0;
    for (size_t allowed = 10; allowed <= 1000; allowed *= 10) {
        machine m = start_machine(1, 1);
        m.noise = 0.3;
        lw_deadline_policy_set_limits(m.policy, INFINITY, (double)allowed / 5000);
        const outcome o = run_batches(&m, 5000);
        assert_in_range(o.misses, 0, allowed * 3 / 2);
        assert_true(o.samples[EXACT] > exact);
        exact = o.samples[EXACT];
        lw_deadline_policy_destroy(m.policy);
    }
}

static void it_learns_how_much_the_clock_matters(void **state)
{
    (void)state;
    machine m = start_machine(1, 1);
    m.clocked_share = 0.1;
    for (int cycle = 0; cycle < 4; cycle++) {
        m.clock = 1;
        run_batches(&m, 6);
        m.clock = 0.6;
        const outcome first_slow_batch = run_batches(&m, 1);
        assert_true(cycle == 0 || cycle == 1 || first_slow_batch.samples[EXACT] == 1);
        assert_int_equal(run_batches(&m, 6).misses, 0);
    }
    lw_deadline_policy_destroy(m.policy);
}

static void a_config_that_has_become_slow_is_given_up(void **state)
{
    (void)state;
    machine m = start_machine(100, 4);
    m.seconds[MILD] = 1.05e-3;
    m.clock = 0.7;
    assert_in_range(run_batches(&m, 30).misses, 0, 1);
    assert_int_equal(run_batches(&m, 5).samples[MILD], 0);
    lw_deadline_policy_destroy(m.policy);
}

static void stale_timings_are_refreshed_from_slack_alone(void **state)
{
    (void)state;
    machine m = start_machine(100, 4);
    const outcome o = run_batches(&m, 600);
    assert_int_equal(o.rehearsals, CONFIGS - 1);
    assert_int_equal(o.samples[EXACT], 600 * 100);
    assert_int_equal(o.misses, 0);
    lw_deadline_policy_destroy(m.policy);
}

static void out_of_reach_runs_the_fastest_and_drops_nothing(void **state)
{
    (void)state;
    machine m = start_machine(30, 4);
    m.clock = 0.2;
    const outcome o = run_batches(&m, 3);
    assert_int_equal(o.samples[FAST], 90);
    assert_int_equal(o.out_of_reach, 3);
    lw_deadline_policy_destroy(m.policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_falling_clock_is_met_at_once_and_left_at_once),
        cmocka_unit_test(load_that_no_clock_shows_is_caught_inside_the_batch),
        cmocka_unit_test(a_linked_program_returns_to_exact_although_the_speedups_are_false),
        cmocka_unit_test(a_linked_program_seldom_probes_under_a_real_load),
        cmocka_unit_test(what_is_learnt_carries_over_to_samples_of_other_sizes),
        cmocka_unit_test(one_slow_batch_changes_nothing),
        cmocka_unit_test(an_idle_clock_is_no_cap_until_it_fails_to_rise),
        cmocka_unit_test(a_single_round_takes_the_best_config_that_fits),
        cmocka_unit_test(the_margin_follows_the_spread),
        cmocka_unit_test(a_higher_miss_rate_buys_accuracy_and_is_kept),
        cmocka_unit_test(it_learns_how_much_the_clock_matters),
        cmocka_unit_test(a_config_that_has_become_slow_is_given_up),
        cmocka_unit_test(stale_timings_are_refreshed_from_slack_alone),
        cmocka_unit_test(out_of_reach_runs_the_fastest_and_drops_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
