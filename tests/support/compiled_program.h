/* Compiling a row program as a model, and comparing it with the interpreter. */
#ifndef SUPPORT_COMPILED_PROGRAM_H
#define SUPPORT_COMPILED_PROGRAM_H

#include "compiler/compile.h"

#include "support/row_program.h"

typedef struct {
    const Device *device;
    gradyn_precision precision;
    bool exact;
    uint32_t vector_bytes; /* For the CPU: 0 for this processor's, else that size, as on x86. */
} Build;

/* As in gradyn_options. */
typedef struct {
    bool hessians, halo;
} Extras;

typedef struct {
    gradyn_model *model;
    gradyn_evaluator *evaluator;
} Compiled;

/* Skips the running test if the device is absent, or $GRADYN_TEST_DEVICE names another. */
void compiled_require(const Device *device);

/* With $GRADYN_DUMP, the passes are written there. */
Settings compiled_settings(Bench *bench, Build build, Extras extras);
Imported compiled_import(Bench *bench, Value energies);
Compiled compiled_create(Bench *bench, Value energies, Build build);
Compiled compiled_create_with(Bench *bench, Value energies, Build build, Extras extras);
void compiled_free(Compiled compiled);

typedef struct {
    double *energies, *forces;
    double virial[9];
} Outcome;

gradyn_pair_list compiled_list(const Rows *rows);
/* Fails the test, naming `subject`, on an error. */
Outcome compiled_evaluate(Bench *bench, Compiled compiled, const Rows *rows, const char *subject);
/* The same by the interpreter, from the program as it is. */
Outcome outcome_interpret(Bench *bench, Value energies, const Rows *rows);

#endif
