/* The three Pareto fronts of a config file, and the queries on them. */
#include <stdlib.h>

#include "base/error.h"
#include "controller/configs/config_file.h"

/* A tier is a run of configs whose losses are within this of its first, and count as equal. */
static const double tier_width = 0.01 - 1e-9;

static int compare(double a, double b)
{
    return (a > b) - (a < b);
}

static int by_loss(const void *left, const void *right)
{
    const lw_point *a = *(const lw_point *const *)left;
    const lw_point *b = *(const lw_point *const *)right;
    return a->loss != b->loss ? compare(a->loss, b->loss)
                              : compare((double)a->index, (double)b->index);
}

static int by_falling_gains(const void *left, const void *right)
{
    const lw_point *a = *(const lw_point *const *)left;
    const lw_point *b = *(const lw_point *const *)right;
    if (a->speedup != b->speedup)
        return compare(b->speedup, a->speedup);
    return a->energy != b->energy ? compare(b->energy, a->energy) : by_loss(left, right);
}

static double gain(const lw_point *point, lw_front front)
{
    return front == LW_FRONT_ENERGY ? point->energy : point->speedup;
}

static void append(lw_config_file *file, lw_front front, const lw_point *point)
{
    file->fronts[front].points[file->fronts[front].count++] = point;
}

static const lw_point *last_point(const lw_config_file *file, lw_front front)
{
    return file->fronts[front].points[file->fronts[front].count - 1];
}

static void append_best(lw_config_file *file, lw_front front, const lw_point **tier, size_t size)
{
    const lw_point *best = last_point(file, front);
    for (size_t i = 0; i < size; i++)
        if (gain(tier[i], front) > gain(best, front))
            best = tier[i];
    if (best != last_point(file, front))
        append(file, front, best);
}

static bool is_dominated(const lw_config_file *file, const lw_point *point)
{
    const lw_point *taken = NULL;
    for (size_t i = 0; (taken = lw_front_point(file, LW_FRONT_JOINT, i)); i++)
        if (taken->speedup >= point->speedup && taken->energy >= point->energy)
            return true;
    return false;
}

static void append_undominated(lw_config_file *file, const lw_point **tier, size_t size)
{
    qsort(tier, size, sizeof(const lw_point *), by_falling_gains);
    for (size_t i = 0; i < size; i++)
        if (!is_dominated(file, tier[i]))
            append(file, LW_FRONT_JOINT, tier[i]);
}

lw_status lw_build_fronts(lw_config_file *file, lw_error *err)
{
    const size_t count = file->count;
    const lw_point **sorted =
        lw_pool_alloc(&file->pool, count, (LW_FRONTS + 1) * sizeof(const lw_point *));
    if (!sorted)
        return lw_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        sorted[i] = &file->configs[i].point;
    qsort(sorted + 1, count - 1, sizeof(const lw_point *), by_loss);
    for (size_t front = 0; front < LW_FRONTS; front++) {
        file->fronts[front].points = sorted + (front + 1) * count;
        append(file, (lw_front)front, sorted[0]);
    }
    for (size_t first = 1, end = 1; first < count; first = end) {
        while (end < count && sorted[end]->loss - sorted[first]->loss < tier_width)
            end++;
        append_best(file, LW_FRONT_SPEEDUP, sorted + first, end - first);
        append_best(file, LW_FRONT_ENERGY, sorted + first, end - first);
        append_undominated(file, sorted + first, end - first);
    }
    return LW_OK;
}

const lw_point *lw_front_point(const lw_config_file *file, lw_front front, size_t index)
{
    if ((size_t)front >= LW_FRONTS || index >= file->fronts[front].count)
        return NULL;
    return file->fronts[front].points[index];
}

static const lw_point *first_to_reach(const lw_config_file *file, lw_front front, double goal)
{
    const lw_point *point = NULL;
    for (size_t i = 0; (point = lw_front_point(file, front, i)); i++)
        if (gain(point, front) >= goal)
            return point;
    return last_point(file, front);
}

const lw_point *lw_front_by_speedup(const lw_config_file *file, double goal)
{
    return first_to_reach(file, LW_FRONT_SPEEDUP, goal);
}

const lw_point *lw_front_by_energy(const lw_config_file *file, double goal)
{
    return first_to_reach(file, LW_FRONT_ENERGY, goal);
}

const lw_point *lw_front_by_loss(const lw_config_file *file, double goal)
{
    const lw_point *const *points = file->fronts[LW_FRONT_SPEEDUP].points;
    size_t index = file->fronts[LW_FRONT_SPEEDUP].count - 1;
    while (index > 0 && !(lw_loss_bound(points[index]) <= goal))
        index--;
    return points[index];
}
