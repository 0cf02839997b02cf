/* Winograd's input and output transforms, a pass at a time, vectorised across channels. */
#ifndef LW_TENSOR_OPS_CPU_KERNELS_WINOGRAD_H
#define LW_TENSOR_OPS_CPU_KERNELS_WINOGRAD_H

#include "tensor_ops/cpu/kernels/convert.h"
#include "tensor_ops/cpu/winograd_points.h"

/* Calls a pass with the number of points as a constant. */
#define WITH_POINTS(points, pass, ...)      \
    ((points) == 6   ? pass(6, __VA_ARGS__) \
     : (points) == 4 ? pass(4, __VA_ARGS__) \
     : (points) == 8 ? pass(8, __VA_ARGS__) \
     : (points) == 5 ? pass(5, __VA_ARGS__) \
     : (points) == 3 ? pass(3, __VA_ARGS__) \
                     : pass(7, __VA_ARGS__))

/* sum + factor * x, for a constant factor. */
LW_INLINE vf add_multiple(vf sum, double factor, vf x)
{
    if (factor == 1)
        return sum + x;
    return factor == -1 ? sum - x : vf_fma(x, vf_all((float)factor), sum);
}

/* The sum of coefficients[i] * values[2 * i], where the coefficient at `degree` is 1. */
LW_INLINE vf weigh_alternate(const double *coefficients, size_t degree, const vf *values)
{
    vf sum = values[2 * degree];
    LW_UNROLL
    for (size_t power = 0; power < degree; power++)
        sum = add_multiple(sum, coefficients[power], values[2 * power]);
    return sum;
}

/* A constant matrix of ones, minus ones and zeros, times a vector. */
LW_INLINE void apply_signs(const double (*matrix)[7], size_t rows, size_t columns, const vf *in,
                           vf *out)
{
    LW_UNROLL
    for (size_t i = 0; i < rows; i++) {
        out[i] = vf_all(-0.0F); /* unlike +0, adding it costs nothing */
        LW_UNROLL
        for (size_t j = 0; j < columns; j++)
            if (matrix[i][j] != 0)
                out[i] = add_multiple(out[i], matrix[i][j], in[j]);
    }
}

/* Inputs to their values at as many points. */
LW_INLINE void transform_input(size_t count, const vf *in, vf *out)
{
    if (count % 2) {
        apply_signs(lw_strided_transforms[count / 2 - 1].input, count, count, in, out);
        return;
    }
    const size_t tile = count - 2;
    const size_t pairs = tile / 2;
    const lw_winograd_points *points = &lw_winograd_point_sets[pairs - 1];
    out[0] = weigh_alternate(points->all, pairs, in);
    LW_UNROLL
    for (size_t k = 0; k < pairs; k++) {
        const vf even = weigh_alternate(points->others[k], pairs - 1, in + 2);
        const vf odd = weigh_alternate(points->others[k], pairs - 1, in + 1);
        out[2 * k + 1] = add_multiple(even, points->pair[k], odd);
        out[2 * k + 2] = add_multiple(even, -points->pair[k], odd);
    }
    out[tile + 1] = weigh_alternate(points->all, pairs, in + 1);
}

/* The GEMM results at the points to outputs. */
LW_INLINE void transform_output(size_t count, const vf *in, vf *out)
{
    if (count % 2) {
        apply_signs(lw_strided_transforms[count / 2 - 1].output, count / 2, count, in, out);
        return;
    }
    const size_t tile = count - 2;
    const size_t pairs = tile / 2;
    const lw_winograd_points *points = &lw_winograd_point_sets[pairs - 1];
    out[0] = in[0];
    out[tile - 1] = in[tile + 1];
    LW_UNROLL
    for (size_t k = 0; k < pairs; k++) {
        const vf halves[2] = {in[2 * k + 1] + in[2 * k + 2], in[2 * k + 1] - in[2 * k + 2]};
        double power = 1;
        LW_UNROLL
        for (size_t j = 0; j < tile; j++) {
            const bool begun = k > 0 || j == 0 || j == tile - 1;
            out[j] =
                begun ? add_multiple(out[j], power, halves[j % 2]) : halves[j % 2] * (float)power;
            power *= points->pair[k];
        }
    }
}

/* May clear up to a vector more than asked. */
LW_INLINE void clear_planes(size_t points, float *planes, size_t plane_stride, size_t count)
{
    for (size_t at = 0; at < count; at += LW_LANES) {
        LW_UNROLL
        for (size_t i = 0; i < points; i++)
            vf_store(planes + i * plane_stride + at, vf_all(0));
    }
}

LW_INLINE void input_vector(size_t points, bool scales, const lw_source *rows, size_t at,
                            size_t lanes, float *planes, size_t plane_stride)
{
    vf in[LW_WINOGRAD_MAX_POINTS];
    vf out[LW_WINOGRAD_MAX_POINTS];
    LW_UNROLL
    for (size_t i = 0; i < points; i++) {
        in[i] = vf_load_source(&rows[i], LW_UNQUANTISED, at, lanes);
        if (scales)
            in[i] *= rows[i].gain;
    }
    transform_input(points, in, out);
    LW_UNROLL
    for (size_t i = 0; i < points; i++)
        vf_store(planes + i * plane_stride + at, out[i]);
}

LW_INLINE void input_run(size_t points, bool scales, const lw_source *given, size_t count,
                         float *planes, size_t plane_stride)
{
    lw_source rows[LW_WINOGRAD_MAX_POINTS];
    LW_UNROLL
    for (size_t i = 0; i < points; i++)
        rows[i] = given[i];
    size_t at = 0;
    for (; at + LW_LANES <= count; at += LW_LANES)
        input_vector(points, scales, rows, at, LW_LANES, planes, plane_stride);
    if (at < count)
        input_vector(points, scales, rows, at, count - at, planes, plane_stride);
}

LW_INLINE void input_rows_of(size_t points, const lw_source *rows, size_t zeros_before,
                             size_t count, size_t zeros_after, float *planes, size_t plane_stride)
{
    clear_planes(points, planes, plane_stride, zeros_before);
    planes += zeros_before;
    if (rows->gain != 1)
        input_run(points, true, rows, count, planes, plane_stride);
    else
        input_run(points, false, rows, count, planes, plane_stride);
    clear_planes(points, planes + count, plane_stride, zeros_after);
}

static void input_rows(size_t points, const lw_source *rows, size_t zeros_before, size_t count,
                       size_t zeros_after, float *planes, size_t plane_stride)
{
    WITH_POINTS(points, input_rows_of, rows, zeros_before, count, zeros_after, planes,
                plane_stride);
}

/* A last, partial vector reads into the next pixel. Those lanes meet zero weights, or none. */
LW_INLINE void transform_pixels(size_t points, const float *pixels, size_t channels, vf *out)
{
    vf in[LW_WINOGRAD_MAX_POINTS];
    LW_UNROLL
    for (size_t j = 0; j < points; j++)
        in[j] = vf_load(pixels + j * channels);
    transform_input(points, in, out);
}

LW_INLINE void input_columns_of(size_t points, lw_precision format, lw_winograd_columns job)
{
    for (size_t t = 0; t < job.tiles; t++, job.planes += job.row_bytes) {
        const float *pixels = job.strip + job.starts[t];
        for (size_t c = 0; c < job.channels; c += LW_LANES) {
            vf out[LW_WINOGRAD_MAX_POINTS];
            transform_pixels(points, pixels + c, job.channels, out);
            LW_UNROLL
            for (size_t j = 0; j < points; j++) {
                char *to = job.planes + j * job.plane_bytes + c * lw_format_bytes(format);
                if (format == LW_FP32)
                    vf_store(to, out[j]);
                else
                    vf_store_narrow(format, to, &out[j], 1);
            }
        }
    }
}

LW_INLINE void measure_vector(size_t points, const float *pixels, size_t channels, vi kept_bits,
                              float *room, size_t length, vi *largest)
{
    vf out[LW_WINOGRAD_MAX_POINTS];
    transform_pixels(points, pixels, channels, out);
    LW_UNROLL
    for (size_t j = 0; j < points; j++) {
        vf_store(room + j * length, out[j]);
        largest[j] = vi_max(largest[j], (vi)out[j] & kept_bits); /* NaN is the largest */
    }
}

/* Leaves a tile's points in `room`, as rows of `length` values, and each one's magnitudes. */
LW_INLINE void measure_tile(size_t points, const float *pixels, size_t channels, size_t length,
                            float *room, vi *magnitudes)
{
    vi largest[LW_WINOGRAD_MAX_POINTS];
    LW_UNROLL
    for (size_t j = 0; j < points; j++)
        largest[j] = vi_all(0);
    size_t c = 0;
    for (; c + LW_LANES <= channels; c += LW_LANES)
        measure_vector(points, pixels + c, channels, vi_all(INT32_MAX), room + c, length, largest);
    if (c < channels)
        measure_vector(points, pixels + c, channels, vi_first_lanes(channels - c) & INT32_MAX,
                       room + c, length, largest);
    LW_UNROLL
    for (size_t j = 0; j < points; j++)
        magnitudes[j] = largest[j];
}

/* Some tiles are measured before any is stored, so that a lane can work out each row's scale. */
LW_INLINE void input_columns_in_int8(size_t points, size_t channels, lw_winograd_columns job)
{
    const size_t length = lw_round_up(channels, LW_LANES);
    const size_t step = lw_winograd_room_tiles(channels);
    vi magnitudes[LW_WINOGRAD_ROOM_TILES * LW_WINOGRAD_MAX_POINTS];
    float gains[LW_COUNT(magnitudes)];
    for (size_t first = 0; first < job.tiles; first += step) {
        const size_t tiles = LW_MIN(job.tiles - first, step);
        for (size_t t = 0; t < tiles; t++)
            measure_tile(points, job.strip + job.starts[first + t], channels, length,
                         job.room + t * points * length, magnitudes + t * points);
        for (size_t row = tiles * points; row % LW_LANES; row++)
            magnitudes[row] = vi_all(0);
        for (size_t row = 0; row < tiles * points; row += LW_LANES) {
            const vf largest = (vf)vi_maximum_of_each(magnitudes + row, LW_LANES);
            vf_store(gains + row, INT8_MAX / (largest + 1e-30F));
            vf_store(job.scales + first * points + row, largest * (1.0F / INT8_MAX));
        }
        for (size_t t = 0; t < tiles; t++, job.planes += job.row_bytes) {
            LW_UNROLL
            for (size_t j = 0; j < points; j++) {
                const size_t at = t * points + j;
                const lw_source row = {job.room + at * length, .gain = gains[at]};
                convert_whole_vectors((conversion){LW_INT8, LW_UNQUANTISED, 1, false}, &row, length,
                                      LW_WINOGRAD_INT8_ZERO + LW_INT8_SHIFT,
                                      job.planes + j * job.plane_bytes);
            }
        }
    }
}

/* int8 has only F(2,3) and F(4,3). */
static void input_columns(size_t points, const lw_winograd_columns *job)
{
    if (job->format == LW_FP32)
        WITH_POINTS(points, input_columns_of, LW_FP32, *job);
    else if (job->format == LW_INT16)
        WITH_POINTS(points, input_columns_of, LW_INT16, *job);
    else if (!LW_INT8_WIDENS && points == 4)
        input_columns_in_int8(4, job->channels, *job);
    else if (!LW_INT8_WIDENS && job->channels == 2 * LW_LANES) /* where loops would cost most */
        input_columns_in_int8(6, 2 * LW_LANES, *job);
    else if (!LW_INT8_WIDENS && job->channels == 4 * LW_LANES)
        input_columns_in_int8(6, 4 * LW_LANES, *job);
    else if (!LW_INT8_WIDENS)
        input_columns_in_int8(6, job->channels, *job);
}

LW_INLINE void load_and_transform(size_t points, const float *planes, size_t plane_stride, vf *out)
{
    vf in[LW_WINOGRAD_MAX_POINTS];
    LW_UNROLL
    for (size_t i = 0; i < points; i++)
        in[i] = vf_load(planes + i * plane_stride);
    transform_output(points, in, out);
}

LW_INLINE void store_columns(size_t points, const vf *out, float *strip, size_t channels)
{
    LW_UNROLL
    for (size_t j = 0; j < lw_winograd_outputs(points); j++)
        vf_store(strip + j * channels, out[j]);
}

LW_INLINE void output_columns_of(size_t points, lw_winograd_results job)
{
    const size_t tile_step = lw_winograd_outputs(points) * job.channels;
    for (size_t t = 0; t < job.tiles; t++, job.planes += job.channels, job.strip += tile_step) {
        for (size_t c = 0; c < job.channels; c += LW_LANES) {
            vf out[LW_WINOGRAD_MAX_POINTS];
            load_and_transform(points, job.planes + c, job.plane_stride, out);
            store_columns(points, out, job.strip + c, job.channels);
        }
    }
}

/* This pass waits for its loads and stores, so it dequantises for less than the GEMM could. */
LW_INLINE void output_columns_in_int8(size_t points, lw_winograd_results job)
{
    const size_t tile_step = lw_winograd_outputs(points) * job.channels;
    const float zero = LW_WINOGRAD_INT8_ZERO + LW_INT8_SHIFT;
    for (size_t c = 0; c < job.channels; c += LW_LANES) {
        vf scales[LW_WINOGRAD_MAX_POINTS];
        vf shifts[LW_WINOGRAD_MAX_POINTS];
        LW_UNROLL
        for (size_t j = 0; j < points; j++) {
            scales[j] = vf_load(job.weights[j].scales + job.first_column + c);
            shifts[j] = vf_load(job.weights[j].sums + job.first_column + c) * -zero * scales[j];
        }
        for (size_t t = 0; t < job.tiles; t++) {
            vf in[LW_WINOGRAD_MAX_POINTS];
            vf out[LW_WINOGRAD_MAX_POINTS];
            LW_UNROLL
            for (size_t j = 0; j < points; j++) {
                const vi sums =
                    (vi)vf_load(job.planes + j * job.plane_stride + t * job.channels + c);
                in[j] =
                    vf_fma(vi_to_float(sums), scales[j], shifts[j]) * job.scales[t * points + j];
            }
            transform_output(points, in, out);
            store_columns(points, out, job.strip + t * tile_step + c, job.channels);
        }
    }
}

static void output_columns(size_t points, const lw_winograd_results *job)
{
    if (job->weights->microkernel->precision != LW_INT8)
        WITH_POINTS(points, output_columns_of, *job);
    else if (!LW_INT8_WIDENS && points == 4)
        output_columns_in_int8(4, *job);
    else if (!LW_INT8_WIDENS)
        output_columns_in_int8(6, *job);
}

LW_INLINE void output_vector(size_t points, const lw_winograd_rows *job, size_t rows, bool adds,
                             size_t pixel, size_t channel, size_t lanes)
{
    vf out[LW_WINOGRAD_MAX_POINTS];
    load_and_transform(points, job->planes + pixel * job->plane_pixel_step + channel,
                       job->plane_stride, out);
    const vf bias = vf_load(job->epilogue.bias + channel);
    LW_UNROLL
    for (size_t i = 0; i < lw_winograd_outputs(points); i++) {
        if (i >= rows)
            break;
        const size_t at = i * job->row_step + pixel * job->pixel_step + channel;
        vf value = vf_fma(out[i], vf_all(job->scale), bias);
        if (adds)
            value += vf_load_some(job->epilogue.addend + at, lanes);
        vf_store_some(job->output + at,
                      vf_clamp(value, vf_all(job->epilogue.low), vf_all(job->epilogue.high)),
                      lanes);
    }
}

LW_INLINE void output_pixels(size_t points, lw_winograd_rows job, size_t rows, bool adds)
{
    const size_t whole = job.channels / LW_LANES * LW_LANES;
    for (size_t pixel = 0; pixel < job.pixels; pixel++)
        for (size_t channel = 0; channel < whole; channel += LW_LANES)
            output_vector(points, &job, rows, adds, pixel, channel, LW_LANES);
    for (size_t pixel = 0; whole < job.channels && pixel < job.pixels; pixel++)
        output_vector(points, &job, rows, adds, pixel, whole, job.channels - whole);
}

LW_INLINE void output_rows_of(size_t points, const lw_winograd_rows *job)
{
    const size_t outputs = lw_winograd_outputs(points);
    if (job->rows < outputs)
        output_pixels(points, *job, job->rows, job->epilogue.addend != NULL);
    else if (job->epilogue.addend)
        output_pixels(points, *job, outputs, true);
    else
        output_pixels(points, *job, outputs, false);
}

static void output_rows(size_t points, const lw_winograd_rows *job)
{
    WITH_POINTS(points, output_rows_of, job);
}

#endif
