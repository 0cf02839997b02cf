/* The second stage of perforation: interpolate the missing outputs, add the residual and clamp. */
#include "tensor_ops/cpu/stage.h"

typedef struct interpolation {
    lw_stage stage;
    bool along_rows;
    /* For each output, the two computed rows or columns to average. They are equal for a copy. */
    lw_index_pair *sources;
} interpolation;

static void reads(const lw_stage *self, size_t row, size_t *first, size_t *last)
{
    const interpolation *stage = (const interpolation *)self;
    *first = stage->along_rows ? stage->sources[row].first : row;
    *last = stage->along_rows ? stage->sources[row].second : row;
}

static void run(const lw_stage *self, const lw_stage_job *job)
{
    const interpolation *stage = (const interpolation *)self;
    const size_t values = lw_row_values(&self->out);
    for (size_t row = job->first_row; row < job->end_row; row++) {
        const size_t y = row % self->out.height;
        const size_t top = row / self->out.height * self->in.height;
        const size_t at = (row - job->first_row) * values;
        const lw_epilogue epilogue = {NULL, job->residual ? job->residual + at : NULL, self->low,
                                      self->high};
        if (stage->along_rows) {
            const lw_index_pair rows = stage->sources[y];
            self->isa->gather_means(lw_float_row(job->input, &self->in, top + rows.first),
                                    &(lw_index_pair){0, rows.second - rows.first}, 1, values,
                                    &epilogue, job->output + at);
        } else {
            self->isa->gather_means(lw_float_row(job->input, &self->in, top + y), stage->sources,
                                    self->out.width, self->out.channels, &epilogue,
                                    job->output + at);
        }
    }
}

lw_stage *lw_interpolation_stage(lw_pool *pool, const lw_stage *convolution, const lw_op *op)
{
    interpolation *stage = lw_stage_create(pool, sizeof *stage, convolution->isa, op);
    if (!stage)
        return NULL;
    lw_stage *base = &stage->stage;
    stage->along_rows = op->knobs.subsampling == LW_PERFORATE_ROWS;
    const size_t extent = stage->along_rows ? base->out.height : base->out.width;
    stage->sources = lw_pool_alloc(pool, extent, sizeof *stage->sources);
    if (!stage->sources)
        return NULL;
    const bool has_gaps =
        extent > (stage->along_rows ? convolution->out.height : convolution->out.width);
    for (size_t i = 0, at = 0; i < extent; i++) {
        const bool is_missing = lw_is_perforated(&op->knobs, i, extent);
        const size_t next = at + !(is_missing && has_gaps);
        stage->sources[i] =
            is_missing ? (lw_index_pair){i > 0 ? at - 1 : next, i + 1 < extent ? next : at - 1}
                       : (lw_index_pair){at, at};
        at = next;
    }
    base->run = run;
    base->reads = reads;
    base->in = convolution->out;
    base->band = convolution->band * base->out.height / convolution->out.height;
    base->image_cost = (double)(base->out.height * lw_row_values(&base->out)) / 4;
    return base;
}
