/* An ONNX file as a potential: its metadata, inputs and outputs. docs/models.md states this contract. */
#ifndef COMPILER_FRONT_ONNX_CONTRACT_H
#define COMPILER_FRONT_ONNX_CONTRACT_H

#include "compiler/front/onnx/weights.h"
#include "compiler/front/tensor/map.h"
#include "plan/plan.h"

typedef struct {
    PlanPort port;        /* Without its place in an array. */
    const Entry *entries; /* One row, for a port that is read or computed. Their values are on its domain. */
} ImportedPort;

typedef struct {
    Potential potential;
    Value energies; /* A scalar on atoms, or a constant. */
    Value keep;     /* A truth on pairs, or no value. */
    Value charges;  /* A scalar on atoms, for a model that has `coulomb_width`. Else no value. */
    double coulomb_width;
    double cutoff, triplet_cutoff;  /* The second is 0 if no triplets are read. */
    int32_t elements[LAST_ELEMENT]; /* Ascending: the rows of DOMAIN_ELEMENTS. */
    uint32_t element_count, max_neighbors;
    LIST(ImportedPort) ports;
} Imported;

/* `outputs` lists the further outputs to compute, as "a,b", or is NULL. */
Imported onnx_import_potential(Trap *trap, const void *bytes, size_t size, const char *outputs);
/* The same with learned numbers in place of the weights. `wanted` is NULL, or marks by atomic number the only
 * elements to keep. */
Imported onnx_import_for_training(Trap *trap, Bytes file, const TrainedWeights *weights, const bool *wanted);

#endif
