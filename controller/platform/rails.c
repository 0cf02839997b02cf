/* A Jetson's INA3221 rails. Some include others, so the board description says which to add. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "controller/platform/meter.h"

static double read_rail(const lw_meter *self, lw_channel *rail, double seconds)
{
    (void)self;
    (void)seconds;
    const double current =
        *rail->second_file ? lw_sysfs_number(rail->folder, rail->second_file) : 1;
    return lw_sysfs_number(rail->folder, rail->file) * current * rail->scale;
}

/* Adds the three channels of each chip, under the hwmon driver or else JetPack 4's iio driver. */
static void add_rails(lw_meter *meter, lw_pool *pool, bool is_hwmon)
{
    const lw_paths chips = lw_sysfs_find(pool, is_hwmon ? "bus/i2c/drivers/ina3221/*/hwmon/hwmon*"
                                                        : "bus/i2c/drivers/ina3221x/*/iio:device*");
    for (size_t i = 0; i < 3 * chips.count; i++) {
        const char *folder = chips.list[i / 3];
        /* hwmon counts from 1; from 4 up are shunts and a sum */
        const int n = (int)(i % 3) + is_hwmon;
        const lw_sysfs_string label_file =
            lw_sysfs_path(is_hwmon ? "in%d_label" : "rail_name_%d", n);
        const lw_sysfs_string label = lw_sysfs_text(folder, label_file.text);
        /* JetPack 5 shows the readings to all, but which rail is which only to root. */
        meter->needs_root |= lw_sysfs_needs_root(folder, label_file.text, R_OK);
        const bool is_connected = *label.text && strcmp(label.text, "NC") != 0;
        lw_channel *rail = is_connected ? lw_meter_add(meter, pool, label.text, folder) : NULL;
        if (!rail)
            continue;
        snprintf(rail->file, sizeof rail->file, is_hwmon ? "in%d_input" : "in_power%d_input", n);
        if (is_hwmon)
            snprintf(rail->second_file, sizeof rail->second_file, "curr%d_input", n);
        rail->scale = is_hwmon ? 1e-6 : 1e-3; /* mV times mA, or mW */
    }
}

static lw_channel *rail_named(const lw_meter *rails, const char *name)
{
    for (size_t i = 0; i < rails->count; i++)
        if (strcmp(rails->channels[i].name, name) == 0)
            return &rails->channels[i];
    return NULL;
}

bool lw_board_fits_rails(const lw_board *board, const lw_meter *rails)
{
    for (size_t i = 0; i < board->total_rails.count; i++)
        if (!rail_named(rails, board->total_rails.list[i]))
            return false;
    return board->total_rails.count > 0;
}

lw_meter lw_find_rails(lw_pool *pool, lw_boards boards)
{
    lw_meter meter = {.source = "ina3221", .interval = 0.1, .lag = 1, .read = read_rail};
    add_rails(&meter, pool, false);
    add_rails(&meter, pool, true);
    const lw_board *board = boards.list;
    while (board < boards.list + boards.count && !lw_board_fits_rails(board, &meter))
        board++;
    for (size_t i = 0; board < boards.list + boards.count && i < board->total_rails.count; i++)
        rail_named(&meter, board->total_rails.list[i])->in_total = true;
    return meter;
}
