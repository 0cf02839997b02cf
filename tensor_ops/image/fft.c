#include "base/error.h"
#include "tensor_ops/image/image.h"

#ifdef LW_HAS_KISSFFT
#include <kiss_fft.h>

#include "base/arith.h"

typedef struct transform {
    lw_planes planes;
    kiss_fft_cfg along_rows, along_columns;
    float scale;
    kiss_fft_cpx *values;
    kiss_fft_cpx *lines; /* one for each worker */
} transform;

static void transform_plane(void *context, size_t index, int worker)
{
    const transform *t = context;
    const size_t height = t->planes.height;
    const size_t width = t->planes.width;
    kiss_fft_cpx *plane = t->values + index * height * width;
    kiss_fft_cpx *line = t->lines + (size_t)worker * LW_MAX(height, width);
    for (size_t y = 0; y < height; y++) {
        kiss_fft(t->along_rows, plane + y * width, line);
        memcpy(plane + y * width, line, width * sizeof *line);
    }
    for (size_t x = 0; x < width; x++) {
        kiss_fft_stride(t->along_columns, plane + x, line, (int)width);
        for (size_t y = 0; y < height; y++)
            plane[y * width + x] = (kiss_fft_cpx){line[y].r * t->scale, line[y].i * t->scale};
    }
}

lw_status lw_image_fft(const lw_team *team, lw_planes planes, bool inverse, float *values,
                       lw_error *err)
{
    transform t = {
        .planes = planes,
        .along_rows = kiss_fft_alloc((int)planes.width, inverse, NULL, NULL),
        .along_columns = kiss_fft_alloc((int)planes.height, inverse, NULL, NULL),
        .scale = inverse ? 1 / (float)(planes.height * planes.width) : 1,
        .values = (kiss_fft_cpx *)values,
        .lines =
            calloc((size_t)team->size * LW_MAX(planes.height, planes.width), sizeof(kiss_fft_cpx)),
    };
    const bool allocated = t.along_rows && t.along_columns && t.lines;
    if (allocated)
        team->run(team, planes.count, transform_plane, &t);
    kiss_fft_free(t.along_rows);
    kiss_fft_free(t.along_columns);
    free(t.lines);
    return allocated ? LW_OK : lw_out_of_memory(err);
}

#else

lw_status lw_image_fft(const lw_team *team, lw_planes planes, bool inverse, float *values,
                       lw_error *err)
{
    (void)team;
    (void)planes;
    (void)inverse;
    (void)values;
    return lw_fail(err, LW_UNSUPPORTED,
                   "this build has no FFT; install libkissfft-dev and build again");
}

#endif
