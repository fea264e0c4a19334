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

#ifdef __cplusplus
}
#endif

#endif
