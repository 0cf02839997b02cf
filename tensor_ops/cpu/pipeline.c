/*
 * Runs convolutions and pools as a chain of stages, a band of rows at a time. A small sliding
 * buffer between two stages keeps that tensor in cache. No result depends on the band or the thread
 * that computes it.
 */
#include <stdio.h>
#include <string.h>

#include "base/timing.h"
#include "tensor_ops/cpu/bind.h"
#include "tensor_ops/cpu/stage.h"

/* A perforated convolution has two stages, and one more may dequantise its input. */
#define MOST_STAGES (3 * LW_MAX_FUSED)

/* The size limit of a sliding buffer, unless one band needs more. */
#define BUFFER_BYTES ((size_t)128 << 10)

/* A larger input cannot be in L2, beside the output. */
#define CACHED_BYTES ((size_t)512 << 10)

typedef struct stage_slot {
    lw_stage *stage;
    size_t op;       /* its index in the request */
    size_t residual; /* its index in the call's inputs; 0 if none */
    size_t band;     /* jobs have this many rows, or the few more that alignment adds */
    size_t buffer;   /* the offset of its output buffer in the scratch */
    lw_rows output;  /* how that is stored; without data */
} stage_slot;

typedef struct pipeline {
    lw_kernel base;
    size_t images; /* in a unit */
    size_t count;
    stage_slot slots[MOST_STAGES];
    lw_rows inputs[LW_MOST_JOINED + LW_MAX_FUSED]; /* how the call's are stored; without data */
    size_t unquantised_output, dequantised_residual, stage_scratch; /* offsets in the scratch */
} pipeline;

/* One worker's progress. */
typedef struct worker {
    const pipeline *chain;
    const lw_call *call;
    char *scratch;
    size_t first_channel, end_channel;
    struct {
        size_t first, end;
    } held[MOST_STAGES]; /* the rows in each stage's buffer */
    lw_range_cache cache;
} worker;

static size_t align_down(const lw_stage *stage, size_t row)
{
    return stage->row_multiple == 1 ? row : row - row % stage->out.height % stage->row_multiple;
}

static size_t align_up(const lw_stage *stage, size_t row)
{
    if (stage->row_multiple == 1)
        return row;
    const size_t y = row % stage->out.height;
    return row - y + LW_MIN(lw_round_up(y, stage->row_multiple), stage->out.height);
}

/* The rows that `producer` must give for `consumer`'s rows `first` to `end` - 1. */
static void rows_needed(const lw_stage *producer, const lw_stage *consumer, size_t *first,
                        size_t *end)
{
    const size_t height = consumer->out.height;
    size_t top = 0;
    size_t bottom = 0;
    size_t unused = 0;
    consumer->reads(consumer, *first % height, &top, &unused);
    consumer->reads(consumer, (*end - 1) % height, &unused, &bottom);
    *first = align_down(producer, *first / height * consumer->in.height + top);
    *end = align_up(producer, (*end - 1) / height * consumer->in.height + bottom + 1);
}

static lw_rows input_rows(const worker *w, size_t input)
{
    lw_rows rows = w->chain->inputs[input];
    rows.data = w->call->inputs[input];
    return rows;
}

static size_t row_bytes_of(const stage_slot *slot)
{
    return lw_row_values(&slot->stage->out) * (slot->output.quantisation ? 1 : sizeof(float));
}

/* Whether the pipeline turns the stage's floats into bytes. */
static bool quantises_output(const stage_slot *slot)
{
    return slot->output.quantisation && !slot->stage->writes_levels;
}

static void find_residual(const worker *w, const stage_slot *slot, lw_stage_job *job)
{
    const lw_stage *stage = slot->stage;
    const lw_source rows =
        lw_row_source(input_rows(w, slot->residual), &stage->out, 0, job->first_row, 0, 1);
    if (!rows.quantisation) {
        job->residual = rows.values;
    } else if (stage->writes_levels) {
        job->residual_levels = rows.values;
    } else {
        float *dequantised = (float *)(w->scratch + w->chain->dequantised_residual);
        stage->isa->convert(rows, (job->end_row - job->first_row) * lw_row_values(&stage->out), 0,
                            LW_FP32, dequantised);
        job->residual = dequantised;
    }
}

static void run_job(worker *w, size_t index, lw_rows input, size_t first, size_t end, void *output)
{
    const stage_slot *slot = &w->chain->slots[index];
    const lw_stage *stage = slot->stage;
    /* Only the first worker is timed, which is enough to apportion the kernel's time. */
    const bool timed = w->call->op_seconds && w->scratch == w->call->scratch;
    const double start = timed ? lw_now() : 0;
    const size_t rows = w->call->units * w->chain->images * stage->in.height;
    const bool streams =
        index == 0 && rows * lw_row_values(&stage->in) * sizeof(float) > CACHED_BYTES;
    lw_stage_job job = {
        .input = input,
        .parts = w->call->inputs,
        .first_row = first,
        .end_row = end,
        .first_channel = w->first_channel,
        .end_channel = LW_MIN(w->end_channel, stage->out.channels),
        .scratch = w->scratch + w->chain->stage_scratch,
        .cache = &w->cache,
        .streamed_rows = streams ? rows : 0,
        .next_weights = index + 1 == w->chain->count ? w->call->next_weights : NULL,
    };
    if (stage->writes_levels)
        job.levels = output;
    else
        job.output = quantises_output(slot) ? w->scratch + w->chain->unquantised_output : output;
    if (slot->residual)
        find_residual(w, slot, &job);
    stage->run(stage, &job);
    const size_t count = (end - first) * lw_row_values(&stage->out);
    /* Storing bytes rounds and saturates, which is all that their activation would do. */
    if (quantises_output(slot))
        lw_store_levels(stage->isa, slot->output.levels, job.output, count, output);
    else if (!slot->output.quantisation && stage->after.function != LW_IDENTITY)
        stage->isa->activate(&stage->after, job.output, count, job.output);
    if (timed)
        w->call->op_seconds[slot->op] += lw_now() - start;
}

/* Makes room for a stage's rows `first` to `end` - 1, and returns the first that is missing. */
static size_t slide_buffer(worker *w, size_t index, size_t first, size_t end)
{
    const stage_slot *slot = &w->chain->slots[index];
    const size_t row_bytes = row_bytes_of(slot);
    char *buffer = w->scratch + slot->buffer;
    const size_t missing = LW_MAX(w->held[index].end, first);
    if (missing > first)
        memmove(buffer, buffer + (first - w->held[index].first) * row_bytes,
                (missing - first) * row_bytes);
    w->held[index].first = first;
    w->held[index].end = LW_MAX(end, missing);
    return missing;
}

/* Each band pulls what it needs from the stage before. */
// NOLINTNEXTLINE(misc-no-recursion): at most MOST_STAGES deep
static void produce(worker *w, size_t index, size_t first, size_t end, char *output)
{
    const stage_slot *slot = &w->chain->slots[index];
    while (first < end) {
        const size_t stop =
            LW_MIN(align_up(slot->stage, first + lw_even_block(end - first, slot->band)), end);
        lw_rows input = input_rows(w, 0);
        if (index > 0) {
            size_t from = first;
            size_t to = stop;
            rows_needed(slot[-1].stage, slot->stage, &from, &to);
            const size_t missing = slide_buffer(w, index - 1, from, to);
            char *buffer = w->scratch + slot[-1].buffer;
            produce(w, index - 1, missing, to, buffer + (missing - from) * row_bytes_of(&slot[-1]));
            input = slot[-1].output;
            input.data = buffer;
            input.first = from;
        }
        run_job(w, index, input, first, stop, output);
        output += (stop - first) * row_bytes_of(slot);
        first = stop;
    }
}

/* How a call is shared out: a task for each range of rows and part of the channels. */
typedef struct split {
    size_t row_ranges, channel_parts;
} split;

static split choose_split(const pipeline *chain, const lw_call *call)
{
    const stage_slot *last = &chain->slots[chain->count - 1];
    const lw_stage *stage = last->stage;
    const size_t workers = lw_cpu_workers(&chain->base, call);
    const size_t rows = call->units * chain->images * stage->out.height;
    const size_t bands = lw_ceil_div(rows, last->band);
    /*
     * Workers that share out rows each fetch all the weights. Those that share out channels each
     * convert all the input, much of it from another's cache, which costs more for each byte.
     */
    const size_t fewest_pixels = 20;
    const size_t remote_cost = 16;
    const size_t input_bytes = rows / stage->out.height * stage->in.height *
                               lw_row_values(&stage->in) *
                               (chain->inputs->quantisation ? 1 : sizeof(float));
    const bool rows_suffice = stage->weight_bytes / remote_cost <= input_bytes &&
                              rows / workers * stage->out.width >= fewest_pixels;
    if (bands < workers && !rows_suffice && chain->count == 1 && stage->channel_step &&
        (stage->writes_levels || stage->after.function == LW_IDENTITY) &&
        stage->out.channels >= stage->out.width * 4) {
        const size_t parts =
            LW_MIN(workers / bands, lw_ceil_div(stage->out.channels, stage->channel_step));
        return (split){workers / parts, parts};
    }
    /* Extra tasks balance unequal cores, but in a chain each task would recompute its halo rows. */
    const size_t each =
        workers > 1 && chain->count == 1 ? LW_MIN(LW_MAX(bands / workers, 1), 4) : 1;
    return (split){workers * each, 1};
}

static void run_task(const lw_kernel *self, const lw_call *call, size_t task, size_t end_task,
                     char *scratch)
{
    (void)end_task;
    const pipeline *chain = (const pipeline *)self;
    const lw_stage *last = chain->slots[chain->count - 1].stage;
    const split shares = choose_split(chain, call);
    worker w = {
        .chain = chain, .call = call, .end_channel = SIZE_MAX, .cache = {.image = SIZE_MAX}};
    w.scratch = scratch;
    if (shares.channel_parts > 1) {
        const size_t width = last->channel_step;
        const size_t panels = lw_ceil_div(last->out.channels, width);
        const size_t part = task % shares.channel_parts;
        w.first_channel = panels * part / shares.channel_parts * width;
        w.end_channel = panels * (part + 1) / shares.channel_parts * width;
    }
    const size_t rows = call->units * chain->images * last->out.height;
    const size_t range = task / shares.channel_parts;
    const size_t first = align_up(last, rows * range / shares.row_ranges);
    const size_t end = align_up(last, rows * (range + 1) / shares.row_ranges);
    produce(&w, chain->count - 1, first, end,
            (char *)call->output + first * row_bytes_of(&chain->slots[chain->count - 1]));
}

static void run(const lw_kernel *self, const lw_call *call)
{
    const split shares = choose_split((const pipeline *)self, call);
    const size_t tasks = shares.row_ranges * shares.channel_parts;
    lw_cpu_run_ranges(self, call, tasks, tasks, run_task);
}

static size_t most_job_rows(const stage_slot *slot)
{
    return slot->band + slot->stage->row_multiple - 1;
}

/* The most rows that any job of this stage needs from the stage before it. */
static size_t most_needed_rows(const stage_slot *slot)
{
    size_t most = 0;
    for (size_t y = 0; y < slot->stage->out.height; y++) {
        size_t first = y;
        size_t end = y + most_job_rows(slot);
        rows_needed(slot[-1].stage, slot->stage, &first, &end);
        most = LW_MAX(most, end - first);
    }
    return most;
}

static size_t room_for(size_t rows, size_t row_bytes)
{
    return lw_round_up(lw_size_mul(rows, row_bytes), LW_CACHE_LINE);
}

static void lay_out_scratch(pipeline *chain, size_t batch)
{
    size_t used = 0;
    size_t output_bytes = 0;
    size_t residual_bytes = 0;
    size_t stage_bytes = 0;
    for (size_t i = 0; i < chain->count; i++) {
        stage_slot *slot = &chain->slots[i];
        const lw_stage *stage = slot->stage;
        slot->band = LW_MIN(stage->band, lw_size_mul(batch, chain->images * stage->out.height));
        if (i > 0) {
            /* Ask for a band that suits the stage before, as far as the buffer allows. */
            const size_t suited = slot[-1].band * stage->out.height / stage->in.height;
            const size_t buffered =
                LW_MAX(BUFFER_BYTES / room_for(1, row_bytes_of(&slot[-1])), slot[-1].band);
            slot->band = LW_MAX(
                LW_MIN(LW_MAX(slot->band, suited), buffered * stage->out.height / stage->in.height),
                1);
            slot[-1].buffer = used;
            used = lw_size_add(used, room_for(most_needed_rows(slot), row_bytes_of(&slot[-1])));
        }
        const size_t floats =
            room_for(most_job_rows(slot), lw_row_values(&stage->out) * sizeof(float));
        if (quantises_output(slot))
            output_bytes = LW_MAX(output_bytes, floats);
        if (slot->residual && chain->inputs[slot->residual].quantisation && !stage->writes_levels)
            residual_bytes = LW_MAX(residual_bytes, floats);
        if (stage->scratch_bytes)
            stage_bytes = LW_MAX(stage_bytes, stage->scratch_bytes(stage, most_job_rows(slot)));
    }
    chain->unquantised_output = used;
    chain->dequantised_residual = lw_size_add(used, output_bytes);
    chain->stage_scratch = lw_size_add(chain->dequantised_residual, residual_bytes);
    chain->base.scratch_bytes = lw_size_add(chain->stage_scratch, stage_bytes);
}

static bool add_stage(pipeline *chain, lw_stage *stage, size_t op)
{
    if (!stage)
        return false;
    chain->slots[chain->count++] = (stage_slot){.stage = stage, .op = op};
    chain->base.unit_cost += stage->image_cost * (double)chain->images;
    chain->base.call_cost += stage->call_cost;
    if (!chain->base.first_weights)
        chain->base.first_weights = stage->first_weights;
    return true;
}

static lw_rows form_of(const lw_operand *operand)
{
    return (lw_rows){.quantisation = operand->quantisation, .levels = operand->levels};
}

/* The ops are told how their operands are stored, so `op` may differ from the request's. */
static bool add_op(pipeline *chain, const lw_isa *isa, const lw_kernel_request *request,
                   size_t index, const lw_op *op)
{
    static lw_stage_fn *const stages[] = {[LW_BY_KERNEL] = lw_pooling_stage,
                                          [LW_BY_DIRECT] = lw_direct_stage,
                                          [LW_BY_DEPTHWISE] = lw_depthwise_stage,
                                          [LW_BY_WINOGRAD] = lw_winograd_stage};
    const lw_algorithm algorithm = request->choices[index].algorithm;
    const bool is_elementwise = op->kind != LW_OP_CONV && op->kind != LW_OP_POOL;
    lw_pool *pool = &chain->base.pool;
    assert((op->kind == LW_OP_CONV) == (request->weights[index] != NULL));
    lw_stage *stage = (op->kind == LW_OP_JOIN ? lw_join_stage
                       : is_elementwise       ? lw_elementwise_stage
                                              : stages[algorithm])(
        pool, isa, op, (const lw_filters *)request->weights[index]);
    if (!stage)
        return false;
    if (op->inputs->quantisation && !stage->reads_levels &&
        !add_stage(chain, lw_dequantising_stage(pool, stage), index))
        return false;
    add_stage(chain, stage, index);
    snprintf(chain->base.method[index], sizeof chain->base.method[index], "%s%s", stage->method,
             index > 0 ? ", fused" : "");
    if (lw_perforated_axis(&op->knobs)) {
        lw_stage_drop_activation(stage);
        if (!add_stage(chain, lw_interpolation_stage(pool, stage, op), index))
            return false;
    }
    chain->slots[chain->count - 1].output = form_of(&op->output);
    return true;
}

bool lw_bind_pipeline(const lw_cpu_backend *cpu, const lw_kernel_request *request, lw_kernel **out)
{
    assert(request->op_count >= 1 && request->batch >= 1);
    pipeline *chain = lw_kernel_create(request, sizeof *chain);
    *out = (lw_kernel *)chain;
    if (!chain)
        return false;
    chain->base.run = run;
    chain->base.unit_cost = 0;
    chain->images = (size_t)request->ops->output.shape.dims[0];
    chain->inputs[0] = form_of(request->ops->inputs);
    for (size_t i = 0, inputs = 1; i < request->op_count; i++) {
        lw_op op = request->ops[i];
        lw_operand operands[2];
        if (i > 0) {
            assert(op.input_count <= LW_COUNT(operands));
            assert(lw_shape_equal(&op.inputs->shape, &request->ops[i - 1].output.shape));
            op.inputs = memcpy(operands, op.inputs, op.input_count * sizeof *operands);
            *operands = lw_stored_output(&request->ops[i - 1]);
        }
        if (i + 1 < request->op_count)
            op.output = lw_stored_output(&op);
        if (!add_op(chain, cpu->isa, request, i, &op))
            return false;
        if (request->ops[i].kind == LW_OP_JOIN) {
            inputs = request->ops[i].input_count;
        } else if (request->ops[i].input_count > 1) {
            chain->inputs[inputs] = form_of(&request->ops[i].inputs[1]);
            chain->slots[chain->count - 1].residual = inputs++;
        }
    }
    const stage_slot *last = &chain->slots[chain->count - 1];
    const lw_op *last_op = &request->ops[request->op_count - 1];
    if (last_op->kind == LW_OP_CONV && !lw_perforated_axis(&last_op->knobs) &&
        !last->output.quantisation && !chain->inputs[last->residual].quantisation)
        chain->base.addend = last->residual;
    lay_out_scratch(chain, request->batch);
    return true;
}
