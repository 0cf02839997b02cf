/* Choosing a product's algorithm and precision, by a fixed model of their cost in cycles. */
#include <math.h>

#include "tensor_ops/cpu/stage.h"

typedef struct conv_cost {
    double per_image, per_call;
} conv_cost;

/* Weights come from the last cache or from memory; a transform makes one store per cycle. */
static const double weight_bytes_per_cycle = 6;
static const double transformed_values_per_cycle = 5;
/* In int8 the transformed inputs are stored, measured, and read again. */
static const double int8_transform_factor = 1.5;

static conv_cost cost_of(const lw_op *op, lw_choice choice, const lw_microkernel *microkernel)
{
    const int64_t *out = op->output.shape.dims;
    const size_t filters = (size_t)out[3] / op->conv.groups;
    const double lane_waste =
        (double)lw_round_up(filters, microkernel->costed_columns) / (double)filters;
    const double weights = (double)lw_conv_weight_count(op) * lane_waste;
    const lw_precision format = choice.precision;
    const int tile = choice.tile;
    if (choice.algorithm == LW_BY_DIRECT) {
        const double kept = op->knobs.rate ? 1 - 1.0 / op->knobs.rate : 1;
        return (conv_cost){weights * (double)(out[1] * out[2]) * kept / microkernel->macs_per_cycle,
                           weights * (double)lw_format_bytes(format) / weight_bytes_per_cycle};
    }
    const double tiles = ceil((double)out[1] / tile) * ceil((double)out[2] / tile);
    const double points = tile + 2;
    const double halved_points = points - (choice.halved_axis != 0);
    const double tile_weights = weights / 9 * points * halved_points;
    const double transformed =
        halved_points * (points + tile) * (format == LW_INT8 ? int8_transform_factor : 1) *
        (double)(lw_round_up((size_t)op->inputs[0].shape.dims[3], 16) + lw_round_up(filters, 16));
    return (conv_cost){tiles * (tile_weights / microkernel->macs_per_cycle +
                                transformed / transformed_values_per_cycle),
                       tile_weights * (double)lw_format_bytes(format) / weight_bytes_per_cycle};
}

void lw_stage_use_gemm(lw_stage *stage, const lw_op *op, const lw_filters *filters)
{
    const lw_microkernel *microkernel = filters->matrices->microkernel;
    const conv_cost cost = cost_of(op, filters->base.choice, microkernel);
    stage->image_cost = cost.per_image;
    stage->call_cost = cost.per_call;
    stage->weight_bytes = (size_t)(cost.per_call * weight_bytes_per_cycle);
    stage->first_weights = filters->matrices->words;
    stage->channel_step = op->conv.groups == 1 ? microkernel->nr : 0;
}

static bool is_plain_3(const lw_window *window)
{
    return window->size == 3 && window->stride == 1 && window->dilation == 1 &&
           window->pad_before <= 2 && window->pad_after <= 2;
}

static bool suits_winograd(const lw_op *op)
{
    return is_plain_3(&op->conv.rows) && is_plain_3(&op->conv.columns) && op->conv.groups == 1;
}

/* The axis along which perforation leaves out every second output; 0 if there is none. */
static int halved_axis(const lw_op *op)
{
    const int axis = lw_perforated_axis(&op->knobs);
    return op->knobs.rate == 2 && op->knobs.offset < 2 && op->output.shape.dims[axis] > 1 ? axis
                                                                                          : 0;
}

/* Computing and fetching weights overlap, so only 30% of the shorter one adds to the time. */
static double cycles_per_call(const lw_cpu_backend *cpu, const lw_op *op, lw_choice choice,
                              size_t batch)
{
    const size_t largest_chunk = 16;
    const conv_cost cost = cost_of(op, choice, lw_microkernel_for(cpu, choice));
    const double images = (double)LW_MIN(batch, largest_chunk) * (double)op->output.shape.dims[0];
    const double computing = cost.per_image * images;
    return fmax(computing, cost.per_call) + 0.3 * fmin(computing, cost.per_call);
}

/* With a short filter or few of them, converting the input costs more than integers save. */
static bool is_too_short(const lw_op *op)
{
    const size_t size = lw_filter_size(op);
    return size < 16 || (size < 32 && op->conv.filters / op->conv.groups < 16);
}

static lw_choice choose_direct(const lw_cpu_backend *cpu, const lw_op *op)
{
    const lw_precision allowed = op->knobs.precision;
    const bool is_integer = allowed == LW_INT16 || allowed == LW_INT8 || allowed == LW_FULL_INT8;
    lw_choice choice = {.algorithm = LW_BY_DIRECT};
    if (is_too_short(op))
        return choice;
    /* A quantised model's operands are integers already, so integer arithmetic needs no knob. */
    choice.is_lossless = op->conv.input_levels.scale > 0 && !is_integer;
    if (choice.is_lossless || allowed == LW_FULL_INT8) {
        choice.is_full_range = cpu->full_int8 != NULL;
        choice.precision = choice.is_full_range ? LW_INT8 : LW_INT16;
    } else if (allowed < LW_COUNT(cpu->gemm) && cpu->gemm[allowed]) {
        choice.precision = allowed;
    }
    choice.is_rotated = choice.precision == LW_INT8 && lw_is_dense(op) &&
                        op->conv.channels >= LW_HADAMARD_SIZE && op->conv.input_levels.scale == 0;
    return choice;
}

lw_choice lw_choose_conv(const lw_cpu_backend *cpu, const lw_op *op, size_t batch)
{
    const double clear_win = 0.9; /* a larger tile costs memory and accuracy */
    if (lw_is_depthwise(op))      /* memory-bound in any precision */
        return (lw_choice){.algorithm = LW_BY_DEPTHWISE};
    const lw_choice direct = choose_direct(cpu, op);
    const bool rounds =
        (direct.precision == LW_INT8 || direct.precision == LW_INT16) && !direct.is_lossless;
    const int halved = halved_axis(op);
    /* The largest tile amplifies rounding too much for 16 bits. */
    const lw_choice candidates[] = {
        {LW_BY_WINOGRAD, rounds ? LW_INT16 : LW_FP32, .tile = 2, .halved_axis = halved},
        {LW_BY_WINOGRAD, rounds ? LW_INT16 : LW_FP32, .tile = 4, .halved_axis = halved},
        {LW_BY_WINOGRAD, LW_FP32, .tile = 6, .halved_axis = halved},
        {LW_BY_WINOGRAD, LW_INT8, .tile = 2, .is_full_range = true},
        {LW_BY_WINOGRAD, LW_INT8, .tile = 4, .is_full_range = true},
    };
    const size_t count = LW_COUNT(candidates) - (rounds && direct.is_full_range ? 0 : 2);
    lw_choice best = direct;
    for (const lw_choice *next = candidates; suits_winograd(op) && next < candidates + count;
         next++) {
        const lw_microkernel *microkernel = lw_microkernel_for(cpu, *next);
        if (!microkernel->run_strided ||
            (next->precision == LW_INT8 && op->conv.channels > microkernel->kc * microkernel->kr))
            continue;
        if (cpu->forced_tile ? next->tile == cpu->forced_tile
                             : cycles_per_call(cpu, op, *next, batch) <
                                   clear_win * cycles_per_call(cpu, op, best, batch))
            best = *next;
    }
    return best;
}

/*
 * Both operands are quantised at each run, which pays only on matrices of some size. Fitting one to
 * AVX2's 16-bit sums would take too long, so `int8` runs in int16 here.
 */
lw_choice lw_choose_product(const lw_cpu_backend *cpu, const lw_op *op)
{
    const size_t shortest_side = 24;
    const lw_precision allowed = op->knobs.precision;
    lw_choice choice = {.algorithm = LW_BY_KERNEL};
    bool pays = allowed == LW_INT16 || allowed == LW_INT8 || allowed == LW_FULL_INT8;
    for (size_t i = 0; i < 2; i++)
        pays &=
            LW_MIN(op->products.inputs[i].rows, op->products.inputs[i].columns) >= shortest_side;
    choice.is_full_range = pays && allowed == LW_FULL_INT8 && cpu->full_int8;
    choice.precision = choice.is_full_range ? LW_INT8 : pays ? LW_INT16 : LW_FP32;
    return choice;
}
