/* The helpers that fill, compare and print tensors. */
#include "base/text.h"
#include "hpvm/tensorUtils.h"
#include "runtime/hpvm/tensors.h"

static void fill(const char *call, void *tensor, float first, float step)
{
    hpvm.call = call;
    float *values = hpvm_host_floats(tensor);
    for (size_t i = 0; i < ((Tensor *)tensor)->num_elems; i++)
        values[i] = step == 0 ? first : (float)(first + step * (double)i);
}

void fillTensorWithVal(void *tensor, float value)
{
    fill(__func__, tensor, value, 0);
}

void fillTensorWithOnes(void *tensor)
{
    fill(__func__, tensor, 1, 0);
}

void fillTensorWithNegOnes(void *tensor)
{
    fill(__func__, tensor, -1, 0);
}

void fillTensorVals(void *tensor)
{
    fill(__func__, tensor, 1, 1);
}

void fillWithOnesAndTwos(void *tensor)
{
    hpvm.call = __func__;
    float *values = hpvm_host_floats(tensor);
    const size_t count = ((Tensor *)tensor)->num_elems;
    for (size_t i = 0; i < count; i++)
        values[i] = i < count / 2 ? 1 : 2;
}

void printTensorValues(void *tensor)
{
    hpvm.call = __func__;
    const float *values = hpvm_host_floats(tensor);
    for (size_t i = 0; i < ((Tensor *)tensor)->num_elems; i++)
        printf("%s,", lw_decimal_text(values[i]).text);
    putchar('\n');
}

/* The text is HPVM's, since scripts may read it. */
void printTensorDims(void *tensor)
{
    hpvm.call = __func__;
    const Tensor *t = &hpvm_tensor_of(tensor)->abi;
    printf("Num_elems = %zu \n", t->num_elems);
    for (int axis = 0; axis < t->dims.num_dims; axis++)
        printf("dim[%d] = %zu \n", axis, t->dims.dim_sizes[axis]);
}

void printTensorInfo(void *tensor)
{
    hpvm.call = __func__;
    const Tensor *t = &hpvm_tensor_of(tensor)->abi;
    printf("tensor dims = %d \ndim1_size = %zu \ndim2_size = %zu \nnum_elems = %zu \n",
           t->dims.num_dims, t->dims.dim_sizes[0], t->dims.dim_sizes[1], t->num_elems);
}

static void compare(void *tensor, const float *expected, size_t count)
{
    const float *values = hpvm_host_floats(tensor);
    if (count > ((Tensor *)tensor)->num_elems)
        hpvm_fail("a tensor of %zu values cannot match %zu", ((Tensor *)tensor)->num_elems, count);
    for (size_t i = 0; i < count; i++)
        if (values[i] != expected[i])
            hpvm_fail("value %zu is %.9g, and not %.9g", i, values[i], expected[i]);
}

void compareValues(void *tensor, const float *values, size_t count)
{
    hpvm.call = __func__;
    compare(tensor, values, count);
}

void compareTensors(void *a, void *b)
{
    hpvm.call = __func__;
    compare(b, hpvm_host_floats(a), hpvm_tensor_of(a)->abi.num_elems);
}
