/* Gives each value a place in its device's arena. Values that are never alive together share
 * memory. */
#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"
#include "runtime/plan/plan.h"

static size_t phase_start(const lw_plan *plan, size_t step)
{
    while (step > 0 && plan->steps[step - 1].group == plan->steps[step].group)
        step--;
    return step;
}

static size_t owner_of(const lw_plan *plan, size_t value)
{
    return plan->graph.values[value].is_part ? plan->graph.values[value].within : value;
}

static size_t last_user(const lw_plan *plan, size_t value, size_t writer)
{
    for (size_t step = plan->step_count - 1; step > writer; step--)
        for (size_t i = 0; i < plan->steps[step].input_count; i++)
            if (owner_of(plan, plan->steps[step].inputs[i]) == value)
                return step;
    return writer;
}

static lw_arena_buffer buffer_for(lw_plan *plan, size_t writer, size_t value)
{
    const lw_step *step = &plan->steps[writer];
    const size_t unit_bytes = lw_value_bytes(&plan->graph.values[value]);
    lw_arena_buffer b = {
        .value = value, .first_step = writer, .last_step = last_user(plan, value, writer)};
    size_t units = step->group;
    if (b.last_step >= lw_phase_end(plan, writer)) {
        /* Both phases loop over groups, so the value is alive all through them. */
        b.first_step = phase_start(plan, writer);
        b.last_step = lw_phase_end(plan, b.last_step) - 1;
        units = plan->chunk;
        plan->places[b.value].unit_step = unit_bytes;
    }
    b.bytes = lw_round_up(lw_size_mul(unit_bytes, units), LW_CACHE_LINE);
    return b;
}

static int largest_first(const void *left, const void *right)
{
    const lw_arena_buffer *a = left;
    const lw_arena_buffer *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

/* Puts buffers[count] in the lowest gap among the others, which are and stay sorted by offset. */
static void place_next(lw_arena_buffer *buffers, size_t count)
{
    lw_arena_buffer next = buffers[count];
    for (const lw_arena_buffer *other = buffers; other < buffers + count; other++) {
        const bool meets =
            other->first_step <= next.last_step && next.first_step <= other->last_step;
        if (meets && other->offset < lw_size_add(next.offset, next.bytes))
            next.offset = LW_MAX(next.offset, lw_size_add(other->offset, other->bytes));
    }
    size_t at = count;
    for (; at > 0 && buffers[at - 1].offset > next.offset; at--)
        buffers[at] = buffers[at - 1];
    buffers[at] = next;
}

size_t lw_place_buffers(lw_arena_buffer *buffers, size_t count)
{
    size_t bytes = 0;
    qsort(buffers, count, sizeof *buffers, largest_first);
    for (size_t i = 0; i < count; i++)
        place_next(buffers, i);
    for (size_t i = 0; i < count; i++)
        bytes = LW_MAX(bytes, lw_size_add(buffers[i].offset, buffers[i].bytes));
    return bytes;
}

/*
 * A sum can take the place of its addend, if nothing reads that afterwards. It then writes to lines
 * that it has just read. Returns the addend's buffer among the `count` so far, or NULL.
 */
static lw_arena_buffer *find_spent_addend(const lw_plan *plan, const lw_arena_buffer *sum,
                                          const size_t *hosts, lw_arena_buffer *buffers,
                                          size_t count)
{
    const lw_step *step = &plan->steps[sum->first_step];
    if (plan->places[sum->value].unit_step || !step->kernel || !step->kernel->addend ||
        lw_step_end(plan, step)->output != sum->value)
        return NULL;
    const size_t addend = step->inputs[step->kernel->addend];
    size_t readings = 0;
    for (size_t i = 0; i < step->input_count; i++)
        readings += owner_of(plan, step->inputs[i]) == addend;
    if (readings != 1 || owner_of(plan, addend) != addend || plan->places[addend].unit_step)
        return NULL;
    for (lw_arena_buffer *b = buffers + count; b-- > buffers;)
        if (b->value == hosts[addend])
            return b->last_step == sum->first_step && b->bytes == sum->bytes ? b : NULL;
    return NULL;
}

/*
 * `buffers` has room for all. `hosts` gets, for a value in another's buffer, the first one in that.
 * A step may complete a value of which the step before wrote a part.
 */
static void lay_out_arena(lw_plan *plan, lw_processor device, lw_arena_buffer *buffers,
                          size_t *hosts)
{
    size_t count = 0;
    for (size_t step = 0; step < plan->step_count; step++) {
        const lw_node *node = lw_step_end(plan, &plan->steps[step]);
        for (size_t i = 0; i < lw_op_output_count(&node->op); i++) {
            const size_t value = owner_of(plan, node->outputs[i]);
            if (plan->graph.values[value].device != device || plan->places[value].port != LW_NONE ||
                (count > 0 && buffers[count - 1].value == value))
                continue;
            const lw_arena_buffer own = buffer_for(plan, step, value);
            lw_arena_buffer *spent = find_spent_addend(plan, &own, hosts, buffers, count);
            if (spent) {
                spent->last_step = own.last_step;
                hosts[value] = spent->value;
            } else {
                buffers[count++] = own;
            }
        }
    }
    plan->arena_bytes[device] = lw_place_buffers(buffers, count);
    for (size_t i = 0; i < count; i++)
        plan->places[buffers[i].value].at = buffers[i].offset;
}

/* Every input has room in the host's arena, since it may come in another type. */
static void make_room_for_ports(lw_plan *plan)
{
    const lw_graph *graph = &plan->graph;
    size_t *end = &plan->arena_bytes[LW_ON_CPU];
    for (size_t i = 0; i < graph->input_count + graph->output_count; i++) {
        const lw_graph_port *port = lw_port_at(graph, i);
        const bool has_room = i < graph->input_count || (plan->stages_ports && !port->is_constant);
        plan->port_room[i] = has_room ? *end : LW_NONE;
        if (has_room)
            *end =
                lw_size_add(*end, lw_round_up(lw_size_mul(lw_port_bytes(graph, port), plan->chunk),
                                              LW_CACHE_LINE));
    }
}

lw_status lw_lay_out_arenas(lw_plan *plan, lw_error *err)
{
    lw_graph *graph = &plan->graph;
    const size_t ports = graph->input_count + graph->output_count;
    plan->places = lw_pool_alloc(&graph->pool, graph->value_count, sizeof *plan->places);
    plan->port_room = lw_pool_alloc(&graph->pool, ports, sizeof *plan->port_room);
    lw_arena_buffer *buffers =
        lw_pool_alloc(&graph->pool, plan->step_count, LW_MAX_OUTPUTS * sizeof *buffers);
    size_t *hosts = lw_pool_alloc(&graph->pool, graph->value_count, sizeof *hosts);
    if (!plan->places || !plan->port_room || !buffers || !hosts)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < graph->value_count; i++) {
        plan->places[i].port = LW_NONE;
        hosts[i] = i;
    }
    for (size_t i = 0; i < ports; i++)
        if (lw_port_at(graph, i)->value != LW_NONE)
            plan->places[lw_port_at(graph, i)->value] =
                (lw_place){i, 0, lw_port_bytes(graph, lw_port_at(graph, i))};
    for (lw_processor device = 0; device < LW_PROCESSORS; device++)
        lay_out_arena(plan, device, buffers, hosts);
    make_room_for_ports(plan);
    for (size_t i = 0; i < graph->value_count; i++) {
        plan->places[i] = plan->places[hosts[owner_of(plan, i)]];
        plan->places[i].at += graph->values[i].offset * lw_dtype_size(graph->values[i].dtype);
    }
    return LW_OK;
}
