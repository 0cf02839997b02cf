#include "runtime/video/tiles.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"

/* In a thumbnail's pixels. A tile has changed if any of its patches has. */
enum { TILE = LW_TILE_SIDE / 2, PATCH = 2 };

static size_t tile_count(const lw_tiles *t)
{
    return t->frame.rows * t->frame.columns;
}

/* A thumbnail is [height, channels, width], with both sides padded to whole tiles. */
static size_t thumbnail_width(const lw_tiles *t)
{
    return t->frame.columns * TILE;
}

bool lw_tiles_reserve(lw_tiles *t, lw_frame_layout frame, bool *is_new)
{
    *is_new = !t->lines || t->frame.height != frame.height || t->frame.width != frame.width ||
              t->frame.channels != frame.channels;
    if (!*is_new)
        return true;
    lw_pool_release(&t->pool);
    *t = (lw_tiles){t->pool, .frame = frame};
    const size_t count = tile_count(t);
    const size_t tile_bytes = frame.channels * TILE * TILE * sizeof(float);
    t->latest = lw_pool_alloc(&t->pool, count, tile_bytes);
    t->reference = lw_pool_alloc(&t->pool, count, tile_bytes);
    t->changes = lw_pool_alloc(&t->pool, count, sizeof *t->changes);
    t->ages = lw_pool_alloc(&t->pool, count, sizeof *t->ages);
    t->mask = lw_pool_alloc(&t->pool, count, sizeof *t->mask);
    t->sorted = lw_pool_alloc(&t->pool, count, sizeof *t->sorted);
    if (t->latest && t->reference && t->changes && t->ages && t->mask && t->sorted)
        t->lines = lw_pool_alloc(
            &t->pool, 2 * frame.width * frame.channels + 3 * thumbnail_width(t), sizeof(float));
    return t->lines != NULL;
}

/* The weights differ a little, so that changes which cancel in a mean still show. */
static inline void halve(const float *above, const float *below, size_t step, size_t width,
                         float *restrict out)
{
    for (size_t x = 0; x < width / 2; x++)
        out[x] = 0.2531F * above[2 * x * step] + 0.2487F * above[(2 * x + 1) * step] +
                 0.2513F * below[2 * x * step] + 0.2469F * below[(2 * x + 1) * step];
    if (width % 2)
        out[width / 2] = 0.503F * above[(width - 1) * step] + 0.497F * below[(width - 1) * step];
}

/* One channel's row, as floats that lie a pixel apart. `room` takes it if it must be converted. */
static const float *read_line(const lw_frame_layout *f, const lw_tensor *frame, size_t y,
                              size_t channel, float *room)
{
    const size_t first =
        f->is_planar ? (channel * f->height + y) * f->width : y * f->width * f->channels + channel;
    if (frame->dtype == LW_F32)
        return (const float *)frame->data + first;
    lw_tensor_to_floats(frame, first, f->is_planar ? f->width : f->width * f->channels - channel,
                        room);
    return room;
}

/* For each column of a thumbnail. */
typedef struct column_sums {
    float *changes, *lowest, *highest;
} column_sums;

static void add_line(const float *latest, const float *reference, size_t width, column_sums sums)
{
    for (size_t x = 0; x < width; x++) {
        sums.changes[x] += fabsf(latest[x] - reference[x]);
        sums.lowest[x] = LW_MIN(latest[x], sums.lowest[x]);
        sums.highest[x] = LW_MAX(latest[x], sums.highest[x]);
    }
}

static void compare_row(lw_tiles *t, const lw_tensor *frame, size_t y, column_sums sums)
{
    const lw_frame_layout *f = &t->frame;
    for (size_t channel = 0; channel < f->channels; channel++) {
        const size_t at = (y * f->channels + channel) * thumbnail_width(t);
        const float *above = read_line(f, frame, 2 * y, channel, t->lines);
        const float *below = read_line(f, frame, LW_MIN(2 * y + 1, f->height - 1), channel,
                                       t->lines + f->width * f->channels);
        if (f->is_planar)
            halve(above, below, 1, f->width, t->latest + at);
        else
            halve(above, below, f->channels, f->width, t->latest + at);
        add_line(t->latest + at, t->reference + at, lw_ceil_div(f->width, 2), sums);
    }
}

/* A level is a 255th of the frame's range, whatever the model's own scale. */
void lw_tiles_compare(lw_tiles *t, const lw_tensor *frame)
{
    const lw_frame_layout *f = &t->frame;
    const size_t width = thumbnail_width(t);
    const size_t height = lw_ceil_div(f->height, 2);
    float *room = t->lines + 2 * f->width * f->channels;
    const column_sums sums = {room, room + width, room + 2 * width};
    for (size_t x = 0; x < width; x++) {
        sums.lowest[x] = INFINITY;
        sums.highest[x] = -INFINITY;
    }
    float total = 0;
    memset(t->changes, 0, tile_count(t) * sizeof *t->changes);
    for (size_t top = 0; top < height; top += PATCH) {
        memset(sums.changes, 0, width * sizeof *sums.changes);
        for (size_t y = top; y < LW_MIN(top + PATCH, height); y++)
            compare_row(t, frame, y, sums);
        float *changes = t->changes + top / TILE * f->columns;
        for (size_t x = 0; x < width; x += PATCH) {
            const float patch = sums.changes[x] + sums.changes[x + 1];
            changes[x / TILE] = LW_MAX(patch, changes[x / TILE]);
            total += patch;
        }
    }
    for (size_t x = 1; x < width; x++) {
        *sums.lowest = LW_MIN(sums.lowest[x], *sums.lowest);
        *sums.highest = LW_MAX(sums.highest[x], *sums.highest);
    }
    const float one_level =
        (*sums.highest - *sums.lowest) / UINT8_MAX * (float)(PATCH * PATCH * f->channels);
    t->is_finite = isfinite(total);
    for (size_t i = 0; i < tile_count(t); i++)
        t->sorted[i] = t->changes[i] =
            t->changes[i] > 0 ? fminf(t->changes[i] / one_level, UINT8_MAX) : 0;
    t->background = (float)lw_quantile(t->sorted, tile_count(t), 0.5);
}

/* A moving camera changes the median tile too, so the background may at most double the threshold.
 */
double lw_tiles_limit(const lw_tiles *t, lw_reuse reuse)
{
    return reuse.threshold + fmin(t->background, reuse.threshold);
}

double lw_tiles_share(const lw_tiles *t, double limit, bool outside_mask)
{
    size_t count = 0;
    for (size_t i = 0; i < tile_count(t); i++)
        count += t->changes[i] > limit && !(outside_mask && t->mask[i]);
    return (double)count / (double)tile_count(t);
}

static size_t refreshed_tiles(const lw_tiles *t)
{
    return lw_ceil_div(tile_count(t), LW_REFRESH_FRAMES);
}

void lw_tiles_choose(lw_tiles *t, double limit, size_t margin)
{
    const size_t columns = t->frame.columns;
    memset(t->mask, 0, tile_count(t));
    for (size_t i = 0; i < tile_count(t); i++) {
        if (!(t->changes[i] > limit))
            continue;
        const size_t left = i % columns - LW_MIN(margin, i % columns);
        const size_t right = LW_MIN(i % columns + margin + 1, columns);
        const size_t bottom = LW_MIN(i / columns + margin + 1, t->frame.rows);
        for (size_t row = i / columns - LW_MIN(margin, i / columns); row < bottom; row++)
            memset(t->mask + row * columns + left, 1, right - left);
    }
    for (size_t i = 0; i < refreshed_tiles(t); i++)
        t->mask[(t->next_refreshed + i) % tile_count(t)] = 1;
}

void lw_tiles_commit(lw_tiles *t)
{
    const size_t lines = TILE * t->frame.channels;
    assert(tile_count(t) > 0);
    for (size_t i = 0; i < tile_count(t); i++) {
        t->ages[i] = t->mask[i] ? 0 : t->ages[i] + 1;
        size_t at = i / t->frame.columns * lines * thumbnail_width(t) + i % t->frame.columns * TILE;
        for (size_t line = 0; t->mask[i] && line < lines; line++, at += thumbnail_width(t))
            memcpy(t->reference + at, t->latest + at, TILE * sizeof(float));
    }
    t->next_refreshed = (t->next_refreshed + refreshed_tiles(t)) % tile_count(t);
}
