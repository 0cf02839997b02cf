#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/error.h"

void lw_error_from_errno(lw_error *err, const char *path, const char *action)
{
    char buffer[128];
    lw_error_set(err, "%s: cannot %s: %s", path, action, strerror_r(errno, buffer, sizeof buffer));
}

static lw_status read_stream(FILE *stream, const char *path, size_t limit, char **data,
                             size_t *size, lw_error *err)
{
    struct stat info;
    const bool sized = fstat(fileno(stream), &info) == 0 && S_ISREG(info.st_mode);
    const size_t known = sized ? (size_t)info.st_size : 0;
    for (size_t capacity = known + 4096; known <= limit && *size <= limit; capacity *= 2) {
        char *larger = realloc(*data, capacity + 1);
        if (!larger)
            return lw_out_of_memory(err);
        *data = larger;
        *size += fread(*data + *size, 1, capacity - *size, stream);
        if (ferror(stream))
            return lw_fail_errno(err, path, "read");
        if (feof(stream)) {
            (*data)[*size] = '\0';
            return LW_OK;
        }
    }
    return lw_fail(err, LW_INVALID, "%s: larger than the limit of %zu MiB", path, limit >> 20);
}

lw_status lw_file_read(const char *path, size_t limit, char **data, size_t *size, lw_error *err)
{
    *data = NULL;
    *size = 0;
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return lw_fail_errno(err, path, "open");
    const lw_status status = read_stream(stream, path, limit, data, size, err);
    fclose(stream);
    if (status != LW_OK) {
        free(*data);
        *data = NULL;
    }
    return status;
}

lw_status lw_numbered_path(char out[PATH_MAX], const char *path, size_t stem, unsigned number,
                           const char *ending, lw_error *err)
{
    const int length = number == 1
                           ? snprintf(out, PATH_MAX, "%.*s%s", (int)stem, path, ending)
                           : snprintf(out, PATH_MAX, "%.*s-%u%s", (int)stem, path, number, ending);
    return length < PATH_MAX ? LW_OK : lw_fail(err, LW_IO, "%s: the path is too long", path);
}

bool lw_name_is_taken(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

static const char descriptor_folder[] = "/proc/self/fd";

static int folder_length(const char *path)
{
    return (int)(basename(path) - path);
}

static bool create_named(lw_new_file *file, const char *name)
{
    file->stream = fopen(name, "wbxe");
    return file->stream != NULL;
}

static bool link_unnamed(lw_new_file *file, const char *name)
{
    char source[sizeof descriptor_folder + 16];
    snprintf(source, sizeof source, "%s/%d", descriptor_folder, fileno(file->stream));
    return linkat(AT_FDCWD, source, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

/* Tries numbered names, since another open file or a killed process may hold the first ones. */
static bool name_temporary(lw_new_file *file, bool (*create)(lw_new_file *file, const char *name))
{
    errno = EEXIST;
    for (int attempt = 0; errno == EEXIST && attempt < 10000; attempt++) {
        char *name = NULL;
        if (asprintf(&name, "%.*sleeway-%d-%d.part", folder_length(file->path), file->path,
                     getpid(), attempt) < 0)
            return false;
        if (create(file, name)) {
            file->temporary = name;
            return true;
        }
        const int cause = errno;
        free(name);
        errno = cause;
    }
    return false;
}

/* Prefers O_TMPFILE. NFS and FAT lack it, and linking such a file later needs /proc. */
static void open_temporary(lw_new_file *file)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(file->path), file->path);
    const int unnamed = access(descriptor_folder, X_OK) == 0
                            ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)
                            : -1;
    if (unnamed < 0)
        name_temporary(file, create_named);
    else if (!(file->stream = fdopen(unnamed, "wb")))
        close(unnamed);
}

lw_status lw_new_file_open(lw_new_file *file, const char *path, lw_error *err)
{
    *file = (lw_new_file){0};
    struct stat info;
    const bool exists = stat(path, &info) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return lw_fail_errno(err, path, "write");
    file->is_direct = exists && !S_ISREG(info.st_mode);

    /* If `path` is a symbolic link, replace its target and keep the link. */
    file->path = exists && !file->is_direct ? realpath(path, NULL) : strdup(path);
    if (file->path && file->is_direct)
        file->stream = fopen(path, "wbe");
    else if (file->path)
        open_temporary(file);

    if (!file->stream) {
        lw_error_from_errno(err, path, "write");
        lw_new_file_discard(file);
        return LW_IO;
    }
    if (exists && !file->is_direct)
        fchmod(fileno(file->stream), info.st_mode & 0777);
    return LW_OK;
}

lw_status lw_file_check_writable(const char *path, lw_error *err)
{
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode))
        return access(path, W_OK) == 0 ? LW_OK : lw_fail_errno(err, path, "write");
    lw_new_file file;
    LW_TRY(lw_new_file_open(&file, path, err));
    lw_new_file_discard(&file);
    return LW_OK;
}

lw_status lw_new_file_copy(lw_new_file *file, FILE *source, off_t bytes, lw_error *err)
{
    bool copied = fflush(source) == 0 && !ferror(source);
    for (off_t at = 0; copied && at < bytes;) {
        char block[1 << 14];
        const ssize_t count =
            pread(fileno(source), block, LW_MIN(sizeof block, (size_t)(bytes - at)), at);
        copied = count > 0 && fwrite(block, 1, (size_t)count, file->stream) == (size_t)count;
        at += count;
    }
    if (copied)
        return LW_OK;
    lw_error_from_errno(err, file->path, "write");
    lw_new_file_discard(file);
    return LW_IO;
}

lw_status lw_new_file_commit(lw_new_file *file, lw_error *err)
{
    bool written = fflush(file->stream) == 0 && !ferror(file->stream);
    if (written && !file->is_direct)
        written = fsync(fileno(file->stream)) == 0 &&
                  (file->temporary || name_temporary(file, link_unnamed)) &&
                  rename(file->temporary, file->path) == 0;
    const lw_status status = written ? LW_OK : lw_fail_errno(err, file->path, "write");
    if (written) {
        free(file->temporary);
        file->temporary = NULL;
    }
    lw_new_file_discard(file);
    return status;
}

void lw_new_file_discard(lw_new_file *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->path);
    *file = (lw_new_file){0};
}

/* With a slash at its end. */
static lw_status find_real_folder(char out[PATH_MAX + 1], const char *path, lw_error *err)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(basename(path) - path), path);
    if (!realpath(folder, out))
        return lw_fail_errno(err, path, "find");
    if (strcmp(out, "/") != 0)
        memcpy(out + strlen(out), "/", 2);
    return LW_OK;
}

lw_status lw_relative_path(char out[PATH_MAX], const char *from, const char *to, lw_error *err)
{
    char real[PATH_MAX];
    char folders[2][PATH_MAX + 1];
    LW_TRY(find_real_folder(folders[0], realpath(from, real) ? real : from, err));
    LW_TRY(find_real_folder(folders[1], to, err));
    size_t shared = 0;
    for (size_t i = 0; folders[0][i] && folders[0][i] == folders[1][i]; i++)
        shared = folders[0][i] == '/' ? i + 1 : shared;
    size_t used = 0;
    for (const char *c = folders[0] + shared; *c && used < PATH_MAX; c++)
        used += *c == '/' ? (size_t)snprintf(out + used, PATH_MAX - used, "../") : 0;
    return used < PATH_MAX && (size_t)snprintf(out + used, PATH_MAX - used, "%s%s",
                                               folders[1] + shared, basename(to)) < PATH_MAX - used
               ? LW_OK
               : lw_fail(err, LW_INVALID, "%s: its path is too long", to);
}
