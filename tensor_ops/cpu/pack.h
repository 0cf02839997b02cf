/* Packing weights for the product kernel, with scales under which no integer sum can overflow. */
#ifndef LW_TENSOR_OPS_CPU_PACK_H
#define LW_TENSOR_OPS_CPU_PACK_H

#include "base/memory.h"
#include "tensor_ops/cpu/isa.h"

/* The layout of a matrix, with no storage yet. `depth` is in words, and may get padded. */
lw_packed lw_packed_layout(const lw_isa *isa, lw_precision format, size_t depth, size_t columns);

size_t lw_packed_bytes(const lw_packed *layout);

/* `count` matrices of one layout, end to end so that prefetching runs from one into the next. */
lw_packed *lw_packed_create(lw_pool *pool, const lw_packed *layout, size_t count);

/* Values in a column: the depth times the values in a word. */
size_t lw_packed_height(const lw_packed *matrix);

size_t lw_packed_panel_width(const lw_packed *matrix, size_t column);

/*
 * Stores the panel that starts at `column`. `values` is [lw_packed_height()][panel width], padded
 * with zeros. `int16_limit` is the largest magnitude of the activations that int16 will meet.
 */
void lw_pack_panel(const lw_isa *isa, const lw_packed *matrix, size_t column, const float *values,
                   float int16_limit);

/* The sum, over an int8 matrix's columns that are not all zero, of their root mean squares. */
typedef struct lw_int8_levels {
    double sum;
    size_t columns;
} lw_int8_levels;
void lw_count_int8_levels(const lw_packed *matrix, size_t column, const float *values,
                          lw_int8_levels *levels);

#endif
