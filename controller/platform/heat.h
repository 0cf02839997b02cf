/* Thermal zones, cooling devices, and counters of throttling that the clock files hide. */
#ifndef LW_CONTROLLER_PLATFORM_HEAT_H
#define LW_CONTROLLER_PLATFORM_HEAT_H

#include "controller/platform/sysfs.h"
#include "leeway/causes.h"

typedef struct lw_sensor_file {
    const char *name, *folder, *file;
    lw_cause cause; /* of the throttling that it shows */
    bool is_stuck;  /* a read has hung once, so the file is not read again */
} lw_sensor_file;

typedef struct lw_sensor_files {
    lw_sensor_file *list;
    size_t count;
} lw_sensor_files;

lw_sensor_files lw_find_thermal_zones(lw_pool *pool);
lw_sensor_files lw_find_throttle_counters(lw_pool *pool);

/* The cooling devices that may cap a clock, one of each type, and a Raspberry Pi's firmware. */
lw_sensor_files lw_find_throttle_states(lw_pool *pool);

typedef struct lw_throttling {
    double state; /* 0 if it is not engaged */
    lw_cause cause;
} lw_throttling;

lw_throttling lw_read_throttle_state(const lw_sensor_file *file);

/* The type of a cooling device that is engaged and may be capping a clock; "" if there is none. */
lw_sysfs_string lw_find_engaged_throttle(void);

/* Both return NaN for a missing value, and time out if the driver hangs. */
double lw_read_celsius(lw_sensor_file *zone);
double lw_read_throttle_count(lw_sensor_file *counter);

#endif
