/* An ONNX file in memory, with its tensors numbered and its nodes checked. */
#ifndef LW_RUNTIME_ONNX_MODEL_H
#define LW_RUNTIME_ONNX_MODEL_H

#include "leeway/model.h"
#include "runtime/graph/views.h"
#include "runtime/onnx/wire.h"

/* Weights stay in a file of this size until they are packed. A smaller one is simply read. */
#define LW_LEAST_MAPPED_FILE ((size_t)8 << 20)
#define LW_LEAST_MAPPED_TENSOR ((size_t)16 << 10)

/* One side of an If, or the body of a loop. */
typedef struct lw_branch {
    struct lw_branch *outer; /* in which the If or the loop lies; may be NULL */
    char *condition_name;
    size_t condition; /* its tensor; for a loop, the first output of its start */
    bool when;
    bool is_loop;
    lw_port *stacked; /* of a loop: what its body declares of the outputs that are stacked */
} lw_branch;

/*
 * A loop is its body's nodes between two of Leeway's own. The start takes the trip count, the first
 * condition, the carried values, and then all else that the body reads from outside. It gives a
 * token, the iteration, the condition and the carried values. The end takes the token, the next
 * condition, the next carried values and the values to stack, and gives the loop's outputs.
 */
enum { LW_LOOP_LEADING_INPUTS = 2, LW_LOOP_LEADING_OUTPUTS = 3 };

typedef struct lw_onnx_node {
    const LwOnnx__Node *proto;
    const struct lw_operator *type; /* NULL if Leeway has no such operator */
    const char *name;               /* its own, or else its first output's */
    size_t *inputs, *outputs;       /* tensors; LW_NONE where one is left out */
    size_t number;                  /* its place in the file */
    const lw_site *site;            /* may be NULL */
    const lw_branch *branch;        /* the innermost that it lies in; may be NULL */
    bool needed;                    /* by some output of the model */
    bool is_folded;                 /* its outputs are constants of the model */
} lw_onnx_node;

typedef struct lw_onnx_tensor {
    lw_tensor constant;     /* an initializer has data */
    lw_detached_view known; /* present for an initializer, and for what is folded at load */
    bool has_4_bits;        /* in the file, and widened to bytes since */
    bool needed;
    bool is_read_as_data; /* and not just as a layer's weights */
    bool is_rounded;      /* later on, by a Floor, a cast to integers, a comparison or the like */
    bool keeps_type;      /* some reader needs it in its own type, and not just cast to float32 */
    bool holds_indices;
    bool varies; /* with the values or the shape of some input */
} lw_onnx_tensor;

struct lw_model {
    lw_pool pool;
    lw_graph constants; /* holds what is folded at load */
    lw_parsed_model parsed;
    lw_mapping file, external[8]; /* of those that hold weights; any may be unused */
    LwOnnx__Graph graph;          /* the file's, with functions and branches inlined */
    lw_branch **branches;         /* for each of its nodes */
    lw_model_info info;
    uint32_t file_checksum;  /* CRC-32, unless the file is mapped */
    const char *stored_path; /* NULL for a model from memory */
    const char **files;      /* see lw_model_file() */
    size_t file_count;
    lw_onnx_node *nodes; /* in an order in which they can run */
    lw_site *sites;      /* by layer */
    lw_onnx_tensor *tensors;
    size_t tensor_count;
    lw_port *inputs, *outputs;
    size_t *input_tensors, *output_tensors;
};

/* inline.c: fills in the `graph` and `branches` from the parsed file. */
lw_status lw_model_inline(lw_model *model, lw_error *err);

/* link.c: numbers the tensors, and fills in all of the model. */
lw_status lw_model_link(lw_model *model, lw_error *err);

/* initializers.c: reads those that do not stay in their files. The nodes are linked. */
lw_status lw_model_read_initializers(lw_model *model, lw_error *err);

/* The CRC-32 of the file, and then of the values of its external initializers. */
lw_status lw_model_checksum(const lw_model *model, uint32_t *out, lw_error *err);

/* link.c. On failure the port has an undeclared type or shape. */
lw_status lw_read_port(const LwOnnx__ValueInfo *proto, lw_port *port, lw_error *err);

/* order.c: sorts the linked nodes, and fills in the sites and what flows along the graph. */
lw_status lw_model_order(lw_model *model, lw_error *err);

/* The element type in which a session takes an input. */
static inline lw_dtype lw_input_storage(const lw_model *model, size_t input)
{
    const lw_dtype declared = model->inputs[input].dtype;
    return model->tensors[model->input_tensors[input]].keeps_type && declared != LW_F16 ? declared
                                                                                        : LW_F32;
}

/* files.c. Fills in the model's files from the parsed one. */
lw_status lw_model_list_files(lw_model *model, lw_error *err);

enum { LW_EXPLAINED_OPERATORS = 4, LW_LISTED_OPERATORS = 32 };

/* Collects what is wrong with a model's nodes. */
typedef struct lw_problems {
    const lw_model *model;
    lw_notice_fn *on_problem;
    void *context;
    size_t count;
    lw_status status; /* of the first */
    struct {
        const char *name;
        size_t count;
    } operators[LW_LISTED_OPERATORS]; /* in the order of their first problems */
    lw_error first_lines[LW_EXPLAINED_OPERATORS];
    bool *reported;        /* for each node; may be NULL */
    bool only_unsupported; /* shapes were guessed, so a misfit proves nothing */
    bool has_misfit;       /* one was passed over */
    bool skips_unknown;    /* a node that needs a value that only a batch gives is no problem */
} lw_problems;

void lw_report_problem(lw_problems *problems, size_t node, lw_status status, const char *cause);

/* LW_OK if there were none. */
lw_status lw_problems_status(const lw_problems *problems, lw_error *err);

/* Reports every node that cannot run, and marks the inputs that are parameters. */
lw_status lw_model_check(lw_model *model, lw_problems *problems, lw_error *err);

/* lower.c */

/* Computes, once for all graphs, the nodes that no input affects. */
lw_status lw_model_fold(lw_model *model, lw_problems *problems, lw_error *err);

/*
 * Builds the graph for one tensor per input: its shape, and its data if it is fixed. Nodes that do
 * not fit go to `problems`. The graph points into the model. `views`, unless NULL, gets the view of
 * each tensor that a node of the graph reads or gives.
 */
lw_status lw_model_lower(const lw_model *model, const lw_tensor *inputs, lw_graph *graph,
                         lw_view *views, lw_problems *problems, lw_error *err);

#endif
