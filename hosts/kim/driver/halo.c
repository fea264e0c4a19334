/* A breadth-first walk from the contributing particles. Only what the model's depth reaches along pairs is
 * computed, which is less than the host's whole halo. */
#include "halo.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const char no_memory[] = "out of memory";

/* `pointer` is the address of an array's pointer, which a failure leaves as it was. */
static bool resize(void *pointer, size_t count, size_t size) {
    void *array;
    memcpy(&array, pointer, sizeof array);
    if (!(array = realloc(array, count * size))) return false;
    memcpy(pointer, &array, sizeof array);
    return true;
}

static bool reserve_rows(Halo *halo, size_t count) {
    if (count <= halo->row_capacity) return true;
    count += count / 8;
    bool done =
        resize(&halo->row_of_particle, count, sizeof(int32_t)) &&
        resize(&halo->particle_of_row, count, sizeof(int32_t)) &&
        resize(&halo->numbers, count, sizeof(int32_t)) && resize(&halo->energies, count, sizeof(double)) &&
        resize(&halo->forces, count, sizeof(double[3])) && resize(&halo->virials, count, sizeof(double[9]));
    if (done) halo->row_capacity = count;
    return done;
}

static bool add_pair(Halo *halo, int32_t center, int32_t neighbor, const double vector[3]) {
    if (halo->pairs == halo->pair_capacity) {
        size_t count = halo->pairs + halo->pairs / 2 + 1024;
        if (!resize(&halo->centers, count, sizeof(int32_t)) ||
            !resize(&halo->neighbors, count, sizeof(int32_t)) ||
            !resize(&halo->vectors, count, sizeof(double[3])))
            return false;
        halo->pair_capacity = count;
    }
    halo->centers[halo->pairs] = center;
    halo->neighbors[halo->pairs] = neighbor;
    memcpy(halo->vectors + 3 * halo->pairs++, vector, sizeof(double[3]));
    return true;
}

/* Gives the particle the next row if it has none. */
static int32_t row_of(Halo *halo, const Particles *particles, int particle) {
    if (halo->row_of_particle[particle] < 0) {
        halo->particle_of_row[halo->rows] = particle;
        halo->numbers[halo->rows] = particles->species[particle];
        halo->row_of_particle[particle] = (int32_t)halo->rows++;
    }
    return halo->row_of_particle[particle];
}

/* This drops the pairs of the host's skin. gradyn decides about those at the cutoff, within rounding. */
static const char *add_center(Halo *halo, const Particles *particles, size_t row, double cutoff) {
    int center = halo->particle_of_row[row], count;
    const int *listed;
    if (KIM_ModelComputeArguments_GetNeighborList(particles->arguments, 0, center, &count, &listed))
        return "the host gave no neighbour list";
    const double *x = particles->coordinates, reach = cutoff * cutoff * (1 + 1e-12);
    for (int k = 0; k < count; k++) {
        if (listed[k] < 0 || listed[k] >= particles->count)
            return "the host listed a neighbour that is no particle";
        double d[3];
        for (size_t axis = 0; axis < 3; axis++)
            d[axis] =
                (x[3 * (size_t)listed[k] + axis] - x[3 * (size_t)center + axis]) / particles->length_unit;
        if (d[0] * d[0] + d[1] * d[1] + d[2] * d[2] > reach) continue;
        if (!add_pair(halo, (int32_t)row, row_of(halo, particles, listed[k]), d)) return no_memory;
    }
    return NULL;
}

/* The rows from `outermost` on are no centres, so the pairs that end there have no reverse yet. */
static bool add_reverse_pairs(Halo *halo, size_t outermost) {
    for (size_t pair = 0, count = halo->pairs; pair < count; pair++) {
        if ((size_t)halo->neighbors[pair] < outermost) continue;
        const double *d = halo->vectors + 3 * pair, opposite[3] = {-d[0], -d[1], -d[2]};
        if (!add_pair(halo, halo->neighbors[pair], halo->centers[pair], opposite)) return false;
    }
    return true;
}

const char *halo_build(Halo *halo, const Particles *particles, const gradyn_model_info *model) {
    if (!reserve_rows(halo, (size_t)particles->count)) return no_memory;
    halo->rows = halo->pairs = 0;
    for (int particle = 0; particle < particles->count; particle++) {
        halo->row_of_particle[particle] = -1;
        if (particles->contributing[particle]) row_of(halo, particles, particle);
    }
    halo->owned = halo->rows;

    size_t row = 0;
    for (size_t shell = 0; shell < model->depth; shell++) {
        for (size_t end = halo->rows; row < end; row++) {
            const char *fault = add_center(halo, particles, row, model->cutoff);
            if (fault) return fault;
        }
    }
    return model->uses_reverse && !add_reverse_pairs(halo, row) ? no_memory : NULL;
}

gradyn_pair_list halo_list(const Halo *halo) {
    return (gradyn_pair_list){.struct_size = sizeof(gradyn_pair_list),
                              .atoms = halo->rows,
                              .numbers = halo->numbers,
                              .pairs = halo->pairs,
                              .centers = halo->centers,
                              .neighbors = halo->neighbors,
                              .vectors = halo->vectors};
}

void halo_free(Halo *halo) {
    void *arrays[] = {halo->row_of_particle, halo->particle_of_row, halo->numbers,
                      halo->centers,         halo->neighbors,       halo->vectors,
                      halo->energies,        halo->forces,          halo->virials};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
    *halo = (Halo){0};
}
