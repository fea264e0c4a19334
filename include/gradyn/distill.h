/* Distilling: a small model for one system, which learns from a larger one. */
#ifndef GRADYN_DISTILL_H
#define GRADYN_DISTILL_H

#include "fit.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    GRADYN_STUDENT_MEDIUM = 0,
    GRADYN_STUDENT_SMALL = 1,
    GRADYN_STUDENT_LARGE = 2
} gradyn_student_size;

typedef enum {
    GRADYN_SAMPLING = 0, /* The teacher runs dynamics. */
    GRADYN_TRAINING = 1,
    GRADYN_EXPLORING = 2, /* The student runs dynamics, and the teacher labels its frames. */
    GRADYN_MEASURING = 3  /* The student is saved, and is being scored and timed. */
} gradyn_distill_stage;

/* Where a run stands, or how it ended. A number that is not known yet is NaN. */
typedef struct {
    size_t struct_size;
    gradyn_distill_stage stage;
    double done; /* From 0 to 1. */
    double seconds;
    size_t frames; /* Model-labelled frames to train on. */
    size_t steps;  /* Updates of the weights. */
    /* The student's short trajectories in its latest exploration, and those on which it went far wrong. */
    size_t trips, lost_trips;
    size_t weights;
    double cutoff;
    /* Against the teacher, on frames of its own dynamics that training never sees. */
    gradyn_score_row held_out;
    double force_size; /* The root mean square of a component of the teacher's forces there. */
    double speedup;    /* The teacher's time for one of those frames, over the student's. */
    int saved;         /* Nonzero once the output is written. */
} gradyn_distill_state;

typedef struct {
    size_t struct_size;
    double temperature; /* K, at which the student will be used. Must be above 0. */
    double minutes;     /* For the whole call. 0: 10. */
    /* Unless 0, the run has this many updates, and frames in proportion, however long that takes. The same
     * seed then gives the same bits, with any number of threads. */
    size_t steps;
    uint64_t seed;
    gradyn_student_size size;
    double cutoff;               /* Å, of the student. 0: 5, or the teacher's where that suits better. */
    const double *freedom;       /* As in gradyn_motion_options. */
    const double *charge, *spin; /* One number each, for a teacher that takes it. */
    int threads;                 /* As for an evaluator. */
    /* Each may be NULL, and is called on the calling thread only: the first about once a second, and the
     * second at the end for every frame that the teacher labelled. */
    void (*progress)(void *context, const gradyn_distill_state *state);
    void (*labelled)(void *context, const gradyn_labelled *frame, int held_out);
    void *context;
} gradyn_distill_options;

/* Trains a student for the structure's elements, at about its composition and density, and writes it as an
 * ONNX file. The teacher may have terms, whose energy the student learns too. `options` may be NULL. They are
 * the student's, and their `cancel` serves the whole call.
 *
 * A run that is cancelled, or fails, once training has begun still writes the student as it is. `state` may
 * be NULL, and is filled whatever the status, so its `saved` tells. */
GRADYN_API gradyn_status gradyn_distill(const gradyn_model *teacher, const gradyn_structure *structure,
                                        const gradyn_options *options,
                                        const gradyn_distill_options *distilling, const char *output,
                                        gradyn_distill_state *state, gradyn_error *error);

#ifdef __cplusplus
}
#endif

#endif
