/*
 * HPVM's tensor runtime. Call it from one thread. An error prints a message and aborts.
 *
 * Add, the activations, softmax, batch norm and the PROMISE calls work in place, and return `x`.
 * The other ops return a new tensor. Softmax, split and concat leave their results on the host.
 */
#ifndef LEEWAY_HPVM_TENSOR_RUNTIME_H
#define LEEWAY_HPVM_TENSOR_RUNTIME_H

#include "approx_api.h"
#include "rt-controller-api.h"
#include "tensor.h"

/* Tensors may be made before init, and survive cleanup. */
HPVM_API void llvm_hpvm_initTensorRt(int gpu);
HPVM_API void llvm_hpvm_cleanupTensorRt(void);
HPVM_API void llvm_hpvm_initApproxhpvmRt(int gpu);
HPVM_API void llvm_hpvm_cleanupApproxhpvmRt(void);

HPVM_API void *create2DTensor(int type, size_t n, size_t c);
HPVM_API void *create3DTensor(int type, size_t n, size_t c, size_t h);
HPVM_API void *create4DTensor(int type, int format, size_t n, size_t c, size_t h, size_t w);
HPVM_API void initTensorData(void *tensor, void *source, size_t bytes);
HPVM_API void tensorCopy(void *source, void *destination);

/* `where` 0 brings the values to the host; 1 is only a hint. */
HPVM_API void hpvm_request_tensor(void *tensor, int where);
HPVM_API void changeTensorPlacement(Tensor *tensor, data_location_t where);
HPVM_API void hostToDeviceCopy(Tensor *tensor);
HPVM_API void deviceToHostCopy(Tensor *tensor);

/* These set `cur_type`, and never round the values. */
HPVM_API void convertToFP16(Tensor *tensor);
HPVM_API void convertToFP32(Tensor *tensor);

/* Every new tensor is tracked. These two stop tracking the existing tensors, which then persist. */
HPVM_API void startMemTracking(void);
HPVM_API void clearTensorMap(void);
/* These two destroy all tracked tensors. */
HPVM_API void freeBatchMemory(void);
HPVM_API void freeOutputTensors(void);
/* Frees a tensor's values early. */
HPVM_API void freeTensor(void *tensor);

/* The ops between start and stop are timed, and written to profile_data.txt. */
HPVM_API void startProfiling(void);
HPVM_API void stopProfiling(void);
HPVM_API void clearOpCounter(void);

/* Kept for linking. The first writes an empty accuracy_summary; the others do nothing. */
HPVM_API void dumpAccuracyNorms(void);
HPVM_API void readOpenTunerFlags(const char *path);
HPVM_API void readSkipTensors(int *ids, int count);

HPVM_API void *tensorConvolution(HPVM_CONV);
HPVM_API void *tensorConvCutlass(HPVM_CONV);
HPVM_API void *tensorGemmGPU(void *x, void *w);
HPVM_API void *tensorGemm(void *x, void *w);
HPVM_API void *tensorGemmCPU(void *x, void *w);  /* as in tensor_cpu_runtime.h */
HPVM_API void *tensorGemmBias(void *x, void *b); /* the same as tensorAdd() */
HPVM_API void *tensorAdd(void *x, void *b);
HPVM_API void *tensorPooling(HPVM_POOL);
HPVM_API void *tensorBatchNorm(HPVM_BATCH_NORM);
HPVM_API void *tensorRelu(void *x);
HPVM_API void *tensorRelu2(void *x, float low, float high);
HPVM_API void *tensorTanh(void *x);
HPVM_API void *tensorSoftmax(void *x);
HPVM_API void *tensorLRN(void *x, unsigned size, double alpha, double beta, double k);
/* Splits into equal parts. The caller frees the returned array. */
HPVM_API void **tensorSplit(void *x, int parts, int axis);
HPVM_API void *tensorConcat(void **parts, int count, int axis);

/* These may compute in half precision. */
HPVM_API void *tensorHalfConvolution(HPVM_CONV);
HPVM_API void *tensorHalfConvCutlass(HPVM_CONV);
HPVM_API void *tensorHalfGemm(void *x, void *w);
HPVM_API void *tensorHalfGemmGPU(void *x, void *w);
HPVM_API void *tensorHalfAdd(void *x, void *b);
HPVM_API void *tensorHalfPooling(HPVM_POOL);
HPVM_API void *tensorHalfBatchNorm(HPVM_BATCH_NORM);
HPVM_API void *tensorHalfRelu(void *x);
HPVM_API void *tensorHalfRelu2(void *x, float low, float high);
HPVM_API void *tensorHalfTanh(void *x);

/*
 * The wrappers take their knobs from the current config: from the line labelled `node`, or once
 * tensor_set_node_id() has been called, from the ops that start at that number.
 *
 * `activation` is -1 for none, 0 for tanh, 1 for ReLU, and 2 for a clamp from `low` to `high`.
 * A window of 0 means no pool, and `bias` may be NULL.
 */
HPVM_API void *tensor_set_node_id(unsigned id);
HPVM_API void *wrapper_ConvLayer2(const char *node, void *x, void *w, void *bias, HPVM_PAD_STRIDE,
                                  int pool_kind, int window_h, int window_w, int pool_pad_h,
                                  int pool_pad_w, int pool_stride_h, int pool_stride_w,
                                  int activation, float low, float high);
HPVM_API void *wrapper_ConvLayer(const char *node, void *x, void *w, void *bias, HPVM_PAD_STRIDE,
                                 int pool_kind, int window, int activation, float low, float high);
HPVM_API void *wrapper_FCLayer(const char *node, void *x, void *w, void *bias, int activation,
                               float low, float high);
HPVM_API void *wrapper_tensorGroupConvolution(const char *node, HPVM_CONV);
HPVM_API void *wrapper_tensorPooling(const char *node, HPVM_POOL);
HPVM_API void *wrapper_tensorBatchNorm(const char *node, HPVM_BATCH_NORM);
HPVM_API void *wrapper_tensorAdd(const char *node, void *x, void *b);
HPVM_API void *wrapper_tensorRelu(const char *node, void *x);
HPVM_API void *wrapper_tensorClippedRelu(const char *node, void *x, float low, float high);
HPVM_API void *wrapper_tensorTanh(const char *node, void *x);
HPVM_API void *wrapper_tensorSoftmax(const char *node, void *x);

/*
 * Layers on the simulated PROMISE accelerator, which leave their operands unchanged. Each operand
 * is quantised over the range after it, the input gets the error of `swing`, and the result is
 * quantised from `low` to `high`. A pool's stride is its window.
 */
#define HPVM_RANGED_OPERANDS                                                            \
    void *x, float x_low, float x_high, void *w, float w_low, float w_high, void *bias, \
        float bias_low, float bias_high
HPVM_API void *ConvLayer_PROMISE(HPVM_RANGED_OPERANDS, HPVM_PAD_STRIDE, int pool_kind, int window,
                                 int activation, float low, float high, int swing);
HPVM_API void *FCLayer_PROMISE(HPVM_RANGED_OPERANDS, int activation, float low, float high,
                               int swing);

#endif
