/* Cuts a call's rows into slices, and binds a slice's arrays to a descriptor's chain of kernels. */
#include "api/descriptor/descriptor.h"

enum { SLICE_ELEMENTS = 1 << 21 }; /* In all of a slice's arrays, unless one row needs more. */

static size_t measure(Extent extent, size_t rows, size_t pairs) {
    return extent.fixed + extent.by_row * rows + extent.by_pair * pairs;
}

/* `row` may be the one past the last. */
static size_t first_pair_of(const gradyn_descriptor *descriptor, size_t row) {
    return row < descriptor->rows.count ? descriptor_row(descriptor, row)->first_pair
                                        : descriptor->rows.pairs;
}

static size_t elements_of(const gradyn_descriptor *descriptor, ChainKind chain, size_t first, size_t end) {
    size_t pairs = first_pair_of(descriptor, end) - first_pair_of(descriptor, first);
    size_t total = descriptor->setting_count + 6 * pairs + (size_t)descriptor->species * (end - first);
    for (const DescriptorStep *step = descriptor->chains[chain].steps; step->name; step++)
        total += measure(step->size, end - first, pairs);
    return total;
}

static const int32_t *kinds_of_pairs(const gradyn_descriptor *descriptor) {
    return (const int32_t *)descriptor->rows.kinds.data + descriptor->slice.first_pair;
}

/* A counting sort, which fills each group from its end. */
static void group_by_species(const gradyn_descriptor *descriptor) {
    const Slice *slice = &descriptor->slice;
    const int32_t *kinds = kinds_of_pairs(descriptor);
    int32_t species = descriptor->species, count = slice->rows * species;
    memset(slice->groups, 0, ((size_t)count + 1) * sizeof *slice->groups);
    for (int32_t pair = 0; pair < slice->pairs; pair++)
        slice->groups[slice->centers[pair] * species + kinds[pair]]++;
    for (int32_t group = 0; group < count; group++) slice->groups[group + 1] += slice->groups[group];
    for (int32_t pair = slice->pairs; pair-- > 0;)
        slice->sorted[--slice->groups[slice->centers[pair] * species + kinds[pair]]] = pair;
}

gradyn_status slice_take(gradyn_descriptor *descriptor, ChainKind chain, size_t first, gradyn_error *error) {
    size_t end = first + 1, directions = chain == CHAIN_SHARES ? 3 : 1;
    if (elements_of(descriptor, chain, first, end) > INT32_MAX) {
        const DescriptorRow *row = descriptor_row(descriptor, first);
        return fail(error, GRADYN_NO_MEMORY, "atom %d has too many neighbours for %d features",
                    row->atom - row->first_atom, descriptor->features);
    }
    while (end < descriptor->rows.count &&
           directions * elements_of(descriptor, chain, first, end + 1) <= SLICE_ELEMENTS)
        end++;
    size_t base = first_pair_of(descriptor, first), rows = end - first,
           pairs = first_pair_of(descriptor, end) - base;
    const DescriptorStep *last = descriptor->chains[chain].steps;
    while (last[1].name) last++;
    size_t length = measure(last->size, rows, pairs);
    size_t reals = 9 * pairs + (chain == CHAIN_SHARES || descriptor->places ? directions * length : 0);
    size_t integers = (2 + (size_t)descriptor->species) * rows + 2 * pairs + 2;
    gradyn_status status = block_reserve(&descriptor->slice_block, 2 * reals + integers, sizeof(int32_t),
                                         &descriptor->tally, error);
    if (status) return status;
    Slice *slice = &descriptor->slice;
    *slice = (Slice){first, base, (int32_t)rows, (int32_t)pairs, .changes = descriptor->slice_block.data};
    slice->output = slice->changes + 9 * pairs;
    slice->output_length = length;
    slice->offsets = (int32_t *)(slice->changes + reals);
    slice->own_kinds = slice->offsets + rows + 1;
    slice->centers = slice->own_kinds + rows;
    slice->sorted = slice->centers + pairs;
    slice->groups = slice->sorted + pairs;
    for (size_t row = 0; row <= rows; row++)
        slice->offsets[row] = (int32_t)(first_pair_of(descriptor, first + row) - base);
    for (size_t row = 0; row < rows; row++)
        slice->own_kinds[row] = descriptor_row(descriptor, first + row)->kind;
    for (size_t pair = 0; pair < pairs; pair++)
        slice->centers[pair] = ((const int32_t *)descriptor->rows.owners.data)[base + pair] - (int32_t)first;
    group_by_species(descriptor);
    return GRADYN_OK;
}

/* Binds an array to the chain's parameter of that name. Returns the parameter's number. If the chain has no
 * such parameter that is their count, a spare place that nothing reads. */
static size_t attach(gradyn_kernel *kernel, const char *name, const void *data, size_t length) {
    size_t number = values_find(kernel->call.inputs.items, kernel->call.inputs.count, name);
    kernel->data[CALL_ARGUMENT][number] = (void *)data;
    kernel->lengths[number] = length;
    return number;
}

/* Binds all that has no derivative. */
static void attach_constants(gradyn_descriptor *descriptor, DescriptorChain *chain) {
    gradyn_kernel *kernel = chain->kernel;
    const Slice *slice = &descriptor->slice;
    size_t rows = (size_t)slice->rows, pairs = (size_t)slice->pairs;
    attach(kernel, "offsets", slice->offsets, rows + 1);
    attach(kernel, "centers", slice->centers, pairs);
    attach(kernel, "kinds", kinds_of_pairs(descriptor), pairs);
    attach(kernel, "own_kinds", slice->own_kinds, rows);
    attach(kernel, "sorted", slice->sorted, pairs);
    attach(kernel, "groups", slice->groups, rows * (size_t)descriptor->species + 1);
    attach(kernel, "pairs", &slice->pairs, 1);
    attach(kernel, "features", &descriptor->features, 1);
    attach(kernel, "species", &descriptor->species, 1);
    attach(kernel, "g2", &descriptor->g2, 1);
    attach(kernel, "g3", &descriptor->g3, 1);
    attach(kernel, "g4", &descriptor->g4, 1);
    attach(kernel, "g5", &descriptor->g5, 1);
    attach(kernel, "breadth", &chain->breadth, 1);
    for (size_t i = 0; i < DESCRIPTOR_MOST_TABLES && descriptor->tables[i].name; i++)
        attach(kernel, descriptor->tables[i].name, descriptor->tables[i].data, descriptor->tables[i].length);
}

gradyn_status slice_run(gradyn_descriptor *descriptor, SliceCall call, double *output, gradyn_error *error) {
    DescriptorChain *chain = &descriptor->chains[call.chain];
    gradyn_kernel *kernel = chain->kernel;
    const Slice *slice = &descriptor->slice;
    size_t rows = (size_t)slice->rows, pairs = (size_t)slice->pairs;
    const double *vectors = (const double *)descriptor->rows.vectors.data + 3 * slice->first_pair;
    attach_constants(descriptor, chain);
    /* The vectors again, but as constants: see behler_shares. */
    attach(kernel, "others", vectors, 3 * pairs);

    const Derivative *derivative = callable_ask(&kernel->call, call.mode);
    bool reverse = call.mode == DERIVE_REVERSE;
    void **changes = kernel->data[reverse ? CALL_RESULT : CALL_TANGENT];
    size_t number = attach(kernel, "vectors", vectors, 3 * pairs);
    derivative->by[number] = call.by_vectors;
    changes[number] = slice->changes;
    number = attach(kernel, "settings", descriptor->settings, descriptor->setting_count);
    derivative->by[number] = call.by_settings;
    changes[number] = descriptor->setting_changes;
    for (const DescriptorStep *step = chain->steps; step->name; step++) {
        kernel->threads[step - chain->steps] = measure(step->threads, rows, pairs);
        number = attach(kernel, step->output, output, measure(step->size, rows, pairs));
        /* A share is the part of a value that one pair adds, so the sums over a row's pairs count as
         * constants. */
        derivative->by[number] = step[1].name && !(call.chain == CHAIN_SHARES && step->size.by_row);
    }
    derivative->of[number] = true;
    kernel->data[reverse ? CALL_COTANGENT : CALL_RESULT][number] = output;
    kernel->directions = call.chain == CHAIN_SHARES ? 3 : 1;
    return kernel_launch(kernel, error);
}
