/* Turns a KIM host's particles and neighbour lists into a pair list with a halo. */
#ifndef HOSTS_KIM_HALO_H
#define HOSTS_KIM_HALO_H

#include "KIM_ModelDriverHeaders.h"
#include "gradyn.h"

typedef struct {
    const KIM_ModelComputeArguments *arguments;
    int count;
    int *species; /* Atomic numbers. */
    int *contributing;
    double *coordinates;
    double length_unit; /* An Å in the coordinates' unit. */
} Particles;

/* All zero is empty. Its rows are the contributing particles, and then those that their energies depend on.
 */
typedef struct {
    size_t owned, rows, pairs;
    size_t row_capacity, pair_capacity;
    int32_t *row_of_particle; /* -1 for a particle that has no row. */
    int32_t *particle_of_row, *numbers;
    int32_t *centers, *neighbors;
    double *vectors;
    double *energies, *forces, *virials; /* Room for the results of every row. */
} Halo;

/* Returns why it failed, or NULL. */
const char *halo_build(Halo *halo, const Particles *particles, const gradyn_model_info *model);
gradyn_pair_list halo_list(const Halo *halo);
void halo_free(Halo *halo);

#endif
