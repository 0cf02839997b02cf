/* Rules that let a GEMM read and write its matrices in place, where selects copied them. */
#include <math.h>

#include "runtime/passes/rewrite.h"

lw_index_map lw_map_of_select(const lw_op *select)
{
    lw_index_map map = {.shape = select->output.shape};
    size_t steps[LW_MAX_RANK];
    lw_shape_strides(&select->inputs->shape, steps);
    for (int axis = 0; axis < map.shape.rank; axis++) {
        map.steps[axis] = steps[select->select.axis[axis]];
        map.index[axis] = select->select.index[axis];
    }
    return map;
}

lw_index_map lw_map_of_broadcast(const lw_op *op, size_t input)
{
    lw_index_map map = {.shape = op->output.shape};
    lw_shape_strides(&op->inputs[input].shape, map.steps);
    return map;
}

typedef struct element {
    size_t at[LW_MAX_RANK]; /* along each axis of the result */
    size_t source;          /* LW_NONE for a select's fill */
} element;

static element locate(const lw_index_map *map, size_t index)
{
    element e = {{0}, 0};
    for (int axis = map->shape.rank - 1; axis >= 0; index /= (size_t)map->shape.dims[axis--]) {
        e.at[axis] = index % (size_t)map->shape.dims[axis];
        const int64_t taken = map->index[axis] ? map->index[axis][e.at[axis]] : (int64_t)e.at[axis];
        e.source = taken < 0 || e.source == LW_NONE ? LW_NONE
                                                    : e.source + (size_t)taken * map->steps[axis];
    }
    return e;
}

static unsigned differing_axes(const element *a, const element *b)
{
    unsigned axes = 0;
    for (int axis = 0; axis < LW_MAX_RANK; axis++)
        axes |= (unsigned)(a->at[axis] != b->at[axis]) << axis;
    return axes;
}

/* A row or a column: its step at the source, and the axes of the result that it runs along. */
typedef struct line {
    size_t step;
    unsigned axes;
} line;

static bool follow_line(const lw_index_map *map, size_t origin, size_t step, size_t count,
                        line *out)
{
    const element first = locate(map, origin);
    *out = (line){0, 0};
    for (size_t i = 1; step > 0 && i < count; i++) {
        const element e = locate(map, origin + i * step);
        out->step = i == 1 ? e.source - first.source : out->step;
        if (e.source == LW_NONE || e.source < first.source ||
            e.source != first.source + i * out->step)
            return false;
        out->axes |= differing_axes(&first, &e);
    }
    return true;
}

/*
 * A source is a sum of one term for each axis. So if the first row and the first column run along
 * different axes, their steps hold for the whole matrix.
 */
static bool follow_matrix(const lw_index_map *map, const lw_matrices *m, size_t index, line *lines)
{
    return follow_line(map, m->origins[index], m->row_step, m->rows, &lines[0]) &&
           follow_line(map, m->origins[index], m->column_step, m->columns, &lines[1]) &&
           (lines[0].axes & lines[1].axes) == 0;
}

bool lw_trace_through(lw_trace *trace, const lw_index_map *map)
{
    lw_matrices *m = &trace->matrices;
    const element first = locate(map, m->origins[0]);
    line lines[2];
    if (!follow_matrix(map, m, 0, lines))
        return false;
    for (size_t i = 0; i < trace->count; i++) {
        const element origin = locate(map, m->origins[i]);
        const bool is_like_first =
            !(differing_axes(&first, &origin) & (lines[0].axes | lines[1].axes));
        line own[2];
        if (origin.source == LW_NONE ||
            !(is_like_first || (follow_matrix(map, m, i, own) && own[0].step == lines[0].step &&
                                own[1].step == lines[1].step)))
            return false;
    }
    for (size_t i = 0; i < trace->count; i++)
        trace->origins[i] = locate(map, trace->origins[i]).source;
    m->row_step = lines[0].step;
    m->column_step = m->columns > 1 ? lines[1].step : 1;
    return true;
}

bool lw_trace_select(const lw_rewriter *r, lw_trace *trace)
{
    const lw_node *select = lw_plain_producer(r, trace->value, LW_OP_SELECT);
    const lw_index_map map = select ? lw_map_of_select(&select->op) : (lw_index_map){0};
    if (!select || !lw_trace_through(trace, &map))
        return false;
    trace->value = select->inputs[0];
    trace->shape = select->op.inputs->shape;
    return true;
}

/* Exporters scale the queries, the keys or both. */
static bool trace_scaling(const lw_rewriter *r, lw_trace *trace, float *scale)
{
    const lw_node *norm = lw_plain_producer(r, trace->value, LW_OP_BATCH_NORM);
    if (!norm || norm->op.output.shape.dims[1] != 1 || norm->op.norm.shift[0] != 0 ||
        !isnormal(*scale * norm->op.norm.scale[0]))
        return false;
    *scale *= norm->op.norm.scale[0];
    trace->value = norm->inputs[0];
    trace->shape = norm->op.inputs->shape;
    return true;
}

lw_status lw_stride_operands(lw_rewriter *r, lw_node *node)
{
    const size_t most_matrices = (size_t)1 << 16;
    const lw_shape *shape = &node->op.output.shape;
    if (node->op.kind != LW_OP_MATMUL || !lw_op_is_float(&node->op) ||
        lw_shape_span(shape, 0, shape->rank - 2) > most_matrices)
        return LW_OK;
    lw_operand operands[2] = {{0}};
    size_t inputs[2];
    lw_op gemm = {LW_OP_GEMM, 2, .inputs = operands};
    if (!lw_matmul_as_gemm(&node->op, &r->graph->pool, &gemm.products))
        return lw_out_of_memory(r->err);
    for (size_t i = 0; i < 2; i++) {
        lw_matrices *m = (lw_matrices *)&gemm.products.inputs[i];
        lw_trace trace = {*m, gemm.products.count, (size_t *)m->origins, node->inputs[i],
                          node->op.inputs[i].shape};
        while (lw_trace_select(r, &trace) || trace_scaling(r, &trace, &gemm.products.scale))
            continue;
        *m = trace.matrices;
        inputs[i] = trace.value;
        operands[i].shape = trace.shape;
    }
    return lw_redefine(r, node, gemm, inputs);
}

/* A transpose is undone by another, whose map says where each element of the result goes. */
lw_status lw_stride_result(lw_rewriter *r, lw_node *node)
{
    const lw_op *op = &node->op;
    if (op->kind != LW_OP_SELECT)
        return LW_OK;
    lw_node *product = lw_private_producer(r, node->inputs[0], LW_OP_GEMM);
    product = product ? product : lw_private_producer(r, node->inputs[0], LW_OP_ATTENTION);
    lw_index_map map = {.shape = op->inputs->shape};
    size_t steps[LW_MAX_RANK];
    lw_shape_strides(&op->output.shape, steps);
    for (int axis = 0; axis < map.shape.rank; axis++) {
        product = op->select.index[axis] ? NULL : product;
        map.steps[op->select.axis[axis]] = steps[axis];
    }
    if (!product)
        return LW_OK;
    lw_products *p = &product->op.products;
    lw_trace trace = {p->result, p->count, .origins = (size_t *)p->result.origins};
    if (lw_trace_through(&trace, &map)) {
        p->result = trace.matrices;
        lw_absorb(r, product, node);
    }
    return LW_OK;
}
