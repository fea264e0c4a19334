/* Whole files and private folders. */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include "gradyn.h"

/* Reads a file or pipe of at most `limit` bytes into memory that the caller frees. A zero byte follows. */
gradyn_status files_read(const char *path, size_t limit, void **bytes, size_t *size, gradyn_error *error);

/* Creates or replaces a file that only its owner can read, so that others see all of it or none. */
gradyn_status files_write(const char *path, const void *bytes, size_t size, gradyn_error *error);

/* Creates a folder and its parents; new ones are private. */
gradyn_status files_make_folder(const char *path, gradyn_error *error);

/* Creates a private, empty folder under $TMPDIR or /tmp, and stores its path. */
gradyn_status files_make_temporary(char *path, size_t capacity, gradyn_error *error);

/* Removes a folder made by files_make_temporary, with the files in it. */
void files_remove_temporary(const char *path);

#endif
