/* Reads a caller's labelled frames, and says which one is at fault. */
#ifndef API_FIT_FRAMES_H
#define API_FIT_FRAMES_H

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

#endif
