/*
 * The GPU's own kernels, as the host code sees them. Each is a body that one thread runs for one
 * index, with no shared memory and no barrier, so a CPU can run the same code over the same grid.
 */
#ifndef LW_TENSOR_OPS_CUDA_KERNELS_ARGUMENTS_H
#define LW_TENSOR_OPS_CUDA_KERNELS_ARGUMENTS_H

#include <cuda_runtime_api.h>

#include "tensor_ops/frame_sampling.h"
#include "tensor_ops/op.h"

/* Floats or halves. There are fewer than 2^31, so that indices take 32 bits. */
typedef struct gpu_values {
    void *data;
    bool is_half;
} gpu_values;

/* A thread takes one value, or an aligned group of this many. */
enum { QUAD = 4 };

typedef struct gpu_window {
    int size, stride, dilation, pad_before, pad_after;
} gpu_window;

typedef struct gpu_image {
    uint32_t height, width, channels;
} gpu_image;

/*
 * Copies images into larger ones, with zeros in the border, in any extra channels and after the
 * last image. A planar copy is NCHW.
 */
typedef struct pad_arguments {
    gpu_values from, to;
    gpu_image in, out;
    uint32_t top, left, images, lanes;
    bool is_planar;
} pad_arguments;

typedef struct __attribute__((aligned(16))) gpu_tap {
    int32_t row, column, channel; /* a channel of -1 gives zero */
} gpu_tap;

/* im2col: a row of `depth` taps, in whole quads, for each output pixel from `first_pixel` on. */
typedef struct unfold_arguments {
    gpu_values from, to;
    gpu_image in, out;
    gpu_window rows, columns;
    const gpu_tap *taps;
    uint32_t depth, first_pixel;
} unfold_arguments;

/*
 * Along one axis of an image of [outer, extent, inner], position p is computed unless p mod `rate`
 * is `offset`. Each other remainder is a phase, whose results are a tensor [outer, kept, inner].
 */
typedef struct gpu_perforation {
    uint32_t rate, offset; /* a rate of 1, with an offset of 1, computes all */
    uint32_t extent, kept, inner, phase_values;
} gpu_perforation;

/* Interpolation, bias, residual and activation. Without perforation it may run in place. */
typedef struct epilogue_arguments {
    gpu_values sums, residual, to;
    const float *bias;
    gpu_perforation perforation;
    lw_activation activation;
    uint32_t channels, lanes;
    uint32_t plane; /* the pixels of an image if the sums are NCHW, and else 0 */
} epilogue_arguments;

typedef struct pool_arguments {
    gpu_values from, to;
    gpu_image in, out;
    gpu_window rows, columns;
    lw_reduction reduction;
    bool count_padding;
    uint32_t lanes;
} pool_arguments;

enum { WALK_RANK = LW_MAX_RANK + 1 };

/* Maps an output index to two operands' indices. Innermost axis first; the last is unbounded. */
typedef struct gpu_walk {
    int rank;
    uint32_t dims[WALK_RANK], steps[2][WALK_RANK];
} gpu_walk;

typedef enum map_formula {
    MAP_IDENTITY,
    MAP_ARITHMETIC,
    MAP_SCALE_SHIFT,
    MAP_SOFTMAX,
    MAP_LOG_SOFTMAX
} map_formula;

/* A formula of up to three operands, and then the activation. `c` has the layout of `b`. */
typedef struct map_arguments {
    gpu_values a, b, c, to;
    gpu_walk walk;
    map_formula formula;
    lw_arithmetic arithmetic;
    lw_activation activation;
    uint32_t lanes;
} map_arguments;

/* From [outer, length, inner] to [outer, parts, inner]: a part takes every `parts`th position. */
typedef struct reduce_arguments {
    gpu_values from, to;
    const float *largest; /* optional, [outer, inner]: each value x counts as exp(x - largest) */
    uint32_t length, parts, inner;
    lw_reduction reduction;
    float scale;
} reduce_arguments;

typedef struct lrn_arguments {
    gpu_values from, to;
    uint32_t channels, inner;
    lw_lrn lrn;
} lrn_arguments;

typedef struct resample_arguments {
    gpu_values from, to;
    uint32_t in_length, out_length, inner, taps;
    const int32_t *sources;
    const float *weights;
} resample_arguments;

typedef struct select_arguments {
    gpu_values from, to;
    gpu_walk walk;
    const int32_t *lists[WALK_RANK]; /* for the walk's axes, as in lw_select */
    float fill;
} select_arguments;

/* Copies rows of `length` into wider ones, at `offset`. The source repeats after `rows`. */
typedef struct place_arguments {
    gpu_values from, to;
    uint32_t rows, length, pitch, offset;
} place_arguments;

typedef struct gpu_access {
    const int64_t *indices; /* NULL: 0, 1, 2 and so on */
    uint64_t delta, wrap;   /* a wrap of 0 is none */
} gpu_access;

enum { SPARE_ELEMENTS = 1 << 18 };

/* A thread for each element of each iteration. */
typedef struct move_arguments {
    const void *from;
    void *to;
    gpu_access source, target;
    uint64_t length;
    /* Earlier iterations store to `spare`, since their results would be overwritten in a race. */
    uint64_t first_lasting;
    void *spare;
    bool is_wide, is_atomic;
} move_arguments;

typedef struct widen_arguments {
    const void *from;
    float *to;
    lw_dtype dtype;
} widen_arguments;

/* A thread for each pixel of the model's input. */
typedef struct frame_arguments {
    lw_frame_sampling sampling;
    float *to;
} frame_arguments;

/* Keeps a stream busy, so that the host can queue what is to be timed before any of it starts. */
typedef struct delay_arguments {
    long long cycles;
} delay_arguments;

/* clang-format off */
#define LW_EACH_KERNEL(X)                                                                \
    X(pad) X(unfold) X(epilogue) X(pool) X(map) X(reduce) X(lrn) X(resample) X(select)   \
    X(place) X(move) X(widen) X(frame)
/* clang-format on */

typedef struct gpu_grid {
    uint64_t threads; /* at least 1; the last block may have idle ones */
    unsigned blocks, block_threads;
    size_t shared_bytes;
    cudaStream_t stream;
} gpu_grid;

#define LW_DECLARE_LAUNCH(name) \
    cudaError_t lw_launch_##name(const name##_arguments *arguments, gpu_grid grid);
LW_EACH_KERNEL(LW_DECLARE_LAUNCH)
LW_DECLARE_LAUNCH(delay)

#endif
