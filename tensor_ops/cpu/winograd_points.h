/*
 * Winograd's transforms along one axis, for filters of three taps. Each is known by its number of
 * points, which is also the number of inputs that it reads.
 *
 * An even number is F(points - 2, 3). Its points are zero, pairs +p and -p, and infinity, in that
 * order. Pairing them splits every transform into an even and an odd half, and lets one piece of
 * code serve all tile sizes.
 *
 * An odd number has a stride of 2. The outer taps then meet only the even inputs, by F(m, 2), and
 * the middle tap only the odd ones.
 */
#ifndef LW_TENSOR_OPS_CPU_WINOGRAD_POINTS_H
#define LW_TENSOR_OPS_CPU_WINOGRAD_POINTS_H

#include <stddef.h>

static inline size_t lw_winograd_outputs(size_t points)
{
    return points % 2 ? points / 2 : points - 2;
}

/* The inputs from one tile to the next. */
static inline size_t lw_winograd_step(size_t points)
{
    return points - 2 + points % 2;
}

typedef struct lw_winograd_points {
    double pair[3];
    /* Polynomials in y = x^2, lowest power first: the product of (y - p^2) over all pairs... */
    double all[4];
    /* ...and over all but one. */
    double others[3][3];
} lw_winograd_points;

/* Indexed by tile / 2 - 1. Reciprocal pairs keep the rounding error low. */
static const lw_winograd_points lw_winograd_point_sets[] = {
    {{1}, {-1, 1}, {{1}}},
    {{2.0 / 3, 1.5}, {1, -97.0 / 36, 1}, {{-2.25, 1}, {-4.0 / 9, 1}}},
    {{1, 0.5, 2}, {-1, 5.25, -5.25, 1}, {{1, -4.25, 1}, {4, -5, 1}, {0.25, -1.25, 1}}},
};

/* Winograd's matrices B', G and A'. */
typedef struct lw_strided_transform {
    double input[7][7], filter[7][3], output[3][7];
} lw_strided_transform;

/* Indexed by points / 2 - 1. */
/* clang-format off */
static const lw_strided_transform lw_strided_transforms[] = {
    {.input = {{1}, {0, 1}, {0, 0, 1}},
     .filter = {{1}, {0, 1}, {0, 0, 1}},
     .output = {{1, 1, 1}}},
    {.input = {{1, 0, -1}, {0, 1}, {0, 0, 1}, {0, 0, 0, 1}, {0, 0, -1, 0, 1}},
     .filter = {{1}, {0, 1}, {1, 0, 1}, {0, 1}, {0, 0, 1}},
     .output = {{1, 1, 1}, {0, 0, 1, 1, 1}}},
    {.input = {{1, 0, 0, 0, -1}, {0, 1}, {0, 0, 1, 0, 1}, {0, 0, 0, 1}, {0, 0, -1, 0, 1},
               {0, 0, 0, 0, 0, 1}, {0, 0, -1, 0, 0, 0, 1}},
     .filter = {{1}, {0, 1}, {0.5, 0, 0.5}, {0, 1}, {0.5, 0, -0.5}, {0, 1}, {0, 0, 1}},
     .output = {{1, 1, 1, 0, 1}, {0, 0, 1, 1, -1}, {0, 0, 1, 0, 1, 1, 1}}},
};
/* clang-format on */

#endif
