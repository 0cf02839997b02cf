/* YOLO's labels: for each picture a text file of its name, with a line for each object. */
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/tune/boxes.h"

static lw_status read_line(box_labels *b, lw_text *text, size_t sample, lw_error *err)
{
    const double margin = 0.01; /* for rounding */
    const char *word = lw_text_next_word(text);
    int64_t class = 0;
    double v[4];
    bool fits = lw_parse_integer(word, 0, UINT16_MAX, &class);
    for (size_t i = 0; fits && i < 4; i++)
        fits = (word = lw_text_next_word(text)) && lw_parse_number(word, &v[i]) && v[i] >= 0 &&
               v[i] <= 1 + margin;
    if (!fits || lw_text_next_word(text))
        return lw_text_fail(
            text, err,
            "expected 'CLASS X Y WIDTH HEIGHT', with the box's centre and size from 0 to 1");
    return add_box_label(b,
                         (box_label){sample,
                                     (uint32_t) class,
                                     {v[0] - v[2] / 2, v[1] - v[3] / 2},
                                     {v[0] + v[2] / 2, v[1] + v[3] / 2},
                                     false},
                         err);
}

lw_status read_yolo_file(box_labels *b, const char *path, size_t sample, lw_error *err)
{
    lw_text file;
    LW_TRY(lw_text_open(&file, path, err));
    lw_status status = LW_OK;
    while (status == LW_OK && lw_text_next_line(&file))
        status = read_line(b, &file, sample, err);
    lw_text_close(&file);
    return status;
}

/* By YOLO's convention, a picture without a file shows nothing. */
lw_status read_yolo_labels(box_labels *b, const image_folder *pictures, lw_error *err)
{
    size_t missing = 0;
    b->units = PICTURE_SHARES;
    for (size_t i = 0; i < pictures->count; i++) {
        const char *name = picture_name(pictures, i);
        char path[PATH_MAX];
        const char *dot = strrchr(basename(name), '.');
        if (snprintf(path, sizeof path, "%s/%.*s.txt", b->path,
                     (int)(dot ? (size_t)(dot - name) : strlen(name)), name) >= PATH_MAX)
            return lw_fail(err, LW_INVALID, "%s: the path of the labels of %s is too long", b->path,
                           name);
        if (lw_name_is_taken(path))
            LW_TRY(read_yolo_file(b, path, i, err));
        else
            missing++;
    }
    if (missing > 0 && missing < pictures->count)
        cli_warn("%s: %zu of the %zu pictures have no file here, and count as empty", b->path,
                 missing, pictures->count);
    return LW_OK;
}
