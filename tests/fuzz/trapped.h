/* What the fuzzers of model files share. */
#ifndef FUZZ_TRAPPED_H
#define FUZZ_TRAPPED_H

#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"

/* No file may lead to an internal error. */
static inline void run_trapped(size_t memory_limit, void (*body)(Trap *trap, void *context), void *context) {
    gradyn_error error;
    gradyn_status status = trap_run("model", memory_limit, body, context, &error);
    if (status == GRADYN_OK || status == GRADYN_BAD_MODEL) return;
    fprintf(stderr, "%s\n", error.message);
    abort();
}

#endif
