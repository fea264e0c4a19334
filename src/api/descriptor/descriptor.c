/* Descriptors: creating one, and what it says of itself. */
#include "api/descriptor/descriptor.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/structs.h"

#define MAX_FEATURES 10000000

static gradyn_status number_species(gradyn_descriptor *descriptor, const gradyn_descriptor_options *own,
                                    gradyn_error *error) {
    if (!own->species || !own->species_count)
        return fail(error, GRADYN_BAD_ARGUMENT, "a descriptor needs at least one species");
    bool listed[LAST_ELEMENT + 1] = {0};
    for (size_t i = 0; i < own->species_count; i++) {
        int32_t number = own->species[i];
        const char *symbol = gradyn_element_symbol(number);
        if (!symbol) return fail(error, GRADYN_BAD_ARGUMENT, "the species %d is no atomic number", number);
        if (listed[number]) return fail(error, GRADYN_BAD_ARGUMENT, "the species %s is listed twice", symbol);
        listed[number] = true;
    }
    for (int32_t number = 0; number <= LAST_ELEMENT; number++)
        descriptor->kind_of[number] = listed[number] ? descriptor->species++ : -1;
    /* The bispectrum's species order only its radii and weights, and these come as the caller listed them. */
    for (int32_t i = 0; own->kind == GRADYN_BISPECTRUM && i < descriptor->species; i++)
        descriptor->kind_of[own->species[i]] = i;
    return GRADYN_OK;
}

gradyn_status descriptor_count_features(gradyn_descriptor *descriptor, size_t features, gradyn_error *error) {
    if (features > MAX_FEATURES)
        return fail(error, GRADYN_BAD_ARGUMENT, "%zu features are more than the limit of %d", features,
                    MAX_FEATURES);
    descriptor->features = (int32_t)features;
    return GRADYN_OK;
}

static gradyn_status open_chains(gradyn_descriptor *descriptor, const gradyn_options *options, int threads,
                                 gradyn_error *error) {
    char *source;
    descriptor->settings = calloc(3 * descriptor->setting_count, sizeof(double));
    if (!descriptor->settings ||
        asprintf(&source, "%s%s", descriptor->macros, descriptor->method->source) < 0)
        return fail(error, GRADYN_NO_MEMORY, "out of memory for a descriptor");
    descriptor->setting_changes = descriptor->settings + descriptor->setting_count;
    descriptor->slopes = descriptor->setting_changes + descriptor->setting_count;
    gradyn_kernel_options own = {
        .struct_size = sizeof own, .threads = threads, .file = descriptor->method->file};
    gradyn_status status = GRADYN_OK;
    for (DescriptorChain *chain = descriptor->chains; !status && chain < descriptor->chains + CHAINS;
         chain++) {
        const char *names[CHAIN_MOST_NESTS];
        size_t count = 0;
        for (; chain->steps[count].name; count++) names[count] = chain->steps[count].name;
        status = kernel_create(source, names, count, options, own, &chain->kernel, error);
    }
    free(source);
    return status;
}

/* Refuses the options of the other kinds, and makes this kind's chains. */
static gradyn_status open_kind(gradyn_descriptor *descriptor, const gradyn_options *options,
                               const gradyn_descriptor_options *own, gradyn_error *error) {
    const struct {
        const DescriptorMethod *method;
        const char *subject, *options;
        bool given;
    } kinds[] = {[GRADYN_BEHLER] = {&descriptor_behler, "symmetry functions have", "G2, G3, G4 or G5",
                                    own->g2 || own->g3 || own->g4 || own->g5},
                 [GRADYN_SOAP] = {&descriptor_soap, "SOAP has", "n_max or l_max", own->n_max || own->l_max},
                 [GRADYN_BISPECTRUM] = {&descriptor_bispectrum, "the bispectrum has",
                                        "twojmax, switchflag, bzeroflag or bnormflag",
                                        own->twojmax || own->switchflag || own->bzeroflag || own->bnormflag}};
    size_t kind = (size_t)own->kind;
    if (kind >= COUNT_OF(kinds))
        return fail(error, GRADYN_BAD_ARGUMENT, "%d is not a kind of descriptor", (int)own->kind);
    descriptor->method = kinds[kind].method;
    for (size_t other = 0; other < COUNT_OF(kinds); other++)
        if (other != kind && kinds[other].given)
            return fail(error, GRADYN_BAD_ARGUMENT, "%s no %s", kinds[kind].subject, kinds[other].options);
    gradyn_status status = descriptor->method->lay_out(descriptor, own, error);
    return status ? status : open_chains(descriptor, options, own->threads, error);
}

gradyn_status gradyn_descriptor_create(const gradyn_options *options, const gradyn_descriptor_options *given,
                                       gradyn_descriptor **result, gradyn_error *error) {
    if (!result) return fail(error, GRADYN_BAD_ARGUMENT, "the descriptor is NULL");
    *result = NULL;
    gradyn_descriptor_options own = {0};
    gradyn_status status = STRUCT_READ(gradyn_descriptor_options, l_max, &own, given, error);
    if (status) return status;
    gradyn_descriptor *descriptor = calloc(1, sizeof *descriptor);
    if (!descriptor) return fail(error, GRADYN_NO_MEMORY, "out of memory for a descriptor");
    status = number_species(descriptor, &own, error);
    if (!status) status = open_kind(descriptor, options, &own, error);
    /* The search is a small part of the work, and needs no threads of its own. */
    if (!status) status = pool_create(1, &descriptor->pool, error);
    if (status)
        gradyn_descriptor_free(descriptor);
    else
        *result = descriptor;
    return status;
}

void gradyn_descriptor_free(gradyn_descriptor *descriptor) {
    if (!descriptor) return;
    for (ChainKind chain = 0; chain < CHAINS; chain++) gradyn_kernel_free(descriptor->chains[chain].kernel);
    for (size_t i = 0; i < DESCRIPTOR_MOST_TABLES; i++) free(descriptor->tables[i].data);
    BLOCKS_FREE(&descriptor->tally, &descriptor->slice_block, &descriptor->by_vectors);
    free(descriptor->settings);
    free(descriptor->places);
    descriptor_free_rows(descriptor);
    pool_free(descriptor->pool);
    free(descriptor);
}

gradyn_status gradyn_descriptor_describe(const gradyn_descriptor *descriptor, gradyn_descriptor_info *info,
                                         gradyn_error *error) {
    if (!descriptor) return fail(error, GRADYN_BAD_ARGUMENT, "the descriptor is NULL");
    gradyn_descriptor_info ours = {.features = (size_t)descriptor->features,
                                   .parameters = descriptor->parameter_count};
    return STRUCT_WRITE(gradyn_descriptor_info, parameters, info, &ours, error);
}
