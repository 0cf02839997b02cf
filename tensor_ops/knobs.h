/* The approximation knobs: their names in config files, and what each one leaves out. */
#ifndef LW_TENSOR_OPS_KNOBS_H
#define LW_TENSOR_OPS_KNOBS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "leeway/status.h"

/* A precision is a permission: a backend may always compute more exactly. */
typedef enum lw_precision {
    LW_FP32,
    LW_FP16,
    LW_INT16,
    LW_INT8, /* within the limits of AVX2's 16-bit sums, so that all CPUs round alike */
    LW_TF32,
    /* Only a knob: int8 with 32-bit sums, also in Winograd. A CPU without those takes int16. */
    LW_FULL_INT8,
} lw_precision;

/* HPVM's ways to compute on only some of the outputs, taps or terms. */
typedef enum lw_subsampling {
    LW_NO_SUBSAMPLING,
    LW_PERFORATE_COLUMNS,
    LW_PERFORATE_ROWS,
    LW_SAMPLE_FILTER,
    LW_SAMPLE_REDUCTION,
} lw_subsampling;

/*
 * The knobs that rewrite the graph, and are gone before a backend sees it: the name in config
 * files, the ops that take it, the range of its number, and the number that changes nothing. Each
 * has a file in runtime/variants/knobs/.
 */
/* clang-format off */
#define LW_GRAPH_KNOBS(X)                                                                           \
    X(KEEP, keep, LW_TARGET_CONV | LW_TARGET_GEMM, 1, 100, 100) /* percent of the input channels */ \
    X(SKIP, skip, LW_TARGET_WEIGHTED, 0, 1, 0)         /* the residual branch that the op ends */   \
    X(REFIT, refit, LW_TARGET_WEIGHTED, 1, 999999, 0)  /* which refitted weights */                 \
    X(HEADS, heads, LW_TARGET_GEMM, 1, 100, 100)       /* percent of the heads that it reads */     \
    X(MERGE, merge, LW_TARGET_GEMM, 0, 999999, 0)      /* tokens of its output */              \
    X(LEVELS, levels, LW_TARGET_WEIGHTED, 0, 262143, 0) /* to which its output is rounded */
/* clang-format on */

#define LW_KNOB_ENUMERATOR(knob, ...) LW_KNOB_##knob,
typedef enum lw_graph_knob { LW_GRAPH_KNOBS(LW_KNOB_ENUMERATOR) LW_GRAPH_KNOB_COUNT } lw_graph_knob;

/* Zeroed knobs are exact. */
typedef struct lw_knobs {
    lw_precision precision;
    lw_subsampling subsampling;
    int rate, offset;               /* perforation and filter sampling leave out one in `rate` */
    int dropped_percent;            /* reduction sampling, in percent */
    int swing;                      /* on the simulated PROMISE accelerator, from 1 to 7; else 0 */
    int graph[LW_GRAPH_KNOB_COUNT]; /* the number of each, or 0 if it changes nothing */
} lw_knobs;

/* The kinds of op that differ in the knobs they take. */
typedef enum lw_knob_target {
    LW_TARGET_CONV = 1,
    LW_TARGET_GROUP_CONV = 2,
    LW_TARGET_GEMM = 4,
    LW_TARGET_REDUCTION = 8,
    LW_TARGET_OTHER = 16,
    LW_TARGET_WEIGHTED = LW_TARGET_CONV | LW_TARGET_GROUP_CONV | LW_TARGET_GEMM,
} lw_knob_target;

bool lw_is_knob_name(const char *word);

/* A knob that only files which start with `leeway-config` may use. */
bool lw_is_own_knob(const char *name);

const char *lw_precision_name(lw_precision precision);

/* Applies one op's `name id` pairs, in order, to zeroed knobs. `*seen` starts at 0. */
lw_status lw_knobs_apply(lw_knobs *knobs, unsigned *seen, lw_knob_target target, const char *name,
                         int64_t id, lw_error *err);

bool lw_knobs_equal(const lw_knobs *a, const lw_knobs *b);

/* As a config file has them, such as "int8 0 keep 75". */
typedef struct lw_knobs_string {
    char text[96];
} lw_knobs_string;
lw_knobs_string lw_knobs_text(const lw_knobs *knobs);

/* The name of a knob among these that changes the graph; NULL if there is none. */
const char *lw_graph_knob_name(const lw_knobs *knobs);

/* The axis of an NHWC image along which outputs are left out; 0 without perforation. */
static inline int lw_perforated_axis(const lw_knobs *knobs)
{
    return knobs->subsampling == LW_PERFORATE_ROWS      ? 1
           : knobs->subsampling == LW_PERFORATE_COLUMNS ? 2
                                                        : 0;
}

/* Whether perforation leaves out `index` of `extent`. A lone row or column is always computed. */
static inline bool lw_is_perforated(const lw_knobs *knobs, size_t index, size_t extent)
{
    return extent > 1 && index % (size_t)knobs->rate == (size_t)knobs->offset;
}

/* Whether tap `tap` of `taps` is dropped from input channel `channel`. */
static inline bool lw_is_tap_dropped(const lw_knobs *knobs, size_t channel, size_t tap, size_t taps)
{
    if (knobs->subsampling != LW_SAMPLE_FILTER)
        return false;
    const size_t rate = (size_t)knobs->rate;
    const size_t offset = (size_t)knobs->offset;
    if (taps % rate != 0)
        return (channel * taps + tap) % rate == offset;
    return tap % rate == (offset + channel) % rate;
}

/* What the remaining taps are multiplied by. */
static inline float lw_tap_scale(const lw_knobs *knobs)
{
    return knobs->subsampling == LW_SAMPLE_FILTER ? (float)knobs->rate / (float)(knobs->rate - 1)
                                                  : 1;
}

#endif
