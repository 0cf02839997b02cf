/* Sizes and filter weights follow torchvision and Pillow, which prepared most training data. */
#include "tensor_ops/cpu/frames.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

enum { LONGEST_SIDE = 1 << 16 };

static size_t bytes_per_pixel(lw_pixel_format format)
{
    return format == LW_GREY ? 1 : format >= LW_RGBX ? 4 : 3;
}

static lw_status check_frame(const lw_converter_options *o, const lw_frame *frame, lw_error *err)
{
    if (!frame->pixels || (unsigned)frame->format > LW_BGRX)
        return lw_fail(err, LW_INVALID, "it has no pixels, or none of a known format");
    if (frame->width - 1 >= LONGEST_SIDE || frame->height - 1 >= LONGEST_SIDE)
        return lw_fail(err, LW_INVALID, "it is %zux%zu, but a side is from 1 to %d", frame->width,
                       frame->height, LONGEST_SIDE);
    const ptrdiff_t row_bytes = (ptrdiff_t)(frame->width * bytes_per_pixel(frame->format));
    if (frame->stride != 0 && frame->stride > -row_bytes && frame->stride < row_bytes)
        return lw_fail(err, LW_INVALID, "its stride of %td bytes is less than a row's %td",
                       frame->stride, row_bytes);
    if (lw_size_add(o->crop_x, LW_MAX(o->crop_width, 1)) > frame->width ||
        lw_size_add(o->crop_y, LW_MAX(o->crop_height, 1)) > frame->height)
        return lw_fail(err, LW_INVALID,
                       "it is %zux%zu, so the crop %zux%zu+%zu+%zu is not inside it", frame->width,
                       frame->height, o->crop_width, o->crop_height, o->crop_x, o->crop_y);
    return LW_OK;
}

/* At a scale of s, a position has under 2s + 2 taps. That bounds the total number of weights. */
static bool allocate_axis(lw_pool *pool, size_t positions, size_t longest_side, lw_frame_axis *axis)
{
    axis->blend =
        (lw_blend){.firsts = lw_pool_alloc(pool, positions, sizeof(uint32_t)),
                   .counts = lw_pool_alloc(pool, positions, sizeof(uint32_t)),
                   .weights = lw_pool_alloc(pool, 2 * longest_side + 5 * positions, sizeof(float))};
    return axis->blend.firsts && axis->blend.counts && axis->blend.weights;
}

lw_status lw_framing_accept(lw_framing *framing, const lw_frame *frames, size_t count,
                            size_t workers, lw_error *err)
{
    size_t longest = framing->longest_side;
    for (size_t i = 0; i < count; i++) {
        if (check_frame(&framing->options, &frames[i], err) != LW_OK) {
            lw_error_prefix(err, "frame %zu", i);
            return LW_INVALID;
        }
        longest = LW_MAX(longest, LW_MAX(frames[i].width, frames[i].height));
    }
    if (longest == framing->longest_side && workers <= framing->workers)
        return LW_OK;
    lw_pool_release(&framing->pool);
    framing->known = (lw_frame){0};
    framing->workers = LW_MAX(workers, framing->workers);
    framing->line_pitch = lw_round_up(8 * longest + LW_MAX_LANES, 2 * LW_MAX_LANES);
    framing->lines =
        lw_pool_alloc(&framing->pool, framing->workers, framing->line_pitch * sizeof(float));
    const bool allocated =
        framing->lines &&
        allocate_axis(&framing->pool, framing->options.height, longest, &framing->rows) &&
        allocate_axis(&framing->pool, framing->options.width, longest, &framing->columns);
    framing->longest_side = allocated ? longest : 0;
    return allocated ? LW_OK : lw_out_of_memory(err);
}

/* The source's `length` is scaled to `scaled`, and centred on the model's `positions`. */
typedef struct placement {
    size_t length, positions;
    double scaled;
    double scale, offset; /* position p shows the source at (p + offset) * scale */
} placement;

static placement place(size_t length, double factor, size_t positions)
{
    const double rounding = 1e-7;
    const double scaled = fmax(floor(factor * (double)length + rounding), 1);
    return (placement){length, positions, scaled, (double)length / scaled,
                       nearbyint((scaled - (double)positions) / 2)};
}

static void place_frame(const lw_framing *f, const lw_frame *frame, placement *columns,
                        placement *rows)
{
    const lw_converter_options *o = &f->options;
    const size_t width = o->crop_width ? o->crop_width : frame->width - o->crop_x;
    const size_t height = o->crop_height ? o->crop_height : frame->height - o->crop_y;
    double across = (double)o->width / (double)width;
    double down = (double)o->height / (double)height;
    if (f->fit == LW_FIT_LETTERBOX)
        across = down = fmin(across, down);
    else if (f->fit == LW_FIT_CROP)
        across = down =
            o->resize ? (double)o->resize / (double)LW_MIN(width, height) : fmax(across, down);
    *columns = place(width, across, o->width);
    *rows = place(height, down, o->height);
}

lw_status lw_framing_map(const lw_framing *framing, size_t width, size_t height,
                         lw_frame_mapping *out, lw_error *err)
{
    const lw_frame frame = {&(const uint8_t){0}, width, height, 0, LW_GREY};
    placement columns;
    placement rows;
    LW_TRY(check_frame(&framing->options, &frame, err));
    place_frame(framing, &frame, &columns, &rows);
    *out = (lw_frame_mapping){columns.scale, rows.scale,
                              columns.offset * columns.scale + (double)framing->options.crop_x,
                              rows.offset * rows.scale + (double)framing->options.crop_y};
    return LW_OK;
}

static void plan_axis(lw_frame_axis *axis, placement p, bool antialiases, size_t source_step)
{
    const double reach = antialiases ? fmax(p.scale, 1) : 1;
    lw_blend *blend = &axis->blend;
    axis->first = (size_t)fmax(-p.offset, 0);
    axis->end = (size_t)fmin(p.scaled - p.offset, (double)p.positions);
    blend->pitch = (size_t)ceil(2 * reach) + 1;
    blend->most = 0;
    memset(blend->weights, 0, (axis->end - axis->first) * blend->pitch * sizeof(float));
    for (size_t i = 0; i < axis->end - axis->first; i++) {
        const double middle = ((double)(axis->first + i) + p.offset + 0.5) * p.scale - 0.5;
        const size_t first = (size_t)fmax(floor(middle - reach) + 1, 0);
        const size_t end = (size_t)fmin(ceil(middle + reach), (double)p.length);
        float *weights = blend->weights + i * blend->pitch;
        float sum = 0;
        for (size_t at = first; at < end; at++)
            sum += weights[at - first] = (float)(1 - fabs((double)at - middle) / reach);
        for (size_t at = first; at < end; at++)
            weights[at - first] /= sum;
        axis->source_first = i == 0 ? first : axis->source_first;
        axis->source_end = end;
        blend->firsts[i] = (uint32_t)((first - axis->source_first) * source_step);
        blend->counts[i] = (uint32_t)(end - first);
        blend->most = LW_MAX(blend->most, end - first);
    }
    axis->sampling =
        (lw_axis_sampling){(uint32_t)p.positions,
                           (uint32_t)axis->first,
                           (uint32_t)axis->end,
                           (uint32_t)(axis->source_end - axis->source_first),
                           (p.offset + 0.5) * p.scale - 0.5 - (double)axis->source_first,
                           p.scale,
                           (float)reach};
}

static void plan_axes(lw_framing *f, const lw_frame *frame)
{
    placement columns;
    placement rows;
    if (frame->width == f->known.width && frame->height == f->known.height &&
        frame->format == f->known.format)
        return;
    place_frame(f, frame, &columns, &rows);
    plan_axis(&f->columns, columns, !f->is_linear, bytes_per_pixel(frame->format));
    plan_axis(&f->rows, rows, !f->is_linear, 1);
    f->known = (lw_frame){.width = frame->width, .height = frame->height, .format = frame->format};
}

static void mix_colours(const lw_framing *f, lw_pixel_format format, float colours[4][4])
{
    static const float luma[] = {0.299F, 0.587F, 0.114F};
    const bool is_blue_first = format == LW_BGR || format == LW_BGRX;
    for (size_t channel = 0; channel < f->channels; channel++) {
        const float scale = f->options.scale[channel];
        for (size_t byte = 0; byte < 3; byte++) {
            const size_t colour = is_blue_first ? 2 - byte : byte;
            const float share = f->channels == 1
                                    ? luma[colour]
                                    : (float)(colour == (f->options.bgr ? 2 - channel : channel));
            colours[byte][channel] = scale * (format == LW_GREY ? (float)(byte == 0) : share);
        }
        colours[3][channel] = -f->options.mean[channel] * scale;
    }
}

lw_frame_sampling lw_framing_describe(lw_framing *framing, const lw_frame *frame)
{
    const lw_converter_options *o = &framing->options;
    assert(LW_MAX(frame->width, frame->height) <= framing->longest_side); /* accepted */
    plan_axes(framing, frame);
    const size_t pixel_bytes = bytes_per_pixel(frame->format);
    const ptrdiff_t stride =
        frame->stride ? frame->stride : (ptrdiff_t)(frame->width * pixel_bytes);
    lw_frame_sampling s = {
        frame->pixels + (ptrdiff_t)(o->crop_y + framing->rows.source_first) * stride +
            (o->crop_x + framing->columns.source_first) * pixel_bytes,
        stride,
        (uint32_t)pixel_bytes,
        framing->rows.sampling,
        framing->columns.sampling,
        .channels = (uint32_t)framing->channels,
        .channel_step = (uint32_t)(framing->is_planar ? o->width * o->height : 1),
        .pixel_step = (uint32_t)(framing->is_planar ? 1 : framing->channels)};
    mix_colours(framing, frame->format, s.colours);
    for (size_t channel = 0; channel < framing->channels; channel++)
        s.fill[channel] = (o->fill - o->mean[channel]) * o->scale[channel];
    return s;
}

typedef struct job {
    const lw_framing *framing;
    const float *fill;
    lw_frame_row row; /* at the first row and column that show the frame */
    float *output;
    size_t tasks;
} job;

static void fill_pixels(const job *j, float *row, size_t first, size_t end)
{
    for (size_t channel = 0; channel < j->row.channels; channel++)
        for (size_t x = first; x < end; x++)
            row[channel * j->row.channel_step + x * j->row.pixel_step] = j->fill[channel];
}

static void convert_band(void *context, size_t task, int worker)
{
    const job *j = context;
    const lw_framing *f = j->framing;
    const size_t height = f->options.height;
    lw_frame_row row = j->row;
    row.line = f->lines + (size_t)worker * f->line_pitch;
    for (size_t y = height * task / j->tasks; y < height * (task + 1) / j->tasks; y++) {
        float *output = j->output + y * f->options.width * row.pixel_step;
        const bool shows_frame = y >= f->rows.first && y < f->rows.end;
        fill_pixels(j, output, 0, f->columns.first);
        fill_pixels(j, output, shows_frame ? f->columns.end : f->columns.first, f->options.width);
        if (!shows_frame)
            continue;
        const size_t i = y - f->rows.first;
        row.rows = j->row.rows + (ptrdiff_t)f->rows.blend.firsts[i] * row.stride;
        row.row_weights = f->rows.blend.weights + i * f->rows.blend.pitch;
        row.row_count = f->rows.blend.counts[i];
        row.output = output + f->columns.first * row.pixel_step;
        f->isa->frame_row(&row);
    }
}

void lw_framing_run(lw_framing *framing, const lw_frame *frames, size_t count, const lw_team *team,
                    float *out)
{
    const size_t bytes_per_task = (size_t)64 << 10;
    const lw_converter_options *o = &framing->options;
    for (const lw_frame *frame = frames; frame < frames + count; frame++) {
        const lw_frame_sampling s = lw_framing_describe(framing, frame);
        job j = {.framing = framing,
                 .fill = s.fill,
                 .row = {.rows = s.pixels,
                         .stride = s.stride,
                         .bytes = (size_t)s.columns.length * s.pixel_bytes,
                         .columns = framing->columns.blend,
                         .pixels = s.columns.end - s.columns.first,
                         .pixel_bytes = s.pixel_bytes,
                         .channels = s.channels,
                         .channel_step = s.channel_step,
                         .pixel_step = s.pixel_step},
                 .output =
                     out + (size_t)(frame - frames) * o->width * o->height * framing->channels};
        memcpy(j.row.colours, s.colours, sizeof s.colours);
        j.tasks = LW_MIN(j.row.bytes * s.rows.length / bytes_per_task + 1, (size_t)team->size);
        team->run(team, j.tasks, convert_band, &j);
    }
}
