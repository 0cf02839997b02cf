/* Turns by deadline, real-time priority and its bound, and leaving a slow CPU. */
#include "base/timing.h"
#include "sched/threads/thread_pool.h"
#include "sched/threads/turns.h"
#include "tests/support/support.h"

static lw_turns turns;
static int order[4], finished;

static void *wait_and_note(void *due)
{
    lw_turns_take(&turns, *(int *)due);
    order[finished++] = *(int *)due;
    lw_turns_give_up(&turns);
    return NULL;
}

static size_t count_waiters(void)
{
    size_t count = 0;
    pthread_mutex_lock(&turns.lock);
    for (const lw_turn_waiter *waiter = turns.waiters; waiter; waiter = waiter->next)
        count++;
    pthread_mutex_unlock(&turns.lock);
    return count;
}

static void earlier_deadlines_go_first(void **state)
{
    (void)state;
    int dues[] = {7, 3, 1};
    pthread_t threads[3];
    lw_turns_init(&turns);
    lw_turns_take(&turns, 5);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, wait_and_note, &dues[i]), 0);
    while (count_waiters() < 3)
        sched_yield();
    assert_true(lw_turns_yield(&turns, 5) > 0);
    assert_true(lw_turns_yield(&turns, 5) == 0);
    order[finished++] = 5;
    lw_turns_give_up(&turns);
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    assert_memory_equal(order, ((int[]){1, 3, 5, 7}), sizeof order);
    lw_turns_destroy(&turns);
}

static bool is_realtime(void)
{
    return (sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_RR;
}

/* Whether it comes to pass within some seconds. It sleeps, since being in a job is what counts. */
static bool becomes(bool realtime)
{
    for (const double end = lw_now() + 10; lw_now() < end && is_realtime() != realtime;)
        lw_sleep_until(lw_now() + 1e-3);
    return is_realtime() == realtime;
}

static void priority_lasts_for_a_job_and_is_taken_from_one_that_never_ends(void **state)
{
    (void)state;
    lw_thread_pool *pool = NULL;
    const lw_thread_pool_options options = {.threads = 2, .is_realtime = true};
    if (lw_thread_pool_create(options, &pool, &last_error) == LW_UNSUPPORTED)
        skip();
    assert_false(is_realtime());
    assert_ok(lw_thread_pool_enter(pool, &last_error));
    assert_true(becomes(true) && becomes(false) && becomes(true));
    lw_thread_pool_leave(pool);
    assert_false(is_realtime());
    lw_thread_pool_destroy(pool);
}

static void a_slow_cpu_is_left_but_not_again_and_again_in_vain(void **state)
{
    (void)state;
    cpu_set_t before;
    cpu_set_t after;
    lw_thread_pool *pool = NULL;
    sched_getaffinity(0, sizeof before, &before);
    if (CPU_COUNT(&before) < 2)
        skip();
    assert_ok(lw_thread_pool_create((lw_thread_pool_options){.threads = 1}, &pool, &last_error));
    assert_false(lw_thread_pool_seek_better_cpu(pool, 1.1, 0));
    assert_false(lw_thread_pool_seek_better_cpu(pool, 2, 0));
    assert_true(lw_thread_pool_seek_better_cpu(pool, 2, 0));
    int moves = 0;
    for (int i = 0; i < 1000; i++)
        moves += lw_thread_pool_seek_better_cpu(pool, 2, 0.5);
    assert_in_range(moves, 0, 10);
    sched_getaffinity(0, sizeof after, &after);
    assert_true(CPU_EQUAL(&before, &after));
    lw_thread_pool_destroy(pool);
}

static void a_slow_helper_has_ops_cut_finer(void **state)
{
    (void)state;
    lw_thread_pool *pool = NULL;
    assert_ok(lw_thread_pool_create((lw_thread_pool_options){.threads = 2}, &pool, &last_error));
    pool->workers[1].awaited = 0.1;
    lw_thread_pool_review_helpers(pool, 1);
    assert_false(pool->team.is_uneven);
    pool->workers[1].awaited = 0.4;
    lw_thread_pool_review_helpers(pool, 1);
    assert_true(pool->team.is_uneven);
    lw_thread_pool_destroy(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(earlier_deadlines_go_first),
        cmocka_unit_test(priority_lasts_for_a_job_and_is_taken_from_one_that_never_ends),
        cmocka_unit_test(a_slow_cpu_is_left_but_not_again_and_again_in_vain),
        cmocka_unit_test(a_slow_helper_has_ops_cut_finer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
