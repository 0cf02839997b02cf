/* The teams, and how many threads they get by default. */
#include <libgen.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "sched/limits.h"
#include "sched/threads/openmp_team.h"
#include "sched/threads/thread_pool.h"
#include "sched/threads/waiting.h"
#include "tests/support/support.h"

enum { WORKERS = 3, TASKS = 1000 };

typedef struct ledger {
    atomic_int runs[TASKS], busy[WORKERS], clashes;
} ledger;

static void note_task(void *context, size_t task, int worker)
{
    ledger *l = context;
    l->clashes += atomic_exchange(&l->busy[worker], 1);
    l->runs[task]++;
    l->busy[worker] = 0;
}

static bool runs_each_task_once(const lw_team *team)
{
    bool once = true;
    for (size_t count = 0; count <= TASKS; count = count * 3 + 1) {
        ledger *l = test_alloc(1, sizeof *l);
        team->run(team, count, note_task, l);
        for (size_t i = 0; i < TASKS; i++)
            once &= l->runs[i] == (i < count) && l->clashes == 0;
    }
    return once;
}

static void every_task_runs_once_on_a_worker_of_its_own(void **state)
{
    (void)state;
    const lw_team team = lw_openmp_team(WORKERS);
    assert_true(runs_each_task_once(&team));
    for (int threads = 1; threads <= WORKERS; threads++) {
        lw_thread_pool *thread_pool = NULL;
        assert_ok(lw_thread_pool_create((lw_thread_pool_options){.threads = threads}, &thread_pool,
                                        &last_error));
        assert_true(runs_each_task_once(&thread_pool->team));
        lw_thread_pool_destroy(thread_pool);
    }
}

static void a_thread_pool_works_on_after_a_fork(void **state)
{
    (void)state;
    lw_thread_pool *thread_pool = NULL;
    assert_ok(lw_thread_pool_create((lw_thread_pool_options){.threads = WORKERS}, &thread_pool,
                                    &last_error));
    assert_true(runs_each_task_once(&thread_pool->team));
    const pid_t child = fork();
    if (child == 0)
        _exit(lw_thread_pool_enter(thread_pool, NULL) != LW_OK ||
              !runs_each_task_once(&thread_pool->team));
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    lw_thread_pool_destroy(thread_pool);
}

static void run_nothing(void *context, size_t first, size_t units, int worker)
{
    (void)first;
    (void)worker;
    *(atomic_size_t *)context += units;
}

/* A forked child has no worker threads, which simulates workers that never get a CPU. */
static void whoever_runs_takes_the_work(void **state)
{
    (void)state;
    lw_thread_pool *thread_pool = NULL;
    assert_ok(lw_thread_pool_create((lw_thread_pool_options){.threads = WORKERS}, &thread_pool,
                                    &last_error));
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        atomic_size_t units = 0;
        lw_thread_pool_start_batch(thread_pool, TASKS);
        lw_thread_pool_run_chunks(
            thread_pool, &(lw_chunked_job){TASKS, 8, false, run_nothing, .context = &units});
        _exit(units != TASKS || !runs_each_task_once(&thread_pool->team));
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    lw_thread_pool_destroy(thread_pool);
}

static void *sleep_for_one(void *context)
{
    static lw_sleeper never_woken;
    while (*(atomic_uint *)context != 1)
        lw_sleep_for_value(&never_woken, context, 1, 0.05);
    return NULL;
}

static void nobody_spins_on_a_thread_that_is_not_running(void **state)
{
    (void)state;
    atomic_uint word = 0;
    pthread_t thread = 0;
    clockid_t clock = 0;
    assert_int_equal(pthread_create(&thread, NULL, sleep_for_one, &word), 0);
    pthread_getcpuclockid(thread, &clock);
    const lw_spin_result result = lw_spin_for_value(&word, 1, clock, 30);
    word = 1;
    pthread_join(thread, NULL);
    assert_int_equal(result, LW_SPIN_PEER_STOPPED);
}

static void tasks_run_once_when_all_threads_share_a_cpu(void **state)
{
    (void)state;
    lw_thread_pool_options options = {.threads = WORKERS};
    CPU_SET((size_t)sched_getcpu(), &options.cpus);
    lw_thread_pool *thread_pool = NULL;
    assert_ok(lw_thread_pool_create(options, &thread_pool, &last_error));
    assert_ok(lw_thread_pool_enter(thread_pool, &last_error));
    for (int i = 0; i < 100; i++)
        assert_true(runs_each_task_once(&thread_pool->team));
    lw_thread_pool_leave(thread_pool);
    lw_thread_pool_destroy(thread_pool);
}

static double quota_of(const char *membership)
{
    const char *path = write_scratch_text("membership", membership);
    return lw_cgroup_limit_of(LW_CGROUP_CPUS, dirname(test_text("%s", path)), path).amount;
}

static void the_tightest_cgroup_quota_counts(void **state)
{
    (void)state;
    write_scratch_text("fs/cgroup/pod/cpu.max", "150000 100000\n");
    write_scratch_text("fs/cgroup/pod/job/cpu.max", "max 100000\n");
    write_scratch_text("fs/cgroup/cpu/old/cpu.cfs_quota_us", "300000\n");
    write_scratch_text("fs/cgroup/cpu/old/cpu.cfs_period_us", "100000\n");
    assert_true(quota_of("0::/pod/job\n") == 1.5);
    assert_true(quota_of("5:cpuset:/\n4:cpu,cpuacct:/old\n") == 3);
    assert_true(isinf(quota_of("0::/elsewhere\n")));
}

static void the_affinity_mask_counts(void **state)
{
    (void)state;
    cpu_set_t all;
    cpu_set_t one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(lw_usable_cpus(), 1);
    sched_setaffinity(0, sizeof all, &all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once_on_a_worker_of_its_own),
        cmocka_unit_test(a_thread_pool_works_on_after_a_fork),
        cmocka_unit_test(whoever_runs_takes_the_work),
        cmocka_unit_test(nobody_spins_on_a_thread_that_is_not_running),
        cmocka_unit_test(tasks_run_once_when_all_threads_share_a_cpu),
        cmocka_unit_test(the_tightest_cgroup_quota_counts),
        cmocka_unit_test(the_affinity_mask_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
