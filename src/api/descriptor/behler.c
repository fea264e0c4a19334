/* Behler's symmetry functions: the kernels of embedded/behler.cu, and the sizes of their arrays. */
#include "api/descriptor/descriptor.h"
#include "base/error.h"
#include "embedded.h"

#define MAX_FUNCTIONS 10000 /* Of each of G2 to G5. */

static gradyn_status lay_out(gradyn_descriptor *descriptor, const gradyn_descriptor_options *own,
                             gradyn_error *error) {
    if (own->g2 > MAX_FUNCTIONS || own->g3 > MAX_FUNCTIONS || own->g4 > MAX_FUNCTIONS ||
        own->g5 > MAX_FUNCTIONS)
        return fail(error, GRADYN_BAD_ARGUMENT, "there may be at most %d functions of each kind",
                    MAX_FUNCTIONS);
    descriptor->g2 = (int32_t)own->g2;
    descriptor->g3 = (int32_t)own->g3;
    descriptor->g4 = (int32_t)own->g4;
    descriptor->g5 = (int32_t)own->g5;
    size_t species = own->species_count, angular = own->g4 + own->g5;
    size_t features = species * (1 + own->g2 + own->g3) + species * (species + 1) / 2 * angular;
    descriptor->parameter_count = descriptor->setting_count = 1 + 2 * own->g2 + own->g3 + 3 * angular;
    descriptor->chains[CHAIN_VALUES] =
        (DescriptorChain){.steps = {{"behler_values", "values", {.by_row = features}, {.by_pair = 1}}}};
    descriptor->chains[CHAIN_SHARES] =
        (DescriptorChain){.steps = {{"behler_shares", "shares", {.by_pair = features}, {.by_pair = 1}}}};
    return descriptor_count_features(descriptor, features, error);
}

static gradyn_status settle(gradyn_descriptor *descriptor, double *reach, gradyn_error *error) {
    (void)error;
    *reach = descriptor->settings[0];
    return GRADYN_OK;
}

const DescriptorMethod descriptor_behler = {"behler.cu", embedded_behler, lay_out, .settle = settle};
