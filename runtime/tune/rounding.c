/*
 * Babai's nearest plane, which is the method of GPTQ (Frantar et al.): each weight's rounding error
 * is passed on to the weights not yet rounded, as far as their inputs correlate with its own.
 */
#include "runtime/tune/rounding.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "runtime/variants/fit.h"
#include "sched/host_memory.h"

/* The op as it will run: without the channels that it drops. `inputs` is room for its operands. */
static lw_op narrowed(const lw_op *op, lw_operand *inputs)
{
    lw_op narrow = *op;
    narrow.conv.channels = lw_kept_channels(op, &op->knobs);
    narrow.input_count = 1;
    narrow.inputs = inputs;
    *inputs = op->inputs[0];
    inputs->shape.dims[3] = (int64_t)narrow.conv.channels;
    return narrow;
}

bool lw_rounds_weights(lw_rounder rounder, const lw_op *op)
{
    if (!rounder.backend || op->kind != LW_OP_CONV || op->conv.groups > 1 ||
        op->knobs.subsampling || op->conv.input_levels.scale > 0)
        return false;
    lw_operand input;
    const lw_op narrow = narrowed(op, &input);
    const lw_choice choice = rounder.backend->choose(rounder.backend, &narrow, rounder.batch);
    return choice.algorithm == LW_BY_DIRECT && choice.precision == LW_INT8 && !choice.is_rotated;
}

typedef struct rounding {
    lw_rounder rounder;
    const lw_algebra *algebra;
    lw_op op; /* its weights are `as_filters` */
    lw_matrix as_filters;
    lw_matrix rounded, errors, carried; /* [features, filters] */
    float *steps, *taken;
} rounding;

/* Leaves in `taken` the steps that the backend takes for these weights; zeros if it widens them. */
static bool ask_backend(const rounding *r, lw_matrix weights)
{
    const lw_backend *backend = r->rounder.backend;
    lw_weights *packed = NULL;
    lw_matrix_copy(lw_transposed(r->as_filters), weights);
    if (lw_backend_pack(backend, &r->op, backend->choose(backend, &r->op, r->rounder.batch),
                        &lw_host_allocator, &packed, NULL) != LW_OK)
        return false;
    for (size_t f = 0; f < weights.columns; f++)
        r->taken[f] = packed->steps ? packed->steps[f] : 0;
    lw_weights_destroy(packed);
    return true;
}

static void round_row(const rounding *r, lw_matrix weights, size_t row, float pivot)
{
    const float *exact = lw_entry(weights, row, 0);
    const float *carried = lw_entry(r->carried, row, 0);
    for (size_t f = 0; f < weights.columns; f++) {
        const float level = rintf((exact[f] + carried[f] / pivot) / r->steps[f]);
        const float value =
            r->steps[f] > 0 ? LW_MIN(LW_MAX(level, -INT8_MAX), INT8_MAX) * r->steps[f] : exact[f];
        *lw_entry(r->rounded, row, f) = value;
        *lw_entry(r->errors, row, f) = exact[f] - value;
    }
}

/* From the last row to the first. Errors reach the rows of earlier blocks by one product. */
static void round_part(const rounding *r, lw_matrix weights, const lw_design_part *part)
{
    const size_t block = 32;
    const size_t filters = weights.columns;
    const lw_matrix errors = lw_rows_of_part(r->errors, part);
    const lw_matrix carried = lw_rows_of_part(r->carried, part);
    for (size_t end = errors.rows, start = 0; end > 0; end = start) {
        start = end - LW_MIN(block, end);
        for (size_t i = end; i-- > start;) {
            round_row(r, weights, part->first + i, *lw_entry(part->factor, i, i));
            for (size_t j = start; j < i; j++)
                for (size_t f = 0; f < filters; f++)
                    *lw_entry(carried, j, f) +=
                        *lw_entry(part->factor, i, j) * *lw_entry(errors, i, f);
        }
        if (start > 0)
            lw_add_gemm(r->algebra, lw_block(carried, 0, 0, start, filters), 1,
                        lw_transposed(lw_block(part->factor, start, 0, end - start, start)),
                        lw_block(errors, start, 0, end - start, filters));
    }
}

/* On AVX2 the rounded weights may overflow a sum. Such a filter gets wider steps, and another try.
 */
static bool round_until_kept(const rounding *r, const lw_design *design, lw_matrix weights)
{
    const int most_tries = 8;
    if (!ask_backend(r, weights))
        return false;
    for (size_t f = 0; f < weights.columns; f++)
        r->steps[f] = 1.03F * r->taken[f];
    bool is_kept = false;
    for (int tries = 0; !is_kept && tries < most_tries; tries++) {
        memset(r->carried.data, 0, weights.rows * weights.columns * sizeof(float));
        for (size_t i = 0; i < design->part_count; i++)
            round_part(r, weights, &design->parts[i]);
        if (!ask_backend(r, r->rounded))
            return false;
        is_kept = true;
        for (size_t f = 0; f < weights.columns; f++) {
            if (fabsf(r->taken[f] - r->steps[f]) > 1e-5F * r->steps[f]) {
                r->steps[f] *= 1.05F;
                is_kept = false;
            }
        }
    }
    lw_matrix_copy(weights, r->rounded);
    return true;
}

bool lw_round_weights(lw_rounder rounder, const lw_algebra *algebra, const lw_op *op,
                      const lw_design *design, lw_matrix weights)
{
    const size_t features = weights.rows;
    const size_t filters = weights.columns;
    lw_pool pool = {.allocator = &lw_host_allocator};
    lw_operand input;
    rounding r = {rounder,
                  algebra,
                  narrowed(op, &input),
                  .as_filters = lw_matrix_create(&pool, filters, features),
                  .rounded = lw_matrix_create(&pool, features, filters),
                  .errors = lw_matrix_create(&pool, features, filters),
                  .carried = lw_matrix_create(&pool, features, filters),
                  .steps = lw_pool_alloc(&pool, filters, sizeof(float)),
                  .taken = lw_pool_alloc(&pool, filters, sizeof(float))};
    r.op.conv.weights = r.as_filters.data;
    const bool has_room = r.as_filters.data && r.rounded.data && r.errors.data && r.carried.data &&
                          r.steps && r.taken && round_until_kept(&r, design, weights);
    lw_pool_release(&pool);
    return has_room;
}
