#include "tensor_ops/cpu/operands.h"

#include <math.h>
#include <string.h>

#include "tensor_ops/cpu/stage.h"

enum { WORD_BYTES = 4 };

void *lw_scratch_take(lw_scratch *scratch, size_t count, size_t element_size)
{
    void *room = scratch->base ? scratch->base + scratch->used : NULL;
    scratch->used =
        lw_size_add(scratch->used, lw_round_up(lw_size_mul(count, element_size), LW_CACHE_LINE));
    return room;
}

bool lw_product_init(lw_product *product, lw_simple_kernel *kernel, lw_precision precision,
                     size_t depth, size_t columns)
{
    const lw_microkernel *table = kernel->isa->plain_microkernels;
    const lw_microkernel *microkernel = precision == LW_INT8
                                            ? lw_microkernel_choose_full_int8(table, 0)
                                            : lw_microkernel_choose(table, precision, 0);
    const lw_packed layout =
        lw_packed_layout(microkernel, lw_ceil_div(depth, microkernel->kr), columns);
    const float summed = (float)(layout.depth_block * microkernel->kr);
    const float limit =
        precision == LW_INT8 ? INT8_MAX : fminf(floorf(sqrtf(0x1p31F / summed)) - 1, INT16_MAX);
    *product =
        (lw_product){kernel->isa, microkernel, lw_packed_height(&layout), limit, limit, NULL, NULL};
    if (layout.depth > INT32_MAX / WORD_BYTES)
        return false;
    product->offsets = lw_pool_alloc(&kernel->base.pool, layout.depth, sizeof(int32_t));
    product->no_bias = lw_pool_alloc(&kernel->base.pool, layout.padded_columns, sizeof(float));
    for (size_t k = 0; product->offsets && k < layout.depth; k++)
        product->offsets[k] = (int32_t)(k * WORD_BYTES);
    return product->offsets && product->no_bias;
}

lw_packed lw_take_right(const lw_product *product, lw_scratch *scratch, size_t depth,
                        size_t columns)
{
    const lw_microkernel *microkernel = product->microkernel;
    lw_packed packed = lw_packed_layout(microkernel, lw_ceil_div(depth, microkernel->kr), columns);
    packed.words = lw_scratch_take(scratch, lw_packed_bytes(&packed), 1);
    packed.scales = lw_scratch_take(scratch, packed.padded_columns, sizeof(float));
    packed.sums = lw_scratch_take(scratch, packed.padded_columns, sizeof(float));
    return packed;
}

float *lw_take_panel(const lw_product *product, lw_scratch *scratch)
{
    return lw_scratch_take(scratch, product->height, product->microkernel->nr * sizeof(float));
}

static void copy_to_panel(const lw_isa *isa, lw_matrix from, float *panel, size_t width)
{
    enum { RUN = 8 }; /* copies of a constant size are inlined */
    if (from.row_step == 1 && from.column_step != 1) {
        isa->transpose(from.data, from.column_step, from.columns, from.rows, panel, width);
        return;
    }
    const size_t in_runs = from.column_step == 1 ? from.columns / RUN * RUN : 0;
    for (size_t k = 0; k < from.rows; k++, panel += width) {
        for (size_t j = 0; j < in_runs; j += RUN)
            memcpy(panel + j, lw_entry(from, k, 0) + j, RUN * sizeof *panel);
        for (size_t j = in_runs; j < from.columns; j++)
            panel[j] = *lw_entry(from, k, j);
    }
}

void lw_pack_right(const lw_product *product, lw_matrix right, float factor, const float *means,
                   float *panel, const lw_packed *out)
{
    const size_t height = lw_packed_height(out);
    for (size_t first = 0, width = 0; first < right.columns; first += width) {
        width = lw_packed_panel_width(out, first);
        const size_t filled = LW_MIN(width, right.columns - first);
        const size_t full_rows = filled == width ? right.rows : 0;
        memset(panel + full_rows * width, 0, (height - full_rows) * width * sizeof *panel);
        copy_to_panel(product->isa, lw_block(right, 0, first, right.rows, filled), panel, width);
        for (size_t k = 0; means && k < right.rows; k++)
            for (size_t j = 0; j < filled; j++)
                panel[k * width + j] -= means[k];
        product->isa->pack_operand(out, first, panel, factor, product->right_limit);
    }
}

static size_t row_bytes_of(const lw_product *product)
{
    return lw_round_up(product->height, LW_MAX_LANES) *
           lw_format_bytes(product->microkernel->precision);
}

lw_left_rows lw_take_left(const lw_product *product, lw_scratch *scratch, size_t rows)
{
    lw_left_rows left;
    left.starts = lw_scratch_take(scratch, rows, sizeof *left.starts);
    left.scales = lw_scratch_take(scratch, rows, sizeof(float));
    left.zeros = lw_scratch_take(scratch, rows, sizeof(float));
    left.values = lw_scratch_take(scratch, rows, row_bytes_of(product));
    left.gathered = lw_scratch_take(scratch, product->height, sizeof(float));
    return left;
}

/* What an integer row holds beyond `count` meets weights of zero. */
static void store_row(const lw_product *product, const float *row, size_t count,
                      lw_quantiser quantiser, const lw_left_rows *out, size_t index)
{
    char *to = out->values + index * row_bytes_of(product);
    product->isa->convert((lw_source){row, .gain = quantiser.gain}, count, quantiser.zero,
                          product->microkernel->precision, to);
    out->starts[index] = to;
    out->scales[index] = quantiser.scale;
    out->zeros[index] = quantiser.zero;
}

void lw_list_left(const lw_product *product, lw_matrix left, const lw_left_rows *out)
{
    const lw_precision format = product->microkernel->precision;
    const bool is_contiguous = left.column_step == 1 || left.columns == 1;
    for (size_t i = 0; i < left.rows; i++) {
        const float *row = is_contiguous ? lw_entry(left, i, 0) : out->gathered;
        for (size_t k = 0; !is_contiguous && k < left.columns; k++)
            out->gathered[k] = *lw_entry(left, i, k);
        out->starts[i] = (const char *)row;
        if (format == LW_FP32 && is_contiguous)
            continue;
        lw_quantiser quantiser = {1, 0, 1};
        if (format != LW_FP32)
            quantiser = lw_quantiser_for(product->isa->range(row, left.columns).magnitude,
                                         product->left_limit);
        quantiser.zero = format == LW_INT8 ? lw_symmetric_zero(product->isa) : 0;
        store_row(product, row, left.columns, quantiser, out, i);
    }
}

void lw_list_weights(const lw_product *product, lw_matrix left, const float *sums,
                     const lw_left_rows *out)
{
    /* Rounding adds at most a half to each value. */
    const float room = 0.999F * 0x1p31F / product->right_limit - (float)left.columns / 2;
    const size_t padded = lw_round_up(left.columns, product->isa->lanes);
    for (size_t i = 0; i < left.rows; i++) {
        out->starts[i] = (const char *)lw_entry(left, i, 0);
        if (product->microkernel->precision == LW_FP32)
            continue;
        lw_quantiser quantiser = {INT16_MAX, 0, 1.0F / INT16_MAX};
        if (sums[i] * INT16_MAX > room)
            quantiser = (lw_quantiser){room / sums[i], 0, sums[i] * (1 / room)};
        store_row(product, lw_entry(left, i, 0), padded, quantiser, out, i);
    }
}

void lw_multiply_packed(const lw_product *product, const lw_left_rows *left, const lw_packed *right,
                        lw_matrix output, bool adds)
{
    lw_gemm_run(&(lw_gemm){
        .weights = right,
        .rows = output.rows,
        .end_column = output.columns,
        .output = output.data,
        .output_pitch = output.row_step,
        .row_starts = left->starts,
        .offsets = product->offsets,
        .row_scales = left->scales,
        .row_zeros = left->zeros,
        .epilogue = {product->no_bias, adds ? output.data : NULL, -INFINITY, INFINITY},
    });
}
