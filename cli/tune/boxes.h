/* A detector's labels: a COCO file, a folder of YOLO's text files, or an array of rows. */
#ifndef LW_CLI_TUNE_BOXES_H
#define LW_CLI_TUNE_BOXES_H

#include "cli/run/classes.h"
#include "cli/run/feeds.h"

typedef struct box_label {
    size_t sample; /* in the input files */
    uint32_t class;
    double low[2], high[2]; /* x and y */
    bool is_crowd;
} box_label;

/* What the numbers of a label file are relative to. */
typedef enum box_units { INPUT_PIXELS, PICTURE_PIXELS, PICTURE_SHARES } box_units;

/* Set `pool`, and zero the rest. */
typedef struct box_labels {
    lw_pool *pool;
    const char *path;
    class_names names;
    box_label *list; /* by sample, once they are read */
    size_t count;
    box_units units;
    size_t (*sizes)[2]; /* each picture's width and height, where a file states them */
    size_t classes;     /* that the model must have; 0 if that is unknown */

    /* As lw_tune_options takes them. */
    double (*rows)[7];
    size_t row_count;
} box_labels;

/* Reads what --labels and --classes name. */
lw_status open_box_labels(box_labels *b, const cli_arguments *arguments, const feeds *inputs,
                          lw_error *err);

/* Adds rows for the sample that `inputs` has just read, which the tuner will know as `number`. */
lw_status add_box_rows(box_labels *b, const feeds *inputs, size_t sample, size_t number,
                       lw_error *err);

/* For the readers. */
lw_status add_box_label(box_labels *b, box_label label, lw_error *err);

/* coco.c and yolo.c */
lw_status read_coco_labels(box_labels *b, const image_folder *pictures, lw_error *err);
lw_status read_yolo_file(box_labels *b, const char *path, size_t sample, lw_error *err);
lw_status read_yolo_labels(box_labels *b, const image_folder *pictures, lw_error *err);

#endif
