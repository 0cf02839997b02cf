/* Packing the weights of a direct convolution, without the taps that sampling drops. */
#include <math.h>
#include <string.h>

#include "tensor_ops/cpu/stage.h"
#include "tensor_ops/sparse/move.h"

/* For each value of each input word, the index of the weight that multiplies it. */
typedef struct word_list {
    size_t count, word_bytes;
    lw_word_place *places;
    int64_t *weights; /* [count][values per word], or LW_HOLE */
} word_list;

/* Taps come in address order; a word starts at the first value that no word covers yet. */
static void cover_value(word_list *words, lw_word_place value, size_t value_bytes, size_t weight)
{
    const lw_word_place *last = &words->places[words->count - (words->count > 0)];
    if (words->count == 0 || value.plane != last->plane ||
        value.bytes >= last->bytes + words->word_bytes)
        words->places[words->count++] = value;
    const size_t word = words->count - 1;
    words->weights[(word * words->word_bytes + value.bytes - words->places[word].bytes) /
                   value_bytes] = (int64_t)weight;
}

static bool list_words(lw_pool *pool, const lw_filters *filters, const lw_op *op,
                       const lw_microkernel *microkernel, word_list *words)
{
    const lw_conv *conv = &op->conv;
    const size_t width = (size_t)conv->columns.size;
    const size_t taps = (size_t)conv->rows.size * width;
    const size_t bytes = lw_format_bytes(filters->base.choice.precision);
    const size_t most = conv->channels * taps + microkernel->unroll;
    *words =
        (word_list){0, lw_word_bytes(microkernel), lw_pool_alloc(pool, most, sizeof *words->places),
                    lw_pool_alloc(pool, most, microkernel->kr * sizeof *words->weights)};
    if (!words->places || !words->weights ||
        lw_size_mul((size_t)lw_window_span(&conv->columns), filters->pixel_bytes) > INT32_MAX)
        return false;
    for (size_t i = 0; i < most * microkernel->kr; i++)
        words->weights[i] = LW_HOLE;

    const size_t classes = filters->channel_classes;
    for (size_t plane = 0; plane < (size_t)conv->rows.size * classes; plane++) {
        for (size_t x = 0; x < width; x++) {
            const size_t tap = plane / classes * width + x;
            size_t offset = x * (size_t)conv->columns.dilation * filters->pixel_bytes;
            for (size_t c = plane % classes; c < conv->channels; c += classes, offset += bytes)
                if (!lw_is_tap_dropped(&op->knobs, c, tap, taps))
                    cover_value(words, (lw_word_place){(uint32_t)plane, (uint32_t)offset}, bytes,
                                c * taps + tap);
        }
    }
    return true;
}

enum { PANEL_WIDTHS = 7 };
_Static_assert(LW_MAX_PANEL < 1 << PANEL_WIDTHS, "every width has a move");

/* Builds a panel in two moves: gather each filter's kept weights, and then transpose them. */
typedef struct panel_maker {
    const lw_isa *isa;
    const lw_op *op;
    const lw_packed *layout;
    lw_move pick, turn[PANEL_WIDTHS]; /* by the factors of 2 in the panel's width */
    float *picked, *panel;
    size_t pitch; /* of `picked`; not a power of two, to avoid cache set conflicts */
} panel_maker;

static bool start_panels(panel_maker *maker, lw_pool *pool, const word_list *words)
{
    const lw_packed *layout = maker->layout;
    const size_t height = lw_packed_height(layout);
    const size_t widest = layout->microkernel->nr;
    const size_t pitch = maker->pitch = lw_round_up(height, 2 * LW_MAX_LANES) + LW_MAX_LANES;
    int64_t across[LW_MAX_PANEL];
    for (size_t f = 0; f < widest; f++)
        across[f] = (int64_t)(f * pitch);
    maker->picked = lw_pool_alloc(pool, pitch, widest * sizeof(float));
    maker->panel = lw_pool_alloc(pool, height, widest * sizeof(float));
    const lw_move_request pick = {sizeof(float), height, widest,
                                  .from = {words->weights, lw_filter_size(maker->op), false},
                                  .to.delta = pitch};
    bool made =
        maker->picked && maker->panel && lw_move_inspect(maker->isa, &pick, pool, &maker->pick);
    for (size_t width = widest; made && width >= layout->microkernel->min_nr; width /= 2) {
        const lw_move_request turn = {sizeof(float), width, height, .from = {across, 1, false},
                                      .to.delta = width};
        made = lw_move_inspect(maker->isa, &turn, pool, &maker->turn[__builtin_ctzl(width)]);
    }
    return made;
}

static float *make_panel(const panel_maker *maker, size_t group, size_t column)
{
    const lw_packed *layout = maker->layout;
    const size_t height = lw_packed_height(layout);
    const size_t width = lw_packed_panel_width(layout, column);
    const size_t filters = LW_MIN(width, layout->columns - column);
    const size_t first = group * layout->columns + column;
    const float scale = lw_tap_scale(&maker->op->knobs);
    lw_move_run(&maker->pick, maker->op->conv.weights + first * lw_filter_size(maker->op),
                maker->picked, 0, filters);
    memset(maker->picked + filters * maker->pitch, 0,
           (width - filters) * maker->pitch * sizeof(float));
    lw_move_run(&maker->turn[__builtin_ctzl(width)], maker->picked, maker->panel, 0, height);
    for (size_t i = 0; scale != 1 && i < height * width; i++)
        maker->panel[i] *= scale;
    return maker->panel;
}

/*
 * If neighbouring weights are alike, as in a first layer, fitting them into 16-bit sums leaves few
 * int8 levels. Such a layer runs in int16, to keep its accuracy. False in that case.
 */
static bool pack_panels(const panel_maker *maker, const lw_packed *matrices)
{
    const double fewest_levels = 10;
    const lw_packed *layout = maker->layout;
    const bool rounds_to_int8 = layout->microkernel->precision == LW_INT8 && !layout->keeps_levels;
    double levels = 0;
    size_t columns = 0;
    for (size_t group = 0; group < maker->op->conv.groups; group++) {
        for (size_t c = 0; c < layout->columns; c += lw_packed_panel_width(layout, c)) {
            const float *panel = make_panel(maker, group, c);
            layout->microkernel->pack(&matrices[group], c, panel, LW_DIRECT_INT16_LIMIT);
            columns += rounds_to_int8 ? lw_sum_int8_levels(&matrices[group], c, panel, &levels) : 0;
        }
    }
    return levels >= fewest_levels * (double)columns;
}

static bool has_levels(const panel_maker *maker)
{
    const lw_packed *layout = maker->layout;
    bool all = true;
    for (size_t group = 0; group < maker->op->conv.groups; group++)
        for (size_t c = 0; all && c < layout->columns; c += lw_packed_panel_width(layout, c))
            all = lw_panel_has_levels(layout, c, make_panel(maker, group, c));
    return all;
}

typedef enum outcome { PACKED, TOO_COARSE, NO_MEMORY } outcome;

/*
 * Sampling drops channels by their index modulo its rate. In a narrow format, the input copy
 * therefore has one plane for each such class of channels, so that whole words are dropped.
 */
static outcome pack_in_format(const lw_cpu_backend *cpu, const lw_op *op, lw_filters *filters,
                              lw_pool *temporary)
{
    const lw_precision format = filters->base.choice.precision;
    const lw_microkernel *microkernel = lw_microkernel_for(cpu, filters->base.choice);
    const size_t groups = op->conv.groups;
    const size_t channels = op->conv.channels * groups;
    const bool sorts = op->knobs.subsampling == LW_SAMPLE_FILTER && format != LW_FP32 &&
                       channels >= 4 * (size_t)op->knobs.rate;
    filters->channel_classes = sorts ? (size_t)op->knobs.rate : 1;
    filters->pixel_bytes =
        lw_ceil_div(channels, filters->channel_classes) * lw_format_bytes(format);
    word_list words;
    if (!list_words(temporary, filters, op, microkernel, &words))
        return NO_MEMORY;
    lw_packed layout = lw_packed_layout(microkernel, words.count, op->conv.filters / groups);
    panel_maker maker = {.isa = cpu->isa, .op = op, .layout = &layout};
    if (!start_panels(&maker, temporary, &words))
        return NO_MEMORY;
    const bool is_integer = format == LW_INT8 || format == LW_INT16;
    layout.keeps_levels = is_integer && op->conv.input_levels.scale > 0 && has_levels(&maker);
    if (is_integer && !layout.keeps_levels && filters->base.choice.is_lossless)
        return TOO_COARSE;

    filters->words =
        lw_pool_copy(&filters->base.pool, words.places, layout.depth, sizeof *words.places);
    filters->matrices = lw_packed_create(&filters->base.pool, &layout, groups);
    if (!filters->words || !filters->matrices)
        return NO_MEMORY;
    if (pack_panels(&maker, filters->matrices)) {
        if (format == LW_INT8 && groups == 1 && !filters->base.choice.is_rotated &&
            !op->knobs.subsampling)
            filters->base.steps = filters->matrices->scales;
        return PACKED;
    }
    lw_pool_free(&filters->base.pool, filters->matrices->words);
    return TOO_COARSE;
}

/*
 * A transformer has channels that are far larger than the rest, and would leave those few levels.
 * Most meet small weights, so each channel is first scaled by its weights' norm to the power of
 * 3/4, and the weights by the inverse (after SmoothQuant, but without samples). A Hadamard
 * transform of both sides then spreads what is left over 64 channels (after QuaRot). Neither
 * changes the product.
 */
static bool rotate_weights(const lw_isa *isa, lw_op *op, lw_filters *filters, lw_pool *temporary)
{
    const size_t channels = op->conv.channels;
    const size_t count = lw_conv_weight_count(op);
    float *gains = filters->input_gains =
        lw_pool_alloc(&filters->base.pool, channels, sizeof *gains);
    double *squares = lw_pool_alloc(temporary, channels, sizeof *squares);
    float *inverses = lw_pool_alloc(temporary, channels, sizeof *inverses);
    float *rotated = lw_pool_alloc(temporary, count, sizeof *rotated);
    if (!gains || !squares || !inverses || !rotated)
        return false;
    for (const float *filter = op->conv.weights; filter < op->conv.weights + count;
         filter += channels)
        for (size_t c = 0; c < channels; c++)
            squares[c] += (double)filter[c] * filter[c];
    for (size_t c = 0; c < channels; c++) {
        const bool is_mixed = c < channels / LW_HADAMARD_SIZE * LW_HADAMARD_SIZE;
        const double growth = is_mixed ? sqrt(LW_HADAMARD_SIZE) : 1;
        const double gain = pow(squares[c], 0.375);
        gains[c] = (float)(gain / growth);
        inverses[c] = gain > 0 ? (float)(1 / (gain * growth)) : 0;
    }
    for (size_t at = 0; at < count; at += channels)
        isa->rotate(op->conv.weights + at, inverses, channels, rotated + at);
    op->conv.weights = rotated;
    return true;
}

bool lw_pack_direct(const lw_cpu_backend *cpu, const lw_op *op, lw_filters *filters)
{
    lw_pool temporary = {0};
    lw_choice *choice = &filters->base.choice;
    lw_op packed = *op;
    choice->is_rotated &= choice->precision == LW_INT8;
    outcome result = NO_MEMORY;
    if (!choice->is_rotated || rotate_weights(cpu->isa, &packed, filters, &temporary))
        while ((result = pack_in_format(cpu, &packed, filters, &temporary)) == TOO_COARSE)
            choice->precision = choice->precision == LW_INT8 ? LW_INT16 : LW_FP32;
    lw_pool_release(&temporary);
    return result == PACKED;
}
