/* The disk cache of compiled plans: one file for each key, holding a header and the payload. */
#include "plan/cache.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/block.h"
#include "base/error.h"
#include "base/files.h"

enum { FORMAT_VERSION = 1 };

/* In the host's byte order, since an entry holds the host's machine code anyway. */
typedef struct {
    char magic[8];
    uint64_t version;
    uint8_t key[SHA256_BYTES];
    uint64_t size, checksum;
} Header;

_Static_assert(sizeof(Header) == 64, "headers are compared as bytes, so they must have no padding");

/* One-to-one in either argument, so a change to a single word always changes the checksum. */
static uint64_t mix(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15u;
    return (state ^ state >> 29) * 0xbf58476d1ce4e5b9u;
}

/* Guards against damage, not against forgery: that is the job of the file's owner and mode. Independent
 * lanes let it run at the speed of memory. */
static uint64_t checksum(const uint8_t *bytes, size_t size) {
    enum { LANES = 4 };
    uint64_t lanes[LANES] = {1, 2, 3, 4}, words[LANES];
    size_t done = 0;
    for (; size - done >= sizeof words; done += sizeof words) {
        memcpy(words, bytes + done, sizeof words);
        for (int lane = 0; lane < LANES; lane++) lanes[lane] = mix(lanes[lane], words[lane]);
    }
    uint64_t sum = size;
    for (int lane = 0; lane < LANES; lane++) sum = mix(sum, lanes[lane]);
    for (; done < size; done++) sum = mix(sum, bytes[done]);
    return sum;
}

static Header make_header(const uint8_t key[SHA256_BYTES], size_t size, uint64_t sum) {
    Header header = {.magic = "gradyn\n", .version = FORMAT_VERSION, .size = size, .checksum = sum};
    memcpy(header.key, key, SHA256_BYTES);
    return header;
}

static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

typedef struct {
    char folder[PATH_MAX], file[PATH_MAX];
} Location;

static gradyn_status locate(const char *folder, const uint8_t key[SHA256_BYTES], Location *location,
                            gradyn_error *error) {
    const char *below = "", *shared = variable("XDG_CACHE_HOME");
    if (!folder || !*folder) folder = variable("GRADYN_CACHE");
    if (!folder && shared && *shared == '/') { /* The XDG rules say to ignore a relative path. */
        folder = shared;
        below = "/gradyn";
    }
    if (!folder) {
        folder = variable("HOME");
        below = "/.cache/gradyn";
    }
    if (!folder) return fail(error, GRADYN_IO_ERROR, "there is no cache folder: set GRADYN_CACHE or HOME");

    char name[2 * SHA256_BYTES + 1];
    for (size_t index = 0; index < SHA256_BYTES; index++) snprintf(name + 2 * index, 3, "%02x", key[index]);
    if (snprintf(location->folder, PATH_MAX, "%s%s", folder, below) >= PATH_MAX ||
        snprintf(location->file, PATH_MAX, "%s%s/%s.plan", folder, below, name) >= PATH_MAX)
        return fail(error, GRADYN_IO_ERROR, "the cache folder's path is too long: %.200s...", folder);
    return GRADYN_OK;
}

/* Judges the open file, not its path, so that it cannot be swapped after the check. The header names the
 * key, so another of this user's entries cannot be renamed into its place either. */
static bool read_entry(int file, const uint8_t key[SHA256_BYTES], void **bytes, size_t *size) {
    struct stat facts;
    Header header;
    if (fstat(file, &facts) || !S_ISREG(facts.st_mode) || facts.st_uid != geteuid() ||
        (facts.st_mode & (S_IWGRP | S_IWOTH)) || facts.st_size < (off_t)sizeof header ||
        !files_read_exactly(file, &header, sizeof header))
        return false;
    size_t length = (size_t)facts.st_size - sizeof header;
    Header expected = make_header(key, length, header.checksum);
    if (memcmp(&header, &expected, sizeof header) != 0) return false;

    uint8_t *payload = block_allocate(length);
    if (!payload || !files_read_exactly(file, payload, length) ||
        checksum(payload, length) != header.checksum) {
        free(payload);
        return false;
    }
    *bytes = payload;
    *size = length;
    return true;
}

bool cache_load(const char *folder, const uint8_t key[SHA256_BYTES], void **bytes, size_t *size) {
    *bytes = NULL;
    *size = 0;
    Location location;
    if (locate(folder, key, &location, NULL) != GRADYN_OK) return false;
    int file =
        open(location.file, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK); /* A pipe must not hang. */
    if (file < 0) return false;
    bool found = read_entry(file, key, bytes, size);
    close(file);
    return found;
}

gradyn_status cache_store(const char *folder, const uint8_t key[SHA256_BYTES], const void *bytes, size_t size,
                          gradyn_error *error) {
    Location location;
    gradyn_status status = locate(folder, key, &location, error);
    if (status == GRADYN_OK) status = files_make_folder(location.folder, error);
    if (status != GRADYN_OK) return status;
    Header header = make_header(key, size, checksum(bytes, size));
    const FilePart parts[] = {{&header, sizeof header}, {bytes, size}};
    return files_write_parts(location.file, parts, 2, error);
}
