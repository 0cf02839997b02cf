/* Threads that take turns on some cores, earliest deadline first. */
#ifndef LW_SCHED_THREADS_TURNS_H
#define LW_SCHED_THREADS_TURNS_H

#include <pthread.h>
#include <stdbool.h>

typedef struct lw_turn_waiter {
    struct lw_turn_waiter *next;
    double due;
} lw_turn_waiter;

typedef struct lw_turns {
    pthread_mutex_t lock; /* its owner may guard more with it */
    pthread_cond_t changed;
    lw_turn_waiter *waiters; /* by deadline, and then by arrival */
    bool is_taken;
    double given_up_at;
} lw_turns;

void lw_turns_init(lw_turns *turns);
void lw_turns_destroy(lw_turns *turns);

/* Waits for a turn, and returns the seconds waited. */
double lw_turns_take(lw_turns *turns, double due);

/* For the thread whose turn it is: lets those with an earlier deadline go first. Returns as above.
 */
double lw_turns_yield(lw_turns *turns, double due);

void lw_turns_give_up(lw_turns *turns);

#endif
