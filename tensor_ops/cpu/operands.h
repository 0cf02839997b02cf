/* GEMMs of two computed matrices, whose operands are quantised and packed at each run. */
#ifndef LW_TENSOR_OPS_CPU_OPERANDS_H
#define LW_TENSOR_OPS_CPU_OPERANDS_H

#include "tensor_ops/cpu/algebra.h"
#include "tensor_ops/cpu/bind.h"

/* Lays out a worker's scratch. Without a `base` it only counts the bytes. */
typedef struct lw_scratch {
    char *base;
    size_t used;
} lw_scratch;

void *lw_scratch_take(lw_scratch *scratch, size_t count, size_t element_size);

/* What is fixed for products of at most one depth. */
typedef struct lw_product {
    const lw_isa *isa;
    const lw_microkernel *microkernel;
    size_t height; /* that depth, padded as the microkernel needs */
    /* The largest stored magnitudes. In int16 they share the bits of a sum. */
    float left_limit, right_limit;
    int32_t *offsets;
    float *no_bias;
} lw_product;

/* `precision` is fp32, int16, or int8 with 32-bit sums. False when memory is short. */
bool lw_product_init(lw_product *product, lw_simple_kernel *kernel, lw_precision precision,
                     size_t depth, size_t columns);

/* Room for a right operand. `panel` is room for lw_pack_right(), and may serve several. */
lw_packed lw_take_right(const lw_product *product, lw_scratch *scratch, size_t depth,
                        size_t columns);
float *lw_take_panel(const lw_product *product, lw_scratch *scratch);

/* Packs `right` times `factor`, with a scale for each column. `means`, if given, are subtracted
 * from its rows. */
void lw_pack_right(const lw_product *product, lw_matrix right, float factor, const float *means,
                   float *panel, const lw_packed *out);

/* Room for the rows of a left operand. */
typedef struct lw_left_rows {
    const char **starts;
    float *scales, *zeros;
    char *values;
    float *gathered; /* one row that is not contiguous */
} lw_left_rows;

lw_left_rows lw_take_left(const lw_product *product, lw_scratch *scratch, size_t rows);

/* Each row gets a scale of its own. */
void lw_list_left(const lw_product *product, lw_matrix left, const lw_left_rows *out);

/* The same for rows of values from 0 to 1, whose `sums` allow them more bits. Not for int8. */
void lw_list_weights(const lw_product *product, lw_matrix left, const float *sums,
                     const lw_left_rows *out);

/* `output` has contiguous rows. With `adds`, the product is added to it. */
void lw_multiply_packed(const lw_product *product, const lw_left_rows *left, const lw_packed *right,
                        lw_matrix output, bool adds);

/* One matrix of a stack, in an operand that starts at `data`. */
static inline lw_matrix lw_matrix_in(const void *data, const lw_matrices *m, size_t index)
{
    return (lw_matrix){(float *)data + m->origins[index], m->rows, m->columns, m->row_step,
                       m->column_step};
}

#endif
