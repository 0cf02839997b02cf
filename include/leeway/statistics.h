/** Totals over a session's batches. Any thread may call these functions, also during a batch. */
#ifndef LEEWAY_STATISTICS_H
#define LEEWAY_STATISTICS_H

#include "leeway/session.h"

/** Start from LW_STATISTICS_INIT, which keeps a program valid when fields are added. */
typedef struct lw_statistics {
    size_t size;
    /** Optional: your own arrays, with an entry for each config, to get its samples and time. */
    uint64_t *config_samples;
    double *config_ms;

    uint64_t batches, samples, missed;
    uint64_t stale; /**< Requests that were refused. They do not count as batches. */
    /**
     * Of the reports' `ms`; NaN before the first batch. The percentiles are exact for up to 1,024
     * batches, and within 0.07% for more.
     */
    double mean_ms, median_ms, p90_ms, p99_ms, p999_ms, max_ms;
    double expected_loss; /**< The mean over the samples. */

    /** Optional: your own arrays, with an entry for each of a report's leaves and ranks. */
    double *leaf_samples, *rank_samples;
    uint64_t with_deadline, over_budget; /**< Numbers of batches. */
    uint64_t redone;                     /**< Samples that "refine" ran again. */
    double working_ms;                   /**< The sum of the reports' `ms`, less their waits. */
    double promise_ms, promise_mj;       /**< The sums of the reports' own. */
    uint64_t metered;                    /**< The batches whose energy is known. */
    double mean_energy_mj;               /**< Over those; NaN if there are none. */
    const char *energy_source;           /**< That of the last of those, or NULL. */
    bool energy_is_estimate;             /**< For any of those. */
    /** By lw_cause: the batches that were late, and those that left the first config in time. */
    uint64_t missed_by[LW_MOST_CAUSES], switched_by[LW_MOST_CAUSES];
} lw_statistics;

#define LW_STATISTICS_INIT                                                                       \
    {                                                                                            \
        sizeof(lw_statistics), NULL, NULL, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, 0, 0, 0, \
            0, 0, 0, 0, 0, NULL, false, {0},                                                     \
        {                                                                                        \
            0                                                                                    \
        }                                                                                        \
    }

/** Get the totals since the session began, or since they were last reset. */
LW_API lw_status lw_session_statistics(lw_session *session, lw_statistics *inout, lw_error *err);

LW_API void lw_session_reset_statistics(lw_session *session);

/** The totals in Prometheus's text format. Release `*out` with free(). LW_OK or LW_NO_MEMORY. */
LW_API lw_status lw_session_metrics(lw_session *session, char **out, lw_error *err);

#endif
