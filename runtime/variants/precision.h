/* A recipe from nothing but a number format, for users who have not tuned. */
#ifndef LW_RUNTIME_VARIANTS_PRECISION_H
#define LW_RUNTIME_VARIANTS_PRECISION_H

#include "runtime/variants/recipe.h"

/* NULL is fp32. */
lw_status lw_parse_precision(const char *name, lw_precision *out, lw_error *err);

void lw_set_precision_throughout(const lw_network *network, lw_recipe *recipe,
                                 lw_precision precision);

/* Layers that do not suit int8 get int16. `has_full_int8`: the CPU sums int8 in 32 bits. */
void lw_set_precision_where_it_pays(const lw_network *network, lw_recipe *recipe,
                                    lw_precision precision, bool has_full_int8);

/* A ReLU6 bounds its values, so they can pass to the next layer as bytes without calibration. */
void lw_set_levels_of_clamps(const lw_network *network, lw_recipe *recipe);

#endif
