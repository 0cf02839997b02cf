#include "controller/platform/meter.h"

#include <math.h>
#include <unistd.h>

lw_channel *lw_meter_add(lw_meter *meter, lw_pool *pool, const char *name, const char *folder)
{
    lw_channel *channels = lw_pool_grow(pool, meter->channels, meter->count, sizeof *channels);
    const char *own_name = lw_pool_string(pool, name);
    if (!channels || !own_name)
        return NULL;
    meter->channels = channels;
    channels[meter->count] =
        (lw_channel){.name = own_name, .folder = folder, .range = NAN, .last_joules = NAN};
    return &channels[meter->count++];
}

bool lw_channel_needs_root(const lw_channel *channel)
{
    return channel->folder && lw_sysfs_needs_root(channel->folder, channel->file, R_OK);
}

static bool has_total(lw_meter *meter)
{
    size_t parts = 0;
    bool is_hidden = false;
    for (const lw_channel *c = meter->channels; c < meter->channels + meter->count; c++) {
        is_hidden |= c->in_total && lw_channel_needs_root(c);
        parts += c->in_total;
    }
    meter->needs_root |= is_hidden;
    return parts > 0 && !is_hidden;
}

lw_meter lw_choose_meter(lw_pool *pool, lw_boards boards, lw_gpus_in_use gpus)
{
    const bool for_gpu = gpus.count > 0;
    lw_meter rails = lw_find_rails(pool, boards);
    if (has_total(&rails)) {
        rails.needs_root = false;
        return rails;
    }
    /* RAPL does not cover a GPU, and NVML does not cover the CPUs, so neither is a fallback. */
    lw_meter meter = for_gpu ? lw_find_nvml(pool, &gpus) : lw_find_rapl(pool);
    if (for_gpu ? meter.count > 0 : has_total(&meter))
        return meter;
    const bool needs_root = rails.needs_root || meter.needs_root;
    lw_meter_close(&meter);
    return (lw_meter){.needs_root = needs_root};
}

void lw_meter_close(lw_meter *meter)
{
    lw_nvml_close(meter->nvml);
    *meter = (lw_meter){0};
}

double lw_meter_watts(const lw_meter *meter, double seconds)
{
    double watts = 0;
    for (lw_channel *c = meter->channels; c < meter->channels + meter->count; c++)
        watts += c->in_total ? meter->read(meter, c, seconds) : 0;
    return watts > 0 ? watts : NAN;
}

double lw_channel_advance(lw_channel *channel, double joules, double seconds)
{
    const double gained = joules - channel->last_joules;
    channel->last_joules = joules;
    return (gained < 0 ? gained + channel->range : gained) / seconds;
}
