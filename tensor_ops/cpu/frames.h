/* From frames of bytes to a model's input, in one pass. */
#ifndef LW_TENSOR_OPS_CPU_FRAMES_H
#define LW_TENSOR_OPS_CPU_FRAMES_H

#include "base/memory.h"
#include "base/team.h"
#include "leeway/frames.h"
#include "tensor_ops/cpu/isa.h"
#include "tensor_ops/frame_sampling.h"

typedef enum lw_fit_kind { LW_FIT_CROP, LW_FIT_LETTERBOX, LW_FIT_STRETCH } lw_fit_kind;

/* One axis of the model's input. Positions `first` to `end` - 1 show the frame; others are fill. */
typedef struct lw_frame_axis {
    lw_blend blend; /* from `first` on */
    size_t first, end;
    size_t source_first, source_end; /* the part of the frame that is read */
    lw_axis_sampling sampling;       /* of that part */
} lw_frame_axis;

/* The caller sets the first group of fields, and zeroes the rest. */
typedef struct lw_framing {
    const lw_isa *isa;
    lw_converter_options options; /* with the input's width and height */
    lw_fit_kind fit;
    size_t channels;
    bool is_planar;
    bool is_linear; /* and not antialiased */

    lw_pool pool;
    size_t longest_side, workers; /* what the buffers are sized for */
    float *lines;
    size_t line_pitch;
    lw_frame known; /* the size and format that the axes were planned for */
    lw_frame_axis rows, columns;
} lw_framing;

/* Checks the frames, and makes room to convert them. */
lw_status lw_framing_accept(lw_framing *framing, const lw_frame *frames, size_t count,
                            size_t workers, lw_error *err);

lw_status lw_framing_map(const lw_framing *framing, size_t width, size_t height,
                         lw_frame_mapping *out, lw_error *err);

/* For a frame that has been accepted. */
lw_frame_sampling lw_framing_describe(lw_framing *framing, const lw_frame *frame);

void lw_framing_run(lw_framing *framing, const lw_frame *frames, size_t count, const lw_team *team,
                    float *out);

#endif
