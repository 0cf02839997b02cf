/*
 * Hashes the nodes in depth-first post-order from the outputs, with each tensor numbered as the
 * walk defines it. So neither names nor the order of the file play a part.
 */
#include "runtime/onnx/fingerprint.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/hash.h"
#include "runtime/onnx/model.h"
#include "runtime/onnx/tensors.h"

typedef struct walk_frame {
    const lw_onnx_node *node;
    size_t next_input;
} walk_frame;

typedef struct walker {
    const lw_model *model;
    lw_pool pool;
    uint64_t hash;
    const lw_onnx_node **producers; /* for each tensor; NULL for an input or an initializer */
    size_t *numbers;                /* for each tensor, from 1; 0 until it is defined */
    size_t defined;
    bool *is_walked;   /* for each node */
    walk_frame *stack; /* not the C stack, since a chain may have 100,000 nodes */
    size_t *layer_order;
    size_t next_convolution, next_product;
    lw_error *err;
} walker;

static void add_integer(uint64_t *hash, uint64_t value)
{
    uint8_t bytes[8];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
    *hash = lw_hash_bytes(*hash, bytes, sizeof bytes);
}

static void add_float(uint64_t *hash, float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    add_integer(hash, bits);
}

static void add_text(uint64_t *hash, const char *text)
{
    *hash = lw_hash_bytes(*hash, text, strlen(text) + 1);
}

static lw_status add_tensor(uint64_t *hash, const LwOnnx__Tensor *proto, const lw_tensor *values,
                            const lw_mapping *file, lw_error *err)
{
    uint32_t crc = 0;
    LW_TRY(lw_crc_of_values(values, file, &crc, err));
    add_integer(hash, (uint64_t)proto->data_type);
    add_integer(hash, proto->n_dims);
    for (size_t i = 0; i < proto->n_dims; i++)
        add_integer(hash, (uint64_t)proto->dims[i]);
    add_integer(hash, crc);
    return LW_OK;
}

static lw_status hash_attribute(const walker *w, const LwOnnx__Attribute *attribute, uint64_t *out)
{
    *out = LW_HASH_START;
    add_text(out, attribute->name);
    add_float(out, attribute->f);
    add_integer(out, (uint64_t)attribute->i);
    add_text(out, attribute->s);
    add_integer(out, attribute->n_floats);
    for (size_t i = 0; i < attribute->n_floats; i++)
        add_float(out, attribute->floats[i]);
    add_integer(out, attribute->n_ints);
    for (size_t i = 0; i < attribute->n_ints; i++)
        add_integer(out, (uint64_t)attribute->ints[i]);
    for (size_t i = 0; i < attribute->n_strings; i++)
        add_text(out, attribute->strings[i]);
    if (!attribute->t)
        return LW_OK;
    lw_pool pool = {0};
    lw_tensor values;
    lw_status status =
        lw_onnx_read_tensor(&pool, attribute->t, w->model->stored_path, &values, w->err);
    if (status == LW_OK)
        status = add_tensor(out, attribute->t, &values, NULL, w->err);
    lw_pool_release(&pool);
    return status;
}

static void number_layer(walker *w, const lw_onnx_node *node)
{
    if (node->site)
        w->layer_order[node->site->layer] =
            node->site->kind == LW_SITE_CONV ? w->next_convolution++ : w->next_product++;
}

static lw_status define_node(walker *w, const lw_onnx_node *node)
{
    const LwOnnx__Node *proto = node->proto;
    uint64_t attributes = 0; /* a sum, so that their order plays no part */
    for (size_t i = 0; i < proto->n_attribute; i++) {
        uint64_t one = 0;
        LW_TRY(hash_attribute(w, proto->attribute[i], &one));
        attributes += one;
    }
    add_text(&w->hash, proto->op_type);
    add_integer(&w->hash, attributes);
    add_integer(&w->hash, proto->n_input);
    for (size_t i = 0; i < proto->n_input; i++)
        add_integer(&w->hash, node->inputs[i] == LW_NONE ? 0 : w->numbers[node->inputs[i]]);
    add_integer(&w->hash, proto->n_output);
    for (size_t i = 0; i < proto->n_output; i++) {
        w->defined++;
        if (node->outputs[i] != LW_NONE)
            w->numbers[node->outputs[i]] = w->defined;
    }
    w->is_walked[node - w->model->nodes] = true;
    number_layer(w, node);
    return LW_OK;
}

/* Defines an initializer at once. `first` gets the node that has to be defined first, or NULL. */
static lw_status meet_tensor(walker *w, size_t tensor, const lw_onnx_node **first)
{
    const bool is_new = tensor != LW_NONE && !w->numbers[tensor];
    *first = is_new ? w->producers[tensor] : NULL;
    if (!is_new || *first)
        return LW_OK;
    /* The initializers are the model's first tensors. */
    const lw_onnx_tensor *own = &w->model->tensors[tensor];
    w->numbers[tensor] = ++w->defined;
    add_text(&w->hash, "");
    return add_tensor(&w->hash, w->model->graph.initializer[tensor], &own->constant,
                      own->known.file, w->err);
}

static lw_status define_output(walker *w, size_t tensor)
{
    w->stack->next_input = 0;
    LW_TRY(meet_tensor(w, tensor, &w->stack->node));
    for (size_t depth = w->stack->node != NULL; depth > 0;) {
        walk_frame *top = &w->stack[depth - 1];
        if (top->next_input == top->node->proto->n_input) {
            LW_TRY(define_node(w, top->node));
            depth--;
            continue;
        }
        const lw_onnx_node *producer = NULL;
        LW_TRY(meet_tensor(w, top->node->inputs[top->next_input++], &producer));
        if (producer)
            w->stack[depth++] = (walk_frame){producer, 0};
    }
    add_integer(&w->hash, w->numbers[tensor]);
    return LW_OK;
}

static lw_status walk(walker *w)
{
    const lw_model *model = w->model;
    const lw_model_info *info = &model->info;
    w->producers = lw_pool_alloc(&w->pool, model->tensor_count, sizeof(const lw_onnx_node *));
    w->numbers = lw_pool_alloc(&w->pool, model->tensor_count, sizeof *w->numbers);
    w->stack = lw_pool_alloc(&w->pool, info->nodes + 1, sizeof *w->stack);
    w->is_walked = lw_pool_alloc(&w->pool, info->nodes, sizeof *w->is_walked);
    if (!w->producers || !w->numbers || !w->stack || !w->is_walked)
        return lw_out_of_memory(w->err);
    for (const lw_onnx_node *node = model->nodes; node < model->nodes + info->nodes; node++)
        for (size_t i = 0; i < node->proto->n_output; i++)
            if (node->outputs[i] != LW_NONE)
                w->producers[node->outputs[i]] = node;

    add_integer(&w->hash, (uint64_t)info->opset);
    add_integer(&w->hash, info->inputs);
    for (size_t i = 0; i < info->inputs; i++)
        w->numbers[model->input_tensors[i]] = ++w->defined;
    for (size_t i = 0; i < info->outputs; i++)
        LW_TRY(define_output(w, model->output_tensors[i]));
    /* Layers that no output needs come last. They never run, so their order is of no account. */
    for (const lw_onnx_node *node = model->nodes; node < model->nodes + info->nodes; node++)
        if (!w->is_walked[node - model->nodes])
            number_layer(w, node);
    return LW_OK;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the walker writes through it
lw_status lw_model_fingerprint(const lw_model *model, uint64_t *out, size_t *layer_order,
                               lw_error *err)
{
    walker w = {.model = model,
                .hash = LW_HASH_START,
                .layer_order = layer_order,
                .next_product = model->info.convolutions,
                .err = err};
    const lw_status status = walk(&w);
    lw_pool_release(&w.pool);
    *out = w.hash;
    return status;
}
