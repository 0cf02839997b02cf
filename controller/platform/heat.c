#include "controller/platform/heat.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/cgroup.h"

static const char cgroup_file[] = "cpu.stat";
static const char cgroup_key[] = "nr_throttled ";
static const char firmware_file[] = "get_throttled";

static void add_file(lw_sensor_files *files, lw_pool *pool, const char *name, const char *folder,
                     const char *file, lw_cause cause)
{
    lw_sensor_file *list = lw_pool_grow(pool, files->list, files->count, sizeof *list);
    const lw_sensor_file sensor_file = {lw_pool_string(pool, name), folder,
                                        lw_pool_string(pool, file), cause, false};
    if (!list || !sensor_file.name || !sensor_file.file)
        return;
    files->list = list;
    list[files->count++] = sensor_file;
}

lw_sensor_files lw_find_thermal_zones(lw_pool *pool)
{
    lw_sensor_files zones = {0};
    const lw_paths folders = lw_sysfs_find(pool, "class/thermal/thermal_zone*");
    for (size_t i = 0; i < folders.count; i++) {
        /* A Jetson's PMIC zone does not report a real temperature. */
        const lw_sysfs_string type = lw_sysfs_text(folders.list[i], "type");
        if (*type.text && !strcasestr(type.text, "pmic"))
            add_file(&zones, pool, type.text, folders.list[i], "temp", LW_NO_CAUSE);
    }
    return zones;
}

lw_sensor_files lw_find_throttle_counters(lw_pool *pool)
{
    lw_sensor_files counters = {0};
    const lw_paths monitors = lw_sysfs_find(pool, "class/hwmon/hwmon*");
    for (size_t i = 0; i < monitors.count; i++) {
        const bool is_over_current =
            strcmp(lw_sysfs_text(monitors.list[i], "name").text, "soctherm_oc") == 0;
        for (int n = 1; is_over_current && n <= 3; n++)
            add_file(&counters, pool, lw_sysfs_path("over-current %d", n).text, monitors.list[i],
                     lw_sysfs_path("oc%d_event_cnt", n).text, LW_CAUSE_POWER);
    }
    const lw_paths x86 = lw_sysfs_find(pool, "devices/system/cpu/cpu0/thermal_throttle");
    for (size_t i = 0; i < x86.count; i++) {
        add_file(&counters, pool, "core heat", x86.list[i], "core_throttle_count", LW_CAUSE_HEAT);
        add_file(&counters, pool, "package heat", x86.list[i], "package_throttle_count",
                 LW_CAUSE_HEAT);
    }
    const lw_cgroup_limit quota = lw_own_cgroup_limit(LW_CGROUP_CPUS);
    const char *group = isfinite(quota.amount) ? lw_pool_string(pool, quota.folder) : NULL;
    if (group)
        add_file(&counters, pool, "cgroup quota", group, cgroup_file, LW_CAUSE_QUOTA);
    return counters;
}

static bool contains_any(const char *type, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasestr(type, words[i]))
            return true;
    return false;
}

/* A zone links to each of its cooling devices as cdevN, and names the trip in cdevN_trip_point. */
static bool serves_only_active_trips(lw_paths bindings, const char *type)
{
    bool is_bound = false;
    for (size_t i = 0; i < bindings.count; i++) {
        const char *binding = bindings.list[i];
        const int link_length = (int)(strlen(binding) - strlen("_trip_point"));
        const lw_sysfs_string link = lw_sysfs_path("%.*s", link_length, binding);
        if (strcmp(lw_sysfs_text(link.text, "type").text, type) != 0)
            continue;
        const lw_sysfs_string zone =
            lw_sysfs_path("%.*s", (int)(basename(binding) - binding), binding);
        const lw_sysfs_string trip =
            lw_sysfs_path("trip_point_%.0f_type", lw_sysfs_number(zone.text, basename(binding)));
        if (strcmp(lw_sysfs_text(zone.text, trip.text).text, "active") != 0)
            return false;
        is_bound = true;
    }
    return is_bound;
}

/*
 * Vendors choose the names, so assume that an unknown device throttles. Only passive trip points
 * throttle. Active ones drive fans and voltage tables, which also run on a cool board.
 */
static bool may_throttle(lw_paths bindings, const char *type)
{
    static const char *const throttles[] = {"freq", "balanced", "Processor"};
    static const char *const harmless[] = {"fan", "LCD", "TCC Offset", "PCIe", "floor", "alert"};
    return contains_any(type, throttles, LW_COUNT(throttles)) ||
           !(contains_any(type, harmless, LW_COUNT(harmless)) ||
             serves_only_active_trips(bindings, type));
}

static lw_sensor_files find_cooling_devices(lw_pool *pool)
{
    const lw_paths devices = lw_sysfs_find(pool, "class/thermal/cooling_device*");
    const lw_paths bindings = lw_sysfs_find(pool, "class/thermal/thermal_zone*/cdev*_trip_point");
    lw_sensor_files found = {0};
    for (size_t i = 0; i < devices.count; i++) {
        const lw_sysfs_string type = lw_sysfs_text(devices.list[i], "type");
        if (may_throttle(bindings, type.text))
            add_file(&found, pool, type.text, devices.list[i], "cur_state", LW_CAUSE_HEAT);
    }
    return found;
}

lw_sensor_files lw_find_throttle_states(lw_pool *pool)
{
    const lw_sensor_files devices = find_cooling_devices(pool);
    lw_sensor_files states = {0};
    for (const lw_sensor_file *d = devices.list; d && d < devices.list + devices.count; d++) {
        /* A server has a "Processor" for each core, and they move together. */
        const lw_sensor_file *first = devices.list;
        while (strcmp(first->name, d->name) != 0)
            first++;
        if (first == d)
            add_file(&states, pool, d->name, d->folder, d->file, d->cause);
    }
    const lw_paths firmware = lw_sysfs_find(pool, "devices/platform/{,*/}*firmware");
    for (size_t i = 0; i < firmware.count; i++)
        if (*lw_sysfs_text(firmware.list[i], firmware_file).text)
            add_file(&states, pool, "firmware", firmware.list[i], firmware_file, LW_CAUSE_HEAT);
    return states;
}

lw_throttling lw_read_throttle_state(const lw_sensor_file *file)
{
    /* The firmware's low bits are for now, and its high ones for any time since booting. */
    enum { UNDER_VOLTAGE = 1, CAPPED = 2, THROTTLED = 4, SOFT_HEAT_LIMIT = 8 };
    if (strcmp(file->file, firmware_file) != 0)
        return (lw_throttling){fmax(lw_sysfs_number(file->folder, file->file), 0), file->cause};
    const unsigned long bits = strtoul(lw_sysfs_text(file->folder, file->file).text, NULL, 16);
    return (lw_throttling){__builtin_popcountl(bits & (CAPPED | THROTTLED | SOFT_HEAT_LIMIT)),
                           bits & UNDER_VOLTAGE ? LW_CAUSE_POWER : LW_CAUSE_HEAT};
}

lw_sysfs_string lw_find_engaged_throttle(void)
{
    lw_pool pool = {0};
    const lw_sensor_files devices = find_cooling_devices(&pool);
    lw_sysfs_string found = {""};
    for (size_t i = 0; i < devices.count && !*found.text; i++)
        if (lw_read_throttle_state(&devices.list[i]).state > 0)
            found = lw_sysfs_path("%s", devices.list[i].name);
    lw_pool_release(&pool);
    return found;
}

static double read_file(lw_sensor_file *sensor_file)
{
    return sensor_file->is_stuck
               ? NAN
               : lw_sysfs_number_unless_stuck(sensor_file->folder, sensor_file->file,
                                              &sensor_file->is_stuck);
}

double lw_read_celsius(lw_sensor_file *zone)
{
    const double offline = -200; /* a powered-off engine's zone reads -256 */
    const double celsius = read_file(zone) / 1e3;
    return celsius > offline ? celsius : NAN;
}

double lw_read_throttle_count(lw_sensor_file *counter)
{
    if (strcmp(counter->file, cgroup_file) != 0)
        return read_file(counter);
    const lw_sysfs_string lines = lw_sysfs_text(counter->folder, cgroup_file);
    const char *line = strstr(lines.text, cgroup_key);
    return line ? (double)strtoll(line + strlen(cgroup_key), NULL, 10) : NAN;
}
