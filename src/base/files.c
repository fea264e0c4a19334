/* Whole files and private folders. */
#include "base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

static gradyn_status fail_on(gradyn_error *error, const char *action, const char *path, int code) {
    return fail(error, code == ENOMEM ? GRADYN_NO_MEMORY : GRADYN_IO_ERROR, "cannot %s %.800s: %s", action,
                path, code == ENOMEM ? "out of memory" : strerror(code));
}

/* Reads until `size` bytes or the end of the file. Returns their number, or -1. */
static ssize_t read_up_to(int file, char *bytes, size_t size) {
    size_t done = 0;
    while (done < size) {
        ssize_t moved = read(file, bytes + done, size - done);
        if (moved == 0) break;
        if (moved < 0 && errno != EINTR) return -1;
        if (moved > 0) done += (size_t)moved;
    }
    return (ssize_t)done;
}

bool files_read_exactly(int file, void *bytes, size_t size) {
    return read_up_to(file, bytes, size) == (ssize_t)size;
}

bool files_write_exactly(int file, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t moved = write(file, (const char *)bytes + done, size - done);
        if (moved < 0 && errno != EINTR) return false;
        if (moved > 0) done += (size_t)moved;
    }
    return true;
}

/* Returns an errno value, EFBIG past the limit. The caller frees `*bytes` in either case. */
static int read_to_end(int file, size_t limit, char **bytes, size_t *size) {
    struct stat facts;
    if (fstat(file, &facts)) return errno;
    if (S_ISREG(facts.st_mode) && (uintmax_t)facts.st_size > limit) return EFBIG;
    /* One byte more than the contents shows that they have ended, and holds the zero. */
    size_t capacity = S_ISREG(facts.st_mode) && facts.st_size ? (size_t)facts.st_size + 1 : 1 << 16;
    for (;; capacity *= 2) {
        if (capacity > limit) capacity = limit + 1;
        char *grown = realloc(*bytes, capacity);
        if (!grown) return ENOMEM;
        *bytes = grown;
        ssize_t moved = read_up_to(file, grown + *size, capacity - *size);
        if (moved < 0) return errno;
        *size += (size_t)moved;
        if (*size > limit) return EFBIG;
        if (*size < capacity) {
            grown[*size] = 0;
            return 0;
        }
    }
}

gradyn_status files_read(const char *path, size_t limit, void **bytes, size_t *size, gradyn_error *error) {
    *bytes = NULL;
    *size = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return fail_on(error, "read", path, errno);
    char *contents = NULL;
    size_t length = 0;
    int code = read_to_end(file, limit, &contents, &length);
    close(file);
    if (code) {
        free(contents);
        if (code != EFBIG) return fail_on(error, "read", path, code);
        return fail(error, GRADYN_IO_ERROR, "cannot read %.800s: it is larger than the limit of %zu bytes",
                    path, limit);
    }
    *bytes = contents;
    *size = length;
    return GRADYN_OK;
}

gradyn_status files_write_parts(const char *path, const FilePart *parts, size_t count, gradyn_error *error) {
    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%s.XXXXXX", path) >= (int)sizeof draft)
        return fail_on(error, "write", path, ENAMETOOLONG);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0) return fail_on(error, "write", path, errno);

    int code = 0;
    for (size_t part = 0; part < count && !code; part++)
        if (!files_write_exactly(file, parts[part].bytes, parts[part].size)) code = errno;
    if (close(file) && !code) code = errno;
    if (!code && rename(draft, path)) code = errno;
    if (!code) return GRADYN_OK;
    unlink(draft);
    return fail_on(error, "write", path, code);
}

gradyn_status files_write(const char *path, const void *bytes, size_t size, gradyn_error *error) {
    return files_write_parts(path, &(FilePart){bytes, size}, 1, error);
}

/* Returns an errno value. A folder that exists is a success, whatever mkdir says of it. */
static int make_one_folder(const char *path) {
    if (!mkdir(path, 0700)) return 0;
    int code = errno;
    struct stat facts;
    if (stat(path, &facts)) return code;
    return S_ISDIR(facts.st_mode) ? 0 : ENOTDIR;
}

gradyn_status files_make_folder(const char *path, gradyn_error *error) {
    char parent[PATH_MAX];
    size_t length = strlen(path);
    int code = length < sizeof parent ? 0 : ENAMETOOLONG;
    for (size_t end = 1; end < length && !code; end++) {
        if (path[end] != '/') continue;
        memcpy(parent, path, end);
        parent[end] = 0;
        code = make_one_folder(parent);
    }
    if (!code) code = make_one_folder(path);
    return code ? fail_on(error, "create the folder", path, code) : GRADYN_OK;
}

gradyn_status files_make_temporary(char *path, size_t capacity, gradyn_error *error) {
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent) parent = "/tmp";
    /* The path becomes an argument of other programs, where it must not look like an option. */
    int length = snprintf(path, capacity, "%s%s/gradyn-XXXXXX", *parent == '/' ? "" : "./", parent);
    int code = (size_t)length >= capacity ? ENAMETOOLONG : mkdtemp(path) ? 0 : errno;
    if (!code) return GRADYN_OK;
    return fail(error, GRADYN_IO_ERROR,
                "cannot create a temporary folder in %.800s: %s; set TMPDIR to another", parent,
                strerror(code));
}

void files_remove_temporary(const char *path) {
    DIR *folder = opendir(path);
    if (folder) {
        /* Without AT_REMOVEDIR, "." and ".." are left alone. */
        for (struct dirent *entry; (entry = readdir(folder));) unlinkat(dirfd(folder), entry->d_name, 0);
        closedir(folder);
    }
    rmdir(path);
}
