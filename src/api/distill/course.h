/* One run of gradyn_distill. */
#ifndef API_DISTILL_COURSE_H
#define API_DISTILL_COURSE_H

#include <limits.h>

#include "api/distill/pupil.h"
#include "api/distill/sampler.h"

typedef struct {
    /* The caller sets these, and zeroes the rest. */
    const gradyn_model *teacher;
    gradyn_structure system;
    gradyn_options loading;         /* Of the student. Any thread may ask its cancel hook. */
    gradyn_distill_options options; /* Checked, with the defaults filled in. */
    const char *output;

    gradyn_distill_state state;
    Sampler sampler;
    Habitat habitat;
    Pupil pupil;
    /* Holds the latest draft of the student, and is the cache of the drafts, which no one will want again. */
    char folder[PATH_MAX - 16], draft[PATH_MAX];
    /* On sampler_clock. The end is infinite in a run of counted steps. */
    double start, training_start, end;
    double reported, scored;
    double compile_seconds; /* Of a draft: a guess at first, and then the latest. */
} Course;

/* Samples, trains and explores until the time is nearly up. Call course_close even after a failure. */
gradyn_status course_run(Course *course, gradyn_error *error);
/* Follows at least one step of training. Writes the output, scores it, and shows the caller the frames. */
gradyn_status course_keep(Course *course, gradyn_error *error);
/* Follows course_keep. Compiles the student for its first use, and times it against the teacher. */
gradyn_status course_measure(Course *course, gradyn_error *error);
void course_close(Course *course);

#endif
