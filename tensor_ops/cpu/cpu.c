#include "tensor_ops/cpu/cpu.h"

#include <string.h>

#include "base/error.h"
#include "tensor_ops/cpu/bind.h"
#include "tensor_ops/cpu/stage.h"
#include "tensor_ops/promise/promise.h"
#include "tensor_ops/reference/reference.h"

/*
 * A quantised elementwise op runs as a stage, where its operands can be bytes, or stay in cache. So
 * does a gate on many tokens.
 */
static bool is_elementwise_stage(const lw_op *op)
{
    const int64_t *dims = op->output.shape.dims;
    if (op->output.shape.rank != 4 || !lw_op_is_float(op))
        return false;
    const bool is_binary = op->kind == LW_OP_BINARY && !op->inputs[0].data && !op->inputs[1].data &&
                           lw_shape_equal(&op->inputs[0].shape, &op->inputs[1].shape);
    if (is_binary && op->arithmetic == LW_MULTIPLY && dims[0] >= 64 && dims[1] * dims[2] == 1)
        return true;
    return (is_binary || op->kind == LW_OP_ACTIVATION || op->kind == LW_OP_LOOKUP) &&
           op->activation.function == LW_QUANTISE;
}

static bool is_stage(const lw_op *op)
{
    return ((op->kind == LW_OP_CONV || op->kind == LW_OP_POOL) && !op->knobs.swing) ||
           op->kind == LW_OP_JOIN || is_elementwise_stage(op);
}

/* NULL if the op has no simple kernel. */
static const lw_cpu_op *find_row(const lw_op *op)
{
#define TABLE(name) lw_cpu_##name##_ops,
    static const lw_cpu_op *const tables[] = {LW_CPU_OP_TABLES(TABLE)};
    for (size_t i = 0; !is_stage(op) && i < LW_COUNT(tables); i++)
        for (const lw_cpu_op *row = tables[i]; row->work || row->kind; row++)
            if (row->kind == op->kind && (!row->takes || row->takes(op)))
                return row;
    return NULL;
}

static lw_choice choose(const lw_backend *self, const lw_op *op, size_t batch)
{
    if (op->knobs.swing)
        return (lw_choice){.algorithm = LW_BY_SIMULATION};
    if (op->kind == LW_OP_CONV)
        return lw_choose_conv((const lw_cpu_backend *)self, op, batch);
    if (op->kind == LW_OP_GEMM || op->kind == LW_OP_ATTENTION)
        return lw_choose_product((const lw_cpu_backend *)self, op);
    return (lw_choice){.algorithm = is_stage(op) || find_row(op) ? LW_BY_KERNEL : LW_BY_REFERENCE};
}

/* Whether an op can run on bands of rows from the op before it, without extra cost. */
static bool can_follow(const lw_op *op, lw_choice choice)
{
    if (!is_stage(op) || choice.algorithm != LW_BY_DIRECT)
        return is_stage(op) && op->kind != LW_OP_JOIN && choice.algorithm != LW_BY_WINOGRAD;
    /* A window of one row is quantised by that row's range, and so needs no whole image. */
    return op->conv.rows.size == 1 && op->conv.columns.size == 1;
}

/*
 * The CPU takes every op. It fuses ops into one pipeline while the tensor between them is large,
 * and all their weights fit in L2.
 */
static size_t claim(const lw_kernel_request *request)
{
    const size_t worth_fusing = (size_t)64 << 10;
    const size_t weight_budget = (size_t)256 << 10;
    const lw_op *ops = request->ops;
    size_t count = 1;
    size_t weight_bytes = lw_conv_weight_count(ops) * sizeof(float);
    for (; is_stage(ops) && count < request->op_count &&
           can_follow(&ops[count], request->choices[count]);
         count++) {
        const lw_shape *between = &ops[count].inputs[0].shape;
        weight_bytes += lw_conv_weight_count(&ops[count]) * sizeof(float);
        /* Cut between bottleneck blocks, where a convolution is followed by one that widens. */
        const bool widens = ops[count].output.shape.dims[3] > between->dims[3];
        const bool after_conv =
            ops[count - 1].kind == LW_OP_CONV && !lw_is_depthwise(&ops[count - 1]);
        if (!is_elementwise_stage(&ops[count]) &&
            (lw_shape_span(between, 1, 4) * sizeof(float) < worth_fusing ||
             weight_bytes > weight_budget || (widens && after_conv)))
            break;
    }
    return count;
}

/* Values that lie on known levels pass from stage to stage as bytes. */
static bool narrow(const lw_op *op, lw_choice choice, bool is_output, lw_operand *operand)
{
    (void)choice;
    if (is_output)
        *operand = lw_stored_output(op);
    return is_stage(op) && operand->quantisation == LW_BYTE_LEVELS;
}

static lw_status pack(const lw_backend *self, const lw_op *op, lw_choice choice,
                      const lw_allocator *allocator, lw_weights **out, lw_error *err)
{
    static lw_pack_fn *const packers[] = {[LW_BY_DIRECT] = lw_pack_direct,
                                          [LW_BY_DEPTHWISE] = lw_pack_depthwise,
                                          [LW_BY_WINOGRAD] = lw_pack_winograd};
    if (choice.algorithm == LW_BY_SIMULATION)
        return LW_OK;
    if (choice.precision != LW_FP32 &&
        !lw_weights_are_within(op, 1e30F)) /* scales would overflow */
        choice.precision = LW_FP32;
    lw_filters *filters = lw_weights_create(allocator, choice, sizeof *filters);
    *out = (lw_weights *)filters;
    if (!filters)
        return lw_out_of_memory(err);
    filters->bias =
        lw_pool_alloc(&filters->base.pool, op->conv.filters + LW_MAX_PANEL, sizeof(float));
    if (filters->bias && op->conv.bias)
        memcpy(filters->bias, op->conv.bias, op->conv.filters * sizeof(float));
    return filters->bias && packers[choice.algorithm]((const lw_cpu_backend *)self, op, filters)
               ? LW_OK
               : lw_out_of_memory(err);
}

static lw_status bind(const lw_backend *self, const lw_kernel_request *request, lw_kernel **out,
                      lw_error *err)
{
    const lw_cpu_backend *cpu = (const lw_cpu_backend *)self;
    const lw_cpu_op *row = find_row(request->ops);
    if (request->choices->algorithm == LW_BY_SIMULATION)
        return lw_promise_bind(self, request, out, err);
    if (!is_stage(request->ops) && !(row && row->work))
        return lw_reference_backend.bind(&lw_reference_backend, request, out, err);
    const bool bound =
        row ? lw_bind_simple(cpu, request, row, out) : lw_bind_pipeline(cpu, request, out);
    return bound ? LW_OK : lw_out_of_memory(err);
}

lw_cpu_backend lw_cpu_backend_for(const lw_isa *isa)
{
    lw_cpu_backend cpu = {.base = {isa->name, choose, claim, narrow, pack, bind, lw_cpu_reformat},
                          .isa = isa};
    for (size_t i = 0; i < LW_COUNT(cpu.gemm); i++)
        cpu.gemm[i] = lw_microkernel_choose(isa->microkernels, (lw_precision)i, lw_cpu_features());
    cpu.full_int8 = lw_microkernel_choose_full_int8(isa->microkernels, lw_cpu_features());
    return cpu;
}
