#include "tensor_ops/knobs.h"

#include <inttypes.h>
#include <strings.h>

#include "base/arith.h"
#include "base/error.h"

enum { SETS_PRECISION = 1, SETS_SKIP = 2 };
enum { MULTIPLYING = LW_TARGET_CONV | LW_TARGET_GROUP_CONV | LW_TARGET_PRODUCT, ANY_OP = 31 };

/* Ids count up through rates 2, 3 and 4, and within a rate through its offsets. */
static void decode_perforation(lw_knobs *knobs, int index)
{
    for (knobs->rate = 2; index >= 2 * knobs->rate; knobs->rate++)
        index -= 2 * knobs->rate;
    knobs->skip = index < knobs->rate ? LW_PERFORATE_COLUMNS : LW_PERFORATE_ROWS;
    knobs->offset = index % knobs->rate;
}

static void decode_sampling(lw_knobs *knobs, int index)
{
    for (knobs->rate = 2; index >= knobs->rate; knobs->rate++)
        index -= knobs->rate;
    knobs->skip = LW_SAMPLE_FILTER;
    knobs->offset = index;
}

static void decode_reduction(lw_knobs *knobs, int index)
{
    static const int shares[] = {50, 40, 25};
    knobs->skip = LW_SAMPLE_REDUCTION;
    knobs->skipped_share = shares[index / 2];
    if (index % 2 == 1 && knobs->precision == LW_FP32)
        knobs->precision = LW_FP16;
}

static void decode_swing(lw_knobs *knobs, int index)
{
    knobs->swing = index + 1;
}

static const struct knob {
    const char *name;
    unsigned targets, sets;
    lw_precision precision;
    int first_id, last_id; /* without `decode`, the number is ignored */
    void (*decode)(lw_knobs *knobs, int index);
} table[] = {
    {"fp32", ANY_OP, SETS_PRECISION, LW_FP32, 0, 0, NULL},
    {"fp16", ANY_OP, SETS_PRECISION, LW_FP16, 0, 0, NULL},
    {"int16", MULTIPLYING, SETS_PRECISION, LW_INT16, 0, 0, NULL},
    {"int8", MULTIPLYING, SETS_PRECISION, LW_INT8, 0, 0, NULL},
    {"perf", LW_TARGET_CONV, SETS_SKIP, LW_FP32, 121, 138, decode_perforation},
    {"perf_fp16", LW_TARGET_CONV, SETS_SKIP | SETS_PRECISION, LW_FP16, 151, 168,
     decode_perforation},
    {"samp", LW_TARGET_CONV, SETS_SKIP, LW_FP32, 231, 239, decode_sampling},
    {"samp_fp16", LW_TARGET_CONV, SETS_SKIP | SETS_PRECISION, LW_FP16, 261, 269, decode_sampling},
    {"red_samp", LW_TARGET_REDUCTION, SETS_SKIP, LW_FP32, 41, 46, decode_reduction},
    {"promise", LW_TARGET_CONV | LW_TARGET_PRODUCT, SETS_SKIP | SETS_PRECISION, LW_FP32, 1, 7,
     decode_swing},
};

static const struct knob *find_knob(const char *name)
{
    for (size_t i = 0; i < LW_COUNT(table); i++)
        if (strcasecmp(table[i].name, name) == 0)
            return &table[i];
    return NULL;
}

bool lw_is_knob_name(const char *word)
{
    return find_knob(word) != NULL;
}

bool lw_is_own_knob(const char *name)
{
    return strcasecmp(name, "promise") == 0;
}

const char *lw_precision_name(lw_precision precision)
{
    return table[precision].name; /* the table starts with the precisions, in their order */
}

lw_status lw_knobs_apply(lw_knobs *knobs, unsigned *seen, lw_knob_target target, const char *name,
                         int64_t id, lw_error *err)
{
    const struct knob *knob = find_knob(name);
    if (!knob)
        return lw_fail(err, LW_INVALID, "unknown knob '%s'", name);
    if (!(knob->targets & target))
        return lw_fail(err, LW_INVALID, "knob '%s' does not fit this op", name);
    if (knob->sets & *seen)
        return lw_fail(err, LW_INVALID, "knob '%s' is a second %s for one op", name,
                       knob->sets & *seen & SETS_SKIP ? "way to skip work" : "precision");
    if (knob->decode && (id < knob->first_id || id > knob->last_id))
        return lw_fail(err, LW_INVALID, "id '%" PRId64 "' does not fit knob '%s' (%d to %d)", id,
                       name, knob->first_id, knob->last_id);

    *seen |= knob->sets;
    if (knob->sets & SETS_PRECISION)
        knobs->precision = knob->precision;
    if (knob->decode)
        knob->decode(knobs, (int)id - knob->first_id);
    return LW_OK;
}

bool lw_knobs_equal(const lw_knobs *a, const lw_knobs *b)
{
    return a->precision == b->precision && a->skip == b->skip && a->rate == b->rate &&
           a->offset == b->offset && a->skipped_share == b->skipped_share && a->swing == b->swing;
}
