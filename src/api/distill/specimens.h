/* Specimens: frames of one system that the teacher has labelled, kept in memory. */
#ifndef API_DISTILL_SPECIMENS_H
#define API_DISTILL_SPECIMENS_H

#include "api/distill/student.h"

/* One block from malloc. */
typedef struct {
    double cell[3][3], stress[3][3], energy;
    bool has_stress;
    double *forces;     /* [atoms][3], behind the positions. */
    double positions[]; /* [atoms][3] */
} Specimen;

/* Owns its items. All zero is empty. */
typedef struct {
    Specimen **items;
    size_t count, capacity;
} Specimens;

/* Has the system's cell and positions, and no labels. NULL if memory is short. */
Specimen *specimen_create(const gradyn_structure *system);
/* `system` gives the atoms and the periodic directions. The result points into both arguments. */
gradyn_labelled specimen_frame(const Specimen *specimen, const gradyn_structure *system);

/* Takes over the specimen, even if it fails. */
gradyn_status specimens_add(Specimens *specimens, Specimen *specimen, gradyn_error *error);
void specimens_free(Specimens *specimens);

/* The root mean square of a component of the forces. */
double specimens_force_size(const Specimens *specimens, size_t atoms);
/* Fills a habitat whose cutoff is set, from at least one specimen. The caller frees its `closest`. */
gradyn_status specimens_survey(const Specimens *specimens, const gradyn_structure *system, Habitat *habitat,
                               gradyn_error *error);

#endif
