/* Other models with the same job, which configs run in the first one's place. */
#include <string.h>

#include "base/error.h"
#include "runtime/variants/network.h"

typedef struct lw_sibling {
    struct lw_sibling *next;
    lw_model *own; /* NULL if the model is someone else's */
    lw_network network;
} lw_sibling;

static lw_status check_ports(const lw_network *first, const lw_network *other, lw_error *err)
{
    const lw_graph *a = &first->graph;
    const lw_graph *b = &other->graph;
    if (lw_is_segmented(first) || lw_is_segmented(other))
        return lw_fail(err, LW_UNSUPPORTED, "a shape or a branch depends on the data");
    if (a->output_count != b->output_count || first->granule != other->granule)
        return lw_fail(err, LW_INVALID, "it has other outputs, or mixes other samples");
    for (size_t i = 0; i < a->input_count + a->output_count; i++) {
        const lw_graph_port *x = lw_port_at(a, i);
        const lw_graph_port *y = lw_port_at(b, i);
        const bool is_input = i < a->input_count;
        if (x->value == LW_NONE && y->value == LW_NONE)
            continue;
        if (x->value == LW_NONE || y->value == LW_NONE || x->is_constant || y->is_constant ||
            !lw_shape_equal(&x->shape, &y->shape) ||
            a->values[x->value].dtype != b->values[y->value].dtype)
            return lw_fail(err, LW_INVALID,
                           "its %s %zu is %s, and not a computed %s of the same type",
                           is_input ? "input" : "output", is_input ? i : i - a->input_count,
                           lw_shape_text(&y->shape).text, lw_shape_text(&x->shape).text);
    }
    return LW_OK;
}

/* It takes `own`, even on failure. */
static lw_status add_sibling(lw_network *network, const lw_model *model, lw_model *own,
                             lw_network **out, lw_error *err)
{
    const lw_session_options options = {.inputs = network->inputs,
                                        .input_count = network->graph.input_count,
                                        .batch = network->batch};
    lw_sibling *sibling = lw_pool_alloc(&network->pool, 1, sizeof *sibling);
    lw_status status = sibling ? lw_network_compile(&sibling->network, model, &options, NULL, err)
                               : lw_out_of_memory(err);
    if (status == LW_OK)
        status = check_ports(network, &sibling->network, err);
    if (status != LW_OK) {
        lw_error_prefix(err, "%s cannot stand in for %s", lw_model_describe(model)->path,
                        lw_model_describe(network->model)->path);
        if (sibling)
            lw_network_release(&sibling->network);
        lw_model_destroy(own);
        return status;
    }
    sibling->own = own;
    sibling->next = network->siblings;
    network->siblings = sibling;
    *out = &sibling->network;
    return LW_OK;
}

lw_status lw_network_sibling(lw_network *network, const lw_model *model, lw_network **out,
                             lw_error *err)
{
    *out = network;
    for (lw_sibling *s = network->siblings; s && model && (*out)->model != model; s = s->next)
        *out = &s->network;
    return !model || (*out)->model == model ? LW_OK : add_sibling(network, model, NULL, out, err);
}

lw_status lw_network_load_sibling(lw_network *network, const char *path, lw_network **out,
                                  lw_error *err)
{
    for (lw_sibling *s = network->siblings; s; s = s->next) {
        *out = &s->network;
        if (s->own && strcmp(lw_model_describe(s->own)->path, path) == 0)
            return LW_OK;
    }
    lw_model *model = NULL;
    LW_TRY(lw_model_load(path, NULL, &model, err));
    return add_sibling(network, model, model, out, err);
}

// NOLINTNEXTLINE(misc-no-recursion): a sibling has none
void lw_network_release_siblings(lw_network *network)
{
    for (; network->siblings; network->siblings = network->siblings->next) {
        lw_network_release(&network->siblings->network);
        lw_model_destroy(network->siblings->own);
    }
}
