#include "sched/threads/turns.h"

#include "base/timing.h"

void lw_turns_init(lw_turns *turns)
{
    *turns = (lw_turns){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, false, 0};
}

void lw_turns_destroy(lw_turns *turns)
{
    pthread_cond_destroy(&turns->changed);
    pthread_mutex_destroy(&turns->lock);
}

/*
 * Under the lock. Linux often wakes a waiter on the CPU of the thread that has finished, which
 * would then wait a whole time slice with its result in hand. So that one gets a moment to return.
 */
static double wait_in_line(lw_turns *turns, double due)
{
    const double grace = 1e-4;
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
    if (turns->given_up_at > start) {
        const double end = turns->given_up_at + grace;
        pthread_mutex_unlock(&turns->lock);
        lw_sleep_until(end);
        pthread_mutex_lock(&turns->lock);
    }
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
    turns->given_up_at = lw_now();
    pthread_mutex_unlock(&turns->lock);
    pthread_cond_broadcast(&turns->changed);
}
