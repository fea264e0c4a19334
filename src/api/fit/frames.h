/* Reads a caller's labelled frames, and says which one is at fault. */
#ifndef API_FIT_FRAMES_H
#define API_FIT_FRAMES_H

#include <stdbool.h>

#include "base/sha256.h"
#include "gradyn.h"

/* Copies the caller's struct and checks it. `role`, such as "the data", names frames that have no name. */
gradyn_status frames_take(gradyn_frames *frames, const gradyn_frames *given, const char *role,
                          gradyn_error *error);

/* Reads a frame, and checks its atomic numbers and its labels. Its arrays last until the next read. */
gradyn_status frames_read(const gradyn_frames *frames, size_t index, gradyn_labelled *frame,
                          gradyn_error *error);

/* Puts the frame's name before the message of a failure that a frame can cause. Returns `status`. */
gradyn_status frames_blame(const gradyn_frames *frames, size_t index, gradyn_status status,
                           gradyn_error *error);

/* What one reading of all frames shows. */
typedef struct {
    uint8_t digest[SHA256_BYTES];
    size_t first_with[GRADYN_ELEMENT_SLOTS]; /* One more than the index of an element's first frame, or 0. */
    size_t first_charged, first_with_spin;   /* The same for a charge other than 0, and a spin above 1. */
    bool has_energy, has_forces, has_stress;
} FrameSurvey;

gradyn_status frames_survey(const gradyn_frames *frames, const gradyn_cancel *cancel, FrameSurvey *survey,
                            gradyn_error *error);

#endif
