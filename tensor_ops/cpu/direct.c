/*
 * Direct convolution, as an indexed GEMM over a padded copy of the input rows. A pixel is a pointer
 * and a tap is an offset, so perforation and sampling only make the two lists shorter.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tensor_ops/cpu/stage.h"
#include "tensor_ops/sparse/deinterleave.h"

typedef struct direct_stage {
    lw_stage stage;
    lw_window rows, columns;
    size_t groups;
    lw_precision format;
    size_t *kept_rows;     /* the window position of each computed row */
    size_t *column_starts; /* of each computed column's window, in bytes along a row */

    /* The GEMM reads the input in place, or from a copy in `format` that has the padding. */
    bool copies;
    bool scales_pixels; /* in place of that copy, each pixel is quantised by its own range */
    bool
        shares_quantiser; /* all rows of a GEMM do, so it ends with an image unless that is fixed */
    size_t padded_width;
    size_t channel_classes, pixel_bytes; /* as in lw_filters */

    int32_t *offsets;         /* of each word, in bytes from a window's first pixel */
    const lw_packed *weights; /* one matrix per group */
    const float *bias;
    const float *input_gains; /* as in lw_filters */
    lw_levels output_levels;  /* if it writes them */
} direct_stage;

static size_t padded_row_bytes(const direct_stage *direct)
{
    return lw_size_mul(direct->padded_width, direct->channel_classes * direct->pixel_bytes);
}

/* The parts of a job's scratch, and how far they are filled. */
typedef struct workspace {
    const char **starts;
    float *scales, *zeros;
    size_t pixels;
    char *unsorted; /* one row, before it is sorted into classes, or once it is rotated */
    char *copy;     /* where the next copied row goes */
} workspace;

/* The padded input rows that output rows `from` to `to` of an image read. */
static size_t rows_read(const direct_stage *direct, size_t from, size_t to)
{
    return (direct->kept_rows[to] - direct->kept_rows[from]) * (size_t)direct->rows.stride +
           (size_t)lw_window_span(&direct->rows);
}

static size_t lists_bytes(const direct_stage *direct, size_t rows)
{
    const size_t per_pixel = sizeof(const char *) + 2 * sizeof(float);
    const size_t values = lw_row_values(&direct->stage.in);
    const size_t unsorted = direct->input_gains           ? values * sizeof(float) + LW_CACHE_LINE
                            : direct->channel_classes > 1 ? (values + direct->channel_classes) * 2
                                                          : 0;
    return lw_round_up(lw_size_mul(rows * direct->stage.out.width, per_pixel) + unsorted,
                       LW_CACHE_LINE);
}

static size_t scratch_bytes(const lw_stage *self, size_t rows)
{
    const direct_stage *direct = (const direct_stage *)self;
    if (direct->scales_pixels)
        return lw_size_add(lists_bytes(direct, rows) + LW_MAX_LANES * sizeof(int16_t),
                           lw_size_mul(rows * self->out.width, direct->pixel_bytes));
    if (!direct->copies)
        return lists_bytes(direct, rows);
    /* Perforation spreads the computed rows at most twice as far, and each image adds a window. */
    const size_t height = self->out.height;
    const size_t images = (rows + height - 2) / height + 1;
    const size_t spread = direct->kept_rows[height - 1] >= height ? 2 : 1;
    const size_t loose = lw_size_add(lw_size_mul(spread * rows, (size_t)direct->rows.stride),
                                     lw_size_mul(images, (size_t)lw_window_span(&direct->rows)));
    const size_t copied_rows = LW_MIN(loose, lw_size_mul(images, rows_read(direct, 0, height - 1)));
    return lw_size_add(lists_bytes(direct, rows) + lw_word_bytes(direct->weights->microkernel),
                       lw_size_mul(copied_rows, padded_row_bytes(direct)));
}

/* Whether the input's own levels are what the GEMM takes, with no range to measure. */
static bool has_fixed_quantiser(const direct_stage *direct)
{
    const lw_levels levels = direct->stage.levels;
    return levels.scale > 0 &&
           (direct->format == LW_INT16 || (direct->format == LW_INT8 && !isnan(levels.low)));
}

/* A window that is one row high uses that row's range, which is tighter than the image's. */
static lw_quantiser choose_quantiser(const direct_stage *direct, const lw_stage_job *job,
                                     size_t image, size_t row)
{
    if (direct->format == LW_FP32 || direct->scales_pixels)
        return (lw_quantiser){1, 0, 1};
    const lw_levels levels = direct->stage.levels;
    const float shift = (float)direct->stage.isa->int8_shift;
    if (has_fixed_quantiser(direct))
        return (lw_quantiser){
            1 / levels.scale,
            direct->format == LW_INT8 ? lw_zero_level(direct->stage.isa, levels) : 0, levels.scale};
    const int64_t y = lw_window_start(&direct->rows, direct->kept_rows[row]);
    const lw_range range = direct->rows.size == 1
                               ? lw_input_row_range(&direct->stage, job, image, y)
                               : lw_input_range(&direct->stage, job, image);
    if (direct->format != LW_INT8)
        return lw_quantiser_for(range.magnitude,
                                direct->format == LW_FP16 ? 16 : LW_DIRECT_INT16_LIMIT);
    lw_quantiser quantiser = levels.scale > 0 && isfinite(range.magnitude)
                                 ? (lw_quantiser){1 / levels.scale, 0, levels.scale}
                                 : lw_quantiser_for(range.magnitude - range.lowest, UINT8_MAX);
    quantiser.zero = (quantiser.gain > 0 ? rintf(-range.lowest * quantiser.gain) : 0) + shift;
    return quantiser;
}

static void copy_row(const direct_stage *direct, const lw_stage_job *job, size_t image, int64_t y,
                     lw_quantiser quantiser, const workspace *work)
{
    const lw_image *in = &direct->stage.in;
    const int padding = (int)quantiser.zero; /* 0 in all formats but int8 */
    if (y < 0 || y >= (int64_t)in->height) {
        memset(work->copy, padding, padded_row_bytes(direct));
        return;
    }
    const size_t before = (size_t)direct->columns.pad_before * direct->pixel_bytes;
    for (size_t class = 0; class < direct->channel_classes; class ++) {
        char *plane = work->copy + class * direct->padded_width * direct->pixel_bytes;
        memset(plane, padding, before);
        memset(plane + before + in->width * direct->pixel_bytes, padding,
               (size_t)direct->columns.pad_after * direct->pixel_bytes);
    }
    char *pixels = work->copy + before;
    const bool sorted = direct->channel_classes > 1;
    const size_t values = lw_row_values(in);
    const lw_source source = lw_row_source(job->input, in, image, (size_t)y, 0, quantiser.gain);
    if (source.quantisation == LW_BYTE_LEVELS && direct->format == LW_INT8)
        memcpy(sorted ? work->unsorted : pixels, source.values, values);
    else
        direct->stage.isa->convert(source, values, quantiser.zero, direct->format,
                                   sorted ? work->unsorted : pixels);
    if (!sorted)
        return;
    const size_t bytes = lw_format_bytes(direct->format);
    memset(work->unsorted + values * bytes, 0, direct->channel_classes * bytes);
    const lw_deinterleaving channels = {bytes, direct->channel_classes, in->width, in->channels,
                                        direct->padded_width * direct->pixel_bytes};
    lw_deinterleave(&channels, work->unsorted, pixels);
}

/* Copies the input rows that output rows `from` to `to` read. Returns the start of the copy. */
static const char *copy_rows(const direct_stage *direct, const lw_stage_job *job, size_t image,
                             size_t from, size_t to, lw_quantiser quantiser, workspace *work)
{
    const char *first = work->copy;
    const int64_t top = lw_window_start(&direct->rows, direct->kept_rows[from]);
    /* Rows that a stride passes over need no copy, except in fp16, where stale bits may be NaN. */
    const int64_t used = direct->format == LW_FP16 ? INT64_MAX : lw_window_span(&direct->rows);
    const int64_t count = (int64_t)rows_read(direct, from, to);
    for (int64_t i = 0; i < count; i++) {
        if (used >= direct->rows.stride || i % direct->rows.stride < used)
            copy_row(direct, job, image, top + i, quantiser, work);
        work->copy += padded_row_bytes(direct);
    }
    /* The last word may reach past the end of the rows. */
    memset(work->copy, 0, lw_word_bytes(direct->weights->microkernel));
    return first;
}

static void fill(float *values, size_t count, float value)
{
    for (size_t i = 0; i < count; i++)
        values[i] = value;
}

static void list_pixels(const direct_stage *direct, const lw_stage_job *job, size_t image,
                        size_t from, size_t to, workspace *work)
{
    const lw_stage *stage = &direct->stage;
    const lw_quantiser quantiser = choose_quantiser(direct, job, image, from);
    const size_t top = direct->kept_rows[from] * (size_t)direct->rows.stride;
    const char *first = direct->copies
                            ? copy_rows(direct, job, image, from, to, quantiser, work)
                            : lw_row_source(job->input, &stage->in, image, top, 0, 1).values;

    const size_t row_bytes = direct->scales_pixels ? lw_row_values(&stage->in) * sizeof(float)
                                                   : padded_row_bytes(direct);
    const size_t width = stage->out.width;
    const size_t *restrict column_starts = direct->column_starts;
    const char **restrict starts = work->starts + work->pixels;
    for (size_t y = from; y <= to; y++, starts += width) {
        const char *row =
            first + (direct->kept_rows[y] * (size_t)direct->rows.stride - top) * row_bytes;
        for (size_t x = 0; x < width; x++)
            starts[x] = row + column_starts[x];
    }
    const size_t count = (to + 1 - from) * width;
    if (direct->format != LW_FP32 && !direct->scales_pixels) {
        fill(work->scales + work->pixels, direct->shares_quantiser ? 1 : count, quantiser.scale);
        fill(work->zeros + work->pixels, direct->shares_quantiser ? 1 : count, quantiser.zero);
    }
    work->pixels += count;
}

/* Each row is a token. See rotate_weights() in direct_weights.c. */
static void list_rotated_tokens(const direct_stage *direct, const lw_stage_job *job,
                                workspace *work)
{
    const lw_isa *isa = direct->stage.isa;
    const size_t channels = direct->stage.in.channels;
    float *rotated = (float *)(work->unsorted + -(uintptr_t)work->unsorted % LW_CACHE_LINE);
    const float zero = direct->format == LW_INT8 ? lw_symmetric_zero(isa) : 0;
    for (size_t row = job->first_row; row < job->end_row; row++, work->pixels++) {
        const float *token = lw_float_row(job->input, &direct->stage.in, row);
        const lw_quantiser quantiser =
            lw_quantiser_for(isa->rotate(token, direct->input_gains, channels, rotated),
                             direct->format == LW_INT8 ? INT8_MAX : LW_DIRECT_INT16_LIMIT);
        isa->convert((lw_source){rotated, .gain = quantiser.gain}, channels, zero, direct->format,
                     work->copy);
        work->starts[work->pixels] = work->copy;
        work->scales[work->pixels] = quantiser.scale;
        work->zeros[work->pixels] = zero;
        work->copy += padded_row_bytes(direct);
    }
}

/*
 * Converting an input that comes from beyond L2 waits for memory, and the multiplies do not. So
 * with weights that stay in cache, those fetch as many rows as they work on, from `done` pixels on.
 */
static void prefetch_input(const direct_stage *direct, const lw_stage_job *job, size_t done,
                           lw_gemm *gemm)
{
    const size_t cached_weight_bytes = (size_t)256 << 10;
    const lw_stage *stage = &direct->stage;
    if (job->streamed_rows == 0 || job->input.quantisation || direct->rows.size > 1 ||
        direct->rows.stride > 1 || stage->in.height != stage->out.height || direct->groups > 1 ||
        lw_packed_bytes(direct->weights) > cached_weight_bytes)
        return;
    const size_t next = job->first_row + done / stage->out.width;
    const size_t rows = LW_MIN(gemm->rows / stage->out.width, job->streamed_rows - next);
    gemm->upcoming = (const char *)lw_float_row(job->input, &stage->in, next);
    gemm->upcoming_bytes = rows * lw_row_values(&stage->in) * sizeof(float);
}

/* `done` counts the job's pixels before those of `work`. */
static void multiply(const direct_stage *direct, const lw_stage_job *job, size_t done,
                     const workspace *work)
{
    const lw_stage *stage = &direct->stage;
    const size_t filters = direct->weights->columns;
    const size_t group_bytes =
        stage->in.channels / direct->groups * lw_format_bytes(direct->format);
    for (size_t group = 0; group < direct->groups; group++) {
        for (size_t i = 0; group > 0 && i < work->pixels; i++)
            work->starts[i] += group_bytes;
        const size_t channel = group * filters + job->first_channel;
        const size_t at = done * stage->out.channels + channel;
        lw_gemm gemm = {
            .weights = &direct->weights[group],
            .rows = work->pixels,
            .first_column = job->first_channel,
            .end_column = LW_MIN(job->end_channel, filters),
            .output_pitch = stage->out.channels,
            .row_starts = work->starts,
            .offsets = direct->offsets,
            .row_scales = work->scales,
            .row_zeros = work->zeros,
            .shares_quantiser = direct->shares_quantiser,
            .next_weights = group + 1 == direct->groups ? job->next_weights : NULL,
            .epilogue = {direct->bias + channel, job->residual ? job->residual + at : NULL,
                         stage->low, stage->high},
        };
        prefetch_input(direct, job, done + work->pixels, &gemm);
        if (stage->writes_levels)
            gemm.levels = (lw_level_output){job->levels + at, 1 / direct->output_levels.scale,
                                            lw_zero_level(stage->isa, direct->output_levels)};
        else
            gemm.output = job->output + at;
        lw_gemm_run(&gemm);
    }
}

/* One GEMM, for the job's rows `first` to `end` - 1. */
static void run_rows(const direct_stage *direct, const lw_stage_job *job, size_t first, size_t end)
{
    const lw_stage *stage = &direct->stage;
    const size_t pixels = (end - first) * stage->out.width;
    workspace work = {.starts = (const char **)job->scratch,
                      .copy = job->scratch + lists_bytes(direct, end - first)};
    work.scales = (float *)(work.starts + pixels);
    work.zeros = work.scales + pixels;
    work.unsorted = (char *)(work.zeros + pixels);

    const size_t height = stage->out.height;
    const bool scaled_by_row = direct->format != LW_FP32 && direct->rows.size == 1 &&
                               !direct->scales_pixels && !has_fixed_quantiser(direct);
    if (direct->input_gains)
        list_rotated_tokens(direct, job, &work);
    for (size_t row = first; !direct->input_gains && row < end;) {
        const size_t image = row / height;
        const size_t stop = scaled_by_row ? row + 1 : LW_MIN(end, (image + 1) * height);
        list_pixels(direct, job, image, row - image * height, stop - 1 - image * height, &work);
        row = stop;
    }
    if (direct->scales_pixels)
        stage->isa->quantise_rows(&(lw_row_batch){work.starts, pixels, stage->in.channels,
                                                  direct->format, LW_DIRECT_INT16_LIMIT, work.copy,
                                                  direct->pixel_bytes, work.scales, work.zeros});
    multiply(direct, job, (first - job->first_row) * stage->out.width, &work);
}

static void run(const lw_stage *self, const lw_stage_job *job)
{
    const direct_stage *direct = (const direct_stage *)self;
    assert(direct->groups == 1 || job->first_channel == 0);
    const bool splits = direct->shares_quantiser && !has_fixed_quantiser(direct);
    const size_t rows_alike = direct->rows.size == 1 ? 1 : self->out.height;
    for (size_t first = job->first_row, end = 0; first < job->end_row; first = end) {
        end = LW_MIN(splits ? lw_round_up(first + 1, rows_alike) : SIZE_MAX, job->end_row);
        run_rows(direct, job, first, end);
    }
}

static void reads(const lw_stage *self, size_t row, size_t *first, size_t *last)
{
    const direct_stage *direct = (const direct_stage *)self;
    const size_t position = direct->kept_rows[row];
    lw_window_reads(&direct->rows, self->in.height, position, position, first, last);
}

/* Lists the positions that are computed, and shrinks `*extent` to their number. */
static size_t *list_kept(lw_pool *pool, const lw_knobs *knobs, lw_subsampling along, size_t *extent)
{
    size_t *kept = lw_pool_alloc(pool, *extent, sizeof *kept);
    size_t count = 0;
    for (size_t i = 0; kept && i < *extent; i++)
        if (knobs->subsampling != along || !lw_is_perforated(knobs, i, *extent))
            kept[count++] = i;
    *extent = count;
    return kept;
}

/* Enough pixels to amortise a pass over the weights, and few enough to stay in L2. */
static size_t choose_band(const direct_stage *direct)
{
    const lw_stage *stage = &direct->stage;
    const size_t budget = (size_t)160 << 10;
    const size_t covered = (size_t)(direct->rows.stride * direct->columns.stride);
    const size_t pixel_bytes =
        lw_size_add(lw_size_mul(direct->channel_classes * direct->pixel_bytes, covered),
                    stage->out.channels * (stage->writes_levels ? 1 : sizeof(float)));
    const size_t fewest = lw_round_up(lw_packed_bytes(direct->weights) > budget ? 192 : 48,
                                      direct->weights->microkernel->mr);
    return lw_ceil_div(LW_MAX(LW_MIN(budget / pixel_bytes, 1024), fewest), stage->out.width);
}

/* Decides in which form the GEMM meets the op's input and output. */
static void choose_forms(direct_stage *direct, const lw_op *op)
{
    lw_stage *stage = &direct->stage;
    const lw_packed *weights = direct->weights;
    const bool is_padded = direct->rows.pad_before + direct->rows.pad_after +
                               direct->columns.pad_before + direct->columns.pad_after >
                           0;
    const bool is_integer = direct->format == LW_INT8 || direct->format == LW_INT16;
    /* In place, no word may reach past the end of the tensor. */
    const bool takes_bytes = direct->format == LW_INT8 && direct->channel_classes == 1 &&
                             op->conv.channels % weights->microkernel->kr == 0;
    stage->reads_levels = stage->levels.scale > 0;
    const bool is_in_format =
        op->inputs->quantisation && stage->reads_levels ? takes_bytes : direct->format == LW_FP32;
    /* With few channels, a scale for each pixel would cost as much as the multiplies. */
    const bool scales_wide_rows = direct->rows.size == 1 && direct->columns.stride == 1 &&
                                  stage->in.channels <= 64 && stage->out.width >= 24 &&
                                  !direct->input_gains;
    direct->scales_pixels = is_integer && direct->rows.size == 1 && direct->columns.size == 1 &&
                            !is_padded && direct->channel_classes == 1 && !stage->reads_levels &&
                            !direct->input_gains && !scales_wide_rows;
    direct->copies = !direct->scales_pixels && (is_padded || !is_in_format);
    /* A small image would not repay a pass over the weights of its own. */
    const bool scales_large_images =
        direct->rows.size > 1 && stage->out.height * stage->out.width >= 192;
    direct->shares_quantiser =
        has_fixed_quantiser(direct) ||
        (direct->format != LW_FP32 && (scales_wide_rows || scales_large_images));
    stage->writes_levels = op->output.quantisation && weights->microkernel->stores_levels &&
                           weights->depth <= weights->depth_block && op->input_count == 1 &&
                           !lw_perforated_axis(&op->knobs);
    direct->output_levels = op->output.levels;
}

/* Lays out the padded copy, and finds the offset in it of each word and each column. */
static bool place_words(lw_pool *pool, direct_stage *direct, const lw_filters *filters)
{
    const lw_window *rows = &direct->rows;
    const int64_t side_padding = direct->columns.pad_before + direct->columns.pad_after;
    direct->padded_width = direct->stage.in.width + (size_t)side_padding;
    const size_t classes = direct->channel_classes;
    const size_t row_bytes = padded_row_bytes(direct);
    if (lw_size_mul((size_t)lw_window_span(rows), row_bytes) > INT32_MAX)
        return false;
    direct->offsets = lw_pool_alloc(pool, direct->weights->depth, sizeof *direct->offsets);
    for (size_t k = 0; direct->offsets && k < direct->weights->depth; k++) {
        const lw_word_place *word = &filters->words[k];
        direct->offsets[k] = (int32_t)(word->plane / classes * (size_t)rows->dilation * row_bytes +
                                       word->plane % classes * (row_bytes / classes) + word->bytes);
    }
    const size_t pixel_bytes =
        direct->scales_pixels ? direct->stage.in.channels * sizeof(float) : direct->pixel_bytes;
    for (size_t x = 0; x < direct->stage.out.width; x++)
        direct->column_starts[x] *= (size_t)direct->columns.stride * pixel_bytes;
    return direct->offsets != NULL;
}

lw_stage *lw_direct_stage(lw_pool *pool, const lw_isa *isa, const lw_op *op,
                          const lw_filters *filters)
{
    direct_stage *direct = lw_stage_create(pool, sizeof *direct, isa, op);
    if (!direct)
        return NULL;
    lw_stage *stage = &direct->stage;
    direct->rows = op->conv.rows;
    direct->columns = op->conv.columns;
    direct->groups = op->conv.groups;
    direct->kept_rows = list_kept(pool, &op->knobs, LW_PERFORATE_ROWS, &stage->out.height);
    direct->column_starts = list_kept(pool, &op->knobs, LW_PERFORATE_COLUMNS, &stage->out.width);
    direct->format = filters->base.choice.precision;
    direct->weights = filters->matrices;
    direct->bias = filters->bias;
    direct->input_gains = filters->input_gains;
    direct->channel_classes = filters->channel_classes;
    direct->pixel_bytes = filters->pixel_bytes;
    choose_forms(direct, op);
    if (!direct->kept_rows || !direct->column_starts || !place_words(pool, direct, filters))
        return NULL;

    lw_stage_use_gemm(stage, op, filters);
    stage->run = run;
    stage->reads = reads;
    stage->scratch_bytes = scratch_bytes;
    stage->band = choose_band(direct);
    snprintf(stage->method, sizeof stage->method, "direct %dx%d %s%s", (int)direct->rows.size,
             (int)direct->columns.size, lw_precision_name(direct->format), lw_subsampling_note(op));
    return stage;
}
