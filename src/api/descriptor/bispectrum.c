/* The bispectrum: the kernels of embedded/bispectrum.cu, the tables that they read, and their parameters.
 * That file explains the words. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/descriptor/descriptor.h"
#include "base/error.h"
#include "embedded.h"

enum { MAX_TWOJMAX = 16 };
enum { RCUTFAC, RFAC0, RMIN0, RADII }; /* Places among the parameters. The weights follow the radii. */

/* The matrices j1 and j2, coupled to j. All three are twice an angular momentum. */
typedef struct {
    int32_t j1, j2, j;
} MomentumTriple;

/* The three structs below are the rows of the tables `mirrors`, `couplings` and `elements`. */

/* An element of a whole matrix is an element of its upper half, with signs. */
typedef struct {
    int32_t element, real_sign, imaginary_sign, on_diagonal;
} MirroredElement;

typedef struct {
    MomentumTriple triple;
    int32_t first_coefficient; /* Of its Clebsch-Gordan coefficients [j1 + 1][j2 + 1]. */
    int32_t first_element;     /* Of the upper half of its matrix, among those of all couplings. */
} Coupling;

typedef struct {
    int32_t coupling, row, column;
} CoupledElement;

/* The tables as they are filled. While the pointers are NULL, they are only measured. */
typedef struct {
    Coupling *couplings;
    CoupledElement *elements;
    double *coefficients;
    size_t coupling_count, element_count, coefficient_count;
} CouplingTables;

static int32_t first_column(int32_t j) { return j * (j + 1) / 2; }

static long double factorial(int32_t n) {
    long double product = 1;
    for (; n > 1; n--) product *= n;
    return product;
}

/* Racah's formula. `a` and `b` count the projections of j1 and j2 up from their lowest. */
static double clebsch_gordan(MomentumTriple triple, int32_t a, int32_t b) {
    int32_t j1 = triple.j1, j2 = triple.j2, j = triple.j, lost = (j1 + j2 - j) / 2, c = a + b - lost;
    if (c < 0 || c > j) return 0;
    long double sum = 0;
    for (int32_t k = 0; k <= lost; k++) {
        const int32_t terms[] = {k, lost - k, j1 - a - k, b - k, a - lost + k, j2 - b - lost + k};
        long double term = k % 2 ? -1 : 1;
        for (size_t i = 0; i < COUNT_OF(terms); i++) term = terms[i] < 0 ? 0 : term / factorial(terms[i]);
        sum += term;
    }
    long double triangle =
        factorial(lost) * factorial(j1 - lost) * factorial(j2 - lost) / factorial(j + lost + 1);
    return (double)(sum * sqrtl((j + 1) * triangle * factorial(a) * factorial(j1 - a) * factorial(b) *
                                factorial(j2 - b) * factorial(c) * factorial(j - c)));
}

static void add_coupling(CouplingTables *tables, MomentumTriple triple) {
    size_t number = tables->coupling_count++, element = tables->element_count,
           coefficient = tables->coefficient_count;
    tables->element_count += (size_t)(triple.j / 2 + 1) * (size_t)(triple.j + 1);
    tables->coefficient_count += (size_t)(triple.j1 + 1) * (size_t)(triple.j2 + 1);
    if (!tables->couplings) return;
    tables->couplings[number] = (Coupling){triple, (int32_t)coefficient, (int32_t)element};
    for (int32_t row = 0; 2 * row <= triple.j; row++)
        for (int32_t column = 0; column <= triple.j; column++)
            tables->elements[element++] = (CoupledElement){(int32_t)number, row, column};
    for (int32_t a = 0; a <= triple.j1; a++)
        for (int32_t b = 0; b <= triple.j2; b++)
            tables->coefficients[coefficient++] = clebsch_gordan(triple, a, b);
}

/* Lists each feature's own coupling, in LAMMPS's order. With `turn` 1 or 2, j trades places with j1 or j2.
 * Returns the number of features. */
static size_t add_couplings(CouplingTables *tables, int32_t twojmax, int turn) {
    size_t features = 0;
    for (int32_t j1 = 0; j1 <= twojmax; j1++)
        for (int32_t j2 = 0; j2 <= j1; j2++)
            for (int32_t j = j1 + j2 % 2; j <= j1 + j2 && j <= twojmax; j += 2) {
                const MomentumTriple turns[] = {{j1, j2, j}, {j, j2, j1}, {j, j1, j2}};
                add_coupling(tables, turns[turn]);
                features++;
            }
    return features;
}

static void list_mirrors(MirroredElement *mirrors, int32_t twojmax) {
    int32_t columns = first_column(twojmax + 1);
    for (int32_t j = 0; j <= twojmax; j++)
        for (int32_t row = 0; row <= j; row++)
            for (int32_t column = 0; column <= j; column++) {
                bool upper = 2 * row <= j;
                int32_t place = upper ? row * columns + column : (j - row) * columns + j - column;
                int32_t sign = upper || (row + column) % 2 == 0 ? 1 : -1;
                *mirrors++ =
                    (MirroredElement){first_column(j) + place, sign, upper ? 1 : -sign, row == column};
            }
}

static gradyn_status make_tables(gradyn_descriptor *descriptor, int32_t twojmax, size_t whole,
                                 gradyn_error *error) {
    CouplingTables sizes = {0};
    for (int turn = 0; turn < 3; turn++) add_couplings(&sizes, twojmax, turn);
    const struct {
        const char *name;
        size_t bytes, unit;
    } needs[DESCRIPTOR_MOST_TABLES] = {
        {"mirrors", whole * sizeof(MirroredElement), sizeof(int32_t)},
        {"couplings", sizes.coupling_count * sizeof(Coupling), sizeof(int32_t)},
        {"elements", sizes.element_count * sizeof(CoupledElement), sizeof(int32_t)},
        {"coefficients", sizes.coefficient_count * sizeof(double), sizeof(double)}};
    DescriptorTable *tables = descriptor->tables;
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        tables[i] = (DescriptorTable){needs[i].name, malloc(needs[i].bytes), needs[i].bytes / needs[i].unit};
        if (!tables[i].data) return fail(error, GRADYN_NO_MEMORY, "out of memory for a descriptor");
    }
    list_mirrors(tables[0].data, twojmax);
    CouplingTables filled = {tables[1].data, tables[2].data, .coefficients = tables[3].data};
    for (int turn = 0; turn < 3; turn++) add_couplings(&filled, twojmax, turn);
    return GRADYN_OK;
}

static gradyn_status lay_out(gradyn_descriptor *descriptor, const gradyn_descriptor_options *own,
                             gradyn_error *error) {
    if (own->twojmax > MAX_TWOJMAX)
        return fail(error, GRADYN_BAD_ARGUMENT, "twojmax (%zu) must be at most %d", own->twojmax,
                    MAX_TWOJMAX);
    int32_t twojmax = (int32_t)own->twojmax;
    size_t rows = own->twojmax / 2 + 1, columns = (size_t)first_column(twojmax + 1),
           whole = columns * (2 * own->twojmax + 3) / 3;
    snprintf(descriptor->macros, sizeof descriptor->macros,
             "#define TWOJMAX %d\n#define SWITCHFLAG %d\n#define BZEROFLAG %d\n#define BNORMFLAG %d\n",
             twojmax, own->switchflag != 0, own->bzeroflag != 0, own->bnormflag != 0);
    descriptor->parameter_count = descriptor->setting_count = RADII + 2 * own->species_count;

    /* The values need the couplings of the first turn, and the shares those of all three. */
    CouplingTables sizes = {0};
    size_t features = add_couplings(&sizes, twojmax, 0), elements[CHAINS] = {sizes.element_count};
    for (int turn = 1; turn < 3; turn++) add_couplings(&sizes, twojmax, turn);
    elements[CHAIN_SHARES] = sizes.element_count;
    const DescriptorStep last[CHAINS] = {
        {"bispectrum_values", "values", {.by_row = features}, {.by_row = features}},
        {"bispectrum_shares", "shares", {.by_pair = features}, {.by_pair = features}}};
    for (ChainKind chain = 0; chain < CHAINS; chain++)
        descriptor->chains[chain] = (DescriptorChain){
            .steps = {{"bispectrum_wigner", "wigner", {.by_pair = 2 * rows * columns}, {.by_pair = rows}},
                      {"bispectrum_density", "density", {.by_row = 2 * whole}, {.by_row = whole}},
                      {"bispectrum_couple",
                       "coupled",
                       {.by_row = 2 * elements[chain]},
                       {.by_row = elements[chain]}},
                      last[chain]},
            .breadth = (int32_t)elements[chain]};
    gradyn_status status = descriptor_count_features(descriptor, features, error);
    return status ? status : make_tables(descriptor, twojmax, whole, error);
}

static double cutoff_between(const gradyn_descriptor *descriptor, int32_t kind, int32_t other) {
    const double *radii = descriptor->settings + RADII;
    return descriptor->settings[RCUTFAC] * (radii[kind] + radii[other]);
}

static gradyn_status settle(gradyn_descriptor *descriptor, double *reach, gradyn_error *error) {
    const double *settings = descriptor->settings;
    if (settings[RCUTFAC] <= 0 || settings[RFAC0] <= 0 || settings[RFAC0] > 1)
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "rcutfac (%g) must be above 0, and rfac0 (%g) above 0 and at most 1", settings[RCUTFAC],
                    settings[RFAC0]);
    *reach = 0;
    for (int32_t number = 0; number <= LAST_ELEMENT; number++) {
        int32_t kind = descriptor->kind_of[number];
        if (kind < 0) continue;
        double cutoff = cutoff_between(descriptor, kind, kind);
        if (cutoff <= fmax(settings[RMIN0], 0))
            return fail(
                error, GRADYN_BAD_ARGUMENT,
                "the radius of %s (%g) gives a cutoff of %g Å, which must be above 0 and above rmin0 (%g)",
                gradyn_element_symbol(number), settings[RADII + kind], cutoff, settings[RMIN0]);
        *reach = fmax(*reach, cutoff);
    }
    return GRADYN_OK;
}

const DescriptorMethod descriptor_bispectrum = {"bispectrum.cu", embedded_bispectrum, lay_out, settle,
                                                cutoff_between};
