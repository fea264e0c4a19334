/* A kernel, with the programs that have been compiled for it. Inside the library it may also be a chain of
 * several kernels from one text, as a descriptor is. */
#ifndef API_KERNEL_KERNEL_H
#define API_KERNEL_KERNEL_H

#include "api/kernel/sequence.h"
#include "compiler/front/cuda/lang.h"
#include "jit/calls.h"

/* What JitProgram.links points to for a kernel: what each port of its plan is for, and room to bind them. */
typedef struct {
    const NestArray *arrays;
    Port *ports;
    size_t count;
} KernelPorts;

struct gradyn_kernel {
    Callable call;
    Source source;
    const char *names[CHAIN_MOST_NESTS];
    Chain chain;            /* Without its nests, which last only for a compile. */
    gradyn_tensors written; /* The parameters that are outputs. */
    bool spans_blocks;      /* It numbers its threads across the grid, not within a block. */
    /* Its nest has loops or checks for races, which the sequence runs faster. The nest then only words the
     * faults. */
    bool prefers_sequence;
    JitProgram *programs;
    Block scratch;
    /* The same text as clang reads it. If the parser has refused it, the chain is empty and this takes all
     * calls. Else it is NULL until a call needs it. */
    Sequence *sequence;
    gradyn_kernel_setup setup;
    Block launches; /* Of the setup. */
    /* The call under way, beside call.derivative. Arrays are by parameter. Those that only pass between the
     * kernels of a chain need no data. */
    size_t threads[CHAIN_MOST_NESTS], directions, first_direction;
    size_t lengths[NEST_MOST_PARAMETERS];
    void *data[CALL_ROLES][NEST_MOST_PARAMETERS];
    uint64_t scalars[NEST_MOST_PARAMETERS]; /* Those of a public call, in their parameters' types. */
};

/* As gradyn_kernel_create, for a chain of the kernels with these names. `own` has been checked. */
gradyn_status kernel_create(const char *source, const char *const *names, size_t count,
                            const gradyn_options *options, gradyn_kernel_options own, gradyn_kernel **result,
                            gradyn_error *error);
/* Makes sure of `sequence`. `need` says what for, if there is no clang. */
gradyn_status kernel_open_sequence(gradyn_kernel *kernel, const char *need, gradyn_error *error);
/* The program for the call under way. */
gradyn_status kernel_program(gradyn_kernel *kernel, JitProgram **program, gradyn_error *error);
/* Runs the call under way, whose arrays have been checked. */
gradyn_status kernel_launch(gradyn_kernel *kernel, gradyn_error *error);

#endif
