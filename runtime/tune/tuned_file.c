/* A front as a config file, with each set of refitted weights stored once. */
#include "controller/configs/config_writer.h"
#include "runtime/emit/program.h"
#include "runtime/tune/handovers.h"
#include "runtime/tune/output.h"
#include "runtime/tune/tuner.h"

typedef struct writing {
    lw_tuner *tuner;
    const char *path;
    lw_config_file file;
    lw_stored_fit *fits;
    size_t fit_count;
    lw_output output;
    lw_error *err;
} writing;

/* The lines of the model's emitted program, or if it can have none, one for each layer. */
static lw_status list_ops(writing *w, const lw_network *network, lw_config *exact)
{
    const lw_shape *input = &network->graph.inputs->shape;
    if (lw_emitted_config(network->model, input, &w->file.pool, exact, NULL) == LW_OK &&
        lw_config_lines_up(network, exact))
        return LW_OK;
    *exact = (lw_config){0};
    for (size_t layer = 0; layer < network->layers; layer++) {
        const lw_node *node = lw_layer_node(&network->graph, layer);
        const char *type = lw_site_of(network, layer)->kind == LW_SITE_MATMUL ? "mul"
                           : node && node->op.conv.groups > 1                 ? "group_conv"
                                                                              : "conv";
        LW_TRY(lw_config_add_op(&w->file.pool, exact, type, layer + 1, w->err));
    }
    return LW_OK;
}

static lw_status number_fit(writing *w, const lw_site *site, const lw_fit *fit, int *number)
{
    *number = 1;
    for (const lw_stored_fit *stored = w->fits; stored < w->fits + w->fit_count; stored++) {
        if (stored->site->kind != site->kind || stored->site->index != site->index)
            continue;
        if (lw_fit_equal(stored->fit, fit))
            return LW_OK;
        ++*number;
    }
    w->fits = lw_pool_grow(&w->file.pool, w->fits, w->fit_count, sizeof *w->fits);
    if (!w->fits)
        return lw_out_of_memory(w->err);
    w->fits[w->fit_count++] = (lw_stored_fit){site, *number, fit};
    return LW_OK;
}

/* A block without knobs for one model, which the blocks of its configs copy. */
typedef struct pattern {
    const lw_network *network;
    lw_config block;
} pattern;

static lw_status make_pattern(writing *w, const lw_model *model, pattern *out)
{
    lw_network *first = w->tuner->tuning.network;
    lw_network *network = NULL;
    LW_TRY(lw_network_sibling(first, model, &network, w->err));
    *out = (pattern){.network = network};
    LW_TRY(list_ops(w, network, &out->block));
    for (size_t i = 0; i < out->block.op_count; i++)
        out->block.ops[i].on_gpu = w->tuner->tuning.gpu != NULL;
    if (network == first)
        return LW_OK;
    LW_TRY(lw_tie_to_model(model, &w->file.pool, &out->block.sibling.tie, w->err));
    return lw_output_name_sibling(w->path, model, &w->file.pool, &out->block.sibling.name, w->err);
}

/* Configs that do the same kinds of thing get letters after the name. */
static lw_status name_block(writing *w, lw_config *config)
{
    const lw_error stem = w->file.count > 0 ? lw_name_config(config) : (lw_error){"exact"};
    lw_error name = stem;
    for (char letter = 'b'; lw_config_find(&w->file, name.message); letter++)
        lw_error_set(&name, "%s-%c", stem.message, letter);
    config->point.name = lw_pool_string(&w->file.pool, name.message);
    w->file.count++;
    return config->point.name ? LW_OK : lw_out_of_memory(w->err);
}

static lw_status fill_block(writing *w, const pattern *exact, const lw_finalist *finalist,
                            lw_config *config)
{
    const lw_network *network = exact->network;
    *config = exact->block;
    config->point = (lw_point){.speedup = finalist->speedup, .energy = finalist->energy};
    config->ops = lw_pool_copy(&w->file.pool, config->ops, config->op_count, sizeof *config->ops);
    if (!config->ops)
        return lw_out_of_memory(w->err);
    if (!finalist->recipe)
        return LW_OK;
    config->input = finalist->recipe->input;
    config->reuse = finalist->recipe->reuse;
    for (size_t layer = 0; layer < network->layers; layer++) {
        const lw_layer_setting *setting = &finalist->recipe->layers[layer];
        lw_knobs *knobs = &lw_config_op_of(network, config, layer)->knobs;
        *knobs = setting->knobs;
        if (setting->fit)
            LW_TRY(number_fit(w, lw_site_of(network, layer), setting->fit,
                              &knobs->graph[LW_KNOB_REFIT]));
    }
    return LW_OK;
}

static lw_status add_blocks(writing *w, const lw_tuned_front *front)
{
    pattern patterns[1 + LW_MOST_FINALISTS] = {0};
    w->file.configs = lw_pool_alloc(&w->file.pool, front->count, sizeof *w->file.configs);
    if (!w->file.configs)
        return lw_out_of_memory(w->err);
    for (size_t i = 0; i < front->count; i++) {
        const lw_finalist *finalist = &front->points[i];
        const lw_model *model =
            finalist->recipe ? finalist->recipe->model : w->tuner->tuning.network->model;
        pattern *own = patterns;
        while (own->network && own->network->model != model)
            own++;
        if (!own->network)
            LW_TRY(make_pattern(w, model, own));
        LW_TRY(fill_block(w, own, finalist, &w->file.configs[i]));
        lw_state_loss(&w->file.configs[i], front->baseline_accuracy, &finalist->evaluation);
        LW_TRY(name_block(w, &w->file.configs[i]));
    }
    return LW_OK;
}

static lw_status add_handovers(writing *w, const lw_tuned_front *front)
{
    lw_tuning_session *tuning = &w->tuner->tuning;
    lw_recipe recipes[1 + LW_MOST_FINALISTS];
    if (!lw_recipe_create(recipes, &w->file.pool, tuning->network))
        return lw_out_of_memory(w->err);
    for (size_t i = 1; i < front->count; i++)
        recipes[i] = *front->points[i].recipe;
    return lw_measure_handovers(tuning, recipes, w->tuner->reporting, &w->file, w->err);
}

static lw_status write_front(writing *w, const lw_tuned_front *front, lw_config_file **out)
{
    lw_config_file *file = &w->file;
    LW_TRY(add_blocks(w, front));
    LW_TRY(add_handovers(w, front));
    LW_TRY(lw_tie_to_model(w->tuner->tuning.network->model, &file->pool, &file->tie, w->err));
    lw_checksum checksum;
    LW_TRY(lw_output_open(&w->output, w->path, w->err));
    if (w->fit_count > 0) {
        LW_TRY(lw_output_open_weights(&w->output, NULL, w->err));
        LW_TRY(lw_weights_write(w->output.weights.stream, file->tie.fingerprint, w->fits,
                                w->fit_count, &checksum, w->err));
        file->weights.name = lw_output_weights_name(&w->output);
        file->weights.checksum = checksum.text;
    }
    return lw_output_commit(&w->output, file, lw_config_print, out, w->err);
}

lw_status lw_write_front(lw_tuner *tuner, const lw_tuned_front *front, const char *path,
                         lw_config_file **out, lw_error *err)
{
    const lw_error method = lw_tuning_method(&tuner->tuning, tuner->reporting);
    writing w = {.tuner = tuner,
                 .path = path,
                 .file = {.has_version = tuner->knobs != LW_TUNE_HPVM,
                          .baseline_ms = front->baseline_ms,
                          .method = method.message},
                 .err = err};
    const lw_status status = write_front(&w, front, out);
    lw_output_discard(&w.output);
    lw_pool_release(&w.file.pool);
    return status;
}
