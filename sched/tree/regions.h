/* The parts of regions that the balancer also uses. */
#ifndef LW_SCHED_TREE_REGIONS_H
#define LW_SCHED_TREE_REGIONS_H

#include "leeway/regions.h"
#include "sched/tree/tree.h"

static inline bool lw_is_free(const lw_tree_node *leaf)
{
    return !leaf->is_acquired && !leaf->is_working;
}

/* Picks the body's CPU, GPU or accelerator function for the leaf. Fails if it is NULL. */
lw_status lw_body_for(const lw_body *body, const lw_tree_node *leaf, lw_share_fn **out,
                      lw_error *err);

#endif
