/* Fixed levels for the layers' outputs, from the values that they take on samples. */
#ifndef LW_RUNTIME_TUNE_CALIBRATION_H
#define LW_RUNTIME_TUNE_CALIBRATION_H

#include "runtime/tune/stepper.h"

/* `levels` gets a number of the knob `levels` for each layer, or 0 for one that cannot have it. */
lw_status lw_calibrate_levels(lw_stepper *stepper, const lw_tuning_session *tuning,
                              lw_unit_range range, int *levels, lw_error *err);

/* Gives their levels to the layers whose outputs an int8 layer of the variant reads. Returns how
 * many. */
size_t lw_set_levels_where_they_pay(const lw_variant_plan *variant, const int *levels,
                                    lw_recipe *recipe);

#endif
