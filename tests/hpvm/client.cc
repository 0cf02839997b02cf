// A client in the manner of HPVM's hand-written ones, which lean on what its headers bring along.
#define DEVICE CUDNN_TARGET // as hpvm.h does
#include "config.h"
#include "tensorUtils.h"
#include "tensor_cpu_runtime.h"
#include "tensor_custom_ops_cpu.h"
#include "tensor_utils.h"
#include "utils.h"

int main()
{
    const std::vector<float> values = {1, 2, 4, 3};
    const uint32_t labels[] = {1, 1};
    std::ofstream("input.bin").write(reinterpret_cast<const char *>(values.data()), 16);
    std::ofstream("labels.bin").write(reinterpret_cast<const char *>(labels), 8);

    llvm_hpvm_initTensorRt(0);
    Tensor *bias =
        static_cast<Tensor *>(create4DTensor(CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 2, 1, 1));
    fillWithOnesAndTwos(bias);
    void *x = tensorAdd(readInputBatch(std::string("input.bin").c_str(), 0, 0, 2, 2, 1, 1), bias);
    const bool moved = bias->data_placement == DEVICE;
    printTensorValues(x);
    uint32_t *truth = readLabels3("labels.bin", 2);
    dumpFinalAccuracy(computeAccuracy3(truth, tensorSoftmax(x)));
    dumpExecutionAccuracies();
    free(truth);
    uint8_t bytes[] = {1, 0};
    const bool is_among_five = computeTop5Accuracy(bytes, 2, x) == 100;
    llvm_hpvm_cleanupTensorRt();
    return moved && is_among_five ? 0 : 1;
}
