/*
 * Denoises a camera's frames on all cores and OpenCL devices at once, and then classifies them.
 *
 *     ffmpeg -i VIDEO -s 640x480 -pix_fmt rgb24 -f rawvideo - | denoise MODEL.onnx [DEVICES.txt]
 */
#include <stdio.h>

#include "denoise.h"

enum { MOST_WORKERS = 100 };

static lw_status run_frames(lw_balancer *balancer, lw_session *session, lw_request *request,
                            lw_error *err)
{
    static uint8_t noisy[FRAME_BYTES];
    static uint8_t clean[FRAME_BYTES];
    static const lw_frame frame = {clean, WIDTH, HEIGHT, 0, LW_RGB};
    request->frames = &frame;
    request->frame_count = 1;
    for (size_t number = 0; fread(noisy, sizeof noisy, 1, stdin) == 1; number++) {
        double shares[MOST_WORKERS];
        const double start = lw_time();
        lw_status status = denoise(balancer, false, noisy, number, clean, shares, err);
        const double ms = 1e3 * (lw_time() - start);
        if (status != LW_OK || (status = lw_session_serve(session, request, err)) != LW_OK)
            return status;
        const lw_tensor *output = lw_session_output(session, 0);
        const float *scores = output->data;
        int64_t best = 0;
        for (int64_t i = 1; i < output->shape.dims[1]; i++)
            best = scores[i] > scores[best] ? i : best;
        printf("frame %zu: class %d; denoised in %.1f ms by", number, (int)best, ms);
        for (size_t i = 0; lw_balancer_worker(balancer, i); i++)
            printf(" %s %.0f%%", lw_balancer_worker(balancer, i)->name, 100 * shares[i]);
        putchar('\n');
    }
    return LW_OK;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fputs("usage: denoise MODEL.onnx [DEVICES.txt] < FRAMES\n", stderr);
        return 2;
    }
    lw_error err;
    lw_devices *devices = NULL;
    lw_balancer *balancer = NULL;
    lw_model *model = NULL;
    lw_session *session = NULL;
    lw_request request = LW_REQUEST_INIT;
    lw_balancer_options options = LW_BALANCER_OPTIONS_INIT;
    options.mask = LW_USE_CPUS | LW_USE_ACCELERATORS;
    options.max_workers = MOST_WORKERS;

    lw_status status = lw_devices_open(argc > 2 ? argv[2] : "auto+opencl", &devices, &err);
    if (status == LW_OK)
        status = lw_balancer_create(devices, &options, &balancer, &err);
    if (status == LW_OK)
        status = lw_model_load(argv[1], NULL, &model, &err);
    if (status == LW_OK)
        status = lw_session_create(model, NULL, &session, &err);
    if (status == LW_OK)
        status = lw_converter_create(model, NULL, &request.converter, &err);
    if (status == LW_OK)
        status = run_frames(balancer, session, &request, &err);
    if (status != LW_OK)
        fprintf(stderr, "%s\n", err.message);

    lw_converter_destroy(request.converter);
    lw_session_destroy(session);
    lw_model_destroy(model);
    lw_balancer_destroy(balancer);
    lw_devices_close(devices);
    return status != LW_OK;
}
