/* SOAP: the kernels of embedded/soap.cu, the sizes of their arrays, and their settings. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/descriptor/descriptor.h"
#include "base/error.h"
#include "embedded.h"

#define MAX_DEGREE 20
/* Wide blocks and tiles (see embedded/soap.cu) share work among their sums. But these are unrolled, and so
 * cost compile time and registers. */
enum { WIDEST_BLOCK = 4, USUAL_SUMS = 200, WIDEST_TILE = 8 };

static size_t parts_of(size_t whole, size_t part) { return (whole + part - 1) / part; }

/* Finds each feature among the products of the tiles. */
static gradyn_status place_features(gradyn_descriptor *descriptor, size_t tile, gradyn_error *error) {
    size_t species = (size_t)descriptor->species, n_max = (size_t)descriptor->n_max,
           degrees = (size_t)descriptor->l_max + 1;
    uint32_t *place = descriptor->places = malloc((size_t)descriptor->features * sizeof *place);
    if (!place) return fail(error, GRADYN_NO_MEMORY, "out of memory for a descriptor");
    for (size_t a = 0; a < species; a++)
        for (size_t b = a; b < species; b++)
            for (size_t l = 0; l < degrees; l++)
                for (size_t u = a * n_max; u < (a + 1) * n_max; u++)
                    for (size_t v = size_max(u, b * n_max); v < (b + 1) * n_max; v++) {
                        size_t couple = v / tile * (v / tile + 1) / 2 + u / tile;
                        *place++ = (uint32_t)(((couple * degrees + l) * tile + u % tile) * tile + v % tile);
                    }
    return GRADYN_OK;
}

static gradyn_status lay_out(gradyn_descriptor *descriptor, const gradyn_descriptor_options *own,
                             gradyn_error *error) {
    if (!own->n_max || own->n_max > BASIS_MAX_FUNCTIONS || own->l_max > MAX_DEGREE)
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "n_max (%zu) must be from 1 to %d, and l_max (%zu) at most %d", own->n_max,
                    BASIS_MAX_FUNCTIONS, own->l_max, MAX_DEGREE);
    descriptor->n_max = (int32_t)own->n_max;
    descriptor->l_max = (int32_t)own->l_max;
    size_t species = own->species_count, degrees = own->l_max + 1, orders = degrees * degrees;
    size_t shells = degrees * own->n_max, channels = species * own->n_max;
    size_t features = degrees * channels * (channels + 1) / 2;
    size_t blocks = parts_of(own->n_max, size_min(WIDEST_BLOCK, size_max(USUAL_SUMS / orders, 2))),
           block = parts_of(own->n_max, blocks);
    size_t tiles = parts_of(channels, WIDEST_TILE), tile = parts_of(channels, tiles),
           products = tiles * (tiles + 1) / 2 * degrees;
    snprintf(descriptor->macros, sizeof descriptor->macros,
             "#define L_MAX %zu\n#define N_MAX %zu\n#define BLOCK %zu\n#define TILE %zu\n", own->l_max,
             own->n_max, block, tile);
    descriptor->parameter_count = 2;
    descriptor->setting_count = 2 + shells * (1 + own->n_max);
    const DescriptorStep overlaps = {"soap_overlaps", "overlaps", {.fixed = 2 * shells}, {.fixed = shells}};
    const DescriptorStep density = {"soap_density",
                                    "density",
                                    {.by_row = species * blocks * orders * block},
                                    {.by_row = species * blocks}};
    const DescriptorStep expansion = {
        "soap_expansion", "expansion", {.by_row = orders * tiles * tile}, {.by_row = species * degrees}};
    descriptor->chains[CHAIN_VALUES] = (DescriptorChain){
        .steps = {overlaps,
                  density,
                  expansion,
                  {"soap_values", "values", {.by_row = products * tile * tile}, {.by_row = products}}},
        .breadth = (int32_t)(tiles * tile)};
    descriptor->chains[CHAIN_SHARES] = (DescriptorChain){
        .steps = {overlaps,
                  density,
                  expansion,
                  {"soap_harmonics", "harmonics", {.by_pair = orders}, {.by_pair = 1}},
                  {"soap_radial", "radial", {.by_pair = shells}, {.by_pair = degrees}},
                  {"soap_shares", "shares", {.by_pair = features}, {.by_pair = degrees * channels}}},
        .breadth = (int32_t)(tiles * tile)};
    gradyn_status status = descriptor_count_features(descriptor, features, error);
    return status ? status : place_features(descriptor, tile, error);
}

static gradyn_status settle(gradyn_descriptor *descriptor, double *reach, gradyn_error *error) {
    double *settings = descriptor->settings, cutoff = settings[0], sigma = settings[1];
    if (cutoff <= 1 || sigma <= 0)
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "SOAP's cutoff (%g) must be above 1 Å, and its sigma (%g) above 0", cutoff, sigma);
    *reach = cutoff + sigma * sqrt(-2 * log(BASIS_THRESHOLD));
    if (cutoff == descriptor->basis_cutoff) return GRADYN_OK;
    gradyn_status status = basis_build(cutoff, (size_t)descriptor->n_max, (size_t)descriptor->l_max,
                                       settings + 2, descriptor->slopes, error);
    descriptor->basis_cutoff = status ? 0 : cutoff;
    return status;
}

const DescriptorMethod descriptor_soap = {"soap.cu", embedded_soap, lay_out, .settle = settle};
