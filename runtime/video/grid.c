#include "runtime/video/grid.h"

#include "base/arith.h"

bool lw_grid_create(lw_grid *grid, lw_pool *pool, lw_extent extent, lw_frame_layout frame)
{
    const size_t whole_microkernels = 12;
    *grid = (lw_grid){extent,
                      LW_MAX((extent.height * LW_TILE_SIDE + frame.height / 2) / frame.height, 1),
                      .unit = lw_round_up(lw_ceil_div(extent.width, 3), whole_microkernels)};
    grid->runs = lw_pool_alloc(pool, lw_ceil_div(extent.height, grid->band),
                               lw_ceil_div(frame.columns, 2) * sizeof *grid->runs);
    grid->pixels = lw_pool_alloc(pool, lw_pixel_count(extent) + grid->unit, sizeof *grid->pixels);
    return grid->runs && grid->pixels;
}

static void cover_band(lw_grid *grid, lw_frame_layout frame, const uint8_t *mask, size_t top)
{
    const lw_extent e = grid->extent;
    const size_t rows = LW_MIN(grid->band, e.height - top);
    const size_t first_row = top * frame.height / (e.height * LW_TILE_SIDE);
    const size_t end_row = lw_ceil_div((top + rows) * frame.height, e.height * LW_TILE_SIDE);
    lw_pixel_run *last = NULL;
    for (size_t column = 0; column < frame.columns; column++) {
        bool is_chosen = !mask;
        for (size_t row = first_row; !is_chosen && row < end_row; row++)
            is_chosen = mask[row * frame.columns + column];
        if (!is_chosen)
            continue;
        const size_t left = column * LW_TILE_SIDE * e.width / frame.width;
        const size_t right =
            LW_MIN(lw_ceil_div((column + 1) * LW_TILE_SIDE * e.width, frame.width), e.width);
        if (!last || left > last->right) {
            last = &grid->runs[grid->run_count++];
            *last = (lw_pixel_run){top, rows, left, left, grid->pixel_count};
        }
        grid->pixel_count += (right - last->right) * rows;
        last->right = right;
    }
}

void lw_grid_cover(lw_grid *grid, lw_frame_layout frame, const uint8_t *mask)
{
    grid->run_count = grid->pixel_count = 0;
    for (size_t top = 0; top < grid->extent.height; top += grid->band)
        cover_band(grid, frame, mask, top);
}

void lw_grid_list(const lw_grid *grid)
{
    size_t *next = grid->pixels;
    for (const lw_pixel_run *run = grid->runs; run < grid->runs + grid->run_count; run++)
        for (size_t y = run->top; y < run->top + run->rows; y++)
            for (size_t x = run->left; x < run->right; x++)
                *next++ = y * grid->extent.width + x;
    for (; next < grid->pixels + lw_grid_units(grid) * grid->unit; next++)
        *next = next[-1];
}

bool lw_next_piece(const lw_grid *grid, const lw_strips *strips, lw_piece *piece)
{
    if (piece->run) {
        piece->left += piece->width;
        piece->slot += piece->width + strips->seam;
    }
    if (!piece->run || piece->left == piece->run->right) {
        piece->run = piece->run ? piece->run + 1 : grid->runs;
        if (piece->run == grid->runs + grid->run_count)
            return false;
        piece->left = piece->run->left;
    }
    if (piece->slot >= strips->width) {
        piece->strip++;
        piece->slot = 0;
    }
    piece->width = LW_MIN(piece->run->right - piece->left, strips->width - piece->slot);
    return true;
}
