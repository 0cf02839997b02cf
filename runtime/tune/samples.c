#include "runtime/tune/samples.h"

#include <math.h>

#include "base/accuracy.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/random.h"
#include "tensor_ops/sparse/move.h"

static bool is_fed(const lw_samples *samples, size_t input)
{
    return samples->graph->inputs[input].value != LW_NONE;
}

static size_t unit_size(const lw_samples *samples, size_t input)
{
    return lw_shape_count(&samples->graph->inputs[input].shape);
}

/* The first input that is fed sets the number of units. */
static lw_status check_input(lw_samples *samples, size_t input, lw_error *err)
{
    const lw_tensor *tensor = &samples->tensors[input];
    lw_shape expected = samples->graph->inputs[input].shape;
    if (lw_dtype_size(tensor->dtype) == 0 || !tensor->data)
        return lw_fail(err, LW_INVALID, "it has no data, or none of a known type");
    LW_TRY(lw_shape_check(&tensor->shape, err));
    const size_t each = lw_shape_leading(&expected);
    const size_t units = each ? lw_shape_leading(&tensor->shape) / each : 0;
    expected.dims[0] = tensor->shape.dims[0];
    if (!lw_shape_equal(&expected, &tensor->shape))
        return lw_fail(err, LW_INVALID, "its shape is %s, but the model takes %s",
                       lw_shape_text(&tensor->shape).text, lw_shape_text(&expected).text);
    if (units == 0 || (samples->units && units != samples->units))
        return lw_fail(err, LW_INVALID, "it has %zu samples, but %zu are needed",
                       lw_shape_leading(&tensor->shape), (samples->units + !samples->units) * each);
    /* Refuse NaN: the baseline and every config would give NaN, and so seem to agree. */
    const size_t count = lw_shape_count(&tensor->shape);
    for (size_t i = 0; i < count; i++)
        if (isnan(lw_tensor_get(tensor, i)))
            return lw_fail(err, LW_INVALID, "it holds NaN for sample %zu",
                           i / lw_shape_span(&tensor->shape, 1, tensor->shape.rank));
    samples->units = units;
    samples->given = LW_MAX(lw_shape_leading(&tensor->shape) * samples->granule / each,
                            units * samples->granule);
    return LW_OK;
}

lw_status lw_samples_start(lw_samples *samples, lw_pool *pool, const lw_network *network,
                           const lw_tensor *tensors, lw_error *err)
{
    *samples =
        (lw_samples){.graph = &network->graph, .tensors = tensors, .granule = network->granule};
    for (size_t i = 0; i < samples->graph->input_count; i++) {
        if (is_fed(samples, i) && check_input(samples, i, err) != LW_OK) {
            lw_error_prefix(err, "input '%s'", lw_model_input(network->model, i)->name);
            return LW_INVALID;
        }
    }
    if (samples->units == 0)
        return lw_fail(err, LW_INVALID, "no input of the model takes samples");
    samples->order = lw_pool_alloc(pool, samples->units, sizeof *samples->order);
    if (!samples->order)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < samples->units; i++)
        samples->order[i] = i;
    return LW_OK;
}

void lw_samples_shuffle(lw_samples *samples, uint64_t seed)
{
    for (size_t i = 0; i < samples->units; i++) {
        const size_t other = (size_t)(lw_random_bits(&seed) % (i + 1));
        samples->order[i] = samples->order[other];
        samples->order[other] = i;
    }
}

lw_tensor *lw_samples_make_room(const lw_samples *samples, lw_pool *pool, size_t units)
{
    lw_tensor *room = lw_pool_alloc(pool, samples->graph->input_count, sizeof *room);
    for (size_t i = 0; room && i < samples->graph->input_count; i++) {
        if (!is_fed(samples, i))
            continue;
        room[i].dtype = samples->tensors[i].dtype;
        room[i].data =
            lw_pool_alloc(pool, units, unit_size(samples, i) * lw_dtype_size(room[i].dtype));
        if (!room[i].data)
            return NULL;
    }
    return room;
}

void lw_samples_gather(const lw_samples *samples, lw_unit_range range, const lw_tensor *room)
{
    for (size_t i = 0; i < samples->graph->input_count; i++) {
        const size_t bytes = unit_size(samples, i) * lw_dtype_size(room[i].dtype);
        /* A range that is longer than the samples starts over. */
        for (size_t done = 0, count = 0; is_fed(samples, i) && done < range.count; done += count) {
            const size_t first = (range.first + done) % samples->units;
            count = LW_MIN(range.count - done, samples->units - first);
            lw_gather_blocks(samples->tensors[i].data, samples->order + first, count, bytes,
                             (char *)room[i].data + done * bytes);
        }
    }
}

void lw_samples_convert(const lw_samples *samples, size_t input, lw_unit_range range, void *out)
{
    const lw_tensor *from = &samples->tensors[input];
    const lw_dtype dtype = samples->graph->values[samples->graph->inputs[input].value].dtype;
    const size_t size = unit_size(samples, input);
    for (size_t k = 0; k < range.count; k++)
        lw_convert(from->dtype,
                   (const char *)from->data +
                       samples->order[range.first + k] * size * lw_dtype_size(from->dtype),
                   size, dtype, (char *)out + k * size * lw_dtype_size(dtype));
}

lw_status lw_samples_order_labels(const lw_samples *samples, lw_pool *pool, const lw_tensor *labels,
                                  size_t classes, const uint32_t **out, lw_error *err)
{
    const size_t granule = samples->granule;
    LW_TRY(lw_shape_check(&labels->shape, err));
    const bool has_rows = lw_shape_leading(&labels->shape) / granule == samples->given / granule;
    const size_t width = has_rows ? lw_shape_span(&labels->shape, 1, labels->shape.rank) : 1;
    if (!labels->data || lw_dtype_size(labels->dtype) == 0 ||
        (!has_rows && lw_shape_count(&labels->shape) / granule != samples->given / granule))
        return lw_fail(err, LW_INVALID,
                       "the labels are %s, but %zu class numbers or one-hot rows are needed",
                       lw_shape_text(&labels->shape).text, samples->given);
    uint32_t *ordered = lw_pool_alloc(pool, samples->units * granule, sizeof *ordered);
    if (!ordered)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < samples->units * granule; i++) {
        const size_t sample = lw_given_sample(samples, i);
        LW_TRY(lw_label_class(labels, sample, width, classes, sample, &ordered[i], err));
    }
    *out = ordered;
    return LW_OK;
}
