/*
 * Times the example's filter on each of two leaves alone, on both by shares, and on both from a
 * queue, in turn. Each line has the four times in seconds.
 *
 *     balancer-benchmark DEVICES.txt
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "examples/denoise.h"

enum { ROUNDS = 15, FRAMES = 8 };

static uint8_t noisy[FRAME_BYTES], clean[4][FRAME_BYTES];
static lw_error err;

static void check(lw_status status)
{
    if (status == LW_OK)
        return;
    fprintf(stderr, "%s\n", err.message);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    lw_devices *devices = NULL;
    lw_balancer *balancers[3];
    uint64_t state = 0;
    check(lw_devices_open(argc > 1 ? argv[1] : "auto+opencl", &devices, &err));
    for (int i = 0; i < 3; i++) {
        lw_balancer_options options = LW_BALANCER_OPTIONS_INIT;
        options.index = i < 2 ? i : -1;
        options.max_workers = 2;
        check(lw_balancer_create(devices, &options, &balancers[i], &err));
    }
    for (size_t at = 0; at < FRAME_BYTES; at++)
        noisy[at] = (uint8_t)(at % ROW_BYTES / 10 + lw_random_bits(&state) % 32);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 4; i++) {
            const double start = lw_time();
            for (int frame = 0; frame < FRAMES; frame++)
                check(denoise(balancers[i < 2 ? i : 2], i == 3, noisy, state++, clean[i], NULL,
                              &err));
            printf("%g ", (lw_time() - start) / FRAMES);
        }
        putchar('\n');
    }
    bool agree = true; /* to rounding */
    for (size_t at = 0; at < FRAME_BYTES; at++)
        for (int i = 0; i < 4; i++)
            agree &= abs(clean[i][at] - denoised(ROW_BYTES, HEIGHT, noisy, (int)at)) <= 1;
    for (int i = 0; i < 3; i++)
        lw_balancer_destroy(balancers[i]);
    lw_devices_close(devices);
    return agree ? EXIT_SUCCESS : EXIT_FAILURE;
}
