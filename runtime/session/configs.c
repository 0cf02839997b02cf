/* A config on an ONNX model: its k-th convolution and product go with the model's k-th. */
#include "runtime/onnx/model.h"
#include "runtime/session/session.h"

static lw_site_kind site_kind_of(const lw_config_op *op)
{
    if (op->type->target & (LW_TARGET_CONV | LW_TARGET_GROUP_CONV))
        return LW_SITE_CONV;
    return op->type->target == LW_TARGET_PRODUCT ? LW_SITE_PRODUCT : LW_SITE_NONE;
}

static size_t count_sites(const lw_config *config, lw_site_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < config->op_count; i++)
        count += site_kind_of(&config->ops[i]) == kind;
    return count;
}

/* NULL for a node that no knob reaches. */
static const lw_config_op *op_at(const lw_config *config, lw_site site)
{
    for (size_t i = 0; site.kind != LW_SITE_NONE && i < config->op_count; i++)
        if (site_kind_of(&config->ops[i]) == site.kind && site.index-- == 0)
            return &config->ops[i];
    return NULL;
}

static lw_status check_groups(const lw_session *session, const lw_config *config, lw_error *err)
{
    for (size_t i = 0; i < session->graph.node_count; i++) {
        const lw_node *node = &session->graph.nodes[i];
        if (node->op.kind != LW_OP_CONV || node->op.conv.groups == 1)
            continue;
        const lw_config_op *op = op_at(config, node->site);
        if (op && (op->knobs.skip != LW_SKIP_NOTHING || op->knobs.swing))
            return lw_fail(
                err, LW_INVALID,
                "%s:%zu: perforation, sampling and PROMISE need an ungrouped convolution, but "
                "'%s' has %zu groups",
                session->options.configs->path, op->line, node->name, node->op.conv.groups);
    }
    return LW_OK;
}

lw_status lw_session_check_configs(const lw_session *session, lw_error *err)
{
    const lw_config_file *file = session->options.configs;
    const lw_model_info *model = &session->model->info;
    if (!file)
        return LW_OK;
    /* All blocks have the ops of the first. */
    const size_t convolutions = count_sites(file->configs, LW_SITE_CONV);
    const size_t products = count_sites(file->configs, LW_SITE_PRODUCT);
    if (convolutions != model->convolutions || products != model->products)
        return lw_fail(err, LW_INVALID,
                       "%s describes %zu conv or group_conv and %zu mul ops, but %s has %zu Conv "
                       "and %zu Gemm or MatMul nodes",
                       file->path, convolutions, products, model->path, model->convolutions,
                       model->products);
    for (size_t i = 0; i < file->count; i++)
        LW_TRY(check_groups(session, &file->configs[i], err));
    return LW_OK;
}

static void read_knobs(lw_session *session, const lw_config *config, lw_knobs *knobs)
{
    for (size_t i = 0; i < session->graph.node_count; i++) {
        const lw_config_op *op = op_at(config, session->graph.nodes[i].site);
        if (!op)
            continue;
        knobs[i] = op->knobs;
        if (op->knobs.swing && !session->warned_of_promise)
            lw_session_notify(session,
                              "%s:%zu: PROMISE is simulated, in its results, time and energy",
                              session->options.configs->path, op->line);
        session->warned_of_promise |= op->knobs.swing != 0;
    }
    for (size_t i = 0; i < config->op_count && !session->warned_of_gpu; i++) {
        session->warned_of_gpu = config->ops[i].on_gpu;
        if (session->warned_of_gpu)
            lw_session_notify(session, "%s:%zu: no GPU is in use, so 'gpu' lines run on the CPU",
                              session->options.configs->path, config->ops[i].line);
    }
}

lw_status lw_session_plan(lw_session *session, size_t config, lw_error *err)
{
    lw_session_config *state = &session->configs[config];
    if (state->plan)
        return LW_OK;
    const size_t nodes = session->graph.node_count;
    const bool timed = session->options.time_layers || session->options.keep_profile;
    if (timed) {
        state->node_seconds = lw_pool_alloc(&session->pool, nodes, sizeof(double));
        state->batch_seconds = lw_pool_alloc(&session->pool, nodes, sizeof(double));
    }
    lw_knobs *knobs = lw_pool_alloc(&session->pool, nodes, sizeof *knobs);
    if (!knobs || (timed && !(state->node_seconds && state->batch_seconds)))
        return lw_out_of_memory(err);
    if (session->options.configs)
        read_knobs(session, &session->options.configs->configs[config], knobs);
    const lw_plan *plan = NULL;
    const lw_status status = lw_planner_plan(&session->planner, knobs, &plan, err);
    lw_pool_free(&session->pool, knobs);
    LW_TRY(status);
    LW_TRY(lw_executor_reserve(&session->executor, plan, err));
    state->plan = plan;
    return LW_OK;
}
