/* Each sample's boxes, as a line of JSON. */
#ifndef LW_CLI_RUN_DETECTIONS_H
#define LW_CLI_RUN_DETECTIONS_H

#include "cli/run/classes.h"
#include "cli/run/feeds.h"

/* For the batch that the session has just run, which began with sample `first`. */
lw_status print_detections(const lw_session *session, const run_settings *settings,
                           const feeds *inputs, class_names names, size_t first, lw_error *err);

#endif
