/*
 * Stands in for NVIDIA's library: three GPUs without an energy counter, two with a power reading.
 * They lie on PCI in reverse order. FAKE_NVML_REASONS gives the bits of their clock events.
 */
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
enum { SUCCESS = 0, UNINITIALIZED = 1, NOT_SUPPORTED = 3 };

static unsigned milliwatts[] = {70000, 30500, 0};
static int users;

EXPORT int nvmlInit_v2(void);
EXPORT int nvmlShutdown(void);
EXPORT int nvmlDeviceGetCount_v2(unsigned *count);
EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device);
EXPORT int nvmlDeviceGetTotalEnergyConsumption(void *device, unsigned long long *energy);
EXPORT int nvmlDeviceGetPowerUsage(void *device, unsigned *power);
EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **device);
EXPORT int nvmlDeviceGetIndex(void *device, unsigned *index);
EXPORT int nvmlDeviceGetClockInfo(void *device, int clock, unsigned *megahertz);
EXPORT int nvmlDeviceGetMaxClockInfo(void *device, int clock, unsigned *megahertz);
EXPORT int nvmlDeviceGetCurrentClocksThrottleReasons(void *device, unsigned long long *reasons);

int nvmlInit_v2(void)
{
    users++;
    return SUCCESS;
}

int nvmlShutdown(void)
{
    return users-- > 0 ? SUCCESS : UNINITIALIZED;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = 3;
    return users > 0 ? SUCCESS : UNINITIALIZED;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    *device = &milliwatts[index];
    return SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(void *device, unsigned long long *energy)
{
    (void)device;
    *energy = 0;
    return NOT_SUPPORTED;
}

int nvmlDeviceGetPowerUsage(void *device, unsigned *power)
{
    *power = *(unsigned *)device;
    if (*power == 0)
        return NOT_SUPPORTED;
    return users > 0 ? SUCCESS : UNINITIALIZED;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **device)
{
    static const char *const places[] = {"00000000:02:00.0", "00000000:01:00.0",
                                         "00000000:00:00.0"};
    for (unsigned i = 0; i < 3; i++)
        if (strcmp(bus_id, places[i]) == 0)
            return nvmlDeviceGetHandleByIndex_v2(i, device);
    return NOT_SUPPORTED;
}

int nvmlDeviceGetIndex(void *device, unsigned *index)
{
    *index = (unsigned)((unsigned *)device - milliwatts);
    return SUCCESS;
}

int nvmlDeviceGetMaxClockInfo(void *device, int clock, unsigned *megahertz)
{
    *megahertz = 1980;
    return device && clock == 1 ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetClockInfo(void *device, int clock, unsigned *megahertz)
{
    const int status = nvmlDeviceGetMaxClockInfo(device, clock, megahertz);
    *megahertz /= getenv("FAKE_NVML_REASONS") ? 2 : 1;
    return status;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void *device, unsigned long long *reasons)
{
    const char *text = getenv("FAKE_NVML_REASONS");
    *reasons = text ? strtoull(text, NULL, 0) : 0;
    return device ? SUCCESS : NOT_SUPPORTED;
}
