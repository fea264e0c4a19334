/* A folder for a test to write in. */
#ifndef SUPPORT_SCRATCH_H
#define SUPPORT_SCRATCH_H

#include <stddef.h>

enum { SCRATCH_PATH_BYTES = 1024 };

/* cmocka fixtures. `*state` is the path of an empty folder, which is removed with all it then holds. */
int scratch_setup(void **state);
int scratch_teardown(void **state);

/* Stores the path of `name` inside `folder`, and returns `path`. */
char *scratch_path(char path[SCRATCH_PATH_BYTES], const char *folder, const char *name);

/* The number of files and folders directly inside `folder`. */
size_t scratch_count(const char *folder);

#endif
