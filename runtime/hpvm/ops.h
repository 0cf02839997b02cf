/* The ops on tensors, which all the families of calls share. They check their operands. */
#ifndef LW_RUNTIME_HPVM_OPS_H
#define LW_RUNTIME_HPVM_OPS_H

#include "runtime/hpvm/tensors.h"
#include "tensor_ops/promise/promise.h"

typedef struct hpvm_window {
    int pad_h, pad_w, stride_h, stride_w;
} hpvm_window;

/* A convolution or a dense layer, with what is fused into it. */
typedef struct hpvm_layer {
    hpvm_tensor *x, *w;
    hpvm_tensor *bias, *residual; /* may be NULL */
    bool dense;
    hpvm_window window;
    int groups;
    bool flipped;
    float extra_gain; /* the weights are multiplied by 1 + this */
    lw_activation activation;
} hpvm_layer;

/* weights.c */

/* Checks the layer. The tensor has no values until hpvm_run_layer() is given it. */
hpvm_tensor *hpvm_new_layer_result(const hpvm_layer *layer, lw_knobs knobs);

/* `result` may be NULL, for a new tensor. */
hpvm_tensor *hpvm_run_layer(const hpvm_layer *layer, lw_knobs knobs, hpvm_tensor *result,
                            lw_promise_cost *cost);

/* Packs the weights for these knobs now, so that a later switch to them does not have to. */
void hpvm_prepare_layer(const hpvm_layer *layer, lw_knobs knobs);

/*
 * Times the layer on a few of its samples, unless these knobs have been timed `trial` times
 * already. Returns the shortest time so far, scaled to all of the samples.
 */
double hpvm_time_layer(const hpvm_layer *layer, lw_knobs knobs, unsigned trial);

/* ops.c */

/* The activation that has this number in HPVM's layer calls. */
lw_activation hpvm_activation(int number, float low, float high);

/* Fills in `op`'s two windows and the output's shape, from its NHWC input. */
void hpvm_place_windows(lw_op *op, hpvm_window window, int64_t size_h, int64_t size_w,
                        int64_t channels);

hpvm_tensor *hpvm_pool(hpvm_tensor *x, int kind, int size_h, int size_w, hpvm_window window);

/* `result` is `x` for an op in place, or NULL for a new tensor. These return the result. */
hpvm_tensor *hpvm_activate(hpvm_tensor *x, lw_activation activation, hpvm_tensor *result);
hpvm_tensor *hpvm_combine(hpvm_tensor *x, lw_arithmetic arithmetic, hpvm_tensor *b,
                          hpvm_tensor *result);

void hpvm_batch_norm(hpvm_tensor *x, void *const parameters[4], double epsilon);
void hpvm_softmax(hpvm_tensor *x);
hpvm_tensor *hpvm_lrn(hpvm_tensor *x, lw_lrn lrn);

/* `count` indices along `axis`; -1 gives `fill`. */
hpvm_tensor *hpvm_gather(hpvm_tensor *x, int axis, const int32_t *indices, int64_t count,
                         float fill);
hpvm_tensor *hpvm_concat(void *const *parts, size_t count, int axis);

void hpvm_check_axis(int axis);

#endif
