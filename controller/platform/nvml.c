/* NVIDIA's management library, if it is installed. Any of its queries may be unsupported. */
#include <dlfcn.h>
#include <math.h>
#include <string.h>

#include "controller/platform/meter.h"

/* Every call gives 0 on success. */
typedef struct lw_nvml {
    void *library;
    int (*start)(void);
    int (*stop)(void);
    int (*count_devices)(unsigned *count);
    int (*get_device)(unsigned index, void **device);
    int (*find_device)(const char *bus_id, void **device);
    int (*get_number)(void *device, unsigned *index);
    int (*get_megahertz)(void *device, int clock, unsigned *megahertz);
    int (*get_highest_megahertz)(void *device, int clock, unsigned *megahertz);
    int (*get_clock_events)(void *device, unsigned long long *reasons);
    int (*get_millijoules)(void *device, unsigned long long *since_the_driver_loaded);
    int (*get_milliwatts)(void *device, unsigned *power);
} nvml;

static bool look_up(const nvml *n, const char *name, void *function_pointer)
{
    void *address = dlsym(n->library, name);
    memcpy(function_pointer, &address, sizeof address);
    return address != NULL;
}

/* Prefers the energy counter, which is exact, to the power, which is a mean over one second. */
static double read_device(const lw_meter *self, lw_channel *gpu, double seconds)
{
    const nvml *n = self->nvml;
    unsigned long long millijoules = 0;
    unsigned milliwatts = 0;
    if (n->get_millijoules && n->get_millijoules(gpu->device, &millijoules) == 0)
        return lw_channel_advance(gpu, (double)millijoules / 1e3, seconds);
    return n->get_milliwatts && n->get_milliwatts(gpu->device, &milliwatts) == 0 ? milliwatts / 1e3
                                                                                 : NAN;
}

/* Display adapters often report no power, and must not turn the total into NaN. */
static bool is_metered(const nvml *n, void *device)
{
    return (n->get_millijoules && n->get_millijoules(device, &(unsigned long long){0}) == 0) ||
           (n->get_milliwatts && n->get_milliwatts(device, &(unsigned){0}) == 0);
}

/* NVML may number the GPUs otherwise than CUDA does, and it ignores CUDA_VISIBLE_DEVICES. */
static void add_gpu(lw_meter *meter, lw_pool *pool, const char *bus_id, unsigned number)
{
    const nvml *n = meter->nvml;
    void *device = NULL;
    const bool is_found =
        bus_id ? n->find_device(bus_id, &device) == 0 && n->get_number(device, &number) == 0
               : n->get_device(number, &device) == 0;
    lw_channel *gpu =
        is_found ? lw_meter_add(meter, pool, lw_sysfs_path("gpu%u", number).text, NULL) : NULL;
    if (gpu) {
        gpu->device = device;
        gpu->in_total = is_metered(n, device);
    }
}

lw_meter lw_find_nvml(lw_pool *pool, const lw_gpus_in_use *gpus)
{
    lw_meter meter = {.source = "nvml", .interval = 0.5, .lag = 1, .read = read_device};
    nvml *n = lw_pool_alloc(pool, 1, sizeof *n);
    if (!n || !(n->library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)))
        return meter;
    look_up(n, "nvmlDeviceGetTotalEnergyConsumption", &n->get_millijoules);
    look_up(n, "nvmlDeviceGetPowerUsage", &n->get_milliwatts);
    look_up(n, "nvmlDeviceGetClockInfo", &n->get_megahertz);
    look_up(n, "nvmlDeviceGetMaxClockInfo", &n->get_highest_megahertz);
    if (!look_up(n, "nvmlDeviceGetCurrentClocksEventReasons", &n->get_clock_events))
        look_up(n, "nvmlDeviceGetCurrentClocksThrottleReasons", &n->get_clock_events);
    if (!look_up(n, "nvmlInit_v2", &n->start) || !look_up(n, "nvmlShutdown", &n->stop) ||
        !look_up(n, "nvmlDeviceGetCount_v2", &n->count_devices) ||
        !look_up(n, "nvmlDeviceGetHandleByIndex_v2", &n->get_device) ||
        !look_up(n, "nvmlDeviceGetHandleByPciBusId_v2", &n->find_device) ||
        !look_up(n, "nvmlDeviceGetIndex", &n->get_number) || n->start() != 0) {
        dlclose(n->library);
        return meter;
    }
    meter.nvml = n;
    unsigned count = gpus ? (unsigned)gpus->count : 0;
    if (!gpus && n->count_devices(&count) != 0)
        count = 0;
    for (unsigned i = 0; i < count; i++)
        add_gpu(&meter, pool, gpus ? gpus->bus_ids[i] : NULL, i);
    return meter;
}

static double read_hz(int (*get)(void *, int, unsigned *), void *device)
{
    const int clock_of_multiprocessors = 1;
    unsigned megahertz = 0;
    return get && get(device, clock_of_multiprocessors, &megahertz) == 0 ? megahertz * 1e6 : NAN;
}

static unsigned long long read_clock_events(const lw_meter *meter)
{
    const nvml *n = meter->nvml;
    unsigned long long reasons = 0;
    return n->get_clock_events && n->get_clock_events(meter->channels->device, &reasons) == 0
               ? reasons
               : 0;
}

enum {
    SET_BY_USER = 0x2,
    POWER_CAP = 0x4,
    HARDWARE_SLOWDOWN = 0x8, /* with one of the last two, which says why */
    SOFTWARE_THERMAL = 0x20,
    HARDWARE_THERMAL = 0x40,
    POWER_BRAKE = 0x80
};

lw_clock_sample lw_nvml_clock(const lw_meter *meter)
{
    const nvml *n = meter->nvml;
    return (lw_clock_sample){.hz = read_hz(n->get_megahertz, meter->channels->device),
                             .limit_hz = read_hz(n->get_highest_megahertz, meter->channels->device),
                             .is_fixed = (read_clock_events(meter) & SET_BY_USER) != 0};
}

/* The hardware's own slowdown is the deeper one: it at least halves the clock. */
lw_throttling lw_nvml_throttling(const lw_meter *meter)
{
    const unsigned long long reasons = read_clock_events(meter);
    if (!(reasons &
          (POWER_CAP | HARDWARE_SLOWDOWN | SOFTWARE_THERMAL | HARDWARE_THERMAL | POWER_BRAKE)))
        return (lw_throttling){0};
    return (lw_throttling){reasons & HARDWARE_SLOWDOWN ? 2 : 1,
                           reasons & (SOFTWARE_THERMAL | HARDWARE_THERMAL) ? LW_CAUSE_HEAT
                                                                           : LW_CAUSE_POWER};
}

void lw_nvml_close(nvml *n)
{
    if (!n)
        return;
    n->stop();
    dlclose(n->library);
}
