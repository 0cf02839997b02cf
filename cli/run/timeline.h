/* A run's batches, for its page. A long run keeps the worst of each stretch, in fixed memory. */
#ifndef LW_CLI_RUN_TIMELINE_H
#define LW_CLI_RUN_TIMELINE_H

#include "cli/cli.h"

typedef struct moment {
    size_t batch, config;
    double ms, deadline_ms, mhz, loss, celsius, energy_mj;
    lw_cause cause;
    bool missed;
} moment;

/* Start from {0}. */
typedef struct timeline {
    moment *moments;
    size_t count;
    size_t batches;    /* so far */
    unsigned halvings; /* each moment stands for 2 to this power of them */
    size_t handovers;  /* batches in which the config changed inside a sample */
    bool clock_disagreed;
} timeline;

lw_status add_to_timeline(timeline *t, const lw_report *report, lw_error *err);
void release_timeline(timeline *t);

#endif
