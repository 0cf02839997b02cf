/*
 * Winograd convolution F(tile x tile, 3 x 3). A block of tiles is transformed vertically. Then each
 * row of points in turn is transformed horizontally, multiplied and transformed back, so the GEMMs
 * work out of L1. Neighbouring tiles share the vertical pass, which also adds the padding.
 *
 * Perforation at rate 2 may give one axis a stride of 2. Any other is left to the next stage.
 */
#include <stdio.h>

#include "tensor_ops/cpu/stage.h"
#include "tensor_ops/cpu/winograd_points.h"

#define MOST_TILES 96

typedef struct axis {
    lw_window window;
    size_t points, outputs, step; /* of a tile; see winograd_points.h */
    size_t tiles;                 /* in an image */
} axis;

typedef struct winograd {
    lw_stage stage;
    axis rows, columns;
    size_t points; /* of the axis that has more */
    size_t block_tiles;
    lw_precision format;
    float input_top; /* int16: inputs are scaled to this, so that the transform cannot overflow */
    const lw_packed *weights;
    const float *bias;
    float *zeros;

    /* Scratch holds `points` planes of each of these, in this order. Sizes are in floats. */
    size_t strip_plane, input_plane, result_plane, output_plane;
} winograd;

/* Neighbouring tiles of one tile row. */
typedef struct tile_run {
    size_t image, y, x, tiles; /* the first output pixel */
    float scale;
} tile_run;

typedef struct block {
    size_t tiles, run_count;
    tile_run runs[MOST_TILES];
    size_t starts[MOST_TILES]; /* of each tile in a plane of strips */
} block;

static size_t input_row_bytes(const winograd *w)
{
    const size_t channels = LW_MAX(w->stage.in.channels, lw_packed_height(w->weights));
    return lw_round_up(channels, w->stage.isa->lanes) * lw_format_bytes(w->format);
}

/* The microkernel writes whole panels, and the output transform reads whole vectors. */
static size_t result_pitch(const winograd *w, size_t channels)
{
    return lw_round_up(lw_round_up(channels, w->weights->microkernel->min_nr), w->stage.isa->lanes);
}

static void input_run(const winograd *w, const lw_stage_job *job, tile_run *run, float *strip)
{
    const lw_image *in = &w->stage.in;
    lw_quantiser quantiser = {1, 0, 1};
    if (w->format == LW_INT16)
        quantiser =
            lw_quantiser_for(lw_input_range(&w->stage, job, run->image).magnitude, w->input_top);
    run->scale = quantiser.scale;

    const int64_t left = lw_window_start(&w->columns.window, run->x);
    const int64_t right = left + (int64_t)((run->tiles - 1) * w->columns.step + w->columns.points);
    const int64_t first = LW_MAX(left, 0);
    const int64_t end = LW_MIN(right, (int64_t)in->width);
    lw_source rows[LW_WINOGRAD_MAX_POINTS];
    for (size_t i = 0; i < w->rows.points; i++) {
        const int64_t y = lw_window_start(&w->rows.window, run->y) + (int64_t)i;
        rows[i] = y >= 0 && y < (int64_t)in->height
                      ? lw_row_source(job->input, in, run->image, (size_t)y,
                                      (size_t)first * in->channels, quantiser.gain)
                      : (lw_source){w->zeros, .gain = quantiser.gain};
    }
    w->stage.isa->winograd.input_rows(w->rows.points, rows, (size_t)(first - left) * in->channels,
                                      (size_t)(end - first) * in->channels,
                                      (size_t)(right - end) * in->channels, strip, w->strip_plane);
}

/* Groups tiles `first` to `end` - 1 into runs, and applies the vertical input pass to each. */
static void input_block(const winograd *w, const lw_stage_job *job, size_t first, size_t end,
                        block *b, float *strips)
{
    const size_t channels = w->stage.in.channels;
    const size_t tile_row = first / w->columns.tiles;
    size_t image = tile_row / w->rows.tiles;
    size_t y = tile_row % w->rows.tiles * w->rows.outputs;
    size_t column = first % w->columns.tiles;
    b->tiles = b->run_count = 0;
    for (size_t at = 0; first + b->tiles < end; column = 0) {
        tile_run *run = &b->runs[b->run_count++];
        *run = (tile_run){image, y, column * w->columns.outputs,
                          LW_MIN(w->columns.tiles - column, end - first - b->tiles), 1};
        input_run(w, job, run, strips + at);
        for (size_t t = 0; t < run->tiles; t++, at += w->columns.step * channels)
            b->starts[b->tiles++] = at;
        at += (w->columns.points - w->columns.step) * channels;
        y += w->rows.outputs;
        if (y >= w->stage.out.height) {
            y = 0;
            image++;
        }
    }
}

static void output_block(const winograd *w, const lw_stage_job *job, const block *b,
                         const float *outputs, size_t padded_channels)
{
    const lw_image *out = &w->stage.out;
    for (const tile_run *run = b->runs; run < b->runs + b->run_count; run++) {
        const size_t row = run->image * out->height + run->y - job->first_row;
        const size_t at = (row * out->width + run->x) * out->channels + job->first_channel;
        const lw_winograd_rows rows = {
            .planes = outputs,
            .plane_stride = w->output_plane,
            .plane_pixel_step = padded_channels,
            .rows = LW_MIN(w->rows.outputs, out->height - run->y),
            .pixels = LW_MIN(run->tiles * w->columns.outputs, out->width - run->x),
            .channels = job->end_channel - job->first_channel,
            .scale = run->scale,
            .epilogue = {w->bias + job->first_channel, job->residual ? job->residual + at : NULL,
                         w->stage.low, w->stage.high},
            .output = job->output + at,
            .row_step = lw_row_values(out),
            .pixel_step = out->channels,
        };
        w->stage.isa->winograd.output_rows(w->rows.points, &rows);
        outputs += run->tiles * w->columns.outputs * padded_channels;
    }
}

/* Memory that is prefetched a little before each GEMM. */
typedef struct prefetch {
    const char *next, *end;
    size_t step;
} prefetch;

static prefetch plan_prefetch(const winograd *w, const float *start, size_t count)
{
    const size_t gemms = w->rows.points * w->columns.points;
    assert(gemms > 0);
    return (prefetch){(const char *)start, (const char *)(start + count),
                      lw_round_up(lw_ceil_div(count * sizeof(float), gemms), LW_CACHE_LINE)};
}

static void prefetch_some(prefetch *p)
{
    const size_t bytes = LW_MIN(p->step, (size_t)(p->end - p->next));
    for (size_t at = 0; at < bytes; at += LW_CACHE_LINE)
        __builtin_prefetch(p->next + at, 0, 2);
    p->next += bytes;
}

/*
 * The transforms wait for memory, and the GEMMs do not. So those fetch this block's rows of the
 * output and the residual, and as many rows of the input after its own. Returns how many it lists.
 */
static size_t list_prefetches(const winograd *w, const lw_stage_job *job, const block *b,
                              prefetch *list)
{
    const lw_image *in = &w->stage.in;
    const lw_image *out = &w->stage.out;
    assert(b->run_count > 0);
    const tile_run *last = &b->runs[b->run_count - 1];
    const size_t first_row = b->runs->image * out->height + b->runs->y;
    const size_t end_row =
        last->image * out->height + LW_MIN(last->y + w->rows.outputs, out->height);
    if (job->streamed_rows == 0 || b->tiles < w->columns.tiles)
        return 0;
    const size_t at = (first_row - job->first_row) * lw_row_values(out);
    const size_t values = (end_row - first_row) * lw_row_values(out);
    size_t count = 0;
    list[count++] = plan_prefetch(w, job->output + at, values);
    if (job->residual)
        list[count++] = plan_prefetch(w, job->residual + at, values);
    const size_t next = end_row * in->height / out->height;
    const size_t end =
        LW_MIN(next + (end_row - first_row) * in->height / out->height + 1, job->streamed_rows);
    if (next < end)
        list[count++] =
            plan_prefetch(w, lw_float_row(job->input, in, next), (end - next) * lw_row_values(in));
    return count;
}

static void run_block(const winograd *w, const lw_stage_job *job, size_t first, size_t end)
{
    const lw_isa *isa = w->stage.isa;
    float *strips = (float *)job->scratch;
    float *inputs = strips + w->points * w->strip_plane;
    float *results = inputs + w->points * w->input_plane;
    float *outputs = results + w->points * w->result_plane;
    const size_t padded_channels = result_pitch(w, job->end_channel - job->first_channel);

    block b;
    input_block(w, job, first, end, &b, strips);
    prefetch prefetches[3];
    const size_t prefetch_count = list_prefetches(w, job, &b, prefetches);
    float scales[LW_WINOGRAD_MAX_POINTS * MOST_TILES];
    lw_gemm gemm = {.rows = b.tiles,
                    .first_column = job->first_channel,
                    .end_column = job->end_channel,
                    .output_pitch = padded_channels,
                    .input_pitch = input_row_bytes(w)};
    lw_winograd_columns columns = {.starts = b.starts,
                                   .tiles = b.tiles,
                                   .channels = w->stage.in.channels,
                                   .format = w->format,
                                   .planes = (char *)inputs,
                                   .row_bytes = gemm.input_pitch,
                                   .plane_bytes = w->input_plane * sizeof(float),
                                   .scales = scales,
                                   .room = outputs + w->points * w->output_plane};
    for (size_t i = 0; i < w->rows.points; i++) {
        columns.strip = strips + i * w->strip_plane;
        isa->winograd.input_columns(w->columns.points, &columns);
        for (size_t j = 0; j < w->columns.points; j++) {
            gemm.weights = &w->weights[i * w->columns.points + j];
            gemm.input = (const char *)(inputs + j * w->input_plane);
            if (i + 1 == w->rows.points && j + 1 == w->columns.points)
                gemm.next_weights = job->next_weights;
            gemm.output = results + j * w->result_plane;
            for (size_t k = 0; k < prefetch_count; k++)
                prefetch_some(&prefetches[k]);
            lw_gemm_run(&gemm);
        }
        isa->winograd.output_columns(
            w->columns.points,
            &(lw_winograd_results){results, w->result_plane, b.tiles, padded_channels,
                                   &w->weights[i * w->columns.points], job->first_channel, scales,
                                   outputs + i * w->output_plane});
    }
    output_block(w, job, &b, outputs, padded_channels);
}

static size_t tiles_before(const winograd *w, size_t row)
{
    const size_t height = w->stage.out.height;
    return (row / height * w->rows.tiles + row % height / w->rows.outputs) * w->columns.tiles;
}

static void run(const lw_stage *self, const lw_stage_job *job)
{
    const winograd *w = (const winograd *)self;
    assert(job->first_row % self->out.height % w->rows.outputs == 0);
    const size_t end = tiles_before(w, job->end_row);
    size_t first = tiles_before(w, job->first_row);
    const size_t step = lw_even_block(end - first, w->block_tiles);
    for (; first < end; first += step)
        run_block(w, job, first, LW_MIN(first + step, end));
}

static void reads(const lw_stage *self, size_t row, size_t *first, size_t *last)
{
    const winograd *w = (const winograd *)self;
    const size_t top = row / w->rows.outputs * w->rows.outputs;
    lw_window_reads(&w->rows.window, self->in.height, top, top + w->rows.outputs - 1, first, last);
}

static size_t scratch_bytes(const lw_stage *self, size_t rows)
{
    (void)rows;
    const winograd *w = (const winograd *)self;
    return (w->strip_plane + w->input_plane + w->result_plane + w->output_plane +
            lw_winograd_room_tiles(self->in.channels) *
                lw_round_up(self->in.channels, LW_MAX_LANES)) *
           w->points * sizeof(float);
}

/* An odd number of cache lines, so that the planes map to different cache sets. */
static size_t plane_size(size_t floats)
{
    const size_t line = LW_CACHE_LINE / sizeof(float);
    return (lw_ceil_div(floats + LW_MAX_LANES, line) | 1) * line;
}

/* Weights that stay in cache allow a small block. Larger ones are amortised over more tiles. */
static size_t choose_block_tiles(const winograd *w)
{
    const size_t weight_bytes = lw_packed_bytes(w->weights) * w->rows.points * w->columns.points;
    if (weight_bytes <= (size_t)256 << 10)
        return 32;
    const size_t tiles = weight_bytes <= (size_t)1 << 20 ? 36 : 72;
    return LW_MIN(lw_round_up(tiles, w->weights->microkernel->mr), MOST_TILES);
}

static void lay_out_scratch(winograd *w)
{
    const size_t tiles = w->block_tiles;
    const size_t runs = LW_MIN(tiles, tiles / w->columns.tiles + 2);
    const size_t padded_channels = result_pitch(w, w->weights->columns);
    w->strip_plane = plane_size((tiles * w->columns.step + 2 * runs) * w->stage.in.channels);
    w->input_plane = plane_size(tiles * input_row_bytes(w) / sizeof(float));
    w->result_plane = plane_size(tiles * padded_channels);
    w->output_plane = plane_size(tiles * w->columns.outputs * padded_channels);
}

/* A halved axis is a window of stride 2 from the first kept output on. It shrinks `*extent`. */
static axis make_axis(lw_window window, size_t points, const lw_knobs *knobs, size_t *extent)
{
    if (points % 2) {
        const size_t first = lw_is_perforated(knobs, 0, *extent);
        window.stride = 2;
        window.pad_before -= (int64_t)first;
        *extent = lw_ceil_div(*extent - first, 2);
    }
    const size_t outputs = lw_winograd_outputs(points);
    return (axis){window, points, outputs, lw_winograd_step(points), lw_ceil_div(*extent, outputs)};
}

lw_stage *lw_winograd_stage(lw_pool *pool, const lw_isa *isa, const lw_op *op,
                            const lw_filters *filters)
{
    const lw_choice choice = filters->base.choice;
    const int tile = choice.tile;
    assert(tile % 2 == 0 && tile + 2 <= LW_WINOGRAD_MAX_POINTS && op->conv.groups == 1);
    assert(op->conv.rows.size == 3 && op->conv.columns.size == 3);
    winograd *w = lw_stage_create(pool, sizeof *w, isa, op);
    if (!w)
        return NULL;
    lw_stage *stage = &w->stage;
    w->rows = make_axis(op->conv.rows, lw_winograd_points_along(choice, 1), &op->knobs,
                        &stage->out.height);
    w->columns = make_axis(op->conv.columns, lw_winograd_points_along(choice, 2), &op->knobs,
                           &stage->out.width);
    w->points = LW_MAX(w->rows.points, w->columns.points);
    w->format = choice.precision;
    w->input_top =
        0.999F * lw_winograd_int16_limit(op) /
        (float)(lw_winograd_growth(w->rows.points) * lw_winograd_growth(w->columns.points));
    w->weights = filters->matrices;
    w->bias = filters->bias;
    w->zeros = lw_pool_alloc(pool, lw_row_values(&stage->in), sizeof *w->zeros);
    if (!w->zeros)
        return NULL;
    w->block_tiles = choose_block_tiles(w);
    lay_out_scratch(w);

    lw_stage_use_gemm(stage, op, filters);
    const size_t band_tile_rows = LW_MAX(w->block_tiles / w->columns.tiles, 1);
    stage->run = run;
    stage->reads = reads;
    stage->scratch_bytes = scratch_bytes;
    stage->row_multiple = w->rows.outputs;
    stage->band = band_tile_rows / w->rows.tiles * stage->out.height +
                  band_tile_rows % w->rows.tiles * w->rows.outputs;
    snprintf(stage->method, sizeof stage->method, "winograd F(%d,3) %s%s", tile,
             lw_precision_name(w->format), lw_subsampling_note(op));
    return stage;
}
