/* Measures of plain values: their distance, their direction, their equality, and the user's own. */
#include <math.h>

#include "base/arith.h"
#include "runtime/tune/measures/measure.h"

/* A sample is cut into slices along each of its axes, such as a detector's coordinates and scores.
 */
typedef struct slices {
    size_t firsts[LW_MAX_RANK + 1]; /* where each axis starts in the arrays */
    double *usual;                  /* the mean of `signals` over the baseline's samples */
    double *signals, *errors;       /* sums of squares, for one sample */
} slices;

static lw_status start_error(lw_evaluated_output *o, const lw_measure_setup *setup, lw_error *err)
{
    slices *s = o->state = lw_pool_alloc(setup->pool, 1, sizeof *s);
    if (!s)
        return lw_out_of_memory(err);
    for (int axis = 0; axis < o->shape.rank; axis++)
        s->firsts[axis + 1] = s->firsts[axis] + (size_t)o->shape.dims[axis];
    const size_t count = s->firsts[o->shape.rank];
    s->usual = lw_pool_alloc(setup->pool, count, 3 * sizeof(double));
    if (!s->usual)
        return lw_out_of_memory(err);
    s->signals = s->usual + count;
    s->errors = s->signals + count;
    return LW_OK;
}

/* Adds up the squares of each slice, and gives the squared relative error of the whole. */
static double add_squares(const lw_evaluated_output *o, const float *exact, const float *ours)
{
    const slices *s = o->state;
    const int rank = o->shape.rank;
    size_t at[LW_MAX_RANK] = {0};
    double signal = 0;
    double error = 0;
    for (size_t i = 0; i < s->firsts[rank]; i++)
        s->signals[i] = s->errors[i] = 0;
    for (size_t i = 0; i < o->size; i++) {
        const double square = isfinite(exact[i]) ? (double)exact[i] * exact[i] : 0;
        const double gap = isfinite(exact[i]) ? (double)ours[i] - exact[i] : 0;
        signal += square;
        error += gap * gap;
        for (int axis = 0; axis < rank; axis++) {
            s->signals[s->firsts[axis] + at[axis]] += square;
            s->errors[s->firsts[axis] + at[axis]] += gap * gap;
        }
        for (int axis = rank - 1; axis >= 0 && ++at[axis] == (size_t)o->shape.dims[axis];)
            at[axis--] = 0;
    }
    return error == 0 ? 0 : fmin(error / signal, 1);
}

static lw_status calibrate_error(lw_evaluated_output *o, lw_sample_range range, lw_error *warning,
                                 lw_error *err)
{
    (void)warning, (void)err;
    const slices *s = o->state;
    for (size_t sample = range.first; sample < range.first + range.count; sample++) {
        add_squares(o, lw_exact_values(o, sample), lw_exact_values(o, sample));
        for (size_t i = 0; i < s->firsts[o->shape.rank]; i++)
            s->usual[i] += s->signals[i] / (double)range.count;
    }
    return LW_OK;
}

/* Each slice counts alike, whatever its scale. One that is small in this sample has its usual
 * scale. */
static lw_sample_score compare_error(lw_evaluated_output *o, size_t sample)
{
    const slices *s = o->state;
    double worst = add_squares(o, lw_exact_values(o, sample), lw_our_values(o, sample));
    for (int axis = 0; axis < o->shape.rank; axis++) {
        double sum = 0;
        for (size_t i = s->firsts[axis]; i < s->firsts[axis + 1]; i++)
            sum += s->errors[i] == 0 ? 0 : fmin(s->errors[i] / fmax(s->signals[i], s->usual[i]), 1);
        worst = fmax(worst, sum / (double)o->shape.dims[axis]);
    }
    return (lw_sample_score){(float)sqrt(worst), (float)worst};
}

const lw_measure lw_by_error = {"error", "relative error", .start = start_error,
                                .calibrate = calibrate_error, .compare = compare_error};

/* Embeddings lie along the last axis that is longer than 1. */
static lw_sample_score compare_cosine(lw_evaluated_output *o, size_t sample)
{
    const float *exact = lw_exact_values(o, sample);
    const float *ours = lw_our_values(o, sample);
    size_t length = 1;
    for (int axis = o->shape.rank - 1; axis >= 0 && length == 1; axis--)
        length = (size_t)o->shape.dims[axis];
    double loss = 0;
    for (size_t first = 0; first < o->size; first += length) {
        double sums[3] = {0};
        for (size_t i = first; i < first + length; i++) {
            sums[0] += (double)exact[i] * ours[i];
            sums[1] += (double)exact[i] * exact[i];
            sums[2] += (double)ours[i] * ours[i];
        }
        const double cosine = sums[1] + sums[2] == 0 ? 1 : sums[0] / sqrt(sums[1] * sums[2]);
        loss += fmax(1 - fmax(cosine, 0), 0) * (double)length / (double)o->size;
    }
    return (lw_sample_score){(float)loss, (float)(2 * loss)};
}

const lw_measure lw_by_cosine = {"cosine", "cosine similarity", .compare = compare_cosine};

static lw_sample_score compare_equality(lw_evaluated_output *o, size_t sample)
{
    size_t changed = 0;
    for (size_t i = 0; i < o->size; i++)
        changed += lw_exact_values(o, sample)[i] != lw_our_values(o, sample)[i];
    const float share = (float)changed / (float)o->size;
    return (lw_sample_score){share, share};
}

const lw_measure lw_by_equality = {"equality", "share of values that change",
                                   .compare = compare_equality, .estimate = lw_estimate_proportion};

/* The user's function stands on the first output. The search follows the error of all of them. */
typedef struct function {
    lw_measure_setup setup;
    lw_evaluated_output *by_error; /* a twin of each output */
    lw_tensor *exact, *ours;       /* for each of the model's outputs */
} function;

static lw_status start_function(lw_evaluated_output *o, const lw_measure_setup *setup,
                                lw_error *err)
{
    const size_t ports = setup->network->graph.output_count;
    const function f = {*setup,
                        lw_pool_copy(setup->pool, setup->outputs, setup->output_count, sizeof *o),
                        lw_pool_alloc(setup->pool, ports, sizeof(lw_tensor)),
                        lw_pool_alloc(setup->pool, ports, sizeof(lw_tensor))};
    o->state = lw_pool_copy(setup->pool, &f, 1, sizeof f);
    if (!o->state || !f.by_error || !f.exact || !f.ours)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < setup->output_count; i++) {
        if (setup->outputs[i].per_unit != setup->network->granule)
            return lw_fail(err, LW_INVALID, "output '%s' has no part for each sample",
                           setup->outputs[i].name);
        LW_TRY(start_error(&f.by_error[i], setup, err));
    }
    return LW_OK;
}

static lw_status calibrate_function(lw_evaluated_output *o, lw_sample_range range,
                                    lw_error *warning, lw_error *err)
{
    const function *f = o->state;
    for (size_t i = 0; i < f->setup.output_count; i++)
        LW_TRY(calibrate_error(&f->by_error[i], range, warning, err));
    return LW_OK;
}

static lw_sample_score compare_function(lw_evaluated_output *o, size_t sample)
{
    const function *f = o->state;
    const lw_tune_options *options = f->setup.options;
    float distortion = 0;
    for (size_t i = 0; i < f->setup.output_count; i++) {
        const lw_evaluated_output *own = &f->setup.outputs[i];
        f->by_error[i].ours = own->ours;
        f->by_error[i].first_ours = own->first_ours;
        distortion += compare_error(&f->by_error[i], sample).distortion;
        f->exact[own->port] = (lw_tensor){LW_F32, own->shape, lw_exact_values(own, sample)};
        f->ours[own->port] = (lw_tensor){LW_F32, own->shape, lw_our_values(own, sample)};
    }
    const double loss =
        options->measure_sample(options->context, lw_given_sample(f->setup.samples, sample),
                                f->exact, f->ours, f->setup.network->graph.output_count);
    return (lw_sample_score){fabs(loss) <= 1 ? (float)loss : NAN, distortion};
}

const lw_measure lw_by_function = {"function", "the caller's measure", .start = start_function,
                                   .calibrate = calibrate_function, .compare = compare_function};
