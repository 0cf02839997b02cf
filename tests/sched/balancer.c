/* The balancer's arithmetic, and its calls on made-up devices. */
#include "leeway/balancer.h"

#include <math.h>

#include "sched/speeds.h"
#include "tests/sched/fake_devices.h"

static void shares_follow_the_measured_rates(void **state)
{
    (void)state;
    static const double rates[][2] = {{1, 3}, {1, 3}, {1, 2}, {4, 1}, {1, 1}};
    static const uint64_t expected[][2] = {{32, 32}, {16, 48}, {16, 48}, {20, 44}, {43, 21}};
    lw_pool pool = {0};
    lw_speeds speeds;
    uint64_t shares[3];
    assert_true(lw_speeds_start(&speeds, &pool, 2));
    for (size_t call = 0; call < LW_COUNT(rates); call++) {
        lw_speeds_share_granules(speeds, 64, shares);
        assert_memory_equal(shares, expected[call], sizeof expected[call]);
        lw_speeds_observe(speeds, rates[call]);
    }
    assert_true(lw_speeds_start(&speeds, &pool, 3));
    lw_speeds_share_granules(speeds, 10, shares);
    assert_memory_equal(shares, ((uint64_t[]){4, 3, 3}), sizeof shares);
    lw_speeds_observe(speeds, (double[]){1, 1, 100});
    lw_speeds_share_granules(speeds, 10, shares);
    assert_memory_equal(shares, ((uint64_t[]){1, 1, 8}), sizeof shares);
    lw_pool_release(&pool);
}

static void a_slow_device_gets_nothing_until_it_is_tried_again(void **state)
{
    (void)state;
    lw_pool pool = {0};
    lw_speeds speeds;
    uint64_t shares[2];
    assert_true(lw_speeds_start(&speeds, &pool, 2));
    lw_speeds_observe_ratios(speeds, (double[]){1000, 50});
    int idle_calls = -1;
    do {
        lw_speeds_share_by_finish(speeds, 8, shares);
        lw_speeds_observe_ratios(speeds, (double[]){7, 0});
        assert_int_equal(shares[0] + shares[1], 8);
    } while (++idle_calls < 1000 && shares[1] == 0);
    assert_in_range(idle_calls, 20, 100);
    lw_pool_release(&pool);
}

static const char *workers_for(lw_devices *tree, lw_balancer_options options)
{
    lw_balancer *balancer = NULL;
    const char *text = "";
    if (lw_balancer_create(tree, &options, &balancer, &last_error) != LW_OK)
        return last_error.message;
    for (size_t i = 0; lw_balancer_worker(balancer, i); i++)
        text = test_text("%s%s%s", text, i ? " " : "", lw_balancer_worker(balancer, i)->name);
    lw_balancer_destroy(balancer);
    return text;
}

static lw_balancer_options choice(unsigned mask, int index, int clones, int most)
{
    return (lw_balancer_options){sizeof(lw_balancer_options), mask, index, clones, most, false};
}

static void devices_are_chosen_by_mask_index_and_clones(void **state)
{
    (void)state;
    lw_devices *tree = open_tree("auto", "core:5 pu:1", 3);
    assert_string_equal(workers_for(tree, choice(7, -1, 2, 100)),
                        "gpu0 gpu1 accelerator0 core0 core1 gpu0 accelerator0");
    assert_string_equal(workers_for(tree, choice(LW_USE_CPUS, -1, 2, 3)), "core0 core1 core2");
    assert_string_equal(workers_for(tree, choice(5, 2, 2, 100)), "accelerator0 accelerator0");
    assert_non_null(
        strstr(workers_for(tree, choice(LW_USE_GPUS, 2, 1, 100)), "the index 2 finds none"));
    lw_devices_close(tree);
}

enum { OFFSET = 7, ITEMS = 120, WIDTH = 3 };

/* out = in * factor + table[0], and the worker's state counts its items. */
static void scale(const lw_share *share)
{
    const int *factor = share->data[0];
    const int *table = share->data[1];
    const int *in = share->data[2];
    int *out = share->data[3];
    int64_t *count = share->data[4];
    for (int64_t i = share->first * WIDTH; i < (share->first + share->count) * WIDTH; i++)
        out[i] = in[i] * *factor + *table;
    *count += share->count;
    ((int64_t *)share->context)[share->worker] = *count;
}

static void a_chain_does_each_item_once_on_any_devices(void **state)
{
    (void)state;
    lw_devices *tree = open_tree("auto", "core:5 pu:1", 3);
    for (int variant = 0; variant < 4; variant++) {
        lw_balancer_options options = choice(LW_USE_ALL, -1, 2, 100);
        options.gpu_shares_ram = variant & 1;
        lw_balancer *balancer = NULL;
        assert_ok(lw_balancer_create(tree, &options, &balancer, &last_error));
        int *values[3];
        for (int k = 0; k < 3; k++)
            values[k] = test_alloc((OFFSET + ITEMS + 1) * WIDTH, sizeof(int));
        int factors[] = {2, 5};
        int table[1000] = {0};
        int64_t start = 0;
        int64_t counted[7] = {0};
        lw_argument arguments[2][5];
        lw_balanced_kernel kernels[2];
        for (int k = 0; k < 2; k++) {
            memcpy(arguments[k],
                   (lw_argument[]){{LW_SCALAR, &factors[k], 0, 0},
                                   {LW_WHOLE_INPUT, table, sizeof table, 0},
                                   {LW_SLICED_INPUT, values[k], WIDTH * sizeof(int), 0},
                                   {LW_SLICED_OUTPUT, values[k + 1], WIDTH * sizeof(int), 0},
                                   {LW_STATE, &start, sizeof start, 0}},
                   sizeof *arguments);
            kernels[k] =
                (lw_balanced_kernel){"scale", {scale, scale, scale}, counted, arguments[k], 5};
        }
        const lw_balanced_call call = {sizeof call, kernels,      2,  OFFSET, ITEMS,
                                       4,           variant >= 2, 16, NULL,   NULL};
        for (int pass = 1; pass <= 4; pass++) {
            double ratios[7];
            table[0] = pass / 4;
            arguments[0][1].version = arguments[1][1].version = (uint64_t)table[0];
            for (int i = 0; i < (OFFSET + ITEMS) * WIDTH; i++)
                values[0][i] = i * pass;
            copied_bytes = 0;
            assert_ok(lw_balancer_run(balancer, &call, ratios, &last_error));
            for (int i = 0; i < (OFFSET + ITEMS + 1) * WIDTH; i++)
                assert_int_equal(values[2][i], i >= OFFSET * WIDTH && i < (OFFSET + ITEMS) * WIDTH
                                                   ? 10 * i * pass + 6 * table[0]
                                                   : 0);
            for (int w = 1; w < 7; w++)
                ratios[0] += ratios[w];
            int64_t all = 0;
            for (int w = 0; w < 7; w++)
                all += counted[w];
            assert_true(fabs(ratios[0] - 1) < 1e-9 && all == 2 * ITEMS * pass && start == 0);
            assert_true(call.dynamic ||
                        (copied_bytes > 2 * sizeof table) == (pass == 1 || pass == 4));
        }
        lw_balancer_destroy(balancer);
        assert_int_equal(live_blocks, 0);
    }
    lw_devices_close(tree);
}

static void calls_that_cannot_be_shared_are_refused(void **state)
{
    (void)state;
    lw_devices *tree = open_tree("auto", "core:3 pu:1", 1);
    lw_balancer *balancer = NULL;
    assert_ok(lw_balancer_create(tree, NULL, &balancer, &last_error));
    lw_balanced_kernel kernel = {
        "k", {scale, NULL, NULL}, NULL, &(lw_argument){LW_WHOLE_OUTPUT, &kernel, 8, 0}, 1};
    lw_balanced_call call = {sizeof call, &kernel, 1, 0, 10, 4, false, 0, NULL, NULL};
    assert_refused(lw_balancer_run(balancer, &call, NULL, &last_error), LW_INVALID, "must divide");
    call.items = 8;
    assert_refused(lw_balancer_run(balancer, &call, NULL, &last_error), LW_INVALID, "too few");
    call.items = 12;
    assert_refused(lw_balancer_run(balancer, &call, NULL, &last_error), LW_INVALID,
                   "no function for the GPU");
    kernel.body.gpu = scale;
    assert_refused(lw_balancer_run(balancer, &call, NULL, &last_error), LW_INVALID, "whole output");
    lw_balancer_destroy(balancer);
    lw_devices_close(tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_follow_the_measured_rates),
        cmocka_unit_test(a_slow_device_gets_nothing_until_it_is_tried_again),
        cmocka_unit_test(devices_are_chosen_by_mask_index_and_clones),
        cmocka_unit_test(a_chain_does_each_item_once_on_any_devices),
        cmocka_unit_test(calls_that_cannot_be_shared_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
