/* Loading and comparing the weights of convolutions. */
#include "base/hash.h"
#include "tensor_ops/ops/common.h"

#include <assert.h>

enum { TILE = 16 };

/* By way of a copy, since rows that are a power of two apart would evict each other. */
static void transpose_tile(const float *from, size_t from_pitch, float *restrict to,
                           size_t to_pitch)
{
    float tile[TILE][TILE];
    for (size_t j = 0; j < TILE; j++)
        memcpy(tile[j], from + j * from_pitch, sizeof *tile);
    for (size_t i = 0; i < TILE; i++)
        for (size_t j = 0; j < TILE; j++)
            to[i * to_pitch + j] = tile[j][i];
}

/* The usual case, a MatMul's weights, is a transposed matrix. */
static void gather_matrix(const float *from, const size_t *steps, size_t rows, size_t columns,
                          float *restrict to)
{
    const size_t tiled_rows = steps[0] == 1 ? rows / TILE * TILE : 0;
    const size_t tiled_columns = columns / TILE * TILE;
    for (size_t top = 0; top < tiled_rows; top += TILE)
        for (size_t left = 0; left < tiled_columns; left += TILE)
            transpose_tile(from + top + left * steps[1], steps[1], to + top * columns + left,
                           columns);
    for (size_t i = 0; i < rows; i++)
        for (size_t j = i < tiled_rows ? tiled_columns : 0; j < columns; j++)
            to[i * columns + j] = from[i * steps[0] + j * steps[1]];
}

static void gather(const lw_stored_weights *stored, const float *from, float *to)
{
    const lw_shape *shape = &stored->tensor.shape;
    const int outer = shape->rank - 2;
    const size_t size = lw_shape_span(shape, outer, shape->rank);
    for (size_t matrix = 0; matrix < lw_shape_span(shape, 0, outer); matrix++) {
        size_t at = 0;
        size_t rest = matrix;
        for (int axis = outer - 1; axis >= 0; rest /= (size_t)shape->dims[axis--])
            at += rest % (size_t)shape->dims[axis] * stored->steps[axis];
        gather_matrix(from + at, stored->steps + outer, (size_t)shape->dims[outer],
                      (size_t)shape->dims[outer + 1], to + matrix * size);
    }
}

static bool is_row_major(const lw_stored_weights *stored)
{
    size_t steps[LW_MAX_RANK] = {0};
    lw_shape_strides(&stored->tensor.shape, steps);
    return memcmp(steps, stored->steps, (size_t)stored->tensor.shape.rank * sizeof *steps) == 0;
}

/* In the stored order. */
static lw_status read_floats(const lw_stored_weights *stored, float *to, lw_pool *temporary,
                             lw_error *err)
{
    const lw_tensor *tensor = &stored->tensor;
    const size_t bytes = lw_tensor_bytes(tensor);
    const void *from = tensor->data;
    if (stored->file) {
        void *room = tensor->dtype == LW_F32 ? to : lw_pool_alloc(temporary, bytes, 1);
        if (!room)
            return lw_out_of_memory(err);
        LW_TRY(lw_mapping_read(stored->file, from, bytes, room, err));
        from = room;
    }
    if (from != to)
        lw_convert(tensor->dtype, from, lw_shape_count(&tensor->shape), LW_F32, to);
    return LW_OK;
}

static lw_status load(const lw_stored_weights *stored, float *weights, lw_pool *temporary,
                      lw_error *err)
{
    const size_t count = lw_shape_count(&stored->tensor.shape);
    float *floats =
        is_row_major(stored) ? weights : lw_pool_alloc(temporary, count, sizeof *floats);
    if (!floats)
        return lw_out_of_memory(err);
    LW_TRY(read_floats(stored, floats, temporary, err));
    if (floats != weights)
        gather(stored, floats, weights);
    const size_t filters = (size_t)stored->tensor.shape.dims[0];
    for (size_t filter = 0, size = count / filters; stored->scales && filter < filters; filter++) {
        const float scale = stored->scales[filter];
        for (size_t i = filter * size; i < (filter + 1) * size; i++)
            weights[i] *= scale;
    }
    return LW_OK;
}

lw_status lw_load_weights(lw_op *op, lw_pool *pool, lw_error *err)
{
    if (op->kind != LW_OP_CONV || op->conv.weights)
        return LW_OK;
    const lw_stored_weights *stored = op->conv.stored;
    const size_t count = lw_shape_count(&stored->tensor.shape);
    if (count == 0 || (!stored->file && !stored->scales && stored->tensor.dtype == LW_F32 &&
                       is_row_major(stored))) {
        op->conv.weights = stored->tensor.data;
        return LW_OK;
    }
    float *weights = lw_pool_alloc(pool, count, sizeof *weights);
    lw_pool temporary = {0};
    const lw_status status =
        weights ? load(stored, weights, &temporary, err) : lw_out_of_memory(err);
    lw_pool_release(&temporary);
    op->conv.weights = status == LW_OK ? weights : NULL;
    return status;
}

/* In a file, only the same bytes count as equal. */
static bool are_stored_alike(const lw_stored_weights *a, const lw_stored_weights *b)
{
    const lw_tensor *x = &a->tensor;
    const lw_tensor *y = &b->tensor;
    return x->dtype == y->dtype && lw_shape_equal(&x->shape, &y->shape) &&
           memcmp(a->steps, b->steps, sizeof a->steps) == 0 &&
           lw_same_bytes(a->scales, b->scales, (size_t)x->shape.dims[0] * sizeof(float)) &&
           (a->file || b->file ? x->data == y->data
                               : lw_same_bytes(x->data, y->data, lw_tensor_bytes(x)));
}

bool lw_have_same_filters(const lw_op *a, const lw_op *b)
{
    const lw_conv *x = &a->conv;
    const lw_conv *y = &b->conv;
    return x->filters == y->filters && x->channels == y->channels && x->groups == y->groups &&
           x->rows.size == y->rows.size && x->columns.size == y->columns.size &&
           lw_same_bytes(x->bias, y->bias, x->filters * sizeof(float)) &&
           lw_same_bytes(x->weights, y->weights, lw_conv_weight_count(a) * sizeof(float)) &&
           (x->weights || x->stored == y->stored || are_stored_alike(x->stored, y->stored));
}

uint64_t lw_hash_filters(const lw_op *op)
{
    const lw_stored_weights *stored = op->conv.weights ? NULL : op->conv.stored;
    if (stored && stored->file)
        return lw_hash_bytes(LW_HASH_START, &stored->tensor.data, sizeof(void *));
    const size_t count = lw_conv_weight_count(op);
    const size_t size = stored ? lw_dtype_size(stored->tensor.dtype) : sizeof(float);
    const char *data = stored ? stored->tensor.data : (const void *)op->conv.weights;
    assert(data);
    uint64_t hash = LW_HASH_START + count;
    for (size_t i = 0; i < count; i += count / 16 + 1)
        hash = lw_hash_bytes(hash, data + i * size, size);
    return hash;
}

/* Weights that cannot be loaded are not within any limit. Packing them reports why. */
bool lw_weights_are_within(const lw_op *op, float limit)
{
    const size_t count = lw_conv_weight_count(op);
    const float scale = lw_tap_scale(&op->knobs);
    lw_pool pool = {0};
    lw_op loaded = *op;
    const bool is_loaded = lw_load_weights(&loaded, &pool, NULL) == LW_OK;
    unsigned beyond = 0;
    for (size_t i = 0; is_loaded && i < count; i++)
        beyond |= !(fabsf(loaded.conv.weights[i]) * scale <= limit);
    lw_pool_release(&pool);
    return is_loaded && !beyond;
}
