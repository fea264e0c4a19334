/* The pairs of chosen centres, from a walk over the bins around each. */
#include "runtime/neighbors/chosen.h"

#include <stdlib.h>

#include "runtime/neighbors/candidates.h"

gradyn_status chosen_open(ChosenSearch *search, PairSetting setting, const gradyn_structure *structure,
                          gradyn_error *error) {
    search->setting = setting;
    search->positions = structure->positions;
    Lattice lattice;
    gradyn_status status = lattice_reduce(structure, setting.cutoff, &lattice, error);
    if (!status) status = lattice_check_positions(&lattice, structure, setting.cutoff, error);
    if (!status)
        status = grid_build(&search->grid, &setting, &lattice, structure,
                            setting.cutoff * (1 + LATTICE_MARGIN), error);
    if (!status)
        status =
            block_reserve(&search->candidates, GRADYN_MAX_NEIGHBORS, sizeof(Candidate), setting.tally, error);
    return status;
}

/* Lists the centre's neighbours among `candidates`, in no order. Returns false if they are too many, or if
 * one is on the centre's spot. */
static bool list_neighbors(const ChosenSearch *search, size_t center, size_t *count) {
    const Grid *grid = &search->grid;
    const double(*wrapped)[3] = grid->wrapped.data;
    Stencil stencil = {.grid = grid,
                       .home = (const Bin *)grid->bins.data + ((const uint32_t *)grid->homes.data)[center]};
    while (grid_next_bin(&stencil)) {
        const double *offset = ((const Image *)grid->images.data)[stencil.image].offset;
        for (const uint32_t *atom = stencil.members; atom < stencil.members + stencil.count; atom++) {
            double vector[3];
            for (int axis = 0; axis < 3; axis++)
                vector[axis] = wrapped[*atom][axis] + offset[axis] - wrapped[center][axis];
            if (lattice_dot(vector, vector) >= grid->reach * grid->reach) continue;
            if (*atom == center && stencil.image == grid_own_image(grid)) continue;
            grid_pair_vector(grid, search->positions, grid->lattice.cell, center, *atom, stencil.image,
                             vector);
            double square = lattice_dot(vector, vector);
            if (square >= search->setting.cutoff_square) continue;
            if (square < search->setting.contact_square || *count == GRADYN_MAX_NEIGHBORS) return false;
            ((Candidate *)search->candidates.data)[(*count)++] = candidate_of(*atom, stencil.image);
        }
    }
    return true;
}

static int compare_candidates(const void *a, const void *b) {
    return (*(const Candidate *)a > *(const Candidate *)b) - (*(const Candidate *)a < *(const Candidate *)b);
}

gradyn_status chosen_find(ChosenSearch *search, size_t center, Pairs *pairs, gradyn_error *error) {
    const Grid *grid = &search->grid;
    size_t count = 0;
    *pairs = (Pairs){0};
    /* The audit fails on the same grounds, and has the words for them. */
    if (!list_neighbors(search, center, &count))
        return audit_atoms(grid, &search->setting, search->positions, error);
    Tally *tally = search->setting.tally;
    gradyn_status status = block_reserve(&search->neighbors, count, sizeof(int32_t), tally, error);
    if (!status) status = block_reserve(&search->vectors, count, sizeof(double[3]), tally, error);
    if (status) return status;
    Candidate *found = search->candidates.data;
    int32_t *neighbors = search->neighbors.data;
    double(*vectors)[3] = search->vectors.data;
    qsort(found, count, sizeof *found, compare_candidates);
    for (size_t i = 0; i < count; i++) {
        neighbors[i] = (int32_t)candidate_atom(found[i]);
        grid_pair_vector(grid, search->positions, grid->lattice.cell, center, candidate_atom(found[i]),
                         candidate_image(found[i]), vectors[i]);
    }
    *pairs = (Pairs){.count = count, .neighbors = neighbors, .vectors = search->vectors.data};
    return GRADYN_OK;
}

void chosen_free(ChosenSearch *search) {
    if (!search->setting.tally) return;
    grid_free(&search->grid, &search->setting);
    BLOCKS_FREE(search->setting.tally, &search->candidates, &search->neighbors, &search->vectors);
}
