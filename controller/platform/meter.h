/* Sources of power and energy: a Jetson's INA3221 rails, RAPL, and NVML. */
#ifndef LW_CONTROLLER_PLATFORM_METER_H
#define LW_CONTROLLER_PLATFORM_METER_H

#include "controller/platform/board.h"
#include "controller/platform/clock_tracker.h"
#include "controller/platform/heat.h"

/* The GPUs that do the work, by their places on PCI, in strings that last. None means the CPU. */
typedef struct lw_gpus_in_use {
    size_t count;
    const char *bus_ids[16];
} lw_gpus_in_use;

typedef struct lw_channel {
    const char *name;
    const char *folder;
    char file[32];
    char second_file[32]; /* the current, if `file` is a voltage */
    double scale;         /* to watts, or to joules */
    bool in_total;
    double range, last_joules; /* of an energy counter; NaN if unknown */
    void *device;              /* NVML's */
} lw_channel;

typedef struct lw_meter lw_meter;

struct lw_meter {
    const char *source;
    double interval; /* between readings, in seconds */
    double lag;      /* seconds until a change of load shows in full */
    /* Mean watts over the `seconds` since the channel's last reading; NaN if unavailable. */
    double (*read)(const lw_meter *self, lw_channel *channel, double seconds);
    lw_channel *channels;
    size_t count;
    struct lw_nvml *nvml;
    bool needs_root; /* some rails, or their names, are hidden from this process */
};

/* Each returns a meter with no channels if the machine lacks that source. */
lw_meter lw_find_rails(lw_pool *pool, lw_boards boards);
lw_meter lw_find_rapl(lw_pool *pool);
lw_meter lw_find_nvml(lw_pool *pool, const lw_gpus_in_use *gpus); /* NULL for all */

/* The rails, if this process can read their total; else NVML for a GPU, or RAPL for the CPU. */
lw_meter lw_choose_meter(lw_pool *pool, lw_boards boards, lw_gpus_in_use gpus);
void lw_meter_close(lw_meter *meter);

/* NULL when memory is short. */
lw_channel *lw_meter_add(lw_meter *meter, lw_pool *pool, const char *name, const char *folder);

bool lw_channel_needs_root(const lw_channel *channel);

/* The sum over the `in_total` channels. NaN if one is missing, as the sum would be too low. */
double lw_meter_watts(const lw_meter *meter, double seconds);

/* Records an energy counter's new reading, and returns mean watts. Allows one wrap-around. */
double lw_channel_advance(lw_channel *channel, double joules, double seconds);

/* rails.c. Whether the meter has every rail in the board's `total_rails`. */
bool lw_board_fits_rails(const lw_board *board, const lw_meter *rails);

/* nvml.c. The first two are for the first GPU of a meter that has one. */
lw_clock_sample lw_nvml_clock(const lw_meter *meter);
lw_throttling lw_nvml_throttling(const lw_meter *meter);
void lw_nvml_close(struct lw_nvml *nvml);

#endif
