/* A concat as the first stage of a pipeline, so that its result never leaves the cache. */
#include <stdio.h>
#include <string.h>

#include "tensor_ops/cpu/stage.h"

typedef struct join_stage {
    lw_stage stage;
    const lw_image_part *parts;
    const lw_operand *inputs;
    size_t count;
} join_stage;

/* `row` starts the part's row in its input, and `to` is its first channel in the output. */
static void copy_floats(const lw_image *out, const lw_image_part *part, const float *row, float *to)
{
    enum { RUN = 16 }; /* copies of a constant size are inlined */
    const size_t in_runs = part->channel_step == 1 ? part->channels / RUN * RUN : 0;
    for (size_t x = 0; in_runs > 0 && x < out->width; x++)
        for (size_t c = 0; c < in_runs; c += RUN)
            memcpy(to + x * out->channels + c, row + part->columns[x] + c, RUN * sizeof *to);
    for (size_t c = in_runs; c < part->channels; c++) {
        const float *plane = row + c * part->channel_step;
        for (size_t x = 0; x < out->width; x++)
            to[x * out->channels + c] = plane[part->columns[x]];
    }
}

static void copy_bytes(const lw_stage *stage, const lw_image_part *part, lw_levels levels,
                       const uint8_t *row, float *to)
{
    const size_t run = part->channel_step == 1 ? part->channels : 1;
    for (size_t x = 0; x < stage->out.width; x++)
        for (size_t c = 0; c < part->channels; c += run)
            stage->isa->convert((lw_source){row + part->columns[x] + c * part->channel_step,
                                            levels.scale, LW_BYTE_LEVELS, levels.low},
                                run, 0, LW_FP32, to + x * stage->out.channels + c);
}

static void run(const lw_stage *self, const lw_stage_job *job)
{
    const join_stage *join = (const join_stage *)self;
    for (size_t row = job->first_row; row < job->end_row; row++) {
        float *to = job->output + (row - job->first_row) * lw_row_values(&self->out);
        for (size_t i = 0; i < join->count; to += join->parts[i++].channels) {
            const lw_operand *input = &join->inputs[i];
            const size_t at = row / self->out.height * (size_t)input->shape.dims[1] +
                              join->parts[i].rows[row % self->out.height];
            if (input->quantisation == LW_BYTE_LEVELS)
                copy_bytes(self, &join->parts[i], input->levels,
                           (const uint8_t *)job->parts[i] + at, to);
            else
                copy_floats(&self->out, &join->parts[i], (const float *)job->parts[i] + at, to);
        }
    }
}

lw_stage *lw_join_stage(lw_pool *pool, const lw_isa *isa, const lw_op *op,
                        const lw_filters *filters)
{
    (void)filters;
    join_stage *join = lw_stage_create(pool, sizeof *join, isa, op);
    if (!join)
        return NULL;
    lw_stage *stage = &join->stage;
    join->parts = op->joining.parts;
    join->inputs = op->inputs;
    join->count = op->input_count;
    stage->run = run;
    stage->reads_levels = true;
    stage->image_cost = (double)(stage->out.height * lw_row_values(&stage->out)) / 3;
    snprintf(stage->method, sizeof stage->method, "join");
    return stage;
}
