/* Lowering an ONNX graph, node by node, to element maps. */
#ifndef ONNX_IMPORT_H
#define ONNX_IMPORT_H

#include "onnx/wire.h"
#include "tensor/tensor.h"

/* Returns the tensor named `output`, given those of model->inputs; an input with no entries is absent.
 * Nodes that it does not need are not looked at. Clears the lowering's arena. */
Tensor onnx_lower(const Lowering *lowering, const OnnxModel *model, Bytes file, const Tensor *inputs,
                  Bytes output);

#endif
