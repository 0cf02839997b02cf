/* leeway spatter: gather and scatter bandwidth, with Spatter's flags, suites and output. */
#include <stdlib.h>

#include "base/arith.h"
#include "cli/spatter/measure.h"
#include "cli/spatter/report.h"
#include "cli/spatter/validate.h"

static lw_sparse_options options_for(const spatter_run *run, const suite_entry *entry)
{
    lw_sparse_options options = run->options.kernel;
    lw_pattern *patterns[LISTS] = {&options.pattern, &options.gather, &options.scatter};
    for (size_t i = 0; i < LISTS; i++)
        *patterns[i] =
            (lw_pattern){entry->lists[i].indices, entry->lists[i].length, entry->lists[i].delta};
    options.kernel = entry->kernel;
    options.count = (size_t)entry->count;
    options.wrap = (size_t)entry->wrap;
    options.block_threads = (unsigned)entry->local_work_size;
    return options;
}

// NOLINTNEXTLINE(misc-no-recursion): a discovered tree is shallow
static const lw_location *nth_gpu(const lw_location *location, size_t *skipped)
{
    const lw_location *found = location->device >= 0 && (*skipped)-- == 0 ? location : NULL;
    for (const lw_location *child = location->first_child; !found && child;
         child = child->next_sibling)
        found = nth_gpu(child, skipped);
    return found;
}

/* The ranks on one machine share its memory, and take its GPUs in turn. */
static lw_status choose_place(spatter_run *run, lw_error *err)
{
    buffer_place *place = &run->place;
    size_t neighbours = 1;
    LW_TRY(count_local_ranks(run->cluster, &neighbours, err));
    place->memory_bytes = run->machine.memory_bytes / neighbours;
    place->threads = run->options.kernel.threads;
    if (!run->options.kernel.device)
        return LW_OK;
    const size_t gpus = run->machine.gpu_count;
    if (gpus == 0)
        return lw_fail(err, LW_UNSUPPORTED, "the cuda backend cannot be used: %s",
                       run->machine.gpu_note);
    LW_TRY(lw_devices_open("auto", &place->tree, err));
    run->options.kernel.gpu = (size_t)lw_cluster_rank(run->cluster) % gpus;
    place->gpu = nth_gpu(lw_devices_find(place->tree, NULL), &(size_t){run->options.kernel.gpu});
    place->memory_bytes =
        LW_MIN(place->memory_bytes, (size_t)place->gpu->bytes / lw_ceil_div(neighbours, gpus));
    return LW_OK;
}

/* Reads and checks the whole suite before any entry runs. */
static lw_status prepare(const cli_arguments *arguments, spatter_run *run, lw_error *err)
{
    const size_t most_bytes_per_index = 64; /* including the copies in the kernels and the report */
    spatter_suite *suite = &run->suite;
    suite->store.indices_left = run->machine.memory_bytes / most_bytes_per_index;
    suite->compresses = cli_value(arguments, "compress") != NULL;
    suite->warns = lw_cluster_rank(run->cluster) == 0;
    LW_TRY(read_suite(arguments, suite, err));
    run->results = lw_pool_alloc(&suite->store.pool, suite->count, sizeof *run->results);
    if (!run->results)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < suite->count; i++) {
        const lw_sparse_options options = options_for(run, &suite->entries[i]);
        LW_TRY(prefix_entry_error(suite, i,
                                  lw_sparse_create(&options, &run->results[i].sparse, err), err));
        reserve_buffers(&run->buffers, run->results[i].sparse);
    }
    return LW_OK;
}

static lw_status run_entry(spatter_run *run, size_t number, lw_error *err)
{
    const suite_entry *entry = &run->suite.entries[number];
    entry_result *result = &run->results[number];
    const bound_kernel kernel = bind_buffers(&run->buffers, result->sparse);
    const lw_sparse_options options = options_for(run, entry);
    if (entry->seed >= 0 || run->options.validates) {
        fill_at_random(kernel.from, kernel.info->from_elements, entry->seed);
        LW_TRY(copy_side(&kernel, kernel.from, kernel.info->from_elements, true, err));
    }
    if (run->options.validates)
        LW_TRY(prefix_entry_error(&run->suite, number,
                                  validate_kernel(&kernel, &options, &result->checksum, err), err));
    return measure_kernel(run->cluster, &kernel, (size_t)entry->runs, &run->suite.store.pool,
                          &result->best, err);
}

static lw_status run_suite(spatter_run *run, lw_error *err)
{
    const bool reports = lw_cluster_rank(run->cluster) == 0;
    const bool prints_table = reports && !run->options.as_json;
    LW_TRY(measure_copy(run->cluster, &run->place, run->options.kernel, run->buffers.elements[0],
                        &run->suite.store.pool, &run->copy, err));
    const lw_status opened = open_buffers(&run->buffers, &run->place, err);
    if (opened != LW_OK && run->suite.path)
        lw_error_prefix(err, "%s", run->suite.path);
    LW_TRY(lw_cluster_agree(run->cluster, opened, err));
    if (prints_table)
        print_spatter_heading(run);
    for (size_t i = 0; i < run->suite.count; i++) {
        LW_TRY(run_entry(run, i, err));
        if (prints_table)
            print_spatter_row(run, i);
    }
    if (prints_table)
        print_spatter_ending(run);
    return reports && !prints_table
               ? cli_json_print(spatter_run_as_json(run), stdout, "standard output", err)
               : LW_OK;
}

static lw_status run_command(const cli_arguments *arguments, spatter_run *run, bool *is_bad_usage,
                             lw_error *err)
{
    LW_TRY(lw_machine_describe(&run->machine, err));
    *is_bad_usage = true;
    LW_TRY(read_spatter_options(arguments, &run->machine, &run->options, err));
    *is_bad_usage = false;
    LW_TRY(choose_place(run, err));
    *is_bad_usage = !run->suite.path;
    LW_TRY(prepare(arguments, run, err));
    *is_bad_usage = false;
    return run_suite(run, err);
}

static int spatter(const cli_arguments *arguments)
{
    lw_error err;
    spatter_run run = {.machine = LW_MACHINE_INFO_INIT, .suite.path = cli_value(arguments, "file")};
    if (lw_cluster_join(&run.cluster, &err) != LW_OK)
        return cli_finish(LW_UNSUPPORTED, &err);
    bool is_bad_usage = false;
    const lw_status status = run_command(arguments, &run, &is_bad_usage, &err);
    const int exit_status =
        cli_finish_together(arguments->command, run.cluster, status, is_bad_usage, &err);

    for (size_t i = 0; run.results && i < run.suite.count; i++)
        lw_sparse_destroy(run.results[i].sparse);
    close_buffers(&run.buffers);
    lw_devices_close(run.place.tree);
    lw_pool_release(&run.suite.store.pool);
    lw_cluster_leave(run.cluster);
    return exit_status;
}

const cli_command cli_spatter = {
    .name = "spatter",
    .synopsis = "-p PATTERN [OPTIONS] | -f SUITE [OPTIONS]",
    .summary = "Measure the bandwidth of gathers and scatters, as Spatter does.",
    .flags =
        (const cli_flag[]){
            {"pattern", "P",
             "a list such as 3,0,7, UNIFORM:n:s[:D|:NR], MS1:n:places:gaps or LAPLACIAN:D:R:S",
             'p'},
            {"pattern-gather", "P", "the source's for gs; the inner one for multigather", 'g'},
            {"pattern-scatter", "P", "the destination's for gs; the inner one for multiscatter",
             'u'},
            {"delta", "N", "how far the pattern moves in each iteration (default 8)", 'd'},
            {"delta-gather", "N", "the same for pattern-gather", 'x'},
            {"delta-scatter", "N", "the same for pattern-scatter", 'y'},
            {"kernel", "NAME", "gather (the default), scatter, gs, multigather or multiscatter",
             'k'},
            {"count", "N", "iterations (default 1024)", 'l'},
            {"wrap", "N", "dense slots, which are reused in turn (default 1)", 'w'},
            {"runs", "N", "timed runs, of which the fastest counts (default 10)", 'r'},
            {"pattern-size", "N", "keep the first N indices", 'j'},
            {"boundary", "N", "take each index modulo N", 'e'},
            {"name", "TEXT", "a label", 'n'},
            {"random", "[SEED]", "fix the data; bare, by the clock", 's'},
            {"local-work-size", "N", "a GPU's block size (default 1024)", 'z'},
            {"file", "SUITE", "a JSON suite, in place of all the flags above", 'f'},
            {"backend", "NAME", "cuda, openmp or serial; the default is the first that works", 'b'},
            {"omp-threads", "N", "at most those available, which is the default", 't'},
            {"compress", NULL, "renumber the 4 KiB pages by first appearance", 'c'},
            {"atomic-writes", "[0|1]", "scatter by atomic exchanges", 0},
            {"atomic-thread-fence", "[0|1]", "a release fence before the timer stops", 0},
            {"dense-buffers", "[0|1]", "a dense buffer for each thread", 0},
            {"validate", NULL, "check every element of each destination", 0},
            {"verbosity", "N",
             "0 the table; 1 (the default) versions; 2 configurations; 3 sizes and ranks", 'v'},
            {"aggregate", NULL, "list the number of runs with each configuration", 'a'},
            {"json", NULL, "print one JSON object", 0},
            {"shared-memory", "N", "unused bytes for each of a GPU's blocks", 'm'},
            {"op", "N", "accepted and unused", 'o'},
            {0},
        },
    .run = spatter,
};
