/* The helpers that HPVM's programs use to read files and score results, for C and C++. */
#ifndef LEEWAY_HPVM_TENSOR_UTILS_H
#define LEEWAY_HPVM_TENSOR_UTILS_H

/* HPVM's clients rely on this header to include these. */
#include <assert.h>
#include <getopt.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __cplusplus
#if defined(__has_include)
#if __has_include(<bits/stdc++.h>)
#include <bits/stdc++.h>
#endif
#endif
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>
#endif

#include "tensor_runtime.h"

/* Files hold raw fp32, uint8 or uint32. A missing or short file aborts. The caller frees labels. */
HPVM_API Tensor *readTrainedWeights(const char *path, int type, long n, long c, long h, long w);
HPVM_API Tensor *readInputBatch(const char *path, long type, long start, long end, long c, long h,
                                long w);
HPVM_API uint8_t *readLabels(const char *path, int count);
HPVM_API uint32_t *readLabels3(const char *path, int count);
HPVM_API uint32_t *readLabelsBatch3(const char *path, int start, int end);

/* Top-1 in percent, which also goes to final_accuracy. */
HPVM_API float computeAccuracy3(uint32_t *labels, void *result);

/* The same for top-5, of the first `count` samples and `classes` classes. 0 means all classes. */
HPVM_API float computeTop5Accuracy(uint8_t *labels, int count, void *result,
                                   unsigned classes
#ifdef __cplusplus
                                   = 0
#endif
);

/*
 * The percent of images whose PSNR is below the threshold. If psnr.txt holds just one number, that
 * is the threshold. Writes each PSNR to img_psnr.txt, and calls dumpAvgPSNR(), dumpPSNRStd(), and
 * dumpFinalAccuracy() with the percent of other images. An exact image has an infinite PSNR.
 */
HPVM_API float computePSNRViolation(void *gold, void *result, float threshold);
HPVM_API float readPSNRFromFile(const char *path);

/* These write final_accuracy, avg_psnr and psnr_std.txt. */
HPVM_API void dumpFinalAccuracy(float accuracy);
HPVM_API void dumpAvgPSNR(float psnr);
HPVM_API void dumpPSNRStd(float deviation);
/* Writes every value that dumpFinalAccuracy() was given to run_accuracies.txt. */
HPVM_API void dumpExecutionAccuracies(void);

/* Both write the raw values. */
HPVM_API void dumpOutput(void *tensor, const char *path);
HPVM_API void dumpWeightsToFile(const char *path, void *tensor);

HPVM_API void fillTensorWithVal(void *tensor, float value);
HPVM_API void fillTensorWithOnes(void *tensor);
HPVM_API void fillTensorWithNegOnes(void *tensor);
HPVM_API void fillWithOnesAndTwos(void *tensor); /* 1 in the first half, 2 in the rest */
HPVM_API void fillTensorVals(void *tensor);      /* 1, 2, 3 and so on */

/* Both abort at the first value that differs. */
HPVM_API void compareTensors(void *a, void *b);
HPVM_API void compareValues(void *tensor, const float *values, size_t count);

HPVM_API void printTensorValues(void *tensor);
HPVM_API void printTensorDims(void *tensor);
HPVM_API void printTensorInfo(void *tensor);

#endif
