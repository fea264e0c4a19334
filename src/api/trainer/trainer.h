/* A trainer: an ONNX potential, its weights, and the learners that compute with them. */
#ifndef API_TRAINER_TRAINER_H
#define API_TRAINER_TRAINER_H

#include <sys/stat.h>

#include "api/trainer/learner.h"

struct gradyn_trainer {
    Jit jit;
    Bytes file;
    struct stat origin; /* Of the file that it was loaded from. Zero if there is none. */
    uint64_t checksum;
    bool restricted, elements[LAST_ELEMENT + 1];
    TrainedWeights weights; /* As they are now. */
    const double *stored;   /* As the file has them. Tables get their grid from these. */
    double shifts[LAST_ELEMENT + 1];
    /* The second has no tables, and is only compiled once those of the first do not serve. */
    Learner usual, exact;
    Block forces;
    Tally tally;
};

/* Finds a learner that has the present weights. With `exact` it has no tables. */
gradyn_status trainer_learner(gradyn_trainer *trainer, bool exact, Learner **learner, gradyn_error *error);
/* The name of the first parameter for which one of the numbers, which are by weight, is not finite; or NULL.
 */
const char *trainer_find_not_finite(const gradyn_trainer *trainer, const double *numbers);

#endif
