/* lw_machine_sensors(): reads every sensor of this machine once. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/timing.h"
#include "controller/platform/background.h"
#include "controller/platform/clock_nodes.h"
#include "controller/platform/heat.h"
#include "controller/platform/meter.h"
#include "leeway/machine.h"

typedef struct inventory {
    lw_pool pool;
    lw_boards boards;
    lw_sensor_fn *visit;
    void *context;
} inventory;

static void show(const inventory *all, lw_sensor sensor)
{
    sensor.unit = sensor.unit ? sensor.unit : "";
    sensor.note = sensor.note ? sensor.note : "";
    all->visit(all->context, &sensor);
}

/* How well a board description fits this machine; 0 if it does not list the GPU's node. */
static int match_score(const lw_board *board, const char *gpu, const lw_meter *rails,
                       const char *model)
{
    bool has_gpu = false;
    for (size_t i = 0; i < board->gpu_nodes.count; i++)
        has_gpu |= strcmp(board->gpu_nodes.list[i], gpu) == 0;
    if (!has_gpu)
        return 0;
    return 1 + 2 * lw_board_fits_rails(board, rails) +
           (board->model && strcasestr(model, board->model));
}

static void show_board(inventory *all)
{
    const lw_clock_nodes gpus = lw_find_clock_nodes(&all->pool, LW_CLOCK_GPU, all->boards);
    const lw_meter rails = lw_find_rails(&all->pool, all->boards);
    const lw_paths tree = lw_sysfs_find(&all->pool, "firmware/devicetree/base");
    const lw_sysfs_string model =
        tree.count ? lw_sysfs_text(tree.list[0], "model") : (lw_sysfs_string){""};
    lw_error names = {""};
    int best = 1;
    for (size_t i = 0; gpus.count > 0 && i < all->boards.count; i++) {
        const lw_board *board = &all->boards.list[i];
        const int score = match_score(board, basename(gpus.list->folder), &rails, model.text);
        if (score > best)
            names.message[0] = '\0';
        if (score >= best)
            lw_error_append(&names, "%s%s", *names.message ? " or " : "", board->name);
        best = score > best ? score : best;
    }
    if (*names.message)
        show(all,
             (lw_sensor){.kind = "board", .name = names.message, .value = NAN, .note = model.text});
}

static void show_clocks(inventory *all, lw_clock_domain domain, const char *kind)
{
    const lw_clock_nodes nodes = lw_find_clock_nodes(&all->pool, domain, all->boards);
    for (const lw_clock_node *node = nodes.list; node < nodes.list + nodes.count; node++) {
        const lw_clock_interface *files = node->files;
        const lw_sysfs_string note = lw_sysfs_path(
            "limits %g to %g MHz, governor %s", lw_clock_node_hz(node, files->min) / 1e6,
            lw_clock_node_hz(node, files->max) / 1e6,
            lw_sysfs_text(node->folder, files->governor).text);
        show(all, (lw_sensor){.kind = kind,
                              .name = basename(node->folder),
                              .value = lw_sysfs_number_unless_stuck(node->folder, files->current,
                                                                    &(bool){false}) *
                                       files->unit_hz,
                              .unit = "Hz",
                              .note = note.text,
                              .needs_root = lw_sysfs_needs_root(node->folder, files->max, W_OK),
                              .levels = node->levels,
                              .level_count = node->level_count});
    }
}

/* Owns its meter and memory, since its thread may hang and outlive the inventory. */
typedef struct power_reading {
    lw_background base;
    lw_pool pool;
    lw_meter meter;
    double *watts; /* for each channel; under the lock */
} power_reading;

static void read_power(lw_background *base)
{
    power_reading *r = (power_reading *)base;
    const lw_meter *meter = &r->meter;
    const double start = lw_now();
    for (int pass = 0; pass < 2 && lw_background_pause(base, pass * meter->interval); pass++) {
        for (size_t i = 0; i < meter->count; i++) {
            const double watts = meter->read(meter, &meter->channels[i], lw_now() - start);
            pthread_mutex_lock(&base->lock);
            r->watts[i] = watts;
            pthread_mutex_unlock(&base->lock);
        }
    }
}

static void clean_up_power(lw_background *base)
{
    power_reading *r = (power_reading *)base;
    lw_meter_close(&r->meter);
    lw_pool_release(&r->pool);
}

static void show_channels(const inventory *all, power_reading *r)
{
    const lw_meter *meter = &r->meter;
    lw_sensor total = {
        .kind = "power", .name = meter->source, .unit = "W", .needs_root = meter->needs_root};
    lw_error parts = {""};
    for (size_t i = 0; i < meter->count; i++) {
        const lw_channel *channel = &meter->channels[i];
        pthread_mutex_lock(&r->base.lock);
        const lw_sensor rail = {.kind = "rail",
                                .name = channel->name,
                                .value = r->watts[i],
                                .unit = "W",
                                .needs_root = lw_channel_needs_root(channel)};
        pthread_mutex_unlock(&r->base.lock);
        show(all, rail);
        if (!channel->in_total)
            continue;
        total.value += rail.value;
        total.needs_root |= rail.needs_root;
        lw_error_append(&parts, "%s%s", *parts.message ? " + " : "", channel->name);
    }
    total.value = total.value > 0 ? total.value : NAN;
    total.needs_root &= isnan(total.value);
    total.note = *parts.message ? parts.message
                 : meter->needs_root
                     ? "the rails' names are hidden"
                     : "no board description names a set of these rails that adds up";
    show(all, total);
}

static void show_meter(const inventory *all, int which)
{
    power_reading *r = lw_background_create(sizeof *r, clean_up_power);
    if (!r)
        return;
    r->meter = which == 0   ? lw_find_rails(&r->pool, all->boards)
               : which == 1 ? lw_find_rapl(&r->pool)
                            : lw_find_nvml(&r->pool, NULL);
    r->watts = lw_pool_alloc(&r->pool, r->meter.count, sizeof *r->watts);
    for (size_t i = 0; r->watts && i < r->meter.count; i++)
        r->watts[i] = NAN;
    if (r->watts && (r->meter.count > 0 || r->meter.needs_root) &&
        lw_background_start(&r->base, read_power)) {
        lw_background_wait(&r->base, r->meter.interval + 0.5);
        show_channels(all, r);
    }
    lw_background_release(&r->base);
}

static void show_files(const inventory *all, lw_sensor_files files,
                       double (*read)(lw_sensor_file *sensor_file), lw_sensor sensor)
{
    for (lw_sensor_file *sensor_file = files.list; sensor_file < files.list + files.count;
         sensor_file++) {
        sensor.name = sensor_file->name;
        sensor.value = read(sensor_file);
        sensor.needs_root = lw_sysfs_needs_root(sensor_file->folder, sensor_file->file, R_OK);
        show(all, sensor);
    }
}

static double read_state(lw_sensor_file *file)
{
    return lw_read_throttle_state(file).state;
}

lw_status lw_machine_sensors(lw_sensor_fn *visit, void *context, lw_error *err)
{
    inventory all = {.visit = visit, .context = context};
    const lw_status status = lw_boards_load(&all.pool, &all.boards, err);
    if (status == LW_OK) {
        show_board(&all);
        show_clocks(&all, LW_CLOCK_CPU, "cpu clock");
        show_clocks(&all, LW_CLOCK_GPU, "gpu clock");
        for (int which = 0; which < 3; which++)
            show_meter(&all, which);
        show_files(&all, lw_find_thermal_zones(&all.pool), lw_read_celsius,
                   (lw_sensor){.kind = "thermal", .unit = "C"});
        show_files(&all, lw_find_throttle_counters(&all.pool), lw_read_throttle_count,
                   (lw_sensor){.kind = "throttle", .unit = "events"});
        show_files(&all, lw_find_throttle_states(&all.pool), read_state,
                   (lw_sensor){.kind = "throttle", .unit = "steps"});
    }
    lw_pool_release(&all.pool);
    return status;
}
