#include "runtime/variants/recipe.h"

#include "base/error.h"
#include "runtime/variants/knobs/knob.h"

bool lw_recipe_create(lw_recipe *recipe, lw_pool *pool, const lw_network *network)
{
    *recipe = (lw_recipe){network->model,
                          .layers = lw_pool_alloc(pool, network->layers, sizeof *recipe->layers)};
    return recipe->layers != NULL;
}

bool lw_recipe_copy(lw_recipe *to, lw_pool *pool, const lw_recipe *from)
{
    const lw_model_info *model = lw_model_describe(from->model);
    const size_t layers = model->convolutions + model->products;
    *to = *from;
    to->layers = lw_pool_copy(pool, from->layers, layers, sizeof *to->layers);
    bool copied = to->layers != NULL;
    for (size_t i = 0; copied && i < layers; i++)
        copied =
            !from->layers[i].fit || (to->layers[i].fit = lw_fit_copy(pool, from->layers[i].fit));
    return copied;
}

static lw_site_kind site_kind_of(const lw_config_op *op)
{
    if (op->type->target & (LW_TARGET_CONV | LW_TARGET_GROUP_CONV))
        return LW_SITE_CONV;
    return op->type->target == LW_TARGET_GEMM ? LW_SITE_MATMUL : LW_SITE_NONE;
}

static size_t count_sites(const lw_config *config, lw_site_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < config->op_count; i++)
        count += site_kind_of(&config->ops[i]) == kind;
    return count;
}

bool lw_config_lines_up(const lw_network *network, const lw_config *config)
{
    const lw_model_info *model = lw_model_describe(network->model);
    return count_sites(config, LW_SITE_CONV) == model->convolutions &&
           count_sites(config, LW_SITE_MATMUL) == model->products;
}

lw_config_op *lw_config_op_of(const lw_network *network, const lw_config *config, size_t layer)
{
    lw_site site = *lw_site_of(network, layer);
    lw_config_op *op = config->ops;
    while (site_kind_of(op) != site.kind || site.index-- > 0)
        op++;
    return op;
}

lw_status lw_check_setting(const lw_graph *graph, const lw_node *node,
                           const lw_layer_setting *setting, lw_error *err)
{
    const lw_knobs *knobs = &setting->knobs;
    const lw_op *op = &node->op;
    if (op->kind != LW_OP_CONV)
        return lw_graph_knob_name(knobs)
                   ? lw_fail(err, LW_INVALID, "'%s' needs constant weights, which '%s' lacks",
                             lw_graph_knob_name(knobs), node->name)
                   : LW_OK;
    if (op->conv.groups > 1 && (knobs->subsampling || knobs->swing))
        return lw_fail(err, LW_INVALID,
                       "perforation, sampling and PROMISE need an ungrouped convolution, "
                       "but '%s' has %zu groups",
                       node->name, op->conv.groups);
    for (size_t i = 0; i < LW_GRAPH_KNOB_COUNT; i++)
        if (knobs->graph[i])
            LW_TRY(lw_graph_knobs[i]->check(graph, node, setting, err));
    return LW_OK;
}

lw_status lw_recipe_adapt(lw_network *network, const lw_recipe *recipe, lw_recipe *out,
                          lw_error *err)
{
    const lw_graph *graph = NULL;
    *out = *recipe;
    LW_TRY(lw_network_sibling(network, recipe->model, &network, err));
    const lw_status status = lw_network_graph(network, recipe->input, &graph, err);
    if (status == LW_NO_MEMORY)
        return status;
    if (status != LW_OK)
        out->input = (lw_input_size){0};
    for (const lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (node->site)
            LW_TRY(lw_check_setting(graph, node, &recipe->layers[lw_layer_of(node)], err));
    return LW_OK;
}

/* Leaves in `*line` the one that it was reading. */
static lw_status read_recipe(lw_network *network, const lw_config *config,
                             const size_t *file_layers, lw_weights_file *weights, lw_recipe *recipe,
                             size_t *line, lw_error *err)
{
    const lw_graph *graph = NULL;
    *line = config->input_line;
    recipe->input = config->input;
    recipe->reuse = config->reuse;
    LW_TRY(lw_network_graph(network, config->input, &graph, err));
    for (size_t layer = 0; layer < network->layers; layer++) {
        const lw_config_op *op = lw_config_op_of(network, config, file_layers[layer]);
        lw_layer_setting *setting = &recipe->layers[layer];
        *line = op->line;
        setting->knobs = op->knobs;
        setting->on_cpu = !op->on_gpu;
        if (op->knobs.graph[LW_KNOB_REFIT])
            LW_TRY(lw_weights_find(weights, lw_site_of(network, file_layers[layer]),
                                   op->knobs.graph[LW_KNOB_REFIT], &setting->fit, err));
        const lw_node *node = lw_layer_node(graph, layer);
        if (node)
            LW_TRY(lw_check_setting(graph, node, setting, err));
    }
    return LW_OK;
}

static lw_status check_layer_counts(const lw_network *network, const char *path,
                                    const lw_config *config, lw_error *err)
{
    const lw_model_info *model = lw_model_describe(network->model);
    return lw_config_lines_up(network, config)
               ? LW_OK
               : lw_fail(err, LW_INVALID,
                         "%s describes %zu conv or group_conv and %zu mul ops, but %s has %zu Conv "
                         "and %zu Gemm or MatMul nodes",
                         path, count_sites(config, LW_SITE_CONV),
                         count_sites(config, LW_SITE_MATMUL), model->path, model->convolutions,
                         model->products);
}

/* The network that a block describes, and the block's layer for each of that network's. */
typedef struct described {
    lw_network *network;
    const size_t *file_layers;
} described;

/* `all` has an entry for each config, and those before `index` are filled in. */
static lw_status find_sibling(const lw_config_file *file, size_t index, lw_pool *pool,
                              described *all, lw_error *err)
{
    const lw_config *config = &file->configs[index];
    described *own = &all[index];
    const lw_status status =
        lw_network_load_sibling(all->network, config->sibling.path, &own->network, err);
    if (status != LW_OK) {
        lw_error_prefix(err, "%s:%zu", file->path, config->sibling.line);
        return status;
    }
    LW_TRY(check_layer_counts(own->network, file->path, config, err));
    for (size_t i = 1; i < index; i++) /* a fingerprint takes a while */
        if (all[i].network == own->network && config->sibling.tie.fingerprint &&
            !config->sibling.tie.layer_order && !file->configs[i].sibling.tie.layer_order &&
            lw_tie_is_to(&file->configs[i].sibling.tie, config->sibling.tie.fingerprint))
            *own = all[i];
    const lw_config_file tied = {.path = file->path,
                                 .weights.name = "",
                                 .tie = config->sibling.tie,
                                 .tie_line = config->sibling.line};
    return own->file_layers
               ? LW_OK
               : lw_check_tie(&tied, own->network->model, pool, &own->file_layers, err);
}

lw_status lw_read_recipes(lw_network *network, const lw_config_file *file, lw_weights_file *weights,
                          lw_pool *pool, lw_recipe **out, lw_error *err)
{
    lw_recipe *recipes = *out = lw_pool_alloc(pool, file->count, sizeof *recipes);
    described *all = lw_pool_alloc(pool, file->count, sizeof *all);
    if (!recipes || !all)
        return lw_out_of_memory(err);
    all->network = network;
    LW_TRY(check_layer_counts(network, file->path, file->configs, err));
    LW_TRY(lw_check_tie(file, network->model, pool, &all->file_layers, err));
    LW_TRY(lw_weights_open(weights, file, network->model, err));
    for (size_t i = 0; i < file->count; i++) {
        if (file->configs[i].sibling.path)
            LW_TRY(find_sibling(file, i, pool, all, err));
        else
            all[i] = *all;
        if (!lw_recipe_create(&recipes[i], pool, all[i].network))
            return lw_out_of_memory(err);
        size_t line = 0;
        const lw_status status = read_recipe(all[i].network, &file->configs[i], all[i].file_layers,
                                             weights, &recipes[i], &line, err);
        if (status != LW_OK) {
            lw_error_prefix(err, "%s:%zu", file->path, line);
            return status;
        }
    }
    return LW_OK;
}
