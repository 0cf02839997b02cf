#include "base/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

bool lw_mapping_open(lw_mapping *mapping, const char *path, size_t least_bytes)
{
    struct stat about;
    *mapping = (lw_mapping){0};
    /* Opening a pipe would disturb its writer. */
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode) || (size_t)about.st_size < least_bytes)
        return false;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    void *bytes = fstat(descriptor, &about) == 0
                      ? mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                      : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        close(descriptor);
        return false;
    }
    *mapping = (lw_mapping){path, bytes, (size_t)about.st_size, descriptor, about.st_mtim};
    return true;
}

void lw_mapping_close(lw_mapping *mapping)
{
    if (!mapping->bytes)
        return;
    munmap((void *)mapping->bytes, mapping->size);
    close(mapping->descriptor);
    mapping->bytes = NULL;
}

void lw_mapping_drop_pages(const lw_mapping *mapping)
{
    madvise((void *)mapping->bytes, mapping->size, MADV_DONTNEED);
}

static bool is_unchanged(const lw_mapping *mapping)
{
    struct stat about;
    return fstat(mapping->descriptor, &about) == 0 && (size_t)about.st_size == mapping->size &&
           about.st_mtim.tv_sec == mapping->modified.tv_sec &&
           about.st_mtim.tv_nsec == mapping->modified.tv_nsec;
}

lw_status lw_mapping_read(const lw_mapping *mapping, const void *from, size_t bytes, void *to,
                          lw_error *err)
{
    const off_t offset = (const char *)from - mapping->bytes;
    size_t done = 0;
    for (ssize_t got = 1; done < bytes && got != 0; done += got > 0 ? (size_t)got : 0) {
        got = pread(mapping->descriptor, (char *)to + done, bytes - done, offset + (off_t)done);
        if (got < 0 && errno != EINTR)
            return lw_fail_errno(err, mapping->path, "read");
    }
    return done == bytes && is_unchanged(mapping)
               ? LW_OK
               : lw_fail(err, LW_IO, "%s has been written over since it was loaded; load it again",
                         mapping->path);
}
