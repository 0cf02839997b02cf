/* A config file in memory. The grammar is in docs/config-files.md. */
#ifndef LW_CONTROLLER_CONFIG_FILE_H
#define LW_CONTROLLER_CONFIG_FILE_H

#include "base/memory.h"
#include "leeway/config.h"
#include "tensor_ops/knobs.h"

typedef struct lw_config_op_type {
    const char *name;
    lw_knob_target target;
} lw_config_op_type;

typedef struct lw_config_op {
    const lw_config_op_type *type; /* one object per name, so pointers compare */
    lw_knobs knobs;
    const char *label; /* of its line */
    size_t line;       /* in the file */
    bool on_gpu;
} lw_config_op;

typedef struct lw_config {
    lw_point point;
    double *further_figures; /* what the header line has after the loss */
    size_t further_count;
    lw_config_op *ops;
    size_t op_count;
} lw_config;

#define LW_FRONTS 3

struct lw_config_file {
    lw_pool pool;
    const char *path;
    double baseline_ms; /* 0 when the file does not say */
    lw_config *configs;
    size_t count;
    struct {
        const lw_point **points;
        size_t count;
    } fronts[LW_FRONTS];
};

/* NULL if no config has that name. */
const lw_config *lw_config_find(const lw_config_file *file, const char *name);

lw_status lw_build_fronts(lw_config_file *file, lw_error *err);

#endif
