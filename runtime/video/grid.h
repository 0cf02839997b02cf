/* A mask of tiles, as the pixels of one layer. */
#ifndef LW_RUNTIME_VIDEO_GRID_H
#define LW_RUNTIME_VIDEO_GRID_H

#include "runtime/video/roles.h"

/* A rectangle within one band of rows. Its pixels follow each other in the list, from `first` on.
 */
typedef struct lw_pixel_run {
    size_t top, rows, left, right;
    size_t first;
} lw_pixel_run;

typedef struct lw_grid {
    lw_extent extent;
    size_t band; /* the rows that a tile covers */
    size_t unit; /* the pixels in a unit of an op that runs on the list */

    lw_pixel_run *runs;
    size_t run_count;
    size_t *pixels; /* their numbers; the last is repeated to fill its unit */
    size_t pixel_count;
} lw_grid;

/* False when memory is short. */
bool lw_grid_create(lw_grid *grid, lw_pool *pool, lw_extent extent, lw_frame_layout frame);

/* Sets the runs and the counts to the pixels that touch a tile of the mask. NULL means all. */
void lw_grid_cover(lw_grid *grid, lw_frame_layout frame, const uint8_t *mask);

/* Fills in the list of those pixels. */
void lw_grid_list(const lw_grid *grid);

static inline size_t lw_grid_units(const lw_grid *grid)
{
    return (grid->pixel_count + grid->unit - 1) / grid->unit;
}

/*
 * A window runs on strips of one size, in which pieces of the runs lie side by side with their
 * halos. The outputs at the seams mix two pieces, and are dropped.
 */
typedef struct lw_strips {
    lw_window rows, columns; /* the op's own */
    size_t width, seam;      /* in output pixels */
    size_t input_height, input_width;
    size_t most; /* in one run of the plan */
} lw_strips;

typedef struct lw_piece {
    const lw_pixel_run *run;
    size_t left, width; /* in the image */
    size_t strip, slot; /* where it lies */
} lw_piece;

/* Moves on to the next piece, or from a zeroed one to the first. False after the last. */
bool lw_next_piece(const lw_grid *grid, const lw_strips *strips, lw_piece *piece);

#endif
