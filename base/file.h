/* Reading whole files, and replacing files atomically. */
#ifndef LW_BASE_FILE_H
#define LW_BASE_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>

#include "leeway/status.h"

/* Sets the message "PATH: cannot ACTION: <errno's text>". The macro also gives LW_IO. */
void lw_error_from_errno(lw_error *err, const char *path, const char *action);
#define lw_fail_errno(err, path, action) (lw_error_from_errno(err, path, action), LW_IO)

/* Pipes work too. The caller frees `*data`, which has a NUL after its `*size` bytes. */
lw_status lw_file_read(const char *path, size_t limit, char **data, size_t *size, lw_error *err);

/* Joins the first `stem` bytes of `path`, "-NUMBER" (left out for 1), and `ending`. */
lw_status lw_numbered_path(char out[PATH_MAX], const char *path, size_t stem, unsigned number,
                           const char *ending, lw_error *err);

/* The way from the folder that `from` lies in, or will, to the existing file `to`. Its own name is
 * kept. */
lw_status lw_relative_path(char out[PATH_MAX], const char *from, const char *to, lw_error *err);

/* Whether `path` exists. A dangling symbolic link counts. */
bool lw_name_is_taken(const char *path);

/*
 * A file that replaces `path` only when it is committed. Until then it has no name (O_TMPFILE), if
 * the file system allows that, so even SIGKILL leaves no partial file behind.
 */
typedef struct lw_new_file {
    FILE *stream;
    char *path;
    char *temporary; /* the name before the commit; NULL with O_TMPFILE */
    bool is_direct;  /* a device or a pipe, which is written in place */
} lw_new_file;

lw_status lw_new_file_open(lw_new_file *file, const char *path, lw_error *err);

/* Fails if lw_new_file_open() would fail. It changes no file, and does not open a pipe. */
lw_status lw_file_check_writable(const char *path, lw_error *err);

/* Appends the first `bytes` of `source`, without moving its position. A failure discards `file`. */
lw_status lw_new_file_copy(lw_new_file *file, FILE *source, off_t bytes, lw_error *err);

/* Closes the file whether or not it succeeds. */
lw_status lw_new_file_commit(lw_new_file *file, lw_error *err);

/* Accepts a zeroed or committed file. */
void lw_new_file_discard(lw_new_file *file);

#endif
