/* The balancer on PoCL: two unequal sub-devices, beside a CPU worker. */
#include <stdlib.h>
#include <string.h>

#include "leeway/leeway.h"
#include "tests/support/support.h"

enum { OFFSET = 5, ITEMS = 64 * 40, WIDTH = 2, WORKERS = 5 };

static const char source[] =
    "__kernel void scale(int factor, __constant int *table, __global const int *in,\n"
    "                    __global int *out, __global int *visits) {\n"
    "    const size_t i = get_global_id(0);\n"
    "    out[WIDTH * i] = in[WIDTH * i] * factor + table[i % 3];\n"
    "    out[WIDTH * i + 1] = i == 5 ? ++*visits : 1000;\n"
    "}\n";

static void scale(const lw_share *share)
{
    const int *table = share->data[1];
    const int *in = share->data[2];
    int *out = share->data[3];
    for (int64_t i = share->first; i < share->first + share->count; i++) {
        out[WIDTH * i] = in[WIDTH * i] * *(const int *)share->data[0] + table[i % 3];
        out[WIDTH * i + 1] = 2000;
    }
}

static const char *tree_file(int fast_cores)
{
    const char *text = test_text("loctype;name,two;kind,OpenCL;num_cores,%d\n"
                                 "loctype;name,one;kind,opencl;num_cores,1\n"
                                 "loctype;name,core;kind,x64;num_cores,1\n"
                                 "location;name,top;type,virtual\nlocation;name,fast;type,two\n"
                                 "location;name,slow;type,one\nlocation;name,host;type,core\n"
                                 "hierarchy;children,+,host,fast,slow;parent,top\n",
                                 fast_cores);
    return write_scratch_file("tree", text, strlen(text));
}

static lw_devices *tree;
static lw_balancer *balancer;

static int open_balancer(void **state)
{
    (void)state;
    lw_balancer_options options = LW_BALANCER_OPTIONS_INIT;
    options.clones = 2;
    assert_ok(lw_devices_open(tree_file(2), &tree, &last_error));
    assert_ok(lw_balancer_create(tree, &options, &balancer, &last_error));
    return 0;
}

static int close_balancer(void **state)
{
    (void)state;
    lw_balancer_destroy(balancer);
    lw_devices_close(tree);
    return 0;
}

static int values[3][(OFFSET + ITEMS + 1) * WIDTH];
static int factors[] = {2, 5}, table[3], no_visits;
static lw_argument arguments[2][5];
static lw_balanced_kernel kernels[2];

static lw_balanced_call chain_of_two(void)
{
    for (int k = 0; k < 2; k++) {
        memcpy(arguments[k],
               (lw_argument[]){{LW_SCALAR, &factors[k], sizeof(int), 0},
                               {LW_WHOLE_INPUT, table, sizeof table, 0},
                               {LW_SLICED_INPUT, values[k], WIDTH * sizeof(int), 0},
                               {LW_SLICED_OUTPUT, values[k + 1], WIDTH * sizeof(int), 0},
                               {LW_STATE, &no_visits, sizeof no_visits, 0}},
               sizeof *arguments);
        kernels[k] = (lw_balanced_kernel){"scale", {.cpu = scale}, NULL, arguments[k], 5};
    }
    return (lw_balanced_call){
        sizeof(lw_balanced_call), kernels, 2, OFFSET, ITEMS, 64, false, 128, source, "-DWIDTH=2"};
}

static void a_chain_runs_on_sub_devices_and_the_cpu(void **state)
{
    (void)state;
    const char *const names[WORKERS] = {"fast", "slow", "host", "fast", "slow"};
    for (size_t i = 0; i < WORKERS; i++) {
        assert_string_equal(lw_balancer_worker(balancer, i)->name, names[i]);
        assert_int_equal(lw_balancer_worker(balancer, i)->device >= 0, i != 2);
    }
    lw_balanced_call call = chain_of_two();
    for (int pass = 1; pass <= 6; pass++) {
        double ratios[WORKERS];
        call.dynamic = pass > 4;
        arguments[0][1].version = arguments[1][1].version = (uint64_t)(table[1] = pass / 2);
        for (size_t i = 0; i < LW_COUNT(values[0]); i++)
            values[0][i] = (int)i * pass;
        assert_ok(lw_balancer_run(balancer, &call, ratios, &last_error));
        size_t on_the_cpu = 0;
        for (size_t i = 0; i <= OFFSET + ITEMS; i++) {
            const bool is_inside = i >= OFFSET && i < OFFSET + ITEMS;
            assert_int_equal(values[2][WIDTH * i],
                             is_inside ? 10 * values[0][WIDTH * i] + 6 * table[i % 3] : 0);
            on_the_cpu += values[2][WIDTH * i + 1] == 2000;
        }
        if (call.dynamic)
            continue;
        assert_int_equal(on_the_cpu, (size_t)(ratios[2] * ITEMS + 1e-6));
        assert_int_equal(values[2][WIDTH * OFFSET + 1], 2 * pass); /* the state has stayed */
    }
    assert_int_equal(no_visits, 0);
}

static void expect_refusal(const lw_balanced_call *call, const char *words)
{
    assert_refused(lw_balancer_run(balancer, call, NULL, &last_error), LW_INVALID, words);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    lw_balanced_call call = chain_of_two();
    call.opencl_options = NULL;
    expect_refusal(&call, "undeclared identifier 'WIDTH'");
    call.opencl_source = NULL;
    expect_refusal(&call, "kernel 0: fast: the call has no OpenCL source");
    call = chain_of_two();
    kernels[1].name = "other";
    expect_refusal(&call, "kernel 1: fast: the OpenCL source has no kernel 'other'");
    kernels[0].argument_count = 4;
    expect_refusal(&call, "takes 5 argument(s)");
    call = chain_of_two();
    arguments[0][1].kind = LW_SCALAR;
    expect_refusal(&call, "argument 1 is a scalar on one side");
    arguments[0][0].bytes = 0;
    expect_refusal(&call, "argument 0 needs data of the size");
    lw_devices *other = NULL;
    assert_refused(lw_devices_open(tree_file(99), &other, &last_error), LW_INVALID,
                   "cannot be divided into 2");
}

static void devices_are_only_discovered_on_request(void **state)
{
    (void)state;
    for (int asks = 0; asks < 2; asks++) {
        lw_devices *found = NULL;
        assert_ok(lw_devices_open(asks ? "auto+opencl" : "auto", &found, &last_error));
        assert_int_equal(lw_devices_find(found, "accelerator0") != NULL, asks);
        lw_devices_close(found);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_runs_on_sub_devices_and_the_cpu),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(devices_are_only_discovered_on_request),
    };
    enter_scratch_folder();
    setenv("POCL_CACHE_DIR", test_text("%s.pocl", write_scratch_text("cache", "")), 1);
    setenv("POCL_MAX_PTHREAD_COUNT", "3", 1);
    return cmocka_run_group_tests(tests, open_balancer, close_balancer);
}
