/* The ipi command. */
#include "command.h"

static bool run_ipi(const char *const *operands, const Options *options, Failure *failure) {
    (void)operands;
    (void)options;
    return FAIL(failure, "ipi is not available");
}

const Command command_ipi = {
    .name = "ipi", .operands = {"MODEL", "STRUCTURE"}, .summary = "", .details = "", .run = run_ipi};
