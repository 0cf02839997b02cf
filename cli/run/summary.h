/* A run's figures, as text and as JSON. */
#ifndef LW_CLI_RUN_SUMMARY_H
#define LW_CLI_RUN_SUMMARY_H

#include "cli/run/settings.h"

/* What the summary shows besides the session's statistics. */
typedef struct run_figures {
    size_t correct;     /* samples whose top class is their label */
    size_t lost_lines;  /* of the log */
    double recomputed;  /* the sum over batches of their shares of tiles */
    size_t deferring;   /* batches that left changed tiles to later ones */
    double baseline_ms; /* 0 if it was not measured */
    json_t *answers;    /* for --top with --json; else NULL */
} run_figures;

json_t *batch_as_json(const lw_report *report, const run_settings *settings, size_t correct);

/* The session must have run a batch. */
lw_status print_summary(const run_figures *figures, lw_session *session,
                        const run_settings *settings, lw_error *err);

#endif
