/* Losses and their 95% confidence intervals. docs/tuning.md explains the choices. */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/random.h"
#include "runtime/tune/measures/measure.h"

static const double normal_95 = 1.96;

/* Student's t for the mean of `n`, by the first terms of its series. */
static double student_95(double n)
{
    return normal_95 + 2.4 / (n - 1) + 3.3 / ((n - 1) * (n - 1));
}

/* The parts of a range that count as independent: its samples, or stretches of 20 frames or more.
 */
static size_t count_parts(const lw_evaluated_output *o, lw_sample_range range)
{
    return o->are_frames ? LW_MIN(LW_MAX(range.count / 20, 3), LW_MIN(range.count, 12))
                         : range.count;
}

static lw_sample_range part_of(lw_sample_range range, size_t part, size_t parts)
{
    const size_t first = range.count * part / parts;
    return (lw_sample_range){range.first + first, range.count * (part + 1) / parts - first};
}

typedef struct sums {
    double count, sum, squares;
} sums;

static sums add_up(const lw_evaluated_output *o, lw_sample_range range)
{
    sums s = {.count = (double)range.count};
    for (size_t i = range.first; i < range.first + range.count; i++) {
        s.sum += o->scores[i].loss;
        s.squares += (double)o->scores[i].loss * o->scores[i].loss;
    }
    return s;
}

/* No approximation is expected to gain, so a loss is never negative. */
static lw_estimate bounded(double observed, double loss, double low, double high)
{
    loss = fmin(fmax(loss, 0), 1);
    return (lw_estimate){loss, fmin(fmax(low, 0), loss), fmax(fmin(high, 1), loss), observed};
}

/*
 * The upper end for a sum of rare, positive terms, after Fay and Feuer (1997): that of a gamma
 * distribution, once the largest term that might have come is added. Wilson and Hilferty give it.
 */
static double gamma_upper_end(double sum, double squares, double largest)
{
    sum += largest;
    squares += largest * largest;
    const double spread = sum > 0 ? sqrt(squares) / sum / 3 : 0;
    return sum * pow(1 - spread * spread + normal_95 * spread, 3);
}

void lw_widen_for_stretches(const lw_evaluated_output *o, lw_sample_range range, lw_estimate *inout)
{
    const size_t parts = count_parts(o, range);
    const double mean = add_up(o, range).sum / (double)range.count;
    double squares = 0;
    for (size_t part = 0; part < parts; part++) {
        const sums s = add_up(o, part_of(range, part, parts));
        squares += pow(s.sum / s.count - mean, 2);
    }
    const double n = (double)parts;
    const double half = parts < 2 ? 1 : student_95(n) * sqrt(squares / (n - 1) / n);
    *inout = bounded(inout->observed, inout->loss, fmin(inout->low, inout->loss - half),
                     fmax(inout->high, inout->loss + half));
}

/* Student's interval is too short if a few samples have all the loss, so one more such is added. */
lw_estimate lw_estimate_mean(lw_evaluated_output *o, lw_sample_range range)
{
    const sums s = add_up(o, range);
    const double n = s.count;
    const double mean = s.sum / n;
    if (n < 2)
        return bounded(mean, mean, 0, 1);
    const double half = student_95(n) * sqrt(fmax(s.squares / n - mean * mean, 0) / (n - 1));
    double largest = 0;
    /* With fmax(), gcc 12 for ARM crashes in this loop. */
    for (size_t i = range.first; i < range.first + range.count; i++)
        largest = LW_MAX(o->scores[i].loss - mean, largest);
    return bounded(mean, mean, mean - half, mean + half + largest / n);
}

/* Wilson's, which keeps a width when no sample has changed. */
lw_estimate lw_estimate_proportion(lw_evaluated_output *o, lw_sample_range range)
{
    const sums s = add_up(o, range);
    const double mean = s.sum / s.count;
    const double extra = normal_95 * normal_95;
    const double middle = (s.sum + extra / 2) / (s.count + extra);
    const double half =
        normal_95 * sqrt(s.count * mean * (1 - mean) + extra / 4) / (s.count + extra);
    return bounded(mean, mean, middle - half, middle + half);
}

/*
 * Labels give the loss without bias, but each changed answer is a whole sample either way. Regrets
 * vary far less, and tend to overstate. So the estimate weighs both, and the upper end is the lower
 * of theirs, unless the labels contradict the regrets.
 */
lw_estimate lw_estimate_with_regrets(lw_evaluated_output *o, lw_sample_range range,
                                     lw_regrets regrets)
{
    const double usual_ratio = 0.85; /* of the loss to the regret */
    const double ratio_deviation = 0.35;
    const sums s = add_up(o, range);
    const double n = s.count;
    const double observed = s.sum / n;
    const double middle = s.sum / (n + 2); /* Bonett and Price, for paired proportions */
    const double variance = ((s.squares + 2) / (n + 2) - middle * middle) / (n + 2);
    const double low = middle - normal_95 * sqrt(variance);
    const double high = middle + normal_95 * sqrt(variance);

    const double regret = regrets.sum / n;
    const double regret_high = gamma_upper_end(regrets.sum, regrets.squares, regrets.largest) / n;
    if (low > regret_high)
        return bounded(observed, observed, low, high);
    const double doubt = pow(ratio_deviation * regret, 2) + regrets.squares / (n * n);
    const double loss = (usual_ratio * regret * variance + observed * doubt) / (variance + doubt);
    return bounded(observed, loss, low, fmin(high, regret_high + fmax(loss - regret, 0)));
}

lw_estimate lw_bootstrap(const lw_evaluated_output *o, lw_sample_range range,
                         lw_weighted_loss_fn *loss, float *weights, double least_error)
{
    enum { RESAMPLES = 100 };
    const size_t parts = count_parts(o, range);
    const double n = (double)parts;
    uint64_t random = 1;
    for (size_t i = 0; i < range.count; i++)
        weights[i] = 1;
    const double observed = loss(o, range, weights);
    double squares = 0;
    for (int resample = 0; resample < RESAMPLES; resample++) {
        memset(weights, 0, range.count * sizeof *weights);
        for (size_t draw = 0; draw < parts; draw++) {
            const lw_sample_range part = part_of(range, lw_random_bits(&random) % parts, parts);
            for (size_t i = 0; i < part.count; i++)
                weights[part.first - range.first + i]++;
        }
        squares += pow(loss(o, range, weights) - observed, 2) / RESAMPLES;
    }
    const double half = parts < 2 ? 1 : student_95(n) * sqrt(squares * n / (n - 1));
    return bounded(observed, observed, observed - half, observed + half + least_error);
}
