/*
 * Cuts in a plan, between which one unit can run in sections. They are chosen on the exact graph,
 * so all its variants have them in the same places, and one can hand its tensors over to another.
 */
#ifndef LW_RUNTIME_PLAN_CUTS_H
#define LW_RUNTIME_PLAN_CUTS_H

#include "base/arith.h"
#include "controller/policy/sections.h"
#include "runtime/plan/plan.h"

typedef struct lw_cut {
    const lw_plan *plan;
    size_t step;   /* the first after it */
    size_t layers; /* of the exact graph, that come before it */
    /* The values that are alive, by origin. NULL unless the exact graph has each of them whole. */
    const size_t *values;
    size_t value_count;
    size_t bytes; /* for all of them, as floats if they are narrowed */
} lw_cut;

/*
 * The ends of a plan's sections, of which the last is the plan's own. A small graph has empty
 * sections. The plan must be on the CPU, and its source a variant.
 */
lw_status lw_find_cuts(const lw_plan *plan, lw_pool *pool, lw_cut out[LW_MOST_SECTIONS],
                       lw_error *err);

/* Whether a unit can be handed over from one to the other. */
bool lw_cuts_agree(const lw_cut *a, const lw_cut *b);

/* The room for one of a cut's values, while it is handed over. */
static inline size_t lw_handover_bytes(const lw_value *value)
{
    return lw_round_up(value->quantisation ? lw_value_count(value) * sizeof(float)
                                           : lw_value_bytes(value),
                       LW_CACHE_LINE);
}

#endif
