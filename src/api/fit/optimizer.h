/* Adam, with a schedule for its rate, clipping of the gradient and a running average of the weights. */
#ifndef API_FIT_OPTIMIZER_H
#define API_FIT_OPTIMIZER_H

#include "gradyn.h"

/* All zero is empty. The whole state is `steps` and the four arrays before `gradient`. */
typedef struct {
    size_t count;
    uint64_t steps;
    double *weights;      /* The caller fills these before the first step. */
    double *average;      /* Of the weights; set from the first step on. It scores better than they do. */
    float *mean, *square; /* Adam's moments of the gradient. */
    double *gradient;     /* The caller fills this before each step. */
} Optimizer;

typedef struct {
    double rate;
    double clip;      /* A longer gradient is scaled to this length. 0: none is. */
    double averaging; /* The share of the average that a step keeps, such as 0.99. Early steps keep less. */
} OptimizerStep;

/* Call optimizer_free even after a failure. */
gradyn_status optimizer_create(Optimizer *optimizer, size_t count, gradyn_error *error);
void optimizer_free(Optimizer *optimizer);

/* A gradient that is not finite is GRADYN_NOT_FINITE, and changes nothing. */
gradyn_status optimizer_step(Optimizer *optimizer, OptimizerStep step, gradyn_error *error);

/* The share of the peak rate when `done`, from 0 to 1, of a run has passed. It rises in a line over the first
 * twentieth, and then falls as a cosine to a hundredth. */
double optimizer_schedule(double done);

#endif
