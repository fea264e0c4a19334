/* The student while it learns: its trainer and optimizer, and the batches that they are fed. */
#ifndef API_DISTILL_PUPIL_H
#define API_DISTILL_PUPIL_H

#include "api/distill/specimens.h"
#include "api/fit/optimizer.h"

enum { PUPIL_LARGEST_BATCH = 32 };

typedef struct {
    /* The caller sets these, and zeroes the rest. */
    const gradyn_structure *system;
    const gradyn_distill_options *options;

    gradyn_trainer *trainer;
    Optimizer optimizer;
    gradyn_loss loss;
    size_t batch;
    size_t seen;   /* The frames at the start of the list that this pass over it has used. */
    bool averaged; /* The trainer holds the average of the weights, and not the latest. */
} Pupil;

/* Writes an untrained student and compiles its trainer. Call pupil_close even after a failure. */
gradyn_status pupil_open(Pupil *pupil, const Habitat *habitat, const gradyn_options *options,
                         gradyn_error *error);
void pupil_close(Pupil *pupil);

/* One update, when `done` of the run has passed. It shuffles the frames, which may grow between calls. */
gradyn_status pupil_step(Pupil *pupil, Specimens *frames, double done, gradyn_error *error);

/* These three follow at least one step, and use the average of the weights. */

gradyn_status pupil_score(Pupil *pupil, const Specimens *frames, gradyn_score_row *scores,
                          gradyn_error *error);
/* Shifts the energy of all atoms, so that its mean error on some of the frames is zero. Call it once. */
gradyn_status pupil_center(Pupil *pupil, const Specimens *frames, gradyn_error *error);
gradyn_status pupil_save(Pupil *pupil, const char *path, gradyn_error *error);

#endif
