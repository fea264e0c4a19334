/* A fit in progress, which the files of this folder share. */
#ifndef API_FIT_FITTING_H
#define API_FIT_FITTING_H

#include "api/fit/batches.h"
#include "api/fit/frames.h"
#include "api/fit/optimizer.h"

typedef enum { SET_DATA, SET_VALIDATION, SET_REPLAY, SET_COUNT } FrameSetId;

/* A set that is not given has no frames, and an empty survey. */
typedef struct {
    gradyn_frames frames;
    FrameSurvey survey;
} FrameSet;

/* With the arrays of the optimizer, the best weights and the epochs, all that a checkpoint restores. */
typedef struct {
    uint64_t epoch_count, best_epoch; /* Epoch 0 counts. */
    uint64_t open_steps;              /* Those taken since the last epoch ended, */
    double open_loss;                 /* and the sum of their losses. */
    double seconds, rate;
    double shifts[GRADYN_ELEMENT_SLOTS];
    double replay_shifts[GRADYN_ELEMENT_SLOTS]; /* They take replayed energies to the zero of the data's. */
} FitState;

typedef struct {
    /* Defaults are filled in, and what is off is 0. */
    gradyn_fit_options options;
    FrameSet sets[SET_COUNT];
    Deck split; /* Its first `held` cards are the frames of the data that validate. The others train. */
    size_t held;
    Deck order, replay_order;
    TrainingBatch batch;

    gradyn_trainer *trainer;
    gradyn_trainer_info info;
    Optimizer optimizer;
    double *best_weights;
    gradyn_epoch *epochs;
    FitState state;
    bool is_inexact;
} Fitting;

/* run.c */

/* Takes a fit whose frames have been surveyed from its start, or its checkpoint, to its end. */
gradyn_status fitting_run(Fitting *fit, gradyn_trainer *trainer, gradyn_error *error);

/* checkpoint.c */

gradyn_status fitting_write_checkpoint(const Fitting *fit, gradyn_error *error);
/* Fails unless the file is of these frames and settings; and of this model, if there is a trainer yet. Only
 * then does it restore the state. */
gradyn_status fitting_read_checkpoint(Fitting *fit, gradyn_error *error);

#endif
