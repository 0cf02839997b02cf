#include "runtime/variants/boxes.h"

#include <math.h>

#include "base/arith.h"
#include "base/error.h"

enum { FINEST_STRIDE = 8, COARSEST_STRIDE = 128 };

static size_t cells_at(size_t height, size_t width, size_t stride)
{
    return lw_ceil_div(height, stride) * lw_ceil_div(width, stride);
}

bool lw_has_yolox_anchors(size_t height, size_t width, size_t count)
{
    size_t total = 0;
    for (size_t stride = FINEST_STRIDE; stride <= COARSEST_STRIDE && total < count; stride *= 2)
        total += cells_at(height, width, stride);
    return total == count;
}

lw_anchor lw_yolox_anchor(size_t height, size_t width, size_t index)
{
    lw_anchor anchor = {.stride = FINEST_STRIDE};
    for (; index - anchor.first >= cells_at(height, width, anchor.stride); anchor.stride *= 2)
        anchor.first += cells_at(height, width, anchor.stride);
    anchor.cell[0] = (index - anchor.first) % lw_ceil_div(width, anchor.stride);
    anchor.cell[1] = (index - anchor.first) / lw_ceil_div(width, anchor.stride);
    return anchor;
}

/* The first output, as a stack of matrices with the anchors along `anchor_axis`. */
typedef struct mapping {
    lw_graph *graph;
    lw_shape shape;
    int anchor_axis;
    double ratios[2]; /* x and y */
    lw_error *err;
} mapping;

static lw_status apply(mapping *m, lw_op op, lw_shape constant_shape, const float *constant)
{
    size_t inputs[] = {m->graph->outputs->value, 0};
    if (constant)
        LW_TRY(lw_graph_add_value(m->graph, (lw_value){LW_F32, constant_shape, .data = constant},
                                  &inputs[1], m->err));
    op.input_count = constant ? 2 : 1;
    op.inputs = (lw_operand[]){{.shape = m->shape}, {.shape = constant_shape}};
    lw_node node = {op, inputs, .name = "input-size"};
    LW_TRY(lw_graph_add_node(m->graph, &node, m->err));
    m->graph->outputs->value = node.output;
    m->shape = node.op.output.shape;
    return LW_OK;
}

/* Each small anchor moves to the cell of the full grid that it lies in, and its box is shifted to
 * suit. */
static void place_yolox(const mapping *m, lw_image_input image, lw_input_size size,
                        int32_t *sources, float *shifts)
{
    const size_t columns = (size_t)m->shape.dims[2];
    for (size_t i = 0, first = 0, stride = FINEST_STRIDE; i < (size_t)m->shape.dims[1]; i++) {
        const lw_anchor small = lw_yolox_anchor((size_t)size.height, (size_t)size.width, i);
        first +=
            small.stride > stride ? cells_at((size_t)image.height, (size_t)image.width, stride) : 0;
        stride = small.stride;
        const size_t x = (size_t)((double)small.cell[0] * m->ratios[0]);
        const size_t y = (size_t)((double)small.cell[1] * m->ratios[1]);
        const size_t place = first + y * lw_ceil_div((size_t)image.width, stride) + x;
        sources[place] = (int32_t)i;
        for (size_t axis = 0; axis < 2; axis++) {
            shifts[place * columns + axis] =
                (float)((double)small.cell[axis] * m->ratios[axis] - (double)(axis ? y : x));
            shifts[place * columns + 2 + axis] = (float)log(m->ratios[axis]);
        }
    }
}

static lw_shape as_matrices(const lw_shape *shape)
{
    const int rank = shape->rank;
    return rank < 2 ? LW_SHAPE(0, 0, 0)
                    : LW_SHAPE((int64_t)lw_shape_span(shape, 0, rank - 2), shape->dims[rank - 2],
                               shape->dims[rank - 1]);
}

lw_status lw_map_boxes_back(lw_graph *graph, const lw_shape *whole, lw_image_input image,
                            lw_input_size size, lw_error *err)
{
    mapping m = {graph,
                 as_matrices(&graph->outputs->shape),
                 size.boxes == LW_BOXES_YOLOV8 ? 2 : 1,
                 {(double)image.width / size.width, (double)image.height / size.height},
                 err};
    const lw_shape full = as_matrices(whole);
    const int64_t anchors = full.dims[m.anchor_axis];
    const int64_t own = m.shape.dims[m.anchor_axis];
    const int64_t values = full.dims[3 - m.anchor_axis];
    const bool is_yolox = size.boxes == LW_BOXES_YOLOX;
    if (values < 5 || values != m.shape.dims[3 - m.anchor_axis] || own > anchors ||
        full.dims[0] != m.shape.dims[0] || graph->values[graph->outputs->value].dtype != LW_F32 ||
        (is_yolox &&
         !(lw_has_yolox_anchors((size_t)image.height, (size_t)image.width, (size_t)anchors) &&
           lw_has_yolox_anchors((size_t)size.height, (size_t)size.width, (size_t)own) &&
           lw_yolox_anchor((size_t)image.height, (size_t)image.width, (size_t)anchors - 1).stride ==
               lw_yolox_anchor((size_t)size.height, (size_t)size.width, (size_t)own - 1).stride)))
        return lw_fail(err, LW_INVALID,
                       "its first output is %s, and so has no boxes of the layout '%s'",
                       lw_shape_text(&graph->outputs->shape).text, lw_box_layout_names[size.boxes]);
    int32_t *sources = lw_pool_alloc(&graph->pool, (size_t)anchors, sizeof *sources);
    float *factors = lw_pool_alloc(&graph->pool, (size_t)values, sizeof *factors);
    float *shifts =
        lw_pool_alloc(&graph->pool, is_yolox ? (size_t)(anchors * values) : 0, sizeof *shifts);
    if (!sources || !factors || !shifts)
        return lw_out_of_memory(err);
    for (int64_t i = 0; i < anchors; i++)
        sources[i] = i < own && !is_yolox ? (int32_t)i : -1;
    for (int64_t i = 0; i < values; i++)
        factors[i] = i < (is_yolox ? 2 : 4) ? (float)m.ratios[i % 2] : 1;
    if (is_yolox)
        place_yolox(&m, image, size, sources, shifts);

    lw_shape one_box = LW_SHAPE(1, 1, 1);
    lw_op spread = {LW_OP_SELECT, .select.axis = {0, 1, 2}};
    one_box.dims[3 - m.anchor_axis] = values;
    spread.select.index[m.anchor_axis] = sources;
    spread.select.length[m.anchor_axis] = anchors;
    LW_TRY(apply(&m, (lw_op){LW_OP_BINARY, .arithmetic = LW_MULTIPLY}, one_box, factors));
    LW_TRY(apply(&m, spread, one_box, NULL));
    graph->outputs->shape = *whole;
    return is_yolox ? apply(&m, (lw_op){LW_OP_BINARY, .arithmetic = LW_ADD},
                            LW_SHAPE(1, anchors, values), shifts)
                    : LW_OK;
}
