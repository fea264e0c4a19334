/* Loads a model as the flags ask, and evaluates frames with it. */
#ifndef APP_CALCULATOR_H
#define APP_CALCULATOR_H

#include "frame.h"
#include "options.h"

/* All zero is empty. */
typedef struct {
    gradyn_model *model;
    gradyn_evaluator *evaluator;
    gradyn_result result; /* Of the latest evaluation, with energies and forces. */
    size_t capacity;      /* Atoms that the result has room for. */
} Calculator;

/* Loads the model alone, showing progress and warnings. Call calculator_free even after a failure. */
bool calculator_load(Calculator *calculator, const char *path, const Options *options, Failure *failure);

/* Makes a loaded model ready to evaluate. With a `skin` of 0 Å every call searches for neighbours. */
bool calculator_start(Calculator *calculator, const Options *options, double skin, Failure *failure);

bool calculator_evaluate(Calculator *calculator, const Frame *frame, Failure *failure);
void calculator_free(Calculator *calculator);

/* Turns the outcome of a library call into the program's kind. */
bool calculator_check(gradyn_status status, const gradyn_error *error, Failure *failure);

#endif
