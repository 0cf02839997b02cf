/* Measures of decisions among classes: a classifier's one, or a segmenter's for each pixel. */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "runtime/tune/measures/measure.h"

typedef struct classes {
    size_t count, inner;    /* a sample is [outer, count, inner] */
    bool has_one_score;     /* for two classes, so a sample is [outer, 1, inner] */
    bool has_probabilities; /* and not logits */
    double temperature;     /* of the distortion */

    /* With labels. The arrays have an entry for each sample. */
    const uint32_t *labels;
    uint32_t *answers;
    float *margin_changes; /* between the baseline's two best logits */
    lw_accuracy accuracy;
    lw_sample_range fitted; /* on which `sharpness` was fitted */
    double sharpness;       /* the factor that makes the logits' softmax true to the labels */

    /* For the mean IoU: for each sample and class, the pixels of the baseline, of both, and of
     * either. */
    float (*areas)[3];
    float *weights;
} classes;

static lw_status start_decisions(lw_evaluated_output *o, const lw_measure_setup *setup, classes c,
                                 lw_error *err)
{
    if (c.count == 1) {
        lw_score_kind kind = LW_SCORE_LOGIT;
        LW_TRY(lw_model_score_kind(setup->network->model, o->port, &kind, err));
        c = (classes){2, c.inner, .has_one_score = true,
                      .has_probabilities = kind == LW_SCORE_PROBABILITY};
    }
    o->state = lw_pool_copy(setup->pool, &c, 1, sizeof c);
    return o->state ? LW_OK : lw_out_of_memory(err);
}

static lw_status start_top1(lw_evaluated_output *o, const lw_measure_setup *setup, lw_error *err)
{
    bool is_vector = o->size == 1;
    for (int axis = 0; axis < o->shape.rank; axis++)
        is_vector |= (size_t)o->shape.dims[axis] == o->size;
    if (!is_vector)
        return lw_fail(err, LW_INVALID,
                       "output '%s' is %s for each sample, which is no row of class scores; a "
                       "detector needs the measure 'boxes', and a segmenter 'miou' or 'pixels'",
                       o->name, lw_shape_text(&o->shape).text);
    LW_TRY(start_decisions(o, setup, (classes){o->size, .inner = 1}, err));
    classes *c = o->state;
    if (!setup->labels)
        return LW_OK;
    c->answers = lw_pool_alloc(setup->pool, o->samples, sizeof *c->answers);
    c->margin_changes = lw_pool_alloc(setup->pool, o->samples, sizeof *c->margin_changes);
    if (!c->answers || !c->margin_changes)
        return lw_out_of_memory(err);
    LW_TRY(lw_accuracy_init(&c->accuracy, setup->pool, c->count, err));
    return lw_samples_order_labels(setup->samples, setup->pool, setup->labels, c->count, &c->labels,
                                   err);
}

/* The classes lie where the input has its channels. */
static lw_status start_pixels(lw_evaluated_output *o, const lw_measure_setup *setup, lw_error *err)
{
    const lw_shape *shape = &o->shape;
    lw_image_input image;
    if (shape->rank < 2)
        return lw_fail(err, LW_INVALID, "output '%s' is %s, which has no classes to choose among",
                       o->name, lw_shape_text(shape).text);
    const bool is_last = lw_find_image_input(setup->network, &image) && image.row_axis == 1;
    const int axis = is_last ? shape->rank - 1 : 1;
    return start_decisions(
        o, setup,
        (classes){(size_t)shape->dims[axis], .inner = lw_shape_span(shape, axis + 1, shape->rank)},
        err);
}

static lw_status start_miou(lw_evaluated_output *o, const lw_measure_setup *setup, lw_error *err)
{
    LW_TRY(start_pixels(o, setup, err));
    classes *c = o->state;
    c->areas = lw_pool_alloc(setup->pool, o->samples, c->count * sizeof *c->areas);
    c->weights = lw_pool_alloc(setup->pool, o->samples, sizeof *c->weights);
    return c->areas && c->weights ? LW_OK : lw_out_of_memory(err);
}

/* The scores of one decision: a sample's classes, or a pixel's. */
typedef struct scores {
    const classes *classes;
    const float *first;
} scores;

static size_t scores_per_decision(const classes *c)
{
    return c->has_one_score ? 1 : c->count;
}

static size_t decisions_in(const lw_evaluated_output *o, size_t samples)
{
    return samples * o->size / scores_per_decision(o->state);
}

static scores scores_at(const classes *c, const float *values, size_t decision)
{
    return (scores){c, values + decision / c->inner * scores_per_decision(c) * c->inner +
                           decision % c->inner};
}

static float score_of(scores s, size_t class)
{
    const lw_score_kind kind = s.classes->has_probabilities ? LW_SCORE_PROBABILITY : LW_SCORE_LOGIT;
    return s.classes->has_one_score ? lw_binary_score(kind, *s.first, class)
                                    : s.first[class * s.classes->inner];
}

static size_t best_class(scores s)
{
    return s.classes->has_one_score ? lw_argmax((float[]){score_of(s, 0), score_of(s, 1)}, 2, 1)
                                    : lw_argmax(s.first, s.classes->count, s.classes->inner);
}

static double logit(scores s, size_t class)
{
    const float value = score_of(s, class);
    return s.classes->has_probabilities ? logf(fmaxf(value, 1e-30F)) : value;
}

static bool are_probabilities(scores s)
{
    double sum = 0;
    for (size_t c = 0; c < s.classes->count; c++) {
        const float value = s.first[c * s.classes->inner];
        sum += value < 0 ? INFINITY : value;
    }
    return fabs(sum - 1) < 1e-3;
}

static double variance_of(scores s)
{
    const double count = (double)s.classes->count;
    double sum = 0;
    double squares = 0;
    for (size_t c = 0; c < s.classes->count; c++) {
        sum += logit(s, c);
        squares += logit(s, c) * logit(s, c);
    }
    return (squares - sum * sum / count) / count;
}

/* The Boyer-Moore majority vote. Without a majority the result is too low, which does no harm. */
static double majority_share(const classes *c, const float *values, size_t decisions)
{
    size_t leader = 0;
    size_t lead = 0;
    for (size_t i = 0; i < decisions; i++) {
        const size_t class = best_class(scores_at(c, values, i));
        leader = lead == 0 ? class : leader;
        lead = class == leader ? lead + 1 : lead - 1;
    }
    size_t votes = 0;
    for (size_t i = 0; i < decisions; i++)
        votes += best_class(scores_at(c, values, i)) == leader;
    return (double)votes / (double)decisions;
}

/* Sets a softmax temperature. Without one, only samples near a boundary would add to the
 * distortion. */
static lw_status calibrate(lw_evaluated_output *o, lw_sample_range range, lw_error *warning,
                           lw_error *err)
{
    (void)err;
    const size_t enough = 4096;
    classes *c = o->state;
    const size_t decisions = decisions_in(o, range.count);
    const size_t step = lw_ceil_div(decisions, enough);
    const float *values = lw_exact_values(o, range.first);
    if (!c->has_one_score) {
        c->has_probabilities = true;
        for (size_t i = 0; i < decisions; i += step)
            c->has_probabilities &= are_probabilities(scores_at(c, values, i));
    }
    double variance = 0;
    for (size_t i = 0; i < decisions; i += step)
        variance += variance_of(scores_at(c, values, i)) / (double)lw_ceil_div(decisions, step);
    c->temperature = variance > 0 ? sqrt(variance) / 2 : 1;

    for (size_t i = 0; c->labels && i < range.count; i++)
        lw_accuracy_add(&c->accuracy, c->labels[range.first + i],
                        best_class(scores_at(c, values, i)));
    if (lw_accuracy_is_near_chance(&c->accuracy, warning))
        lw_error_prefix(warning, "losses mean little");
    else if (!c->labels && range.count > 1 && majority_share(c, values, decisions) > 0.98)
        lw_error_set(warning,
                     "the baseline gives nearly everything the same class, so agreement means "
                     "little; check the input's scale and layout, or measure by 'error'");
    return LW_OK;
}

/* KL divergence in one pass. Each side's highest score is subtracted to avoid overflow. */
static double divergence(scores exact, scores ours, size_t exact_best, size_t our_best)
{
    const classes *all = exact.classes;
    const double worst = 10;
    if (exact_best == all->count || our_best == all->count)
        return exact_best == our_best ? 0 : worst;
    const double tops[] = {logit(exact, exact_best), logit(ours, our_best)};
    double totals[] = {0, 0};
    double gap = 0;
    for (size_t c = 0; c < all->count; c++) {
        const float a = (float)((logit(exact, c) - tops[0]) / all->temperature);
        const float b = (float)((logit(ours, c) - tops[1]) / all->temperature);
        const float weight = expf(a);
        totals[0] += weight;
        totals[1] += expf(b);
        gap += weight > 0 ? weight * (a - b) : 0;
    }
    return fmin(gap / totals[0] + log(totals[1] / totals[0]), worst);
}

static void note_answer(classes *c, size_t sample, scores exact, scores ours)
{
    const size_t best = best_class(exact);
    size_t second = best == 0;
    for (size_t i = 0; i < c->count; i++)
        second = i != best && score_of(exact, i) > score_of(exact, second) ? i : second;
    c->answers[sample] = (uint32_t)best_class(ours);
    c->margin_changes[sample] = best < c->count ? (float)(logit(ours, best) - logit(ours, second) -
                                                          logit(exact, best) + logit(exact, second))
                                                : 0;
}

static void count_pixel(const classes *c, size_t sample, size_t exact, size_t ours)
{
    float(*areas)[3] = c->areas + sample * c->count;
    if (exact < c->count) {
        areas[exact][0]++;
        areas[exact][1] += exact == ours ? 1.0F : 0.0F;
        areas[exact][2]++;
    }
    if (ours < c->count && ours != exact)
        areas[ours][2]++;
}

static lw_sample_score compare(lw_evaluated_output *o, size_t sample)
{
    classes *c = o->state;
    const size_t decisions = decisions_in(o, 1);
    const size_t step = lw_ceil_div(decisions, 1024) | 1;
    double loss = 0;
    double distortion = 0;
    if (c->areas)
        memset(c->areas + sample * c->count, 0, c->count * sizeof *c->areas);
    for (size_t i = 0; i < decisions; i++) {
        const scores a = scores_at(c, lw_exact_values(o, sample), i);
        const scores b = scores_at(c, lw_our_values(o, sample), i);
        const size_t exact_best = best_class(a);
        const size_t our_best = best_class(b);
        loss += c->labels ? (exact_best == c->labels[sample]) - (our_best == c->labels[sample])
                          : exact_best != our_best;
        distortion += i % step == 0 ? divergence(a, b, exact_best, our_best) : 0;
        if (c->labels)
            note_answer(c, sample, a, b);
        if (c->areas)
            count_pixel(c, sample, exact_best, our_best);
    }
    return (lw_sample_score){(float)(loss / (double)decisions),
                             (float)(distortion / (double)lw_ceil_div(decisions, step))};
}

/* Of the softmax of the logits times `sharpness`. `best` is the best class. */
static double log_probability(scores s, size_t best, size_t class, double sharpness)
{
    const double top = logit(s, best);
    double total = 0;
    for (size_t i = 0; i < s.classes->count; i++)
        total += expf((float)((logit(s, i) - top) * sharpness));
    return (logit(s, class) - top) * sharpness - log(total);
}

/* How badly the baseline's confidence foretells whether it is right. */
static double miscalibration(const lw_evaluated_output *o, lw_sample_range range, double sharpness)
{
    const classes *c = o->state;
    const size_t step = lw_ceil_div(range.count * c->count, (size_t)1 << 19);
    double sum = 0;
    for (size_t i = range.first; i < range.first + range.count; i += step) {
        const scores s = scores_at(c, o->baseline, i);
        const size_t best = best_class(s);
        const double sure = best < c->count ? exp(log_probability(s, best, best, sharpness)) : 0;
        sum += pow(sure - (best == c->labels[i]), 2);
    }
    return sum;
}

/* Temperature scaling, by Brier's score, which a few wrong labels do not sway. */
static void fit_sharpness(const lw_evaluated_output *o, lw_sample_range range)
{
    classes *c = o->state;
    if (c->fitted.first == range.first && c->fitted.count == range.count)
        return;
    double least = INFINITY;
    c->fitted = range;
    for (int step = 24; step >= -8; step--) { /* of equals, the sharpest prices changes highest */
        const double sharpness = exp2(step / 4.0) / (2 * c->temperature);
        const double score = miscalibration(o, range, sharpness);
        c->sharpness = score < least ? sharpness : c->sharpness;
        least = fmin(least, score);
    }
}

/* A changed answer's regret is how much less likely the baseline holds it than its own. */
static lw_estimate estimate_top1(lw_evaluated_output *o, lw_sample_range range)
{
    const classes *c = o->state;
    if (!c->labels)
        return lw_estimate_proportion(o, range);
    fit_sharpness(o, range);
    lw_regrets regrets = {0};
    double changes = 0;
    for (size_t i = range.first; i < range.first + range.count; i++) {
        const scores s = scores_at(c, o->baseline, i);
        const size_t best = best_class(s);
        changes += pow(c->margin_changes[i] * c->sharpness, 2) / (double)range.count;
        if (c->answers[i] == best || best == c->count)
            continue;
        const double regret =
            exp(log_probability(s, best, best, c->sharpness)) -
            (c->answers[i] < c->count ? exp(log_probability(s, best, c->answers[i], c->sharpness))
                                      : 0);
        regrets = (lw_regrets){regrets.sum + regret, regrets.squares + regret * regret,
                               fmax(regrets.largest, regret)};
    }
    /* That of two classes whose margin is twice the usual change. */
    regrets.largest = fmax(regrets.largest, isnan(changes) ? 1 : tanh(sqrt(changes)));
    return lw_estimate_with_regrets(o, range, regrets);
}

static double top1_accuracy(lw_evaluated_output *o, lw_sample_range range)
{
    const classes *c = o->state;
    size_t right = 0;
    for (size_t i = range.first; i < range.first + range.count; i++)
        right += !c->labels || best_class(scores_at(c, o->baseline, i)) == c->labels[i];
    return (double)right / (double)range.count;
}

/* Over the classes that the baseline finds. */
static double lost_iou(const lw_evaluated_output *o, lw_sample_range range, const float *weights)
{
    const classes *c = o->state;
    double lost = 0;
    double present = 0;
    for (size_t class = 0; class < c->count; class ++) {
        double areas[3] = {0};
        for (size_t i = 0; i < range.count; i++)
            for (size_t k = 0; k < 3; k++)
                areas[k] += weights[i] * c->areas[(range.first + i) * c->count + class][k];
        present += areas[0] > 0;
        lost += areas[0] > 0 ? 1 - areas[1] / areas[2] : 0;
    }
    return present > 0 ? lost / present : 0;
}

static lw_estimate estimate_miou(lw_evaluated_output *o, lw_sample_range range)
{
    const classes *c = o->state;
    return lw_bootstrap(o, range, lost_iou, c->weights, 1 / (double)decisions_in(o, range.count));
}

const lw_measure lw_by_top1 = {"top1",
                               "top-1 agreement",
                               "top-1 accuracy",
                               .is_one_decision = true,
                               .start = start_top1,
                               .calibrate = calibrate,
                               .compare = compare,
                               .estimate = estimate_top1,
                               .accuracy = top1_accuracy};

const lw_measure lw_by_pixels = {"pixels", "agreement per pixel", .start = start_pixels,
                                 .calibrate = calibrate, .compare = compare};

const lw_measure lw_by_miou = {"miou",
                               "mean IoU",
                               .start = start_miou,
                               .calibrate = calibrate,
                               .compare = compare,
                               .estimate = estimate_miou};
