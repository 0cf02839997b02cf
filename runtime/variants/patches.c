/*
 * A smaller input for a vision transformer, whose file usually fixes the number of its tokens. The
 * patches form a smaller grid, to which the position embeddings are interpolated.
 */
#include <math.h>

#include "base/error.h"
#include "runtime/graph/resampling.h"
#include "runtime/variants/network.h"
#include "runtime/variants/token_walk.h"

typedef struct grid_set {
    lw_token_set set;
    size_t prefix;          /* tokens before the grid, such as a class token */
    int64_t from[2], to[2]; /* the grid's rows and columns */
    double covered[2];      /* the share of each side that the crop leaves */
} grid_set;

static size_t resample(lw_token_walk *walk, const grid_set *g, int axis, size_t value,
                       lw_shape shape)
{
    const lw_filter cubic = {.is_cubic = true, .cubic_a = -0.75, .width = 1};
    const double extent = (double)g->from[axis] * g->covered[axis];
    lw_filter_table table;
    if (walk->status == LW_OK)
        walk->status = lw_filter_table_create(walk->graph, &cubic, g->from[axis], g->to[axis],
                                              &table, walk->err);
    if (walk->status != LW_OK)
        return 0;
    for (int64_t i = 0; i < g->to[axis]; i++)
        lw_filter_table_fill(&table, i,
                             ((double)g->from[axis] - extent) / 2 +
                                 ((double)i + 0.5) * extent / (double)g->to[axis] - 0.5);
    const lw_op op = {LW_OP_RESAMPLE, 1, &(lw_operand){.shape = shape},
                      .resampling = {table.taps, table.sources, table.weights, g->to[axis]}};
    return lw_token_op(walk, op, &value);
}

static size_t take(lw_token_walk *walk, const grid_set *g, size_t value, size_t first, size_t end)
{
    if (walk->status == LW_OK)
        walk->status = lw_select_tokens(walk->graph, walk->name, g->set.original,
                                        (lw_span){(int64_t)first, (int64_t)end}, &value, walk->err);
    return value;
}

static size_t interpolate(lw_token_walk *walk, const lw_token_set *self, size_t value)
{
    const grid_set *g = (const grid_set *)self;
    const int64_t width = lw_token_width(walk, value, self->original);
    size_t grid = g->prefix ? take(walk, g, value, g->prefix, self->original) : value;
    grid = resample(walk, g, 0, grid, LW_SHAPE(1, g->from[0], g->from[1] * width));
    grid = resample(walk, g, 1, grid, LW_SHAPE(g->to[0], g->from[1], width));
    if (g->prefix == 0)
        return grid;
    lw_operand operands[] = {{.shape = LW_SHAPE(1, (int64_t)g->prefix * width)},
                             {.shape = LW_SHAPE(1, g->to[0] * g->to[1] * width)}};
    return lw_token_op(walk, (lw_op){LW_OP_CONCAT, 2, .inputs = operands},
                       (size_t[]){take(walk, g, value, 0, g->prefix), grid});
}

static int64_t nearest_patch(const grid_set *g, int axis, int64_t position)
{
    const double share =
        (((double)position + 0.5) / (double)g->from[axis] - 0.5) / g->covered[axis] + 0.5;
    return (int64_t)fmin(fmax(floor(share * (double)g->to[axis]), 0), (double)g->to[axis] - 1);
}

static const grid_set *make_set(lw_token_walk *walk, grid_set grid)
{
    const size_t original = grid.prefix + (size_t)(grid.from[0] * grid.from[1]);
    int64_t *places = lw_token_data(walk, original, sizeof *places);
    grid_set *g = lw_token_data(walk, 1, sizeof *g);
    if (!places || !g)
        return NULL;
    for (int64_t i = 0, prefix = (int64_t)grid.prefix; i < (int64_t)original; i++)
        places[i] = i < prefix
                        ? i
                        : prefix +
                              nearest_patch(&grid, 0, (i - prefix) / grid.from[1]) * grid.to[1] +
                              nearest_patch(&grid, 1, (i - prefix) % grid.from[1]);
    *g = grid;
    g->set = (lw_token_set){NULL,
                            original,
                            grid.prefix + (size_t)(grid.to[0] * grid.to[1]),
                            lw_token_constant(walk, LW_I64, original, places),
                            LW_NONE,
                            interpolate};
    return g;
}

/* A concat of constant tokens and then the grid's. False if the node is anything else. */
static bool add_prefix(lw_token_walk *walk, const lw_node *node)
{
    const lw_op *op = &node->op;
    const size_t last = op->input_count - 1;
    const lw_token_form form =
        op->kind == LW_OP_CONCAT ? lw_form_of(walk, node->inputs[last]) : (lw_token_form){0};
    bool fits = form.set && op->output.shape.dims[0] == 1;
    const int64_t width = fits ? lw_token_width(walk, form.value, form.set->count) : 1;
    for (size_t i = 0; fits && i < last; i++)
        fits = op->inputs[i].data && op->inputs[i].shape.dims[1] % width == 0;
    if (!fits)
        return false;
    grid_set grid = *(const grid_set *)form.set;
    grid.prefix += (size_t)(op->output.shape.dims[1] / width) - form.set->original;
    const grid_set *longer = make_set(walk, grid);
    node->inputs[last] = form.value;
    op->inputs[last].shape.dims[1] = (int64_t)form.set->count * width;
    if (longer)
        lw_set_form(walk, node->output,
                    (lw_token_form){lw_token_op(walk, *op, node->inputs), &longer->set});
    return true;
}

static bool cuts_patches(const lw_window *window)
{
    return window->size > 1 && window->stride == window->size && window->dilation == 1 &&
           window->pad_before + window->pad_after == 0;
}

static const lw_node *only_reader(const lw_graph *graph, size_t value)
{
    const lw_node *reader = NULL;
    size_t readers = 0;
    for (size_t i = 0; i < graph->output_count; i++)
        readers += graph->outputs[i].value == value;
    for (const lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (size_t i = 0; i < node->op.input_count; i++) {
            readers += node->inputs[i] == value;
            reader = node->inputs[i] == value ? node : reader;
        }
    return readers == 1 && reader && reader->op.input_count == 1 ? reader : NULL;
}

/* On the way there may be a change of layout, and a scale and shift for each channel. */
const lw_node *lw_find_patch_layer(const lw_graph *graph, lw_image_input image)
{
    const lw_shape *shape = &graph->inputs[image.port].shape;
    const lw_node *node = only_reader(graph, graph->inputs[image.port].value);
    for (; node && node->op.kind != LW_OP_CONV; node = only_reader(graph, node->output)) {
        const lw_op *op = &node->op;
        const lw_select *s = &op->select;
        const bool transposes = op->kind == LW_OP_SELECT &&
                                lw_shape_equal(&op->inputs->shape, shape) &&
                                s->axis[1] == image.row_axis && s->axis[2] == image.row_axis + 1 &&
                                !s->index[0] && !s->index[1] && !s->index[2] && !s->index[3];
        if (!transposes && !(op->kind == LW_OP_BATCH_NORM && op->output.shape.dims[1] <= 4))
            return NULL;
    }
    const int64_t *dims = node ? node->op.inputs->shape.dims : NULL;
    return node && dims[0] == 1 && dims[1] == image.height && dims[2] == image.width &&
                   cuts_patches(&node->op.conv.rows) && cuts_patches(&node->op.conv.columns) &&
                   lw_graph_has_op(graph, LW_OP_ATTENTION)
               ? node
               : NULL;
}

static void shrink_operand(lw_op *op, lw_image_input image, lw_input_size size)
{
    int64_t *dims = op->inputs->shape.dims;
    const int64_t pixels = image.height * image.width;
    const int axis = op->kind == LW_OP_CONV ? 1 : image.row_axis;
    if (op->kind == LW_OP_BATCH_NORM) {
        int64_t *spread = dims[2] % pixels == 0 ? &dims[2] : &dims[0];
        *spread = *spread / pixels * size.height * size.width;
    } else {
        dims[axis] = size.height;
        dims[axis + 1] = size.width;
    }
}

lw_status lw_shrink_patches(lw_graph *graph, lw_image_input image, lw_input_size size,
                            lw_error *err)
{
    const lw_node *patches = lw_find_patch_layer(graph, image);
    const lw_conv *conv = &patches->op.conv;
    if (size.height % conv->rows.size != 0 || size.width % conv->columns.size != 0)
        return lw_fail(err, LW_INVALID, "its patches are %dx%d", (int)conv->rows.size,
                       (int)conv->columns.size);
    lw_graph_port *port = &graph->inputs[image.port];
    port->shape.dims[image.row_axis] = size.height;
    port->shape.dims[image.row_axis + 1] = size.width;
    graph->values[port->value].shape = port->shape;

    const int64_t *full = patches->op.output.shape.dims;
    lw_token_walk walk = lw_token_walk_start(graph, err);
    const grid_set *grid = make_set(
        &walk, (grid_set){.from = {full[1], full[2]},
                          .to = {size.height / conv->rows.size, size.width / conv->columns.size},
                          .covered = {size.crop / 100.0, size.crop / 100.0}});
    size_t on_the_way = port->value;
    for (const lw_node *node = walk.nodes; grid && node < walk.nodes + walk.node_count; node++) {
        if (node <= patches && node->op.input_count == 1 && node->inputs[0] == on_the_way) {
            shrink_operand((lw_op *)&node->op, image, size);
            on_the_way = node->output;
        }
        if (!add_prefix(&walk, node))
            lw_token_walk_add(&walk, node);
        if (node == patches)
            lw_set_form(&walk, node->output,
                        (lw_token_form){lw_form_of(&walk, node->output).value, &grid->set});
    }
    return lw_token_walk_finish(&walk);
}
