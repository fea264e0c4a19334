/* Keeps the labelled frames, and finds the scales of the system in them. */
#include "api/distill/specimens.h"

#include <math.h>
#include <stdlib.h>

#include "base/matrix.h"

Specimen *specimen_create(const gradyn_structure *system) {
    size_t count = 3 * system->atoms;
    Specimen *specimen = calloc(1, sizeof *specimen + 2 * count * sizeof(double));
    if (!specimen) return NULL;
    specimen->forces = specimen->positions + count;
    memcpy(specimen->cell, system->cell, sizeof specimen->cell);
    memcpy(specimen->positions, system->positions, count * sizeof(double));
    return specimen;
}

gradyn_labelled specimen_frame(const Specimen *specimen, const gradyn_structure *system) {
    gradyn_labelled frame = {.struct_size = sizeof frame,
                             .structure = *system,
                             .energy = &specimen->energy,
                             .forces = specimen->forces,
                             .stress = specimen->has_stress ? &specimen->stress[0][0] : NULL};
    frame.structure.positions = specimen->positions;
    memcpy(frame.structure.cell, specimen->cell, sizeof specimen->cell);
    return frame;
}

gradyn_status specimens_add(Specimens *specimens, Specimen *specimen, gradyn_error *error) {
    if (specimens->count == specimens->capacity) {
        size_t capacity = 2 * specimens->capacity + 8;
        Specimen **items = (Specimen **)realloc((void *)specimens->items, capacity * sizeof(Specimen *));
        if (!items) {
            free(specimen);
            return fail(error, GRADYN_NO_MEMORY, "out of memory for %zu frames", capacity);
        }
        specimens->items = items;
        specimens->capacity = capacity;
    }
    specimens->items[specimens->count++] = specimen;
    return GRADYN_OK;
}

void specimens_free(Specimens *specimens) {
    for (size_t i = 0; i < specimens->count; i++) free(specimens->items[i]);
    free((void *)specimens->items);
    *specimens = (Specimens){0};
}

double specimens_force_size(const Specimens *specimens, size_t atoms) {
    double squares = 0;
    for (size_t i = 0; i < specimens->count; i++)
        for (size_t k = 0; k < 3 * atoms; k++)
            squares += specimens->items[i]->forces[k] * specimens->items[i]->forces[k];
    return sqrt(squares / (double)(3 * atoms * specimens->count));
}

typedef struct {
    Habitat *habitat;
    size_t kinds[GRADYN_ELEMENT_SLOTS]; /* By atomic number: its place among the habitat's elements. */
    size_t pairs;
} PairCensus;

static void count_pairs(void *context, const gradyn_pair_list *list) {
    PairCensus *census = context;
    for (size_t pair = 0; pair < list->pairs; pair++) {
        size_t a = census->kinds[list->numbers[list->centers[pair]]];
        size_t b = census->kinds[list->numbers[list->neighbors[pair]]];
        double *closest = &census->habitat->closest[a * census->habitat->element_count + b];
        *closest = fmin(*closest, matrix_length(list->vectors + 3 * pair));
    }
    census->pairs += list->pairs;
}

gradyn_status specimens_survey(const Specimens *specimens, const gradyn_structure *system, Habitat *habitat,
                               gradyn_error *error) {
    PairCensus census = {.habitat = habitat};
    bool present[GRADYN_ELEMENT_SLOTS] = {0};
    for (size_t atom = 0; atom < system->atoms; atom++) present[system->numbers[atom]] = true;
    for (int32_t number = 1; number < GRADYN_ELEMENT_SLOTS; number++) {
        census.kinds[number] = habitat->element_count;
        if (present[number]) habitat->elements[habitat->element_count++] = number;
    }
    size_t couples = habitat->element_count * habitat->element_count;
    habitat->closest = calloc(couples + 1, sizeof(double));
    if (!habitat->closest)
        return fail(error, GRADYN_NO_MEMORY, "out of memory for %zu couples of elements", couples);
    for (size_t i = 0; i < couples; i++) habitat->closest[i] = habitat->cutoff;

    double energy = 0, atoms = (double)(specimens->count * system->atoms);
    for (size_t i = 0; i < specimens->count; i++) {
        gradyn_labelled frame = specimen_frame(specimens->items[i], system);
        gradyn_status status =
            gradyn_find_pairs(&frame.structure, habitat->cutoff, count_pairs, &census, error);
        if (status) return status;
        energy += *frame.energy;
    }
    habitat->energy = energy / atoms;
    habitat->neighbors = (double)census.pairs / atoms;
    habitat->force = specimens_force_size(specimens, system->atoms);
    return GRADYN_OK;
}
