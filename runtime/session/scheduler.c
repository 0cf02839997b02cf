/* Sessions that take turns on the same cores. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/timing.h"
#include "runtime/session/session.h"
#include "sched/threads/turns.h"

/* Work without a deadline waits this long for each part, so that busy sessions cannot starve it. */
static const double patience = 0.1;

struct lw_scheduler {
    lw_turns turns; /* its lock also guards the demands */
    lw_demand *demands;
    atomic_size_t references;
    pid_t process;
};

lw_status lw_scheduler_create(lw_scheduler **out, lw_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return lw_out_of_memory(err);
    lw_turns_init(&(*out)->turns);
    (*out)->references = 1;
    (*out)->process = getpid();
    return LW_OK;
}

void lw_scheduler_destroy(lw_scheduler *scheduler)
{
    if (!scheduler || atomic_fetch_sub(&scheduler->references, 1) > 1)
        return;
    if (scheduler->process == getpid())
        lw_turns_destroy(&scheduler->turns);
    free(scheduler);
}

/* A forked child lacks the thread whose turn it was, so there each session runs alone. */
static lw_scheduler *scheduler_of(const lw_session *session)
{
    lw_scheduler *scheduler = session->options.scheduler;
    return session->turn.is_member && scheduler->process == getpid() ? scheduler : NULL;
}

lw_status lw_session_join_scheduler(lw_session *session, lw_error *err)
{
    const lw_session_options *options = &session->options;
    lw_demand *demand = &session->turn.demand;
    if (!(options->weight >= 0 && isfinite(options->weight)))
        return lw_fail(err, LW_INVALID, "a weight is a positive number, not %g", options->weight);
    if (!options->scheduler)
        return LW_OK;
    if (options->cluster)
        return lw_fail(err, LW_UNSUPPORTED, "ranks cannot take turns under a scheduler");
    demand->weight = options->weight > 0 ? options->weight : 1;
    demand->options = lw_pool_alloc(&session->pool, session->config_count, sizeof *demand->options);
    if (!demand->options)
        return lw_out_of_memory(err);
    options->scheduler->references++;
    session->turn.is_member = true;
    lw_scheduler *scheduler = scheduler_of(session);
    if (scheduler) {
        pthread_mutex_lock(&scheduler->turns.lock);
        demand->next = scheduler->demands;
        scheduler->demands = demand;
        pthread_mutex_unlock(&scheduler->turns.lock);
    }
    return LW_OK;
}

void lw_session_leave_scheduler(lw_session *session)
{
    lw_scheduler *scheduler = scheduler_of(session);
    if (scheduler) {
        pthread_mutex_lock(&scheduler->turns.lock);
        lw_demand **link = &scheduler->demands;
        while (*link != &session->turn.demand)
            link = &(*link)->next;
        *link = (*link)->next;
        pthread_mutex_unlock(&scheduler->turns.lock);
    }
    lw_scheduler_destroy(session->turn.is_member ? session->options.scheduler : NULL);
}

/* A session that cannot choose has one option, which takes as long as its last batch did. */
static size_t list_options(const lw_batch *batch, lw_candidate *out)
{
    lw_session *session = batch->session;
    if (lw_control_decides(&session->control))
        return lw_control_list_options(&session->control, batch->run.units, out);
    *out = (lw_candidate){.seconds = session->turn.unit_seconds * (double)batch->run.units};
    return 1;
}

static double due_of(const lw_session *session)
{
    return session->control.batch.has_deadline ? session->turn.demand.due : lw_now() + patience;
}

void lw_batch_take_turn(lw_batch *batch)
{
    lw_session *session = batch->session;
    lw_scheduler *scheduler = scheduler_of(session);
    lw_batch_state *state = &session->control.batch;
    lw_demand *demand = &session->turn.demand;
    if (!scheduler)
        return;
    const double ready = state->start.time - state->waited_ms / 1e3;
    pthread_mutex_lock(&scheduler->turns.lock);
    demand->option_count = state->has_deadline ? list_options(batch, demand->options) : 0;
    demand->clock_hz = state->start.clock.expected_hz;
    if (state->has_deadline) {
        lw_demand_arrive(demand, ready, ready + state->deadline_ms / 1e3);
        lw_allot(scheduler->demands, demand, lw_now());
    }
    pthread_mutex_unlock(&scheduler->turns.lock);
    state->turns_waited += lw_turns_take(&scheduler->turns, due_of(session));
}

static double share_of_sections(const lw_session *session, size_t first)
{
    const lw_control *control = &session->control;
    double share = 0;
    for (size_t i = first; i < LW_MOST_SECTIONS; i++)
        share += control->in_sections ? session->sections[control->batch.config][i].share
                                      : 1.0 / LW_MOST_SECTIONS;
    return share;
}

double lw_batch_yield(lw_batch *batch, size_t units_left, size_t section)
{
    lw_session *session = batch->session;
    lw_scheduler *scheduler = scheduler_of(session);
    lw_batch_state *state = &session->control.batch;
    lw_demand *demand = &session->turn.demand;
    if (!scheduler)
        return 0;
    pthread_mutex_lock(&scheduler->turns.lock);
    demand->share_left = section > 0 ? fmax(share_of_sections(session, section), 1e-6)
                                     : (double)units_left / (double)batch->run.units;
    for (size_t i = 0; section > 0 && state->has_decided && i < demand->option_count; i++)
        demand->begun =
            demand->options[i].config == state->config ? &demand->options[i] : demand->begun;
    pthread_mutex_unlock(&scheduler->turns.lock);
    const double waited = lw_turns_yield(&scheduler->turns, due_of(session));
    state->turns_waited += waited;
    pthread_mutex_lock(&scheduler->turns.lock);
    const double now = lw_now();
    if (state->has_deadline)
        state->withheld = demand->due - now - lw_time_left_for(scheduler->demands, demand, now);
    pthread_mutex_unlock(&scheduler->turns.lock);
    return waited;
}

void lw_batch_end_turn(lw_batch *batch)
{
    lw_session *session = batch->session;
    lw_scheduler *scheduler = scheduler_of(session);
    const lw_batch_state *state = &session->control.batch;
    if (!scheduler)
        return;
    session->turn.unit_seconds =
        (lw_now() - state->start.time - state->turns_waited) / (double)batch->run.units;
    pthread_mutex_lock(&scheduler->turns.lock);
    session->turn.demand.share_left = 0;
    session->turn.demand.finished = lw_now();
    pthread_mutex_unlock(&scheduler->turns.lock);
    lw_turns_give_up(&scheduler->turns);
}

void lw_session_take_idle_turn(lw_session *session)
{
    if (scheduler_of(session))
        lw_turns_take(&session->options.scheduler->turns, lw_now() + patience);
}

void lw_session_end_idle_turn(lw_session *session)
{
    if (scheduler_of(session))
        lw_turns_give_up(&session->options.scheduler->turns);
}
