/*
 * `merge N`, on the layer that reads an attention's heads, merges N similar tokens of that layer's
 * output (Bolya et al., 2023). Each even token finds the odd one whose key is most like its own,
 * and the N closest pairs are averaged, weighted by the tokens that they already stand for.
 */
#include "base/arith.h"
#include "base/error.h"
#include "runtime/variants/knobs/knob.h"
#include "runtime/variants/token_walk.h"

typedef struct merged_set {
    lw_token_set set;
    size_t before;        /* the tokens that it is made from */
    size_t slots, shares; /* for each of those: its row here, and its weight in that row's mean */
    size_t sizes;
    struct zeros *zeros;
} merged_set;

/* One constant serves every sum, since an op may read just its start. */
typedef struct zeros {
    size_t value, count;
} zeros;

static size_t add_up(lw_token_walk *walk, const merged_set *m, size_t value)
{
    const int64_t width = lw_token_width(walk, value, m->before);
    const size_t count = m->set.count * (size_t)width;
    if (count > m->zeros->count)
        *m->zeros = (zeros){
            lw_token_constant(walk, LW_F32, count, lw_token_data(walk, count, sizeof(float))),
            count};
    lw_operand operands[] = {{.shape = LW_SHAPE(1, (int64_t)m->set.count, width)},
                             {.shape = LW_SHAPE(1, (int64_t)m->before, 1)},
                             {.shape = LW_SHAPE(1, (int64_t)m->before, width)}};
    const lw_op op = {LW_OP_SCATTER, 3, operands,
                      .indexing = {LW_SHAPE((int64_t)m->set.count), true, LW_ADD}};
    return lw_token_op(walk, op, (size_t[]){m->zeros->value, m->slots, value});
}

/* `column` has one number for each of the `tokens` rows of `value`. */
static size_t combine_rows(lw_token_walk *walk, lw_arithmetic arithmetic, size_t tokens,
                           size_t value, size_t column)
{
    lw_operand operands[] = {
        {.shape = LW_SHAPE((int64_t)tokens, lw_token_width(walk, value, tokens))},
        {.shape = LW_SHAPE((int64_t)tokens, 1)}};
    return lw_token_op(walk, (lw_op){LW_OP_BINARY, 2, operands, .arithmetic = arithmetic},
                       (size_t[]){value, column});
}

static size_t average(lw_token_walk *walk, const lw_token_set *self, size_t value)
{
    const merged_set *m = (const merged_set *)self;
    return add_up(walk, m, combine_rows(walk, LW_MULTIPLY, m->before, value, m->shares));
}

static size_t apply(lw_token_walk *walk, lw_op op, lw_shape shape, size_t value)
{
    op.input_count = 1;
    op.inputs = &(lw_operand){.shape = shape};
    return lw_token_op(walk, op, &value);
}

/* Each token's mean key over the heads, scaled to a root mean square of 1. */
static size_t find_directions(lw_token_walk *walk, const lw_op *attention, size_t keys,
                              size_t tokens)
{
    const lw_matrices *m = &attention->products.inputs[LW_KEYS];
    const int64_t depth = (int64_t)m->columns;
    const int64_t width = (int64_t)attention->products.count * depth;
    int32_t *columns = lw_token_data(walk, (size_t)width, sizeof *columns);
    bool is_whole = (size_t)width == m->row_step;
    for (int64_t i = 0; columns && i < width; i++) {
        columns[i] = (int32_t)((int64_t)m->origins[i / depth] + i % depth);
        is_whole &= columns[i] == i;
    }
    const lw_op select = {
        LW_OP_SELECT, .select = {.axis = {0, 1}, .index = {NULL, columns}, .length = {0, width}}};
    if (!is_whole)
        keys = apply(walk, select, LW_SHAPE((int64_t)tokens, (int64_t)m->row_step), keys);
    keys = apply(walk, (lw_op){LW_OP_REDUCE, .reduction = LW_REDUCE_MEAN},
                 LW_SHAPE((int64_t)tokens, width / depth, depth), keys);
    return apply(walk, (lw_op){LW_OP_LAYER_NORM, .layer_norm.epsilon = 1e-20F},
                 LW_SHAPE((int64_t)tokens, depth, 1), keys);
}

static size_t match(lw_token_walk *walk, size_t directions, lw_matching matching)
{
    const size_t depth = (size_t)lw_token_width(walk, directions, matching.tokens);
    const size_t evens = lw_ceil_div(matching.tokens, 2);
    const size_t odds = matching.tokens / 2;
    size_t *origins = lw_token_data(walk, 2, sizeof *origins);
    lw_matrices *m = lw_token_data(walk, 2, sizeof *m);
    if (!origins || !m)
        return 0;
    origins[1] = depth;
    m[0] = (lw_matrices){&origins[0], evens, depth, 2 * depth, 1};
    m[1] = (lw_matrices){&origins[1], depth, odds, 1, 2 * depth};
    const lw_operand all = {.shape = LW_SHAPE((int64_t)(matching.tokens * depth))};
    const lw_op gemm = {LW_OP_GEMM, 2, (lw_operand[]){all, all},
                        .products = {1, 1, .inputs = m, .result = {origins, evens, odds, odds, 1}}};
    const size_t best =
        apply(walk, (lw_op){LW_OP_TOP_K, .top_k.k = 1}, LW_SHAPE((int64_t)evens, (int64_t)odds, 1),
              lw_token_op(walk, gemm, (size_t[]){directions, directions}));
    const lw_operand list = {.shape = LW_SHAPE((int64_t)evens)};
    return lw_token_op(walk,
                       (lw_op){LW_OP_MATCH, 2, (lw_operand[]){list, list}, .matching = matching},
                       (size_t[]){best, best + 1});
}

static size_t ones(lw_token_walk *walk, size_t count)
{
    float *data = lw_token_data(walk, count, sizeof *data);
    for (size_t i = 0; data && i < count; i++)
        data[i] = 1;
    return lw_token_constant(walk, LW_F32, count, data);
}

/* `keep` may have put a select between the two. NULL if the keys are not of the layer's tokens. */
static const lw_node *find_attention(const lw_node *nodes, const lw_node *layer)
{
    size_t value = layer->inputs[0];
    for (const lw_node *node = layer; node-- > nodes;) {
        if (node->output == value && node->op.kind == LW_OP_SELECT)
            value = node->inputs[0];
        else if (node->output == value)
            return node->op.kind == LW_OP_ATTENTION && lw_is_token_major(&node->op, LW_KEYS) &&
                           node->op.products.inputs[LW_KEYS].rows == node->op.products.result.rows
                       ? node
                       : NULL;
    }
    return NULL;
}

static void merge_after(lw_token_walk *walk, const lw_node *layer, zeros *shared)
{
    const lw_node *attention = find_attention(walk->nodes, layer);
    const lw_token_form form = lw_form_of(walk, layer->output);
    const size_t original = (size_t)layer->op.output.shape.dims[0];
    const merged_set *parent = (const merged_set *)form.set;
    const size_t before = parent ? parent->set.count : original;
    const size_t merged = LW_MIN((size_t)layer->op.knobs.graph[LW_KNOB_MERGE], (before - 1) / 2);
    if (!attention || merged == 0 || (parent && parent->set.original != original))
        return;
    merged_set *m = lw_token_data(walk, 1, sizeof *m);
    if (!m)
        return;
    *m = (merged_set){
        {form.set, original, before - merged, .reduce = average}, before, .zeros = shared};
    const size_t keys = lw_value_on(walk, attention->inputs[LW_KEYS], form.set);
    m->slots = match(walk, find_directions(walk, &attention->op, keys, before),
                     (lw_matching){before, merged});
    const size_t sizes = parent ? parent->sizes : ones(walk, before);
    m->sizes = add_up(walk, m, sizes);
    m->shares = combine_rows(walk, LW_DIVIDE, before, sizes,
                             lw_gather_tokens(walk, m->sizes, m->set.count, m->slots, before));
    m->set.log_sizes = apply(walk, (lw_op){LW_OP_ACTIVATION, .activation = {.function = LW_LOG}},
                             LW_SHAPE((int64_t)m->set.count), m->sizes);
    m->set.places =
        parent ? lw_gather_tokens(walk, m->slots, before, parent->set.places, original) : m->slots;
    lw_set_form(walk, layer->output, (lw_token_form){average(walk, &m->set, form.value), &m->set});
}

static lw_status rewrite(lw_graph *graph, const lw_recipe *recipe, lw_error *err)
{
    (void)recipe;
    zeros shared = {0};
    lw_token_walk walk = lw_token_walk_start(graph, err);
    for (const lw_node *node = walk.nodes; node < walk.nodes + walk.node_count; node++) {
        lw_token_walk_add(&walk, node);
        if (node->op.knobs.graph[LW_KNOB_MERGE])
            merge_after(&walk, node, &shared);
    }
    return lw_token_walk_finish(&walk);
}

bool lw_can_merge_after(const lw_graph *graph, const lw_node *node)
{
    return node->op.kind == LW_OP_CONV && node->op.conv.head_width > 0 &&
           find_attention(graph->nodes, node);
}

static lw_status check(const lw_graph *graph, const lw_node *node, const lw_layer_setting *setting,
                       lw_error *err)
{
    (void)graph, (void)setting;
    return node->op.conv.head_width > 0
               ? LW_OK
               : lw_fail(
                     err, LW_INVALID,
                     "'merge' needs the layer that reads an attention's heads, which '%s' is not",
                     node->name);
}

/* Its gain depends on all the blocks before, so the tuner sets it for all at once. */
const lw_graph_knob_info lw_knob_merge = {"tokens", check, rewrite, .follows_fitting = true,
                                          .needs_attention = true};
