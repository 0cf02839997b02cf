/* Accessors for a loaded config file. */
#include <math.h>
#include <string.h>

#include "controller/configs/config_file.h"

const char *lw_config_weights(const lw_config_file *file)
{
    return file->weights.path;
}

const char *lw_config_method(const lw_config_file *file)
{
    return file->method;
}

const char *lw_config_changes(const lw_config_file *file, size_t index)
{
    return index < file->count ? file->configs[index].changes : NULL;
}

const char *lw_config_sibling(const lw_config_file *file, size_t index)
{
    return index < file->count ? file->configs[index].sibling.path : NULL;
}

const size_t *lw_config_hurt_samples(const lw_config_file *file, size_t index, size_t *count)
{
    *count = index < file->count ? file->configs[index].hurt_count : 0;
    return *count > 0 ? file->configs[index].hurt : NULL;
}

double lw_loss_bound(const lw_point *point)
{
    return fmax(point->loss, point->loss_high); /* which passes over NaN */
}

size_t lw_config_count(const lw_config_file *file)
{
    return file->count;
}

const lw_point *lw_config_point(const lw_config_file *file, size_t index)
{
    return index < file->count ? &file->configs[index].point : NULL;
}

const lw_config *lw_config_find(const lw_config_file *file, const char *name)
{
    for (size_t i = 0; i < file->count; i++)
        if (strcmp(file->configs[i].point.name, name) == 0)
            return &file->configs[i];
    return NULL;
}

bool lw_has_gpu_lines(const lw_config_file *file)
{
    for (const lw_config *config = file->configs; config < file->configs + file->count; config++)
        for (size_t i = 0; i < config->op_count; i++)
            if (config->ops[i].on_gpu)
                return true;
    return false;
}
