/* Describes the program's commands and runs the one that is asked for. */
#ifndef APP_COMMANDS_COMMAND_H
#define APP_COMMANDS_COMMAND_H

#include "support/options.h"
#include "support/span.h"

typedef struct {
    const char *name;
    const char *operands[2]; /* All are required; unused ones are NULL. */
    bool repeats_operand;    /* The last may be given many times. */
    FlagSet flags;           /* Beyond the common ones, and those that the operands bring. */
    FlagSet required;        /* Those among them that must be given. */
    const char *summary;     /* One line of the overall help. */
    const char *details;     /* A paragraph of its own help. */
    bool (*run)(const char *const *operands, const Options *options, Failure *failure);
    /* Of a command that is written in Python. It parses its arguments itself, so it has only a name and a
     * summary. */
    const char *module;
} Command;

extern const Command command_eval, command_bench, command_compile, command_info, command_check,
    command_devices, command_convert, command_hessian, command_relax, command_md, command_ipi, command_models,
    command_get, command_score, command_fit, command_distill, command_lammps_plugin;

/* Runs a command line, without the program's name, and reports any failure on standard error. */
ExitStatus command_main(int count, char *const *arguments);

#endif
