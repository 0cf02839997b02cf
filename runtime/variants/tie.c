#include "runtime/variants/tie.h"

#include <inttypes.h>

#include "runtime/onnx/fingerprint.h"

static size_t count_layers(const lw_model *model)
{
    return lw_model_describe(model)->convolutions + lw_model_describe(model)->products;
}

lw_status lw_tie_to_model(const lw_model *model, lw_pool *pool, lw_model_tie *out, lw_error *err)
{
    const size_t layers = count_layers(model);
    size_t *order = lw_pool_alloc(pool, layers, sizeof *order);
    char *digits = lw_pool_alloc(pool, LW_FINGERPRINT_DIGITS + 1, 1);
    if (!order || !digits)
        return lw_out_of_memory(err);
    uint64_t fingerprint = 0;
    LW_TRY(lw_model_fingerprint(model, &fingerprint, order, err));
    snprintf(digits, LW_FINGERPRINT_DIGITS + 1, "%016" PRIx64, fingerprint);
    *out = (lw_model_tie){digits, NULL, layers};
    for (size_t i = 0; i < layers; i++)
        if (order[i] != i)
            out->layer_order = order;
    return LW_OK;
}

static size_t canonical_number(const lw_model_tie *tie, size_t layer)
{
    return tie->layer_order ? tie->layer_order[layer] : layer;
}

/* `out` is zeroed, and gets the file's layer, plus 1, for each canonical number. */
static bool invert_order(const lw_model_tie *tie, const lw_model *model, size_t *out)
{
    const size_t layers = count_layers(model);
    const size_t convolutions = lw_model_describe(model)->convolutions;
    if (tie->layer_order && tie->layer_count != layers)
        return false;
    for (size_t layer = 0; layer < layers; layer++) {
        const size_t number = canonical_number(tie, layer);
        if (number >= layers || out[number] || (number < convolutions) != (layer < convolutions))
            return false;
        out[number] = layer + 1;
    }
    return true;
}

lw_status lw_check_tie(const lw_config_file *file, const lw_model *model, lw_pool *pool,
                       const size_t **file_layers, lw_error *err)
{
    const size_t layers = count_layers(model);
    const char *model_path = lw_model_describe(model)->path;
    size_t *matched = lw_pool_alloc(pool, layers, 2 * sizeof *matched);
    if (!matched)
        return lw_out_of_memory(err);
    size_t *by_number = matched + layers;
    lw_model_tie own = {0};
    if (file->tie.fingerprint)
        LW_TRY(lw_tie_to_model(model, pool, &own, err));
    if (own.fingerprint && !lw_tie_is_to(&file->tie, own.fingerprint))
        return lw_fail(err, LW_INVALID,
                       "%s:%zu: it was tuned for another model (%s) than %s (%s), so its figures "
                       "do not hold; %s",
                       file->path, file->tie_line, file->tie.fingerprint, model_path,
                       own.fingerprint,
                       file->weights.name ? "'leeway profile' cannot carry refitted weights or "
                                            "siblings over, so run 'leeway tune' again"
                                          : "'leeway profile' measures them on this one");
    if (!invert_order(&file->tie, model, by_number))
        return lw_fail(err, LW_INVALID, "%s:%zu: 'layer-order' does not fit the %zu layers of %s",
                       file->path, file->tie_line, layers, model_path);
    for (size_t layer = 0; layer < layers; layer++)
        matched[layer] = by_number[canonical_number(&own, layer)] - 1;
    *file_layers = matched;
    return LW_OK;
}
