/* Scoring results, and the files in which HPVM's tools look for the scores. */
#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "hpvm/tensorUtils.h"
#include "runtime/hpvm/control.h"
#include "tensor_ops/image/image.h"

static void write_number(const char *path, double number)
{
    hpvm_write_file(path, lw_decimal_text(number).text);
}

double hpvm_accuracy(hpvm_tensor *result, const uint32_t *labels, size_t count)
{
    const lw_shape shape = hpvm_shape(result);
    const size_t classes = lw_shape_span(&shape, 1, 4);
    if (count != (size_t)shape.dims[0])
        hpvm_fail("there are %zu labels for a result of %s", count, lw_shape_text(&shape).text);
    const float *scores = hpvm_host_floats(result);
    size_t correct = 0;
    for (size_t i = 0; i < count; i++)
        correct += lw_argmax(scores + i * classes, classes, 1) == labels[i];
    return 100.0 * (double)correct / (double)count;
}

float computeAccuracy3(uint32_t *labels, void *result)
{
    hpvm.call = __func__;
    const double accuracy =
        hpvm_accuracy(result, labels, (size_t)hpvm_shape(hpvm_tensor_of(result)).dims[0]);
    write_number("final_accuracy", accuracy);
    return (float)accuracy;
}

static FILE *remembered;
static char *remembered_text;
static size_t remembered_size;

void dumpFinalAccuracy(float accuracy)
{
    hpvm.call = __func__;
    write_number("final_accuracy", accuracy);
    remembered =
        hpvm_need(remembered ? remembered : open_memstream(&remembered_text, &remembered_size));
    fprintf(remembered, "%s\n", lw_decimal_text(accuracy).text);
    fflush(remembered);
}

void dumpExecutionAccuracies(void)
{
    hpvm.call = __func__;
    hpvm_write_file("run_accuracies.txt", remembered_text ? remembered_text : "");
}

float computeTop5Accuracy(uint8_t *labels, int count, void *result, unsigned classes)
{
    hpvm.call = __func__;
    const lw_shape shape = hpvm_shape(hpvm_tensor_of(result));
    const size_t width = lw_shape_span(&shape, 1, 4);
    const size_t ranked = classes ? classes : width;
    if (count < 1 || count > shape.dims[0] || ranked > width)
        hpvm_fail("a result of %s has no %d samples of %zu classes", lw_shape_text(&shape).text,
                  count, ranked);
    const float *scores = hpvm_host_floats(result);
    int correct = 0;
    for (int i = 0; i < count; i++, scores += width) {
        const size_t label = labels[i];
        size_t ahead = 0; /* of equal scores, the first ranks highest */
        for (size_t c = 0; label < ranked && c < ranked; c++)
            ahead += c < label ? !(scores[c] < scores[label]) : !(scores[c] <= scores[label]);
        correct += label < ranked && ahead < 5;
    }
    const double accuracy = 100.0 * correct / count;
    write_number("final_accuracy", accuracy);
    return (float)accuracy;
}

void dumpAvgPSNR(float psnr)
{
    hpvm.call = __func__;
    write_number("avg_psnr", psnr);
}

void dumpPSNRStd(float deviation)
{
    hpvm.call = __func__;
    write_number("psnr_std.txt", deviation);
}

float readPSNRFromFile(const char *path)
{
    hpvm.call = __func__;
    lw_text text;
    double psnr = 0;
    hpvm_check(lw_text_open(&text, path ? path : "NULL", &hpvm_error));
    if (!lw_text_next_line(&text) || !lw_parse_number(lw_text_next_word(&text), &psnr))
        hpvm_fail("%s: it does not start with a number", path);
    lw_text_close(&text);
    return (float)psnr;
}

/* HPVM's tuner leaves its threshold in psnr.txt, but the image hook keeps a log of that name. */
static float choose_threshold(float given)
{
    lw_text text;
    double number = 0;
    if (lw_text_open(&text, "psnr.txt", NULL) != LW_OK)
        return given;
    const bool is_threshold = lw_text_next_line(&text) &&
                              lw_parse_number(lw_text_next_word(&text), &number) &&
                              !lw_text_next_word(&text) && !lw_text_next_line(&text);
    lw_text_close(&text);
    if (is_threshold && (float)number != given)
        hpvm_notice("psnr.txt: its threshold of %g replaces the program's %g", number, given);
    return is_threshold ? (float)number : given;
}

float computePSNRViolation(void *gold, void *result, float threshold)
{
    hpvm.call = __func__;
    threshold = choose_threshold(threshold);
    const lw_shape shapes[] = {hpvm_shape(hpvm_tensor_of(gold)),
                               hpvm_shape(hpvm_tensor_of(result))};
    if (!lw_shape_equal(&shapes[0], &shapes[1]))
        hpvm_fail("the gold is %s, and the result %s", lw_shape_text(&shapes[0]).text,
                  lw_shape_text(&shapes[1]).text);
    const float *theirs = hpvm_host_floats(gold);
    const float *ours = hpvm_host_floats(result);
    const size_t size = lw_shape_span(shapes, 1, 4);
    const size_t images = (size_t)shapes->dims[0];
    double violations = 0;
    double sum = 0;
    double squares = 0;
    lw_new_file file;
    hpvm_check(lw_new_file_open(&file, "img_psnr.txt", &hpvm_error));
    for (size_t i = 0; i < images; i++) {
        const double psnr = lw_image_psnr(ours + i * size, theirs + i * size, size);
        fprintf(file.stream, "%s\n", lw_decimal_text(psnr).text);
        violations += !(psnr >= threshold);
        sum += psnr;
        squares += psnr * psnr;
    }
    hpvm_check(lw_new_file_commit(&file, &hpvm_error));
    const double mean = sum / (double)images;
    const float percent = (float)(100 * violations / (double)images);
    dumpAvgPSNR((float)mean);
    dumpPSNRStd((float)sqrt(fabs(squares / (double)images - mean * mean)));
    dumpFinalAccuracy(100 - percent);
    return percent;
}
