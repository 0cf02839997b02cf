/*
 * A batch of one sample runs in sections, which end at cuts in the network. At a cut, a config can
 * hand the sample over to any other whose tensors agree there.
 */
#ifndef LW_CONTROLLER_POLICY_SECTIONS_H
#define LW_CONTROLLER_POLICY_SECTIONS_H

#include "controller/configs/config_file.h"

#define LW_MOST_SECTIONS 12

typedef struct lw_timed_section {
    double share;   /* of its config's time */
    size_t layers;  /* that are done at its end */
    size_t tensors; /* alive at its end: configs agree if this is equal, and not 0 */
} lw_timed_section;

typedef struct lw_sections {
    size_t count;                               /* for every config; 0 where batches run whole */
    lw_timed_section (*list)[LW_MOST_SECTIONS]; /* for each config of the file */
    const lw_config_file *file;                 /* optional: for the measured losses of handovers */
} lw_sections;

/* The configs that have worked on a sample, in order, since it last started over. */
typedef struct lw_route {
    size_t configs[LW_MOST_SECTIONS];
    size_t length;
    double loss; /* in points above the first config's */
    bool has_restarted;
} lw_route;

#endif
