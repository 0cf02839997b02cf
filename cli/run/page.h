/* A run as one page. */
#ifndef LW_CLI_RUN_PAGE_H
#define LW_CLI_RUN_PAGE_H

#include "cli/run/settings.h"
#include "cli/run/timeline.h"

/* The session must have run a batch. `configs` may be NULL. */
lw_status write_run_page(const timeline *t, lw_session *session, const lw_config_file *configs,
                         const run_settings *settings, lw_error *err);

#endif
