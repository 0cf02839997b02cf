#include "tests/fuzz/targets.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/settings.h"
#include "base/tensor.h"
#include "base/text.h"
#include "cli/pictures/picture.h"
#include "cli/run/labels.h"
#include "cli/spatter/suite.h"
#include "cli/tune/boxes.h"
#include "controller/platform/board.h"
#include "controller/platform/clock_trace.h"
#include "runtime/onnx/wire.h"
#include "runtime/session/session.h"
#include "runtime/tune/journal.h"
#include "sched/limits.h"
#include "sched/shares.h"

/* Larger jobs are valid, but would only slow the search. */
static const double most_steps = 3e6;
static const size_t most_bytes = (size_t)4 << 20;

static bool is_quick(const lw_session *session)
{
    const lw_graph *graph = &session->current->network.graph;
    double steps = 0;
    for (size_t i = 0; i < graph->node_count; i++)
        steps += lw_op_steps(&graph->nodes[i].op);
    for (size_t i = 0; i < graph->value_count; i++)
        steps += (double)lw_value_count(&graph->values[i]);
    return steps < most_steps;
}

static lw_status run_on_zeros(const lw_model *model, lw_session *session, lw_error *err)
{
    const size_t count = lw_model_describe(model)->inputs;
    lw_pool pool = {0};
    lw_tensor *inputs = lw_pool_alloc(&pool, count, sizeof *inputs);
    bool has_room = inputs != NULL;
    for (size_t i = 0; has_room && i < count; i++) {
        inputs[i].shape = lw_session_describe(session)->input_shapes[i];
        inputs[i].data = lw_pool_alloc(&pool, lw_shape_count(&inputs[i].shape), sizeof(float));
        has_room = inputs[i].data != NULL;
    }
    const lw_status status =
        has_room ? lw_session_run(session, inputs, count, err) : lw_out_of_memory(err);
    lw_pool_release(&pool);
    return status;
}

/* Runs each config in turn. With `timings`, runs the deadline policy instead. */
static lw_status run_model(const char *path, const char *configs_path, const char *timings,
                           lw_error *err)
{
    lw_model *model = NULL;
    lw_config_file *configs = NULL;
    lw_session *session = NULL;
    lw_session_options options = LW_SESSION_OPTIONS_INIT;
    lw_status status = configs_path ? lw_config_load(configs_path, &configs, err) : LW_OK;
    if (status == LW_OK)
        status = lw_model_load(path, NULL, &model, err);
    options.configs = configs;
    options.threads = 1;
    options.device = "cpu";
    options.memory_limit = most_bytes;
    if (status == LW_OK)
        status = lw_session_create(model, &options, &session, err);
    if (status == LW_OK && timings)
        status = lw_session_load_timings(session, timings, err);
    if (status == LW_OK && timings)
        status = lw_session_set_deadline(session, 0.01, err);
    for (size_t i = 0; status == LW_OK && i < (configs ? lw_config_count(configs) : 1); i++) {
        if (configs && !timings)
            status = lw_session_use(session, lw_config_point(configs, i)->name, err);
        if (status == LW_OK && is_quick(session))
            status = run_on_zeros(model, session, err);
    }
    lw_session_destroy(session);
    lw_model_destroy(model);
    lw_config_destroy(configs);
    return status;
}

static lw_status read_model(const char *path, lw_error *err)
{
    return run_model(path, NULL, NULL, err);
}

static lw_status read_configs(const char *path, lw_error *err)
{
    return run_model("net.onnx", path, NULL, err);
}

static lw_status read_weights(const char *path, lw_error *err)
{
    (void)path; /* the config file names it */
    return run_model("net.onnx", "refits.txt", NULL, err);
}

static lw_status read_timings(const char *path, lw_error *err)
{
    return run_model("net.onnx", "configs/plain", path, err);
}

static lw_status read_array(const char *path, lw_error *err)
{
    lw_dataset *dataset = NULL;
    LW_TRY(lw_dataset_open(path, NULL, &dataset, err));
    const lw_shape *shape = &lw_dataset_describe(dataset)->shape;
    lw_tensor samples;
    const lw_status status =
        lw_shape_count(shape) < most_bytes
            ? lw_dataset_read(dataset, 0, lw_shape_leading(shape), &samples, err)
            : LW_OK;
    lw_dataset_close(dataset);
    return status;
}

static lw_status read_devices(const char *path, lw_error *err)
{
    lw_devices *devices = NULL;
    const lw_status status = lw_devices_open(path, &devices, err);
    lw_devices_close(devices);
    return status;
}

static lw_status read_board(const char *path, lw_error *err)
{
    lw_pool pool = {0};
    setenv("LEEWAY_BOARD", path, 1);
    const lw_status status = lw_boards_load(&pool, &(lw_boards){0}, err);
    unsetenv("LEEWAY_BOARD");
    lw_pool_release(&pool);
    return status;
}

static lw_status read_trace(const char *path, lw_error *err)
{
    lw_pool pool = {0};
    lw_clock_trace trace;
    const lw_status status = lw_clock_trace_load(&pool, path, &trace, err);
    if (status == LW_OK && !(lw_clock_trace_hz(&trace, SIZE_MAX / 3) > 0))
        abort();
    lw_pool_release(&pool);
    return status;
}

static lw_status read_spatter_suite(const char *path, lw_error *err)
{
    spatter_suite suite = {.path = path, .store.indices_left = 1 << 16, .compresses = true};
    const lw_status status = read_suite(&(cli_arguments){.command = &cli_spatter}, &suite, err);
    lw_pool_release(&suite.store.pool);
    return status;
}

static lw_status read_labels(const char *path, lw_error *err)
{
    const image_folder pictures = {(const char *[]){"p/a.jpg", "p/b/c.png"}, 2, .prefix = 2};
    labels l = {.path = path, .classes = (uint32_t[2]){0}};
    lw_status status = read_class_names(&l.pool, path, &l.classifier.names, err);
    l.classifier.names = (class_names){(const char *[]){"cat", "tabby cat, small"}, 2};
    if (status == LW_OK)
        status = read_label_text(&l, &pictures, pictures.count, err);
    if (status == LW_OK) /* as for an array */
        status = read_label_text(&l, &(image_folder){0}, pictures.count, err);
    lw_pool_release(&l.pool);
    return status;
}

static lw_status read_coco(const char *path, lw_error *err)
{
    const image_folder pictures = {(const char *[]){"p/a.jpg", "p/b/c.png"}, 2, .prefix = 2};
    lw_pool pool = {0};
    lw_status status = read_coco_labels(&(box_labels){&pool, .path = path}, &pictures, err);
    if (status == LW_OK)
        status = read_coco_labels(&(box_labels){&pool, path, .names = {(const char *[]){"cat"}, 1}},
                                  &pictures, err);
    lw_pool_release(&pool);
    return status;
}

static lw_status read_yolo(const char *path, lw_error *err)
{
    lw_pool pool = {0};
    const lw_status status = read_yolo_file(&(box_labels){.pool = &pool}, path, 0, err);
    lw_pool_release(&pool);
    return status;
}

static lw_status read_journal(const char *path, lw_error *err)
{
    char *text = NULL;
    lw_pool pool = {0};
    lw_journal journal = {.path = "./input"};
    LW_TRY(lw_file_read(path, most_bytes, &text, &(size_t){0}, err));
    const lw_status status = lw_journal_parse(&journal, text, 1, err);
    const lw_numbers found = lw_journal_find(&journal, 2, &pool);
    for (size_t i = 0; i < found.count; i++)
        if (!(found.values[i] >= 0))
            abort();
    lw_journal_close(&journal, false);
    lw_pool_release(&pool);
    free(text);
    return status;
}

static lw_status read_one_picture(const char *path, lw_error *err)
{
    picture p = {0};
    const lw_status status = read_picture(path, &p, err);
    release_picture(&p);
    return status;
}

/* The parsers of flags and environment variables. Each line is given to all of them. */
static lw_status read_settings(const char *path, lw_error *err)
{
    static lw_status (*const parsers[])(const char *, double *, lw_error *) = {
        lw_parse_max_loss, lw_parse_time_limit, lw_parse_period, lw_parse_energy,
        lw_parse_clock,    lw_parse_share,      lw_parse_bytes};
    lw_text text;
    LW_TRY(lw_text_open(&text, path, err));
    lw_pool pool = {0};
    for (const char *line = NULL; (line = lw_text_next_whole_line(&text));) {
        lw_split split;
        for (size_t i = 0; i < LW_COUNT(parsers); i++)
            parsers[i](line, &(double){0}, err);
        lw_parse_deadline(line, &(lw_deadline){0}, err);
        lw_parse_seed(line, &(uint64_t){0}, err);
        lw_parse_cpus(line, &(cpu_set_t){0}, err);
        if (lw_split_parse(&pool, line, "static", &split, err) == LW_OK &&
            lw_is_fixed_split(&split) && split.kind != LW_SPLIT_ANY)
            lw_split_shares(&split, NULL, 1000, (uint64_t[3]){0}, 3);
    }
    lw_pool_release(&pool);
    lw_text_close(&text);
    return LW_OK;
}

/* Borrowing raw data must not change what protobuf-c reads. */
static lw_status read_wire(const char *path, lw_error *err)
{
    char *bytes = NULL;
    size_t size = 0;
    LW_TRY(lw_file_read(path, most_bytes, &bytes, &size, err));
    lw_parsed_model parsed;
    const lw_status status = lw_parse_model(bytes, size, 8, &parsed);
    LwOnnx__Model *whole =
        status == LW_OK ? lw_onnx__model__unpack(NULL, size, (uint8_t *)bytes) : NULL;
    if (whole &&
        lw_onnx__model__get_packed_size(whole) != lw_onnx__model__get_packed_size(parsed.proto))
        abort();
    lw_onnx__model__free_unpacked(whole, NULL);
    lw_parsed_model_release(&parsed);
    free(bytes);
    if (status == LW_NO_MEMORY)
        return lw_out_of_memory(err);
    return status == LW_OK ? LW_OK : lw_fail(err, status, "%s: not an ONNX model", path);
}

const fuzz_target fuzz_targets[] = {
    {"models", read_model},
    {"configs", read_configs},
    {"weights", read_weights},
    {"timings", read_timings},
    {"wire", read_wire},
    {"arrays", read_array},
    {"devices", read_devices},
    {"boards", read_board},
    {"traces", read_trace},
    {"suites", read_spatter_suite},
    {"labels", read_labels},
    {"pictures", read_one_picture},
    {"settings", read_settings},
    {"coco", read_coco},
    {"yolo", read_yolo},
    {"journals", read_journal},
    {0},
};

lw_status try_bytes(const fuzz_target *target, const void *bytes, size_t size, lw_error *err)
{
    remove("input"); /* truncating it would make some file systems wait for the disk */
    FILE *file = fopen("input", "wbe");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        abort();
    setenv("LEEWAY_SYSFS", "/nonexistent", 1);
    err->message[0] = '\0';
    const lw_status status = target->read("./input", err);
    if (status != LW_OK && !err->message[0])
        abort();
    return status;
}
