#include "cli/pictures/video.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"

bool is_video_file(const char *path)
{
    static const char *const extensions[] = {".mp4",  ".m4v",  ".mov",  ".avi", ".mkv",
                                             ".webm", ".mpg",  ".mpeg", ".ts",  ".wmv",
                                             ".flv",  ".h264", ".y4m"};
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < LW_COUNT(extensions); i++)
        if (strcasecmp(dot, extensions[i]) == 0)
            return true;
    return false;
}

/* Returns an errno. The file may refer only to other files, and never to the network. */
static int start_decoder(video *v, int output)
{
    char input[PATH_MAX + sizeof "file:"];
    snprintf(input, sizeof input, "file:%s", v->path);
    const char *const words[] = {
        "ffmpeg", "-nostdin", "-v",  "error", "-protocol_whitelist", "file", "-threads", "1",
        "-i",     input,      "-an", "-f",    "image2pipe",          "-c:v", "ppm",      "-pix_fmt",
        "rgb24",  "-",        NULL};
    posix_spawn_file_actions_t actions;
    int problem = posix_spawn_file_actions_init(&actions);
    if (problem)
        return problem;
    problem = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!problem)
        problem = posix_spawnp(&v->decoder, *words, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}

lw_status open_video(video *v, const char *path, FILE **frames, lw_error *err)
{
    int ends[2];
    *v = (video){.path = path};
    if (access(path, R_OK) != 0 || pipe2(ends, O_CLOEXEC) != 0)
        return lw_fail_errno(err, path, "open");
    const int problem = start_decoder(v, ends[1]);
    close(ends[1]);
    *frames = problem ? NULL : fdopen(ends[0], "rb");
    if (*frames)
        return LW_OK;
    close(ends[0]);
    v->decoder = problem ? 0 : v->decoder;
    return lw_fail(err, LW_IO, "%s: a video needs the program ffmpeg, which cannot be started: %s",
                   path, strerror(problem ? problem : ENOMEM));
}

/* Whether the decoder has succeeded. */
static bool await_decoder(video *v)
{
    int status = 0;
    while (v->decoder && waitpid(v->decoder, &status, 0) < 0 && errno == EINTR)
        continue;
    v->decoder = 0;
    return status == 0;
}

/* A header is the three lines "P6", "WIDTH HEIGHT" and "255". */
lw_status read_video_header(video *v, FILE *frames, size_t *width, size_t *height, lw_error *err)
{
    char lines[3][32];
    size_t count = 0;
    *width = *height = 0;
    while (count < LW_COUNT(lines) && fgets(lines[count], sizeof *lines, frames))
        count++;
    if (cli_caught_signal() || (count == 0 && feof(frames) && await_decoder(v)))
        return LW_OK;
    char *rest = NULL;
    const char *words[] = {count == 3 ? strtok_r(lines[1], " \n", &rest) : NULL, NULL};
    words[1] = *words ? strtok_r(NULL, " \n", &rest) : NULL;
    int64_t sides[2];
    if (!words[1] || !lw_parse_integer(words[0], 1, 1 << 16, &sides[0]) ||
        !lw_parse_integer(words[1], 1, 1 << 16, &sides[1]))
        return lw_fail(err, LW_INVALID, "%s: ffmpeg could not decode it", v->path);
    *width = (size_t)sides[0];
    *height = (size_t)sides[1];
    return LW_OK;
}

void close_video(video *v)
{
    if (v->decoder)
        kill(v->decoder, SIGKILL);
    await_decoder(v);
}
