/* The ops of tensor_runtime.h, except that results, and operands on the host, stay on the host. */
#ifndef LEEWAY_HPVM_TENSOR_CPU_RUNTIME_H
#define LEEWAY_HPVM_TENSOR_CPU_RUNTIME_H

#include "tensor_runtime.h"

HPVM_API void llvm_hpvm_initTensorRtCPU(void);
HPVM_API void llvm_hpvm_cleanupTensorRtCPU(void);
HPVM_API void hpvm_request_tensorCPU(void *tensor, int where);

HPVM_API void *tensorConvApproxCPU(HPVM_CONV, int row, int col, int skip, int offset);
HPVM_API void *tensorConvCutlassCPU(HPVM_CONV);
HPVM_API void *tensorAddCPU(void *x, void *b);
HPVM_API void *tensorPoolingCPU(HPVM_POOL);
HPVM_API void *tensorBatchNormCPU(HPVM_BATCH_NORM);
HPVM_API void *tensorReluCPU(void *x);
HPVM_API void *tensorRelu2CPU(void *x, float low, float high);
HPVM_API void *tensorTanhCPU(void *x);
HPVM_API void *tensorSoftmaxCPU(void *x);

#endif
