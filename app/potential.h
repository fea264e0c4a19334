/* Loads a model as the flags ask, and evaluates frames with it. */
#ifndef APP_POTENTIAL_H
#define APP_POTENTIAL_H

#include "frame.h"
#include "options.h"

/* All zero is empty. */
typedef struct {
    gradyn_model *model;
    gradyn_evaluator *evaluator;
    gradyn_result result; /* Of the latest evaluation, with energies and forces. */
    size_t capacity;      /* Atoms that the result has room for. */
} Potential;

/* Loads the model alone, showing progress and warnings. Call potential_free even after a failure. */
bool potential_load(Potential *potential, const char *path, const Options *options, Failure *failure);

/* Makes a loaded model ready to evaluate. With a `skin` of 0 Å every call searches for neighbours. */
bool potential_start(Potential *potential, const Options *options, double skin, Failure *failure);

bool potential_evaluate(Potential *potential, const Frame *frame, Failure *failure);
void potential_free(Potential *potential);

/* Turns the outcome of a library call into the program's kind. */
bool potential_check(gradyn_status status, const gradyn_error *error, Failure *failure);

#endif
