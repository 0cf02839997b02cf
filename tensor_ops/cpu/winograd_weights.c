#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "tensor_ops/cpu/stage.h"
#include "tensor_ops/cpu/winograd_points.h"

typedef float filter_transform[LW_WINOGRAD_MAX_POINTS][3];

/* Winograd's matrix G: it evaluates a filter at each point, over that point's Lagrange divisor. */
static void make_transform(size_t count, filter_transform rows)
{
    memset(rows, 0, sizeof(filter_transform));
    if (count % 2) {
        for (size_t i = 0; i < 3 * count; i++)
            rows[i / 3][i % 3] = (float)lw_strided_transforms[count / 2 - 1].filter[i / 3][i % 3];
        return;
    }
    const size_t tile = count - 2;
    const lw_winograd_points *points = &lw_winograd_point_sets[tile / 2 - 1];
    rows[0][0] = (float)(1 / points->all[0]);
    for (size_t k = 0; k < tile / 2; k++) {
        const double square = points->pair[k] * points->pair[k];
        double divisor = 0;
        for (size_t power = 0; power < tile / 2; power++)
            divisor += 2 * square * points->others[k][power] * pow(square, (double)power);
        for (int tap = 0; tap < 3; tap++) {
            rows[2 * k + 1][tap] = (float)(pow(points->pair[k], tap) / divisor);
            rows[2 * k + 2][tap] = (float)(pow(-points->pair[k], tap) / divisor);
        }
    }
    rows[tile + 1][2] = 1;
}

static double sum_of_magnitudes(const double *coefficients, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += fabs(coefficients[i]);
    return sum;
}

double lw_winograd_growth(size_t count)
{
    if (count % 2)
        return 2;
    const size_t pairs = count / 2 - 1;
    const lw_winograd_points *points = &lw_winograd_point_sets[pairs - 1];
    double growth = sum_of_magnitudes(points->all, pairs + 1);
    for (size_t k = 0; k < pairs; k++)
        growth = fmax(growth, sum_of_magnitudes(points->others[k], pairs) * (1 + points->pair[k]));
    return growth;
}

/* `taps` is three runs of `count` values. */
static void mix_taps(const float *factors, const float *taps, size_t count, float *out)
{
    for (size_t i = 0; i < count; i++)
        out[i] =
            factors[0] * taps[i] + factors[1] * taps[count + i] + factors[2] * taps[2 * count + i];
}

/* One panel of filters, as [9 taps][height][width]. Taps that sampling drops are zeros. */
static void gather_taps(const lw_op *op, const lw_packed *layout, size_t column, float *taps)
{
    const size_t channels = op->conv.channels;
    const size_t width = lw_packed_panel_width(layout, column);
    const size_t panel = lw_packed_height(layout) * width;
    const float scale = lw_tap_scale(&op->knobs);
    memset(taps, 0, 9 * panel * sizeof *taps);
    for (size_t tap = 0; tap < 9; tap++) {
        for (size_t c = 0; c < channels; c++) {
            if (lw_is_tap_dropped(&op->knobs, c, tap, 9))
                continue;
            for (size_t f = 0; f < LW_MIN(width, layout->columns - column); f++)
                taps[tap * panel + c * width + f] =
                    scale * op->conv.weights[((column + f) * channels + c) * 9 + tap];
        }
    }
}

/* A matrix of [input channels][output channels] for each point of a tile. */
bool lw_pack_winograd(const lw_cpu_backend *cpu, const lw_op *op, lw_filters *filters)
{
    const lw_microkernel *microkernel = lw_microkernel_for(cpu, filters->base.choice);
    const size_t rows = lw_winograd_points_along(filters->base.choice, 1);
    const size_t columns = lw_winograd_points_along(filters->base.choice, 2);
    const size_t depth = lw_ceil_div(op->conv.channels, microkernel->kr);
    const lw_packed layout = lw_packed_layout(microkernel, depth, op->conv.filters);
    lw_packed *matrices = filters->matrices =
        lw_packed_create(&filters->base.pool, &layout, rows * columns);
    lw_pool temporary = {0};
    float *taps = lw_pool_alloc(&temporary, lw_packed_height(&layout),
                                (9 + 3 + 1) * microkernel->nr * sizeof *taps);
    filter_transform vertical;
    filter_transform horizontal;
    make_transform(rows, vertical);
    make_transform(columns, horizontal);

    for (size_t column = 0; matrices && taps && column < layout.columns;) {
        const size_t width = lw_packed_panel_width(&layout, column);
        const size_t panel = lw_packed_height(&layout) * width;
        float *filter_row = taps + 9 * panel;
        float *at_point = filter_row + 3 * panel;
        gather_taps(op, &layout, column, taps);
        for (size_t i = 0; i < rows; i++) {
            mix_taps(vertical[i], taps, 3 * panel, filter_row);
            for (size_t j = 0; j < columns; j++) {
                mix_taps(horizontal[j], filter_row, panel, at_point);
                microkernel->pack(&matrices[i * columns + j], column, at_point,
                                  lw_winograd_int16_limit(op));
            }
        }
        column += width;
    }
    lw_pool_release(&temporary);
    return taps && matrices;
}
