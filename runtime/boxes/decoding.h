/* From a detector's outputs to its boxes. */
#ifndef LW_RUNTIME_BOXES_DECODING_H
#define LW_RUNTIME_BOXES_DECODING_H

#include "base/tensor.h"
#include "controller/configs/config_file.h"
#include "leeway/boxes.h"

enum { LW_MOST_CANDIDATES = 1000 };

/* In the input's pixels. */
typedef struct lw_detection {
    float low[2], high[2]; /* x and y */
    float score;
    uint32_t class;
    bool is_crowd; /* a label for many objects at once */
} lw_detection;

/* As COCO has it: against a crowd, the share of `a` that lies in it. */
float lw_overlap(const lw_detection *a, const lw_detection *b);

typedef struct lw_decoder {
    /* The caller sets these. */
    const char *layout_name, *output_name;
    lw_shape shape; /* of one sample's first output */
    size_t
        next_values; /* in one sample of the second, where DETR has its boxes; 0 if there is none */
    float size[2];   /* the input's width and height */
    float least_score;

    lw_box_layout layout;
    size_t rows, columns; /* a row for each anchor or query */
    size_t classes;       /* 0 for finished boxes */
    bool has_no_object;   /* DETR's softmax, whose last class is none */
    lw_detection *room;   /* for each row */
} lw_decoder;

lw_status lw_decoder_start(lw_decoder *decoder, lw_pool *pool, lw_error *err);

/* Settles what the layout leaves open, and checks it, by the first output of some samples. */
lw_status lw_decoder_calibrate(lw_decoder *decoder, const float *values, size_t count,
                               lw_error *err);

/*
 * One sample's best candidates before suppression, by falling score. Gives their number. `boxes` is
 * the second output for DETR, and else the first again. `out` may be the decoder's room.
 */
size_t lw_decode(const lw_decoder *decoder, const float *values, const float *boxes,
                 lw_detection *out);

/* Up to LW_MOST_BOXES that remain of them, in the same order. */
size_t lw_suppress(const lw_decoder *decoder, const lw_detection *candidates, size_t count,
                   lw_detection *out);

#endif
