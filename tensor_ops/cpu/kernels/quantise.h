/* Quantising the rows of a GEMM's input, each by its own range. A lane does one row's arithmetic.
 */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_QUANTISE_H
#define LW_TENSOR_OPS_CPU_KERNELS_QUANTISE_H

#include <math.h>

#include "tensor_ops/cpu/kernels/convert.h"

/*
 * How far values reach above 0 and below it; or for int16, the further of the two in `above`. They
 * are compared as integers, which ranks NaN above everything.
 */
typedef struct reach {
    vi above, below;
} reach;

LW_INLINE reach extend_reach(lw_precision format, reach so_far, vf x)
{
    if (format == LW_INT16)
        return (reach){vi_max(so_far.above, (vi)vf_abs(x)), so_far.below};
    return (reach){vi_max(so_far.above, (vi)x), vi_max(so_far.below, (vi)x ^ INT32_MIN)};
}

LW_INLINE reach measure_row(lw_precision format, const float *row, size_t length)
{
    reach even = {{0}, {0}};
    reach odd = even;
    size_t at = 0;
    for (; at + 2 * LW_LANES <= length; at += 2 * LW_LANES) {
        even = extend_reach(format, even, vf_load(row + at));
        odd = extend_reach(format, odd, vf_load(row + at + LW_LANES));
    }
    if (length & LW_LANES) {
        even = extend_reach(format, even, vf_load(row + at));
        at += LW_LANES;
    }
    if (at < length)
        odd = extend_reach(format, odd, vf_load_few(row + at, length - at));
    return (reach){vi_max(even.above, odd.above), vi_max(even.below, odd.below)};
}

/* Up to LW_LANES rows from `first` on. The scales are those of lw_quantiser_for(). */
LW_INLINE void quantise_some_rows(lw_precision format, lw_row_batch batch, size_t first,
                                  size_t rows)
{
    const char **starts = batch.starts + first;
    vi above[LW_LANES];
    vi below[LW_LANES];
    for (size_t r = 0; r < LW_LANES; r++) {
        const reach row = r < rows ? measure_row(format, (const float *)starts[r], batch.length)
                                   : (reach){{0}, {0}};
        above[r] = row.above;
        below[r] = row.below;
    }
    const float top = format == LW_INT8 ? UINT8_MAX : batch.limit;
    const vf depth = format == LW_INT8 ? (vf)vi_maximum_of_each(below, LW_LANES) : vf_all(0);
    const vf span = (vf)vi_maximum_of_each(above, LW_LANES) + depth;
    const vi is_finite = span < INFINITY;
    const vi is_usable = is_finite & (span >= 1e-30F);
    const vf gains = vf_select(is_usable, top / span, vf_all(0));
    const vf zeros = vi_to_float((vf_round_to_int(depth * gains) & is_usable) + LW_INT8_SHIFT);
    vf_store_some(batch.scales + first,
                  vf_select(is_usable, span / top, vf_select(is_finite, vf_all(0), vf_all(NAN))),
                  rows);
    if (format == LW_INT8)
        vf_store_some(batch.zeros + first, zeros, rows);

    const conversion c = {format, LW_UNQUANTISED, 1, false};
    for (size_t r = 0; r < rows; r++) {
        const lw_source row = {starts[r], .gain = gains[r]};
        char *to = batch.output + (first + r) * batch.pitch;
        const size_t at = convert_whole_vectors(c, &row, batch.length, zeros[r], to);
        if (at < batch.length)
            convert_vectors(c, &row, at, 1, batch.length % LW_LANES, zeros[r],
                            to + at * lw_format_bytes(format));
        starts[r] = to;
    }
}

static void quantise_rows_kernel(const lw_row_batch *batch)
{
    for (size_t first = 0; first < batch->rows; first += LW_LANES) {
        const size_t rows = LW_MIN(batch->rows - first, LW_LANES);
        if (batch->format == LW_INT8)
            quantise_some_rows(LW_INT8, *batch, first, rows);
        else
            quantise_some_rows(LW_INT16, *batch, first, rows);
    }
}

#endif
