/*
 * Under a ReLU it does not matter how far below zero a result is. So the fit is made a few times,
 * and each time a target that the activation clips moves to wherever the last fit put it.
 */
#include "runtime/tune/regression.h"

#include <math.h>

#include "base/arith.h"
#include "sched/host_memory.h"

enum { CLIPPED_ROUNDS = 3 };

/* Over-relaxation: rows that the activation clips damp each step, so later steps go further. */
static const float later_stride = 1.6F;

typedef struct limits {
    float low, high;
} limits;

static limits limits_of(const lw_op *op)
{
    const lw_activation *a = &op->activation;
    return a->function == LW_CLAMP ? (limits){a->a, a->b} : (limits){-INFINITY, INFINITY};
}

static float clip(float value, limits l)
{
    return LW_MIN(LW_MAX(value, l.low), l.high);
}

/* The residual; zero if the activation clips the result and the target to the same value. */
static float shortfall(float result, float target, limits l)
{
    const float below = LW_MIN(l.low - result, 0);
    const float above = LW_MAX(l.high - result, 0);
    return target <= l.low ? below : target >= l.high ? above : target - result;
}

/* A row for each sampled pixel; zeros for no images. */
static lw_matrix sample_images(lw_pool *pool, const lw_pixel_sample *sample, const float *images,
                               size_t channels)
{
    const lw_matrix rows = lw_matrix_create(pool, sample->count, channels);
    for (size_t i = 0; rows.data && images && i < sample->count; i++) {
        const lw_pixel at = lw_sampled_pixel(sample, i);
        const size_t pixel = (at.image * sample->height + at.y) * sample->width + at.x;
        for (size_t c = 0; c < channels; c++)
            *lw_entry(rows, i, c) = images[pixel * channels + c];
    }
    return rows;
}

/* For the filters of one group. */
typedef struct regression {
    const lw_fit_problem *problem;
    size_t first_filter;
    lw_design design;
    limits limits;
    lw_matrix targets, shortcuts, results; /* [rows, filters] */
    lw_matrix weights, step;               /* [features, filters] */
    float *levels;                         /* each filter's result for the mean window */
} regression;

static lw_matrix weights_of(const regression *r, const lw_fit *fit)
{
    const size_t features = r->weights.rows;
    return (lw_matrix){(float *)fit->weights + r->first_filter * features, features,
                       r->weights.columns, 1, features};
}

static double mean_response(const regression *r, size_t filter)
{
    double sum = 0;
    for (size_t j = 0; j < r->weights.rows; j++)
        sum += (double)r->design.means[j] * *lw_entry(r->weights, j, filter);
    return sum;
}

/* Fills in the results of the present weights, and gives their squared error after clipping. */
static double evaluate(const regression *r)
{
    const size_t filters = r->results.columns;
    for (size_t i = 0; i < r->results.rows; i++)
        for (size_t f = 0; f < filters; f++)
            *lw_entry(r->results, i, f) = *lw_entry(r->shortcuts, i, f) + r->levels[f];
    lw_add_gemm(r->problem->algebra, r->results, 1, r->design.windows, r->weights);
    double error = 0;
    for (size_t i = 0; i < r->results.rows; i++) {
        const float *results = lw_entry(r->results, i, 0);
        const float *targets = lw_entry(r->targets, i, 0);
        float row = 0;
        for (size_t f = 0; f < filters; f++) {
            const float gap = clip(results[f], r->limits) - clip(targets[f], r->limits);
            row += gap * gap;
        }
        error += row;
    }
    return error;
}

static void load_fit(const regression *r, const lw_fit *fit)
{
    lw_matrix_copy(r->weights, weights_of(r, fit));
    for (size_t f = 0; f < r->weights.columns; f++)
        r->levels[f] = (float)(fit->bias[r->first_filter + f] + mean_response(r, f));
}

static void store_fit(const regression *r, const lw_fit *fit)
{
    lw_matrix_copy(weights_of(r, fit), r->weights);
    for (size_t f = 0; f < r->weights.columns; f++)
        ((float *)fit->bias)[r->first_filter + f] = (float)(r->levels[f] - mean_response(r, f));
}

static double error_of(const regression *r, const lw_fit *fit)
{
    load_fit(r, fit);
    return evaluate(r);
}

static void improve_part(const regression *r, const lw_design_part *part, const lw_fit *own,
                         float stride)
{
    const lw_algebra *algebra = r->problem->algebra;
    const lw_matrix step = lw_rows_of_part(r->step, part);
    const lw_matrix weights = lw_rows_of_part(r->weights, part);
    const lw_matrix features = lw_rows_of_part(lw_transposed(r->design.windows), part);
    lw_matrix_copy(step, lw_rows_of_part(weights_of(r, own), part));
    for (size_t j = 0; j < step.rows; j++)
        for (size_t f = 0; f < step.columns; f++)
            *lw_entry(step, j, f) =
                part->ridge * (*lw_entry(step, j, f) - *lw_entry(weights, j, f));
    lw_add_gemm(algebra, step, 1, features, r->results);
    lw_solve_cholesky(algebra, part->factor, step);
    for (size_t j = 0; j < step.rows; j++)
        for (size_t f = 0; f < step.columns; f++)
            *lw_entry(weights, j, f) += stride * *lw_entry(step, j, f);
    if (part + 1 < r->design.parts + r->design.part_count)
        lw_add_gemm(algebra, r->results, -1, lw_transposed(features), step);
}

/* One least-squares step. The results become what is left of the targets. */
static void improve(const regression *r, const lw_fit *own, float stride)
{
    const lw_matrix gaps = r->results;
    for (size_t i = 0; i < gaps.rows; i++) {
        float *row = lw_entry(gaps, i, 0);
        const float *targets = lw_entry(r->targets, i, 0);
        for (size_t f = 0; f < gaps.columns; f++) {
            row[f] = shortfall(row[f], targets[f], r->limits);
            r->levels[f] += stride * row[f] / (float)gaps.rows;
        }
    }
    for (size_t i = 0; i < r->design.part_count; i++)
        improve_part(r, &r->design.parts[i], own, stride);
}

/* The candidates for a layer, and their squared errors on the fitted rows. */
typedef struct contest {
    const lw_fit *own, *peer, *fitted;
    double own_error, peer_error, fitted_error;
    bool rounds;
} contest;

static bool fit_group(const regression *r, contest *c)
{
    const lw_fit_problem *problem = r->problem;
    const bool is_clipped = !isinf(r->limits.low) || !isinf(r->limits.high);
    const int rounds = !problem->target           ? 0
                       : is_clipped               ? CLIPPED_ROUNDS
                       : r->design.part_count > 1 ? 2
                                                  : 1;
    c->peer_error += c->peer ? error_of(r, c->peer) : INFINITY;
    load_fit(r, c->own);
    double error = rounds > 0 ? evaluate(r) : 0;
    c->own_error += error;
    for (int round = 0; round < rounds; round++) {
        improve(r, c->own, round > 0 && is_clipped ? later_stride : 1);
        error = evaluate(r);
    }
    if (c->rounds &&
        !lw_round_weights(problem->rounder, problem->algebra, problem->op, &r->design, r->weights))
        return false;
    c->fitted_error += c->rounds && c->peer ? evaluate(r) : error;
    store_fit(r, c->fitted);
    return true;
}

static bool fit_groups(const lw_fit_problem *problem, const lw_pixel_sample *sample, contest *c,
                       lw_pool *pool)
{
    const lw_op *op = problem->op;
    const size_t channels = (size_t)c->own->shape.dims[1];
    const size_t features = lw_shape_span(&c->own->shape, 1, 4);
    const size_t filters = op->conv.filters / op->conv.groups;
    const lw_matrix targets = sample_images(pool, sample, problem->target, op->conv.filters);
    const lw_matrix shortcuts = sample_images(pool, sample, problem->shortcut, op->conv.filters);
    regression r = {problem,
                    .limits = limits_of(op),
                    .results = lw_matrix_create(pool, sample->count, filters),
                    .weights = lw_matrix_create(pool, features, filters),
                    .step = lw_matrix_create(pool, features, filters),
                    .levels = lw_pool_alloc(pool, filters, sizeof(float))};
    bool has_room = targets.data && shortcuts.data && r.results.data && r.weights.data &&
                    r.step.data && r.levels;
    for (size_t group = 0; has_room && group < op->conv.groups; group++) {
        lw_pool scratch = {.allocator = &lw_host_allocator};
        r.first_filter = group * filters;
        r.targets = lw_block(targets, 0, r.first_filter, sample->count, filters);
        r.shortcuts = lw_block(shortcuts, 0, r.first_filter, sample->count, filters);
        has_room = lw_design_build(&r.design, &scratch, problem->algebra, op,
                                   problem->input + group * channels, c->own->channels, channels,
                                   sample) &&
                   (r.design.part_count == 0 || fit_group(&r, c));
        lw_pool_release(&scratch);
    }
    return has_room;
}

const lw_fit *lw_fit_layer(const lw_fit_problem *problem, const lw_fit *own, const lw_fit *peer,
                           lw_pool *pool)
{
    const size_t features = lw_shape_span(&own->shape, 1, 4);
    const lw_pixel_sample sample =
        lw_sample_pixels(&problem->op->output.shape, problem->units, features, problem->seed);
    contest c = {own, peer, lw_fit_copy(pool, own),
                 .rounds = lw_rounds_weights(problem->rounder, problem->op)};
    lw_pool scratch = {.allocator = &lw_host_allocator};
    const bool has_room = c.fitted && fit_groups(problem, &sample, &c, &scratch);
    lw_pool_release(&scratch);
    if (!has_room)
        return NULL;
    /* The error on the fitted rows is too low, the more so the fewer rows there are per weight. */
    const double scarcity = (double)features / (double)sample.count;
    const double as_good = c.fitted_error * (1.02 + fmin(2 * scarcity, 0.25));
    if (!isfinite(as_good) || (!c.rounds && !(c.own_error > as_good)))
        return own;
    return peer && c.peer_error <= as_good ? peer : c.fitted;
}

static void fit_line(lw_matrix inputs, lw_matrix targets, size_t channel, limits l, float *scale,
                     float *shift)
{
    const double rows = (double)inputs.rows;
    *scale = 1;
    for (int round = 0; round < 2 * CLIPPED_ROUNDS; round++) {
        double sum = 0;
        double squares = 0;
        double gaps = 0;
        double products = 0;
        for (size_t i = 0; i < inputs.rows; i++) {
            const float x = *lw_entry(inputs, i, channel);
            const float gap = shortfall(x * *scale + *shift, *lw_entry(targets, i, channel), l);
            sum += x;
            squares += (double)x * x;
            gaps += gap;
            products += (double)x * gap;
        }
        const double spread = squares - sum * sum / rows;
        const double slope = spread > 1e-4 * squares ? (products - sum * gaps / rows) / spread : 0;
        if (!isfinite(slope + gaps + sum))
            return;
        *scale += (float)slope;
        *shift += (float)((gaps - slope * sum) / rows);
    }
}

const lw_fit *lw_fit_shortcut(const lw_fit_problem *problem, lw_pool *pool)
{
    const lw_op *op = problem->op;
    const size_t channels = (size_t)op->output.shape.dims[3];
    const lw_pixel_sample sample =
        lw_sample_pixels(&op->output.shape, problem->units, 1, problem->seed);
    lw_pool scratch = {0};
    const lw_matrix inputs = sample_images(&scratch, &sample, problem->shortcut, channels);
    const lw_matrix targets = sample_images(&scratch, &sample, problem->target, channels);
    float *factors = lw_pool_alloc(pool, channels, 2 * sizeof *factors);
    const lw_fit *fit = NULL;
    if (inputs.data && targets.data && factors) {
        for (size_t c = 0; c < channels; c++)
            fit_line(inputs, targets, c, limits_of(op), &factors[c], &factors[channels + c]);
        fit = lw_pool_copy(
            pool, &(lw_fit){LW_SHAPE((int64_t)channels), factors, factors + channels, NULL}, 1,
            sizeof *fit);
    }
    lw_pool_release(&scratch);
    return fit;
}
