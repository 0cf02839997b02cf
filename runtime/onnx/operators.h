/* The ONNX operators that Leeway runs, and what the functions that lower them share. */
#ifndef LW_RUNTIME_ONNX_OPERATORS_H
#define LW_RUNTIME_ONNX_OPERATORS_H

#include "base/error.h"
#include "runtime/graph/views.h"
#include "runtime/onnx/model.h"

/* One node on its way into the graph. */
typedef struct lw_lowering {
    lw_builder b;
    const lw_model *model;
    const lw_onnx_node *node;
    /* Copies, which the node may change. An input that is left out has the value LW_NONE. */
    lw_view *inputs;
    size_t input_count;
    lw_view *outputs; /* the first starts as the first input */
    lw_status status; /* of the first expression that failed */
    bool is_trial;    /* the graph is only built to check the model */
} lw_lowering;

typedef lw_status lw_lower_fn(lw_lowering *l);
typedef lw_status lw_check_fn(const lw_onnx_node *node, lw_error *err);

/* What passes over the model, such as the emitter, may assume of an operator. */
typedef enum lw_role {
    LW_ROLE_OTHER,
    LW_ROLE_RESHAPE, /* these four only move the first input's elements, or a concat all inputs' */
    LW_ROLE_PICK,
    LW_ROLE_TRANSPOSE,
    LW_ROLE_CONCAT,
    LW_ROLE_RESIZE,
    LW_ROLE_CAST,
    LW_ROLE_ARITHMETIC,
    LW_ROLE_REDUCE,
    LW_ROLE_SOFTMAX,
    LW_ROLE_LOOP_START,
    LW_ROLE_LOOP_END,
    LW_ROLE_LAYER, /* it becomes convolutions, pools, norms and activations of its first input */
} lw_role;

typedef struct lw_operator {
    const char *name;
    lw_lower_fn *lower;
    size_t required_inputs;
    unsigned constant_inputs; /* a bit for each that must be known before the first batch */
    int variant;              /* tells apart the operators that share `lower` */
    lw_check_fn *check;       /* of its attributes; may be NULL */
    lw_site_kind site;
    lw_role role;
    bool many_outputs, reads_only_shapes, rounds;
    bool takes_example;     /* a second input, of which only the type matters */
    unsigned index_outputs; /* a bit for each that holds positions, such as classes */
    bool merges_branches;   /* inputs from a branch that was not taken are missing */
    bool is_microsoft;      /* of ONNX Runtime's domain, com.microsoft */
    bool takes_4_bits;      /* initializers of 4-bit integers, which were widened to bytes */
    bool packs_weights;     /* its second input, if constant, is only ever a layer's weights */
    bool is_internal;       /* of lw_internal_domain */
    /*
     * The size of its result depends on the data. An internal node of the same name takes its
     * inputs and makes a list. This one takes the first of those inputs, the list and its length.
     */
    bool is_sized_by_data;
    bool makes_list; /* it is that internal node */
} lw_operator;

/* For `constant_inputs`. */
enum { LW_ALL_BUT_FIRST = 0xfe, LW_ALL_INPUTS = 0xff };

#define LW_OPERATOR(op_type, function, required) \
    .name = (op_type), .lower = lower_##function, .required_inputs = (required)

/* Each lower_<family>.c has a table of rows, which ends with a zeroed one. */
/* clang-format off */
#define LW_OPERATOR_FAMILIES(X)                                                          \
    X(arithmetic) X(attention) X(constants) X(conv_transpose) X(einsum) X(functions)     \
    X(indexing) X(lists) X(logic) X(loops) X(matmuls) X(norms) X(quantisers)             \
    X(quantised_layers) X(recurrent) X(reductions) X(resize) X(sampling) X(selections)   \
    X(shapes) X(spectra) X(windows) X(fused_attention)
/* clang-format on */

#define LW_FAMILY_DECLARATION(family) extern const lw_operator lw_##family##_operators[];
LW_OPERATOR_FAMILIES(LW_FAMILY_DECLARATION)

/* How many of its first inputs bear on what a node gives. */
static inline size_t lw_operand_count(const lw_onnx_node *node)
{
    const size_t count = node->proto->n_input;
    return node->type && node->type->takes_example && count > 1 ? 1 : count;
}

/* Whether an input must be known when the node is lowered. */
static inline bool lw_must_be_constant(const lw_onnx_node *node, size_t input)
{
    return node->type && node->inputs[input] != LW_NONE && input < 32 &&
           node->type->constant_inputs >> input & 1;
}

static inline bool lw_reads_values(const lw_onnx_node *node)
{
    return !node->type || !node->type->reads_only_shapes;
}

static inline bool lw_has_role(const lw_onnx_node *node, lw_role role)
{
    return node->type && node->type->role == role;
}

/* That of the nodes that inlining adds. It is known by its address, so no file can name it. */
extern char lw_internal_domain[];

bool lw_is_standard_domain(const char *domain);

/* NULL if there is none. */
const lw_operator *lw_find_operator(const char *domain, const char *name);

static inline bool lw_needs_output(const lw_lowering *l, size_t output)
{
    const size_t tensor = output < l->node->proto->n_output ? l->node->outputs[output] : LW_NONE;
    return tensor != LW_NONE && l->model->tensors[tensor].needed;
}

/* For an output that the node may leave out. */
static inline void lw_set_result(lw_lowering *l, size_t output, lw_view view)
{
    if (output < l->node->proto->n_output)
        l->outputs[output] = view;
}

#define lw_invalid(l, ...) lw_fail((l)->b.err, LW_INVALID, __VA_ARGS__)
#define lw_unsupported(l, ...) lw_fail((l)->b.err, LW_UNSUPPORTED, __VA_ARGS__)

/* attributes.c */

typedef struct lw_ints {
    const int64_t *values;
    size_t count;
    bool given;
} lw_ints;

const LwOnnx__Attribute *lw_find_attribute(const lw_onnx_node *node, const char *name);
int64_t lw_int_attribute(const lw_onnx_node *node, const char *name, int64_t fallback);
float lw_float_attribute(const lw_onnx_node *node, const char *name, float fallback);
lw_ints lw_ints_attribute(const lw_onnx_node *node, const char *name);

/* The place of the attribute's text among `choices`, which end with NULL. The default is 0. */
lw_status lw_choice_attribute(const lw_onnx_node *node, const char *name,
                              const char *const *choices, int *out, lw_error *err);

bool lw_has_input(const lw_lowering *l, size_t input);

/* Many settings were attributes in early opsets and are inputs now. These two take either. */
lw_status lw_ints_setting(lw_lowering *l, const char *attribute, size_t input, lw_ints *out);
lw_status lw_scalar_setting(lw_lowering *l, const char *attribute, size_t input, double *inout);

/* Negative axes count from the end. */
lw_status lw_resolve_axis(const lw_lowering *l, int64_t axis, int rank, int *out);
lw_status lw_resolve_axes(const lw_lowering *l, lw_ints axes, int rank, unsigned *bits);

static inline unsigned lw_axes_from(int first, int rank)
{
    return (1U << rank) - (1U << first);
}

lw_status lw_shape_from_ints(const lw_lowering *l, lw_ints dims, lw_shape *out);

/* lower_arithmetic.c */

/* Adds an op of 2 or 3 inputs that broadcasts. It may change `operands`. */
lw_status lw_broadcast_op(lw_lowering *l, lw_op op, lw_view *operands, lw_view *out);

/* Before opset 7 the right operand lined up at `axis`, and a PRelu's slopes with the channels. */
lw_status lw_align_old_style(lw_lowering *l, lw_view *right, bool is_prelu);

/* `*left` = `*left` (op) `right`, with broadcasting. */
lw_status lw_combine(lw_lowering *l, lw_arithmetic arithmetic, lw_view *left, lw_view right);

lw_status lw_combine_scalar(lw_lowering *l, lw_arithmetic arithmetic, lw_view *left, float value);

lw_status lw_activate(lw_lowering *l, lw_view *view, lw_activation activation);

/* lower_attention.c. The first two are formulas, as in expressions.h. */

/* To [batch, heads, tokens, size], from that or from [batch, tokens, heads * size]; and back. */
lw_view lw_split_heads(lw_lowering *l, lw_view x, int64_t heads);
lw_view lw_join_heads(lw_lowering *l, lw_view x);

/* Sets the node's output, from heads and the angles of their pairs, as [batch, 1, tokens, pairs].
 */
lw_status lw_rotate_heads(lw_lowering *l, lw_view x, lw_view cosines, lw_view sines);

/* lower_fused_attention.c. `packed` has queries, keys and values side by side. The rest number
 * inputs. */
lw_status lw_attend_to_packed(lw_lowering *l, lw_view packed, size_t padding, size_t past,
                              size_t bias);

/* lower_norms.c: normalises the first output along `axes`. Its statistics are the next outputs. */
lw_status lw_standardise(lw_lowering *l, unsigned axes, bool centres, float usual_epsilon);

/* lower_windows.c and lower_conv_transpose.c */

enum { LW_PAD_EXPLICIT, LW_PAD_SAME_UPPER, LW_PAD_SAME_LOWER, LW_PAD_VALID };
lw_status lw_read_auto_pad(const lw_onnx_node *node, int *out, lw_error *err);

/* Entry `index` of a list attribute that has `count` entries of at least `least`, its default. */
lw_status lw_window_entry(const lw_lowering *l, const char *name, size_t count, size_t index,
                          int64_t least, int64_t *out);

/* Fills in all of a window but its size, for one of `axes` axes, and gives the number of its
 * positions. */
lw_status lw_read_window(const lw_lowering *l, size_t axis, size_t axes, int64_t extent,
                         lw_window *window, int64_t *positions);

/* The first input must have a batch, channels, and up to `most_axes` further axes. */
lw_status lw_check_window_rank(const lw_lowering *l, int most_axes);
lw_status lw_read_bias(lw_lowering *l, int64_t filters, const float **out);

/* From NCW or NCHW to NHWC. */
lw_shape lw_as_image(const lw_shape *shape);

lw_check_fn lw_check_window;

/* lower_functions.c: applies the `activation` attribute of ONNX Runtime's fused nodes to the
 * output. */
lw_status lw_apply_fused_activation(lw_lowering *l);

/* lower_logic.c: 0 or 1 for a constant of one element, and else -1. */
int lw_read_condition(const lw_builder *b, const lw_view *view);

/* lower_matmuls.c. Both have rank 2 or more. */
lw_status lw_multiply(lw_lowering *l, lw_view *left, lw_view right);

/* lower_quantisers.c */

/* How integers stand for real numbers. A zero point without a value is 0. */
typedef struct lw_scaling {
    lw_view scale, zero;
    int axis;      /* along which there may be a scale for each entry or block */
    int64_t block; /* 0 for each entry */
} lw_scaling;

/* From the node's input `first` and the one after it, which may be left out. */
lw_scaling lw_scaling_at(const lw_lowering *l, size_t first, int axis);

/* These are formulas, as in expressions.h. `dtype` is that of the integers if there is no zero
 * point. */
lw_view lw_quantise(lw_lowering *l, lw_view x, lw_scaling how, lw_dtype dtype);
lw_view lw_dequantise(lw_lowering *l, lw_view x, lw_scaling how);

/* The scaling that DynamicQuantizeLinear chooses. */
lw_scaling lw_scaling_for_range(lw_lowering *l, lw_view x);

/* lower_shapes.c. It may change `parts`. */
lw_status lw_concat(lw_lowering *l, lw_view *parts, size_t count, int axis, lw_view *out);

/* lower_reductions.c */

/* Completes `op` with the shapes that it has along `axes`, and applies it to `view`. */
lw_status lw_apply_along(lw_lowering *l, lw_view *view, lw_op op, unsigned axes);

/* Gives the values and their indices, with `k` entries along `axis`. */
lw_status lw_take_top(lw_lowering *l, lw_view view, int axis, lw_top_k top, lw_view *results);

/* The axes in the bit set `axes` are left with a size of 1. */
lw_status lw_reduce(lw_lowering *l, lw_view *view, lw_reduction reduction, unsigned axes);
lw_status lw_need_channels(const lw_lowering *l);

/* lower_selections.c */

/* Repeats each axis up to its size in `shape`. */
lw_status lw_expand(lw_lowering *l, lw_view *view, const lw_shape *shape);

/* Takes the entries of `*view` along an axis at int64 indices, whose shape is ignored. */
lw_status lw_take(lw_lowering *l, lw_view *view, int axis, lw_view indices);

/* Keeps the part of `*view` that has `shape`, and starts at `first` along each axis. */
lw_status lw_crop(lw_lowering *l, lw_view *view, const int64_t *first, const lw_shape *shape);

#endif
