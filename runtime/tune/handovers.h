/* Measuring what a sample loses when one config hands it over to another at a cut. */
#ifndef LW_RUNTIME_TUNE_HANDOVERS_H
#define LW_RUNTIME_TUNE_HANDOVERS_H

#include "runtime/tune/tuning_session.h"

/* The part of the tuning's time limit that is kept for them. */
double lw_handover_seconds(const lw_tuning_session *tuning);

/*
 * Replaces the handovers of the file's configs, which have these recipes and their names. There are
 * too many to measure all, so it takes one cut of each pair first. At other batches than 1 it
 * leaves them as they are.
 */
lw_status lw_measure_handovers(lw_tuning_session *tuning, const lw_recipe *recipes,
                               lw_unit_range range, lw_config_file *file, lw_error *err);

#endif
