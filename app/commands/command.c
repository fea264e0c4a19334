/* Dispatches the command line and prints its help. */
#include "commands/command.h"

#include "commands/python.h"
#include "support/calculator.h"
#include "support/console.h"
#include "support/interrupt.h"
#include "support/output.h"

#include <stdlib.h>
#include <string.h>

/* A synopsis with more flags than this shows only those that are required. */
enum { SYNOPSIS_FLAGS = 10 };

static const Command *const commands[] = {
    &command_eval,    &command_relax,        &command_md,   &command_hessian, &command_ipi,
    &command_bench,   &command_compile,      &command_info, &command_check,   &command_devices,
    &command_convert, &command_score,        &command_fit,  &command_distill, &command_models,
    &command_get,     &command_lammps_plugin};

static const Command *find_command(const char *name) {
    for (size_t i = 0; name && i < COUNT_OF(commands); i++)
        if (strcmp(commands[i]->name, name) == 0) return commands[i];
    return NULL;
}

static size_t operand_count(const Command *command) {
    size_t count = 0;
    while (count < COUNT_OF(command->operands) && command->operands[count]) count++;
    return count;
}

static bool has_operand(const Command *command, const char *name) {
    for (size_t i = 0; i < operand_count(command); i++)
        if (strcmp(command->operands[i], name) == 0) return true;
    return false;
}

/* The flags that come with the operands. Like the common ones, they are left out of the synopsis. */
static FlagSet implied_flags(const Command *command) {
    bool has_model = has_operand(command, "MODEL"), has_structure = has_operand(command, "STRUCTURE");
    FlagSet set = has_model ? FLAG_BIT(FLAG_MEMORY_PER_ATOM) : 0;
    if (has_structure)
        set |= FLAG_BIT(FLAG_FRAME) | FLAG_BIT(FLAG_ELEMENTS) | FLAG_BIT(FLAG_TOPOLOGY) |
               FLAG_BIT(FLAG_FORMAT) | FLAG_BIT(FLAG_UNITS) | FLAG_BIT(FLAG_MISSING_SITES);
    if (has_model && has_structure) set |= FLAG_RANGE(FLAG_CHARGE, FLAG_COULOMB_ACCURACY);
    if (has_operand(command, "DATA"))
        set |= FLAG_RANGE(FLAG_ENERGY_KEY, FLAG_SPIN) | FLAG_BIT(FLAG_ELEMENTS) | FLAG_BIT(FLAG_FORMAT);
    return set;
}

/* A structure in the model's place is always a slip, so not even --force allows it. */
static bool spares_model(const Command *command, const Options *options, Failure *failure) {
    const char *path = options->output;
    if (!path || !has_operand(command, "MODEL") || !has_operand(command, "STRUCTURE")) return true;
    return calculator_spares_models(path, options, failure);
}

static void print_usage(FILE *stream, const Command *command) {
    if (!command) {
        fputs("Usage: gradyn COMMAND ARGUMENT... [FLAGS]\n", stream);
        return;
    }
    fprintf(stream, "Usage: gradyn %s", command->name);
    for (size_t i = 0; i < operand_count(command); i++) fprintf(stream, " %s", command->operands[i]);
    if (command->repeats_operand) fputs("...", stream);
    int flags = 0;
    for (FlagSet rest = command->flags; rest; rest &= rest - 1) flags++;
    options_print_synopsis(stream, flags > SYNOPSIS_FLAGS ? command->required : command->flags,
                           command->required);
    fputs(" [FLAGS]\n", stream);
}

static void print_command_help(const Command *command) {
    print_usage(stdout, command);
    printf("\n%s\n\nFlags:\n", command->details);
    options_print_help(stdout, command->flags | implied_flags(command) | COMMON_FLAGS);
}

static void print_help(void) {
    print_usage(stdout, NULL);
    puts("\nCompiles an interatomic potential and evaluates it. Units are Å and eV.\n\nCommands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-15s%s\n", commands[i]->name, commands[i]->summary);
    puts("\nFlags of every command:");
    options_print_help(stdout, COMMON_FLAGS);
    puts("\nEnvironment:\n"
         "  GRADYN_CACHE   the folder that keeps compiled code (default: ~/.cache/gradyn)\n"
         "  GRADYN_MODELS  the folder that keeps fetched models (default: ~/.local/share/gradyn/models)\n"
         "  GRADYN_CC      the C compiler\n"
         "  GRADYN_DUMP    a folder that receives the IR, the plan and the generated code\n"
         "\nExample:\n"
         "  gradyn eval sevennet-0 crystal.extxyz -o result.extxyz\n"
         "\n'gradyn COMMAND --help' describes a command.");
}

static bool dispatch(const Command *command, const Options *options, Failure *failure) {
    if (options->words[0] && !command) return FAIL_USAGE(failure, "unknown command '%s'", options->words[0]);
    if (options->help && command) print_command_help(command);
    if (options->help && !command) print_help();
    if (options->version && !options->help) printf("gradyn %s\n", gradyn_version());
    if (options->help || options->version) return true;
    if (!command) return FAIL_USAGE(failure, "no command is given");

    const char *const *operands = options->words + 1;
    size_t count = operand_count(command);
    for (size_t i = 0; i < count; i++)
        if (!operands[i]) return FAIL_USAGE(failure, "%s needs a %s", command->name, command->operands[i]);
    if (operands[count] && !command->repeats_operand)
        return FAIL_USAGE(failure, "unexpected argument '%s'", operands[count]);
    return options_check(options, command->flags | implied_flags(command), command->required, failure) &&
           spares_model(command, options, failure) && command->run(operands, options, failure);
}

static ExitStatus run_line(int count, char *const *arguments, const char **words) {
    Options options;
    Failure failure = {0};
    bool parsed = options_parse(count, arguments, words, &options, &failure);
    const Command *command = find_command(options.words[0]);
    bool done = command && command->module ? python_run(command, count, arguments, options.words[0], &failure)
                                           : parsed && dispatch(command, &options, &failure);
    if (done && output_flush(stdout, "standard output", &failure)) return STATUS_DONE;
    fflush(stdout);
    if (interrupt_signal()) failure.status = (ExitStatus)(STATUS_SIGNALLED + interrupt_signal());
    console_say(failure.status > STATUS_SIGNALLED ? "" : "error: ", failure.message);
    if (*failure.excerpt) fprintf(stderr, "%s\n", failure.excerpt + 1);
    if (failure.status == STATUS_USAGE) {
        print_usage(stderr, command);
        fprintf(stderr, "'gradyn %s%s--help' says more.\n", command ? command->name : "", command ? " " : "");
    }
    return failure.status;
}

ExitStatus command_main(int count, char *const *arguments) {
    const char **words = calloc((size_t)count + 2, sizeof *words);
    if (!words) {
        console_say("error: ", "out of memory");
        return STATUS_FAILED;
    }
    ExitStatus status = run_line(count, arguments, words);
    free((void *)words);
    return status;
}
