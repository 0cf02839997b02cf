/* Pipeline stages for elementwise ops: arithmetic, lookups and dequantising. */
#include <stdio.h>

#include "tensor_ops/cpu/stage.h"

typedef struct elementwise_stage {
    lw_stage stage;
    lw_arithmetic arithmetic;
    lw_levels levels, residual_levels, output_levels;
    /* A lookup's results, by the byte that stores each level. */
    const float *table;
    const uint8_t *level_table;
} elementwise_stage;

static void reads(const lw_stage *self, size_t row, size_t *first, size_t *last)
{
    (void)self;
    *first = *last = row;
}

/* The pipeline applies the activation. A second operand comes as the residual. */
static void run(const lw_stage *self, const lw_stage_job *job)
{
    const size_t count = (job->end_row - job->first_row) * lw_row_values(&self->out);
    const lw_source input = lw_row_source(job->input, &self->in, 0, job->first_row, 0, 1);
    const bool converts = input.quantisation || !job->residual;
    if (converts)
        self->isa->convert(input, count, 0, LW_FP32, job->output);
    if (job->residual)
        self->isa->arithmetic(((const elementwise_stage *)self)->arithmetic,
                              (lw_values){converts ? job->output : input.values, 1},
                              (lw_values){job->residual, 1}, count, job->output);
}

static void add_levels(const lw_stage *self, const lw_stage_job *job)
{
    const elementwise_stage *e = (const elementwise_stage *)self;
    const float gain = 1 / e->output_levels.scale;
    self->isa->add_levels(lw_row_source(job->input, &self->in, 0, job->first_row, 0, gain),
                          (lw_source){job->residual_levels, gain * e->residual_levels.scale,
                                      LW_BYTE_LEVELS, e->residual_levels.low},
                          (job->end_row - job->first_row) * lw_row_values(&self->out),
                          lw_zero_level(self->isa, e->output_levels), job->levels);
}

static void look_up(const lw_stage *self, const lw_stage_job *job)
{
    const elementwise_stage *e = (const elementwise_stage *)self;
    const size_t count = (job->end_row - job->first_row) * lw_row_values(&self->out);
    const lw_source input = lw_row_source(job->input, &self->in, 0, job->first_row, 0, 1);
    if (!input.quantisation)
        lw_store_levels(self->isa, e->levels, input.values, count, job->scratch);
    const uint8_t *bytes = input.quantisation ? input.values : job->scratch;
    if (self->writes_levels) {
        self->isa->look_up(e->level_table, bytes, count, job->levels);
        return;
    }
    const float *table = e->table;
    float *restrict output = job->output;
    LW_UNROLL
    for (size_t i = 0; i < count; i++)
        output[i] = table[bytes[i]];
}

static size_t byte_for_each_value(const lw_stage *self, size_t rows)
{
    return lw_size_mul(rows, lw_row_values(&self->out));
}

static lw_stage *complete(lw_stage *stage)
{
    const size_t cached_values = 4096;
    stage->run = run;
    stage->reads = reads;
    stage->reads_levels = true;
    stage->band = lw_ceil_div(cached_values, lw_row_values(&stage->out));
    stage->image_cost = (double)(stage->out.height * lw_row_values(&stage->out)) / 3;
    return stage;
}

static bool set_up_lookup(lw_pool *pool, elementwise_stage *e, const lw_op *op)
{
    enum { ENTRIES = UINT8_MAX + 1 };
    lw_stage *stage = &e->stage;
    float *table = lw_pool_alloc(pool, ENTRIES, sizeof *table);
    uint8_t *level_table = lw_pool_alloc(pool, ENTRIES, sizeof *level_table);
    if (!table || !level_table)
        return false;
    for (int level = 0; level < ENTRIES; level++)
        table[(uint8_t)(level + stage->isa->int8_shift)] = op->lookup.table[level];
    stage->writes_levels = op->output.quantisation == LW_BYTE_LEVELS;
    if (stage->writes_levels)
        lw_store_levels(stage->isa, op->output.levels, table, ENTRIES, level_table);
    e->levels = op->lookup.levels;
    e->table = table;
    e->level_table = level_table;
    lw_stage_drop_activation(stage);
    stage->run = look_up;
    stage->scratch_bytes = byte_for_each_value;
    return true;
}

lw_stage *lw_elementwise_stage(lw_pool *pool, const lw_isa *isa, const lw_op *op,
                               const lw_filters *filters)
{
    (void)filters;
    elementwise_stage *e = lw_stage_create(pool, sizeof *e, isa, op);
    if (!e)
        return NULL;
    lw_stage *stage = complete(&e->stage);
    snprintf(stage->method, sizeof stage->method, "%s", lw_op_info_of(op)->name);
    if (op->kind == LW_OP_LOOKUP)
        return set_up_lookup(pool, e, op) ? stage : NULL;
    e->arithmetic = op->arithmetic;
    stage->writes_levels = op->kind == LW_OP_BINARY && op->arithmetic == LW_ADD &&
                           op->inputs[0].quantisation && op->inputs[1].quantisation &&
                           op->output.quantisation;
    if (stage->writes_levels) {
        e->residual_levels = op->inputs[1].levels;
        e->output_levels = op->output.levels;
        stage->run = add_levels;
    }
    return stage;
}

lw_stage *lw_dequantising_stage(lw_pool *pool, const lw_stage *reader)
{
    lw_stage *stage = lw_pool_alloc(pool, 1, sizeof(elementwise_stage));
    if (!stage)
        return NULL;
    *stage = (lw_stage){.isa = reader->isa, .in = reader->in, .out = reader->in, .row_multiple = 1};
    return complete(stage);
}
