/*
 * Backward elimination, as in Hassibi and Stork's Optimal Brain Surgeon, by whole channels. With H
 * the inverse of the Gram matrix, dropping the rows S of the weights W adds the error
 * transpose(W[S]) * inverse(H[S, S]) * W[S], and both H and W follow by a low-rank update.
 */
#include "runtime/tune/ranking.h"

#include <math.h>

#include "base/arith.h"
#include "runtime/variants/fit.h"

typedef struct elimination {
    const lw_algebra *algebra;
    size_t channels, taps;
    size_t left;        /* the channels not yet dropped, which come first in both matrices */
    size_t *channel_at; /* for each place */
    lw_matrix joined;   /* H, and to its right W */
    lw_matrix pivots, dropped;
    double *costs;
} elimination;

static lw_matrix weights_in(const elimination *e, lw_matrix rows)
{
    const size_t features = e->channels * e->taps;
    return lw_block(rows, 0, features, rows.rows, rows.columns - features);
}

/* The factor of H over `count` channels from `place` on; no rows if rounding has ruined it. */
static lw_matrix factor_of(const elimination *e, size_t place, size_t count)
{
    const size_t first = place * e->taps;
    lw_matrix factor = lw_block(e->pivots, 0, 0, count * e->taps, count * e->taps);
    lw_matrix_copy(factor, lw_block(e->joined, first, first, factor.rows, factor.rows));
    factor.rows = lw_cholesky(e->algebra, factor) ? factor.rows : 0;
    return factor;
}

static double cost_of(const elimination *e, size_t place)
{
    const lw_matrix factor = factor_of(e, place, 1);
    if (factor.rows == 0)
        return INFINITY;
    const lw_matrix own =
        weights_in(e, lw_block(e->joined, place * e->taps, 0, e->taps, e->joined.columns));
    const lw_matrix scaled = lw_block(e->dropped, 0, 0, own.rows, own.columns);
    lw_matrix_copy(scaled, own);
    lw_solve_lower(e->algebra, factor, scaled);
    double cost = 0;
    for (size_t i = 0; i < scaled.rows; i++)
        for (size_t j = 0; j < scaled.columns; j++)
            cost += *lw_entry(scaled, i, j) * *lw_entry(scaled, i, j);
    return cost;
}

static void swap_rows(lw_matrix m, size_t a, size_t b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < m.columns; j++) {
            const float value = *lw_entry(m, a + i, j);
            *lw_entry(m, a + i, j) = *lw_entry(m, b + i, j);
            *lw_entry(m, b + i, j) = value;
        }
    }
}

static void move_cheapest_to(elimination *e, size_t last)
{
    size_t cheapest = last;
    for (size_t place = 0; place < last; place++)
        cheapest = e->costs[place] < e->costs[cheapest] ? place : cheapest;
    const size_t size = e->left * e->taps;
    swap_rows(e->joined, cheapest * e->taps, last * e->taps, e->taps);
    swap_rows(lw_transposed(lw_block(e->joined, 0, 0, size, size)), cheapest * e->taps,
              last * e->taps, e->taps);
    const size_t channel = e->channel_at[cheapest];
    e->channel_at[cheapest] = e->channel_at[last];
    e->channel_at[last] = channel;
    e->costs[cheapest] = e->costs[last];
}

static void drop_cheapest(elimination *e, size_t count)
{
    for (size_t place = 0; place < e->left; place++)
        e->costs[place] = cost_of(e, place);
    for (size_t i = 1; i <= count; i++)
        move_cheapest_to(e, e->left - i);
    e->left -= count;
    const size_t size = e->left * e->taps;
    const lw_matrix factor = factor_of(e, e->left, count);
    if (factor.rows == 0)
        return;
    const lw_matrix rows = lw_block(e->dropped, 0, 0, factor.rows, e->joined.columns);
    lw_matrix_copy(rows, lw_block(e->joined, size, 0, rows.rows, rows.columns));
    lw_solve_lower(e->algebra, factor, rows);
    const lw_matrix over_rest = lw_block(rows, 0, 0, rows.rows, size);
    const lw_matrix rest = lw_block(e->joined, 0, 0, size, e->joined.columns);
    lw_add_gemm(e->algebra, lw_block(rest, 0, 0, size, size), -1, lw_transposed(over_rest),
                over_rest);
    lw_add_gemm(e->algebra, weights_in(e, rest), -1, lw_transposed(over_rest), weights_in(e, rows));
}

/* `scores` gets one for each of the part's channels. */
static bool rank_part(lw_pool *pool, const lw_algebra *algebra, lw_matrix weights, size_t taps,
                      const lw_design_part *part, double *scores)
{
    const size_t most_rounds = 32;
    const size_t features = part->factor.rows;
    const size_t channels = features / taps;
    const size_t filters = weights.columns;
    const size_t at_once = lw_ceil_div(channels, most_rounds);
    elimination e = {
        .algebra = algebra,
        .channels = channels,
        .taps = taps,
        .left = channels,
        .channel_at = lw_pool_alloc(pool, channels, sizeof(size_t)),
        .joined = lw_matrix_create(pool, features, features + filters),
        .pivots = lw_matrix_create(pool, at_once * taps, at_once * taps),
        .dropped = lw_matrix_create(pool, at_once * taps, features + filters),
        .costs = lw_pool_alloc(pool, channels, sizeof(double)),
    };
    if (!e.channel_at || !e.joined.data || !e.pivots.data || !e.dropped.data || !e.costs)
        return false;
    for (size_t j = 0; j < features; j++)
        *lw_entry(e.joined, j, j) = 1;
    lw_solve_cholesky(algebra, part->factor, lw_block(e.joined, 0, 0, features, features));
    lw_matrix_copy(weights_in(&e, e.joined), lw_rows_of_part(weights, part));
    for (size_t c = 0; c < channels; c++)
        e.channel_at[c] = c;

    while (e.left > LW_CHANNEL_BLOCK)
        drop_cheapest(&e, LW_MIN(at_once, e.left - LW_CHANNEL_BLOCK));
    for (size_t place = 0; place < channels; place++)
        scores[e.channel_at[place]] = -(double)place / (double)channels;
    return true;
}

/* Each part of a wide window gives up the same share of its channels. */
bool lw_rank_channels(const lw_algebra *algebra, const lw_op *op, const lw_design *design,
                      double *scores)
{
    const size_t features = lw_filter_size(op);
    const size_t taps = features / op->conv.channels;
    const lw_matrix weights = {(float *)op->conv.weights, features, op->conv.filters, 1, features};
    bool ranked = true;
    for (const lw_design_part *part = design->parts;
         ranked && part < design->parts + design->part_count; part++) {
        lw_pool pool = {0};
        ranked = rank_part(&pool, algebra, weights, taps, part, scores + part->first / taps);
        lw_pool_release(&pool);
    }
    return ranked;
}
