#include "cli/run/timeline.h"

#include <math.h>
#include <stdlib.h>

/* Some more than a chart has pixels. */
enum { MOST_MOMENTS = 2048 };

static moment worse_of(moment a, moment b)
{
    if (a.missed != b.missed)
        return a.missed ? a : b;
    return (!a.missed && a.loss != b.loss && !isnan(a.loss) ? a.loss > b.loss : a.ms > b.ms) ? a
                                                                                             : b;
}

lw_status add_to_timeline(timeline *t, const lw_report *report, lw_error *err)
{
    const moment own = {report->batch,
                        report->config,
                        report->ms,
                        report->deadline_ms > 0 ? report->deadline_ms : NAN,
                        report->clock_hz > 0 ? report->clock_hz / 1e6 : NAN,
                        report->expected_loss,
                        report->celsius,
                        report->energy_mj,
                        report->cause,
                        report->missed};
    if (!t->moments && !(t->moments = calloc(MOST_MOMENTS, sizeof own)))
        return lw_out_of_memory(err);
    if (t->batches >> t->halvings == MOST_MOMENTS) {
        t->count /= 2;
        t->halvings++;
        for (size_t i = 0; i < t->count; i++)
            t->moments[i] = worse_of(t->moments[2 * i], t->moments[2 * i + 1]);
    }
    const size_t place = t->batches++ >> t->halvings;
    t->moments[place] = place < t->count ? worse_of(t->moments[place], own) : own;
    t->count = place + 1;
    t->handovers += report->route_length > 1 || report->restarted;
    t->clock_disagreed |= report->clock_disagrees;
    return LW_OK;
}

void release_timeline(timeline *t)
{
    free(t->moments);
}
