/* Sharing time among sessions, against a search of all allotments. */
#include "controller/policy/allotment.h"

#include <math.h>

#include "tests/support/support.h"

static lw_candidate detector[] = {
    {0, 0, .seconds = 6}, {1, 2, .seconds = 5}, {2, 40, .seconds = 2}};
static lw_candidate classifier[] = {
    {0, 0, .seconds = 6}, {1, 1, .seconds = 3}, {2, 5, .seconds = 2}};

typedef struct pair {
    lw_demand a, b;
} pair;

static void start_pair(pair *p, double deadline)
{
    p->b = (lw_demand){NULL, classifier, 3, .weight = 1};
    p->a = (lw_demand){&p->b, detector, 3, .weight = 1};
    lw_demand_arrive(&p->a, 100, 100 + deadline);
    lw_demand_arrive(&p->b, 100, 100 + deadline);
}

static void accuracy_goes_where_it_costs_least(void **state)
{
    (void)state;
    for (int tenths = 41; tenths < 130; tenths += 5) {
        pair p;
        double least = INFINITY;
        start_pair(&p, tenths / 10.0);
        lw_allot(&p.a, &p.a, 100);
        for (size_t i = 0; i < 9; i++)
            if (detector[i / 3].seconds + classifier[i % 3].seconds <= tenths / 10.0)
                least = fmin(least, detector[i / 3].loss + classifier[i % 3].loss);
        assert_true(detector[p.a.allotted].loss + classifier[p.b.allotted].loss == least);
    }
}

static void a_weight_and_a_new_clock_count(void **state)
{
    (void)state;
    pair p;
    start_pair(&p, 11.5);
    p.b.weight = 3;
    lw_allot(&p.a, &p.a, 100);
    assert_true(p.a.allotted == 1 && p.b.allotted == 0);
    start_pair(&p, 12.5);
    p.a.clock_hz = 1e9;
    p.b.clock_hz = 2e9;
    lw_allot(&p.a, &p.a, 100);
    assert_true(p.a.allotted == 0 && p.b.allotted == 1);
}

static void the_others_time_is_kept_for_them_until_they_go_idle(void **state)
{
    (void)state;
    pair p;
    start_pair(&p, 10);
    lw_allot(&p.a, &p.a, 100);
    assert_true(lw_time_left_for(&p.a, &p.a, 100) == 7);
    p.b.share_left = 0;
    assert_true(lw_time_left_for(&p.a, &p.a, 103) == 7);
    lw_demand_arrive(&p.a, 110, 120); /* the other's next frame is about to come */
    assert_true(lw_time_left_for(&p.a, &p.a, 110) == 7);
    lw_demand_arrive(&p.a, 140, 150);
    assert_true(lw_time_left_for(&p.a, &p.a, 140) == 10);
}

static void a_rate_counts_only_if_inputs_do_not_wait_for_results(void **state)
{
    (void)state;
    for (size_t is_paced = 0; is_paced < 2; is_paced++) {
        lw_demand d = {NULL, classifier, 3, .weight = 1};
        lw_demand_arrive(&d, 100, 200);
        d.finished = is_paced ? 106 : 104;
        lw_demand_arrive(&d, 104, 204);
        lw_allot(&d, &d, 106);
        assert_int_equal(d.allotted, is_paced);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accuracy_goes_where_it_costs_least),
        cmocka_unit_test(a_weight_and_a_new_clock_count),
        cmocka_unit_test(the_others_time_is_kept_for_them_until_they_go_idle),
        cmocka_unit_test(a_rate_counts_only_if_inputs_do_not_wait_for_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
