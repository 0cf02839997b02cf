/* A video file's frames, which the program ffmpeg decodes. */
#ifndef LW_CLI_PICTURES_VIDEO_H
#define LW_CLI_PICTURES_VIDEO_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"

/* A zeroed one may be closed. */
typedef struct video {
    const char *path;
    pid_t decoder; /* 0 once it has ended */
} video;

/* By its name's extension. */
bool is_video_file(const char *path);

/* `*frames` gives each frame as a header and rows of RGB. Close it after the video. */
lw_status open_video(video *v, const char *path, FILE **frames, lw_error *err);

/* Reads the next frame's header. After the last frame both sides are 0. */
lw_status read_video_header(video *v, FILE *frames, size_t *width, size_t *height, lw_error *err);

void close_video(video *v);

#endif
