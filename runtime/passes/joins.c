/*
 * Turns the concat of an image's channels into a join, which reads its parts where they lie: before
 * a Split, a strided Slice or a nearest Resize. A backend can then fuse it with its reader.
 */
#include <string.h>

#include "runtime/passes/rewrite.h"

typedef struct joiner {
    lw_rewriter *r;
    lw_shape image;      /* NHWC */
    lw_shape part_shape; /* as the concat's parts lie in memory */
    int axes[3];         /* of that: the rows, the columns and the channels */
    lw_image_part parts[LW_MOST_JOINED];
    lw_operand operands[LW_MOST_JOINED];
    size_t inputs[LW_MOST_JOINED];
    size_t count;
} joiner;

static size_t offset_along(const lw_index_map *map, int axis, size_t position)
{
    return (map->index[axis] ? (size_t)map->index[axis][position] : position) * map->steps[axis];
}

/* It must keep the images apart, fill nothing, and take channels in even steps. */
static bool is_readable(const joiner *j, const lw_op *select)
{
    const lw_select *s = &select->select;
    bool readable =
        lw_shape_equal(&select->output.shape, &j->part_shape) && s->axis[0] == 0 && !s->index[0];
    for (int axis = 1; readable && axis < 4; axis++) {
        const int32_t *list = s->index[axis];
        for (int64_t i = 0; list && i < j->part_shape.dims[axis]; i++)
            readable &=
                list[i] >= 0 && (axis != j->axes[2] || i == 0 ||
                                 (list[1] > list[0] && list[i] - list[i - 1] == list[1] - list[0]));
    }
    return readable;
}

static bool continues(const joiner *j, const lw_image_part *last, const lw_image_part *next)
{
    bool follows =
        last->channel_step == next->channel_step &&
        memcmp(last->columns, next->columns, (size_t)j->image.dims[2] * sizeof(size_t)) == 0;
    for (int64_t y = 0; y < j->image.dims[1]; y++)
        follows &= next->rows[y] == last->rows[y] + last->channels * last->channel_step;
    return follows;
}

static lw_status add_part(joiner *j, size_t value, size_t channels)
{
    const size_t height = (size_t)j->image.dims[1];
    const size_t width = (size_t)j->image.dims[2];
    j->part_shape.dims[j->axes[2]] = (int64_t)channels;
    lw_index_map map = {.shape = j->part_shape};
    lw_shape_strides(&map.shape, map.steps);
    lw_shape source = map.shape;
    const lw_node *select = lw_plain_producer(j->r, value, LW_OP_SELECT);
    if (select && is_readable(j, &select->op)) {
        map = lw_map_of_select(&select->op);
        source = select->op.inputs->shape;
        value = select->inputs[0];
    }
    size_t *offsets = lw_pool_alloc(&j->r->graph->pool, height + width, sizeof *offsets);
    if (!offsets)
        return lw_out_of_memory(j->r->err);
    const size_t first = offset_along(&map, j->axes[2], 0);
    for (size_t y = 0; y < height; y++)
        offsets[y] = first + offset_along(&map, j->axes[0], y);
    for (size_t x = 0; x < width; x++)
        offsets[height + x] = offset_along(&map, j->axes[1], x);
    const lw_image_part part = {offsets, offsets + height, channels,
                                channels > 1 ? offset_along(&map, j->axes[2], 1) - first : 1};
    if (j->count > 0 && j->inputs[j->count - 1] == value &&
        continues(j, &j->parts[j->count - 1], &part)) {
        j->parts[j->count - 1].channels += channels;
        return LW_OK;
    }
    j->operands[j->count].shape = LW_SHAPE(source.dims[0], (int64_t)lw_shape_span(&source, 1, 4));
    j->inputs[j->count] = value;
    j->parts[j->count++] = part;
    return LW_OK;
}

static bool moves_channels_last(const lw_op *select, const lw_shape *image)
{
    static const int order[] = {0, 2, 3, 1};
    bool moves = lw_shape_equal(&select->output.shape, image);
    for (int axis = 0; axis < 4; axis++)
        moves &= select->select.axis[axis] == order[axis] && !select->select.index[axis];
    return moves;
}

lw_status lw_join_channels(lw_rewriter *r, lw_node *node)
{
    const lw_op *reader = &node->op;
    if ((reader->kind != LW_OP_CONV && reader->kind != LW_OP_ACTIVATION) ||
        reader->inputs->shape.rank != 4 || lw_shape_span(&reader->inputs->shape, 1, 3) == 1)
        return LW_OK;
    const lw_shape image = reader->inputs->shape;
    lw_node *last = r->producers[node->inputs[0]];
    if (!last)
        return LW_OK;
    const bool is_planar = last->op.kind == LW_OP_SELECT && moves_channels_last(&last->op, &image);
    const lw_node *concat = is_planar ? lw_private_producer(r, last->inputs[0], LW_OP_CONCAT)
                                      : lw_plain_producer(r, node->inputs[0], LW_OP_CONCAT);
    const size_t plane = is_planar ? lw_shape_span(&image, 1, 3) : 1;
    bool fits = concat && concat->op.input_count <= LW_MOST_JOINED && lw_op_is_float(&concat->op) &&
                (size_t)concat->op.output.shape.dims[0] * plane == lw_shape_span(&image, 0, 3);
    for (size_t i = 0; fits && i < concat->op.input_count; i++)
        fits =
            !concat->op.inputs[i].data && (size_t)concat->op.inputs[i].shape.dims[1] % plane == 0;
    if (!fits)
        return LW_OK;
    joiner j = {r, image, is_planar ? last->op.inputs->shape : image,
                .axes = {1 + is_planar, 2 + is_planar, is_planar ? 1 : 3}};
    for (size_t i = 0; i < concat->op.input_count; i++)
        LW_TRY(add_part(&j, concat->inputs[i], (size_t)concat->op.inputs[i].shape.dims[1] / plane));
    const lw_op join = {
        LW_OP_JOIN, j.count, j.operands,
        .joining = {(size_t)image.dims[1], (size_t)image.dims[2],
                    lw_pool_copy(&r->graph->pool, j.parts, j.count, sizeof *j.parts)}};
    last->name = concat->name;
    return join.joining.parts ? lw_redefine(r, last, join, j.inputs) : lw_out_of_memory(r->err);
}
