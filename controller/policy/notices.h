/* Warnings to the user. Sessions and the HPVM layer share these, and give each once. */
#ifndef LW_CONTROLLER_POLICY_NOTICES_H
#define LW_CONTROLLER_POLICY_NOTICES_H

#include "base/error.h"
#include "controller/configs/config_file.h"
#include "leeway/session.h"

typedef struct lw_notices {
    lw_notice_fn *receiver; /* may be NULL */
    void *context;
    bool has_gpu;
    bool warned_of_gpu, warned_of_promise, warned_of_clock, warned_of_goal;
} lw_notices;

LW_PRINTF(2) void lw_notify(const lw_notices *notices, const char *format, ...);

/* Warns if the op asks for a GPU that is not in use, or for PROMISE, which is simulated. */
void lw_warn_of_missing_hardware(lw_notices *notices, const lw_config_file *file,
                                 const lw_config_op *op);

/* For a batch that was late, or over its energy budget, even under the fastest config. */
void lw_warn_of_unreachable_goal(lw_notices *notices, const lw_report *report);

/* The batches take `load` times as long as their clock explains. */
void lw_warn_of_clock_file(lw_notices *notices, const lw_report *report, double load);

#endif
