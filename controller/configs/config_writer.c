#include "controller/configs/config_writer.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

lw_status lw_config_add_op(lw_pool *pool, lw_config *config, const char *type, size_t line,
                           lw_error *err)
{
    char label[24];
    snprintf(label, sizeof label, "%zu", line);
    const lw_config_op op = {
        .type = lw_config_op_type_named(type), .label = lw_pool_string(pool, label), .line = line};
    config->ops = lw_pool_grow(pool, config->ops, config->op_count, sizeof op);
    if (!config->ops || !op.label)
        return lw_out_of_memory(err);
    config->ops[config->op_count++] = op;
    return LW_OK;
}

static void print_weights(FILE *stream, const lw_weights_reference *weights)
{
    fprintf(stream, "weights %s%s%s", weights->name, weights->checksum ? " " : "",
            weights->checksum ? weights->checksum : "");
}

static void print_method(FILE *stream, const lw_config_file *file, const char *newline)
{
    if (file->has_version)
        fprintf(stream, "%s%s%s", LW_METHOD_MARK, file->method, newline);
}

static void print_tie_line(FILE *stream, const lw_config_file *file, const char *newline)
{
    if (file->has_version && file->tie.fingerprint) {
        lw_tie_print(stream, &file->tie);
        fputs(newline, stream);
    }
}

static void print_time(FILE *stream, const lw_config_file *file)
{
    fputs(lw_rounded_text(file->baseline_ms, file->baseline_ms > 0 ? 4 : 1).text, stream);
    if (!file->has_version && file->tie.fingerprint) {
        fputs(" # ", stream);
        lw_tie_print(stream, &file->tie);
    }
}

static void print_header(FILE *stream, const lw_point *p)
{
    fprintf(stream, "%s %s %s %s %s", p->name, lw_rounded_text(p->speedup, 3).text,
            lw_rounded_text(p->energy, 3).text, lw_rounded_text(p->accuracy, 2).text,
            lw_rounded_text(p->loss, 2).text);
}

static bool has_interval(const lw_config_file *file, const lw_config *config)
{
    return file->has_version && config > file->configs && !isnan(config->point.loss_low);
}

static lw_decimal_string upper_end_text(double loss)
{
    return lw_rounded_text(ceil(100 * loss - 1e-6) / 100, 2);
}

static void print_interval(FILE *stream, const lw_point *p)
{
    fprintf(stream, "loss-interval %s %s", lw_rounded_text(p->loss_low, 2).text,
            upper_end_text(p->loss_high).text);
}

static void print_handovers(FILE *stream, const lw_config *config, const char *before,
                            const char *after)
{
    for (size_t i = 0; i < config->handover_count; i++) {
        const lw_handover *handover = &config->handovers[i];
        fprintf(stream, "%shandover %s %zu %s %s%s", before, handover->from, handover->layers,
                lw_rounded_text(handover->loss, 2).text,
                upper_end_text(fmax(handover->loss_high, handover->loss)).text, after);
    }
}

static void print_sibling(FILE *stream, const lw_sibling_reference *sibling)
{
    fputs("sibling ", stream);
    lw_print_escaped_word(stream, sibling->name);
}

static void print_block(FILE *stream, const lw_config_file *file, const lw_config *config)
{
    fputs("+++++\n", stream);
    print_header(stream, &config->point);
    if (has_interval(file, config)) {
        fputc('\n', stream);
        print_interval(stream, &config->point);
    }
    print_handovers(stream, config, "\n", "");
    if (config->sibling.name) {
        fputc('\n', stream);
        print_sibling(stream, &config->sibling);
        fputc(' ', stream);
        lw_tie_print(stream, &config->sibling.tie);
    }
    if (config->reuse.is_on)
        fprintf(stream, "\nreuse %s %zu", lw_number_text("%g", config->reuse.threshold).text,
                config->reuse.margin);
    if (config->input.height)
        fprintf(stream, "\ninput-size %d %d ", config->input.height, config->input.width);
    if (config->input.boxes)
        fprintf(stream, "boxes %s", lw_box_layout_names[config->input.boxes]);
    else if (config->input.height)
        fprintf(stream, "crop %d", config->input.crop);
    for (const lw_config_op *op = config->ops; op < config->ops + config->op_count; op++) {
        if (op == config->ops || op->line != op[-1].line)
            fprintf(stream, "\n%s %s", op->label, op->on_gpu ? "gpu" : "cpu");
        fprintf(stream, " %s %s", op->type->name, lw_knobs_text(&op->knobs).text);
    }
    fputs("\n-----\n", stream);
}

void lw_config_print(FILE *stream, const lw_config_file *file)
{
    if (file->has_version)
        fprintf(stream, "leeway-config %d\n", LW_CONFIG_VERSION);
    if (file->weights.name) {
        print_weights(stream, &file->weights);
        fputc('\n', stream);
    }
    print_tie_line(stream, file, "\n");
    print_method(stream, file, "\n");
    print_time(stream, file);
    fputc('\n', stream);
    for (size_t i = 0; i < file->count; i++)
        print_block(stream, file, &file->configs[i]);
}

static const char *after_words(const char *text, size_t count)
{
    for (; count > 0; count--) {
        text += strspn(text, " \t\v\f");
        text += strcspn(text, " \t\v\f#\r\n");
    }
    return text;
}

/* Skips the fingerprint's words. Returns the blanks before the next comment, or the line's end. */
static const char *after_tie(const char *tie)
{
    const char *end = tie + strcspn(tie, "#\r\n");
    while (*end != '\0' && end > tie && strchr(" \t", end[-1]))
        end--;
    return end;
}

/* Prints the updated fields of line `number`, if any, and returns the rest of the old line. */
static const char *update_line(FILE *stream, const lw_config_file *file, const lw_config *config,
                               size_t number, const char *line)
{
    size_t replaced = 0;
    if (number == file->time_line) {
        print_time(stream, file);
        if (lw_tie_find_comment(line))
            return after_tie(lw_tie_find_comment(line) + 1);
        replaced = 1;
    } else if (number == file->tie_line) {
        lw_tie_print(stream, &file->tie);
        return after_tie(line);
    } else if (number == file->weights.line) {
        print_weights(stream, &file->weights);
        replaced = file->weights.checksum ? 3 : 2;
    } else if (number == config->header_line) {
        print_header(stream, &config->point);
        replaced = 5;
    } else if (number == config->interval_line) {
        print_interval(stream, &config->point);
        replaced = 3;
    } else if (number == config->sibling.line) {
        print_sibling(stream, &config->sibling);
        replaced = 2;
    }
    return after_words(line, replaced);
}

static bool is_handover(const char *line)
{
    const char *end = after_words(line, 1);
    const size_t length = strlen("handover");
    return end == line + strspn(line, " \t\v\f") + length &&
           strncasecmp(end - length, "handover", length) == 0;
}

void lw_config_reprint(FILE *stream, const lw_config_file *file)
{
    const char *newline = strstr(file->source, "\r\n") ? "\r\n" : "\n";
    const lw_config *config = file->configs;
    const char *line = file->source;
    for (size_t number = 1; *line; number++) {
        const char *end = line + strcspn(line, "\r\n");
        if (config + 1 < file->configs + file->count && config[1].header_line == number)
            config++;
        if (number == (file->time_line ? file->time_line : file->first_block_line)) {
            if (!file->tie_line || file->tie_line == file->time_line)
                print_tie_line(stream, file, newline);
            print_method(stream, file, newline);
        }
        if (number == file->first_block_line && !file->time_line) {
            print_time(stream, file);
            fputs(newline, stream);
        }
        if (number == config->end_line)
            print_handovers(stream, config, "", newline);
        if (strncmp(line, LW_METHOD_MARK, strlen(LW_METHOD_MARK)) != 0 && !is_handover(line)) {
            const char *kept = update_line(stream, file, config, number, line);
            fprintf(stream, "%.*s%s", (int)(end - kept), kept, newline);
        }
        if (number == config->header_line && !config->interval_line && has_interval(file, config)) {
            print_interval(stream, &config->point);
            fputs(newline, stream);
        }
        line = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');
    }
}
