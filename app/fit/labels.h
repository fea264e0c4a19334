/* Finds the energy, forces and stress that a frame of extended XYZ is labelled with. */
#ifndef APP_FIT_LABELS_H
#define APP_FIT_LABELS_H

#include "formats/frame.h"
#include "support/options.h"

typedef enum { LABEL_ENERGY, LABEL_FORCES, LABEL_STRESS, LABEL_COUNT } LabelKind;

typedef struct {
    bool has[LABEL_COUNT];
    bool dropped_stress; /* It gave one, but has no periodic volume. */
    double energy, stress[9];
} FrameLabels;

/* Reads the labels under the names that the flags give, or else the usual ones. The forces are appended to
 * `forces`. A frame with no label at all fails. A failure gives the cause alone, without file or frame. */
bool labels_read(const Frame *frame, const Options *options, FrameLabels *labels, Buffer *forces,
                 Failure *failure);

/* For a label that no frame of the file has: fails if a flag named it, and warns if `frame` has it under
 * another name, as it seems. */
bool labels_judge_absent(LabelKind kind, const char *file, const Frame *frame, const Options *options,
                         Failure *failure);

bool labels_check_flags(const Options *options, Failure *failure);

#endif
