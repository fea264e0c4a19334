/* Gathers the errors of a model's results against labels. */
#ifndef API_FIT_SCORING_H
#define API_FIT_SCORING_H

#include "gradyn.h"

typedef struct {
    size_t frames, terms;
    double squares, sizes;
} ErrorSum;

typedef struct {
    size_t frames, atoms;
    ErrorSum energy, force, stress;
} ScoreSums;

/* All zero is empty. */
typedef struct {
    ScoreSums all, elements[GRADYN_ELEMENT_SLOTS];
} Scorecard;

/* The frame has atoms, and the result has forces. A stress for a structure that has none is
 * GRADYN_BAD_STRUCTURE. */
gradyn_status scorecard_add(Scorecard *card, const gradyn_labelled *frame, const gradyn_result *result,
                            gradyn_error *error);
gradyn_score_row scorecard_row(const ScoreSums *sums);

/* An evaluator or a trainer, with a function like gradyn_trainer_evaluate. */
typedef struct {
    gradyn_status (*evaluate)(void *model, const gradyn_labelled *frame, gradyn_result *result,
                              gradyn_error *error);
    void *model;
} Predictor;

typedef struct {
    const gradyn_frames *frames; /* As frames_take leaves them. */
    const size_t *picked;        /* The `count` frames to score; or NULL for the first `count`. */
    size_t count;
    gradyn_score_options options;
    const gradyn_cancel *cancel; /* Asked before each frame; or NULL. */
} ScoringJob;

/* Adds the frames to the card. */
gradyn_status scoring_run(Predictor predictor, ScoringJob job, Scorecard *card, gradyn_error *error);

#endif
