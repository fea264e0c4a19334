/* Scoring a potential against labelled structures, and fitting it to them. */
#ifndef GRADYN_FIT_H
#define GRADYN_FIT_H

#include "trainer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The length of an array that an atomic number indexes. */
#define GRADYN_ELEMENT_SLOTS 119

/* Labelled frames that are read when they are needed, in any order and many times. Each must have atoms, and
 * at least one label. */
typedef struct {
    size_t struct_size;
    size_t count;
    /* Fills a zeroed frame whose two struct sizes are set. Its arrays must last until the next call. A
     * nonzero result is GRADYN_IO_ERROR. It is called on the calling thread only. */
    int (*read)(void *context, size_t index, gradyn_labelled *frame);
    void *context;
    const char *name; /* Of the frames, in messages; or NULL. */
    size_t first;     /* The number that messages give the first frame. */
} gradyn_frames;

/* Scores */

typedef struct {
    size_t frames;    /* Those that have the label. */
    double rmse, mae; /* NaN if there are none. */
} gradyn_errors;

typedef struct {
    size_t frames, atoms;
    gradyn_errors energy; /* eV for each atom. */
    gradyn_errors force;  /* eV/Å, over all components. */
    gradyn_errors stress; /* eV/Å³, over all nine components. */
} gradyn_score_row;

typedef struct {
    size_t struct_size;
    /* The caller's [GRADYN_ELEMENT_SLOTS], or NULL. An element's row has the forces on its atoms, and the
     * energy and stress of the frames that hold any. */
    gradyn_score_row *elements;
    gradyn_score_row all;
} gradyn_scores;

typedef struct {
    size_t struct_size;
    /* Is shown each frame with the model's result, which has forces. It may be NULL. */
    void (*each)(void *context, size_t index, const gradyn_labelled *frame, const gradyn_result *result);
    void *context;
} gradyn_score_options;

/* Reads each frame once, in order. `options` may be NULL. Each frame has its own charge and spin, if the
 * model takes them, and the evaluator is left with the defaults. */
GRADYN_API gradyn_status gradyn_score(gradyn_evaluator *evaluator, const gradyn_frames *frames,
                                      const gradyn_score_options *options, gradyn_scores *scores,
                                      gradyn_error *error);

/* Fitting */

/* Turns off a setting whose zero means its default. */
#define GRADYN_OFF (-1)

/* Epoch 0 is the model before the first step, with its shifts. */
typedef struct {
    size_t epoch, steps;
    double seconds;       /* Since the first step, over all runs that the fit has taken. */
    double learning_rate; /* Of its last step. */
    double loss;          /* The mean over its batches. NaN for epoch 0. */
    /* Those of the averaged weights on the validation frames; or, with none, on the training frames. */
    double validation_loss;
    gradyn_score_row scores;
} gradyn_epoch;

typedef enum {
    GRADYN_FIT_STEP = 0,
    GRADYN_FIT_EPOCH = 1,  /* The last of `epochs` is new. */
    GRADYN_FIT_RESUMED = 2 /* All of them come from the checkpoint. */
} gradyn_fit_event;

/* Its arrays last for one call of `progress`. */
typedef struct {
    size_t struct_size;
    gradyn_fit_event event;
    size_t weights, training_frames, validation_frames;
    size_t steps;
    double done; /* The share of the fit that has passed, from 0 to 1. */
    double seconds;
    const gradyn_epoch *epochs;
    size_t epoch_count;
    size_t best;          /* The epoch with the least validation loss. */
    const double *shifts; /* [GRADYN_ELEMENT_SLOTS], in eV. */
    /* Nonzero if a resumed fit has another precision or device, and so not the bits of an unbroken one. */
    int is_inexact;
} gradyn_fit_progress;

typedef struct {
    size_t struct_size;
    const gradyn_frames *data;
    const gradyn_frames *validation; /* NULL: `validation_share` of the data are held out at random. */
    /* NULL, or frames of which each batch gains `replay_batch`. Their energies may have a zero of their own.
     */
    const gradyn_frames *replay;
    double validation_share; /* 0: 0.1. May be GRADYN_OFF. */
    /* The fit ends at the first of these limits. With neither it takes 20 epochs. With `minutes` the schedule
     * follows the clock, and so do the results. */
    size_t epochs;
    double minutes;
    size_t batch;         /* Frames. 0: 4. */
    size_t replay_batch;  /* 0: half of `batch`, rounded up. */
    double learning_rate; /* At its peak. 0: 0.003. */
    /* Each of these may be GRADYN_OFF. */
    double clip;                                       /* The longest gradient. 0: 10. */
    double averaging;                                  /* The decay of the weights' average. 0: 0.99. */
    double energy_weight, force_weight, stress_weight; /* As in gradyn_loss. 0: 10, 1 and 100. */
    int keep_shifts; /* Nonzero: do not begin by shifting each element's energy by least squares. */
    uint64_t seed;   /* Of the split, and of the order of the frames. */
    /* NULL, or a file that receives the whole state: at the start, from time to time, and at the end,
     * also after a cancel. */
    const char *checkpoint;
    size_t checkpoint_every; /* Steps. 0: about every 30 seconds. */
    /* Nonzero: go on from that file if it exists. One of other frames, another model or other settings is
     * GRADYN_BAD_ARGUMENT. */
    int resume;
    void (*progress)(void *context, const gradyn_fit_progress *progress); /* May be NULL. */
    void *context;
    gradyn_cancel cancel;
} gradyn_fit_options;

/* Fits by Adam, and leaves the trainer with the shifts and the averaged weights of the best epoch, which
 * `best` receives unless it is NULL. A loss that diverges is GRADYN_UNSTABLE, and leaves the best so far too.
 */
GRADYN_API gradyn_status gradyn_fit_trainer(gradyn_trainer *trainer, const gradyn_fit_options *fitting,
                                            gradyn_epoch *best, gradyn_error *error);

/* The same from one file to another. Unless `training` names elements, the trainer is compiled for those of
 * the frames. If the loss diverges, the best epoch is written unless it is 0, and the checkpoint is removed.
 */
GRADYN_API gradyn_status gradyn_fit(const char *path, const gradyn_options *options,
                                    const gradyn_trainer_options *training, const gradyn_fit_options *fitting,
                                    const char *output, gradyn_epoch *best, gradyn_error *error);

#ifdef __cplusplus
}
#endif

#endif
