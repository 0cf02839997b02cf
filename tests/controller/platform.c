/* What plain files cannot show: a kernel that refuses writes, and counters that move. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/timing.h"
#include "controller/platform/meter.h"
#include "controller/platform/monitor.h"
#include "leeway/clocks.h"
#include "tests/support/support.h"

#define GPU "class/devfreq/17000000.gp10b"
#define RAPL "class/powercap/intel-rapl:"

static size_t writes, first_refused, last_refused;

/* Under a cap, max_freq shows the lower of it and the maximum that was last asked for. */
static double cap_hz = INFINITY, asked_max_hz;

/* As Linux 4.9: crossed limits fail. The linker sends the library's writes here. */
// NOLINTBEGIN(bugprone-reserved-identifier)
__typeof__(write) __real_write, __wrap_write;

ssize_t __wrap_write(int file, const void *data, size_t size)
{
    char path[4096] = "";
    assert_true(readlink(test_text("/proc/self/fd/%d", file), path, sizeof path - 1) > 0);
    const double hz = strtod(data, NULL);
    const bool is_crossed = (strstr(path, "min_freq") && hz > lw_sysfs_number(GPU, "max_freq")) ||
                            (strstr(path, "max_freq") && hz < lw_sysfs_number(GPU, "min_freq"));
    if (is_crossed)
        fail_msg("%s was given %.0f, beyond the other limit", path, hz);
    if (strstr(path, "max_freq"))
        asked_max_hz = hz;
    if (strstr(path, "max_freq") && hz > cap_hz) /* all levels have as many digits */
        data = test_text("%.0f\n", cap_hz);
    errno = EPERM;
    return ++writes >= first_refused && writes <= last_refused ? -1
                                                               : __real_write(file, data, size);
}
// NOLINTEND(bugprone-reserved-identifier)

static lw_clocks *open_gpu(void)
{
    write_scratch_text(GPU "/available_frequencies", "900000000 100000000 500000000\n");
    write_scratch_text(GPU "/min_freq", "100000000\n");
    write_scratch_text(GPU "/max_freq", "900000000\n");
    write_scratch_text(GPU "/governor", "nvhost_podgov\n");
    lw_clocks_options options = LW_CLOCKS_OPTIONS_INIT;
    options.domain = LW_CLOCK_GPU;
    lw_clocks *clocks = NULL;
    writes = first_refused = last_refused = 0;
    assert_ok(lw_clocks_open(&options, &clocks, &last_error));
    return clocks;
}

static void assert_as_found(void)
{
    assert_string_equal(read_text(GPU "/min_freq"), "100000000\n");
    assert_string_equal(read_text(GPU "/max_freq"), "900000000\n");
    assert_string_equal(read_text(GPU "/governor"), "nvhost_podgov\n");
    assert_int_not_equal(access("leeway-saved-clocks", F_OK), 0);
}

static void limits_never_cross_on_any_path(void **state)
{
    (void)state;
    lw_clocks *clocks = open_gpu();
    for (int step = 0; step < 30; step++) {
        const double hz = lw_clocks_describe(clocks)->levels[random_between(0, 2)].hz;
        assert_ok(lw_clocks_set(clocks, hz, NULL, &last_error));
        assert_true(lw_sysfs_number(GPU, "min_freq") == hz &&
                    lw_sysfs_number(GPU, "max_freq") == hz);
    }
    write_scratch_text(GPU "/governor", "performance\n");
    assert_ok(lw_clocks_close(clocks, &last_error));
    assert_as_found();
}

static void a_write_refused_half_way_is_undone(void **state)
{
    (void)state;
    lw_clocks *clocks = open_gpu();
    first_refused = last_refused = 2;
    assert_refused(lw_clocks_set(clocks, 5e8, NULL, &last_error), LW_IO, "max_freq");
    assert_string_equal(read_text(GPU "/min_freq"), "500000000\n");
    assert_ok(lw_clocks_close(clocks, &last_error));
    assert_as_found();
}

static void a_restore_that_fails_can_be_tried_again(void **state)
{
    (void)state;
    lw_clocks *clocks = open_gpu();
    assert_ok(lw_clocks_set(clocks, 5e8, NULL, &last_error));
    last_refused = SIZE_MAX;
    assert_refused(lw_clocks_close(clocks, &last_error), LW_IO, "--restore");
    last_refused = 0;
    bool found = false;
    assert_ok(lw_clocks_recover(&found, &last_error));
    assert_true(found);
    assert_as_found();
}

/* No cooling device shows this cap, as none does a firmware's. */
static void a_hidden_cap_is_not_written_back(void **state)
{
    (void)state;
    lw_clocks *clocks = open_gpu();
    cap_hz = 5e8;
    write_scratch_text(GPU "/max_freq", "500000000\n");
    assert_ok(lw_clocks_set(clocks, 1e8, NULL, &last_error));
    assert_ok(lw_clocks_close(clocks, &last_error));
    cap_hz = INFINITY;
    assert_true(asked_max_hz == 9e8);
}

static void a_minimum_that_a_cap_hides_is_not_touched(void **state)
{
    (void)state;
    lw_clocks *clocks = open_gpu();
    cap_hz = 5e8;
    write_scratch_text(GPU "/max_freq", "500000000\n");
    write_scratch_text(GPU "/min_freq", "500000000"); /* any write would add a newline */
    assert_refused(lw_clocks_set(clocks, 1e8, NULL, &last_error), LW_IO, "hides the minimum");
    assert_ok(lw_clocks_close(clocks, &last_error));
    cap_hz = INFINITY;
    assert_true(asked_max_hz == 9e8);
    assert_string_equal(read_text(GPU "/min_freq"), "500000000");
}

static void the_users_own_maximum_is_written_back(void **state)
{
    (void)state;
    lw_clocks *clocks = open_gpu();
    write_scratch_text(GPU "/max_freq", "500000000\n");
    assert_ok(lw_clocks_set(clocks, 1e8, NULL, &last_error));
    assert_ok(lw_clocks_close(clocks, &last_error));
    assert_true(asked_max_hz == 5e8);
}

static void set_zone(const char *zone, const char *name, double joules)
{
    write_scratch_text(test_text("%s/name", zone), name);
    write_scratch_text(test_text("%s/energy_uj", zone), test_text("%.0f\n", joules * 1e6));
}

static void rapl_adds_packages_and_memory_across_a_wrap(void **state)
{
    (void)state;
    write_scratch_text(RAPL "0/max_energy_range_uj", "262000000000\n");
    lw_pool pool = {0};
    lw_meter meter;
    for (int pass = 0; pass < 2; pass++) {
        set_zone(RAPL "0", "package-0", pass ? 30 : 261990);
        set_zone(RAPL "0:0", "core", 100 + 25 * pass);
        set_zone(RAPL "0:1", "dram", 50 + 10 * pass);
        set_zone(RAPL "1", "psys", 90 * pass);
        set_zone("class/powercap/intel-rapl-mmio:0", "package-0", 40 * pass);
        meter = pass ? meter : lw_find_rapl(&pool);
        const double watts = lw_meter_watts(&meter, 2);
        assert_true(pass ? fabs(watts - 25) < 1e-6 : isnan(watts));
    }
    set_zone(RAPL "0:1", "dram", 1); /* it has no range, so nobody knows how far it went */
    assert_true(isnan(lw_meter_watts(&meter, 2)));
    lw_pool_release(&pool);
}

static void known_watts_add_up_to_joules(void **state)
{
    (void)state;
    write_scratch_text("bus/i2c/drivers/ina3221x/0-0041/iio:device1/rail_name_0", "VDD_IN\n");
    write_scratch_text("bus/i2c/drivers/ina3221x/0-0041/iio:device1/in_power0_input", "7500\n");
    lw_pool pool = {0};
    lw_boards boards;
    lw_monitor *monitor = NULL;
    assert_ok(lw_boards_load(&pool, &boards, &last_error));
    assert_ok(lw_monitor_start(boards, (lw_gpus_in_use){0}, &monitor, &last_error));
    while (!lw_monitor_await_power(monitor))
        continue;
    const double before = lw_now();
    const double first = lw_monitor_read(monitor).joules;
    const double start = lw_now();
    lw_sleep_until(start + 0.35);
    const double end = lw_now();
    const double seconds = (lw_monitor_read(monitor).joules - first) / 7.5;
    assert_true(seconds >= end - start - 1e-6 && seconds <= lw_now() - before + 1e-6);
    lw_monitor_stop(monitor);
    lw_pool_release(&pool);
}

int main(void)
{
    enter_scratch_folder();
    setenv("LEEWAY_SYSFS", ".", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(limits_never_cross_on_any_path),
        cmocka_unit_test(a_write_refused_half_way_is_undone),
        cmocka_unit_test(a_restore_that_fails_can_be_tried_again),
        cmocka_unit_test(a_hidden_cap_is_not_written_back),
        cmocka_unit_test(a_minimum_that_a_cap_hides_is_not_touched),
        cmocka_unit_test(the_users_own_maximum_is_written_back),
        cmocka_unit_test(rapl_adds_packages_and_memory_across_a_wrap),
        cmocka_unit_test(known_watts_add_up_to_joules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
