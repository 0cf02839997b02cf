#include "runtime/video/reuse_plan.h"

#include <string.h>

#include "base/arith.h"
#include "base/hash.h"

/* The most units in a call: few enough that a subgraph's lists stay in cache. */
enum { UNITS_AT_ONCE = 32 };

typedef struct value_use {
    size_t writer;           /* a subgraph; LW_NONE for an input or a constant */
    size_t last_reader;      /* likewise */
    size_t last_list_reader; /* likewise */
    bool is_read_whole, is_gate;
    size_t own; /* its number in the graph of the subgraph that is being built */
} value_use;

typedef struct planning {
    lw_reuse_plan *plan;
    const lw_graph *graph;
    lw_pool *pool;
    lw_pool scratch;
    const lw_node_role *roles;
    value_use *uses;
    lw_arena_buffer *buffers; /* each names by `value` the entry of `offsets` that it gets */
    size_t **offsets;
    size_t buffer_count;
    lw_error *err;
} planning;

bool lw_find_frame_layout(const lw_network *network, lw_frame_layout *out)
{
    lw_image_input image;
    if (!lw_find_image_input(network, &image))
        return false;
    const int64_t *dims = network->graph.inputs[image.port].shape.dims;
    const bool is_planar = image.row_axis == 2;
    const size_t sides[] = {(size_t)image.height, (size_t)image.width};
    *out = (lw_frame_layout){image.port,
                             sides[0],
                             sides[1],
                             (size_t)dims[is_planar ? 1 : 3],
                             is_planar,
                             lw_ceil_div(sides[0], LW_TILE_SIDE),
                             lw_ceil_div(sides[1], LW_TILE_SIDE)};
    return dims[0] == 1 && sides[0] * sides[1] * out->channels > 0;
}

static bool has_gate(const planning *p, size_t node)
{
    bool has = false;
    for (size_t i = 0; p->roles[node].gates && i < p->graph->nodes[node].op.input_count; i++)
        has |= p->roles[node].gates[i];
    return has;
}

static lw_status find_grid(planning *p, lw_extent extent, lw_grid **out)
{
    lw_reuse_plan *plan = p->plan;
    for (*out = plan->grids; *out < plan->grids + plan->grid_count; ++*out)
        if (lw_same_extent((*out)->extent, extent))
            return LW_OK;
    plan->grid_count++;
    return lw_grid_create(*out, p->pool, extent, plan->frame) ? LW_OK : lw_out_of_memory(p->err);
}

static lw_status cut_subgraphs(planning *p)
{
    lw_reuse_plan *plan = p->plan;
    lw_tiled_subgraph *last = NULL;
    for (size_t n = 0; n < p->graph->node_count; n++) {
        const lw_node_role *own = &p->roles[n];
        lw_grid *grid = NULL;
        if (own->role != LW_RUNS_WHOLE)
            LW_TRY(find_grid(p, own->extent, &grid));
        if (!last || last->role != own->role || last->grid != grid || has_gate(p, n) ||
            own->role == LW_BY_STRIPS || own->role == LW_BY_JOINING) {
            last = &plan->subgraphs[plan->subgraph_count++];
            *last = (lw_tiled_subgraph){own->role, n, .grid = grid};
        }
        last->node_count++;
        for (size_t i = 0; i < lw_op_output_count(&p->graph->nodes[n].op); i++)
            p->uses[p->graph->nodes[n].outputs[i]].writer = plan->subgraph_count - 1;
    }
    return LW_OK;
}

/* No list may pass a gate, since more tiles may be computed from there on. */
static lw_subgraph_input describe_input(const planning *p, const lw_tiled_subgraph *s, size_t n,
                                        size_t input, size_t last_gate)
{
    const lw_node *node = &p->graph->nodes[n];
    lw_subgraph_input in = {.value = node->inputs[input]};
    if (!s->grid)
        return in;
    const size_t writer = p->uses[in.value].writer;
    const lw_shape *shape = &node->op.inputs[input].shape;
    const int last_axis = lw_last_pixel_axis(&node->op.output.shape, s->grid->extent);
    in.is_gate = p->roles[n].gates[input];
    in.is_image = s->role == LW_BY_JOINING  ? lw_part_is_in_place(&node->op, input)
                  : s->role == LW_BY_STRIPS ? input > 0
                                            : lw_shape_span(shape, 0, last_axis + 1) > 1;
    if (in.is_image && writer != LW_NONE && writer >= last_gate &&
        p->plan->subgraphs[writer].grid == s->grid)
        in.form = LW_LISTED;
    else if (s->role == LW_BY_PIXELS || (s->role == LW_BY_STRIPS && in.is_image))
        in.form = in.is_image ? LW_GATHERED : LW_REPEATED;
    return in;
}

/* A join or a window has an entry for each of its inputs, and other subgraphs one for each value.
 */
static lw_status list_inputs(planning *p, lw_tiled_subgraph *s, size_t last_gate)
{
    const bool is_single = s->role == LW_BY_JOINING || s->role == LW_BY_STRIPS;
    const bool is_all = s == &p->plan->whole;
    const size_t number = is_all ? LW_NONE : (size_t)(s - p->plan->subgraphs);
    for (size_t n = s->first_node; n < s->first_node + s->node_count; n++) {
        for (size_t i = 0; i < p->graph->nodes[n].op.input_count; i++) {
            const lw_subgraph_input in = describe_input(p, s, n, i, last_gate);
            value_use *use = &p->uses[in.value];
            bool is_known = p->graph->values[in.value].data ||
                            (use->writer != LW_NONE && (is_all || use->writer == number));
            for (size_t k = 0; k < s->input_count; k++)
                is_known |= s->inputs[k].value == in.value;
            if (is_known && !is_single)
                continue;
            s->inputs = lw_pool_grow(p->pool, s->inputs, s->input_count, sizeof in);
            if (!s->inputs)
                return lw_out_of_memory(p->err);
            s->inputs[s->input_count++] = in;
            use->last_reader = is_all ? use->last_reader : number;
            use->last_list_reader = in.form == LW_LISTED ? number : use->last_list_reader;
            use->is_read_whole |= in.form != LW_LISTED;
            use->is_gate |= in.is_gate;
        }
    }
    return LW_OK;
}

static lw_status want_scratch(planning *p, size_t *offset, size_t bytes, size_t first, size_t last)
{
    p->buffers = lw_pool_grow(&p->scratch, p->buffers, p->buffer_count, sizeof *p->buffers);
    p->offsets = lw_pool_grow(&p->scratch, (void *)p->offsets, p->buffer_count, sizeof(size_t *));
    if (!p->buffers || !p->offsets)
        return lw_out_of_memory(p->err);
    p->buffers[p->buffer_count] =
        (lw_arena_buffer){p->buffer_count, first, last, lw_round_up(bytes, LW_CACHE_LINE), 0};
    p->offsets[p->buffer_count++] = offset;
    return LW_OK;
}

static size_t channels_of(const planning *p, size_t value, const lw_grid *grid)
{
    return lw_value_count(&p->graph->values[value]) / lw_pixel_count(grid->extent);
}

static size_t list_bytes(const planning *p, size_t value, const lw_grid *grid)
{
    return (lw_pixel_count(grid->extent) + grid->unit) * channels_of(p, value, grid) *
           sizeof(float);
}

static size_t keep(planning *p, size_t value, const char *name)
{
    lw_reuse_plan *plan = p->plan;
    const size_t offset = plan->kept_bytes;
    plan->kept_bytes =
        lw_size_add(offset, lw_round_up(lw_value_bytes(&p->graph->values[value]), LW_CACHE_LINE));
    plan->layout = lw_hash_bytes(lw_hash_bytes(plan->layout, name, strlen(name)), &plan->kept_bytes,
                                 sizeof offset);
    return offset;
}

static lw_status add_output(planning *p, lw_tiled_subgraph *s, size_t value)
{
    s->outputs = lw_pool_grow(p->pool, s->outputs, s->output_count, sizeof value);
    if (!s->outputs)
        return lw_out_of_memory(p->err);
    s->outputs[s->output_count++] = value;
    return LW_OK;
}

static lw_status house_output(planning *p, const lw_node *node, size_t value)
{
    const value_use *use = &p->uses[value];
    lw_home *home = &p->plan->homes[value];
    lw_tiled_subgraph *s = &p->plan->subgraphs[use->writer];
    if (use->last_reader == LW_NONE && home->port == LW_NONE)
        return LW_OK;
    LW_TRY(add_output(p, s, value));
    if (use->is_gate || (s->grid && (use->is_read_whole || home->port != LW_NONE)))
        home->kept = keep(p, value, node->name);
    if (home->kept != LW_NONE || home->port != LW_NONE)
        LW_TRY(add_output(p, &p->plan->whole, value));
    else if (!s->grid)
        return want_scratch(p, &home->whole, lw_value_bytes(&p->graph->values[value]), use->writer,
                            use->last_reader);
    if (!s->grid)
        return LW_OK;
    s->copies += home->kept != LW_NONE ? (double)channels_of(p, value, s->grid) : 0;
    return want_scratch(p, &home->list, list_bytes(p, value, s->grid), use->writer,
                        use->last_list_reader != LW_NONE ? use->last_list_reader : use->writer);
}

static lw_status house_values(planning *p)
{
    const lw_graph *graph = p->graph;
    for (size_t i = 0; i < graph->input_count + graph->output_count; i++) {
        const size_t value = lw_port_at(graph, i)->value;
        if (value == LW_NONE || graph->values[value].data)
            continue;
        p->plan->homes[value].port = i;
        if (i < graph->input_count) /* it may come in another type */
            LW_TRY(want_scratch(p, &p->plan->homes[value].whole,
                                lw_value_bytes(&graph->values[value]), 0, LW_NONE));
    }
    for (const lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (size_t i = 0; i < lw_op_output_count(&node->op); i++)
            LW_TRY(house_output(p, node, node->outputs[i]));
    for (size_t value = 0; value < graph->value_count; value++)
        if (p->uses[value].is_gate)
            p->plan->homes[value].gate = keep(p, value, "gate");
    return LW_OK;
}

static lw_status lay_out_strips(planning *p, lw_tiled_subgraph *s, size_t number)
{
    const size_t cached_bytes = (size_t)192 << 10;
    const lw_op *op = &p->graph->nodes[s->first_node].op;
    lw_strips *strips = &s->strips;
    strips->rows = op->kind == LW_OP_POOL ? op->pool.rows : op->conv.rows;
    strips->columns = op->kind == LW_OP_POOL ? op->pool.columns : op->conv.columns;
    const size_t stride = (size_t)strips->columns.stride;
    const size_t span = (size_t)lw_window_span(&strips->columns);
    strips->seam = (span - 1) / stride;
    strips->width = s->grid->unit * (s->grid->unit > 24 ? 1 : 2);
    strips->input_width = (strips->width - 1) * stride + span;
    strips->input_height =
        (s->grid->band - 1) * (size_t)strips->rows.stride + (size_t)lw_window_span(&strips->rows);
    const size_t input =
        strips->input_height * strips->input_width * (size_t)op->inputs->shape.dims[3];
    const size_t output = s->grid->band * strips->width * (size_t)op->output.shape.dims[3];
    const size_t counts[] = {input, op->input_count > 1 ? output : 0, output};
    strips->most = LW_MAX(
        LW_MAX(cached_bytes, lw_conv_weight_count(op)) / (input + output) / sizeof(float), 1);
    s->copies += (double)(input + counts[1] + output) / (double)(s->grid->band * strips->width);
    for (size_t i = 0; i < LW_COUNT(counts); i++)
        LW_TRY(want_scratch(p, &s->strip_rooms[i], strips->most * counts[i] * sizeof(float), number,
                            number));
    return LW_OK;
}

static lw_status make_rooms(planning *p, lw_tiled_subgraph *s, size_t number)
{
    for (lw_subgraph_input *in = s->inputs; in < s->inputs + s->input_count; in++) {
        if (in->form == LW_GATHERED) {
            s->copies += (double)channels_of(p, in->value, s->grid);
            LW_TRY(want_scratch(p, &in->room, list_bytes(p, in->value, s->grid), number, number));
        } else if (in->form == LW_REPEATED) {
            const size_t units = lw_ceil_div(lw_pixel_count(s->grid->extent), s->grid->unit);
            LW_TRY(want_scratch(p, &in->room, units * lw_value_bytes(&p->graph->values[in->value]),
                                number, number));
        }
    }
    if (s->role == LW_BY_JOINING)
        s->copies += (double)channels_of(p, p->graph->nodes[s->first_node].output, s->grid);
    return s->role == LW_BY_STRIPS ? lay_out_strips(p, s, number) : LW_OK;
}

/* The shape in which a node of the subgraph reads an input, for one unit. */
static lw_shape unit_shape(const lw_tiled_subgraph *s, const lw_op *op, size_t input)
{
    lw_shape shape = op->inputs[input].shape;
    if (s->role == LW_BY_STRIPS) {
        shape.dims[1] = (int64_t)(input == 0 ? s->strips.input_height : s->grid->band);
        shape.dims[2] = (int64_t)(input == 0 ? s->strips.input_width : s->strips.width);
    }
    const int last =
        s->role == LW_BY_PIXELS ? lw_last_pixel_axis(&op->output.shape, s->grid->extent) : -1;
    const size_t span = lw_shape_span(&shape, 0, last + 1);
    for (int axis = 0; span > 1 && axis <= last; axis++)
        shape.dims[axis] =
            axis < last ? 1 : (int64_t)(span / lw_pixel_count(s->grid->extent) * s->grid->unit);
    return shape;
}

static lw_status add_node(planning *p, lw_tiled_subgraph *s, const lw_node *source)
{
    lw_graph *graph = &s->graph;
    lw_node node = *source;
    node.output = LW_NONE;
    node.inputs = lw_pool_alloc(&p->scratch, node.op.input_count, sizeof *node.inputs);
    node.op.inputs = lw_pool_alloc(&p->scratch, node.op.input_count, sizeof *node.op.inputs);
    if (!node.inputs || !node.op.inputs)
        return lw_out_of_memory(p->err);
    for (size_t i = 0; i < node.op.input_count; i++) {
        const lw_value *value = &p->graph->values[source->inputs[i]];
        size_t port = s->role == LW_BY_STRIPS ? i : 0;
        while (port < s->input_count && s->inputs[port].value != source->inputs[i])
            port++;
        node.op.inputs[i].shape = unit_shape(s, &source->op, i);
        node.inputs[i] =
            port < s->input_count ? graph->inputs[port].value : p->uses[source->inputs[i]].own;
        if (!value->data && node.inputs[i] != LW_NONE)
            continue;
        const lw_shape shape = s->grid && !value->data ? node.op.inputs[i].shape : value->shape;
        LW_TRY(lw_graph_add_value(graph, (lw_value){value->dtype, shape, .data = value->data},
                                  &node.inputs[i], p->err));
        if (port < s->input_count)
            graph->inputs[port] = (lw_graph_port){node.inputs[i], shape, false};
    }
    if (s->role == LW_BY_STRIPS) {
        lw_window *const windows[] = {
            node.op.kind == LW_OP_POOL ? &node.op.pool.rows : &node.op.conv.rows,
            node.op.kind == LW_OP_POOL ? &node.op.pool.columns : &node.op.conv.columns};
        for (size_t axis = 0; axis < 2; axis++)
            windows[axis]->pad_before = windows[axis]->pad_after = windows[axis]->overhang = 0;
    }
    LW_TRY(lw_graph_append(graph, &node, p->err));
    for (size_t i = 0; i < lw_op_output_count(&node.op); i++)
        p->uses[source->outputs[i]].own = node.outputs[i];
    return LW_OK;
}

static lw_status build_graph(planning *p, lw_tiled_subgraph *s)
{
    lw_graph *graph = &s->graph;
    graph->inputs = lw_pool_alloc(&graph->pool, s->input_count, sizeof *graph->inputs);
    graph->outputs = lw_pool_alloc(&graph->pool, s->output_count, sizeof *graph->outputs);
    if (!graph->inputs || !graph->outputs)
        return lw_out_of_memory(p->err);
    for (; graph->input_count < s->input_count; graph->input_count++)
        graph->inputs[graph->input_count].value = LW_NONE;
    for (size_t n = s->first_node; n < s->first_node + s->node_count; n++)
        LW_TRY(add_node(p, s, &p->graph->nodes[n]));
    for (; graph->output_count < s->output_count; graph->output_count++) {
        const size_t value = p->uses[s->outputs[graph->output_count]].own;
        graph->outputs[graph->output_count] =
            (lw_graph_port){value, graph->values[value].shape, false};
    }
    return LW_OK;
}

/* The graph borrows the pool while it is built, so that all are released together. */
static lw_status plan_subgraph(planning *p, lw_tiled_subgraph *s, lw_planner *planner,
                               lw_executor *executor)
{
    s->graph.pool = *p->pool;
    lw_status status = build_graph(p, s);
    *p->pool = s->graph.pool;
    s->graph.pool = (lw_pool){0};
    const size_t batch = planner->batch;
    planner->batch = !s->grid ? 1 : s->role == LW_BY_STRIPS ? s->strips.most : UNITS_AT_ONCE;
    if (status == LW_OK)
        status = lw_planner_plan(planner, &s->graph, &s->plan, p->err);
    planner->batch = batch;
    return status == LW_OK ? lw_executor_reserve(executor, s->plan, 0, p->err) : status;
}

static lw_status lay_out(planning *p)
{
    lw_reuse_plan *plan = p->plan;
    for (size_t i = 0; i < p->graph->value_count; i++) {
        p->uses[i] = (value_use){LW_NONE, LW_NONE, .last_list_reader = LW_NONE};
        plan->homes[i] = (lw_home){LW_NONE, LW_NONE, LW_NONE, LW_NONE, LW_NONE};
    }
    LW_TRY(cut_subgraphs(p));
    for (size_t i = 0, last_gate = 0; i < plan->subgraph_count; i++) {
        last_gate = has_gate(p, plan->subgraphs[i].first_node) ? i : last_gate;
        LW_TRY(list_inputs(p, &plan->subgraphs[i], last_gate));
    }
    LW_TRY(list_inputs(p, &plan->whole, 0));
    LW_TRY(house_values(p));
    for (size_t i = 0; i < plan->subgraph_count; i++)
        LW_TRY(make_rooms(p, &plan->subgraphs[i], i));
    plan->scratch_bytes = lw_place_buffers(p->buffers, p->buffer_count);
    for (size_t i = 0; i < p->buffer_count; i++)
        *p->offsets[p->buffers[i].value] = p->buffers[i].offset;
    plan->layout |= 1;
    return LW_OK;
}

static lw_status fill_plan(planning *p, lw_planner *planner, lw_executor *executor)
{
    lw_reuse_plan *plan = p->plan;
    const lw_graph *graph = p->graph;
    p->roles = lw_find_roles(graph, plan->frame, &p->scratch);
    p->uses = lw_pool_alloc(&p->scratch, graph->value_count, sizeof *p->uses);
    if (!p->roles || !p->uses)
        return lw_out_of_memory(p->err);
    size_t most_subgraphs = 0;
    for (size_t n = 0; n < graph->node_count; n++)
        most_subgraphs +=
            n == 0 || p->roles[n].role != LW_RUNS_WHOLE || p->roles[n - 1].role != LW_RUNS_WHOLE;
    plan->homes = lw_pool_alloc(p->pool, graph->value_count, sizeof *plan->homes);
    plan->subgraphs = lw_pool_alloc(p->pool, most_subgraphs, sizeof *plan->subgraphs);
    plan->grids = lw_pool_alloc(p->pool, most_subgraphs, sizeof *plan->grids);
    plan->inputs = lw_pool_alloc(p->pool, graph->value_count, sizeof *plan->inputs);
    plan->outputs = lw_pool_alloc(p->pool, graph->value_count, sizeof(void *));
    if (!plan->homes || !plan->subgraphs || !plan->grids || !plan->inputs || !plan->outputs)
        return lw_out_of_memory(p->err);
    LW_TRY(lay_out(p));
    for (size_t i = 0; plan->grid_count > 0 && i <= plan->subgraph_count; i++) {
        lw_tiled_subgraph *s = i < plan->subgraph_count ? &plan->subgraphs[i] : &plan->whole;
        if (s->role != LW_BY_JOINING)
            LW_TRY(plan_subgraph(p, s, planner, executor));
    }
    return LW_OK;
}

lw_status lw_plan_reuse(lw_planner *planner, lw_executor *executor, const lw_recipe *recipe,
                        lw_graph *graph, lw_frame_layout frame, lw_reuse_plan **out, lw_error *err)
{
    lw_reuse_plan *plan = lw_pool_alloc(&graph->pool, 1, sizeof *plan);
    *out = NULL;
    if (!plan)
        return lw_out_of_memory(err);
    *plan = (lw_reuse_plan){graph, frame, .whole.node_count = graph->node_count,
                            .layout = lw_recipe_layout(recipe)};
    planning p = {plan, graph, &graph->pool, .err = err};
    const lw_status status = fill_plan(&p, planner, executor);
    lw_pool_release(&p.scratch);
    *out = status == LW_OK && plan->grid_count > 0 ? plan : NULL;
    return status;
}

uint64_t lw_recipe_layout(const lw_recipe *recipe)
{
    const lw_model_info *model = lw_model_describe(recipe->model);
    uint64_t hash = lw_hash_bytes(LW_HASH_START, (const void *)&recipe->model, sizeof(lw_model *));
    hash = lw_hash_bytes(hash, &recipe->input, sizeof recipe->input);
    for (size_t layer = 0; layer < model->convolutions + model->products; layer++) {
        const lw_fit *fit = recipe->layers[layer].fit;
        lw_knobs knobs = recipe->layers[layer].knobs;
        knobs.precision = LW_FP32;
        knobs.graph[LW_KNOB_REFIT] = knobs.graph[LW_KNOB_LEVELS] = 0;
        hash = lw_hash_bytes(hash, &knobs, sizeof knobs);
        if (fit && fit->channels)
            hash = lw_hash_bytes(hash, fit->channels,
                                 (size_t)fit->shape.dims[1] * sizeof *fit->channels);
    }
    return hash;
}
