/*
 * One mask of tiles serves every layer, which is right only for images that lie as the frame does.
 * Windows and per-pixel ops keep that. For ops that move values, it is tested on sample pixels.
 */
#include "runtime/video/roles.h"

#include <math.h>

#include "base/arith.h"
#include "base/random.h"

typedef struct value_facts {
    const lw_node *producer;
    lw_extent extent;
    bool is_local; /* it is the frame, or has an extent, or is only such values moved about */
} value_facts;

typedef struct analysis {
    const lw_graph *graph;
    lw_frame_layout frame;
    value_facts *facts;
} analysis;

static bool is_computed(const analysis *a, size_t value)
{
    return !a->graph->values[value].data;
}

static size_t count_of(const analysis *a, size_t value)
{
    return lw_value_count(&a->graph->values[value]);
}

/* An element of an op's input. The input is LW_NONE for padding. */
typedef struct element {
    size_t input, index;
} element;

static element selected(const lw_op *op, size_t index)
{
    const lw_shape *in = &op->inputs->shape;
    size_t source = 0;
    for (int axis = op->output.shape.rank; axis-- > 0;
         index /= (size_t)op->output.shape.dims[axis]) {
        const size_t own = index % (size_t)op->output.shape.dims[axis];
        const int64_t at = op->select.index[axis] ? op->select.index[axis][own] : (int64_t)own;
        if (at < 0)
            return (element){LW_NONE, 0};
        source += (size_t)at * lw_shape_span(in, op->select.axis[axis] + 1, in->rank);
    }
    return (element){0, source};
}

/* The tap that weighs most. */
static element resampled(const lw_op *op, size_t index)
{
    const lw_resampling *r = &op->resampling;
    const size_t inner = (size_t)op->output.shape.dims[2];
    const size_t first = index / inner % (size_t)r->length * r->taps;
    size_t best = first;
    for (size_t tap = first; tap < first + r->taps; tap++)
        best = r->weights[tap] > r->weights[best] ? tap : best;
    const size_t outer = index / inner / (size_t)r->length;
    return (element){r->sources[best] < 0 ? LW_NONE : 0,
                     (outer * (size_t)op->inputs->shape.dims[1] + (size_t)r->sources[best]) *
                             inner +
                         index % inner};
}

static element concatenated(const lw_op *op, size_t index)
{
    size_t input = 0;
    size_t at = index % (size_t)op->output.shape.dims[1];
    for (; at >= (size_t)op->inputs[input].shape.dims[1]; input++)
        at -= (size_t)op->inputs[input].shape.dims[1];
    return (element){
        input,
        index / (size_t)op->output.shape.dims[1] * (size_t)op->inputs[input].shape.dims[1] + at};
}

/* For an op that does the same to each element of one computed input, that input; else LW_NONE. */
static size_t elementwise_input(const analysis *a, const lw_node *node)
{
    size_t found = LW_NONE;
    for (size_t i = 0; i < node->op.input_count; i++) {
        if (!is_computed(a, node->inputs[i]))
            continue;
        bool is_same =
            found == LW_NONE && count_of(a, node->inputs[i]) == count_of(a, node->output);
        for (int axis = 0; node->op.kind != LW_OP_BATCH_NORM && axis < node->op.output.shape.rank;
             axis++) {
            const lw_axis_source source = lw_op_source(&node->op, i, axis);
            is_same &= source.reach == LW_READS_SAME && source.axis == axis;
        }
        if (!is_same)
            return LW_NONE;
        found = i;
    }
    return found;
}

static bool moves_values(const analysis *a, const lw_node *node)
{
    const lw_op_kind kind = node->op.kind;
    return kind == LW_OP_SELECT || kind == LW_OP_RESAMPLE || kind == LW_OP_CONCAT ||
           elementwise_input(a, node) != LW_NONE;
}

/* Whether an element of a local value comes from about where this pixel lies in the frame. */
static bool lies_at(const analysis *a, size_t value, size_t index, lw_extent extent, size_t pixel)
{
    for (const lw_node *node = NULL;
         a->facts[value].extent.height == 0 && (node = a->facts[value].producer);) {
        const lw_op *op = &node->op;
        const element source = op->kind == LW_OP_SELECT     ? selected(op, index)
                               : op->kind == LW_OP_RESAMPLE ? resampled(op, index)
                               : op->kind == LW_OP_CONCAT
                                   ? concatenated(op, index)
                                   : (element){elementwise_input(a, node), index};
        if (source.input == LW_NONE || !is_computed(a, node->inputs[source.input]))
            return true;
        value = node->inputs[source.input];
        index = source.index;
    }
    const lw_extent frame = {a->frame.height, a->frame.width};
    const bool is_planar = a->facts[value].extent.height == 0;
    const lw_extent own = is_planar ? frame : a->facts[value].extent;
    const size_t source = is_planar ? index % lw_pixel_count(own)
                                    : index / (count_of(a, value) / lw_pixel_count(own));
    const size_t places[2][2] = {{source / own.width, pixel / extent.width},
                                 {source % own.width, pixel % extent.width}};
    const size_t sides[2][3] = {{own.height, extent.height, frame.height},
                                {own.width, extent.width, frame.width}};
    bool is_near = true;
    for (size_t axis = 0; axis < 2; axis++) {
        const double steps[] = {1.0 / (double)sides[axis][0], 1.0 / (double)sides[axis][1]};
        const double gap =
            ((double)places[axis][0] + 0.5) * steps[0] - ((double)places[axis][1] + 0.5) * steps[1];
        is_near &= fabs(gap) <= steps[0] + steps[1] + LW_TILE_SIDE / 4.0 / (double)sides[axis][2];
    }
    return is_near;
}

/* `part` says where a join reads the value; without it, the value is an NHWC image of this extent.
 */
static bool is_aligned(const analysis *a, size_t value, lw_extent extent, const lw_image_part *part)
{
    const size_t pixels = lw_pixel_count(extent);
    const size_t channels = part ? part->channels : count_of(a, value) / pixels;
    bool aligned = a->facts[value].is_local && (part || channels * pixels == count_of(a, value));
    uint64_t random = 1;
    for (int probe = 0; aligned && probe < 256; probe++) {
        const size_t pixel = lw_random_bits(&random) % pixels;
        const size_t channel = lw_random_bits(&random) % channels;
        const size_t index = part ? part->rows[pixel / extent.width] +
                                        part->columns[pixel % extent.width] +
                                        channel * part->channel_step
                                  : pixel * channels + channel;
        aligned = lies_at(a, value, index, extent, pixel);
    }
    return aligned;
}

static lw_extent extent_of(const lw_shape *shape)
{
    return shape->dims[0] == 1 && shape->dims[1] > 1 && shape->dims[2] > 1
               ? (lw_extent){(size_t)shape->dims[1], (size_t)shape->dims[2]}
               : (lw_extent){0};
}

/* A strip is padded with one value. A window over half the image gains nothing from it. */
static lw_role role_of_window(const lw_op *op)
{
    const bool is_pool = op->kind == LW_OP_POOL;
    const lw_window windows[] = {is_pool ? op->pool.rows : op->conv.rows,
                                 is_pool ? op->pool.columns : op->conv.columns};
    bool is_pointwise = !is_pool;
    for (int axis = 0; axis < 2; axis++) {
        const lw_window *w = &windows[axis];
        const bool is_padded = w->pad_before + w->pad_after > 0;
        if (lw_window_span(w) > LW_MAX(op->inputs->shape.dims[axis + 1] / 2, 3) ||
            (is_pool && op->pool.reduction == LW_REDUCE_MEAN &&
             (w->overhang > 0 || (is_padded && !op->pool.count_padding))))
            return LW_RUNS_WHOLE;
        is_pointwise &= w->size == 1 && w->stride == 1 && !is_padded;
    }
    return lw_perforated_axis(&op->knobs) || op->knobs.swing ? LW_RUNS_WHOLE
           : is_pointwise                                    ? LW_BY_PIXELS
                                                             : LW_BY_STRIPS;
}

int lw_last_pixel_axis(const lw_shape *shape, lw_extent extent)
{
    int axis = 0;
    while (axis < shape->rank && lw_shape_span(shape, 0, axis + 1) % lw_pixel_count(extent) != 0)
        axis++;
    return axis;
}

/* Each input must have the output's first axes, or be the same for all pixels. */
static bool works_on_pixels(const lw_op *op, lw_extent extent)
{
    const int last = lw_last_pixel_axis(&op->output.shape, extent);
    bool works = last < op->output.shape.rank && lw_op_output_count(op) == 1 &&
                 lw_op_is_float(op) && !op->knobs.swing;
    for (size_t i = 0; works && i < op->input_count; i++) {
        bool is_same = !op->inputs[i].data;
        bool is_broadcast = true;
        for (int axis = 0; axis <= last; axis++) {
            const lw_axis_source source = lw_op_source(op, i, axis);
            is_same &= source.reach == LW_READS_SAME && source.axis == axis;
            is_broadcast &= source.reach == LW_BROADCASTS || op->output.shape.dims[axis] == 1;
        }
        works = is_same || is_broadcast;
    }
    return works;
}

bool lw_part_is_in_place(const lw_op *join, size_t part)
{
    const lw_joining *j = &join->joining;
    const lw_image_part *p = &j->parts[part];
    const size_t count = lw_shape_count(&join->inputs[part].shape);
    const size_t channels = count / (j->height * j->width);
    bool is_in_place = channels * j->height * j->width == count &&
                       *p->rows + *p->columns + (p->channels - 1) * p->channel_step < channels;
    for (size_t y = 0; y < j->height; y++)
        is_in_place &= p->rows[y] == *p->rows + y * j->width * channels;
    for (size_t x = 0; x < j->width; x++)
        is_in_place &= p->columns[x] == *p->columns + x * channels;
    return is_in_place;
}

/* The role that a node has if some input is aligned. */
static lw_node_role propose(const analysis *a, const lw_node *node)
{
    const lw_op *op = &node->op;
    if (op->kind == LW_OP_JOIN)
        return (lw_node_role){LW_BY_JOINING, extent_of(&op->output.shape), NULL};
    if ((op->kind == LW_OP_CONV || op->kind == LW_OP_POOL) &&
        extent_of(&op->inputs->shape).height) {
        const bool has_constant_residual = op->input_count > 1 && op->inputs[1].data;
        return is_aligned(a, node->inputs[0], extent_of(&op->inputs->shape), NULL)
                   ? (lw_node_role){has_constant_residual ? LW_RUNS_WHOLE : role_of_window(op),
                                    extent_of(&op->output.shape), NULL}
                   : (lw_node_role){0};
    }
    for (size_t i = 0; i < op->input_count; i++) {
        const lw_extent extent = a->facts[node->inputs[i]].extent;
        if (extent.height && works_on_pixels(op, extent))
            return (lw_node_role){LW_BY_PIXELS, extent, NULL};
    }
    return (lw_node_role){0};
}

/* `gates` is room for the role's. */
static lw_node_role find_role(const analysis *a, const lw_node *node, bool *gates)
{
    const lw_op *op = &node->op;
    lw_node_role role = propose(a, node);
    size_t aligned = 0;
    size_t gate_count = 0;
    for (size_t i = 0; role.extent.height && i < op->input_count; i++) {
        const bool is_window = i == 0 && (op->kind == LW_OP_CONV || op->kind == LW_OP_POOL) &&
                               extent_of(&op->inputs->shape).height;
        gates[i] = is_computed(a, node->inputs[i]) && !is_window &&
                   !is_aligned(a, node->inputs[i], role.extent,
                               op->kind == LW_OP_JOIN ? &op->joining.parts[i] : NULL);
        gate_count += gates[i];
        aligned += is_computed(a, node->inputs[i]) && !gates[i];
    }
    role.gates = role.role == LW_RUNS_WHOLE ? NULL : gates;
    return aligned > 0 && (role.gates || gate_count == 0) ? role : (lw_node_role){0};
}

lw_node_role *lw_find_roles(const lw_graph *graph, lw_frame_layout frame, lw_pool *pool)
{
    const analysis a = {graph, frame, lw_pool_alloc(pool, graph->value_count, sizeof(value_facts))};
    lw_node_role *roles = lw_pool_alloc(pool, graph->node_count, sizeof *roles);
    if (!a.facts || !roles)
        return NULL;
    a.facts[graph->inputs[frame.port].value] = (value_facts){
        .extent = frame.is_planar && frame.channels > 1 ? (lw_extent){0}
                                                        : (lw_extent){frame.height, frame.width},
        .is_local = true};
    for (size_t n = 0; n < graph->node_count; n++) {
        const lw_node *node = &graph->nodes[n];
        bool *gates = lw_pool_alloc(pool, node->op.input_count, sizeof *gates);
        if (!gates)
            return NULL;
        roles[n] = find_role(&a, node, gates);
        bool is_moved = moves_values(&a, node);
        for (size_t i = 0; i < node->op.input_count; i++)
            is_moved &= a.facts[node->inputs[i]].is_local || !is_computed(&a, node->inputs[i]);
        a.facts[node->output] =
            (value_facts){node, roles[n].extent, roles[n].extent.height > 0 || is_moved};
    }
    return roles;
}
