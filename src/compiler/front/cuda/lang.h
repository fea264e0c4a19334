/* The CUDA C front end, which turns the text of a kernel into a nest of loops. docs/kernels.md describes
 * the subset of the language that it takes. */
#ifndef COMPILER_FRONT_CUDA_LANG_H
#define COMPILER_FRONT_CUDA_LANG_H

#include "compiler/front/cuda/source.h"
#include "compiler/loops/nest.h"

/* The most memory that reading one kernel may use, so that a runaway macro or loop ends in an error. */
#define LANG_MEMORY_LIMIT ((size_t)1 << 30)

/* What a potential declares with `#pragma gradyn`. */
typedef struct {
    double cutoff;
    int32_t elements[LAST_ELEMENT]; /* Ascending. */
    uint32_t element_count;
    /* The names of its kernels, in the order of their launches. They last as long as the trap. */
    const Token *launches;
    size_t launch_count;
} Contract;

/* `name` may be NULL if the file has one kernel. With `promote`, floats are computed as doubles. */
Nest *lang_read_kernel(Trap *trap, const Source *source, const char *name, bool promote);
Nest *lang_read_potential(Trap *trap, const Source *source, bool promote, Contract *contract);
/* Whether a model file holds the text of a kernel, rather than ONNX. */
bool lang_recognise(const void *bytes, size_t size);

#endif
