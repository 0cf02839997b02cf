#include "sched/threads/turns.h"

#include "base/timing.h"

void lw_turns_init(lw_turns *turns)
{
    *turns = (lw_turns){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, false};
}

void lw_turns_destroy(lw_turns *turns)
{
    pthread_cond_destroy(&turns->changed);
    pthread_mutex_destroy(&turns->lock);
}

/* Under the lock. */
static double wait_in_line(lw_turns *turns, double due)
{
    const double start = lw_now();
    lw_turn_waiter **place = &turns->waiters;
    while (*place && (*place)->due <= due)
        place = &(*place)->next;
    lw_turn_waiter own = {*place, due};
    *place = &own;
    while (turns->is_taken || turns->waiters != &own)
        pthread_cond_wait(&turns->changed, &turns->lock);
    turns->waiters = own.next;
    turns->is_taken = true;
    return lw_now() - start;
}

double lw_turns_take(lw_turns *turns, double due)
{
    pthread_mutex_lock(&turns->lock);
    const double waited = wait_in_line(turns, due);
    pthread_mutex_unlock(&turns->lock);
    return waited;
}

double lw_turns_yield(lw_turns *turns, double due)
{
    double waited = 0;
    pthread_mutex_lock(&turns->lock);
    if (turns->waiters && turns->waiters->due < due) {
        turns->is_taken = false;
        pthread_cond_broadcast(&turns->changed);
        waited = wait_in_line(turns, due);
    }
    pthread_mutex_unlock(&turns->lock);
    return waited;
}

void lw_turns_give_up(lw_turns *turns)
{
    pthread_mutex_lock(&turns->lock);
    turns->is_taken = false;
    pthread_cond_broadcast(&turns->changed);
    pthread_mutex_unlock(&turns->lock);
}
