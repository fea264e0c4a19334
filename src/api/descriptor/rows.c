/* Lists the rows of a descriptor's call, with their pairs, from its structures and their chosen centres. */
#include <string.h>

#include "api/descriptor/descriptor.h"
#include "base/error.h"
#include "base/structs.h"

/* One structure of the list. */
typedef struct {
    gradyn_structure structure;
    int32_t number;
    const int32_t *centers; /* NULL stands for 0, 1, 2 and so on. */
    size_t center_count;
} ListedStructure;

static int32_t center_of(const ListedStructure *listed, size_t i) {
    return listed->centers ? listed->centers[i] : (int32_t)i;
}

/* Makes room for `count` items and keeps the first `kept`. Doubling makes a long list cost few copies. */
static gradyn_status extend(Block *block, size_t kept, size_t count, size_t size, Tally *tally,
                            gradyn_error *error) {
    if (block->data && count * size <= block->bytes) return GRADYN_OK;
    Block larger = {0};
    gradyn_status status = block_reserve(&larger, size_max(count, 2 * kept), size, tally, error);
    if (status) return status;
    if (kept && block->data) memcpy(larger.data, block->data, kept * size);
    block_free(block, tally);
    *block = larger;
    return GRADYN_OK;
}

static gradyn_status make_room(gradyn_descriptor *descriptor, size_t more_rows, size_t more_pairs,
                               gradyn_error *error) {
    DescriptorRows *rows = &descriptor->rows;
    Tally *tally = &descriptor->tally;
    size_t pairs = rows->pairs + more_pairs;
    if (rows->count + more_rows > INT32_MAX)
        return fail(error, GRADYN_BAD_ARGUMENT, "there are more centres than the limit of %d", INT32_MAX);
    gradyn_status status =
        extend(&rows->rows, rows->count, rows->count + more_rows, sizeof(DescriptorRow), tally, error);
    Block *const integers[] = {&rows->owners, &rows->centers, &rows->neighbors, &rows->kinds, NULL};
    for (size_t i = 0; !status && integers[i]; i++)
        status = extend(integers[i], rows->pairs, pairs, sizeof(int32_t), tally, error);
    return status ? status : extend(&rows->vectors, rows->pairs, pairs, sizeof(double[3]), tally, error);
}

/* Adds the row of one centre, for which there is room. `pairs` holds its pairs alone. */
static void add_row(gradyn_descriptor *descriptor, const ListedStructure *listed, int32_t center,
                    Pairs pairs) {
    DescriptorRows *rows = &descriptor->rows;
    const int32_t *numbers = listed->structure.numbers;
    int32_t first_atom = (int32_t)rows->atoms, kind = descriptor->kind_of[numbers[center]];
    ((DescriptorRow *)rows->rows.data)[rows->count] = (DescriptorRow){.first_pair = rows->pairs,
                                                                      .first_dense = rows->dense,
                                                                      .atom = first_atom + center,
                                                                      .kind = kind,
                                                                      .structure = listed->number,
                                                                      .first_atom = first_atom};
    for (size_t i = 0; i < pairs.count; i++) {
        int32_t other = descriptor->kind_of[numbers[pairs.neighbors[i]]];
        if (descriptor->method->cutoff &&
            lattice_length(pairs.vectors[i]) >= descriptor->method->cutoff(descriptor, kind, other))
            continue;
        size_t pair = rows->pairs++;
        ((int32_t *)rows->owners.data)[pair] = (int32_t)rows->count;
        ((int32_t *)rows->centers.data)[pair] = first_atom + center;
        ((int32_t *)rows->neighbors.data)[pair] = first_atom + pairs.neighbors[i];
        ((int32_t *)rows->kinds.data)[pair] = other;
        memcpy((double *)rows->vectors.data + 3 * pair, pairs.vectors[i], sizeof *pairs.vectors);
    }
    rows->count++;
    rows->dense += listed->structure.atoms;
}

static gradyn_status add_all(gradyn_descriptor *descriptor, const ListedStructure *listed,
                             gradyn_error *error) {
    Pairs all;
    gradyn_status status = neighbors_find(descriptor->neighbors, &listed->structure, &all, error);
    if (!status) status = make_room(descriptor, listed->center_count, all.count, error);
    for (size_t i = 0; !status && i < listed->center_count; i++) {
        int32_t center = center_of(listed, i), first = all.offsets[center];
        Pairs own = {.count = (size_t)(all.offsets[center + 1] - first),
                     .neighbors = all.neighbors + first,
                     .vectors = all.vectors + first};
        /* A centre may be chosen more than once. */
        if (!(status = make_room(descriptor, 1, own.count, error))) add_row(descriptor, listed, center, own);
    }
    return status;
}

static gradyn_status add_chosen(gradyn_descriptor *descriptor, const ListedStructure *listed,
                                gradyn_error *error) {
    PairSetting setting = pair_setting(descriptor->reach, descriptor->pool, &descriptor->tally);
    gradyn_status status = chosen_open(&descriptor->chosen, setting, &listed->structure, error);
    for (size_t i = 0; !status && i < listed->center_count; i++) {
        Pairs own;
        status = chosen_find(&descriptor->chosen, (size_t)center_of(listed, i), &own, error);
        if (!status) status = make_room(descriptor, 1, own.count, error);
        if (!status) add_row(descriptor, listed, center_of(listed, i), own);
    }
    return status;
}

static gradyn_status check_atoms(const gradyn_descriptor *descriptor, const gradyn_structure *structure,
                                 gradyn_error *error) {
    if (structure->atoms >= INT32_MAX - descriptor->rows.atoms)
        return fail(error, GRADYN_BAD_STRUCTURE, "%zu atoms are more than the limit of %d",
                    descriptor->rows.atoms + structure->atoms, INT32_MAX - 1);
    if (structure->atoms && !(structure->numbers && structure->positions))
        return fail(error, GRADYN_BAD_ARGUMENT, "the atomic numbers or the positions are NULL");
    for (size_t atom = 0; atom < structure->atoms; atom++) {
        int32_t number = structure->numbers[atom];
        const char *symbol = gradyn_element_symbol(number);
        if (!symbol)
            return fail(error, GRADYN_BAD_STRUCTURE, "atom %zu has the atomic number %d", atom, number);
        if (descriptor->kind_of[number] < 0)
            return fail(error, GRADYN_BAD_STRUCTURE,
                        "atom %zu is %s, which is not among the descriptor's species", atom, symbol);
    }
    return GRADYN_OK;
}

static gradyn_status read_centers(const gradyn_descriptor_list *list, ListedStructure *listed,
                                  gradyn_error *error) {
    size_t atoms = listed->structure.atoms;
    listed->center_count = list->center_counts ? list->center_counts[listed->number] : atoms;
    if (!list->center_counts || !listed->center_count) return GRADYN_OK;
    listed->centers = list->centers ? list->centers[listed->number] : NULL;
    if (!listed->centers) return fail(error, GRADYN_BAD_ARGUMENT, "the centres are NULL");
    for (size_t i = 0; i < listed->center_count; i++)
        if (listed->centers[i] < 0 || (size_t)listed->centers[i] >= atoms)
            return fail(error, GRADYN_BAD_ARGUMENT,
                        "the centre %d is not among the %zu atoms, which count from 0", listed->centers[i],
                        atoms);
    return GRADYN_OK;
}

static gradyn_status add_structure(gradyn_descriptor *descriptor, const gradyn_descriptor_list *list,
                                   size_t number, gradyn_error *error) {
    ListedStructure listed = {.number = (int32_t)number};
    gradyn_status status =
        STRUCT_READ(gradyn_structure, periodic, &listed.structure, list->structures[number], error);
    if (!status) status = check_atoms(descriptor, &listed.structure, error);
    if (!status) status = read_centers(list, &listed, error);
    if (status) return status;
    /* The search of all atoms shares work among them, which makes it the cheaper one for most of them. */
    status = (2 * listed.center_count >= listed.structure.atoms ? add_all : add_chosen)(descriptor, &listed,
                                                                                        error);
    descriptor->rows.atoms += listed.structure.atoms;
    return status;
}

gradyn_status descriptor_find_rows(gradyn_descriptor *descriptor, const gradyn_descriptor_list *list,
                                   double reach, gradyn_error *error) {
    if (list->count > INT32_MAX)
        return fail(error, GRADYN_BAD_ARGUMENT, "%zu structures are more than the limit of %d", list->count,
                    INT32_MAX);
    if (list->count && !list->structures) return fail(error, GRADYN_BAD_ARGUMENT, "the structures are NULL");
    if (list->centers && !list->center_counts)
        return fail(error, GRADYN_BAD_ARGUMENT, "there are centres, but their counts are NULL");
    DescriptorRows *rows = &descriptor->rows;
    rows->structures = list->count;
    rows->atoms = rows->count = rows->pairs = rows->dense = 0;
    gradyn_status status = GRADYN_OK;
    if (!descriptor->neighbors || reach != descriptor->reach) {
        neighbors_free(descriptor->neighbors);
        descriptor->reach = reach;
        status =
            neighbors_create(reach, 0, descriptor->pool, &descriptor->tally, &descriptor->neighbors, error);
    }
    for (size_t number = 0; !status && number < list->count; number++) {
        gradyn_error cause;
        if (!(status = add_structure(descriptor, list, number, &cause))) continue;
        if (list->count == 1) return fail(error, status, "%s", cause.message);
        return fail(error, status, "structure %zu: %s", number, cause.message);
    }
    return status;
}

void descriptor_free_rows(gradyn_descriptor *descriptor) {
    DescriptorRows *rows = &descriptor->rows;
    BLOCKS_FREE(&descriptor->tally, &rows->rows, &rows->owners, &rows->centers, &rows->neighbors,
                &rows->kinds, &rows->vectors);
    neighbors_free(descriptor->neighbors);
    chosen_free(&descriptor->chosen);
}
