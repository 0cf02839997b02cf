/* Saying what a config changes: in words, and as its name. */
#include <ctype.h>
#include <string.h>

#include "base/arith.h"
#include "base/text.h"
#include "controller/configs/config_file.h"

#define GRAPH_KNOB_NAME(knob, name, ...) #name,
static const char *const graph_knobs[] = {LW_GRAPH_KNOBS(GRAPH_KNOB_NAME)};

/* How many ops have each knob. */
typedef struct tally {
    size_t precisions[LW_FULL_INT8 + 1];
    size_t perforated, sampled, simulated;
    size_t graph[LW_GRAPH_KNOB_COUNT];
    int most_merged;
} tally;

static tally count_knobs(const lw_config *config)
{
    tally t = {0};
    for (size_t op = 0; op < config->op_count; op++) {
        const lw_knobs *knobs = &config->ops[op].knobs;
        t.precisions[knobs->precision]++;
        t.perforated += lw_perforated_axis(knobs) != 0;
        t.sampled += knobs->subsampling && !lw_perforated_axis(knobs);
        t.simulated += knobs->swing != 0;
        for (size_t i = 0; i < LW_GRAPH_KNOB_COUNT; i++)
            t.graph[i] += knobs->graph[i] != 0;
        t.most_merged = LW_MAX(t.most_merged, knobs->graph[LW_KNOB_MERGE]);
    }
    return t;
}

static void describe_knob(lw_error *text, const char *name, size_t ops)
{
    if (ops > 0)
        lw_error_append(text, "%s%s in %zu op%s", *text->message ? ", " : "", name, ops,
                        ops > 1 ? "s" : "");
}

lw_error lw_describe_config(const lw_config *config)
{
    const tally t = count_knobs(config);
    lw_error text = {""};
    if (config->sibling.name)
        lw_error_set(&text, "the model %s", config->sibling.name);
    if (config->input.height)
        lw_error_append(&text, "%san input of %dx%d", *text.message ? ", " : "",
                        config->input.height, config->input.width);
    if (config->reuse.is_on)
        lw_error_append(&text, "%sreuse of tiles with a threshold of %s and a margin of %zu",
                        *text.message ? ", " : "",
                        lw_number_text("%g", config->reuse.threshold).text, config->reuse.margin);
    for (lw_precision p = LW_FP16; p <= LW_FULL_INT8; p++)
        describe_knob(&text, lw_precision_name(p), t.precisions[p]);
    describe_knob(&text, "perforation", t.perforated);
    describe_knob(&text, "sampling", t.sampled);
    describe_knob(&text, "PROMISE", t.simulated);
    for (size_t i = 0; i < LW_GRAPH_KNOB_COUNT; i++)
        describe_knob(&text, graph_knobs[i], t.graph[i]);
    return text;
}

static void name_knob(lw_error *name, const char *knob, size_t number)
{
    if (number > 0)
        lw_error_append(name, "-%s%zu", knob, number);
}

lw_error lw_name_config(const lw_config *config)
{
    static const lw_precision narrowest_first[] = {LW_FULL_INT8, LW_INT8, LW_INT16,
                                                   LW_FP16,      LW_TF32, LW_FP32};
    const size_t longest_stem = 24;
    const tally t = count_knobs(config);
    lw_error name = {""};
    const char *stem = config->sibling.name ? basename(config->sibling.name) : "";
    for (size_t i = 0; i < longest_stem && stem[i] && stem[i] != '.'; i++)
        lw_error_append(&name, "%c", isascii(stem[i]) && isalnum(stem[i]) ? stem[i] : '_');
    size_t narrowest = 0;
    while (narrowest + 1 < LW_COUNT(narrowest_first) &&
           t.precisions[narrowest_first[narrowest]] == 0)
        narrowest++;
    lw_error_append(&name, "%s%s%s", *name.message ? "-" : "",
                    lw_precision_name(narrowest_first[narrowest]),
                    t.graph[LW_KNOB_LEVELS] ? "-static" : "");
    if (config->input.height)
        lw_error_append(&name, "-%dpx", config->input.height);
    if (config->reuse.is_on)
        lw_error_append(&name, "-reuse%.0fm%zu", config->reuse.threshold, config->reuse.margin);
    name_knob(&name, "merge", (size_t)t.most_merged);
    name_knob(&name, "keep", t.graph[LW_KNOB_KEEP]);
    name_knob(&name, "heads", t.graph[LW_KNOB_HEADS]);
    name_knob(&name, "skip", t.graph[LW_KNOB_SKIP]);
    name_knob(&name, "perf", t.perforated);
    name_knob(&name, "samp", t.sampled);
    return name;
}
