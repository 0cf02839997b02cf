/* Reading files whole, and writing them whole or not at all. */
#ifndef LW_BASE_FILE_H
#define LW_BASE_FILE_H

#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>

#include "leeway/status.h"

/* "PATH: cannot ACTION: <errno's text>", with LW_IO. */
void lw_error_from_errno(lw_error *err, const char *path, const char *action);
#define lw_fail_errno(err, path, action) (lw_error_from_errno(err, path, action), LW_IO)

/* Pipes work too. The caller frees `*data`, which has a NUL after its `*size` bytes. */
lw_status lw_file_read(const char *path, size_t limit, char **data, size_t *size, lw_error *err);

/* A file that replaces `path` only when committed. Devices and pipes are written directly. */
typedef struct lw_new_file {
    FILE *stream;
    char *path;
    char *temporary;
} lw_new_file;

lw_status lw_new_file_open(lw_new_file *file, const char *path, lw_error *err);

/* Appends the first `bytes` of `source`, which stays where it was. A failure discards the file. */
lw_status lw_new_file_copy(lw_new_file *file, FILE *source, off_t bytes, lw_error *err);

/* Closes the file whether or not it succeeds. */
lw_status lw_new_file_commit(lw_new_file *file, lw_error *err);

/* Accepts a zeroed or committed file. */
void lw_new_file_discard(lw_new_file *file);

#endif
