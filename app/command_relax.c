/* The relax command. */
#include "command.h"

static bool run_relax(const char *const *operands, const Options *options, Failure *failure) {
    (void)operands;
    (void)options;
    return FAIL(failure, "relax is not available");
}

const Command command_relax = {
    .name = "relax", .operands = {"MODEL", "STRUCTURE"}, .summary = "", .details = "", .run = run_relax};
