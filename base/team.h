/* A team is a parallel-for over some cores. Kernels are handed one, and never start threads. */
#ifndef LW_BASE_TEAM_H
#define LW_BASE_TEAM_H

#include <stdbool.h>
#include <stddef.h>

/* `worker` is below the team's size, and no two tasks run on one worker at a time. */
typedef void lw_task_fn(void *context, size_t task, int worker);

typedef struct lw_team {
    int size;
    /* Runs tasks 0 to count - 1, in any order, and returns when all are done. */
    void (*run)(const struct lw_team *self, size_t count, lw_task_fn *task, void *context);
    /* Workers that recently lost their CPU: a hint to make fewer tasks. Constant in run(). */
    int absent;
    bool is_uneven; /* some worker is slow: likewise a hint, to make several tasks for each */
} lw_team;

/* Runs every task on the calling thread. */
extern const lw_team lw_serial_team;

#endif
