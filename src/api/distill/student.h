/* The student: a small equivariant network over a repulsive core, written as an ONNX file. */
#ifndef API_DISTILL_STUDENT_H
#define API_DISTILL_STUDENT_H

#include "compiler/front/onnx/protobuf.h"

/* What a student takes from its system, before any training. */
typedef struct {
    size_t element_count;
    int32_t elements[GRADYN_ELEMENT_SLOTS]; /* Atomic numbers, ascending. */
    double cutoff;
    /* [elements][elements]: the shortest distance seen between two such atoms, or else the cutoff. */
    double *closest;
    double neighbors; /* Of an average atom. */
    double energy;    /* Of an average atom. */
    double force;     /* The root mean square of a component. */
} Habitat;

/* The file of an untrained student. Its weights are of the order of 1, so one learning rate suits them all.
 */
Bytes student_write(Arena *arena, gradyn_student_size size, const Habitat *habitat, uint64_t seed);

#endif
