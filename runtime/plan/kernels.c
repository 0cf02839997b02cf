/* The kernels that a planner has made. Configs differ in few layers, so most are shared. */
#include "base/error.h"
#include "runtime/plan/plan.h"
#include "tensor_ops/promise/promise.h"

typedef struct lw_made_kernel {
    struct lw_made_kernel *next;
    lw_kernel *kernel;
    size_t first_node, node_count;
    lw_knobs knobs[LW_MAX_FUSED];
    unsigned coded_inputs;
    bool coded_output;
} lw_made_kernel;

static bool answers(const lw_made_kernel *made, size_t first_node, const lw_kernel_request *request)
{
    bool same = made->first_node == first_node && made->node_count == request->op_count &&
                made->coded_inputs == request->coded_inputs &&
                made->coded_output == request->coded_output;
    for (size_t i = 0; same && i < request->op_count; i++)
        same = lw_knobs_equal(&made->knobs[i], &request->ops[i].knobs);
    return same;
}

lw_status lw_planner_kernel(lw_planner *planner, size_t first_node,
                            const lw_kernel_request *request, const lw_kernel **out, lw_error *err)
{
    lw_made_kernel *made = planner->kernels;
    while (made && !answers(made, first_node, request))
        made = made->next;
    if (!made) {
        made = lw_pool_alloc(&planner->pool, 1, sizeof *made);
        if (!made)
            return lw_out_of_memory(err);
        *made = (lw_made_kernel){.next = planner->kernels,
                                 .first_node = first_node,
                                 .node_count = request->op_count,
                                 .coded_inputs = request->coded_inputs,
                                 .coded_output = request->coded_output};
        for (size_t i = 0; i < request->op_count; i++)
            made->knobs[i] = request->ops[i].knobs;
        LW_TRY(lw_prepare_with_promise(planner->backend, request, &made->kernel, err));
        planner->kernels = made;
    }
    *out = made->kernel;
    return LW_OK;
}

void lw_planner_release(lw_planner *planner)
{
    for (; planner->kernels; planner->kernels = planner->kernels->next)
        lw_kernel_destroy(planner->kernels->kernel);
    lw_pool_release(&planner->pool);
}
