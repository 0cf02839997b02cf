/* Which tiles of a frame have changed since they were last computed. */
#ifndef LW_RUNTIME_VIDEO_TILES_H
#define LW_RUNTIME_VIDEO_TILES_H

#include "base/tensor.h"
#include "controller/configs/config_file.h"
#include "leeway/session.h"

/* The model's image input. */
typedef struct lw_frame_layout {
    size_t port;
    size_t height, width, channels;
    bool is_planar;
    size_t rows, columns; /* of tiles */
} lw_frame_layout;

/* A zeroed one may be released. The arrays have an entry for each tile, or each value of a
 * thumbnail. */
typedef struct lw_tiles {
    lw_pool pool;
    lw_frame_layout frame;
    /* Thumbnails at half the size, which halves the sensor's noise. */
    float *latest, *reference;
    float *changes;   /* of the latest frame from the reference, in levels */
    float background; /* the median of those, which noise and slow changes of light explain */
    bool is_finite;   /* all of them are */
    uint32_t *ages;   /* in frames */
    size_t next_refreshed;
    uint8_t *mask;  /* 1 for the tiles that are chosen */
    double *sorted; /* room */
    float *lines;
} lw_tiles;

/* Fits the arrays to frames of this layout. `*is_new` says that they were not so before. */
bool lw_tiles_reserve(lw_tiles *tiles, lw_frame_layout frame, bool *is_new);

/* Finds the changes. `frame` is one image of any type. */
void lw_tiles_compare(lw_tiles *tiles, const lw_tensor *frame);

/* The change above which a tile counts as changed. */
double lw_tiles_limit(const lw_tiles *tiles, lw_reuse reuse);

/* The share of the tiles whose change is above `limit`; with `outside_mask`, of those not chosen.
 */
double lw_tiles_share(const lw_tiles *tiles, double limit, bool outside_mask);

/* Chooses the tiles above `limit`, those within `margin` of them, and those whose refresh is due.
 */
void lw_tiles_choose(lw_tiles *tiles, double limit, size_t margin);

/* The chosen tiles have been computed from the latest frame. */
void lw_tiles_commit(lw_tiles *tiles);

#endif
