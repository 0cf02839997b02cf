/* Statements that only move values. HPVM has no calls for these. */
#include <stdlib.h>

#include "runtime/emit/translation.h"

lw_status lw_reshape_current(lw_translation *t, lw_shape shape)
{
    const lw_shape old = lw_current_shape(t);
    shape = lw_rank_four(&shape);
    if (lw_shape_equal(&old, &shape))
        return LW_OK;
    return lw_add_statement(t, (lw_statement){.function = "leeway_tensorReshape"}, shape,
                            ", %d, %d, %d", (int)shape.dims[1], (int)shape.dims[2],
                            (int)shape.dims[3]);
}

lw_status lw_pad_current(lw_translation *t, int axis, int64_t before, int64_t after, float value)
{
    lw_shape shape = lw_current_shape(t);
    shape.dims[axis] += before + after;
    if (before == 0 && after == 0)
        return LW_OK;
    return lw_add_statement(t, (lw_statement){.function = "leeway_tensorPad"}, shape,
                            ", %d, %d, %d, %s", axis, (int)before, (int)after,
                            lw_float_literal(value).text);
}

static lw_status gather(lw_translation *t, lw_shape shape, int axis, const int32_t *list,
                        float fill)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    for (int64_t i = 0; stream && i < shape.dims[axis]; i++)
        fprintf(stream, "%s%d", i > 0 ? ", " : "", list[i]);
    const lw_status status =
        !stream || fclose(stream) != 0
            ? lw_out_of_memory(t->b.err)
            : lw_add_statement(t, (lw_statement){.function = "leeway_tensorGather"}, shape,
                               ", %d, %d, (const int[]){%s}, %s", axis, (int)shape.dims[axis], text,
                               lw_float_literal(fill).text);
    free(text);
    return status;
}

static lw_status select_along(lw_translation *t, int axis, const int32_t *list, int64_t count,
                              float fill)
{
    lw_shape shape = lw_current_shape(t);
    const int64_t extent = shape.dims[axis];
    const int64_t step = count > 1 ? list[1] - list[0] : 1;
    int64_t before = 0;
    while (before < count && list[before] < 0)
        before++;
    bool is_slice = true;
    bool is_pad = before + extent <= count;
    for (int64_t i = 0; i < count; i++) {
        is_slice &= list[i] >= 0 && list[i] == list[0] + i * step;
        is_pad &= list[i] == (i >= before && i - before < extent ? i - before : -1);
    }
    if (is_pad)
        return lw_pad_current(t, axis, before, count - before - extent, fill);
    shape.dims[axis] = count;
    if (!is_slice)
        return gather(t, shape, axis, list, fill);
    return lw_add_statement(t, (lw_statement){.function = "leeway_tensorSlice"}, shape,
                            ", %d, %d, %d, %d", axis, list[0], (int)step, (int)count);
}

lw_status lw_select_from_current(lw_translation *t, const lw_op *op, const lw_order *order)
{
    for (int place = 0; place < op->output.shape.rank; place++) {
        const int32_t *list = op->select.index[place];
        if (list && order->axis[place] == 0)
            return lw_cannot(t, "it picks along the batch axis");
        if (list)
            LW_TRY(select_along(t, order->axis[place], list, op->output.shape.dims[place],
                                (float)op->select.fill));
    }
    return LW_OK;
}
