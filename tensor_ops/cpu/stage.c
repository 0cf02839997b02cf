#include "tensor_ops/cpu/stage.h"

#include <math.h>

static lw_image image_of(const lw_shape *shape)
{
    return (lw_image){(size_t)shape->dims[1], (size_t)shape->dims[2], (size_t)shape->dims[3]};
}

void lw_stage_drop_activation(lw_stage *stage)
{
    stage->low = -INFINITY;
    stage->high = INFINITY;
    stage->after = (lw_activation){LW_IDENTITY, 0, 0};
}

void *lw_stage_create(lw_pool *pool, size_t size, const lw_isa *isa, const lw_op *op)
{
    lw_stage *stage = lw_pool_alloc(pool, 1, size);
    if (!stage)
        return NULL;
    stage->isa = isa;
    stage->in = image_of(op->kind == LW_OP_JOIN ? &op->output.shape : &op->inputs[0].shape);
    stage->out = image_of(&op->output.shape);
    stage->row_multiple = 1;
    stage->levels = op->kind == LW_OP_CONV ? op->conv.input_levels : (lw_levels){0};
    stage->band = lw_ceil_div((size_t)16 << 10, lw_row_values(&stage->out));
    lw_stage_drop_activation(stage);
    if (op->activation.function == LW_CLAMP) {
        stage->low = op->activation.a;
        stage->high = op->activation.b;
    } else {
        stage->after = op->activation;
    }
    return stage;
}

void lw_window_reads(const lw_window *window, size_t extent, size_t from, size_t to, size_t *first,
                     size_t *last)
{
    const int64_t final_tap = lw_window_start(window, to) + lw_window_span(window) - 1;
    *first = (size_t)lw_clamp(lw_window_start(window, from), 0, (int64_t)extent - 1);
    *last = (size_t)lw_clamp(final_tap, 0, (int64_t)extent - 1);
}

lw_operand lw_stored_output(const lw_op *op)
{
    const lw_activation *last = &op->activation;
    if (last->function != LW_QUANTISE || isnan(last->b))
        return op->output;
    return (lw_operand){LW_U8, op->output.shape, NULL, LW_BYTE_LEVELS, {last->a, last->b}};
}

lw_range lw_input_range(const lw_stage *stage, const lw_stage_job *job, size_t index)
{
    const lw_image *in = &stage->in;
    lw_range_cache *cache = job->cache;
    if (stage->levels.scale > 0 && !isnan(stage->levels.low))
        return (lw_range){stage->levels.scale * stage->levels.low,
                          stage->levels.scale *
                              LW_MAX(-stage->levels.low, stage->levels.low + UINT8_MAX)};
    assert(job->input.first == 0 && job->input.quantisation != LW_BYTE_LEVELS);
    if (cache->image != index) {
        cache->image = index;
        cache->range = stage->isa->range(lw_float_row(job->input, in, index * in->height),
                                         in->height * lw_row_values(in));
    }
    return cache->range;
}

lw_range lw_input_row_range(const lw_stage *stage, const lw_stage_job *job, size_t index, int64_t y)
{
    const lw_image *in = &stage->in;
    if (stage->levels.scale > 0 && !isnan(stage->levels.low))
        return lw_input_range(stage, job, index);
    if (y < 0 || y >= (int64_t)in->height)
        return (lw_range){0, 0};
    assert(job->input.quantisation != LW_BYTE_LEVELS);
    return stage->isa->range(lw_float_row(job->input, in, index * in->height + (size_t)y),
                             lw_row_values(in));
}

lw_quantiser lw_quantiser_for(float magnitude, float top)
{
    if (!isfinite(magnitude))
        return (lw_quantiser){0, 0, NAN};
    if (magnitude < 1e-30F)
        return (lw_quantiser){0, 0, 0};
    return (lw_quantiser){top / magnitude, 0, magnitude / top};
}

void lw_cpu_reformat(const lw_backend *self, const lw_operand *narrowed, bool widens,
                     const void *from, void *to)
{
    const lw_isa *isa = ((const lw_cpu_backend *)self)->isa;
    const size_t count = lw_shape_count(&narrowed->shape);
    const lw_levels levels = narrowed->levels;
    if (widens)
        isa->convert((lw_source){from, levels.scale, LW_BYTE_LEVELS, levels.low}, count, 0, LW_FP32,
                     to);
    else
        lw_store_levels(isa, levels, from, count, to);
}
