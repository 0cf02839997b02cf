/* Finding out why a batch left the first config, or was late. */
#ifndef LW_CONTROLLER_LOOP_CAUSES_H
#define LW_CONTROLLER_LOOP_CAUSES_H

#include "controller/loop/control.h"

/* Fills in the report's cause, and whether the front is too narrow or the clock file wrong. */
void lw_explain_batch(lw_control *control);

#endif
