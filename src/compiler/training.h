/* Compiling a potential whose weights can change. plan/training.h describes the result. */
#ifndef COMPILER_TRAINING_H
#define COMPILER_TRAINING_H

#include "compiler/compile.h"

/* training.c */

/* The potential was imported with weights. The caller frees the plan. */
Plan *compile_training(const Settings *given, const Imported *imported);

/* deposits.c */

/* The outputs that add the deposits into ARRAY_DEPOSITS. */
OutputList compile_place_deposits(Graph *graph, const Target *target, const SharedTables *tables,
                                  Values deposits, Bindings *bindings);

/* shifts.c */

/* A copy of an ONNX potential that gives each atom so much more energy, by atomic number. */
Bytes compile_shift_energies(Arena *arena, Bytes file, const double shifts[LAST_ELEMENT + 1]);

#endif
