/* A layer's design matrix: one row per sampled output pixel, with the window that it reads. */
#ifndef LW_RUNTIME_TUNE_DESIGN_H
#define LW_RUNTIME_TUNE_DESIGN_H

#include "tensor_ops/cpu/algebra.h"

/* Some of the pixels in a stack of images, spread evenly but not regularly. */
typedef struct lw_pixel_sample {
    size_t height, width, pixels; /* `pixels` is over all images */
    size_t count;
    uint64_t seed;
} lw_pixel_sample;

typedef struct lw_pixel {
    size_t image, y, x;
} lw_pixel;

/* Enough for fitting `features` weights to each channel of `images` images shaped like `shape`. */
lw_pixel_sample lw_sample_pixels(const lw_shape *shape, size_t units, size_t features,
                                 uint64_t seed);
lw_pixel lw_sampled_pixel(const lw_pixel_sample *sample, size_t index);

/*
 * The cost of a factor grows with the cube of its size. So a wide window is cut into parts of whole
 * channels, which are fitted in turn.
 */
typedef struct lw_design_part {
    size_t first;     /* feature */
    lw_matrix factor; /* Cholesky factor of the part's transpose(windows) * windows + ridge */
    float ridge;
} lw_design_part;

typedef struct lw_design {
    lw_matrix windows; /* a column for each weight of a filter, less its mean */
    float *means;
    lw_design_part *parts;
    size_t part_count; /* 0 if the input is constant or not finite, so that there are no factors */
} lw_design;

/*
 * The windows reflect the convolution's perforation or sampling. They have `count` of the channels
 * of `input`: those listed, or the first. False when memory is short.
 */
bool lw_design_build(lw_design *design, lw_pool *pool, const lw_algebra *algebra, const lw_op *op,
                     const float *input, const int32_t *channels, size_t count,
                     const lw_pixel_sample *sample);

/* A part's rows, in a matrix that has one for each feature. */
static inline lw_matrix lw_rows_of_part(lw_matrix m, const lw_design_part *part)
{
    return lw_block(m, part->first, 0, part->factor.rows, m.columns);
}

#endif
