/* Made-up machines, whose time is only arithmetic. The baseline's batch takes 1 on a quiet one. */
#ifndef LW_BENCH_CONTROLLER_WORLDS_H
#define LW_BENCH_CONTROLLER_WORLDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a batch meets. Clocks are shares of the highest. */
typedef struct weather {
    double cap;    /* on the clock */
    double hidden; /* a further slowdown, which no file shows */
} weather;

/* How the kernel's files show the clock. */
typedef enum clock_files {
    TRUE_FILES,
    JETPACK_4, /* the limit stays at the highest clock, and a cooling device's state rises */
    X86_TURBO, /* the limit is a turbo clock that is never reached, and an idle core reads low */
} clock_files;

typedef struct world {
    const char *name;
    weather (*at)(size_t batch, uint64_t seed);
    double clocked_share;  /* of the time, that follows the clock */
    double speedup_error;  /* the stated speedups are off by up to this share, either way */
    bool has_governor;     /* the clock follows the load, up to the cap */
    double allowed_misses; /* as a share, at batch 64 */
    double time_slice; /* unless 0, the hidden slowdown comes as stalls, one after so much work */
    clock_files files;
} world;

/* It ends with a zeroed one. */
extern const world worlds[];

#endif
