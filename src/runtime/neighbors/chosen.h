/* The pairs of chosen centres, one centre at a time. The other atoms are only sorted into bins. */
#ifndef RUNTIME_NEIGHBORS_CHOSEN_H
#define RUNTIME_NEIGHBORS_CHOSEN_H

#include "runtime/neighbors/grid.h"

/* A zeroed one is empty. */
typedef struct {
    PairSetting setting;
    Grid grid;
    const double *positions;
    Block candidates, neighbors, vectors;
} ChosenSearch;

/* Checks the geometry and bins the atoms, of which there is at least one. Their positions are borrowed. */
gradyn_status chosen_open(ChosenSearch *search, PairSetting setting, const gradyn_structure *structure,
                          gradyn_error *error);

/* Sets `count`, `neighbors` and `vectors` to what neighbors_find lists for this centre, bit for bit. They
 * last until the next call. */
gradyn_status chosen_find(ChosenSearch *search, size_t center, Pairs *pairs, gradyn_error *error);

void chosen_free(ChosenSearch *search);

#endif
