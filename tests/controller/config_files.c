/* Reading config files, and their fronts. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "controller/configs/config_file.h"
#include "tests/support/support.h"

#define BLOCK(header, line) "+++++\n" header "\n" line "\n-----\n"
#define OWN "leeway-config 1\n"
#define EXACT BLOCK("base 1 1 90 0", "1 cpu conv fp32 11")

static lw_config_file *parse(const char *text)
{
    lw_config_file *file = NULL;
    assert_ok(lw_config_load(write_scratch_text("configs.txt", text), &file, &last_error));
    return file;
}

static const char *names_on(const lw_config_file *file, lw_front front)
{
    const char *names = "";
    const lw_point *point = NULL;
    for (size_t i = 0; (point = lw_front_point(file, front, i)); i++)
        names = test_text("%s%s%s", names, i ? " " : "", point->name);
    return names;
}

static void untidy_files_read_like_tidy_ones(void **state)
{
    (void)state;
    lw_config_file *file =
        parse("\xef\xbb\xbf# tuned\r\nLEEWAY-CONFIG 1\r\n282.5\r\n\r\n+++++\r\n"
              "a\t1.5  2 88.5 -0.25 7 8 # more\r\n"
              "x GPU Conv PERF 128 Int8 0 add fp16 1\r\n2 cpu mul fp32 1\r\n-----");
    const lw_config *config = file->configs;
    assert_true(file->baseline_ms == 282.5 && config->point.speedup == 1.5 &&
                config->point.energy == 2);
    assert_true(config->point.accuracy == 88.5 && config->point.loss == -0.25);
    assert_true(config->further_count == 2 && config->further_figures[1] == 8);
    assert_int_equal(config->op_count, 3);
    assert_true(
        lw_knobs_equal(&config->ops[0].knobs, &(lw_knobs){LW_INT8, LW_PERFORATE_ROWS, .rate = 3}));
    assert_true(config->ops[1].on_gpu && !config->ops[2].on_gpu && config->ops[2].line == 8);
    lw_config_destroy(file);
}

static void faults_are_named_with_their_line(void **state)
{
    (void)state;
    static const struct {
        const char *text, *message;
    } cases[] = {
        {"", "configs.txt:1: no config block"},
        {"fast\n" EXACT, ":1: expected the baseline time in ms or '+++++', found 'fast'"},
        {BLOCK("a 0 1 90 0", ""), ":2: speedup '0' is not a positive"},
        {BLOCK("a nan 1 90 0", ""), ":2: speedup 'nan' is not a number"},
        {BLOCK("a 1,5 1 90 0", ""), "decimal point"},
        {BLOCK("a 1 1 90", ""), ":2: the loss is missing"},
        {BLOCK("a 1 1 90 0", "1 tpu conv fp32 1"), ":3: unknown device 'tpu'"},
        {BLOCK("a 1 1 90 0", "1 cpu deconv fp32 1"), ":3: unknown op 'deconv'"},
        {BLOCK("a 1 1 90 0", "1 cpu conv fp8 1"), ":3: unknown knob 'fp8'"},
        {BLOCK("a 1 1 90 0", "1 cpu conv perf"), ":3: knob 'perf' lacks its number"},
        {BLOCK("a 1 1 90 0", "1 cpu conv relu fp32 1"), ":3: op 'conv' lacks a knob"},
        {BLOCK("a 1 1 90 0", "1 cpu conv perf 231"), ":3: conv: id '231' does not fit"},
        {BLOCK("a 1 1 90 0", "1 cpu group_conv samp 231"), "knob 'samp' does not fit"},
        {BLOCK("a 1 1 90 0", "1 cpu conv perf 121 samp 231"), "a second way to subsample"},
        {EXACT EXACT, ":6: duplicate config name 'base'"},
        {EXACT BLOCK("b 2 1 89 1", "1 cpu mul fp32 1"),
         ":7: blocks 'base' and 'b' describe different"},
        {EXACT BLOCK("b 2 1 89 1", ""), ":8: blocks 'base' and 'b' describe different"},
        {"+++++\na 1 1 90 0\n" EXACT, ":3: unclosed block 'a' from line 1"},
        {EXACT "+++++\n", "unclosed block"},
        {EXACT "end\n", ":5: expected '+++++' to open a block, found 'end'"},
        {BLOCK("a 1 1 90 0", "1 cpu conv keep 50"), ":3: knob 'keep' is Leeway's own"},
        {BLOCK("a 1 1 90 0", "input-size 8 8"), ":3: line 'input-size' is Leeway's own"},
        {BLOCK("a 1 1 90 0", "handover b 1 0 0"), ":3: line 'handover' is Leeway's own"},
        {OWN BLOCK("a 1 1 90 0", "handover b 1 0"), ":4: something is missing"},
        {OWN BLOCK("a 1 1 90 0", "handover b 1.5 0 0"), ":4: '1.5' is not a number of layers"},
        {OWN BLOCK("a 1 1 90 0", "handover b 1 2 1"), ":4: the handover's loss is above"},
        {OWN BLOCK("a 1 1 90 0", "1 cpu conv keep 0"), ":4: conv: id '0' does not fit"},
        {OWN BLOCK("a 1 1 90 0", "1 cpu conv keep 5 keep 6"), "'keep' stands twice"},
        {OWN BLOCK("a 1 1 90 0", "1 cpu conv refit 1"), ":4: knob 'refit' needs a line 'weights"},
        {OWN BLOCK("a 1 1 90 0", "input-size 8"), ":4: the width is missing"},
        {OWN BLOCK("a 1 1 90 0", "input-size 8 8 crop 101"), ":4: crop '101' is not"},
        {OWN BLOCK("a 1 1 90 0", "input-size 8 8\ninput-size 4 4"), ":5: a second 'input-size'"},
        {OWN BLOCK("a 1 1 90 0", "loss-interval 2 1"), ":4: 'loss-interval' ends before"},
        {OWN "weights ../w.safetensors\n" EXACT, ":2: '../w.safetensors' is a path"},
    };
    lw_config_file *file = NULL;
    for (size_t i = 0; i < LW_COUNT(cases); i++) {
        const char *path = write_scratch_text("configs.txt", cases[i].text);
        assert_refused(lw_config_load(path, &file, &last_error), LW_INVALID, cases[i].message);
        assert_null(file);
    }
    const char *newer = write_scratch_text("configs.txt", "leeway-config 2\n" EXACT);
    assert_refused(lw_config_load(newer, &file, &last_error), LW_UNSUPPORTED, "newer Leeway");
    assert_refused(lw_config_load("absent.txt", &file, &last_error), LW_IO,
                   "absent.txt: cannot open");
}

static void knobs_are_written_as_they_were_read(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "fp32 11", "perf 138",     "samp 231 int8 0", "promise 7", "int16 0 keep 75 refit 12",
        "skip 1",  "perf_fp16 151"};
    for (size_t i = 0; i < LW_COUNT(texts); i++) {
        lw_config_file *file =
            parse(test_text(OWN "weights w\n" BLOCK("a 1 1 1 0", "1 cpu conv %s"), texts[i]));
        assert_string_equal(lw_knobs_text(&file->configs->ops->knobs).text, texts[i]);
        lw_config_destroy(file);
    }
}

static void fronts_follow_tiers_of_loss(void **state)
{
    (void)state;
    lw_config_file *file = parse(
        BLOCK("base 1 1 90 0", "") BLOCK("far 3 1.1 85 5", "") BLOCK("tie1 1.5 1.2 89 1.001", "")
            BLOCK("tie2 1.5 1.3 89 1.002", "") BLOCK("thrifty 1.2 2 89 1", "")
                BLOCK("next 1.6 1 89 1.01", "") BLOCK("beaten 1.4 1.1 88 2", ""));
    assert_string_equal(names_on(file, LW_FRONT_SPEEDUP), "base tie1 next far");
    assert_string_equal(names_on(file, LW_FRONT_ENERGY), "base thrifty");
    assert_string_equal(names_on(file, LW_FRONT_JOINT), "base tie2 thrifty next far");
    assert_string_equal(lw_front_by_speedup(file, 1.5)->name, "tie1");
    assert_string_equal(lw_front_by_speedup(file, 9)->name, "far");
    assert_string_equal(lw_front_by_energy(file, 1.01)->name, "thrifty");
    assert_string_equal(lw_front_by_loss(file, 4)->name, "next");
    assert_string_equal(lw_front_by_loss(file, -1)->name, "base");
    lw_config_destroy(file);
}

static void published_files_have_their_recorded_fronts(void **state)
{
    (void)state;
    const char *folder = lw_environment("LEEWAY_TEST_DATA");
    if (!folder)
        skip();
    lw_text text;
    assert_ok(lw_text_open(&text, test_data_path("hpvm/fronts.txt"), &last_error));
    while (lw_text_next_line(&text)) {
        lw_config_file *file = NULL;
        assert_ok(lw_config_load(test_text("%s/hpvm/configs/%s", folder, lw_text_next_word(&text)),
                                 &file, &last_error));
        const char kind = *lw_text_next_word(&text);
        const lw_front front = kind == 's'   ? LW_FRONT_SPEEDUP
                               : kind == 'e' ? LW_FRONT_ENERGY
                                             : LW_FRONT_JOINT;
        assert_string_equal(names_on(file, front), text.next_word);
        lw_config_destroy(file);
    }
    assert_true(text.line >= 21);
    lw_text_close(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(untidy_files_read_like_tidy_ones),
        cmocka_unit_test(faults_are_named_with_their_line),
        cmocka_unit_test(fronts_follow_tiers_of_loss),
        cmocka_unit_test(knobs_are_written_as_they_were_read),
        cmocka_unit_test(published_files_have_their_recorded_fronts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
