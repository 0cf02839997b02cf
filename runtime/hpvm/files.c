/* The files that HPVM's programs read and write. */
#include "base/file.h"
#include "hpvm/tensorUtils.h"
#include "runtime/hpvm/control.h"

static void read_file(const char *path, size_t offset, size_t bytes, void *out)
{
    FILE *file = path ? fopen(path, "rbe") : NULL;
    if (!file)
        hpvm_check(lw_fail_errno(&hpvm_error, path ? path : "NULL", "open"));
    if ((offset > 0 && fseeko(file, (off_t)offset, SEEK_SET) != 0) ||
        fread(out, 1, bytes, file) != bytes)
        hpvm_fail("%s: it has no %zu bytes at offset %zu", path, bytes, offset);
    fclose(file);
}

void hpvm_write_file(const char *path, const char *text)
{
    lw_new_file file;
    hpvm_check(lw_new_file_open(&file, path, &hpvm_error));
    fputs(text, file.stream);
    hpvm_check(lw_new_file_commit(&file, &hpvm_error));
}

static Tensor *read_tensor(const char *call, const char *path, long type, long start, long end,
                           const long *sample)
{
    hpvm.call = call;
    if (start < 0 || end < start || (type != float_type && type != half_type))
        hpvm_fail("cannot read samples %ld to %ld of type %ld", start, end, type);
    Tensor *tensor = create4DTensor((int)type, nchw, (size_t)(end - start), (size_t)sample[0],
                                    (size_t)sample[1], (size_t)sample[2]);
    hpvm.call = call;
    const size_t offset =
        lw_size_mul((size_t)start, (size_t)(sample[0] * sample[1] * sample[2]) * sizeof(float));
    read_file(path, offset, tensor->size_in_bytes, tensor->host_data);
    return tensor;
}

Tensor *readTrainedWeights(const char *path, int type, long n, long c, long h, long w)
{
    return read_tensor(__func__, path, type, 0, n, (const long[]){c, h, w});
}

Tensor *readInputBatch(const char *path, long type, long start, long end, long c, long h, long w)
{
    return read_tensor(__func__, path, type, start, end, (const long[]){c, h, w});
}

static void *read_labels(const char *call, const char *path, int start, int end, size_t size)
{
    hpvm.call = call;
    if (start < 0 || end <= start)
        hpvm_fail("there are no labels from %d to %d", start, end);
    void *labels = hpvm_need(calloc((size_t)(end - start), size));
    read_file(path, (size_t)start * size, (size_t)(end - start) * size, labels);
    return labels;
}

uint8_t *readLabels(const char *path, int count)
{
    return read_labels(__func__, path, 0, count, sizeof(uint8_t));
}

uint32_t *readLabels3(const char *path, int count)
{
    return read_labels(__func__, path, 0, count, sizeof(uint32_t));
}

uint32_t *readLabelsBatch3(const char *path, int start, int end)
{
    return read_labels(__func__, path, start, end, sizeof(uint32_t));
}

static void dump_values(const char *call, void *tensor, const char *path)
{
    hpvm.call = call;
    const void *values = hpvm_to_host(hpvm_tensor_of(tensor));
    lw_new_file file;
    if (!path)
        hpvm_fail("the path is NULL");
    hpvm_check(lw_new_file_open(&file, path, &hpvm_error));
    fwrite(values, 1, ((Tensor *)tensor)->size_in_bytes, file.stream);
    hpvm_check(lw_new_file_commit(&file, &hpvm_error));
}

void dumpOutput(void *tensor, const char *path)
{
    dump_values(__func__, tensor, path);
}

void dumpWeightsToFile(const char *path, void *tensor)
{
    dump_values(__func__, tensor, path);
}

void dumpAccuracyNorms(void)
{
    hpvm.call = __func__;
    hpvm_write_file("accuracy_summary", "");
}

void readOpenTunerFlags(const char *path)
{
    (void)path;
}

void readSkipTensors(int *ids, int count)
{
    (void)ids;
    (void)count;
}
