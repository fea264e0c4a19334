/* How a caller asks for a derivative of a function or a kernel. */
#ifndef COMPILER_DIFF_DERIVATIVE_H
#define COMPILER_DIFF_DERIVATIVE_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    DERIVE_NONE,    /* The values themselves. */
    DERIVE_FORWARD, /* A Jacobian-vector product: from tangents of `by` to tangents of `of`. */
    DERIVE_REVERSE, /* A vector-Jacobian product: from cotangents of `of` to gradients by `by`. */
    DERIVE_HESSIAN  /* How the gradients by `products` change along the tangents of `by`. */
} DerivativeMode;

/* What a tensor is to a call. */
typedef enum { CALL_ARGUMENT, CALL_TANGENT, CALL_COTANGENT, CALL_RESULT, CALL_ROLES } CallRole;

enum { DERIVATIVE_SETS = 3 };

/* The three sets have `count` flags each, by the number of an output or an input. They lie one after another
 * in memory, so that a request can be compared and hashed as bytes. */
typedef struct {
    DerivativeMode mode;
    bool unit; /* The seed of direction d is unit vector d, and needs no array. Kernels only. */
    size_t count;
    bool *of, *by, *products;
} Derivative;

/* `flags` has DERIVATIVE_SETS * count entries. */
static inline Derivative derivative_over(DerivativeMode mode, bool unit, bool *flags, size_t count) {
    return (Derivative){mode, unit, count, flags, flags + count, flags + 2 * count};
}

#endif
