/* StableHLO, as the text that jax.export gives. It is translated to an ONNX graph in memory, and so shares
 * the importers, the contract of potentials and the trainer with ONNX files. */
#ifndef COMPILER_FRONT_STABLEHLO_STABLEHLO_H
#define COMPILER_FRONT_STABLEHLO_STABLEHLO_H

#include "compiler/front/onnx/protobuf.h"

/* Whether it is MLIR, as text or as bytecode. */
bool stablehlo_recognise(Bytes file);
/* A potential must have the module attributes of the contract, and its graph is plain ONNX. A function's also
 * has the module's assertions on sizes: see front/arrays/import.h. */
Bytes stablehlo_translate(Arena *arena, Bytes file, bool is_potential);

#endif
