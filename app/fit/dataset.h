/* A file of labelled frames, as the library reads them. It is parsed once into a temporary file with no name,
 * so a pipe or gzip serves as well as a plain file, and only an index stays in memory. */
#ifndef APP_FIT_DATASET_H
#define APP_FIT_DATASET_H

#include "fit/labels.h"
#include "formats/ports.h"

/* All zero is closed. It must not move while it is open. */
typedef struct {
    gradyn_frames frames;
    FILE *spool;
    Buffer ends;   /* Array of off_t: where each frame ends in the spool. */
    Buffer record; /* The frame that was read last. */
    /* The first frame whose charge or spin is not the usual one, from 1; or 0. */
    size_t first_unusual[PORTS_INPUTS];
} Dataset;

/* `path` must outlive the dataset. Call dataset_close even after a failure. */
bool dataset_open(Dataset *dataset, const char *path, const Options *options, Failure *failure);
void dataset_close(Dataset *dataset);

/* Warns of a charge or a spin that the model does not take. */
void dataset_warn_of_inputs(const Dataset *dataset, const bool takes[PORTS_INPUTS], const Options *options);

#endif
