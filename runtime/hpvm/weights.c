/* Convolutions and dense layers. Kernels are cached on the weight tensor until it changes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/timing.h"
#include "runtime/hpvm/ops.h"
#include "sched/host_memory.h"

enum { MOST_KERNELS = 64 };

/* A cached kernel, with its key and the data that it may point into. */
typedef struct hpvm_kernel {
    struct hpvm_kernel *next;
    lw_pool pool;
    hpvm_layer layer;
    lw_operand inputs[2]; /* the second is the residual */
    hpvm_prepared_op prepared;
    uint64_t bias_version;
    size_t batch;
    const char *backend;
    unsigned generation; /* of the config file under which it was last used */
    unsigned trials;
    double least_seconds; /* for one sample, in those trials */
} hpvm_kernel;

static void drop(hpvm_kernel **link)
{
    hpvm_kernel *entry = *link;
    *link = entry->next;
    lw_kernel_destroy(entry->prepared.kernel);
    lw_pool_release(&entry->pool);
    free(entry);
}

void hpvm_drop_kernels(hpvm_tensor *tensor)
{
    while (tensor->kernels)
        drop(&tensor->kernels);
    free(tensor->packed_values);
    tensor->packed_values = NULL;
}

/* Sets the entry's op for one sample, without its weights and bias. */
static void describe(hpvm_kernel *entry, lw_knobs knobs)
{
    const hpvm_layer *layer = &entry->layer;
    const lw_shape x = hpvm_shape(layer->x);
    const lw_shape w = hpvm_shape(layer->w);
    lw_op *op = &entry->prepared.op;
    *op = (lw_op){.kind = LW_OP_CONV,
                  .input_count = 1 + (layer->residual != NULL),
                  .inputs = entry->inputs,
                  .activation = layer->activation,
                  .knobs = knobs,
                  .conv.groups = (size_t)LW_MAX(layer->groups, 1)};
    if (layer->dense) {
        const int64_t depth = (int64_t)lw_shape_span(&x, 1, 4);
        const int64_t columns = w.dims[layer->w->abi.dims.num_dims - 1];
        if ((size_t)depth * (size_t)columns != lw_shape_count(&w))
            hpvm_fail("cannot multiply %s by %s", lw_shape_text(&x).text, lw_shape_text(&w).text);
        entry->inputs->shape = LW_SHAPE(1, 1, 1, depth);
        hpvm_place_windows(op, (hpvm_window){0, 0, 1, 1}, 1, 1, columns);
    } else {
        const int64_t groups = (int64_t)op->conv.groups;
        if (layer->groups < 0 || w.dims[1] * groups != x.dims[1] || w.dims[0] % groups != 0)
            hpvm_fail("weights %s in %d group(s) do not fit input %s", lw_shape_text(&w).text,
                      layer->groups, lw_shape_text(&x).text);
        if (groups > 1 && (knobs.subsampling != LW_NO_SUBSAMPLING || knobs.swing))
            hpvm_fail("perforation, sampling and PROMISE need an ungrouped convolution");
        entry->inputs->shape = LW_SHAPE(1, x.dims[2], x.dims[3], x.dims[1]);
        hpvm_place_windows(op, layer->window, w.dims[2], w.dims[3], w.dims[0]);
    }
    hpvm_check(lw_shape_check(&op->output.shape, &hpvm_error));
    if (layer->bias && layer->bias->abi.num_elems != (size_t)op->output.shape.dims[3])
        hpvm_fail("the bias has %zu values for %d channels", layer->bias->abi.num_elems,
                  (int)op->output.shape.dims[3]);
    entry->inputs[1].shape = op->output.shape;
    op->conv.filters = (size_t)op->output.shape.dims[3];
    op->conv.channels = (size_t)entry->inputs->shape.dims[3] / op->conv.groups;
    entry->batch = (size_t)x.dims[0];
}

static bool matches(const hpvm_kernel *made, const hpvm_kernel *wanted)
{
    const hpvm_layer *a = &made->layer;
    const hpvm_layer *b = &wanted->layer;
    return lw_knobs_equal(&made->prepared.op.knobs, &wanted->prepared.op.knobs) &&
           made->batch >= wanted->batch && made->backend == wanted->backend &&
           made->bias_version == wanted->bias_version &&
           lw_shape_equal(&made->inputs->shape, &wanted->inputs->shape) &&
           lw_shape_equal(&made->prepared.op.output.shape, &wanted->prepared.op.output.shape) &&
           made->prepared.op.input_count == wanted->prepared.op.input_count &&
           a->dense == b->dense && memcmp(&a->window, &b->window, sizeof a->window) == 0 &&
           a->groups == b->groups && a->flipped == b->flipped && a->extra_gain == b->extra_gain &&
           a->activation.function == b->activation.function && a->activation.a == b->activation.a &&
           a->activation.b == b->activation.b;
}

/* The weights as [filters][channels][rows][columns]. */
static const float *filters_of(hpvm_kernel *entry)
{
    const hpvm_layer *layer = &entry->layer;
    const size_t count = layer->w->abi.num_elems;
    const float *values = hpvm_parameters(layer->w);
    if (values == layer->w->abi.host_data && !layer->dense && !layer->flipped &&
        layer->extra_gain == 0)
        return values;
    float *filters = hpvm_need(lw_pool_alloc(&entry->pool, count, sizeof *filters));
    const size_t depth = (size_t)entry->inputs->shape.dims[3];
    const size_t taps =
        (size_t)(entry->prepared.op.conv.rows.size * entry->prepared.op.conv.columns.size);
    for (size_t i = 0; i < count; i++) {
        const size_t turned = layer->flipped ? i - i % taps + (taps - 1 - i % taps) : i;
        filters[i] = values[layer->dense ? i % depth * (count / depth) + i / depth : turned] *
                     (1 + layer->extra_gain);
    }
    return filters;
}

static hpvm_kernel *pack(const hpvm_kernel *wanted, const float *bias)
{
    const double start = lw_now();
    hpvm_kernel *entry = hpvm_need(malloc(sizeof *entry));
    *entry = *wanted;
    entry->prepared.op.inputs = entry->inputs;
    entry->prepared.op.conv.weights = filters_of(entry);
    if (bias)
        entry->prepared.op.conv.bias = hpvm_need(
            lw_pool_copy(&entry->pool, bias, entry->layer.bias->abi.num_elems, sizeof *bias));
    const lw_kernel_request request = {.ops = &entry->prepared.op,
                                       .op_count = 1,
                                       .batch = entry->batch,
                                       .allocator = &lw_host_allocator,
                                       .stream = hpvm.stream};
    hpvm_check(lw_backend_prepare(hpvm_backend(), request, &entry->prepared.kernel, &hpvm_error));
    hpvm.setup_seconds += lw_now() - start;
    return entry;
}

/* An LRU cache. It also drops old configs' kernels, since a tuner tries a new file each run. */
static hpvm_kernel *find_kernel(const hpvm_layer *layer, lw_knobs knobs)
{
    hpvm_kernel wanted = {.layer = *layer, .backend = hpvm_backend()->name};
    describe(&wanted, knobs);
    hpvm_parameters(layer->w);
    const float *bias = layer->bias ? hpvm_parameters(layer->bias) : NULL;
    wanted.bias_version = layer->bias ? layer->bias->version : 0;

    /* The ...CPU calls hand weights back each time, and comparing is far quicker than packing. */
    hpvm_tensor *w = layer->w;
    if (hpvm.keeps_to_cpu && w->host_is_current && !w->kernels && !w->packed_values)
        w->packed_values =
            memcpy(hpvm_need(malloc(w->abi.size_in_bytes)), w->abi.host_data, w->abi.size_in_bytes);

    hpvm_kernel **link = &layer->w->kernels;
    for (size_t seen = 1; *link && !matches(*link, &wanted);) {
        const bool old_bias =
            (*link)->layer.bias == layer->bias && (*link)->bias_version != wanted.bias_version;
        if (old_bias || seen == MOST_KERNELS || hpvm.generation - (*link)->generation > 2) {
            drop(link);
        } else {
            link = &(*link)->next;
            seen++;
        }
    }
    hpvm_kernel *entry = *link;
    if (entry)
        *link = entry->next;
    else
        entry = pack(&wanted, bias);
    entry->generation = hpvm.generation;
    entry->next = layer->w->kernels;
    layer->w->kernels = entry;
    return entry;
}

void hpvm_prepare_layer(const hpvm_layer *layer, lw_knobs knobs)
{
    find_kernel(layer, knobs);
}

static void find_inputs(const hpvm_layer *layer, const float *inputs[2])
{
    inputs[0] = hpvm_values(layer->x, layer->dense ? HPVM_NCHW : HPVM_NHWC);
    inputs[1] = layer->residual ? hpvm_values(layer->residual, HPVM_NHWC) : NULL;
}

static void wait_for_gpu(void)
{
    if (hpvm.on_gpu)
        hpvm_check(hpvm.stream->gpu->wait(hpvm.stream, &hpvm_error));
}

/* Enough samples to fill every thread and to amortise loading the weights. On a GPU, all. */
static size_t samples_to_time(const hpvm_kernel *entry, size_t samples)
{
    const double least_macs = 2e7;
    const double least_uses_of_a_weight = 64;
    const double macs = lw_op_macs(&entry->prepared.op);
    const double wanted = fmax(least_macs, least_uses_of_a_weight *
                                               (double)lw_conv_weight_count(&entry->prepared.op));
    const double threads = hpvm.thread_pool->team.size;
    return hpvm.on_gpu ? samples : (size_t)fmin(ceil(wanted / macs) * threads, (double)samples);
}

double hpvm_time_layer(const hpvm_layer *layer, lw_knobs knobs, unsigned trial)
{
    hpvm_kernel *entry = find_kernel(layer, knobs);
    const size_t samples = (size_t)hpvm_shape(layer->x).dims[0];
    if (entry->trials < trial && samples > 0) {
        const float *inputs[2];
        find_inputs(layer, inputs);
        const size_t units = samples_to_time(entry, samples);
        float *output = hpvm_take_values(
            lw_size_mul(units * sizeof(float), lw_shape_count(&entry->prepared.op.output.shape)));
        const uint64_t random = hpvm.random; /* simulated errors must not depend on this */
        wait_for_gpu();
        const double start = lw_now();
        hpvm_run_kernel(&entry->prepared, units, inputs, output);
        wait_for_gpu();
        const double seconds = lw_now() - start;
        hpvm.random = random;
        hpvm_return_buffer(output);
        hpvm.setup_seconds += seconds;
        entry->least_seconds =
            fmin(seconds / (double)units, entry->trials++ > 0 ? entry->least_seconds : INFINITY);
    }
    return entry->least_seconds * (double)samples;
}

hpvm_tensor *hpvm_new_layer_result(const hpvm_layer *layer, lw_knobs knobs)
{
    hpvm_kernel described = {.layer = *layer};
    describe(&described, knobs);
    const int64_t *out = described.prepared.op.output.shape.dims;
    return hpvm_new_empty_result(float_type,
                                 &LW_SHAPE((int64_t)described.batch, out[3], out[1], out[2]));
}

hpvm_tensor *hpvm_run_layer(const hpvm_layer *layer, lw_knobs knobs, hpvm_tensor *result,
                            lw_promise_cost *cost)
{
    hpvm_kernel *entry = find_kernel(layer, knobs);
    const size_t samples = (size_t)hpvm_shape(layer->x).dims[0];
    const float *inputs[2];
    find_inputs(layer, inputs);
    result = result ? result : hpvm_new_layer_result(layer, knobs);
    hpvm_run_kernel(&entry->prepared, samples, inputs, hpvm_overwrite(result, HPVM_NHWC));
    if (cost)
        *cost = lw_promise_op_cost(&entry->prepared.op, samples, 1);
    return result;
}
