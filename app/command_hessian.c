/* The hessian command. */
#include "command.h"

static bool run_hessian(const char *const *operands, const Options *options, Failure *failure) {
    (void)operands;
    (void)options;
    return FAIL(failure, "hessian is not available");
}

const Command command_hessian = {
    .name = "hessian", .operands = {"MODEL", "STRUCTURE"}, .summary = "", .details = "", .run = run_hessian};
