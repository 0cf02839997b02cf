/*
 * A network as ops on typed values of concrete shapes, in an order in which the ops can run. A
 * value's type, quantisation and device change only through a node. An op may read a value in any
 * shape of as many elements, so a reshape needs no node.
 */
#ifndef LW_RUNTIME_GRAPH_GRAPH_H
#define LW_RUNTIME_GRAPH_GRAPH_H

#include "tensor_ops/op.h"

#define LW_NONE SIZE_MAX

typedef enum lw_processor { LW_ON_CPU, LW_ON_GPU, LW_PROCESSORS } lw_processor;

typedef struct lw_value {
    lw_dtype dtype;
    lw_shape shape;   /* as its node's inference gave it */
    const void *data; /* only constants have it, and every empty value is a constant */
    /* Only a plan's graph has other than the defaults of these three. */
    lw_quantisation quantisation;
    lw_levels levels;
    lw_processor device;
    /* A part is the elements of the value `within`, from `offset` on. Only ranks have parts. */
    bool is_part;
    size_t within, offset;
    const lw_mapping *file; /* in which the data still lies; no node reads such a value */
    size_t origin;          /* in a variant: see lw_origin(); 0 if a knob has added the value */
} lw_value;

typedef enum lw_site_kind {
    LW_SITE_NONE,
    LW_SITE_CONV,
    LW_SITE_MATMUL,
    LW_SITE_KINDS
} lw_site_kind;

/* A place where a config's knobs apply: a Conv, Gemm or MatMul of the model. */
typedef struct lw_site {
    const char *name;
    lw_site_kind kind;
    size_t index; /* among the sites of its kind, by which config files find it */
    size_t layer; /* among all sites, of which the convolutions come first */
} lw_site;

typedef struct lw_node {
    lw_op op;
    size_t *inputs; /* a value for each of the op's inputs */
    union {
        size_t output;
        size_t outputs[LW_MAX_OUTPUTS];
    };
    const char *name;
    const lw_site *site; /* NULL if no knob reaches it */
    bool keeps_to_cpu;   /* at a site: even where there is a GPU */
} lw_node;

typedef struct lw_graph_port {
    size_t value; /* LW_NONE for an input that was fixed */
    lw_shape shape;
    bool is_constant; /* an output that stands once for the whole batch, and that no node writes */
} lw_graph_port;

/* A zeroed graph is empty. Release its pool when done. Adding moves its values and its nodes. */
typedef struct lw_graph {
    lw_pool pool;
    lw_value *values;
    size_t value_count;
    lw_node *nodes;
    size_t node_count;
    lw_graph_port *inputs, *outputs;
    size_t input_count, output_count;
    size_t stored_bytes, computed_bytes; /* of constants: those that it was given, and its own */
    double folding_steps;

    const struct lw_graph *exact;     /* of which a variant was made */
    const struct lw_graph *unfused;   /* optional: the same before lw_fuse() */
    struct lw_rounded_value *rounded; /* only while a model is lowered */
} lw_graph;

/* Names an output of a node of the exact graph, which a variant's value approximates. */
static inline size_t lw_origin(size_t node, size_t output)
{
    return 1 + node * LW_MAX_OUTPUTS + output;
}

static inline size_t lw_layer_of(const lw_node *node)
{
    return node->site ? node->site->layer : LW_NONE;
}

static inline size_t lw_value_count(const lw_value *value)
{
    return lw_shape_count(&value->shape);
}

static inline lw_operand lw_operand_of(const lw_value *value)
{
    return (lw_operand){value->dtype, value->shape, value->data, value->quantisation,
                        value->levels};
}

static inline size_t lw_value_bytes(const lw_value *value)
{
    const lw_operand operand = lw_operand_of(value);
    return lw_operand_bytes(&operand);
}

/* The inputs come first, and then the outputs. */
static inline const lw_graph_port *lw_port_at(const lw_graph *graph, size_t port)
{
    return port < graph->input_count ? &graph->inputs[port]
                                     : &graph->outputs[port - graph->input_count];
}

/* For one unit; 0 for an input that was fixed. */
static inline size_t lw_port_bytes(const lw_graph *graph, const lw_graph_port *port)
{
    return port->value == LW_NONE
               ? 0
               : lw_shape_count(&port->shape) * lw_dtype_size(graph->values[port->value].dtype);
}

/* graph.c */

/* A constant's data must outlive the graph. */
lw_status lw_graph_add_value(lw_graph *graph, lw_value value, size_t *out, lw_error *err);

/*
 * Appends a copy of `node`, whose op's inputs need only their shapes. Inference gives its outputs'
 * values their types and shapes. With an output of LW_NONE they are new values, and `node` gets
 * them.
 */
lw_status lw_graph_append(lw_graph *graph, lw_node *node, lw_error *err);

/* The same with new values, but an op on constants alone is computed at once, and adds no node. */
lw_status lw_graph_add_node(lw_graph *graph, lw_node *node, lw_error *err);

/* After a node's inputs or parameters have changed. */
lw_status lw_graph_infer(lw_graph *graph, lw_node *node, lw_error *err);

/* Into an empty graph, which may then change. Constants are shared. */
lw_status lw_graph_copy(lw_graph *copy, const lw_graph *graph, lw_error *err);

/* The same without the nodes, for a pass that appends them anew. */
lw_status lw_graph_copy_values(lw_graph *copy, const lw_graph *graph, lw_error *err);

bool lw_graph_has_op(const lw_graph *graph, lw_op_kind kind);

/* A rough time for one unit on any CPU, if a call takes `chunk` of them. */
double lw_estimate_cycles(const lw_op *op, size_t chunk);

/* For each value, how often nodes, parts and the graph's outputs read it. */
void lw_graph_count_readers(const lw_graph *graph, size_t *readers);

/* Drops the nodes whose output is LW_NONE or is not read, and counts the readers that remain. */
void lw_graph_drop_unread(lw_graph *graph, size_t *readers);

/* Drops the values that nothing names, and renumbers the rest. The graph must have no parts. */
lw_status lw_graph_compact(lw_graph *graph, lw_error *err);

/* Adds copies, until every output that is not empty or constant is a value of its own that a node
 * writes. */
lw_status lw_graph_separate_outputs(lw_graph *graph, lw_error *err);

/* constants.c */

/*
 * Zeroed room for constants or indices whose number the model dictates. A few bytes of a file can
 * ask for any amount, so the total is limited.
 */
lw_status lw_graph_new_data(lw_graph *graph, size_t count, size_t element_size, void **out,
                            lw_error *err);

/* Computes a node whose inputs are constants, and gives it constant outputs. */
lw_status lw_graph_fold(lw_graph *graph, lw_node *node, lw_error *err);

/* Reads a constant that lies in a file. */
lw_status lw_graph_load_value(lw_graph *graph, size_t value, lw_error *err);

/* A value of 8-bit integers, and the floats that they stand for, in the same order. */
typedef struct lw_rounded_value {
    size_t integers, real;
    lw_levels levels;
    struct lw_rounded_value *next;
} lw_rounded_value;

lw_status lw_graph_note_rounded(lw_graph *graph, lw_rounded_value rounded, lw_error *err);

/* The floats that the integers stand for under these levels; LW_NONE if there is no such value. */
size_t lw_graph_find_rounded(const lw_graph *graph, size_t integers, lw_levels levels);

/* verify.c */

/* Checks all that this header promises of a graph. A failure is a fault in Leeway. */
lw_status lw_graph_verify(const lw_graph *graph, lw_error *err);

#endif
