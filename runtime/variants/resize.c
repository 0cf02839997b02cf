/* A smaller input: the model built for that size, behind ops that crop and scale the image. */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "runtime/graph/resampling.h"
#include "runtime/passes/passes.h"
#include "runtime/variants/boxes.h"

bool lw_find_image_input(const lw_network *network, lw_image_input *out)
{
    const lw_graph *graph = &network->graph;
    size_t port = 0;
    while (port < graph->input_count && graph->inputs[port].value == LW_NONE)
        port++;
    if (port == graph->input_count || graph->inputs[port].shape.rank != 4 ||
        graph->values[graph->inputs[port].value].dtype != LW_F32)
        return false;
    const int64_t *dims = graph->inputs[port].shape.dims;
    const int axis = dims[3] < dims[1] ? 1 : 2; /* the channels are the shorter of axes 1 and 3 */
    *out = (lw_image_input){port, axis, dims[axis], dims[axis + 1]};
    return true;
}

/* The part of one axis that is kept, and the length that it is scaled to. */
typedef struct span {
    int64_t start, extent, length;
} span;

static span span_of(int64_t side, int64_t length, int crop)
{
    /* Percentages are coarse, so within 1% of the target length, crop without scaling. */
    const double extent = (double)side * crop / 100;
    const bool unscaled = fabs(extent - (double)length) <= (double)side / 100;
    const int64_t kept = unscaled ? length : LW_MAX(llround(extent), 1);
    return (span){(side - kept) / 2, kept, length};
}

static lw_status make_resampling(lw_graph *graph, int64_t side, span part, lw_resampling *out,
                                 lw_error *err)
{
    const double scale = (double)part.extent / (double)part.length;
    const lw_filter catmull_rom = {.is_cubic = true, .cubic_a = -0.5, .width = fmax(scale, 1)};
    lw_filter_table table;
    LW_TRY(lw_filter_table_create(graph, &catmull_rom, side, part.length, &table, err));
    for (int64_t i = 0; i < part.length; i++)
        lw_filter_table_fill(&table, i, (double)part.start + ((double)i + 0.5) * scale - 0.5);
    *out = (lw_resampling){table.taps, table.sources, table.weights, part.length};
    return LW_OK;
}

/* The image on its way from the port to the model. */
typedef struct shrinking {
    lw_graph *graph;
    size_t value;
    lw_shape shape;
    lw_error *err;
} shrinking;

static lw_status add_op(shrinking *s, lw_op op, lw_shape input)
{
    op.input_count = 1;
    op.inputs = &(lw_operand){.shape = input};
    lw_node node = {.op = op, .inputs = &(size_t){s->value}, .name = "input-size"};
    LW_TRY(lw_graph_add_node(s->graph, &node, s->err));
    s->value = node.output;
    return LW_OK;
}

static lw_status add_scaling(shrinking *s, int axis, span part)
{
    const lw_shape input = LW_SHAPE((int64_t)lw_shape_span(&s->shape, 0, axis), s->shape.dims[axis],
                                    (int64_t)lw_shape_span(&s->shape, axis + 1, s->shape.rank));
    lw_op op = {.kind = LW_OP_RESAMPLE};
    LW_TRY(make_resampling(s->graph, s->shape.dims[axis], part, &op.resampling, s->err));
    s->shape.dims[axis] = part.length;
    return add_op(s, op, input);
}

static lw_status add_crop(shrinking *s, int row_axis, const span *parts)
{
    lw_op op = {.kind = LW_OP_SELECT, .select.axis = {0, 1, 2, 3}};
    for (int i = 0; i < 2; i++) {
        int32_t *list = lw_pool_alloc(&s->graph->pool, (size_t)parts[i].length, sizeof *list);
        if (!list)
            return lw_out_of_memory(s->err);
        for (int64_t k = 0; k < parts[i].length; k++)
            list[k] = (int32_t)(parts[i].start + k);
        op.select.index[row_axis + i] = list;
        op.select.length[row_axis + i] = parts[i].length;
    }
    return add_op(s, op, s->shape);
}

static lw_status shrink_at_port(lw_graph *graph, const lw_shape *whole, lw_image_input image,
                                lw_input_size size, lw_error *err)
{
    lw_graph_port *port = &graph->inputs[image.port];
    const size_t small = port->value;
    const size_t model_nodes = graph->node_count;
    port->shape = *whole;
    LW_TRY(lw_graph_add_value(graph, (lw_value){.shape = *whole}, &port->value, err));
    shrinking s = {graph, port->value, *whole, err};
    const span parts[] = {span_of(image.height, size.height, size.crop),
                          span_of(image.width, size.width, size.crop)};
    const bool scales = parts[0].extent != size.height || parts[1].extent != size.width;
    for (int i = 0; scales && i < 2; i++)
        LW_TRY(add_scaling(&s, image.row_axis + i, parts[i]));
    if (!scales)
        LW_TRY(add_crop(&s, image.row_axis, parts));

    lw_node *last = &graph->nodes[graph->node_count - 1];
    last->output = small;
    LW_TRY(lw_graph_infer(graph, last, err));
    for (size_t added = graph->node_count - model_nodes; added > 0; added--) {
        const lw_node moved = *last;
        memmove(graph->nodes + 1, graph->nodes, (graph->node_count - 1) * sizeof moved);
        graph->nodes[0] = moved;
    }
    return LW_OK;
}

static lw_status check_outputs(const lw_network *network, const lw_graph *graph, lw_error *err)
{
    for (size_t i = 0; i < graph->output_count; i++) {
        const lw_shape *exact = &network->graph.outputs[i].shape;
        if (!lw_shape_equal(exact, &graph->outputs[i].shape))
            return lw_fail(err, LW_INVALID, "output '%s' would be %s, and not %s",
                           lw_model_output(network->model, i)->name,
                           lw_shape_text(&graph->outputs[i].shape).text, lw_shape_text(exact).text);
        const lw_value *own = &graph->values[graph->outputs[i].value];
        const void *constant = network->graph.values[network->graph.outputs[i].value].data;
        if (constant && own->data && memcmp(constant, own->data, lw_value_bytes(own)) != 0)
            return lw_fail(err, LW_INVALID, "constant output '%s' would change",
                           lw_model_output(network->model, i)->name);
    }
    return LW_OK;
}

static lw_status build_resized(lw_network *network, lw_resized_graph *resized, lw_error *err)
{
    const lw_input_size size = resized->size;
    lw_image_input image;
    if (!lw_find_image_input(network, &image))
        return lw_fail(err, LW_INVALID, "its first input is no image");
    if (size.height > image.height || size.width > image.width)
        return lw_fail(err, LW_INVALID, "its images are only %dx%d", (int)image.height,
                       (int)image.width);
    lw_graph *graph = &resized->graph;
    const lw_shape *whole = &network->graph.inputs[image.port].shape;
    if (size.boxes == LW_NO_BOXES && lw_find_patch_layer(&network->graph, image)) {
        LW_TRY(lw_graph_copy(graph, &network->graph, err));
        LW_TRY(lw_shrink_patches(graph, image, size, err));
        LW_TRY(shrink_at_port(graph, whole, image, size, err));
        return lw_graph_verify(graph, err);
    }
    lw_tensor *inputs =
        lw_pool_copy(&graph->pool, network->inputs, network->graph.input_count, sizeof *inputs);
    if (!inputs)
        return lw_out_of_memory(err);
    inputs[image.port].shape.dims[image.row_axis] = size.height;
    inputs[image.port].shape.dims[image.row_axis + 1] = size.width;
    LW_TRY(lw_network_rebuild(network, inputs, graph, err));
    if (size.boxes != LW_NO_BOXES &&
        size.boxes != LW_BOXES_DETR) /* whose boxes are shares of the image */
        LW_TRY(lw_map_boxes_back(graph, &network->graph.outputs->shape, image, size, err));
    LW_TRY(check_outputs(network, graph, err));
    LW_TRY(shrink_at_port(graph, whole, image, size, err));
    return lw_fuse(graph, err);
}

lw_status lw_network_graph(lw_network *network, lw_input_size size, const lw_graph **out,
                           lw_error *err)
{
    *out = &network->graph;
    if (size.height == 0)
        return LW_OK;
    lw_resized_graph *resized = network->resized;
    while (resized && memcmp(&resized->size, &size, sizeof size) != 0)
        resized = resized->next;
    if (!resized) {
        resized = lw_pool_alloc(&network->pool, 1, sizeof *resized);
        if (!resized)
            return lw_out_of_memory(err);
        *resized = (lw_resized_graph){.next = network->resized, .size = size};
        const lw_status status = build_resized(network, resized, err);
        if (status != LW_OK) {
            lw_pool_release(&resized->graph.pool);
            lw_error_prefix(err, "the model cannot take an input of %dx%d", size.height,
                            size.width);
            return status;
        }
        network->resized = resized;
    }
    *out = &resized->graph;
    return LW_OK;
}
