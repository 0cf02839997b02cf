/*
 * What each op computes, whatever the backend. Operands are dense and row-major, and images are
 * NHWC. There is no reshape op: each op states the shapes in which it reads its inputs.
 */
#ifndef LW_TENSOR_OPS_OP_H
#define LW_TENSOR_OPS_OP_H

#include "base/mapping.h"
#include "base/memory.h"
#include "base/tensor.h"
#include "tensor_ops/knobs.h"

/* The table of ops. Each kind has a file in ops/, which defines its row as lw_op_<name>. */
#define LW_OP_KINDS(X)                                                                             \
    X(CONV, conv)               /* [N, H, W, C], and perhaps a residual shaped like the output */  \
    X(POOL, pool)               /* [N, H, W, C] */                                                 \
    X(MATMUL, matmul)           /* [..., M, K] by [..., K, N], of equal rank, broadcasting */      \
    X(GEMM, gemm)               /* the same on strided matrices in any shapes */                   \
    X(ATTENTION, attention)     /* likewise: queries, keys, values, and up to two masks */         \
    X(BINARY, binary)           /* two operands of equal rank, broadcasting */                     \
    X(MOD, mod)                 /* likewise */                                                     \
    X(COMPARE, compare)         /* likewise, giving bools */                                       \
    X(WHERE, where)             /* bools and two operands, likewise */                             \
    X(ACTIVATION, activation)   /* any shape */                                                    \
    X(LOOKUP, lookup)           /* [N, H, W, C] on known levels, to a table's entry for each */    \
    X(MATH, math)               /* any shape */                                                    \
    X(BITWISE, bitwise)         /* two integer operands of equal rank, broadcasting */             \
    X(BIT_CAST, bit_cast)       /* any shape, to another element type of the same size */          \
    X(CAST, cast)               /* any shape, to another element type */                           \
    X(COPY, copy)               /* any shape, to another device */                                 \
    X(BATCH_NORM, batch_norm)   /* [outer, channels, inner] */                                     \
    X(LAYER_NORM, layer_norm)   /* [rows, length, 1] */                                            \
    X(ROTARY, rotary)           /* features, and cosines and sines that broadcast to them */       \
    X(MATCH, match)             /* even tokens' scores and int64 partners, to each token's slot */ \
    X(REDUCE, reduce)           /* [outer, length, inner] to [outer, 1, inner] */                  \
    X(SOFTMAX, softmax)         /* [outer, length, inner] */                                       \
    X(LRN, lrn)                 /* [outer, channels, inner] */                                     \
    X(TOP_K, top_k)             /* [outer, length, inner] to k values, and their int64 indices */  \
    X(RESAMPLE, resample)       /* [outer, length, inner] to another length */                     \
    X(SELECT, select)           /* any shape, by constant indices: transposes, slices, pads */     \
    X(GATHER, gather)           /* [batch, rows, inner] by [batch, count, rank] int64 indices */   \
    X(SCATTER, scatter)         /* likewise, and [batch, count, inner] updates */                  \
    X(SCAN, scan)               /* [outer, length, inner] to its running sums or products */       \
    X(GRID_SAMPLE, grid_sample) /* [N, ..., C] at [N, points, axes] coordinates */                 \
    X(ROI_ALIGN, roi_align)     /* [N, H, W, C], [R, 4] boxes and [R] int64 image numbers */       \
    X(NONZERO, nonzero)         /* [n] bools to the int64 positions of the true, and a count */    \
    X(UNIQUE, unique)           /* [n, inner] to int64 lists of the distinct rows, and a count */  \
    X(NMS, nms)                 /* boxes, scores and two thresholds to a list, and a count */      \
    X(CONCAT, concat)           /* any number of [outer, length] */                                \
    X(JOIN, join)               /* strided parts of images, to the channels of one [N, H, W, C] */ \
    X(EXTERNAL, external)       /* at most one input; it brings its own function */

#define LW_OP_ENUMERATOR(kind, name) LW_OP_##kind,
typedef enum lw_op_kind { LW_OP_KINDS(LW_OP_ENUMERATOR) LW_OP_KIND_COUNT } lw_op_kind;

#define LW_MAX_OUTPUTS 2

typedef enum lw_quantisation {
    LW_UNQUANTISED,
    /* A byte for each value: which of the operand's `levels` it is. */
    LW_BYTE_LEVELS,
} lw_quantisation;

/*
 * The 256 values `scale` * k, for whole numbers k from `low` on, among which is 0. A scale of 0
 * means any values. A `low` of NaN means that it differs from batch to batch.
 */
typedef struct lw_levels {
    float scale, low;
} lw_levels;

/* An input or output, as its op sees it. */
typedef struct lw_operand {
    lw_dtype dtype;
    lw_shape shape;
    const void *data; /* only constants have it */
    lw_quantisation quantisation;
    lw_levels levels; /* for LW_BYTE_LEVELS */
} lw_operand;

#define LW_FUNCTIONS(X)                                                 \
    X(LW_IDENTITY, "identity")                                          \
    X(LW_CLAMP, "clamp")               /* min(max(x, a), b) */          \
    X(LW_LEAKY_RELU, "leaky_relu")     /* a * x below zero */           \
    X(LW_HARD_SIGMOID, "hard_sigmoid") /* a * x + b, clamped to 0..1 */ \
    X(LW_HARD_SWISH, "hard_swish")                                      \
    X(LW_SIGMOID, "sigmoid")                                            \
    X(LW_SILU, "silu")                                                  \
    X(LW_TANH, "tanh")                                                  \
    X(LW_ERF, "erf")                                                    \
    X(LW_GELU, "gelu")                                                  \
    X(LW_GELU_TANH, "gelu_tanh")                                        \
    X(LW_EXP, "exp")                                                    \
    X(LW_SQRT, "sqrt")                                                  \
    X(LW_RECIPROCAL, "reciprocal")                                      \
    X(LW_NEGATE, "neg")                                                 \
    X(LW_ABS, "abs")                                                    \
    X(LW_ELU, "elu") /* b * x, or below zero, b * a * (exp(x) - 1) */   \
    X(LW_LOG, "log")                                                    \
    X(LW_SOFTPLUS, "softplus")                                          \
    X(LW_MISH, "mish")                                                  \
    X(LW_FLOOR, "floor")                                                \
    X(LW_CEIL, "ceil")                                                  \
    X(LW_ROUND, "round")       /* half to even */                       \
    X(LW_QUANTISE, "quantise") /* to the nearest of the lw_levels {a, b} */

#define LW_FUNCTION_ENUMERATOR(function, name) function,
typedef enum lw_function { LW_FUNCTIONS(LW_FUNCTION_ENUMERATOR) } lw_function;

typedef struct lw_activation {
    lw_function function;
    float a, b;
} lw_activation;

typedef enum lw_arithmetic {
    LW_ADD,
    LW_SUBTRACT,
    LW_MULTIPLY,
    LW_DIVIDE,
    LW_MINIMUM,
    LW_MAXIMUM,
    LW_POWER,
    LW_PRELU,
} lw_arithmetic;

/* Both are indexed by their enum, and end with NULL. */
extern const char *const lw_function_names[];
extern const char *const lw_arithmetic_names[];

typedef enum lw_reduction {
    LW_REDUCE_MAX,
    LW_REDUCE_MEAN,
    LW_REDUCE_MIN,
    LW_REDUCE_SUM
} lw_reduction;

typedef enum lw_comparison { LW_EQUAL, LW_NOT_EQUAL, LW_LESS, LW_LESS_OR_EQUAL } lw_comparison;

/* A sliding window along one axis. */
typedef struct lw_window {
    int64_t size, stride, dilation, pad_before, pad_after;
    int64_t overhang; /* how far a pool's last window may reach beyond the padding */
} lw_window;

/*
 * Weights as a model stores them. They become floats in a convolution's order only while they are
 * packed, so that a model is not held twice.
 */
typedef struct lw_stored_weights {
    lw_tensor tensor;          /* its shape has the filters first */
    size_t steps[LW_MAX_RANK]; /* in elements, along each axis of that shape */
    const lw_mapping *file;    /* in which the data lies; NULL if it is in memory */
    const float *scales;       /* optional: a factor for each filter */
} lw_stored_weights;

/* A dense layer is a 1x1 convolution of [rows, 1, 1, K]. */
typedef struct lw_conv {
    lw_window rows, columns;
    size_t groups;
    const float *weights; /* [filters, channels, rows, columns]; NULL until they are loaded */
    const float *bias;    /* may be NULL */
    size_t filters;
    size_t channels;                 /* in a group; inference sets it from the input */
    lw_levels input_levels;          /* on which the input is known to lie */
    const lw_stored_weights *stored; /* ignored if there are `weights` */
    size_t head_width;               /* if its input is the heads of an attention; else 0 */
} lw_conv;

typedef struct lw_pooling {
    lw_window rows, columns;
    lw_reduction reduction; /* max, mean or min */
    bool count_padding;     /* in a mean's divisor */
} lw_pooling;

/* Inference-time batch norm: x * scale + shift, per channel. */
typedef struct lw_batch_norm {
    const float *scale, *shift;
} lw_batch_norm;

/* Divides by the root mean square, and then scales and shifts each position. */
typedef struct lw_layer_norm {
    bool centres; /* it first subtracts the mean; an RMSNorm does not */
    float epsilon;
    lw_batch_norm affine; /* both NULL, or neither */
} lw_layer_norm;

/* A stack of matrices inside an operand. All counts are in elements. */
typedef struct lw_matrices {
    const size_t *origins; /* of each matrix */
    size_t rows, columns;
    size_t row_step, column_step;
} lw_matrices;

static inline size_t lw_matrix_index(const lw_matrices *m, size_t matrix, size_t row, size_t column)
{
    return m->origins[matrix] + row * m->row_step + column * m->column_step;
}

static inline lw_matrices lw_transposed_matrices(lw_matrices m)
{
    return (lw_matrices){m.origins, m.columns, m.rows, m.column_step, m.row_step};
}

/* Attention's inputs. A mask of floats is added to the scores, and one of bools replaces some. */
enum { LW_QUERIES, LW_KEYS, LW_VALUES, LW_FIRST_MASK, LW_MOST_STRIDED_INPUTS = LW_FIRST_MASK + 2 };

/*
 * A GEMM gives `scale` * A * B. Attention gives softmax(masks(`scale` * Q * transpose(K))) * V, and
 * its Q, K and V have a row for each token. The result's matrices cover the output.
 */
typedef struct lw_products {
    size_t count; /* of matrices, or heads */
    float scale;
    bool zeroes_nan; /* a query whose softmax is NaN, as when all keys are masked, gives zeros */
    const lw_matrices *inputs;
    lw_matrices result;
    struct {
        bool when;
        float value;
    } fills[LW_MOST_STRIDED_INPUTS - LW_FIRST_MASK]; /* for each mask of bools */
} lw_products;

/* Merges so many even tokens, those with the highest scores, into the odd ones that they name. */
typedef struct lw_matching {
    size_t tokens, merged;
} lw_matching;

/* The channels that one input gives to a join. */
typedef struct lw_image_part {
    const size_t *rows, *columns; /* a pixel is at the sum of these, in its image */
    size_t channels, channel_step;
} lw_image_part;

#define LW_MOST_JOINED ((size_t)8)

typedef struct lw_joining {
    size_t height, width;
    const lw_image_part *parts;
} lw_joining;

typedef struct lw_lookup {
    lw_levels levels; /* of the input */
    const float
        *table; /* for each of those, from the lowest; the activation leaves them as they are */
} lw_lookup;

typedef struct lw_lrn {
    int64_t size;
    float alpha, beta, bias;
} lw_lrn;

/*
 * Output axis `a` walks input axis `axis[a]`, and its index i reads index `index[a][i]` there.
 * A NULL list means i itself; -1 on any axis gives `fill`.
 */
typedef struct lw_select {
    int axis[LW_MAX_RANK];
    const int32_t *index[LW_MAX_RANK];
    double fill;
    int64_t length[LW_MAX_RANK]; /* of each list */
} lw_select;

typedef struct lw_top_k {
    int64_t k;
    bool smallest;
    bool prefers_last; /* among equals */
} lw_top_k;

/* Output position i is the sum over taps t of weights[i][t] times input position sources[i][t]. */
typedef struct lw_resampling {
    size_t taps;
    const int32_t *sources;
    const float *weights;
    int64_t length; /* of the output */
} lw_resampling;

/* Functions that no kernel fuses, by their names in the C library. */
/* clang-format off */
#define LW_MATH_FUNCTIONS(X)                                                         \
    X(SIN, sin) X(COS, cos) X(TAN, tan) X(ASIN, asin) X(ACOS, acos) X(ATAN, atan)    \
    X(SINH, sinh) X(COSH, cosh) X(ASINH, asinh) X(ACOSH, acosh) X(ATANH, atanh)      \
    X(ERFC, erfc)
/* clang-format on */

#define LW_MATH_ENUMERATOR(function, name) LW_MATH_##function,
typedef enum lw_math { LW_MATH_FUNCTIONS(LW_MATH_ENUMERATOR) } lw_math;

typedef enum lw_bitwise {
    LW_BIT_AND,
    LW_BIT_OR,
    LW_BIT_XOR,
    LW_SHIFT_LEFT,
    LW_SHIFT_RIGHT
} lw_bitwise;

/* The rows of a gather or scatter form a grid with an axis for each index. Negative ones count from
 * the end. */
typedef struct lw_indexing {
    lw_shape grid;
    bool combines;            /* a scatter; otherwise the last update replaces the row */
    lw_arithmetic arithmetic; /* of the row and its update */
} lw_indexing;

typedef struct lw_scan {
    lw_arithmetic arithmetic; /* add or multiply */
    bool is_exclusive, is_reversed;
} lw_scan;

typedef enum lw_interpolation { LW_LINEAR, LW_NEAREST, LW_CUBIC } lw_interpolation;
typedef enum lw_border { LW_BORDER_ZEROS, LW_BORDER_REPEATS, LW_BORDER_REFLECTS } lw_border;

/* Where coordinates -1 and 1 lie: at the image's edges, or in the middles of its outer pixels. */
typedef enum lw_coordinates { LW_TO_EDGES, LW_TO_MIDDLES, LW_IN_PIXELS } lw_coordinates;

/* A point's first coordinate is along the image's last axis. */
typedef struct lw_grid_sampling {
    lw_interpolation interpolation;
    lw_border border;
    lw_coordinates coordinates;
} lw_grid_sampling;

typedef struct lw_roi_pooling {
    int64_t height, width;
    int64_t samples; /* along each side of a bin; 0 for about one a pixel */
    float scale;     /* from the boxes' units to pixels */
    bool takes_max, is_centred;
} lw_roi_pooling;

/* The rows of a unique's first output. Each has room for all rows of the input. */
enum { LW_UNIQUE_FIRSTS, LW_UNIQUE_INVERSE, LW_UNIQUE_COUNTS, LW_UNIQUE_LISTS };

/* Non-maximum suppression. */
typedef struct lw_suppression {
    int64_t most;     /* boxes kept for each image and class */
    bool has_centres; /* a box is its centre and its size, and not two corners */
} lw_suppression;

typedef struct lw_external {
    const char *method;
    void (*run)(void *context, const float *input, float *output); /* for one unit */
    void *context;
} lw_external;

typedef struct lw_op {
    lw_op_kind kind;
    size_t input_count;
    lw_operand *inputs;
    union { /* lw_op_infer() sets them */
        lw_operand output;
        lw_operand outputs[LW_MAX_OUTPUTS];
    };
    lw_activation activation; /* applied last by a kind that `fuses_activation` */
    lw_knobs knobs;
    union {
        lw_conv conv;
        lw_pooling pool;
        lw_arithmetic arithmetic;
        bool truncates; /* mod: the result has the dividend's sign, not the divisor's */
        lw_comparison comparison;
        lw_dtype cast_to;
        lw_batch_norm norm;
        lw_layer_norm layer_norm;
        lw_products products;
        size_t pair_distance; /* rotary: feature i of each 2 * this turns with i + this */
        lw_matching matching;
        lw_joining joining;
        lw_lookup lookup;
        lw_top_k top_k;
        lw_reduction reduction;
        bool logarithm; /* softmax: give its logarithm */
        lw_lrn lrn;
        lw_select select;
        lw_resampling resampling;
        lw_math math;
        lw_bitwise bitwise;
        lw_indexing indexing;
        lw_scan scan;
        lw_grid_sampling sampling;
        lw_roi_pooling roi;
        bool is_sorted; /* unique: rising, and not in the order of first appearance */
        lw_suppression suppression;
        lw_external external;
    };
} lw_op;

/* Positions `first` to `end` - 1 along an axis. */
typedef struct lw_span {
    int64_t first, end;
} lw_span;

/* What a position along one axis of the outputs reads of an input. */
typedef enum lw_reach {
    LW_READS_ALL,    /* the op mixes the positions along that axis, or has no rule for it */
    LW_READS_SAME,   /* the same position */
    LW_READS_REGION, /* the positions that the kind's `region` gives */
    LW_BROADCASTS,   /* the input does not vary along it */
} lw_reach;

typedef struct lw_axis_source {
    lw_reach reach;
    int axis; /* of the input */
} lw_axis_source;

/* One element of the output, at an index along each axis. All inputs have data. */
typedef lw_number lw_element_fn(const lw_op *op, const size_t *at);

/* A row of the table of ops. Only `name`, `infer` and one form of the reference are required. */
typedef struct lw_op_info {
    const char *name;
    size_t extra_outputs;
    bool needs_floats;     /* as inputs */
    bool fuses_activation; /* it applies `activation` to its result */
    /* Checks the inputs, and sets the outputs' types and shapes. */
    lw_status (*infer)(lw_op *op, lw_error *err);
    /* The reference, in one of two forms. `evaluate` returns NULL, or a fault in the data. */
    lw_element_fn *element;
    const char *(*evaluate)(const lw_op *op, void *const *outputs);
    /* The multiply-accumulates, or other steps, for one element of the output. */
    double (*macs_per_element)(const lw_op *op);
    double (*steps_per_element)(const lw_op *op);
    /* Two ops are compared by this many bytes of their parameters, and then by `same`. */
    size_t parameter_bytes;
    bool (*same)(const lw_op *a, const lw_op *b);
    /* These let a batch be cut into samples, and an image into bands of rows. */
    lw_axis_source (*source)(const lw_op *op, size_t input, int axis);
    lw_span (*region)(const lw_op *op, int axis, lw_span output);
    /* Restricts the op to `output`, with that span's region as input. False if out of memory. */
    bool (*crop)(lw_op *op, int axis, lw_span output, lw_pool *pool);
} lw_op_info;

#define LW_OP_DECLARATION(kind, name) extern const lw_op_info lw_op_##name;
LW_OP_KINDS(LW_OP_DECLARATION)

/* op.c */

const lw_op_info *lw_op_info_of(const lw_op *op);
size_t lw_op_output_count(const lw_op *op);
lw_status lw_op_infer(lw_op *op, lw_error *err);

/* Runs the reference. All inputs have data. Returns NULL, or what is wrong with that data. */
const char *lw_op_evaluate(const lw_op *op, void *const *outputs);

/* Multiply-accumulates of the exact, direct computation. */
double lw_op_macs(const lw_op *op);

/* Iterations of the op's loops, beyond one for each output value. */
double lw_op_steps(const lw_op *op);

/* Whether the ops have equal parameters, operand types and shapes, and constants. */
bool lw_op_equal(const lw_op *a, const lw_op *b);

lw_axis_source lw_op_source(const lw_op *op, size_t input, int axis);

/* Whether every operand holds floats: float32, or a narrower form that a backend chose for it. */
bool lw_op_is_float(const lw_op *op);
bool lw_operand_is_float(const lw_operand *operand);
size_t lw_operand_bytes(const lw_operand *operand);

/* How far a window reaches, from its first tap to its last. */
static inline int64_t lw_window_span(const lw_window *window)
{
    return (window->size - 1) * window->dilation + 1;
}

/* The input index of a window's first tap; negative inside the padding. */
static inline int64_t lw_window_start(const lw_window *window, size_t position)
{
    return (int64_t)position * window->stride - window->pad_before;
}

/* The number of windows on an axis; 0 if there is none. */
int64_t lw_window_positions(const lw_window *window, int64_t extent);

/* ops/conv.c */

/* The weights in one filter, and in all. The second is 0 for other kinds of op. */
size_t lw_filter_size(const lw_op *op);
size_t lw_conv_weight_count(const lw_op *op);

/* A convolution in which each channel has one filter of its own. */
bool lw_is_depthwise(const lw_op *op);

/* Whether the op multiplies rows, such as tokens, by a constant matrix, and subsamples nothing. */
bool lw_is_dense(const lw_op *op);

/* ops/gemm.c: a matmul as strided matrices. False when memory is short. */
bool lw_matmul_as_gemm(const lw_op *matmul, lw_pool *pool, lw_products *out);

/* ops/attention.c */

/* Whether input `input`, or the result for LW_RESULT, has just one row of the operand per token. */
#define LW_RESULT SIZE_MAX
bool lw_is_token_major(const lw_op *attention, size_t input);

/* weights.c */

/* Gives a convolution its `weights`, in `pool` if need be. It leaves other ops as they are. */
lw_status lw_load_weights(lw_op *op, lw_pool *pool, lw_error *err);

/* Whether two convolutions have equal weights and biases, whatever their images. It reads no file.
 */
bool lw_have_same_filters(const lw_op *a, const lw_op *b);

/* Equal for all convolutions that have the same filters. */
uint64_t lw_hash_filters(const lw_op *op);

/* Whether no weight, as sampling scales it, is NaN or above `limit` in magnitude. */
bool lw_weights_are_within(const lw_op *op, float limit);

/* ops/activation.c and ops/binary.c: the reference for single numbers. */
lw_number lw_activate_number(const lw_activation *activation, lw_number x);
double lw_combine_reals(lw_arithmetic arithmetic, double a, double b);
lw_number lw_combine_numbers(lw_arithmetic arithmetic, lw_number a, lw_number b);

#endif
