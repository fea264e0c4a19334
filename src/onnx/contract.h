/* An ONNX file as a potential: its metadata, inputs and output. */
#ifndef ONNX_CONTRACT_H
#define ONNX_CONTRACT_H

#include "ir/potential.h"

typedef struct {
    Potential potential;
    Value energies;                 /* A scalar on atoms, or a constant. */
    double cutoff, triplet_cutoff;  /* The second is 0 if no triplets are read. */
    int32_t elements[LAST_ELEMENT]; /* Ascending: the rows of DOMAIN_ELEMENTS. */
    uint32_t element_count;
} Imported;

Imported onnx_import_potential(Trap *trap, const void *bytes, size_t size);

#endif
