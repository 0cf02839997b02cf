/* A GPU as a leaf of the location tree: its memory, unified memory, and several workers on it. */
#include <string.h>

#include "leeway/balancer.h"
#include "leeway/sparse.h"
#include "tests/support/support.h"

enum { ITEMS = 960, PAIR = 2 };

static lw_devices *open_tree(void)
{
    const char *path = write_scratch_text(
        "tree.txt", "loctype;name,core;kind,x64;num_cores,1\nloctype;name,card;kind,NVIDIA\n"
                    "loctype;name,shared;kind,Unified_Memory\nlocation;name,top;type,shared\n"
                    "location;name,cpu;type,core\nlocation;name,gpu;type,card\nhierarchy;children,+"
                    ",cpu,gpu;parent,top\n");
    lw_devices *tree = NULL;
    assert_ok(lw_devices_open(path, &tree, &last_error));
    assert_int_equal(lw_devices_find(tree, "gpu")->device, 0);
    return tree;
}

/* Swaps the two values of each item. A failure shows in the results. */
static void swap_pairs(const lw_share *share)
{
    lw_sparse_options options = LW_SPARSE_OPTIONS_INIT;
    options.element_bytes = sizeof(int32_t);
    options.pattern = (lw_pattern){(const int64_t[]){1, 0}, PAIR, PAIR};
    options.count = (size_t)share->count;
    options.device = share->leaf->device >= 0 ? "cuda" : "cpu";
    lw_sparse *sparse = NULL;
    if (lw_sparse_create(&options, &sparse, NULL) == LW_OK)
        lw_sparse_run(sparse, (int32_t *)share->data[0] + PAIR * share->first, PAIR * options.count,
                      (int32_t *)share->data[1] + PAIR * share->first, PAIR * options.count, NULL);
    lw_sparse_destroy(sparse);
}

static int32_t *counting(void)
{
    int32_t *values = test_alloc(PAIR * ITEMS, sizeof *values);
    for (int i = 0; i < PAIR * ITEMS; i++)
        values[i] = i;
    return values;
}

static void assert_swapped(const int32_t *values)
{
    for (int i = 0; i < PAIR * ITEMS; i++)
        assert_int_equal(values[i], i ^ 1);
}

static void a_region_works_on_either_kind_of_memory(void **state)
{
    (void)state;
    lw_devices *tree = open_tree();
    for (int is_unified = 0; is_unified < 2; is_unified++) {
        lw_variable_options options = LW_VARIABLE_OPTIONS_INIT;
        options.bytes = sizeof(int32_t) * PAIR * ITEMS;
        options.location = "cpu";
        lw_variable *variables[2];
        for (int i = 0; i < 2; i++) {
            assert_ok(lw_variable_create(tree, &options, &variables[i], &last_error));
            memcpy(lw_variable_data(variables[i]), counting(), options.bytes);
            assert_ok(lw_variable_move(variables[i], is_unified ? "top" : "gpu", &last_error));
        }
        lw_region region = LW_REGION_INIT;
        region.to = ITEMS;
        region.target = "gpu";
        region.variables = variables;
        region.variable_count = 2;
        region.body.gpu = swap_pairs;
        assert_ok(lw_region_start(tree, &region, &last_error));
        assert_ok(lw_devices_wait(tree, NULL, &last_error));
        if (!is_unified)
            assert_ok(lw_variable_move(variables[1], "cpu", &last_error));
        assert_swapped(lw_variable_data(variables[1]));
        lw_variable_destroy(variables[0]);
        lw_variable_destroy(variables[1]);
    }
    lw_devices_close(tree);
}

static void several_workers_share_a_gpu(void **state)
{
    (void)state;
    lw_devices *tree = open_tree();
    lw_balancer_options options = LW_BALANCER_OPTIONS_INIT;
    options.clones = 3;
    lw_balancer *balancer = NULL;
    assert_ok(lw_balancer_create(tree, &options, &balancer, &last_error));
    assert_int_equal(lw_balancer_worker(balancer, 0)->device, 0);
    for (int dynamic = 0; dynamic < 2; dynamic++) {
        const lw_argument arguments[] = {{LW_SLICED_INPUT, counting(), PAIR * sizeof(int32_t), 0},
                                         {LW_SLICED_OUTPUT, counting(), PAIR * sizeof(int32_t), 0}};
        const lw_balanced_kernel kernel = {
            "swap", {swap_pairs, swap_pairs, NULL}, NULL, arguments, 2};
        const lw_balanced_call call = {sizeof call, &kernel, 1, 0, ITEMS, 4, dynamic, .grain = 120};
        assert_ok(lw_balancer_run(balancer, &call, NULL, &last_error));
        assert_swapped(arguments[1].data);
    }
    lw_balancer_destroy(balancer);
    lw_devices_close(tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_region_works_on_either_kind_of_memory),
                                       cmocka_unit_test(several_workers_share_a_gpu)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
