#include "runtime/tune/design.h"

#include <math.h>

#include "base/arith.h"
#include "base/random.h"

enum { TASK_ROWS = 256 };

lw_pixel_sample lw_sample_pixels(const lw_shape *shape, size_t units, size_t features,
                                 uint64_t seed)
{
    const size_t enough = LW_MIN(24 * features, 6 * features + 8192);
    const size_t fewest_rows = features > 1 && features < 32 ? 1024 : 4096;
    const size_t most_values = (size_t)48 << 20;
    const size_t pixels = lw_shape_span(shape, 0, 3) * units;
    const size_t widest = LW_MAX(features, (size_t)shape->dims[3]);
    const size_t wanted = LW_MIN(LW_MAX(enough, fewest_rows), most_values / LW_MAX(widest, 1));
    return (lw_pixel_sample){(size_t)shape->dims[1], (size_t)shape->dims[2], pixels,
                             LW_MIN(LW_MAX(wanted, 1), pixels), seed};
}

lw_pixel lw_sampled_pixel(const lw_pixel_sample *sample, size_t index)
{
    const size_t first = (size_t)((double)index * (double)sample->pixels / (double)sample->count);
    const size_t slowdown = sample->pixels / sample->count;
    const size_t pixel = LW_MIN(
        first + lw_random_bits(&(uint64_t){sample->seed + index}) % slowdown, sample->pixels - 1);
    const size_t row = pixel / sample->width;
    return (lw_pixel){row / sample->height, row % sample->height, pixel % sample->width};
}

typedef struct gathering {
    const lw_design *design;
    const lw_op *op;
    const float *input;
    const int32_t *channels;
    size_t count;
    const lw_pixel_sample *sample;
} gathering;

static void add_window(const gathering *g, lw_pixel at, float share, float *row)
{
    const lw_conv *conv = &g->op->conv;
    const int64_t *in = g->op->inputs[0].shape.dims;
    const size_t taps = (size_t)(conv->rows.size * conv->columns.size);
    for (size_t tap = 0; tap < taps; tap++) {
        const int64_t y = lw_window_start(&conv->rows, at.y) +
                          (int64_t)tap / conv->columns.size * conv->rows.dilation;
        const int64_t x = lw_window_start(&conv->columns, at.x) +
                          (int64_t)tap % conv->columns.size * conv->columns.dilation;
        if (y < 0 || y >= in[1] || x < 0 || x >= in[2])
            continue;
        const float *pixel = g->input + (((int64_t)at.image * in[1] + y) * in[2] + x) * in[3];
        for (size_t c = 0; c < g->count; c++)
            if (!lw_is_tap_dropped(&g->op->knobs, c, tap, taps))
                row[c * taps + tap] += share * pixel[g->channels ? (size_t)g->channels[c] : c];
    }
}

/* A perforated output is the mean of its neighbours, and so reads the mean of their windows. */
static void gather_row(const gathering *g, lw_pixel at, float *row)
{
    const lw_knobs *knobs = &g->op->knobs;
    const bool by_rows = knobs->subsampling == LW_PERFORATE_ROWS;
    size_t *position = by_rows ? &at.y : &at.x;
    const size_t extent = by_rows ? g->sample->height : g->sample->width;
    const size_t hole = *position;
    if (!(by_rows || knobs->subsampling == LW_PERFORATE_COLUMNS) ||
        !lw_is_perforated(knobs, hole, extent)) {
        add_window(g, at, lw_tap_scale(knobs), row);
        return;
    }
    *position = hole > 0 ? hole - 1 : 1;
    add_window(g, at, 0.5F, row);
    *position = hole + 1 < extent ? hole + 1 : hole - 1;
    add_window(g, at, 0.5F, row);
}

static void gather_rows(void *context, size_t task, int worker)
{
    (void)worker;
    const gathering *g = context;
    for (size_t i = task * TASK_ROWS; i < LW_MIN((task + 1) * TASK_ROWS, g->sample->count); i++)
        gather_row(g, lw_sampled_pixel(g->sample, i), lw_entry(g->design->windows, i, 0));
}

static void take_out_means(lw_matrix windows, float *restrict means)
{
    const float share = 1 / (float)windows.rows;
    for (size_t i = 0; i < windows.rows; i++) {
        const float *row = lw_entry(windows, i, 0);
        for (size_t j = 0; j < windows.columns; j++)
            means[j] += row[j] * share;
    }
    for (size_t i = 0; i < windows.rows; i++) {
        float *row = lw_entry(windows, i, 0);
        for (size_t j = 0; j < windows.columns; j++)
            row[j] -= means[j];
    }
}

/* With few rows per weight, a larger ridge keeps the fit near the model's own weights. */
static bool factorise(lw_design_part *part, lw_matrix windows, const lw_algebra *algebra)
{
    const lw_matrix gram = part->factor;
    lw_add_square(algebra, gram, 1, lw_rows_of_part(lw_transposed(windows), part));
    double diagonal = 0;
    for (size_t j = 0; j < gram.rows; j++)
        diagonal += *lw_entry(gram, j, j) / (double)gram.rows;
    const double scarcity = (double)windows.columns / (double)windows.rows;
    part->ridge = (float)(diagonal * 0.3 * sqrt(scarcity));
    for (size_t j = 0; j < gram.rows; j++)
        *lw_entry(gram, j, j) += part->ridge;
    return lw_cholesky(algebra, gram);
}

bool lw_design_build(lw_design *design, lw_pool *pool, const lw_algebra *algebra, const lw_op *op,
                     const float *input, const int32_t *channels, size_t count,
                     const lw_pixel_sample *sample)
{
    const size_t widest_part = 2400;
    const size_t taps = (size_t)(op->conv.rows.size * op->conv.columns.size);
    const size_t parts = LW_MIN(lw_ceil_div(count * taps, widest_part), count);
    *design = (lw_design){lw_matrix_create(pool, sample->count, count * taps),
                          lw_pool_alloc(pool, count * taps, sizeof(float)),
                          lw_pool_alloc(pool, parts, sizeof *design->parts), parts};
    if (!design->windows.data || !design->means || !design->parts)
        return false;
    gathering g = {design, op, input, channels, count, sample};
    algebra->team->run(algebra->team, lw_ceil_div(sample->count, TASK_ROWS), gather_rows, &g);
    take_out_means(design->windows, design->means);
    for (size_t i = 0; i < design->part_count; i++) {
        const size_t first = i * count / parts * taps;
        const size_t size = (i + 1) * count / parts * taps - first;
        design->parts[i] = (lw_design_part){first, lw_matrix_create(pool, size, size), 0};
        if (!design->parts[i].factor.data)
            return false;
        if (!factorise(&design->parts[i], design->windows, algebra))
            design->part_count = 0;
    }
    return true;
}
