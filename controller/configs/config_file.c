#include "controller/configs/config_file.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "base/limits.h"
#include "base/text.h"

static const char opening[] = "+++++";
static const char closing[] = "-----";

static const lw_config_op_type op_types[] = {
    {"conv", LW_TARGET_CONV},          {"group_conv", LW_TARGET_GROUP_CONV},
    {"mul", LW_TARGET_GEMM},           {"add", LW_TARGET_OTHER},
    {"batchnorm", LW_TARGET_OTHER},    {"relu", LW_TARGET_OTHER},
    {"clipped_relu", LW_TARGET_OTHER}, {"tanh", LW_TARGET_OTHER},
    {"pool_max", LW_TARGET_OTHER},     {"pool_mean", LW_TARGET_OTHER},
    {"pool_min", LW_TARGET_OTHER},     {"softmax", LW_TARGET_OTHER},
    {"fft", LW_TARGET_OTHER},          {"reduce", LW_TARGET_REDUCTION},
    {"projectiveT", LW_TARGET_OTHER},  {"map1", LW_TARGET_OTHER},
    {"map2", LW_TARGET_OTHER},         {"map3", LW_TARGET_OTHER},
};

typedef struct parser {
    lw_text text;
    const char *start; /* of `text`, to find a word's offset in the unmodified `file->source` */
    lw_config_file *file;
    lw_error *err;
} parser;

#define fail(p, ...) lw_text_fail(&(p)->text, (p)->err, __VA_ARGS__)

const lw_config_op_type *lw_config_op_type_named(const char *word)
{
    for (size_t i = 0; i < LW_COUNT(op_types); i++)
        if (strcasecmp(op_types[i].name, word) == 0)
            return &op_types[i];
    return NULL;
}

const char *const lw_box_layout_names[] = {"", "yolox", "yolov5", "yolov8", "detr", "final", NULL};

lw_box_layout lw_box_layout_named(const char *name)
{
    for (int i = 1; name && lw_box_layout_names[i]; i++)
        if (strcasecmp(lw_box_layout_names[i], name) == 0)
            return (lw_box_layout)i;
    return LW_NO_BOXES;
}

/* The first word of the next line; NULL at the end of the file. */
static const char *start_line(parser *p)
{
    return lw_text_next_line(&p->text) ? lw_text_next_word(&p->text) : NULL;
}

static lw_status end_line(parser *p, const char *after)
{
    const char *word = lw_text_next_word(&p->text);
    return word ? fail(p, "unexpected '%s' after %s", word, after) : LW_OK;
}

static lw_status need_version(parser *p, const char *kind, const char *word)
{
    return p->file->has_version
               ? LW_OK
               : fail(p, "%s '%s' is Leeway's own, so the file must start with 'leeway-config 1'",
                      kind, word);
}

static lw_status parse_figure(parser *p, const char *word, const char *what, double *out)
{
    if (!word)
        return fail(p, "the %s is missing (a block starts 'NAME SPEEDUP ENERGY ACCURACY LOSS')",
                    what);
    if (lw_parse_number(word, out))
        return LW_OK;
    return fail(p, "%s '%s' is not a number%s", what, word,
                strchr(word, ',') ? " (use a decimal point, and spaces between figures)" : "");
}

static lw_status parse_header(parser *p, const char *name, lw_config *config)
{
    lw_point *point = &config->point;
    if (strcmp(name, opening) == 0 || strcmp(name, closing) == 0)
        return fail(p, "expected 'NAME SPEEDUP ENERGY ACCURACY LOSS', found '%s'", name);
    if (lw_config_find(p->file, name))
        return fail(p, "duplicate config name '%s'", name);
    config->header_line = p->text.line;
    point->loss_low = point->loss_high = NAN;
    point->index = p->file->count;
    point->name = lw_pool_string(&p->file->pool, name);
    if (!point->name)
        return lw_out_of_memory(p->err);

    const char *speedup = lw_text_next_word(&p->text);
    LW_TRY(parse_figure(p, speedup, "speedup", &point->speedup));
    if (point->speedup <= 0)
        return fail(p, "speedup '%s' is not a positive number", speedup);
    LW_TRY(parse_figure(p, lw_text_next_word(&p->text), "energy gain", &point->energy));
    LW_TRY(parse_figure(p, lw_text_next_word(&p->text), "accuracy", &point->accuracy));
    LW_TRY(parse_figure(p, lw_text_next_word(&p->text), "loss", &point->loss));
    for (const char *word = NULL; (word = lw_text_next_word(&p->text));) {
        config->further_figures = lw_pool_grow(&p->file->pool, config->further_figures,
                                               config->further_count, sizeof(double));
        if (!config->further_figures)
            return lw_out_of_memory(p->err);
        LW_TRY(parse_figure(p, word, "figure", &config->further_figures[config->further_count++]));
    }
    return LW_OK;
}

/* Reads an op's `KNOB NUMBER` pairs, and leaves the word after them in `*word`. */
static lw_status parse_knobs(parser *p, lw_config_op *op, const char **word)
{
    unsigned seen = 0;
    for (*word = lw_text_next_word(&p->text); *word && !lw_config_op_type_named(*word);
         *word = lw_text_next_word(&p->text)) {
        if (!lw_is_knob_name(*word))
            return fail(p, "unknown %s '%s'", seen ? "op or knob" : "knob", *word);
        if (lw_is_own_knob(*word))
            LW_TRY(need_version(p, "knob", *word));
        const char *number = lw_text_next_word(&p->text);
        int64_t id = 0;
        if (!number)
            return fail(p, "knob '%s' lacks its number", *word);
        if (!lw_parse_integer(number, INT32_MIN, INT32_MAX, &id))
            return fail(p, "id '%s' of knob '%s' is not a whole number", number, *word);
        lw_error cause;
        if (lw_knobs_apply(&op->knobs, &seen, op->type->target, *word, id, &cause) != LW_OK)
            return fail(p, "%s: %s", op->type->name, cause.message);
    }
    if (op->knobs.graph[LW_KNOB_REFIT] && !p->file->weights.name)
        return fail(p, "knob 'refit' needs a line 'weights FILE' before the first block");
    return seen ? LW_OK : fail(p, "op '%s' lacks a knob, such as 'fp32 1'", op->type->name);
}

static bool have_same_model(const lw_config *a, const lw_config *b)
{
    return a->sibling.name && b->sibling.name ? strcmp(a->sibling.name, b->sibling.name) == 0
                                              : a->sibling.name == b->sibling.name;
}

/* Every block must list the same ops as the first block of its model. `type` is NULL at a block's
 * end. */
static lw_status match_baseline(parser *p, const lw_config *config, const lw_config_op_type *type)
{
    size_t first = 0;
    while (first < p->file->count && !have_same_model(&p->file->configs[first], config))
        first++;
    if (first == p->file->count)
        return LW_OK;
    const lw_config *baseline = &p->file->configs[first];
    const lw_config_op_type *expected =
        config->op_count < baseline->op_count ? baseline->ops[config->op_count].type : NULL;
    if (type == expected)
        return LW_OK;
    return fail(
        p, "blocks '%s' and '%s' describe different networks: op %zu is '%s' there and '%s' here",
        baseline->point.name, config->point.name, config->op_count + 1,
        expected ? expected->name : closing, type ? type->name : closing);
}

static lw_status parse_ops(parser *p, const char *label, lw_config *config)
{
    const char *device = lw_text_next_word(&p->text);
    if (!device)
        return fail(p, "expected 'gpu' or 'cpu' after '%s'", label);
    lw_config_op op = {.label = lw_pool_string(&p->file->pool, label),
                       .line = p->text.line,
                       .on_gpu = strcasecmp(device, "gpu") == 0};
    if (!op.on_gpu && strcasecmp(device, "cpu") != 0)
        return fail(p, "unknown device '%s' after '%s' (expected 'gpu' or 'cpu')", device, label);
    const char *word = lw_text_next_word(&p->text);
    if (!word)
        return fail(p, "expected an op after '%s'", device);
    while (word) {
        op.type = lw_config_op_type_named(word);
        op.knobs = (lw_knobs){0};
        if (!op.type)
            return fail(p, "unknown op '%s'", word);
        LW_TRY(match_baseline(p, config, op.type));
        LW_TRY(parse_knobs(p, &op, &word));
        config->ops = lw_pool_grow(&p->file->pool, config->ops, config->op_count, sizeof op);
        if (!config->ops || !op.label)
            return lw_out_of_memory(p->err);
        config->ops[config->op_count++] = op;
        config->is_refitted |= op.knobs.graph[LW_KNOB_REFIT] != 0;
    }
    return LW_OK;
}

static lw_status parse_size_field(parser *p, const char *word, const char *what, int most, int *out)
{
    int64_t value = 0;
    if (!word)
        return fail(p, "the %s is missing (expected 'input-size HEIGHT WIDTH [crop PERCENT]')",
                    what);
    if (!lw_parse_integer(word, 1, most, &value))
        return fail(p, "%s '%s' is not a whole number from 1 to %d", what, word, most);
    *out = (int)value;
    return LW_OK;
}

static lw_status parse_input_size(parser *p, lw_config *config)
{
    enum { LONGEST_SIDE = 1 << 16 };
    lw_input_size *size = &config->input;
    LW_TRY(parse_size_field(p, lw_text_next_word(&p->text), "height", LONGEST_SIDE, &size->height));
    LW_TRY(parse_size_field(p, lw_text_next_word(&p->text), "width", LONGEST_SIDE, &size->width));
    size->crop = 100;
    const char *word = lw_text_next_word(&p->text);
    if (!word)
        return LW_OK;
    if (strcasecmp(word, "boxes") == 0) {
        word = lw_text_next_word(&p->text);
        size->boxes = lw_box_layout_named(word);
        if (!size->boxes)
            return fail(p, "'%s' is none of the layouts yolox, yolov5, yolov8, detr and final",
                        word ? word : "");
        return end_line(p, "the layout");
    }
    if (strcasecmp(word, "crop") != 0)
        return fail(p, "expected 'crop', 'boxes' or nothing after the input's size, found '%s'",
                    word);
    LW_TRY(parse_size_field(p, lw_text_next_word(&p->text), "crop", 100, &size->crop));
    return end_line(p, "the crop");
}

static lw_status parse_interval(parser *p, lw_config *config)
{
    double *const ends[] = {&config->point.loss_low, &config->point.loss_high};
    for (size_t i = 0; i < LW_COUNT(ends); i++) {
        const char *word = lw_text_next_word(&p->text);
        if (!word)
            return fail(p, "a figure is missing (expected 'loss-interval LOW HIGH')");
        LW_TRY(parse_figure(p, word, "figure", ends[i]));
    }
    if (*ends[0] > *ends[1])
        return fail(p, "'loss-interval' ends before it starts");
    return end_line(p, "the interval");
}

/* Records the number of a line that needs 'leeway-config 1', and may appear only once. */
static lw_status claim_line(parser *p, const char *word, size_t *line)
{
    LW_TRY(need_version(p, "line", word));
    if (*line)
        return fail(p, "a second '%s', after that on line %zu", word, *line);
    *line = p->text.line;
    return LW_OK;
}

/* From the real config file's folder, so that symlinks and chdir() do not matter. */
static const char *resolve(lw_config_file *file, const char *name)
{
    char real[PATH_MAX];
    char path[2 * PATH_MAX];
    const char *own = realpath(file->path, real) ? real : file->path;
    snprintf(path, sizeof path, "%.*s%s", *name == '/' ? 0 : (int)(basename(own) - own), own, name);
    return lw_pool_string(&file->pool, path);
}

static lw_status parse_sibling(parser *p, lw_config *config)
{
    lw_sibling_reference *sibling = &config->sibling;
    const char *word = lw_text_next_word(&p->text);
    if (p->file->count == 0 || config->op_count > 0)
        return fail(p, "'sibling' must come before a block's ops, and not in the first block");
    if (!word)
        return fail(p, "'sibling' lacks the path of a model");
    char *name = lw_pool_string(&p->file->pool, word);
    if (name && !lw_unescape_word(name))
        return fail(p, "in '%s', each %% needs two hex digits other than 00", word);
    sibling->name = name;
    sibling->path = name ? resolve(p->file, name) : NULL;
    if (!sibling->path)
        return lw_out_of_memory(p->err);
    word = lw_text_next_word(&p->text);
    if (word && strcasecmp(word, LW_TIE_KEYWORD) != 0)
        return fail(p, "expected '%s' or nothing after the sibling's path, found '%s'",
                    LW_TIE_KEYWORD, word);
    return word ? lw_tie_parse(&p->text, &p->file->pool, &sibling->tie, p->err) : LW_OK;
}

static lw_status parse_reuse(parser *p, lw_reuse *reuse)
{
    const char *threshold = lw_text_next_word(&p->text);
    const char *margin = lw_text_next_word(&p->text);
    int64_t tiles = 0;
    if (!margin || !lw_parse_number(threshold, &reuse->threshold) || reuse->threshold < 0 ||
        reuse->threshold > UINT8_MAX || !lw_parse_integer(margin, 0, UINT16_MAX, &tiles))
        return fail(
            p,
            "expected 'reuse THRESHOLD MARGIN', with levels from 0 to 255 and a number of tiles");
    reuse->is_on = true;
    reuse->margin = (size_t)tiles;
    return end_line(p, "the margin");
}

static lw_status parse_handover(parser *p, lw_config *config)
{
    const char *words[4];
    for (size_t i = 0; i < LW_COUNT(words); i++)
        if (!(words[i] = lw_text_next_word(&p->text)))
            return fail(p, "something is missing (expected 'handover FROM LAYERS LOSS HIGH')");
    lw_handover handover = {lw_pool_string(&p->file->pool, words[0]), .line = p->text.line};
    int64_t layers = 0;
    if (!lw_parse_integer(words[1], 1, LW_MOST_NODES, &layers))
        return fail(p, "'%s' is not a number of layers", words[1]);
    handover.layers = (size_t)layers;
    LW_TRY(parse_figure(p, words[2], "loss", &handover.loss));
    LW_TRY(parse_figure(p, words[3], "upper end", &handover.loss_high));
    if (handover.loss > handover.loss_high)
        return fail(p, "the handover's loss is above its upper end");
    config->handovers =
        lw_pool_grow(&p->file->pool, config->handovers, config->handover_count, sizeof handover);
    if (!config->handovers || !handover.from)
        return lw_out_of_memory(p->err);
    config->handovers[config->handover_count++] = handover;
    return end_line(p, "the upper end");
}

static lw_status parse_block_line(parser *p, const char *word, lw_config *config)
{
    if (strcasecmp(word, "input-size") == 0) {
        LW_TRY(claim_line(p, word, &config->input_line));
        return parse_input_size(p, config);
    }
    if (strcasecmp(word, "loss-interval") == 0) {
        LW_TRY(claim_line(p, word, &config->interval_line));
        return parse_interval(p, config);
    }
    if (strcasecmp(word, "sibling") == 0) {
        LW_TRY(claim_line(p, word, &config->sibling.line));
        return parse_sibling(p, config);
    }
    if (strcasecmp(word, "reuse") == 0) {
        LW_TRY(claim_line(p, word, &config->reuse_line));
        return parse_reuse(p, &config->reuse);
    }
    if (strcasecmp(word, "handover") == 0) {
        LW_TRY(need_version(p, "line", word));
        return parse_handover(p, config);
    }
    return parse_ops(p, word, config);
}

static lw_status parse_block(parser *p)
{
    const size_t first_line = p->text.line;
    lw_config config = {0};
    if (p->file->count == LW_MOST_CONFIGS)
        return fail(p, "a file holds at most %d configs", LW_MOST_CONFIGS);
    LW_TRY(end_line(p, opening));
    const char *word = start_line(p);
    if (word) {
        LW_TRY(parse_header(p, word, &config));
        while ((word = start_line(p)) && strcmp(word, closing) != 0 && strcmp(word, opening) != 0)
            LW_TRY(parse_block_line(p, word, &config));
    }
    if (!word || strcmp(word, opening) == 0)
        return fail(p, "unclosed block '%s' from line %zu: expected '%s' before %s",
                    config.point.name ? config.point.name : opening, first_line, closing,
                    word ? "'+++++'" : "the end of the file");
    config.end_line = p->text.line;
    LW_TRY(end_line(p, closing));
    LW_TRY(match_baseline(p, &config, NULL));

    lw_config_file *file = p->file;
    file->configs = lw_pool_grow(&file->pool, file->configs, file->count, sizeof config);
    config.changes = lw_pool_string(&file->pool, lw_describe_config(&config).message);
    if (!file->configs || !config.changes)
        return lw_out_of_memory(p->err);
    file->configs[file->count++] = config;
    return LW_OK;
}

static lw_status parse_version(parser *p)
{
    const char *word = lw_text_next_word(&p->text);
    int64_t version = 0;
    if (!word || !lw_parse_integer(word, 1, INT32_MAX, &version))
        return fail(p, "'leeway-config' needs a version number, not '%s'", word ? word : "");
    if (version > LW_CONFIG_VERSION) {
        (void)fail(p, "format version '%s' needs a newer Leeway; this one reads up to %d", word,
                   LW_CONFIG_VERSION);
        return LW_UNSUPPORTED;
    }
    return end_line(p, "the version");
}

static lw_status parse_weights(parser *p, const char *keyword)
{
    lw_config_file *file = p->file;
    LW_TRY(claim_line(p, keyword, &file->weights.line));
    const char *name = lw_text_next_word(&p->text);
    if (!name)
        return fail(p, "'weights' lacks the name of a file");
    if (strchr(name, '/'))
        return fail(p, "'%s' is a path, but the weights must lie beside this file", name);
    const char *checksum = lw_text_next_word(&p->text);
    LW_TRY(end_line(p, "the checksum"));

    file->weights.name = lw_pool_string(&file->pool, name);
    file->weights.path = resolve(file, name);
    file->weights.checksum = checksum ? lw_pool_string(&file->pool, checksum) : NULL;
    const bool copied =
        file->weights.name && file->weights.path && (!checksum || file->weights.checksum);
    return copied ? LW_OK : lw_out_of_memory(p->err);
}

static lw_status parse_preamble_line(parser *p, const char *word)
{
    lw_config_file *file = p->file;
    if (strcasecmp(word, "weights") == 0)
        return parse_weights(p, word);
    if (strcasecmp(word, LW_TIE_KEYWORD) == 0) {
        LW_TRY(claim_line(p, word, &file->tie_line));
        return lw_tie_parse(&p->text, &file->pool, &file->tie, p->err);
    }
    if (file->time_line)
        return fail(p, "expected '%s' to open a block, found '%s'", opening, word);
    if (!lw_parse_number(word, &file->baseline_ms) || file->baseline_ms < 0)
        return fail(p, "expected the baseline time in ms or '%s', found '%s'", opening, word);
    file->time_line = p->text.line;
    LW_TRY(end_line(p, "the baseline time"));
    const char *comment = lw_tie_find_comment(file->source + (word - p->start));
    if (!comment || file->tie_line)
        return LW_OK;
    file->tie_line = p->text.line;
    return lw_tie_parse_comment(&p->text, comment, &file->pool, &file->tie, p->err);
}

static lw_status parse_file(parser *p)
{
    const char *word = start_line(p);
    if (word && strcasecmp(word, "leeway-config") == 0) {
        LW_TRY(parse_version(p));
        p->file->has_version = true;
        word = start_line(p);
    }
    for (; word && strcmp(word, opening) != 0; word = start_line(p))
        LW_TRY(parse_preamble_line(p, word));
    p->file->first_block_line = p->text.line;
    for (; word; word = start_line(p)) {
        if (strcmp(word, opening) != 0)
            return fail(p, "expected '%s' to open a block, found '%s'", opening, word);
        LW_TRY(parse_block(p));
    }
    p->text.line = LW_MAX(p->text.line, 1);
    return p->file->count > 0 ? LW_OK : fail(p, "no config block (one starts with '%s')", opening);
}

static lw_status copy_source(parser *p)
{
    lw_config_file *file = p->file;
    const char *mark = strstr(p->text.next_line, "\n" LW_METHOD_MARK);
    char *method = lw_pool_string(&file->pool, mark ? mark + 1 + strlen(LW_METHOD_MARK) : "");
    file->path = lw_pool_string(&file->pool, p->text.path);
    file->source = lw_pool_string(&file->pool, p->text.next_line);
    if (!method || !file->path || !file->source)
        return lw_out_of_memory(p->err);
    method[strcspn(method, "\r\n")] = '\0';
    file->method = method;
    return LW_OK;
}

lw_status lw_config_parse(const char *path, const char *source, lw_config_file **out, lw_error *err)
{
    *out = NULL;
    parser p = {.err = err};
    LW_TRY(lw_text_read(&p.text, path, source, err));
    p.start = p.text.next_line;
    p.file = calloc(1, sizeof *p.file);
    lw_status status = p.file ? copy_source(&p) : lw_out_of_memory(err);
    if (status == LW_OK)
        status = parse_file(&p);
    if (status == LW_OK)
        status = lw_build_fronts(p.file, err);
    lw_text_close(&p.text);
    if (status == LW_OK)
        *out = p.file;
    else
        lw_config_destroy(p.file);
    return status;
}

lw_status lw_config_load(const char *path, lw_config_file **out, lw_error *err)
{
    return lw_config_parse(path, NULL, out, err);
}

void lw_config_destroy(lw_config_file *file)
{
    if (file)
        lw_pool_release(&file->pool);
    free(file);
}
