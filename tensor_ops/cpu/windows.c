/* Depthwise convolution and pooling. Neither pads: a window at an edge just has fewer taps. */
#include <stdio.h>
#include <string.h>

#include "tensor_ops/cpu/stage.h"

/* The taps of one window position that lie inside the image. */
typedef struct taps {
    size_t first, count;
    size_t start;   /* the input index of the first */
    size_t divisor; /* this axis's factor in a mean's divisor */
    size_t alike;   /* how many positions from here on have the same taps */
} taps;

typedef struct window_stage {
    lw_stage stage;
    lw_window rows, columns;
    lw_window_kind kind;
    taps *row_taps, *column_taps;
    const float *weights, *bias; /* as in lw_filters */
    size_t padded_channels;
    lw_depthwise_rows sliding; /* what all jobs of that kernel share */
    char *padding;             /* a row of it */
} window_stage;

/* How many of a window's taps come before input index `limit`. */
static size_t taps_before(const lw_window *window, int64_t start, int64_t limit)
{
    const int64_t reach = LW_MAX(limit - start, 0);
    return (size_t)LW_MIN((reach + window->dilation - 1) / window->dilation, window->size);
}

static taps *list_taps(lw_pool *pool, const lw_window *window, size_t extent, size_t positions,
                       bool count_padding)
{
    taps *list = lw_pool_alloc(pool, positions, sizeof *list);
    for (size_t i = positions; list && i-- > 0;) {
        const int64_t start = lw_window_start(window, i);
        taps *t = &list[i];
        t->first = taps_before(window, start, 0);
        t->count = taps_before(window, start, (int64_t)extent) - t->first;
        t->start =
            (size_t)lw_clamp(start + (int64_t)t->first * window->dilation, 0, (int64_t)extent - 1);
        t->divisor = count_padding ? taps_before(window, start, (int64_t)extent + window->pad_after)
                                   : t->count;
        const bool whole = t->count == (size_t)window->size;
        t->alike = whole && i + 1 < positions && t[1].count == t->count ? t[1].alike + 1 : 1;
        if (t->count == 0)
            t->first = 0;
    }
    return list;
}

static void run_row(const window_stage *w, const lw_stage_job *job, size_t row, lw_window_run *run)
{
    const lw_stage *stage = &w->stage;
    const taps *rows = &w->row_taps[row % stage->out.height];
    const size_t top = row / stage->out.height * stage->in.height;
    const float *input = lw_float_row(job->input, &stage->in, top + rows->start);
    run->tap_rows = rows->count;
    for (size_t x = 0; x < stage->out.width; x += run->pixels) {
        const taps *columns = &w->column_taps[x];
        const size_t at = ((row - job->first_row) * stage->out.width + x) * run->channels;
        run->pixels = columns->alike;
        run->tap_columns = columns->count;
        run->input = input + columns->start * run->channels;
        run->output = job->output + at;
        if (w->weights) {
            run->weights = w->weights + rows->first * run->weight_row_step +
                           columns->first * run->weight_column_step;
            run->epilogue.addend = job->residual ? job->residual + at : NULL;
        } else {
            run->scale = 1 / (float)LW_MAX(rows->divisor * columns->divisor, 1);
        }
        stage->isa->window(run);
    }
}

static void run(const lw_stage *self, const lw_stage_job *job)
{
    const window_stage *w = (const window_stage *)self;
    const size_t channels = self->in.channels;
    lw_window_run run = {
        .kind = w->kind,
        .channels = channels,
        .pixel_step = (size_t)w->columns.stride * channels,
        .tap_row_step = (size_t)w->rows.dilation * lw_row_values(&self->in),
        .tap_column_step = (size_t)w->columns.dilation * channels,
        .weight_row_step = (size_t)w->columns.size * w->padded_channels,
        .weight_column_step = w->padded_channels,
        .epilogue = {w->bias, NULL, self->low, self->high},
    };
    for (size_t row = job->first_row; row < job->end_row; row++)
        run_row(w, job, row, &run);
}

/* The kernel passes over all its rows for each vector of channels, so they should stay in cache. */
enum { SLID_ROWS = 16 };

static void slide(const lw_stage *self, const lw_stage_job *job)
{
    const window_stage *w = (const window_stage *)self;
    const char *inputs[2 * SLID_ROWS + 3];
    lw_depthwise_rows rows = w->sliding;
    rows.inputs = inputs;
    rows.output = rows.has_bytes ? (char *)job->levels : (char *)job->output;
    const size_t row_bytes = lw_row_values(&self->out) * (rows.has_bytes ? 1 : sizeof(float));
    for (size_t row = job->first_row; row < job->end_row; row += rows.rows) {
        const size_t image = row / self->out.height;
        rows.rows = LW_MIN(LW_MIN(job->end_row, (image + 1) * self->out.height) - row, SLID_ROWS);
        int64_t y = lw_window_start(&w->rows, row % self->out.height);
        for (size_t i = 0; i < (rows.rows - 1) * rows.stride + rows.size; i++, y++)
            inputs[i] = y >= 0 && y < (int64_t)self->in.height
                            ? lw_row_source(job->input, &self->in, image, (size_t)y, 0, 1).values
                            : w->padding;
        self->isa->depthwise(&rows);
        rows.output += rows.rows * row_bytes;
    }
}

static bool can_slide(const lw_isa *isa, const lw_op *op)
{
    const lw_window *rows = &op->conv.rows;
    const lw_window *columns = &op->conv.columns;
    const int64_t size = columns->size;
    return (size == 3 || size == 5) && rows->size == size && columns->stride <= 2 &&
           rows->stride == columns->stride && rows->dilation == 1 && columns->dilation == 1 &&
           columns->pad_before >= 0 && columns->pad_before <= size / 2 && op->input_count == 1 &&
           op->inputs->shape.dims[2] + columns->pad_before >= size &&
           op->conv.filters >= isa->lanes;
}

/* Folds the levels of both sides into a copy of the weights and the bias. */
static bool slide_on_bytes(lw_pool *pool, window_stage *w, lw_levels in, lw_levels out)
{
    const size_t area = w->sliding.size * w->sliding.size;
    const size_t step = w->padded_channels;
    const float shift = (float)w->stage.isa->int8_shift;
    float *weights = lw_pool_alloc(pool, area + 1, step * sizeof *weights);
    if (!weights)
        return false;
    float *bias = weights + area * step;
    for (size_t c = 0; c < w->stage.out.channels; c++) {
        double sum = 0;
        for (size_t at = c; at < area * step; at += step) {
            weights[at] = (float)((double)w->weights[at] * in.scale / out.scale);
            sum += weights[at];
        }
        bias[c] = (float)((double)w->bias[c] / out.scale + sum * in.low + shift - out.low);
    }
    w->sliding.weights = weights;
    w->sliding.bias = bias;
    w->sliding.padding = -in.low;
    w->sliding.has_bytes = w->stage.reads_levels = w->stage.writes_levels = true;
    memset(w->padding, (int)(shift - in.low), lw_row_values(&w->stage.in));
    return true;
}

static bool set_up_sliding(lw_pool *pool, window_stage *w, const lw_op *op)
{
    lw_stage *stage = &w->stage;
    stage->run = slide;
    stage->band = lw_round_up(stage->band, 2);
    w->sliding = (lw_depthwise_rows){
        .size = (size_t)w->columns.size,
        .stride = (size_t)w->columns.stride,
        .input_pixels = stage->in.width,
        .output_pixels = stage->out.width,
        .channels = stage->in.channels,
        .pad_before = (size_t)w->columns.pad_before,
        .weights = w->weights,
        .bias = w->bias,
        .weight_step = w->padded_channels,
        .low = stage->low,
        .high = stage->high,
    };
    w->padding = lw_pool_alloc(pool, lw_row_values(&stage->in), sizeof(float));
    const bool has_bytes = op->inputs->quantisation && op->output.quantisation;
    return w->padding &&
           (!has_bytes || slide_on_bytes(pool, w, op->inputs->levels, op->output.levels));
}

static void reads(const lw_stage *self, size_t row, size_t *first, size_t *last)
{
    lw_window_reads(&((const window_stage *)self)->rows, self->in.height, row, row, first, last);
}

static window_stage *create(lw_pool *pool, const lw_isa *isa, const lw_op *op, const char *name,
                            const lw_pooling *shape)
{
    window_stage *w = lw_stage_create(pool, sizeof *w, isa, op);
    if (!w)
        return NULL;
    lw_stage *stage = &w->stage;
    w->rows = shape->rows;
    w->columns = shape->columns;
    w->row_taps =
        list_taps(pool, &w->rows, stage->in.height, stage->out.height, shape->count_padding);
    w->column_taps =
        list_taps(pool, &w->columns, stage->in.width, stage->out.width, shape->count_padding);
    stage->run = run;
    stage->reads = reads;
    stage->image_cost = (double)(stage->out.height * lw_row_values(&stage->out)) *
                        (double)(w->rows.size * w->columns.size) / 10;
    snprintf(stage->method, sizeof stage->method, "%s %dx%d", name, (int)w->rows.size,
             (int)w->columns.size);
    return w->row_taps && w->column_taps ? w : NULL;
}

lw_stage *lw_pooling_stage(lw_pool *pool, const lw_isa *isa, const lw_op *op,
                           const lw_filters *filters)
{
    (void)filters;
    assert(op->pool.reduction != LW_REDUCE_SUM);
    static const char *const names[] = {
        [LW_REDUCE_MAX] = "max pool", [LW_REDUCE_MEAN] = "mean pool", [LW_REDUCE_MIN] = "min pool"};
    window_stage *w = create(pool, isa, op, names[op->pool.reduction], &op->pool);
    if (w)
        w->kind = lw_window_kind_for(op->pool.reduction);
    return (lw_stage *)w;
}

bool lw_pack_depthwise(const lw_cpu_backend *cpu, const lw_op *op, lw_filters *filters)
{
    const size_t size = lw_filter_size(op);
    const size_t padded_channels = lw_round_up(op->conv.filters, cpu->isa->lanes);
    filters->taps = lw_pool_alloc(&filters->base.pool, size, padded_channels * sizeof(float));
    for (size_t c = 0; filters->taps && c < op->conv.filters; c++)
        for (size_t tap = 0; tap < size; tap++)
            filters->taps[tap * padded_channels + c] = op->conv.weights[c * size + tap];
    return filters->taps != NULL;
}

lw_stage *lw_depthwise_stage(lw_pool *pool, const lw_isa *isa, const lw_op *op,
                             const lw_filters *filters)
{
    assert(lw_is_depthwise(op));
    const lw_pooling shape = {.rows = op->conv.rows, .columns = op->conv.columns};
    window_stage *w = create(pool, isa, op, "depthwise", &shape);
    if (!w)
        return NULL;
    w->kind = LW_WINDOW_WEIGHTED;
    w->padded_channels = lw_round_up(op->conv.filters, isa->lanes);
    w->weights = filters->taps;
    w->bias = filters->bias;
    return !can_slide(isa, op) || set_up_sliding(pool, w, op) ? &w->stage : NULL;
}
