/* What the calls of functions and kernels share: matching a caller's named tensors to the declared ones,
 * checking them, and noting which derivative they ask for. */
#ifndef JIT_CALLS_H
#define JIT_CALLS_H

#include "base/block.h"
#include "compiler/front/function/values.h"
#include "jit/programs.h"

typedef struct Callable Callable;

/* What a function and a kernel have in common. It is the first member of both, so a pointer to it can be cast
 * to either. */
struct Callable {
    Jit jit;
    gradyn_tensors inputs, outputs; /* As declared. For a kernel, both are its parameters. */
    size_t optional; /* So many of the last inputs may be left out: a function's initializers. */
    /* A kernel works in the caller's memory, so it needs the exact type, and takes any shape of the right
     * size. A function converts its reals, and needs the exact shape. */
    bool is_kernel;
    /* Sets the type and the shape that an input or an output has in the call under way. */
    gradyn_status (*expect)(const Callable *callable, bool output, size_t number, gradyn_tensor *like,
                            gradyn_error *error);
    /* The call under way. A tensor that was not given is NULL. */
    const gradyn_tensor **tensors[CALL_ROLES];
    Derivative derivative;
    Tally tally;
    Block numbers; /* Room for results on their way to the caller. */
};

/* Makes room for calls, once the inputs and outputs are set. */
void callable_prepare(Trap *trap, Callable *callable);
void callable_clear(Callable *callable);

/* Resets callable->derivative to this mode, with no input or output chosen yet, and returns it. */
const Derivative *callable_ask(Callable *callable, DerivativeMode mode);
/* Forgets the last call, and takes the arguments of a new one, which must all be there but for the optional
 * ones. */
gradyn_status callable_begin(Callable *callable, DerivativeMode mode, gradyn_tensors arguments,
                             gradyn_error *error);
/* Takes the call's tangents, cotangents and results, and marks them in the derivative. `given` is indexed by
 * CallRole. What a result means depends on the mode. */
gradyn_status callable_take(Callable *callable, const gradyn_tensors given[CALL_ROLES], gradyn_error *error);

/* Checks that a tensor has a type and a shape that suit `like`. `word` says what it is, in messages.
 * `in_place` chooses the rules for a kernel: see is_kernel. */
gradyn_status callable_check(const gradyn_tensor *tensor, const gradyn_tensor *like, const char *word,
                             bool in_place, gradyn_error *error);

/* The Jacobian of one output by one input. Each direction seeds one entry, and gives a column in forward mode
 * or a row in reverse mode. */
typedef struct {
    gradyn_tensor tensor;
    size_t seed, result;       /* The numbers of that input and that output, or the other way round. */
    size_t directions, length; /* Their sizes. */
    size_t step, stride;       /* Entry i of direction d belongs at d * step + i * stride. */
} Jacobian;

/* For a Jacobian's call, in place of callable_take. It also sets the derivative's mode. */
gradyn_status callable_take_jacobian(Callable *callable, const char *of, const char *by, gradyn_mode mode,
                                     const gradyn_tensor *tensor, Jacobian *jacobian, gradyn_error *error);

#endif
