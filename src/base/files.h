/* Whole files and private folders. */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include <stdbool.h>

#include "gradyn.h"

/* Reads a file or pipe of at most `limit` bytes into memory that the caller frees. A zero byte follows. */
gradyn_status files_read(const char *path, size_t limit, void **bytes, size_t *size, gradyn_error *error);

/* Creates or replaces a file that only its owner can read, so that others see all of it or none. */
gradyn_status files_write(const char *path, const void *bytes, size_t size, gradyn_error *error);

typedef struct {
    const void *bytes;
    size_t size;
} FilePart;

/* The same for contents that lie in several places. */
gradyn_status files_write_parts(const char *path, const FilePart *parts, size_t count, gradyn_error *error);

/* Move exactly `size` bytes through a descriptor, across interruptions and short transfers. */
bool files_read_exactly(int file, void *bytes, size_t size);
bool files_write_exactly(int file, const void *bytes, size_t size);

/* Creates a folder and its parents; new ones are private. */
gradyn_status files_make_folder(const char *path, gradyn_error *error);

/* Creates a private, empty folder under $TMPDIR or /tmp, and stores its path. */
gradyn_status files_make_temporary(char *path, size_t capacity, gradyn_error *error);

/* Removes a folder made by files_make_temporary, with the files in it. */
void files_remove_temporary(const char *path);

#endif
