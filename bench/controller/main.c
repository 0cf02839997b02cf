/* Every policy against the oracle, in seeded virtual time, as Markdown tables. */
#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "bench/controller/contest.h"

static const char *const policies[] = {"deadline", "adjust_pr", "adjust",      "base",
                                       "iterate",  "slowdown",  "slowdown_pr", "rand"};

static lw_status print_table(contest c, lw_error *err)
{
    printf("\nBatch %zu, in %zu %s: percent late / points lost beyond the oracle / batches "
           "until back on the baseline\n\n| Simulated trace |",
           c.batch, c.sections ? c.sections : c.batch / c.round,
           c.sections ? "sections" : "round(s)");
    for (size_t i = 0; i < LW_COUNT(policies); i++)
        printf(" `%s` |", policies[i]);
    for (size_t i = 0; i <= LW_COUNT(policies); i++)
        fputs(i ? "-|" : "\n|-|", stdout);
    double deciding_us = 0;
    for (c.world = worlds; c.world->name; c.world++) {
        printf("\n| %s |", c.world->name);
        for (size_t i = 0; i < LW_COUNT(policies); i++) {
            standing s;
            LW_TRY(lw_policy_named(policies[i], &c.policy, err));
            LW_TRY(hold_contest(&c, &s, err));
            printf(" %.1f / %.2f / %zu |", 100 * s.missed, s.excess_loss, s.slowest_return);
            deciding_us = i == 0 ? LW_MAX(deciding_us, s.deciding_us) : deciding_us;
        }
    }
    printf("\n\n`deadline` took at most %.1f us of real time to decide a batch.\n", deciding_us);
    return LW_OK;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: controller-benchmark CONFIG\n", stderr);
        return 2;
    }
    lw_error err;
    lw_config_file *front = NULL;
    lw_status status = lw_config_load(argv[1], &front, &err);
    const contest shapes[] = {{.batch = 64, .round = 8},
                              {.batch = 1, .round = 1, .sections = LW_MOST_SECTIONS},
                              {.batch = 1, .round = 1}};
    for (size_t i = 0; status == LW_OK && i < LW_COUNT(shapes); i++) {
        contest c = shapes[i];
        c.front = front;
        c.batches = 1400;
        c.seeds = 10;
        status = print_table(c, &err);
    }
    if (status != LW_OK)
        fprintf(stderr, "%s\n", err.message);
    lw_config_destroy(front);
    return status != LW_OK;
}
