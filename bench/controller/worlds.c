#include "bench/controller/worlds.h"

#include <math.h>

#include "base/random.h"

/* HPVM's experiment: 14 levels from 1,300.5 MHz down, 10 batches each. */
static weather staircase(size_t batch, uint64_t seed)
{
    (void)seed;
    const size_t level = batch / 10 % 14;
    return (weather){1 - (double)level * 89.25 / 1300.5, 1};
}

/* In steps of 2.5%, down to 35% over 100 batches, and up again in half that. */
static weather ramp(size_t batch, uint64_t seed)
{
    (void)seed;
    const double t = (double)(batch % 220);
    const double depth = fmax(fmin(fmin((t - 40) / 100, (220 - t) / 50), 1), 0);
    return (weather){1 - round(26 * depth) / 40, 1};
}

static double dip(size_t batch, size_t half_period, uint64_t seed)
{
    uint64_t state = seed + batch / (2 * half_period);
    return batch / half_period % 2 ? 0.35 + 0.4 * lw_random_uniform(&state) : 1;
}

static weather square(size_t batch, uint64_t seed)
{
    return (weather){dip(batch, 20, seed), 1};
}

static weather throttled(size_t batch, uint64_t seed)
{
    return (weather){1, 1 / dip(batch, 30, seed)};
}

static weather shared_core(size_t batch, uint64_t seed)
{
    (void)seed;
    return (weather){1, batch / 40 % 2 ? 2 : 1};
}

/* One in each ten, and never two in a row. */
static weather spikes(size_t batch, uint64_t seed)
{
    uint64_t state = seed + batch / 10;
    const bool is_spike = batch % 10 == lw_random_bits(&state) % 9;
    return (weather){1, is_spike ? 1.5 : 1};
}

const world worlds[] = {
    {"TX2 staircase", staircase, 1, 0, false, 0.01, 0, TRUE_FILES},
    {"Thermal ramps", ramp, 1, 0, false, 0.01, 0, TRUE_FILES},
    {"Square waves", square, 1, 0, false, 0.01, 0, TRUE_FILES},
    {"1.5x spikes", spikes, 1, 0, false, 0.03, 0, TRUE_FILES},
    {"Hidden throttling", throttled, 1, 0, false, 0.03, 0, TRUE_FILES},
    {"Half tied to the clock", staircase, 0.5, 0, false, 0.01, 0, TRUE_FILES},
    {"Load-following governor", square, 1, 0, true, 0.01, 0, TRUE_FILES},
    {"Speedups 40% wrong", staircase, 1, 0.4, false, 0.01, 0, TRUE_FILES},
    {"A rival's time slices", shared_core, 1, 0, false, 0.03, 0.11, TRUE_FILES},
    {"JetPack 4's cap, on the staircase", staircase, 1, 0, false, 0.01, 0, JETPACK_4},
    {"The same, with the governor", staircase, 1, 0, true, 0.01, 0, JETPACK_4},
    {"JetPack 4's square waves, with the governor", square, 1, 0, true, 0.01, 0, JETPACK_4},
    {"x86's turbo limit, with spikes", spikes, 1, 0, false, 0.03, 0, X86_TURBO},
    {"x86's turbo limit, with hidden throttling", throttled, 1, 0, false, 0.03, 0, X86_TURBO},
    {0},
};
