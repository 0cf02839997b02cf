/* A model on fixed shapes: the exact graph of one unit, and the same for each smaller input. */
#ifndef LW_RUNTIME_VARIANTS_NETWORK_H
#define LW_RUNTIME_VARIANTS_NETWORK_H

#include "controller/configs/config_file.h"
#include "leeway/session.h"
#include "runtime/graph/views.h"
#include "runtime/onnx/segments.h"

/* What the model gives for a batch of one, beside what it gives for that sample in a larger batch.
 */
typedef enum lw_lone_sample { LW_LONE_ALIKE, LW_LONE_RESHAPED, LW_LONE_DIFFERS } lw_lone_sample;

/* A zeroed one may be released. */
typedef struct lw_network {
    lw_pool pool;
    const lw_model *model;
    size_t batch;   /* the most samples in a run */
    size_t granule; /* the samples in a unit */
    size_t layers;  /* the model's sites */
    lw_lone_sample lone_sample;
    lw_graph graph;

    /* What the graph was built from. */
    lw_tensor *inputs;
    size_t free_size, built_samples;
    struct lw_resized_graph *resized;
    struct lw_sibling *siblings;

    /* If the model has several segments, the graph is one of them, and its unit the whole batch. */
    lw_segments segments;
    size_t segment;
    lw_detached_view *segment_inputs, *segment_outputs; /* only later segments have inputs */
} lw_network;

/*
 * The whole model, or its first segment. It reads the options that concern the inputs and the
 * batch. `donor` is optional: the same for other shapes or parameters, which must last longer.
 */
lw_status lw_network_compile(lw_network *network, const lw_model *model,
                             const lw_session_options *options, const lw_network *donor,
                             lw_error *err);

/* A later segment of `first`'s model. Only its parameters' data is read. */
lw_status lw_network_compile_segment(lw_network *network, const lw_network *first, size_t segment,
                                     const lw_detached_view *inputs, lw_error *err);
void lw_network_release(lw_network *network);

/* The graph for other shapes of the inputs, which are otherwise as in `network->inputs`. */
lw_status lw_network_rebuild(const lw_network *network, const lw_tensor *inputs, lw_graph *graph,
                             lw_error *err);

static inline bool lw_is_segmented(const lw_network *network)
{
    return network->segments.count > 1;
}

static inline size_t lw_network_units(const lw_network *network)
{
    return network->batch / network->granule;
}

const lw_site *lw_site_of(const lw_network *network, size_t layer);

/* The node of a layer; NULL if the graph has none. */
const lw_node *lw_layer_node(const lw_graph *graph, size_t layer);

/* batching.c */

/* lw_model_batching() proves that the graph for this many samples serves for the whole arrays. */
#define LW_PROVEN_BATCH ((size_t)2)

/*
 * Whether the graph of one sample is the same if the inputs of `has_samples` have `samples` entries
 * along their first axis, and if they have another number. A model that divides by its batch size
 * fails.
 */
lw_status lw_ignores_batch_size(const lw_model *model, const lw_tensor *inputs,
                                const bool *has_samples, size_t samples, bool *out,
                                lw_lone_sample *lone, lw_error *err);

/* resize.c */

typedef struct lw_resized_graph {
    struct lw_resized_graph *next;
    lw_input_size size;
    lw_graph graph;
} lw_resized_graph;

/* The first input that has samples, if it is an image. */
typedef struct lw_image_input {
    size_t port;
    int row_axis; /* the columns follow */
    int64_t height, width;
} lw_image_input;

bool lw_find_image_input(const lw_network *network, lw_image_input *out);

/* It takes and gives what the exact graph does. It is made once, and belongs to the network. */
lw_status lw_network_graph(lw_network *network, lw_input_size size, const lw_graph **out,
                           lw_error *err);

/* siblings.c */

/* The network of another model for the same inputs. It is made once, and belongs to `network`. */
lw_status lw_network_sibling(lw_network *network, const lw_model *model, lw_network **out,
                             lw_error *err);

/* The same for a model's file, which `network` then holds loaded. */
lw_status lw_network_load_sibling(lw_network *network, const char *path, lw_network **out,
                                  lw_error *err);
void lw_network_release_siblings(lw_network *network);

/* patches.c */

/* The convolution with which a vision transformer cuts its image into patches; NULL in other
 * models. */
const lw_node *lw_find_patch_layer(const lw_graph *graph, lw_image_input image);

/* Makes a graph that has such a layer take a smaller image. Its outputs keep their shapes. */
lw_status lw_shrink_patches(lw_graph *graph, lw_image_input image, lw_input_size size,
                            lw_error *err);

#endif
