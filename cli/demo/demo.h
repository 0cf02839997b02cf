/* What the demo records, and how it is shown. */
#ifndef LW_CLI_DEMO_DEMO_H
#define LW_CLI_DEMO_DEMO_H

#include "cli/cli.h"

enum { DEMO_BATCHES = 100, DEMO_SAMPLES = 40, DEMO_MOST_CONFIGS = 32 };

typedef struct demo_batch {
    double ms, clock_hz;
    size_t correct;
    size_t config_samples[DEMO_MOST_CONFIGS];
} demo_batch;

typedef struct demo_result {
    demo_batch runs[2][DEMO_BATCHES]; /* the exact config throughout, and the controller */
    double deadline_ms;
    const lw_config_file *configs;
} demo_result;

void print_demo(const demo_result *result);
lw_status draw_demo(const demo_result *result, const char *path, lw_error *err);

#endif
