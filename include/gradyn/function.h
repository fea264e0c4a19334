/* Functions: an ONNX graph or a StableHLO module, with its derivatives. */
#ifndef GRADYN_FUNCTION_H
#define GRADYN_FUNCTION_H

#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ONNX's own numbers. A boolean takes one byte. */
typedef enum {
    GRADYN_TYPE_FLOAT32 = 1,
    GRADYN_TYPE_UINT8 = 2,
    GRADYN_TYPE_INT8 = 3,
    GRADYN_TYPE_UINT16 = 4,
    GRADYN_TYPE_INT16 = 5,
    GRADYN_TYPE_INT32 = 6,
    GRADYN_TYPE_INT64 = 7,
    GRADYN_TYPE_BOOL = 9,
    GRADYN_TYPE_FLOAT64 = 11,
    GRADYN_TYPE_UINT32 = 12,
    GRADYN_TYPE_UINT64 = 13
} gradyn_type;

#define GRADYN_MAX_RANK 12

/* A dense row-major array in the host's memory. `name` is that of the graph's input, output or initializer
 * that it is, or is a derivative of or by. A real tensor may have either real type, whatever the graph
 * declares. */
typedef struct {
    const char *name;
    gradyn_type type;
    size_t rank;
    int64_t shape[GRADYN_MAX_RANK];
    void *data;
} gradyn_tensor;

/* In any order. */
typedef struct {
    const gradyn_tensor *items;
    size_t count;
} gradyn_tensors;

typedef struct {
    size_t struct_size;
    int threads;              /* As for an evaluator. */
    gradyn_tensors constants; /* Inputs to bind now. They are copied, and are inputs no longer. */
} gradyn_function_options;

/* A function belongs to one thread at a time. Its value, and each derivative for each choice of tensors, is
 * compiled on first use and serves every size. docs/functions.md has the exceptions. */
typedef struct gradyn_function gradyn_function;

/* Both kinds of options may be NULL. `notify` may be called until the function is freed. */
GRADYN_API gradyn_status gradyn_function_load(const char *path, const gradyn_options *options,
                                              const gradyn_function_options *function_options,
                                              gradyn_function **function, gradyn_error *error);
GRADYN_API gradyn_status gradyn_function_load_bytes(const char *name, const void *bytes, size_t size,
                                                    const gradyn_options *options,
                                                    const gradyn_function_options *function_options,
                                                    gradyn_function **function, gradyn_error *error);
GRADYN_API void gradyn_function_free(gradyn_function *function);

/* The tensors have no data, and -1 for an extent that is known only in a call. They live as long as the
 * function. */
typedef struct {
    size_t struct_size;
    gradyn_tensors inputs, outputs;
    size_t compiles;             /* How often this function has started a compiler. */
    gradyn_tensors initializers; /* The real ones: the weights that the file stores. */
} gradyn_function_info;

GRADYN_API gradyn_status gradyn_function_describe(const gradyn_function *function, gradyn_function_info *info,
                                                  gradyn_error *error);
/* Fills `value`, which has an initializer's name and shape, with the numbers that the file stores. */
GRADYN_API gradyn_status gradyn_function_initializer(gradyn_function *function, const gradyn_tensor *value,
                                                     gradyn_error *error);
/* Sets the type, rank and shape of the output that `output` names, as these inputs would give it. */
GRADYN_API gradyn_status gradyn_function_shape(const gradyn_function *function, gradyn_tensors inputs,
                                               gradyn_tensor *output, gradyn_error *error);

/* Each call takes all inputs, and fills the data of its last tensors, which have the right shapes already.
 * Those may be any of the outputs, or for `gradients` any of the real inputs. What is left out of `tangents`
 * or `cotangents` is zero.
 *
 * A real initializer may be named wherever an input may. Among `inputs` it has a new value for that call, and
 * otherwise the stored one. Each set of named initializers is compiled once, whatever their values. */
GRADYN_API gradyn_status gradyn_function_run(gradyn_function *function, gradyn_tensors inputs,
                                             gradyn_tensors outputs, gradyn_error *error);
GRADYN_API gradyn_status gradyn_function_jvp(gradyn_function *function, gradyn_tensors inputs,
                                             gradyn_tensors tangents, gradyn_tensors output_tangents,
                                             gradyn_error *error);
GRADYN_API gradyn_status gradyn_function_vjp(gradyn_function *function, gradyn_tensors inputs,
                                             gradyn_tensors cotangents, gradyn_tensors gradients,
                                             gradyn_error *error);
/* How those gradients change along the tangents: the Hessian of the cotangents' sum of the outputs, times
 * them. */
GRADYN_API gradyn_status gradyn_function_hvp(gradyn_function *function, gradyn_tensors inputs,
                                             gradyn_tensors cotangents, gradyn_tensors tangents,
                                             gradyn_tensors products, gradyn_error *error);

typedef enum { GRADYN_FORWARD = 0, GRADYN_REVERSE = 1 } gradyn_mode;

/* `jacobian` has the shape [size of the output `of`, size of the input `by`]. Its name is not read. */
GRADYN_API gradyn_status gradyn_function_jacobian(gradyn_function *function, gradyn_tensors inputs,
                                                  const char *of, const char *by, gradyn_mode mode,
                                                  const gradyn_tensor *jacobian, gradyn_error *error);

#ifdef __cplusplus
}
#endif

#endif
