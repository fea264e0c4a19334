/* A folder for a test to write in. */
#include "support/scratch.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"

int scratch_setup(void **state) {
    *state = malloc(SCRATCH_PATH_BYTES);
    return !*state || files_make_temporary(*state, SCRATCH_PATH_BYTES, NULL) != GRADYN_OK;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int scratch_teardown(void **state) {
    int failed = nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

char *scratch_path(char path[SCRATCH_PATH_BYTES], const char *folder, const char *name) {
    if (snprintf(path, SCRATCH_PATH_BYTES, "%s/%s", folder, name) >= SCRATCH_PATH_BYTES) abort();
    return path;
}

size_t scratch_count(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) abort();
    size_t count = 0;
    for (struct dirent *entry; (entry = readdir(listing));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(listing);
    return count;
}
