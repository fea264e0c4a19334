/* Loads a portable model's files as the driver will, which finds their faults and fills gradyn's cache.
 * Usage: check SETTINGS MODEL */
#include "load.h"

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    Loaded loaded;
    gradyn_error error;
    bool done = load_model(argv[1], argv[2], &loaded, &error);
    gradyn_model_free(loaded.model);
    if (done) return 0;
    /* A cluster's login node often lacks the GPU that the model is meant for. */
    bool tolerated = error.status == GRADYN_NO_DEVICE;
    fprintf(stderr, "gradyn: %s: %s\n", tolerated ? "warning: not checked here" : "error", error.message);
    return tolerated ? 0 : 1;
}
