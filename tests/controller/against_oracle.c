/* The controller benchmark's worlds, in virtual time, as a test. */
#include "bench/controller/contest.h"
#include "tests/support/support.h"

static void hold_to(const contest *c, double allowed_misses, double allowed_loss,
                    size_t slowest_return)
{
    standing s;
    assert_ok(hold_contest(c, &s, &last_error));
    if (!(s.missed <= allowed_misses && s.excess_loss <= allowed_loss &&
          s.slowest_return <= slowest_return))
        fail_msg("%s, batch %zu: %.1f%% late, %.2f points, back after %zu", c->world->name,
                 c->batch, 100 * s.missed, s.excess_loss, s.slowest_return);
}

static void deadline_stays_near_the_oracle(void **state)
{
    (void)state;
    lw_config_file *front = NULL;
    assert_ok(lw_config_load(SOURCE_DIR "/bench/controller/resnet20.txt", &front, &last_error));
    for (const world *w = worlds; w->name; w++) {
        contest c = {w,          front,          LW_POLICY_DEADLINE, .batch = 64,
                     .round = 8, .batches = 700, .seeds = 4};
        /* The oracle keeps no time slice in hand, which no real policy can do without. */
        hold_to(&c, w->allowed_misses, w->time_slice > 0 ? 1 : 0.3, 3);
        c.batch = c.round = 1;
        c.sections = LW_MOST_SECTIONS;
        c.batches = 1400;
        c.seeds = 10; /* as in the benchmark */
        hold_to(&c, 0.005, 0.3, w->has_governor ? 15 : 3);
    }
    lw_config_destroy(front);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(deadline_stays_near_the_oracle)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
