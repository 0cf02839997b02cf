#include "cli/run/frames.h"

#include <string.h>

#include "base/file.h"
#include "base/tensor.h"

bool gives_frames(const cli_arguments *arguments, const char *path)
{
    return cli_value(arguments, "frame-size") || strcmp(path, "-") == 0 || is_video_file(path) ||
           is_image_folder(path);
}

static void warn_of_small_mean(const lw_converter_options *options)
{
    if (options->mean[0] > 0 && options->mean[0] < 1)
        cli_notice(NULL, "--mean is in levels from 0 to 255, but seems to be given from 0 to 1");
}

static lw_status open_pictures(frame_source *s, lw_error *err)
{
    LW_TRY(open_image_folder(&s->pool, s->path, &s->image_folder, err));
    if (s->image_folder.left_out > 0)
        cli_warn("%s: %zu picture(s) are left out, being neither JPEG nor PNG", s->path,
                 s->image_folder.left_out);
    return LW_OK;
}

lw_status open_frames(frame_source *s, const cli_arguments *arguments, const char *path,
                      const lw_model *model, lw_error *err)
{
    const bool is_standard = strcmp(path, "-") == 0;
    lw_converter_options options;
    s->path = is_standard ? "standard input" : path;
    LW_TRY(read_picture_flags(arguments, &options, err));
    LW_TRY(read_raw_frame_flags(arguments, &s->raw, err));
    if (is_standard && s->raw.width == 0)
        return lw_fail(err, LW_INVALID,
                       "standard input takes raw frames, for 'leeway run' with --frame-size");
    LW_TRY(lw_converter_create(model, &options, &s->converter, err));
    warn_of_small_mean(&options);
    s->crop_right = options.crop_x + options.crop_width;
    s->crop_bottom = options.crop_y + options.crop_height;
    if (s->raw.width == 0)
        return is_video_file(path) && !is_image_folder(path)
                   ? open_video(&s->video, path, &s->stream, err)
                   : open_pictures(s, err);
    s->stream = is_standard ? stdin : fopen(path, "rbe");
    return s->stream ? LW_OK : lw_fail_errno(err, path, "open");
}

static void release_pictures(frame_source *s)
{
    for (size_t i = 0; i < s->capacity; i++)
        release_picture(&s->pictures[i]);
}

static lw_status reserve(frame_source *s, size_t count, lw_error *err)
{
    if (count <= s->capacity)
        return LW_OK;
    release_pictures(s);
    lw_pool_free(&s->pool, s->values);
    s->values = NULL;
    s->frames = lw_pool_alloc(&s->pool, count, sizeof *s->frames);
    s->pictures = lw_pool_alloc(&s->pool, count, sizeof *s->pictures);
    s->capacity = s->frames && s->pictures ? count : 0;
    return s->capacity ? LW_OK : lw_out_of_memory(err);
}

/* At the end of the stream, succeeds with `out->pixels` set to NULL. */
static lw_status read_raw(frame_source *s, size_t number, picture *buffer, lw_frame *out,
                          lw_error *err)
{
    size_t width = s->raw.width;
    size_t height = s->raw.height;
    out->pixels = NULL;
    if (s->video.path)
        LW_TRY(read_video_header(&s->video, s->stream, &width, &height, err));
    if (width == 0)
        return LW_OK;
    if (s->raw.width == 0)
        s->raw = (lw_frame){NULL, width, height, 3 * (ptrdiff_t)width, LW_RGB};
    if (width != s->raw.width || height != s->raw.height)
        return lw_fail(err, LW_UNSUPPORTED, "%s: frame %zu has another size than the first",
                       s->path, number);
    const size_t bytes = (size_t)s->raw.stride * s->raw.height;
    if (!buffer->pixels)
        LW_TRY(allocate_picture(buffer, s->raw.width, s->raw.height,
                                (size_t)s->raw.stride / s->raw.width, err));
    const size_t read = fread(buffer->pixels, 1, bytes, s->stream);
    *out = s->raw;
    out->pixels = read == bytes ? buffer->pixels : NULL;
    if (out->pixels || cli_caught_signal() || (read == 0 && feof(s->stream)))
        return LW_OK;
    if (ferror(s->stream))
        return lw_fail_errno(err, s->path, "read");
    return lw_fail(
        err, LW_INVALID,
        "%s: frame %zu ends after %zu of its %zu bytes; check --frame-size and --pixel-format",
        s->path, number, read, bytes);
}

lw_status read_frames(frame_source *s, size_t first, size_t count, lw_error *err)
{
    LW_TRY(reserve(s, count, err));
    for (s->count = 0; s->count < count; s->count++) {
        lw_frame *frame = &s->frames[s->count];
        LW_TRY(read_raw(s, first + s->count, &s->pictures[s->count], frame, err));
        if (!frame->pixels)
            break;
    }
    return LW_OK;
}

/* A tensor with room for `count` converted frames. */
static lw_status make_input(frame_source *s, size_t count, lw_tensor *out, lw_error *err)
{
    lw_shape shape = *lw_converter_shape(s->converter);
    if (!s->values)
        s->values = lw_pool_alloc(&s->pool, s->capacity, lw_shape_count(&shape) * sizeof(float));
    shape.dims[0] = (int64_t)count;
    *out = (lw_tensor){LW_F32, shape, s->values};
    return s->values ? LW_OK : lw_out_of_memory(err);
}

lw_status convert_frames(frame_source *s, lw_tensor *out, lw_error *err)
{
    LW_TRY(make_input(s, s->count, out, err));
    return lw_converter_run(s->converter, s->frames, s->count, s->values, err);
}

/* The converter also checks the crop, but its message could not name the file. */
static lw_status convert_file(frame_source *s, const char *path, lw_frame *size, float *out,
                              lw_error *err)
{
    LW_TRY(read_picture(path, s->pictures, err));
    const lw_frame frame = frame_of_picture(s->pictures);
    *size = (lw_frame){.width = frame.width, .height = frame.height};
    if (frame.width < s->crop_right || frame.height < s->crop_bottom)
        return lw_fail(err, LW_INVALID, "%s: it is %zux%zu, so the crop is not inside it", path,
                       frame.width, frame.height);
    return lw_converter_run(s->converter, &frame, 1, out, err);
}

lw_status read_pictures(frame_source *s, size_t first, size_t count, lw_tensor *out, lw_error *err)
{
    LW_TRY(reserve(s, count, err));
    LW_TRY(make_input(s, count, out, err));
    const size_t size = lw_shape_count(lw_converter_shape(s->converter));
    for (size_t i = 0; i < count; i++)
        LW_TRY(convert_file(s, s->image_folder.paths[first + i], &s->frames[i],
                            s->values + i * size, err));
    return LW_OK;
}

void close_frames(frame_source *s)
{
    release_pictures(s);
    close_video(&s->video);
    if (s->stream && s->stream != stdin)
        fclose(s->stream);
    lw_converter_destroy(s->converter);
    lw_pool_release(&s->pool);
}
