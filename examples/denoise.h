/* An edge-preserving filter for RGB frames, written once for C and for OpenCL. */
#ifndef LEEWAY_EXAMPLES_DENOISE_H
#define LEEWAY_EXAMPLES_DENOISE_H

#include <leeway/leeway.h>

enum { WIDTH = 640, HEIGHT = 480, ROW_BYTES = 3 * WIDTH, FRAME_BYTES = HEIGHT * ROW_BYTES };

#define GLOBAL
#define C_AND_OPENCL(...)                                                                         \
    __VA_ARGS__                                                                                   \
    static const char opencl_source[] =                                                           \
        "#define GLOBAL __global\n" #__VA_ARGS__                                                  \
        "__kernel void denoise(int pitch, int rows, GLOBAL const uchar *in, GLOBAL uchar *out) {" \
        "    out[get_global_id(0)] = denoised(pitch, rows, in, get_global_id(0));"                \
        "}";

/* A bilateral filter: each of 5x5 neighbours weighs less, the more it differs from the middle. */
/* clang-format off */
C_AND_OPENCL(
static unsigned char denoised(int pitch, int rows, GLOBAL const unsigned char *in, int at)
{
    const int x = at % pitch;
    const int y = at / pitch;
    if (x < 6 || x >= pitch - 6 || y < 2 || y >= rows - 2)
        return in[at];
    float sum = 0;
    float weights = 0;
    for (int down = -2; down <= 2; down++) {
        for (int across = -6; across <= 6; across += 3) {
            const float step = (float)(in[at + down * pitch + across] - in[at]);
            const float weight = 1 / (200 + step * step);
            sum += weight * step;
            weights += weight;
        }
    }
    return (unsigned char)((float)in[at] + sum / weights + 0.5F);
}
)
/* clang-format on */

static void denoise_on_cpu(const lw_share *share)
{
    const int pitch = *(const int *)share->data[0];
    const int rows = *(const int *)share->data[1];
    unsigned char *out = share->data[3];
    for (int64_t at = share->first; at < share->first + share->count; at++)
        out[at] = denoised(pitch, rows, share->data[2], (int)at);
}

/*
 * Workers get shares of the rows by their speeds, or if `dynamic`, take eight rows at a time.
 * `number` tells the balancer that `noisy` holds a new frame.
 */
static lw_status denoise(lw_balancer *balancer, bool dynamic, void *noisy, uint64_t number,
                         void *clean, double *shares, lw_error *err)
{
    const lw_argument arguments[] = {{LW_SCALAR, &(int){ROW_BYTES}, sizeof(int), 0},
                                     {LW_SCALAR, &(int){HEIGHT}, sizeof(int), 0},
                                     {LW_WHOLE_INPUT, noisy, FRAME_BYTES, number},
                                     {LW_SLICED_OUTPUT, clean, 1, 0}};
    lw_balanced_call call = LW_BALANCED_CALL_INIT;
    call.kernels = &(lw_balanced_kernel){"denoise", {.cpu = denoise_on_cpu}, NULL, arguments, 4};
    call.kernel_count = 1;
    call.items = FRAME_BYTES;
    call.granularity = ROW_BYTES;
    call.dynamic = dynamic;
    call.grain = (size_t)8 * ROW_BYTES;
    call.opencl_source = opencl_source;
    return lw_balancer_run(balancer, &call, shares, err);
}

#endif
