/* A config file in memory. The grammar is in docs/config-files.md. */
#ifndef LW_CONTROLLER_CONFIGS_CONFIG_FILE_H
#define LW_CONTROLLER_CONFIGS_CONFIG_FILE_H

#include "base/error.h"
#include "base/memory.h"
#include "controller/configs/model_tie.h"
#include "leeway/config.h"
#include "tensor_ops/knobs.h"

#define LW_CONFIG_VERSION 1
#define LW_METHOD_MARK "# Measured: "

typedef struct lw_config_op_type {
    const char *name;
    lw_knob_target target;
} lw_config_op_type;

typedef struct lw_config_op {
    const lw_config_op_type *type; /* one object per name, so compare the pointers */
    lw_knobs knobs;
    const char *label; /* the first word of its line */
    size_t line;       /* in the file */
    bool on_gpu;
} lw_config_op;

/* How a detector's first output holds its boxes. docs/tuning.md describes each. */
typedef enum lw_box_layout {
    LW_NO_BOXES,
    LW_BOXES_YOLOX,
    LW_BOXES_YOLOV5,
    LW_BOXES_YOLOV8,
    LW_BOXES_DETR,
    LW_BOXES_FINAL,
} lw_box_layout;

/* Indexed by that, and ended by NULL. An unknown name gives LW_NO_BOXES. */
extern const char *const lw_box_layout_names[];
lw_box_layout lw_box_layout_named(const char *name);

/* The input image is centre-cropped to `crop` percent of each side, then scaled to this size. */
typedef struct lw_input_size {
    int height, width; /* 0 to leave the image unchanged */
    int crop;
    lw_box_layout boxes; /* that are mapped back */
} lw_input_size;

/* Another model with the same inputs and outputs, which a config runs in the first one's place. */
typedef struct lw_sibling_reference {
    const char *name,
        *path; /* from the config file's folder, and resolved; NULL if there is none */
    lw_model_tie tie;
    size_t line;
} lw_sibling_reference;

/* Between the frames of a sequence, only the tiles that have changed are computed. */
typedef struct lw_reuse {
    bool is_on;
    double threshold; /* in levels of 255 */
    size_t margin;    /* in tiles, around those that have changed */
} lw_reuse;

/* What a sample loses if another config runs its first layers, and this one the rest. */
typedef struct lw_handover {
    const char *from;
    size_t layers;
    double loss, loss_high;
    size_t line;
} lw_handover;

#define LW_MOST_HURT_SAMPLES ((size_t)5)

typedef struct lw_config {
    lw_point point;
    double *further_figures; /* any numbers after the loss in the header line */
    size_t further_count;
    lw_config_op *ops;
    size_t op_count;
    lw_input_size input;
    lw_sibling_reference sibling;
    lw_reuse reuse;
    lw_handover *handovers;
    size_t handover_count;
    bool is_refitted;    /* some op has `refit`; only in a file that has been read */
    const char *changes; /* see lw_config_changes() */
    size_t hurt[LW_MOST_HURT_SAMPLES], hurt_count; /* only where it has just been measured */
    size_t header_line, end_line, input_line, interval_line,
        reuse_line; /* in the file; 0 where there is none */
} lw_config;

/* The file of refitted weights that goes with a config file. */
typedef struct lw_weights_reference {
    const char *name, *path; /* as written, and resolved; NULL if no file is named */
    const char *checksum;    /* may be NULL */
    size_t line;
} lw_weights_reference;

#define LW_FRONTS 3

struct lw_config_file {
    lw_pool pool;
    const char *path;
    const char *source; /* the file's whole text */
    const char *method; /* from the comment that starts with LW_METHOD_MARK */
    bool has_version;
    double baseline_ms; /* 0 when the file does not say */
    size_t time_line, first_block_line;
    lw_weights_reference weights;
    lw_model_tie tie;
    size_t tie_line; /* equals `time_line` if the fingerprint is a comment; 0 if absent */
    lw_config *configs;
    size_t count;
    struct {
        const lw_point **points;
        size_t count;
    } fronts[LW_FRONTS];
};

/* As lw_config_load(), but parses `source`, unless that is NULL, in place of the file. */
lw_status lw_config_parse(const char *path, const char *source, lw_config_file **out,
                          lw_error *err);

/* NULL if no config has that name. */
const lw_config *lw_config_find(const lw_config_file *file, const char *name);

/* What a limit on the loss is held against: the upper end of its interval, if it has one. */
double lw_loss_bound(const lw_point *point);

/* summaries.c: such as "int8 in 17 layers, keep in 5", and "int8-keep5". */
lw_error lw_describe_config(const lw_config *config);
lw_error lw_name_config(const lw_config *config);

bool lw_has_gpu_lines(const lw_config_file *file);

lw_status lw_build_fronts(lw_config_file *file, lw_error *err);

/* NULL if `word` is not the name of an op. */
const lw_config_op_type *lw_config_op_type_named(const char *word);

#endif
