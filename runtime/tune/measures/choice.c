/* Which measure each output gets. A wrong one would state a false loss, so none is guessed. */
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "runtime/tune/measures/measure.h"

const lw_measure lw_by_nothing = {"none", .description = "nothing"};

static const lw_measure *const named_measures[] = {&lw_by_top1,   &lw_by_pixels, &lw_by_miou,
                                                   &lw_by_cosine, &lw_by_error,  &lw_by_boxes,
                                                   &lw_by_nothing};

static void append_choices(lw_error *err)
{
    for (size_t i = 0; i < LW_COUNT(named_measures); i++) {
        const lw_measure *measure = named_measures[i];
        lw_error_append(err, "%s %s", i > 0 ? "," : "", measure->name);
        for (size_t k = 0; measure->arguments && measure->arguments[k]; k++)
            lw_error_append(err, "%c%s", k == 0 ? ':' : '|', measure->arguments[k]);
    }
}

/* One entry of the list: [OUTPUT=]MEASURE[:ARGUMENT]. */
typedef struct entry {
    const char *output; /* NULL for all that no other entry names */
    size_t output_length;
    const lw_measure *measure;
    const char *argument;
} entry;

static bool is_word(const char *word, const char *text, size_t length)
{
    return strlen(word) == length && strncasecmp(word, text, length) == 0;
}

/* Moves `*list` to the next entry, or to NULL. */
static lw_status read_entry(const char **list, entry *out, lw_error *err)
{
    const char *end = *list + strcspn(*list, ",");
    const char *equals = memrchr(*list, '=', (size_t)(end - *list));
    const char *name = equals ? equals + 1 : *list;
    const size_t length = strcspn(name, ":,");
    *out = (entry){equals ? *list : NULL, equals ? (size_t)(equals - *list) : 0, NULL, ""};
    *list = *end ? end + 1 : NULL;
    for (size_t i = 0; i < LW_COUNT(named_measures); i++) {
        const lw_measure *measure = named_measures[i];
        if (!is_word(measure->name, name, length))
            continue;
        out->measure = !measure->arguments && name + length == end ? measure : NULL;
        for (const char *const *a = measure->arguments; a && *a && name + length < end; a++)
            if (is_word(*a, name + length + 1, (size_t)(end - name) - length - 1))
                *out = (entry){out->output, out->output_length, measure, *a};
    }
    if (out->measure)
        return LW_OK;
    lw_error_set(err, "'%.*s' is not among the measures:", (int)(end - name), name);
    append_choices(err);
    return LW_INVALID;
}

lw_status lw_check_measures(const char *list, lw_error *err)
{
    for (size_t defaults = 0; list;) {
        entry e;
        LW_TRY(read_entry(&list, &e, err));
        defaults += !e.output;
        if (defaults > 1)
            return lw_fail(
                err, LW_INVALID,
                "of several measures, all but one must name their output, as in OUTPUT=%s",
                e.measure->name);
    }
    return LW_OK;
}

static lw_status assign_named(const lw_measure_setup *setup, entry e, lw_error *err)
{
    for (lw_evaluated_output *o = setup->outputs; o < setup->outputs + setup->output_count; o++) {
        if (strlen(o->name) != e.output_length || strncmp(o->name, e.output, e.output_length) != 0)
            continue;
        if (o->measure)
            return lw_fail(err, LW_INVALID, "output '%s' is given two measures", o->name);
        o->measure = e.measure;
        o->argument = e.argument;
        return LW_OK;
    }
    lw_error_set(err, "'%.*s' is not among the outputs that can be measured:", (int)e.output_length,
                 e.output);
    for (size_t i = 0; i < setup->output_count; i++)
        lw_error_append(err, "%s %s", i > 0 ? "," : "", setup->outputs[i].name);
    return LW_INVALID;
}

/* A softmax over all of a sample's values makes them the probabilities of classes. Else NULL. */
static const lw_measure *measure_of_softmax(const lw_graph *graph, const lw_evaluated_output *o)
{
    const size_t value = graph->outputs[o->port].value;
    for (const lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (node->output == value && node->op.kind == LW_OP_SOFTMAX &&
            (size_t)node->op.output.shape.dims[1] == o->size)
            return &lw_by_top1;
    return NULL;
}

static bool holds_indices(const lw_network *network, size_t port)
{
    const lw_graph *graph = &network->graph;
    return lw_model_output(network->model, port)->holds_indices ||
           !lw_dtype_holds_scores(graph->values[graph->outputs[port].value].dtype);
}

/* `rest` is the entry without an output's name, if the list has one. Boxes are those of the first.
 */
static lw_status settle(const lw_measure_setup *setup, lw_evaluated_output *o, entry rest,
                        lw_error *err)
{
    const bool is_first = o == setup->outputs;
    const bool are_boxes = rest.measure == &lw_by_boxes;
    const bool follows_detr =
        !is_first && o[-1].measure == &lw_by_boxes && strcmp(o[-1].argument, "detr") == 0;
    if (follows_detr)
        o->measure = &lw_by_nothing;
    else if (holds_indices(setup->network, o->port) && rest.measure != &lw_by_nothing)
        o->measure = &lw_by_equality;
    else if (is_first && setup->options->labels && !are_boxes &&
             (!rest.measure || setup->output_count > 1))
        o->measure = &lw_by_top1;
    else if (rest.measure && (is_first || !are_boxes))
        o->measure = rest.measure;
    else
        o->measure = measure_of_softmax(&setup->network->graph, o);
    o->argument = o->measure && o->measure == rest.measure ? rest.argument : "";
    if (o->measure)
        return LW_OK;
    lw_error_set(err,
                 "nothing tells what output '%s' (%s) stands for, so name its measure%s:", o->name,
                 lw_shape_text(&o->shape).text, is_first ? "" : " as OUTPUT=MEASURE");
    append_choices(err);
    return LW_INVALID;
}

lw_status lw_choose_measures(const lw_measure_setup *setup, lw_error *err)
{
    const lw_tune_options *options = setup->options;
    if (options->measure_sample) {
        for (size_t i = 0; i < setup->output_count; i++)
            setup->outputs[i].measure = i == 0 ? &lw_by_function : &lw_by_nothing;
        return options->measure || options->labels
                   ? lw_fail(err, LW_INVALID,
                             "a function to measure by excludes labels and other measures")
                   : LW_OK;
    }
    entry rest = {0};
    LW_TRY(lw_check_measures(options->measure, err));
    for (const char *list = options->measure; list;) {
        entry e;
        LW_TRY(read_entry(&list, &e, err));
        if (e.output)
            LW_TRY(assign_named(setup, e, err));
        else
            rest = e;
    }
    bool measures_any = false;
    for (lw_evaluated_output *o = setup->outputs; o < setup->outputs + setup->output_count; o++) {
        if (!o->measure)
            LW_TRY(settle(setup, o, rest, err));
        measures_any |= o->measure->compare != NULL;
    }
    return measures_any ? LW_OK : lw_fail(err, LW_INVALID, "no output is measured");
}
