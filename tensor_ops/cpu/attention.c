/*
 * Attention in tiles of queries by blocks of keys, with a running maximum and sum for each query
 * (Milakov and Gimelshein, 2018). Its memory is thus linear in the tokens. An item is one tile.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tensor_ops/cpu/operands.h"

/* A block of keys is summed in one go, so it may not exceed an int16 microkernel's depth. */
enum { TILE_QUERIES = 48, BLOCK_KEYS = 384 };

typedef struct attention_kernel {
    lw_simple_kernel simple;
    lw_product scoring, mixing; /* by the keys, and by the values */
    size_t tiles, tile_queries;
    size_t blocks, block_keys;
} attention_kernel;

typedef struct workspace {
    lw_packed *keys, *values; /* for each block */
    float *panel, *mean_key;
    lw_left_rows queries, weights;
    float *scores, *mixed;
    float *maxima, *old_maxima, *sums, *totals;
} workspace;

/* One head of one unit. */
typedef struct head {
    const attention_kernel *kernel;
    const void *inputs[LW_MOST_STRIDED_INPUTS];
    size_t index;
    lw_matrix result;
} head;

static size_t keys_in_block(const attention_kernel *kernel, size_t block)
{
    const size_t keys = kernel->simple.op.products.inputs[LW_KEYS].rows;
    return LW_MIN(kernel->block_keys, keys - block * kernel->block_keys);
}

static workspace lay_out(const attention_kernel *kernel, lw_scratch *scratch)
{
    const lw_matrices *inputs = kernel->simple.op.products.inputs;
    const size_t rows = kernel->tile_queries;
    const size_t depth = inputs[LW_KEYS].columns;
    const size_t width = inputs[LW_VALUES].columns;
    workspace work;
    work.keys = lw_scratch_take(scratch, kernel->blocks, sizeof(lw_packed));
    work.values = lw_scratch_take(scratch, kernel->blocks, sizeof(lw_packed));
    for (size_t block = 0; block < kernel->blocks; block++) {
        const size_t count = keys_in_block(kernel, block);
        const lw_packed keys = lw_take_right(&kernel->scoring, scratch, depth, count);
        const lw_packed values = lw_take_right(&kernel->mixing, scratch, count, width);
        if (scratch->base) {
            work.keys[block] = keys;
            work.values[block] = values;
        }
    }
    const bool keys_are_deeper = kernel->scoring.height > kernel->mixing.height;
    work.panel = lw_take_panel(keys_are_deeper ? &kernel->scoring : &kernel->mixing, scratch);
    work.mean_key = lw_scratch_take(scratch, depth, sizeof(float));
    work.queries = lw_take_left(&kernel->scoring, scratch, rows);
    work.weights = lw_take_left(&kernel->mixing, scratch, rows);
    work.scores = lw_scratch_take(scratch, rows * lw_round_up(kernel->block_keys, LW_MAX_LANES),
                                  sizeof(float));
    work.mixed = lw_scratch_take(scratch, rows * width, sizeof(float));
    float **statistics[] = {&work.maxima, &work.old_maxima, &work.sums, &work.totals};
    for (size_t i = 0; i < LW_COUNT(statistics); i++)
        *statistics[i] = lw_scratch_take(scratch, rows, sizeof(float));
    return work;
}

static lw_matrix input_of(const head *h, size_t input)
{
    return lw_matrix_in(h->inputs[input], &h->kernel->simple.op.products.inputs[input], h->index);
}

/*
 * Keys often share a large offset, which would take most of int8's levels. Subtracting it shifts
 * all of a query's scores alike, and the softmax ignores that, unless a mask replaces some.
 */
static const float *find_mean_key(const head *h, lw_matrix keys, float *mean)
{
    const lw_op *op = &h->kernel->simple.op;
    bool centres = h->kernel->scoring.microkernel->precision == LW_INT8;
    for (size_t i = LW_FIRST_MASK; i < op->input_count; i++)
        centres &=
            op->inputs[i].dtype != LW_BOOL || op->products.fills[i - LW_FIRST_MASK].value <= -1e4F;
    if (!centres)
        return NULL;
    memset(mean, 0, keys.columns * sizeof *mean);
    for (size_t i = 0; i < keys.rows; i++)
        for (size_t k = 0; k < keys.columns; k++)
            mean[k] += *lw_entry(keys, i, k) * (1 / (float)keys.rows);
    return mean;
}

static void pack_head(const head *h, const workspace *work)
{
    const attention_kernel *kernel = h->kernel;
    const lw_matrix keys = input_of(h, LW_KEYS);
    const lw_matrix values = input_of(h, LW_VALUES);
    const float *mean = find_mean_key(h, keys, work->mean_key);
    for (size_t block = 0; block < kernel->blocks; block++) {
        const size_t first = block * kernel->block_keys;
        const size_t count = keys_in_block(kernel, block);
        lw_pack_right(&kernel->scoring,
                      lw_transposed(lw_block(keys, first, 0, count, keys.columns)),
                      kernel->simple.op.products.scale, mean, work->panel, &work->keys[block]);
        lw_pack_right(&kernel->mixing, lw_block(values, first, 0, count, values.columns), 1, NULL,
                      work->panel, &work->values[block]);
    }
}

static void replace_scores(float *restrict row, size_t count, const uint8_t *restrict mask,
                           size_t step, bool when, float value)
{
    for (size_t k = 0; step == 1 && k < count; k++) /* apart, so that it is vectorised */
        row[k] = (mask[k] != 0) == when ? value : row[k];
    for (size_t k = 0; step != 1 && k < count; k++)
        row[k] = (mask[k * step] != 0) == when ? value : row[k];
}

static void apply_mask(const head *h, size_t input, size_t query, size_t key, lw_matrix scores)
{
    const lw_op *op = &h->kernel->simple.op;
    const lw_matrices *mask = &op->products.inputs[input];
    for (size_t i = 0; i < scores.rows; i++) {
        const size_t at = lw_matrix_index(mask, h->index, query + i, key);
        float *row = lw_entry(scores, i, 0);
        if (op->inputs[input].dtype == LW_BOOL) {
            replace_scores(row, scores.columns, (const uint8_t *)h->inputs[input] + at,
                           mask->column_step, op->products.fills[input - LW_FIRST_MASK].when,
                           op->products.fills[input - LW_FIRST_MASK].value);
            continue;
        }
        const lw_values added = {(const float *)h->inputs[input] + at, mask->column_step};
        if (added.step <= 1)
            h->kernel->simple.isa->arithmetic(LW_ADD, (lw_values){row, 1}, added, scores.columns,
                                              row);
        for (size_t k = 0; added.step > 1 && k < scores.columns; k++)
            row[k] += added.values[k * added.step];
    }
}

static void scale_row(const lw_isa *isa, const float *from, size_t count, float factor, float *to)
{
    isa->convert((lw_source){from, .gain = factor}, count, 0, LW_FP32, to);
}

/* Adds one block of keys to the queries from `top` on, whose mixed values so far are `mixed`. */
static void add_block(const head *h, const workspace *work, size_t top, size_t block,
                      lw_matrix mixed)
{
    const attention_kernel *kernel = h->kernel;
    const lw_isa *isa = kernel->simple.isa;
    const size_t count = keys_in_block(kernel, block);
    const lw_matrix scores = {work->scores, mixed.rows, count, lw_round_up(count, isa->lanes), 1};
    lw_multiply_packed(&kernel->scoring, &work->queries, &work->keys[block], scores, false);
    for (size_t input = LW_FIRST_MASK; input < kernel->simple.op.input_count; input++)
        apply_mask(h, input, top, block * kernel->block_keys, scores);
    for (size_t i = 0; i < scores.rows; i++) {
        for (size_t k = count; k < scores.row_step; k++)
            *lw_entry(scores, i, k) = -INFINITY;
        work->old_maxima[i] = work->maxima[i] = block > 0 ? work->maxima[i] : -INFINITY;
    }
    isa->exponentials(
        &(lw_score_block){scores.data, scores.rows, scores.row_step, work->maxima, work->sums});
    for (size_t i = 0; i < scores.rows; i++) {
        if (block > 0 && work->maxima[i] > work->old_maxima[i]) {
            const float factor = expf(work->old_maxima[i] - work->maxima[i]);
            scale_row(isa, lw_entry(mixed, i, 0), mixed.columns, factor, lw_entry(mixed, i, 0));
            work->totals[i] *= factor;
        }
        work->totals[i] = work->sums[i] + (block > 0 ? work->totals[i] : 0);
    }
    lw_list_weights(&kernel->mixing, scores, work->sums, &work->weights);
    lw_multiply_packed(&kernel->mixing, &work->weights, &work->values[block], mixed, block > 0);
}

static void attend_tile(const head *h, const workspace *work, size_t top)
{
    const attention_kernel *kernel = h->kernel;
    const lw_matrix queries = input_of(h, LW_QUERIES);
    const size_t rows = LW_MIN(kernel->tile_queries, queries.rows - top);
    const size_t width = h->result.columns;
    const lw_matrix mixed = {work->mixed, rows, width, width, 1};
    const lw_matrix result = lw_block(h->result, top, 0, rows, width);
    lw_list_left(&kernel->scoring, lw_block(queries, top, 0, rows, queries.columns),
                 &work->queries);
    for (size_t block = 0; block < kernel->blocks; block++)
        add_block(h, work, top, block, mixed);
    for (size_t i = 0; i < rows; i++) {
        float *to = lw_entry(result.column_step == 1 ? result : mixed, i, 0);
        if (kernel->simple.op.products.zeroes_nan && !(work->totals[i] > 0))
            memset(to, 0, width * sizeof *to);
        else
            scale_row(kernel->simple.isa, lw_entry(mixed, i, 0), width, 1 / work->totals[i], to);
    }
    if (result.column_step != 1)
        lw_matrix_copy(result, mixed);
}

static void attend(const lw_kernel *self, const lw_call *call, size_t first, size_t end,
                   char *scratch)
{
    const attention_kernel *kernel = (const attention_kernel *)self;
    const lw_op *op = &kernel->simple.op;
    const workspace work = lay_out(kernel, &(lw_scratch){scratch, 0});
    for (size_t item = first; item < end; item++) {
        const size_t unit = item / kernel->simple.items;
        head h = {kernel, .index = item % kernel->simple.items / kernel->tiles};
        for (size_t i = 0; i < op->input_count; i++)
            h.inputs[i] = lw_unit_input(op, call, i, unit);
        h.result = lw_matrix_in(lw_unit_output(op, call, unit), &op->products.result, h.index);
        if (item == first || item % kernel->tiles == 0)
            pack_head(&h, &work);
        attend_tile(&h, &work, item % kernel->tiles * kernel->tile_queries);
    }
}

/* The weights of diffuse attention are too small for 8 bits, so values are mixed in int16. */
static bool set_up_attention(lw_simple_kernel *simple)
{
    const double cycles_per_score = 1.2;
    const lw_products *p = &simple->op.products;
    const lw_matrices *keys = &p->inputs[LW_KEYS];
    const lw_precision precision = simple->base.choices->precision;
    attention_kernel *kernel = (attention_kernel *)simple;
    kernel->tile_queries = lw_round_up(lw_even_block(p->result.rows, TILE_QUERIES), 6);
    kernel->tiles = lw_ceil_div(p->result.rows, kernel->tile_queries);
    kernel->block_keys = LW_MIN(lw_round_up(lw_even_block(keys->rows, BLOCK_KEYS), 64), keys->rows);
    kernel->blocks = lw_ceil_div(keys->rows, kernel->block_keys);
    simple->items = p->count * kernel->tiles;
    if (!lw_product_init(&kernel->scoring, simple, precision, keys->columns, kernel->block_keys) ||
        !lw_product_init(&kernel->mixing, simple, precision == LW_INT8 ? LW_INT16 : precision,
                         kernel->block_keys, p->result.columns))
        return false;
    lw_scratch scratch = {0};
    lay_out(kernel, &scratch);
    simple->base.scratch_bytes = scratch.used;
    simple->base.unit_cost = lw_op_macs(&simple->op) / kernel->mixing.microkernel->macs_per_cycle +
                             cycles_per_score * (double)(p->count * p->result.rows * keys->rows);
    snprintf(simple->base.method[0], sizeof simple->base.method[0], "attention %s",
             lw_precision_name(precision));
    return true;
}

const lw_cpu_op lw_cpu_attention_ops[] = {
    {LW_OP_ATTENTION, NULL, attend, set_up_attention, sizeof(attention_kernel)},
    {0},
};
