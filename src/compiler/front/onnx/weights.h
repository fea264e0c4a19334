/* The initializers of an ONNX file that are trained: choosing them, and writing the file with new numbers. */
#ifndef COMPILER_FRONT_ONNX_WEIGHTS_H
#define COMPILER_FRONT_ONNX_WEIGHTS_H

#include "compiler/front/onnx/wire.h"

typedef struct TrainedWeights {
    gradyn_parameter *parameters; /* In the file's order. */
    const char **stored;          /* By parameter: where its encoded tensor begins in the file. */
    size_t parameter_count;
    double *numbers;
    size_t count;
} TrainedWeights;

/* `patterns` is as gradyn_trainer_options.train. */
TrainedWeights weights_choose(Arena *arena, Bytes file, const char *patterns);
/* The initializers of the model that `chosen` marks, which are real. */
TrainedWeights weights_take(Arena *arena, Bytes file, const OnnxModel *model, const bool *chosen);
/* NULL unless that initializer is trained. */
const gradyn_parameter *weights_find(const TrainedWeights *weights, Bytes encoded);
/* The file with the weights' present numbers. All else keeps its bytes. */
Bytes weights_write(Arena *arena, Bytes file, const TrainedWeights *weights);

bool weights_are_real(Arena *arena, Bytes file, Bytes encoded);

#endif
