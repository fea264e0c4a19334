/* Kernels: a function of CUDA C that runs once for each thread, with its derivatives. */
#ifndef GRADYN_KERNEL_H
#define GRADYN_KERNEL_H

#include "function.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t struct_size;
    int threads;      /* Of the CPU, as for an evaluator. */
    const char *file; /* Names the source in messages. Its folder is searched for headers. */
    /* Further folders of headers, and macros as "NAME" or "NAME=VALUE". Each list ends with NULL, or is NULL.
     */
    const char *const *include, *const *define;
} gradyn_kernel_options;

/* A kernel belongs to one thread at a time. Its value, and each derivative for each choice of arguments, is
 * compiled on first use and serves all lengths. It computes in the types that its text names; with
 * GRADYN_FLOAT64, floats are computed as doubles. */
typedef struct gradyn_kernel gradyn_kernel;

/* `name` is that of a function, with any template arguments, or NULL if there is only one __global__
 * function. It may also be a sequence of launches, such as "step(b, a, n); step(a, b, n); total", whose
 * parameters are shared by name. Both kinds of options may be NULL. `notify` may be called until the kernel
 * is freed. Text that is not supported is GRADYN_BAD_MODEL, as is text that needs clang where there is none.
 */
GRADYN_API gradyn_status gradyn_kernel_create(const char *source, const char *name,
                                              const gradyn_options *options,
                                              const gradyn_kernel_options *kernel_options,
                                              gradyn_kernel **kernel, gradyn_error *error);
GRADYN_API void gradyn_kernel_free(gradyn_kernel *kernel);

/* The tensors have no data. A pointer has rank 1 and the extent -1. Each member of a struct is a parameter,
 * such as "box.x", and so is each variable of the file that the kernel uses. They live as long as the kernel.
 */
typedef struct {
    size_t struct_size;
    gradyn_tensors parameters; /* In order. */
    gradyn_tensors outputs;    /* Those among them that it writes. */
    size_t compiles;           /* How often this kernel has started a compiler. */
} gradyn_kernel_info;

GRADYN_API gradyn_status gradyn_kernel_describe(const gradyn_kernel *kernel, gradyn_kernel_info *info,
                                                gradyn_error *error);

/* What CUDA writes as <<<grid, block, shared_bytes>>>. With `block` all zero, grid[0] is a count of threads.
 */
typedef struct {
    size_t grid[3], block[3];
    size_t shared_bytes; /* Of `extern __shared__` arrays. 0 stands for 48 kB. */
} gradyn_launch;

typedef struct {
    size_t struct_size;
    const gradyn_launch *launches; /* One for each kernel of a sequence, or one for all. */
    size_t count;
    /* The arrays behind pointer parameters, and their derivatives, are in the GPU's memory, as for an
     * evaluator. Scalars, members of structs and the file's variables stay in the host's. */
    int on_device;
    void *stream; /* As for an evaluator. */
} gradyn_kernel_setup;

/* In place of a number of threads: the call runs as gradyn_kernel_configure last said. */
#define GRADYN_CONFIGURED ((size_t)-2)

/* The launches are copied. */
GRADYN_API gradyn_status gradyn_kernel_configure(gradyn_kernel *kernel, const gradyn_kernel_setup *setup,
                                                 gradyn_error *error);

/* Each call takes all arguments, by name. An array has its parameter's type and any shape. A scalar has one
 * element, of any type that holds its value. A derivative has the type and size of the parameter that it
 * names, which is real. No two arrays among the arguments may overlap, nor may a result overlap anything.
 *
 * An index outside its array, and a race between threads, is GRADYN_BAD_ARGUMENT. The arguments are then as
 * they were. Only gradyn_kernel_run changes them at all. */
GRADYN_API gradyn_status gradyn_kernel_run(gradyn_kernel *kernel, size_t threads, gradyn_tensors arguments,
                                           gradyn_error *error);

/* The kernel as a function: from all arguments as they are before it, to its outputs as they are after it.
 * What is left out of `tangents` or `cotangents` is zero. */
GRADYN_API gradyn_status gradyn_kernel_jvp(gradyn_kernel *kernel, size_t threads, gradyn_tensors arguments,
                                           gradyn_tensors tangents, gradyn_tensors output_tangents,
                                           gradyn_error *error);
GRADYN_API gradyn_status gradyn_kernel_vjp(gradyn_kernel *kernel, size_t threads, gradyn_tensors arguments,
                                           gradyn_tensors cotangents, gradyn_tensors gradients,
                                           gradyn_error *error);
/* How those gradients change along the tangents: the Hessian of the cotangents' sum of the outputs, times
 * them. */
GRADYN_API gradyn_status gradyn_kernel_hvp(gradyn_kernel *kernel, size_t threads, gradyn_tensors arguments,
                                           gradyn_tensors cotangents, gradyn_tensors tangents,
                                           gradyn_tensors products, gradyn_error *error);
/* `jacobian` has either real type, and the shape [size of `of`, size of `by`]. Its name is not read. */
GRADYN_API gradyn_status gradyn_kernel_jacobian(gradyn_kernel *kernel, size_t threads,
                                                gradyn_tensors arguments, const char *of, const char *by,
                                                gradyn_mode mode, const gradyn_tensor *jacobian,
                                                gradyn_error *error);

#ifdef __cplusplus
}
#endif

#endif
