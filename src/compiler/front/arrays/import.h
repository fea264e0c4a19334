/* Lowering an ONNX graph to an array program. */
#ifndef COMPILER_FRONT_ARRAYS_IMPORT_H
#define COMPILER_FRONT_ARRAYS_IMPORT_H

#include "compiler/array/array.h"
#include "compiler/front/onnx/wire.h"

/* A graph that was translated from StableHLO keeps JAX's rules: integers wrap, and its indices need no check.
 * It states its demands on sizes in nodes of this domain, whose operator is Assert. */
#define IMPORT_OWN_DOMAIN "gradyn"

typedef struct {
    const OnnxModel *model;
    Bytes file;
    const Array *inputs; /* By the model's. One that is absent takes its initializer. */
    bool is_from_jax;
    bool *needs_loops; /* Set, even if the import fails, if it has an operator that only an array program can
                          run. */
    /* Set by the import. */
    Array *outputs;
    Array fault; /* An int32 scalar: the first of the program's faults that its values meet, or 0. */
} ArrayImport;

void arrays_import(Arrays *arrays, ArrayImport *import);
/* The type of an array that holds ONNX's type. */
gradyn_type arrays_type_of(const Arrays *arrays, int64_t type);

#endif
