/*
 * `keep P` makes a layer read only P percent of its input channels, and `heads P` of an attention's
 * heads. The channels that nothing then reads are removed, backwards through the ops that treat
 * each channel alone, as far as the convolutions whose filters make them. A reader that needs fewer
 * than remain gets a select.
 */
#include <string.h>

#include "base/error.h"
#include "runtime/graph/tokens.h"
#include "runtime/variants/knobs/knob.h"
#include "runtime/variants/variant.h"

/* Some of the `width` innermost positions of a value; without `has`, the whole value. */
typedef struct channel_set {
    size_t width;
    bool *has;
} channel_set;

typedef struct narrowing {
    lw_graph *graph;
    const lw_node *nodes; /* as they were */
    lw_pool scratch;
    channel_set *values; /* for each value, the channels that its readers need, and later those that
                            it has */
    bool *is_read;
    channel_set (*kept)[LW_FIRST_MASK]; /* for each node, what its filters or its heads read */
    lw_error *err;
} narrowing;

static size_t count_of(channel_set set)
{
    size_t count = 0;
    for (size_t c = 0; c < set.width; c++)
        count += set.has[c];
    return count;
}

static size_t innermost(const lw_shape *shape)
{
    return shape->rank > 0 ? (size_t)shape->dims[shape->rank - 1] : 1;
}

static bool is_shapeless(const lw_op *op)
{
    return op->kind == LW_OP_ACTIVATION ||
           (op->kind == LW_OP_BATCH_NORM && op->output.shape.dims[1] == 1);
}

static bool can_leave_out_channels(const lw_op *op, size_t width)
{
    const lw_shape *shape = &op->output.shape;
    if (op->kind == LW_OP_ATTENTION)
        return innermost(shape) == width && lw_is_token_major(op, LW_RESULT);
    if (!lw_op_is_float(op))
        return false;
    if (is_shapeless(op))
        return true;
    if (op->kind == LW_OP_BATCH_NORM)
        return (size_t)shape->dims[1] == width && shape->dims[2] == 1;
    if (innermost(shape) != width)
        return false;
    if (op->kind == LW_OP_CONV)
        return op->conv.groups == 1 || lw_is_depthwise(op);
    if (op->kind != LW_OP_BINARY)
        return op->kind == LW_OP_POOL || op->kind == LW_OP_REDUCE;
    for (size_t i = 0; i < op->input_count; i++)
        if (op->inputs[i].data && innermost(&op->inputs[i].shape) > 1)
            return false;
    return true;
}

static bool mixes_channels(const lw_op *op, size_t input)
{
    return op->kind == LW_OP_CONV && op->conv.groups == 1 && input == 0;
}

static channel_set read_by(const narrowing *n, size_t node, size_t input)
{
    const lw_op *op = &n->nodes[node].op;
    if (mixes_channels(op, input))
        return n->kept[node][0];
    if (op->kind == LW_OP_ATTENTION)
        return input < LW_FIRST_MASK ? n->kept[node][input] : (channel_set){0};
    if (op->kind == LW_OP_BINARY && innermost(&op->inputs[input].shape) == 1)
        return (channel_set){0};
    return n->values[n->nodes[node].output];
}

static lw_status want(narrowing *n, size_t value, channel_set more)
{
    channel_set *wanted = &n->values[value];
    if (!n->is_read[value] && more.has) {
        *wanted = (channel_set){more.width, lw_pool_alloc(&n->scratch, more.width, sizeof(bool))};
        if (!wanted->has)
            return lw_out_of_memory(n->err);
    }
    n->is_read[value] = true;
    if (!more.has || more.width != wanted->width)
        *wanted = (channel_set){0};
    for (size_t c = 0; c < wanted->width; c++)
        wanted->has[c] |= more.has[c];
    return LW_OK;
}

/* Without refitted weights, a layer keeps the channels whose own weights are largest. */
static lw_status choose_kept(narrowing *n, size_t node, const lw_fit *fit)
{
    lw_op *op = &n->graph->nodes[node].op;
    const size_t width = op->conv.channels;
    const size_t kept = lw_kept_channels(op, &op->knobs);
    if (!fit && kept < width) {
        LW_TRY(lw_load_weights(op, &n->scratch, n->err));
        const int32_t *heaviest = lw_heaviest_channels(&n->scratch, op);
        fit = heaviest ? lw_fit_of_channels(&n->graph->pool, op, heaviest, kept) : NULL;
        if (!fit)
            return lw_out_of_memory(n->err);
        op->conv.weights = fit->weights;
    }
    if (!fit || !fit->channels)
        return LW_OK;
    bool *has = lw_pool_alloc(&n->scratch, width, sizeof *has);
    if (!has)
        return lw_out_of_memory(n->err);
    for (int64_t i = 0; i < fit->shape.dims[1]; i++)
        has[fit->channels[i]] = true;
    n->kept[node][0] = (channel_set){width, has};
    return LW_OK;
}

static bool has_head(const lw_op *attention, channel_set output, size_t head)
{
    return output.has[head * attention->products.result.columns];
}

/* Rounds the output's channels up to whole heads, and finds what those read of each input. */
static lw_status choose_heads(narrowing *n, size_t index)
{
    const lw_node *node = &n->nodes[index];
    const lw_products *p = &node->op.products;
    const channel_set output = n->values[node->output];
    for (size_t c = 0; c < output.width; c++)
        if (output.has[c])
            memset(output.has + c - c % p->result.columns, true, p->result.columns);
    for (size_t i = 0; output.has && i < LW_FIRST_MASK; i++) {
        const lw_matrices *m = &p->inputs[i];
        channel_set *read = &n->kept[index][i];
        if (!lw_is_token_major(&node->op, i))
            continue;
        for (size_t other = 0; other < i; other++) /* one layer may give all three */
            if (node->inputs[other] == node->inputs[i] &&
                n->kept[index][other].width == m->row_step)
                *read = n->kept[index][other];
        if (!read->has)
            *read =
                (channel_set){m->row_step, lw_pool_alloc(&n->scratch, m->row_step, sizeof(bool))};
        if (!read->has)
            return lw_out_of_memory(n->err);
        for (size_t head = 0; head < p->count; head++)
            if (has_head(&node->op, output, head))
                memset(read->has + m->origins[head], true, m->columns);
    }
    return LW_OK;
}

static lw_status find_wanted(narrowing *n, const lw_recipe *recipe)
{
    const lw_graph *graph = n->graph;
    for (size_t i = 0; i < graph->output_count; i++)
        n->is_read[graph->outputs[i].value] = true;
    for (size_t i = 0; i < graph->input_count; i++)
        if (graph->inputs[i].value != LW_NONE)
            n->is_read[graph->inputs[i].value] = true;
    for (size_t index = graph->node_count; index-- > 0;) {
        const lw_node *node = &graph->nodes[index];
        channel_set *output = &n->values[node->output];
        if (count_of(*output) == output->width || !can_leave_out_channels(&node->op, output->width))
            *output = (channel_set){0};
        if (lw_drops_channels(&node->op.knobs))
            LW_TRY(choose_kept(n, index, lw_fit_at(recipe, node)));
        if (node->op.kind == LW_OP_ATTENTION)
            LW_TRY(choose_heads(n, index));
        for (size_t i = 0; i < node->op.input_count; i++)
            if (!node->op.inputs[i].data)
                LW_TRY(want(n, node->inputs[i], read_by(n, index, i)));
    }
    return LW_OK;
}

/* Keeps the rows of the channels in the set. Each row has `size` floats. */
static bool keep_rows(lw_pool *pool, const float **rows, size_t size, channel_set set)
{
    const float *all = *rows;
    float *kept = all ? lw_pool_alloc(pool, count_of(set), size * sizeof *kept) : NULL;
    *rows = kept;
    for (size_t c = 0; kept && c < set.width; c++) {
        if (set.has[c]) {
            memcpy(kept, all + c * size, size * sizeof *kept);
            kept += size;
        }
    }
    return kept || !all;
}

static void narrow_shape(const lw_op *op, lw_shape *shape, channel_set set)
{
    const int64_t count = (int64_t)count_of(set);
    const int64_t pixels = (int64_t)(lw_shape_count(shape) / set.width);
    if (op->kind == LW_OP_ATTENTION)
        *shape = LW_SHAPE(pixels, count);
    else if (is_shapeless(op))
        *shape = LW_SHAPE(pixels * count, 1, 1);
    else
        shape->dims[op->kind == LW_OP_BATCH_NORM ? 1 : shape->rank - 1] = count;
}

/* The matrices of the kept heads, in an operand that has just the channels of `present`. */
static bool keep_heads(lw_pool *pool, const lw_op *attention, channel_set output,
                       channel_set present, lw_matrices *m)
{
    size_t *origins = lw_pool_alloc(pool, attention->products.count, sizeof *origins);
    for (size_t head = 0, kept = 0; origins && head < attention->products.count; head++)
        if (has_head(attention, output, head))
            origins[kept++] = present.has ? count_of((channel_set){m->origins[head], present.has})
                                          : m->origins[head];
    m->origins = origins;
    m->row_step = present.has ? count_of(present) : m->row_step;
    return origins != NULL;
}

static lw_status narrow_attention(narrowing *n, size_t index, lw_op *op)
{
    const channel_set output = n->values[n->nodes[index].output];
    lw_pool *pool = &n->graph->pool;
    lw_matrices *inputs = lw_own_matrices(op, pool);
    bool kept = inputs && keep_heads(pool, op, output, output, &op->products.result);
    for (size_t i = 0; kept && i < op->input_count; i++)
        kept = keep_heads(pool, op, output, read_by(n, index, i), &inputs[i]);
    op->products.count = count_of(output) / op->products.result.columns;
    return kept ? LW_OK : lw_out_of_memory(n->err);
}

/* Its inputs have their new shapes. */
static lw_status narrow_output(narrowing *n, lw_node *node, size_t filter_size)
{
    const channel_set set = n->values[node->output];
    lw_pool *pool = &n->graph->pool;
    lw_op *op = &node->op;
    bool kept = true;
    LW_TRY(lw_load_weights(op, &n->scratch, n->err));
    if (op->kind == LW_OP_CONV) {
        kept = keep_rows(pool, &op->conv.weights, filter_size, set) &&
               keep_rows(pool, &op->conv.bias, 1, set);
        op->conv.filters = count_of(set);
        op->conv.groups = op->conv.groups > 1 ? count_of(set) : 1;
    } else if (op->kind == LW_OP_BATCH_NORM && !is_shapeless(op)) {
        kept = keep_rows(pool, &op->norm.scale, 1, set) && keep_rows(pool, &op->norm.shift, 1, set);
    }
    return kept ? LW_OK : lw_out_of_memory(n->err);
}

/* Makes `*value` one with just the wanted channels. The select goes to the end of the graph. */
static lw_status select_channels(narrowing *n, const char *name, channel_set wanted, size_t *value)
{
    const channel_set present = n->values[*value];
    const size_t width = present.has ? count_of(present) : wanted.width;
    const size_t count = count_of(wanted);
    if (count >= width)
        return LW_OK;
    int32_t *list = lw_pool_alloc(&n->graph->pool, count, sizeof *list);
    if (!list)
        return lw_out_of_memory(n->err);
    for (size_t c = 0, place = 0, taken = 0; c < wanted.width; c++) {
        if (wanted.has[c])
            list[taken++] = (int32_t)place;
        place += !present.has || present.has[c];
    }
    const int64_t pixels = (int64_t)(lw_value_count(&n->graph->values[*value]) / width);
    lw_node select = {
        .op = {.kind = LW_OP_SELECT,
               .input_count = 1,
               .inputs = &(lw_operand){.shape = LW_SHAPE(pixels, (int64_t)width)},
               .select = {.axis = {0, 1}, .index = {NULL, list}, .length = {0, (int64_t)count}}},
        .inputs = &(size_t){*value},
        .name = name,
    };
    LW_TRY(lw_graph_add_node(n->graph, &select, n->err));
    *value = select.output;
    return LW_OK;
}

static lw_status add_narrowed(narrowing *n, size_t index)
{
    lw_node node = n->nodes[index];
    lw_op *op = &node.op;
    size_t filter_size = op->kind == LW_OP_CONV ? lw_filter_size(op) : 0;
    for (size_t i = 0; i < op->input_count; i++) {
        const channel_set read = read_by(n, index, i);
        if (!read.has)
            continue;
        LW_TRY(select_channels(n, node.name, read, &node.inputs[i]));
        narrow_shape(op, &op->inputs[i].shape, read);
        if (mixes_channels(op, i))
            filter_size = filter_size / op->conv.channels * count_of(read);
    }
    if (n->values[node.output].has)
        LW_TRY(op->kind == LW_OP_ATTENTION ? narrow_attention(n, index, op)
                                           : narrow_output(n, &node, filter_size));
    return lw_graph_append(n->graph, &node, n->err);
}

static lw_status rebuild(narrowing *n)
{
    const size_t count = n->graph->node_count;
    n->graph->nodes = NULL;
    n->graph->node_count = 0;
    for (size_t index = 0; index < count; index++)
        LW_TRY(add_narrowed(n, index));
    return LW_OK;
}

static lw_status rewrite(lw_graph *graph, const lw_recipe *recipe, lw_error *err)
{
    narrowing n = {.graph = graph, .nodes = graph->nodes, .err = err};
    n.values = lw_pool_alloc(&n.scratch, graph->value_count, sizeof *n.values);
    n.is_read = lw_pool_alloc(&n.scratch, graph->value_count, sizeof *n.is_read);
    n.kept = lw_pool_alloc(&n.scratch, graph->node_count, sizeof *n.kept);
    lw_status status =
        n.values && n.is_read && n.kept ? find_wanted(&n, recipe) : lw_out_of_memory(err);
    if (status == LW_OK)
        status = rebuild(&n);
    lw_pool_release(&n.scratch);
    return status;
}

static lw_status check(const lw_graph *graph, const lw_node *node, const lw_layer_setting *setting,
                       lw_error *err)
{
    (void)graph, (void)setting;
    return node->op.conv.groups == 1
               ? LW_OK
               : lw_fail(err, LW_INVALID,
                         "'keep' needs an ungrouped convolution, but '%s' has %zu groups",
                         node->name, node->op.conv.groups);
}

static lw_status check_heads(const lw_graph *graph, const lw_node *node,
                             const lw_layer_setting *setting, lw_error *err)
{
    (void)graph;
    if (setting->knobs.graph[LW_KNOB_KEEP])
        return lw_fail(err, LW_INVALID, "'heads' and 'keep' exclude each other, but '%s' has both",
                       node->name);
    return node->op.conv.head_width > 0
               ? LW_OK
               : lw_fail(
                     err, LW_INVALID,
                     "'heads' needs the layer that reads an attention's heads, which '%s' is not",
                     node->name);
}

static size_t effect_of_keep(const lw_op *op, int percent)
{
    return lw_kept_channels(op, &(lw_knobs){.graph[LW_KNOB_KEEP] = percent});
}

static size_t effect_of_heads(const lw_op *op, int percent)
{
    return lw_kept_channels(op, &(lw_knobs){.graph[LW_KNOB_HEADS] = percent});
}

const lw_graph_knob_info lw_knob_keep = {"channels",
                                         check,
                                         rewrite,
                                         .follows_fitting = true,
                                         .candidates = {75, 50, 25, 88, 63, 38},
                                         .effect = effect_of_keep};

const lw_graph_knob_info lw_knob_heads = {"heads",
                                          check_heads,
                                          rewrite,
                                          .follows_fitting = true,
                                          .needs_attention = true,
                                          .candidates = {75, 50, 25, 88, 63, 38},
                                          .effect = effect_of_heads};
