/* The threads and GPUs that a session runs on: the leaves of its location tree. */
#include "base/arith.h"
#include "base/text.h"
#include "runtime/machine/machine.h"
#include "runtime/session/session.h"
#include "sched/limits.h"

static const char *tree_path(const lw_session *session)
{
    const char *path = session->options.devices;
    return !path ? lw_environment("GECKO_CONFIG_FILE") : *path ? path : NULL;
}

/* Starting a GPU takes seconds, so none is opened unless it would have work. */
static lw_status choose_gpus(lw_session *session, lw_gpus *out, lw_error *err)
{
    const lw_session_options *options = &session->options;
    lw_device_choice choice = LW_ANY_DEVICE;
    LW_TRY(lw_parse_device(options->device, &choice, err));
    session->needs_gpu = choice == LW_NEEDS_GPU;
    const bool by_rows = lw_is_spread(session, LW_BY_ROWS);
    if (choice == LW_NEEDS_GPU && by_rows)
        return lw_fail(err, LW_UNSUPPORTED, "by rows, the ranks run on CPUs only");
    const bool is_idle = by_rows || (options->configs && !lw_has_gpu_lines(options->configs));
    const char *device = choice == LW_ANY_DEVICE && is_idle ? "cpu" : options->device;
    /* Without a tree a session uses one GPU, and the ranks are assigned theirs round-robin. */
    return tree_path(session)
               ? lw_choose_gpus(device, 0, LW_MOST_GPUS, out, err)
               : lw_choose_gpus(device, (size_t)lw_cluster_rank(options->cluster), 1, out, err);
}

static lw_status open_tree(lw_session *session, const lw_gpus *gpus, lw_error *err)
{
    const char *path = tree_path(session);
    if (!path)
        return LW_OK;
    LW_TRY(lw_tree_open(path, lw_gpus_as_devices(gpus), &session->tree, err));
    const lw_tree_node *leaf = NULL;
    while ((leaf = lw_next_leaf(session->tree->root, leaf)) &&
           (leaf->about.kind == LW_CPU || leaf->device))
        continue;
    if (leaf)
        lw_notify(&session->control.notices, "%s: there is no GPU for '%s', so it runs on the CPU",
                  path, leaf->about.name);
    return LW_OK;
}

static lw_status choose_threads(const lw_session *session, int listed_cpus, int *out, lw_error *err)
{
    const lw_session_options *options = &session->options;
    LW_TRY(lw_choose_threads(options->threads, out, err));
    if (options->threads > 0 || lw_environment("LEEWAY_THREADS"))
        return LW_OK;
    *out = listed_cpus ? LW_MIN(*out, listed_cpus) : *out;
    *out = options->cluster ? LW_MAX(*out / options->cluster->ranks->neighbours, 1) : *out;
    return LW_OK;
}

static lw_status open_drivers(lw_session *session, const lw_gpus *gpus, lw_error *err)
{
    lw_executor *executor = &session->executor;
    const lw_thread_pool *thread_pool = executor->thread_pool;
    const size_t count = session->tree ? thread_pool->device_count : gpus->count > 0;
    if (count == 0)
        return LW_OK;
    executor->drivers = lw_pool_alloc(&session->pool, count, sizeof *executor->drivers);
    session->first.leaf_planners =
        lw_pool_alloc(&session->pool, count, sizeof *session->first.leaf_planners);
    if (!executor->drivers || !session->first.leaf_planners)
        return lw_out_of_memory(err);
    executor->driver_count = count;
    session->control.notices.has_gpu = true;
    if (!session->tree) {
        LW_TRY(lw_driver_open(executor->drivers, gpus->list[0], err));
        session->first.planner.stream = executor->drivers->lanes->space.stream;
    }
    for (const lw_thread_leaf *leaf = thread_pool->leaves;
         leaf < thread_pool->leaves + thread_pool->leaf_count; leaf++) {
        if (!leaf->device)
            continue;
        lw_driver *driver = &executor->drivers[leaf->device_place];
        LW_TRY(lw_driver_open(driver, (const lw_gpu *)leaf->device, err));
        lw_planner *planner = &session->first.leaf_planners[leaf->device_place];
        *planner = session->first.planner;
        planner->stream = driver->lanes->space.stream;
        planner->lender = &session->first.planner;
    }
    return LW_OK;
}

void lw_session_stop_threads(lw_session *session)
{
    for (size_t i = 0; i < session->executor.driver_count; i++)
        lw_driver_close(&session->executor.drivers[i]);
    lw_thread_pool_destroy(session->thread_pool);
    lw_devices_close(session->tree);
}

lw_status lw_session_start_threads(lw_session *session, lw_error *err)
{
    lw_thread_pool_options options = {.split = session->options.split,
                                      .seed = session->options.seed,
                                      .never_spins = session->options.never_spins,
                                      .is_realtime = session->options.realtime};
    if (session->options.cpus && tree_path(session))
        return lw_fail(err, LW_INVALID, "a list of CPUs and a location tree exclude each other");
    if (session->options.cpus)
        LW_TRY(lw_parse_cpus(session->options.cpus, &options.cpus, err));
    LW_TRY(choose_threads(session, CPU_COUNT(&options.cpus), &options.threads, err));
    lw_gpus gpus;
    LW_TRY(choose_gpus(session, &gpus, err));
    LW_TRY(open_tree(session, &gpus, err));
    options.tree = session->tree;
    LW_TRY(lw_thread_pool_create(options, &session->thread_pool, err));
    const lw_thread_pool *thread_pool = session->thread_pool;
    session->info.threads = thread_pool->team.size;
    if (lw_is_spread(session, LW_BY_ROWS) && lw_is_fixed_split(&thread_pool->split))
        return lw_fail(err, LW_INVALID,
                       "by rows, a rank's leaves share each op, so no fixed split applies");
    if (lw_split_check(&thread_pool->split, session->info.batch, err) != LW_OK) {
        lw_error_prefix(err, "a batch");
        return LW_INVALID;
    }
    const char **names =
        lw_pool_alloc(&session->pool, thread_pool->leaf_count, sizeof(const char *));
    session->leaf_samples = lw_pool_alloc(&session->pool, thread_pool->leaf_count, sizeof(double));
    if (!names || !session->leaf_samples)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < thread_pool->leaf_count; i++)
        names[i] = thread_pool->leaves[i].name;
    session->control.report.leaf_count = thread_pool->leaf_count;
    session->control.report.leaf_names = names;
    session->control.report.leaf_samples = session->leaf_samples;
    LW_TRY(lw_executor_init(&session->executor, session->thread_pool,
                            session->first.planner.allocator, session->first.planner.batch, err));
    return open_drivers(session, &gpus, err);
}
