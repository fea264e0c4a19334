/* The md command. */
#include "command.h"

static bool run_md(const char *const *operands, const Options *options, Failure *failure) {
    (void)operands;
    (void)options;
    return FAIL(failure, "md is not available");
}

const Command command_md = {
    .name = "md", .operands = {"MODEL", "STRUCTURE"}, .summary = "", .details = "", .run = run_md};
