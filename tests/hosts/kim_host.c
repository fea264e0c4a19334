/* A KIM host that asks for what LAMMPS does not: the virial, other units, numbering from 1, and contributing
 * particles among the others.
 *
 * Usage: kim_host MODEL FILE. FILE has a count, then "SYMBOL X Y Z CONTRIBUTING" for each particle, in nm.
 * It prints the energy, the virial, and each particle's energy, force and virial, in eV and nm. */
#include "KIM_SimulatorHeaders.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST = 1000 };

static int count, species[MOST], contributing[MOST], others[MOST];
static double positions[MOST][3], energy, virial[6], energies[MOST], forces[MOST][3], virials[MOST][6];

static void check(int failed) {
    if (failed) exit(1);
}

/* A list may hold more than the cutoff asks for. This one holds every other particle. */
static int list_neighbors(void *data, int lists, const double *cutoffs, int list, int particle, int *length,
                          const int **neighbors) {
    (void)data, (void)lists, (void)cutoffs, (void)list;
    *length = 0;
    for (int other = 1; other <= count; other++)
        if (other != particle) others[(*length)++] = other;
    *neighbors = others;
    return 0;
}

static double read_number(FILE *file) {
    char word[64];
    check(fscanf(file, "%63s", word) != 1);
    return strtod(word, NULL);
}

static void read_particles(const KIM_Model *model, FILE *file) {
    check(!file);
    count = (int)read_number(file);
    check(count > MOST);
    for (int i = 0; i < count; i++) {
        char symbol[4];
        int supported;
        check(fscanf(file, "%3s", symbol) != 1);
        check(KIM_Model_GetSpeciesSupportAndCode(model, KIM_SpeciesName_FromString(symbol), &supported,
                                                 species + i));
        for (int k = 0; k < 3; k++) positions[i][k] = read_number(file);
        contributing[i] = (int)read_number(file);
    }
    fclose(file);
}

static void print(const double *values, int length) {
    for (int k = 0; k < length; k++) printf("%.17g ", values[k]);
}

int main(int argc, char **argv) {
    KIM_Model *model;
    KIM_ComputeArguments *arguments;
    int accepted;
    check(argc != 3);
    check(KIM_Model_Create(KIM_NUMBERING_oneBased, KIM_LENGTH_UNIT_nm, KIM_ENERGY_UNIT_eV, KIM_CHARGE_UNIT_e,
                           KIM_TEMPERATURE_UNIT_K, KIM_TIME_UNIT_ps, argv[1], &accepted, &model));
    check(!accepted || KIM_Model_ComputeArgumentsCreate(model, &arguments));
    read_particles(model, fopen(argv[2], "r"));
#define SET(type, name, pointer)                                                                             \
    check(KIM_ComputeArguments_SetArgumentPointer##type(arguments, KIM_COMPUTE_ARGUMENT_NAME_##name, pointer))
    SET(Integer, numberOfParticles, &count);
    SET(Integer, particleSpeciesCodes, species);
    SET(Integer, particleContributing, contributing);
    SET(Double, coordinates, positions[0]);
    SET(Double, partialEnergy, &energy);
    SET(Double, partialVirial, virial);
    SET(Double, partialParticleEnergy, energies);
    SET(Double, partialForces, forces[0]);
    SET(Double, partialParticleVirial, virials[0]);
    check(KIM_ComputeArguments_SetCallbackPointer(arguments, KIM_COMPUTE_CALLBACK_NAME_GetNeighborList,
                                                  KIM_LANGUAGE_NAME_c, (KIM_Function *)list_neighbors, NULL));
    /* A second call must replace the first one's results. */
    for (int call = 0; call < 2; call++) check(KIM_Model_Compute(model, arguments));
    print(&energy, 1);
    print(virial, 6);
    for (int i = 0; i < count; i++) {
        print(energies + i, 1);
        print(forces[i], 3);
        print(virials[i], 6);
    }
    check(KIM_Model_ComputeArgumentsDestroy(model, &arguments));
    KIM_Model_Destroy(&model);
    return 0;
}
