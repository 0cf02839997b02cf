/* Connects HPVM's calls to the control loop. */
#ifndef LW_RUNTIME_HPVM_CONTROL_H
#define LW_RUNTIME_HPVM_CONTROL_H

#include "base/settings.h"
#include "base/sweep_link.h"
#include "controller/loop/control.h"
#include "runtime/hpvm/ops.h"

enum { HPVM_BASELINE_BATCHES = 5 };

/* Each llvm_hpvm_initializeRuntimeController() resets all of it. */
typedef struct hpvm_control {
    lw_control loop;
    char *path;            /* of the config file; NULL without a controller */
    lw_config_file *file;  /* NULL if it could not be read */
    lw_status file_status; /* a failure is only reported once a call needs the file */
    lw_error file_error;
    bool cleaned_up; /* so the next init reads the file again */

    bool by_number; /* calls find their ops by `node_id`, and not by label */
    unsigned node_id;
    size_t ops_reached; /* one past the last op that any call has matched */

    lw_policy default_policy; /* from the environment, for the hook that names none */
    double deadline_factor;   /* of a deadline such as 1.2x; else 0 */
    bool may_switch;          /* a policy has been used that can leave the first config */
    bool is_prepared;         /* a whole batch has run since then */
    double *layer_seconds;    /* for each config, what its convolutions and dense layers take */
    double baseline_ms[HPVM_BASELINE_BATCHES];
    size_t baseline_count;

    size_t scored_batches;
    double accuracy_sum;
} hpvm_control;

extern hpvm_control hpvm_controller;

/* Aborts if the controller's file could not be read. NULL without a controller. */
const lw_config_file *hpvm_config_file(void);

/* hooks.c */

extern bool hpvm_hook_was_called; /* with a controller */

/* Reads the sensors, and chooses the config of the batch that the next op will begin. */
void hpvm_start_batch(void);

/* Under `leeway sweep`, sends `message` and waits until the sweep has set the next clock. */
void hpvm_report_to_sweep(lw_sweep_report *message, const char *name);

/* lookup.c */

enum { HPVM_MOST_OPS = 4 };

/* The ops of the config that one wrapper call performs. */
typedef struct hpvm_node {
    const char *types[HPVM_MOST_OPS];
    size_t count;
    size_t first; /* the index of its first op, which is the same in every config */
    lw_knobs knobs[HPVM_MOST_OPS];
    bool on_gpu[HPVM_MOST_OPS];
} hpvm_node;

static inline bool hpvm_wants_gpu(const lw_config_op *op)
{
    return op->on_gpu && !op->knobs.swing;
}

/* Fills in a node whose types are set. Without a controller, it is exact and prefers the GPU. */
void hpvm_look_up(hpvm_node *node, const char *call, const char *label);

/* After a batch: a config with ops that no call reached is probably another network's. */
void hpvm_warn_of_spare_ops(void);

/*
 * Around a wrapper call of one op. An image op has no `event`, and always runs on the host.
 * hpvm_end_op() adds the op to the profile, and returns `result`.
 */
hpvm_node hpvm_begin_op(const char *call, const char *label, const char *type, const char *event);
void *hpvm_end_op(const hpvm_node *op, void *result);

/* fusion.c */

/* Returns the result of the node's first `ops` ops, which may only be computed by hpvm_flush(). */
hpvm_tensor *hpvm_start_layer(const hpvm_layer *layer, const hpvm_node *node, size_t ops);

/* True if `x` is the waiting layer's result, and the call has become part of that layer. */
bool hpvm_fuse_add(const char *call, const char *label, const hpvm_tensor *x, hpvm_tensor *b);
bool hpvm_fuse_activation(const char *call, const char *label, const char *type,
                          const hpvm_tensor *x, lw_activation activation);

/* candidates.c */

/* Call before each layer. For one batch, it packs and times the layer under the other configs. */
void hpvm_prepare_for_switches(const hpvm_layer *layer, const hpvm_node *node);

/*
 * Call after each batch is measured. Takes the first config's time from the first batches, and then
 * sets a relative deadline and creates the deadline policy. Returns whether `policy` can act yet.
 */
bool hpvm_calibrate(lw_policy policy);

/* files.c */

void hpvm_write_file(const char *path, const char *text);

/* scores.c: top-1 in percent, of a result that must have `count` samples. */
double hpvm_accuracy(hpvm_tensor *result, const uint32_t *labels, size_t count);

#endif
