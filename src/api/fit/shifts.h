/* Finds the energy to add to each atom of an element that brings a model closest to its labels. Every code
 * and functional has its own zero of energy, and a network would spend most of a fit on learning it. */
#ifndef API_FIT_SHIFTS_H
#define API_FIT_SHIFTS_H

#include "api/fit/scoring.h"

/* Least squares on the energy per atom of the job's frames. `shifts` is by atomic number. Where the
 * compositions do not determine them, as when all are alike, they are the smallest that serve. */
gradyn_status shifts_find(Predictor predictor, ScoringJob job, double shifts[GRADYN_ELEMENT_SLOTS],
                          gradyn_error *error);

#endif
