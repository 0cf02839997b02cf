#include "base/team.h"

static void run_in_order(const lw_team *self, size_t count, lw_task_fn *task, void *context)
{
    (void)self;
    for (size_t i = 0; i < count; i++)
        task(context, i, 0);
}

const lw_team lw_serial_team = {.size = 1, .run = run_in_order};
