/* An input made of pictures, of a video, or of a stream of raw frames. */
#ifndef LW_CLI_RUN_FRAMES_H
#define LW_CLI_RUN_FRAMES_H

#include "cli/pictures/flags.h"
#include "cli/pictures/image_folder.h"
#include "cli/pictures/picture.h"
#include "cli/pictures/video.h"

/* A zeroed source is unused, and safe to close. */
typedef struct frame_source {
    lw_pool pool;
    const char *path;
    lw_converter *converter;
    size_t crop_right, crop_bottom;
    image_folder image_folder;
    FILE *stream;
    video video;  /* that the stream comes from, if it has a path */
    lw_frame raw; /* the size and format of the stream's frames */

    /* The frames that were last read. Of an image folder they are only the sizes, since it reuses
     * `pictures[0]`. */
    lw_frame *frames;
    picture *pictures;
    float *values;
    size_t count, capacity;
} frame_source;

bool gives_frames(const cli_arguments *arguments, const char *path);
lw_status open_frames(frame_source *s, const cli_arguments *arguments, const char *path,
                      const lw_model *model, lw_error *err);

/* Scales each picture as it is read, to save memory. `out` is valid until the next call. */
lw_status read_pictures(frame_source *s, size_t first, size_t count, lw_tensor *out, lw_error *err);

/* Reads the stream's next `count` frames, or fewer at its end, and sets `s->count`. */
lw_status read_frames(frame_source *s, size_t first, size_t count, lw_error *err);

/* Converts the frames that were last read. The tensor is valid until the next read. */
lw_status convert_frames(frame_source *s, lw_tensor *out, lw_error *err);

void close_frames(frame_source *s);

#endif
