/* Makes one flat graph of a model. A call of a local function becomes the function's nodes. */
#include "runtime/onnx/inline.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/limits.h"

/* NULL when memory is short. */
static char *join(lw_inliner *in, const char *prefix, const char *name)
{
    const size_t size = strlen(prefix) + strlen(name) + 1;
    char *text = lw_pool_alloc(&in->model->pool, size, 1);
    if (text)
        snprintf(text, size, "%s%s", prefix, name);
    return text;
}

static lw_status define(lw_inliner *in, lw_scope *s, char *name, char *meaning)
{
    ENTRY *entry = NULL;
    return meaning && hsearch_r((ENTRY){name, meaning}, ENTER, &entry, &s->names)
               ? LW_OK
               : lw_out_of_memory(in->err);
}

lw_status lw_inline_add_name(lw_inliner *in, char ***names, size_t *count, char *name)
{
    *names = lw_pool_grow(&in->model->pool, (void *)*names, *count, sizeof(char *));
    if (!*names || !name)
        return lw_out_of_memory(in->err);
    (*names)[(*count)++] = name;
    return LW_OK;
}

/* A function sees no outer tensor, so there an unknown name gets one that nothing defines. */
static char *resolve(lw_inliner *in, lw_scope *inner, char *name)
{
    ENTRY *found = NULL;
    lw_scope *s = inner;
    if (!*name)
        return name;
    for (; s && !hsearch_r((ENTRY){name, NULL}, FIND, &found, &s->names); s = s->outer)
        if (!s->outer && s->function)
            return join(in, s->prefix, name);
    name = s ? found->data : name;
    for (; inner != s; inner = inner->outer) {
        LwOnnx__Node *start = inner->loop_start;
        if (start && lw_inline_add_name(in, &start->input, &start->n_input, name) != LW_OK)
            return NULL;
    }
    return name;
}

static char **resolve_all(lw_inliner *in, lw_scope *s, char **names, size_t count)
{
    char **resolved = lw_pool_alloc(&in->model->pool, count, sizeof(char *));
    for (size_t i = 0; resolved && i < count; i++)
        if (!(resolved[i] = resolve(in, s, names[i])))
            return NULL;
    return resolved;
}

static LwOnnx__Attribute *find_attribute(LwOnnx__Attribute *const *list, size_t count,
                                         const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(list[i]->name, name) == 0)
            return list[i];
    return NULL;
}

const LwOnnx__Attribute *lw_proto_attribute(const LwOnnx__Node *node, const char *name)
{
    return find_attribute(node->attribute, node->n_attribute, name);
}

/* A copy with the scope's names, and with the values of the attributes that it refers to. */
static LwOnnx__Node *instantiate(lw_inliner *in, lw_scope *s, const LwOnnx__Node *node)
{
    lw_pool *pool = &in->model->pool;
    LwOnnx__Node *copy = lw_pool_copy(pool, node, 1, sizeof *node);
    if (!copy || !(copy->input = resolve_all(in, s, node->input, node->n_input)) ||
        !(copy->output = resolve_all(in, s, node->output, node->n_output)) ||
        !(copy->name = join(in, *node->name ? s->prefix : "", node->name)) ||
        !(copy->attribute = lw_pool_alloc(pool, node->n_attribute, sizeof(LwOnnx__Attribute *))))
        return NULL;
    copy->n_attribute = 0;
    for (size_t i = 0; i < node->n_attribute; i++) {
        LwOnnx__Attribute *value = node->attribute[i];
        const char *reference = value->ref_attr_name;
        if (*reference && s->function) {
            value = find_attribute(s->call->attribute, s->call->n_attribute, reference);
            value = value ? value
                          : find_attribute(s->function->attribute_proto,
                                           s->function->n_attribute_proto, reference);
            if (!value)
                continue;
            if (!(value = lw_pool_copy(pool, value, 1, sizeof *value)))
                return NULL;
            value->name = node->attribute[i]->name;
        }
        copy->attribute[copy->n_attribute++] = value;
    }
    return copy;
}

lw_status lw_inline_append(lw_inliner *in, const lw_scope *s, LwOnnx__Node *node)
{
    lw_model *model = in->model;
    LwOnnx__Graph *graph = &model->graph;
    if (graph->n_node == LW_MOST_NODES)
        return lw_fail(in->err, LW_UNSUPPORTED, "it has more nodes than the limit of %d",
                       LW_MOST_NODES);
    graph->node =
        lw_pool_grow(&model->pool, (void *)graph->node, graph->n_node, sizeof(LwOnnx__Node *));
    model->branches =
        lw_pool_grow(&model->pool, (void *)model->branches, graph->n_node, sizeof(lw_branch *));
    if (!node || !graph->node || !model->branches)
        return lw_out_of_memory(in->err);
    model->branches[graph->n_node] = s ? s->branch : NULL;
    graph->node[graph->n_node++] = node;
    return LW_OK;
}

static lw_status add_initializer(lw_inliner *in, LwOnnx__Tensor *tensor)
{
    LwOnnx__Graph *graph = &in->model->graph;
    graph->initializer = lw_pool_grow(&in->model->pool, (void *)graph->initializer,
                                      graph->n_initializer, sizeof(LwOnnx__Tensor *));
    if (!graph->initializer)
        return lw_out_of_memory(in->err);
    graph->initializer[graph->n_initializer++] = tensor;
    return LW_OK;
}

static lw_status inline_node(lw_inliner *in, lw_scope *s, LwOnnx__Node *node);

/* Gives the names of the body's outputs. */
/* NOLINTNEXTLINE(misc-no-recursion): to a depth of LW_MOST_NESTING */
static lw_status inline_nodes(lw_inliner *in, lw_scope *s, const LwOnnx__Function *body,
                              char ***outputs)
{
    for (size_t i = 0; i < body->n_input; i++)
        LW_TRY(define(in, s, body->input[i], i < s->argument_count ? s->arguments[i] : (char *)""));
    for (size_t n = 0; n < body->n_node; n++)
        for (size_t i = 0; i < body->node[n]->n_output; i++)
            LW_TRY(define(in, s, body->node[n]->output[i],
                          join(in, s->prefix, body->node[n]->output[i])));
    for (size_t n = 0; n < body->n_node; n++) {
        LwOnnx__Node *node = instantiate(in, s, body->node[n]);
        LW_TRY(node ? inline_node(in, s, node) : lw_out_of_memory(in->err));
    }
    *outputs = resolve_all(in, s, body->output, body->n_output);
    return *outputs ? LW_OK : lw_out_of_memory(in->err);
}

/* `branch` has the body's initializers, or is NULL for a function. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static lw_status inline_body(lw_inliner *in, lw_scope s, const LwOnnx__Function *body,
                             const LwOnnx__Graph *branch, char ***outputs)
{
    const size_t initializers = branch ? branch->n_initializer : 0;
    if (s.depth > LW_MOST_NESTING || ++in->scopes > LW_MOST_NODES)
        return lw_fail(in->err, LW_UNSUPPORTED,
                       "its functions and branches nest more than %d deep, or number more than %d",
                       LW_MOST_NESTING, LW_MOST_NODES);
    char prefix[80];
    snprintf(prefix, sizeof prefix, "%.40s#%zu/", body->name, in->scopes);
    s.prefix = prefix;
    size_t names = body->n_input + initializers;
    for (size_t n = 0; n < body->n_node; n++)
        names += body->node[n]->n_output;
    lw_status status = hcreate_r(2 * names + 8, &s.names) ? LW_OK : lw_out_of_memory(in->err);
    for (size_t i = 0; status == LW_OK && i < initializers; i++) {
        LwOnnx__Tensor *tensor = branch->initializer[i];
        char *own_name = tensor->name;
        tensor->name = join(in, prefix, own_name);
        status = define(in, &s, own_name, tensor->name);
        status = status == LW_OK ? add_initializer(in, tensor) : status;
    }
    status = status == LW_OK ? inline_nodes(in, &s, body, outputs) : status;
    hdestroy_r(&s.names);
    return status;
}

static void *allocate(void *context, size_t size)
{
    lw_inliner *in = context;
    void *block = lw_pool_alloc(&in->model->pool, size, 1);
    in->is_out_of_memory |= !block;
    return block;
}

static void leave_to_pool(void *context, void *block)
{
    (void)context, (void)block;
}

lw_status lw_inline_parse(lw_inliner *in, const LwOnnx__Node *node, const char *name,
                          const LwOnnx__Graph **out)
{
    const LwOnnx__Attribute *attribute = lw_proto_attribute(node, name);
    in->parsed_bytes += attribute ? attribute->g.len : 0;
    if (in->parsed_bytes > LW_MOST_BRANCH_BYTES)
        return lw_fail(in->err, LW_UNSUPPORTED, "its branches add up to more than %zu GiB",
                       LW_MOST_BRANCH_BYTES >> 30);
    *out = attribute ? lw_onnx__graph__unpack(&(ProtobufCAllocator){allocate, leave_to_pool, in},
                                              attribute->g.len, attribute->g.data)
                     : NULL;
    return in->is_out_of_memory ? lw_out_of_memory(in->err) : LW_OK;
}

lw_scope lw_inline_scope(lw_inliner *in, lw_scope *outer, lw_branch branch)
{
    branch.outer = outer ? outer->branch : NULL;
    return (lw_scope){outer, .call = outer ? outer->call : NULL,
                      .function = outer ? outer->function : NULL,
                      .branch = lw_pool_copy(&in->model->pool, &branch, 1, sizeof branch),
                      .depth = outer ? outer->depth + 1 : 1};
}

/* NULL when memory is short. */
static char **names_of(lw_inliner *in, LwOnnx__ValueInfo *const *ports, size_t count)
{
    char **names = lw_pool_alloc(&in->model->pool, count, sizeof(char *));
    for (size_t i = 0; names && i < count; i++)
        names[i] = ports[i]->name;
    return names;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
lw_status lw_inline_subgraph(lw_inliner *in, lw_scope s, const char *name,
                             const LwOnnx__Graph *graph, char ***outputs)
{
    const LwOnnx__Function body = {.name = (char *)name,
                                   .n_input = s.argument_count,
                                   .input = names_of(in, graph->input, s.argument_count),
                                   .n_node = graph->n_node,
                                   .node = graph->node,
                                   .n_output = graph->n_output,
                                   .output = names_of(in, graph->output, graph->n_output)};
    return s.branch && body.input && body.output ? inline_body(in, s, &body, graph, outputs)
                                                 : lw_out_of_memory(in->err);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static lw_status inline_call(lw_inliner *in, const lw_scope *caller, const LwOnnx__Node *call,
                             const LwOnnx__Function *function)
{
    if (call->n_output > function->n_output)
        return lw_fail(in->err, LW_INVALID, "node '%s' has %zu outputs, but function '%s' has %zu",
                       call->name, call->n_output, function->name, function->n_output);
    const lw_scope s = {.arguments = call->input,
                        .argument_count = call->n_input,
                        .call = call,
                        .function = function,
                        .branch = caller ? caller->branch : NULL,
                        .depth = caller ? caller->depth + 1 : 1};
    char **results = NULL;
    LW_TRY(inline_body(in, s, function, NULL, &results));
    for (size_t i = 0; i < call->n_output; i++) {
        const LwOnnx__Node identity = {.name = call->name,
                                       .op_type = (char *)"Identity",
                                       .domain = (char *)"",
                                       .n_input = 1,
                                       .input = &results[i],
                                       .n_output = 1,
                                       .output = &call->output[i]};
        LW_TRY(lw_inline_append(in, caller,
                                lw_pool_copy(&in->model->pool, &identity, 1, sizeof identity)));
    }
    return LW_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static lw_status inline_node(lw_inliner *in, lw_scope *s, LwOnnx__Node *node)
{
    const LwOnnx__Model *proto = in->model->parsed.proto;
    if (lw_is_standard_domain(node->domain)) {
        const lw_operator *type = lw_find_operator(node->domain, node->op_type);
        if (strcmp(node->op_type, "Loop") == 0)
            return lw_inline_loop(in, s, node);
        if (strcmp(node->op_type, "Scan") == 0)
            return lw_inline_scan(in, s, node);
        if (type && type->merges_branches)
            return lw_inline_if(in, s, node);
        if (type)
            return type->is_sized_by_data ? lw_inline_sized_by_data(in, s, node)
                                          : lw_inline_append(in, s, node);
    }
    for (size_t i = 0; i < proto->n_functions; i++) {
        const LwOnnx__Function *function = proto->functions[i];
        if (strcmp(function->name, node->op_type) == 0 &&
            strcmp(function->domain, node->domain) == 0 &&
            strcmp(function->overload, node->overload) == 0)
            return inline_call(in, s, node, function);
    }
    return lw_inline_append(in, s, node);
}

lw_status lw_model_inline(lw_model *model, lw_error *err)
{
    const LwOnnx__Graph *file = model->parsed.proto->graph;
    lw_inliner in = {model, .err = err};
    if (model->parsed.proto->n_functions > LW_MOST_FUNCTIONS)
        return lw_fail(err, LW_UNSUPPORTED, "it has %zu functions, and the limit is %d",
                       model->parsed.proto->n_functions, LW_MOST_FUNCTIONS);
    model->graph = (LwOnnx__Graph){.n_input = file->n_input,
                                   .input = file->input,
                                   .n_output = file->n_output,
                                   .output = file->output};
    for (size_t i = 0; i < file->n_initializer; i++)
        LW_TRY(add_initializer(&in, file->initializer[i]));
    for (size_t i = 0; i < file->n_node; i++)
        LW_TRY(inline_node(&in, NULL, file->node[i]));
    return LW_OK;
}
