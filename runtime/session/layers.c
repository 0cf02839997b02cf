/* A session's layers: their times, their cost on PROMISE, and their access patterns. */
#include <string.h>

#include "runtime/session/session.h"
#include "runtime/variants/variant.h"
#include "tensor_ops/promise/promise.h"
#include "tensor_ops/sparse/op_patterns.h"

/* The closest of a config file's op types. Ops that are fused into the node are not listed. */
static const char *type_of(const lw_node *node)
{
    const lw_op *op = &node->op;
    if (node->site && node->site->kind == LW_SITE_MATMUL)
        return "mul";
    if (op->kind == LW_OP_CONV && op->conv.groups > 1)
        return "group_conv";
    if (op->kind == LW_OP_BINARY && op->arithmetic == LW_ADD)
        return "add";
    if (op->kind == LW_OP_POOL || op->kind == LW_OP_REDUCE)
        return "pool_max";
    return op->kind == LW_OP_BATCH_NORM ? "batchnorm" : lw_op_info_of(op)->name;
}

/* The next row from `*cursor` on, of the first `count`, that the node can share with other plans.
 */
static size_t find_row(const lw_config_use *use, size_t count, const lw_layer_row *wanted,
                       size_t *cursor)
{
    for (size_t tries = 0; tries < count; tries++) {
        const size_t index = (*cursor + tries) % count;
        const lw_layer_row *row = &use->rows[index];
        if (row->totals.name == wanted->totals.name && row->claimed_by != wanted->claimed_by &&
            strcmp(row->kernel, wanted->kernel) == 0)
            return *cursor = index;
    }
    return use->row_count;
}

lw_status lw_session_list_layers(lw_session *session, lw_specialisation *shapes, size_t config,
                                 const lw_plan *plan, lw_error *err)
{
    if (!session->options.time_layers && !session->options.keep_profile)
        return LW_OK;
    lw_planned_config *state = &shapes->configs[config];
    lw_config_use *use = &session->uses[config];
    const size_t nodes = plan->source->node_count;
    const size_t earlier_rows = use->row_count;
    state->batch_seconds = lw_pool_alloc(&shapes->network.pool, nodes, sizeof(double));
    state->layer_rows = lw_pool_alloc(&shapes->network.pool, nodes, sizeof(size_t));
    if (!state->batch_seconds || !state->layer_rows)
        return lw_out_of_memory(err);
    for (size_t i = 0, cursor = 0; i < nodes; i++) {
        const lw_step *step = lw_plan_step_of(plan, i);
        lw_layer_row row = {
            {session->control.report.config_names[config], .name = plan->source->nodes[i].name},
            .claimed_by = plan->serial};
        memcpy(row.kernel, step->kernel->method[i - step->source_node], sizeof row.kernel);
        const size_t index = state->layer_rows[i] = find_row(use, earlier_rows, &row, &cursor);
        if (index == use->row_count) {
            lw_layer_row *rows = lw_pool_grow(&session->pool, use->rows, index, sizeof row);
            if (!rows)
                return lw_out_of_memory(err);
            use->rows = rows;
            rows[use->row_count++] = row;
        }
        use->rows[index].claimed_by = plan->serial;
    }
    return LW_OK;
}

static bool has_run(const lw_planned_config *state, const lw_config_use *use, size_t node)
{
    if (!state->cuts || use->sections_run == 0)
        return true;
    const size_t step = (size_t)(lw_plan_step_of(state->plan, node) - state->plan->steps);
    size_t section = 0;
    while (state->cuts[section].step <= step)
        section++;
    return use->sections_run >> section & 1;
}

void lw_session_record_layers(lw_session *session, const lw_specialisation *shapes, size_t config,
                              size_t units)
{
    const lw_planned_config *state = &shapes->configs[config];
    const lw_plan *plan = state->plan;
    lw_control *control = &session->control;
    if (units == 0 || (!state->batch_seconds && !state->uses_promise))
        return;
    for (size_t i = 0; i < plan->source->node_count; i++) {
        const lw_step *step = lw_plan_step_of(plan, i);
        const size_t n = step->first_node + i - step->source_node;
        const lw_op op = plan->graph.nodes[n].op;
        if (!has_run(state, &session->uses[config], i))
            continue;
        const lw_promise_cost model = lw_promise_op_cost(&op, units, 1);
        control->report.promise_ms += model.seconds * 1e3;
        control->report.promise_mj += model.joules * 1e3;
        if (!state->batch_seconds)
            continue;
        const double seconds = op.knobs.swing ? model.seconds : state->batch_seconds[i];
        lw_profile_add_op(&control->profile, type_of(&plan->graph.nodes[n]), &op.knobs,
                          (lw_spending){seconds * 1e3, model.joules * 1e3});
        lw_layer *totals = &session->uses[config].rows[state->layer_rows[i]].totals;
        totals->samples += units * session->info.granule;
        totals->macs += lw_op_macs(&op) * (double)units;
        totals->ms += state->batch_seconds[i] * 1e3;
        state->batch_seconds[i] = 0;
    }
}

static const lw_layer *find_layer(lw_session *session, size_t index)
{
    for (size_t config = 0; session->options.time_layers && config < session->config_count;
         config++) {
        const lw_config_use *use = &session->uses[config];
        for (const lw_layer_row *row = use->rows; row && row < use->rows + use->row_count; row++) {
            if (row->totals.samples == 0 || index-- > 0)
                continue;
            session->layer = row->totals;
            session->layer.kernel = row->kernel;
            return &session->layer;
        }
    }
    return NULL;
}

const lw_layer *lw_session_layer(lw_session *session, size_t index)
{
    if (lw_session_enter(session, NULL) != LW_OK)
        return NULL;
    const lw_layer *layer = find_layer(session, index);
    lw_session_leave(session, LW_OK);
    return layer;
}

lw_status lw_session_write_profile(lw_session *session, const char *path, lw_error *err)
{
    LW_TRY(lw_session_enter(session, err));
    return lw_session_leave(
        session, session->options.keep_profile
                     ? lw_profile_write(&session->control.profile, path, err)
                     : lw_fail(err, LW_INVALID, "the session was made without keep_profile"));
}

static lw_status visit_graph(lw_graph *graph, const char *config, lw_layer_pattern_fn *visit,
                             void *context, lw_error *err)
{
    for (const lw_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        lw_op_patterns found;
        if (!lw_list_op_patterns(&node->op, &graph->pool, &found))
            return lw_out_of_memory(err);
        for (size_t i = 0; i < found.count; i++)
            visit(context, &(lw_layer_pattern){config, node->name, found.list[i].purpose,
                                               &found.list[i].access});
    }
    return LW_OK;
}

lw_status lw_session_patterns(lw_session *session, const char *config, lw_layer_pattern_fn *visit,
                              void *context, lw_error *err)
{
    LW_TRY(lw_session_enter(session, err));
    size_t first = 0;
    lw_status status = config ? lw_session_find_config(session, config, &first, err) : LW_OK;
    const size_t end = config ? first + 1 : session->config_count;
    for (size_t i = first; status == LW_OK && i < end; i++) {
        lw_graph graph = {0};
        status = lw_variant_build(&session->first.network, &session->recipes[i], &graph, err);
        if (status == LW_OK)
            status =
                visit_graph(&graph, session->control.report.config_names[i], visit, context, err);
        lw_pool_release(&graph.pool);
    }
    return lw_session_leave(session, status);
}
