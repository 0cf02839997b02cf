#include "runtime/plan/cuts.h"

#include <math.h>

#include "base/error.h"

/* The place before a node of the exact graph. */
typedef struct gap {
    double cycles;    /* of the nodes before it */
    size_t layers;    /* likewise */
    int64_t alive;    /* values that cross it */
    bool is_in_chain; /* a backend may fuse the nodes on both sides */
} gap;

typedef struct cutting {
    const lw_plan *plan;
    const lw_graph *exact;
    lw_pool scratch;
    gap *gaps;        /* before each node, and after the last */
    size_t *last_use; /* for each of the plan's values, the step after the last that needs it */
} cutting;

/* `readers` is used up. */
static void measure_gaps(const lw_graph *graph, size_t *readers, gap *gaps)
{
    for (size_t n = 0; n < graph->node_count; n++) {
        const lw_node *node = &graph->nodes[n];
        gap *next = &gaps[n + 1];
        *next = (gap){gaps[n].cycles + lw_estimate_cycles(&node->op, 1),
                      gaps[n].layers + (node->site != NULL),
                      gaps[n].alive + (int64_t)lw_op_output_count(&node->op),
                      n + 1 < graph->node_count && readers[node->output] == 1 &&
                          node[1].op.input_count > 0 && node[1].inputs[0] == node->output};
        for (size_t i = 0; i < node->op.input_count; i++)
            next->alive -= --readers[node->inputs[i]] == 0 && !graph->values[node->inputs[i]].data;
    }
}

/*
 * The gap after `previous` that best ends a section at `goal` cycles. Inside a residual block more
 * values are alive, and knobs often change them, so a block's end is worth some distance. Each cut
 * has its own number of layers before it, by which config files name it.
 */
static size_t choose_gap(const cutting *c, size_t previous, double goal)
{
    const gap *last = &c->gaps[c->exact->node_count];
    const double section = last->cycles / LW_MOST_SECTIONS;
    size_t best = previous;
    double least = INFINITY;
    for (const gap *g = c->gaps + previous; g < last; g++) {
        const double distance = fabs(g->cycles - goal) / section;
        const double cost = distance + 0.4 * (double)g->alive + 0.4 * g->is_in_chain;
        if (g->layers > c->gaps[previous].layers && g->layers < last->layers && distance < 0.9 &&
            cost < least) {
            least = cost;
            best = (size_t)(g - c->gaps);
        }
    }
    return best;
}

/*
 * Steps that a knob has added go with the step that follows them. A step that spans the gap moves
 * the cut to its end.
 */
static lw_cut cut_at(const cutting *c, size_t exact_node)
{
    const lw_plan *plan = c->plan;
    lw_cut cut = {.plan = plan};
    for (size_t i = 0; i < plan->step_count; i++) {
        const lw_node *nodes = plan->graph.nodes + plan->steps[i].first_node;
        for (const lw_node *node = nodes; node < nodes + plan->steps[i].node_count; node++) {
            const size_t origin = plan->graph.values[node->output].origin;
            cut.step = origin > 0 && origin < lw_origin(exact_node, 0) ? i + 1 : cut.step;
            if (origin > 0 && cut.step == i + 1)
                cut.layers = c->gaps[(origin - 1) / LW_MAX_OUTPUTS + 1].layers;
        }
    }
    return cut;
}

/* Knobs only ever take channels or tokens away, so the same number of elements means all. */
static bool is_whole(const cutting *c, const lw_value *value)
{
    if (value->origin == 0)
        return false;
    const lw_node *maker = &c->exact->nodes[(value->origin - 1) / LW_MAX_OUTPUTS];
    return lw_value_count(value) ==
           lw_value_count(&c->exact->values[maker->outputs[(value->origin - 1) % LW_MAX_OUTPUTS]]);
}

static lw_status list_alive(const cutting *c, lw_pool *pool, lw_cut *cut, lw_error *err)
{
    const lw_value *all = c->plan->graph.values;
    size_t *values = NULL;
    for (const lw_step *step = c->plan->steps; step < c->plan->steps + cut->step; step++) {
        const lw_node *node = lw_step_end(c->plan, step);
        for (size_t i = 0; i < lw_op_output_count(&node->op); i++) {
            const size_t value = node->outputs[i];
            if (c->last_use[value] <= cut->step)
                continue;
            if (!is_whole(c, &all[value]))
                return LW_OK;
            values = lw_pool_grow(pool, values, cut->value_count, sizeof value);
            if (!values)
                return lw_out_of_memory(err);
            size_t place = cut->value_count++;
            for (; place > 0 && all[values[place - 1]].origin > all[value].origin; place--)
                values[place] = values[place - 1];
            values[place] = value;
            cut->bytes += lw_handover_bytes(&all[value]);
        }
    }
    cut->values = values;
    return LW_OK;
}

static lw_status find_cuts(cutting *c, lw_pool *pool, lw_cut *cuts, lw_error *err)
{
    const lw_plan *plan = c->plan;
    size_t *readers = lw_pool_alloc(&c->scratch, c->exact->value_count, sizeof *readers);
    c->gaps = lw_pool_alloc(&c->scratch, c->exact->node_count + 1, sizeof *c->gaps);
    c->last_use = lw_pool_alloc(&c->scratch, plan->graph.value_count, sizeof *c->last_use);
    if (!readers || !c->gaps || !c->last_use)
        return lw_out_of_memory(err);
    lw_graph_count_readers(c->exact, readers);
    measure_gaps(c->exact, readers, c->gaps);
    for (size_t step = 0; step < plan->step_count; step++)
        for (size_t i = 0; i < plan->steps[step].input_count; i++)
            c->last_use[plan->steps[step].inputs[i]] = step + 1;
    for (size_t i = 0; i < plan->graph.output_count; i++)
        c->last_use[plan->graph.outputs[i].value] = SIZE_MAX;

    const gap *last = &c->gaps[c->exact->node_count];
    for (size_t i = 0, node = 0; i + 1 < LW_MOST_SECTIONS; i++) {
        node = choose_gap(c, node, last->cycles * (double)(i + 1) / LW_MOST_SECTIONS);
        cuts[i] = cut_at(c, node);
        if (cuts[i].layers > 0 && cuts[i].layers < last->layers)
            LW_TRY(list_alive(c, pool, &cuts[i], err));
    }
    cuts[LW_MOST_SECTIONS - 1] = (lw_cut){plan, plan->step_count, .layers = last->layers};
    return LW_OK;
}

lw_status lw_find_cuts(const lw_plan *plan, lw_pool *pool, lw_cut out[LW_MOST_SECTIONS],
                       lw_error *err)
{
    cutting c = {plan, .exact = plan->source->exact};
    const lw_status status = find_cuts(&c, pool, out, err);
    lw_pool_release(&c.scratch);
    return status;
}

bool lw_cuts_agree(const lw_cut *a, const lw_cut *b)
{
    bool agree = a->values && b->values && a->plan->source->exact == b->plan->source->exact &&
                 a->value_count == b->value_count;
    for (size_t i = 0; agree && i < a->value_count; i++)
        agree = a->plan->graph.values[a->values[i]].origin ==
                b->plan->graph.values[b->values[i]].origin;
    return agree;
}
