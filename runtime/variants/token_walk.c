#include "runtime/variants/token_walk.h"

#include "base/error.h"

typedef struct lw_walked_value {
    lw_token_form own;
    lw_token_form reduced; /* the last that was made from that */
    size_t restored;       /* or LW_NONE */
} walked_value;

static bool keep_going(lw_token_walk *walk, bool has_memory)
{
    if (walk->status == LW_OK && !has_memory)
        walk->status = lw_out_of_memory(walk->err);
    return walk->status == LW_OK;
}

lw_token_walk lw_token_walk_start(lw_graph *graph, lw_error *err)
{
    lw_token_walk walk = {graph, graph->nodes, graph->node_count, .err = err};
    walk.values = lw_pool_alloc(&walk.scratch, graph->value_count, sizeof *walk.values);
    for (size_t i = 0; keep_going(&walk, walk.values) && i < graph->value_count; i++)
        lw_set_form(&walk, i, (lw_token_form){i, NULL});
    graph->nodes = NULL;
    graph->node_count = 0;
    return walk;
}

lw_token_form lw_form_of(const lw_token_walk *walk, size_t old)
{
    return walk->status == LW_OK ? walk->values[old].own : (lw_token_form){0};
}

void lw_set_form(lw_token_walk *walk, size_t old, lw_token_form form)
{
    if (walk->status == LW_OK)
        walk->values[old] = (walked_value){form, form, form.set ? LW_NONE : form.value};
}

size_t lw_token_op(lw_token_walk *walk, lw_op op, const size_t *inputs)
{
    lw_node node = {op, (size_t *)inputs, .output = 0, .name = walk->name};
    if (walk->status == LW_OK)
        walk->status = lw_graph_add_node(walk->graph, &node, walk->err);
    return walk->status == LW_OK ? node.output : 0;
}

void *lw_token_data(lw_token_walk *walk, size_t count, size_t element_size)
{
    void *data = lw_pool_alloc(&walk->graph->pool, count, element_size);
    return keep_going(walk, data) ? data : NULL;
}

size_t lw_token_constant(lw_token_walk *walk, lw_dtype dtype, size_t count, const void *data)
{
    size_t value = 0;
    if (walk->status == LW_OK)
        walk->status = lw_graph_add_value(walk->graph,
                                          (lw_value){dtype, LW_SHAPE((int64_t)count), .data = data},
                                          &value, walk->err);
    return value;
}

int64_t lw_token_width(const lw_token_walk *walk, size_t value, size_t tokens)
{
    return (int64_t)(lw_value_count(&walk->graph->values[value]) / tokens);
}

size_t lw_gather_tokens(lw_token_walk *walk, size_t value, size_t tokens, size_t indices,
                        size_t count)
{
    lw_operand operands[] = {
        {.shape = LW_SHAPE(1, (int64_t)tokens, lw_token_width(walk, value, tokens))},
        {.shape = LW_SHAPE(1, (int64_t)count, 1)}};
    return lw_token_op(
        walk, (lw_op){LW_OP_GATHER, 2, operands, .indexing.grid = LW_SHAPE((int64_t)tokens)},
        (size_t[]){value, indices});
}

static size_t restore(lw_token_walk *walk, walked_value *v)
{
    const lw_token_set *set = v->own.set;
    if (v->restored == LW_NONE)
        v->restored = lw_gather_tokens(walk, v->own.value, set->count, set->places, set->original);
    return v->restored;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the sets, of which a block makes at most one
size_t lw_value_on(lw_token_walk *walk, size_t old, const lw_token_set *set)
{
    if (walk->status != LW_OK)
        return 0;
    walked_value *v = &walk->values[old];
    if (!set)
        return restore(walk, v);
    if (v->own.set == set)
        return v->own.value;
    if (v->reduced.set != set)
        v->reduced =
            (lw_token_form){set->reduce(walk, set, lw_value_on(walk, old, set->parent)), set};
    return v->reduced.value;
}

/* Among the sets of the inputs from `first` to `end` - 1, the smallest; NULL if none has one. */
static const lw_token_set *smallest_set(const lw_token_walk *walk, const lw_node *node,
                                        size_t first, size_t end)
{
    const lw_token_set *smallest = NULL;
    for (size_t i = first; i < end; i++) {
        const lw_token_set *set = walk->values[node->inputs[i]].own.set;
        smallest = set && (!smallest || set->count < smallest->count) ? set : smallest;
    }
    return smallest;
}

/* The set that the node can run on. A mask tells positions apart, and so needs them all. */
static const lw_token_set *choose_set(const lw_token_walk *walk, const lw_node *node)
{
    const lw_op *op = &node->op;
    const bool attends = op->kind == LW_OP_ATTENTION;
    const lw_token_set *set = smallest_set(walk, node, 0, attends ? LW_KEYS : op->input_count);
    const unsigned inputs = set ? lw_token_inputs(op, set->original) : 0;
    bool fits = inputs != 0;
    for (size_t i = 0; fits && i < op->input_count; i++)
        fits = inputs >> i & 1
                   ? lw_shape_count(&op->inputs[i].shape) ==
                         lw_value_count(&walk->graph->values[node->inputs[i]])
                   : !attends || i < LW_FIRST_MASK || op->products.inputs[i].row_step == 0;
    return fits ? set : NULL;
}

static const lw_token_set *choose_key_set(const lw_token_walk *walk, const lw_node *node)
{
    const lw_op *op = &node->op;
    if (op->kind != LW_OP_ATTENTION || op->input_count > LW_FIRST_MASK ||
        !lw_is_token_major(op, LW_KEYS) || !lw_is_token_major(op, LW_VALUES))
        return NULL;
    const lw_token_set *set = smallest_set(walk, node, LW_KEYS, LW_FIRST_MASK);
    return set && set->original == op->products.inputs[LW_KEYS].rows ? set : NULL;
}

/* A key that stands for n tokens counts n times, by log(n) on its score. */
static void reduce_keys(lw_token_walk *walk, lw_node *node, const lw_token_set *set)
{
    lw_op *op = &node->op;
    lw_matrices *m = lw_own_matrices(op, &walk->graph->pool);
    const size_t *origins = lw_token_data(walk, op->products.count, sizeof *origins);
    if (!keep_going(walk, m))
        return;
    for (size_t i = LW_KEYS; i < LW_FIRST_MASK; i++) {
        m[i].rows = set->count;
        op->inputs[i].shape = LW_SHAPE((int64_t)set->count, (int64_t)m[i].row_step);
    }
    if (set->log_sizes == LW_NONE)
        return;
    m[LW_FIRST_MASK] = (lw_matrices){origins, op->products.result.rows, set->count, 0, 1};
    op->inputs[LW_FIRST_MASK] = (lw_operand){.shape = LW_SHAPE((int64_t)set->count)};
    node->inputs[op->input_count++] = set->log_sizes;
}

void lw_token_walk_add(lw_token_walk *walk, const lw_node *node)
{
    const size_t count = node->op.input_count;
    lw_node added = *node;
    added.inputs = lw_pool_alloc(&walk->scratch, count + 1, sizeof *added.inputs);
    if (!keep_going(walk, added.inputs))
        return;
    walk->name = node->name;
    const lw_token_set *set = choose_set(walk, node);
    const lw_token_set *key_set = choose_key_set(walk, node);
    const unsigned reduced = set ? lw_token_inputs(&node->op, set->original) : 0;
    for (size_t i = 0; i < count; i++)
        added.inputs[i] = lw_value_on(walk, node->inputs[i],
                                      set && reduced >> i & 1 ? set
                                      : i > 0                 ? key_set
                                                              : NULL);
    if (set && walk->status == LW_OK)
        walk->status = lw_crop_tokens(&added.op, set->original, (lw_span){0, (int64_t)set->count},
                                      &walk->graph->pool, walk->err);
    if (key_set && walk->status == LW_OK) {
        added.op.inputs =
            lw_pool_copy_to_grow(&walk->scratch, added.op.inputs, count, sizeof(lw_operand));
        if (keep_going(walk, added.op.inputs))
            reduce_keys(walk, &added, key_set);
    }
    added.output = LW_NONE;
    if (walk->status == LW_OK)
        walk->status = lw_graph_append(walk->graph, &added, walk->err);
    for (size_t i = 0; i < lw_op_output_count(&node->op); i++) {
        lw_set_form(walk, node->outputs[i], (lw_token_form){added.outputs[i], set});
        if (walk->status == LW_OK)
            walk->graph->values[added.outputs[i]].origin =
                walk->graph->values[node->outputs[i]].origin;
    }
}

lw_status lw_token_walk_finish(lw_token_walk *walk)
{
    lw_graph *graph = walk->graph;
    walk->name = "output";
    for (size_t i = 0; i < graph->output_count; i++)
        graph->outputs[i].value = lw_value_on(walk, graph->outputs[i].value, NULL);
    lw_pool_release(&walk->scratch);
    return walk->status == LW_OK ? lw_graph_compact(graph, walk->err) : walk->status;
}
